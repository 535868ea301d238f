// What a small world's step reads. core/solver/prefetching.h tells why.
#include "core/solver/prefetching.h"

#include "core/world/copying.h"
#include "core/world/internal.h"

// The stages' arrays of chunks are long, and a small step uses only the first of each.
PREFETCHER prefetch_stages(const tum_world *world) {
    PREFETCH_FIELDS(*world, world->search.chunks);
    PREFETCH_FIELDS(world->graph, world->graph.chunks[2]);
    PREFETCH_FIELDS(world->graph.chunk_count, world->narrow.chunks);
    PREFETCH_FIELDS(world->narrow.first_stops, world->characters);
    tum_prefetch_start(&world->characters, TUM_CACHE_LINE);
    PREFETCH_FIELDS(world->joint_inputs, world->last_body);
    __builtin_prefetch(&world->placements);
    PREFETCH_FIELDS(world->events, world[1]);
}

PREFETCHER prefetch_arrays(const tum_world *world) {
    enum { LEAST_TABLE_BYTES = 192 }; // a table's first 16 entries
    PREFETCH_ARRAY(world->bodies.all);
    PREFETCH_ARRAY(world->joints.all);
    PREFETCH_ARRAY(world->controllers);
    __builtin_prefetch(world->bodies.shards.items);
    __builtin_prefetch(world->graph.parents.items);
    __builtin_prefetch(world->graph.flags.items);
    __builtin_prefetch(world->graph.chunks[0].constraints.items);
    __builtin_prefetch(world->graph.chunks[1].constraints.items);
    __builtin_prefetch(world->search.list_starts.items);
    const tum_tree *awake = &world->broad.trees[TUM_AWAKE_TREE];
    if (awake->nodes.count) __builtin_prefetch(&awake->nodes.items[0].stale);
    if (world->joints.count) tum_prefetch_start(world->joints.by_id.entries, LEAST_TABLE_BYTES);
    const tum_joint_drives *drives = &world->joint_drives;
    tum_prefetch_start(drives->held.items,
                       u32_min(drives->held.capacity, world->joints.count) * sizeof *drives->held.items);
    if (drives->started.capacity) tum_prefetch_start(drives->started.entries, LEAST_TABLE_BYTES);
}

PREFETCHER prefetch_first_bundle(const tum_body_store *bodies) {
    if (!bodies->awake_count) return;
    const tum_shard *shard = bodies->shards.items[0];
    __builtin_prefetch(shard->sets);
    tum_prefetch_start(shard->motion, sizeof shard->motion[0]);
    __builtin_prefetch(shard->body);
    PREFETCH_FIELDS(shard->forces, shard[1]);
    for (uint32_t i = 0; i < u32_min(bodies->all.count, LANES); i++) {
        const tum_body_properties *props = bodies->all.items[i].props;
        if (!props) continue;
        PREFETCH_FIELDS(*props, props->inertia);
        __builtin_prefetch(&props->def.motion);
    }
}

PREFETCHER prefetch_bounds_and_forces(const tum_body_store *bodies) {
    if (!bodies->awake_count) return;
    const tum_shard *shard = bodies->shards.items[0];
    if (shard->bounds) tum_prefetch_start(shard->bounds, sizeof *shard->bounds);
    if (shard->forces) tum_prefetch_start(shard->forces, sizeof *shard->forces);
}

void tum_worlds_prefetch(tum_world *const *worlds, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) prefetch_stages(worlds[i]);
    for (int depth = 1; depth < TUM_PREFETCH_DEPTHS; depth++) {
        for (uint32_t i = 0; i < count; i++) {
            if (depth == 1) prefetch_arrays(worlds[i]);
            if (depth == 2) prefetch_first_bundle(&worlds[i]->bodies);
            if (depth == 3) prefetch_bounds_and_forces(&worlds[i]->bodies);
            tum_solver_prefetch(worlds[i]->solver, depth);
        }
    }
}
