// Which of a robot's links pass through each other. Their shapes are drawn to overlap where they are joined, and a
// joint only keeps its own two bodies from colliding. The other pairs are kept apart by layers: one body of each pair
// gets a bit to itself, which the other's mask leaves out. No mask leaves out its own body's bit, so the like links of
// two robots still collide.
#include "server/convert/robot_plan.h"

enum { SPARE_BITS = 31 }; // bit 0 is every other body's layer

// By link. "Shaped" links are those whose bodies have shapes.
typedef struct {
    uint32_t layer, left_out;
    uint32_t tree;        // the topmost link that it is held to by joints
    uint32_t next_shaped; // in its assembly, or TUM_NONE

    // Of an assembly's top.
    uint32_t first_shaped, shaped_count;
    uint32_t neighbour; // the nearest assembly above it in its tree that has shapes, or TUM_NONE
} link_layers;

typedef struct {
    tum_robot_plan *plan;
    link_layers *links;
    uint32_t bits_taken;
} layers;

// The host that a host's body is jointed to, towards the root; or TUM_NONE.
static uint32_t jointed_above(const tum_robot_plan *plan, uint32_t host) {
    uint32_t top = plan->links[host].assembly;
    uint32_t above = plan->urdf.links.items[plan->links[top].host == host ? top : host].joint;
    if (above == TUM_NONE) return TUM_NONE;
    const tum_urdf_joint *joint = &plan->urdf.joints.items[above];
    return joint->type == TUM_URDF_PLANAR || joint->type == TUM_URDF_FLOATING ? TUM_NONE
                                                                              : plan->links[joint->parent].host;
}

// If neither has a bit yet, `a` gets one.
static void keep_apart(layers *l, uint32_t a, uint32_t b) {
    if (jointed_above(l->plan, a) == b || jointed_above(l->plan, b) == a) return;
    link_layers *first = &l->links[a];
    link_layers *second = &l->links[b];
    if (second->left_out & first->layer) return;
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

// The one with fewer bodies takes the bits.
static void part_assemblies(layers *l, uint32_t a, uint32_t b) {
    uint32_t smaller = l->links[a].shaped_count <= l->links[b].shaped_count ? a : b;
    uint32_t larger = smaller == a ? b : a;
    for (uint32_t i = l->links[smaller].first_shaped; i != TUM_NONE; i = l->links[i].next_shaped)
        for (uint32_t k = l->links[larger].first_shaped; k != TUM_NONE; k = l->links[k].next_shaped)
            keep_apart(l, i, k);
}

static void list_shaped_links(layers *l) {
    const tum_robot_plan *plan = l->plan;
    for (uint32_t i = 0; i < plan->urdf.links.count; i++) l->links[i].first_shaped = l->links[i].neighbour = TUM_NONE;
    for (uint32_t i = 0; i < plan->urdf.links.count; i++) {
        if (!plan->links[i].shape) continue;
        link_layers *top = &l->links[plan->links[i].assembly];
        l->links[i].next_shaped = top->first_shaped;
        top->first_shaped = i;
        top->shaped_count++;
    }
}

static void part_neighbours(layers *l) {
    const tum_robot_plan *plan = l->plan;
    for (uint32_t i = 0; i < plan->urdf.order.count; i++) {
        uint32_t link = plan->urdf.order.items[i];
        link_layers *own = &l->links[link];
        // What floats may rest on what it hangs from.
        bool starts_tree = !i || plan->urdf.joints.items[plan->urdf.links.items[link].joint].type == TUM_URDF_FLOATING;
        own->tree = starts_tree ? link : l->links[tum_parent_link(plan, link)].tree;
        if (starts_tree || plan->links[link].assembly != link) continue;

        uint32_t above = plan->links[tum_parent_link(plan, link)].assembly;
        own->neighbour = l->links[above].shaped_count ? above : l->links[above].neighbour;
        if (own->neighbour != TUM_NONE) part_assemblies(l, own->neighbour, link);
    }
}

static void part_overlapping_pair(layers *l, uint32_t link, uint32_t other) {
    if (link == other || l->links[link].tree != l->links[other].tree) return;
    keep_apart(l, other, link);
    uint32_t a = l->plan->links[link].assembly;
    uint32_t b = l->plan->links[other].assembly;
    if (a != b && l->links[a].neighbour != b && l->links[b].neighbour != a)
        tum_draft_note(l->plan->draft, "passes through another link that it overlaps at the start",
                       l->plan->urdf.links.items[link].name);
}

// Links that are fixed together are among these, since they overlap now or never.
static void part_overlapping(layers *l) {
    const tum_robot_plan *plan = l->plan;
    tum_world *world = plan->draft->call.instance->world;
    uint32_t *link_of = tum_alloc(json_array_size(plan->draft->bodies) + 1, sizeof *link_of); // by id
    for (uint32_t link = 0; link < plan->urdf.links.count; link++) link_of[plan->links[link].id] = link;

    for (uint32_t link = 0; link < plan->urdf.links.count; link++) {
        const tum_link_plan *planned = &plan->links[link];
        tum_body_def body;
        if (!planned->shape || planned->is_static || !tum_body_describe(world, planned->id, &body)) continue;
        const tum_id *ids;
        uint32_t count = 0;
        tum_world_overlap(world, &(tum_query_filter){.mask = UINT32_MAX}, body.shape, body.position, body.rotation,
                          &ids, &count, &(tum_error){0});
        for (uint32_t i = 0; i < count; i++) part_overlapping_pair(l, link, link_of[ids[i]]);
    }
    free(link_of);
}

void tum_keep_neighbours_apart(tum_robot_plan *plan) {
    uint32_t count = plan->urdf.links.count;
    layers l = {.plan = plan, .links = tum_alloc(count, sizeof(link_layers))};
    if (plan->options->has_no_self_collision) {
        for (uint32_t i = 0; i < count; i++) l.links[i].layer = l.links[i].left_out = 2;
    } else {
        list_shaped_links(&l);
        part_neighbours(&l);
        part_overlapping(&l);
    }

    for (uint32_t i = 0; i < count; i++) {
        const link_layers *own = &l.links[i];
        if (!plan->links[i].shape) continue;
        if (own->layer) json_object_set_new(plan->links[i].body, "layer", json_integer(own->layer));
        if (own->left_out) json_object_set_new(plan->links[i].body, "mask", json_integer(~own->left_out));
    }
    free(l.links);
}
