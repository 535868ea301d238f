// A contact in each lane, of eight or sixteen.
//
// A contact has an orthonormal frame, `axis`: its normal, from b to a, and two tangents. It is solved in that frame's
// six degrees of freedom (*freedoms*): along and about each axis. The origin is its centre of pressure, the mean of its
// points weighted by their loads. A *rate* is a relative velocity, so the normal's is positive when the bodies part.
// With r_a and r_b the arms from the bodies' centres to that origin,
//
//     rate along axis i = axis_i . (v_a + w_a x r_a - v_b - w_b x r_b)
//     rate about axis i = axis_i . (w_a - w_b).
//
// A pass projects the bodies' velocities onto those once. Every row (each point's normal, the friction, the twist)
// then works on the six rates alone, through the 6 by 6 inverse effective mass K: an impulse in freedom j adds K(i, j)
// times as much to rate i. The sum of the impulses goes back to the bodies at the end.
//
// A contact of several points, or with rolling resistance, is a *patch*. Any other needs only the first three freedoms.
//
// A contact's bits don't depend on which others share its bundle, so any processor may take as many at once as suits
// it. Whatever a bundle skips because no lane needs it must therefore leave alone each lane that doesn't. That may
// still change the sign of a zero, which store_fields drops.
#pragma once
#include "core/solver/constraint_bundle.h"

// Along the normal and the tangents, and then about them: TWIST is about the normal, and a tilt is about a tangent.
enum { NORMAL, TANGENT_1, TANGENT_2, TWIST, TILT_1, TILT_2, FREEDOMS };

// The row that keeps one point from sinking. step_context.h has its equation.
typedef struct {
    wf impulse;         // N s, in this substep; negative only if relaxing takes back earlier substeps' impulse
    wf earlier_impulse; // the sum of those in the substeps before
    wf mass;            // 1 / K of this row, or 0 for a point that is not there
    wf soft_mass;       // 1 / (K + compliance)
    union {
        wf separation; // m: as the tick began, less any overlap that is left to depenetration
        wf least_rate; // m/s, once relaxing has begun
    };
    union {
        wf compliance;    // 1/kg: softness * K, or more in a patch (see find_point_masses)
        wf least_impulse; // N s, 0 or less, once relaxing has begun
    };
} point_row;

// Where a point is in its patch.
typedef struct {
    wf lever[2];    // m: what it adds to its normal rate for each unit of the two tilts' rates
    wf response[3]; // what a unit of its impulse adds to the rates of the normal and the two tilts
    wf twist_arm;   // m: of its friction, against twisting
} patch_point;

// A bundle is only as long as its kind needs.
typedef struct {
    tum_bundle_header header;
    bool corotating; // some lane's bodies turn as one rigid body: see prepare_corotation
    bool rolling;    // some lane has rolling resistance
    bool drifting;   // some lane's arm follows its body: see prepare_drift
    bool rotating;   // some lane has a slender body that is rotated at each substep
    bool conveying;  // some lane is on a conveyor
    // Sets of lanes.
    uint16_t edged;       // if it is drifting: whose body has edges to rock on
    uint16_t overlapping; // that have overlap that is left to depenetration
    uint16_t watched;     // that may be struck within the tick: see impact_solver.h
    uint16_t struck;      // that have been: their contacts' `impulse` holds the impacts' so far
    uint16_t supports;    // that bore a load in the last tick
    uint16_t yielding;    // that are in a jam: see jams.h
    uint16_t pinned;      // that depenetration leaves alone, since it would only push their bodies into a wall
    w3 axis[3];
    w3 arm[2];              // from each body's centre to the centre of pressure
    wf point_k[6];          // K's 3 by 3 block for the freedoms along the axes: see k_entry
    wf friction;            // Coulomb's coefficient, both static and dynamic
    wf softness;            // see step_context.h
    wf max_push_speed;      // m/s: the fastest that a point pushes out of an overlap, or yields to an impact
    wf friction_impulse[2]; // along the tangents, in this substep
    wf anchor[2];           // m: the tangential displacement that static friction holds it at
    wf stick_mass[3];       // the inverse of K's tangential block: 11, 12 and 22
    wf slide_mass;          // one mass for both tangents, no larger than either's
    point_row first;
    // The substeps seldom read these.
    wf centrifugal[3]; // m/s^2 along each axis
    w3 drift;          // m/s: of a's arm
    wf slenderness;    // the greater ratio of moments of such bodies, or 0
    wf belt[2];        // m/s along each tangent: how fast conveyors move a's surface across b's

    // A bundle of one-point contacts ends here.
    wf patch_k[15]; // the rest of K
    wf tolerance;   // m/s: the error that its points may be left with in a pass
    wf twist_impulse, twist_mass;
    wf twist_anchor; // rad: as `anchor`
    wf rolling_impulse[2], rolling_mass, rolling_arm;
    patch_point first_in_patch;
    struct {
        point_row row;
        patch_point in_patch;
    } others[TUM_MANIFOLD_POINTS - 1];
} contact_bundle;

_Static_assert(offsetof(contact_bundle, axis) == sizeof(tum_bundle_header) + sizeof(wf),
               "as tum_field_of takes it to be at any width");

// K is symmetric, and its lower triangle is stored row by row.
LANE_INLINE wf *k_entry(contact_bundle *c, int i, int j) {
    int at = i > j ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i;
    return at < 6 ? &c->point_k[at] : &c->patch_k[at - 6];
}
// For the bundle that is called `c` where this is used.
#define K(i, j) (*k_entry(c, i, j))

LANE_INLINE point_row *point_at(contact_bundle *c, int i) { return i ? &c->others[i - 1].row : &c->first; }
LANE_INLINE patch_point *in_patch(contact_bundle *c, int i) {
    return i ? &c->others[i - 1].in_patch : &c->first_in_patch;
}

// The impulses along the tangents that give the same sliding as a unit of twisting impulse does.
LANE_INLINE void tangents_against_twist(contact_bundle *c, wf impulses[2]) {
    impulses[0] = c->stick_mass[0] * K(TWIST, TANGENT_1) + c->stick_mass[1] * K(TWIST, TANGENT_2);
    impulses[1] = c->stick_mass[1] * K(TWIST, TANGENT_1) + c->stick_mass[2] * K(TWIST, TANGENT_2);
}

// Per s: see step_context.h.
LANE_INLINE wf bias_rate_of(const contact_bundle *c, const tum_step_context *step) {
    return c->softness * (step->inverse_h / 2);
}

// How many points a bundle that starts with this kind has rows for.
LANE_INLINE int rows_for_kind(tum_constraint_kind kind) {
    switch (kind) {
    case TUM_ONE_POINT_CONTACT: return 1;
    case TUM_ROLLING_CONTACT:
    case TUM_TWO_POINT_CONTACT: return 2;
    default: return TUM_MANIFOLD_POINTS;
    }
}

// Calls `kernel(..., points, patch)` with constants, so that each size of bundle gets code of its own.
#define FOR_SIZE_OF(c, kernel, ...)                                                                                    \
    do {                                                                                                               \
        switch (rows_for_kind((c)->header.kind)) {                                                                     \
        case 1: kernel(__VA_ARGS__, 1, false); break;                                                                  \
        case 2: kernel(__VA_ARGS__, 2, true); break;                                                                   \
        default: kernel(__VA_ARGS__, TUM_MANIFOLD_POINTS, true);                                                       \
        }                                                                                                              \
    } while (0)

// Of one that has so many `lanes`.
LANE_INLINE size_t contact_bundle_lines(tum_constraint_kind kind, uint32_t lanes) {
    switch (rows_for_kind(kind)) {
    case 1: return cache_lines_for(offsetof(contact_bundle, patch_k) / LANES * lanes);
    case 2: return cache_lines_for(offsetof(contact_bundle, others[1]) / LANES * lanes);
    default: return cache_lines_for(sizeof(contact_bundle) / LANES * lanes);
    }
}

// Those that would be in a bundle of one-point contacts if they were alone. Spare lanes are not.
LANE_INLINE wmask one_point_lanes(const contact_bundle *c) { return wmask_from_bits(c->header.one_point); }

// The bodies' velocities as the contact's six rates, or their displacements as how far it has moved in each freedom.
LANE_INLINE void project(const contact_bundle *c, const tum_motion_pair *v, wf rates[FREEDOMS], bool patch) {
    w3 linear = relative_velocity(v, c->arm[0], c->arm[1]);
    w3 angular = w3_sub(w3_of(v->angular[0]), w3_of(v->angular[1]));
    UNROLLED for (int i = 0; i < 3; i++) {
        rates[i] = w3_dot(linear, c->axis[i]);
        rates[TWIST + i] = patch ? w3_dot(angular, c->axis[i]) : WF_ZERO;
    }
}

// What such rates, or such a movement, come to along the normal at one point.
LANE_INLINE wf at_point(contact_bundle *c, const wf motion[FREEDOMS], int i, bool patch) {
    if (!patch) return motion[NORMAL];
    const patch_point *point = in_patch(c, i);
    return motion[NORMAL] + (point->lever[0] * motion[TILT_1] + point->lever[1] * motion[TILT_2]);
}

LANE_INLINE w3 along_axes(const contact_bundle *c, const wf amounts[3]) {
    return w3_add(w3_scale(c->axis[0], amounts[0]),
                  w3_add_scaled(w3_scale(c->axis[1], amounts[1]), c->axis[2], amounts[2]));
}

// Impulses in the six freedoms, as apply_impulse takes them.
typedef struct {
    w3 linear, angular_a, angular_b;
} world_impulse;

LANE_INLINE world_impulse in_world_axes(const contact_bundle *c, const wf impulses[FREEDOMS], bool patch) {
    w3 linear = along_axes(c, impulses);
    world_impulse out = {
        .linear = linear, .angular_a = w3_cross(c->arm[0], linear), .angular_b = w3_cross(c->arm[1], linear)};
    if (!patch) return out;
    w3 couple = along_axes(c, impulses + TWIST);
    out.angular_a = w3_add(out.angular_a, couple);
    out.angular_b = w3_add(out.angular_b, couple);
    return out;
}

// `v` holds the bodies' velocities, as gathered. The new ones are scattered back.
LANE_INLINE void apply_to_bodies(const contact_bundle *c, tum_motion_pair *v, const wf impulses[FREEDOMS], bool patch) {
    world_impulse impulse = in_world_axes(c, impulses, patch);
    if (c->header.isotropic) {
        apply_isotropic_impulse(v, impulse.linear, impulse.angular_a, impulse.angular_b);
    } else {
        tum_mobility mobility[2];
        gather_mobilities(&c->header, v, mobility);
        apply_impulse(v, mobility, impulse.linear, impulse.angular_a, impulse.angular_b);
    }
    scatter_velocities(&c->header, v);
}

LANE_INLINE wmask is_movable(const tum_mobility *mobility) { return wf_positive(w3_largest(mobility->inverse_mass)); }

// N: the weight of the heavier of a contact's two assemblies, or 0 unless both its bodies have joints.
LANE_INLINE wf assembly_weight(const contact_bundle *c, const tum_step_context *step) {
    if (!step->has_joints) return WF_ZERO;
    wmask are_jointed = wf_positive(wf_gather(c->header.bodies[0], BODY(heaviest)).y) &
                        wf_positive(wf_gather(c->header.bodies[1], BODY(heaviest)).y);
    // An assembly's `borne_mass` is at least a quarter of its mass.
    wf mass = 4 * wf_max(wf_gather(c->header.bodies[0], BODY(start_velocity)).w,
                         wf_gather(c->header.bodies[1], BODY(start_velocity)).w);
    return wf_keep(are_jointed, mass * step->reference_gravity);
}

// ---- Gathering from the contacts themselves, four floats at a time

#define CONTACT(field) offsetof(tum_contact, field)
#define CONTACT_POINT(i) (CONTACT(points) + (size_t)(i)*4 * sizeof(float))

TUM_ASSERT_FOURTH(tum_contact, normal, friction);
TUM_ASSERT_FOURTH(tum_contact, offset, restitution);
TUM_ASSERT_FOURTH(tum_contact, friction_force, twist_torque);
TUM_ASSERT_FOURTH(tum_contact, slip, cache_error);
TUM_ASSERT_FOURTH(tum_contact, impulse, point_count);
TUM_ASSERT_FOURTH(tum_contact, points[0].arm, points[0].separation);
_Static_assert(CONTACT(size) == CONTACT(impulse) + 4 && CONTACT(radius) == CONTACT(impulse) + 8, "see contact_scalars");
_Static_assert(CONTACT(points[1]) == CONTACT_POINT(1), "a point is four floats");
_Static_assert(TUM_MANIFOLD_POINTS == 4, "the points' forces are gathered as one");
TUM_ASSERT_FOURTH(tum_contact, rolling_torque, twist_slip);

typedef struct {
    wf impulse, size, radius, point_count;
} contact_scalars;

LANE_INLINE contact_scalars gather_scalars(const contact_bundle *c) {
    wf4 four = wf_gather(c->header.items, CONTACT(impulse));
    return (contact_scalars){.impulse = four.x, .size = four.y, .radius = four.z, .point_count = four.w};
}

// A compact contact's memory ends after its first point. Where one shares a patch's bundle, what lies past that is read
// from, and written to, a dummy.
typedef struct {
    tum_contact dummy;
    void *copy[LANES];
    void *const *items;
} full_contacts;

LANE_INLINE void find_full_contacts(const contact_bundle *c, full_contacts *full, bool patch) {
    uint32_t compact = patch ? c->header.one_point : 0;
    if (compact) full->dummy = (tum_contact){0};
    full->items = redirect_lanes(c->header.items, compact, &full->dummy, full->copy);
}

// The contacts to use for their point `i`.
LANE_INLINE void *const *contacts_with_point(const contact_bundle *c, const full_contacts *full, int i) {
    return i ? full->items : c->header.items;
}

// Adding zero turns a minus zero into zero.
LANE_INLINE void store_fields(void *const contacts[LANES], size_t offset, wf4 four) {
    wf_scatter(contacts, offset, (wf4){four.x + 0.0f, four.y + 0.0f, four.z + 0.0f, four.w + 0.0f});
}

struct tum_body_store;

// Fills in a bundle from its contacts, and applies the last tick's forces. Returns TUM_HAS_IMPACTS and
// TUM_HAS_OVERLAPS.
TUM_KERNEL_OF_ANY_WIDTH(uint32_t, tum_prepare_contacts, const struct tum_body_store *store, contact_bundle *c,
                        const tum_step_context *step);
// Finds the effective masses of some lanes again, for bodies that have been rotated since.
TUM_KERNEL_OF_ANY_WIDTH(void, tum_update_contact_masses, contact_bundle *c, uint32_t lanes);
// A pass over the bundles from `first` to `end`. Preparing returns what tum_prepare_contacts does, and the others 0.
TUM_KERNEL_OF_ANY_WIDTH(uint32_t, tum_solve_contacts, const struct tum_body_store *store, tum_cache_line *first,
                        const tum_cache_line *end, const tum_step_context *step, tum_pass pass);
