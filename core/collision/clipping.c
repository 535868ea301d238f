// Each subshape gives its supporting face: the polygon, edge or point that faces the other. Both go into the contact
// frame, with u and v across the normal and h along it. The face more nearly perpendicular to the normal is the
// reference face, and the other, the incident face, is clipped to it in (u, v).
#include "core/collision/clipping.h"

#include "core/collision/hull_faces.h"
#include "core/collision/reduction.h"

enum { MAX_CORNERS = 64 };

// ---- Supporting faces, in the subshape's own frame

typedef struct {
    uint32_t count;               // 0 for a plane, 1 for a point and 2 for an edge
    vec normal;                   // outwards; the corners run anticlockwise about it
    float offset;                 // normal . corner
    vec corners[MAX_CORNERS + 3]; // with room to fill the last group of four
} local_face;

static void box_face(vec half, vec direction, local_face *face) {
    vec size = vec_abs(direction);
    vec s, t; // half of each side of the face
    if (size[1] >= size[0] && size[1] >= size[2]) {
        float sign = copysignf(1, direction[1]);
        face->normal = (vec){0, sign, 0};
        s = (vec){0, 0, half[2]};
        t = (vec){sign * half[0], 0, 0};
    } else if (size[0] >= size[2]) {
        float sign = copysignf(1, direction[0]);
        face->normal = (vec){sign, 0, 0};
        s = (vec){0, half[1], 0};
        t = (vec){0, 0, sign * half[2]};
    } else {
        float sign = copysignf(1, direction[2]);
        face->normal = (vec){0, 0, sign};
        s = (vec){half[0], 0, 0};
        t = (vec){0, sign * half[1], 0};
    }

    vec middle = face->normal * half;
    vec ahead = middle + s;
    vec behind = middle - s;
    face->offset = vec_dot(middle, face->normal);
    face->count = 4;
    face->corners[0] = ahead + t;
    face->corners[1] = behind + t;
    face->corners[2] = behind - t;
    face->corners[3] = ahead - t;
}

// A face of too many corners is subsampled.
static void hull_face(const tum_convex *hull, vec direction, uint32_t vertex, local_face *face) {
    uint32_t best = tum_supporting_face(hull, direction, vertex);
    tum_face range = hull->faces[best];
    uint32_t stride = (range.count + MAX_CORNERS - 1u) / MAX_CORNERS;
    face->normal = vec_load(&hull->planes[best].normal);
    face->offset = hull->planes[best].offset;
    face->count = 0;
    for (uint32_t k = 0; k < range.count; k += stride)
        face->corners[face->count++] = vec_load(&hull->vertices[hull->corners[range.first + k]]);
}

// The side gives a line, and a cap gives an octagon on its rim. Within 3 degrees of flat, the octagon is fixed to the
// cylinder, so that contacts persist as it rocks. Tilted more, it has a corner at the lowest point. Under something
// small, four more corners make the rim accurate near that.
static void cylinder_face(const tum_subshape *cylinder, const tum_subshape *other, vec direction, local_face *face) {
    float radius = cylinder->half[0];
    float half_height = cylinder->half[1];
    vec radial = {direction[0], 0, direction[2]};
    if (fabsf(direction[1]) < 0.7f) {
        vec side = radial * (radius / vec_length(radial));
        face->count = 2;
        face->corners[0] = (vec){side[0], half_height, side[2]};
        face->corners[1] = (vec){side[0], -half_height, side[2]};
        return;
    }

    float sign = copysignf(1, direction[1]);
    float fine_tangent = 0.5f * other->outer_radius / radius;
    bool refine = fine_tangent < 0.25f;
    if (refine) radial = tum_to_local(cylinder, other->center) * (vec){1, 0, 1};
    if (!refine && vec_length2(radial) < 0.05f * 0.05f) radial = (vec){1, 0, 0};
    vec s = vec_normalize_or(radial, (vec){1, 0, 0}) * radius;
    vec t = {sign * s[2], 0, -sign * s[0]};
    vec middle = {0, sign * half_height, 0};

    uint32_t side_count = refine ? 5 : 3; // corners on each side of the diameter along s
    face->normal = (vec){0, sign, 0};
    face->offset = half_height;
    face->count = 2 * side_count + 2;
    face->corners[0] = middle + s;
    face->corners[side_count + 1] = middle - s;

    // With x the tangent of half its angle from s, a corner is at (s (1 - x^2) + t 2x) / (1 + x^2).
    const float tangents[] = {0.5f * fine_tangent, fine_tangent, 0.41421356f, 1, 2.41421356f};
    for (uint32_t k = 1; k <= side_count; k++) {
        float x = tangents[4 - side_count + k];
        float scale = 1 / (1 + x * x);
        vec on_diameter = middle + s * ((1 - x * x) * scale);
        face->corners[k] = on_diameter + t * (2 * x * scale);
        face->corners[face->count - k] = on_diameter - t * (2 * x * scale);
    }
}

static void triangle_face(const tum_local_triangle *triangle, vec direction, local_face *face) {
    uint32_t back = vec_dot(triangle->normal, direction) < 0;
    face->count = 3;
    face->normal = back ? -triangle->normal : triangle->normal;
    face->offset = vec_dot(face->normal, triangle->corners[0]);
    face->corners[0] = triangle->corners[0];
    face->corners[1] = triangle->corners[1 + back];
    face->corners[2] = triangle->corners[2 - back];
}

// ---- In the contact frame

typedef struct {
    uint32_t count; // as in local_face
    bool planar;    // a plane or a polygon, so that `normal` and `offset` hold
    vec normal;
    float offset;
    // Copies of the first corner follow the last. They fill its group of four and the next, and so close the loop.
    _Alignas(tum_f4) float u[MAX_CORNERS + 4], v[MAX_CORNERS + 4], h[MAX_CORNERS + 4];
} polygon;

// The coordinates of the four corners after those from `first`. A load across two recent stores would stall.
static inline tum_f4 next_corners(const float *coordinates, uint32_t first) {
    return f4_shift_in(f4_load(coordinates + first), f4_load(coordinates + first + 4));
}

// `frame` holds the contact's axes, and `side` is 1 where the subshape faces along the normal and -1 where against.
static void supporting_face(const tum_subshape *s, const tum_subshape *other, const mat *frame, float side,
                            uint32_t vertex, polygon *out) {
    mat local_frame = mat_mul(s->inverse_axes, *frame);
    vec direction = local_frame.z * side;
    vec origin = mat_apply_transposed(*frame, s->position);

    local_face face;
    face.count = 0;
    face.normal = (vec){0, 1, 0};
    face.offset = 0;
    switch (s->type) {
    case TUM_BOX: box_face(s->half, direction, &face); break;
    case TUM_HULL: hull_face(s->hull, direction, vertex, &face); break;
    case TUM_CYLINDER: cylinder_face(s, other, direction, &face); break;
    case TUM_TRIANGLE: triangle_face(s->triangle, direction, &face); break;
    case TUM_PLANE: break;
    default: // the core, moved out to the surface
        assert(TUM_SHAPE_KINDS[s->type].rounded);
        face.count = s->half[1] > 0 ? 2 : 1;
        face.corners[0] = s->half;
        face.corners[1] = -s->half;
        origin[2] += side * s->radius;
    }
    assert(face.count <= MAX_CORNERS);

    out->count = face.count;
    out->planar = face.count != 1 && face.count != 2;
    out->normal = mat_apply_transposed(local_frame, face.normal);
    out->offset = face.offset + vec_dot(out->normal, origin);
    if (face.count == 0) return;

    vec *corners = face.corners;
    for (uint32_t k = 0; k < 3; k++) corners[face.count + k] = corners[0];
    uint32_t first = 0;
    for (; first < face.count; first += 4) {
        mat group = vec_to_lanes(corners[first], corners[first + 1], corners[first + 2], corners[first + 3]);
        f4_store(out->u + first, origin[0] + mat_apply(group, local_frame.x));
        f4_store(out->v + first, origin[1] + mat_apply(group, local_frame.y));
        f4_store(out->h + first, origin[2] + mat_apply(group, local_frame.z));
    }
    f4_store(out->u + first, f4_splat(out->u[0]));
    f4_store(out->v + first, f4_splat(out->v[0]));
    f4_store(out->h + first, f4_splat(out->h[0]));
}

// ---- Clipping, four edges or corners at a time

typedef struct {
    mat frame; // the u, v and h axes
    float max_separation, slop;
    tum_patch *patch;
} clipper;

// Adds the points in `lanes` whose separation is small enough.
static inline void add_points(const clipper *c, uint32_t lanes, tum_f4 u, tum_f4 v, tum_f4 h_on_b, tum_f4 h_on_a) {
    tum_f4 separation = h_on_a - h_on_b;
    tum_f4 middle = (h_on_a + h_on_b) * 0.5f;
    tum_patch *patch = c->patch;
    if (patch->count + 4 > TUM_PATCH_POINTS)
        patch->count = tum_reduce_points(patch->points, patch->count, patch->normal,
                                         (tum_tolerances){.margin = c->max_separation, .slop = c->slop});

    // Every lane is written, and only those wanted are counted, which needs no branch.
    lanes &= i4_bits(separation < c->max_separation);
    uint32_t count = patch->count;
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++) {
        vec position = c->frame.x * u[k] + c->frame.y * v[k] + c->frame.z * middle[k];
        patch->points[count] = tum_make_patch_point(position, separation[k]);
        count += lanes >> k & 1;
    }
    patch->count = count;
}

// Adds points of one subshape, each with its projection along h on the other's `face`.
static inline void add_projected(const clipper *c, const polygon *face, uint32_t lanes, tum_f4 u, tum_f4 v, tum_f4 h) {
    assert(face->planar);
    tum_f4 h_on_face = (face->offset - face->normal[0] * u - face->normal[1] * v) / face->normal[2];
    bool face_is_b = face->normal[2] > 0;
    add_points(c, lanes, u, v, face_is_b ? h_on_face : h, face_is_b ? h : h_on_face);
}

// The lanes in use, in the group of four that starts at `first`.
static inline uint32_t lanes_from(uint32_t count, uint32_t first) { return (1u << u32_min(count - first, 4)) - 1; }

// Adds the ends of the parts of the incident edges that lie within the reference face (Liang and Barsky, 1984).
// Along an edge p + t d, the distance inside a side with corner q and inward normal m is
//     (p - q) . m + t d . m,
// which changes sign at t = -(p - q) . m / d . m. Keep the latest entry and the earliest exit. Returns whether
// nothing was cut.
static bool clip_edges(const clipper *c, const polygon *incident, const polygon *reference) {
    float winding = copysignf(1, reference->normal[2]);
    bool uncut = true;
    for (uint32_t i = 0; i < incident->count; i += 4) {
        tum_f4 u0 = f4_load(incident->u + i);
        tum_f4 v0 = f4_load(incident->v + i);
        tum_f4 h0 = f4_load(incident->h + i);
        tum_f4 du = next_corners(incident->u, i) - u0;
        tum_f4 dv = next_corners(incident->v, i) - v0;
        tum_f4 dh = next_corners(incident->h, i) - h0;

        tum_f4 start_cut = f4_splat(0); // fractions of each edge
        tum_f4 end_cut = f4_splat(0);
        tum_i4 outside = {0, 0, 0, 0};
        for (uint32_t j = 0; j < reference->count; j++) {
            float in_u = winding * (reference->v[j] - reference->v[j + 1]);
            float in_v = winding * (reference->u[j + 1] - reference->u[j]);
            float tolerance = 0.25f * c->slop * (fabsf(in_u) + fabsf(in_v)); // keeps an edge that lies along the side
            tum_f4 start = (u0 - reference->u[j]) * in_u + (v0 - reference->v[j]) * in_v + tolerance;
            tum_f4 change = du * in_u + dv * in_v;

            tum_i4 starts_out = start < 0;
            tum_i4 ends_out = start + change < 0;
            tum_f4 crossing = -start / change;
            outside |= starts_out & ends_out;
            start_cut = f4_max(start_cut, f4_keep(starts_out & ~ends_out, crossing));
            end_cut = f4_max(end_cut, f4_keep(ends_out & ~starts_out, 1 - crossing));
        }

        uint32_t lanes = lanes_from(incident->count, i);
        uint32_t kept = lanes & i4_bits(~outside & (start_cut + end_cut <= 1));
        uint32_t shortened = kept & i4_bits(end_cut > 0);
        uncut &= kept == lanes && !shortened;
        add_projected(c, reference, kept, u0 + du * start_cut, v0 + dv * start_cut, h0 + dh * start_cut);

        // An uncut end is the next edge's start. A lone edge comes twice, once each way, so its starts are enough.
        tum_f4 end = 1 - end_cut;
        if (shortened && incident->planar)
            add_projected(c, reference, shortened, u0 + du * end, v0 + dv * end, h0 + dh * end);
    }
    return uncut;
}

// Adds the reference face's corners that lie within the incident face.
static void add_reference_corners(const clipper *c, const polygon *reference, const polygon *incident) {
    float winding = copysignf(1, incident->normal[2]);
    for (uint32_t i = 0; i < reference->count; i += 4) {
        tum_f4 u = f4_load(reference->u + i);
        tum_f4 v = f4_load(reference->v + i);
        tum_i4 inside = {-1, -1, -1, -1};
        for (uint32_t j = 0; j < incident->count; j++) {
            float in_u = winding * (incident->v[j] - incident->v[j + 1]);
            float in_v = winding * (incident->u[j + 1] - incident->u[j]);
            inside &= (u - incident->u[j]) * in_u + (v - incident->v[j]) * in_v > 0;
        }

        uint32_t lanes = lanes_from(reference->count, i) & i4_bits(inside);
        if (lanes) add_projected(c, incident, lanes, u, v, f4_load(reference->h + i));
    }
}

// The curved sides of two capsules or cylinders, within 11 degrees of parallel, touch at both ends of the length that
// they share. Where their lines are x apart across the normal, the surfaces are a further x^2 / (2 (r_a + r_b)) apart.
static void clip_parallel_sides(const clipper *c, const polygon *a, const polygon *b, float radius_a, float radii) {
    assert(a->count == 2 && b->count == 2);
    float au = a->u[1] - a->u[0];
    float av = a->v[1] - a->v[0];
    float bu = b->u[1] - b->u[0];
    float bv = b->v[1] - b->v[0];
    float length2 = bu * bu + bv * bv;
    float along = au * bu + av * bv;
    if (!(fabsf(au * bv - av * bu) < TUM_PARALLEL_SLOPE * fabsf(along))) return;

    // Lanes 0 and 1 hold the two ends, as fractions of each line.
    float start = (a->u[0] - b->u[0]) * bu + (a->v[0] - b->v[0]) * bv;
    tum_f4 on_a = f4_clamp(((tum_f4){0, length2, 0, 0} - start) / along, 0, 1);
    if (on_a[0] == on_a[1]) return;
    tum_f4 on_b = (start + along * on_a) / length2;

    tum_f4 u = a->u[0] + au * on_a;
    tum_f4 v = a->v[0] + av * on_a;
    tum_f4 across = (u - b->u[0]) * bv - (v - b->v[0]) * bu; // x, times the length of b's line
    tum_f4 h_on_a = a->h[0] + (a->h[1] - a->h[0]) * on_a + across * across / (2 * radii * length2);
    tum_f4 h_on_b = b->h[0] + (b->h[1] - b->h[0]) * on_b;
    tum_f4 shift = across * (radius_a / (radii * length2));
    add_points(c, 3, u - shift * bv, v + shift * bu, h_on_b, h_on_a);
}

// The cosine between a face's normal and the contact's, unsigned. 0 for an edge or a point.
static float alignment(const polygon *face) { return face->planar ? fabsf(face->normal[2]) : 0; }

// The square of the sine of the same angle, which tells small angles apart. 1 for an edge or a point.
static float tilt2(const polygon *face) {
    return face->planar ? face->normal[0] * face->normal[0] + face->normal[1] * face->normal[1] : 1;
}

void tum_clip_faces(const tum_subshape *a, const tum_subshape *b, const tum_closest_points *closest,
                    float max_separation, float slop, tum_patch *patch) {
    vec across = vec_perpendicular(closest->normal);
    clipper c = {.frame = {across, vec_cross(closest->normal, across), closest->normal},
                 .max_separation = max_separation,
                 .slop = slop,
                 .patch = patch};
    patch->normal = closest->normal;
    patch->count = 0;

    polygon face_a, face_b;
    supporting_face(a, b, &c.frame, -1, closest->vertex_a, &face_a);
    supporting_face(b, a, &c.frame, 1, closest->vertex_b, &face_b);

    // A plane is always the reference. A near tie goes to b, so that the choice doesn't flicker.
    bool b_is_reference = face_a.count != 0 && (face_b.count == 0 || alignment(&face_b) + 1e-5f >= alignment(&face_a));
    const polygon *reference = b_is_reference ? &face_b : &face_a;
    const polygon *incident = b_is_reference ? &face_a : &face_b;

    if (alignment(reference) > TUM_MIN_ALIGNMENT) {
        bool uncut = clip_edges(&c, incident, reference);
        if (!uncut && alignment(incident) > TUM_MIN_ALIGNMENT) add_reference_corners(&c, reference, incident);
        // GJK and EPA only approach a curved shape's normal. A face that nearly has it gives it exactly.
        if ((a->type == TUM_CYLINDER || b->type == TUM_CYLINDER) && alignment(reference) > 0.99999f) {
            bool b_is_nearer = tilt2(&face_b) <= tilt2(&face_a);
            patch->normal = mat_apply(c.frame, b_is_nearer ? face_b.normal : -face_a.normal);
        }
    } else if (face_a.count == 2 && face_b.count == 2) {
        float radius_a = a->radius + a->half[0];
        clip_parallel_sides(&c, &face_a, &face_b, radius_a, radius_a + b->radius + b->half[0]);
    }
    assert(patch->count <= TUM_PATCH_POINTS);
}
