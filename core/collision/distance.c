// The distance between convex cores (Gilbert, Johnson and Keerthi, 1988), started from the last tick's simplex.
#include "core/collision/simplex.h"

enum { MAX_STEPS = 48, VERTEX_BITS = 10, VERTEX_MASK = (1 << VERTEX_BITS) - 1 };
_Static_assert(TUM_MAX_CONVEX_VERTICES <= 1 << VERTEX_BITS, "a hint holds six vertex numbers and a count");

// The part of a simplex that is nearest to the origin.
typedef struct {
    dv3 point;
    double length2;
    uint32_t corners;  // a bit for each
    double weights[3]; // of those corners, in order
} nearest_part;

// Here and below, corners are given in rising order.
TUM_HOT void try_edge(const tum_simplex *s, uint32_t i, uint32_t j, nearest_part *best) {
    dv3 p = s->corners[i].at, along = dv3_sub(s->corners[j].at, p);
    double reach = -dv3_dot(p, along), length2 = dv3_dot(along, along), t = 0;
    uint32_t corners = 1u << i;
    if (reach >= length2)
        p = s->corners[j].at, corners = 1u << j;
    else if (reach > 0)
        t = reach / length2, p = dv3_add(p, dv3_scale(along, t)), corners |= 1u << j;
    double distance2 = dv3_dot(p, p);
    if (distance2 < best->length2) *best = (nearest_part){p, distance2, corners, {1 - t, t, 0}};
}

static void try_triangle(const tum_simplex *s, uint32_t i, uint32_t j, uint32_t k, nearest_part *best) {
    dv3 p = s->corners[i].at, q = s->corners[j].at, r = s->corners[k].at, normal = tum_triangle_normal(p, q, r);
    double w[3];
    tum_triangle_weights(p, q, r, normal, w);
    if ((w[0] > 0) & (w[1] > 0) & (w[2] > 0)) {
        double scale = 1 / dv3_dot(normal, normal), height = dv3_dot(normal, p), distance2 = height * height * scale;
        if (distance2 < best->length2)
            *best = (nearest_part){dv3_scale(normal, height * scale),
                                   distance2,
                                   1u << i | 1u << j | 1u << k,
                                   {w[0] * scale, w[1] * scale, w[2] * scale}};
        return;
    }
    if (!(w[0] > 0)) try_edge(s, j, k, best);
    if (!(w[1] > 0)) try_edge(s, i, k, best);
    if (!(w[2] > 0)) try_edge(s, i, j, best);
}

// The last corner is the newest, and the origin is on its side of the others. Returns whether the origin is inside.
static bool try_tetrahedron(const tum_simplex *s, nearest_part *best) {
    const tum_difference *c = s->corners;
    double volume = dv3_dot(tum_triangle_normal(c[0].at, c[1].at, c[2].at), dv3_sub(c[3].at, c[0].at));
    bool inside = true;
    for (uint32_t i = 0; i < 3; i++) {
        uint32_t j = i == 2 ? 0 : i + 1;
        if (dv3_dot(dv3_cross(c[i].at, c[j].at), c[3].at) * volume > 0) continue;
        inside = false;
        try_triangle(s, u32_min(i, j), u32_max(i, j), 3, best);
    }
    return inside;
}

static void keep_part(tum_simplex *s, const nearest_part *part) {
    memcpy(s->weights, part->weights, sizeof part->weights);
    if (part->corners == (1u << s->count) - 1) return;
    s->count = 0;
    for (uint32_t left = part->corners; left; left &= left - 1)
        s->corners[s->count++] = s->corners[__builtin_ctz(left)];
}

static uint32_t recall(const tum_element *a, const tum_element *b, const tum_pair_hint *hint, tum_simplex *s) {
    uint64_t bits = hint->words[0] | (uint64_t)hint->words[1] << 32;
    uint32_t count = bits & 3, count_a = tum_vertex_count(a), count_b = tum_vertex_count(b);
    bits >>= 2;
    for (uint32_t k = 0; k < count; k++, bits >>= 2 * VERTEX_BITS) {
        uint32_t i = bits & VERTEX_MASK, j = bits >> VERTEX_BITS & VERTEX_MASK;
        if (i >= count_a || j >= count_b) return 0;
        s->corners[k] = tum_make_difference(tum_from_local(a, tum_local_vertex(a, i)),
                                            tum_from_local(b, tum_local_vertex(b, j)), i, j);
    }
    return count;
}

// A triangle is stored anticlockwise about the normal, which tells the next tick which of its sides is outside.
static void remember(const tum_simplex *s, dv3 normal, tum_pair_hint *hint) {
    const tum_difference *c = s->corners;
    uint32_t flip = s->count == 3 && dv3_dot(tum_triangle_normal(c[0].at, c[1].at, c[2].at), normal) < 0;
    uint64_t bits = s->count;
    for (uint32_t k = 0; k < s->count; k++) {
        const tum_difference *corner = &c[flip ? 2 - k : k];
        bits |= (uint64_t)(corner->vertex_a | corner->vertex_b << VERTEX_BITS) << (2 + 2 * VERTEX_BITS * k);
    }
    *hint = (tum_pair_hint){{(uint32_t)bits, (uint32_t)(bits >> 32)}};
}

tum_pair_hint tum_hint_from_vertices(uint32_t vertex_a, uint32_t vertex_b) {
    return (tum_pair_hint){{1 | (vertex_a | vertex_b << VERTEX_BITS) << 2, 0}};
}

// In a resting contact the origin stays just under the same triangle of the boundary from tick to tick.
static bool still_resting(const tum_element *a, const tum_element *b, const tum_simplex *s, double tolerance,
                          dv3 *normal, double *distance) {
    const tum_difference *c = s->corners;
    dv3 up = tum_triangle_normal(c[0].at, c[1].at, c[2].at);
    if (dv3_dot(up, c[0].at) > 0) return false;
    *normal = dv3_scale(up, 1 / dv3_length(up));
    *distance = dv3_dot(*normal, c[0].at);
    return *distance > -0.05f * f_min(a->inner, b->inner) &&
           *distance - dv3_dot(*normal, tum_least_difference(a, b, *normal, c).at) <= tolerance;
}

// Returns the signed distance between the cores, or a lower bound on it that is over `cutoff`.
static double descend(const tum_element *a, const tum_element *b, double cutoff, tum_simplex *s, dv3 *normal) {
    double size = a->outer > 0 ? f_min(a->outer, b->outer) : 1e-3f * b->outer; // a may be a point
    double tolerance = 2e-6 * size, distance = INFINITY;
    nearest_part part = {.length2 = INFINITY};
    for (uint32_t step = 0; step < MAX_STEPS; step++) {
        double before = part.length2;
        s->iterations++;
        if (s->count == 4) {
            if (try_tetrahedron(s, &part)) return tum_find_depth(a, b, tolerance, s, normal);
        } else if (s->count == 3) {
            try_triangle(s, 0, 1, 2, &part);
        } else if (s->count == 2) {
            try_edge(s, 0, 1, &part);
        } else {
            part = (nearest_part){s->corners[0].at, dv3_dot(s->corners[0].at, s->corners[0].at), 1, {1, 0, 0}};
        }
        if (!(part.length2 < before)) { // rounding has the last word
            s->count -= step > 0;
            break;
        }
        keep_part(s, &part);
        if (step == 0 && s->count == 3 && still_resting(a, b, s, tolerance, normal, &distance)) break;
        distance = sqrt(part.length2);
        if (distance < 1e-3 * tolerance) return tum_find_depth(a, b, tolerance, s, normal);
        *normal = dv3_scale(part.point, 1 / distance);
        tum_difference next = tum_least_difference(a, b, *normal, &s->corners[s->count - 1]);
        double bound = dv3_dot(*normal, next.at);
        if (bound > cutoff) return bound;
        if (distance - bound <= tolerance || step == MAX_STEPS - 1) break;
        s->corners[s->count++] = next;
    }
    return distance;
}

void tum_search_gap(const tum_element *a, const tum_element *b, float cutoff, tum_pair_hint *hint, tum_gap *gap) {
    tum_simplex s;
    s.weights[0] = 1, s.weights[1] = s.weights[2] = 0;
    s.iterations = 0;
    float rounding = a->radius + b->radius;
    double distance = -INFINITY;
    dv3 normal = {0, 1, 0};
    s.count = recall(a, b, hint, &s);
    if (s.count == 0) {
        normal = vec_widen(vec_normalize_or(a->center - b->center, (vec){0, 1, 0}));
        s.corners[s.count++] = tum_least_difference(a, b, normal, &(tum_difference){0});
        distance = dv3_dot(normal, s.corners[0].at);
    }
    if (!(distance > cutoff + rounding)) distance = descend(a, b, cutoff + rounding, &s, &normal);
    remember(&s, normal, hint);
    vec point = s.corners[0].on_b, n = vec_narrow(normal);
    if (b->outer < 16 * a->outer) {
        for (uint32_t k = 1; k < s.count; k++) point += (s.corners[k].on_b - s.corners[0].on_b) * (float)s.weights[k];
    } else { // b's corners may be too far away for floats
        dv3 sum = {0, 0, 0};
        for (uint32_t k = 0; k < s.count; k++)
            sum = dv3_add(sum, dv3_scale(vec_widen(s.corners[k].on_b), s.weights[k]));
        point = vec_narrow(sum);
    }
    *gap = (tum_gap){
        n,           (float)distance - rounding, point + n * b->radius, s.corners[0].vertex_a, s.corners[0].vertex_b,
        s.iterations};
}
