// The figures are growth of the process's address space, measured on scenes of 4,000 to 64,000 bodies: loose, in a
// layer, in blocks of boxes and of balls, sunk into each other, jointed, and with history. An array that is full is
// copied to one half as large again, and the solver's arena and the store of contacts double, so even a little growth
// can take a share of all that there is: the REGROWTH figures.
#include "core/world/footprint.h"

#include "core/world/internal.h"

enum {
    BODY_BYTES = 560,
    BODY_STEP_BYTES = 360,
    BODY_REGROWTH_BYTES = 320,
    BODY_STEP_REGROWTH_BYTES = 96, // bodies that fall asleep or wake go to another tree
    JOINT_BYTES = 600,
    JOINT_STEP_BYTES = 1200,
    JOINT_REGROWTH_BYTES = 400,
    PUSH_BYTES = 320,
    PAIR_BYTES = 130,
    PAIR_REGROWTH_BYTES = 80,
    CONTACT_BYTES = 1500,
    CONTACT_REGROWTH_BYTES = 700,
    MESH_CONTACTS = 4, // for a pair with a mesh, a height field or a compound
    POSE_BYTES = 132,
    TREE_ITEM_BYTES = 360,
    SHAPE_BYTES = 2500,

    SAVED_BODY_BYTES = 120,
    SAVED_JOINT_BYTES = 250,
    SAVED_PAIR_BYTES = 44,
    SAVED_CONTACT_BYTES = 160,
    SAVED_POSE_BYTES = 84,
    SAVED_PUSH_BYTES = 128,
    SAVED_EVENT_BYTES = 64,
    SAVED_WHEEL_BYTES = 148, // with a definition of its own
    SAVED_SHAPE_BYTES = 512,
    SAVED_ELEMENT_BYTES = 24,
};

// A drive takes no more than a push.
static uint64_t count_pushes(const tum_world *world) {
    return (uint64_t)world->pushes.count + world->joint_drives.count;
}

static uint64_t excess(uint64_t count, uint64_t provided) { return count > provided ? count - provided : 0; }

static uint32_t contacts_in(const tum_world *world) {
    return world->pairs.with_contacts + (MESH_CONTACTS - 1) * world->narrow.composite_updates;
}

void tum_note_step_peaks(const tum_world *world, tum_step_peaks *peaks) {
    peaks->bodies = u32_max(peaks->bodies, world->bodies.count);
    // Sleepers take no part in the solver.
    if (world->bodies.awake_count) peaks->joints = u32_max(peaks->joints, tum_solver_joint_count(world->solver));
    peaks->contacts = u32_max(peaks->contacts, u32_min(contacts_in(world), MESH_CONTACTS * world->pairs.active.count));
}

uint64_t tum_world_step_bytes(const tum_world *world, const tum_step_peaks *peaks) {
    uint64_t bytes = excess(world->bodies.count, peaks->bodies) * BODY_STEP_BYTES;
    if (!world->bodies.awake_count && !world->broad.move_buffer.count && !count_pushes(world)) return bytes;
    uint64_t contacts = contacts_in(world);
    uint64_t solved = u32_min(contacts_in(world), peaks->contacts);
    return bytes + (uint64_t)u32_min(world->bodies.count, peaks->bodies) * BODY_STEP_REGROWTH_BYTES +
           excess(world->joints.count, peaks->joints) * JOINT_STEP_BYTES +
           (uint64_t)u32_min(world->joints.count, peaks->joints) * JOINT_REGROWTH_BYTES +
           (uint64_t)world->pairs.all.count * PAIR_REGROWTH_BYTES + (contacts - solved) * CONTACT_BYTES +
           solved * CONTACT_REGROWTH_BYTES;
}

// ---- New pairs

enum {
    MOST_PARTNERS = 2 * TUM_MAX_PAIRS_PER_BODY,
    MOST_VISITS = 4 * TUM_MAX_PAIRS_PER_BODY,
    // So few bodies can't make pairs enough to matter in one step: new ones at one spot, or others by their motion.
    FEW_BUFFERED = 64,
    FEW_BODIES = 512,
    // One body in this many is looked at. New ones are about to be searched for anyway; the rest come every tick.
    BUFFERED_STRIDE = 64,
    STRIDE = 4096,
    LEAST_SAMPLES = 8,
    MOST_SAMPLES = 256,
};

typedef struct {
    const tum_world *world;
    uint32_t index;
    tum_rigid_state motion;
    uint32_t partners[MOST_PARTNERS], partner_count; // that it has pairs with already
    uint32_t visits, found;
    uint64_t bytes;
} sample;

static uint64_t contact_bytes(const tum_body_properties *a, const tum_body_properties *b) {
    if (a->sensor || b->sensor) return PAIR_BYTES; // for its event
    return tum_shape_is_composite(a->shape) || tum_shape_is_composite(b->shape) ? MESH_CONTACTS * CONTACT_BYTES
                                                                                : CONTACT_BYTES;
}

// Each pair is counted by one of its bodies: the smaller, which has the fewer partners; by halves if they are alike.
static uint64_t share_of(const tum_body *own, const tum_body *other, uint64_t bytes) {
    if (other->props->def.motion == TUM_STATIC || own->props->radius < other->props->radius) return bytes;
    return own->props->radius == other->props->radius ? bytes / 2 : 0;
}

static bool count_new_pair(void *context, uint32_t other_index) {
    sample *own = context;
    const tum_world *world = own->world;
    const tum_body *body = tum_body_at(&world->bodies, own->index);
    const tum_body *other = tum_body_at(&world->bodies, other_index);
    if (++own->visits > MOST_VISITS) return false;
    bool is_still = !tum_is_awake(body) && !tum_is_awake(other) && !body->needs_search && !other->needs_search;
    if (other_index == own->index || is_still || !tum_may_pair(&world->joints, own->index, other_index)) return true;
    for (uint32_t i = 0; i < own->partner_count; i++)
        if (own->partners[i] == other_index) return true;
    tum_rigid_state motion = tum_rigid_state_of(&world->bodies, other);
    float reach = body->props->radius + body->props->margin + other->props->radius + other->props->margin +
                  v3_length(v3_sub(motion.velocity, own->motion.velocity)) * world->tick.dt;
    bool may_touch = v3_length(dv3_relative(motion.center, own->motion.center)) <= reach;
    own->bytes += share_of(body, other, PAIR_BYTES + (may_touch ? contact_bytes(body->props, other->props) : 0));
    return ++own->found + own->partner_count < TUM_MAX_PAIRS_PER_BODY;
}

static uint64_t new_pair_bytes_of(const tum_world *world, uint32_t index) {
    const tum_body *body = tum_body_at(&world->bodies, index);
    if (!body->props || !body->props->collides || body->props->def.motion == TUM_STATIC) return 0;
    sample own = {.world = world, .index = index, .motion = tum_rigid_state_of(&world->bodies, body)};
    FOR_EACH_PAIR(key, &world->pairs, body) {
        if (own.partner_count == MOST_PARTNERS) return 0; // it is much the larger, so its partners count for it
        const tum_pair *pair = EDGE_ITEM(world->pairs.all.items, key);
        uint32_t other_index = EDGE_OTHER_BODY(world->pairs.all.items, key);
        const tum_body *other = tum_body_at(&world->bodies, other_index);
        own.partners[own.partner_count++] = other_index;
        bool may_close = pair->slack < body->motion_bound + other->motion_bound;
        if (pair->active && !pair->contacts && !pair->sensor && may_close)
            own.bytes += share_of(body, other, contact_bytes(body->props, other->props));
    }
    aabb box = tum_fat_aabb(&world->broad, index);
    v3 travel = v3_scale(own.motion.velocity, world->tick.dt);
    box = aabb_union(box, (aabb){v3_add(box.low, travel), v3_add(box.high, travel)});
    for (int tree = 0; tree < TUM_TREES; tree++)
        if (!tum_tree_query(&world->broad.trees[tree], box, count_new_pair, &own)) break;
    return own.bytes;
}

// One from each of `samples` equal runs, at a place that no lattice lines up with. It depends on the tick alone, so a
// world that waits for memory gets the same answer each time that it asks.
static uint32_t sampled_place(uint32_t count, uint32_t samples, uint32_t number, uint64_t tick) {
    uint64_t first = (uint64_t)count * number / samples;
    uint64_t end = (uint64_t)count * (number + 1) / samples;
    uint64_t scrambled = (tick * MOST_SAMPLES + number) * 0x9e3779b97f4a7c15u >> 32;
    return (uint32_t)(first + (scrambled * (end - first) >> 32));
}

static uint64_t extrapolate(uint64_t sum, uint32_t samples, uint32_t count) {
    return samples ? sum / samples * count : 0;
}

uint64_t tum_world_new_pair_bytes(tum_world *world) {
    uint64_t bytes = 0;
    bool has_many_buffered = world->broad.move_buffer.count >= FEW_BUFFERED;
    if (has_many_buffered) {
        tum_update_trees(&world->broad);
        uint32_t count = world->broad.move_buffer.count;
        uint32_t samples = u32_max(count / BUFFERED_STRIDE, LEAST_SAMPLES);
        for (uint32_t i = 0; i < samples; i++)
            bytes += new_pair_bytes_of(
                world, world->broad.move_buffer.items[sampled_place(count, samples, i, world->tick.number)]);
        bytes = extrapolate(bytes, samples, count);
    }
    if (world->bodies.count < FEW_BODIES || (!world->bodies.awake_count && !world->broad.move_buffer.count))
        return bytes;
    if (world->broad.move_buffer.count) tum_update_trees(&world->broad);
    uint32_t count = world->bodies.all.count;
    uint32_t least = u32_min(count / FEW_BODIES, LEAST_SAMPLES);
    uint32_t samples = u32_min(u32_max(count / STRIDE, least), MOST_SAMPLES);
    uint64_t sum = 0;
    for (uint32_t i = 0; i < samples; i++) {
        uint32_t index = sampled_place(count, samples, i, world->tick.number);
        if (!has_many_buffered || !world->bodies.all.items[index].needs_search) sum += new_pair_bytes_of(world, index);
    }
    return bytes + extrapolate(sum, samples, count);
}

// ---- History, additions and queries

uint64_t tum_world_history_bytes(const tum_world *world, double seconds, uint64_t more_bodies) {
    if (seconds <= 0) return 0;
    // A sleeper that wakes is written back into every frame, so it counts too.
    double bodies = (double)(excess(world->bodies.count, world->broad.trees[TUM_STATIC_TREE].count) + more_bodies);
    double poses = fmin(ceil(seconds * world->tick.settings.tick_rate) * bodies, TUM_MOST_PAST_POSES) + bodies;
    return excess((uint64_t)poses, world->history.pose_count) * POSE_BYTES;
}

static bool outgrows(const tum_table *table, uint64_t more) { return table->count + more > table->capacity / 4 * 3; }

uint64_t tum_world_addition_bytes(const tum_world *world, tum_additions more) {
    // The places of those that were removed are used again.
    uint64_t bodies = excess(more.bodies, world->bodies.vacant.count);
    uint64_t joints = excess(more.joints, world->joints.vacant.count);
    uint64_t bytes = bodies * (BODY_BYTES + BODY_STEP_BYTES) + (more.bodies - bodies) * BODY_BYTES / 4 +
                     joints * (JOINT_BYTES + JOINT_STEP_BYTES) + more.pushes * PUSH_BYTES;
    if (more.bodies &&
        (world->bodies.all.count + bodies > world->bodies.all.capacity || outgrows(&world->bodies.by_id, more.bodies)))
        bytes += (uint64_t)world->bodies.all.count * BODY_REGROWTH_BYTES;
    if (more.joints &&
        (world->joints.all.count + joints > world->joints.all.capacity || outgrows(&world->joints.by_id, more.joints)))
        bytes += (uint64_t)world->joints.all.count * JOINT_REGROWTH_BYTES;
    if (more.pushes && world->pushes.held.count + more.pushes > world->pushes.held.capacity)
        bytes += (uint64_t)world->pushes.held.count * PUSH_BYTES;
    return bytes;
}

uint64_t tum_world_query_bytes(const tum_world *world, bool looks_back) {
    const tum_history *history = &world->history;
    if (looks_back) return history->frames.count ? history->pose_count / history->frames.count * TREE_ITEM_BYTES : 0;
    uint64_t ghosts = excess(world->bodies.awake_count, world->broad.trees[TUM_AWAKE_TREE].count);
    return excess(ghosts, world->ghosts.proxies.capacity) * TREE_ITEM_BYTES;
}

// ---- Saved states

uint64_t tum_world_state_bytes(const tum_world *world) {
    return (uint64_t)world->bodies.count * SAVED_BODY_BYTES + (uint64_t)world->joints.count * SAVED_JOINT_BYTES +
           (uint64_t)(world->pairs.all.count - world->pairs.vacant.count) * SAVED_PAIR_BYTES +
           (uint64_t)contacts_in(world) * SAVED_CONTACT_BYTES + world->history.pose_count * SAVED_POSE_BYTES +
           count_pushes(world) * SAVED_PUSH_BYTES + (uint64_t)world->pairs.events.count * SAVED_EVENT_BYTES +
           (uint64_t)world->bodies.properties.all.count * SAVED_SHAPE_BYTES + world->annex_size +
           world->vehicles.wheel_count * SAVED_WHEEL_BYTES;
}

uint64_t tum_shape_elements(const tum_shape *shape) {
    if (shape->type != TUM_HULL && !tum_shape_is_composite(shape)) return 0;
    tum_shape_def def = tum_shape_describe(shape);
    uint64_t count = (uint64_t)def.point_count + def.triangle_count + (uint64_t)def.count_x * def.count_z / 4;
    for (uint32_t i = 0; i < def.part_count; i++) count += 8 + tum_shape_elements(def.parts[i].shape);
    return count;
}

static uint64_t text_bytes(const char *text) { return sizeof(uint32_t) + (text ? strlen(text) : 0); }

uint64_t tum_world_label_bytes(const tum_world *world) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < world->bodies.all.count; i++) {
        const tum_label *label = world->bodies.all.items[i].label;
        if (label) bytes += text_bytes(label->name) + text_bytes(label->owner) + sizeof(uint32_t) + label->data_size;
    }
    return bytes;
}

uint64_t tum_world_content_bytes(const tum_world *world) {
    uint64_t bytes = tum_world_label_bytes(world) + tum_group_store_bytes(&world->groups);
    for (uint32_t i = 0; i < world->paths.all.count; i++)
        bytes += tum_keyframes_bytes(world->paths.all.items[i].path->count);
    for (uint32_t i = 0; i < world->catalog.entries.count; i++) {
        const tum_shape *shape = world->catalog.entries.items[i].shape;
        bytes += SAVED_SHAPE_BYTES + (shape ? tum_shape_elements(shape) * SAVED_ELEMENT_BYTES : 0);
    }
    for (uint32_t i = 0; i < world->joints.all.count; i++)
        if (world->joints.all.items[i].id)
            bytes += text_bytes(world->joints.all.items[i].name) + text_bytes(world->joints.all.items[i].owner);
    return bytes;
}

uint64_t tum_world_load_bytes(const tum_world *world, size_t state_size) {
    enum { CONTENT_FACTOR = 4, LOADED_CONTACT_BYTES = 2 * sizeof(tum_contact) };
    return (uint64_t)world->bodies.count * BODY_BYTES + (uint64_t)world->joints.count * JOINT_BYTES +
           (uint64_t)(world->pairs.all.count - world->pairs.vacant.count) * PAIR_BYTES +
           (uint64_t)contacts_in(world) * LOADED_CONTACT_BYTES + world->history.pose_count * POSE_BYTES +
           count_pushes(world) * PUSH_BYTES + (uint64_t)world->catalog.entries.count * SHAPE_BYTES +
           world->vehicles.wheel_count * sizeof(tum_wheel) +
           (uint64_t)world->vehicles.all.count * 2 * sizeof(tum_vehicle_def) +
           excess(state_size, tum_world_state_bytes(world)) * CONTENT_FACTOR;
}
