// Which bodies may pair with which.
#pragma once
#include "core/bodies/joint_store.h"
#include "core/collision/tree.h"

// The kinds of a tum_filter. A sensor is of no other kind.
enum {
    TUM_STATIC_KIND = 1,
    TUM_KINEMATIC_KIND = 2,
    TUM_DYNAMIC_KIND = 4,
    TUM_CHARACTER_KIND = 8,
    TUM_SENSOR_KIND = 16,
    TUM_SCENERY_KINDS = TUM_STATIC_KIND | TUM_KINEMATIC_KIND,
    TUM_SOLID_KINDS = TUM_SCENERY_KINDS | TUM_DYNAMIC_KIND | TUM_CHARACTER_KIND,
};

// What a body is filed under in a tree.
static inline tum_filter tum_filter_of(const tum_body_properties *props) {
    static const uint8_t kinds[] = {[TUM_STATIC] = TUM_STATIC_KIND,
                                    [TUM_KINEMATIC] = TUM_KINEMATIC_KIND,
                                    [TUM_DYNAMIC] = TUM_DYNAMIC_KIND,
                                    [TUM_CHARACTER] = TUM_CHARACTER_KIND};
    return (tum_filter){.layer = props->layer,
                        .mask = props->mask,
                        .kinds = props->sensor ? TUM_SENSOR_KIND : kinds[props->def.motion]};
}

// Matches the bodies of `kinds` that tum_may_pair allows it, joints and groups aside.
static inline tum_filter tum_partner_filter(const tum_body_properties *props, uint32_t kinds) {
    if (props->sensor)
        kinds &= TUM_SOLID_KINDS & ~TUM_STATIC_KIND;
    else if (props->def.motion == TUM_STATIC)
        kinds &= TUM_DYNAMIC_KIND | TUM_CHARACTER_KIND;
    else if (!props->dynamic)
        kinds &= ~(uint32_t)TUM_SCENERY_KINDS;
    return (tum_filter){.layer = props->layer, .mask = props->mask, .kinds = kinds};
}

static inline bool tum_share_collision_group(const tum_body_store *bodies, uint32_t index_a, uint32_t index_b) {
    const tum_indices *groups = &bodies->collision_groups;
    return u32_max(index_a, index_b) < groups->count && groups->items[index_a] != TUM_NONE &&
           groups->items[index_a] == groups->items[index_b];
}

// Whether they can collide, or one can sense the other.
static inline bool tum_may_pair(const tum_joint_store *joints, uint32_t index_a, uint32_t index_b) {
    const tum_body *body_a = tum_body_at(joints->bodies, index_a);
    const tum_body *body_b = tum_body_at(joints->bodies, index_b);
    const tum_body_properties *a = body_a->props;
    const tum_body_properties *b = body_b->props;
    if (!(a->mask & b->layer) || !(b->mask & a->layer)) return false;
    if (tum_share_collision_group(joints->bodies, index_a, index_b)) return false;
    if (a->sensor || b->sensor) return a->sensor != b->sensor && (a->sensor ? b : a)->def.motion != TUM_STATIC;
    if (!a->dynamic && !b->dynamic) return false;
    bool both_jointed = body_a->first_joint != TUM_NONE && body_b->first_joint != TUM_NONE;
    return !both_jointed || !tum_joint_prevents_collision(joints, index_a, index_b);
}

// A planned path is already clear of all but dynamic bodies that have no plan of their own. So its other contacts are
// not solved: they only wake it and give events. The exception is a body that is *braced*, because something heavy may
// press it against them. `a` is the first body of the pair.
static inline bool tum_path_avoids(const tum_body *a, const tum_body *b) {
    if (!a->props->plans_path) return false;
    return b->props->plans_path ? !(a->is_braced && b->is_braced) : !b->props->dynamic && !a->is_braced;
}

// Nor is its contact with what it stands on, or with a ceiling. No constraint moves it vertically, so the solver could
// only squirt it out sideways. The normal points from `b` to `a`.
static inline bool tum_path_stands_on(const tum_body_properties *a, const tum_body_properties *b, v3 normal) {
    const float least_up = 0.7f; // the cosine of a slope of about 45 degrees
    if (!a->plans_path) return b->plans_path && normal.y < -least_up;
    return normal.y > least_up || (normal.y < -least_up && (b->plans_path || !b->dynamic));
}
