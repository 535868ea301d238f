// Joints that hold two bodies in overlap. No stiffness can part them, so the solver must not spend substeps on it.
#include "core/world/internal.h"
#include "tests/core/world/scenery.h"
#include "tests/core/world/trials.h"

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
        total += tum_body_at(&world->bodies, tum_body_index(&world->bodies, left))->effort.substeps;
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

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_jam_does_not_ask_for_ever_more_substeps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
