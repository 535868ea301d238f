// Prefetching the part of a mesh that a pair touched in the last tick. A hint may hold any bits, so each is checked.
#include "core/base/memory.h"
#include "core/collision/narrow.h"

static void prefetch_range(const void *from, const void *to) {
    for (const char *line = from; line < (const char *)to; line += TUM_CACHE_LINE) __builtin_prefetch(line);
}

void tum_prefetch_tree(const tum_shape *shape, tum_pair_hint hint) {
    const tum_surface *surface = shape->surface;
    uint32_t triangle = hint.words[0];
    uint32_t node = hint.words[1] & ~TUM_HINT_ON_SURFACE;
    if (!surface || triangle >= surface->triangle_count || node >= surface->bvh.node_count) return;

    // A node's parent and siblings are stored beside it, as a triangle's neighbours are.
    prefetch_range(surface->bvh.nodes + node - u32_min(node, 4),
                   surface->bvh.nodes + u32_min(node + 2, surface->bvh.node_count));
    prefetch_range(surface->corners + triangle - u32_min(triangle, 8),
                   surface->corners + u32_min(triangle + 10, surface->triangle_count));
    __builtin_prefetch(&surface->active_edges[triangle]);
    __builtin_prefetch(&surface->wings[triangle]);
}

void tum_prefetch_vertices(const tum_shape *shape, tum_pair_hint hint) {
    const tum_surface *surface = shape->surface;
    uint32_t triangle = hint.words[0];
    if (!surface || triangle >= surface->triangle_count) return;

    for (int k = 0; k < 3; k++) {
        __builtin_prefetch(&surface->vertices[surface->corners[triangle][k]]);
        __builtin_prefetch(&surface->vertices[surface->wings[triangle][k]]);
    }
}
