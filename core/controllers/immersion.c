// The body's triangles are cut by each convex piece of each fluid in turn, in the body's own frame.
#include "core/controllers/immersion.h"

#include "core/bodies/motion.h"
#include "core/cooking/displacement.h"

enum { MOST_REGIONS = 256 }; // convex pieces of fluid that are tried on one body

// A body a little later.
typedef struct {
    dv3 center;
    quat frame;
    v3 velocity, spin;
} moment;

typedef struct {
    tum_immersion_scratch *scratch;
    const tum_shape *shape;
    const tum_displacement *solid;
    dv3 origin; // of the triangles, in the world
    quat frame; // likewise
    v3 up;      // in that frame; or zero
    uint32_t regions_left;

    const v3 *corners; // of what no fluid has taken yet
    uint32_t count;
    bool has_more;      // some fluid or piece is still to come
    bool must_subtract; // the clipper holds a part that has been taken, and is still in `corners`

    double volume, mass, drag_mass, surface;
    dv3 first_moment, flow_mass;
    aabb bounds; // of the wet part
} measurement;

static moment moment_of(const tum_body_store *bodies, const tum_body *body, float ahead) {
    tum_rigid_state now = tum_rigid_state_of(bodies, body);
    v3 spin = tum_spin_of(body->props, &now);
    quat rotation = quat_mul(tum_quat_from_rotation_vector(v3_scale(spin, ahead)), now.rotation);
    return (moment){.center = dv3_offset(now.center, v3_scale(now.velocity, ahead)),
                    .frame = tum_frame_rotation(body->props, rotation),
                    .velocity = now.velocity,
                    .spin = spin};
}

// A round shape's facets are turned to be symmetric about the vertical, so that they give it no torque of their own.
static quat facet_frame(const tum_shape *shape, quat frame, v3 up) {
    if (shape->type == TUM_SPHERE) return QUAT_IDENTITY;
    if (shape->type != TUM_CAPSULE && shape->type != TUM_CYLINDER) return frame;
    v3 local = quat_unrotate(frame, up);
    return quat_mul(frame, tum_quat_from_rotation_vector((v3){0, (float)tum_atan2(-local.z, local.x), 0}));
}

// A ball's cap of height h has the volume pi h^2 (3r - h) / 3, and its centre is 3 (2r - h)^2 / (4 (3r - h)) from the
// ball's.
static tum_volume cap_of_ball(double r, tum_plane plane, float *area) {
    double h = d_clamp(r + plane.offset, 0, 2 * r);
    *area = (float)(TUM_PI_DOUBLE * h * (2 * r - h));
    return (tum_volume){.volume = TUM_PI_DOUBLE * h * h * (3 * r - h) / 3,
                        .center = dv3_scale(dv3_from(plane.normal), -0.75 * (2 * r - h) * (2 * r - h) / (3 * r - h))};
}

static void subtract_last_part(measurement *m) {
    tum_immersion_scratch *scratch = m->scratch;
    m->must_subtract = false;
    if (m->count > 8 * m->solid->count + 3000)
        return; // from here on, only the cap on the total guards against overlaps
    if (m->corners != scratch->dry.items) {
        scratch->dry.count = 0;
        tum_soup_add(&scratch->dry, m->corners, m->count, false);
    }
    tum_soup_add(&scratch->dry, scratch->clipper.corners, scratch->clipper.count, true);
    m->corners = scratch->dry.items;
    m->count = scratch->dry.count;
}

static tum_volume part_within(measurement *m, const tum_region *region) {
    tum_soup_clipper *clipper = &m->scratch->clipper;
    if (m->shape->type == TUM_SPHERE && region->count == 1 && m->volume == 0 && !m->has_more)
        return cap_of_ball(m->shape->radius, region->planes[0], &clipper->areas[0]);
    if (m->must_subtract) subtract_last_part(m);
    tum_clip_soup(clipper, m->corners, m->count, region);
    tum_volume part = tum_soup_volume(clipper->corners, clipper->count);
    part.volume *= m->solid->weight;
    if (!region->count) m->regions_left = 0; // it has taken all
    // What subtracting leaves of an overlap is rounding, whose centre could be anywhere.
    if (m->volume > 0 && part.volume < 1e-6 * m->solid->volume) return (tum_volume){0};
    m->must_subtract = part.volume > 0;
    for (uint32_t i = 0; i < clipper->count; i++) m->bounds = aabb_include(m->bounds, clipper->corners[i]);
    return part;
}

// m^2: the area in the surface, or if it is more, what the volume comes to over the depth that it must rise to be out.
static double surface_area(const measurement *m, const tum_region *region, tum_volume part) {
    const double draft_in_depths = 1.7; // of its centre: 2 for a slab, 4 for a cone whose point is down
    double area = 0;
    for (uint32_t i = 0; i < region->count; i++) {
        float level = v3_dot(region->planes[i].normal, m->up);
        if (level < 0.1f) continue;
        double depth = d_max(-tum_plane_distance(region->planes[i], v3_from(part.center)), 1e-6 * m->solid->radius);
        area = d_max(area, level * d_max(m->scratch->clipper.areas[i], part.volume / (draft_in_depths * depth)));
    }
    return area;
}

// `position` and `rotation` are of the piece, in the triangles' frame.
static void add_piece(measurement *m, const tum_shape *piece, dv3 position, quat rotation, const tum_fluid *fluid,
                      const moment *of_fluid) {
    tum_region region;
    m->regions_left--;
    if (!tum_region_of(piece, position, rotation, m->solid->radius, &region)) return;
    tum_volume part = part_within(m, &region);
    part.volume = d_min(part.volume, m->solid->volume - m->volume);
    if (!(part.volume > 0)) return;
    part.center = dv3_clamp_length(part.center, m->solid->radius);

    double mass = fluid->density * part.volume;
    v3 arm = dv3_relative(dv3_add(m->origin, dv3_rotate(m->frame, part.center)), of_fluid->center);
    v3 flow =
        v3_add(quat_rotate(of_fluid->frame, fluid->flow), v3_add(of_fluid->velocity, v3_cross(of_fluid->spin, arm)));
    m->volume += part.volume;
    m->mass += mass;
    m->drag_mass += mass * fluid->drag;
    m->first_moment = dv3_add_scaled(m->first_moment, part.center, mass);
    m->flow_mass = dv3_add_scaled(m->flow_mass, dv3_from(flow), mass);
    m->surface += fluid->density * surface_area(m, &region, part);
}

static void add_fluid(measurement *m, const tum_body *sensor, const moment *now) {
    const tum_body_properties *props = sensor->props;
    const tum_fluid fluid = props->def.fluid;
    dv3 from_origin = dv3_sub(dv3_sub(now->center, dv3_rotate(now->frame, dv3_from(props->center))), m->origin);
    dv3 position = dv3_rotate(quat_conjugate(m->frame), from_origin);
    quat rotation = quat_mul(quat_conjugate(m->frame), now->frame);
    if (!TUM_SHAPE_KINDS[props->shape->type].decomposable) {
        add_piece(m, props->shape, position, rotation, &fluid, now);
        return;
    }

    const tum_pieces *pieces = props->shape->solid;
    v3 body = v3_from(dv3_rotate(quat_conjugate(now->frame), dv3_scale(from_origin, -1)));
    aabb box = aabb_around(body, v3_splat(m->solid->radius + 1e-6f * v3_norm1(body)));
    m->has_more = true;
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &pieces->bvh);
    for (uint32_t i; m->regions_left && tum_bvh_next_in_box(&walk, box, &i);) {
        const tum_piece *piece = &pieces->items[i];
        add_piece(m, piece->shape, dv3_add(position, dv3_rotate(rotation, dv3_from(piece->pose.position))),
                  quat_mul(rotation, piece->pose.rotation), &fluid, now);
    }
}

static int densest_first(const void *first, const void *second) {
    const tum_body *a = *(const tum_body *const *)first;
    const tum_body *b = *(const tum_body *const *)second;
    if (a->props->def.fluid.density != b->props->def.fluid.density)
        return a->props->def.fluid.density > b->props->def.fluid.density ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static void list_fluids(const tum_pair_store *pairs, const tum_body *body, tum_immersion_scratch *scratch) {
    scratch->fluids.count = 0;
    FOR_EACH_PAIR(key, pairs, body) {
        const tum_pair *pair = EDGE_ITEM(pairs->all.items, key);
        const tum_body *sensor = tum_pair_body(pairs, pair, 0);
        if (!pair->sensor || !sensor->props->def.has_fluid || sensor == body) continue;
        *array_add(&scratch->fluids) = sensor;
    }
    if (scratch->fluids.count > 1)
        qsort(scratch->fluids.items, scratch->fluids.count, sizeof(const tum_body *), densest_first);
}

tum_immersion tum_measure_immersion(const tum_pair_store *pairs, uint32_t index, float ahead,
                                    tum_immersion_scratch *scratch) {
    const tum_body *body = tum_body_at(pairs->bodies, index);
    list_fluids(pairs, body, scratch);
    if (!scratch->fluids.count) return (tum_immersion){0};

    const tum_shape *shape = body->props->shape;
    moment now = moment_of(pairs->bodies, body, ahead);
    v3 up = v3_normalize_or(v3_neg(pairs->bodies->tick->settings.gravity), v3_splat(0));
    dv3 offset = dv3_rotate(now.frame, dv3_sub(shape->mass.center, dv3_from(body->props->center)));
    measurement m = {.scratch = scratch,
                     .shape = shape,
                     .solid = tum_shape_displacement(shape),
                     .origin = dv3_add(now.center, offset),
                     .frame = facet_frame(shape, now.frame, up),
                     .regions_left = MOST_REGIONS,
                     .bounds = AABB_EMPTY};
    m.up = quat_unrotate(m.frame, up);
    m.corners = m.solid->corners;
    m.count = m.solid->count;
    for (uint32_t i = 0; i < scratch->fluids.count && m.regions_left; i++) {
        moment of_fluid = moment_of(pairs->bodies, scratch->fluids.items[i], ahead);
        m.has_more = i + 1 < scratch->fluids.count;
        add_fluid(&m, scratch->fluids.items[i], &of_fluid);
    }
    if (!(m.mass > 0)) return (tum_immersion){0};
    m3 to_principal = m3_from_quat(quat_mul(quat_conjugate(quat_mul(now.frame, body->props->principal)), m.frame));
    v3 half = shape->type == TUM_SPHERE ? v3_splat(0) : aabb_half(m.bounds);
    return (tum_immersion){.mass = m.mass,
                           .arm = v3_from(dv3_add(offset, dv3_rotate(m.frame, dv3_scale(m.first_moment, 1 / m.mass)))),
                           .share = (float)(m.volume / m.solid->volume),
                           .drag = (float)(m.drag_mass / m.mass),
                           .flow = v3_from(dv3_clamp_length(dv3_scale(m.flow_mass, 1 / m.mass), TUM_MAX_SPEED)),
                           .surface = m.surface,
                           .extent = m3_apply(m3_abs(to_principal), half)};
}

void tum_immersion_scratch_free(tum_immersion_scratch *scratch) {
    array_free(&scratch->fluids);
    array_free(&scratch->dry);
    tum_soup_clipper_free(&scratch->clipper);
}
