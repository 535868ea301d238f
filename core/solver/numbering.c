// Gives each body that is to be solved its node, in the order of the slots within each batch. It is a counting sort, in
// which each job takes a chunk of runs.
#include "core/bodies/sleep.h"
#include "core/solver/effort.h"

static uint32_t padded(uint32_t count) { return tum_bundles_for(count) * LANES; }

// Gives each batch its range of nodes, and empties it to be filled.
static void lay_out_batches(tum_plan *plan) {
    tum_batch *batches = plan->batches.items;
    uint32_t nodes = 0;
    for (uint32_t i = 0; i < plan->batches.count; i++) {
        batches[i].first_node = nodes;
        batches[i].node_span = padded(batches[i].node_count);
        nodes += batches[i].node_span;
    }
    for (uint32_t i = plan->whole_count; i < plan->batches.count; i++) {
        uint32_t last = i - batches[i].place + batches[i].partition_count;
        const tum_batch *furthest = &batches[batches[i].role == TUM_OVERFLOW ? last : u32_min(i + 1, last)];
        batches[i].node_span = furthest->first_node + padded(furthest->node_count) - batches[i].first_node;
    }
    array_resize(&plan->nodes, nodes);
    for (uint32_t i = 0; i < plan->batches.count; i++) {
        for (uint32_t k = batches[i].node_count; k < padded(batches[i].node_count); k++)
            plan->nodes.items[batches[i].first_node + k] = (tum_node){.slot = TUM_NONE};
        batches[i].node_count = 0;
    }
}

// Returns the first.
static uint32_t take_nodes(tum_batch *batch, uint32_t count) {
    assert(batch->role != TUM_OVERFLOW && batch->node_count + count <= batch->node_span);
    batch->node_count += count;
    return batch->first_node + batch->node_count - count;
}

static void reserve_for_whole_islands(tum_plan *plan) {
    FOR_EACH_RUN(run, plan) {
        const tum_island *island = &plan->islands.items[run->island];
        if (island->batch == TUM_NONE)
            tum_request_deactivation(plan->bodies);
        else if (island->split == TUM_NONE)
            run->first_node = take_nodes(&plan->batches.items[island->batch], run->summary.count);
    }
}

// In each chunk's histogram, a partition's first cell gets the chunk's first node in that partition.
static void reserve_for_partitions(tum_plan *plan) {
    for (uint32_t chunk = 0; chunk < plan->run_chunk_count; chunk++) {
        uint32_t *counts = tum_cell_histogram(plan, chunk);
        for (uint32_t i = plan->whole_count; i < plan->batches.count; i++) {
            tum_batch *batch = &plan->batches.items[i];
            uint32_t total = 0;
            for (uint32_t cell = batch->first_cell; cell < batch->end_cell; cell++) total += counts[cell];
            if (total) counts[batch->first_cell] = take_nodes(batch, total);
        }
    }
}

static void mark_sleepy(tum_plan *plan, const tum_run *run) {
    for (uint32_t slot = run->first_slot; slot < run->first_slot + run->summary.count; slot++) {
        plan->by_slot.items[slot] = TUM_NONE;
        tum_sets_of(plan->bodies, slot)->sleepy |= tum_lane_bit(slot);
    }
}

// All but its slot and batch.
static tum_node node_in(const tum_plan *plan, const tum_island *island) {
    return (tum_node){.island = (uint32_t)(island - plan->islands.items),
                      .island_mass = island->mass,
                      .heaviest = island->heaviest,
                      .substeps = (uint8_t)plan->batches.items[island->batch].substeps,
                      .grounded = island->flags & TUM_GROUNDED,
                      .driven = island->flags & TUM_DRIVEN,
                      .swinging = island->flags & TUM_SWINGING,
                      .supported = island->flags & TUM_SUPPORTED,
                      .in_heap = tum_is_heap(island),
                      .may_fall_freely = !(island->flags & (TUM_SPRUNG | TUM_SUPPORTED))};
}

static void fill_nodes(void *context, uint32_t chunk, uint32_t worker) {
    (void)worker;
    tum_plan *plan = context;
    for (const tum_run *run = plan->run_chunks[chunk].runs; run < plan->run_chunks[chunk].end; run++) {
        const tum_island *island = &plan->islands.items[run->island];
        if (island->batch == TUM_NONE) {
            mark_sleepy(plan, run);
            continue;
        }
        tum_node alike = node_in(plan, island);
        uint32_t *next_nodes = island->split == TUM_NONE ? NULL : tum_cell_histogram(plan, chunk);
        for (uint32_t i = 0; i < run->summary.count; i++) {
            uint32_t slot = run->first_slot + i;
            uint32_t batch = next_nodes ? plan->cells.items[plan->by_slot.items[slot]] : island->batch;
            uint32_t node = next_nodes ? next_nodes[plan->batches.items[batch].first_cell]++ : run->first_node + i;
            plan->by_slot.items[slot] = node;
            plan->nodes.items[node] = alike;
            plan->nodes.items[node].slot = slot;
            plan->nodes.items[node].batch = batch;
        }
    }
}

void tum_number_nodes(tum_plan *plan) {
    lay_out_batches(plan);
    reserve_for_whole_islands(plan);
    if (plan->splits.count) reserve_for_partitions(plan);
    tum_parallel_for(plan->bodies->tick->pool, plan->run_chunk_count, fill_nodes, plan);
}
