#include "core/solver/plan.h"

#include "core/bodies/sleep.h"
#include "core/solver/effort.h"

enum {
    BATCH_BODIES = 128,  // a batch of whole islands is closed once it has this many
    SPLIT_BODIES = 1024, // an island this large is split
    PARTITION_BODIES = 320,
    MOST_PARTITIONS = 64,
    MOST_CELLS = 1024,
};

static const float LONG_SHARE = 0.8f; // of its longest side: any side this long will do to split along
static const float CELL_RADII = 2.2f; // a cell is wider than two touching bodies, so few constraints skip a partition

void tum_plan_free(tum_plan *plan) {
    array_free(&plan->batches);
    array_free(&plan->nodes);
    array_free(&plan->constraints);
    array_free(&plan->batch_mechanisms);
    array_free(&plan->islands);
    array_free(&plan->splits);
    array_free(&plan->places);
    array_free(&plan->by_slot);
    array_free(&plan->cells);
    array_free(&plan->histograms);
    array_free(&plan->jams.islands);
    array_free(&plan->jams.pushing);
    tum_table_free(&plan->jams.yielding);
}

static uint32_t add_batch(tum_plan *plan, tum_batch batch) {
    assert(batch.role != TUM_WHOLE_ISLANDS || plan->whole_count == plan->batches.count);
    plan->whole_count += batch.role == TUM_WHOLE_ISLANDS;
    array_push(&plan->batches, batch);
    return plan->batches.count - 1;
}

static tum_batch empty_batch_for(const tum_plan *plan, const tum_island *island, tum_batch_role role) {
    return (tum_batch){.role = role,
                       .substeps = tum_choose_substeps(plan->bodies->tick, island),
                       .articulated = island->flags & TUM_ARTICULATED};
}

static bool goes_to_sleep(const tum_plan *plan, const tum_island *island) {
    return plan->bodies->tick->settings.sleep && island->least_sleep_time >= TUM_SLEEP_AFTER_S &&
           !(island->flags & (TUM_DRIVEN | TUM_SWINGING));
}

// Mechanisms that are alike share lanes, so a batch with joints waits for a multiple of eight islands.
static bool is_full(const tum_batch *batch) {
    bool fills_lanes = !batch->articulated || batch->island_count % LANES == 0 || batch->node_count >= SPLIT_BODIES;
    return batch->node_count >= BATCH_BODIES && fills_lanes;
}

// Islands share a batch if they are solved alike. Large ones are set aside to be split.
static void batch_islands(tum_plan *plan) {
    uint32_t open[TUM_MOST_SUBSTEPS_TAKEN + 1][2]; // by substeps, and whether it is articulated
    uint32_t cleared = 0;                          // rows of that: a small world needs few
    for (uint32_t i = 0; i < plan->islands.count; i++) {
        tum_island *island = &plan->islands.items[i];
        island->batch = TUM_NONE;
        if (goes_to_sleep(plan, island)) continue;
        if (island->count >= SPLIT_BODIES) {
            island->split = plan->splits.count;
            array_push(&plan->splits, (tum_split){.island = i});
            continue;
        }
        tum_batch wanted = empty_batch_for(plan, island, TUM_WHOLE_ISLANDS);
        for (; cleared <= wanted.substeps; cleared++) open[cleared][0] = open[cleared][1] = TUM_NONE;
        uint32_t *batch = &open[wanted.substeps][wanted.articulated];
        if (*batch == TUM_NONE || is_full(&plan->batches.items[*batch])) *batch = add_batch(plan, wanted);
        plan->batches.items[*batch].island_count++;
        plan->batches.items[*batch].node_count += island->count;
        island->batch = *batch;
    }
}

// ---- Splitting

static int longest_axis(v3 size) {
    if (size.x >= v3_largest(size)) return 0;
    return size.z >= size.y ? 2 : 1;
}

// Of the long sides, the one that the slots follow best, so that a partition's bodies lie together in memory.
static int axis_to_split(v3 size, v3 slot_distance) {
    int best = longest_axis(size);
    for (int axis = 0; axis < 3; axis++) {
        bool is_long = v3_at(size, axis) >= LONG_SHARE * v3_largest(size);
        if (is_long && 2 * v3_at(slot_distance, axis) < v3_at(slot_distance, best)) best = axis;
    }
    return best;
}

static void lay_out_cells(tum_plan *plan) {
    plan->cells.count = 0;
    for (tum_split *split = plan->splits.items; split < plan->splits.items + plan->splits.count; split++) {
        const tum_island *island = &plan->islands.items[split->island];
        v3 size = v3_sub(island->centers.high, island->centers.low);
        split->axis = axis_to_split(size, island->slot_distance);
        float length = f_max(v3_at(size, split->axis), 1e-6f);
        float cells = length * (float)island->count / (CELL_RADII * island->total_radius);
        split->cell_count = (uint32_t)f_clamp(cells, 1, MOST_CELLS);
        split->cells_per_m = (float)split->cell_count / length;
        split->first_cell = plan->cells.count;
        array_resize(&plan->cells, split->first_cell + split->cell_count);
        memset(plan->cells.items + split->first_cell, 0, split->cell_count * sizeof(uint32_t));
    }
}

static void count_chunk_in_cells(void *context, uint32_t chunk, uint32_t worker) {
    (void)worker;
    tum_plan *plan = context;
    uint32_t *counts = memset(tum_cell_histogram(plan, chunk), 0, plan->cells.count * sizeof *counts);
    for (const tum_run *run = plan->run_chunks[chunk].runs; run < plan->run_chunks[chunk].end; run++) {
        const tum_island *island = &plan->islands.items[run->island];
        if (island->split == TUM_NONE) continue;
        const tum_split split = plan->splits.items[island->split];
        float start = v3_at(island->centers.low, split.axis);
        for (uint32_t slot = run->first_slot; slot < run->first_slot + run->summary.count; slot++) {
            float along = (v3_at(plan->places.items[slot], split.axis) - start) * split.cells_per_m;
            uint32_t cell = split.first_cell + (uint32_t)f_clamp(along, 0, (float)split.cell_count - 1);
            plan->by_slot.items[slot] = cell;
            counts[cell]++;
        }
    }
}

static void count_bodies_in_cells(tum_plan *plan) {
    array_resize(&plan->histograms, plan->run_chunk_count * tum_histogram_length(plan->cells.count));
    tum_parallel_for(plan->bodies->tick->pool, plan->run_chunk_count, count_chunk_in_cells, plan);
    for (uint32_t chunk = 0; chunk < plan->run_chunk_count; chunk++) {
        const uint32_t *counts = tum_cell_histogram(plan, chunk);
        for (uint32_t cell = 0; cell < plan->cells.count; cell++) plan->cells.items[cell] += counts[cell];
    }
}

// Merges cells into partitions of about equal size. Each cell's count of bodies is replaced by its batch.
static void make_partitions(tum_plan *plan, const tum_split *split) {
    tum_island *island = &plan->islands.items[split->island];
    tum_batch batch = empty_batch_for(plan, island, TUM_OVERFLOW);
    island->batch = add_batch(plan, batch);

    // A multiple of four, so that two threads each get as many even ones as odd.
    uint64_t wanted = u32_max(u32_min(island->count / PARTITION_BODIES, MOST_PARTITIONS) / 4, 1) * 4ul;
    uint64_t bodies_passed = 0;
    uint64_t last_share = UINT64_MAX;
    uint32_t *cells = plan->cells.items + split->first_cell;
    for (uint32_t i = 0; i < split->cell_count; i++) {
        uint64_t share = (bodies_passed + cells[i] / 2) * wanted / island->count;
        if (cells[i] && share != last_share) {
            batch.role = batch.place % 2 ? TUM_ODD_PARTITION : TUM_EVEN_PARTITION;
            batch.place++;
            batch.first_cell = split->first_cell + i;
            add_batch(plan, batch);
            last_share = share;
        }
        bodies_passed += cells[i];
        tum_batch *last = &plan->batches.items[plan->batches.count - 1];
        last->node_count += cells[i];
        if (cells[i]) last->end_cell = split->first_cell + i + 1;
        cells[i] = plan->batches.count - 1;
    }
    assert(bodies_passed == island->count);
    for (uint32_t i = island->batch; i < plan->batches.count; i++) plan->batches.items[i].partition_count = batch.place;
}

// A mechanism is solved as one, so all its bodies go where its first is.
static void gather_mechanisms(tum_plan *plan) {
    const tum_mechanism_list *list = plan->mechanisms;
    for (const tum_mechanism *each = list->all.items; each < list->all.items + list->all.count; each++) {
        const uint32_t *slots = list->slots.items + each->first_slot;
        for (uint32_t i = 1; i < each->topology->body_count; i++)
            plan->places.items[slots[i]] = plan->places.items[slots[0]];
    }
}

static void split_islands(tum_plan *plan) {
    gather_mechanisms(plan);
    lay_out_cells(plan);
    count_bodies_in_cells(plan);
    for (uint32_t i = 0; i < plan->splits.count; i++) make_partitions(plan, &plan->splits.items[i]);
}

// ---- The whole plan

static void assign_mechanisms(tum_plan *plan) {
    const tum_mechanism_list *list = plan->mechanisms;
    tum_ranking *ranking = &plan->batch_mechanisms;
    ranking->count = 0;
    for (uint32_t i = 0; i < list->all.count; i++) {
        uint32_t node = plan->by_slot.items[list->slots.items[list->all.items[i].first_slot]];
        if (node != TUM_NONE) array_push(ranking, (tum_ranked){.rank = plan->nodes.items[node].batch, .item = i});
    }
    tum_sort_ranking(ranking);
    for (uint32_t i = ranking->count; i-- > 0;) {
        tum_batch *batch = &plan->batches.items[ranking->items[i].rank];
        batch->first_mechanism = i;
        batch->mechanism_count++;
    }
}

void tum_make_plan(tum_plan *plan, tum_arena *arena) {
    plan->batches.count = 0;
    plan->whole_count = 0;
    plan->nodes.count = 0;
    plan->islands.count = 0;
    plan->splits.count = 0;
    plan->jams.islands.count = 0;
    if (plan->jams.yielding.count) tum_table_clear(&plan->jams.yielding);
    bool has_islands = false;
    bool has_constraints = false;
    for (uint32_t i = 0; i < plan->graph->chunk_count; i++) {
        has_islands |= plan->graph->chunks[i].has_islands;
        has_constraints |= plan->graph->chunks[i].constraints.count > 0;
    }
    if (!has_islands) return;

    tum_find_islands(plan, arena);
    batch_islands(plan);
    if (plan->splits.count) split_islands(plan);
    tum_number_nodes(plan);
    assign_mechanisms(plan);
    if (!plan->batches.count || !has_constraints) return;
    tum_sort_constraints(plan);
    tum_find_jams(plan);
}
