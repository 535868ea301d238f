// A parallel counting sort of the graph's constraints by batch. Each job counts a range of the graph's chunks into a
// histogram of its own, and then places them. The sort is stable, so a batch gets its constraints in a fixed order.
#include "core/solver/plan.h"

enum { MOST_JOBS = 16, BODIES_A_JOB = 512 };

typedef struct {
    tum_plan *plan;
    uint32_t job_count;
} sorting;

// Turns the constraint's slots into nodes, and gives its batch, or TUM_NONE if it is not to be solved.
static uint32_t assign_batch(const tum_plan *plan, tum_constraint *constraint) {
    uint32_t low = TUM_NONE;
    uint32_t high = 0;
    for (int side = 0; side < 2; side++) {
        if (!tum_moves_body(constraint, side)) continue;
        uint32_t node = plan->by_slot.items[constraint->body[side]];
        constraint->body[side] = node;
        if (node == TUM_NONE) return TUM_NONE; // its island is going to sleep
        low = u32_min(low, plan->nodes.items[node].batch);
        high = u32_max(high, plan->nodes.items[node].batch);
    }
    if (low == TUM_NONE) return TUM_NONE; // an impact that is not reached
    assert(low == high || plan->batches.items[low].role != TUM_WHOLE_ISLANDS);
    // Between neighbouring partitions it goes to the first. Otherwise it goes to the overflow, whose place is 0.
    return high - low <= 1 ? low : low - plan->batches.items[low].place;
}

static tum_graph_chunk *first_chunk(const sorting *sort, uint32_t job) {
    tum_constraint_graph *graph = sort->plan->graph;
    return graph->chunks + graph->chunk_count * job / sort->job_count;
}

static uint32_t *histogram_of(const tum_plan *plan, uint32_t job) {
    return plan->histograms.items + (size_t)job * tum_histogram_length(plan->batches.count);
}

static void count_constraints(void *context, uint32_t job, uint32_t worker) {
    (void)worker;
    const sorting *sort = context;
    const tum_plan *plan = sort->plan;
    uint32_t *counts = histogram_of(plan, job);
    memset(counts, 0, plan->batches.count * sizeof *counts);
    for (tum_graph_chunk *chunk = first_chunk(sort, job); chunk < first_chunk(sort, job + 1); chunk++) {
        for (uint32_t i = 0; i < chunk->constraints.count; i++) {
            tum_constraint *constraint = &chunk->constraints.items[i];
            constraint->batch = assign_batch(plan, constraint);
            if (constraint->batch != TUM_NONE) counts[constraint->batch]++;
        }
    }
}

static void place_constraints(void *context, uint32_t job, uint32_t worker) {
    (void)worker;
    const sorting *sort = context;
    tum_constraint *sorted = sort->plan->constraints.items;
    uint32_t *next = histogram_of(sort->plan, job);
    for (tum_graph_chunk *chunk = first_chunk(sort, job); chunk < first_chunk(sort, job + 1); chunk++) {
        for (uint32_t i = 0; i < chunk->constraints.count; i++) {
            const tum_constraint *constraint = &chunk->constraints.items[i];
            if (constraint->batch != TUM_NONE) sorted[next[constraint->batch]++] = *constraint;
        }
    }
}

// Replaces each count by the place where those constraints start, and returns their total.
static uint32_t sum_prefixes(const sorting *sort) {
    tum_plan *plan = sort->plan;
    uint32_t total = 0;
    for (uint32_t number = 0; number < plan->batches.count; number++) {
        tum_batch *batch = &plan->batches.items[number];
        batch->first_constraint = total;
        for (uint32_t job = 0; job < sort->job_count; job++) {
            uint32_t *entry = &histogram_of(plan, job)[number];
            uint32_t count = *entry;
            *entry = total;
            total += count;
        }
        batch->constraint_count = total - batch->first_constraint;
    }
    return total;
}

void tum_sort_constraints(tum_plan *plan) {
    tum_pool *pool = plan->bodies->tick->pool;
    sorting sort = {.plan = plan, .job_count = u32_min(plan->nodes.count / BODIES_A_JOB + 1, MOST_JOBS)};
    array_resize(&plan->histograms, sort.job_count * tum_histogram_length(plan->batches.count));
    tum_parallel_for(pool, sort.job_count, count_constraints, &sort);
    uint32_t total = sum_prefixes(&sort);
    plan->constraints.count = 0; // so that growing copies nothing
    array_resize(&plan->constraints, total);
    tum_parallel_for(pool, sort.job_count, place_constraints, &sort);
}
