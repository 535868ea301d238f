// Closes the cracks of a mesh whose patches were rounded or subdivided apart from each other.
#include "core/cooking/union_find.h"
#include "core/cooking/weld.h"
#include "core/shapes/keys.h"

// The vertices on open edges, in a tree.
typedef struct {
    tum_welded_mesh *mesh;
    double width, fraction;
    dv3 origin;
    float padding; // for rounding to the tree's floats
    tum_indices vertices;
    float *radii; // by vertex: how far it may move
    tum_bvh bvh;
    int64_t visits; // the work budget that is left, so that a triangle soup takes linear time too
} boundary;

// How far the ends of a half-edge may move. It must be small against the triangle too, or the two edges of a thin
// strip would be joined.
static double weld_radius(const boundary *b, uint32_t half_edge) {
    double length =
        dv3_distance(tum_welded_point(b->mesh, half_edge), tum_welded_point(b->mesh, half_edge_next(half_edge)));
    double height = dv3_length(tum_welded_normal(b->mesh, half_edge / 3)) / length;
    return d_min(b->width, b->fraction * d_min(length, height));
}

static boundary find_boundary(tum_welded_mesh *mesh, double width, double fraction) {
    boundary b = {.mesh = mesh, .width = width, .fraction = fraction, .origin = dbox_center(mesh->bounds)};
    b.padding = (float)(3e-7 * dbox_extent(mesh->bounds));
    b.radii = tum_alloc(mesh->vertices.count, sizeof *b.radii);
    tum_indices found = {0};
    for (uint32_t half_edge = 0; half_edge < mesh->corners.count; half_edge++) {
        if (mesh->radial[half_edge] != half_edge) continue;
        float radius = f_max((float)weld_radius(&b, half_edge), 1e-30f);
        uint32_t ends[2] = {mesh->corners.items[half_edge], mesh->corners.items[half_edge_next(half_edge)]};
        for (int k = 0; k < 2; k++) {
            if (b.radii[ends[k]] == 0) array_push(&found, ends[k]);
            b.radii[ends[k]] = b.radii[ends[k]] == 0 ? radius : f_min(b.radii[ends[k]], radius);
        }
    }
    aabb *boxes = tum_alloc(found.count, sizeof *boxes);
    for (uint32_t i = 0; i < found.count; i++)
        boxes[i].low = boxes[i].high = dv3_relative(mesh->vertices.items[found.items[i]], b.origin);
    array_resize(&b.vertices, found.count);
    b.bvh = tum_bvh_build(boxes, found.count, 4, b.vertices.items);
    for (uint32_t i = 0; i < found.count; i++) b.vertices.items[i] = found.items[b.vertices.items[i]];
    b.visits = 200000 + 32 * (int64_t)found.count;
    free(boxes);
    array_free(&found);
    return b;
}

static void free_boundary(boundary *b) {
    array_free(&b->vertices);
    free(b->radii);
    free(b->bvh.nodes);
}

static void move_corners(tum_welded_mesh *mesh, const uint32_t *targets, tum_repairs *repairs) {
    uint32_t *corners = mesh->corners.items;
    uint32_t kept = 0;
    for (uint32_t half_edge = 0; half_edge < mesh->corners.count; half_edge += 3) {
        uint32_t a = targets[corners[half_edge]];
        uint32_t b = targets[corners[half_edge + 1]];
        uint32_t c = targets[corners[half_edge + 2]];
        if (a == b || b == c || c == a) {
            repairs->degenerate_triangles++;
            continue;
        }
        if (mesh->materials.count) mesh->materials.items[kept / 3] = mesh->materials.items[half_edge / 3];
        corners[kept++] = a;
        corners[kept++] = b;
        corners[kept++] = c;
    }
    mesh->corners.count = kept;
    if (mesh->materials.count) mesh->materials.count = kept / 3;
}

static uint32_t join_near_vertices(boundary *b, tum_repairs *repairs) {
    const dv3 *points = b->mesh->vertices.items;
    uint32_t *targets = tum_union_find_create(b->mesh->vertices.count);
    uint32_t joined = 0;
    for (uint32_t i = 0; i < b->vertices.count; i++) {
        uint32_t vertex = b->vertices.items[i];
        if (targets[vertex] != vertex) continue;
        aabb box = aabb_around(dv3_relative(points[vertex], b->origin), v3_splat(b->radii[vertex] + b->padding));
        tum_bvh_walk walk;
        tum_bvh_start(&walk, &b->bvh);
        for (uint32_t k; b->visits-- > 0 && tum_bvh_next_in_box(&walk, box, &k);) {
            uint32_t other = b->vertices.items[k];
            if (k <= i || targets[other] != other) continue;
            if (dv3_distance(points[vertex], points[other]) > f_min(b->radii[vertex], b->radii[other])) continue;
            targets[other] = vertex;
            joined++;
        }
    }
    if (joined) move_corners(b->mesh, targets, repairs);
    free(targets);
    return joined;
}

// Appends to `outline` the T-junctions of an open half-edge: the boundary vertices that lie along it, in order.
static void add_junctions(boundary *b, uint32_t half_edge, tum_indices *outline) {
    const tum_welded_mesh *mesh = b->mesh;
    dv3 from = tum_welded_point(mesh, half_edge);
    dv3 along = dv3_sub(tum_welded_point(mesh, half_edge_next(half_edge)), from);
    double radius = weld_radius(b, half_edge);
    tum_bvh_ray ray =
        tum_bvh_make_ray(dv3_relative(from, b->origin), v3_from(along), v3_splat((float)radius + b->padding));
    tum_ranking found = {0};
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &b->bvh);
    for (uint32_t k; b->visits-- > 0 && tum_bvh_next_on_ray(&walk, &ray, 1, &k);) {
        uint32_t vertex = b->vertices.items[k];
        dv3 offset = dv3_sub(mesh->vertices.items[vertex], from);
        double t = dv3_dot(offset, along) / dv3_dot(along, along);
        if (t > 1e-9 && t < 1 - 1e-9 && dv3_length(dv3_add_scaled(offset, along, -t)) < d_min(radius, b->radii[vertex]))
            tum_rank_by(&found, t, vertex);
    }
    tum_sort_ranking(&found);
    for (uint32_t i = 0; i < found.count; i++) array_push(outline, found.items[i].item);
    array_free(&found);
}

// A triangle with vertices on its open edges becomes a fan about its centre.
static uint32_t split_at_junctions(boundary *b) {
    tum_welded_mesh *mesh = b->mesh;
    uint32_t splits = 0;
    uint32_t half_edges = mesh->corners.count;
    tum_indices outline = {0};
    for (uint32_t first = 0; first < half_edges && splits < half_edges + 1024; first += 3) {
        outline.count = 0;
        for (uint32_t half_edge = first; half_edge < first + 3; half_edge++) {
            array_push(&outline, mesh->corners.items[half_edge]);
            if (mesh->radial[half_edge] == half_edge) add_junctions(b, half_edge, &outline);
        }
        if (outline.count == 3) continue;
        splits += outline.count - 3;
        uint32_t center = mesh->vertices.count;
        array_push(&mesh->vertices, triangle_center(tum_welded_point(mesh, first), tum_welded_point(mesh, first + 1),
                                                    tum_welded_point(mesh, first + 2)));
        mesh->corners.items[first + 1] = outline.items[1];
        mesh->corners.items[first + 2] = center;
        for (uint32_t k = 1; k < outline.count; k++) {
            array_push(&mesh->corners, outline.items[k]);
            array_push(&mesh->corners, outline.items[(k + 1) % outline.count]);
            array_push(&mesh->corners, center);
            if (mesh->materials.count) array_push(&mesh->materials, mesh->materials.items[first / 3]);
        }
    }
    array_free(&outline);
    return splits;
}

bool tum_stitch(tum_welded_mesh *mesh, double width, double fraction, tum_repairs *repairs) {
    boundary b = find_boundary(mesh, width, fraction);
    uint32_t joined = b.vertices.count ? join_near_vertices(&b, repairs) : 0;
    if (joined) {
        tum_welded_link(mesh);
        free_boundary(&b);
        b = find_boundary(mesh, width, fraction);
    }
    uint32_t splits = b.vertices.count ? split_at_junctions(&b) : 0;
    if (splits) tum_welded_link(mesh);
    free_boundary(&b);
    repairs->welded_vertices += joined + splits;
    return joined || splits;
}
