#include "core/shapes/heightfield.h"

#include "core/base/memory.h"
#include "core/shapes/doubles.h"

static const tum_span NO_SPAN = {INFINITY, -INFINITY};

static tum_span span_union(tum_span a, tum_span b) { return (tum_span){f_min(a.low, b.low), f_max(a.high, b.high)}; }

// Fills a level of the min-max pyramid from the cells, or from the level below.
static void fill_level(tum_heightfield *field, uint32_t level) {
    uint32_t shift = level ? 1 : TUM_HEIGHT_BLOCK_SHIFT;
    uint32_t fine_x = level ? field->levels[level - 1].count_x : field->count_x - 1;
    uint32_t fine_z = level ? field->levels[level - 1].count_z : field->count_z - 1;
    uint32_t count_x = ((fine_x - 1) >> shift) + 1;
    uint32_t count_z = ((fine_z - 1) >> shift) + 1;
    tum_span *spans = tum_alloc((size_t)count_x * count_z, sizeof *spans);
    for (uint32_t i = 0; i < count_x * count_z; i++) spans[i] = NO_SPAN;
    for (uint32_t z = 0; z < fine_z; z++) {
        for (uint32_t x = 0; x < fine_x; x++) {
            tum_span *block = &spans[(z >> shift) * count_x + (x >> shift)];
            *block = span_union(*block, level ? field->levels[level - 1].spans[z * fine_x + x]
                                              : tum_heightfield_cell_span(field, x, z));
        }
    }
    field->levels[level].count_x = count_x;
    field->levels[level].count_z = count_z;
    field->levels[level].spans = spans;
}

tum_heightfield *tum_heightfield_create(const float *heights, uint32_t count_x, uint32_t count_z, double spacing_x,
                                        double spacing_z) {
    assert(count_x >= 2 && count_z >= 2);
    tum_heightfield *field = tum_alloc(1, sizeof *field);
    *field = (tum_heightfield){.count_x = count_x, .count_z = count_z, .spacing_x = spacing_x, .spacing_z = spacing_z};
    field->heights = tum_copy(heights, (size_t)count_x * count_z * sizeof *heights);
    for (uint32_t level = 0;; level++) {
        assert(level < TUM_MAX_HEIGHT_LEVELS);
        fill_level(field, level);
        field->level_count++;
        if (field->levels[level].count_x == 1 && field->levels[level].count_z == 1) return field;
    }
}

void tum_heightfield_destroy(tum_heightfield *field) {
    if (!field) return;
    for (uint32_t level = 0; level < field->level_count; level++) free(field->levels[level].spans);
    free(field->heights);
    free(field);
}

tum_span tum_heightfield_span(const tum_heightfield *field, tum_cells cells) {
    uint32_t level = 0;
    uint32_t shift = TUM_HEIGHT_BLOCK_SHIFT;
    uint32_t last_x = cells.end_x - 1;
    uint32_t last_z = cells.end_z - 1;
    while ((last_x >> shift) - (cells.x >> shift) > 1 || (last_z >> shift) - (cells.z >> shift) > 1) {
        level++;
        shift++;
    }
    assert(level < field->level_count);
    const tum_span *spans = field->levels[level].spans;
    size_t width = field->levels[level].count_x;
    const tum_span *near = spans + (cells.z >> shift) * width;
    const tum_span *far = spans + (last_z >> shift) * width;
    return span_union(span_union(near[cells.x >> shift], near[last_x >> shift]),
                      span_union(far[cells.x >> shift], far[last_x >> shift]));
}

static bool cells_along(float low, float high, uint32_t samples, double spacing, uint32_t *first, uint32_t *end) {
    double cells = samples - 1;
    double rounding = cells * 1e-7; // of a sample's position to float
    double from = low / spacing + 0.5 * cells - rounding;
    double to = high / spacing + 0.5 * cells + rounding;
    if (!(from <= cells && to >= 0 && from <= to)) return false;
    *first = (uint32_t)d_clamp(from, 0, cells - 1);
    *end = (uint32_t)d_min(to, cells - 1) + 1;
    return true;
}

bool tum_heightfield_cells(const tum_heightfield *field, aabb box, tum_cells *cells) {
    if (!cells_along(box.low.x, box.high.x, field->count_x, field->spacing_x, &cells->x, &cells->end_x)) return false;
    if (!cells_along(box.low.z, box.high.z, field->count_z, field->spacing_z, &cells->z, &cells->end_z)) return false;
    tum_span span = tum_heightfield_span(field, *cells);
    return box.low.y <= span.high && box.high.y >= span.low;
}

tum_triangle tum_heightfield_triangle(const tum_heightfield *field, uint32_t x, uint32_t z, uint32_t half) {
    // From the cell's first sample to each wing. Stepping below zero wraps, and so fails the range test too.
    static const int WINGS[2][3][2] = {{{-1, 1}, {1, 1}, {1, -1}}, {{2, 0}, {0, 0}, {0, 2}}};
    tum_triangle out = {.active_edges = 0};
    tum_heightfield_corners(field, x, z, half, out.corners);
    v3 normal = v3_cross(v3_sub(out.corners[1], out.corners[0]), v3_sub(out.corners[2], out.corners[0]));
    for (int e = 0; e < 3; e++) {
        uint32_t wing_x = x + (uint32_t)WINGS[half][e][0];
        uint32_t wing_z = z + (uint32_t)WINGS[half][e][1];
        if (wing_x < field->count_x && wing_z < field->count_z) {
            out.wings[e] = tum_heightfield_point(field, wing_x, wing_z);
            out.active_edges |= tum_edge_active_sides(out.corners[e], out.corners[(e + 1) % 3], normal, out.wings[e])
                                << e;
        } else {
            out.wings[e] = out.corners[(e + 2) % 3];
            out.active_edges |= (uint32_t)(TUM_ACTIVE_FRONT | TUM_ACTIVE_BACK) << e;
        }
    }
    return out;
}
