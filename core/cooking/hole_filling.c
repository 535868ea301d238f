// Closes a hole with the triangles of least area (Barequet and Sharir, 1995). That takes cubic time, so a long boundary
// is first shortened by ear clipping. Any triangles give a flat hole the same solid.
#include "core/cooking/solid_mesh.h"

enum { MAX_EXACT_LOOP = 32 };

static void add_triangle(tum_indices *corners, uint32_t a, uint32_t b, uint32_t c) {
    array_push(corners, a);
    array_push(corners, b);
    array_push(corners, c);
}

static double area_of(const dv3 *vertices, uint32_t a, uint32_t b, uint32_t c) {
    return dv3_length(triangle_normal(vertices[a], vertices[b], vertices[c]));
}

// Clips the smaller of each two neighbouring ears, which keeps the boundary's sharp corners. Returns the new count.
static uint32_t clip_ears(const dv3 *vertices, uint32_t *loop, uint32_t count, tum_indices *corners) {
    uint32_t kept = 1;
    uint32_t i = 1;
    for (; i + 2 < count; i += 2) {
        uint32_t a = loop[kept - 1];
        uint32_t b = loop[i];
        uint32_t c = loop[i + 1];
        uint32_t d = loop[i + 2];
        bool first = area_of(vertices, a, b, c) <= area_of(vertices, b, c, d);
        add_triangle(corners, first ? a : d, b, c);
        loop[kept++] = first ? c : b;
    }
    while (i < count) loop[kept++] = loop[i++];
    return kept;
}

void tum_fill_hole(const dv3 *vertices, uint32_t *loop, uint32_t count, tum_indices *corners) {
    assert(count >= 2);
    while (count > MAX_EXACT_LOOP) count = clip_ears(vertices, loop, count, corners);
    double least[MAX_EXACT_LOOP]
                [MAX_EXACT_LOOP]; // the least area that closes the boundary from i to j, with the chord between them
    uint32_t apexes[MAX_EXACT_LOOP][MAX_EXACT_LOOP];
    for (uint32_t span = 1; span < count; span++) {
        for (uint32_t i = 0; i + span < count; i++) {
            uint32_t j = i + span;
            least[i][j] = span == 1 ? 0 : INFINITY;
            apexes[i][j] = i + 1;
            for (uint32_t k = i + 1; k < j; k++) {
                double area = least[i][k] + least[k][j] + area_of(vertices, loop[i], loop[k], loop[j]);
                if (area < least[i][j]) {
                    least[i][j] = area;
                    apexes[i][j] = k;
                }
            }
        }
    }
    // Reads the triangles back from the table, with a stack of the spans that remain.
    uint32_t ends[MAX_EXACT_LOOP] = {count - 1};
    uint32_t pending = count > 2;
    for (uint32_t i = 0; pending;) {
        uint32_t j = ends[pending - 1];
        if (j == i + 1) {
            i = j;
            pending--;
        } else {
            add_triangle(corners, loop[i], loop[apexes[i][j]], loop[j]);
            ends[pending++] = apexes[i][j];
        }
    }
}
