#include "core/collision/merge.h"

// Normals this near, about 2 degrees, act as one.
#define LIKE_NORMALS 0.035f

static float difference(const tum_group *group, vec normal) { return vec_length(group->normal - normal); }

static tum_group *find_like(tum_merger *merger, vec normal, vec offset) {
    float margin = merger->tolerances.margin, limit = LIKE_NORMALS;
    if (limit * merger->approach > 2 * merger->tolerances.slop)
        limit = f_max(2 * merger->tolerances.slop / merger->approach, 1e-4f);
    for (uint32_t g = 0; g < merger->count; g++) {
        tum_group *group = &merger->groups[g];
        if (vec_length2(group->normal - normal) < limit * limit &&
            (merger->b_fixed || vec_length2(group->offset - offset) <= margin * margin))
            return group;
    }
    return NULL;
}

// With every group taken, the lesser of the two contacts that are most alike goes. Returns its place, or NULL if
// that is the new one.
static tum_group *make_room(tum_merger *merger, vec normal, float rank) {
    tum_group *loser = NULL;
    float least = INFINITY;
    for (tum_group *group = merger->groups; group < merger->groups + merger->count; group++) {
        if (difference(group, normal) < least)
            least = difference(group, normal), loser = group->rank > rank ? group : NULL;
        for (tum_group *other = merger->groups; other < group; other++)
            if (difference(group, other->normal) < least)
                least = difference(group, other->normal), loser = group->rank > other->rank ? group : other;
    }
    return loser;
}

// Overlaps come first, by depth; then gaps that close, by time; then the others, by width.
static float rank_of(tum_patch_point point) {
    if (point.separation <= 0) return point.separation;
    return point.lowest < 0 ? point.separation / (point.separation - point.lowest) : 1 + point.lowest;
}

void tum_merge_patch(tum_merger *merger, const tum_patch *patch, vec offset) {
    float rank = INFINITY;
    for (uint32_t k = 0; k < patch->count; k++) rank = f_min(rank, rank_of(patch->points[k]));
    tum_group *group = find_like(merger, patch->normal, offset);
    if (!group) {
        bool full = merger->count == TUM_MAX_MANIFOLDS;
        group = full ? make_room(merger, patch->normal, rank) : &merger->groups[merger->count++];
        if (!group) return;
        group->count = 0;
    }
    group->mixed = group->count > 0;
    if (group->count == 0 || rank < group->rank)
        group->normal = patch->normal, group->offset = offset, group->rank = rank;
    if (group->count + patch->count > TUM_GROUP_POINTS)
        group->count = tum_choose_points(group->points, group->count, group->normal, merger->tolerances);
    for (uint32_t k = 0; k < patch->count; k++) group->points[group->count++] = patch->points[k];
}

static bool is_tangled(const tum_merger *merger, float depth) {
    for (const tum_group *group = merger->groups; group < merger->groups + merger->count; group++)
        for (const tum_group *other = merger->groups; other < group && group->rank < -depth; other++)
            if (other->rank < -depth && vec_dot(group->normal, other->normal) < -0.5f) return true;
    return false;
}

void tum_untangle(tum_merger *merger, vec apart, float depth) {
    if (!is_tangled(merger, depth)) return;
    tum_group all = {.normal = vec_normalize_or(apart, (vec){0, 1, 0}), .offset = apart, .count = 1};
    // One point, on the line of the centres, so that they back out without turning.
    for (const tum_group *group = merger->groups; group < merger->groups + merger->count; group++)
        all.rank = f_min(all.rank, group->rank);
    all.points[0] = (tum_patch_point){apart * -0.5f, all.rank, all.rank};
    merger->groups[0] = all;
    merger->count = 1;
}

void tum_finish_merge(tum_merger *merger, tum_contacts *out) {
    for (uint32_t g = 0; g < merger->count; g++) {
        tum_group *group = &merger->groups[g];
        if (group->mixed)
            group->count = tum_choose_points(group->points, group->count, group->normal, merger->tolerances);
        tum_add_manifold(group->normal, group->offset, group->points, group->count, out);
    }
}
