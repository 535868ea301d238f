// How far a contact has yielded, against how far it may: the measure that effort.h goes by.
#pragma once
#include "core/solver/contact_bundle.h"

// What storing the points has found, for storing the rest.
typedef struct {
    wf forces[TUM_MANIFOLD_POINTS];
    wf load;               // N: their sum
    wf depth;              // m: the deepest that one has sunk, as far as its load explains that
    wf touching, pressing; // how many
    wf magnitude;          // the sum of the sizes of all that is stored, so that one comparison finds a NaN or overflow
    wmask is_touching[TUM_MANIFOLD_POINTS];
} stored_points;

// m: how far a face may sink with so many layers on it, each of this height. `weights` is its load over theirs, were
// they all like the body on it. A column whose weight is at its top buckles up to four times as easily.
LANE_INLINE wf depth_allowed_in_stack(wf layers, wf height, wf weights, wf size) {
    wf against_buckling = TUNING.buckling_strain * size / (layers * layers * wf_max(height, size));
    wf top_heaviness = wf_max(wf_min(weights, wf_min(layers * 0.4f, wf_splat(4))), wf_splat(1));
    return size * wf_min(TUNING.stack_depth / layers, against_buckling) / top_heaviness;
}

// Fallen dominoes each lie on the next, as a roof's tiles do, but are no higher for it. However long their row is, it
// is no stack, and can't buckle. `upward` is the normal's part along the vertical.
LANE_INLINE wmask overlaps_like_tiles(const contact_bundle *c, wf upward, const tum_step_context *step) {
    w3 offset = w3_sub(c->arm[1], c->arm[0]);
    wf along_normal = w3_dot(offset, c->axis[NORMAL]);
    wf rise = -w3_dot(offset, w3_splat(step->down)) * upward;
    return wf_positive(along_normal) & wf_less(rise, along_normal * TUNING.least_layer_rise);
}

// About how much of a face, `size` square, a patch covers.
LANE_INLINE wf share_of_face(contact_bundle *c, wf size, int points) {
    wf area = wf_splat(1);
    UNROLLED for (int k = 0; k < 2; k++) {
        wf low = in_patch(c, 0)->lever[k];
        wf high = low;
        UNROLLED for (int i = 1; i < points; i++) {
            low = wf_min(low, in_patch(c, i)->lever[k]);
            high = wf_max(high, in_patch(c, i)->lever[k]);
        }
        area *= (high - low) / size;
    }
    return wf_clamp(area, wf_splat(0.25f), wf_splat(1));
}

// A body that rocks hands its weight from edge to edge, and each time loses what the spring had stored: the height that
// it sinks under its own weight, which is about 2 g h^2. That matters unless it has the speed to roll right over.
// One that only turns about the normal keeps its height, and hands nothing over. Nor does a squat one: if its arm is at
// an angle a to the normal, it keeps 1 - 1.5 sin^2 a of its spin on landing (Housner, 1963), and so just falls flat.
LANE_INLINE wf error_in_rocking(const contact_bundle *c, contact_scalars scalars, const tum_step_context *step) {
    float gravity = v3_length(step->gravity);
    wf speed2 = w3_length2(c->drift);
    wf rise = w3_dot(c->drift, c->axis[NORMAL]) * (1 / TUNING.least_rocking_rise);
    wmask rocks = wf_less(scalars.size * gravity, rise * rise) & wf_less(speed2, scalars.radius * (gravity / 4)) &
                  wmask_from_bits(c->edged);
    wf height = w3_dot(c->arm[0], c->axis[NORMAL]);
    rocks &= wf_less(w3_length2(c->arm[0]), 3 * height * height);
    // A block of width w and height H rises about w^2 / (4 H) before it topples.
    wf slenderness = wf_clamp(2 * wf_abs(height) / scalars.size, wf_splat(1), wf_splat(8));
    return wf_keep(rocks, (8 * gravity * step->h * step->h / TUNING.rocking_depth) * slenderness / scalars.size);
}

// Rigid joints can hold two bodies in overlap, as when a shin is caught in the crook of a knee. A stiffer contact then
// only bears more, and would ask to be stiffer again. So between two jointed bodies, a load far beyond their
// assemblies' weight counts for less. What presses them together from outside has contacts of its own to report.
LANE_INLINE wf explained_share(const contact_bundle *c, wf load, const tum_step_context *step) {
    if (!step->has_joints) return wf_splat(1);
    wf explained = TUNING.most_weights * assembly_weight(c, step);
    return wf_select(wf_positive(explained) & wf_less(explained, load), explained / load, wf_splat(1));
}

// Tells both bodies of the contact's error and load, from which effort.h chooses their stiffness. Each is to blame in
// proportion to its inverse mass. Where one lies flat on the other, the lower also learns how many layers it carries.
LANE_INLINE void report_strain(contact_bundle *c, const tum_motion_pair *v, const stored_points *stored,
                               contact_scalars scalars, const tum_step_context *step, int points, bool patch) {
    wf4 strains[2] = {wf_gather(c->header.bodies[0], BODY(strain)), wf_gather(c->header.bodies[1], BODY(strain))};
    wf allowed = TUNING.point_depth * scalars.size;
    wf upward = -w3_dot(c->axis[NORMAL], w3_splat(step->down));
    if (patch) {
        wmask is_flat = wf_less(wf_splat(2), stored->touching);
        wmask a_is_upper = is_flat & wf_less(wf_splat(TUNING.level_cosine), upward);
        wmask b_is_upper = is_flat & wf_less(upward, wf_splat(-TUNING.level_cosine));
        tum_motion_pair start = gather_motions(&c->header, BODY(start_velocity));
        const wf borne[2] = {start.linear[0].w, start.linear[1].w};
        const wf layers_on[2] = {start.angular[0].w, start.angular[1].w};
        wmask is_stacked = ~overlaps_like_tiles(c, upward, step);
        strains[0].w = wf_max(strains[0].w, wf_keep(b_is_upper & is_stacked, layers_on[1] + 1));
        strains[1].w = wf_max(strains[1].w, wf_keep(a_is_upper & is_stacked, layers_on[0] + 1));
        wf layers = 1 + wf_keep(a_is_upper, layers_on[0]) + wf_keep(b_is_upper, layers_on[1]);
        wf height = 2 * wf_abs(w3_dot(c->arm[0], c->axis[NORMAL]));
        wf upper_mass = wf_select(b_is_upper, borne[1], borne[0]);
        wf heaviest = wf_gather(c->header.bodies[0], BODY(heaviest)).x;
        wf stack_mass = stored->load / (layers * step->reference_gravity);
        wf weights = wf_min(stack_mass, heaviest) * wf_inverse_or_zero(upper_mass);
        // A high spot in a wall bears more than all that is stacked on it, and no stiffness would change how far it
        // sinks.
        wf excess =
            wf_max(stack_mass * wf_inverse_or_zero(heaviest * share_of_face(c, scalars.size, points)), wf_splat(1));
        wmask is_light = wf_less(wf_splat(TUNING.even_mass_ratio), heaviest * wf_max(v->linear[0].w, v->linear[1].w));
        wf most = wf_select(is_light, TUNING.face_depth * scalars.size, allowed);
        wf in_stack = wf_min(depth_allowed_in_stack(layers, height, weights, scalars.size) * excess, most);
        wmask is_face = wf_less(wf_splat(2), stored->pressing) |
                        (wf_less(wf_splat(2), layers) & wf_less(wf_splat(1), stored->pressing));
        allowed = wf_select(is_face, in_stack, allowed);
        wmask is_edge = wf_less(wf_splat(1), stored->pressing) & wf_at_most(WF_ZERO, strains[0].z);
        if (c->drifting)
            strains[0].z = wf_select(is_edge, wf_max(error_in_rocking(c, scalars, step), strains[0].z), strains[0].z);
    }
    // Bodies that lean on each other lose far more to friction than rocking loses to the springs.
    wmask leans = wf_positive(stored->load) & wf_positive(wf_min(v->linear[0].w, v->linear[1].w)) &
                  wf_less(wf_abs(upward), wf_splat(TUNING.level_cosine));
    wf blame = stored->depth * wf_inverse_or_zero(allowed * wf_max(v->linear[0].w, v->linear[1].w));
    blame *= explained_share(c, stored->load, step);
    UNROLLED for (int side = 0; side < 2; side++) {
        strains[side].x = wf_max(blame * v->linear[side].w, strains[side].x); // in this order, a NaN is passed over
        strains[side].y = wf_max(stored->load, strains[side].y);
        strains[side].z = wf_select(leans, wf_splat(-1), strains[side].z);
        scatter_strain(&c->header, side, strains[side]);
    }
}
