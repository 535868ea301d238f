#include "core/shapes/enclosure.h"

#include "core/shapes/sets.h"

// The open edges, as a graph whose nodes are each one shell's use of a vertex.
typedef struct {
    uint32_t vertex, shell;
    uint32_t edge;  // the first that leaves it and is not yet walked
    uint32_t depth; // its place on the current path, plus 1
} rim_node;

typedef struct {
    uint32_t to, next;
} rim_edge;

typedef struct {
    tum_table places;
    TUM_ARRAY(rim_node) nodes;
    TUM_ARRAY(rim_edge) edges;
} rims;

static uint32_t node_at(rims *r, uint32_t shell, uint32_t vertex) {
    uint32_t place = tum_table_first(&r->places, key_of_two(shell, vertex), r->nodes.count);
    if (place == r->nodes.count) array_push(&r->nodes, (rim_node){vertex, shell, TUM_NONE, 0});
    return place;
}

// The edges that caps must have, so that every edge is run along equally often each way.
static rims find_rims(const tum_welded *mesh, const int8_t *ways, const uint32_t *shells) {
    rims r = {0};
    for (uint32_t last = 0; last < mesh->corners.count; last++) {
        if (!tum_welded_ends_ring(mesh, last)) continue;
        int net = 0;
        uint32_t side = last;
        do {
            side = mesh->rings[side];
            net += ways[side / 3] * tum_welded_way(mesh, side) * tum_welded_way(mesh, last);
        } while (side != last);
        for (int k = 0; k < abs(net); k++) {
            uint32_t from = node_at(&r, shells[last / 3], mesh->corners.items[net > 0 ? side_next(last) : last]);
            uint32_t to = node_at(&r, shells[last / 3], mesh->corners.items[net > 0 ? last : side_next(last)]);
            array_push(&r.edges, (rim_edge){to, r.nodes.items[from].edge});
            r.nodes.items[from].edge = r.edges.count - 1;
        }
    }
    return r;
}

// Walks the rims, and caps a loop whenever the path meets itself. Counts each shell's holes.
static void cap_holes(tum_enclosure *solid, rims *r, uint32_t *holes) {
    tum_indices path = {0}, loop = {0};
    for (uint32_t start = 0; start < r->nodes.count; start++) {
        uint32_t at = start;
        while (r->nodes.items[at].edge != TUM_NONE) {
            rim_node *node = &r->nodes.items[at];
            array_push(&path, at);
            node->depth = path.count;
            at = r->edges.items[node->edge].to;
            node->edge = r->edges.items[node->edge].next;
            uint32_t depth = r->nodes.items[at].depth;
            if (!depth) continue;
            loop.count = 0;
            for (uint32_t i = depth - 1; i < path.count; i++) {
                array_push(&loop, r->nodes.items[path.items[i]].vertex);
                r->nodes.items[path.items[i]].depth = 0;
            }
            path.count = depth - 1;
            tum_cap_loop(solid->mesh.vertices.items, loop.items, loop.count, &solid->mesh.corners);
            while (solid->facets.count < tum_welded_count(&solid->mesh))
                array_push(&solid->facets, (tum_facet){node->shell, true});
            holes[node->shell]++;
        }
    }
    array_free(&path);
    array_free(&loop);
}

static void turn_over(tum_welded *mesh, uint32_t triangle) {
    uint32_t *corners = mesh->corners.items + (size_t)3 * triangle, first = corners[0];
    corners[0] = corners[1], corners[1] = first;
}

// What is tallied for a shell on the way.
typedef struct {
    double bulk;      // the unsigned volume of its facets' cones: 0 if it is flat
    double agreement; // the area that is wound as in the definition, less the rest
    uint32_t triangles, turned;
    uint32_t place; // among the shells that are kept
    bool backward;  // wound inward so far
} tally;

static void measure_shells(tum_enclosure *solid, tally *tallies) {
    const tum_welded *mesh = &solid->mesh;
    dv3 *anchors = tum_alloc(solid->shells.count, sizeof *anchors);
    for (uint32_t t = 0; t < solid->facets.count; t++) {
        tum_facet facet = solid->facets.items[t];
        tum_shell *shell = &solid->shells.items[facet.shell];
        dv3 a = tum_welded_point(mesh, 3 * t), b = tum_welded_point(mesh, 3 * t + 1),
            c = tum_welded_point(mesh, 3 * t + 2);
        dv3 normal = triangle_normal(a, b, c);
        if (shell->area == 0) anchors[facet.shell] = a;
        tallies[facet.shell].bulk += fabs(dv3_dot(dv3_sub(a, anchors[facet.shell]), normal)) / 6;
        *(facet.cap ? &shell->cap_area : &shell->area) += dv3_length(normal) / 2;
        shell->bounds = dbox_include(dbox_include(dbox_include(shell->bounds, a), b), c);
        tum_moments_add_triangle(&shell->moments, a, b, c);
    }
    free(anchors);
}

// Drops flat shells, and turns the rest outward.
static void keep_solid_shells(tum_enclosure *solid, tally *tallies) {
    uint32_t kept = 0;
    for (uint32_t s = 0; s < solid->shells.count; s++) {
        tum_shell shell = solid->shells.items[s];
        solid->area += shell.area, solid->cap_area += shell.cap_area;
        tallies[s].place = tallies[s].bulk > 1e-7 * shell.area * dbox_extent(shell.bounds) ? kept : TUM_NONE;
        if (tallies[s].place == TUM_NONE) continue;
        tallies[s].backward = shell.moments.volume < 0;
        shell.inverted = tallies[s].backward != (tallies[s].agreement < 0);
        if (tallies[s].backward) tum_moments_add(&shell.moments, &solid->shells.items[s].moments, -2);
        solid->shells.items[kept++] = shell;
    }
    solid->shells.count = kept;
    kept = 0;
    for (uint32_t t = 0; t < solid->facets.count; t++) {
        tum_facet facet = solid->facets.items[t];
        const tally *from = &tallies[facet.shell];
        if (from->place == TUM_NONE) continue;
        if (from->backward) turn_over(&solid->mesh, t);
        for (uint32_t k = 0; k < 3; k++) solid->mesh.corners.items[3 * kept + k] = solid->mesh.corners.items[3 * t + k];
        solid->facets.items[kept++] = (tum_facet){from->place, facet.cap};
    }
    solid->facets.count = kept;
    solid->mesh.corners.count = 3 * kept;
}

// Starts the enclosure with the mesh's kept triangles, and turns `groups` into shell numbers.
static tally *copy_wound(tum_enclosure *solid, const tum_welded *mesh, const int8_t *ways, uint32_t *groups) {
    uint32_t count = tum_welded_count(mesh), shells = 0;
    for (uint32_t t = 0; t < count; t++) groups[t] = groups[t] == t ? shells++ : groups[groups[t]];
    array_resize(&solid->shells, shells);
    for (uint32_t s = 0; s < shells; s++) solid->shells.items[s] = (tum_shell){.bounds = DBOX_EMPTY, .sign = 1};
    tally *tallies = tum_alloc(shells, sizeof *tallies);
    array_reserve(&solid->mesh.corners, 3 * count);
    array_reserve(&solid->facets, count);
    for (uint32_t t = 0; t < count; t++) {
        if (!ways[t]) continue;
        for (uint32_t k = 0; k < 3; k++) array_push(&solid->mesh.corners, mesh->corners.items[3 * t + k]);
        if (ways[t] < 0) turn_over(&solid->mesh, solid->facets.count);
        array_push(&solid->facets, (tum_facet){groups[t], false});
        tally *sum = &tallies[groups[t]];
        sum->triangles++, sum->turned += ways[t] < 0;
        sum->agreement += ways[t] * dv3_length(tum_welded_normal(mesh, t));
    }
    array_resize(&solid->mesh.vertices, mesh->vertices.count);
    for (uint32_t i = 0; i < mesh->vertices.count; i++)
        solid->mesh.vertices.items[i] = dv3_sub(mesh->vertices.items[i], solid->origin);
    solid->mesh.bounds = (dbox){dv3_sub(mesh->bounds.low, solid->origin), dv3_sub(mesh->bounds.high, solid->origin)};
    return tallies;
}

static tum_enclosure close_shells(const tum_welded *mesh, const bool *repeats, tum_repairs *repairs) {
    tum_enclosure solid = {.origin = dbox_center(mesh->bounds), .most_tests = UINT64_MAX};
    uint32_t *groups = tum_sets_create(tum_welded_count(mesh));
    int8_t *ways = tum_wind_shells(mesh, repeats, groups);
    tally *tallies = copy_wound(&solid, mesh, ways, groups);
    uint32_t shells = solid.shells.count, *holes = tum_alloc(shells, sizeof *holes);
    rims r = find_rims(mesh, ways, groups);
    free(groups);
    free(ways);
    cap_holes(&solid, &r, holes);
    tum_table_free(&r.places);
    array_free(&r.nodes);
    array_free(&r.edges);
    measure_shells(&solid, tallies);
    keep_solid_shells(&solid, tallies);
    solid.windings = tum_alloc(solid.shells.count, sizeof *solid.windings);
    bool sorted_out = tum_find_cavities(&solid);
    repairs->flipped_triangles = repairs->capped_holes = 0;
    for (uint32_t s = 0; s < shells; s++) {
        if (tallies[s].place == TUM_NONE) continue;
        bool reversed = tallies[s].backward != (solid.shells.items[tallies[s].place].sign < 0);
        repairs->flipped_triangles += reversed ? tallies[s].triangles - tallies[s].turned : tallies[s].turned;
        repairs->capped_holes += holes[s];
    }
    if (!sorted_out) solid.shells.count = 0;
    free(tallies);
    free(holes);
    return solid;
}

tum_enclosure tum_enclose(tum_welded *mesh, const bool *repeats, tum_repairs *repairs) {
    tum_enclosure solid = close_shells(mesh, repeats, repairs);
    // Where caps rival the surface, its patches have each been closed alone, and wider cracks may be the cause.
    if (solid.cap_area > 0.4 * solid.area && tum_stitch(mesh, 0.01 * dbox_extent(mesh->bounds), 0.25, repairs)) {
        tum_enclosure_free(&solid);
        bool *again = tum_welded_repeats(mesh);
        solid = close_shells(mesh, again, repairs);
        free(again);
    }
    tum_welded_free(mesh);
    return solid;
}

tum_enclosure tum_enclose_definition(const tum_shape_def *def) {
    tum_repairs unread = {0};
    tum_welded mesh = tum_weld(def, &unread);
    bool *repeats = tum_welded_repeats(&mesh);
    tum_enclosure solid = tum_enclose(&mesh, repeats, &unread);
    free(repeats);
    tum_enclosure_index(&solid);
    return solid;
}

void tum_enclosure_free(tum_enclosure *solid) {
    tum_welded_free(&solid->mesh);
    array_free(&solid->facets);
    array_free(&solid->shells);
    array_free(&solid->crossings);
    array_free(&solid->unsorted);
    array_free(&solid->order);
    free(solid->bvh.nodes);
    free(solid->windings);
}
