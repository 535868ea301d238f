#include "core/collision/merge.h"

// Normals this near, about 2 degrees, act as one.
#define LIKE_NORMALS 0.035f

static float difference(const tum_group *group, v3 normal) { return v3_length(v3_sub(group->normal, normal)); }

static tum_group *find_like(tum_merger *merger, v3 normal, v3 offset) {
    float margin = merger->tolerances.margin, limit = LIKE_NORMALS;
    if (limit * merger->approach > 2 * merger->tolerances.slop)
        limit = f_max(2 * merger->tolerances.slop / merger->approach, 1e-4f);
    for (uint32_t g = 0; g < merger->count; g++) {
        tum_group *group = &merger->groups[g];
        if (v3_length2(v3_sub(group->normal, normal)) < limit * limit &&
            (merger->b_fixed || v3_length2(v3_sub(group->offset, offset)) <= margin * margin))
            return group;
    }
    return NULL;
}

// With every group taken, the higher of the two contacts that are most alike goes. Returns its place, or NULL if
// that is the new one.
static tum_group *make_room(tum_merger *merger, v3 normal, float lowest) {
    tum_group *loser = NULL;
    float least = INFINITY;
    for (uint32_t g = 0; g < merger->count; g++) {
        tum_group *group = &merger->groups[g];
        if (difference(group, normal) < least)
            least = difference(group, normal), loser = group->lowest > lowest ? group : NULL;
        for (tum_group *other = merger->groups; other < group; other++)
            if (difference(group, other->normal) < least)
                least = difference(group, other->normal), loser = group->lowest > other->lowest ? group : other;
    }
    return loser;
}

void tum_merge_patch(tum_merger *merger, const tum_patch *patch, v3 offset) {
    float lowest = INFINITY;
    for (uint32_t k = 0; k < patch->count; k++) lowest = f_min(lowest, patch->points[k].lowest);
    tum_group *group = find_like(merger, patch->normal, offset);
    if (!group) {
        group = merger->count < TUM_MAX_MANIFOLDS ? &merger->groups[merger->count++]
                                                  : make_room(merger, patch->normal, lowest);
        if (!group) return;
        group->count = 0;
    }
    if (group->count == 0 || lowest < group->lowest)
        group->normal = patch->normal, group->offset = offset, group->lowest = lowest;
    if (group->count + patch->count > TUM_GROUP_POINTS)
        group->count = tum_choose_points(group->points, group->count, group->normal, merger->tolerances);
    for (uint32_t k = 0; k < patch->count; k++) group->points[group->count++] = patch->points[k];
}

void tum_finish_merge(tum_merger *merger, tum_contacts *out) {
    for (uint32_t g = 0; g < merger->count; g++) {
        tum_group *group = &merger->groups[g];
        uint32_t count = tum_choose_points(group->points, group->count, group->normal, merger->tolerances);
        tum_add_manifold(group->normal, group->offset, group->points, count, out);
    }
}
