#include "core/collision/patch.h"

enum { MAX_CORNERS = 64 };

// The face, edge or point that an element shows to the other, in the contact's frame: u and v across, h along the
// normal.
typedef struct {
    uint32_t count; // 0 for a plane
    bool flat;      // a plane or a polygon, so that what follows holds
    v3 normal;      // outwards; the corners run anticlockwise about it
    float offset;   // normal . corner
    float u[MAX_CORNERS + 4], v[MAX_CORNERS + 4], h[MAX_CORNERS + 4];
} outline;

// An element's face in its own frame.
typedef struct {
    uint32_t count;
    v3 normal;
    float offset;
    v3 corners[MAX_CORNERS];
} local_face;

static void box_face(v3 half, v3 toward, local_face *face) {
    v3 lean = v3_abs(toward), s, t;
    if (lean.y >= lean.x && lean.y >= lean.z) {
        float sign = copysignf(1, toward.y);
        face->normal = (v3){0, sign, 0}, s = (v3){0, 0, half.z}, t = (v3){sign * half.x, 0, 0};
    } else if (lean.x >= lean.z) {
        float sign = copysignf(1, toward.x);
        face->normal = (v3){sign, 0, 0}, s = (v3){0, half.y, 0}, t = (v3){0, 0, sign * half.z};
    } else {
        float sign = copysignf(1, toward.z);
        face->normal = (v3){0, 0, sign}, s = (v3){half.x, 0, 0}, t = (v3){0, sign * half.y, 0};
    }
    v3 middle = v3_mul(face->normal, half), ahead = v3_add(middle, s), behind = v3_sub(middle, s);
    face->offset = v3_dot(middle, face->normal);
    face->count = 4;
    face->corners[0] = v3_add(ahead, t), face->corners[1] = v3_add(behind, t);
    face->corners[2] = v3_sub(behind, t), face->corners[3] = v3_sub(ahead, t);
}

static void hull_face(const tum_convex *hull, v3 toward, uint32_t vertex, local_face *face) {
    if (vertex == TUM_NO_VERTEX) vertex = tum_hull_support(hull, toward, 0);
    uint32_t best = 0;
    float best_lean = -INFINITY;
    for (uint32_t link = hull->first_link[vertex]; link < hull->first_link[vertex + 1]; link++) {
        float lean = v3_dot(hull->planes[hull->link_faces[link]].normal, toward);
        best = lean > best_lean ? hull->link_faces[link] : best;
        best_lean = f_max(lean, best_lean);
    }
    tum_face range = hull->faces[best];
    face->normal = hull->planes[best].normal;
    face->offset = hull->planes[best].offset;
    face->count = 0;
    for (uint32_t k = 0, stride = (range.count + MAX_CORNERS - 1u) / MAX_CORNERS; k < range.count; k += stride)
        face->corners[face->count++] = hull->vertices[hull->corners[range.first + k]];
}

// A cap stands as a polygon on its rim. Lying flat, the polygon is fixed to the cylinder, so that contacts persist;
// tilted, a corner is at the lowest point; under something small, the corners crowd near that.
static void cylinder_face(const tum_element *e, const tum_element *other, v3 toward, local_face *face) {
    v3 radial = {toward.x, 0, toward.z};
    if (fabsf(toward.y) < 0.7f) {
        v3 side = v3_scale(radial, e->half.x / v3_length(radial));
        face->count = 2;
        face->corners[0] = (v3){side.x, e->half.y, side.z}, face->corners[1] = (v3){side.x, -e->half.y, side.z};
        return;
    }
    float sign = copysignf(1, toward.y), fine = 0.5f * other->outer / e->half.x;
    bool crowded = fine < 0.25f;
    if (crowded) radial = v3_mul(tum_to_local(e, other->center), (v3){1, 0, 1});
    if (!crowded && v3_length2(radial) < 0.005f * 0.005f) radial = (v3){1, 0, 0};
    v3 s = v3_scale(v3_normalize_or(radial, (v3){1, 0, 0}), e->half.x), t = {sign * s.z, 0, -sign * s.x};
    face->normal = (v3){0, sign, 0};
    face->offset = e->half.y;
    // Tangents of half of each corner's angle from s.
    const float tangents[] = {0.5f * fine, fine, 0.41421356f, 1, 2.41421356f};
    uint32_t side_count = crowded ? 5 : 3;
    face->count = 2 * side_count + 2;
    v3 middle = {0, sign * e->half.y, 0};
    face->corners[0] = v3_add(middle, s), face->corners[side_count + 1] = v3_sub(middle, s);
    for (uint32_t k = 1; k <= side_count; k++) {
        float x = tangents[4 - side_count + k], scale = 1 / (1 + x * x);
        v3 foot = v3_add_scaled(middle, s, (1 - x * x) * scale);
        face->corners[k] = v3_add_scaled(foot, t, 2 * x * scale);
        face->corners[face->count - k] = v3_add_scaled(foot, t, -2 * x * scale);
    }
}

static void triangle_face(const tum_facet *facet, v3 toward, local_face *face) {
    uint32_t back = v3_dot(facet->normal, toward) < 0;
    face->count = 3;
    face->normal = back ? v3_neg(facet->normal) : facet->normal;
    face->offset = v3_dot(face->normal, facet->corners[0]);
    face->corners[0] = facet->corners[0];
    face->corners[1] = facet->corners[1 + back], face->corners[2] = facet->corners[2 - back];
}

// `frame` holds the contact's axes, and `side` is 1 where the element faces along the normal and -1 where against.
static void make_outline(const tum_element *e, const tum_element *other, const m3 *frame, float side, uint32_t vertex,
                         outline *out) {
    m3 rows = {m3_apply_transposed(e->axes, frame->x), m3_apply_transposed(e->axes, frame->y),
               m3_apply_transposed(e->axes, frame->z)};
    v3 toward = v3_scale(rows.z, side), origin = m3_apply_transposed(*frame, e->position);
    local_face face;
    face.count = 0, face.normal = (v3){0, 1, 0}, face.offset = 0;
    switch (e->type) {
    case TUM_BOX: box_face(e->half, toward, &face); break;
    case TUM_HULL: hull_face(e->hull, toward, vertex, &face); break;
    case TUM_CYLINDER: cylinder_face(e, other, toward, &face); break;
    case TUM_TRIANGLE: triangle_face(e->facet, toward, &face); break;
    case TUM_PLANE: break;
    default:
        face.count = e->half.y > 0 ? 2 : 1;
        face.corners[0] = e->half, face.corners[1] = v3_neg(e->half);
        origin.z += side * e->radius;
    }
    out->count = face.count;
    out->flat = face.count != 1 && face.count != 2;
    out->normal = m3_apply_transposed(rows, face.normal);
    out->offset = face.offset + v3_dot(out->normal, origin);
    if (face.count == 0) return;
    for (uint32_t k = 0; k < face.count; k++) {
        v3 corner = v3_add(origin, m3_apply_transposed(rows, face.corners[k]));
        out->u[k] = corner.x, out->v[k] = corner.y, out->h[k] = corner.z;
    }
    // The loop closes, and fills its last group of four.
    memcpy(out->u + face.count, &(tum_f4){out->u[0], out->u[0], out->u[0], out->u[0]}, sizeof(tum_f4));
    memcpy(out->v + face.count, &(tum_f4){out->v[0], out->v[0], out->v[0], out->v[0]}, sizeof(tum_f4));
    memcpy(out->h + face.count, &(tum_f4){out->h[0], out->h[0], out->h[0], out->h[0]}, sizeof(tum_f4));
}

typedef struct {
    m3 frame;
    float reach, slop;
    tum_patch *patch;
} clipper;

// Adds the points of the lanes in `lanes` that are within reach; `low` and `high` are heights on b and on a.
static inline void add_points(const clipper *c, uint32_t lanes, tum_f4 u, tum_f4 v, tum_f4 low, tum_f4 high) {
    tum_f4 separation = high - low, middle = (high + low) * 0.5f;
    tum_patch *patch = c->patch;
    for (lanes &= i4_bits(separation < c->reach); lanes; lanes &= lanes - 1) {
        if (patch->count == TUM_PATCH_POINTS)
            patch->count =
                tum_choose_points(patch->points, patch->count, patch->normal, (tum_tolerances){c->reach, c->slop});
        int k = __builtin_ctz(lanes);
        patch->points[patch->count++] =
            (tum_patch_point){m3_apply(c->frame, (v3){u[k], v[k], middle[k]}), separation[k], separation[k]};
    }
}

// Adds points of height `h` that lie over or under the face `flat`.
static inline void add_over(const clipper *c, const outline *flat, uint32_t lanes, tum_f4 u, tum_f4 v, tum_f4 h) {
    tum_f4 level = (flat->offset - flat->normal.x * u - flat->normal.y * v) / flat->normal.z;
    bool is_b = flat->normal.z > 0;
    add_points(c, lanes, u, v, is_b ? level : h, is_b ? h : level);
}

static inline uint32_t lanes_left(uint32_t count, uint32_t first) { return (1u << u32_min(count - first, 4)) - 1; }

// The ends of the parts of `edges` that lie within `window`, four edges at a time (Liang and Barsky, 1984). Returns
// whether all of them lie within it.
static bool clip_edges(const clipper *c, const outline *edges, const outline *window) {
    float turn = copysignf(1, window->normal.z);
    bool whole = true;
    for (uint32_t i = 0; i < edges->count; i += 4) {
        tum_f4 u0 = f4_load(edges->u + i), v0 = f4_load(edges->v + i), h0 = f4_load(edges->h + i);
        tum_f4 du = f4_load(edges->u + i + 1) - u0, dv = f4_load(edges->v + i + 1) - v0,
               dh = f4_load(edges->h + i + 1) - h0;
        tum_f4 enter = f4_splat(0), spare = f4_splat(0); // the fractions cut from each edge's start and end
        tum_i4 outside = {0, 0, 0, 0};
        for (uint32_t j = 0; j < window->count; j++) {
            float in_u = turn * (window->v[j] - window->v[j + 1]), in_v = turn * (window->u[j + 1] - window->u[j]);
            float give = 0.25f * c->slop * (fabsf(in_u) + fabsf(in_v));
            tum_f4 start = (u0 - window->u[j]) * in_u + (v0 - window->v[j]) * in_v + give,
                   change = du * in_u + dv * in_v;
            tum_i4 starts_out = start < 0, ends_out = start + change < 0;
            tum_f4 crossing = -start / change;
            outside |= starts_out & ends_out;
            enter = f4_max(enter, f4_keep(starts_out & ~ends_out, crossing));
            spare = f4_max(spare, f4_keep(ends_out & ~starts_out, 1 - crossing));
        }
        uint32_t lanes = lanes_left(edges->count, i), live = lanes & i4_bits(~outside & (enter + spare <= 1));
        uint32_t cut = live & i4_bits(spare > 0);
        whole &= live == lanes && !cut;
        add_over(c, window, live, u0 + du * enter, v0 + dv * enter, h0 + dh * enter);
        tum_f4 leave = 1 - spare;
        if (cut && edges->flat) add_over(c, window, cut, u0 + du * leave, v0 + dv * leave, h0 + dh * leave);
    }
    return whole;
}

static void add_corners_within(const clipper *c, const outline *corners, const outline *window) {
    float turn = copysignf(1, window->normal.z);
    for (uint32_t i = 0; i < corners->count; i += 4) {
        tum_f4 u = f4_load(corners->u + i), v = f4_load(corners->v + i);
        tum_i4 inside = {-1, -1, -1, -1};
        for (uint32_t j = 0; j < window->count; j++) {
            float in_u = turn * (window->v[j] - window->v[j + 1]), in_v = turn * (window->u[j + 1] - window->u[j]);
            inside &= (u - window->u[j]) * in_u + (v - window->v[j]) * in_v > 0;
        }
        uint32_t lanes = lanes_left(corners->count, i) & i4_bits(inside);
        if (lanes) add_over(c, window, lanes, u, v, f4_load(corners->h + i));
    }
}

// Two round sides that lie along each other touch at both ends of the stretch that they share.
static void clip_sides(const clipper *c, const outline *a, const outline *b, float radius_a, float radii) {
    float bu = b->u[1] - b->u[0], bv = b->v[1] - b->v[0], length2 = bu * bu + bv * bv;
    float au = a->u[1] - a->u[0], av = a->v[1] - a->v[0], along = au * bu + av * bv;
    if (!(fabsf(au * bv - av * bu) < 0.2f * fabsf(along))) return;
    float start = (a->u[0] - b->u[0]) * bu + (a->v[0] - b->v[0]) * bv;
    tum_f4 on_a = f4_min(f4_max(((tum_f4){0, length2, 0, 0} - start) / along, f4_splat(0)), f4_splat(1));
    if (on_a[0] == on_a[1]) return;
    tum_f4 u = a->u[0] + au * on_a, v = a->v[0] + av * on_a, on_b = (start + along * on_a) / length2;
    tum_f4 aside = (u - b->u[0]) * bv - (v - b->v[0]) * bu;
    // The sides curve away from each other by aside^2 / (2 radii).
    tum_f4 high = a->h[0] + (a->h[1] - a->h[0]) * on_a + aside * aside / (2 * radii * length2);
    tum_f4 shift = aside * (radius_a / (radii * length2));
    add_points(c, 3, u - shift * bv, v + shift * bu, b->h[0] + (b->h[1] - b->h[0]) * on_b, high);
}

static float lean(const outline *o) { return o->flat ? fabsf(o->normal.z) : 0; }

void tum_clip_faces(const tum_element *a, const tum_element *b, const tum_gap *gap, float reach, float slop,
                    tum_patch *patch) {
    v3 across = v3_perpendicular(gap->normal);
    clipper c = {{across, v3_cross(gap->normal, across), gap->normal}, reach, slop, patch};
    patch->normal = gap->normal;
    patch->count = 0;
    outline of_a, of_b;
    make_outline(a, b, &c.frame, -1, gap->vertex_a, &of_a);
    make_outline(b, a, &c.frame, 1, gap->vertex_b, &of_b);
    bool b_frames = of_a.count != 0 && (of_b.count == 0 || lean(&of_b) + 1e-5f >= lean(&of_a));
    const outline *window = b_frames ? &of_b : &of_a, *edges = b_frames ? &of_a : &of_b;
    if (lean(window) > 0.1f) {
        if (!clip_edges(&c, edges, window) && lean(edges) > 0.1f) add_corners_within(&c, window, edges);
        // The search only approaches a curved shape's normal; a face that nearly has it gives it exactly.
        if ((a->type == TUM_CYLINDER || b->type == TUM_CYLINDER) && lean(window) > 0.99999f)
            patch->normal = v3_scale(m3_apply(c.frame, window->normal), b_frames ? 1 : -1);
    } else if (of_a.count == 2 && of_b.count == 2) {
        clip_sides(&c, &of_a, &of_b, a->radius + a->half.x, a->radius + a->half.x + b->radius + b->half.x);
    }
}

static void bring_forward(tum_patch_point *points, uint32_t to, uint32_t from) {
    tum_patch_point chosen = points[from];
    points[from] = points[to];
    points[to] = chosen;
}

// Twice the area of a triangle, seen along the normal.
static float area(v3 normal, v3 p, v3 q, v3 r) { return v3_dot(normal, v3_cross(v3_sub(q, p), v3_sub(r, p))); }

// How much a point widens the `chosen` ones: as a length, then as an area.
static inline float widening(const tum_patch_point *points, uint32_t chosen, v3 normal, v3 point) {
    v3 p = points[0].position, q = points[1].position;
    if (chosen == 1) return v3_length(v3_sub(point, p));
    if (chosen == 2) return fabsf(area(normal, p, q, point));
    v3 r = points[2].position, out = area(normal, p, q, r) > 0 ? v3_neg(normal) : normal;
    return f_max(area(out, p, q, point), f_max(area(out, q, r, point), area(out, r, p, point)));
}

uint32_t tum_choose_points(tum_patch_point *points, uint32_t count, v3 normal, tum_tolerances tolerances) {
    if (count < 2) return count;
    // Among points that are about as low, the lean outwards picks the same corner every tick.
    uint32_t best = 0;
    float best_score = -INFINITY;
    for (uint32_t k = 0; k < count; k++) {
        float out = v3_length(v3_sub(points[k].position, points[0].position));
        float score = tolerances.slop * out / (out + 10 * tolerances.margin) - points[k].lowest;
        if (score > best_score) best_score = score, best = k;
    }
    bring_forward(points, 0, best);
    float least = tolerances.slop, give = 4 * tolerances.slop;
    for (uint32_t chosen = 1; chosen < TUM_MANIFOLD_POINTS; chosen++) {
        best = 0, best_score = 0;
        for (uint32_t k = chosen; k < count; k++) {
            // A point that bears weight counts for more than a wider one that hovers.
            float width = widening(points, chosen, normal, points[k].position);
            float score = width / (give + f_max(points[k].lowest - points[0].lowest, 0));
            if (width > least && score > best_score) best_score = score, best = k;
        }
        if (best == 0) return chosen;
        bring_forward(points, chosen, best);
        if (chosen == 1) least *= v3_length(v3_sub(points[1].position, points[0].position));
    }
    return TUM_MANIFOLD_POINTS;
}
