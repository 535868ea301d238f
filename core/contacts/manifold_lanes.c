// What manifolds.c does for one pair, for eight pairs of convex bodies.
#include "core/base/limits.h"
#include "core/collision/collider_bundle.h"
#include "core/contacts/manifold_bundle.h"
#include "core/contacts/neighbours.h"

// ---- From bodies to colliders

// One side of each pair. Its collider is relative to the first body's centre.
typedef struct {
    void *bodies[LANES], *props[LANES];
    tum_collider_bundle collider;
    wf radius, margin;
    wf motion; // as motion_in_this_step
} body_bundle;

// All but the collider's shape and pose.
LANE_INLINE void load_motion(body_bundle *side) {
    _Static_assert(offsetof(tum_body_properties, turn_radius) == offsetof(tum_body_properties, radius) + 4 &&
                       offsetof(tum_body_properties, margin) == offsetof(tum_body_properties, radius) + 12,
                   "they are gathered together");
    wf4 sizes = wf_gather(side->props, offsetof(tum_body_properties, radius));
    side->radius = sizes.x;
    side->margin = sizes.w;
    w3 travel = w3_of(wf_gather(side->bodies, offsetof(tum_body, travel)));
    w3 turn = w3_of(wf_gather(side->bodies, offsetof(tum_body, turn)));
    side->collider.travel = travel;
    side->collider.turn = turn;
    wf predicted = w3_length(travel) + wf_min(w3_length(turn), wf_splat(2)) * sizes.y;
    side->motion = wf_max(wf_gather(side->bodies, offsetof(tum_body, motion_bound)).x, predicted);
}

static void load_bodies(const tum_pair_store *pairs, tum_pair *const bundle[LANES], body_bundle sides[2]) {
    void *apart[LANES];
    f4 rows[LANES];
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        assert(bundle[lane]->alive && !bundle[lane]->sensor && bundle[lane]->contact_count <= 1);
        tum_body *a = tum_pair_body(pairs, bundle[lane], 0);
        tum_body *b = tum_pair_body(pairs, bundle[lane], 1);
        v3 relative = dv3_relative(b->center, a->center);
        rows[lane] = (f4){relative.x, relative.y, relative.z, relative.z};
        apart[lane] = &rows[lane];
        sides[0].bodies[lane] = a;
        sides[1].bodies[lane] = b;
        sides[0].props[lane] = (void *)a->props;
        sides[1].props[lane] = (void *)b->props;
    }
    sides[0].collider.center = W3_ZERO;
    sides[1].collider.center = w3_of(wf_gather(apart, 0));
    for (int side = 0; side < 2; side++) load_motion(&sides[side]);
}

// As tum_collider_with.
static void place_shapes(body_bundle *side) {
    tum_collider_bundle *collider = &side->collider;
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        collider->shapes[lane] = ((const tum_body_properties *)side->props[lane])->shape;
    }
    wquat principal = wf_gather(side->props, offsetof(tum_body_properties, principal));
    w3 offset = w3_of(wf_gather(side->props, offsetof(tum_body_properties, center)));
    collider->rotation = wquat_mul(wf_gather(side->bodies, offsetof(tum_body, rotation)), wquat_conjugate(principal));
    collider->position = w3_sub(collider->center, wquat_rotate(collider->rotation, offset));
}

// For a pair with no contacts.
LANE_INLINE wf slack_from(wf clearance, const body_bundle sides[2]) {
    wf gap = clearance - 2 * sides[0].margin - (sides[0].motion + sides[1].motion);
    return wf_clamp(gap, wf_splat(-1), wf_splat(TUM_MAX_CENTER));
}

uint32_t TUM_LANES(tum_cull_pair_bundle)(const tum_pair_store *pairs, tum_pair *const bundle[LANES]) {
    body_bundle sides[2];
    load_bodies(pairs, bundle, sides);
    wf clearance = w3_length(sides[1].collider.center) * 0.999999f - (sides[0].radius + sides[1].radius);
    wf travel = w3_length(w3_sub(sides[0].collider.travel, sides[1].collider.travel));
    wf slack = slack_from(clearance, sides);
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) bundle[lane]->slack = slack[lane];
    return wmask_bits(wf_at_most(clearance, 2 * sides[0].margin + travel));
}

// ---- From manifolds to contacts

LANE_INLINE size_t point_offset(int k) { return offsetof(tum_contact, points) + (size_t)k * sizeof(f4); }
LANE_INLINE wmask has_point(wf count, int k) { return wf_less(wf_splat((float)k), count); }

// As warm_start.
typedef struct {
    wmask is_carried;
    wf4 friction; // the force, and the twisting torque
    w3 slip;
    wf force[TUM_MANIFOLD_POINTS];
} warm_start;

// As carry_forces_over. `full` is `old`, but for a stand-in where that is compact.
LANE_INLINE void carry_forces_over(void *const old[LANES], void *const full[LANES], const tum_manifold_bundle *found,
                                   warm_start *start) {
    wf cosine = w3_dot(w3_of(wf_gather(old, offsetof(tum_contact, normal))), found->normal);
    start->is_carried = wf_at_most(wf_splat(TUM_SAME_NORMAL), cosine);
    wf4 friction = wf_gather(old, offsetof(tum_contact, friction_force));
    start->friction = w3_with(w3_keep(start->is_carried, w3_of(friction)), wf_keep(start->is_carried, friction.w));
    start->slip = w3_keep(start->is_carried, w3_of(wf_gather(old, offsetof(tum_contact, slip))));

    wf4 forces = wf_gather(old, offsetof(tum_contact, force));
    const wf old_force[TUM_MANIFOLD_POINTS] = {forces.x, forces.y, forces.z, forces.w};
    wf old_count = wf_gather(old, offsetof(tum_contact, point_count)).x;
    UNROLLED for (int k = 0; k < TUM_MANIFOLD_POINTS; k++) start->force[k] = WF_ZERO;
    for (int i = 0; i < TUM_MANIFOLD_POINTS && wmask_bits(has_point(old_count, i)); i++) {
        wf force = wf_keep(start->is_carried & has_point(old_count, i) & wf_positive(old_force[i]), old_force[i]);
        w3 arm = w3_of(wf_gather(i ? full : old, point_offset(i)));
        wf least = w3_length2(w3_sub(w3_of(found->points[0]), arm));
        wmask is_nearer[TUM_MANIFOLD_POINTS]; // than all the points before it
        UNROLLED for (int k = 1; k < TUM_MANIFOLD_POINTS; k++) {
            wf distance2 = w3_length2(w3_sub(w3_of(found->points[k]), arm));
            is_nearer[k] = has_point(found->count, k) & wf_less(distance2, least);
            least = wf_select(is_nearer[k], distance2, least);
        }
        UNROLLED for (int k = TUM_MANIFOLD_POINTS - 1; k > 0; k--) {
            start->force[k] += wf_keep(is_nearer[k], force);
            force = wf_keep(~is_nearer[k], force);
        }
        start->force[0] += force;
    }
}

static void keep_center_of_pressure(const tum_contact *old, const tum_manifold_bundle *found, uint32_t lane,
                                    warm_start *start) {
    tum_manifold manifold = {.normal = w3_lane(&found->normal, lane), .count = (uint32_t)found->count[lane]};
    float forces[TUM_MANIFOLD_POINTS];
    UNROLLED for (int k = 0; k < TUM_MANIFOLD_POINTS; k++) {
        manifold.points[k].arm = (v3){found->points[k].x[lane], found->points[k].y[lane], found->points[k].z[lane]};
        forces[k] = start->force[k][lane];
    }
    tum_keep_center_of_pressure(old, &manifold, forces);
    UNROLLED for (int k = 0; k < TUM_MANIFOLD_POINTS; k++) start->force[k][lane] = forces[k];
}

// Gives the pair one contact of the right size, and sets its rolling torque.
LANE_INLINE tum_contact *renew_contact(const tum_pair_store *pairs, tum_pair *pair, bool is_compact, bool is_carried,
                                       uint32_t worker) {
    tum_contact *old = pair->contacts;
    if (!old || old->is_compact != is_compact) {
        tum_free_contacts(pairs->contact_pool, old, worker);
        pair->contacts = tum_allocate_contact(pairs->contact_pool, is_compact, worker);
        pair->contact_count = 1;
        is_carried = false;
    }
    if (!is_carried && !is_compact) {
        pair->contacts->rolling_torque = v3_splat(0);
        pair->contacts->twist_slip = 0;
    }
    return pair->contacts;
}

static void store_contacts(const tum_pair_store *pairs, tum_pair *const bundle[LANES], const tum_manifold_bundle *found,
                           uint32_t lanes, uint32_t worker) {
    static const tum_contact NO_CONTACT;
    void *old[LANES], *full[LANES];
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        const tum_contact *contact = bundle[lane]->contacts ? bundle[lane]->contacts : &NO_CONTACT;
        old[lane] = (void *)contact;
        full[lane] = (void *)(contact->is_compact ? &NO_CONTACT : contact);
    }
    warm_start start;
    carry_forces_over(old, full, found, &start);
    wf old_count = wf_gather(old, offsetof(tum_contact, point_count)).x;
    uint32_t faces = lanes & wmask_bits(start.is_carried & has_point(wf_min(old_count, found->count), 2));
    FOR_EACH_LANE(lane, faces) { keep_center_of_pressure(old[lane], found, lane, &start); }

    tum_contact unused;
    void *contacts[LANES];
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        contacts[lane] = &unused;
        full[lane] = &unused;
    }
    FOR_EACH_LANE(lane, lanes) {
        const tum_body_properties *a = tum_pair_body(pairs, bundle[lane], 0)->props;
        const tum_body_properties *b = tum_pair_body(pairs, bundle[lane], 1)->props;
        bool is_compact = tum_may_be_compact((uint32_t)found->count[lane], a, b);
        tum_contact *contact = renew_contact(pairs, bundle[lane], is_compact, start.is_carried[lane], worker);
        tum_mix_materials(contact, a, b);
        contact->point_count = found->count[lane];
        contact->impulse = 0;
        contact->normal = w3_lane(&found->normal, lane);
        contact->offset = w3_lane(&found->offset, lane);
        contacts[lane] = contact;
        full[lane] = is_compact ? &unused : contact;
    }
    wf_scatter(contacts, offsetof(tum_contact, friction_force), start.friction);
    wf_scatter(contacts, offsetof(tum_contact, slip), w3_with(start.slip, WF_ZERO)); // and no cache error
    wf_scatter(contacts, offsetof(tum_contact, force),
               (wf4){start.force[0], start.force[1], start.force[2], start.force[3]});
    for (int k = 0; k < TUM_MANIFOLD_POINTS; k++) wf_scatter(k ? full : contacts, point_offset(k), found->points[k]);
}

// As is_sound.
LANE_INLINE wmask is_sound(const tum_manifold_bundle *found) {
    wf magnitude = w3_sum(w3_abs(found->offset));
    UNROLLED for (int k = 0; k < TUM_MANIFOLD_POINTS; k++) {
        magnitude += w3_sum(w3_abs(w3_of(found->points[k]))) + wf_abs(found->points[k].w);
    }
    return wf_less(magnitude, wf_splat(TUM_MAX_LOAD)) & wf_less(wf_abs(w3_length2(found->normal) - 1), wf_splat(0.01f));
}

tum_lanes_left TUM_LANES(tum_update_manifold_bundle)(const tum_pair_store *pairs, tum_pair *const bundle[LANES],
                                                     uint32_t lanes, bool may_advance, uint32_t worker) {
    body_bundle sides[2];
    load_bodies(pairs, bundle, sides);
    place_shapes(&sides[0]);
    place_shapes(&sides[1]);
    tum_pair_hint *hints[LANES];
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) hints[lane] = &bundle[lane]->hint;
    wf margin = 2 * sides[0].margin;
    tum_manifold_bundle found;
    TUM_LANES(tum_collide_bundle)(&sides[0].collider, &sides[1].collider, &margin, hints, lanes, may_advance, &found);

    uint32_t with_points = wmask_bits(wf_positive(found.count));
    if (with_points) found.unsupported |= with_points & ~wmask_bits(is_sound(&found));
    uint32_t with_scenery = 0;
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) with_scenery |= (uint32_t)bundle[lane]->with_scenery << lane;
    FOR_EACH_LANE(lane, found.near_seam & with_scenery) {
        found.unsupported |= (uint32_t)tum_may_meet_seam(pairs, bundle[lane], margin[lane]) << lane;
    }
    lanes &= ~(found.unsupported | found.crossing);
    if (lanes & with_points) store_contacts(pairs, bundle, &found, lanes & with_points, worker);

    wf allowed = wf_select(wmask_from_bits(found.swept), wf_splat(-1), TUM_CACHE_ERROR_ALLOWED * margin);
    wf slack = wf_select(wf_positive(found.count), allowed, slack_from(found.clearance, sides));
    FOR_EACH_LANE(lane, lanes) { bundle[lane]->slack = slack[lane]; }
    FOR_EACH_LANE(lane, lanes & ~with_points) { tum_drop_contacts(pairs, bundle[lane], worker); }
    return (tum_lanes_left){.unsupported = found.unsupported, .crossing = found.crossing & ~found.unsupported};
}
