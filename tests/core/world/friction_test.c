// Sliding and spinning share one friction, and it brings both to an end.
#include "tests/core/world/trials.h"

// Sums Coulomb friction over a disc that presses evenly on the floor, in small steps, until it stops (Farkas, Bartels,
// Unger and Wolf, 2003).
static double distance_slid(double radius, double friction, double speed, double spin) {
    enum { RINGS = 12, SECTORS = 24, STEPS_IN_A_PLAIN_STOP = 1000 };
    double start = hypot(speed, radius * spin);
    double step = start / (friction * GRAVITY) / STEPS_IN_A_PLAIN_STOP;
    double gone = 0;
    while (hypot(speed, radius * spin) > 0.004 * start) {
        double force = 0; // these two are for each unit of friction times weight
        double torque = 0;
        for (int ring = 0; ring < RINGS; ring++) {
            double arm = radius * (ring + 0.5) / RINGS;
            double share = (2.0 * ring + 1) / (RINGS * RINGS * SECTORS);
            for (int sector = 0; sector < SECTORS; sector++) {
                double sine = sin(2 * M_PI * (sector + 0.5) / SECTORS);
                double slip = sqrt(speed * speed + 2 * speed * spin * arm * sine + spin * spin * arm * arm);
                force += share * (speed + spin * arm * sine) / slip;
                torque += share * arm * (speed * sine + spin * arm) / slip;
            }
        }
        gone += step * speed;
        speed -= step * friction * GRAVITY * force;
        spin -= step * friction * GRAVITY * torque / (radius * radius / 2);
    }
    return gone;
}

static void the_reference_gives_a_plain_slide(void **state) {
    (void)state;
    assert_near(distance_slid(0.1, 0.2, 2, 0), 2 * 2 / (2 * 0.2 * GRAVITY), 0.005);
}

static void a_spinning_puck_slides_farther(void **state) {
    (void)state;
    const struct {
        double radius, friction, speed, spin;
    } trials[] = {{0.1, 0.2, 2, 5},   {0.1, 0.2, 0.5, 40}, {0.1, 0.2, 1.3, 20},
                  {0.04, 0.1, 1, 80}, {0.5, 0.5, 3, 15},   {1.5, 0.3, 1, 6}};
    for (size_t i = 0; i < TUM_COUNT_OF(trials); i++) {
        double radius = trials[i].radius;
        double friction = trials[i].friction;
        tum_world *world = earth();
        add_ground(world, (float)friction);
        tum_body_def puck = with_friction(at(disc(radius, radius / 10), 0, radius / 20, 0), friction);
        tum_id id = add(world, moving(puck, (v3){(float)trials[i].speed, 0, 0}, (v3){0, (float)trials[i].spin, 0}));
        expect_at_most(time_to_sleep(world, 6), 6, "s to sleep; trial %zu", i);
        dv3 end = state_of(world, id).position;
        double want = distance_slid(radius, friction, trials[i].speed, trials[i].spin);
        expect_at_most(fabs(hypot(end.x, end.z) / want - 1), 0.25, "of the distance off; %g m at %g m/s and %g rad/s",
                       radius, trials[i].speed, trials[i].spin);
        tum_world_destroy(world);
    }
}

// A cube hangs by two opposite corners in a steep V, and turns about the diagonal between them. Real corners flatten
// under load, and so resist twisting.
static void a_box_wedged_on_two_corners_stops_turning(void **state) {
    (void)state;
    const double sizes[] = {1, 0.5, 0.1, 3};
    for (size_t i = 0; i < TUM_COUNT_OF(sizes); i++) {
        double size = sizes[i];
        double time_scale = sqrt(size / GRAVITY);
        tum_world *world = earth();
        for (int side = -1; side <= 1; side += 2) {
            tum_body_def wall = turned(fixed(box(size, 4 * size, 4 * size)), (v3){0, 0, -0.2f * side});
            dv3 corner = {side * size * sqrt(3) / 2, 0, 0};
            wall.position = dv3_add(corner, dv3_rotate(wall.rotation, (dv3){side * size / 2, 0, 0}));
            add(world, wall);
        }
        // This turns the diagonal (1, 1, 1) on to the x axis.
        v3 turn = v3_from(dv3_scale((dv3){0, 1, -1}, acos(1 / sqrt(3)) / sqrt(2)));
        tum_id id =
            add(world, moving(turned(box(size, size, size), turn), v3_splat(0), (v3){(float)(0.3 / time_scale), 0, 0}));
        double allowed = 1 + 50 * time_scale;
        expect_at_most(time_to_sleep(world, allowed), allowed, "s to sleep; %g m", size);
        expect_at_most(dv3_length(state_of(world, id).position) / size, 0.1, "sides slipped; %g m", size);
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_gives_a_plain_slide),
        trial_test(a_spinning_puck_slides_farther),
        trial_test(a_box_wedged_on_two_corners_stops_turning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
