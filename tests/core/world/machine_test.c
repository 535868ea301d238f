// Joints hold at speed, in closed loops, at any mass ratio, and against what can't be obeyed.
#include "tests/core/world/trials.h"

#define ORIGIN ((dv3){0, 0, 0})
#define NONE ((v3){0, 0, 0})
#define X ((v3){1, 0, 0})
#define Y ((v3){0, 1, 0})
#define Z ((v3){0, 0, 1})

// A crank of `crank` m, a connecting rod four times as long, and a piston.
static void run_slider_crank(double crank, double speed, double rate) {
    tum_world *world = at_rate(space(), rate);
    double width = 0.4 * crank;
    v3 velocity = {0, (float)(crank / 2 * speed), 0};
    tum_body_def arm = weighing(at(box(crank, width, width), crank / 2, 0, 0), 1);
    tum_body_def rod = weighing(at(box(4 * crank, width, width), 3 * crank, 0, 0), 0.5);
    add(world, intangible(moving(arm, velocity, (v3){0, 0, (float)speed})));
    add(world, intangible(moving(rod, velocity, (v3){0, 0, (float)(-speed / 4)})));
    add(world, intangible(weighing(at(box(2 * width, width, width), 5 * crank, 0, 0), 0.5)));
    tum_joint_def drive = joint_at(TUM_HINGE, 1, 0, ORIGIN, Z);
    drive.options = (tum_joint_options){.has_motor = true, .motor_speed = (float)speed, .motor_max_force = 1e18f};
    add_joint(world, drive);
    add_joint(world, joint_at(TUM_HINGE, 2, 1, (dv3){crank, 0, 0}, Z));
    add_joint(world, joint_at(TUM_HINGE, 3, 2, (dv3){5 * crank, 0, 0}, Z));
    add_joint(world, joint_at(TUM_SLIDER, 3, 0, (dv3){5 * crank, 0, 0}, X));

    int ticks = ticks_in(world, IS_SANITIZED ? 0.5 : 3);
    double gap = 0;
    double mean_speed = 0;
    for (int tick = 0; tick < ticks; tick++) {
        run(world, 1);
        gap = worse(gap,
                    distance(point_of(world, 1, (dv3){crank / 2, 0, 0}), point_of(world, 2, (dv3){-2 * crank, 0, 0})));
        gap = worse(gap, fabs(state_of(world, 3).position.y));
        for (tum_id id = 1; id <= 3; id++) gap = worse(gap, fabs(state_of(world, id).position.z));
        mean_speed += state_of(world, 1).angular_velocity.z / (double)ticks;
    }
    expect_at_most(gap / crank, 0.06, "of the crank in gaps; %g m at %g rad/s, %g Hz", crank, speed, rate);
    expect_at_most(fabs(mean_speed / speed - 1), 0.05, "of the speed off; %g m at %g rad/s, %g Hz", crank, speed, rate);
    tum_world_destroy(world);
}

static void a_slider_crank_stays_together(void **state) {
    (void)state;
    run_slider_crank(0.05, 70, 60);
    run_slider_crank(0.05, 70, 1000);
    run_slider_crank(0.05, 150, 120);
    run_slider_crank(0.01, 40, 30);
    run_slider_crank(1, 25, 60);
}

// The axle is along y, so gravity does no work. `offset` is the share of the radius by which it misses the centre, and
// `skew` the angle between it and the wheel's own axis.
static void spin_wheel(double radius, double spin, double offset, double skew) {
    tum_world *world = restless_earth();
    tum_body_def wheel = turned(at(disc(radius, radius / 3), offset * radius, 0, 0), (v3){(float)skew, 0, 0});
    dv3 hub = dv3_rotate(quat_conjugate(wheel.rotation), dv3_scale(wheel.position, -1));
    dv3 axle_end = dv3_add(hub, dv3_rotate(quat_conjugate(wheel.rotation), (dv3){0, radius, 0}));
    tum_id id = add(world, moving(wheel, (v3){0, 0, (float)(-spin * offset * radius)}, (v3){0, (float)spin, 0}));
    add_joint(world, joint_at(TUM_HINGE, id, 0, ORIGIN, Y));
    double error = 0;
    double wobble = 0;
    for (int tick = 0; tick < ticks_in(world, IS_SANITIZED ? 1 : 10); tick++) {
        run(world, 1);
        error = worse(error, fabs(state_of(world, id).angular_velocity.y / spin - 1));
        wobble = worse(wobble, dv3_length(point_of(world, id, hub)));
        wobble = worse(wobble, distance(point_of(world, id, axle_end), (dv3){0, radius, 0}));
    }
    expect_at_most(error, 0.02, "of the spin off; %g m at %g rad/s, offset %g, skew %g", radius, spin, offset, skew);
    expect_at_most(wobble / radius, 0.02, "radii of wobble; %g m at %g rad/s, offset %g, skew %g", radius, spin, offset,
                   skew);
    tum_world_destroy(world);
}

static void a_fast_wheel_keeps_its_spin(void **state) {
    (void)state;
    const double spins[] = {400, 900};
    for (size_t i = 0; i < TUM_COUNT_OF(spins); i++) {
        spin_wheel(0.3, spins[i], 0, 0);
        spin_wheel(0.3, spins[i], 0.01, 0);
        spin_wheel(0.3, spins[i], 0, 0.05);
        spin_wheel(0.05, spins[i], 0.2, 0.1);
        spin_wheel(2, spins[i], 0.1, 0);
    }
}

// Drives a 1 m bar on a hinge or a slider into a limit at 0.5 rad or m, by `drive`. That acts on the joint itself, or
// on a second joint with the same axis, whose spring the first's limits can't clamp.
static void drive_into_limit(tum_joint_type type, tum_joint_options drive, bool is_separate, const char *what) {
    tum_world *world = space();
    tum_id id = add(world, weighing(at(box(1, 0.1, 0.1), 0.5, 0, 0), 1));
    tum_joint_def limited = joint_at(type, id, 0, ORIGIN, Z);
    limited.options = drive;
    if (is_separate) {
        add_joint(world, limited);
        limited.options = (tum_joint_options){0};
    }
    limited.options.has_limits = true;
    limited.options.low = -0.5f;
    limited.options.high = 0.5f;
    add_joint(world, limited);
    double farthest = 0;
    double coordinate = 0;
    for (int tick = 0; tick < 120; tick++) {
        run(world, 1);
        dv3 center = state_of(world, id).position;
        coordinate = type == TUM_HINGE ? atan2(center.y, center.x) : center.z;
        farthest = worse(farthest, fabs(coordinate));
    }
    const char *name = type == TUM_HINGE ? "hinge" : "slider";
    const char *place = is_separate ? "another joint" : "the joint";
    expect_at_most(farthest - 0.5, 0.02, "past the limit; %s, %s on %s", name, what, place);
    expect_at_most(fabs(coordinate - 0.5), 0.01, "from the limit at the end; %s, %s on %s", name, what, place);
    tum_world_destroy(world);
}

static tum_joint_options spring_to_one(float hertz, float damping_ratio) {
    return (tum_joint_options){.has_spring = true,
                               .spring_hertz = hertz,
                               .spring_damping_ratio = damping_ratio,
                               .has_spring_target = true,
                               .spring_target = 1};
}

static tum_joint_options motor(float speed, float max_force) {
    return (tum_joint_options){.has_motor = true, .motor_speed = speed, .motor_max_force = max_force};
}

static void limits_beat_springs_and_motors(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        tum_joint_type type = i % 2 ? TUM_SLIDER : TUM_HINGE;
        bool is_separate = i >= 2;
        drive_into_limit(type, spring_to_one(10, 0), is_separate, "a 10 Hz spring");
        drive_into_limit(type, spring_to_one(100, 0.1f), is_separate, "a 100 Hz spring");
        drive_into_limit(type, motor(2, 1e4f), is_separate, "a strong motor");
        // Between two joints, these would be millions of times the bar's weight, and one of the two may give way.
        if (is_separate) continue;
        drive_into_limit(type, spring_to_one(1000, 1), false, "a 1,000 Hz spring");
        drive_into_limit(type, motor(100, 1e6f), false, "a strong, fast motor");
        drive_into_limit(type, motor(20, 1e18f), false, "a motor of any strength");
    }
}

// The hand goes on through the wall, holding the rod's leading end.
static void drag_into_wall(tum_joint_type type, double length, double slenderness, double speed) {
    tum_world *world = earth();
    v3 velocity = {(float)speed, 0, 0};
    double wall = length;
    add(world, fixed(at(box(length, 100 * length, 100 * length), wall + length / 2, 0, 0)));
    tum_body_def rod = turned(box(length, length / slenderness, length / slenderness), (v3){0.2f, 0.3f, 0.4f});
    rod.position = dv3_rotate(rod.rotation, (dv3){-length / 2, 0, 0});
    tum_id id = add(world, moving(rod, velocity, NONE));
    tum_id hand = add(world, intangible(kinematic(moving(at(ball(0.1), length / 2, 0, 0), velocity, NONE))));
    add_joint(world, joint_at(type, id, hand, ORIGIN, type == TUM_HINGE ? Z : NONE));
    double top_speed = 0;
    double deepest = 0;
    for (int tick = 0; tick < ticks_in(world, wall / speed + 3); tick++) {
        run(world, 1);
        tum_body_state now = state_of(world, id);
        for (int end = -1; end <= 1; end += 2) {
            v3 arm = quat_rotate(now.rotation, (v3){(float)(end * length / 2), 0, 0});
            top_speed = worse(top_speed, v3_length(v3_add(now.velocity, v3_cross(now.angular_velocity, arm))));
            deepest = worse(deepest, now.position.x + arm.x - wall);
        }
    }
    // Twice what its far end could get from the hand and from a fall.
    double allowed = 2 * (speed + sqrt(3 * GRAVITY * length));
    expect_at_most(top_speed, allowed, "m/s; joint type %d, %g m by 1/%g at %g m/s", type, length, slenderness, speed);
    expect_at_most(deepest / length, 0.05, "lengths into the wall; joint type %d, %g m by 1/%g at %g m/s", type, length,
                   slenderness, speed);
    tum_world_destroy(world);
}

static void a_joint_that_cant_be_obeyed_throws_nothing(void **state) {
    (void)state;
    const tum_joint_type types[] = {TUM_BALL, TUM_HINGE, TUM_FIXED, TUM_DISTANCE};
    for (size_t i = 0; i < TUM_COUNT_OF(types); i++) {
        drag_into_wall(types[i], 2, 50, 2);
        drag_into_wall(types[i], 1, 10, 10);
        drag_into_wall(types[i], 0.2, 30, 0.5);
    }
}

// Links of 1 kg hold 10,000 kg, and are let go straight, `angle` from hanging down.
static void swing_load(tum_joint_type type, tum_id links, double pitch, double angle) {
    const double load_mass = 10000;
    tum_world *world = restless_earth();
    dv3 step = {pitch * sin(angle), -pitch * cos(angle), 0};
    tum_id load = links + 1;
    for (tum_id id = 1; id <= load; id++) {
        tum_body_def def = id < load ? weighing(capsule(pitch / 8, pitch), 1) : weighing(ball(pitch / 2), load_mass);
        def.position = dv3_scale(step, id - 0.5);
        add(world, intangible(turned(def, (v3){0, 0, (float)angle})));
        tum_joint_def joint = joint_at(type, id, id - 1, dv3_scale(step, id - 1), type == TUM_HINGE ? Z : NONE);
        if (type == TUM_DISTANCE) {
            joint.anchor = dv3_scale(step, id - 0.8);
            joint.has_anchor_b = true;
            joint.anchor_b = dv3_scale(step, fmax(id - 1.2, 0));
        }
        add_joint(world, joint);
    }
    double length = pitch * (links + 0.5);
    double swing_energy = load_mass * GRAVITY * length * (1 - cos(angle));
    double first = energy_of(world, 1, load);
    double stretch = 0;
    double gain = 0;
    double loss = 0;
    double period = 2 * M_PI * sqrt(length / GRAVITY);
    for (int tick = 0; tick < ticks_in(world, (IS_SANITIZED ? 0.5 : 3) * period); tick++) {
        run(world, 1);
        stretch = worse(stretch, dv3_length(state_of(world, load).position) / length - 1);
        double change = (energy_of(world, 1, load) - first) / swing_energy;
        gain = worse(gain, change);
        loss = worse(loss, -change);
    }
    expect_at_most(stretch, 0.02, "of stretch; joint type %d, %u links of %g m", type, links, pitch);
    expect_at_most(gain, 0.02, "of the energy gained; joint type %d, %u links of %g m", type, links, pitch);
    expect_at_most(loss, 0.05, "of the energy lost; joint type %d, %u links of %g m", type, links, pitch);
    tum_world_destroy(world);
}

static void a_chain_swings_ten_thousand_times_a_links_mass(void **state) {
    (void)state;
    const tum_joint_type types[] = {TUM_BALL, TUM_HINGE, TUM_DISTANCE};
    for (size_t i = 0; i < TUM_COUNT_OF(types); i++) {
        swing_load(types[i], 10, 0.3, 1);
        swing_load(types[i], 3, 0.05, 0.7);
        swing_load(types[i], 30, 1, 1.4);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        trial_test(a_slider_crank_stays_together),
        trial_test(a_fast_wheel_keeps_its_spin),
        trial_test(limits_beat_springs_and_motors),
        trial_test(a_joint_that_cant_be_obeyed_throws_nothing),
        trial_test(a_chain_swings_ten_thousand_times_a_links_mass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
