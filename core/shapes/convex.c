// Assembling a convex polyhedron from lists of vertices and faces, which is also the form in which it is saved.
#include <assert.h>

#include "core/base/limits.h"
#include "core/shapes/polytope.h"

// Euler's formula bounds the rest by the vertices.
enum { MAX_CORNERS = 6 * TUM_MAX_CONVEX_VERTICES };

// Writable pointers to a tum_convex's arrays.
typedef struct {
    float *columns[3];
    v3 *vertices;
    tum_plane *planes;
    tum_face *faces;
    uint16_t *corners, *first_edge, *edge_vertices, *edge_faces;
} convex_arrays;

static void *take(char **memory, size_t count, size_t size) {
    void *start = *memory;
    *memory += count * size;
    return start;
}

static tum_convex *allocate(uint32_t vertices, uint32_t faces, uint32_t corners, convex_arrays *arrays) {
    uint32_t padded = (vertices + TUM_CONVEX_PADDING - 1) / TUM_CONVEX_PADDING * TUM_CONVEX_PADDING;
    size_t header = (sizeof(tum_convex) + 63) / 64 * 64;
    tum_convex *convex =
        tum_alloc_aligned(header + (padded + vertices) * sizeof(v3) + faces * (sizeof(tum_plane) + sizeof(tum_face)) +
                          (3 * corners + vertices + 1) * sizeof(uint16_t));
    char *memory = (char *)convex + header;
    convex->vertex_count = vertices;
    convex->padded_count = padded;
    convex->face_count = faces;
    convex->edge_count = corners / 2;
    convex->x = arrays->columns[0] = take(&memory, padded, sizeof(float));
    convex->y = arrays->columns[1] = take(&memory, padded, sizeof(float));
    convex->z = arrays->columns[2] = take(&memory, padded, sizeof(float));
    convex->planes = arrays->planes = take(&memory, faces, sizeof(tum_plane));
    convex->vertices = arrays->vertices = take(&memory, vertices, sizeof(v3));
    convex->faces = arrays->faces = take(&memory, faces, sizeof(tum_face));
    convex->corners = arrays->corners = take(&memory, corners, sizeof(uint16_t));
    convex->first_edge = arrays->first_edge = take(&memory, vertices + 1, sizeof(uint16_t));
    convex->edge_vertices = arrays->edge_vertices = take(&memory, corners, sizeof(uint16_t));
    convex->edge_faces = arrays->edge_faces = take(&memory, corners, sizeof(uint16_t));
    return convex;
}

static bool lists_are_valid(const tum_polytope *p) {
    uint32_t vertices = p->vertices.count;
    uint32_t faces = p->ends.count;
    uint32_t corners = p->corners.count;
    if (vertices < 4 || vertices > TUM_MAX_CONVEX_VERTICES || corners > MAX_CORNERS || faces < 4) return false;
    if (vertices + faces != corners / 2 + 2 || p->ends.items[faces - 1] != corners) return false;
    uint32_t last_face[TUM_MAX_CONVEX_VERTICES] = {0}; // counted from 1
    for (uint32_t face = 0, k = 0; face < faces; face++) {
        if (p->ends.items[face] < k + 3 || p->ends.items[face] > corners) return false;
        for (; k < p->ends.items[face]; k++) {
            uint32_t vertex = p->corners.items[k];
            if (vertex >= vertices || last_face[vertex] == face + 1) return false;
            last_face[vertex] = face + 1;
        }
    }
    for (uint32_t i = 0; i < vertices; i++)
        if (!last_face[i] || !(dv3_largest_abs(p->vertices.items[i]) <= 1.001 * TUM_MAX_COORDINATE)) return false;
    return true;
}

static void fill_topology(const tum_polytope *p, const uint32_t *twins, const convex_arrays *arrays) {
    uint32_t *corner_faces = tum_polytope_corner_faces(p);
    const uint32_t *corners = p->corners.items;
    for (uint32_t face = 0; face < p->ends.count; face++) {
        uint32_t first = tum_polytope_first(p, face);
        arrays->faces[face] = (tum_face){.first = (uint16_t)first, .count = (uint16_t)(p->ends.items[face] - first)};
    }
    for (uint32_t k = 0; k < p->corners.count; k++) {
        arrays->corners[k] = (uint16_t)corners[k];
        arrays->first_edge[corners[k]]++;
    }
    // A counting sort of the half-edges by the vertex that they leave.
    for (uint32_t i = 0; i < p->vertices.count; i++) arrays->first_edge[i + 1] += arrays->first_edge[i];
    for (uint32_t k = 0; k < p->corners.count; k++) {
        uint16_t edge = --arrays->first_edge[corners[k]];
        arrays->edge_vertices[edge] = (uint16_t)corners[twins[k]];
        arrays->edge_faces[edge] = (uint16_t)corner_faces[k];
    }
    assert(arrays->first_edge[0] == 0 && arrays->first_edge[p->vertices.count] == p->corners.count);
    free(corner_faces);
}

// Each face's plane is pushed out to the farthest vertex. Returns whether the polytope is convex: whether every face
// still lies close to its plane.
static bool fill_geometry(const tum_polytope *p, const convex_arrays *arrays, tum_convex *convex) {
    const dv3 *vertices = p->vertices.items;
    dbox box = dbox_of(vertices, p->vertices.count);
    tum_moments moments = tum_polytope_moments(p, dbox_center(box));
    if (!(moments.volume > 0)) return false;
    dv3 center = dv3_add_scaled(dbox_center(box), moments.first, 1 / moments.volume);
    if (!dbox_contains(box, center, 0)) return false;
    convex->center = v3_from(center);
    for (uint32_t i = 0; i < convex->padded_count; i++) {
        uint32_t source = i < p->vertices.count ? i : 0;
        v3 vertex = v3_from(vertices[source]);
        arrays->vertices[source] = vertex;
        arrays->columns[0][i] = vertex.x;
        arrays->columns[1][i] = vertex.y;
        arrays->columns[2][i] = vertex.z;
        convex->outer_radius = f_max(convex->outer_radius, v3_length(v3_sub(vertex, convex->center)));
    }
    double inner = INFINITY;
    double slack = 5e-3 * dbox_extent(box) + 8 * dbox_float_step(box);
    for (uint32_t face = 0; face < p->ends.count; face++) {
        dplane plane = {.normal = dv3_rounded(dv3_unit(tum_polytope_normal(p, face))), .offset = -INFINITY};
        for (uint32_t i = 0; i < p->vertices.count; i++)
            plane.offset = d_max(plane.offset, dv3_dot(plane.normal, vertices[i]));
        for (uint32_t k = tum_polytope_first(p, face); k < p->ends.items[face]; k++)
            if (dplane_distance(plane, tum_polytope_corner(p, k)) < -slack) return false;
        arrays->planes[face] = (tum_plane){.normal = v3_from(plane.normal), .offset = (float)plane.offset};
        inner = d_min(inner, -dplane_distance(plane, center));
    }
    convex->inner_radius = (float)inner;
    return inner > 1e-9;
}

tum_convex *tum_convex_assemble(const tum_polytope *polytope) {
    uint32_t *twins = lists_are_valid(polytope) ? tum_polytope_twins(polytope) : NULL;
    if (!twins) return NULL;
    // All is derived from the rounded vertices, so that an archive of them gives the same bits.
    tum_polytope rounded = *polytope;
    rounded.vertices.items = tum_alloc(polytope->vertices.count, sizeof(dv3));
    for (uint32_t i = 0; i < polytope->vertices.count; i++)
        rounded.vertices.items[i] = dv3_rounded(polytope->vertices.items[i]);
    convex_arrays arrays;
    tum_convex *convex = allocate(polytope->vertices.count, polytope->ends.count, polytope->corners.count, &arrays);
    fill_topology(polytope, twins, &arrays);
    bool sound = fill_geometry(&rounded, &arrays, convex);
    free(rounded.vertices.items);
    free(twins);
    if (sound) return convex;
    free(convex);
    return NULL;
}

tum_convex *tum_convex_box(v3 half) {
    // Faces +x, -x, +y, -y, +z, -z. Bits 0, 1 and 2 of a vertex's index are set where x, y and z are positive.
    uint32_t corners[] = {1, 3, 7, 5, 0, 4, 6, 2, 2, 6, 7, 3, 0, 1, 5, 4, 4, 5, 7, 6, 0, 2, 3, 1};
    uint32_t ends[] = {4, 8, 12, 16, 20, 24};
    dv3 vertices[8];
    for (int i = 0; i < 8; i++)
        vertices[i] = (dv3){i & 1 ? half.x : -half.x, i & 2 ? half.y : -half.y, i & 4 ? half.z : -half.z};
    tum_polytope box = {.vertices = {.items = vertices, .count = 8},
                        .corners = {.items = corners, .count = 24},
                        .ends = {.items = ends, .count = 6}};
    tum_convex *convex = tum_convex_assemble(&box);
    assert(convex);
    convex->center = (v3){0, 0, 0};
    return convex;
}

// A plane's normal is mapped by the inverse's transpose, whose columns are these cross products over the determinant.
tum_convex *tum_convex_mapped(const tum_convex *from, dm3 map) {
    convex_arrays arrays;
    uint32_t corners = 2 * from->edge_count;
    tum_convex *convex = allocate(from->vertex_count, from->face_count, corners, &arrays);
    memcpy(arrays.faces, from->faces, from->face_count * sizeof *from->faces);
    memcpy(arrays.first_edge, from->first_edge, (from->vertex_count + 1) * sizeof(uint16_t));
    memcpy(arrays.edge_vertices, from->edge_vertices, corners * sizeof(uint16_t));
    memcpy(arrays.edge_faces, from->edge_faces, corners * sizeof(uint16_t));
    convex->center = v3_from(dm3_apply(map, dv3_from(from->center)));
    for (uint32_t i = 0; i < convex->padded_count; i++) {
        uint32_t source = i < from->vertex_count ? i : 0;
        v3 vertex = v3_from(dm3_apply(map, dv3_from(from->vertices[source])));
        arrays.vertices[source] = vertex;
        for (int axis = 0; axis < 3; axis++) arrays.columns[axis][i] = v3_at(vertex, axis);
        convex->outer_radius = f_max(convex->outer_radius, v3_length(v3_sub(vertex, convex->center)));
    }

    double determinant = dm3_determinant(map);
    dm3 cofactors = {dv3_cross(map.y, map.z), dv3_cross(map.z, map.x), dv3_cross(map.x, map.y)};
    double inner = INFINITY;
    for (uint32_t face = 0; face < from->face_count; face++) {
        tum_plane plane = from->planes[face];
        dv3 normal = dv3_scale(dm3_apply(cofactors, dv3_from(plane.normal)), 1 / determinant);
        double stretch = 1 / dv3_length(normal); // of distances from the plane
        arrays.planes[face] =
            (tum_plane){.normal = v3_from(dv3_scale(normal, stretch)), .offset = (float)(plane.offset * stretch)};
        inner = d_min(inner, -tum_plane_distance(plane, from->center) * stretch);
        tum_face range = from->faces[face];
        for (uint32_t k = 0; k < range.count; k++)
            arrays.corners[range.first + k] = from->corners[range.first + (determinant < 0 ? range.count - 1 - k : k)];
    }
    convex->inner_radius = (float)d_max(inner, 1e-9);
    return convex;
}

float tum_convex_width(const tum_convex *convex) {
    float least = INFINITY;
    for (uint32_t face = 0; face < convex->face_count; face++) {
        float depth = 0;
        for (uint32_t i = 0; i < convex->vertex_count; i++)
            depth = f_max(depth, -tum_plane_distance(convex->planes[face], convex->vertices[i]));
        least = f_min(least, depth);
    }
    return f_max(least, 2 * convex->inner_radius);
}

static void archive_indices(tum_archive *archive, tum_indices *list) {
    uint32_t count = list->count;
    tum_archive_count(archive, &count, sizeof(uint32_t));
    array_resize(list, count);
    tum_archive_bytes(archive, list->items, count * sizeof(uint32_t));
}

void tum_convex_archive(tum_archive *archive, tum_convex **convex) {
    tum_polytope p = {0};
    const tum_convex *from = archive->reading ? NULL : *convex;
    uint32_t vertices = from ? from->vertex_count : 0;
    tum_archive_count(archive, &vertices, sizeof(v3));
    for (uint32_t i = 0; i < vertices; i++) {
        v3 vertex = from ? from->vertices[i] : (v3){0, 0, 0};
        tum_archive_v3(archive, &vertex);
        array_push(&p.vertices, dv3_from(vertex));
    }
    for (uint32_t face = 0; from && face < from->face_count; face++) {
        for (uint32_t k = 0; k < from->faces[face].count; k++)
            array_push(&p.corners, from->corners[from->faces[face].first + k]);
        array_push(&p.ends, p.corners.count);
    }
    archive_indices(archive, &p.corners);
    archive_indices(archive, &p.ends);
    if (archive->reading) {
        *convex = tum_archive_ok(archive) ? tum_convex_assemble(&p) : NULL;
        tum_archive_require(archive, *convex != NULL, "a hull is not a closed convex solid");
    }
    tum_polytope_free(&p);
}
