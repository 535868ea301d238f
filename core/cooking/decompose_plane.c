// Chooses a cell's next cut. A solid is convex when nothing of it lies in front of its own surface, so a plane is
// judged by how far the solid on each side of it still extends in front of the concave samples on that side. Unlike the
// hulls' volume, this falls at the first cut through a ring or a pipe.
#include "core/cooking/decompose.h"

enum { PROBES = 256, REFLEX_EDGES = 24, FACE_CUTS = 12 };

typedef struct {
    const tum_decomposition *state;
    const tum_cell *cell;
    dv3 probes[PROBES]; // points of the solid: the concave samples first
    uint32_t probe_count;
    uint8_t heights[TUM_CONCAVE_SAMPLES][PROBES]; // how far each probe is in front of each concave sample, out of 255
    double best_score;
    dplane best;
} plane_search;

static void place_probes(plane_search *search) {
    const tum_cell *cell = search->cell;
    for (uint32_t i = 0; i < cell->concave_count; i++)
        search->probes[search->probe_count++] = cell->concave_samples[i].point;
    for (uint32_t i = 0; i < cell->sample_count; i++) search->probes[search->probe_count++] = cell->samples[i].point;
    const tum_points *vertices = &cell->hull.vertices;
    dv3 middle = {0, 0, 0};
    for (uint32_t i = 0; i < vertices->count; i++)
        middle = dv3_add_scaled(middle, vertices->items[i], 1.0 / vertices->count);
    uint32_t count = u32_min(vertices->count, PROBES - search->probe_count);
    for (uint32_t i = 0; i < count; i++)
        search->probes[search->probe_count++] =
            dv3_lerp(vertices->items[(uint64_t)i * vertices->count / count], middle, 0.01);
    assert(search->probe_count <= PROBES);
    for (uint32_t i = 0; i < cell->concave_count; i++) {
        dplane plane = dplane_through(cell->concave_samples[i].point, cell->concave_samples[i].normal);
        double farthest = search->state->slack;
        for (uint32_t k = 0; k < search->probe_count; k++)
            farthest = d_max(farthest, dplane_distance(plane, search->probes[k]));
        for (uint32_t k = 0; k < search->probe_count; k++)
            search->heights[i][k] = (uint8_t)(255 * d_max(dplane_distance(plane, search->probes[k]) / farthest, 0));
    }
}

typedef uint8_t bytes __attribute__((vector_size(16), aligned(1), may_alias));

// The greatest of the bytes that `mask` selects.
static uint8_t farthest_among(const uint8_t *heights, const uint8_t *mask) {
    bytes lanes = {0};
    for (size_t k = 0; k < PROBES; k += sizeof(bytes)) {
        bytes reach = *(const bytes *)(heights + k) & *(const bytes *)(mask + k);
        bytes more = (bytes)(reach > lanes);
        lanes = (reach & more) | (lanes & ~more);
    }
    uint8_t farthest = 0;
    for (size_t k = 0; k < sizeof(bytes); k++) farthest = lanes[k] > farthest ? lanes[k] : farthest;
    return farthest;
}

// Scores a plane by the share of concavity that it removes, plus a little for splitting evenly. `bias` lets a plane
// that follows the mesh's own edges beat one that only comes near them.
static void try_cut(plane_search *search, dv3 point, dv3 normal, double bias) {
    dplane plane = dplane_through(point, dv3_unit(normal));
    uint8_t sides[2][PROBES] = {{0}};
    uint32_t counts[2] = {0, 0};
    uint32_t left = 0;
    for (uint32_t k = 0; k < search->probe_count; k++) {
        int side = dplane_distance(plane, search->probes[k]) > 0;
        sides[side][k] = 255;
        counts[side]++;
    }
    if (!counts[0] || !counts[1]) return;
    for (uint32_t i = 0; i < search->cell->concave_count; i++)
        left += farthest_among(search->heights[i], sides[sides[1][i] != 0]);
    double gain = search->cell->concave_count ? 1 - left / (255.0 * search->cell->concave_count) : 0;
    double balance = (double)u32_min(counts[0], counts[1]) / search->probe_count;
    double score = (gain + 0.1 * balance) * bias;
    if (score > search->best_score) {
        search->best_score = score;
        search->best = plane;
    }
}

// The middle and length of the part of a half-edge that is well inside the cell.
static double clip_edge(const plane_search *search, uint32_t side, dv3 *middle) {
    const tum_welded_mesh *mesh = &search->state->solid->mesh;
    dv3 from = tum_welded_point(mesh, side);
    dv3 to = tum_welded_point(mesh, half_edge_next(side));
    double start = 0;
    double end = 1;
    for (uint32_t c = 0; c < search->cell->cut_count; c++) {
        double a = dplane_distance(search->cell->cuts[c], from) + 2 * search->state->slack;
        double b = dplane_distance(search->cell->cuts[c], to) + 2 * search->state->slack;
        if (a > 0 && b > 0) end = 0;
        if (a > 0 && b <= 0) start = d_max(start, a / (a - b));
        if (a <= 0 && b > 0) end = d_min(end, a / (a - b));
    }
    *middle = dv3_lerp(from, to, (start + end) / 2);
    return d_max(end - start, 0) * dv3_distance(from, to);
}

// A reflex (concave) edge's length times its bend. Any other edge gives 0.
static double reflex_weight(const plane_search *search, uint32_t side) {
    const tum_solid_mesh *solid = search->state->solid;
    uint32_t other = solid->mesh.radial[side];
    dv3 normal = tum_solid_mesh_normal(solid, side / 3);
    dv3 middle;
    dv3 wing = dv3_sub(tum_welded_point(&solid->mesh, half_edge_previous(other)), tum_welded_point(&solid->mesh, side));
    if (dv3_dot(wing, normal) <= 0.1 * search->state->slack) return 0;
    return clip_edge(search, side, &middle) * dv3_distance(normal, tum_solid_mesh_normal(solid, other / 3));
}

// Tries planes through a sample of reflex edges: the bisector, the planes of the two faces, and axis-aligned ones.
static void try_reflex_edges(plane_search *search) {
    const tum_solid_mesh *solid = search->state->solid;
    const tum_indices *facets = &search->cell->facets;
    uint32_t stride = facets->count / 4096 | 1;
    uint32_t count = (facets->count + stride - 1) / stride * 3;
    uint32_t picks[REFLEX_EDGES];
    double *weights = tum_alloc(count, sizeof *weights);
    for (uint32_t i = 0; i < count; i++)
        weights[i] = reflex_weight(search, 3 * facets->items[(size_t)(i / 3) * stride] + i % 3);
    count = tum_systematic_sample(weights, count, REFLEX_EDGES, picks);
    free(weights);
    for (uint32_t i = 0; i < count; i++) {
        if (i && picks[i] == picks[i - 1]) continue;
        uint32_t side = 3 * facets->items[(size_t)(picks[i] / 3) * stride] + picks[i] % 3;
        dv3 middle;
        dv3 near = tum_solid_mesh_normal(solid, side / 3);
        dv3 far = tum_solid_mesh_normal(solid, solid->mesh.radial[side] / 3);
        clip_edge(search, side, &middle);
        try_cut(search, middle, dv3_sub(near, far), 1.05);
        try_cut(search, middle, near, 1.06);
        try_cut(search, middle, far, 1.06);
        for (int axis = 0; axis < 3 && i % 2 == 0; axis++)
            try_cut(search, middle, (dv3){axis == 0, axis == 1, axis == 2}, 1.02);
    }
}

static void try_slices(plane_search *search, dv3 normal) {
    double low = INFINITY;
    double high = -INFINITY;
    for (uint32_t k = 0; k < search->probe_count; k++) {
        low = d_min(low, dv3_dot(normal, search->probes[k]));
        high = d_max(high, dv3_dot(normal, search->probes[k]));
    }
    for (int step = 1; step < 8; step++) try_cut(search, dv3_scale(normal, low + (high - low) * step / 8), normal, 1);
}

// Slices across the frame's axes, the principal axes of the probes, and those of the concave samples' normals.
static void try_axes(plane_search *search) {
    tum_moments places = {0};
    tum_moments normals = {0};
    for (uint32_t k = 1; k < search->probe_count; k++)
        tum_moments_add_point(&places, dv3_sub(search->probes[k], search->probes[0]), 1);
    for (uint32_t i = 0; i < search->cell->concave_count; i++)
        tum_moments_add_point(&normals, search->cell->concave_samples[i].normal, 1);
    quat frames[3] = {QUAT_IDENTITY, tum_moments_to_mass(&places, search->probes[0]).axes, QUAT_IDENTITY};
    if (normals.volume > 0) frames[2] = tum_moments_to_mass(&normals, search->probes[0]).axes;
    for (int i = 0; i < 9; i++)
        try_slices(search, dv3_rotate(frames[i / 3], (dv3){i % 3 == 0, i % 3 == 1, i % 3 == 2}));
}

bool tum_cell_choose_cut(const tum_decomposition *state, const tum_cell *cell, dplane *cut) {
    plane_search search = {.state = state, .cell = cell};
    place_probes(&search);
    try_reflex_edges(&search);
    for (uint32_t i = 0; i < cell->concave_count; i += TUM_CONCAVE_SAMPLES / FACE_CUTS) {
        tum_surface_sample sample = cell->concave_samples[i];
        try_cut(&search, dv3_add_scaled(sample.point, sample.normal, 2 * state->slack), sample.normal, 1.05);
    }
    try_axes(&search);
    *cut = search.best;
    return search.best_score > 0;
}
