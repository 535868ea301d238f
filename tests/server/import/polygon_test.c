// A triangulation is right if it keeps the face's edges and its triangles' areas add up to the face's: any triangle
// that lay outside, or over another, would have to be cancelled by one that faces the other way.
#include "server/import/polygon.h"

#include <string.h>

#include "tests/testing.h"

enum { SIDE = 7, MOST_CORNERS = 256, TRIALS = 4000 };

typedef struct {
    int x, y;
} node;

typedef struct {
    node corners[MOST_CORNERS];
    uint32_t count, area;
} figure;

typedef struct {
    dv3 x, y, origin;
    double rounding; // of each coordinate, as a file would
} plane;

// Cells grown at random, which enclose holes and touch at corners. Each is joined to the outline across one edge, which
// leaves slits between the others. Sewing up those that lead nowhere leaves only the slits to holes.
static figure random_figure(uint64_t *seed, bool sews_slits) {
    bool filled[SIDE][SIDE] = {0};
    node cell = {(int)random_below(seed, SIDE), (int)random_below(seed, SIDE)};
    figure f = {
        .corners = {cell, {cell.x + 1, cell.y}, {cell.x + 1, cell.y + 1}, {cell.x, cell.y + 1}}, .count = 4, .area = 1};
    filled[cell.x][cell.y] = true;
    for (uint32_t tries = random_below(seed, 150); tries; tries--) {
        uint32_t i = random_below(seed, f.count);
        node from = f.corners[i], to = f.corners[(i + 1) % f.count], out = {to.y - from.y, from.x - to.x};
        node a = {from.x + out.x, from.y + out.y}, b = {to.x + out.x, to.y + out.y};
        cell = (node){from.x < b.x ? from.x : b.x, from.y < b.y ? from.y : b.y};
        if (cell.x < 0 || cell.y < 0 || cell.x >= SIDE || cell.y >= SIDE || filled[cell.x][cell.y]) continue;
        filled[cell.x][cell.y] = true;
        memmove(&f.corners[i + 3], &f.corners[i + 1], (f.count - i - 1) * sizeof(node));
        f.corners[i + 1] = a;
        f.corners[i + 2] = b;
        f.count += 2;
        f.area++;
    }
    for (uint32_t i = 0; sews_slits && i + 2 < f.count;) {
        if (memcmp(&f.corners[i], &f.corners[i + 2], sizeof(node))) {
            i++;
            continue;
        }
        memmove(&f.corners[i], &f.corners[i + 2], (f.count - i - 2) * sizeof(node));
        f.count -= 2;
        i = 0;
    }
    return f;
}

// Drops some of the corners that lie along a side, repeats others, and starts anywhere.
static figure redraw(uint64_t *seed, const figure *f) {
    figure drawn = {.area = f->area};
    uint32_t start = random_below(seed, f->count), keeping = random_below(seed, 3), repeating = random_below(seed, 2);
    for (uint32_t n = 0; n < f->count; n++) {
        node a = f->corners[(start + n + f->count - 1) % f->count], b = f->corners[(start + n) % f->count];
        node c = f->corners[(start + n + 1) % f->count];
        if (a.x + c.x == 2 * b.x && a.y + c.y == 2 * b.y && random_below(seed, 2) >= keeping) continue;
        drawn.corners[drawn.count++] = b;
        if (repeating && !random_below(seed, 8)) drawn.corners[drawn.count++] = b;
    }
    return drawn;
}

static dv3 random_vector(uint64_t *seed) {
    return (dv3){random_between(seed, -1, 1), random_between(seed, -1, 1), random_between(seed, -1, 1)};
}

static plane random_plane(uint64_t *seed) {
    static const dv3 axes[] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    uint32_t axis = random_below(seed, 3);
    plane p = {.x = axes[axis], .y = axes[(axis + 1 + random_below(seed, 2)) % 3], .rounding = 0x1p-60};
    uint32_t kind = random_below(seed, 4);
    if (kind == 1) p.x = dv3_scale(p.x, -0.1);
    if (kind >= 1) p.origin = dv3_scale(random_vector(seed), 100);
    if (kind >= 2) {
        p.x = random_vector(seed);
        p.y = dv3_cross(p.x, random_vector(seed));
        p.x = dv3_scale(p.x, 1 / dv3_length(p.x));
        p.y = dv3_scale(p.y, 1 / dv3_length(p.y));
    }
    if (kind == 3) p.rounding = 1e-6;
    return p;
}

static bool triangulate_all(tum_model_mesh *mesh) {
    uint32_t *face = tum_alloc(mesh->vertices.count, sizeof *face);
    for (uint32_t i = 0; i < mesh->vertices.count; i++) face[i] = i;
    bool has_inside = tum_triangulate(mesh, face, mesh->vertices.count);
    free(face);
    return has_inside;
}

// The area that the triangles cover as seen along a unit normal, whichever way they face.
static double covered_area(const tum_model_mesh *mesh, dv3 normal) {
    const dv3 *at = mesh->vertices.items;
    double sum = 0, signed_sum = 0;
    for (const uint32_t *t = mesh->corners.items; t < mesh->corners.items + mesh->corners.count; t += 3) {
        double area = dv3_dot(normal, triangle_normal(at[t[0]], at[t[1]], at[t[2]])) / 2;
        sum += fabs(area);
        signed_sum += area;
    }
    assert_near(signed_sum, sum, 1e-4 * sum);
    return sum;
}

static void free_mesh(tum_model_mesh *mesh) {
    array_free(&mesh->vertices);
    array_free(&mesh->corners);
}

static void figures_on_a_grid_are_covered_once_in_any_plane(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        uint64_t seed = trial;
        figure grown = random_figure(&seed, trial % 4), f = redraw(&seed, &grown);
        plane p = random_plane(&seed);
        tum_model_mesh mesh = {0};
        for (uint32_t i = 0; i < f.count; i++) {
            dv3 at = dv3_add(p.origin, dv3_add(dv3_scale(p.x, f.corners[i].x), dv3_scale(p.y, f.corners[i].y)));
            at = dv3_scale(at, 1 / p.rounding);
            array_push(&mesh.vertices, dv3_scale((dv3){round(at.x), round(at.y), round(at.z)}, p.rounding));
        }
        if (!triangulate_all(&mesh)) fail_msg("trial %d was refused", (int)trial);
        dv3 cell = dv3_cross(p.x, p.y);
        assert_near(covered_area(&mesh, dv3_scale(cell, 1 / dv3_length(cell))) / dv3_length(cell), f.area, 1e-3);
        free_mesh(&mesh);
    }
}

static tum_model_mesh mesh_of(const dv3 *corners, size_t count) {
    tum_model_mesh mesh = {0};
    for (size_t i = 0; i < count; i++) array_push(&mesh.vertices, corners[i]);
    return mesh;
}

static void assert_area_from_every_start(const dv3 *corners, size_t count, double area) {
    for (size_t start = 0; start < count; start++) {
        tum_model_mesh mesh = {0};
        for (size_t i = 0; i < count; i++) array_push(&mesh.vertices, corners[(start + i) % count]);
        assert_true(triangulate_all(&mesh));
        assert_near(covered_area(&mesh, (dv3){0, 0, 1}), area, 1e-9);
        free_mesh(&mesh);
    }
}

// Its edges run in every direction, and many of its diagonals pass through corners.
static void a_star_on_a_grid_is_covered_once(void **state) {
    (void)state;
    static const node rays[] = {{1, 0},  {2, 1},   {1, 1},   {1, 2},   {0, 1},  {-1, 2}, {-1, 1}, {-2, 1},
                                {-1, 0}, {-2, -1}, {-1, -1}, {-1, -2}, {0, -1}, {1, -2}, {1, -1}, {2, -1}};
    enum { RAYS = TUM_COUNT_OF(rays) };
    uint64_t seed = 1;
    for (int trial = 0; trial < TRIALS / RAYS; trial++) {
        dv3 corners[RAYS];
        for (int i = 0; i < RAYS; i++)
            corners[i] = dv3_scale((dv3){rays[i].x, rays[i].y, 0}, 1 + random_below(&seed, 4));
        double area = 0;
        for (int i = 0; i < RAYS; i++) area += dv3_cross(corners[i], corners[(i + 1) % RAYS]).z / 2;
        assert_area_from_every_start(corners, RAYS, area);
    }
}

static void a_bent_thread_between_two_squares_covers_nothing(void **state) {
    (void)state;
    const dv3 corners[] = {{0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {3, 1, 0}, {3, 3, 0}, {4, 3, 0},
                           {4, 4, 0}, {3, 4, 0}, {3, 3, 0}, {3, 1, 0}, {1, 1, 0}, {0, 1, 0}};
    assert_area_from_every_start(corners, TUM_COUNT_OF(corners), 2);
}

static void a_warped_face_keeps_its_notch(void **state) {
    (void)state;
    const dv3 ell[] = {{0, 0, 0.1}, {2, 0, -0.2}, {2, 1, 0.1}, {1, 1, 0}, {1, 2, 0.2}, {0, 2, -0.1}};
    assert_area_from_every_start(ell, TUM_COUNT_OF(ell), 3);
    const dv3 dart[] = {{0, 0, 0}, {2, 1, 0.2}, {4, 0, 0}, {2, 3, 0}};
    assert_area_from_every_start(dart, TUM_COUNT_OF(dart), 4);
}

static void a_face_that_crosses_itself_is_refused_unless_it_is_a_quad(void **state) {
    (void)state;
    const dv3 eight[] = {{0, 0, 0}, {3, 2, 0}, {4, 1, 0}, {3, 0, 0}, {0, 2, 0}, {-1, 1, 0}};
    tum_model_mesh mesh = mesh_of(eight, TUM_COUNT_OF(eight));
    assert_false(triangulate_all(&mesh));
    free_mesh(&mesh);
    const dv3 twisted[] = {{0, 0, 0}, {3, 2, 0.1}, {3, 0, 0}, {0, 1, 0.1}};
    mesh = mesh_of(twisted, TUM_COUNT_OF(twisted));
    assert_true(triangulate_all(&mesh));
    assert_int_equal(mesh.corners.count, 6);
    free_mesh(&mesh);
}

static void a_fine_gear_is_covered_once(void **state) {
    (void)state;
    enum { CORNERS = 20000 };
    tum_model_mesh mesh = {0};
    for (int i = 0; i < CORNERS; i++) {
        double angle = 2 * M_PI * i / CORNERS, radius = i % 2 ? 1 : 0.99;
        array_push(&mesh.vertices, (dv3){radius * cos(angle), radius * sin(angle), 0});
    }
    assert_true(triangulate_all(&mesh));
    assert_int_equal(mesh.corners.count, 3 * (CORNERS - 2));
    assert_near(covered_area(&mesh, (dv3){0, 0, 1}), CORNERS * 0.99 * sin(2 * M_PI / CORNERS) / 2, 1e-7);
    free_mesh(&mesh);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_on_a_grid_are_covered_once_in_any_plane),
        cmocka_unit_test(a_star_on_a_grid_is_covered_once),
        cmocka_unit_test(a_bent_thread_between_two_squares_covers_nothing),
        cmocka_unit_test(a_warped_face_keeps_its_notch),
        cmocka_unit_test(a_face_that_crosses_itself_is_refused_unless_it_is_a_quad),
        cmocka_unit_test(a_fine_gear_is_covered_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
