// One cell of a decomposition: the hull of the solid inside it, and that hull's error.
#include <string.h>

#include "core/cooking/decompose.h"
#include "core/shapes/keys.h"

enum { MAX_FRAGMENT = TUM_MAX_CUTS + 4, MAX_CANDIDATES = 768, FACE_SAMPLES = 96 };

uint32_t tum_systematic_sample(const double *weights, uint32_t total, uint32_t count, uint32_t *picks) {
    double sum = 0;
    double passed = 0;
    for (uint32_t i = 0; i < total; i++) sum += weights[i];
    uint32_t picked = 0;
    for (uint32_t i = 0; i < total; i++) {
        passed += weights[i];
        while (picked < count && passed > sum * (picked + 0.5) / count) picks[picked++] = i;
    }
    return picked;
}

// The part of a facet that is in a cell. Returns its count of corners, and says whether that is all of it.
static uint32_t clip_facet(const tum_decomposition *state, const tum_cell *cell, uint32_t facet, dv3 *corners,
                           bool *whole) {
    assert(cell->cut_count <= TUM_MAX_CUTS); // each cut adds at most one corner
    uint32_t count = 3;
    for (uint32_t k = 0; k < 3; k++) corners[k] = tum_welded_point(&state->solid->mesh, 3 * facet + k);
    *whole = true;
    for (uint32_t c = cell->cut_count; c-- > 0;) {
        double low = INFINITY;
        double high = -INFINITY;
        for (uint32_t k = 0; k < count; k++) {
            double distance = dplane_distance(cell->cuts[c], corners[k]);
            low = d_min(low, distance);
            high = d_max(high, distance);
        }
        // A facet that lies in a cutting plane belongs to the side that its solid is on.
        if (low >= -state->slack &&
            (high > state->slack || dv3_dot(tum_solid_mesh_normal(state->solid, facet), cell->cuts[c].normal) <= 0))
            return 0;
        if (high <= state->slack) continue;
        dv3 clipped[MAX_FRAGMENT];
        count = clip_polygon(corners, count, cell->cuts[c], state->slack, clipped);
        if (count < 3) return 0;
        memcpy(corners, clipped, count * sizeof *corners);
        *whole = false;
    }
    return count;
}

// The caps of nested holes cancel, and there they bound no solid. So a cap's corner counts only with solid behind it.
static void gather_cap(tum_decomposition *state, const tum_cell *cell, uint32_t facet, const dv3 *corners,
                       uint32_t count, tum_points *points) {
    dv3 middle = triangle_center(corners[0], corners[count / 3], corners[2 * count / 3]);
    dv3 inward = dv3_scale(tum_solid_mesh_normal(state->solid, facet), -state->slack);
    for (uint32_t k = 0; k < count; k++)
        if (tum_solid_mesh_contains(state->solid, dv3_add(dv3_lerp(corners[k], middle, 1e-3), inward), cell->shell))
            array_push(points, corners[k]);
}

// Keeps the facets that reach into the cell, with their areas there, and gathers their corners.
static void gather_surface(tum_decomposition *state, tum_cell *cell, const tum_indices *facets, tum_points *points,
                           double *areas) {
    state->stamp++;
    for (uint32_t i = 0; i < facets->count; i++) {
        dv3 corners[MAX_FRAGMENT];
        bool whole;
        uint32_t facet = facets->items[i];
        uint32_t count = clip_facet(state, cell, facet, corners, &whole);
        if (!count) continue;
        bool cap = state->solid->facets.items[facet].cap != 0;
        if (cap) gather_cap(state, cell, facet, corners, count, points);
        for (uint32_t k = 0; k < count && !cap; k++) {
            uint32_t *stamp = whole ? &state->stamps[state->solid->mesh.corners.items[3 * facet + k]] : NULL;
            if (!stamp || *stamp != state->stamp) array_push(points, corners[k]);
            if (stamp) *stamp = state->stamp;
        }
        for (uint32_t k = 2; k < count; k++)
            areas[cell->facets.count] += dv3_length(triangle_normal(corners[0], corners[k - 1], corners[k]));
        array_push(&cell->facets, facet);
    }
}

static void gather_corner(tum_decomposition *state, const tum_cell *cell, dplane a, dplane b, dplane c,
                          tum_points *points) {
    // The planes meet at a point given by Cramer's rule.
    dv3 bc = dv3_cross(b.normal, c.normal);
    dv3 ca = dv3_cross(c.normal, a.normal);
    dv3 ab = dv3_cross(a.normal, b.normal);
    double determinant = dv3_dot(a.normal, bc);
    if (fabs(determinant) < 1e-7) return;
    dv3 corner =
        dv3_scale(dv3_add_scaled(dv3_add_scaled(dv3_scale(bc, a.offset), ca, b.offset), ab, c.offset), 1 / determinant);
    if (!dbox_contains(state->solid->mesh.bounds, corner, 0)) return;
    for (uint32_t k = 0; k < cell->cut_count; k++)
        if (dplane_distance(cell->cuts[k], corner) > state->slack) return;
    // A corner on the surface might have solid only outside the cell, so a point just inside the cell is tested too.
    dv3 inward = dv3_scale(dv3_add(dv3_add(bc, ca), ab), -2 * state->slack / determinant);
    if (tum_solid_mesh_contains(state->solid, dv3_add(corner, inward), cell->shell) &&
        tum_solid_mesh_distance(state->solid, corner, 0) <= 8 * state->slack)
        array_push(points, corner);
}

// Where three cuts meet inside the solid, the piece has a corner that is on no facet.
static void gather_corners(tum_decomposition *state, const tum_cell *cell, tum_points *points) {
    for (uint32_t a = 0; a < cell->cut_count; a++)
        for (uint32_t b = 0; b < a; b++)
            for (uint32_t c = 0; c < b; c++)
                gather_corner(state, cell, cell->cuts[a], cell->cuts[b], cell->cuts[c], points);
}

static tum_surface_sample sample_facet(const tum_decomposition *state, const tum_cell *cell, uint32_t facet,
                                       uint32_t index) {
    dv3 corners[MAX_FRAGMENT];
    dv3 normal = tum_solid_mesh_normal(state->solid, facet);
    bool whole;
    uint32_t k = 2 + index % (u32_max(clip_facet(state, cell, facet, corners, &whole), 3) - 2);
    dv3 point = sample_triangle(index, corners[0], corners[k - 1], corners[k]);
    return (tum_surface_sample){.point = dv3_add_scaled(point, normal, -2 * state->slack), .normal = normal};
}

static dv3 just_outside(const tum_decomposition *state, tum_surface_sample sample) {
    return dv3_add_scaled(sample.point, sample.normal, 4 * state->slack);
}

// Picks the cell's surface samples. Small triangles mark detail, such as a bore in a plate, so they are weighted by
// more than their area.
static void sample_surface(tum_decomposition *state, tum_cell *cell, double *areas) {
    double total = 0;
    double depths[MAX_CANDIDATES];
    for (uint32_t i = 0; i < cell->facets.count; i++) total += areas[i];
    for (uint32_t i = 0; i < cell->facets.count; i++) areas[i] += 0.3 * total / cell->facets.count;
    uint32_t picks[MAX_CANDIDATES];
    uint32_t count = tum_systematic_sample(areas, cell->facets.count,
                                           u32_min(MAX_CANDIDATES, TUM_CELL_SAMPLES + 2 * cell->facets.count), picks);
    tum_surface_sample samples[MAX_CANDIDATES];
    for (uint32_t i = 0; i < count; i++) {
        samples[i] = sample_facet(state, cell, cell->facets.items[picks[i]], i);
        double top = -INFINITY;
        for (uint32_t v = 0; v < cell->hull.vertices.count; v++)
            top = d_max(top, dv3_dot(samples[i].normal, cell->hull.vertices.items[v]));
        depths[i] = d_max(top - dv3_dot(samples[i].normal, samples[i].point) - 4 * state->slack, 0);
        if (depths[i] > 0 && state->has_inner_walls &&
            tum_solid_mesh_contains(state->solid, just_outside(state, samples[i]), TUM_NONE))
            depths[i] = 0;
    }
    cell->sample_count = u32_min(count, TUM_CELL_SAMPLES);
    for (uint32_t i = 0; i < cell->sample_count; i++) cell->samples[i] = samples[i * count / cell->sample_count];
    cell->concave_count = tum_systematic_sample(depths, count, TUM_CONCAVE_SAMPLES, picks);
    for (uint32_t i = 0; i < cell->concave_count; i++) cell->concave_samples[i] = samples[picks[i]];
}

double tum_gap_error(tum_decomposition *state, const tum_polytope *hull, const tum_surface_sample *samples,
                     uint32_t sample_count, double error) {
    dplane *planes = tum_alloc(hull->ends.count, sizeof *planes);
    for (uint32_t face = 0; face < hull->ends.count; face++)
        planes[face] = dplane_through(tum_polytope_corner(hull, tum_polytope_first(hull, face)),
                                      dv3_unit(tum_polytope_normal(hull, face)));
    for (uint32_t i = 0; i < sample_count; i++) {
        tum_surface_sample sample = samples[i];
        dv3 start = just_outside(state, sample);
        tum_solid_mesh_trace(state->solid, start, sample.normal);
        const tum_crossing *crossings = state->solid->crossings.items;
        uint32_t next = 0;
        uint32_t count = state->solid->crossings.count;
        while (next < count && crossings[next].at < 0) next++;
        if (next && crossings[next - 1].inside) continue;
        double gap = next < count ? crossings[next].at : state->extent;
        for (uint32_t face = 0; face < hull->ends.count && gap > 2 * error; face++) {
            double rate = dv3_dot(planes[face].normal, sample.normal);
            double height = dplane_distance(planes[face], start);
            if (height > 0)
                gap = 0;
            else if (rate > 1e-9)
                gap = d_min(gap, -height / rate);
        }
        if (gap > 2 * error)
            error = tum_solid_mesh_distance(state->solid, dv3_add_scaled(start, sample.normal, gap / 2), error);
    }
    free(planes);
    return error;
}

// The hull's vertices are in the solid, so a point is no farther from it than from them.
static double triangle_error(tum_decomposition *state, dv3 a, dv3 b, dv3 c, uint32_t samples, double error) {
    if (d_max(dv3_distance(a, b), dv3_distance(a, c)) <= 1.5 * error) return error;
    error = tum_solid_mesh_distance(state->solid, triangle_center(a, b, c), error);
    for (uint32_t i = 0; i < samples; i++)
        error = tum_solid_mesh_distance(state->solid, sample_triangle(i, a, b, c), error);
    return error;
}

double tum_hull_error(tum_decomposition *state, const tum_polytope *hull, double least, double most) {
    double error = least;
    double area = 0;
    for (uint32_t face = 0, k = 0; face < hull->ends.count && error <= most; face++) {
        area += dv3_length(tum_polytope_normal(hull, face));
        for (; k < hull->ends.items[face]; k++) {
            uint32_t next = tum_polytope_next(hull, face, k);
            dv3 from = tum_polytope_corner(hull, k);
            dv3 to = tum_polytope_corner(hull, next);
            if (hull->corners.items[k] < hull->corners.items[next] && dv3_distance(from, to) > 2 * error)
                error = tum_solid_mesh_distance(state->solid, dv3_lerp(from, to, 0.5), error);
        }
    }
    for (uint32_t face = 0; face < hull->ends.count && error <= most; face++) {
        uint32_t first = tum_polytope_first(hull, face);
        for (uint32_t k = first + 2; k < hull->ends.items[face]; k++) {
            dv3 a = tum_polytope_corner(hull, first);
            dv3 b = tum_polytope_corner(hull, k - 1);
            dv3 c = tum_polytope_corner(hull, k);
            error = triangle_error(state, a, b, c,
                                   (uint32_t)(FACE_SAMPLES * dv3_length(triangle_normal(a, b, c)) / area), error);
        }
    }
    return error;
}

static bool build_hull(tum_decomposition *state, const tum_points *points, tum_polytope *hull) {
    double width = tum_rough_width(points->items, points->count);
    if (width <= 3 * state->slack) return false;
    double coarse = d_min(5e-4 * state->extent, 0.02 * width);
    double tolerance = points->count <= 1024 ? d_min(state->slack, coarse) : coarse;
    bool built = tum_quickhull(points->items, points->count, tolerance, 0, hull);
    state->failed |= !built;
    return built;
}

bool tum_cell_fill(tum_decomposition *state, tum_cell *cell, const tum_indices *facets) {
    tum_points points = {0};
    double *areas = tum_alloc(facets->count, sizeof *areas);
    gather_surface(state, cell, facets, &points, areas);
    gather_corners(state, cell, &points);
    bool solid = build_hull(state, &points, &cell->hull);
    if (solid) {
        sample_surface(state, cell, areas);
        double gap = tum_gap_error(state, &cell->hull, cell->concave_samples, cell->concave_count, 4 * state->slack);
        cell->error = tum_hull_error(state, &cell->hull, gap, INFINITY);
    }
    free(areas);
    array_free(&points);
    return solid;
}

void tum_cell_free(tum_cell *cell) {
    array_free(&cell->facets);
    tum_polytope_free(&cell->hull);
    free(cell);
}
