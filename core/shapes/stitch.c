// Closes the cracks of a mesh whose patches were rounded or subdivided apart from each other.
#include "core/shapes/sets.h"
#include "core/shapes/weld.h"

// The vertices on open edges, in a tree.
typedef struct {
    tum_welded *mesh;
    double width, fraction;
    dv3 origin;
    float padding; // for rounding to the tree's floats
    tum_indices vertices;
    float *reaches; // by vertex: how far it may move
    tum_bvh bvh;
    int64_t visits; // left, so that a heap of loose triangles takes linear time too
} border;

// A crack must be narrow beside the triangle too, or a thin strip's two edges would be taken for one.
static double reach_of_side(const border *b, uint32_t side) {
    double length = dv3_distance(tum_welded_point(b->mesh, side), tum_welded_point(b->mesh, side_next(side)));
    double height = dv3_length(tum_welded_normal(b->mesh, side / 3)) / length;
    return d_min(b->width, b->fraction * d_min(length, height));
}

static border find_border(tum_welded *mesh, double width, double fraction) {
    border b = {.mesh = mesh, .width = width, .fraction = fraction, .origin = dbox_center(mesh->bounds)};
    b.padding = (float)(3e-7 * dbox_extent(mesh->bounds));
    b.reaches = tum_alloc(mesh->vertices.count, sizeof *b.reaches);
    tum_indices found = {0};
    for (uint32_t side = 0; side < mesh->corners.count; side++) {
        if (mesh->rings[side] != side) continue;
        float reach = f_max((float)reach_of_side(&b, side), 1e-30f);
        uint32_t ends[2] = {mesh->corners.items[side], mesh->corners.items[side_next(side)]};
        for (int k = 0; k < 2; k++) {
            if (b.reaches[ends[k]] == 0) array_push(&found, ends[k]);
            b.reaches[ends[k]] = b.reaches[ends[k]] == 0 ? reach : f_min(b.reaches[ends[k]], reach);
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

static void free_border(border *b) {
    array_free(&b->vertices);
    free(b->reaches);
    free(b->bvh.nodes);
}

static void move_corners(tum_welded *mesh, const uint32_t *targets, tum_repairs *repairs) {
    uint32_t *corners = mesh->corners.items, kept = 0;
    for (uint32_t side = 0; side < mesh->corners.count; side += 3) {
        uint32_t a = targets[corners[side]], b = targets[corners[side + 1]], c = targets[corners[side + 2]];
        if (a == b || b == c || c == a)
            repairs->degenerate_triangles++;
        else
            corners[kept] = a, corners[kept + 1] = b, corners[kept + 2] = c, kept += 3;
    }
    mesh->corners.count = kept;
}

static uint32_t join_near_vertices(border *b, tum_repairs *repairs) {
    const dv3 *points = b->mesh->vertices.items;
    uint32_t *targets = tum_sets_create(b->mesh->vertices.count), joined = 0;
    for (uint32_t i = 0; i < b->vertices.count; i++) {
        uint32_t vertex = b->vertices.items[i];
        if (targets[vertex] != vertex) continue;
        aabb box = aabb_around(dv3_relative(points[vertex], b->origin), v3_splat(b->reaches[vertex] + b->padding));
        tum_bvh_walk walk;
        tum_bvh_start(&walk, &b->bvh);
        for (uint32_t k; b->visits-- > 0 && tum_bvh_next_in_box(&walk, box, &k);) {
            uint32_t other = b->vertices.items[k];
            if (k <= i || targets[other] != other) continue;
            if (dv3_distance(points[vertex], points[other]) > f_min(b->reaches[vertex], b->reaches[other])) continue;
            targets[other] = vertex;
            joined++;
        }
    }
    if (joined) move_corners(b->mesh, targets, repairs);
    free(targets);
    return joined;
}

// Appends to `outline` the border's vertices that lie along an open side, in order.
static void add_junctions(border *b, uint32_t side, tum_indices *outline) {
    const tum_welded *mesh = b->mesh;
    dv3 from = tum_welded_point(mesh, side), along = dv3_sub(tum_welded_point(mesh, side_next(side)), from);
    double reach = reach_of_side(b, side);
    tum_bvh_ray ray =
        tum_bvh_make_ray(dv3_relative(from, b->origin), v3_from(along), v3_splat((float)reach + b->padding));
    tum_ranking found = {0};
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &b->bvh);
    for (uint32_t k; b->visits-- > 0 && tum_bvh_next_on_ray(&walk, &ray, 1, &k);) {
        uint32_t vertex = b->vertices.items[k];
        dv3 offset = dv3_sub(mesh->vertices.items[vertex], from);
        double t = dv3_dot(offset, along) / dv3_dot(along, along);
        if (t > 1e-9 && t < 1 - 1e-9 &&
            dv3_length(dv3_add_scaled(offset, along, -t)) < d_min(reach, b->reaches[vertex]))
            tum_rank_by(&found, t, vertex);
    }
    tum_sort_ranking(&found);
    for (uint32_t i = 0; i < found.count; i++) array_push(outline, found.items[i].item);
    array_free(&found);
}

// A triangle with vertices on its open sides becomes a fan about its centre.
static uint32_t split_at_junctions(border *b) {
    tum_welded *mesh = b->mesh;
    uint32_t splits = 0, sides = mesh->corners.count;
    tum_indices outline = {0};
    for (uint32_t first = 0; first < sides && splits < sides + 1024; first += 3) {
        outline.count = 0;
        for (uint32_t side = first; side < first + 3; side++) {
            array_push(&outline, mesh->corners.items[side]);
            if (mesh->rings[side] == side) add_junctions(b, side, &outline);
        }
        if (outline.count == 3) continue;
        splits += outline.count - 3;
        uint32_t center = mesh->vertices.count;
        array_push(&mesh->vertices, triangle_center(tum_welded_point(mesh, first), tum_welded_point(mesh, first + 1),
                                                    tum_welded_point(mesh, first + 2)));
        mesh->corners.items[first + 1] = outline.items[1], mesh->corners.items[first + 2] = center;
        for (uint32_t k = 1; k < outline.count; k++) {
            array_push(&mesh->corners, outline.items[k]);
            array_push(&mesh->corners, outline.items[(k + 1) % outline.count]);
            array_push(&mesh->corners, center);
        }
    }
    array_free(&outline);
    return splits;
}

bool tum_stitch(tum_welded *mesh, double width, double fraction, tum_repairs *repairs) {
    border b = find_border(mesh, width, fraction);
    uint32_t joined = b.vertices.count ? join_near_vertices(&b, repairs) : 0;
    if (joined) {
        tum_welded_link(mesh);
        free_border(&b);
        b = find_border(mesh, width, fraction);
    }
    uint32_t splits = b.vertices.count ? split_at_junctions(&b) : 0;
    if (splits) tum_welded_link(mesh);
    free_border(&b);
    repairs->welded_vertices += joined + splits;
    return joined || splits;
}
