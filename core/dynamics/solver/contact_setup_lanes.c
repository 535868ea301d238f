#include "core/dynamics/solver/contact_bundle.h"

static const float GIVE_SIZES_PER_S = 3, CUSHIONED_GIVE_SIZES_PER_S = 100;
static const float EMBEDDED_SHARE = 0.1f;                       // of its size
static const float UNSOLVED_SHARE = 0.005f;                     // of its size, in a tick
static const float SAG_LEEWAY = 1.5f, SAG_LEEWAY_SHARE = 5e-4f; // of the sag that its load explains; of its size
static const float FIRST_BLOW_TOLERANCE_M_PER_S = 0.005f;
static const float LEAST_BOUNCE_M_PER_S = 0.02f;
static const float TWIST_ARM_SHARE = 0.6f; // pressure spread over a face acts nearer its centre than at its corners

typedef struct {
    w3 arm[TUM_MANIFOLD_POINTS], offset;
    f8 force[TUM_MANIFOLD_POINTS], approach[TUM_MANIFOLD_POINTS], load, count;
    mask8 present[TUM_MANIFOLD_POINTS];
    contact_tails tails; // of a patch
} patch_points;

LANE_INLINE void read_points(contact_bundle *c, patch_points *p, const tum_velocities *first, int points) {
    f8x4 forces = f8_gather(c->ends.items, CONTACT(force));
    p->force[0] = forces.x, p->force[1] = forces.y, p->force[2] = forces.z, p->force[3] = forces.w;
    p->load = F8_ZERO;
    UNROLLED for (int i = 0; i < points; i++) {
        f8x4 point = f8_gather(holders_of(c, &p->tails, i), CONTACT_POINT(i));
        p->present[i] = f8_less(f8_splat((float)i), p->count);
        if (i) point = wquat_select(p->present[i], point, w3_with(p->arm[0], c->first.separation));
        p->arm[i] = w3_of(point);
        p->force[i] = f8_keep(p->present[i], p->force[i]);
        p->load += p->force[i];
        p->approach[i] = -w3_dot(relative_velocity(first, p->arm[i], w3_add(p->arm[i], p->offset)), c->axis[0]);
        point_at(c, i)->separation = point.w;
    }
}

// Where the load was, or for a new contact, where it is heading deepest.
LANE_INLINE w3 center_of_pressure(contact_bundle *c, const patch_points *p, int points, float dt) {
    if (points == 1) return p->arm[0];
    w3 sum = W3_ZERO;
    f8 total = F8_ZERO;
    UNROLLED for (int i = 0; i < points; i++) {
        f8 depth = f8_max(p->approach[i] * dt - point_at(c, i)->separation, F8_ZERO) + 1e-5f;
        f8 weight = f8_select(f8_less(f8_splat(1e-20f), p->load), p->force[i], f8_keep(p->present[i], depth));
        sum = w3_add_scaled(sum, p->arm[i], weight);
        total += weight;
    }
    return w3_scale(sum, f8_inverse_or_zero(total));
}

LANE_INLINE void find_responses(contact_bundle *c, const tum_mobility mobility[2], int freedoms) {
    UNROLLED for (int side = 0; side < 2; side++) {
        w3 angular[FREEDOMS];
        UNROLLED for (int i = 0; i < freedoms; i++) {
            angular[i] = i < 3 ? w3_cross(c->arm[side], c->axis[i]) : c->axis[i - 3];
            w3 spin = wsym_apply(mobility[side].inverse_inertia, angular[i]);
            UNROLLED for (int j = 0; j <= i; j++) K(i, j) =
                side ? K(i, j) + w3_dot(spin, angular[j]) : w3_dot(spin, angular[j]);
        }
    }
    w3 inverse_mass = w3_add(mobility[0].inverse_mass, mobility[1].inverse_mass);
    UNROLLED for (int i = 0; i < 3; i++) {
        w3 velocity = w3_mul(inverse_mass, c->axis[i]);
        UNROLLED for (int j = 0; j <= i; j++) K(i, j) += w3_dot(velocity, c->axis[j]);
    }
}

// 1 / k, or 0 where locks leave a row all but unable to move anything.
LANE_INLINE f8 mass_from(f8 k, f8 scale) { return f8_keep(f8_less(1e-6f * scale, k), f8_inverse_or_zero(k)); }

LANE_INLINE void weigh_points(contact_bundle *c, const tum_mobility mobility[2], f8 count, float leak, int points,
                              bool patch) {
    f8 scale = w3_largest(w3_add(mobility[0].inverse_mass, mobility[1].inverse_mass));
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        f8 k = K(NORMAL, NORMAL);
        if (patch) {
            patch_point *point = in_patch(c, i);
            f8 lever_1 = point->lever[0], lever_2 = point->lever[1];
            point->response[0] = k + lever_1 * K(NORMAL, TILT_1) + lever_2 * K(NORMAL, TILT_2);
            point->response[1] = K(TILT_1, NORMAL) + lever_1 * K(TILT_1, TILT_1) + lever_2 * K(TILT_1, TILT_2);
            point->response[2] = K(TILT_2, NORMAL) + lever_1 * K(TILT_2, TILT_1) + lever_2 * K(TILT_2, TILT_2);
            k = point->response[0] + lever_1 * point->response[1] + lever_2 * point->response[2];
        }
        // Points close together act as one, and must not add up to a stiffer one than is stable.
        row->compliance = leak * (patch ? f8_max(k, count * K(NORMAL, NORMAL)) : k);
        row->mass = f8_keep(f8_less(f8_splat((float)i), count), mass_from(k, scale));
        row->soft_mass = f8_keep(f8_positive(row->mass), f8_inverse_or_zero(k + row->compliance));
    }
}

LANE_INLINE void weigh_friction(contact_bundle *c, bool patch) {
    // Scaled by the larger entry, so that the determinant can't underflow. A lock can make it singular, hence the
    // floor.
    f8 largest = f8_max(K(1, 1), K(2, 2)), unit = mass_from(largest, K(NORMAL, NORMAL));
    f8 k11 = K(1, 1) * unit + 1e-4f, k22 = K(2, 2) * unit + 1e-4f, k12 = K(1, 2) * unit,
       inverse = unit / (k11 * k22 - k12 * k12);
    c->grip_mass[0] = k22 * inverse, c->grip_mass[1] = -k12 * inverse, c->grip_mass[2] = k11 * inverse;
    c->slide_mass = unit / (1 + f8_abs(k12));
    if (!patch) return;
    c->twist_mass = mass_from(K(TWIST, TWIST), K(TILT_1, TILT_1) + K(TILT_2, TILT_2));
    if (c->rolling)
        c->roll_mass =
            mass_from(f8_max(K(TILT_1, TILT_1), K(TILT_2, TILT_2)) + f8_abs(K(TILT_1, TILT_2)), K(TWIST, TWIST));
}

// All that follows from the bodies' masses and inertias. `count` is of each contact's points.
LANE_INLINE void weigh(contact_bundle *c, const tum_mobility mobility[2], f8 count, float leak, int points,
                       bool patch) {
    find_responses(c, mobility, patch ? FREEDOMS : 3);
    weigh_points(c, mobility, count, leak, points, patch);
    weigh_friction(c, patch);
}

LANE_INLINE void prepare_points(contact_bundle *c, const patch_points *p, const tum_pace *pace, int points,
                                bool patch) {
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        row->impulse = p->force[i] * pace->h;
        row->earlier = -row->impulse; // the first substep adds it back

        if (!patch) continue;
        w3 from_center = w3_sub(p->arm[i], c->arm[0]);
        f8 lever_1 = w3_dot(from_center, c->axis[2]), lever_2 = -w3_dot(from_center, c->axis[1]);
        in_patch(c, i)->lever[0] = lever_1, in_patch(c, i)->lever[1] = lever_2;
        in_patch(c, i)->spread = TWIST_ARM_SHARE * f8_sqrt(lever_1 * lever_1 + lever_2 * lever_2);
    }
}

// The speed of impact counts what is gained while the gap closes, so a bounce keeps its energy exactly.
LANE_INLINE bool prepare_bounces(contact_bundle *c, const patch_points *p, f8 restitution, const tum_pace *pace,
                                 int points) {
    mask8 able = f8_positive(restitution) & ~f8_positive(p->load);
    if (!mask8_bits(able)) return false;
    f8 closing = w3_dot(w3_sub(w3_of(f8_gather(c->ends.records[1], RECORD(acceleration))),
                               w3_of(f8_gather(c->ends.records[0], RECORD(acceleration)))),
                        c->axis[0]);
    f8 least =
        f8_max(f8_splat(LEAST_BOUNCE_M_PER_S), 2 * pace->dt * f8_abs(w3_dot(w3_splat(pace->gravity), c->axis[0])));
    uint32_t any = 0;
    f8 speeds[TUM_MANIFOLD_POINTS] = {0};
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        f8 approach = f8_max(p->approach[i], F8_ZERO);
        f8 speed = f8_sqrt(f8_max(approach * approach + 2 * closing * f8_max(row->separation, F8_ZERO), F8_ZERO));
        mask8 bounces = able & p->present[i] & f8_less(least, speed);
        speeds[i] = f8_keep(bounces, restitution * speed);
        any |= mask8_bits(bounces);
    }
    if (any) f8_scatter(c->ends.items, CONTACT(force), (f8x4){speeds[0], speeds[1], speeds[2], speeds[3]});
    return any;
}

LANE_INLINE void prepare_friction(contact_bundle *c, const patch_points *p, const tum_pace *pace, bool patch) {
    f8x4 grip = f8_gather(c->ends.items, CONTACT(grip));
    w3 drift = w3_of(f8_gather(c->ends.items, CONTACT(drift)));
    UNROLLED for (int i = 0; i < 2; i++) {
        c->grip[i] = w3_dot(w3_of(grip), c->axis[1 + i]) * pace->h;
        c->anchor[i] = -w3_dot(drift, c->axis[1 + i]);
    }
    if (!patch) return;
    c->twist = grip.w * pace->h;
    c->roll_arm = f8_gather(c->ends.items, CONTACT(rolling_arm)).x;
    c->roll[0] = c->roll[1] = F8_ZERO;
    c->rolling = mask8_bits(f8_positive(c->roll_arm));
    if (!c->rolling) return;
    w3 rolling = w3_keep(f8_positive(c->roll_arm), w3_of(f8_gather(p->tails.items, CONTACT(rolling))));
    UNROLLED for (int i = 0; i < 2; i++) c->roll[i] = w3_dot(rolling, c->axis[1 + i]) * pace->h;
}

// Two bodies that turn as one, like a box on a turntable, go round a curve that fixed arms would miss.
LANE_INLINE void prepare_curve(contact_bundle *c, const tum_velocities *first, w3 offset, float dt) {
    w3 spin = w3_of(first->angular[1]), orbit = w3_cross(spin, offset);
    f8 spin2 = w3_length2(spin);
    mask8 together = f8_less(w3_length2(w3_sub(w3_of(first->angular[0]), spin)), 0.06f * spin2) &
                     f8_less(spin2 * (dt * dt), f8_splat(0.25f)) & f8_less(f8_splat(1e-4f), spin2);
    if (mask8_bits(together))
        together &= f8_less(w3_length2(relative_velocity(first, c->arm[0], c->arm[1])), 0.06f * w3_length2(orbit));
    c->curved = mask8_bits(together);
    if (!c->curved) return;
    w3 curve = w3_cross(orbit, spin);
    curve = w3_keep(together,
                    w3_add(curve, w3_times(w3_cross(spin, curve), dt / 3))); // as it is a third of the way through
    UNROLLED for (int i = 0; i < 3; i++) c->curve[i] = w3_dot(curve, c->axis[i]);
}

// A spring that pushed out of a deep overlap would throw the bodies apart. So it is shown only the sag that its load
// explains, and the rest is mended by moving them, in a pass of its own.
LANE_INLINE void set_overlaps_aside(contact_bundle *c, f8 size, mask8 movable, const tum_pace *pace, int points) {
    f8 sag = F8_ZERO, any = F8_ZERO;
    UNROLLED for (int i = 0; i < points; i++) sag = f8_max(sag, point_at(c, i)->compliance * point_at(c, i)->impulse);
    f8 deepest = sag * (-SAG_LEEWAY / pace->bias_rate) - SAG_LEEWAY_SHARE * size;
    UNROLLED for (int i = 0; i < points; i++) {
        point_row *row = point_at(c, i);
        any = f8_max(any, deepest - row->separation);
        row->separation = f8_max(row->separation, deepest);
    }
    c->overlapping = mask8_bits(f8_positive(any));
    FOR_EACH_LANE(lane, mask8_bits(f8_less(EMBEDDED_SHARE * size, any) & ~movable) & ~c->ends.outsiders[0])
    ((tum_record *)c->ends.records[0][lane])->embedded = 1;
}

LANE_INLINE void warm_start(contact_bundle *c, tum_velocities *v, int points, bool patch) {
    f8 impulses[FREEDOMS] = {F8_ZERO, c->grip[0], c->grip[1]};
    if (patch) impulses[TWIST] = c->twist, impulses[TILT_1] = c->roll[0], impulses[TILT_2] = c->roll[1];
    UNROLLED for (int i = 0; i < points; i++) {
        f8 impulse = point_at(c, i)->impulse;
        impulses[NORMAL] += impulse;
        if (patch)
            impulses[TILT_1] += in_patch(c, i)->lever[0] * impulse,
                impulses[TILT_2] += in_patch(c, i)->lever[1] * impulse;
    }
    apply_impulses(c, v, impulses, patch);
}

LANE_INLINE uint32_t prepare(contact_bundle *c, const tum_pace *pace, int points, bool patch) {
    f8x4 normal = f8_gather(c->ends.items, CONTACT(normal)), offset = f8_gather(c->ends.items, CONTACT(offset));
    f8x4 sizes = f8_gather(c->ends.items, CONTACT(impulse));
    c->axis[0] = w3_of(normal);
    c->axis[1] = w3_perpendicular(c->axis[0]);
    c->axis[2] = w3_cross(c->axis[0], c->axis[1]);
    c->friction = normal.w;
    c->most_give = (pace->cushioned ? CUSHIONED_GIVE_SIZES_PER_S : GIVE_SIZES_PER_S) * sizes.y;
    c->rolling = false;

    tum_velocities first = gather_motion(&c->ends, RECORD(first_velocity), RECORD(first_spin));
    patch_points p;
    p.offset = w3_of(offset), p.count = sizes.w;
    find_tails(c, &p.tails, patch);
    read_points(c, &p, &first, points);
    if (patch)
        c->tolerance = f8_select(f8_positive(p.load), sizes.y * (UNSOLVED_SHARE / pace->dt),
                                 f8_splat(FIRST_BLOW_TOLERANCE_M_PER_S));
    c->arm[0] = center_of_pressure(c, &p, points, pace->dt);
    c->arm[1] = w3_add(c->arm[0], p.offset);
    tum_velocities v = gather_velocities(&c->ends);
    tum_mobility mobility[2];
    gather_mobilities(&c->ends, &v, mobility);
    c->ends.round = are_round(mobility);
    prepare_points(c, &p, pace, points, patch);
    prepare_friction(c, &p, pace, patch);
    weigh(c, mobility, p.count, pace->leak, points, patch);
    prepare_curve(c, &first, p.offset, pace->dt);
    warm_start(c, &v, points, patch);
    c->overlapping = false;
    if (!pace->articulated) set_overlaps_aside(c, sizes.y, is_movable(&mobility[1]), pace, points);
    c->bouncing = prepare_bounces(c, &p, offset.w, pace, points);
    return (c->bouncing ? TUM_BOUNCES : 0) | (c->overlapping ? TUM_OVERLAPS : 0);
}

uint32_t TUM_LANES(tum_prepare_contacts)(contact_bundle *c, const tum_pace *pace) {
    return FOR_KIND_OF(c, prepare, c, pace);
}

void TUM_LANES(tum_reweigh_contacts)(contact_bundle *c, const tum_pace *pace) {
    tum_velocities v = gather_velocities(&c->ends);
    tum_mobility mobility[2];
    gather_mobilities(&c->ends, &v, mobility);
    FOR_KIND_OF(c, weigh, c, mobility, f8_gather(c->ends.items, CONTACT(impulse)).w, pace->leak);
}
