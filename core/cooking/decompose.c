#include "core/cooking/decompose.h"

#include <string.h>

#include "core/shapes/keys.h"

enum {
    FULL_TOLERANCE_PIECES = 12, // with fewer the tolerance is tighter, since a few more pieces cost little
    AMPLE_PIECES = 64,          // with more it is looser, since each piece slows the step
    MAX_SEPARATE_SHELLS = 512,
    PLAIN_VERTICES = 32, // a piece with more is simplified
    LONE_VERTICES = 256, // unless it is the only one
};

typedef TUM_ARRAY(tum_cell *) cell_list;

// The error allowed when there are `count` pieces: 1% of the size, or up to 2% for a thick solid. An open mesh's
// wall takes up half of that, and a long tube must keep its bore.
static double tolerance_for(const tum_decomposition *state, uint32_t count) {
    double full = d_clamp(0.1 * state->thickness, 0.01 * state->extent, 0.02 * state->extent);
    if (state->solid->opening > 0) full = d_min(full / 2, 0.1 * state->solid->opening);
    if (count > AMPLE_PIECES) return full * sqrt((double)count / AMPLE_PIECES);
    return full * d_clamp((double)count / FULL_TOLERANCE_PIECES, 0.2, 1);
}

// Work is counted in triangles tested, not in time, so that the result is the same everywhere. Cutting gets the first
// third of it and merging the second; the last is for finishing what they began.
static bool within_budget(const tum_decomposition *state, uint64_t thirds) {
    return state->solid->tests < state->solid->max_tests / 3 * thirds;
}

static void add_cell(tum_decomposition *state, cell_list *cells, tum_cell *cell, const tum_indices *facets) {
    if (tum_cell_fill(state, cell, facets))
        array_push(cells, cell);
    else
        tum_cell_free(cell);
}

// Shells that only add to the solid each start a cell of their own, which keeps a model made of parts to those parts.
static void start_cells(tum_decomposition *state, cell_list *cells) {
    const tum_solid_mesh *solid = state->solid;
    bool separate = !solid->has_cavities && solid->shells.count <= MAX_SEPARATE_SHELLS;
    uint32_t count = separate ? solid->shells.count : 1;
    tum_indices *facets = tum_alloc(count, sizeof *facets);
    for (uint32_t t = 0; t < solid->facets.count; t++)
        array_push(&facets[separate ? solid->facets.items[t].shell : 0], t);
    for (uint32_t s = 0; s < count; s++) {
        tum_cell *cell = tum_alloc(1, sizeof *cell);
        cell->shell = separate ? s : TUM_NONE;
        state->over_budget |= !within_budget(state, 1);
        add_cell(state, cells, cell, state->over_budget ? &(tum_indices){0} : &facets[s]);
        array_free(&facets[s]);
    }
    free(facets);
}

static void split_cell(tum_decomposition *state, cell_list *cells, uint32_t index, dplane cut) {
    tum_cell *whole = cells->items[index];
    assert(whole->cut_count < TUM_MAX_CUTS);
    cells->items[index] = cells->items[--cells->count];
    for (int side = 0; side < 2; side++) {
        tum_cell *half = tum_alloc(1, sizeof *half);
        memcpy(half->cuts, whole->cuts, sizeof half->cuts);
        half->cuts[whole->cut_count] = side ? dplane_flip(cut) : cut;
        half->cut_count = whole->cut_count + 1;
        half->shell = whole->shell;
        add_cell(state, cells, half, &whole->facets);
    }
    tum_cell_free(whole);
}

// Returns the largest error that is left.
static double split_until_close(tum_decomposition *state, cell_list *cells) {
    for (uint32_t cuts = 0; cells->count; cuts++) {
        uint32_t worst = 0;
        for (uint32_t i = 1; i < cells->count; i++)
            if (cells->items[i]->error > cells->items[worst]->error) worst = i;
        tum_cell *cell = cells->items[worst];
        double tolerance = tolerance_for(state, cuts + 1);
        if (cell->error <= tolerance) return cell->error;
        if (cells->count == TUM_MAX_MESH_PIECES || cuts == 2 * TUM_MAX_MESH_PIECES || !within_budget(state, 1)) {
            state->over_budget |= cell->error > 0.1 * state->extent;
            return tolerance;
        }
        dplane cut;
        if (cell->cut_count < TUM_MAX_CUTS && tum_cell_choose_cut(state, cell, &cut))
            split_cell(state, cells, worst, cut);
        else
            cell->error = 0;
    }
    return 0;
}

// Builds the hull of two cells, if its error is at most `limit`.
static bool try_merge(tum_decomposition *state, const tum_cell *small, const tum_cell *large, double limit,
                      tum_polytope *both) {
    const tum_polytope *a = &small->hull;
    const tum_polytope *b = &large->hull;
    // Points between the two rule out most pairs cheaply.
    for (uint32_t i = 0; i < 48; i++) {
        double u;
        double v;
        sample_square(i, &u, &v);
        dv3 between = dv3_lerp(a->vertices.items[(uint32_t)(u * a->vertices.count)],
                               b->vertices.items[(uint32_t)(v * b->vertices.count)], 0.5);
        if (tum_solid_mesh_distance(state->solid, between, limit) > limit) return false;
    }
    uint32_t count = a->vertices.count + b->vertices.count;
    dv3 *points = tum_alloc(count, sizeof *points);
    memcpy(points, a->vertices.items, a->vertices.count * sizeof *points);
    memcpy(points + a->vertices.count, b->vertices.items, b->vertices.count * sizeof *points);
    bool close = tum_quickhull(points, count, state->slack, 0, both) &&
                 tum_hull_error(state, both, limit, limit) <= limit &&
                 tum_gap_error(state, both, small->samples, small->sample_count, limit) <= limit &&
                 tum_gap_error(state, both, large->samples, large->sample_count, limit) <= limit;
    free(points);
    if (!close) tum_polytope_free(both);
    return close;
}

static aabb bounds_of(const tum_cell *cell) {
    return dbox_round(dbox_of(cell->hull.vertices.items, cell->hull.vertices.count));
}

// Each cell, from the smallest up, joins the first of its neighbours that it can, the smallest first.
static void merge_neighbours(tum_decomposition *state, cell_list *cells, double limit) {
    uint32_t count = cells->count;
    uint32_t kept = 0;
    tum_ranking order = {0};
    aabb *bounds = tum_alloc(count, sizeof *bounds);
    for (uint32_t i = 0; i < count; i++) {
        bounds[i] = bounds_of(cells->items[i]);
        tum_rank_by(&order, v3_length2(aabb_half(bounds[i])), i);
    }
    tum_sort_ranking(&order);
    for (uint32_t i = 0; i < count && within_budget(state, 2); i++) {
        uint32_t small = order.items[i].item;
        aabb reach = aabb_grow(bounds[small], (float)(4 * state->slack));
        for (uint32_t k = i + 1, tries = 0; k < count && tries < 32; k++) {
            uint32_t large = order.items[k].item;
            if (!aabb_overlap(reach, bounds[large])) continue;
            tries++;
            tum_polytope both;
            if (!try_merge(state, cells->items[small], cells->items[large], limit, &both)) continue;
            tum_polytope_free(&cells->items[large]->hull);
            cells->items[large]->hull = both;
            bounds[large] = aabb_union(bounds[large], bounds[small]);
            tum_cell_free(cells->items[small]);
            cells->items[small] = NULL;
            break;
        }
    }
    for (uint32_t i = 0; i < count; i++)
        if (cells->items[i]) cells->items[kept++] = cells->items[i];
    cells->count = kept;
    array_free(&order);
    free(bounds);
}

static dbox box_in_frame(const tum_points *points, quat frame) {
    dbox box = DBOX_EMPTY;
    for (uint32_t i = 0; i < points->count; i++)
        box = dbox_include(box, dv3_rotate(quat_conjugate(frame), points->items[i]));
    return box;
}

static double dbox_volume(dbox box) {
    return (box.high.x - box.low.x) * (box.high.y - box.low.y) * (box.high.z - box.low.z);
}

// Moves a hull into a frame whose box fits it closely, which lets the narrow phase rule out more pairs of pieces.
static pose move_to_principal_frame(tum_polytope *hull, dv3 origin) {
    tum_points *points = &hull->vertices;
    tum_moments moments = tum_polytope_moments(hull, points->items[0]);
    quat axes = moments.volume > 0 ? tum_moments_to_mass(&moments, origin).axes : QUAT_IDENTITY;
    if (dbox_volume(box_in_frame(points, axes)) > 0.9 * dbox_volume(box_in_frame(points, QUAT_IDENTITY)))
        axes = QUAT_IDENTITY;
    dv3 middle = dv3_rounded(dv3_add(origin, dv3_rotate(axes, dbox_center(box_in_frame(points, axes)))));
    for (uint32_t i = 0; i < points->count; i++)
        points->items[i] = dv3_rotate(quat_conjugate(axes), dv3_add(points->items[i], dv3_sub(origin, middle)));
    return (pose){v3_from(middle), axes};
}

// Simplifies a hull. A sliver that floats can't hold gives NULL, and is no loss.
static tum_convex *finish_piece(tum_decomposition *state, const tum_polytope *hull, uint32_t count) {
    const tum_points *points = &hull->vertices;
    double width = tum_rough_width(points->items, points->count);
    tum_convex *convex = NULL;
    if (points->count <= (count == 1 ? LONE_VERTICES : PLAIN_VERTICES)) convex = tum_convex_create(hull);
    tum_polytope fewer = {0};
    double allowance = d_min(0.25 * tolerance_for(state, count), d_min(0.1 * width, 0.25 * state->thickness));
    if (!convex && tum_quickhull(points->items, points->count, allowance, TUM_MAX_CONVEX_VERTICES, &fewer))
        convex = tum_convex_create(&fewer);
    tum_polytope_free(&fewer);
    state->failed |= !convex && width > 0.2 * d_min(state->thickness, tolerance_for(state, count));
    return convex;
}

uint32_t tum_decompose(tum_solid_mesh *solid, double thickness, tum_placed_convex *pieces, tum_error *error) {
    tum_decomposition state = {.solid = solid, .extent = dbox_extent(solid->mesh.bounds), .thickness = thickness};
    // Enough for a flat face whose corners were rounded to lie in one plane.
    state.slack = d_min(3e-5 * state.extent + 2e-7 * dv3_largest_abs(solid->origin), 0.02 * thickness);
    state.stamps = tum_alloc(solid->mesh.vertices.count, sizeof *state.stamps);
    solid->tests = 0;
    solid->max_tests = 60000000 + 300 * (uint64_t)solid->facets.count;
    tum_welded_link(&solid->mesh);
    state.has_inner_walls = solid->shells.count > 1 || solid->cap_area > 0;
    for (uint32_t side = 0; side < solid->mesh.corners.count; side++)
        state.has_inner_walls |= solid->mesh.radial[solid->mesh.radial[side]] != side;
    cell_list cells = {0};
    start_cells(&state, &cells);
    double limit = d_max(1.02 * split_until_close(&state, &cells), 0.2 * tolerance_for(&state, 1));
    if (!state.over_budget) merge_neighbours(&state, &cells, limit);
    state.over_budget |= !within_budget(&state, 3);
    assert(cells.count <= TUM_MAX_MESH_PIECES);
    uint32_t count = 0;
    for (uint32_t i = 0; i < cells.count; i++) {
        pieces[count].pose = move_to_principal_frame(&cells.items[i]->hull, solid->origin);
        pieces[count].convex = finish_piece(&state, &cells.items[i]->hull, cells.count);
        count += pieces[count].convex != NULL;
        tum_cell_free(cells.items[i]);
    }
    while ((state.failed || state.over_budget) && count) free(pieces[--count].convex);
    if (state.over_budget)
        tum_fail(error, TUM_LIMIT, "shape: the mesh is too intricate to be dynamic; simplify it, or make it static");
    else if (!count)
        tum_fail(error, TUM_BAD_REQUEST,
                 "shape: the mesh can't be dynamic: at %.3g m thick, it is too thin for its size or for its distance "
                 "from its origin",
                 thickness);
    array_free(&cells);
    free(state.stamps);
    return count;
}
