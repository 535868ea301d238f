// What nothing drives gains no energy, and what nothing slows loses none, however long it runs.
#include "tests/core/world/trials.h"

#define ORIGIN ((dv3){0, 0, 0})
#define NO_AXIS ((v3){0, 0, 0})

static double minute(void) { return IS_SANITIZED ? 3 : 60; }

// It leans from a socket to the floor, and rolls round the socket.
static void a_propped_limb_spins_no_faster(void **state) {
    (void)state;
    const struct {
        double radius, length, height;
    } trials[] = {{0.07, 0.8, 0.1}, {0.07, 0.8, 0.2}, {0.05, 0.32, 0.12}, {0.02, 0.2, 0.03}, {0.3, 3, 0.8}};
    for (size_t i = 0; i < TUM_COUNT_OF(trials); i++) {
        double length = trials[i].length;
        double height = trials[i].height;
        double lean = asin((height - trials[i].radius) / (length - trials[i].radius));
        tum_world *world = earth();
        add_ground(world, 0.6f);
        tum_body_def limb =
            at(capsule(trials[i].radius, length), length / 2 * cos(lean), height - length / 2 * sin(lean), 0);
        tum_id id = add(world, moving(turned(limb, (v3){0, 0, (float)(M_PI / 2 - lean)}), v3_splat(0), (v3){1, 0, 0}));
        add_ball_joint(world, id, 0, (dv3){0, height, 0});
        double spin = 0;
        for (int tick = 0; tick < ticks_in(world, minute() / 2); tick++) {
            run(world, 1);
            spin = worse(spin, v3_length(state_of(world, id).angular_velocity));
        }
        expect_at_most(spin, 1.2, "rad/s, from 1; %g m long, held %g m up", length, height);
        tum_world_destroy(world);
    }
}

// Of hinged rods that are let go level: the largest change of energy, over what their fall gives.
static double pendulum_drift(tum_id links, double length, double rate, uint32_t substeps, double seconds) {
    tum_world *world = at_rate(restless_earth(), rate);
    CONFIGURE(world, substeps, substeps);
    for (tum_id i = 0; i < links; i++) {
        add(world, intangible(weighing(at(box(length, 0.02, 0.02), length * (i + 0.5), 0, 0), 1)));
        add_joint(world, joint_at(TUM_HINGE, i + 1, i, (dv3){length * i, 0, 0}, (v3){0, 0, 1}));
    }
    double drift = 0;
    for (int tenth = 0; tenth < 10 * seconds; tenth++) {
        run_for(world, 0.1);
        drift = worse(drift, fabs(energy_of(world, 1, links)));
    }
    tum_world_destroy(world);
    return drift / (GRAVITY * length * links * links / 2);
}

static void fine_steps_keep_a_pendulums_energy(void **state) {
    (void)state;
    const struct {
        double length, rate;
        uint32_t substeps;
    } trials[] = {{1, 240, 16}, {0.2, 500, 8}, {5, 1000, 4}, {1, 1000, 64}};
    for (size_t i = 0; i < TUM_COUNT_OF(trials); i++) {
        double seconds = trials[i].substeps == 64 ? minute() / 3 : minute();
        expect_at_most(pendulum_drift(1, trials[i].length, trials[i].rate, trials[i].substeps, seconds), 0.005,
                       "of the energy off; %g m at %g Hz, %u substeps", trials[i].length, trials[i].rate,
                       trials[i].substeps);
    }
}

static void a_double_pendulum_keeps_its_energy(void **state) {
    (void)state;
    const double lengths[] = {1, 0.3, 0.6, 4};
    for (size_t i = 0; i < TUM_COUNT_OF(lengths); i++)
        expect_at_most(pendulum_drift(2, lengths[i], 60, 4, minute()), 0.03, "of the energy off; %g m", lengths[i]);
}

// It starts level, in steady precession, on an arm as long as its radius. No torque acts about its axle.
static void a_gyroscope_keeps_its_spin(void **state) {
    (void)state;
    const struct {
        double radius, spin, rate;
    } trials[] = {{0.04, 100, 60},  {0.04, 100, 500}, {0.04, 100, 1000},
                  {0.04, 300, 120}, {0.3, 40, 30},    {0.3, 60, 1000}};
    for (size_t i = 0; i < TUM_COUNT_OF(trials); i++) {
        double radius = trials[i].radius;
        double spin = trials[i].spin;
        double precession = GRAVITY * radius / (radius * radius / 2 * spin);
        tum_world *world = at_rate(restless_earth(), trials[i].rate);
        tum_body_def wheel = turned(at(disc(radius, radius / 4), radius, 0, 0), (v3){0, 0, -TUM_PI / 2});
        tum_id id =
            add(world, moving(wheel, v3_from((dv3){0, 0, -radius * precession}), v3_from((dv3){spin, precession, 0})));
        add_ball_joint(world, id, 0, ORIGIN);
        double error = 0;
        for (int second = 0; second < minute(); second++) {
            run_for(world, 1);
            tum_body_state now = state_of(world, id);
            error = worse(error, fabs(quat_unrotate(now.rotation, now.angular_velocity).y / spin - 1));
        }
        expect_at_most(error, 0.02, "of the spin off; %g m at %g rad/s, %g Hz", radius, spin, trials[i].rate);
        tum_world_destroy(world);
    }
}

// It leans, and rolls in a circle.
static void a_rolling_coin_gains_nothing(void **state) {
    (void)state;
    const double scales[] = {1, 2.5, 10, 40};
    for (size_t i = 0; i < TUM_COUNT_OF(scales); i++) {
        double scale = scales[i];
        double pace = sqrt(scale);
        tum_world *world = restless_earth();
        add_ground(world, 1);
        tum_body_def coin = with_friction(at(disc(0.012 * scale, 0.002 * scale), 0, 0.0118744 * scale, 0), 1);
        coin = turned(coin, (v3){0, 0, -75.676f * TUM_PI / 180});
        v3 velocity = v3_from((dv3){0, 0, -0.36457 * pace});
        tum_id id = add(world, moving(coin, velocity, v3_from((dv3){-29.927 / pace, -4.6035 / pace, 0})));
        double first = energy_of(world, id, id);
        double gain = 0;
        for (int tick = 0; tick < ticks_in(world, 5 * pace); tick++) {
            run(world, 1);
            gain = worse(gain, energy_of(world, id, id) / first - 1);
        }
        expect_at_most(gain, 0.02, "of the energy gained; %g m across", 0.024 * scale);
        tum_world_destroy(world);
    }
}

// The link's anchors are far outside it. The first trial is a scene that once flew off at over 100 m/s, and the rest
// are that with other sizes, poses and joints.
static void a_heavy_load_on_a_tiny_link_gains_nothing(void **state) {
    (void)state;
    const tum_joint_type types[] = {TUM_FIXED, TUM_BALL, TUM_HINGE};
    for (uint64_t trial = 0; trial < 12; trial++) {
        uint64_t seed = trial;
        double scale = (double[]){1, 0.3, 1, 3}[trial % 4];
        tum_world *world = earth();
        tum_body_def link = at(capsule(0.011 * scale, 0.054 * scale), 0.42 * scale, 1.2 * scale, -0.14 * scale);
        tum_body_def load = at(disc(0.3645 * scale, 0.544 * scale), -0.49 * scale, 3.2 * scale, 0.27 * scale);
        link.rotation = trial ? random_rotation(&seed) : quat_normalize((quat){-0.06f, -0.54f, -0.15f, 1});
        load.rotation = trial ? random_rotation(&seed) : quat_normalize((quat){-0.34f, -0.87f, -0.47f, 1});
        add(world, link);
        tum_id id = add(world, load);
        add_ground(world, 0.6f);
        v3 axis = trial ? random_vector(&seed, 1) : (v3){-0.11f, -0.93f, 1};
        tum_joint_def hinge = joint_at(TUM_HINGE, 1, 0, (dv3){0, 1.7 * scale, 0}, axis);
        hinge.options = (tum_joint_options){.has_limits = true, .low = -0.5f, .high = 0.5f};
        add_joint(world, hinge);
        tum_joint_type type = types[trial % 3];
        add_joint(world, joint_at(type, id, 1, (dv3){0, 2.2 * scale, 0}, type == TUM_HINGE ? (v3){1, 0, 0} : NO_AXIS));
        double first = energy_of(world, 1, id);
        double gain = 0;
        for (int tick = 0; tick < ticks_in(world, 4 * sqrt(scale)); tick++) {
            run(world, 1);
            gain = worse(gain, energy_of(world, 1, id) / first - 1);
        }
        expect_at_most(gain, 0.02, "of a fall to the floor gained; trial %d, scale %g", (int)trial, scale);
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        trial_test(a_propped_limb_spins_no_faster),     trial_test(fine_steps_keep_a_pendulums_energy),
        trial_test(a_double_pendulum_keeps_its_energy), trial_test(a_gyroscope_keeps_its_spin),
        trial_test(a_rolling_coin_gains_nothing),       trial_test(a_heavy_load_on_a_tiny_link_gains_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
