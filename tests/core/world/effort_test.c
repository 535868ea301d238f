// Substeps are spent only where they would change the answer.
#include "core/world/internal.h"
#include "tests/core/world/scenery.h"
#include "tests/core/world/trials.h"

static double substeps_of(const tum_world *world, tum_id id) {
    return tum_body_at(&world->bodies, tum_body_index(&world->bodies, id))->effort.substeps;
}

// Two balls on the ground are hinged to one base. They overlap by `overlap` m, and the hinges keep them so.
static double mean_substeps(double overlap) {
    tum_world *world = earth();
    CONFIGURE(world, sleep, false);
    add_ground(world, 0.6f);
    double apart = 0.2 - overlap;
    tum_id left = add(world, at(ball(0.1), -apart / 2, 0.1, 0)), right = add(world, at(ball(0.1), apart / 2, 0.1, 0));
    tum_id base = add(world, at(box(0.3, 0.1, 0.1), 0, 0.1, 0.4));
    add_joint(world, joint_at(TUM_HINGE, left, base, (dv3){-apart / 2, 0.1, 0.3}, (v3){1, 0, 0}));
    add_joint(world, joint_at(TUM_HINGE, right, base, (dv3){apart / 2, 0.1, 0.3}, (v3){1, 0, 0}));
    run(world, 120);
    double total = 0;
    for (int tick = 0; tick < 120; tick++) {
        run(world, 1);
        total += substeps_of(world, left);
    }
    assert_near(state_of(world, right).position.x - state_of(world, left).position.x, apart, 0.005);
    tum_world_destroy(world);
    return total / 120;
}

// The load in a jam is whatever the contact's stiffness makes it. Taken as real, it asks for 40 substeps here.
static void a_jam_does_not_ask_for_ever_more_substeps(void **state) {
    (void)state;
    for (int centimetres = 1; centimetres <= 4; centimetres *= 2)
        expect_at_most(mean_substeps(0.01 * centimetres), 24, "substeps, for an overlap of %d cm", centimetres);
}

typedef struct {
    int ticks;            // until the last has fallen
    double mean_substeps; // until then
    double last_substeps; // once all have long lain still
} toppling;

static toppling topple_dominoes(double spacing, uint32_t least_substeps) {
    tum_world *world = restless_earth();
    CONFIGURE(world, substeps, least_substeps);
    add_ground(world, 0.6f);
    tum_id first = add(world, moving(at(box(0.15, 1, 0.5), 0, 0.5, 0), (v3){1, 0, 0}, (v3){0, 0, -2.5f}));
    tum_id last = first;
    for (int i = 1; i < 30; i++) last = add(world, at(box(0.15, 1, 0.5), spacing * i, 0.5, 0));
    toppling seen = {0};
    for (; state_of(world, last).position.y > 0.4 && seen.ticks < 1000; seen.ticks++) {
        run(world, 1);
        seen.mean_substeps += substeps_of(world, first);
    }
    seen.mean_substeps /= seen.ticks;
    run(world, 180);
    seen.last_substeps = substeps_of(world, first);
    tum_world_destroy(world);
    return seen;
}

// Taken to be rocking, they would ask for 18 substeps, and taken for a stack once fallen, for over 20.
static void dominoes_fall_as_fast_with_few_substeps_as_with_many(void **state) {
    (void)state;
    for (int i = 0; i < 2; i++) {
        double spacing = i ? 0.6 : 0.4;
        toppling usual = topple_dominoes(spacing, 4), fine = topple_dominoes(spacing, 64);
        assert_true(fine.ticks < 1000);
        expect_at_most(fabs((double)usual.ticks / fine.ticks - 1), 0.02, "of the time, %g m apart", spacing);
        expect_at_most(usual.mean_substeps, 10, "substeps as they fall, %g m apart", spacing);
        expect_at_most(usual.last_substeps, 10, "substeps once fallen, %g m apart", spacing);
    }
}

// What its contacts could need is reckoned from its masses alone, and it has none.
static void a_hanging_chain_starts_with_the_least_substeps(void **state) {
    (void)state;
    tum_world *world = restless_earth();
    tum_id link = 0;
    for (int i = 0; i < 20; i++) {
        tum_id above = link;
        link = add(world, at(capsule(0.05, 0.36), 0, -0.5 * i, 0));
        add_ball_joint(world, link, above, (dv3){0, 0.25 - 0.5 * i, 0});
    }
    run(world, 1);
    assert_near(substeps_of(world, link), tum_world_settings(world)->substeps, 0);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {trial_test(a_jam_does_not_ask_for_ever_more_substeps),
                                       trial_test(dominoes_fall_as_fast_with_few_substeps_as_with_many),
                                       cmocka_unit_test(a_hanging_chain_starts_with_the_least_substeps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
