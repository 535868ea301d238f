// Flat faces have a closed form, in the wheel's frame. Seen along the axle the wheel is a circle, and a point (y, z)
// within its width holds its centre up at
//     y + sqrt(radius^2 - z^2).
// That is concave, so over a convex polygon it is greatest where it is over the whole plane, or else on an edge. Other
// shapes are met by conservative advancement.
#include "core/collision/wheel_cast.h"

#include "core/collision/advancement.h"
#include "core/collision/mid_phase.h"

// A real tyre's shoulder is round and soft, and climbs a kerb that a sharp rim would glance off. So an edge's normal
// may lean along the axle by only this tangent.
static const float MOST_SIDEWAYS_LEAN = 0.5f;

typedef struct {
    tum_subshape_visitor visitor;
    const tum_wheel_probe *probe;
    tum_subshape box;                        // holds all that the wheel may touch
    tum_wheel_hit best[TUM_WHEEL_HIT_KINDS]; // in the wheel's frame
} wheel_query;

static void offer(wheel_query *query, tum_wheel_hit hit, int kind, bool is_flat) {
    const tum_wheel_probe *probe = query->probe;
    if (!(hit.height > query->best[kind].height && hit.normal.y >= TUM_LEAST_WHEEL_UP)) return;
    bool is_ramp =
        is_flat && hit.point.y <= probe->highest_ramp && v3_dot(v3_sub(probe->came_from, hit.point), hit.normal) > 0;
    if (hit.point.y > probe->highest_ground && !is_ramp) return;
    query->best[kind] = hit;
}

// ---- Flat faces

// `normal` points upward.
static tum_wheel_hit rest_on_plane(const tum_wheel_probe *probe, v3 normal, v3 point) {
    float in_plane = sqrtf(normal.y * normal.y + normal.z * normal.z);
    v3 lowest = v3_scale(normal, -probe->radius / in_plane);
    lowest.x = normal.x > 0 ? -probe->half_width : probe->half_width;
    float height = v3_dot(normal, v3_sub(point, lowest)) / normal.y;
    lowest.y += height;
    return (tum_wheel_hit){.height = height, .point = lowest, .normal = normal};
}

static void rest_on_edge(wheel_query *query, v3 from, v3 to) {
    const tum_wheel_probe *probe = query->probe;
    float half = probe->half_width;
    if (f_min(from.x, to.x) > half || f_max(from.x, to.x) < -half) return;
    // The part that is within the wheel's width.
    v3 along = v3_sub(to, from);
    float first = fabsf(from.x) > half ? (copysignf(half, from.x) - from.x) / along.x : 0;
    float last = fabsf(to.x) > half ? (copysignf(half, to.x) - from.x) / along.x : 1;

    // The circle is tangent to the edge's line at z = radius sin(slope).
    float length = sqrtf(along.y * along.y + along.z * along.z);
    float wanted = along.y > 0 ? 1.0f : 0.0f;
    if (fabsf(along.z) > 1e-6f * length)
        wanted = probe->radius * along.y / (length * fabsf(along.z)) - from.z / along.z;
    float t = f_clamp(wanted, first, last);
    v3 point = v3_add_scaled(from, along, t);
    float above2 = probe->radius * probe->radius - point.z * point.z;
    if (!(above2 > 0)) return;

    float above = sqrtf(above2);
    v3 normal = {0, above / probe->radius, -point.z / probe->radius};
    // Where the rim meets the edge, the normal is at right angles to both.
    float lean = t != wanted && t > 0 && t < 1 && along.x != 0 ? -v3_dot(normal, along) / along.x : 0;
    normal.x = f_clamp(lean, -MOST_SIDEWAYS_LEAN, MOST_SIDEWAYS_LEAN);
    tum_wheel_hit hit = {.height = point.y + above,
                         .point = point,
                         .normal = v3_normalize_or(normal, normal),
                         .hidden_lean = fabsf(lean - normal.x)};
    offer(query, hit, TUM_ON_EDGE, false);
}

// Seen from above, with the corners in either order.
static bool is_over_polygon(v3 point, const v3 *corners, int count) {
    float least = 0;
    float most = 0;
    for (int i = 0, before = count - 1; i < count; before = i++) {
        v3 a = v3_sub(corners[before], point);
        v3 b = v3_sub(corners[i], point);
        float side = a.x * b.z - a.z * b.x;
        least = f_min(least, side);
        most = f_max(most, side);
    }
    return least == 0 || most == 0;
}

static void rest_on_polygon(wheel_query *query, v3 normal, const v3 *corners, int count) {
    tum_wheel_hit hit = rest_on_plane(query->probe, normal, corners[0]);
    if (hit.height <= query->best[TUM_ON_FACE].height) return;
    if (is_over_polygon(hit.point, corners, count)) {
        offer(query, hit, TUM_ON_FACE, true);
        return;
    }
    for (int i = 0, before = count - 1; i < count; before = i++) rest_on_edge(query, corners[before], corners[i]);
}

static vec direction_in_wheel(const wheel_query *query, vec direction) {
    return mat_apply(query->box.inverse_axes, direction);
}

static vec point_in_wheel(const wheel_query *query, vec point) {
    return direction_in_wheel(query, point - vec_from(query->probe->center));
}

static void rest_on_triangle(wheel_query *query, const tum_subshape *s) {
    mat axes = mat_mul(query->box.inverse_axes, s->axes);
    vec normal = mat_apply(axes, s->triangle->normal);
    if (fabsf(normal[1]) < TUM_LEAST_WHEEL_UP) return;
    vec origin = point_in_wheel(query, s->position);
    v3 corners[3];
    for (int i = 0; i < 3; i++) corners[i] = vec_to_v3(origin + mat_apply(axes, s->triangle->corners[i]));
    rest_on_polygon(query, vec_to_v3(normal[1] > 0 ? normal : -normal), corners, 3);
}

static void rest_on_box(wheel_query *query, const tum_subshape *box) {
    mat turned = mat_mul(query->box.inverse_axes, box->axes);
    const vec axes[3] = {turned.x, turned.y, turned.z};
    vec center = point_in_wheel(query, box->position);
    for (int k = 0; k < 3; k++) {
        vec axis = axes[k];
        vec normal = axis[1] > 0 ? axis : -axis;
        if (normal[1] < TUM_LEAST_WHEEL_UP) continue;
        vec middle = center + normal * box->half[k];
        vec u = axes[(k + 1) % 3] * box->half[(k + 1) % 3];
        vec v = axes[(k + 2) % 3] * box->half[(k + 2) % 3];
        const v3 corners[4] = {vec_to_v3(middle + u + v), vec_to_v3(middle + u - v), vec_to_v3(middle - u - v),
                               vec_to_v3(middle - u + v)};
        rest_on_polygon(query, vec_to_v3(normal), corners, 4);
    }
}

static void rest_on_half_space(wheel_query *query, const tum_subshape *plane) {
    v3 normal = vec_to_v3(direction_in_wheel(query, plane->axes.y));
    if (normal.y < TUM_LEAST_WHEEL_UP) return;
    // Measured along the plane's own normal first, since its origin may be far off.
    float offset = vec_dot(plane->axes.y, plane->position - vec_from(query->probe->center));
    offer(query, rest_on_plane(query->probe, normal, v3_scale(normal, offset)), TUM_ON_FACE, true);
}

// ---- Any convex shape

static bool is_of_flat_face(const tum_subshape *s, vec normal) {
    v3 local = vec_to_v3(mat_apply(s->inverse_axes, normal));
    for (uint32_t face = 0; face < tum_flat_face_count(s); face++)
        if (v3_dot(tum_face_plane(s, face).normal, local) > 0.9999f) return true;
    return false;
}

static void rest_on_convex(wheel_query *query, const tum_subshape *s) {
    const tum_wheel_probe *probe = query->probe;
    float start = probe->highest_ground + probe->radius;
    float drop = start - query->best[TUM_ON_FACE].height;
    if (drop <= 0) return;
    mat axes = query->box.axes;
    tum_subshape wheel = tum_sphere_subshape(vec_from(probe->center) + axes.y * start, 0);
    tum_set_axes(&wheel, (mat){-axes.y, axes.x, axes.z}); // a cylinder's own axis is y
    wheel.type = TUM_CYLINDER;
    wheel.half = (vec){probe->radius, probe->half_width, probe->radius, probe->radius};
    wheel.inner_radius = f_min(probe->radius, probe->half_width);
    wheel.outer_radius = sqrtf(probe->radius * probe->radius + probe->half_width * probe->half_width);
    wheel.travel = axes.y * -drop;

    tum_pair_hint hint = {0};
    tum_advancement state;
    tum_find_closest_points(&wheel, s, drop, &hint, &state.closest);
    if (state.closest.distance <= 0 || state.closest.distance > drop) return;
    float tolerance = 2e-5f * probe->radius;
    if (!tum_advance(&wheel, s, 10 * tolerance, tolerance, 1, hint, &state)) return;

    // It has stopped short, where the normal is still well defined, and goes the rest of the way by that.
    v3 normal = vec_to_v3(direction_in_wheel(query, state.closest.normal));
    float height = start - drop * state.time - state.closest.distance / f_max(normal.y, 0.02f);
    float most_lean = MOST_SIDEWAYS_LEAN * sqrtf(normal.y * normal.y + normal.z * normal.z);
    bool is_curved = !is_of_flat_face(s, state.closest.normal);
    if (fabsf(normal.x) > most_lean && is_curved && s->type == TUM_HULL)
        normal = v3_normalize_or((v3){copysignf(most_lean, normal.x), normal.y, normal.z}, normal);
    v3 point = vec_to_v3(point_in_wheel(query, state.closest.point + wheel.travel * state.time));
    bool is_on_edge = is_curved && (s->type == TUM_HULL || s->inner_radius < probe->radius);
    tum_wheel_hit hit = {.height = height, .point = point, .normal = normal};
    offer(query, hit, is_on_edge ? TUM_ON_EDGE : TUM_ON_FACE, false);
}

static void visit_subshape(tum_subshape_visitor *visitor, const tum_subshape *s) {
    wheel_query *query = (wheel_query *)visitor;
    tum_subshape cropped;
    switch (s->type) {
    case TUM_TRIANGLE: rest_on_triangle(query, s); break;
    case TUM_BOX: rest_on_box(query, tum_crop_if_large(s, &query->box, 0, &cropped)); break;
    case TUM_PLANE: rest_on_half_space(query, s); break;
    default: rest_on_convex(query, s);
    }
}

// In the probe's axes, from its centre.
static aabb local_bounds(const tum_wheel_probe *probe) {
    return (aabb){.low = {-probe->half_width, probe->lowest - probe->radius, -probe->radius},
                  .high = {probe->half_width, f_max(probe->highest_ground, probe->highest_ramp), probe->radius}};
}

aabb tum_wheel_probe_bounds(const tum_wheel_probe *probe) {
    aabb local = local_bounds(probe);
    return aabb_around(v3_add(probe->center, m3_apply(probe->axes, aabb_center(local))),
                       m3_apply(m3_abs(probe->axes), aabb_half(local)));
}

uint32_t tum_cast_wheel(const tum_collider *target, const tum_wheel_probe *probe,
                        tum_wheel_hit hits[TUM_WHEEL_HIT_KINDS]) {
    aabb local = local_bounds(probe);
    v3 middle = v3_add(probe->center, m3_apply(probe->axes, aabb_center(local)));
    wheel_query query = {.visitor = {.visit = visit_subshape, .max_fraction = 1},
                         .probe = probe,
                         .box = tum_sphere_subshape(vec_from(middle), 0),
                         .best = {{.height = probe->lowest}, {.height = probe->lowest}}};
    query.box.type = TUM_BOX;
    query.box.half = vec_from(aabb_half(local));
    query.box.outer_radius = vec_length(query.box.half);
    tum_set_axes(&query.box, (mat){vec_from(probe->axes.x), vec_from(probe->axes.y), vec_from(probe->axes.z)});

    tum_collider still = {.shape = target->shape, .pose = target->pose, .solid = target->solid};
    tum_visit_subshapes(&still, &query.box, 0, &query.visitor);
    uint32_t found = 0;
    float highest = probe->lowest;
    for (int kind = 0; kind < TUM_WHEEL_HIT_KINDS; kind++) {
        const tum_wheel_hit *best = &query.best[kind];
        if (!(best->height > highest)) continue;
        highest = best->height;
        found |= 1u << kind;
        hits[kind] = *best;
        hits[kind].point = v3_add(probe->center, m3_apply(probe->axes, best->point));
        hits[kind].normal = m3_apply(probe->axes, best->normal);
    }
    return found;
}
