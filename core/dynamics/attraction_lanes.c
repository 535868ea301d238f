#include "core/dynamics/attraction.h"

// A cluster's opening is its reach over its distance. A rough walk finds how strong the force is, and the true one then
// opens the clusters whose error would show against that (as in Springel, 2005).
static const float ROUGH_OPENING = 1.2f, WIDEST_OPENING = 0.7f, NARROWEST_OPENING = 0.25f;
static const float TOLERANCE = 0.004f; // of one cluster's error, as a share of the weakest force in the group
enum { SUMMED_DIRECTLY = 256, STACK_SIZE = 512 };

typedef struct {
    dv3 origin;
    aabb bounds;
    w3 at[TUM_GROUP_BUNDLES], acceleration[TUM_GROUP_BUNDLES];
    f8 core[TUM_GROUP_BUNDLES];
} group;

LANE_INLINE void feel_body(group *g, const tum_attractor *source) {
    w3 from = w3_splat(dv3_relative(source->at, g->origin));
    UNROLLED for (int i = 0; i < TUM_GROUP_BUNDLES; i++) {
        w3 towards = w3_sub(from, g->at[i]); // zero for the body itself
        f8 inverse = 1 / f8_max(w3_length(towards), g->core[i] + source->core);
        g->acceleration[i] =
            w3_add_scaled(g->acceleration[i], w3_scale(towards, inverse), source->pull * inverse * inverse);
    }
}

// With u the direction to the cluster and S its moments over r^2, a = pull / r^2 * ((1 + 7.5 u.Su - 1.5 tr S) u - 3
// Su).
LANE_INLINE void feel_cluster(group *g, const tum_cluster *source, v3 center) {
    const float *m = source->moment;
    wsym moment = {f8_splat(m[0]), f8_splat(m[1]), f8_splat(m[2]), f8_splat(m[3]), f8_splat(m[4]), f8_splat(m[5])};
    UNROLLED for (int i = 0; i < TUM_GROUP_BUNDLES; i++) {
        w3 towards = w3_sub(w3_splat(center), g->at[i]);
        f8 inverse = 1 / w3_length(towards), inverse2 = inverse * inverse;
        w3 u = w3_scale(towards, inverse), spread = wsym_apply(moment, u);
        f8 along = 1 + (7.5f * w3_dot(u, spread) - 1.5f * (m[0] + m[1] + m[2])) * inverse2;
        g->acceleration[i] = w3_add_scaled(g->acceleration[i], w3_add_scaled(w3_scale(u, along), spread, -3 * inverse2),
                                           (float)source->pull * inverse2);
    }
}

// A cluster's error is about that of the first term left out, pull / r^2 * (reach / r)^3.
LANE_INLINE bool acts_as_one(const tum_cluster *cluster, float distance, float tolerance, float widest) {
    if (!(cluster->reach < widest * distance)) return false;
    float inverse = 1 / distance, opening = cluster->reach * inverse;
    return opening < NARROWEST_OPENING ||
           (float)cluster->pull * inverse * inverse * (opening * opening * opening) < tolerance;
}

static void feel_tree(group *g, const tum_attraction *field, float tolerance, float widest) {
    uint32_t stack[STACK_SIZE], depth = 1;
    stack[0] = 0;
    while (depth) {
        const tum_tree_node *node = &field->tree.nodes.items[stack[--depth]];
        FOR_EACH_LANE(lane, node->leaves) feel_body(g, &field->attractors.items[node->child[lane]]);
        FOR_EACH_LANE(lane, node->branches) {
            const tum_cluster *cluster = &field->clusters.items[node->child[lane]];
            v3 center = dv3_relative(cluster->at, g->origin);
            v3 nearest = v3_min(v3_max(center, g->bounds.low), g->bounds.high);
            if (acts_as_one(cluster, v3_length(v3_sub(center, nearest)), tolerance, widest))
                feel_cluster(g, cluster, center);
            else
                stack[depth++] = node->child[lane];
        }
    }
}

// Gives the least of the group's accelerations, and clears them.
static float take_weakest(group *g) {
    float weakest = INFINITY;
    for (uint32_t i = 0; i < TUM_GROUP; i++)
        weakest = f_min(weakest, v3_length(w3_lane(&g->acceleration[i / LANES], i % LANES)));
    for (int i = 0; i < TUM_GROUP_BUNDLES; i++) g->acceleration[i] = W3_ZERO;
    return weakest;
}

void TUM_LANES(tum_attract_group)(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    tum_attraction *field = context;
    const tum_ranked *members = field->tree.sorted.items + (size_t)number * TUM_GROUP;
    uint32_t count = u32_min(field->attractors.count - number * TUM_GROUP, TUM_GROUP);
    group g = {.origin = field->attractors.items[members[0].item].at, .bounds = AABB_EMPTY};
    for (uint32_t i = 0; i < TUM_GROUP; i++) {
        const tum_attractor *member = &field->attractors.items[members[i < count ? i : 0].item];
        v3 at = dv3_relative(member->at, g.origin);
        w3_set_lane(&g.at[i / LANES], i % LANES, at);
        g.core[i / LANES][i % LANES] = member->core;
        g.bounds = aabb_union(g.bounds, aabb_around(at, v3_splat(member->core)));
    }
    float tolerance = 0;
    if (field->attractors.count > SUMMED_DIRECTLY) {
        feel_tree(&g, field, INFINITY, ROUGH_OPENING);
        tolerance = TOLERANCE * take_weakest(&g);
    }
    feel_tree(&g, field, tolerance, field->attractors.count > SUMMED_DIRECTLY ? WIDEST_OPENING : 0);
    for (uint32_t i = 0; i < count; i++)
        field->attractors.items[members[i].item].acceleration = w3_lane(&g.acceleration[i / LANES], i % LANES);
}
