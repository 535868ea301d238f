#include "core/contacts/constraint_graph.h"

#include "core/bodies/motion.h"

void tum_graph_free(tum_constraint_graph *graph) {
    for (int i = 0; i < TUM_GRAPH_CHUNKS; i++) {
        array_free(&graph->chunks[i].constraints);
        array_free(&graph->chunks[i].kinematic);
        array_free(&graph->chunks[i].forced);
    }
    array_free(&graph->parents);
    array_free(&graph->flags);
}

void tum_graph_reserve(tum_constraint_graph *graph) {
    while (graph->parents.count < graph->bodies->awake_count) {
        atomic_init(array_add(&graph->parents), TUM_NONE);
        atomic_init(array_add(&graph->flags), 0);
    }
}

uint32_t tum_graph_take_chunks(tum_constraint_graph *graph, uint32_t count) {
    uint32_t first = graph->chunk_count;
    graph->chunk_count += count;
    assert(graph->chunk_count <= TUM_GRAPH_CHUNKS);
    for (uint32_t i = first; i < graph->chunk_count; i++) {
        graph->chunks[i].constraints.count = 0;
        graph->chunks[i].kinematic.count = 0;
        graph->chunks[i].forced.count = 0;
        graph->chunks[i].has_islands = false;
    }
    return first;
}

// A locked instruction waits for every earlier store, which a step on one thread has no need of.
static inline bool replace_parent(atomic_uint *parent, uint32_t *expected, uint32_t wanted, bool is_shared) {
    if (is_shared) return atomic_compare_exchange_strong(parent, expected, wanted);
    atomic_store_explicit(parent, wanted, memory_order_relaxed);
    return true;
}

// Enters the slot in the forest if it is not there yet. Each node on the way is pointed at its grandparent.
static uint32_t find_root(atomic_uint *parents, uint32_t slot, bool is_shared) {
    uint32_t parent = atomic_load_explicit(&parents[slot], memory_order_relaxed);
    if (parent == TUM_NONE && replace_parent(&parents[slot], &parent, slot, is_shared)) return slot;
    while (parent != slot) {
        assert(parent < slot);
        uint32_t grandparent = atomic_load_explicit(&parents[parent], memory_order_relaxed);
        if (grandparent != parent) atomic_store_explicit(&parents[slot], grandparent, memory_order_relaxed);
        slot = parent;
        parent = grandparent;
    }
    return slot;
}

// Hangs the greater root from the lesser, and starts again if another thread has got to it first.
static void unite(atomic_uint *parents, uint32_t a, uint32_t b, bool is_shared) {
    for (;;) {
        a = find_root(parents, a, is_shared);
        b = find_root(parents, b, is_shared);
        uint32_t greater = u32_max(a, b);
        if (a == b || replace_parent(&parents[greater], &greater, u32_min(a, b), is_shared)) return;
    }
}

void tum_graph_flag(const tum_constraint_graph *graph, uint32_t slot, uint8_t flags) {
    assert(slot < graph->flags.count);
    atomic_uchar *held = &graph->flags.items[slot];
    // Reading first spares a locked write in the usual case.
    uint8_t before = atomic_load_explicit(held, memory_order_relaxed);
    if (!(flags & ~before)) return;
    if (graph->bodies->tick->pool)
        atomic_fetch_or_explicit(held, flags, memory_order_relaxed);
    else
        atomic_store_explicit(held, before | flags, memory_order_relaxed);
}

void tum_graph_join(const tum_constraint_graph *graph, const tum_body *a, const tum_body *b, uint8_t flags,
                    tum_constraint *constraint) {
    constraint->body[0] = a->slot;
    constraint->body[1] = b ? b->slot : TUM_NONE;
    constraint->kinematic[0] = false;
    constraint->kinematic[1] = false;
    bool moves_a = tum_is_awake_dynamic(a);
    bool moves_b = b && tum_is_awake_dynamic(b);
    assert(moves_a || moves_b);
    assert(graph->parents.count >= graph->bodies->awake_count);
    if (moves_a && moves_b) {
        unite(graph->parents.items, a->slot, b->slot, graph->bodies->tick->pool);
        return;
    }

    // An island doesn't reach through a body that it can't move.
    int fixed_side = moves_a ? 1 : 0;
    const tum_body *fixed = moves_a ? b : a;
    bool is_kinematic = fixed && tum_is_moving(graph->bodies, fixed);
    constraint->kinematic[fixed_side] = is_kinematic;
    if (!is_kinematic) constraint->body[fixed_side] = TUM_NONE;
    uint32_t slot = constraint->body[1 - fixed_side];
    find_root(graph->parents.items, slot, graph->bodies->tick->pool);
    tum_graph_flag(graph, slot, flags | (is_kinematic ? TUM_DRIVEN : 0));
}
