// Quickhull (Barber, Dobkin and Huhdanpaa, 1996): start from a tetrahedron, and keep adding the point that is farthest
// outside, replacing the faces that it sees by a cone from their horizon.
//
// The points are first rounded to an integer grid, on which the test of whether a point sees a face is exact. So the
// faces always form a convex surface, whatever is coplanar or coincident, and every processor builds the same one.
#include "core/cooking/quickhull.h"

#include <assert.h>

#include "core/base/table.h"

// Coordinates differ by at most 2^40, so a cross product fits in 82 bits and a triple product in 123.
enum { GRID_BITS = 40 };

// These are in steps of the grid.
static const double HEIGHT_ERROR = 1.0 / 64;  // bounds the rounding in height_above: a dozen times 2^(40 - 53)
static const double MIN_TOLERANCE = 4;        // more than rounding to the grid lifts a point off its face
static const double COPLANAR_TOLERANCE = 128; // for merging the finished triangles

typedef struct {
    dv3 position;       // whole numbers
    uint32_t next;      // in the conflict list that holds it
    uint32_t cone_face; // while it is on the horizon: the new face whose first corner it is
} grid_point;

typedef struct {
    dv3 normal;             // of unit length
    dv3 origin;             // its first corner
    uint32_t corners[3];    // anticlockwise from outside
    uint32_t neighbours[3]; // across the edge from each corner to the next
    uint32_t conflicts;     // the first of the points outside it that wait to be added, or TUM_NONE
    uint32_t farthest;      // of those points
    double farthest_height; // 0 if there are none
    uint64_t last_search;   // the last search that reached it
    bool removed;
} hull_face;

typedef struct {
    double height;
    uint32_t face;
} queue_entry;

typedef struct {
    grid_point *points;
    double tolerance; // in steps of the grid
    TUM_ARRAY(hull_face) faces;
    tum_indices free_faces;
    TUM_ARRAY(queue_entry) queue; // a binary heap of the faces with conflicts, the greatest height first
    tum_indices visible;          // the faces that the point being added sees
    tum_indices cone;             // the faces that replace them
    tum_indices frontier;         // of find_conflict_face
    uint64_t search;              // counts searches over the faces
} hull_builder;

typedef struct {
    __int128 x, y, z;
} exact_vector;

static exact_vector exact_cross(dv3 a, dv3 b) {
    return (exact_vector){
        .x = (__int128)(int64_t)a.y * (int64_t)b.z - (__int128)(int64_t)a.z * (int64_t)b.y,
        .y = (__int128)(int64_t)a.z * (int64_t)b.x - (__int128)(int64_t)a.x * (int64_t)b.z,
        .z = (__int128)(int64_t)a.x * (int64_t)b.y - (__int128)(int64_t)a.y * (int64_t)b.x,
    };
}

// Below 2^85 both halves convert exactly, so the sum is the only rounding.
static double to_double(__int128 value) { return (double)(int64_t)(value >> 32) * 0x1p32 + (double)(uint32_t)value; }

static exact_vector exact_normal(const hull_builder *builder, const uint32_t corners[3]) {
    dv3 a = builder->points[corners[0]].position;
    dv3 b = builder->points[corners[1]].position;
    dv3 c = builder->points[corners[2]].position;
    return exact_cross(dv3_sub(b, a), dv3_sub(c, a));
}

static bool is_exactly_above(const hull_builder *builder, const uint32_t corners[3], dv3 position) {
    exact_vector normal = exact_normal(builder, corners);
    dv3 offset = dv3_sub(position, builder->points[corners[0]].position);
    return normal.x * (int64_t)offset.x + normal.y * (int64_t)offset.y + normal.z * (int64_t)offset.z > 0;
}

static double height_above(const hull_face *face, dv3 position) {
    return dv3_dot(face->normal, dv3_sub(position, face->origin));
}

// Exact. Integers are needed only where rounding could have changed the sign (Fortune and Van Wyk, 1993).
static bool sees(const hull_builder *builder, dv3 position, const hull_face *face) {
    double height = height_above(face, position);
    if (fabs(height) > HEIGHT_ERROR) return height > 0;
    return is_exactly_above(builder, face->corners, position);
}

static void queue_push(hull_builder *builder, queue_entry entry) {
    uint32_t at = builder->queue.count;
    array_push(&builder->queue, entry);
    queue_entry *heap = builder->queue.items;
    for (; at > 0 && heap[(at - 1) / 2].height < entry.height; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
}

static queue_entry queue_pop(hull_builder *builder) {
    queue_entry *heap = builder->queue.items;
    queue_entry top = heap[0];
    uint32_t count = --builder->queue.count;
    uint32_t at = 0;
    for (uint32_t child = 1; child < count; child = 2 * at + 1) {
        if (child + 1 < count && heap[child + 1].height > heap[child].height) child++;
        if (heap[child].height <= heap[count].height) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = heap[count];
    return top;
}

static void queue_face(hull_builder *builder, uint32_t face) {
    double height = builder->faces.items[face].farthest_height;
    if (height > 0) queue_push(builder, (queue_entry){.height = height, .face = face});
}

// Adds a face to the cone, with no neighbours yet.
static uint32_t add_face(hull_builder *builder, uint32_t a, uint32_t b, uint32_t c) {
    hull_face face = {.origin = builder->points[a].position, .corners = {a, b, c}, .conflicts = TUM_NONE};
    exact_vector normal = exact_normal(builder, face.corners);
    assert(normal.x || normal.y || normal.z);
    face.normal = dv3_unit((dv3){to_double(normal.x), to_double(normal.y), to_double(normal.z)});
    uint32_t index = builder->faces.count;
    if (builder->free_faces.count)
        index = builder->free_faces.items[--builder->free_faces.count];
    else
        array_resize(&builder->faces, index + 1);
    builder->faces.items[index] = face;
    array_push(&builder->cone, index);
    return index;
}

// Returns whether the point is now the face's farthest.
static bool add_conflict(hull_builder *builder, hull_face *face, uint32_t point, double height) {
    builder->points[point].next = face->conflicts;
    face->conflicts = point;
    if (height <= face->farthest_height) return false;
    face->farthest = point;
    face->farthest_height = height;
    return true;
}

static bool is_near_face(const hull_builder *builder, const hull_face *face, dv3 position) {
    dv3 closest = closest_on_triangle(face->origin, builder->points[face->corners[1]].position,
                                      builder->points[face->corners[2]].position, position);
    return dv3_distance(closest, position) <= builder->tolerance;
}

// A point that is only just above the plane of face `start` may yet be far from the hull: above another face, or off
// a sharp edge. This searches the faces that it sees, which are connected. Returns TUM_NONE if it is within tolerance
// of one, or else the face that should hold it.
static uint32_t find_conflict_face(hull_builder *builder, uint32_t start, dv3 position) {
    uint32_t best = TUM_NONE;
    double best_height = MIN_TOLERANCE;
    builder->frontier.count = 0;
    array_push(&builder->frontier, start);
    builder->faces.items[start].last_search = ++builder->search;
    for (uint32_t i = 0; i < builder->frontier.count; i++) {
        const hull_face *face = &builder->faces.items[builder->frontier.items[i]];
        double height = height_above(face, position);
        if (height <= HEIGHT_ERROR) continue;
        if (height > builder->tolerance) return builder->frontier.items[i];
        if (is_near_face(builder, face, position)) return TUM_NONE;
        if (height > best_height) {
            best = builder->frontier.items[i];
            best_height = height;
        }
        for (int edge = 0; edge < 3; edge++) {
            hull_face *neighbour = &builder->faces.items[face->neighbours[edge]];
            if (neighbour->last_search == builder->search) continue;
            neighbour->last_search = builder->search;
            array_push(&builder->frontier, face->neighbours[edge]);
        }
    }
    return best;
}

// Puts a point in a face's conflict list, or drops it if it is within tolerance of the hull. If it is outside and saw
// a face that was just removed, it must see one of the cone.
static void assign_point(hull_builder *builder, uint32_t point) {
    dv3 position = builder->points[point].position;
    uint32_t best = TUM_NONE;
    double best_height = HEIGHT_ERROR;
    for (uint32_t i = 0; i < builder->cone.count; i++) {
        double height = height_above(&builder->faces.items[builder->cone.items[i]], position);
        best = height > best_height ? builder->cone.items[i] : best;
        best_height = d_max(height, best_height);
    }
    if (best == TUM_NONE) return;
    if (best_height > builder->tolerance) {
        add_conflict(builder, &builder->faces.items[best], point, best_height);
        return;
    }
    best = find_conflict_face(builder, best, position);
    if (best == TUM_NONE) return;
    // This face may be older than the cone, whose faces alone are queued afterwards.
    hull_face *face = &builder->faces.items[best];
    if (add_conflict(builder, face, point, height_above(face, position))) queue_face(builder, best);
}

// Adds the face from a horizon edge to `apex`, and joins it to the face beyond that edge.
static void add_cone_face(hull_builder *builder, uint32_t visible, int edge, uint32_t apex) {
    uint32_t from = builder->faces.items[visible].corners[edge];
    uint32_t to = builder->faces.items[visible].corners[(edge + 1) % 3];
    uint32_t beyond = builder->faces.items[visible].neighbours[edge];
    uint32_t added = add_face(builder, from, to, apex);
    builder->points[from].cone_face = added;
    builder->faces.items[added].neighbours[0] = beyond;
    hull_face *kept = &builder->faces.items[beyond];
    for (int k = 0; k < 3; k++)
        if (kept->corners[k] == to) kept->neighbours[k] = added;
}

// Joins the cone's faces to each other. The horizon is a simple loop, so one of them starts at each of its vertices.
static void link_cone(hull_builder *builder) {
    for (uint32_t i = 0; i < builder->cone.count; i++) {
        hull_face *face = &builder->faces.items[builder->cone.items[i]];
        uint32_t next = builder->points[face->corners[1]].cone_face;
        assert(builder->points[face->corners[0]].cone_face == builder->cone.items[i]);
        assert(builder->faces.items[next].corners[2] == face->corners[2]);
        face->neighbours[1] = next;
        builder->faces.items[next].neighbours[2] = builder->cone.items[i];
    }
}

// Removes the faces that `apex` sees, of which `start` is one, and builds the cone in their place.
static void replace_visible_faces(hull_builder *builder, uint32_t start, uint32_t apex) {
    builder->cone.count = 0;
    builder->visible.count = 0;
    array_push(&builder->visible, start);
    builder->faces.items[start].removed = true;
    for (uint32_t i = 0; i < builder->visible.count; i++) {
        for (int edge = 0; edge < 3; edge++) {
            uint32_t index = builder->faces.items[builder->visible.items[i]].neighbours[edge];
            hull_face *neighbour = &builder->faces.items[index];
            if (neighbour->removed) continue;
            if (sees(builder, builder->points[apex].position, neighbour)) {
                neighbour->removed = true;
                array_push(&builder->visible, index);
            } else {
                add_cone_face(builder, builder->visible.items[i], edge, apex);
            }
        }
    }
    link_cone(builder);
}

static void add_farthest_point(hull_builder *builder, uint32_t face) {
    uint32_t apex = builder->faces.items[face].farthest;
    replace_visible_faces(builder, face, apex);
    for (uint32_t i = 0; i < builder->visible.count; i++) {
        uint32_t point = builder->faces.items[builder->visible.items[i]].conflicts;
        while (point != TUM_NONE) {
            uint32_t next = builder->points[point].next;
            if (point != apex) assign_point(builder, point);
            point = next;
        }
        array_push(&builder->free_faces, builder->visible.items[i]);
    }
    for (uint32_t i = 0; i < builder->cone.count; i++) queue_face(builder, builder->cone.items[i]);
}

// Returns false if the four points are coplanar on the grid.
static bool start_tetrahedron(hull_builder *builder, const uint32_t simplex[4]) {
    uint32_t base[3] = {simplex[0], simplex[1], simplex[2]};
    uint32_t apex = simplex[3];
    if (!is_exactly_above(builder, base, builder->points[apex].position)) {
        base[1] = simplex[2];
        base[2] = simplex[1];
    }
    if (!is_exactly_above(builder, base, builder->points[apex].position)) return false;
    // A triangle with two sides is a flat hull, and the apex sees one of them.
    uint32_t front = add_face(builder, base[0], base[1], base[2]);
    uint32_t back = add_face(builder, base[0], base[2], base[1]);
    for (int edge = 0; edge < 3; edge++) builder->faces.items[front].neighbours[edge] = back;
    replace_visible_faces(builder, front, apex);
    array_push(&builder->cone, back);
    return true;
}

static void grow_hull(hull_builder *builder, uint32_t point_count, uint32_t max_vertices) {
    for (uint32_t point = 0; point < point_count; point++) assign_point(builder, point);
    for (uint32_t i = 0; i < builder->cone.count; i++) queue_face(builder, builder->cone.items[i]);
    for (uint32_t vertices = 4; builder->queue.count && vertices != max_vertices;) {
        queue_entry entry = queue_pop(builder);
        const hull_face *face = &builder->faces.items[entry.face];
        // An entry is out of date once its face has been removed, reused or given a farther point.
        if (face->removed || face->farthest_height != entry.height) continue;
        add_farthest_point(builder, entry.face);
        vertices++;
    }
}

// The vertices are the caller's own points, not the rounded ones.
static tum_polytope collect_triangles(const hull_builder *builder, const dv3 *points, uint32_t count) {
    tum_polytope triangles = {0};
    for (uint32_t i = 0; i < builder->faces.count; i++) {
        const hull_face *face = &builder->faces.items[i];
        if (face->removed) continue;
        for (int k = 0; k < 3; k++) array_push(&triangles.corners, face->corners[k]);
        array_push(&triangles.ends, triangles.corners.count);
    }
    tum_polytope_take_vertices(&triangles, points, count);
    return triangles;
}

static void free_builder(hull_builder *builder) {
    free(builder->points);
    array_free(&builder->faces);
    array_free(&builder->free_faces);
    array_free(&builder->queue);
    array_free(&builder->visible);
    array_free(&builder->cone);
    array_free(&builder->frontier);
}

// Steps of the grid in a metre. It is a power of two, so that round coordinates stay exactly coplanar.
static double grid_scale(double extent) {
    int exponent;
    (void)frexp(extent, &exponent);
    return ldexp(1, GRID_BITS - exponent);
}

static grid_point *round_to_grid(const dv3 *points, uint32_t count, dv3 origin, double scale) {
    grid_point *grid = tum_alloc(count, sizeof *grid);
    for (uint32_t i = 0; i < count; i++) {
        dv3 scaled = dv3_scale(dv3_sub(points[i], origin), scale);
        grid[i].position = (dv3){(double)(int64_t)scaled.x, (double)(int64_t)scaled.y, (double)(int64_t)scaled.z};
    }
    return grid;
}

bool tum_quickhull(const dv3 *points, uint32_t count, double tolerance, uint32_t max_vertices, tum_polytope *hull) {
    assert(max_vertices == 0 || max_vertices >= 4);
    *hull = (tum_polytope){0};
    dbox box = dbox_of(points, count);
    uint32_t simplex[4];
    if (!(tum_find_simplex(points, count, simplex) > 1e-9 * dbox_extent(box))) return false;

    double scale = grid_scale(dbox_extent(box));
    hull_builder builder = {.points = round_to_grid(points, count, box.low, scale),
                            .tolerance = d_max(tolerance * scale, MIN_TOLERANCE)};
    if (!start_tetrahedron(&builder, simplex)) {
        free_builder(&builder);
        return false;
    }
    grow_hull(&builder, count, max_vertices);
    tum_polytope triangles = collect_triangles(&builder, points, count);
    free_builder(&builder);

    // Besides making polygons, this removes the slivers and mid-edge vertices that only the grid's rounding gave.
    bool closed = tum_polytope_merge_faces(&triangles, COPLANAR_TOLERANCE / scale, hull);
    tum_polytope_free(&triangles);
    return closed;
}
