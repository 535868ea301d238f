#include "core/dynamics/graph.h"

tum_graph *tum_graph_create(void) { return tum_alloc_aligned(sizeof(tum_graph)); }

void tum_graph_destroy(tum_graph *graph) {
    for (tum_chunk *chunk = graph->chunks; chunk < graph->chunks + TUM_CHUNKS; chunk++) {
        array_free(&chunk->links);
        array_free(&chunk->retired);
        array_free(&chunk->waking);
        array_free(&chunk->watched);
        array_free(&chunk->blows);
        array_free(&chunk->breakable);
        array_free(&chunk->events);
    }
    tum_table_free(&graph->first_stops);
    array_free(&graph->parents);
    array_free(&graph->marks);
    free(graph);
}

void tum_graph_fit(tum_sim *sim) {
    tum_graph *graph = sim->graph;
    while (graph->parents.count < sim->awake) {
        atomic_init(array_add(&graph->parents), TUM_NONE);
        atomic_init(array_add(&graph->marks), 0);
    }
}

uint32_t tum_graph_take_chunks(tum_graph *graph, uint32_t count) {
    for (tum_chunk *chunk = graph->chunks + graph->chunk_count; chunk < graph->chunks + graph->chunk_count + count;
         chunk++) {
        chunk->links.count = chunk->retired.count = chunk->waking.count = chunk->watched.count = chunk->events.count =
            0;
        chunk->breakable.count = chunk->kept = chunk->costly = 0;
        chunk->touching_change = 0;
        chunk->blows.count = 0;
        chunk->has_joined = false;
    }
    graph->chunk_count += count;
    return graph->chunk_count - count;
}

static uint32_t root_of(atomic_uint *parents, uint32_t slot) {
    uint32_t parent = atomic_load_explicit(&parents[slot], memory_order_relaxed);
    if (parent == TUM_NONE && atomic_compare_exchange_strong(&parents[slot], &parent, slot)) return slot;
    while (parent != slot) {
        uint32_t above = atomic_load_explicit(&parents[parent], memory_order_relaxed);
        if (above != parent) atomic_store_explicit(&parents[slot], above, memory_order_relaxed);
        slot = parent;
        parent = above;
    }
    return slot;
}

static void unite(atomic_uint *parents, uint32_t a, uint32_t b) {
    for (;;) {
        a = root_of(parents, a), b = root_of(parents, b);
        uint32_t greater = u32_max(a, b);
        if (a == b || atomic_compare_exchange_strong(&parents[greater], &greater, u32_min(a, b))) return;
    }
}

void tum_graph_mark(const tum_sim *sim, uint32_t slot, uint8_t marks) {
    atomic_uchar *held = &sim->graph->marks.items[slot];
    if (marks & ~atomic_load_explicit(held, memory_order_relaxed))
        atomic_fetch_or_explicit(held, marks, memory_order_relaxed);
}

bool tum_is_stirring(const tum_sim *sim, const tum_body *body) {
    if (!tum_is_awake(body) || body->traits->dynamic) return tum_is_awake(body);
    const tum_motion_lanes *motion = tum_motion_of(sim, body->slot);
    uint32_t lane = body->slot % LANES;
    return !v3_is_zero(w3_lane(&motion->velocity, lane)) || !v3_is_zero(w3_lane(&motion->momentum, lane));
}

void tum_graph_join(const tum_sim *sim, const tum_body *a, const tum_body *b, uint8_t marks, tum_link *link) {
    link->slot[0] = a->slot, link->slot[1] = b ? b->slot : TUM_NONE;
    link->guest[0] = link->guest[1] = false;
    bool member_a = tum_is_awake(a) && a->traits->dynamic, member_b = b && tum_is_awake(b) && b->traits->dynamic;
    if (member_a && member_b) {
        unite(sim->graph->parents.items, a->slot, b->slot);
        return;
    }
    int outside = member_a;
    const tum_body *other = member_a ? b : a;
    link->guest[outside] = other && tum_is_stirring(sim, other);
    if (!link->guest[outside]) link->slot[outside] = TUM_NONE;
    root_of(sim->graph->parents.items, link->slot[!outside]);
    tum_graph_mark(sim, link->slot[!outside], marks | (link->guest[outside] ? TUM_CARRIED : 0));
}
