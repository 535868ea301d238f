// The penetration depth, by the expanding polytope algorithm (van den Bergen, 2001).
//
// The depth is the distance from the origin to the boundary of A - B. Grow a polytope inside that set, around the
// origin. With n the inward normal of its closest face, and w the support point of A - B against n,
//     that face's distance <= depth <= -n . w.
// Each iteration adds w to the polytope, until those bounds meet.
#include "core/collision/simplex.h"

enum { MAX_VERTICES = 96, MAX_FACES = 2 * MAX_VERTICES };
enum { FACES_PER_ITERATION = 12 }; // going through so many takes as long as a step of GJK
_Static_assert(MAX_VERTICES <= UINT8_MAX, "a face holds vertex indices in bytes");

typedef struct {
    dv3 normal;          // unit, inwards
    double distance;     // from the origin to its plane
    uint8_t vertices[3]; // anticlockwise about the normal
} face;

typedef struct {
    tum_simplex_vertex vertices[MAX_VERTICES];
    face faces[MAX_FACES];
    uint32_t vertex_count, face_count;
} polytope;

// Returns false if there is no room, or the face has no area.
static bool add_face(polytope *p, uint32_t i, uint32_t j, uint32_t k) {
    assert(i < p->vertex_count && j < p->vertex_count && k < p->vertex_count);
    dv3 normal = tum_triangle_normal(p->vertices[i].point, p->vertices[j].point, p->vertices[k].point);
    double length = dv3_length(normal);
    if (p->face_count == MAX_FACES || !(length > 0)) return false;

    normal = dv3_scale(normal, 1 / length);
    p->faces[p->face_count++] = (face){.normal = normal,
                                       .distance = -dv3_dot(normal, p->vertices[i].point),
                                       .vertices = {(uint8_t)i, (uint8_t)j, (uint8_t)k}};
    return true;
}

typedef struct {
    uint8_t from, to;
} edge;

// Removes the faces that the newest vertex sees, and joins it to their horizon. Returns false if that fails.
static bool expand(polytope *p, double tolerance) {
    uint32_t apex = p->vertex_count - 1;
    edge horizon[3 * MAX_FACES];
    uint32_t edge_count = 0;
    for (uint32_t f = p->face_count; f-- > 0;) {
        const face *seen = &p->faces[f];
        if (-dv3_dot(seen->normal, p->vertices[apex].point) - seen->distance < 1e-4 * tolerance) continue;

        // An edge between two removed faces comes once in each direction, and cancels.
        for (uint32_t k = 0; k < 3; k++) {
            uint8_t from = seen->vertices[k];
            uint8_t to = seen->vertices[k == 2 ? 0 : k + 1];
            uint32_t twin = 0;
            while (twin < edge_count && (horizon[twin].from != to || horizon[twin].to != from)) twin++;
            if (twin < edge_count)
                horizon[twin] = horizon[--edge_count];
            else
                horizon[edge_count++] = (edge){.from = from, .to = to};
        }
        p->faces[f] = p->faces[--p->face_count];
    }

    for (uint32_t e = 0; e < edge_count; e++)
        if (!add_face(p, horizon[e].from, horizon[e].to, apex)) return false;
    return edge_count > 0;
}

// A unit vector perpendicular to a point, segment or triangle, as near to `guess` as it can be.
static dv3 perpendicular_to(const tum_simplex *s, dv3 guess) {
    assert(s->count >= 1 && s->count <= 3);
    if (s->count == 1) return guess;

    dv3 along = dv3_sub(s->vertices[1].point, s->vertices[0].point);
    dv3 out = {0, 0, 0};
    if (s->count == 3) out = tum_simplex_normal(s);
    if (!(dv3_dot(out, out) > 0)) {
        out = dv3_cross(dv3_cross(along, guess), along);
        if (!(dv3_length(out) > 1e-4 * dv3_dot(along, along)))
            out = vec_widen(vec_perpendicular(vec_normalize_or(vec_narrow(along), (vec){1, 0, 0})));
    }
    return dv3_scale(out, (dv3_dot(out, guess) < 0 ? -1 : 1) / dv3_length(out));
}

// Returns false if it can't: then the origin is on the boundary of A - B, and `normal` is the normal there.
static bool grow_to_tetrahedron(const tum_subshape *a, const tum_subshape *b, double tolerance, tum_simplex *s,
                                dv3 *normal) {
    while (s->count < 4) {
        *normal = perpendicular_to(s, *normal);
        tum_simplex_vertex next = tum_minkowski_support(a, b, *normal, s->vertices);
        if (dv3_dot(*normal, next.point) >= -tolerance) return false;
        s->weights[s->count] = 0;
        s->vertices[s->count++] = next;
    }
    return true;
}

// Returns false if the tetrahedron is degenerate.
static bool start_polytope(const tum_simplex *s, polytope *p) {
    memcpy(p->vertices, s->vertices, sizeof s->vertices);
    p->vertex_count = 4;
    p->face_count = 0;
    uint32_t i = tum_simplex_volume(s) > 0 ? 0 : 1; // so that the normals point inwards
    uint32_t j = 1 - i;
    return add_face(p, i, j, 2) && add_face(p, j, i, 3) && add_face(p, 2, j, 3) && add_face(p, i, 2, 3);
}

// Sets the barycentric coordinates of the origin's projection on a face. Returns the least, which is negative if that
// falls outside.
static double face_weights(const polytope *p, const face *f, double weights[3]) {
    dv3 q = p->vertices[f->vertices[0]].point;
    dv3 r = p->vertices[f->vertices[1]].point;
    dv3 s = p->vertices[f->vertices[2]].point;
    dv3 normal = tum_triangle_normal(q, r, s);
    tum_triangle_weights(q, r, s, normal, weights);

    double scale = 1 / dv3_dot(normal, normal);
    double least = 1;
    for (int k = 0; k < 3; k++) {
        weights[k] *= scale;
        least = weights[k] < least ? weights[k] : least;
    }
    return least;
}

// A flat part of the boundary may be several coplanar faces. The deepest points come from the one over the origin.
static void simplex_from_face(const polytope *p, face best, double tolerance, tum_simplex *s) {
    double least_weight = face_weights(p, &best, s->weights);
    double distance = best.distance;
    dv3 normal = best.normal;
    for (uint32_t f = 0; f < p->face_count && least_weight < 0; f++) {
        if (p->faces[f].distance > distance + tolerance || dv3_dot(p->faces[f].normal, normal) < 0.999) continue;
        double weights[3];
        double other = face_weights(p, &p->faces[f], weights);
        if (other > least_weight) {
            least_weight = other;
            best = p->faces[f];
            memcpy(s->weights, weights, sizeof weights);
        }
    }

    s->count = 3;
    for (int k = 0; k < 3; k++) s->vertices[k] = p->vertices[best.vertices[k]];
}

double tum_epa(const tum_subshape *a, const tum_subshape *b, double tolerance, tum_simplex *s, dv3 *normal) {
    if (!grow_to_tetrahedron(a, b, tolerance, s, normal)) return 0;
    polytope p;
    if (!start_polytope(s, &p)) {
        s->count = 3;
        return 0;
    }

    // Curved shapes may never converge, so keep the least upper bound so far, with its face.
    face best = p.faces[0];
    double depth = INFINITY;
    do {
        assert(p.face_count > 0 && p.vertex_count <= MAX_VERTICES);
        s->iterations += 2 + p.face_count / FACES_PER_ITERATION;
        const face *closest = p.faces;
        for (uint32_t f = 1; f < p.face_count; f++)
            closest = p.faces[f].distance < closest->distance ? &p.faces[f] : closest;

        tum_simplex_vertex next = tum_minkowski_support(a, b, closest->normal, &p.vertices[closest->vertices[0]]);
        double upper_bound = -dv3_dot(closest->normal, next.point);
        bool converged = upper_bound - closest->distance <= tolerance;
        if (upper_bound < depth + (converged ? tolerance : 0)) {
            depth = upper_bound;
            best = *closest;
        }
        if (converged || p.vertex_count == MAX_VERTICES) break;
        p.vertices[p.vertex_count++] = next;
    } while (expand(&p, tolerance));

    simplex_from_face(&p, best, tolerance, s);
    *normal = best.normal;
    return -depth;
}
