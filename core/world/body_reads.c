// Reading bodies: one by its id, or all that are awake.
#include "core/bodies/motion.h"
#include "core/world/internal.h"

bool tum_body_read(const tum_world *world, tum_id id, tum_body_state *state) {
    uint32_t index = tum_body_index(&world->bodies, id);
    if (index == TUM_NONE) return false;
    *state = tum_state_of(&world->bodies, index);
    return true;
}

static tum_label label_of(const tum_body *body) { return body->label ? *body->label : (tum_label){0}; }

bool tum_body_identify(const tum_world *world, tum_id id, tum_body_entry *entry) {
    uint32_t index = tum_body_index(&world->bodies, id);
    if (index == TUM_NONE) return false;
    const tum_body *body = tum_body_at(&world->bodies, index);
    tum_label label = label_of(body);
    *entry = (tum_body_entry){.shape_name = body->props->def.shape_name,
                              .name = label.name,
                              .owner = label.owner,
                              .data = label.data,
                              .data_size = label.data_size,
                              .motion = body->props->def.motion,
                              .shape = body->props->shape,
                              .scale = body->props->def.scale,
                              .surface_velocity = body->props->def.surface_velocity,
                              .is_fluid = body->props->def.has_fluid};
    return true;
}

bool tum_body_describe(const tum_world *world, tum_id id, tum_body_def *def) {
    tum_body_state state;
    if (!tum_body_read(world, id, &state)) return false;
    const tum_body *body = tum_body_at(&world->bodies, state.index);
    tum_label label = label_of(body);
    *def = body->props->def;
    def->name = label.name;
    def->owner = label.owner;
    def->data = label.data;
    def->data_size = label.data_size;
    def->position = state.position;
    def->rotation = state.rotation;
    def->velocity = state.velocity;
    def->angular_velocity = state.angular_velocity;
    const tum_path_follower *follower = tum_find_follower(&world->paths, id);
    def->path = follower ? follower->path : NULL;
    return true;
}

// I_world = R I R^T. Both tensors are by rows, and `turned` starts at zero.
static void turn_inertia(const double inertia[9], quat rotation, double turned[9]) {
    m3 transposed = m3_transpose(m3_from_quat(rotation));
    const v3 rows[3] = {transposed.x, transposed.y, transposed.z};
    for (int out = 0; out < 9; out++)
        for (int in = 0; in < 9; in++)
            turned[out] += (double)v3_at(rows[out / 3], in / 3) * inertia[in] * v3_at(rows[out % 3], in % 3);
}

bool tum_body_examine(const tum_world *world, tum_id id, tum_body_facts *facts) {
    tum_body_state state;
    if (!tum_body_read(world, id, &state)) return false;
    const tum_body_properties *props = tum_body_at(&world->bodies, state.index)->props;
    const tum_body_def *def = &props->def;
    const tum_character *character = tum_find_character(&world->characters, id);
    *facts = (tum_body_facts){
        .mass = props->mass,
        .center_of_mass = def->has_center_of_mass ? def->center_of_mass : v3_from(props->shape->mass.center),
        .max_force = props->max_force,
        .max_impulse = props->max_impulse,
        .grounded = character && character->grounded,
    };
    memcpy(facts->inertia, props->inertia, sizeof facts->inertia);
    turn_inertia(props->inertia, state.rotation, facts->world_inertia);
    return true;
}

void tum_world_list_bodies(const tum_world *world, tum_id *ids) {
    tum_ranking order = tum_bodies_by_id(&world->bodies);
    for (uint32_t i = 0; i < order.count; i++) ids[i] = order.items[i].rank;
    array_free(&order);
}

// ---- The awake ones. Snapshots read them all, so these go a bundle at a time, and use the shards alone if they can.

void tum_world_read_awake(const tum_world *world, uint32_t first, uint32_t count, tum_body_state *states) {
    const tum_body_store *bodies = &world->bodies;
    uint32_t end = first + count;
    assert(end <= bodies->awake_count);
    for (uint32_t slot = first; slot < end;) {
        const tum_shard *shard = tum_shard_of(bodies, slot);
        const tum_motion_lanes *motion = &shard->motion[tum_bundle_of(slot)];
        uint8_t needs_conversion = shard->needs_conversion[tum_bundle_of(slot)];
        w3 spin = wquat_rotate(motion->rotation, w3_mul(motion->spin_per_momentum, motion->momentum));
        for (uint32_t bundle_end = u32_min(end, slot - slot % LANES + LANES); slot < bundle_end; slot++) {
            uint32_t lane = slot % LANES;
            tum_body_state *state = &states[slot - first];
            state->index = shard->body[slot % TUM_SHARD_SLOTS];
            state->position = tum_center_in(motion, lane);
            state->rotation = wquat_lane(&motion->rotation, lane);
            state->velocity = w3_lane(&motion->velocity, lane);
            state->angular_velocity = w3_lane(&spin, lane);
            state->asleep = false;
            if (needs_conversion & tum_lane_bit(slot)) *state = tum_state_of(bodies, state->index);
            state->id = 0;
        }
    }
}

void tum_world_locate_awake(const tum_world *world, uint32_t first, uint32_t count, uint32_t *indices, dv3 *positions) {
    const tum_body_store *bodies = &world->bodies;
    uint32_t end = first + count;
    assert(end <= bodies->awake_count);
    for (uint32_t slot = first; slot < end; slot += LANES) { // these reads are too sparse for the processor to foresee
        const tum_motion_lanes *motion = tum_motion_of(bodies, slot);
        __builtin_prefetch(motion->x);
        __builtin_prefetch(motion->y);
        __builtin_prefetch(motion->z);
    }
    for (uint32_t slot = first; slot < end;) {
        const tum_shard *shard = tum_shard_of(bodies, slot);
        const tum_motion_lanes *motion = &shard->motion[tum_bundle_of(slot)];
        uint8_t needs_conversion = shard->needs_conversion[tum_bundle_of(slot)];
        for (uint32_t bundle_end = u32_min(end, slot - slot % LANES + LANES); slot < bundle_end; slot++) {
            uint32_t index = shard->body[slot % TUM_SHARD_SLOTS];
            indices[slot - first] = index;
            positions[slot - first] = tum_center_in(motion, slot % LANES);
            if (needs_conversion & tum_lane_bit(slot)) positions[slot - first] = tum_state_of(bodies, index).position;
        }
    }
}
