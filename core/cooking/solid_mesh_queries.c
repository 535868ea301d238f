// Lines, containment and distance against a solid mesh.
#include <string.h>

#include "core/cooking/solid_mesh.h"
#include "core/shapes/keys.h"

void tum_solid_mesh_build_bvh(tum_solid_mesh *solid) {
    if (solid->bvh.nodes) return;
    uint32_t count = solid->facets.count;
    uint32_t *order = tum_alloc(count, sizeof *order);
    aabb *boxes = tum_alloc(count, sizeof *boxes);
    for (uint32_t t = 0; t < count; t++) {
        dbox box = DBOX_EMPTY;
        for (uint32_t k = 0; k < 3; k++) box = dbox_include(box, tum_welded_point(&solid->mesh, 3 * t + k));
        boxes[t] = dbox_round(box);
    }
    solid->bvh = tum_bvh_build(boxes, count, 4, order);
    free(boxes);
    uint32_t *corners = tum_copy(solid->mesh.corners.items, count * sizeof(uint32_t[3]));
    tum_facet *facets = tum_copy(solid->facets.items, count * sizeof *facets);
    for (size_t t = 0; t < count; t++) {
        memcpy(solid->mesh.corners.items + 3 * t, corners + (size_t)3 * order[t], sizeof(uint32_t[3]));
        solid->facets.items[t] = facets[order[t]];
    }
    free(corners);
    free(facets);
    free(order);
}

typedef struct {
    dv3 point, direction, u, v; // u x v = direction
} line;

// Which way the edge passes the line, which is at the origin of `x` and `y`. Reversing the edge always gives the
// opposite, and a tie is broken as though the line were moved slightly (simulation of simplicity), so no
// line slips between two triangles.
static int edge_side(const double x[3], const double y[3], int from, int to, double *area) {
    *area = x[from] * y[to] - y[from] * x[to];
    double sign = *area;
    if (sign == 0) sign = y[from] != y[to] ? y[from] - y[to] : x[to] - x[from];
    return (sign > 0) - (sign < 0);
}

static void cross_facet(tum_solid_mesh *solid, const line *l, uint32_t facet) {
    dv3 corners[3];
    double x[3];
    double y[3];
    double weights[3];
    for (uint32_t k = 0; k < 3; k++) {
        corners[k] = dv3_sub(tum_welded_point(&solid->mesh, 3 * facet + k), l->point);
        x[k] = dv3_dot(corners[k], l->u);
        y[k] = dv3_dot(corners[k], l->v);
    }
    int way = edge_side(x, y, 1, 2, &weights[0]);
    if (!way || edge_side(x, y, 2, 0, &weights[1]) != way || edge_side(x, y, 0, 1, &weights[2]) != way) return;
    double projected_area = weights[0] + weights[1] + weights[2];
    double at = 0;
    if (projected_area == 0) weights[0] = projected_area = 1e-100;
    for (int k = 0; k < 3; k++) at += weights[k] / projected_area * dv3_dot(corners[k], l->direction);
    double slant = dv3_length(triangle_normal(corners[0], corners[1], corners[2])) / fabs(projected_area);
    tum_rank_by(&solid->order, at, solid->unsorted.count);
    array_push(&solid->unsorted,
               (tum_crossing){.at = at, .slant = slant, .shell = solid->facets.items[facet].shell, .step = -way});
}

static void sort_crossings(tum_solid_mesh *solid) {
    tum_sort_ranking(&solid->order);
    array_resize(&solid->crossings, solid->order.count);
    int count = 0;
    int enclosing = 0;
    for (uint32_t i = 0; i < solid->order.count; i++) {
        tum_crossing crossing = solid->unsorted.items[solid->order.items[i].item];
        int sign = solid->shells.items[crossing.shell].sign;
        int *winding = &solid->windings[crossing.shell];
        enclosing += sign * ((*winding + crossing.step != 0) - (*winding != 0));
        *winding += crossing.step;
        count += sign * crossing.step;
        crossing.count = count;
        crossing.inside = enclosing > 0;
        solid->crossings.items[i] = crossing;
    }
    for (uint32_t i = 0; i < solid->order.count; i++) solid->windings[solid->crossings.items[i].shell] = 0;
}

// Finds the crossings of a line from `from` on, which is at or before `point`, and perhaps a few before that.
static void find_crossings(tum_solid_mesh *solid, dv3 point, dv3 direction, double from) {
    assert(solid->bvh.nodes);
    dv3 u = dv3_unit(dv3_cross(direction, fabs(direction.x) < 0.6 ? (dv3){1, 0, 0} : (dv3){0, 1, 0}));
    line l = {.point = point, .direction = direction, .u = u, .v = dv3_cross(direction, u)};
    v3 padding = v3_splat((float)(1e-6 * dbox_extent(solid->mesh.bounds)));
    tum_bvh_ray ray = tum_bvh_make_ray(v3_from(dv3_add_scaled(point, direction, from)), v3_from(direction), padding);
    solid->unsorted.count = 0;
    solid->order.count = 0;
    if (solid->tests > solid->max_tests) return;
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &solid->bvh);
    for (uint32_t facet; tum_bvh_next_on_ray(&walk, &ray, 1e30f, &facet); solid->tests++) cross_facet(solid, &l, facet);
}

void tum_solid_mesh_trace(tum_solid_mesh *solid, dv3 point, dv3 direction) {
    // The extent is more than the distance from the origin to any corner.
    find_crossings(solid, point, direction, -dbox_extent(solid->mesh.bounds) - dv3_dot(point, direction));
    sort_crossings(solid);
}

// Toward the nearest side of the bounds, tilted to keep out of flat faces.
static dv3 exit_direction(const tum_solid_mesh *solid, dv3 point) {
    dv3 high = solid->mesh.bounds.high;
    dv3 room = {high.x - fabs(point.x), high.y - fabs(point.y), high.z - fabs(point.z)};
    if (room.x <= d_min(room.y, room.z)) return dv3_unit((dv3){point.x < 0 ? -1 : 1, 0.013, 0.007});
    if (room.y <= room.z) return dv3_unit((dv3){0.013, point.y < 0 ? -1 : 1, 0.007});
    return dv3_unit((dv3){0.013, 0.007, point.z < 0 ? -1 : 1});
}

bool tum_solid_mesh_contains(tum_solid_mesh *solid, dv3 point, uint32_t shell) {
    find_crossings(solid, point, exit_direction(solid, point), 0);
    const tum_crossing *crossings = solid->unsorted.items;
    for (uint32_t i = 0; i < solid->unsorted.count; i++)
        if (crossings[i].at > 0) solid->windings[crossings[i].shell] += crossings[i].step;
    int enclosing = 0;
    for (uint32_t i = 0; i < solid->unsorted.count; i++) {
        uint32_t s = crossings[i].shell;
        if (solid->windings[s]) enclosing += shell == TUM_NONE ? solid->shells.items[s].sign : s == shell;
        solid->windings[s] = 0;
    }
    return enclosing > 0;
}

// The caps of a hole within a hole cancel, and bound nothing there.
static bool bounds_solid(tum_solid_mesh *solid, uint32_t facet, dv3 point) {
    if (!solid->facets.items[facet].cap) return true;
    dv3 behind = dv3_add_scaled(point, tum_solid_mesh_normal(solid, facet), -1e-5 * dbox_extent(solid->mesh.bounds));
    return tum_solid_mesh_contains(solid, behind, TUM_NONE);
}

// Queues a node's children with the nearest on top, each with its box's squared distance.
static void queue_by_distance(tum_bvh_walk *walk, const tum_bvh_node *node, v3 point) {
    uint32_t base = walk->pending;
    for (int k = 0; k < 4 && node->children[k]; k++) {
        aabb box = tum_bvh_child_box(node, k);
        float distance2 = v3_length2(v3_sub(point, v3_max(box.low, v3_min(point, box.high))));
        tum_bvh_queue(walk, base, node->children[k], distance2);
    }
}

double tum_solid_mesh_distance(tum_solid_mesh *solid, dv3 point, double least) {
    if (tum_solid_mesh_contains(solid, point, TUM_NONE)) return least;
    double best = INFINITY;
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &solid->bvh);
    while (walk.pending && best > least && solid->tests <= solid->max_tests) {
        // Skips boxes that could improve the distance by under 4%. Callers only compare it with a tolerance.
        bool too_far = walk.entries[walk.pending - 1] >= 0.92 * best * best;
        const tum_bvh_node *node = tum_bvh_pop(&walk);
        if (too_far) continue;
        if (node) queue_by_distance(&walk, node, v3_from(point));
        for (uint32_t facet = walk.item; facet < walk.end; facet++) {
            dv3 foot = closest_on_triangle(tum_welded_point(&solid->mesh, 3 * facet),
                                           tum_welded_point(&solid->mesh, 3 * facet + 1),
                                           tum_welded_point(&solid->mesh, 3 * facet + 2), point);
            if (dv3_distance(foot, point) < best && bounds_solid(solid, facet, foot)) best = dv3_distance(foot, point);
            solid->tests++;
        }
    }
    return d_max(best, least);
}
