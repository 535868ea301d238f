#include "core/controllers/barnes_hut.h"

#include "core/bodies/motion.h"

// The tree's points are relative to the first, so that floats serve far from the origin.
static void build_tree(tum_barnes_hut *field) {
    const tum_body_store *bodies = field->bodies;
    field->masses.count = 0;
    field->proxies.count = 0;
    tum_tree_clear(&field->tree);
    for (uint32_t slot = 0; slot < bodies->awake_count; slot++) {
        const tum_body *body = tum_body_in_slot(bodies, slot);
        if (body->props->def.motion != TUM_DYNAMIC) continue;
        tum_rigid_state now = tum_rigid_state_of(bodies, body);
        dv3 at = dv3_add(now.center, dv3_scale(dv3_from(now.velocity), bodies->tick->dt / 2));
        array_push(&field->masses,
                   (tum_point_mass){.at = at,
                                    .gm = (float)(bodies->tick->settings.mutual_gravity * body->props->mass),
                                    .softening = body->props->thickness / 2,
                                    .body = tum_index_in_slot(bodies, slot)});
        v3 point = dv3_relative(at, field->masses.items[0].at);
        array_push(&field->proxies, (tum_proxy){.box = {.low = point, .high = point}});
        tum_tree_add(&field->tree, field->proxies.items, field->proxies.count - 1);
    }
    tum_tree_update(&field->tree, field->proxies.items, NULL);
}

static tum_multipole child_of(const tum_barnes_hut *field, const tum_tree_node *node, uint32_t lane) {
    if (node->branches >> lane & 1) return field->multipoles.items[node->child[lane]];
    const tum_point_mass *one = &field->masses.items[node->child[lane]];
    // Never quite 0, which a tiny G would round to, since masses are divided by.
    return (tum_multipole){
        .at = one->at, .gm = one->gm + 1e-300, .radius = one->softening, .softening = one->softening};
}

// By the parallel-axis theorem.
static tum_multipole combine(const tum_multipole *children, uint32_t count) {
    tum_multipole sum = {0};
    for (uint32_t i = 0; i < count; i++) sum.gm += children[i].gm;
    for (uint32_t i = 0; i < count; i++) sum.at = dv3_add(sum.at, dv3_scale(children[i].at, children[i].gm / sum.gm));
    for (uint32_t i = 0; i < count; i++) {
        v3 d = dv3_relative(children[i].at, sum.at);
        float share = (float)(children[i].gm / sum.gm);
        const float products[6] = {d.x * d.x, d.y * d.y, d.z * d.z, d.x * d.y, d.x * d.z, d.y * d.z};
        for (int k = 0; k < 6; k++) sum.moment[k] += share * (children[i].moment[k] + products[k]);
        sum.radius = f_max(sum.radius, v3_length(d) + children[i].radius);
        sum.spread = f_max(sum.spread, v3_length(d) + children[i].spread);
        sum.softening = i == 0 || children[i].softening == sum.softening ? children[i].softening : 0;
    }
    return sum;
}

// From the back, since a freshly built tree has every node before its children.
static void find_multipoles(tum_barnes_hut *field) {
    array_resize(&field->multipoles, field->tree.nodes.count);
    for (uint32_t index = field->tree.nodes.count; index-- > 0;) {
        const tum_tree_node *node = &field->tree.nodes.items[index];
        tum_multipole children[LANES];
        uint32_t count = 0;
        FOR_EACH_LANE(lane, node->leaves | node->branches) {
            assert(node->leaves >> lane & 1 || node->child[lane] > index);
            children[count++] = child_of(field, node, lane);
        }
        field->multipoles.items[index] = combine(children, count);
    }
}

static void attract(tum_controller *controller) {
    tum_barnes_hut *field = (tum_barnes_hut *)controller;
    const tum_tick *tick = field->bodies->tick;
    if (tick->settings.mutual_gravity == 0) return;
    build_tree(field);
    find_multipoles(field);
    uint32_t groups = (field->masses.count + TUM_GROUP_BODIES - 1) / TUM_GROUP_BODIES;
    tum_parallel_for(tick->pool, groups, TUM_PICK(tick->simd, tum_accelerate_group), field);
    for (uint32_t i = 0; i < field->masses.count; i++) {
        const tum_point_mass *mass = &field->masses.items[i];
        tum_accelerate(field->bodies, tum_body_at(field->bodies, mass->body), mass->acceleration);
    }
}

static void free_field(tum_controller *controller) {
    tum_barnes_hut *field = (tum_barnes_hut *)controller;
    array_free(&field->masses);
    array_free(&field->proxies);
    array_free(&field->multipoles);
    tum_tree_free(&field->tree);
}

void tum_barnes_hut_init(tum_barnes_hut *field, tum_body_store *bodies) {
    static const tum_controller_hooks hooks = {.before_solve = attract, .free = free_field};
    *field = (tum_barnes_hut){.controller.hooks = &hooks, .bodies = bodies};
}
