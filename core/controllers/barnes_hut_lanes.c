// A node's *opening angle* is its radius over its distance. A rough walk of the tree finds how strong the force is,
// and the true one then opens the nodes whose error would show against that (as in Springel, 2005).
#include "core/controllers/barnes_hut.h"

static const float ROUGH_OPENING = 1.2f;
static const float WIDEST_OPENING = 0.7f;     // a wider node is always opened,
static const float NARROWEST_OPENING = 0.25f; // and a narrower one never
static const float TOLERANCE = 0.004f;        // of one node's error, as a share of the weakest force in the group
enum {
    SUMMED_DIRECTLY = 256, // so few bodies are all taken one by one
    STACK_SIZE = 512,
};

// Bodies that are neighbours in the tree, and share a walk. Positions are from `origin`.
typedef struct {
    dv3 origin;
    aabb bounds;
    w3 at[TUM_GROUP_BUNDLES], acceleration[TUM_GROUP_BUNDLES];
    wf softening[TUM_GROUP_BUNDLES];
} group;

// a = G m d / max(|d|, softening)^3, where d points to the source. That is zero for a body's own mass.
LANE_INLINE void add_point_mass(group *g, const tum_point_mass *source) {
    w3 from = w3_splat(dv3_relative(source->at, g->origin));
    UNROLLED for (int i = 0; i < TUM_GROUP_BUNDLES; i++) {
        w3 towards = w3_sub(from, g->at[i]);
        wf inverse = 1 / wf_max(w3_length(towards), g->softening[i] + source->softening);
        g->acceleration[i] =
            w3_add_scaled(g->acceleration[i], w3_scale(towards, inverse), source->gm * inverse * inverse);
    }
}

// With u the direction to the node, r its distance, and S its second moments over r^2,
//     a = G m / r^2 * ((1 + 7.5 u.Su - 1.5 trace S) u - 3 Su).
LANE_INLINE void add_multipole(group *g, const tum_multipole *source, v3 center) {
    const float *m = source->moment;
    wsym moment = {.xx = wf_splat(m[0]),
                   .yy = wf_splat(m[1]),
                   .zz = wf_splat(m[2]),
                   .xy = wf_splat(m[3]),
                   .xz = wf_splat(m[4]),
                   .yz = wf_splat(m[5])};
    UNROLLED for (int i = 0; i < TUM_GROUP_BUNDLES; i++) {
        w3 towards = w3_sub(w3_splat(center), g->at[i]);
        wf inverse = 1 / w3_length(towards);
        wf inverse2 = inverse * inverse;
        w3 u = w3_scale(towards, inverse);
        w3 spread = wsym_apply(moment, u);
        wf along = 1 + (7.5f * w3_dot(u, spread) - 1.5f * (m[0] + m[1] + m[2])) * inverse2;
        w3 direction = w3_add_scaled(w3_scale(u, along), spread, -3 * inverse2);
        g->acceleration[i] = w3_add_scaled(g->acceleration[i], direction, (float)source->gm * inverse2);
    }
}

// A node's error is about that of the first term left out, G m / r^2 * (radius / r)^3.
LANE_INLINE bool may_stay_closed(const tum_multipole *node, float distance, float tolerance, float widest) {
    if (!(node->radius < widest * distance)) return false;
    float inverse = 1 / distance;
    float opening = node->radius * inverse;
    return opening < NARROWEST_OPENING ||
           (float)node->gm * inverse * inverse * (opening * opening * opening) < tolerance;
}

// Within the softening distance the pull is linear in d. So if all of a node's bodies are that close to all of the
// group's, and are softened alike, they pull exactly as one mass at their centre. If they are unlike but coincide with
// the group, the pull is zero either way. This keeps a crowd at one spot from costing its number squared.
LANE_INLINE bool pulls_as_one_mass(const group *g, const tum_multipole *node, v3 center) {
    const float coincident = 1e-6f; // m
    bool is_within = true;
    UNROLLED for (int i = 0; i < TUM_GROUP_BUNDLES; i++) {
        wf farthest = w3_length(w3_sub(w3_splat(center), g->at[i])) + node->spread;
        wf linear_range = node->softening > 0 ? g->softening[i] + node->softening : wf_splat(coincident);
        is_within &= wmask_bits(wf_at_most(farthest, linear_range)) == (1u << LANES) - 1;
    }
    return is_within;
}

static void walk_tree(group *g, const tum_barnes_hut *field, float tolerance, float widest) {
    uint32_t stack[STACK_SIZE];
    uint32_t depth = 1;
    stack[0] = 0;
    while (depth) {
        const tum_tree_node *node = &field->tree.nodes.items[stack[--depth]];
        FOR_EACH_LANE(lane, node->leaves) { add_point_mass(g, &field->masses.items[node->child[lane]]); }
        FOR_EACH_LANE(lane, node->branches) {
            const tum_multipole *child = &field->multipoles.items[node->child[lane]];
            v3 center = dv3_relative(child->at, g->origin);
            v3 nearest = v3_min(v3_max(center, g->bounds.low), g->bounds.high);
            float distance = v3_length(v3_sub(center, nearest));
            if (may_stay_closed(child, distance, tolerance, widest)) {
                add_multipole(g, child, center);
            } else if (widest > 0 && distance <= child->softening && pulls_as_one_mass(g, child, center)) {
                // Unlike bodies are taken at their greatest softening, so that a rounding error pulls no harder.
                float softening = child->softening > 0 ? child->softening : child->radius;
                add_point_mass(g, &(tum_point_mass){.at = child->at, .gm = (float)child->gm, .softening = softening});
            } else {
                assert(depth < STACK_SIZE);
                stack[depth++] = node->child[lane];
            }
        }
    }
}

// Gives the least of the group's accelerations, and clears them.
static float take_weakest(group *g) {
    float weakest = INFINITY;
    for (uint32_t i = 0; i < TUM_GROUP_BODIES; i++)
        weakest = f_min(weakest, v3_length(w3_lane(&g->acceleration[i / LANES], i % LANES)));
    for (int i = 0; i < TUM_GROUP_BUNDLES; i++) g->acceleration[i] = W3_ZERO;
    return weakest;
}

void TUM_LANES(tum_accelerate_group)(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    tum_barnes_hut *field = context;
    const tum_ranked *sorted = field->tree.sorted.items + (size_t)number * TUM_GROUP_BODIES;
    uint32_t count = u32_min(field->masses.count - number * TUM_GROUP_BODIES, TUM_GROUP_BODIES);
    group g = {.origin = field->masses.items[sorted[0].item].at, .bounds = AABB_EMPTY};
    for (uint32_t i = 0; i < TUM_GROUP_BODIES; i++) {
        const tum_point_mass *mass =
            &field->masses.items[sorted[i < count ? i : 0].item]; // spare lanes repeat the first
        v3 at = dv3_relative(mass->at, g.origin);
        w3_set_lane(&g.at[i / LANES], i % LANES, at);
        g.softening[i / LANES][i % LANES] = mass->softening;
        g.bounds = aabb_union(g.bounds, aabb_around(at, v3_splat(mass->softening)));
    }

    if (field->masses.count > SUMMED_DIRECTLY) {
        walk_tree(&g, field, INFINITY, ROUGH_OPENING);
        walk_tree(&g, field, TOLERANCE * take_weakest(&g), WIDEST_OPENING);
    } else {
        walk_tree(&g, field, 0, 0);
    }
    for (uint32_t i = 0; i < count; i++)
        field->masses.items[sorted[i].item].acceleration = w3_lane(&g.acceleration[i / LANES], i % LANES);
}
