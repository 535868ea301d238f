// One contact of a bundle of any width, for code that takes them one at a time.
#pragma once
#include "core/solver/contact_bundle.h"

typedef struct {
    const tum_bundle_header *bundle;
    uint32_t number; // of its lane
} tum_contact_lane;

// One of a contact_bundle's scalars, such as a set of lanes.
#define BUNDLE_SCALAR(bundle, field)                                                                                   \
    (*(__typeof__(((contact_bundle *)NULL)->field) *)tum_field_of(bundle, offsetof(contact_bundle, field)))
#define IS_IN_SET(lane, set) (BUNDLE_SCALAR((lane).bundle, set) >> (lane).number & 1)

// Its part of the wide float that is `after` more from the one at `offset`.
static inline float tum_float_in(tum_contact_lane lane, size_t offset, size_t after) {
    return ((const float *)lane.bundle)[(offset / sizeof(wf) + after) * lane.bundle->lanes + lane.number];
}
static inline v3 tum_v3_in(tum_contact_lane lane, size_t offset, size_t after) {
    return (v3){tum_float_in(lane, offset, after), tum_float_in(lane, offset, after + 1),
                tum_float_in(lane, offset, after + 2)};
}
#define FLOAT_IN(lane, field) tum_float_in(lane, offsetof(contact_bundle, field), 0)
#define V3_IN(lane, field) tum_v3_in(lane, offsetof(contact_bundle, field), 0)

static inline tum_solver_body *tum_body_in(tum_contact_lane lane, int side) {
    return tum_bodies_of(lane.bundle, side)[lane.number];
}
static inline tum_contact *tum_contact_in(tum_contact_lane lane) { return tum_items_of(lane.bundle)[lane.number]; }

// Wide floats from a patch's second point to this one.
static inline size_t tum_past_second(int point) {
    return (size_t)(point - 1) * ((sizeof(point_row) + sizeof(patch_point)) / sizeof(wf));
}

// m: see point_row.
static inline float tum_point_separation(tum_contact_lane lane, int point) {
    if (!point) return FLOAT_IN(lane, first.separation);
    return tum_float_in(lane, offsetof(contact_bundle, others[0].row.separation), tum_past_second(point));
}

// m: of a patch's point, about one of the two tangents.
static inline float tum_point_lever(tum_contact_lane lane, int point, int tangent) {
    if (!point) return FLOAT_IN(lane, first_in_patch.lever[tangent]);
    return tum_float_in(lane, offsetof(contact_bundle, others[0].in_patch.lever[tangent]), tum_past_second(point));
}

// From a's centre.
static inline v3 tum_point_arm(tum_contact_lane lane, int point) {
    v3 arm = V3_IN(lane, arm[0]);
    if (lane.bundle->one_point >> lane.number & 1) return arm;
    arm = v3_add_scaled(arm, V3_IN(lane, axis[TANGENT_2]), tum_point_lever(lane, point, 0));
    return v3_add_scaled(arm, V3_IN(lane, axis[TANGENT_1]), -tum_point_lever(lane, point, 1));
}
