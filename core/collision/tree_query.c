// Queries of a tree: along a path, and for the items that touch nothing.
#include "core/collision/tree_nodes.h"
#include "core/collision/work.h"

enum { NODES_PER_TASK = 256 }; // in the parallel search for isolated items

// ---- Isolated items

// `candidates` are lanes of leaves in `home`, whose box is `home_box`. Returns those that no other item under `node`
// touches.
static uint32_t keep_isolated(const tum_tree *tree, const tum_tree_node *node, const tum_tree_node *home,
                              const wide_box *home_box, uint32_t candidates) {
    assert(!(candidates & ~home->leaves));
    uint32_t hits = overlapping_lanes(node, home_box);
    FOR_EACH_LANE(lane, hits) {
        wide_box box = splat_box(lane_box(node, lane));
        uint32_t touched = candidates & overlapping_lanes(home, &box);
        if (node->leaves >> lane & 1) {
            uint32_t itself = node == home ? 1u << lane : 0;
            candidates &= ~touched | itself;
        } else if (touched && node->branches >> lane & 1) {
            candidates = keep_isolated(tree, &tree->nodes.items[node->child[lane]], home, home_box, candidates);
        }
    }
    return candidates;
}

typedef struct {
    const tum_tree *tree;
    bool *isolated;
} isolation_query;

static void find_isolated(void *context, uint32_t task, uint32_t worker) {
    (void)worker;
    const isolation_query *query = context;
    const tum_tree_node *nodes = query->tree->nodes.items;
    uint32_t end = u32_min((task + 1) * NODES_PER_TASK, query->tree->nodes.count);
    for (uint32_t i = task * NODES_PER_TASK; i < end; i++) {
        if (!nodes[i].leaves) continue;
        wide_box home_box = splat_box(node_box(&nodes[i]));
        uint32_t isolated = keep_isolated(query->tree, nodes, &nodes[i], &home_box, nodes[i].leaves);
        FOR_EACH_LANE(lane, nodes[i].leaves) query->isolated[nodes[i].child[lane]] = isolated >> lane & 1;
    }
}

void tum_tree_find_isolated(const tum_tree *tree, bool *isolated, tum_pool *pool) {
    isolation_query query = {.tree = tree, .isolated = isolated};
    tum_parallel_for(pool, (tree->nodes.count + NODES_PER_TASK - 1) / NODES_PER_TASK, find_isolated, &query);
}

// ---- Box casts

typedef struct {
    uint32_t node;
    float entry; // the distance at which the moving box reaches it
} pending_node;

// The slab test (Kay and Kajiya, 1986). On each axis, the moving box overlaps a child between the distances
//     (child.low - box.high) / direction  and  (child.high - box.low) / direction,
// and it meets the child where all three ranges overlap.
float tum_tree_cast(const tum_tree *tree, aabb box, v3 direction, float distance, const tum_filter *filter,
                    uint64_t *work_left, tum_cast_visitor *visit, void *context) {
    float inverse[3];
    for (int axis = 0; axis < 3; axis++)
        inverse[axis] = fabsf(v3_at(direction, axis)) > 1e-25f ? 1 / v3_at(direction, axis) : 1e25f;
    box = aabb_grow(box, 1e-6f); // a path that lies in a face still counts

    pending_node stack[STACK_SIZE];
    uint32_t depth = tree->nodes.count ? 1 : 0;
    stack[0] = (pending_node){.node = 0, .entry = 0};
    while (depth && distance >= 0) {
        if (stack[--depth].entry > distance) continue;
        const tum_tree_node *node = &tree->nodes.items[stack[depth].node];
        if (filter && !(node->filter.layer & filter->mask && node->filter.kinds & filter->kinds)) continue;
        if (!tum_count_work(work_left, TUM_WIDE_NODE_WORK)) return -1;

        wf entry = WF_ZERO;
        wf leave = wf_splat(distance);
        UNROLLED for (int axis = 0; axis < 3; axis++) {
            wf to_low = (node->low[axis] - v3_at(box.high, axis)) * inverse[axis];
            wf to_high = (node->high[axis] - v3_at(box.low, axis)) * inverse[axis];
            entry = wf_max(entry, inverse[axis] > 0 ? to_low : to_high);
            leave = wf_min(leave, inverse[axis] > 0 ? to_high : to_low);
        }
        entry *= 0.999999f; // covers the rounding above
        uint32_t hits = wmask_bits(wf_at_most(entry, leave));

        FOR_EACH_LANE(lane, hits & node->leaves) {
            if (entry[lane] <= distance) distance = f_min(distance, visit(context, node->child[lane]));
        }

        // Push the branches by insertion sort, so that the nearest is on top.
        uint32_t bottom = depth;
        FOR_EACH_LANE(lane, hits & node->branches) {
            assert(depth < STACK_SIZE);
            uint32_t at = depth++;
            for (; at > bottom && stack[at - 1].entry < entry[lane]; at--) stack[at] = stack[at - 1];
            stack[at] = (pending_node){.node = node->child[lane], .entry = entry[lane]};
        }
    }
    return distance;
}
