// The figures are growth of the process's address space, measured on scenes of 4,000 to 64,000 bodies: loose, in a
// layer, in blocks of boxes and of balls, sunk into each other, jointed, and with history. An array that is full is
// copied to one half as large again, and the solver's arena and the store of contacts double, so even a little growth
// can take a share of all that there is: the REGROWTH figures.
#include "core/world/footprint.h"

#include "core/dynamics/boxes.h"
#include "core/dynamics/pairs.h"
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
    SAVED_JOINT_BYTES = 220,
    SAVED_PAIR_BYTES = 44,
    SAVED_CONTACT_BYTES = 160,
    SAVED_POSE_BYTES = 84,
    SAVED_PUSH_BYTES = 128,
    SAVED_EVENT_BYTES = 64,
    SAVED_SHAPE_BYTES = 512,
    SAVED_ELEMENT_BYTES = 24,
};

static uint64_t excess(uint64_t count, uint64_t provided) { return count > provided ? count - provided : 0; }

static uint32_t contacts_in(const tum_sim *sim) {
    return sim->touching_pairs + (MESH_CONTACTS - 1) * sim->costly_pairs;
}

void tum_note_step_peaks(const tum_world *world, tum_step_peaks *peaks) {
    const tum_sim *sim = &world->sim;
    peaks->bodies = u32_max(peaks->bodies, world->body_count);
    // Sleepers take no part in the solver.
    if (sim->awake) peaks->joints = u32_max(peaks->joints, sim->awake_joints.count);
    peaks->contacts = u32_max(peaks->contacts, u32_min(contacts_in(sim), MESH_CONTACTS * sim->listed_pairs.count));
}

uint64_t tum_world_step_bytes(const tum_world *world, const tum_step_peaks *peaks) {
    const tum_sim *sim = &world->sim;
    uint64_t bytes = excess(world->body_count, peaks->bodies) * BODY_STEP_BYTES;
    if (!sim->awake && !sim->fresh.count && !world->pushes.count) return bytes;
    uint64_t contacts = contacts_in(sim), solved = u32_min(contacts_in(sim), peaks->contacts);
    return bytes + (uint64_t)u32_min(world->body_count, peaks->bodies) * BODY_STEP_REGROWTH_BYTES +
           excess(sim->joint_count, peaks->joints) * JOINT_STEP_BYTES +
           (uint64_t)u32_min(sim->joint_count, peaks->joints) * JOINT_REGROWTH_BYTES +
           (uint64_t)sim->pairs.count * PAIR_REGROWTH_BYTES + (contacts - solved) * CONTACT_BYTES +
           solved * CONTACT_REGROWTH_BYTES;
}

// ---- New pairs

enum {
    MOST_PARTNERS = 2 * TUM_MAX_PAIRS_PER_BODY,
    MOST_VISITS = 4 * TUM_MAX_PAIRS_PER_BODY,
    // So few bodies can't make pairs enough to matter in one step: new ones at one spot, or others by their motion.
    FEW_FRESH = 64,
    FEW_BODIES = 512,
    // One body in this many is looked at. New ones are about to be searched for anyway; the rest come every tick.
    FRESH_STRIDE = 64,
    STRIDE = 4096,
    LEAST_SAMPLES = 8,
    MOST_SAMPLES = 256,
};

typedef struct {
    const tum_sim *sim;
    uint32_t index;
    tum_kinetics motion;
    uint32_t partners[MOST_PARTNERS], partner_count, visits, found;
    uint64_t bytes;
} sample;

static uint64_t contact_bytes(const tum_traits *a, const tum_traits *b) {
    if (a->sensor || b->sensor) return PAIR_BYTES; // for its event
    return a->shape->type >= TUM_MESH || b->shape->type >= TUM_MESH ? MESH_CONTACTS * CONTACT_BYTES : CONTACT_BYTES;
}

// Each pair is counted by one of its bodies: the smaller, which has the fewer partners; by halves if they are alike.
static uint64_t share_of(const tum_body *own, const tum_body *other, uint64_t bytes) {
    if (other->traits->def.motion == TUM_STATIC || own->traits->radius < other->traits->radius) return bytes;
    return own->traits->radius == other->traits->radius ? bytes / 2 : 0;
}

static bool count_new_pair(void *context, uint32_t other_index) {
    sample *own = context;
    const tum_sim *sim = own->sim;
    const tum_body *body = &sim->bodies.items[own->index], *other = &sim->bodies.items[other_index];
    if (++own->visits > MOST_VISITS) return false;
    bool is_still = !tum_is_awake(body) && !tum_is_awake(other) && !body->fresh && !other->fresh;
    if (other_index == own->index || is_still || !tum_may_pair(sim, own->index, other_index)) return true;
    for (uint32_t i = 0; i < own->partner_count; i++)
        if (own->partners[i] == other_index) return true;
    tum_kinetics motion = tum_kinetics_of(sim, other);
    float reach = body->traits->radius + body->traits->margin + other->traits->radius + other->traits->margin +
                  v3_length(v3_sub(motion.velocity, own->motion.velocity)) * sim->tick_s;
    bool may_touch = v3_length(dv3_relative(motion.center, own->motion.center)) <= reach;
    own->bytes += share_of(body, other, PAIR_BYTES + (may_touch ? contact_bytes(body->traits, other->traits) : 0));
    return ++own->found + own->partner_count < TUM_MAX_PAIRS_PER_BODY;
}

static uint64_t new_pair_bytes_of(const tum_sim *sim, uint32_t index) {
    const tum_body *body = &sim->bodies.items[index];
    if (!body->traits || !body->traits->collides || body->traits->def.motion == TUM_STATIC) return 0;
    sample own = {.sim = sim, .index = index, .motion = tum_kinetics_of(sim, body)};
    FOR_EACH_PAIR(entry, sim, body) {
        if (own.partner_count == MOST_PARTNERS) return 0; // it is much the larger, so its partners count for it
        const tum_pair *pair = &sim->pairs.items[entry / 2];
        const tum_body *other = &sim->bodies.items[pair->body[~entry % 2]];
        own.partners[own.partner_count++] = pair->body[~entry % 2];
        if (pair->listed && !pair->contacts && !pair->sensor && pair->slack < body->reach + other->reach)
            own.bytes += share_of(body, other, contact_bytes(body->traits, other->traits));
    }
    aabb box = sim->proxies.items[index].box;
    v3 travel = v3_scale(own.motion.velocity, sim->tick_s);
    box = aabb_union(box, (aabb){v3_add(box.low, travel), v3_add(box.high, travel)});
    for (int tree = 0; tree < TUM_TREES; tree++)
        if (!tum_tree_search(&sim->trees[tree], box, count_new_pair, &own)) break;
    return own.bytes;
}

// One from each of `samples` equal runs, at a place that no lattice lines up with. It depends on the tick alone, so a
// world that waits for memory gets the same answer each time that it asks.
static uint32_t sampled_place(uint32_t count, uint32_t samples, uint32_t number, uint64_t tick) {
    uint64_t first = (uint64_t)count * number / samples, end = (uint64_t)count * (number + 1) / samples;
    uint64_t scrambled = (tick * MOST_SAMPLES + number) * 0x9e3779b97f4a7c15u >> 32;
    return (uint32_t)(first + (scrambled * (end - first) >> 32));
}

uint64_t tum_world_new_pair_bytes(tum_world *world) {
    tum_sim *sim = &world->sim;
    uint64_t bytes = 0;
    bool has_many_fresh = sim->fresh.count >= FEW_FRESH;
    if (has_many_fresh) {
        tum_settle_trees(sim);
        uint32_t count = sim->fresh.count, samples = u32_max(count / FRESH_STRIDE, LEAST_SAMPLES);
        for (uint32_t i = 0; i < samples; i++)
            bytes += new_pair_bytes_of(sim, sim->fresh.items[sampled_place(count, samples, i, sim->tick)]);
        bytes = bytes / samples * count;
    }
    if (world->body_count < FEW_BODIES || (!sim->awake && !sim->fresh.count)) return bytes;
    if (sim->fresh.count) tum_settle_trees(sim);
    uint32_t count = sim->bodies.count, least = u32_min(count / FEW_BODIES, LEAST_SAMPLES);
    uint32_t samples = u32_min(u32_max(count / STRIDE, least), MOST_SAMPLES);
    uint64_t sum = 0;
    for (uint32_t i = 0; i < samples; i++) {
        uint32_t index = sampled_place(count, samples, i, sim->tick);
        if (!has_many_fresh || !sim->bodies.items[index].fresh) sum += new_pair_bytes_of(sim, index);
    }
    return bytes + sum / samples * count;
}

// ---- History, additions and queries

uint64_t tum_world_history_bytes(const tum_world *world, double seconds, uint64_t more_bodies) {
    if (seconds <= 0) return 0;
    // A sleeper that wakes is written back into every frame, so it counts too.
    double bodies = (double)(excess(world->body_count, world->sim.trees[TUM_STATIC_TREE].count) + more_bodies);
    double poses = fmin(ceil(seconds * world->sim.settings.tick_rate) * bodies, TUM_MOST_PAST_POSES) + bodies;
    return excess((uint64_t)poses, world->history.pose_count) * POSE_BYTES;
}

static bool outgrows(const tum_table *table, uint64_t more) { return table->count + more > table->capacity / 4 * 3; }

uint64_t tum_world_addition_bytes(const tum_world *world, tum_additions more) {
    const tum_sim *sim = &world->sim;
    // The places of those that were removed are used again.
    uint64_t bodies = excess(more.bodies, sim->vacant_bodies.count),
             joints = excess(more.joints, sim->vacant_joints.count);
    uint64_t bytes = bodies * (BODY_BYTES + BODY_STEP_BYTES) + (more.bodies - bodies) * BODY_BYTES / 4 +
                     joints * (JOINT_BYTES + JOINT_STEP_BYTES) + more.pushes * PUSH_BYTES;
    if (more.bodies &&
        (sim->bodies.count + bodies > sim->bodies.capacity || outgrows(&world->bodies_by_id, more.bodies)))
        bytes += (uint64_t)sim->bodies.count * BODY_REGROWTH_BYTES;
    if (more.joints &&
        (sim->joints.count + joints > sim->joints.capacity || outgrows(&world->joints_by_id, more.joints)))
        bytes += (uint64_t)sim->joints.count * JOINT_REGROWTH_BYTES;
    if (more.pushes && world->pushes.held.count + more.pushes > world->pushes.held.capacity)
        bytes += (uint64_t)world->pushes.held.count * PUSH_BYTES;
    return bytes;
}

uint64_t tum_world_query_bytes(const tum_world *world, bool looks_back) {
    const tum_history *history = &world->history;
    if (looks_back) return history->frames.count ? history->pose_count / history->frames.count * TREE_ITEM_BYTES : 0;
    uint64_t ghosts = excess(world->sim.awake, world->sim.trees[TUM_MOVING_TREE].count);
    return excess(ghosts, world->ghosts.proxies.capacity) * TREE_ITEM_BYTES;
}

// ---- Saved states

uint64_t tum_world_state_bytes(const tum_world *world) {
    const tum_sim *sim = &world->sim;
    return (uint64_t)world->body_count * SAVED_BODY_BYTES + (uint64_t)sim->joint_count * SAVED_JOINT_BYTES +
           (uint64_t)(sim->pairs.count - sim->vacant_pairs.count) * SAVED_PAIR_BYTES +
           (uint64_t)contacts_in(sim) * SAVED_CONTACT_BYTES + world->history.pose_count * SAVED_POSE_BYTES +
           (uint64_t)world->pushes.count * SAVED_PUSH_BYTES + (uint64_t)sim->events.count * SAVED_EVENT_BYTES +
           (uint64_t)sim->traits.all.count * SAVED_SHAPE_BYTES + world->annex_size;
}

uint64_t tum_shape_elements(const tum_shape *shape) {
    if (shape->type != TUM_HULL && shape->type < TUM_MESH) return 0;
    tum_shape_def def = tum_shape_describe(shape);
    uint64_t count = (uint64_t)def.point_count + def.triangle_count + (uint64_t)def.count_x * def.count_z / 4;
    for (uint32_t i = 0; i < def.part_count; i++) count += 8 + tum_shape_elements(def.parts[i].shape);
    return count;
}

static uint64_t text_bytes(const char *text) { return sizeof(uint32_t) + (text ? strlen(text) : 0); }

uint64_t tum_world_label_bytes(const tum_world *world) {
    const tum_sim *sim = &world->sim;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < sim->bodies.count; i++) {
        const tum_label *label = sim->bodies.items[i].label;
        if (label) bytes += text_bytes(label->name) + text_bytes(label->owner) + sizeof(uint32_t) + label->data_size;
    }
    return bytes;
}

uint64_t tum_world_content_bytes(const tum_world *world) {
    const tum_sim *sim = &world->sim;
    uint64_t bytes = tum_world_label_bytes(world);
    for (uint32_t i = 0; i < world->catalog.entries.count; i++) {
        const tum_shape *shape = world->catalog.entries.items[i].shape;
        bytes += SAVED_SHAPE_BYTES + (shape ? tum_shape_elements(shape) * SAVED_ELEMENT_BYTES : 0);
    }
    for (uint32_t i = 0; i < sim->joints.count; i++)
        if (sim->joints.items[i].id)
            bytes += text_bytes(sim->joints.items[i].name) + text_bytes(sim->joints.items[i].owner);
    return bytes;
}

uint64_t tum_world_load_bytes(const tum_world *world, size_t state_size) {
    enum { CONTENT_FACTOR = 4, LOADED_CONTACT_BYTES = 2 * sizeof(tum_contact) };
    const tum_sim *sim = &world->sim;
    return (uint64_t)world->body_count * BODY_BYTES + (uint64_t)sim->joint_count * JOINT_BYTES +
           (uint64_t)(sim->pairs.count - sim->vacant_pairs.count) * PAIR_BYTES +
           (uint64_t)contacts_in(sim) * LOADED_CONTACT_BYTES + world->history.pose_count * POSE_BYTES +
           (uint64_t)world->pushes.count * PUSH_BYTES + (uint64_t)world->catalog.entries.count * SHAPE_BYTES +
           excess(state_size, tum_world_state_bytes(world)) * CONTENT_FACTOR;
}
