// Sums up each island's bodies. Workers do runs of neighbouring slots, which are then merged in order.
#include "core/dynamics/solver/plan.h"

typedef struct {
    const tum_sim *sim;
    tum_plan *plan;
    tum_arena *arena;
} counting;

static dv3 center_in(const tum_sim *sim, uint32_t slot) {
    return tum_center_in(tum_motion_of(sim, slot), slot % LANES);
}

static inline void merge(tum_island *island, const tum_island *more) {
    island->count += more->count;
    island->marks |= more->marks;
    island->least_rest_s = f_min(island->least_rest_s, more->least_rest_s);
    island->total_strain += more->total_strain;
    island->most_strain = f_max(island->most_strain, more->most_strain);
    island->total_substeps += more->total_substeps;
    island->total_radius += more->total_radius;
    island->lightest = f_min(island->lightest, more->lightest);
    island->heaviest = f_max(island->heaviest, more->heaviest);
    island->thinnest = f_min(island->thinnest, more->thinnest);
    island->centers = aabb_union(island->centers, more->centers);
    island->wander = v3_add(island->wander, more->wander);
    island->travels = aabb_union(island->travels, more->travels);
}

static tum_island island_of_one(const tum_body *body, uint8_t marks, v3 place, v3 travel) {
    const tum_traits *traits = body->traits;
    return (tum_island){.count = 1,
                        .marks = marks,
                        .least_rest_s = body->rest_s,
                        .total_strain = body->strain,
                        .most_strain = body->strain,
                        .total_substeps = body->substeps,
                        .total_radius = traits->radius,
                        .lightest = (float)traits->mass,
                        .heaviest = (float)traits->mass,
                        .thinnest = traits->thickness,
                        .centers = {place, place},
                        .travels = {travel, travel},
                        .cut = TUM_NONE};
}

static uint32_t parent_of(const tum_graph *graph, uint32_t slot) {
    return atomic_load_explicit(&graph->parents.items[slot], memory_order_relaxed);
}

static void count_chunk(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    const tum_sim *sim = ((const counting *)context)->sim;
    tum_plan *plan = ((const counting *)context)->plan;
    tum_graph *graph = sim->graph;
    uint32_t shards = tum_shards_in_use(sim),
             end = u32_min(shards * (number + 1) / plan->census_count * TUM_SHARD_SLOTS, sim->awake);
    tum_census *census = &plan->census[number];
    uint32_t first = shards * number / plan->census_count * TUM_SHARD_SLOTS, linked = 0;
    for (uint32_t slot = first; slot < end; slot++) linked += parent_of(graph, slot) != TUM_NONE;
    census->end = census->runs = arena_take_array(((const counting *)context)->arena, tum_run, linked);
    tum_run *run = NULL;
    for (uint32_t slot = first; linked && slot < end; slot++) {
        uint32_t root = parent_of(graph, slot);
        if (root == TUM_NONE) continue;
        while (parent_of(graph, root) != root) root = parent_of(graph, root);
        atomic_store_explicit(&graph->parents.items[slot], root, memory_order_relaxed);
        v3 place = plan->places.items[slot] = dv3_relative(center_in(sim, slot), center_in(sim, root));
        const tum_body *body = &sim->bodies.items[tum_body_in(sim, slot)];
        v3 travel = body->traits->collides
                        ? body->travel
                        : v3_scale(w3_lane(&tum_motion_of(sim, slot)->velocity, slot % LANES), sim->tick_s);
        tum_island one =
            island_of_one(body, atomic_load_explicit(&graph->marks.items[slot], memory_order_relaxed), place, travel);
        atomic_store_explicit(&graph->marks.items[slot], 0, memory_order_relaxed);
        tum_sets_of(sim, slot)->solved |= tum_lane_bit(slot);
        if (run && run->root == root && run->first_slot + run->summary.count == slot) {
            one.wander = v3_abs(v3_sub(place, plan->places.items[slot - 1]));
            merge(&run->summary, &one);
        } else {
            *(run = census->end++) = (tum_run){.root = root, .first_slot = slot, .summary = one};
        }
    }
}

void tum_find_islands(tum_sim *sim, tum_plan *plan, tum_arena *arena) {
    plan->by_slot.count = plan->places.count = 0;
    array_resize(&plan->by_slot, sim->awake);
    array_resize(&plan->places, sim->awake);
    plan->census_count = u32_min(tum_shards_in_use(sim), TUM_CENSUS_CHUNKS);
    tum_parallel_for(sim->pool, plan->census_count, count_chunk, &(counting){sim, plan, arena});
    FOR_EACH_RUN(run, plan) {
        // A root is its island's first slot.
        if (run->root == run->first_slot) {
            run->island = plan->by_slot.items[run->root] = plan->islands.count;
            array_push(&plan->islands, run->summary);
        } else {
            run->island = plan->by_slot.items[run->root];
            merge(&plan->islands.items[run->island], &run->summary);
        }
        for (uint32_t i = 0; i < run->summary.count; i++)
            atomic_store_explicit(&sim->graph->parents.items[run->first_slot + i], TUM_NONE, memory_order_relaxed);
    }
}
