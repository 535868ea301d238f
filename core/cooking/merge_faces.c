// Rounding in the input breaks a flat face into slivers, which make poor contact patches. This joins them again.
#include "core/cooking/quickhull.h"
#include "core/shapes/keys.h"

typedef struct {
    const tum_polytope *from;
    uint32_t *twins, *corner_faces;
    uint32_t *regions;   // by face: the face that its region grew from, or TUM_NONE
    uint32_t *exits;     // by vertex: the next one around the current region, or TUM_NONE
    tum_indices members; // of the current region
    tum_polytope *to;
} merger;

static bool lies_in(const tum_polytope *polytope, uint32_t face, dplane plane, double tolerance) {
    for (uint32_t k = tum_polytope_first(polytope, face); k < polytope->ends.items[face]; k++)
        if (fabs(dplane_distance(plane, tum_polytope_corner(polytope, k))) > tolerance) return false;
    return true;
}

static void grow_region(merger *m, uint32_t seed, dplane plane, double tolerance) {
    m->members.count = 0;
    array_push(&m->members, seed);
    m->regions[seed] = seed;
    for (uint32_t i = 0; i < m->members.count && tolerance > 0; i++) {
        uint32_t face = m->members.items[i];
        for (uint32_t k = tum_polytope_first(m->from, face); k < m->from->ends.items[face]; k++) {
            uint32_t beyond = m->corner_faces[m->twins[k]];
            if (m->regions[beyond] != TUM_NONE || !lies_in(m->from, beyond, plane, tolerance)) continue;
            m->regions[beyond] = seed;
            array_push(&m->members, beyond);
        }
    }
}

// Appends the region's outline to the corners. Returns whether it is one simple loop.
static bool trace_outline(merger *m, uint32_t seed) {
    const uint32_t *corners = m->from->corners.items;
    uint32_t start = TUM_NONE;
    uint32_t length = 0;
    for (uint32_t i = 0; i < m->members.count; i++) {
        uint32_t face = m->members.items[i];
        for (uint32_t k = tum_polytope_first(m->from, face); k < m->from->ends.items[face]; k++) {
            if (m->regions[m->corner_faces[m->twins[k]]] == seed) continue;
            m->exits[corners[k]] = corners[m->twins[k]];
            start = u32_min(start, corners[k]);
            length++;
        }
    }
    if (length < 3) return false;
    assert(start != TUM_NONE);
    uint32_t at = start;
    do {
        array_push(&m->to->corners, at);
        at = m->exits[at];
        length--;
    } while (length && at != start);
    return at == start && !length;
}

static bool outline_is_convex(const tum_polytope *to, uint32_t first, dv3 normal, double tolerance) {
    uint32_t count = to->corners.count - first;
    for (uint32_t k = 0; k < count; k++) {
        dv3 a = tum_polytope_corner(to, first + k);
        dv3 b = tum_polytope_corner(to, first + (k + 1) % count);
        dv3 c = tum_polytope_corner(to, first + (k + 2) % count);
        if (dv3_dot(triangle_normal(a, b, c), normal) < -tolerance * dv3_distance(a, c)) return false;
    }
    return true;
}

static void add_region(merger *m, uint32_t seed, double tolerance) {
    dv3 normal = dv3_unit(tum_polytope_normal(m->from, seed));
    dplane plane = dplane_through(tum_polytope_corner(m->from, tum_polytope_first(m->from, seed)), normal);
    uint32_t first = m->to->corners.count;
    // On a gentle curve a loose tolerance gathers a ragged region, so tighter ones follow.
    const double tries[] = {tolerance, tolerance / 30, 0};
    for (size_t i = 0; i < TUM_COUNT_OF(tries); i++) {
        grow_region(m, seed, plane, tries[i]);
        bool simple = trace_outline(m, seed);
        if (m->members.count == 1 || (simple && outline_is_convex(m->to, first, normal, tolerance))) break;
        for (uint32_t k = 0; k < m->members.count; k++) m->regions[m->members.items[k]] = TUM_NONE;
        m->to->corners.count = first;
    }
    array_push(&m->to->ends, m->to->corners.count);
}

// A vertex between only two faces is the middle of an edge. Faces that this leaves with no area go too.
static void drop_mid_edge_vertices(tum_polytope *polytope) {
    uint32_t *faces_at = tum_alloc(polytope->vertices.count, sizeof *faces_at);
    uint32_t *corners = polytope->corners.items;
    for (uint32_t k = 0; k < polytope->corners.count; k++) faces_at[corners[k]]++;
    uint32_t kept = 0;
    uint32_t faces = 0;
    for (uint32_t face = 0, k = 0; face < polytope->ends.count; face++) {
        uint32_t first = kept;
        for (; k < polytope->ends.items[face]; k++)
            if (faces_at[corners[k]] > 2) corners[kept++] = corners[k];
        if (kept - first < 3)
            kept = first;
        else
            polytope->ends.items[faces++] = kept;
    }
    polytope->corners.count = kept;
    polytope->ends.count = faces;
    free(faces_at);
}

bool tum_polytope_merge_faces(const tum_polytope *polytope, double tolerance, tum_polytope *merged) {
    *merged = (tum_polytope){0};
    merger m = {.from = polytope, .twins = tum_polytope_twins(polytope), .to = merged};
    if (!m.twins) return false;
    uint32_t faces = polytope->ends.count;
    m.corner_faces = tum_polytope_corner_faces(polytope);
    m.regions = tum_alloc(faces, sizeof *m.regions);
    m.exits = tum_alloc(polytope->vertices.count, sizeof *m.exits);
    for (uint32_t i = 0; i < polytope->vertices.count; i++) array_push(&merged->vertices, polytope->vertices.items[i]);
    // Large faces have the most accurate planes, so they go first.
    tum_ranking order = {0};
    for (uint32_t face = 0; face < faces; face++) {
        tum_rank_by(&order, -dv3_length(tum_polytope_normal(polytope, face)), face);
        m.regions[face] = TUM_NONE;
    }
    tum_sort_ranking(&order);
    for (uint32_t i = 0; i < order.count; i++)
        if (m.regions[order.items[i].item] == TUM_NONE) add_region(&m, order.items[i].item, tolerance);
    drop_mid_edge_vertices(merged);
    tum_polytope_compact(merged);
    array_free(&order);
    free(m.twins);
    free(m.corner_faces);
    free(m.regions);
    free(m.exits);
    array_free(&m.members);
    return true;
}
