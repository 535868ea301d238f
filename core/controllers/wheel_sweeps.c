// Finds the ground under each wheel, with every body where its present velocity will have taken it by the tick's end.
// Looking ahead lets the suspension meet a landing or a kerb in the tick that it happens, at any speed.
#include "core/bodies/motion.h"
#include "core/bodies/surface.h"
#include "core/collision/wheel_cast.h"
#include "core/controllers/vehicle.h"
#include "core/controllers/vehicle_tuning.h"

// A body through the tick. Positions are from the chassis's centre of mass as the tick ends.
typedef struct {
    v3 start, end;               // of its centre of mass
    quat start_frame, end_frame; // the rotations of its own frame
} predicted_path;

typedef struct {
    const tum_pair_store *pairs;
    tum_vehicle *vehicle;
    const tum_body_properties *props;
    dv3 origin;
    predicted_path chassis;
    tum_wheel_probe probes[TUM_MAX_WHEELS];  // for ground that stands still
    aabb bounds[TUM_MAX_WHEELS];             // in the world: all that each passes in the tick
    tum_wheel_contact edges[TUM_MAX_WHEELS]; // the highest for each; until the end, its own `contact` is a face
    float hidden_leans[TUM_MAX_WHEELS];      // of those edges
} wheel_search;

static predicted_path predict(const tum_body_store *bodies, const tum_body *body, dv3 origin) {
    tum_rigid_state now = tum_rigid_state_of(bodies, body);
    predicted_path path = {.start = dv3_relative(now.center, origin),
                           .start_frame = tum_frame_rotation(body->props, now.rotation)};
    float dt = bodies->tick->dt;
    path.end = v3_add_scaled(path.start, now.velocity, dt);
    path.end_frame = path.start_frame;
    if (!v3_is_zero(now.momentum))
        path.end_frame =
            quat_mul(tum_quat_from_rotation_vector(v3_scale(tum_spin_of(body->props, &now), dt)), path.start_frame);
    return path;
}

// `shift` is how far the wheel goes in the tick, relative to the ground. What it falls past is still its ground, and it
// looks as far again below, so that its stop has a tick's warning.
static void allow_for_motion(tum_wheel_probe *probe, const tum_wheel_def *def, v3 shift, float free_fall) {
    shift = m3_apply_transposed(probe->axes, shift);
    float fall = f_max(-shift.y, 0);
    probe->lowest = -def->travel / 2 - fall - free_fall;
    probe->highest_ground = def->travel / 2 + fall;
    probe->highest_ramp = probe->highest_ground + fabsf(shift.z);
    probe->came_from = v3_sub((v3){0, def->travel / 2, 0}, shift);
}

static float free_fall_in_tick(const wheel_search *search) {
    const tum_tick *tick = search->pairs->bodies->tick;
    return v3_length(tick->settings.gravity) * fabsf(search->props->def.gravity_scale) * tick->dt * tick->dt;
}

static v3 start_of_wheel(const wheel_search *search, const tum_wheel_def *def) {
    return v3_add(search->chassis.start,
                  quat_rotate(search->chassis.start_frame, v3_sub(def->position, search->props->center)));
}

// Gives bounds on all of them.
static aabb place_probes(wheel_search *search) {
    m3 axes = m3_from_quat(search->chassis.end_frame);
    float free_fall = free_fall_in_tick(search);
    aabb all = AABB_EMPTY;
    for (uint32_t i = 0; i < search->vehicle->wheel_count; i++) {
        const tum_wheel_def *def = &search->props->def.vehicle->wheels[i];
        tum_wheel *wheel = &search->vehicle->wheels[i];
        wheel->contact =
            (tum_wheel_contact){.body = TUM_NONE, .axle = tum_steered_axle(wheel, def, search->vehicle->steering)};
        search->edges[i] = wheel->contact;
        search->hidden_leans[i] = 0;
        v3 axle = m3_apply(axes, wheel->contact.axle);
        tum_wheel_probe *probe = &search->probes[i];
        *probe = (tum_wheel_probe){.center = m3_apply(axes, v3_sub(def->position, search->props->center)),
                                   .axes = {axle, axes.y, v3_cross(axle, axes.y)},
                                   .radius = def->radius,
                                   .half_width = def->width / 2};
        v3 shift = v3_sub(probe->center, start_of_wheel(search, def));
        allow_for_motion(probe, def, shift, free_fall);

        // A platform that moves along with it is still filed under where it is now.
        aabb at_end = tum_wheel_probe_bounds(probe);
        aabb swept = aabb_union(at_end, (aabb){v3_sub(at_end.low, shift), v3_sub(at_end.high, shift)});
        search->bounds[i] = tum_aabb_in_world(search->origin, aabb_grow(swept, TUM_AABB_TOLERANCE));
        all = aabb_union(all, search->bounds[i]);
    }
    return all;
}

// The trees' order is an accident, so a tie goes by id.
static bool is_higher(const wheel_search *search, const tum_wheel_contact *best, float compression, tum_id id) {
    if (best->body == TUM_NONE || compression > best->compression) return true;
    return compression == best->compression && id < tum_body_at(search->pairs->bodies, best->body)->id;
}

static void keep_hit(wheel_search *search, uint32_t number, int kind, uint32_t index, pose frame,
                     const tum_wheel_hit *hit) {
    const tum_body *ground = tum_body_at(search->pairs->bodies, index);
    const tum_wheel_def *def = &search->props->def.vehicle->wheels[number];
    tum_wheel_contact *contact =
        kind == TUM_ON_EDGE ? &search->edges[number] : &search->vehicle->wheels[number].contact;
    float compression = hit->height + def->travel / 2;
    if (!is_higher(search, contact, compression, ground->id)) return;
    contact->body = index;
    contact->compression = compression;
    contact->normal = hit->normal;
    contact->is_on_edge = kind == TUM_ON_EDGE;
    if (contact->is_on_edge) search->hidden_leans[number] = hit->hidden_lean;
    tum_surface_point surface = {.friction = ground->props->friction};
    if (tum_has_surface_detail(ground->props)) surface = tum_surface_at(ground->props, frame, hit->point, hit->normal);
    contact->friction = tum_mix_friction(def->friction, surface.friction);
    contact->surface_velocity = surface.velocity;

    // A rigid rim touches with one side or the other, and changes over at the least lean. A tyre bears in its middle.
    v3 normal = quat_unrotate(search->chassis.end_frame, hit->normal);
    v3 radial = v3_normalize_or(v3_add_scaled(normal, contact->axle, -v3_dot(normal, contact->axle)), (v3){0, 1, 0});
    contact->arm = v3_add_scaled(v3_sub(def->position, search->props->center), radial, -def->radius);
    contact->arm.y += f_clamp(hit->height, -def->travel / 2, def->travel / 2);
}

static bool sweep_against(void *context, uint32_t index) {
    wheel_search *search = context;
    const tum_pair_store *pairs = search->pairs;
    const tum_body *ground = tum_body_at(pairs->bodies, index);
    if (index == search->vehicle->body || ground->props->sensor || ground->props->def.motion == TUM_CHARACTER ||
        !tum_may_pair(pairs->joints, search->vehicle->body, index))
        return true;

    predicted_path path = predict(pairs->bodies, ground, search->origin);
    tum_collider collider = {.shape = ground->props->shape,
                             .pose = {.position = v3_sub(path.end, quat_rotate(path.end_frame, ground->props->center)),
                                      .rotation = path.end_frame},
                             .solid = ground->props->dynamic};
    for (uint32_t i = 0; i < search->vehicle->wheel_count; i++) {
        if (!aabb_overlap(search->bounds[i], tum_fat_aabb(pairs->broad, index))) continue;
        tum_wheel_probe probe = search->probes[i];
        if (tum_is_awake(ground)) {
            const tum_wheel_def *def = &search->props->def.vehicle->wheels[i];
            v3 on_ground = quat_unrotate(path.start_frame, v3_sub(start_of_wheel(search, def), path.start));
            v3 carried_to = v3_add(path.end, quat_rotate(path.end_frame, on_ground));
            allow_for_motion(&probe, def, v3_sub(probe.center, carried_to), free_fall_in_tick(search));
        }
        tum_wheel_hit hits[TUM_WHEEL_HIT_KINDS];
        uint32_t found = tum_cast_wheel(&collider, &probe, hits);
        for (int kind = 0; kind < TUM_WHEEL_HIT_KINDS; kind++)
            if (found >> kind & 1) keep_hit(search, i, kind, index, collider.pose, &hits[kind]);
    }
    return true;
}

// A tyre that meets a kerb is dented by it, and moves its load over by degrees. If the edge took it all at once, a
// vehicle that is parked against one would be thrown back from it again and again. With x as the dent's share of the
// most, the wheel rises by x^2 (2 - x) of that, which joins the face's slope smoothly to the edge's.
static void rise_onto_edge(tum_wheel_contact *face, const tum_wheel_contact *edge, v3 up, float most) {
    if (edge->body == TUM_NONE) return;
    float x = face->body == TUM_NONE ? 1 : (edge->compression - face->compression) / most;
    if (x >= 1) *face = *edge;
    if (x >= 1 || x <= 0) return;
    float share = x * (4 - 3 * x); // of the edge's slope: the rise's derivative
    v3 face_slope = v3_scale(face->normal, 1 / f_max(v3_dot(face->normal, up), TUM_LEAST_WHEEL_UP));
    v3 edge_slope = v3_scale(edge->normal, 1 / f_max(v3_dot(edge->normal, up), TUM_LEAST_WHEEL_UP));
    face->normal = v3_normalize_or(v3_lerp(face_slope, edge_slope, share), up);
    face->compression += most * x * x * (2 - x);
    face->arm = v3_lerp(face->arm, edge->arm, f_min(share, 1));
    face->is_on_edge = true;
}

void tum_sweep_wheels(const tum_pair_store *pairs, tum_vehicle *vehicle) {
    const tum_body *body = tum_body_at(pairs->bodies, vehicle->body);
    tum_rigid_state now = tum_rigid_state_of(pairs->bodies, body);
    wheel_search search; // set field by field, as clearing the whole is slow
    search.pairs = pairs;
    search.vehicle = vehicle;
    search.props = body->props;
    search.origin = dv3_offset(now.center, v3_scale(now.velocity, pairs->bodies->tick->dt));
    search.chassis = predict(pairs->bodies, body, search.origin);
    aabb around = place_probes(&search);
    tum_filter filter = tum_partner_filter(body->props, TUM_SCENERY_KINDS | TUM_DYNAMIC_KIND);
    for (int tree = 0; tree < TUM_TREES; tree++)
        tum_tree_query_filtered(&pairs->broad->trees[tree], around, &filter, sweep_against, &search);
    float steady_dent = VEHICLE_TUNING.dent_falls * free_fall_in_tick(&search);
    for (uint32_t i = 0; i < vehicle->wheel_count; i++) {
        const tum_wheel_probe *probe = &search.probes[i];
        // An edge that runs nearly along the tread lifts the wheel far for a small move sideways.
        float dent = f_max(steady_dent, VEHICLE_TUNING.least_dent * probe->radius) * (1 + 2 * search.hidden_leans[i]);
        dent = f_min(dent, VEHICLE_TUNING.most_dent * probe->radius);
        rise_onto_edge(&vehicle->wheels[i].contact, &search.edges[i], probe->axes.y, dent);
    }
}
