#include "tests/core/cooking/checks.h"

#include <string.h>

tum_shape *make(tum_shape_def def) {
    tum_error error = {0};
    tum_shape *shape = tum_shape_create(&def, &error);
    assert_string_equal(error.message, "");
    return shape;
}

tum_shape *make_mesh(model *m) {
    tum_shape *shape = make(model_def(m));
    model_free(m);
    return shape;
}

tum_shape *make_box(double x, double y, double z) { return make((tum_shape_def){.type = TUM_BOX, .size = {x, y, z}}); }

tum_shape *make_compound(const tum_shape_part *parts, uint32_t count) {
    tum_shape *shape = make((tum_shape_def){.type = TUM_COMPOUND, .parts = parts, .part_count = count});
    for (uint32_t i = 0; i < count; i++) tum_shape_release(parts[i].shape);
    return shape;
}

void assert_refused(tum_shape_def def, tum_status status, const char *words) {
    tum_error error = {0};
    assert_null(tum_shape_create(&def, &error));
    if (!strstr(error.message, words)) fail_msg("\"%s\" lacks \"%s\"", error.message, words);
    assert_int_equal(error.status, status);
}

void assert_mass(tum_shape *shape, const tum_mass *want, double tolerance) {
    double largest = d_max(want->inertia[0], d_max(want->inertia[4], want->inertia[8]));
    assert_near(shape->mass.volume, want->volume, tolerance * want->volume);
    assert_near(dv3_distance(shape->mass.center, want->center), 0, tolerance * sqrt(largest / want->volume));
    for (int k = 0; k < 9; k++) assert_near(shape->mass.inertia[k], want->inertia[k], tolerance * largest);
    tum_shape_release(shape);
}

tum_mass box_mass(dv3 size, dv3 center) {
    double volume = size.x * size.y * size.z;
    tum_mass mass = {.volume = volume, .center = center};
    for (int k = 0; k < 9; k += 4) mass.inertia[k] = volume * (dv3_dot(size, size) - pow(dv3_at(size, k / 4), 2)) / 12;
    return mass;
}

tum_mass mass_sum(tum_mass a, tum_mass b, double sign) {
    tum_mass sum = {.volume = a.volume + sign * b.volume};
    sum.center = dv3_lerp(a.center, b.center, sign * b.volume / sum.volume);
    dv3 apart = dv3_sub(b.center, a.center);
    double reduced = sign * a.volume * b.volume / sum.volume;
    for (int k = 0; k < 9; k++)
        sum.inertia[k] = a.inertia[k] + sign * b.inertia[k] +
                         reduced * ((k % 4 ? 0 : dv3_dot(apart, apart)) - dv3_at(apart, k / 3) * dv3_at(apart, k % 3));
    return sum;
}

static void assert_sound_face(const tum_convex *c, uint32_t f, float slack) {
    tum_face face = c->faces[f];
    assert_near(v3_length(c->planes[f].normal), 1, 1e-5);
    assert_true(tum_plane_distance(c->planes[f], c->center) <= -c->inner_radius + slack);
    for (uint32_t i = 0; i < c->vertex_count; i++)
        assert_true(tum_plane_distance(c->planes[f], c->vertices[i]) <= slack);
    for (uint32_t k = 0; k < face.count; k++) {
        uint16_t from = c->corners[face.first + k], to = c->corners[face.first + (k + 1) % face.count];
        uint32_t edge = c->first_edge[from];
        while (edge < c->first_edge[from + 1] && c->edge_faces[edge] != f) edge++;
        assert_true(edge < c->first_edge[from + 1] && c->edge_vertices[edge] == to);
        assert_near(tum_plane_distance(c->planes[f], c->vertices[from]), 0, slack);
        v3 along = v3_sub(c->vertices[to], c->vertices[from]);
        v3 onward = v3_sub(c->vertices[c->corners[face.first + (k + 2) % face.count]], c->vertices[from]);
        assert_true(v3_dot(v3_cross(along, onward), c->planes[f].normal) >= -slack * v3_length(onward));
    }
}

void assert_sound_convex(const tum_convex *c) {
    float slack = 2e-3f * c->outer_radius + 1e-6f * v3_length(c->center);
    assert_int_equal(c->vertex_count + c->face_count, c->edge_count + 2);
    assert_int_equal((uintptr_t)c->x % 32 + (uintptr_t)c->y % 32 + c->padded_count % TUM_CONVEX_PADDING, 0);
    for (uint32_t i = 0; i < c->padded_count; i++)
        assert_true(v3_is_zero(v3_sub((v3){c->x[i], c->y[i], c->z[i]}, c->vertices[i < c->vertex_count ? i : 0])));
    for (uint32_t f = 0; f < c->face_count; f++) assert_sound_face(c, f, slack);
    uint64_t seed = 1;
    for (int trial = 0; trial < 20; trial++) {
        v3 direction = v3_from(dv3_unit(random_point(&seed, 1)));
        float top =
            v3_dot(c->vertices[tum_convex_support(c, direction, random_below(&seed, c->vertex_count))], direction);
        for (uint32_t i = 0; i < c->vertex_count; i++) assert_true(v3_dot(c->vertices[i], direction) <= top + slack);
    }
}

dv3 random_point(uint64_t *seed, float reach) {
    double x = random_between(seed, -reach, reach), y = random_between(seed, -reach, reach);
    return (dv3){x, y, random_between(seed, -reach, reach)};
}

quat random_rotation(uint64_t *seed) { return tum_quat_from_rotation_vector(v3_from(random_point(seed, 3))); }
