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
    tum_map places;
    TUM_ARRAY(rim_node) nodes;
    TUM_ARRAY(rim_edge) edges;
} rims;

static uint32_t node_at(rims *r, uint32_t shell, uint32_t vertex) {
    uint32_t *place = tum_map_at(&r->places, sort_key(shell, vertex));
    if (*place == TUM_NO_INDEX) {
        *place = r->nodes.count;
        array_push(&r->nodes, (rim_node){vertex, shell, TUM_NO_INDEX, 0});
    }
    return *place;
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
        while (r->nodes.items[at].edge != TUM_NO_INDEX) {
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
        tallies[s].place = tallies[s].bulk > 1e-7 * shell.area * dbox_extent(shell.bounds) ? kept : TUM_NO_INDEX;
        if (tallies[s].place == TUM_NO_INDEX) continue;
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
        if (from->place == TUM_NO_INDEX) continue;
        if (from->backward) turn_over(&solid->mesh, t);
        for (uint32_t k = 0; k < 3; k++) solid->mesh.corners.items[3 * kept + k] = solid->mesh.corners.items[3 * t + k];
        solid->facets.items[kept++] = (tum_facet){from->place, facet.cap};
    }
    solid->facets.count = kept;
    solid->mesh.corners.count = 3 * kept;
}

// Of the shells that hold every probe so far, keeps those that also hold `point`. The first probe starts the list.
static void narrow_holders(tum_enclosure *solid, dv3 point, bool first, tum_indices *holders) {
    tum_enclosure_trace(solid, point, dv3_unit((dv3){0.31, 0.83, 0.47}));
    const tum_crossing *crossings = solid->crossings.items;
    uint32_t before = 0, kept = 0;
    for (; before < solid->crossings.count && crossings[before].at < 0; before++) {
        solid->windings[crossings[before].shell] += crossings[before].step;
        if (first) array_push(holders, crossings[before].shell);
    }
    for (uint32_t i = 0; i < holders->count; i++) {
        uint32_t shell = holders->items[i];
        if (solid->windings[shell]) holders->items[kept++] = shell;
        solid->windings[shell] = 0;
    }
    holders->count = kept;
    for (uint32_t i = 0; i < before; i++) solid->windings[crossings[i].shell] = 0;
}

// Whether a shell is wholly inside others, and wound against the outermost of them.
static bool is_cavity(tum_enclosure *solid, uint32_t index, const uint32_t *facets, uint32_t count) {
    const tum_shell *shell = &solid->shells.items[index], *outermost = shell;
    double slack = 1e-6 * dbox_extent(shell->bounds);
    tum_indices holders = {0};
    uint32_t probes = u32_min(u32_max(count, 48), 4 + 200000 / solid->shells.count);
    probes = u32_min(probes, 512);
    for (uint32_t i = 0; i < probes && (!i || holders.count > 1); i++) {
        uint32_t t = facets[(uint64_t)i * count / probes];
        dv3 point =
            spread_in_triangle(i, tum_welded_point(&solid->mesh, 3 * t), tum_welded_point(&solid->mesh, 3 * t + 1),
                               tum_welded_point(&solid->mesh, 3 * t + 2));
        narrow_holders(solid, dv3_add_scaled(point, dv3_unit(tum_welded_normal(&solid->mesh, t)), -slack), !i,
                       &holders);
        uint32_t self = 0;
        while (self < holders.count && holders.items[self] != index) self++;
        if (self == holders.count) array_push(&holders, index); // where it crosses itself, a probe may fall outside it
    }
    for (uint32_t i = 0; i < holders.count; i++) {
        const tum_shell *holder = &solid->shells.items[holders.items[i]];
        bool around = dbox_holds(holder->bounds, shell->bounds.low, slack) &&
                      dbox_holds(holder->bounds, shell->bounds.high, slack);
        if (around && holder->moments.volume > outermost->moments.volume) outermost = holder;
    }
    array_free(&holders);
    return outermost->inverted != shell->inverted;
}

// Returns false if the shells are nested too intricately to sort out in time that is linear in their size.
static bool find_cavities(tum_enclosure *solid) {
    uint32_t inverted = 0, shells = solid->shells.count;
    for (uint32_t s = 0; s < shells; s++) inverted += solid->shells.items[s].inverted;
    if (inverted == 0 || inverted == shells) return true;
    tum_enclosure_index(solid);
    uint32_t *starts = tum_alloc(shells + 1, sizeof *starts), *sorted = tum_alloc(solid->facets.count, sizeof *sorted);
    for (uint32_t t = 0; t < solid->facets.count; t++)
        starts[solid->facets.items[t].shell] += !solid->facets.items[t].cap;
    for (uint32_t s = 0; s < shells; s++) starts[s + 1] += starts[s];
    for (uint32_t t = 0; t < solid->facets.count; t++)
        if (!solid->facets.items[t].cap) sorted[--starts[solid->facets.items[t].shell]] = t;
    uint64_t budget = 200000000 + 200 * (uint64_t)solid->facets.count;
    for (uint32_t s = 0; s < shells && solid->tests < budget; s++) {
        if (!is_cavity(solid, s, sorted + starts[s], starts[s + 1] - starts[s])) continue;
        solid->shells.items[s].sign = -1;
        solid->has_cavities = true;
    }
    free(starts);
    free(sorted);
    return solid->tests < budget;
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
    tum_enclosure solid = {.origin = dbox_center(mesh->bounds)};
    uint32_t *groups = tum_sets_create(tum_welded_count(mesh));
    int8_t *ways = tum_wind_shells(mesh, repeats, groups);
    tally *tallies = copy_wound(&solid, mesh, ways, groups);
    uint32_t shells = solid.shells.count, *holes = tum_alloc(shells, sizeof *holes);
    rims r = find_rims(mesh, ways, groups);
    free(groups);
    free(ways);
    cap_holes(&solid, &r, holes);
    tum_map_free(&r.places);
    array_free(&r.nodes);
    array_free(&r.edges);
    measure_shells(&solid, tallies);
    keep_solid_shells(&solid, tallies);
    solid.windings = tum_alloc(solid.shells.count, sizeof *solid.windings);
    bool sorted_out = find_cavities(&solid);
    repairs->flipped_triangles = repairs->capped_holes = 0;
    for (uint32_t s = 0; s < shells; s++) {
        if (tallies[s].place == TUM_NO_INDEX) continue;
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
    array_free(&solid->keys);
    free(solid->bvh.nodes);
    free(solid->windings);
}
