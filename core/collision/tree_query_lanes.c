// Queries of a tree by box.
#include "core/collision/tree_overlap.h"

enum { NODES_AT_ONCE = 8 }; // that a query takes from its stack, so that their cache misses overlap

// Appends the children in `lanes` with no branch to mispredict. There must be room for eight.
static inline uint32_t append_children(uint32_t *list, uint32_t count, const tum_tree_node *node, uint32_t lanes) {
#ifdef __AVX512VL__
    __m256i children = _mm256_loadu_si256((const __m256i *)node->child);
    _mm256_storeu_si256((__m256i *)(list + count), _mm256_maskz_compress_epi32((__mmask8)lanes, children));
    return count + (uint32_t)__builtin_popcount(lanes);
#else
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        list[count] = node->child[lane];
        count += lanes >> lane & 1;
    }
    return count;
#endif
}

bool TUM_LANES(tum_query_tree)(const tum_tree *tree, aabb box, const tum_filter *filter, tum_box_visitor *visit,
                               void *context) {
    if (!tree->nodes.count || (filter && !tum_filters_match(tree->nodes.items[0].filter, *filter))) return true;

    const wide_box sought = splat_box(box);
    uint32_t stack[NODES_AT_ONCE * STACK_SIZE];
    uint32_t depth = 1;
    stack[0] = 0;
    while (depth) {
        uint32_t batch[NODES_AT_ONCE];
        uint32_t batch_count = u32_min(depth, NODES_AT_ONCE);
        depth -= batch_count;
        memcpy(batch, stack + depth, sizeof batch);

        uint32_t items[NODES_AT_ONCE * LANES];
        uint32_t item_count = 0;
        for (uint32_t i = 0; i < batch_count; i++) {
            assert(batch[i] < tree->nodes.count && depth + LANES <= TUM_COUNT_OF(stack));
            const tum_tree_node *node = &tree->nodes.items[batch[i]];
            if (filter && !tum_filters_match(node->filter, *filter)) continue;
            uint32_t hits = overlapping_lanes(node, &sought);
            depth = append_children(stack, depth, node, hits & node->branches);
            item_count = append_children(items, item_count, node, hits & node->leaves);
        }

        for (uint32_t i = 0; i < item_count; i++)
            if (!visit(context, items[i])) return false;
    }
    return true;
}
