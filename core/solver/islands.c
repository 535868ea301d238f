// Sums up each island's bodies. Workers do runs of neighbouring slots, which are then merged in order.
#include "core/bodies/sleep.h"
#include "core/solver/effort.h"

typedef struct {
    tum_plan *plan;
    tum_arena *arena;
} summing;

static dv3 center_in_slot(const tum_body_store *bodies, uint32_t slot) {
    return tum_center_in(tum_motion_of(bodies, slot), slot % LANES);
}

// Forgets what was measured of a body that has flown free since. One that has only slept keeps it.
static inline void forget_stale_effort(const tum_body_store *bodies, tum_body *body) {
    if ((uint8_t)(body->effort.tick + 1) == (uint8_t)bodies->tick->number) return;
    v3 velocity = w3_lane(&tum_motion_of(bodies, body->slot)->velocity, body->slot % LANES);
    if (v3_length(velocity) > TUM_SLEEP_M_PER_S) body->effort = (tum_effort){0};
}

// (rad/s)^2. Joints follow their bodies round, so the substeps must resolve a jointed body's spin, and the swing that
// gravity could give it within a tick. 0 for any other.
static inline float spin2_to_follow(const tum_body_store *bodies, const tum_body *body, float gravity) {
    if (body->first_joint == TUM_NONE) return 0;
    const tum_motion_lanes *motion = tum_motion_of(bodies, body->slot);
    v3 spin = v3_mul(body->props->spin_per_momentum, w3_lane(&motion->momentum, body->slot % LANES));
    return f_max(v3_length2(spin), gravity / body->props->radius);
}

// Whether it is within a few times the speed at which it could sleep.
static inline bool is_calm(const tum_body_store *bodies, const tum_body *body) {
    if (body->sleep_time > 0) return true;
    const tum_motion_lanes *motion = tum_motion_of(bodies, body->slot);
    v3 spin = v3_mul(body->props->spin_per_momentum, w3_lane(&motion->momentum, body->slot % LANES));
    float speed = v3_length(w3_lane(&motion->velocity, body->slot % LANES)) + v3_length(spin) * body->props->radius;
    return speed < TUNING.calm_speed * f_min(TUM_SLEEP_M_PER_S, TUNING.sleep_speed * body->props->radius);
}

static inline void merge(tum_island *island, const tum_island *more) {
    island->count += more->count;
    island->flags |= more->flags;
    island->is_calm &= more->is_calm;
    island->has_vehicle |= more->has_vehicle;
    island->least_sleep_time = f_min(island->least_sleep_time, more->least_sleep_time);
    island->most_wanted = f_max(island->most_wanted, more->most_wanted);
    island->most_spin2 = f_max(island->most_spin2, more->most_spin2);
    island->total_stiffness += more->total_stiffness;
    island->mass += more->mass;
    island->total_substeps += more->total_substeps;
    island->total_radius += more->total_radius;
    island->lightest = f_min(island->lightest, more->lightest);
    island->heaviest = f_max(island->heaviest, more->heaviest);
    island->thinnest_new = f_min(island->thinnest_new, more->thinnest_new);
    island->centers = aabb_union(island->centers, more->centers);
    island->slot_distance = v3_add(island->slot_distance, more->slot_distance);
}

static inline tum_island island_of_one(const tum_body_store *bodies, const tum_body *body, uint8_t flags, v3 place,
                                       float gravity) {
    const tum_body_properties *props = body->props;
    assert(props->dynamic);
    bool is_new = !body->effort.substeps && props->collides;
    return (tum_island){.count = 1,
                        .flags = flags | (tum_was_supported(body->effort) ? TUM_SUPPORTED : 0),
                        .least_sleep_time = body->sleep_time,
                        .most_wanted = body->effort.wanted,
                        .total_stiffness = tum_stiffness_of(body->effort),
                        .most_spin2 = spin2_to_follow(bodies, body, gravity),
                        .total_substeps = body->effort.substeps,
                        .total_radius = props->radius,
                        .thinnest_new = is_new ? tum_tolerance_size(props) : INFINITY,
                        .mass = (float)props->mass,
                        .lightest = (float)props->mass,
                        .heaviest = (float)props->mass,
                        .centers = {.low = place, .high = place},
                        .split = TUM_NONE};
}

static uint32_t parent_of(const tum_constraint_graph *graph, uint32_t slot) {
    return atomic_load_explicit(&graph->parents.items[slot], memory_order_relaxed);
}

// Chunks are whole shards, so that no two workers share a bundle's lane sets.
static uint32_t chunk_start(const tum_plan *plan, uint32_t number) {
    uint32_t shard = tum_shards_in_use(plan->bodies) * number / plan->run_chunk_count;
    return u32_min(shard * TUM_SHARD_SLOTS, plan->bodies->awake_count);
}

static void find_runs(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    const summing *job = context;
    tum_plan *plan = job->plan;
    const tum_body_store *bodies = plan->bodies;
    const tum_constraint_graph *graph = plan->graph;
    uint32_t first = chunk_start(plan, number);
    uint32_t end = chunk_start(plan, number + 1);
    uint32_t in_islands = 0;
    for (uint32_t slot = first; slot < end; slot++) in_islands += parent_of(graph, slot) != TUM_NONE;
    tum_run_chunk *chunk = &plan->run_chunks[number];
    chunk->runs = arena_take_array(job->arena, tum_run, in_islands);
    chunk->end = chunk->runs;

    float gravity = v3_length(bodies->tick->settings.gravity);
    bool may_be_calm = bodies->tick->settings.sleep && tum_is_lowering_tick(bodies->tick);
    tum_run *run = NULL;
    for (uint32_t slot = first; in_islands && slot < end; slot++) {
        uint32_t root = parent_of(graph, slot);
        if (root == TUM_NONE) continue;
        while (parent_of(graph, root) != root) root = parent_of(graph, root);
        atomic_store_explicit(&graph->parents.items[slot], root, memory_order_relaxed);
        uint8_t flags = atomic_load_explicit(&graph->flags.items[slot], memory_order_relaxed);
        atomic_store_explicit(&graph->flags.items[slot], 0, memory_order_relaxed);
        tum_sets_of(bodies, slot)->solved |= tum_lane_bit(slot);

        v3 place = dv3_relative(center_in_slot(bodies, slot), center_in_slot(bodies, root));
        plan->places.items[slot] = place;
        tum_body *body = tum_body_in_slot(bodies, slot);
        forget_stale_effort(bodies, body);
        tum_island one = island_of_one(bodies, body, flags, place, gravity);
        one.is_calm = may_be_calm && is_calm(bodies, body);
        one.has_vehicle = may_be_calm && body->props->def.vehicle;
        if (run && run->root == root && run->first_slot + run->summary.count == slot) {
            one.slot_distance = v3_abs(v3_sub(place, plan->places.items[slot - 1]));
            merge(&run->summary, &one);
        } else {
            run = chunk->end++;
            *run = (tum_run){.root = root, .first_slot = slot, .summary = one};
        }
    }
}

void tum_find_islands(tum_plan *plan, tum_arena *arena) {
    const tum_body_store *bodies = plan->bodies;
    assert(plan->graph->parents.count >= bodies->awake_count);
    plan->by_slot.count = 0; // so that growing copies nothing
    plan->places.count = 0;
    array_resize(&plan->by_slot, bodies->awake_count);
    array_resize(&plan->places, bodies->awake_count);
    plan->run_chunk_count = u32_min(tum_shards_in_use(bodies), TUM_RUN_CHUNKS);
    tum_parallel_for(bodies->tick->pool, plan->run_chunk_count, find_runs, &(summing){.plan = plan, .arena = arena});

    // A root is its island's first slot, so its run comes before the island's others.
    FOR_EACH_RUN(run, plan) {
        assert(run->root <= run->first_slot);
        if (run->root == run->first_slot) {
            run->island = plan->islands.count;
            plan->by_slot.items[run->root] = run->island;
            array_push(&plan->islands, run->summary);
        } else {
            run->island = plan->by_slot.items[run->root];
            merge(&plan->islands.items[run->island], &run->summary);
        }
        for (uint32_t i = 0; i < run->summary.count; i++)
            atomic_store_explicit(&plan->graph->parents.items[run->first_slot + i], TUM_NONE, memory_order_relaxed);
    }
}
