#include "core/solver/joint_constraints.h"

#include "core/bodies/motion.h"

static const float SWING_M_PER_S = 0.002f;
enum { LEAST_CHUNK = 512, LOOK_AHEAD = 24 }; // joints

void tum_joint_constraints_free(tum_joint_constraints *joints) {
    array_free(&joints->awake);
    array_free(&joints->broken);
    tum_mechanism_list_free(&joints->mechanisms);
    for (int i = 0; i < TUM_JOINT_CHUNKS; i++) array_free(&joints->chunks[i].breakable);
}

// Each joint is listed once: by its first body if that is awake and dynamic, and otherwise by its second.
static void list_joints_of(tum_joint_constraints *joints, const tum_body *body) {
    const tum_joint_store *store = joints->store;
    FOR_EACH_JOINT(key, store, body) {
        const tum_body *first = tum_body_at(store->bodies, EDGE_ITEM(store->all.items, key)->body[0]);
        if (tum_edge_side(key) == 0 || !tum_is_awake_dynamic(first)) array_push(&joints->awake, tum_edge_index(key));
    }
}

static void list_awake_joints(tum_joint_constraints *joints) {
    tum_body_store *bodies = joints->store->bodies;
    joints->awake.count = 0;
    bodies->jointed_slots_changed = false;
    for (uint32_t slot = 0; slot < bodies->awake_count; slot += LANES) {
        FOR_EACH_LANE(lane, tum_sets_of(bodies, slot)->jointed) {
            const tum_body *body = tum_body_in_slot(bodies, slot + lane);
            if (body->props->dynamic) list_joints_of(joints, body);
        }
    }
    tum_list_mechanisms(&joints->mechanisms, joints->store, &joints->awake);
}

// A slow spring or a long pendulum moves too slowly to stay awake as other bodies do, but is not at rest.
static bool is_swinging(const tum_body_store *bodies, const tum_joint *joint, const tum_body *body,
                        const tum_constraint *constraint) {
    bool is_anchored = constraint->body[0] == TUM_NONE || constraint->body[1] == TUM_NONE;
    bool has_spring = joint->layout & TUM_JOINT_HAS_SPRING;
    if (!is_anchored && !has_spring) return false;
    tum_rigid_state now = tum_rigid_state_of(bodies, body);
    return v3_length(now.velocity) + v3_length(tum_spin_of(body->props, &now)) * body->props->radius > SWING_M_PER_S;
}

// See jams.h.
static bool is_forced(const tum_joint *joint, const tum_constraint *constraint) {
    if (tum_moves_body(constraint, 0) && tum_moves_body(constraint, 1)) return false;
    if (joint->type == TUM_FIXED) return constraint->kinematic[0] || constraint->kinematic[1];
    bool has_one_freedom = joint->type == TUM_HINGE || joint->type == TUM_SLIDER;
    return has_one_freedom && joint->is_driven && joint->options.motor_max_force >= TUM_MAX_FORCE / 2;
}

static inline void add_joint(const tum_joint_constraints *joints, const tum_body *bodies, tum_joint *joint,
                             tum_graph_chunk *added) {
    const tum_constraint_graph *graph = joints->graph;
    const tum_body *b = joint->body[1] == TUM_NONE ? NULL : &bodies[joint->body[1]];
    tum_constraint *constraint = array_add(&added->constraints);
    tum_graph_join(graph, &bodies[joint->body[0]], b, TUM_GROUNDED, constraint);
    constraint->item = joint;
    constraint->kind = (uint8_t)tum_joint_kind_of(joint);

    const tum_body *moved = &bodies[joint->body[tum_moves_body(constraint, 0) ? 0 : 1]];
    uint8_t direct = joints->mechanisms.direct.items[moved->slot];
    bool is_direct = direct == TUM_ALL_JOINTS_DIRECT || (direct && joint->layout & TUM_JOINT_GEARED);
    bool has_drive = joint->layout & TUM_JOINT_ACTUATED && (joint->drive != 0 || joint->players_drive != 0);
    bool is_sprung = !is_direct || joint->layout & TUM_JOINT_HAS_SPRING || has_drive;
    uint8_t flags = TUM_ARTICULATED | (joint->is_driven || has_drive ? TUM_DRIVEN : 0) | (is_sprung ? TUM_SPRUNG : 0);
    if (!is_direct) flags |= TUM_ITERATED;
    if (is_swinging(graph->bodies, joint, moved, constraint)) flags |= TUM_SWINGING;
    tum_graph_flag(graph, moved->slot, flags);
    if (is_forced(joint, constraint)) array_push(&added->forced, moved->slot);
    if (is_direct) added->constraints.count--;
}

static void add_chunk(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    tum_joint_constraints *joints = context;
    const tum_body *bodies = joints->store->bodies->all.items;
    tum_joint *all = joints->store->all.items;
    const uint32_t *awake = joints->awake.items;
    tum_graph_chunk *added = &joints->graph->chunks[joints->first_chunk + number];
    tum_indices *breakable = &joints->chunks[number].breakable;
    breakable->count = 0;
    added->has_islands = true;

    uint64_t count = joints->awake.count;
    uint64_t end = count * (number + 1) / joints->chunk_count;
    for (uint64_t i = count * number / joints->chunk_count; i < end; i++) {
        if (i + LOOK_AHEAD < end) {
            __builtin_prefetch(&all[awake[i + LOOK_AHEAD]]);
            const uint32_t *soon = all[awake[i + LOOK_AHEAD / 2]].body;
            for (int side = 0; side < 2 && soon[side] != TUM_NONE; side++)
                __builtin_prefetch(&bodies[soon[side]].props);
        }
        tum_joint *joint = &all[awake[i]];
        assert(joint->id);
        add_joint(joints, bodies, joint, added);
        if (joint->is_breakable) array_push(breakable, awake[i]);
    }
}

// Joins the islands of its two joints. One that has no awake dynamic body holds the other, and may drive it.
static void add_gear(const tum_joint_constraints *joints, const tum_gear *gear) {
    const tum_joint_store *store = joints->store;
    const tum_body *moved[2] = {NULL, NULL};
    uint8_t flags = TUM_GROUNDED;
    for (int end = 0; end < 4; end++) {
        uint32_t index = tum_joint_at(store, gear->joints[end / 2])->body[end % 2];
        if (index == TUM_NONE) continue;
        const tum_body *body = tum_body_at(store->bodies, index);
        if (tum_is_awake_dynamic(body))
            moved[end / 2] = body;
        else if (tum_is_moving(store->bodies, body))
            flags |= TUM_DRIVEN;
    }
    tum_graph_join(joints->graph, moved[0] ? moved[0] : moved[1], moved[0] ? moved[1] : NULL, flags,
                   &(tum_constraint){0});
}

void tum_add_joint_constraints(tum_joint_constraints *joints) {
    const tum_body_store *bodies = joints->store->bodies;
    if (bodies->jointed_slots_changed) list_awake_joints(joints);
    joints->chunk_count = u32_min((joints->awake.count + LEAST_CHUNK - 1) / LEAST_CHUNK, TUM_JOINT_CHUNKS);
    joints->first_chunk = tum_graph_take_chunks(joints->graph, joints->chunk_count);
    if (joints->chunk_count) tum_graph_reserve(joints->graph);
    tum_parallel_for(bodies->tick->pool, joints->chunk_count, add_chunk, joints);
    const tum_indices *gears = &joints->mechanisms.gears;
    for (uint32_t i = 0; i < gears->count; i++) add_gear(joints, &tum_joint_at(joints->store, gears->items[i])->gear);
}

static bool is_overloaded(const tum_joint *joint) {
    const tum_joint_options *options = &joint->options;
    return (options->break_force > 0 && dv3_length(dv3_from(joint->force)) > options->break_force) ||
           (options->break_torque > 0 && dv3_length(dv3_from(joint->torque)) > options->break_torque);
}

// They go before the joints, since a joint that is removed takes its gears with it.
static void finish_gears(tum_joint_constraints *joints) {
    const tum_mechanism_list *list = &joints->mechanisms;
    for (uint32_t i = 0; i < list->tangled_gears.count; i++) array_push(&joints->broken, list->tangled_gears.items[i]);
    for (uint32_t i = 0; i < list->gears.count; i++) {
        tum_joint *joint = tum_joint_at(joints->store, list->gears.items[i]);
        for (int side = 0; side < 2 && joint->gear.is_solved; side++)
            tum_set_joint_value(tum_joint_at(joints->store, joint->gear.joints[side]), joint->gear.coordinates[side]);
        joint->gear.is_solved = false;
        if (is_overloaded(joint)) array_push(&joints->broken, list->gears.items[i]);
    }
}

const tum_indices *tum_find_broken_joints(tum_joint_constraints *joints) {
    joints->broken.count = 0;
    finish_gears(joints);
    for (uint32_t number = 0; number < joints->chunk_count; number++) {
        const tum_indices *breakable = &joints->chunks[number].breakable;
        for (uint32_t i = 0; i < breakable->count; i++) {
            const tum_joint *joint = tum_joint_at(joints->store, breakable->items[i]);
            if (is_overloaded(joint)) array_push(&joints->broken, breakable->items[i]);
        }
    }
    return &joints->broken;
}
