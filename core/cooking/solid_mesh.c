#include "core/cooking/solid_mesh.h"

#include "core/cooking/union_find.h"
#include "core/shapes/keys.h"
#include "core/shapes/shape.h"

// The boundary edges form a graph, with a node for each pair of a shell and a vertex.
typedef struct {
    uint32_t vertex, shell;
    uint32_t edge;  // the first that leaves it and is not yet walked
    uint32_t depth; // its place on the current path, plus 1
} boundary_node;

typedef struct {
    uint32_t to, next;
} boundary_edge;

typedef struct {
    tum_table places;
    TUM_ARRAY(boundary_node) nodes;
    TUM_ARRAY(boundary_edge) edges;
} boundary_graph;

static uint32_t node_at(boundary_graph *graph, uint32_t shell, uint32_t vertex) {
    uint32_t place = tum_table_find_or_add(&graph->places, pair_key(shell, vertex), graph->nodes.count);
    if (place == graph->nodes.count)
        array_push(&graph->nodes, (boundary_node){.vertex = vertex, .shell = shell, .edge = TUM_NONE});
    return place;
}

// The half-edges that caps must add, so that every edge has equally many in each direction.
static boundary_graph find_boundary(const tum_welded_mesh *mesh, const int8_t *orientations, const uint32_t *shells) {
    boundary_graph graph = {0};
    for (uint32_t last = 0; last < mesh->corners.count; last++) {
        if (!tum_welded_is_last_radial(mesh, last)) continue;
        int net = 0;
        uint32_t half_edge = last;
        do {
            half_edge = mesh->radial[half_edge];
            net +=
                orientations[half_edge / 3] * tum_welded_direction(mesh, half_edge) * tum_welded_direction(mesh, last);
        } while (half_edge != last);
        for (int k = 0; k < abs(net); k++) {
            uint32_t from =
                node_at(&graph, shells[last / 3], mesh->corners.items[net > 0 ? half_edge_next(last) : last]);
            uint32_t to = node_at(&graph, shells[last / 3], mesh->corners.items[net > 0 ? last : half_edge_next(last)]);
            array_push(&graph.edges, (boundary_edge){.to = to, .next = graph.nodes.items[from].edge});
            graph.nodes.items[from].edge = graph.edges.count - 1;
        }
    }
    return graph;
}

static void cap_hole(tum_solid_mesh *solid, uint32_t shell, tum_indices *loop) {
    const dv3 *vertices = solid->mesh.vertices.items;
    tum_hole hole = {.edges = loop->count};
    for (uint32_t i = 0; i < loop->count; i++)
        hole.perimeter += dv3_distance(vertices[loop->items[i]], vertices[loop->items[(i + 1) % loop->count]]);
    tum_fill_hole(vertices, loop->items, loop->count, &solid->mesh.corners);
    while (solid->facets.count < tum_welded_count(&solid->mesh)) {
        hole.area += dv3_length(tum_welded_normal(&solid->mesh, solid->facets.count)) / 2;
        array_push(&solid->facets, (tum_facet){.shell = shell, .cap = solid->holes.count + 1});
    }
    array_push(&solid->holes, hole);
}

// Walks the boundary, and caps a loop whenever the path meets itself. Counts each shell's holes.
static void cap_holes(tum_solid_mesh *solid, boundary_graph *graph, uint32_t *holes) {
    tum_indices path = {0};
    tum_indices loop = {0};
    for (uint32_t start = 0; start < graph->nodes.count; start++) {
        uint32_t at = start;
        while (graph->nodes.items[at].edge != TUM_NONE) {
            boundary_node *node = &graph->nodes.items[at];
            array_push(&path, at);
            node->depth = path.count;
            at = graph->edges.items[node->edge].to;
            node->edge = graph->edges.items[node->edge].next;
            uint32_t depth = graph->nodes.items[at].depth;
            if (!depth) continue;
            loop.count = 0;
            for (uint32_t i = depth - 1; i < path.count; i++) {
                array_push(&loop, graph->nodes.items[path.items[i]].vertex);
                graph->nodes.items[path.items[i]].depth = 0;
            }
            path.count = depth - 1;
            cap_hole(solid, node->shell, &loop);
            holes[node->shell]++;
        }
    }
    array_free(&path);
    array_free(&loop);
}

static void flip_triangle(tum_welded_mesh *mesh, uint32_t triangle) {
    uint32_t *corners = mesh->corners.items + (size_t)3 * triangle;
    uint32_t first = corners[0];
    corners[0] = corners[1];
    corners[1] = first;
}

// What is known of a shell while it is being repaired.
typedef struct {
    double unsigned_volume; // the unsigned volumes of the tetrahedra from one vertex to its facets: 0 if it is flat
    double agreement;       // the area that is wound as in the definition, less the rest
    uint32_t triangles, turned;
    uint32_t place; // among the shells that are kept
    bool backward;  // wound inward so far
} shell_stats;

static void measure_shells(tum_solid_mesh *solid, shell_stats *stats) {
    const tum_welded_mesh *mesh = &solid->mesh;
    dv3 *anchors = tum_alloc(solid->shells.count, sizeof *anchors);
    for (uint32_t t = 0; t < solid->facets.count; t++) {
        tum_facet facet = solid->facets.items[t];
        tum_shell *shell = &solid->shells.items[facet.shell];
        dv3 a = tum_welded_point(mesh, 3 * t);
        dv3 b = tum_welded_point(mesh, 3 * t + 1);
        dv3 c = tum_welded_point(mesh, 3 * t + 2);
        dv3 normal = triangle_normal(a, b, c);
        if (shell->area == 0) anchors[facet.shell] = a;
        stats[facet.shell].unsigned_volume += fabs(dv3_dot(dv3_sub(a, anchors[facet.shell]), normal)) / 6;
        if (facet.cap)
            shell->cap_area += dv3_length(normal) / 2;
        else
            shell->area += dv3_length(normal) / 2;
        shell->bounds = dbox_include(dbox_include(dbox_include(shell->bounds, a), b), c);
        tum_moments_add_triangle(&shell->moments, a, b, c);
    }
    free(anchors);
}

// Sets flat shells aside, and turns the rest outward.
static void keep_solid_shells(tum_solid_mesh *solid, shell_stats *stats) {
    uint32_t kept = 0;
    for (uint32_t s = 0; s < solid->shells.count; s++) {
        tum_shell shell = solid->shells.items[s];
        solid->area += shell.area;
        solid->cap_area += shell.cap_area;
        stats[s].place = stats[s].unsigned_volume > 1e-7 * shell.area * dbox_extent(shell.bounds) ? kept : TUM_NONE;
        if (stats[s].place == TUM_NONE) continue;
        stats[s].backward = shell.moments.volume < 0;
        shell.inverted = stats[s].backward != (stats[s].agreement < 0);
        if (stats[s].backward) tum_moments_add(&shell.moments, &solid->shells.items[s].moments, -2);
        solid->shells.items[kept++] = shell;
    }
    solid->shells.count = kept;
    kept = 0;
    for (uint32_t t = 0; t < solid->facets.count; t++) {
        tum_facet facet = solid->facets.items[t];
        const shell_stats *from = &stats[facet.shell];
        bool is_sheet = from->place == TUM_NONE && !facet.cap && solid->sheets.count < 3 * TUM_MAX_DYNAMIC_TRIANGLES;
        for (uint32_t k = 0; k < 3 && is_sheet; k++) array_push(&solid->sheets, solid->mesh.corners.items[3 * t + k]);
        if (from->place == TUM_NONE) continue;
        if (from->backward) flip_triangle(&solid->mesh, t);
        for (uint32_t k = 0; k < 3; k++) solid->mesh.corners.items[3 * kept + k] = solid->mesh.corners.items[3 * t + k];
        solid->facets.items[kept++] = (tum_facet){.shell = from->place, .cap = facet.cap};
    }
    solid->facets.count = kept;
    solid->mesh.corners.count = 3 * kept;
}

// Starts the solid with the mesh's kept triangles, oriented, and turns `groups` into shell numbers.
static shell_stats *copy_oriented(tum_solid_mesh *solid, const tum_welded_mesh *mesh, const int8_t *orientations,
                                  uint32_t *groups) {
    uint32_t count = tum_welded_count(mesh);
    uint32_t shells = 0;
    for (uint32_t t = 0; t < count; t++) groups[t] = groups[t] == t ? shells++ : groups[groups[t]];
    array_resize(&solid->shells, shells);
    for (uint32_t s = 0; s < shells; s++) solid->shells.items[s] = (tum_shell){.bounds = DBOX_EMPTY, .sign = 1};
    shell_stats *stats = tum_alloc(shells, sizeof *stats);
    array_reserve(&solid->mesh.corners, 3 * count);
    array_reserve(&solid->facets, count);
    for (uint32_t t = 0; t < count; t++) {
        if (!orientations[t]) continue;
        for (uint32_t k = 0; k < 3; k++) array_push(&solid->mesh.corners, mesh->corners.items[3 * t + k]);
        if (orientations[t] < 0) flip_triangle(&solid->mesh, solid->facets.count);
        array_push(&solid->facets, (tum_facet){.shell = groups[t]});
        shell_stats *sum = &stats[groups[t]];
        sum->triangles++;
        sum->turned += orientations[t] < 0;
        sum->agreement += orientations[t] * dv3_length(tum_welded_normal(mesh, t));
    }
    array_resize(&solid->mesh.vertices, mesh->vertices.count);
    for (uint32_t i = 0; i < mesh->vertices.count; i++)
        solid->mesh.vertices.items[i] = dv3_sub(mesh->vertices.items[i], solid->origin);
    solid->mesh.bounds = (dbox){dv3_sub(mesh->bounds.low, solid->origin), dv3_sub(mesh->bounds.high, solid->origin)};
    return stats;
}

static tum_solid_mesh close_shells(const tum_welded_mesh *mesh, const bool *duplicates, tum_repairs *repairs) {
    tum_solid_mesh solid = {.origin = dbox_center(mesh->bounds), .max_tests = UINT64_MAX};
    uint32_t *groups = tum_union_find_create(tum_welded_count(mesh));
    int8_t *orientations = tum_orient_shells(mesh, duplicates, groups);
    shell_stats *stats = copy_oriented(&solid, mesh, orientations, groups);
    uint32_t shells = solid.shells.count;
    uint32_t *holes = tum_alloc(shells, sizeof *holes);
    boundary_graph graph = find_boundary(mesh, orientations, groups);
    free(groups);
    free(orientations);
    cap_holes(&solid, &graph, holes);
    tum_table_free(&graph.places);
    array_free(&graph.nodes);
    array_free(&graph.edges);
    assert(solid.facets.count == tum_welded_count(&solid.mesh));
    measure_shells(&solid, stats);
    keep_solid_shells(&solid, stats);
    solid.windings = tum_alloc(solid.shells.count, sizeof *solid.windings);
    bool classified = tum_find_cavities(&solid);
    repairs->flipped_triangles = 0;
    repairs->capped_holes = 0;
    for (uint32_t s = 0; s < shells; s++) {
        if (stats[s].place == TUM_NONE) continue;
        bool reversed = stats[s].backward != (solid.shells.items[stats[s].place].sign < 0);
        repairs->flipped_triangles += reversed ? stats[s].triangles - stats[s].turned : stats[s].turned;
        repairs->capped_holes += holes[s];
    }
    if (!classified) solid.shells.count = 0;
    free(stats);
    free(holes);
    return solid;
}

tum_solid_mesh tum_solid_mesh_create(tum_welded_mesh *mesh, const bool *duplicates, tum_repairs *repairs) {
    tum_solid_mesh solid = close_shells(mesh, duplicates, repairs);
    // Caps with this much area suggest patches that wide cracks keep apart, so stitch more boldly and try again.
    if (solid.cap_area > 0.4 * solid.area && tum_stitch(mesh, 0.01 * dbox_extent(mesh->bounds), 0.25, repairs)) {
        tum_solid_mesh_free(&solid);
        bool *again = tum_welded_duplicates(mesh);
        solid = close_shells(mesh, again, repairs);
        free(again);
    }
    tum_welded_free(mesh);
    return solid;
}

tum_solid_mesh tum_solid_mesh_from_definition(const tum_shape_def *def) {
    tum_repairs unread = {0};
    tum_welded_mesh mesh = tum_weld(def, &unread);
    bool *duplicates = tum_welded_duplicates(&mesh);
    tum_solid_mesh solid = tum_solid_mesh_create(&mesh, duplicates, &unread);
    free(duplicates);
    tum_solid_mesh_build_bvh(&solid);
    return solid;
}

void tum_solid_mesh_free(tum_solid_mesh *solid) {
    tum_welded_free(&solid->mesh);
    array_free(&solid->facets);
    array_free(&solid->shells);
    array_free(&solid->holes);
    array_free(&solid->sheets);
    array_free(&solid->crossings);
    array_free(&solid->unsorted);
    array_free(&solid->order);
    free(solid->bvh.nodes);
    free(solid->windings);
}
