// A shell with a wide hole, such as a cup with no thickness, weighs what its capped solid does but must not collide as
// that. Its triangles are given a thin wall behind them, and the wall is decomposed like any other solid.
#include "core/cooking/solid_mesh.h"
#include "core/cooking/union_find.h"

// A hole's radius is twice its area over its perimeter. Below either of these it is a flaw, and not an opening.
static const double LEAST_RADIUS_OF_THICKNESS = 0.25; // of its shell's mean thickness: 1 for a tube, less for a bottle
static const double LEAST_RADIUS_OF_EXTENT = 0.01;    // of the mesh's extent: convex pieces would close it anyway
// A wall is the thinner of these.
static const double WALL_OF_EXTENT = 0.005;
static const double WALL_OF_RADIUS = 0.1;

enum { HOLE_SAMPLES = 64, MOST_NESTED = 4 };

// ---- Which shells are open

static double mean_thickness(const tum_shell *shell) { return 2 * shell->moments.volume / shell->area; }

// A hole with three edges is a missing triangle, however large.
static bool is_wide(const tum_solid_mesh *solid, const tum_hole *hole, const tum_shell *shell, double area) {
    double least = d_max(LEAST_RADIUS_OF_THICKNESS * mean_thickness(shell),
                         LEAST_RADIUS_OF_EXTENT * dbox_extent(solid->mesh.bounds));
    return hole->edges > 3 && 2 * area / hole->perimeter >= least;
}

// Not if it is buried in another shell, or cancels the cap of a hole within its own.
static bool is_lid(tum_solid_mesh *solid, uint32_t facet, uint32_t sample) {
    double extent = dbox_extent(solid->mesh.bounds);
    dv3 point = tum_welded_sample(&solid->mesh, facet, sample);
    dv3 normal = tum_solid_mesh_normal(solid, facet);
    return tum_solid_mesh_contains(solid, dv3_add_scaled(point, normal, -1e-5 * extent), TUM_NONE) &&
           !tum_solid_mesh_contains(solid, dv3_add_scaled(point, normal, WALL_OF_EXTENT * extent), TUM_NONE);
}

// By hole: the area of its cap that is a lid. Release with free().
static double *measure_lids(tum_solid_mesh *solid) {
    double *lids = tum_alloc(solid->holes.count, sizeof *lids);
    double *passed = tum_alloc(solid->holes.count, sizeof *passed); // in samples
    for (uint32_t t = 0; t < solid->facets.count; t++) {
        tum_facet facet = solid->facets.items[t];
        const tum_shell *shell = &solid->shells.items[facet.shell];
        if (!facet.cap || shell->sign <= 0) continue;
        uint32_t number = facet.cap - 1;
        const tum_hole *hole = &solid->holes.items[number];
        if (!is_wide(solid, hole, shell, hole->area)) continue;
        uint32_t first = (uint32_t)(passed[number] + 0.5);
        passed[number] += HOLE_SAMPLES * dv3_length(tum_welded_normal(&solid->mesh, t)) / 2 / hole->area;
        for (uint32_t sample = first; sample < (uint32_t)(passed[number] + 0.5); sample++)
            if (is_lid(solid, t, sample)) lids[number] += hole->area / HOLE_SAMPLES;
    }
    free(passed);
    return lids;
}

static void open_shell(tum_solid_mesh *solid, tum_shell *shell, double radius) {
    double wall = d_min(WALL_OF_EXTENT * dbox_extent(solid->mesh.bounds), WALL_OF_RADIUS * radius);
    shell->sign = 0;
    solid->wall = solid->wall > 0 ? d_min(solid->wall, wall) : wall;
    solid->opening = d_max(solid->opening, radius);
}

static bool open_outer_shells(tum_solid_mesh *solid) {
    double *lids = measure_lids(solid);
    bool found = false;
    for (uint32_t t = 0; t < solid->facets.count; t++) {
        tum_facet facet = solid->facets.items[t];
        if (!facet.cap) continue;
        tum_shell *shell = &solid->shells.items[facet.shell];
        const tum_hole *hole = &solid->holes.items[facet.cap - 1];
        if (!is_wide(solid, hole, shell, lids[facet.cap - 1])) continue;
        open_shell(solid, shell, 2 * lids[facet.cap - 1] / hole->perimeter);
        found = true;
    }
    free(lids);
    return found;
}

// A cavity with no solid left round it is only a surface too.
static void open_bare_cavities(tum_solid_mesh *solid) {
    bool *tested = tum_alloc(solid->shells.count, sizeof *tested);
    for (uint32_t t = 0; t < solid->facets.count; t++) {
        tum_facet facet = solid->facets.items[t];
        tum_shell *shell = &solid->shells.items[facet.shell];
        if (shell->sign >= 0 || facet.cap || tested[facet.shell]) continue;
        tested[facet.shell] = true;
        dv3 behind = dv3_add_scaled(tum_welded_sample(&solid->mesh, t, 0), tum_solid_mesh_normal(solid, t),
                                    -1e-5 * dbox_extent(solid->mesh.bounds));
        if (!tum_solid_mesh_contains(solid, behind, TUM_NONE)) shell->sign = 0;
    }
    free(tested);
}

bool tum_find_open_shells(tum_solid_mesh *solid) {
    if (!solid->holes.count || !solid->shells.count) return false;
    tum_solid_mesh_build_bvh(solid);
    solid->max_tests = solid->tests + 3000000 + 20 * (uint64_t)solid->facets.count;
    // A cup within a cup is buried until the outer one has been opened.
    for (int depth = 0; depth < MOST_NESTED && open_outer_shells(solid); depth++) open_bare_cavities(solid);
    return solid->wall > 0;
}

// ---- Giving them walls

// Takes the open shells out of the solid, and gives their triangles with those of its flat sheets.
static tum_indices take_open_triangles(tum_solid_mesh *solid) {
    tum_indices open = solid->sheets;
    solid->sheets = (tum_indices){0};
    uint32_t *places = tum_alloc(solid->shells.count, sizeof *places);
    uint32_t kept = 0;
    solid->has_cavities = false;
    for (uint32_t s = 0; s < solid->shells.count; s++) {
        tum_shell shell = solid->shells.items[s];
        places[s] = shell.sign ? kept : TUM_NONE;
        if (shell.sign) solid->shells.items[kept++] = shell;
        solid->has_cavities |= shell.sign < 0;
    }
    solid->shells.count = kept;
    kept = 0;
    uint32_t *corners = solid->mesh.corners.items;
    for (uint32_t t = 0; t < solid->facets.count; t++) {
        tum_facet facet = solid->facets.items[t];
        facet.shell = places[facet.shell];
        for (uint32_t k = 0; k < 3; k++) {
            if (facet.shell != TUM_NONE) corners[3 * kept + k] = corners[3 * t + k];
            if (facet.shell == TUM_NONE && !facet.cap) array_push(&open, corners[3 * t + k]);
        }
        if (facet.shell != TUM_NONE) solid->facets.items[kept++] = facet;
    }
    solid->facets.count = kept;
    solid->mesh.corners.count = 3 * kept;
    free(places);
    return open;
}

// The half-edge that runs the other way, or TUM_NONE at a rim, or where more than two triangles meet.
static uint32_t twin_of(const tum_welded_mesh *mesh, uint32_t half_edge) {
    uint32_t other = mesh->radial[half_edge];
    bool is_twin =
        mesh->radial[other] == half_edge && tum_welded_direction(mesh, other) != tum_welded_direction(mesh, half_edge);
    return is_twin ? other : TUM_NONE;
}

// Gives each fan of triangles round a vertex a front and a back vertex of its own, one after the other. The back one
// is along the angle-weighted normal (Thürmer and Wüthrich, 1998), so far that the wall is as thick at a crease as
// elsewhere. Returns the front ones by half-edge, to be released with free().
static uint32_t *add_wall_vertices(tum_solid_mesh *solid, const tum_welded_mesh *open) {
    uint32_t count = open->corners.count;
    uint32_t *fronts = tum_union_find_create(count);
    for (uint32_t h = 0; h < count; h++)
        if (twin_of(open, h) != TUM_NONE) tum_union_find_join(fronts, h, half_edge_next(twin_of(open, h)));
    tum_points *vertices = &solid->mesh.vertices;
    uint32_t first = vertices->count;
    for (uint32_t h = 0; h < count; h++) {
        dv3 point = tum_welded_point(open, h);
        bool starts_fan = fronts[h] == h;
        fronts[h] = starts_fan ? vertices->count : fronts[fronts[h]];
        for (int k = 0; k < 2 && starts_fan; k++) array_push(vertices, k ? (dv3){0, 0, 0} : point);
        dv3 a = dv3_sub(tum_welded_point(open, half_edge_next(h)), point);
        dv3 b = dv3_sub(tum_welded_point(open, half_edge_previous(h)), point);
        dv3 normal = dv3_cross(a, b);
        dv3 *sum = &vertices->items[fronts[h] + 1];
        *sum = dv3_add_scaled(*sum, dv3_unit(normal), tum_atan2(dv3_length(normal), dv3_dot(a, b)));
    }
    double *stretches = tum_alloc((vertices->count - first) / 2, sizeof *stretches);
    for (uint32_t h = 0; h < count; h++) {
        double cosine = dv3_dot(dv3_unit(vertices->items[fronts[h] + 1]), dv3_unit(tum_welded_normal(open, h / 3)));
        double *stretch = &stretches[(fronts[h] - first) / 2];
        *stretch = d_max(*stretch, 1 / d_max(cosine, 0.5));
    }
    for (uint32_t front = first; front < vertices->count; front += 2) {
        dv3 *back = &vertices->items[front + 1];
        *back = dv3_add_scaled(vertices->items[front], dv3_unit(*back), -solid->wall * stretches[(front - first) / 2]);
        solid->mesh.bounds = dbox_include(dbox_include(solid->mesh.bounds, *back), dv3_scale(*back, -1));
    }
    free(stretches);
    return fronts;
}

static void add_facet(tum_solid_mesh *solid, uint32_t shell, uint32_t a, uint32_t b, uint32_t c) {
    array_push(&solid->mesh.corners, a);
    array_push(&solid->mesh.corners, b);
    array_push(&solid->mesh.corners, c);
    array_push(&solid->facets, (tum_facet){.shell = shell});
}

// Each patch of triangles that are joined edge to edge becomes a closed shell: its front, its back, and a rim.
static void add_wall_facets(tum_solid_mesh *solid, const tum_welded_mesh *open, const uint32_t *fronts) {
    uint32_t *shells = tum_union_find_create(tum_welded_count(open));
    for (uint32_t h = 0; h < open->corners.count; h++)
        if (twin_of(open, h) != TUM_NONE) tum_union_find_join(shells, h / 3, twin_of(open, h) / 3);
    for (uint32_t t = 0; t < tum_welded_count(open); t++) {
        bool starts_shell = shells[t] == t;
        shells[t] = starts_shell ? solid->shells.count : shells[shells[t]];
        if (starts_shell) array_push(&solid->shells, (tum_shell){.sign = 1});
        const uint32_t *front = &fronts[(size_t)3 * t];
        add_facet(solid, shells[t], front[0], front[1], front[2]);
        add_facet(solid, shells[t], front[2] + 1, front[1] + 1, front[0] + 1);
        for (uint32_t k = 0; k < 3; k++) {
            if (twin_of(open, 3 * t + k) != TUM_NONE) continue;
            uint32_t from = front[k];
            uint32_t to = front[(k + 1) % 3];
            add_facet(solid, shells[t], to, from, from + 1);
            add_facet(solid, shells[t], to, from + 1, to + 1);
        }
    }
    free(shells);
}

void tum_thicken_open_shells(tum_solid_mesh *solid) {
    free(solid->bvh.nodes);
    solid->bvh = (tum_bvh){0};
    tum_welded_mesh open = {.corners = take_open_triangles(solid)};
    array_reserve(&open.vertices, solid->mesh.vertices.count);
    for (uint32_t i = 0; i < solid->mesh.vertices.count; i++) array_push(&open.vertices, solid->mesh.vertices.items[i]);
    tum_welded_link(&open);
    uint32_t *fronts = add_wall_vertices(solid, &open);
    add_wall_facets(solid, &open, fronts);
    free(fronts);
    tum_welded_free(&open);
    free(solid->windings);
    solid->windings = tum_alloc(solid->shells.count, sizeof *solid->windings);
    tum_solid_mesh_build_bvh(solid);
}
