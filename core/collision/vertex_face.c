#include "core/collision/vertex_face.h"

enum { MAX_GROUPS = TUM_MAX_VERTEX_PATHS / 4 };
_Static_assert((int)TUM_MAX_VERTEX_PATHS <= (int)TUM_PATCH_POINTS, "every vertex may touch");
_Static_assert(TUM_MAX_VERTEX_PATHS <= 32, "a set of vertices is a bit for each");

// 0 for a cylinder, a plane or a triangle.
static uint32_t path_count(const tum_subshape *s) {
    if (s->type == TUM_SPHERE) return 1;
    if (s->type == TUM_CAPSULE) return 2;
    return TUM_SHAPE_KINDS[s->type].convex ? tum_vertex_count(s) : 0;
}

// A vertex at r from the centre ends at r + travel + turn x r, where `travel` is the centre's over the surface. Its
// true path leaves that line by at most |turn| angular_bound / 2.
void tum_trace_vertex_paths(const tum_subshape *s, const tum_subshape *triangle, float margin,
                            tum_vertex_paths *paths) {
    assert(triangle->type == TUM_TRIANGLE);
    paths->count = path_count(s);
    float deviation = 0.5f * vec_length(s->turn) * s->angular_bound;
    bool applies = paths->count <= TUM_MAX_VERTEX_PATHS && deviation <= 2 * margin && vec_is_zero(triangle->turn);
    paths->groups = applies ? (paths->count + 3) / 4 : 0;
    paths->max_height = margin + s->radius + f_max(deviation - 0.5f * margin, 0);

    vec origin = s->position - s->center;
    vec turn = s->turn;
    vec travel = s->travel - triangle->travel + vec_cross(turn, s->center - s->mass_center);
    const mat *m = &s->axes;
    for (uint32_t g = 0; g < paths->groups; g++) {
        tum_f4 local_x, local_y, local_z;
        if (s->type == TUM_HULL) {
            local_x = f4_load(s->hull->x + 4 * g);
            local_y = f4_load(s->hull->y + 4 * g);
            local_z = f4_load(s->hull->z + 4 * g);
        } else { // a box's corners, ordered so that a capsule's ends come first
            local_x = (tum_f4){1, 1, -1, -1} * s->half[0];
            local_y = (tum_f4){1, -1, 1, -1} * s->half[1];
            local_z = f4_splat(g ? -s->half[2] : s->half[2]);
        }

        tum_f4 x = local_x * m->x[0] + local_y * m->y[0] + local_z * m->z[0] + origin[0];
        tum_f4 y = local_x * m->x[1] + local_y * m->y[1] + local_z * m->z[1] + origin[1];
        tum_f4 z = local_x * m->x[2] + local_y * m->y[2] + local_z * m->z[2] + origin[2];
        paths->start[g].x = x;
        paths->start[g].y = y;
        paths->start[g].z = z;
        paths->end[g].x = x + travel[0] + (z * turn[1] - y * turn[2]);
        paths->end[g].y = y + travel[1] + (x * turn[2] - z * turn[0]);
        paths->end[g].z = z + travel[2] + (y * turn[0] - x * turn[1]);
    }
}

// Signed distances from one plane.
typedef struct {
    tum_f4 start[MAX_GROUPS], end[MAX_GROUPS]; // by vertex
    float center;
} plane_distances;

static inline void measure(const tum_vertex_paths *p, vec normal, float offset, plane_distances *d) {
    d->center = -offset;
    for (uint32_t g = 0; g < p->groups; g++) {
        d->start[g] = p->start[g].x * normal[0] + p->start[g].y * normal[1] + p->start[g].z * normal[2] - offset;
        d->end[g] = p->end[g].x * normal[0] + p->end[g].y * normal[1] + p->end[g].z * normal[2] - offset;
    }
}

// A separating axis test in two dimensions. Seen along an edge, the triangle and all within `max_height` of it lie in
// a quadrant. Is there a line through its corner that has every vertex on the far side? Each vertex has the slope
//     (max_height - height) / (outside - max_height),
// which bounds the line's from below if it is outside the quadrant's side, and otherwise from above.
static bool separated_at_edge(const tum_vertex_paths *paths, const plane_distances *height,
                              const plane_distances *outside) {
    tum_f4 lower_bound = f4_splat(0);
    tum_f4 upper_bound = f4_splat(INFINITY);
    for (uint32_t g = 0; g < paths->groups; g++) {
        tum_f4 run[2] = {outside->start[g] - paths->max_height, outside->end[g] - paths->max_height};
        tum_f4 drop[2] = {paths->max_height - height->start[g], paths->max_height - height->end[g]};
        for (int k = 0; k < 2; k++) {
            tum_i4 is_outside = run[k] > 0;
            tum_f4 slope = drop[k] / tum_f4_select(is_outside, run[k], f4_min(run[k], f4_splat(-1e-20f)));
            lower_bound = f4_max(lower_bound, f4_keep(is_outside, slope));
            upper_bound = f4_min(upper_bound, tum_f4_select(is_outside, f4_splat(INFINITY), slope));
        }
    }
    return !i4_bits(upper_bound <= f4_largest(lower_bound));
}

// Where the vertices are with respect to one edge, a bit for each.
typedef struct {
    uint32_t ever_outside, always_outside;
    uint32_t on_neighbour; // they meet the face's plane well outside it, or start there
    uint32_t ambiguous;    // they land outside it, or are under the face and may have come round the edge
} vertex_sets;

static inline vertex_sets classify_vertices(const tum_vertex_paths *paths, const plane_distances *height,
                                            const plane_distances *outside, float radius, float margin) {
    vertex_sets sets = {0};
    for (uint32_t g = 0; g < paths->groups; g++) {
        tum_f4 from = outside->start[g];
        tum_f4 to = outside->end[g];
        tum_f4 above = height->start[g] - radius; // at the start
        tum_f4 below = radius - height->end[g];   // at the end
        tum_i4 lands = (above > 0) & (below > 0);
        // How far outside the edge it lands, times above + below.
        tum_f4 landing = from * below + to * above;
        // Likewise scaled, how far outside the edge the line from it to the centre crosses the face's plane.
        tum_f4 crossing = from * height->center - outside->center * height->start[g];

        tum_i4 on_neighbour = (lands & (landing > 2 * margin * (above + below))) | ((above <= 0) & (from > 0));
        tum_i4 ambiguous = (lands & (landing > 0)) | ((height->start[g] < 0) & (crossing > 0));
        sets.ever_outside |= i4_bits(f4_max(from, to) > 0) << 4 * g;
        sets.always_outside |= i4_bits(f4_min(from, to) > 0) << 4 * g;
        sets.on_neighbour |= i4_bits(on_neighbour) << 4 * g;
        sets.ambiguous |= i4_bits(ambiguous) << 4 * g;
    }
    return sets;
}

// A bit for each. One that starts deep under a face that the centre is not over may really be on top of it, since a
// plank that lies across a crest has its centre under the planes beyond.
static inline uint32_t vertices_under(const tum_vertex_paths *paths, const plane_distances *height, float level) {
    uint32_t under = 0;
    for (uint32_t g = 0; g < paths->groups; g++) under |= i4_bits(height->start[g] < level) << 4 * g;
    return under;
}

// Adds a point for each of `vertices` that comes within the margin of the face.
static inline void add_vertices(const tum_vertex_paths *paths, const tum_subshape *s, const plane_distances *height,
                                uint32_t vertices, float margin, tum_patch *patch) {
    vec up = patch->normal;
    vec center_arm = s->center - s->mass_center - up * s->radius;
    for (; vertices; vertices &= vertices - 1) {
        uint32_t vertex = (uint32_t)__builtin_ctz(vertices);
        assert(vertex < paths->count);
        uint32_t g = vertex / 4;
        uint32_t k = vertex % 4;
        float start = height->start[g][k] - s->radius;
        float least = f_min(start, height->end[g][k] - s->radius);
        vec arm = center_arm + (vec){paths->start[g].x[k], paths->start[g].y[k], paths->start[g].z[k]};

        patch->points[patch->count] = (tum_patch_point){
            .position = arm - up * (0.5f * f_min(start, margin)), .separation = start, .least_separation = least};
        patch->count += least <= margin;
    }
}

bool tum_try_vertex_face(const tum_vertex_paths *paths, const tum_subshape *s, const tum_subshape *triangle,
                         tum_tolerances tolerances, tum_patch *patch) {
    if (paths->groups == 0) return false;
    assert(paths->groups <= MAX_GROUPS && paths->count > 0 && paths->count <= 4 * paths->groups);

    // The triangle's frame has its origin at the centre of `s`, as the paths have.
    const tum_local_triangle *local = triangle->triangle;
    float offset = vec_dot(local->normal, local->corners[0]);
    float side = offset > 0 ? -1 : 1;
    vec up = mat_apply(triangle->axes, local->normal) * side;
    patch->normal = up;
    patch->count = 0;

    plane_distances height;
    measure(paths, up, side * offset, &height);
    uint32_t low = 0; // the vertices that come near the face's plane
    for (uint32_t g = 0; g < paths->groups; g++)
        low |= i4_bits(f4_min(height.start[g], height.end[g]) < paths->max_height) << 4 * g;
    low &= UINT32_MAX >> (32 - paths->count);
    if (!low) return true;

    // Only the edges that the core's bounding sphere reaches need a look.
    vec travel = mat_apply(triangle->inverse_axes, s->travel - triangle->travel);
    tum_f4 center_outside = f4_max(tum_edge_distances(local, travel), -local->edge_offset);
    uint32_t near_edges = i4_bits(center_outside > s->radius - s->outer_radius - s->angular_bound) & 7;

    uint32_t over_face = low;
    uint32_t ambiguous = 0;
    uint32_t crossed_edges = 0;
    for (; near_edges; near_edges &= near_edges - 1) {
        uint32_t edge = (uint32_t)__builtin_ctz(near_edges);
        vec outwards = mat_apply(triangle->axes, (vec){local->edge_x[edge], local->edge_y[edge], local->edge_z[edge]});
        plane_distances outside;
        measure(paths, outwards, local->edge_offset[edge] + 0.25f * tolerances.slop, &outside);

        vertex_sets sets = classify_vertices(paths, &height, &outside, s->radius, tolerances.margin);
        if (!(low & ~sets.always_outside) && separated_at_edge(paths, &height, &outside)) return true;
        crossed_edges |= (uint32_t)(((sets.ever_outside | sets.ambiguous) & low) != 0) << edge;
        over_face &= ~(sets.always_outside | sets.on_neighbour);
        ambiguous |= sets.ambiguous;
    }
    if (over_face & ambiguous) return false;
    if (i4_bits(center_outside > 0) && over_face & vertices_under(paths, &height, -s->inner_radius)) return false;
    // A flat or concave edge can't be touched before the faces beside it, but an active one can.
    if (crossed_edges && crossed_edges & tum_active_edges_from(tum_triangle_active_edges(local), side > 0))
        return false;

    add_vertices(paths, s, &height, over_face, tolerances.margin, patch);
    return true;
}
