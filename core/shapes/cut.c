// Chooses a cell's next cut. A solid is convex when nothing of it lies in front of its own surface, so a plane is
// judged by how far the solid on each side of it still reaches in front of the hollows on that side. Unlike the
// hulls' volume, this falls at the first cut through a ring or a pipe.
#include "core/shapes/decompose.h"

enum { MARKS = 256, CREASES = 24, FACE_CUTS = 12 };

typedef struct {
    const tum_carving *carving;
    const tum_cell *cell;
    dv3 marks[MARKS]; // points of the solid: the hollows first
    uint32_t mark_count;
    uint8_t reaches[TUM_CELL_HOLLOWS][MARKS]; // of each mark in front of each hollow; the farthest is 255
    double best_worth;
    dplane best;
} trial;

static void place_marks(trial *t) {
    const tum_cell *cell = t->cell;
    for (uint32_t i = 0; i < cell->hollow_count; i++) t->marks[t->mark_count++] = cell->hollows[i].point;
    for (uint32_t i = 0; i < cell->spot_count; i++) t->marks[t->mark_count++] = cell->spots[i].point;
    const tum_points *vertices = &cell->hull.vertices;
    dv3 middle = {0, 0, 0};
    for (uint32_t i = 0; i < vertices->count; i++)
        middle = dv3_add_scaled(middle, vertices->items[i], 1.0 / vertices->count);
    uint32_t count = u32_min(vertices->count, MARKS - t->mark_count);
    for (uint32_t i = 0; i < count; i++)
        t->marks[t->mark_count++] = dv3_lerp(vertices->items[(uint64_t)i * vertices->count / count], middle, 0.01);
    for (uint32_t i = 0; i < cell->hollow_count; i++) {
        dplane plane = dplane_through(cell->hollows[i].point, cell->hollows[i].normal);
        double farthest = t->carving->slack;
        for (uint32_t k = 0; k < t->mark_count; k++) farthest = d_max(farthest, dplane_distance(plane, t->marks[k]));
        for (uint32_t k = 0; k < t->mark_count; k++)
            t->reaches[i][k] = (uint8_t)(255 * d_max(dplane_distance(plane, t->marks[k]) / farthest, 0));
    }
}

typedef uint8_t bytes __attribute__((vector_size(16), aligned(1), may_alias));

static uint8_t farthest_among(const uint8_t *reaches, const uint8_t *mask) {
    bytes lanes = {0};
    for (size_t k = 0; k < MARKS; k += sizeof(bytes)) {
        bytes reach = *(const bytes *)(reaches + k) & *(const bytes *)(mask + k), more = (bytes)(reach > lanes);
        lanes = (reach & more) | (lanes & ~more);
    }
    uint8_t farthest = 0;
    for (size_t k = 0; k < sizeof(bytes); k++) farthest = lanes[k] > farthest ? lanes[k] : farthest;
    return farthest;
}

// `favour` lets a plane that follows the mesh's own edges beat one that only comes near them.
static void try_cut(trial *t, dv3 point, dv3 normal, double favour) {
    dplane plane = dplane_through(point, dv3_unit(normal));
    uint8_t sides[2][MARKS] = {{0}};
    uint32_t counts[2] = {0, 0}, left = 0;
    for (uint32_t k = 0; k < t->mark_count; k++) {
        int side = dplane_distance(plane, t->marks[k]) > 0;
        sides[side][k] = 255, counts[side]++;
    }
    if (!counts[0] || !counts[1]) return;
    for (uint32_t i = 0; i < t->cell->hollow_count; i++) left += farthest_among(t->reaches[i], sides[sides[1][i] != 0]);
    double gain = t->cell->hollow_count ? 1 - left / (255.0 * t->cell->hollow_count) : 0;
    double balance = (double)u32_min(counts[0], counts[1]) / t->mark_count;
    double worth = (gain + 0.1 * balance) * favour;
    if (worth > t->best_worth) t->best_worth = worth, t->best = plane;
}

// The middle and length of the part of a side that is well inside the cell.
static double clip_side(const trial *t, uint32_t side, dv3 *middle) {
    const tum_welded *mesh = &t->carving->solid->mesh;
    dv3 from = tum_welded_point(mesh, side), to = tum_welded_point(mesh, side_next(side));
    double start = 0, end = 1;
    for (uint32_t c = 0; c < t->cell->cut_count; c++) {
        double a = dplane_distance(t->cell->cuts[c], from) + 2 * t->carving->slack;
        double b = dplane_distance(t->cell->cuts[c], to) + 2 * t->carving->slack;
        if (a > 0 && b > 0) end = 0;
        if (a > 0 && b <= 0) start = d_max(start, a / (a - b));
        if (a <= 0 && b > 0) end = d_min(end, a / (a - b));
    }
    *middle = dv3_lerp(from, to, (start + end) / 2);
    return d_max(end - start, 0) * dv3_distance(from, to);
}

// How much of a valley a side is: its length times its bend.
static double crease_weight(const trial *t, uint32_t side) {
    const tum_enclosure *solid = t->carving->solid;
    uint32_t other = solid->mesh.rings[side];
    dv3 normal = tum_enclosure_normal(solid, side / 3), middle;
    dv3 wing = dv3_sub(tum_welded_point(&solid->mesh, side_before(other)), tum_welded_point(&solid->mesh, side));
    if (dv3_dot(wing, normal) <= 0.1 * t->carving->slack) return 0;
    return clip_side(t, side, &middle) * dv3_distance(normal, tum_enclosure_normal(solid, other / 3));
}

// Through each of some valleys: the plane that halves it, those of its two faces, and an upright one.
static void try_creases(trial *t) {
    const tum_enclosure *solid = t->carving->solid;
    const tum_indices *facets = &t->cell->facets;
    uint32_t stride = facets->count / 4096 | 1, count = (facets->count + stride - 1) / stride * 3, picks[CREASES];
    double *weights = tum_alloc(count, sizeof *weights);
    for (uint32_t i = 0; i < count; i++)
        weights[i] = crease_weight(t, 3 * facets->items[(size_t)(i / 3) * stride] + i % 3);
    count = tum_pick_evenly(weights, count, CREASES, picks);
    free(weights);
    for (uint32_t i = 0; i < count; i++) {
        if (i && picks[i] == picks[i - 1]) continue;
        uint32_t side = 3 * facets->items[(size_t)(picks[i] / 3) * stride] + picks[i] % 3;
        dv3 middle, near = tum_enclosure_normal(solid, side / 3),
                    far = tum_enclosure_normal(solid, solid->mesh.rings[side] / 3);
        clip_side(t, side, &middle);
        try_cut(t, middle, dv3_sub(near, far), 1.05);
        try_cut(t, middle, near, 1.06);
        try_cut(t, middle, far, 1.06);
        for (int axis = 0; axis < 3 && i % 2 == 0; axis++)
            try_cut(t, middle, (dv3){axis == 0, axis == 1, axis == 2}, 1.02);
    }
}

static void try_slices(trial *t, dv3 normal) {
    double low = INFINITY, high = -INFINITY;
    for (uint32_t k = 0; k < t->mark_count; k++)
        low = d_min(low, dv3_dot(normal, t->marks[k])), high = d_max(high, dv3_dot(normal, t->marks[k]));
    for (int step = 1; step < 8; step++) try_cut(t, dv3_scale(normal, low + (high - low) * step / 8), normal, 1);
}

// Across the frame's axes, the marks' principal axes, and the axes along which the hollows' normals differ most.
static void try_axes(trial *t) {
    tum_moments places = {0}, normals = {0};
    for (uint32_t k = 1; k < t->mark_count; k++) tum_moments_add_point(&places, dv3_sub(t->marks[k], t->marks[0]), 1);
    for (uint32_t i = 0; i < t->cell->hollow_count; i++) tum_moments_add_point(&normals, t->cell->hollows[i].normal, 1);
    quat frames[3] = {QUAT_IDENTITY, tum_moments_to_mass(&places, t->marks[0]).axes, QUAT_IDENTITY};
    if (normals.volume > 0) frames[2] = tum_moments_to_mass(&normals, t->marks[0]).axes;
    for (int i = 0; i < 9; i++) try_slices(t, dv3_rotate(frames[i / 3], (dv3){i % 3 == 0, i % 3 == 1, i % 3 == 2}));
}

bool tum_cell_choose_cut(const tum_carving *carving, const tum_cell *cell, dplane *cut) {
    trial t = {.carving = carving, .cell = cell};
    place_marks(&t);
    try_creases(&t);
    for (uint32_t i = 0; i < cell->hollow_count; i += TUM_CELL_HOLLOWS / FACE_CUTS) {
        tum_spot spot = cell->hollows[i];
        try_cut(&t, dv3_add_scaled(spot.point, spot.normal, 2 * carving->slack), spot.normal, 1.05);
    }
    try_axes(&t);
    *cut = t.best;
    return t.best_worth > 0;
}
