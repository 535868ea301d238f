// The mass of meshes, clean and not, and of compounds.
#include "tests/core/cooking/checks.h"

static const dv3 ORIGIN = {0, 0, 0}, UNIT = {1, 1, 1}, BRICK = {1, 2, 3};

static tum_mass ball_mass(double radius, dv3 center) {
    double volume = 4 * TUM_PI_DOUBLE / 3 * pow(radius, 3), moment = 0.4 * volume * radius * radius;
    return (tum_mass){volume, center, .inertia = {moment, 0, 0, 0, moment, 0, 0, 0, moment}};
}

// Two unit balls whose centres are 1 apart along x, by summing discs.
static tum_mass two_balls_mass(void) {
    tum_mass mass = {.center = {0.5, 0, 0}};
    for (int i = 0; i < 3000; i++) {
        double x = (i + 0.5) / 1000 - 1.5, r2 = 1 - pow(fabs(x) - 0.5, 2), volume = TUM_PI_DOUBLE * r2 / 1000;
        mass.volume += volume;
        mass.inertia[0] += volume * r2 / 2;
        mass.inertia[8] = mass.inertia[4] += volume * (r2 / 4 + x * x);
    }
    return mass;
}

static tum_mass mass_of(const model *m) {
    tum_shape *shape = make(model_def(m));
    tum_mass mass = shape->mass;
    tum_shape_release(shape);
    return mass;
}

static void assert_repairs(model *m, const tum_mass *want, double tolerance, tum_repairs repairs) {
    tum_shape *shape = make_mesh(m);
    assert_memory_equal(&shape->repairs, &repairs, sizeof repairs);
    assert_mass(shape, want, tolerance);
}

static void a_brick_is_exact_however_it_is_damaged(void **state) {
    (void)state;
    const dv3 far = {1e5, -2e4, 3.3};
    tum_mass want = box_mass(BRICK, far);
    const tum_repairs repairs[] = {{0},
                                   {.flipped_triangles = 12},
                                   {.flipped_triangles = 3},
                                   {.welded_vertices = 28},
                                   {.capped_holes = 1},
                                   {.duplicate_triangles = 1},
                                   {.duplicate_triangles = 12},
                                   {.degenerate_triangles = 1}};
    for (size_t damage = 0; damage < TUM_COUNT_OF(repairs); damage++) {
        model m = {0};
        model_add_box(&m, BRICK, far);
        if (damage == 1 || damage == 2) model_flip(&m, 0, repairs[damage].flipped_triangles);
        if (damage == 3) model_unweld(&m);
        if (damage == 4) m.corners.count -= 6;
        for (uint32_t k = 0; k < 3 * repairs[damage].duplicate_triangles; k += 3)
            model_add_triangle(&m, m.corners.items[k + 1], m.corners.items[k], m.corners.items[k + 2]);
        if (damage == 7) model_add_triangle(&m, 1, 1, 2);
        assert_repairs(&m, &want, 1e-10, repairs[damage]);
    }
}

static void scale_stretches_and_mirrors(void **state) {
    (void)state;
    model m = {0};
    model_add_box(&m, UNIT, UNIT);
    tum_shape_def def = model_def(&m);
    def.scale = (dv3){-1, 2, 3};
    tum_shape *shape = make(def), *again = make(tum_shape_describe(shape));
    assert_int_equal(shape->repairs.flipped_triangles, 0);
    assert_int_equal(again->hash, shape->hash);
    tum_mass want = box_mass(BRICK, def.scale);
    assert_mass(shape, &want, 1e-13);
    tum_shape_release(again);
    model_free(&m);
}

static void a_torus_nears_its_closed_form(void **state) {
    (void)state;
    model m = {0};
    model_add_torus(&m, 1, 0.2, 200, 100);
    double volume = 2 * TUM_PI_DOUBLE * TUM_PI_DOUBLE * 0.04, across = volume * (0.5 + 0.625 * 0.04);
    tum_mass want = {volume, .inertia = {across, 0, 0, 0, volume * (1 + 0.75 * 0.04), 0, 0, 0, across}};
    assert_repairs(&m, &want, 2e-3, (tum_repairs){0});
}

static void random_damage_leaves_the_mass(void **state) {
    (void)state;
    uint64_t seed = 5;
    for (int trial = 0; trial < 24; trial++) {
        model m = {0}, worn = {0};
        if (trial % 2)
            model_add_knot(&m, 0.12, 120, 16);
        else
            model_add_ball(&m, 1, ORIGIN, 40, 0.3);
        model_place(&m, 0, random_rotation(&seed), ORIGIN);
        tum_mass want = mass_of(&m);
        for (uint32_t i = 0; i < m.vertices.count; i++) array_push(&worn.vertices, m.vertices.items[i]);
        for (const uint32_t *t = m.corners.items; t < m.corners.items + m.corners.count; t += 3) {
            uint32_t luck = random_below(&seed, 40), flip = random_below(&seed, 2);
            int copies = luck < 2 ? 0 : 1;
            if (luck == 2 && trial % 3 == 0) copies = 2;
            for (; copies > 0; copies--) model_add_triangle(&worn, t[0], t[1 + flip], t[2 - flip]);
        }
        model_unweld(&worn);
        float jitter = 0;
        if (trial >= 8) jitter = trial < 16 ? 1e-6f : 3e-4f;
        for (dv3 *p = worn.vertices.items; p < worn.vertices.items + worn.vertices.count; p++)
            *p = dv3_add(*p, random_point(&seed, jitter));
        assert_mass(make_mesh(&worn), &want, 5e-3);
        model_free(&m);
    }
}

static void an_inner_shell_is_a_cavity_only_if_wound_against_the_outer(void **state) {
    (void)state;
    const dv3 inner = {0.8, 0.8, 0.6}, shift = {0, 0.05, 0.1}, island = {0.2, 0.2, 0.2};
    tum_mass full = box_mass(UNIT, ORIGIN), hollow = mass_sum(full, box_mass(inner, shift), -1);
    tum_mass filled = mass_sum(hollow, box_mass(island, ORIGIN), 1);
    for (int ways = 0; ways < 8; ways++) {
        model m = {0};
        model_add_box(&m, UNIT, ORIGIN);
        model_add_box(&m, inner, shift);
        if (ways & 4) model_add_box(&m, island, ORIGIN);
        if (ways & 1) model_flip(&m, 12, 24);
        if (ways & 2) model_flip(&m, 0, model_triangles(&m));
        if (ways & 1)
            assert_mass(make_mesh(&m), ways & 4 ? &filled : &hollow, 1e-12);
        else
            assert_mass(make_mesh(&m), &full, 5e-3);
    }
}

// Boxes on a lattice share vertices, edges and planes in every way, and their union is a count of cells.
static void overlapping_boxes_count_once(void **state) {
    (void)state;
    uint64_t seed = 6;
    for (int trial = 0; trial < 40; trial++) {
        model m = {0};
        tum_shape_part parts[12];
        bool filled[512] = {0};
        uint32_t count = 2 + random_below(&seed, 10);
        for (uint32_t b = 0; b < count; b++) {
            dv3 low = random_point(&seed, 2), size = random_point(&seed, 2);
            low = (dv3){floor(low.x + 2), floor(low.y + 2), floor(low.z + 2)};
            size = (dv3){floor(size.x + 3), floor(size.y + 3), floor(size.z + 3)};
            model_add_box(&m, size, dv3_add_scaled(low, size, 0.5));
            parts[b] = (tum_shape_part){make_box(size.x, size.y, size.z),
                                        {v3_from(dv3_add_scaled(low, size, 0.5)), QUAT_IDENTITY}};
            for (int i = 0; i < 512; i++)
                filled[i] |= dbox_contains((dbox){low, dv3_add(low, size)},
                                           (dv3){(i & 7) + 0.5, (i >> 3 & 7) + 0.5, (i >> 6) + 0.5}, 0);
        }
        tum_mass want = {0};
        for (int i = 0; i < 512; i++)
            if (filled[i])
                want = mass_sum(want, box_mass(UNIT, (dv3){(i & 7) + 0.5, (i >> 3 & 7) + 0.5, (i >> 6) + 0.5}), 1);
        assert_mass(make_mesh(&m), &want, 6e-3);
        assert_mass(make_compound(parts, count), &want, 3e-3);
    }
}

static void overlapping_balls_count_once_whichever_way_they_face(void **state) {
    (void)state;
    tum_mass want = two_balls_mass();
    for (int flip = 0; flip < 2; flip++) {
        model m = {0};
        model_add_ball(&m, 1, ORIGIN, 120, 0);
        if (flip) model_flip(&m, 0, model_triangles(&m));
        model_add_ball(&m, 1, (dv3){1, 0, 0}, 120, 0);
        tum_shape *shape = make_mesh(&m);
        assert_int_equal(shape->repairs.overlapping_shells, 2);
        assert_mass(shape, &want, 5e-3);
    }
    model m = {0};
    model_add_ball(&m, 1, ORIGIN, 120, 0);
    tum_shape_part parts[] = {{make_mesh(&m), POSE_IDENTITY},
                              {make((tum_shape_def){.type = TUM_SPHERE, .radius = 1}), {{1, 0, 0}, QUAT_IDENTITY}}};
    assert_mass(make_compound(parts, 2), &want, 5e-3);
}

// A tube that goes twice round a circle is one shell lying on itself.
static void a_shell_that_crosses_itself_counts_once(void **state) {
    (void)state;
    model m = {0};
    model_add_torus(&m, 1, 0.2, 201, 24);
    tum_mass want = mass_of(&m);
    for (dv3 *p = m.vertices.items; p < m.vertices.items + m.vertices.count; p++) {
        double radius = hypot(p->x, p->z) + 1e-4 * p->x, angle = 2 * atan2(p->z, p->x);
        *p = (dv3){radius * cos(angle), p->y, radius * sin(angle)};
    }
    assert_mass(make_mesh(&m), &want, 5e-3);
}

static void inner_walls_and_fins_add_nothing(void **state) {
    (void)state;
    for (int kind = 0; kind < 4; kind++) {
        model m = {0};
        for (int i = 0; i < 12; i++) {
            model_add_box(&m, UNIT, (dv3){i % 3 - 1, (i / 3 & 1) - 0.5, i < 6 ? -0.5 : 0.5});
            if (kind == 1 && i < 6) m.corners.count -= 6 * (i / 3 == 0); // one wall where there were two
            if (kind == 2 && i % 2) model_flip(&m, model_triangles(&m) - 12, model_triangles(&m));
        }
        if (kind == 3) {
            array_push(&m.vertices, (dv3){-3, -3, -3});
            model_add_triangle(&m, 0, 1, m.vertices.count - 1);
        }
        tum_mass want = box_mass((dv3){3, 2, 2}, ORIGIN);
        assert_mass(make_mesh(&m), &want, kind == 2 ? 5e-3 : 1e-12);
    }
}

// Each face is cut into a different number of strips, so no two share an edge.
static void t_junctions_are_stitched(void **state) {
    (void)state;
    model m = {0};
    for (uint32_t face = 0; face < 6; face++) {
        for (uint32_t strip = 0; strip < face + 2; strip++) {
            uint32_t base = m.vertices.count;
            for (uint32_t k = 0; k < 4; k++) {
                double at[3];
                at[face % 3] = face < 3;
                at[(face + 1) % 3] = (strip + k % 2) / (face + 2.0);
                at[(face + 2) % 3] = k > 1;
                array_push(&m.vertices, (dv3){at[0], 2 * at[1], 3 * at[2]});
            }
            model_add_triangle(&m, base, base + 1, base + 3);
            model_add_triangle(&m, base, base + 3, base + 2);
        }
    }
    tum_mass want = box_mass(BRICK, dv3_scale(BRICK, 0.5));
    assert_mass(make_mesh(&m), &want, 1e-12);
}

static void wide_holes_are_capped_flat(void **state) {
    (void)state;
    // A cup lacks its rim, then its rim and both floors, which leaves a pipe.
    const uint32_t missing[] = {1u << 2, 1u << 2 | 1u << 0 | 1u << 4};
    for (int kind = 0; kind < 2; kind++) {
        model m = {0};
        const double profile[][2] = {
            {kind ? 0.9 : 0, 0}, {1, 0}, {1, 1.5}, {0.9, 1.5}, {0.9, kind ? 0 : 0.1}, {kind ? 0.9 : 0, kind ? 0 : 0.1}};
        model_add_lathe(&m, profile, 6, 100);
        tum_mass want = mass_of(&m);
        uint32_t kept = 0;
        for (uint32_t k = 0; k < m.corners.count; k++)
            if (!(missing[kind] >> (k / 6 % 6) & 1)) m.corners.items[kept++] = m.corners.items[k];
        m.corners.count = kept;
        assert_mass(make_mesh(&m), &want, 1e-9);
    }
}

static void a_flat_mesh_has_no_volume(void **state) {
    (void)state;
    uint64_t seed = 7;
    model m = {0};
    model_add_terrain(&m, 8, 0);
    model_place(&m, 0, random_rotation(&seed), UNIT);
    for (uint32_t i = 0; i < m.vertices.count; i++) m.vertices.items[i] = dv3_rounded(m.vertices.items[i]);
    tum_shape *shape = make_mesh(&m);
    tum_error error;
    assert_true(shape->mass.volume == 0 && tum_shape_is_decomposed(shape));
    assert_false(tum_shape_make_solid(shape, &error));
    assert_int_equal(error.status, TUM_BAD_REQUEST);
    tum_shape_release(shape);
}

static void compounds_add_their_turned_and_nested_parts_exactly(void **state) {
    (void)state;
    quat quarter = tum_quat_from_rotation_vector((v3){0, 0, TUM_PI / 2});
    tum_shape_part halves[] = {{make_box(1, 1, 3), {{-0.5f, 0, 0}, QUAT_IDENTITY}},
                               {make_box(1, 1, 3), {{0.5f, 0, 0}, quarter}}};
    tum_shape_part parts[] = {{make_compound(halves, 2), {{0, 1, 0}, quarter}},
                              {make((tum_shape_def){.type = TUM_SPHERE, .radius = 0.5}), {{1, 2, 1}, QUAT_IDENTITY}}};
    tum_shape *shape = make_compound(parts, 2);
    assert_int_equal(shape->pieces->count, 3);
    assert_int_equal(shape->repairs.overlapping_shells, 0);
    tum_mass want = mass_sum(box_mass(BRICK, (dv3){0, 1, 0}), ball_mass(0.5, (dv3){1, 2, 1}), 1);
    assert_mass(shape, &want, 1e-6);
}

static void a_heap_of_equal_parts_weighs_as_one(void **state) {
    (void)state;
    static tum_shape_part parts[3000];
    tum_shape *pill = make((tum_shape_def){.type = TUM_CAPSULE, .radius = 0.3, .height = 2});
    for (size_t i = 0; i < TUM_COUNT_OF(parts); i++) parts[i] = (tum_shape_part){tum_shape_retain(pill), POSE_IDENTITY};
    assert_mass(make_compound(parts, TUM_COUNT_OF(parts)), &pill->mass, 1e-6);
    tum_shape_release(pill);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_brick_is_exact_however_it_is_damaged),
        cmocka_unit_test(scale_stretches_and_mirrors),
        cmocka_unit_test(a_torus_nears_its_closed_form),
        cmocka_unit_test(random_damage_leaves_the_mass),
        cmocka_unit_test(an_inner_shell_is_a_cavity_only_if_wound_against_the_outer),
        cmocka_unit_test(overlapping_boxes_count_once),
        cmocka_unit_test(overlapping_balls_count_once_whichever_way_they_face),
        cmocka_unit_test(a_shell_that_crosses_itself_counts_once),
        cmocka_unit_test(inner_walls_and_fins_add_nothing),
        cmocka_unit_test(t_junctions_are_stitched),
        cmocka_unit_test(wide_holes_are_capped_flat),
        cmocka_unit_test(a_flat_mesh_has_no_volume),
        cmocka_unit_test(compounds_add_their_turned_and_nested_parts_exactly),
        cmocka_unit_test(a_heap_of_equal_parts_weighs_as_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
