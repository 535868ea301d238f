#include "core/shapes/soup.h"

// The sum of the signed tetrahedra from one corner, which keeps a thin slice far from the origin precise.
tum_volume tum_soup_volume(const v3 *corners, uint32_t count) {
    if (!count) return (tum_volume){0};
    dv3 apex = dv3_from(corners[0]);
    double six_volumes = 0;
    dv3 moment = {0, 0, 0};
    for (uint32_t i = 0; i < count; i += 3) {
        dv3 a = dv3_sub(dv3_from(corners[i]), apex);
        dv3 b = dv3_sub(dv3_from(corners[i + 1]), apex);
        dv3 c = dv3_sub(dv3_from(corners[i + 2]), apex);
        double six_times = dv3_dot(a, dv3_cross(b, c));
        six_volumes += six_times;
        moment = dv3_add_scaled(moment, dv3_add(dv3_add(a, b), c), six_times);
    }
    if (!(six_volumes > 0)) return (tum_volume){0};
    return (tum_volume){.volume = six_volumes / 6, .center = dv3_add_scaled(apex, moment, 1 / (4 * six_volumes))};
}

void tum_soup_add(tum_soup *soup, const v3 *corners, uint32_t count, bool inside_out) {
    array_reserve(soup, soup->count + count);
    for (uint32_t i = 0; i < count; i++) soup->items[soup->count++] = corners[inside_out ? count - 1 - i : i];
}

// ---- Regions

typedef struct {
    tum_region *region;
    dv3 origin; // in the shape's frame
    quat rotation;
    float radius;
    bool is_empty;
} region_builder;

// The plane is in the shape's frame.
static void add_plane(region_builder *builder, dv3 normal, double offset) {
    double inside = offset - dv3_dot(normal, builder->origin);
    builder->is_empty |= inside <= -builder->radius;
    tum_region *region = builder->region;
    if (fabs(inside) >= builder->radius || region->count == TUM_REGION_PLANES) return;
    region->planes[region->count++] =
        (tum_plane){.normal = v3_from(dv3_rotate(builder->rotation, normal)), .offset = (float)inside};
}

static dv3 unit_or(dv3 a, dv3 fallback) { return dv3_dot(a, a) > 1e-20 ? dv3_unit(a) : fallback; }

// The cosines of the eighths of a turn. The sines are these, two places on.
static const double EIGHTHS[8] = {1, M_SQRT1_2, 0, -M_SQRT1_2, -1, -M_SQRT1_2, 0, M_SQRT1_2};

static void add_cylinder(region_builder *builder, const tum_shape *shape) {
    add_plane(builder, (dv3){0, 1, 0}, shape->half_height);
    add_plane(builder, (dv3){0, -1, 0}, shape->half_height);
    dv3 out = unit_or((dv3){builder->origin.x, 0, builder->origin.z}, (dv3){1, 0, 0});
    dv3 across = {out.z, 0, -out.x};
    for (int k = 0; k < 8; k++)
        add_plane(builder, dv3_add_scaled(dv3_scale(out, EIGHTHS[k]), across, EIGHTHS[(k + 6) % 8]), shape->radius);
}

static void add_tangent(region_builder *builder, const tum_shape *shape, dv3 normal) {
    add_plane(builder, normal, shape->radius + shape->half_height * fabs(normal.y));
}

static void add_capsule(region_builder *builder, const tum_shape *shape) {
    dv3 from_core = builder->origin;
    from_core.y -= d_clamp(from_core.y, -shape->half_height, shape->half_height);
    dv3 out = unit_or(from_core, (dv3){1, 0, 0});
    dv3 side = unit_or((dv3){out.z, 0, -out.x}, (dv3){0, 0, 1});
    dv3 along = dv3_cross(out, side);
    add_tangent(builder, shape, out);
    add_tangent(builder, shape, dv3_scale(out, -1));
    for (int k = 0; k < 8; k += 2) {
        dv3 round = dv3_add_scaled(dv3_scale(side, EIGHTHS[k]), along, EIGHTHS[(k + 6) % 8]);
        add_tangent(builder, shape, round);
        add_tangent(builder, shape, dv3_unit(dv3_add(round, out)));
        add_tangent(builder, shape, dv3_unit(dv3_sub(round, out)));
    }
}

bool tum_region_of(const tum_shape *shape, dv3 position, quat rotation, float radius, tum_region *region) {
    region_builder builder = {.region = region,
                              .origin = dv3_rotate(quat_conjugate(rotation), dv3_scale(position, -1)),
                              .rotation = rotation,
                              .radius = radius};
    region->count = 0;
    const tum_convex *convex = shape->convex;
    for (uint32_t face = 0; convex && face < convex->face_count && !builder.is_empty; face++)
        add_plane(&builder, dv3_from(convex->planes[face].normal), convex->planes[face].offset);
    if (shape->type == TUM_PLANE) add_plane(&builder, (dv3){0, 1, 0}, 0);
    if (shape->type == TUM_CYLINDER) add_cylinder(&builder, shape);
    if (TUM_SHAPE_KINDS[shape->type].rounded) add_capsule(&builder, shape);
    return !builder.is_empty;
}

// ---- Clipping

// Always from the inner end, so that the two triangles on an edge get the same point.
static v3 crossing(v3 inner, float inner_height, v3 outer, float outer_height) {
    return v3_lerp(inner, outer, inner_height / (inner_height - outer_height));
}

static void add_triangle(tum_soup *out, v3 a, v3 b, v3 c) {
    v3 *corners = out->items + out->count;
    corners[0] = a;
    corners[1] = b;
    corners[2] = c;
    out->count += 3;
}

// The section is closed by a fan from one of its points to each edge that the cut leaves. Where the section is concave
// or in several parts, some of those triangles face the other way and cancel. Returns the section's area.
static float clip_by_plane(const v3 *corners, uint32_t count, tum_plane plane, tum_soup *out) {
    out->count = 0;
    v3 hub = v3_splat(0);
    bool has_hub = false;
    float twice_area = 0;
    for (const v3 *at = corners; at < corners + count; at += 3) {
        const float heights[3] = {tum_plane_distance(plane, at[0]), tum_plane_distance(plane, at[1]),
                                  tum_plane_distance(plane, at[2])};
        int inner = (heights[0] < 0) + (heights[1] < 0) + (heights[2] < 0);
        if (!inner) continue;
        array_reserve(out, out->count + 9);
        if (inner == 3) {
            add_triangle(out, at[0], at[1], at[2]);
            continue;
        }
        int a = 0; // the corner that is alone on its side
        while (a < 2 && (heights[a] < 0) != (inner == 1)) a++;
        int b = (a + 1) % 3;
        int c = (a + 2) % 3;
        v3 leaves, returns;
        if (inner == 1) {
            leaves = crossing(at[a], heights[a], at[b], heights[b]);
            returns = crossing(at[a], heights[a], at[c], heights[c]);
            add_triangle(out, at[a], leaves, returns);
        } else {
            leaves = crossing(at[c], heights[c], at[a], heights[a]);
            returns = crossing(at[b], heights[b], at[a], heights[a]);
            add_triangle(out, at[b], at[c], leaves);
            add_triangle(out, at[b], leaves, returns);
        }
        if (has_hub) {
            add_triangle(out, hub, returns, leaves);
            twice_area += v3_dot(v3_cross(v3_sub(returns, hub), v3_sub(leaves, hub)), plane.normal);
        } else {
            hub = leaves;
        }
        has_hub = true;
    }
    return f_max(twice_area / 2, 0);
}

void tum_clip_soup(tum_soup_clipper *clipper, const v3 *corners, uint32_t count, const tum_region *region) {
    // Each plane may cut the fans of those before it. Past this many corners, the rest are left out.
    uint32_t most = 4 * count + 30000;
    clipper->corners = corners;
    clipper->count = count;
    for (uint32_t i = 0; i < region->count; i++) {
        clipper->areas[i] = 0;
        if (!clipper->count || clipper->count > most) continue;
        tum_soup *out = &clipper->buffers[i % 2];
        clipper->areas[i] = clip_by_plane(clipper->corners, clipper->count, region->planes[i], out);
        clipper->corners = out->items;
        clipper->count = out->count;
    }
}

void tum_soup_clipper_free(tum_soup_clipper *clipper) {
    array_free(&clipper->buffers[0]);
    array_free(&clipper->buffers[1]);
}
