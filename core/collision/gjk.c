// The distance between convex cores by GJK (Gilbert, Johnson and Keerthi, 1988), warm started from the last tick's
// simplex.
#include "core/collision/simplex.h"
#include "core/collision/simplex_cache.h"

enum { MAX_ITERATIONS = 48 };

// ---- The closest point of a simplex to the origin

// The vertex, edge or face that it is on.
typedef struct {
    dv3 point;
    double distance2;
    uint32_t vertices; // a bit for each
    double weights[3]; // of those vertices, in order
} closest_feature;

// Replaces `best` if this edge is nearer. The line p + t (q - p) is closest at t = -p . (q - p) / |q - p|^2.
TUM_FORCE_INLINE void solve_edge(const tum_simplex *s, uint32_t i, uint32_t j, closest_feature *best) {
    assert(i < j && j < s->count);
    dv3 point = s->vertices[i].point;
    dv3 along = dv3_sub(s->vertices[j].point, point);
    double projection = -dv3_dot(point, along);
    double length2 = dv3_dot(along, along);

    double t = 0;
    uint32_t vertices = 1u << i;
    if (projection >= length2) {
        point = s->vertices[j].point;
        vertices = 1u << j;
    } else if (projection > 0) {
        t = projection / length2;
        point = dv3_add(point, dv3_scale(along, t));
        vertices |= 1u << j;
    }

    double distance2 = dv3_dot(point, point);
    if (distance2 < best->distance2)
        *best = (closest_feature){.point = point, .distance2 = distance2, .vertices = vertices, .weights = {1 - t, t}};
}

// Likewise for a triangle. If all three weights are positive, the closest point is n (n . p) / (n . n). Otherwise it
// is on an edge opposite a vertex whose weight is not.
TUM_FORCE_INLINE void solve_triangle(const tum_simplex *s, uint32_t i, uint32_t j, uint32_t k, closest_feature *best) {
    assert(i < j && j < k && k < s->count);
    dv3 p = s->vertices[i].point;
    dv3 q = s->vertices[j].point;
    dv3 r = s->vertices[k].point;
    dv3 normal = tum_triangle_normal(p, q, r);
    double w[3];
    tum_triangle_weights(p, q, r, normal, w);

    if ((w[0] > 0) & (w[1] > 0) & (w[2] > 0)) {
        double scale = 1 / dv3_dot(normal, normal);
        double height = dv3_dot(normal, p);
        double distance2 = height * height * scale;
        if (distance2 < best->distance2)
            *best = (closest_feature){.point = dv3_scale(normal, height * scale),
                                      .distance2 = distance2,
                                      .vertices = 1u << i | 1u << j | 1u << k,
                                      .weights = {w[0] * scale, w[1] * scale, w[2] * scale}};
        return;
    }

    if (!(w[0] > 0)) solve_edge(s, j, k, best);
    if (!(w[1] > 0)) solve_edge(s, i, k, best);
    if (!(w[2] > 0)) solve_edge(s, i, j, best);
}

// Returns whether the origin is inside. The last vertex is the newest, and the origin is on its side of the other
// three, so only the three faces at that vertex need a test.
TUM_FORCE_INLINE bool solve_tetrahedron(const tum_simplex *s, closest_feature *best) {
    const tum_simplex_vertex *v = s->vertices;
    double volume = tum_simplex_volume(s);
    bool inside = true;
    for (uint32_t i = 0; i < 3; i++) {
        uint32_t j = i == 2 ? 0 : i + 1;
        if (dv3_dot(dv3_cross(v[i].point, v[j].point), v[3].point) * volume > 0) continue;
        inside = false;
        solve_triangle(s, u32_min(i, j), u32_max(i, j), 3, best);
    }
    return inside;
}

// Drops the vertices that the feature doesn't use.
static void reduce_simplex(tum_simplex *s, const closest_feature *feature) {
    assert(feature->vertices > 0 && feature->vertices < 1u << s->count && feature->vertices != 15);
    s->weights[0] = feature->weights[0];
    s->weights[1] = feature->weights[1];
    s->weights[2] = feature->weights[2];
    if (feature->vertices == (1u << s->count) - 1) return;

    s->count = 0;
    for (uint32_t left = feature->vertices; left; left &= left - 1)
        s->vertices[s->count++] = s->vertices[__builtin_ctz(left)];
}

// ---- The simplex cache

// Returns the count of vertices, or 0 if the hint doesn't fit these shapes.
static uint32_t read_cache(const tum_subshape *a, const tum_subshape *b, const tum_pair_hint *hint, tum_simplex *s) {
    uint64_t bits = hint->words[0] | (uint64_t)hint->words[1] << 32;
    uint32_t count = bits & ((1 << TUM_COUNT_BITS) - 1);
    uint32_t count_a = tum_vertex_count(a);
    uint32_t count_b = tum_vertex_count(b);

    bits >>= TUM_COUNT_BITS;
    for (uint32_t k = 0; k < count; k++) {
        uint32_t i = bits & TUM_VERTEX_MASK;
        uint32_t j = bits >> TUM_VERTEX_BITS & TUM_VERTEX_MASK;
        if (i >= count_a || j >= count_b) return 0;
        s->vertices[k] = tum_make_simplex_vertex(tum_from_local(a, tum_local_vertex(a, i)),
                                                 tum_from_local(b, tum_local_vertex(b, j)), i, j);
        bits >>= 2 * TUM_VERTEX_BITS;
    }
    return count;
}

static void write_cache(const tum_simplex *s, dv3 normal, tum_pair_hint *hint) {
    assert(s->count >= 1 && s->count <= 3);
    bool reverse = s->count == 3 && dv3_dot(tum_simplex_normal(s), normal) < 0;
    uint32_t pairs[3];
    for (uint32_t k = 0; k < s->count; k++) {
        const tum_simplex_vertex *v = &s->vertices[reverse ? 2 - k : k];
        pairs[k] = v->vertex_a | v->vertex_b << TUM_VERTEX_BITS;
    }
    *hint = tum_pack_hint(pairs, s->count);
}

tum_pair_hint tum_hint_from_triangle(uint32_t vertex_a, const uint32_t corners[3]) {
    uint32_t pairs[3];
    for (uint32_t k = 0; k < 3; k++) {
        assert(vertex_a <= TUM_VERTEX_MASK && corners[k] <= TUM_VERTEX_MASK);
        pairs[k] = vertex_a | corners[k] << TUM_VERTEX_BITS;
    }
    return tum_pack_hint(pairs, 3);
}

// ---- The iteration

// In a resting contact, the origin stays just under the same face of A - B from tick to tick. If it is under the
// cached triangle, and no support point lies beyond that, then the triangle gives the depth and EPA is not needed.
static bool cached_face_gives_depth(const tum_subshape *a, const tum_subshape *b, const tum_simplex *s,
                                    double tolerance, dv3 *normal, double *distance) {
    const tum_simplex_vertex *v = s->vertices;
    dv3 inwards = tum_simplex_normal(s);
    if (dv3_dot(inwards, v[0].point) > 0) return false;

    *normal = dv3_scale(inwards, 1 / dv3_length(inwards));
    *distance = dv3_dot(*normal, v[0].point);
    bool shallow = *distance > -0.05f * f_min(a->inner_radius, b->inner_radius);
    return shallow && *distance - dv3_dot(*normal, tum_minkowski_support(a, b, *normal, v).point) <= tolerance;
}

// EPA works on a copy, so that the caller's normal can stay in registers.
TUM_FORCE_INLINE double find_depth(const tum_subshape *a, const tum_subshape *b, double tolerance, tum_simplex *s,
                                   dv3 *normal) {
    dv3 found = *normal;
    double distance = tum_epa(a, b, tolerance, s, &found);
    *normal = found;
    return distance;
}

// With v the simplex's closest point to the origin, n = v / |v| and w the support point of A - B against n,
//     n . w <= distance <= |v|.
// Each iteration adds w to the simplex, until those bounds meet. Returns the signed distance between the cores, or a
// lower bound on it that is over `cutoff`.
static double iterate(const tum_subshape *a, const tum_subshape *b, double cutoff, tum_simplex *s, dv3 *normal) {
    bool a_is_point = !(a->outer_radius > 0);
    double size = a_is_point ? 1e-3f * b->outer_radius : f_min(a->outer_radius, b->outer_radius);
    double tolerance = 2e-6 * size;
    double per_size = 1 / (size + 1e-9);
    double distance = INFINITY;
    closest_feature feature = {.distance2 = INFINITY};

    for (uint32_t iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        assert(s->count >= 1 && s->count <= 4);
        double previous2 = feature.distance2;
        s->iterations++;
        if (s->count == 4) {
            if (solve_tetrahedron(s, &feature)) return find_depth(a, b, tolerance, s, normal);
        } else if (s->count == 3) {
            solve_triangle(s, 0, 1, 2, &feature);
        } else if (s->count == 2) {
            solve_edge(s, 0, 1, &feature);
        } else {
            dv3 point = s->vertices[0].point;
            feature =
                (closest_feature){.point = point, .distance2 = dv3_dot(point, point), .vertices = 1, .weights = {1}};
        }

        // With no progress, rounding error has been reached. Drop the vertex that was just added.
        if (!(feature.distance2 < previous2)) {
            if (iteration > 0) s->count--;
            break;
        }
        reduce_simplex(s, &feature);
        if (iteration == 0 && s->count == 3 && cached_face_gives_depth(a, b, s, tolerance, normal, &distance)) break;

        distance = sqrt(feature.distance2);
        if (distance < 1e-3 * tolerance) return find_depth(a, b, tolerance, s, normal);
        *normal = dv3_scale(feature.point, 1 / distance);

        // The search doesn't wait for the square root and the division. Scaling keeps it within the range of floats.
        dv3 direction = dv3_scale(feature.point, per_size);
        tum_simplex_vertex next = tum_minkowski_support(a, b, direction, &s->vertices[s->count - 1]);
        double lower_bound = dv3_dot(*normal, next.point);
        if (lower_bound > cutoff) return lower_bound;
        if (distance - lower_bound <= tolerance || iteration == MAX_ITERATIONS - 1) break;
        s->vertices[s->count++] = next;
    }
    return distance;
}

// The closest point on b's core: the weighted sum of the simplex's.
static vec witness_on_b(const tum_subshape *a, const tum_subshape *b, const tum_simplex *s) {
    const tum_simplex_vertex *v = s->vertices;
    if (b->outer_radius < 16 * a->outer_radius) {
        vec point = v[0].on_b;
        for (uint32_t k = 1; k < s->count; k++) point += (v[k].on_b - v[0].on_b) * (float)s->weights[k];
        return point;
    }

    // A large b's vertices may be too far away for floats.
    dv3 sum = {0, 0, 0};
    for (uint32_t k = 0; k < s->count; k++) sum = dv3_add(sum, dv3_scale(vec_widen(v[k].on_b), s->weights[k]));
    return vec_narrow(sum);
}

void tum_gjk(const tum_subshape *a, const tum_subshape *b, float cutoff, tum_pair_hint *hint,
             tum_closest_points *closest) {
    assert(a->type != TUM_PLANE && b->type != TUM_PLANE);
    tum_simplex s;
    s.weights[0] = 1;
    s.weights[1] = 0;
    s.weights[2] = 0;
    s.iterations = 0;
    s.count = read_cache(a, b, hint, &s);

    // With no cache, start on the axis between the centres, which may already separate them.
    double distance = -INFINITY;
    dv3 normal = {0, 1, 0};
    if (s.count == 0) {
        normal = vec_widen(vec_normalize_or(a->center - b->center, (vec){0, 1, 0}));
        s.vertices[s.count++] = tum_minkowski_support(a, b, normal, &(tum_simplex_vertex){0});
        distance = dv3_dot(normal, s.vertices[0].point);
    }

    float radii = a->radius + b->radius;
    if (!(distance > cutoff + radii)) distance = iterate(a, b, cutoff + radii, &s, &normal);
    write_cache(&s, normal, hint);

    vec point = witness_on_b(a, b, &s);
    vec n = vec_narrow(normal);
    *closest = (tum_closest_points){.normal = n,
                                    .distance = (float)distance - radii,
                                    .point = point + n * b->radius,
                                    .vertex_a = s.vertices[0].vertex_a,
                                    .vertex_b = s.vertices[0].vertex_b,
                                    .iterations = s.iterations};
}
