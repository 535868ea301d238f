// Eight contacts in lanes.
//
// A contact is solved in the six freedoms of its patch: along and about its normal and two tangents, at its centre of
// pressure. The bodies' velocities are brought into those once, every row works on the six rates, and one impulse goes
// back. A contact of one point needs only the first three.
#pragma once
#include "core/dynamics/solver/records.h"

enum { NORMAL, TANGENT_1, TANGENT_2, TWIST, TILT_1, TILT_2, FREEDOMS };

typedef struct {
    f8 impulse, earlier; // in this substep; in those before
    f8 mass, soft_mass;
    union {
        f8 separation; // as the tick began, less any overlap that is set aside
        f8 target;     // when relaxing: the least rate
    };
    union {
        f8 compliance;
        f8 least_impulse; // when relaxing
    };
} point_row;

// What a patch knows of each of its points.
typedef struct {
    f8 lever[2];    // its normal rate for each unit of tilt
    f8 response[3]; // of the normal and the two tilts to its impulse
    f8 spread;      // its arm against twisting
} patch_point;

// A bundle is only as long as its kind needs.
typedef struct {
    tum_ends ends;
    bool curved, rolling, overlapping;
    // If so, its contacts' `force` holds, through the substeps, the speed at which each point leaves if it is hit.
    bool bouncing;
    w3 axis[3], arm[2];
    f8 point_k[6];          // see K
    f8 friction, most_give; // the fastest that it yields to a blow, or pushes out of an overlap
    f8 grip[2], anchor[2], grip_mass[3], slide_mass;
    point_row first;
    f8 curve[3]; // the acceleration along each axis that turning together calls for, if `curved`

    f8 patch_k[15];
    f8 tolerance; // the error in speed that its points may be left with
    f8 twist, twist_mass;
    f8 roll[2], roll_mass, roll_arm;
    patch_point first_in_patch;
    struct {
        point_row row;
        patch_point in_patch;
    } others[TUM_MANIFOLD_POINTS - 1];
} contact_bundle;

// The symmetric matrix of how each freedom responds to an impulse in each.
LANE_INLINE f8 *k_entry(contact_bundle *c, int i, int j) {
    int at = i > j ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i;
    return at < 6 ? &c->point_k[at] : &c->patch_k[at - 6];
}
#define K(i, j) (*k_entry(c, i, j))

LANE_INLINE point_row *point_at(contact_bundle *c, int i) { return i ? &c->others[i - 1].row : &c->first; }
LANE_INLINE patch_point *in_patch(contact_bundle *c, int i) {
    return i ? &c->others[i - 1].in_patch : &c->first_in_patch;
}

// Calls `kernel(..., points, patch)` with constants, so that each kind of bundle gets code of its own.
#define FOR_KIND_OF(c, kernel, ...)                                                                                    \
    ((c)->ends.kind == TUM_LINK_ONE_POINT    ? kernel(__VA_ARGS__, 1, false)                                           \
     : (c)->ends.kind >= TUM_LINK_TWO_POINTS ? kernel(__VA_ARGS__, 2, true)                                            \
                                             : kernel(__VA_ARGS__, TUM_MANIFOLD_POINTS, true))

LANE_INLINE size_t contact_bundle_lines(tum_link_kind kind) {
    return whole_lines(kind == TUM_LINK_ONE_POINT    ? offsetof(contact_bundle, patch_k)
                       : kind >= TUM_LINK_TWO_POINTS ? offsetof(contact_bundle, others[1])
                                                     : sizeof(contact_bundle));
}

LANE_INLINE void project(const contact_bundle *c, const tum_velocities *v, f8 rates[FREEDOMS], bool patch) {
    w3 linear = relative_velocity(v, c->arm[0], c->arm[1]),
       angular = w3_sub(w3_of(v->angular[0]), w3_of(v->angular[1]));
    UNROLLED for (int i = 0; i < 3; i++) {
        rates[i] = w3_dot(linear, c->axis[i]);
        rates[TWIST + i] = patch ? w3_dot(angular, c->axis[i]) : F8_ZERO;
    }
}

LANE_INLINE w3 along_axes(const contact_bundle *c, const f8 amounts[3]) {
    return w3_add(w3_scale(c->axis[0], amounts[0]),
                  w3_add_scaled(w3_scale(c->axis[1], amounts[1]), c->axis[2], amounts[2]));
}

// The six impulses as push_apart takes them.
typedef struct {
    w3 linear, on_a, on_b;
} world_impulses;

LANE_INLINE world_impulses in_world(const contact_bundle *c, const f8 impulses[FREEDOMS], bool patch) {
    w3 linear = along_axes(c, impulses), on_a = w3_cross(c->arm[0], linear), on_b = w3_cross(c->arm[1], linear);
    if (!patch) return (world_impulses){linear, on_a, on_b};
    w3 couple = along_axes(c, impulses + TWIST);
    return (world_impulses){linear, w3_add(on_a, couple), w3_add(on_b, couple)};
}

// `v` holds the bodies' velocities, as gathered.
LANE_INLINE void apply_impulses(const contact_bundle *c, tum_velocities *v, const f8 impulses[FREEDOMS], bool patch) {
    world_impulses push = in_world(c, impulses, patch);
    if (c->ends.round) {
        push_round_apart(v, push.linear, push.on_a, push.on_b);
    } else {
        tum_mobility mobility[2];
        gather_mobilities(&c->ends, v, mobility);
        push_apart(v, mobility, push.linear, push.on_a, push.on_b);
    }
    scatter_velocities(&c->ends, v);
}

LANE_INLINE mask8 is_movable(const tum_mobility *mobility) { return f8_positive(w3_largest(mobility->inverse_mass)); }

// A point's share of a motion of the patch.
LANE_INLINE f8 at_point(contact_bundle *c, const f8 motion[FREEDOMS], int i, bool patch) {
    return patch ? motion[NORMAL] +
                       (in_patch(c, i)->lever[0] * motion[TILT_1] + in_patch(c, i)->lever[1] * motion[TILT_2])
                 : motion[NORMAL];
}

#define CONTACT(field) offsetof(tum_contact, field)
#define CONTACT_POINT(i) (CONTACT(points) + (size_t)(i)*4 * sizeof(float))

// The contacts, for reading and writing the fields that a brief one lacks.
typedef struct {
    tum_contact scrap;
    void *diverted[LANES];
    void *const *items;
} contact_tails;

LANE_INLINE void find_tails(const contact_bundle *c, contact_tails *tails, bool patch) {
    uint32_t lacking = patch ? c->ends.single : 0;
    if (lacking) tails->scrap = (tum_contact){0};
    tails->items = divert(c->ends.items, lacking, &tails->scrap, tails->diverted);
}

// The contacts, for their point `i`.
LANE_INLINE void *const *holders_of(const contact_bundle *c, const contact_tails *tails, int i) {
    return i ? tails->items : c->ends.items;
}

// Fills in a bundle from its contacts, and applies the last tick's forces. Returns its needs.
TUM_KERNEL(uint32_t, tum_prepare_contacts, contact_bundle *c, const tum_pace *pace);
// Finds its masses again, for bodies that have turned since.
TUM_KERNEL(void, tum_reweigh_contacts, contact_bundle *c, const tum_pace *pace);
