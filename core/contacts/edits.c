#include "core/contacts/edits.h"

#include "core/contacts/activation.h"

uint32_t tum_add_body(tum_pair_store *pairs, tum_id id, const tum_body_properties *props,
                      const tum_rigid_state *state) {
    uint32_t index = tum_insert_body(pairs->bodies, id, props, state, props->def.motion != TUM_STATIC);
    tum_reset_proxy(pairs->broad, index);
    return index;
}

void tum_remove_body(tum_pair_store *pairs, uint32_t index) {
    const tum_body *body = tum_body_at(pairs->bodies, index);
    tum_wake_neighbours(pairs, index);
    while (body->first_pair != TUM_NONE) tum_remove_pair(pairs, tum_edge_index(body->first_pair));
    tum_remove_proxy(pairs->broad, index);
    tum_erase_body(pairs->bodies, index);
}

static bool has_same_pose(const tum_rigid_state *a, const tum_rigid_state *b) {
    return dv3_length(dv3_sub(a->center, b->center)) == 0 &&
           v3_is_zero(v3_sub(quat_vector(a->rotation), quat_vector(b->rotation))) && a->rotation.w == b->rotation.w;
}

void tum_change_body(tum_pair_store *pairs, uint32_t index, const tum_body_properties *props,
                     const tum_rigid_state *state) {
    tum_body *body = tum_body_at(pairs->bodies, index);
    tum_rigid_state before = tum_rigid_state_of(pairs->bodies, body);
    bool has_new_properties = props != body->props;
    bool teleported = !has_same_pose(&before, state) || props->shape != body->props->shape;
    body->frozen = false;
    tum_wake(pairs, index);
    tum_wake_neighbours(pairs, index);
    tum_replace_body(pairs->bodies, index, props, state);
    if (!has_new_properties && !teleported) return;

    tum_reset_proxy(pairs->broad, index);
    tum_refilter_pairs(pairs, index, teleported);
    FOR_EACH_JOINT(key, pairs->joints, body) { tum_refresh_joint(pairs->joints, tum_edge_index(key)); }
}

static void wake_both(tum_pair_store *pairs, const uint32_t bodies[2]) {
    for (int side = 0; side < 2 && bodies[side] != TUM_NONE; side++) tum_wake(pairs, bodies[side]);
}

void tum_wake_joint(tum_pair_store *pairs, const tum_joint *joint) {
    if (joint->type != TUM_GEAR) wake_both(pairs, joint->body);
    for (int side = 0; side < 2 && joint->type == TUM_GEAR; side++)
        wake_both(pairs, tum_joint_at(pairs->joints, joint->gear.joints[side])->body);
}

// Removes the pair between two bodies, or has it found, as their joints now say.
static void refilter_both(tum_pair_store *pairs, const uint32_t bodies[2]) {
    if (bodies[1] == TUM_NONE) return;
    // The smaller has the fewer pairs to go through.
    float first_radius = tum_body_at(pairs->bodies, bodies[0])->props->radius;
    float second_radius = tum_body_at(pairs->bodies, bodies[1])->props->radius;
    uint32_t smaller = second_radius < first_radius ? bodies[1] : bodies[0];
    tum_refilter_pairs(pairs, smaller, false);
    tum_buffer_move(pairs->broad, smaller);
}

uint32_t tum_add_joint(tum_pair_store *pairs, const tum_joint *joint) {
    uint32_t index = tum_insert_joint(pairs->joints, joint);
    tum_wake_joint(pairs, joint);
    if (joint->type == TUM_GEAR) return index;
    refilter_both(pairs, joint->body);
    tum_note_change(pairs->bodies, joint->body[0], TUM_CHANGE_ENTRY);
    return index;
}

void tum_remove_joint(tum_pair_store *pairs, uint32_t index) {
    const tum_joint gone = *tum_joint_at(pairs->joints, index);
    tum_erase_joint(pairs->joints, index);
    tum_wake_joint(pairs, &gone);
    if (gone.type == TUM_GEAR) return;
    refilter_both(pairs, gone.body);
    tum_note_change(pairs->bodies, gone.body[0], TUM_CHANGE_ENTRY);
}

void tum_set_joint_options(tum_pair_store *pairs, uint32_t index, const tum_joint_options *options) {
    const tum_joint *joint = tum_joint_at(pairs->joints, index);
    bool changes_filter = joint->options.collide != options->collide;
    tum_replace_joint_options(pairs->joints, index, options);
    tum_wake_joint(pairs, joint);
    if (changes_filter) refilter_both(pairs, joint->body);
}
