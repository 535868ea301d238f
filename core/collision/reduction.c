#include "core/collision/reduction.h"

#include <string.h>

// ---- The points of one patch

static void swap_points(tum_patch_point *points, uint32_t to, uint32_t from) {
    tum_patch_point chosen = points[from];
    points[from] = points[to];
    points[to] = chosen;
}

// Twice the signed area of a triangle, seen along the normal.
static float area(vec normal, vec p, vec q, vec r) { return vec_dot(normal, vec_cross(q - p, r - p)); }

// What a point adds to the first `chosen` points: a length for the second, and an area for the third and fourth.
static inline float added_extent(const tum_patch_point *points, uint32_t chosen, vec normal, vec point) {
    assert(chosen >= 1 && chosen <= 3);
    vec p = points[0].position;
    vec q = points[1].position;
    if (chosen == 1) return vec_length(point - p);
    if (chosen == 2) return fabsf(area(normal, p, q, point));

    vec r = points[2].position;
    vec out = area(normal, p, q, r) > 0 ? -normal : normal; // so that areas outside the triangle are positive
    return f_max(area(out, p, q, point), f_max(area(out, q, r, point), area(out, r, p, point)));
}

// A bonus of less than the slop, for distance from the first point, breaks near ties the same way every tick.
static uint32_t deepest_point(const tum_patch_point *points, uint32_t count, tum_tolerances tolerances) {
    uint32_t best = 0;
    float best_score = -INFINITY;
    for (uint32_t k = 0; k < count; k++) {
        float distance = vec_length(points[k].position - points[0].position);
        float score = tolerances.slop * distance / (distance + 10 * tolerances.margin) - points[k].least_separation;
        if (score > best_score) {
            best_score = score;
            best = k;
        }
    }
    return best;
}

// Greedy. After the deepest, each point maximises
//     added extent / (slop + the deepest's depth + height above the deepest),
// so that a point that carries load counts for more than a farther one that doesn't touch. Pushing the deepest out may
// tip the others down as far, so without its depth a plate would get points on one half only, and teeter for ever.
uint32_t tum_reduce_points(tum_patch_point *points, uint32_t count, vec normal, tum_tolerances tolerances) {
    if (count < 2) return count;
    swap_points(points, 0, deepest_point(points, count, tolerances));

    float leeway = tolerances.slop - f_min(points[0].separation, 0);
    float min_extent = tolerances.slop;
    for (uint32_t chosen = 1; chosen < TUM_MANIFOLD_POINTS; chosen++) {
        uint32_t best = 0;
        float best_score = 0;
        for (uint32_t k = chosen; k < count; k++) {
            float extent = added_extent(points, chosen, normal, points[k].position);
            float height = f_min(points[k].separation - f_max(points[0].separation, 0),
                                 points[k].least_separation - points[0].least_separation);
            float score = extent / (leeway + f_max(height, 0));
            if (extent > min_extent && score > best_score) {
                best_score = score;
                best = k;
            }
        }
        if (best == 0) return chosen;

        swap_points(points, chosen, best);
        if (chosen == 1) min_extent *= vec_length(points[1].position - points[0].position); // now an area
    }
    return TUM_MANIFOLD_POINTS;
}

// ---- The patches of one pair

// rad, about 2 degrees. Normals nearer than this are merged.
static const float MERGE_ANGLE = 0.035f;

// An error of e in a normal is one of e * travel in the separation at the tick's end. So at speed the angle shrinks,
// to keep that within twice the slop.
static tum_patch_cluster *find_cluster(tum_reducer *reducer, vec normal, vec offset) {
    float margin = reducer->tolerances.margin;
    float angle = MERGE_ANGLE;
    if (angle * reducer->relative_travel > 2 * reducer->tolerances.slop)
        angle = f_max(2 * reducer->tolerances.slop / reducer->relative_travel, 1e-4f);

    for (uint32_t i = 0; i < reducer->count; i++) {
        tum_patch_cluster *cluster = &reducer->clusters[i];
        if (vec_length2(cluster->normal - normal) < angle * angle &&
            (reducer->b_is_fixed || vec_length2(cluster->offset - offset) <= margin * margin))
            return cluster;
    }
    return NULL;
}

// With every cluster in use, finds the two normals that are most alike, the new patch's included. Returns the less
// urgent of those two, or NULL if that is the new one.
static tum_patch_cluster *cluster_to_evict(tum_reducer *reducer, vec normal, float rank) {
    assert(reducer->count == TUM_MAX_MANIFOLDS);
    tum_patch_cluster *evicted = NULL;
    float least = INFINITY;
    for (tum_patch_cluster *cluster = reducer->clusters; cluster < reducer->clusters + reducer->count; cluster++) {
        float from_new = vec_length(cluster->normal - normal);
        if (from_new < least) {
            least = from_new;
            evicted = cluster->rank > rank ? cluster : NULL;
        }

        for (tum_patch_cluster *other = reducer->clusters; other < cluster; other++) {
            float from_other = vec_length(cluster->normal - other->normal);
            if (from_other < least) {
                least = from_other;
                evicted = cluster->rank > other->rank ? cluster : other;
            }
        }
    }
    return evicted;
}

// Overlaps rank below 0, by depth. Points that touch during the tick rank from 0 to 1, by time. The rest rank above 1,
// by how near they come.
static float rank_of(tum_patch_point point) {
    if (point.separation <= 0) return point.separation;
    if (point.least_separation < 0) return point.separation / (point.separation - point.least_separation);
    return 1 + point.least_separation;
}

void tum_reducer_add(tum_reducer *reducer, const tum_patch *patch, vec offset) {
    assert(patch->count >= 1 && patch->count <= TUM_MANIFOLD_POINTS && reducer->count <= TUM_MAX_MANIFOLDS);
    float rank = INFINITY;
    for (uint32_t k = 0; k < patch->count; k++) rank = f_min(rank, rank_of(patch->points[k]));

    tum_patch_cluster *cluster = find_cluster(reducer, patch->normal, offset);
    if (!cluster) {
        bool full = reducer->count == TUM_MAX_MANIFOLDS;
        cluster = full ? cluster_to_evict(reducer, patch->normal, rank) : &reducer->clusters[reducer->count++];
        if (!cluster) return;
        cluster->count = 0;
    }

    cluster->merged = cluster->count > 0;
    if (cluster->count == 0 || rank < cluster->rank) {
        cluster->normal = patch->normal;
        cluster->offset = offset;
        cluster->rank = rank;
    }

    if (cluster->count + patch->count > TUM_CLUSTER_POINTS)
        cluster->count = tum_reduce_points(cluster->points, cluster->count, cluster->normal, reducer->tolerances);
    for (uint32_t k = 0; k < patch->count; k++) cluster->points[cluster->count++] = patch->points[k];
    assert(cluster->count <= TUM_CLUSTER_POINTS);
}

// Whether two clusters deeper than `depth` have normals more than 120 degrees apart.
static bool is_interlocked(const tum_reducer *reducer, float depth) {
    const tum_patch_cluster *clusters = reducer->clusters;
    for (uint32_t i = 0; i < reducer->count; i++) {
        if (!(clusters[i].rank < -depth)) continue;
        for (uint32_t k = 0; k < i; k++)
            if (clusters[k].rank < -depth && vec_dot(clusters[i].normal, clusters[k].normal) < -0.5f) return true;
    }
    return false;
}

bool tum_reducer_resolve_interlock(tum_reducer *reducer, vec apart, float depth) {
    if (!is_interlocked(reducer, depth)) return false;

    // One point, on the line between the centres of mass, so that they back out without rotating.
    tum_patch_cluster all = {.normal = vec_normalize_or(apart, (vec){0, 1, 0}), .offset = apart, .count = 1};
    for (uint32_t i = 0; i < reducer->count; i++) all.rank = f_min(all.rank, reducer->clusters[i].rank);
    all.points[0] = tum_make_patch_point(apart * -0.5f, all.rank);
    reducer->clusters[0] = all;
    reducer->count = 1;
    return true;
}

// ---- Merged patches that are not flat. Between two flat faces, any three points stand for the rest. But a slab that
// lies across a crest has others to rock onto, and four may be too few.

// How far a point's separation is above the plane of three others'. `is_within` is whether it lies between them.
static float height_over(const tum_patch_point *corners[3], tum_patch_point point, vec normal, bool *is_within) {
    float whole = area(normal, corners[0]->position, corners[1]->position, corners[2]->position);
    float height = point.separation;
    *is_within = whole != 0;
    for (int i = 0; i < 3 && whole != 0; i++) {
        float weight =
            area(normal, point.position, corners[(i + 1) % 3]->position, corners[(i + 2) % 3]->position) / whole;
        height -= weight * corners[i]->separation;
        *is_within &= weight > -0.02f;
    }
    return height;
}

// The first three points span an area.
static bool is_flat(const tum_patch_cluster *cluster, float slop) {
    const tum_patch_point *corners[3] = {&cluster->points[0], &cluster->points[1], &cluster->points[2]};
    for (uint32_t k = 3; k < cluster->count; k++)
        if (fabsf(height_over(corners, cluster->points[k], cluster->normal, &(bool){0})) > slop) return false;
    return true;
}

// Whether one of the first four points must touch before this one can.
static bool is_covered(const tum_patch_cluster *cluster, tum_patch_point point, float slop) {
    const tum_patch_point *kept = cluster->points;
    for (int first = 0; first < TUM_MANIFOLD_POINTS; first++) {
        const tum_patch_point *corners[3] = {&kept[first], &kept[(first + 1) % 4], &kept[(first + 2) % 4]};
        bool is_within;
        if (height_over(corners, point, cluster->normal, &is_within) > -slop && is_within) return true;
    }
    return false;
}

// Leaves in the cluster only those points, after the first four, that they don't stand for.
static void keep_uncovered(tum_patch_cluster *cluster, float slop) {
    uint32_t end = TUM_MANIFOLD_POINTS;
    for (uint32_t k = end; k < cluster->count; k++)
        if (!is_covered(cluster, cluster->points[k], slop)) cluster->points[end++] = cluster->points[k];
    cluster->count = end - TUM_MANIFOLD_POINTS;
    memmove(cluster->points, cluster->points + TUM_MANIFOLD_POINTS, cluster->count * sizeof *cluster->points);
}

void tum_reducer_finish(tum_reducer *reducer, tum_contacts *out) {
    tum_tolerances tolerances = reducer->tolerances;
    for (uint32_t i = 0; i < reducer->count; i++) {
        tum_patch_cluster *cluster = &reducer->clusters[i];
        uint32_t kept = cluster->count;
        if (cluster->merged) kept = tum_reduce_points(cluster->points, kept, cluster->normal, tolerances);
        tum_add_manifold(cluster->normal, cluster->offset, cluster->points, kept, out);

        // Only on scenery: between two bodies of many pieces, the extra manifolds would cost more than they gave.
        bool may_add = reducer->b_is_fixed && out->count + (reducer->count - i) <= TUM_MAX_MANIFOLDS;
        if (!may_add || kept < TUM_MANIFOLD_POINTS || kept == cluster->count || is_flat(cluster, tolerances.slop))
            continue;
        keep_uncovered(cluster, tolerances.slop);
        kept = tum_reduce_points(cluster->points, cluster->count, cluster->normal, tolerances);
        if (kept) tum_add_manifold(cluster->normal, cluster->offset, cluster->points, kept, out);
    }
}
