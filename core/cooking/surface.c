// Builds a mesh's collision surface: its tree, and the neighbours that let contacts ignore internal edges.
#include "core/cooking/weld.h"
#include "core/shapes/keys.h"

enum {
    BOTH_SIDES = TUM_ACTIVE_FRONT | TUM_ACTIVE_BACK,
    MAX_NEIGHBOURS = 32, // looked at for one edge
};

// One edge of a triangle. `normal` is the triangle's, and `out` points away from it in its plane; both are unit.
typedef struct {
    v3 from, to, normal, out;
} edge_frame;

static v3 normal_of(const v3 corners[3]) {
    return v3_cross(v3_sub(corners[1], corners[0]), v3_sub(corners[2], corners[0]));
}

static v3 unit(v3 a) { return v3_from(dv3_unit(dv3_from(a))); }

// The cosine of the bend from the triangle to a wing.
static float flatness(const edge_frame *edge, v3 wing) {
    v3 reach = v3_sub(wing, edge->from);
    float out = v3_dot(reach, edge->out);
    float rise = v3_dot(reach, edge->normal);
    return out / sqrtf(out * out + rise * rise + 1e-37f);
}

// Where several triangles meet, an edge is active only if it is so against them all. Returns the wing's flatness.
static float find_wing(tum_surface *surface, const tum_welded_mesh *mesh, uint32_t half_edge, const edge_frame *edge,
                       uint32_t *wing, uint32_t *active_sides) {
    float flattest = -2;
    *wing = mesh->corners.items[half_edge_previous(half_edge)];
    *active_sides = BOTH_SIDES;
    uint32_t other = mesh->radial[half_edge];
    for (int n = 0; other != half_edge && n < MAX_NEIGHBOURS; n++) {
        uint32_t far = mesh->corners.items[half_edge_previous(other)];
        other = mesh->radial[other];
        if (far == mesh->corners.items[half_edge_previous(half_edge)]) continue;
        *active_sides &= tum_edge_active_sides(edge->from, edge->to, edge->normal, surface->vertices[far]);
        float flat = flatness(edge, surface->vertices[far]);
        if (flat > flattest) {
            flattest = flat;
            *wing = far;
        }
    }
    return flattest;
}

// The corner farthest out of a triangle that is coplanar with the edge's own and holds `probe`, or TUM_NONE.
static uint32_t coplanar_wing(const tum_surface *surface, const edge_frame *edge, v3 probe, float slack) {
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &surface->bvh);
    for (uint32_t t, n = 0;
         n < 2 * MAX_NEIGHBOURS && tum_bvh_next_in_box(&walk, aabb_around(probe, v3_splat(slack)), &t); n++) {
        v3 corners[3];
        tum_surface_corners(surface, t, corners);
        int coplanar = 0;
        int left = 0;
        int right = 0;
        int best = 0;
        for (int k = 0; k < 3; k++) {
            v3 offset = v3_sub(corners[k], probe);
            float turn = v3_dot(v3_cross(offset, v3_sub(corners[(k + 1) % 3], corners[k])), edge->normal);
            coplanar += fabsf(v3_dot(offset, edge->normal)) <= slack + 1e-4f * v3_length(offset);
            left += turn >= 0;
            right += turn <= 0;
            if (v3_dot(v3_sub(corners[k], corners[best]), edge->out) > 0) best = k;
        }
        if (coplanar == 3 && (left == 3) != (right == 3)) return surface->corners[t][best];
    }
    return TUM_NONE;
}

// Tiles that overlap, or blocks set side by side, share no edges but still make one floor. Returns a wing from
// such a neighbour if coplanar triangles continue all along the edge, or else TUM_NONE.
static uint32_t wing_beyond(const tum_surface *surface, const edge_frame *edge) {
    static const float ALONG[] = {0.5f, 0.02f, 0.98f, 0.26f, 0.74f};
    float slack = 1e-6f * v3_length(v3_sub(edge->to, edge->from)) + 3e-7f * v3_largest(v3_abs(edge->from));
    uint32_t wing = TUM_NONE;
    for (size_t i = 0; i < TUM_COUNT_OF(ALONG); i++) {
        v3 probe = v3_add_scaled(v3_lerp(edge->from, edge->to, ALONG[i]), edge->out, 8 * slack);
        uint32_t found = coplanar_wing(surface, edge, probe, slack);
        if (found == TUM_NONE) return found;
        if (!i) wing = found;
    }
    return wing;
}

static void find_wings(tum_surface *surface, const tum_welded_mesh *mesh, uint32_t triangle, uint32_t source) {
    v3 corners[3];
    tum_surface_corners(surface, triangle, corners);
    v3 normal = unit(normal_of(corners));
    for (uint32_t e = 0; e < 3; e++) {
        edge_frame edge = {.from = corners[e], .to = corners[(e + 1) % 3], .normal = normal};
        edge.out = unit(v3_cross(v3_sub(edge.to, edge.from), normal));
        uint32_t active_sides;
        uint32_t *wing = &surface->wings[triangle][e];
        bool sharp = find_wing(surface, mesh, 3 * source + e, &edge, wing, &active_sides) < 0.6f && active_sides;
        uint32_t coplanar = sharp ? wing_beyond(surface, &edge) : TUM_NONE;
        if (coplanar != TUM_NONE) {
            *wing = coplanar;
            active_sides = 0;
        }
        surface->active_edges[triangle] |= (uint8_t)(active_sides << e);
    }
}

// Builds the tree, and returns the mesh's triangles in its order.
static uint32_t *build_tree(tum_surface *surface, const tum_welded_mesh *mesh, const bool *duplicates) {
    uint32_t *kept = tum_alloc(tum_welded_count(mesh), sizeof *kept);
    uint32_t count = 0;
    aabb *boxes = tum_alloc(tum_welded_count(mesh), sizeof *boxes);
    for (uint32_t t = 0; t < tum_welded_count(mesh); t++) {
        v3 corners[3];
        for (uint32_t k = 0; k < 3; k++) corners[k] = surface->vertices[mesh->corners.items[3 * t + k]];
        if (duplicates[t] || v3_length2(normal_of(corners)) <= 1e-30f) continue;
        boxes[count] = aabb_include(aabb_include((aabb){corners[0], corners[0]}, corners[1]), corners[2]);
        kept[count++] = t;
    }
    uint32_t *order = tum_alloc(count, sizeof *order);
    surface->bvh = tum_bvh_build(boxes, count, 4, order);
    surface->triangle_count = count;
    for (uint32_t i = 0; i < count; i++) order[i] = kept[order[i]];
    free(boxes);
    free(kept);
    return order;
}

tum_surface *tum_surface_create(const tum_welded_mesh *mesh, const bool *duplicates, uint8_t **materials) {
    tum_surface *surface = tum_alloc(1, sizeof *surface);
    surface->vertex_count = mesh->vertices.count;
    surface->vertices = tum_alloc(mesh->vertices.count, sizeof(v3));
    for (uint32_t i = 0; i < mesh->vertices.count; i++) surface->vertices[i] = v3_from(mesh->vertices.items[i]);
    uint32_t *order = build_tree(surface, mesh, duplicates);
    uint32_t count = surface->triangle_count;
    surface->corners = tum_alloc(count, sizeof *surface->corners);
    surface->wings = tum_alloc(count, sizeof *surface->wings);
    surface->active_edges = tum_alloc(count, 1);
    for (uint32_t t = 0; t < count; t++)
        for (uint32_t k = 0; k < 3; k++) surface->corners[t][k] = mesh->corners.items[3 * order[t] + k];
    for (uint32_t t = 0; t < count; t++) find_wings(surface, mesh, t, order[t]);
    *materials = mesh->materials.count ? tum_alloc(count, 1) : NULL;
    for (uint32_t t = 0; *materials && t < count; t++) (*materials)[t] = mesh->materials.items[order[t]];
    free(order);
    if (count) return surface;
    tum_surface_destroy(surface);
    return NULL;
}
