#include "core/collision/patch.h"

enum { MAX_CORNERS = 64 };

// The face, edge or point that an element shows to the other, in the contact's frame: u and v across, h along the
// normal.
typedef struct {
    uint32_t count; // 0 for a plane
    bool flat;      // a plane or a polygon, so that what follows holds
    vec normal;     // outwards; the corners run anticlockwise about it
    float offset;   // normal . corner
    float u[MAX_CORNERS + 4], v[MAX_CORNERS + 4], h[MAX_CORNERS + 4];
} outline;

// An element's face in its own frame.
typedef struct {
    uint32_t count;
    vec normal;
    float offset;
    vec corners[MAX_CORNERS];
} local_face;

static void box_face(vec half, vec toward, local_face *face) {
    vec lean = vec_abs(toward), s, t;
    if (lean[1] >= lean[0] && lean[1] >= lean[2]) {
        float sign = copysignf(1, toward[1]);
        face->normal = (vec){0, sign, 0}, s = (vec){0, 0, half[2]}, t = (vec){sign * half[0], 0, 0};
    } else if (lean[0] >= lean[2]) {
        float sign = copysignf(1, toward[0]);
        face->normal = (vec){sign, 0, 0}, s = (vec){0, half[1], 0}, t = (vec){0, 0, sign * half[2]};
    } else {
        float sign = copysignf(1, toward[2]);
        face->normal = (vec){0, 0, sign}, s = (vec){half[0], 0, 0}, t = (vec){0, sign * half[1], 0};
    }
    vec middle = face->normal * half, ahead = middle + s, behind = middle - s;
    face->offset = vec_dot(middle, face->normal);
    face->count = 4;
    face->corners[0] = ahead + t, face->corners[1] = behind + t;
    face->corners[2] = behind - t, face->corners[3] = ahead - t;
}

static void hull_face(const tum_convex *hull, vec toward, uint32_t vertex, local_face *face) {
    if (vertex == TUM_NO_VERTEX) vertex = tum_hull_support(hull, toward, 0);
    uint32_t best = 0;
    float best_lean = -INFINITY;
    for (uint32_t link = hull->first_edge[vertex]; link < hull->first_edge[vertex + 1]; link++) {
        float lean = vec_dot(vec_from(hull->planes[hull->edge_faces[link]].normal), toward);
        best = lean > best_lean ? hull->edge_faces[link] : best;
        best_lean = f_max(lean, best_lean);
    }
    tum_face range = hull->faces[best];
    face->normal = vec_from(hull->planes[best].normal);
    face->offset = hull->planes[best].offset;
    face->count = 0;
    for (uint32_t k = 0, stride = (range.count + MAX_CORNERS - 1u) / MAX_CORNERS; k < range.count; k += stride)
        face->corners[face->count++] = vec_from(hull->vertices[hull->corners[range.first + k]]);
}

// A cap stands as a polygon on its rim. Lying flat, the polygon is fixed to the cylinder, so that contacts persist;
// tilted, a corner is at the lowest point; under something small, the corners crowd near that.
static void cylinder_face(const tum_element *e, const tum_element *other, vec toward, local_face *face) {
    vec radial = {toward[0], 0, toward[2]};
    if (fabsf(toward[1]) < 0.7f) {
        vec side = radial * (e->half[0] / vec_length(radial));
        face->count = 2;
        face->corners[0] = (vec){side[0], e->half[1], side[2]}, face->corners[1] = (vec){side[0], -e->half[1], side[2]};
        return;
    }
    float sign = copysignf(1, toward[1]), fine = 0.5f * other->outer / e->half[0];
    bool crowded = fine < 0.25f;
    if (crowded) radial = tum_to_local(e, other->center) * (vec){1, 0, 1};
    if (!crowded && vec_length2(radial) < 0.005f * 0.005f) radial = (vec){1, 0, 0};
    vec s = vec_normalize_or(radial, (vec){1, 0, 0}) * e->half[0], t = {sign * s[2], 0, -sign * s[0]};
    face->normal = (vec){0, sign, 0};
    face->offset = e->half[1];
    // Tangents of half of each corner's angle from s.
    const float tangents[] = {0.5f * fine, fine, 0.41421356f, 1, 2.41421356f};
    uint32_t side_count = crowded ? 5 : 3;
    face->count = 2 * side_count + 2;
    vec middle = {0, sign * e->half[1], 0};
    face->corners[0] = middle + s, face->corners[side_count + 1] = middle - s;
    for (uint32_t k = 1; k <= side_count; k++) {
        float x = tangents[4 - side_count + k], scale = 1 / (1 + x * x);
        vec foot = middle + s * ((1 - x * x) * scale);
        face->corners[k] = foot + t * (2 * x * scale);
        face->corners[face->count - k] = foot - t * (2 * x * scale);
    }
}

static void triangle_face(const tum_facet *facet, vec toward, local_face *face) {
    uint32_t back = vec_dot(facet->normal, toward) < 0;
    face->count = 3;
    face->normal = back ? -facet->normal : facet->normal;
    face->offset = vec_dot(face->normal, facet->corners[0]);
    face->corners[0] = facet->corners[0];
    face->corners[1] = facet->corners[1 + back], face->corners[2] = facet->corners[2 - back];
}

// `frame` holds the contact's axes, and `side` is 1 where the element faces along the normal and -1 where against.
static void make_outline(const tum_element *e, const tum_element *other, const mat *frame, float side, uint32_t vertex,
                         outline *out) {
    mat rows = {mat_apply(e->rows, frame->x), mat_apply(e->rows, frame->y), mat_apply(e->rows, frame->z)};
    vec toward = rows.z * side, origin = mat_apply_transposed(*frame, e->position);
    local_face face;
    face.count = 0, face.normal = (vec){0, 1, 0}, face.offset = 0;
    switch (e->type) {
    case TUM_BOX: box_face(e->half, toward, &face); break;
    case TUM_HULL: hull_face(e->hull, toward, vertex, &face); break;
    case TUM_CYLINDER: cylinder_face(e, other, toward, &face); break;
    case TUM_TRIANGLE: triangle_face(e->facet, toward, &face); break;
    case TUM_PLANE: break;
    default:
        face.count = e->half[1] > 0 ? 2 : 1;
        face.corners[0] = e->half, face.corners[1] = -e->half;
        origin[2] += side * e->radius;
    }
    out->count = face.count;
    out->flat = face.count != 1 && face.count != 2;
    out->normal = mat_apply_transposed(rows, face.normal);
    out->offset = face.offset + vec_dot(out->normal, origin);
    if (face.count == 0) return;
    for (uint32_t k = 0; k < face.count; k++) {
        vec corner = origin + mat_apply_transposed(rows, face.corners[k]);
        out->u[k] = corner[0], out->v[k] = corner[1], out->h[k] = corner[2];
    }
    // The loop closes, and fills its last group of four.
    memcpy(out->u + face.count, &(tum_f4){out->u[0], out->u[0], out->u[0], out->u[0]}, sizeof(tum_f4));
    memcpy(out->v + face.count, &(tum_f4){out->v[0], out->v[0], out->v[0], out->v[0]}, sizeof(tum_f4));
    memcpy(out->h + face.count, &(tum_f4){out->h[0], out->h[0], out->h[0], out->h[0]}, sizeof(tum_f4));
}

typedef struct {
    mat frame;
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
            (tum_patch_point){mat_apply(c->frame, (vec){u[k], v[k], middle[k]}), separation[k], separation[k]};
    }
}

// Adds points of height `h` that lie over or under the face `flat`.
static inline void add_over(const clipper *c, const outline *flat, uint32_t lanes, tum_f4 u, tum_f4 v, tum_f4 h) {
    tum_f4 level = (flat->offset - flat->normal[0] * u - flat->normal[1] * v) / flat->normal[2];
    bool is_b = flat->normal[2] > 0;
    add_points(c, lanes, u, v, is_b ? level : h, is_b ? h : level);
}

static inline uint32_t lanes_left(uint32_t count, uint32_t first) { return (1u << u32_min(count - first, 4)) - 1; }

// The ends of the parts of `edges` that lie within `window`, four edges at a time (Liang and Barsky, 1984). Returns
// whether all of them lie within it.
static bool clip_edges(const clipper *c, const outline *edges, const outline *window) {
    float turn = copysignf(1, window->normal[2]);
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
    float turn = copysignf(1, window->normal[2]);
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

static float lean(const outline *o) { return o->flat ? fabsf(o->normal[2]) : 0; }

void tum_clip_faces(const tum_element *a, const tum_element *b, const tum_gap *gap, float reach, float slop,
                    tum_patch *patch) {
    vec across = vec_perpendicular(gap->normal);
    clipper c = {{across, vec_cross(gap->normal, across), gap->normal}, reach, slop, patch};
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
            patch->normal = mat_apply(c.frame, window->normal) * (b_frames ? 1.0f : -1.0f);
    } else if (of_a.count == 2 && of_b.count == 2) {
        clip_sides(&c, &of_a, &of_b, a->radius + a->half[0], a->radius + a->half[0] + b->radius + b->half[0]);
    }
}

static void bring_forward(tum_patch_point *points, uint32_t to, uint32_t from) {
    tum_patch_point chosen = points[from];
    points[from] = points[to];
    points[to] = chosen;
}

// Twice the area of a triangle, seen along the normal.
static float area(vec normal, vec p, vec q, vec r) { return vec_dot(normal, vec_cross(q - p, r - p)); }

// How much a point widens the `chosen` ones: as a length, then as an area.
static inline float widening(const tum_patch_point *points, uint32_t chosen, vec normal, vec point) {
    vec p = points[0].position, q = points[1].position;
    if (chosen == 1) return vec_length(point - p);
    if (chosen == 2) return fabsf(area(normal, p, q, point));
    vec r = points[2].position, out = area(normal, p, q, r) > 0 ? -normal : normal;
    return f_max(area(out, p, q, point), f_max(area(out, q, r, point), area(out, r, p, point)));
}

uint32_t tum_choose_points(tum_patch_point *points, uint32_t count, vec normal, tum_tolerances tolerances) {
    if (count < 2) return count;
    // Among points that are about as low, the lean outwards picks the same corner every tick.
    uint32_t best = 0;
    float best_score = -INFINITY;
    for (uint32_t k = 0; k < count; k++) {
        float out = vec_length(points[k].position - points[0].position);
        float score = tolerances.slop * out / (out + 10 * tolerances.margin) - points[k].lowest;
        if (score > best_score) best_score = score, best = k;
    }
    bring_forward(points, 0, best);
    float least = tolerances.slop;
    for (uint32_t chosen = 1; chosen < TUM_MANIFOLD_POINTS; chosen++) {
        best = 0, best_score = 0;
        for (uint32_t k = chosen; k < count; k++) {
            // A point that bears weight counts for more than a wider one that hovers.
            float width = widening(points, chosen, normal, points[k].position);
            float hover =
                f_min(points[k].separation - f_max(points[0].separation, 0), points[k].lowest - points[0].lowest);
            float score = width / (tolerances.slop + f_max(hover, 0));
            if (width > least && score > best_score) best_score = score, best = k;
        }
        if (best == 0) return chosen;
        bring_forward(points, chosen, best);
        if (chosen == 1) least *= vec_length(points[1].position - points[0].position);
    }
    return TUM_MANIFOLD_POINTS;
}
