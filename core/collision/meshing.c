#include "core/collision/meshing.h"

#include "core/collision/mid_phase.h"

// As a share of the margin: how far a tick's turn must bend a body's surface from its tangent for it to mesh.
static const float LEAST_BEND = 0.25f;
// As a share of the margin: how deep teeth may be predicted to end, and still have nearly their true normals.
static const float SMOOTH_DEPTH = 0.5f;
// As a share of a body's turn: the most that one matching changes it by.
static const float MOST_RATTLE = 0.2f;

bool tum_may_mesh(const tum_collider *a, const tum_collider *b, tum_pair_hint hint, float margin) {
    if (!tum_is_composite(a) || !tum_is_composite(b) || (tum_is_surface(b) && v3_is_zero(b->turn))) return false;
    bool had_contacts = hint.words[0] || tum_hint_is_on_surface(hint);
    float bend = 0.5f * (v3_length2(a->turn) * a->shape->outer_radius + v3_length2(b->turn) * b->shape->outer_radius);
    return had_contacts && bend > LEAST_BEND * margin;
}

static const tum_patch_point *deepest_of(const tum_patch_cluster *cluster) {
    const tum_patch_point *deepest = cluster->points;
    for (uint32_t k = 1; k < cluster->count; k++)
        if (cluster->points[k].least_separation < deepest->least_separation) deepest = &cluster->points[k];
    return deepest;
}

static bool sinks(const tum_reducer *reducer, const tum_patch_cluster *cluster) {
    return deepest_of(cluster)->least_separation < -SMOOTH_DEPTH * reducer->tolerances.margin;
}

bool tum_meshes_smoothly(const tum_reducer *at_end) {
    for (uint32_t i = 0; i < at_end->count; i++)
        if (sinks(at_end, &at_end->clusters[i])) return false;
    return true;
}

// Scaling the turns by 1 + x and 1 + y raises the point's last separation by x rate_a + y rate_b, where each rate is
// what that body's turn adds to it in the tick. The least x and y that bring it to 0 are in proportion to the rates.
bool tum_match_turns(const tum_reducer *reducer, tum_collider *a, tum_collider *b) {
    float least = MOST_RATTLE;
    float x = 0, y = 0;
    for (const tum_patch_cluster *cluster = reducer->clusters; cluster < reducer->clusters + reducer->count;
         cluster++) {
        if (!sinks(reducer, cluster)) continue;
        const tum_patch_point *point = deepest_of(cluster);
        float rate_a = vec_dot(cluster->normal, vec_cross(vec_from(a->turn), point->position));
        float rate_b = -vec_dot(cluster->normal, vec_cross(vec_from(b->turn), point->position + cluster->offset));
        float per_rate = -point->least_separation / (rate_a * rate_a + rate_b * rate_b);
        float change = per_rate * f_max(fabsf(rate_a), fabsf(rate_b));
        if (!(change < least)) continue;
        least = change;
        x = per_rate * rate_a;
        y = per_rate * rate_b;
    }
    a->turn = v3_scale(a->turn, 1 + x);
    b->turn = v3_scale(b->turn, 1 + y);
    return least < MOST_RATTLE;
}
