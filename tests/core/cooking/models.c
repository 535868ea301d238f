#include "tests/core/cooking/models.h"

static const double TURN = 2 * TUM_PI_DOUBLE;

void model_add_triangle(model *m, uint32_t a, uint32_t b, uint32_t c) {
    array_push(&m->corners, a);
    array_push(&m->corners, b);
    array_push(&m->corners, c);
}

static void add_quad(model *m, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
    model_add_triangle(m, a, b, c);
    model_add_triangle(m, a, c, d);
}

void model_add_box(model *m, dv3 size, dv3 center) {
    static const uint32_t FACES[6][4] = {{1, 3, 7, 5}, {0, 4, 6, 2}, {4, 5, 7, 6},
                                         {0, 2, 3, 1}, {0, 1, 5, 4}, {2, 6, 7, 3}};
    uint32_t base = m->vertices.count;
    for (int i = 0; i < 8; i++) {
        dv3 corner = {i & 1 ? size.x : -size.x, i & 2 ? size.y : -size.y, i & 4 ? size.z : -size.z};
        array_push(&m->vertices, dv3_add_scaled(center, corner, 0.5));
    }
    for (int f = 0; f < 6; f++)
        add_quad(m, base + FACES[f][0], base + FACES[f][1], base + FACES[f][2], base + FACES[f][3]);
}

// Joins the last `loops` loops of `points` vertices each into a closed tube.
static void skin_loops(model *m, uint32_t loops, uint32_t points) {
    uint32_t base = m->vertices.count - loops * points;
    for (uint32_t i = 0; i < loops; i++) {
        uint32_t here = base + i * points, next = base + (i + 1) % loops * points;
        for (uint32_t j = 0; j < points; j++)
            add_quad(m, here + j, here + (j + 1) % points, next + (j + 1) % points, next + j);
    }
}

static dv3 around_y(double radius, double y, double angle) {
    return (dv3){radius * cos(angle), y, radius * sin(angle)};
}

void model_add_lathe(model *m, const double (*profile)[2], uint32_t points, uint32_t sides) {
    for (uint32_t i = 0; i < sides; i++)
        for (uint32_t j = 0; j < points; j++)
            array_push(&m->vertices, around_y(profile[j][0], profile[j][1], TURN * i / sides));
    skin_loops(m, sides, points);
}

void model_add_open_lathe(model *m, const double (*profile)[2], uint32_t points, uint32_t sides) {
    uint32_t first = m->corners.count;
    uint32_t kept = first;
    model_add_lathe(m, profile, points, sides);
    for (uint32_t k = first; k < m->corners.count; k++)
        if ((k - first) / 6 % points != points - 1) m->corners.items[kept++] = m->corners.items[k];
    m->corners.count = kept;
}

void model_add_torus(model *m, double radius, double tube, uint32_t sides, uint32_t tube_sides) {
    for (uint32_t i = 0; i < sides; i++) {
        for (uint32_t j = 0; j < tube_sides; j++) {
            double angle = TURN * j / tube_sides;
            array_push(&m->vertices, around_y(radius + tube * cos(angle), tube * sin(angle), TURN * i / sides));
        }
    }
    skin_loops(m, sides, tube_sides);
}

// From the south pole, `step` of `steps` of the way to the north.
static dv3 on_ball(uint32_t step, uint32_t steps, double longitude) {
    double angle = TUM_PI_DOUBLE * step / steps;
    return around_y(step == steps ? 0 : sin(angle), -cos(angle), longitude);
}

void model_add_ball(model *m, double radius, dv3 center, uint32_t sides, double bumps) {
    for (uint32_t i = 0; i < sides; i++) {
        for (uint32_t j = 0; j <= sides / 2; j++) {
            dv3 p = on_ball(j, sides / 2, TURN * i / sides);
            double dent = 0.5 + 0.5 * sin(4 * p.x + 1) * sin(4 * p.y + 2) * sin(4 * p.z + 3);
            array_push(&m->vertices, dv3_add_scaled(center, p, radius * (1 - bumps * dent)));
        }
    }
    skin_loops(m, sides, sides / 2 + 1);
}

void model_add_bowl(model *m, double radius, double wall, uint32_t sides) {
    uint32_t rows = sides / 4 + 1;
    for (uint32_t i = 0; i < sides; i++) {
        for (uint32_t j = 0; j < 2 * rows; j++) {
            dv3 p = on_ball(j < rows ? j : 2 * rows - 1 - j, sides / 2, TURN * i / sides);
            array_push(&m->vertices, dv3_scale(p, j < rows ? radius : radius - wall));
        }
    }
    skin_loops(m, sides, 2 * rows);
}

void model_add_cup(model *m, double wall, uint32_t sides) {
    const double profile[][2] = {{0, 0}, {1, 0}, {1, 1.5}, {1 - wall, 1.5}, {1 - wall, wall}, {0, wall}};
    model_add_lathe(m, profile, TUM_COUNT_OF(profile), sides);
}

static dv3 on_trefoil(double t) { return around_y(0.6 + 0.28 * cos(3 * t), 0.28 * sin(3 * t), 2 * t); }

void model_add_knot(model *m, double tube, uint32_t sides, uint32_t tube_sides) {
    for (uint32_t i = 0; i < sides; i++) {
        dv3 center = on_trefoil(TURN * i / sides),
            along = dv3_unit(dv3_sub(on_trefoil(TURN * i / sides + 1e-5), center));
        dv3 out = dv3_unit(dv3_cross((dv3){0, 1, 0}, along)), up = dv3_cross(along, out);
        for (uint32_t j = 0; j < tube_sides; j++) {
            double angle = TURN * j / tube_sides;
            array_push(&m->vertices,
                       dv3_add_scaled(dv3_add_scaled(center, out, tube * cos(angle)), up, tube * sin(angle)));
        }
    }
    skin_loops(m, sides, tube_sides);
}

void model_add_gear(model *m, uint32_t teeth) {
    static const double RADII[] = {0.8, 0.8, 0.8, 0.92, 1, 1, 0.92, 0.8};
    for (uint32_t i = 0; i < 8 * teeth; i++) {
        const double profile[][2] = {{0.3, -0.15}, {RADII[i % 8], -0.15}, {RADII[i % 8], 0.15}, {0.3, 0.15}};
        for (int j = 0; j < 4; j++)
            array_push(&m->vertices, around_y(profile[j][0], profile[j][1], TURN * i / (8 * teeth)));
    }
    skin_loops(m, 8 * teeth, 4);
}

void model_add_terrain(model *m, uint32_t cells, double height) {
    uint32_t base = m->vertices.count, row = cells + 1;
    for (uint32_t z = 0; z < row; z++)
        for (uint32_t x = 0; x < row; x++)
            array_push(&m->vertices, (dv3){x - cells / 2.0, height * sin(x / 3.0) * cos(z / 3.0), z - cells / 2.0});
    for (uint32_t z = 0; z < cells; z++)
        for (uint32_t at = base + z * row; at < base + z * row + cells; at++)
            add_quad(m, at + 1, at, at + row, at + row + 1);
}

void model_flip(model *m, uint32_t first, uint32_t end) {
    for (uint32_t k = 3 * first; k < 3 * end; k += 3) {
        uint32_t corner = m->corners.items[k];
        m->corners.items[k] = m->corners.items[k + 1];
        m->corners.items[k + 1] = corner;
    }
}

void model_place(model *m, uint32_t first, quat rotation, dv3 position) {
    for (uint32_t i = first; i < m->vertices.count; i++)
        m->vertices.items[i] = dv3_add(position, dv3_rotate(rotation, m->vertices.items[i]));
}

void model_unweld(model *m) {
    model loose = {0};
    for (uint32_t k = 0; k < m->corners.count; k++) {
        array_push(&loose.vertices, m->vertices.items[m->corners.items[k]]);
        array_push(&loose.corners, k);
    }
    model_free(m);
    *m = loose;
}

tum_shape_def model_def(const model *m) {
    return (tum_shape_def){.type = TUM_MESH,
                           .points = m->vertices.items,
                           .point_count = m->vertices.count,
                           .triangles = m->corners.items,
                           .triangle_count = model_triangles(m)};
}

void model_free(model *m) {
    array_free(&m->vertices);
    array_free(&m->corners);
}
