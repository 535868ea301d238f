#include <string.h>

#include "core/shapes/decompose.h"
#include "core/shapes/quickhull.h"
#include "core/shapes/sets.h"

enum { MAX_FRAGMENT = TUM_MAX_CUTS + 4, SURVEY = 768, FACE_SAMPLES = 96 };

uint32_t tum_pick_evenly(const double *weights, uint32_t total, uint32_t count, uint32_t *picks) {
    double sum = 0, passed = 0;
    for (uint32_t i = 0; i < total; i++) sum += weights[i];
    uint32_t picked = 0;
    for (uint32_t i = 0; i < total; i++) {
        passed += weights[i];
        while (picked < count && passed > sum * (picked + 0.5) / count) picks[picked++] = i;
    }
    return picked;
}

// The part of a facet that is in a cell. Returns its count of corners, and says whether that is all of it.
static uint32_t clip_facet(const tum_carving *carving, const tum_cell *cell, uint32_t facet, dv3 *corners,
                           bool *whole) {
    uint32_t count = 3;
    for (uint32_t k = 0; k < 3; k++) corners[k] = tum_welded_point(&carving->solid->mesh, 3 * facet + k);
    *whole = true;
    for (uint32_t c = cell->cut_count; c-- > 0;) {
        double low = INFINITY, high = -INFINITY;
        for (uint32_t k = 0; k < count; k++) {
            double distance = dplane_distance(cell->cuts[c], corners[k]);
            low = d_min(low, distance), high = d_max(high, distance);
        }
        // One that lies in a cut belongs to the side that has its solid.
        if (low >= -carving->slack &&
            (high > carving->slack || dv3_dot(tum_enclosure_normal(carving->solid, facet), cell->cuts[c].normal) <= 0))
            return 0;
        if (high <= carving->slack) continue;
        dv3 clipped[MAX_FRAGMENT];
        count = clip_polygon(corners, count, cell->cuts[c], carving->slack, clipped);
        if (count < 3) return 0;
        memcpy(corners, clipped, count * sizeof *corners);
        *whole = false;
    }
    return count;
}

// A cap may bound nothing where another cancels it, so only its corners that have solid behind them count.
static void gather_cap(tum_carving *carving, const tum_cell *cell, uint32_t facet, const dv3 *corners, uint32_t count,
                       tum_points *points) {
    dv3 middle = triangle_center(corners[0], corners[count / 3], corners[2 * count / 3]);
    dv3 inward = dv3_scale(tum_enclosure_normal(carving->solid, facet), -carving->slack);
    for (uint32_t k = 0; k < count; k++)
        if (tum_enclosure_holds(carving->solid, dv3_add(dv3_lerp(corners[k], middle, 1e-3), inward), cell->shell))
            array_push(points, corners[k]);
}

// Keeps the facets that reach into the cell, with their areas there, and gathers their corners.
static void gather_surface(tum_carving *carving, tum_cell *cell, const tum_indices *facets, tum_points *points,
                           double *areas) {
    carving->stamp++;
    for (uint32_t i = 0; i < facets->count; i++) {
        dv3 corners[MAX_FRAGMENT];
        bool whole;
        uint32_t facet = facets->items[i], count = clip_facet(carving, cell, facet, corners, &whole);
        if (!count) continue;
        bool cap = carving->solid->facets.items[facet].cap;
        if (cap) gather_cap(carving, cell, facet, corners, count, points);
        for (uint32_t k = 0; k < count && !cap; k++) {
            uint32_t *stamp = whole ? &carving->stamps[carving->solid->mesh.corners.items[3 * facet + k]] : NULL;
            if (!stamp || *stamp != carving->stamp) array_push(points, corners[k]);
            if (stamp) *stamp = carving->stamp;
        }
        for (uint32_t k = 2; k < count; k++)
            areas[cell->facets.count] += dv3_length(triangle_normal(corners[0], corners[k - 1], corners[k]));
        array_push(&cell->facets, facet);
    }
}

static void gather_corner(tum_carving *carving, const tum_cell *cell, dplane a, dplane b, dplane c,
                          tum_points *points) {
    dv3 bc = dv3_cross(b.normal, c.normal), ca = dv3_cross(c.normal, a.normal), ab = dv3_cross(a.normal, b.normal);
    double determinant = dv3_dot(a.normal, bc);
    if (fabs(determinant) < 1e-7) return;
    dv3 corner =
        dv3_scale(dv3_add_scaled(dv3_add_scaled(dv3_scale(bc, a.offset), ca, b.offset), ab, c.offset), 1 / determinant);
    if (!dbox_holds(carving->solid->mesh.bounds, corner, 0)) return;
    for (uint32_t k = 0; k < cell->cut_count; k++)
        if (dplane_distance(cell->cuts[k], corner) > carving->slack) return;
    // On the surface it might be solid only on the far side of a cut, so a point a little way in is asked too.
    dv3 inward = dv3_scale(dv3_add(dv3_add(bc, ca), ab), -2 * carving->slack / determinant);
    if (tum_enclosure_holds(carving->solid, dv3_add(corner, inward), cell->shell) &&
        tum_enclosure_distance(carving->solid, corner, 0) <= 8 * carving->slack)
        array_push(points, corner);
}

// Where three cuts meet inside the solid, the piece has a corner that is on no facet.
static void gather_corners(tum_carving *carving, const tum_cell *cell, tum_points *points) {
    for (uint32_t a = 0; a < cell->cut_count; a++)
        for (uint32_t b = 0; b < a; b++)
            for (uint32_t c = 0; c < b; c++)
                gather_corner(carving, cell, cell->cuts[a], cell->cuts[b], cell->cuts[c], points);
}

static tum_spot spot_on(const tum_carving *carving, const tum_cell *cell, uint32_t facet, uint32_t index) {
    dv3 corners[MAX_FRAGMENT], normal = tum_enclosure_normal(carving->solid, facet);
    bool whole;
    uint32_t k = 2 + index % (u32_max(clip_facet(carving, cell, facet, corners, &whole), 3) - 2);
    return (tum_spot){
        dv3_add_scaled(spread_in_triangle(index, corners[0], corners[k - 1], corners[k]), normal, -2 * carving->slack),
        normal};
}

static dv3 before_spot(const tum_carving *carving, tum_spot spot) {
    return dv3_add_scaled(spot.point, spot.normal, 4 * carving->slack);
}

// Picks the cell's spots. Small triangles mark detail, such as a bore in a plate, so they get more than their area
// earns.
static void survey(tum_carving *carving, tum_cell *cell, double *areas) {
    double total = 0, depths[SURVEY];
    for (uint32_t i = 0; i < cell->facets.count; i++) total += areas[i];
    for (uint32_t i = 0; i < cell->facets.count; i++) areas[i] += 0.3 * total / cell->facets.count;
    uint32_t picks[SURVEY];
    uint32_t count =
        tum_pick_evenly(areas, cell->facets.count, u32_min(SURVEY, TUM_CELL_SPOTS + 2 * cell->facets.count), picks);
    tum_spot spots[SURVEY];
    for (uint32_t i = 0; i < count; i++) {
        spots[i] = spot_on(carving, cell, cell->facets.items[picks[i]], i);
        double top = -INFINITY;
        for (uint32_t v = 0; v < cell->hull.vertices.count; v++)
            top = d_max(top, dv3_dot(spots[i].normal, cell->hull.vertices.items[v]));
        depths[i] = d_max(top - dv3_dot(spots[i].normal, spots[i].point) - 4 * carving->slack, 0);
        if (depths[i] > 0 && carving->has_inner_walls &&
            tum_enclosure_holds(carving->solid, before_spot(carving, spots[i]), TUM_NONE))
            depths[i] = 0;
    }
    cell->spot_count = u32_min(count, TUM_CELL_SPOTS);
    for (uint32_t i = 0; i < cell->spot_count; i++) cell->spots[i] = spots[i * count / cell->spot_count];
    uint32_t hollows = tum_pick_evenly(depths, count, TUM_CELL_HOLLOWS, picks);
    for (uint32_t i = 0; i < hollows; i++) cell->hollows[i] = spots[picks[i]];
    cell->hollow_count = hollows;
}

double tum_gap_error(tum_carving *carving, const tum_polytope *hull, const tum_spot *spots, uint32_t spot_count,
                     double error) {
    dplane *planes = tum_alloc(hull->ends.count, sizeof *planes);
    for (uint32_t face = 0; face < hull->ends.count; face++)
        planes[face] = dplane_through(tum_polytope_corner(hull, tum_polytope_first(hull, face)),
                                      dv3_unit(tum_polytope_normal(hull, face)));
    for (uint32_t i = 0; i < spot_count; i++) {
        tum_spot spot = spots[i];
        dv3 start = before_spot(carving, spot);
        tum_enclosure_trace(carving->solid, start, spot.normal);
        const tum_crossing *crossings = carving->solid->crossings.items;
        uint32_t next = 0, count = carving->solid->crossings.count;
        while (next < count && crossings[next].at < 0) next++;
        if (next && crossings[next - 1].inside) continue;
        double gap = next < count ? crossings[next].at : carving->extent;
        for (uint32_t face = 0; face < hull->ends.count && gap > 2 * error; face++) {
            double rate = dv3_dot(planes[face].normal, spot.normal), height = dplane_distance(planes[face], start);
            gap = height > 0 ? 0 : rate > 1e-9 ? d_min(gap, -height / rate) : gap;
        }
        if (gap > 2 * error)
            error = tum_enclosure_distance(carving->solid, dv3_add_scaled(start, spot.normal, gap / 2), error);
    }
    free(planes);
    return error;
}

// The hull's vertices are in the solid, so a point is no farther from it than from them.
static double triangle_error(tum_carving *carving, dv3 a, dv3 b, dv3 c, uint32_t samples, double error) {
    if (d_max(dv3_distance(a, b), dv3_distance(a, c)) <= 1.5 * error) return error;
    error = tum_enclosure_distance(carving->solid, triangle_center(a, b, c), error);
    for (uint32_t i = 0; i < samples; i++)
        error = tum_enclosure_distance(carving->solid, spread_in_triangle(i, a, b, c), error);
    return error;
}

double tum_hull_error(tum_carving *carving, const tum_polytope *hull, double least, double most) {
    double error = least, area = 0;
    for (uint32_t face = 0, k = 0; face < hull->ends.count && error <= most; face++) {
        area += dv3_length(tum_polytope_normal(hull, face));
        for (; k < hull->ends.items[face]; k++) {
            uint32_t next = tum_polytope_next(hull, face, k);
            dv3 from = tum_polytope_corner(hull, k), to = tum_polytope_corner(hull, next);
            if (hull->corners.items[k] < hull->corners.items[next] && dv3_distance(from, to) > 2 * error)
                error = tum_enclosure_distance(carving->solid, dv3_lerp(from, to, 0.5), error);
        }
    }
    for (uint32_t face = 0; face < hull->ends.count && error <= most; face++) {
        uint32_t first = tum_polytope_first(hull, face);
        for (uint32_t k = first + 2; k < hull->ends.items[face]; k++) {
            dv3 a = tum_polytope_corner(hull, first), b = tum_polytope_corner(hull, k - 1),
                c = tum_polytope_corner(hull, k);
            error = triangle_error(carving, a, b, c,
                                   (uint32_t)(FACE_SAMPLES * dv3_length(triangle_normal(a, b, c)) / area), error);
        }
    }
    return error;
}

static bool build_hull(tum_carving *carving, const tum_points *points, tum_polytope *hull) {
    double width = tum_rough_width(points->items, points->count);
    if (width <= 3 * carving->slack) return false;
    double coarse = d_min(5e-4 * carving->extent, 0.02 * width);
    double tolerance = points->count <= 1024 ? d_min(carving->slack, coarse) : coarse;
    bool built = tum_quickhull(points->items, points->count, tolerance, 0, hull);
    carving->failed |= !built;
    return built;
}

bool tum_cell_fill(tum_carving *carving, tum_cell *cell, const tum_indices *facets) {
    tum_points points = {0};
    double *areas = tum_alloc(facets->count, sizeof *areas);
    gather_surface(carving, cell, facets, &points, areas);
    gather_corners(carving, cell, &points);
    bool solid = build_hull(carving, &points, &cell->hull);
    if (solid) {
        survey(carving, cell, areas);
        double gap = tum_gap_error(carving, &cell->hull, cell->hollows, cell->hollow_count, 4 * carving->slack);
        cell->error = tum_hull_error(carving, &cell->hull, gap, INFINITY);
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
