// Which of a robot's links pass through each other. Their shapes are drawn to overlap where they are joined, and a
// joint only keeps its own two bodies from colliding. The other pairs are kept apart by layers: one assembly of each
// pair gets a bit to itself, which the other's mask leaves out.
#include "server/convert/robot_plan.h"

enum { SPARE_BITS = 31 }; // bit 0 is every other body's layer

// By assembly.
typedef struct {
    uint32_t layer, left_out;
    uint32_t shaped_count, shaped; // how many of its bodies have shapes, and one of those
    uint32_t neighbour;            // the nearest assembly above it that has shapes, or TUM_NONE
} assembly;

typedef struct {
    tum_robot_plan *plan;
    assembly *assemblies;
    uint32_t bits_taken;
} layers;

static void keep_apart(layers *l, uint32_t a, uint32_t b) {
    assembly *first = &l->assemblies[a];
    assembly *second = &l->assemblies[b];
    if (first->left_out & second->layer || second->left_out & first->layer) return;
    if (second->layer) {
        first->left_out |= second->layer;
        return;
    }
    if (!first->layer) {
        if (l->bits_taken >= SPARE_BITS)
            tum_draft_note(l->plan->draft, "passes through more links than its neighbours, since the 32 layers ran out",
                           l->plan->urdf.links.items[a].name);
        first->layer = 2u << l->bits_taken++ % SPARE_BITS;
    }
    second->left_out |= first->layer;
}

static bool is_jointed_to(const tum_robot_plan *plan, uint32_t host, uint32_t upper_host) {
    uint32_t top = plan->links[host].assembly;
    uint32_t above = plan->urdf.links.items[top].joint;
    if (above == TUM_NONE || plan->links[top].host != host) return false;
    const tum_urdf_joint *joint = &plan->urdf.joints.items[above];
    return joint->type != TUM_URDF_PLANAR && joint->type != TUM_URDF_FLOATING &&
           plan->links[joint->parent].host == upper_host;
}

static void part_neighbours(layers *l) {
    const tum_robot_plan *plan = l->plan;
    for (uint32_t i = 0; i < plan->urdf.order.count; i++) {
        uint32_t top = plan->urdf.order.items[i];
        if (plan->links[top].assembly != top) continue;
        assembly *own = &l->assemblies[top];
        own->neighbour = TUM_NONE;
        if (own->shaped_count > 1 && !plan->links[top].is_static) keep_apart(l, top, top);
        // What floats may rest on what it hangs from.
        if (!i || plan->urdf.joints.items[plan->urdf.links.items[top].joint].type == TUM_URDF_FLOATING) continue;

        uint32_t above = plan->links[tum_parent_link(plan, top)].assembly;
        own->neighbour = l->assemblies[above].shaped_count ? above : l->assemblies[above].neighbour;
        if (!own->shaped_count || own->neighbour == TUM_NONE) continue;
        const assembly *other = &l->assemblies[own->neighbour];
        if (own->shaped_count > 1 || other->shaped_count > 1 || !is_jointed_to(plan, own->shaped, other->shaped))
            keep_apart(l, own->neighbour, top);
    }
}

// The topmost assembly that a link is held to by joints.
static uint32_t tree_of(const tum_robot_plan *plan, const uint32_t *trees, uint32_t link) {
    uint32_t joint = plan->urdf.links.items[link].joint;
    bool is_top = joint == TUM_NONE || plan->urdf.joints.items[joint].type == TUM_URDF_FLOATING;
    return is_top ? link : trees[tum_parent_link(plan, link)];
}

static void part_pair(layers *l, uint32_t link, uint32_t other) {
    uint32_t a = l->plan->links[link].assembly;
    uint32_t b = l->plan->links[other].assembly;
    if (a == b || l->assemblies[a].neighbour == b || l->assemblies[b].neighbour == a) return;
    keep_apart(l, b, a);
    tum_draft_note(l->plan->draft, "passes through another link that it overlaps at the start",
                   l->plan->urdf.links.items[link].name);
}

static void part_overlapping(layers *l) {
    const tum_robot_plan *plan = l->plan;
    tum_world *world = plan->draft->call.instance->world;
    uint32_t *link_of = tum_alloc(json_array_size(plan->draft->bodies) + 1, sizeof *link_of); // by id
    uint32_t *trees = tum_alloc(plan->urdf.links.count, sizeof *trees);
    for (uint32_t i = 0; i < plan->urdf.order.count; i++) {
        uint32_t link = plan->urdf.order.items[i];
        link_of[plan->links[link].id] = link;
        trees[link] = tree_of(plan, trees, link);
    }

    for (uint32_t link = 0; link < plan->urdf.links.count; link++) {
        tum_body_def body;
        if (!plan->links[link].shape || plan->links[link].is_static ||
            !tum_body_describe(world, plan->links[link].id, &body))
            continue;
        const tum_id *ids;
        uint32_t count = 0;
        tum_world_overlap(world, &(tum_query_filter){.mask = UINT32_MAX}, body.shape, body.position, body.rotation,
                          &ids, &count, &(tum_error){0});
        for (uint32_t i = 0; i < count; i++)
            if (trees[link_of[ids[i]]] == trees[link]) part_pair(l, link, link_of[ids[i]]);
    }
    free(link_of);
    free(trees);
}

void tum_keep_neighbours_apart(tum_robot_plan *plan) {
    uint32_t count = plan->urdf.links.count;
    layers l = {.plan = plan, .assemblies = tum_alloc(count, sizeof(assembly))};
    for (uint32_t i = 0; i < count; i++) {
        if (!plan->links[i].shape) continue;
        assembly *own = &l.assemblies[plan->links[i].assembly];
        own->shaped_count++;
        own->shaped = i;
        if (plan->options->has_no_self_collision) own->layer = own->left_out = 2;
    }
    if (!plan->options->has_no_self_collision) {
        part_neighbours(&l);
        part_overlapping(&l);
    }

    for (uint32_t i = 0; i < count; i++) {
        const assembly *own = &l.assemblies[plan->links[i].assembly];
        if (!plan->links[i].shape) continue;
        if (own->layer) json_object_set_new(plan->links[i].body, "layer", json_integer(own->layer));
        if (own->left_out) json_object_set_new(plan->links[i].body, "mask", json_integer(~own->left_out));
    }
    free(l.assemblies);
}
