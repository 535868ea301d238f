// The depth of an overlap, by the expanding polytope algorithm (van den Bergen, 2001).
#include "core/collision/simplex.h"

enum { MAX_CORNERS = 96, MAX_FACES = 2 * MAX_CORNERS };
enum { FACES_PER_ITERATION = 12 }; // going through so many takes as long as a step of GJK

typedef struct {
    dv3 normal; // unit, inwards
    double depth;
    uint8_t corners[3]; // anticlockwise about the normal
} face;

typedef struct {
    tum_difference corners[MAX_CORNERS];
    face faces[MAX_FACES];
    uint32_t corner_count, face_count;
} polytope;

static bool add_face(polytope *p, uint32_t i, uint32_t j, uint32_t k) {
    dv3 normal = tum_triangle_normal(p->corners[i].at, p->corners[j].at, p->corners[k].at);
    double length = dv3_length(normal);
    if (p->face_count == MAX_FACES || !(length > 0)) return false;
    normal = dv3_scale(normal, 1 / length);
    p->faces[p->face_count++] =
        (face){normal, -dv3_dot(normal, p->corners[i].at), {(uint8_t)i, (uint8_t)j, (uint8_t)k}};
    return true;
}

// Replaces the faces that the newest corner is outside by a fan from it to their rim.
static bool expand(polytope *p, double tolerance) {
    uint32_t apex = p->corner_count - 1, edge_count = 0;
    uint8_t rim[3 * MAX_FACES][2];
    for (uint32_t f = p->face_count; f-- > 0;) {
        const face *seen = &p->faces[f];
        if (-dv3_dot(seen->normal, p->corners[apex].at) - seen->depth < 1e-4 * tolerance) continue;
        for (uint32_t k = 0; k < 3; k++) {
            uint8_t from = seen->corners[k], to = seen->corners[k == 2 ? 0 : k + 1];
            uint32_t twin = 0;
            while (twin < edge_count && (rim[twin][0] != to || rim[twin][1] != from)) twin++;
            if (twin < edge_count)
                memmove(rim[twin], rim[--edge_count], sizeof rim[0]);
            else
                rim[edge_count][0] = from, rim[edge_count++][1] = to;
        }
        p->faces[f] = p->faces[--p->face_count];
    }
    for (uint32_t e = 0; e < edge_count; e++)
        if (!add_face(p, rim[e][0], rim[e][1], apex)) return false;
    return edge_count > 0;
}

// A unit vector square to a point, segment or triangle, as near to `guess` as it can be.
static dv3 square_to(const tum_simplex *s, dv3 guess) {
    if (s->count == 1) return guess;
    dv3 along = dv3_sub(s->corners[1].at, s->corners[0].at), out = {0, 0, 0};
    if (s->count == 3) out = tum_triangle_normal(s->corners[0].at, s->corners[1].at, s->corners[2].at);
    if (!(dv3_dot(out, out) > 0)) {
        out = dv3_cross(dv3_cross(along, guess), along);
        if (!(dv3_length(out) > 1e-4 * dv3_dot(along, along)))
            out = vec_widen(vec_perpendicular(vec_normalize_or(vec_narrow(along), (vec){1, 0, 0})));
    }
    return dv3_scale(out, (dv3_dot(out, guess) < 0 ? -1 : 1) / dv3_length(out));
}

// Grows the simplex to a tetrahedron. Where it can't, the origin is on the boundary, whose normal it gives.
static bool inflate(const tum_element *a, const tum_element *b, double tolerance, tum_simplex *s, dv3 *normal) {
    while (s->count < 4) {
        *normal = square_to(s, *normal);
        tum_difference next = tum_least_difference(a, b, *normal, s->corners);
        if (dv3_dot(*normal, next.at) >= -tolerance) return false;
        s->weights[s->count] = 0;
        s->corners[s->count++] = next;
    }
    return true;
}

// The least weight of the origin's projection on a face: negative if it falls outside.
static double face_weights(const polytope *p, const face *f, double weights[3]) {
    dv3 q = p->corners[f->corners[0]].at, r = p->corners[f->corners[1]].at, s = p->corners[f->corners[2]].at;
    dv3 normal = tum_triangle_normal(q, r, s);
    tum_triangle_weights(q, r, s, normal, weights);
    double scale = 1 / dv3_dot(normal, normal), least = 1;
    for (int k = 0; k < 3; k++) weights[k] *= scale, least = weights[k] < least ? weights[k] : least;
    return least;
}

// A flat part of the boundary may be several triangles; the nearest points come from the one over the origin.
static void keep_face(const polytope *p, face best, double tolerance, tum_simplex *s) {
    double least = face_weights(p, &best, s->weights), depth = best.depth, weights[3];
    dv3 normal = best.normal;
    for (uint32_t f = 0; f < p->face_count && least < 0; f++) {
        if (p->faces[f].depth > depth + tolerance || dv3_dot(p->faces[f].normal, normal) < 0.999) continue;
        double other = face_weights(p, &p->faces[f], weights);
        if (other > least) least = other, best = p->faces[f], memcpy(s->weights, weights, sizeof weights);
    }
    s->count = 3;
    for (int k = 0; k < 3; k++) s->corners[k] = p->corners[best.corners[k]];
}

double tum_find_depth(const tum_element *a, const tum_element *b, double tolerance, tum_simplex *s, dv3 *normal) {
    if (!inflate(a, b, tolerance, s, normal)) return 0;
    polytope p;
    memcpy(p.corners, s->corners, sizeof s->corners);
    p.corner_count = 4, p.face_count = 0;
    const tum_difference *c = s->corners;
    bool upright = dv3_dot(tum_triangle_normal(c[0].at, c[1].at, c[2].at), dv3_sub(c[3].at, c[0].at)) > 0;
    uint32_t i = upright ? 0 : 1, j = 1 - i;
    if (!add_face(&p, i, j, 2) || !add_face(&p, j, i, 3) || !add_face(&p, 2, j, 3) || !add_face(&p, i, 2, 3)) {
        s->count = 3;
        return 0;
    }
    // Round shapes may never converge, so keep the best way out that has been seen.
    face best = p.faces[0];
    double depth = INFINITY;
    do {
        s->iterations += 2 + p.face_count / FACES_PER_ITERATION;
        const face *nearest = p.faces;
        for (uint32_t f = 1; f < p.face_count; f++) nearest = p.faces[f].depth < nearest->depth ? &p.faces[f] : nearest;
        tum_difference next = tum_least_difference(a, b, nearest->normal, &p.corners[nearest->corners[0]]);
        double way_out = -dv3_dot(nearest->normal, next.at);
        bool converged = way_out - nearest->depth <= tolerance;
        if (way_out < depth + (converged ? tolerance : 0)) depth = way_out, best = *nearest;
        if (converged || p.corner_count == MAX_CORNERS) break;
        p.corners[p.corner_count++] = next;
    } while (expand(&p, tolerance));
    keep_face(&p, best, tolerance, s);
    *normal = best.normal;
    return -depth;
}
