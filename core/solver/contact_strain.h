// How far a contact has yielded, against how far it may: the measure that effort.h goes by.
#pragma once
#include "core/solver/contact_bundle.h"

// What storing the points has found, for storing the rest.
typedef struct {
    f8 forces[TUM_MANIFOLD_POINTS];
    f8 load;               // N: their sum
    f8 depth;              // m: the deepest that one has sunk, as far as its load explains that
    f8 touching, pressing; // how many
    f8 magnitude;          // the sum of the sizes of all that is stored, so that one comparison finds a NaN or overflow
    mask8 is_touching[TUM_MANIFOLD_POINTS];
} stored_points;

// m: how far a face may sink with so many layers on it, each of this height. `weights` is its load over theirs, were
// they all like the body on it. A column whose weight is at its top buckles up to four times as easily.
LANE_INLINE f8 depth_allowed_in_stack(f8 layers, f8 height, f8 weights, f8 size) {
    f8 against_buckling = TUNING.buckling_strain * size / (layers * layers * f8_max(height, size));
    f8 top_heaviness = f8_max(f8_min(weights, f8_min(layers * 0.4f, f8_splat(4))), f8_splat(1));
    return size * f8_min(TUNING.stack_depth / layers, against_buckling) / top_heaviness;
}

// About how much of a face, `size` square, a patch covers.
LANE_INLINE f8 share_of_face(contact_bundle *c, f8 size, int points) {
    f8 area = f8_splat(1);
    UNROLLED for (int k = 0; k < 2; k++) {
        f8 low = in_patch(c, 0)->lever[k];
        f8 high = low;
        UNROLLED for (int i = 1; i < points; i++) {
            low = f8_min(low, in_patch(c, i)->lever[k]);
            high = f8_max(high, in_patch(c, i)->lever[k]);
        }
        area *= (high - low) / size;
    }
    return f8_clamp(area, f8_splat(0.25f), f8_splat(1));
}

// A body that rocks hands its weight from edge to edge, and each time loses what the spring had stored: the height that
// it sinks under its own weight, which is about 2 g h^2. That matters unless it has the speed to roll right over.
// One that only turns about the normal keeps its height, and hands nothing over.
LANE_INLINE f8 error_in_rocking(const contact_bundle *c, contact_scalars scalars, const tum_step_context *step) {
    float gravity = v3_length(step->gravity);
    f8 speed2 = w3_length2(c->drift);
    f8 rise = w3_dot(c->drift, c->axis[NORMAL]) * (1 / TUNING.least_rocking_rise);
    mask8 rocks = f8_less(scalars.size * gravity, rise * rise) & f8_less(speed2, scalars.radius * (gravity / 4)) &
                  mask8_from_bits(c->edged);
    // A block of width w and height H rises about w^2 / (4 H) before it topples.
    f8 slenderness = f8_clamp(2 * f8_abs(w3_dot(c->arm[0], c->axis[NORMAL])) / scalars.size, f8_splat(1), f8_splat(8));
    return f8_keep(rocks, (8 * gravity * step->h * step->h / TUNING.rocking_depth) * slenderness / scalars.size);
}

// Rigid joints can hold two bodies in overlap, as when a shin is caught in the crook of a knee. A stiffer contact then
// only bears more, and would ask to be stiffer again. So between two jointed bodies, a load far beyond their
// assemblies' weight counts for less. What presses them together from outside has contacts of its own to report.
LANE_INLINE f8 explained_share(const contact_bundle *c, f8 load, const tum_step_context *step) {
    mask8 are_jointed = f8_positive(f8_gather(c->header.bodies[0], BODY(heaviest)).y) &
                        f8_positive(f8_gather(c->header.bodies[1], BODY(heaviest)).y);
    if (!mask8_bits(are_jointed)) return f8_splat(1);
    // An assembly's `borne_mass` is at least a quarter of its mass.
    f8 mass = 4 * f8_max(f8_gather(c->header.bodies[0], BODY(start_velocity)).w,
                         f8_gather(c->header.bodies[1], BODY(start_velocity)).w);
    f8 explained = mass * (TUNING.most_weights * tum_reference_gravity(step->gravity));
    return f8_select(are_jointed & f8_less(explained, load), explained / load, f8_splat(1));
}

// Tells both bodies of the contact's error and load, from which effort.h chooses their stiffness. Each is to blame in
// proportion to its inverse mass. Where one lies flat on the other, the lower also learns how many layers it carries.
LANE_INLINE void report_strain(contact_bundle *c, const tum_motion_pair *v, const stored_points *stored,
                               contact_scalars scalars, const tum_step_context *step, int points, bool patch) {
    f8x4 strains[2] = {f8_gather(c->header.bodies[0], BODY(strain)), f8_gather(c->header.bodies[1], BODY(strain))};
    f8 allowed = TUNING.point_depth * scalars.size;
    if (patch) {
        f8 upward = -w3_dot(c->axis[NORMAL], w3_splat(step->down));
        mask8 is_flat = f8_less(f8_splat(2), stored->touching);
        mask8 a_is_upper = is_flat & f8_less(f8_splat(TUNING.level_cosine), upward);
        mask8 b_is_upper = is_flat & f8_less(upward, f8_splat(-TUNING.level_cosine));
        strains[0].w = f8_max(strains[0].w, f8_keep(b_is_upper, strains[1].z + 1));
        strains[1].w = f8_max(strains[1].w, f8_keep(a_is_upper, strains[0].z + 1));
        f8 layers = 1 + f8_keep(a_is_upper, strains[0].z) + f8_keep(b_is_upper, strains[1].z);
        f8 height = 2 * f8_abs(w3_dot(c->arm[0], c->axis[NORMAL]));
        f8 upper_mass = f8_select(b_is_upper, f8_gather(c->header.bodies[1], BODY(start_velocity)).w,
                                  f8_gather(c->header.bodies[0], BODY(start_velocity)).w);
        f8 heaviest = f8_gather(c->header.bodies[0], BODY(heaviest)).x;
        f8 stack_mass = stored->load / (layers * tum_reference_gravity(step->gravity));
        f8 weights = f8_min(stack_mass, heaviest) * f8_inverse_or_zero(upper_mass);
        // A high spot in a wall bears more than all that is stacked on it, and no stiffness would change how far it
        // sinks.
        f8 excess =
            f8_max(stack_mass * f8_inverse_or_zero(heaviest * share_of_face(c, scalars.size, points)), f8_splat(1));
        mask8 is_light = f8_less(f8_splat(TUNING.even_mass_ratio), heaviest * f8_max(v->linear[0].w, v->linear[1].w));
        f8 most = f8_select(is_light, TUNING.face_depth * scalars.size, allowed);
        f8 in_stack = f8_min(depth_allowed_in_stack(layers, height, weights, scalars.size) * excess, most);
        mask8 is_face = f8_less(f8_splat(2), stored->pressing) |
                        (f8_less(f8_splat(2), layers) & f8_less(f8_splat(1), stored->pressing));
        allowed = f8_select(is_face, in_stack, allowed);
        mask8 is_edge = f8_less(f8_splat(1), stored->pressing);
        if (c->drifting) strains[0].x = f8_max(strains[0].x, f8_keep(is_edge, error_in_rocking(c, scalars, step)));
    }
    f8 blame = stored->depth * f8_inverse_or_zero(allowed * f8_max(v->linear[0].w, v->linear[1].w));
    blame *= explained_share(c, stored->load, step);
    UNROLLED for (int side = 0; side < 2; side++) {
        strains[side].x = f8_max(blame * v->linear[side].w, strains[side].x); // in this order, a NaN is passed over
        strains[side].y = f8_max(stored->load, strains[side].y);
        scatter_strain(&c->header, side, strains[side]);
    }
}
