// Every constant that bears on what the solver computes, with its unit and its reason. A contact's *size* is about the
// thickness of its thinner body: see tum_contact.
#pragma once
#include <stdint.h>

typedef struct {
    // ---- Soft rows (step_context.h)

    // Per s. Softness is this times the substep. It damps best the oscillation that is about as fast, and a pile that
    // sags by the centimetre or so that is allowed rings at sqrt(g / sag), or 15 to 30 rad/s.
    float softness_rate;
    // The same for a contact whose size is 1 m. What it may sag goes as its size, so this goes as one over the root.
    float contact_softness_rate;
    // The same for a face under a far heavier body, which twists and rocks on it faster than a pile rings. Left lightly
    // damped, those two would feed each other along a course of bricks.
    float uneven_softness_rate;
    // No unit. Past this a row would let too much of an impact through.
    float most_softness;

    // ---- Effort (effort.h)

    // Sizes that a loaded contact may sink. A light body's face under a heavy one gets less, since both its faces sink.
    float point_depth, face_depth;
    // Of the height that a rocking body would rise to topple: how far it may sink under its own weight. It loses about
    // twice that at each swing.
    float rocking_depth;
    // Of sqrt(g size). A body whose centre rises and falls more slowly than this is only trembling on its contact.
    float least_rocking_rise;
    // Sizes that a whole stack of faces may sink at its foot, shared among its layers.
    float stack_depth;
    // Of its slope: a face that is this level counts as a layer of a stack.
    float level_cosine;
    // Of how far it is from the body under it, along their normal: how much higher a layer must be.
    float least_layer_rise;
    // No unit. A column of height L and width w buckles once its foot's strain passes about 2 (w / L)^2 (Greenhill,
    // 1881). This is the factor that is allowed in place of the 2.
    float buckling_strain;
    // Sizes that an iterated joint may open.
    float joint_gap;
    // A body is never solved as heavier than one part in this of what it bears, which bounds the error in any
    // acceleration. Substeps make up the rest of the stiffness.
    float least_load_ratio;
    // Of its island's weight: the most that a wedged body counts as bearing in that.
    float wedged_weights;
    // Of a body's load times its thickness: the most that its mass times its speed squared is scaled up to.
    float added_energy;
    // Times its island's heaviest body: the most that one in a loose pile is solved as.
    float force_chain_scale;
    // Of the substeps that a load calls for: what it gets at once. The rest come one a tick.
    float brief_load_share;
    // Times. Stiffness comes in steps, and may be left a little short. A body that is about to sleep would stay so.
    float resting_margin;
    // Times the mean of its bodies' stiffness: what an island gets from substeps alone.
    float typical_stiffness;
    // Of its island's weight, or between jointed bodies of their assemblies'. A greater load is a jam, which no
    // stiffness would ease, so effort stops growing there.
    float most_weights;
    // m/s^2. Stands for gravity where that is weaker, in turning forces into masses and sizes into speeds.
    float least_gravity;
    // s between the ticks at which stiffness may be lowered. Stiffness that tracked a pile's own oscillation would add
    // energy (parametric resonance).
    float lowering_period;
    // Stiffness is lowered only if this share of the substeps would do, since each change shakes the island.
    float lowering_share;
    // The same for joints that are solved directly and swing freely, which lose a little energy at each change.
    float free_lowering_share;
    // Times its heaviest body's mass: an island of more is a heap.
    float heap_bodies;
    // Past the first number of substeps, a heap doesn't wait for that period once the second's share of them would do.
    float peak_substeps, past_peak_share;
    // rad that a jointed body may turn in a substep. The integrator's error goes as the square of this.
    float substep_turn;
    // The same, if no contact takes energy from its island, and so a small error in that would show.
    float free_substep_turn;
    // Times. If joints find their substep this much too long, the tick is taken again with more.
    float retried_excess;
    // Times `joint_gap`, and that per s. So it is if an iterated joint ends it wider than the first, having opened
    // faster than the second.
    float retried_gap, retried_opening_rate;
    // rad of its cycle that a spring may go through in a substep.
    float spring_phase;

    // ---- Contacts

    // Sizes per s: the fastest that a contact pushes out of an overlap, or yields to an impact.
    float push_speed;
    // Sizes. That speed is raised if it would cap a spring's force short of this depth.
    float linear_depth;
    // Sizes. A body this deep in something immovable is pushed out before its neighbours push it.
    float embedded_depth;
    // A spring takes this many times its depth under its load, and this many sizes more. Deeper overlap is removed
    // without giving speed.
    float spring_depth_factor, spring_depth;
    // Sizes. The spring under a much heavier body takes this much at least, since nothing else could lift that.
    float support_depth;
    // The share of such an overlap that is removed in a tick. All at once would overshoot in a pile.
    float depenetrated_share;
    // The error that a patch's points may be left with in a pass: in sizes a tick, and for a new contact, which has no
    // warm start to finish the job, in m/s.
    float patch_tolerance, new_patch_tolerance;
    // The same against something immovable, as a share of its fastest point's speed.
    float ground_patch_tolerance;
    // Of a pressed face's swaying: what counts against its cached manifold, so that it is found again in the end.
    float swaying_share;
    // Sizes. From this far above its patch's lowest, a point counts less towards its stiffness, and by twice it not at
    // all.
    float clear_gap;
    // Radii: how far a face's points must spread, in their narrowest direction, for it to count as one.
    float least_face_spread;
    // Of a patch's corners' distance from its centre: where even pressure acts against twisting. It is 0.54 for a
    // square and 0.67 for a disc.
    float twist_arm;
    // Times its twist rate, in choosing how a sliding patch shares its friction. This fits the ellipsoid to the true
    // force on a spinning disc (Farkas and others, 2003).
    float twist_weight;
    // Of a body's radius: the size of the spot that a corner makes, which resists spinning on it.
    float corner_spot;
    // rad in a tick. A contact's arm follows a body that turns by more than the first, and less than the second.
    float least_followed_turn, most_followed_turn;
    // rad in a tick. An anisotropic body that turns by more is rotated at every substep.
    float gyroscopic_turn;
    // rad in a tick. So is a cylinder on the ground whose spin changes by more of itself, since it can roll round on
    // its rim for ever and add up the error.
    float rolling_precession;
    // Of its moments. So is a falling body that is more slender than this.
    float needle_ratio;
    // About the share of its inertia along a row that a body may turn through, before the row's mass is found again.
    float stale_inertia;

    // ---- Impacts (impact_solver.h)

    // An impact slower than this in m/s, or than so many ticks of falling, is a body coming to rest.
    float least_bounce_speed, least_bounce_ticks;
    // m/s^2. A contact whose load gives its bodies more than this is a support, and doesn't bounce.
    float support_acceleration;
    // Of a closing speed. If less was there before the substep's loads acted, the contact doesn't bounce either.
    float least_unpressed_share;
    // Gauss-Seidel stops a mass of up to this many times the lighter body's within a few substeps.
    float even_mass_ratio;
    // Of sqrt(g size). The substeps throw back 0.12 of the speed of an impact between equal masses. That grows as the
    // root of their ratio, up to 0.7. An impact that is slower than these rebounds by under 1% of the size, and is left
    // to them.
    float least_even_impact, least_uneven_impact;
    // Of a bounce's speed: the error that it is solved to, with a restitution of 1 and of 0. Only one that keeps its
    // energy shows a small loss.
    float elastic_tolerance, inelastic_tolerance;
    // The same for a face that lands flat, if it bounces and if it doesn't.
    float flat_bounce_tolerance, flat_tolerance;
    // Times that error: the change of velocity at which a body passes a bounce on.
    float bounce_spread;
    // A contact of more restitution is looked at in every substep.
    float lively_restitution;
    // Sizes. A point with a smaller gap takes part in an impact.
    float impact_gap;
    // Of the mass of its bodies. An impact that seems to stop more than this is a jam, and is left to the substeps.
    float jamming_mass;
    // Times its fastest approach: the most that a driven or unconverged impact changes a velocity by, with no bounce.
    float most_kick;
    // Times that a contact may bounce in a substep. Without an end, a body between two others would bounce without
    // limit (inelastic collapse). After the first number, it bounces together with its neighbours.
    uint32_t separate_bounces, most_bounces;
    // Times that one may strike in a tick and not bounce. What keeps coming is a load, which the substeps must take up.
    uint32_t most_stops;

    // ---- Jams (jams.h)

    // Of an island's weight: the push at which pushers' contacts yield. No one contact yields under
    // `most_weights` of the island's lightest body, so that a few like bodies can be gripped firmly.
    float yield_weights;
    // Of that force. A contact that bore this much in the last tick yields, or goes on yielding.
    float yielding_share;
    // Times the sum of the forces that hold up and accelerate an island. A push under this needs nothing to oppose it.
    float unopposed_load;
    // The same for the impulses of an impact that has not converged.
    float unopposed_impulse;
    // In place of `most_weights`, for an unjointed body in an island that a pusher works on.
    float pushed_weights;
    // Sizes: how far a contact has sunk in a jam, if it bears this share of the greatest pusher's load. Effort keeps a
    // steady load short of that depth up to about 30 times the island's weight.
    float jammed_depth, jammed_share;

    // ---- Joints

    // rad in a substep, from which the curvature of a path is trusted less, and by twice which not at all.
    float trusted_turn;
    // rad of its cycle in a substep, at which a spring is as stiff as the substeps can follow.
    float most_spring_phase;
    // The same for the part of a servo's stiffness that is explicit. A body then stays stable between 25 of them.
    float explicit_servo_phase;
    // m or rad in a tick: about the fastest that a servo moves, if it is too stiff for the substeps to follow.
    float servo_travel;
    // Times: the most that a mechanism's gears are taken to multiply a force by.
    float most_advantage;
    // A joint gives way under this many times the weight of its island and the forces on it. Levers explain less.
    float bearable_weights;

    // ---- Joints that are solved directly (mechanism.h)

    // Of a mechanism's length, or rad. A gap under the first is rounding. From the second to the third, a joint goes
    // from being shut to being open.
    float least_gap, shut_gap, open_gap;
    // Of its island's weight: what an open joint pulls with. More would throw a slender body that is caught.
    float open_weights;
    // Per s, and of sqrt(g length): how fast an open joint closes, and the most.
    float open_gap_rate, gap_speed;
    // rad that a body may be turned in a tick to close gaps.
    float most_closing_turn;
    // Its compliance, times its island's mass. Loops need more than trees, to share a load among redundant rows.
    float tree_compliance, loop_compliance;
    // A joint also bears this many times the change in its bodies' momenta, which covers a jerk and a whirl.
    float bearable_momenta;
    // Of h^2 times a body's geometric stiffness over its inertia: what inertia is added to keep it at, and what has the
    // substep solved again. The substeps are unstable past 4.
    float geometric_stiffness, most_geometric_stiffness;
    // Of a mechanism's own inertia: the most that should be added. Substeps make up the rest.
    float added_inertia;
    // The share of its velocity by which added inertia is drawn to its recent mean in a substep. This damps vibration
    // that is too fast to follow, and no steady motion.
    float vibration_damping;
    // Of a mechanism's kinetic energy: the most that its joints may add in a tick. Right answers vary by a tenth of
    // this.
    float energy_gain;
    // Of its weight times its length: the kinetic energy that it counts as having at rest.
    float resting_energy;
    // rad^2: the change in a path's curvature at which the substep is solved again, and the same if no contact takes
    // energy from its island.
    float curvature_tolerance, free_curvature_tolerance;

    // ---- Joints that are iterated (joint_bundle.h)

    // m/s: the fastest that one closes its gap.
    float iterated_gap_speed;
    // One gives way only once its impulse alone would move its bodies this far in a substep, in m and in sizes.
    float safe_stride, safe_stride_sizes;
    // No unit: see trust_in_curvature.
    float large_leverage;
    // The most of the way to a limit that a motor goes in a substep.
    float motor_easing;

    // ---- After the substeps

    // rad in a tick, past which turning a body all at once could add energy, and that is checked.
    float large_turn;
    // Radii per s. A small body must be slower than this, too, to count as still.
    float sleep_speed;
    // Times that, for a limb that hangs from what lies on the ground. Its swing is then about a degree, and with no
    // friction in its joint it would keep all the rest awake.
    float dangling_sleep_factor;
    // m/s. What floats free keeps its momentum, however small.
    float floating_sleep_speed;
    // Times the speed of sleep: an island with a vehicle that is all slower than this keeps its substeps.
    float calm_speed;
    // Thicknesses. A body is swept if it goes this far in a tick, and swept again if it ends this far off its path.
    float fast_travel, deflected_travel;
    // Thicknesses that a swept body may sink before it is stopped, so that the next tick finds a contact.
    float swept_depth;
    // Of a swept body's mass. Anything lighter that is not being solved is no obstacle.
    float knocked_aside;
    // Radii: the widest that a loop's joint may be opened, to stop its bodies at a dynamic one.
    float stopping_gap;
} tum_solver_tuning;

// A definition, so that each number is a constant in the kernels.
static const tum_solver_tuning TUNING = {
    .softness_rate = 20,
    .contact_softness_rate = 15,
    .uneven_softness_rate = 30,
    .most_softness = 0.25f,

    .point_depth = 0.025f,
    .face_depth = 0.007f,
    .rocking_depth = 0.003f,
    .least_rocking_rise = 0.002f,
    .stack_depth = 0.02f,
    .level_cosine = 0.9f,
    .least_layer_rise = 0.25f,
    .buckling_strain = 0.7f,
    .joint_gap = 0.02f,
    .least_load_ratio = 16,
    .wedged_weights = 2,
    .added_energy = 0.25f,
    .force_chain_scale = 8,
    .brief_load_share = 0.6f,
    .resting_margin = 1.2f,
    .typical_stiffness = 1.5f,
    .most_weights = 30,
    .least_gravity = 10,
    .lowering_period = 0.4f,
    .lowering_share = 0.75f,
    .free_lowering_share = 0.3f,
    .heap_bodies = 32,
    .peak_substeps = 16,
    .past_peak_share = 0.7f,
    .substep_turn = 0.2f,
    .free_substep_turn = 0.1f,
    .retried_excess = 2.25f,
    .retried_gap = 1.25f,
    .retried_opening_rate = 20,
    .spring_phase = 0.3f,

    .push_speed = 3,
    .linear_depth = 0.15f,
    .embedded_depth = 0.1f,
    .spring_depth_factor = 1.5f,
    .spring_depth = 5e-4f,
    .support_depth = 0.04f,
    .depenetrated_share = 0.3f,
    .patch_tolerance = 0.005f,
    .new_patch_tolerance = 0.005f,
    .ground_patch_tolerance = 0.2f,
    .swaying_share = 0.002f,
    .clear_gap = 0.02f,
    .least_face_spread = 0.03f,
    .twist_arm = 0.6f,
    .twist_weight = 1.35f,
    .corner_spot = 0.02f,
    .least_followed_turn = 0.001f,
    .most_followed_turn = 1,
    .gyroscopic_turn = 0.1f,
    .needle_ratio = 16,
    .stale_inertia = 0.05f,
    .rolling_precession = 2e-5f,

    .least_bounce_speed = 0.02f,
    .least_bounce_ticks = 2,
    .support_acceleration = 0.5f,
    .least_unpressed_share = 0.25f,
    .even_mass_ratio = 4,
    .least_uneven_impact = 0.2f,
    .least_even_impact = 1.2f,
    .elastic_tolerance = 0.002f,
    .inelastic_tolerance = 0.08f,
    .flat_bounce_tolerance = 2e-5f,
    .flat_tolerance = 0.002f,
    .bounce_spread = 4,
    .lively_restitution = 0.5f,
    .impact_gap = 0.01f,
    .jamming_mass = 4,
    .most_kick = 2,
    .separate_bounces = 4,
    .most_bounces = 32,
    .most_stops = 3,

    .yield_weights = 3,
    .yielding_share = 0.5f,
    .unopposed_load = 1.5f,
    .unopposed_impulse = 1.1f,
    .pushed_weights = 10,
    .jammed_depth = 0.08f,
    .jammed_share = 0.25f,

    .trusted_turn = 0.5f,
    .most_spring_phase = 0.7f,
    .explicit_servo_phase = 0.4f,
    .servo_travel = 2,
    .most_advantage = 1e5f,
    .bearable_weights = 100,

    .least_gap = 1e-5f,
    .shut_gap = 0.01f,
    .open_gap = 0.05f,
    .open_weights = 4,
    .open_gap_rate = 15,
    .gap_speed = 0.5f,
    .most_closing_turn = 0.1f,
    .tree_compliance = 1e-6f,
    .loop_compliance = 3e-4f,
    .bearable_momenta = 10,
    .geometric_stiffness = 1,
    .most_geometric_stiffness = 2.5f,
    .added_inertia = 0.002f,
    .vibration_damping = 0.25f,
    .energy_gain = 0.05f,
    .resting_energy = 0.001f,
    .curvature_tolerance = 3e-4f,
    .free_curvature_tolerance = 3e-6f,

    .iterated_gap_speed = 50,
    .safe_stride = 0.02f,
    .safe_stride_sizes = 0.1f,
    .large_leverage = 0.02f,
    .motor_easing = 0.1f,

    .large_turn = 0.3f,
    .sleep_speed = 0.25f,
    .dangling_sleep_factor = 4,
    .floating_sleep_speed = 1e-5f,
    .calm_speed = 4,
    .fast_travel = 0.4f,
    .deflected_travel = 0.3f,
    .swept_depth = 0.2f,
    .knocked_aside = 0.1f,
    .stopping_gap = 0.04f,
};
