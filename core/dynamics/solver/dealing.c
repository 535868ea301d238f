// A parallel counting sort of the graph's links by part. It is stable, so each part gets its links in a fixed order.
#include "core/dynamics/solver/plan.h"

enum { MOST_HANDS = 16, HAND_BODIES = 512 };

typedef struct {
    tum_graph *graph;
    tum_plan *plan;
    uint32_t hands;
} deal;

static uint32_t part_of(const tum_plan *plan, tum_link *link) {
    uint32_t low = TUM_NONE, high = 0;
    for (int side = 0; side < 2; side++) {
        if (link->slot[side] == TUM_NONE || link->guest[side]) continue;
        uint32_t node = link->slot[side] = plan->by_slot.items[link->slot[side]];
        if (node == TUM_NONE) return TUM_NONE; // its island is going to sleep
        low = u32_min(low, plan->nodes.items[node].part);
        high = u32_max(high, plan->nodes.items[node].part);
    }
    return low == TUM_NONE || high - low <= 1 ? low : low - plan->parts.items[low].place;
}

static tum_chunk *first_chunk(const deal *job, uint32_t hand) {
    return job->graph->chunks + job->graph->chunk_count * hand / job->hands;
}

// Padded, so that two hands never share a cache line.
static uint32_t row_length(const tum_plan *plan) { return (plan->parts.count + 15) / 16 * 16; }

static void count_hand(void *context, uint32_t hand, uint32_t worker) {
    (void)worker;
    const deal *job = context;
    uint32_t *tally = job->plan->tallies.items + (size_t)hand * row_length(job->plan);
    memset(tally, 0, job->plan->parts.count * sizeof *tally);
    for (tum_chunk *chunk = first_chunk(job, hand); chunk < first_chunk(job, hand + 1); chunk++) {
        for (uint32_t i = 0; i < chunk->links.count; i++) {
            uint32_t part = chunk->links.items[i].part = part_of(job->plan, &chunk->links.items[i]);
            if (part != TUM_NONE) tally[part]++;
        }
    }
}

static void place_hand(void *context, uint32_t hand, uint32_t worker) {
    (void)worker;
    const deal *job = context;
    uint32_t *next = job->plan->tallies.items + (size_t)hand * row_length(job->plan);
    for (tum_chunk *chunk = first_chunk(job, hand); chunk < first_chunk(job, hand + 1); chunk++) {
        for (uint32_t i = 0; i < chunk->links.count; i++) {
            const tum_link *link = &chunk->links.items[i];
            if (link->part != TUM_NONE) job->plan->links.items[next[link->part]++] = *link;
        }
    }
}

void tum_deal_links(tum_sim *sim, tum_plan *plan) {
    deal job = {sim->graph, plan, u32_min(plan->nodes.count / HAND_BODIES + 1, MOST_HANDS)};
    array_resize(&plan->tallies, job.hands * row_length(plan));
    tum_parallel_for(sim->pool, job.hands, count_hand, &job);
    uint32_t total = 0;
    for (uint32_t part = 0; part < plan->parts.count; part++) {
        plan->parts.items[part].first_link = total;
        for (uint32_t hand = 0; hand < job.hands; hand++) {
            uint32_t *tally = &plan->tallies.items[(size_t)hand * row_length(plan) + part], count = *tally;
            *tally = total;
            total += count;
        }
        plan->parts.items[part].link_count = total - plan->parts.items[part].first_link;
    }
    plan->links.count = 0;
    array_resize(&plan->links, total);
    tum_parallel_for(sim->pool, job.hands, place_hand, &job);
}
