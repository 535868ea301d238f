// A six-joint arm against the recursive Newton-Euler equations (Luh, Walker and Paul, 1980), written here in doubles.
#include <string.h>

#include "core/shapes/doubles.h"
#include "tests/core/world/actuators.h"

enum { JOINTS = 6 };
static const tum_id IDS[JOINTS] = {1, 2, 3, 4, 5, 6};

// Vectors are in the world, with every coordinate at 0. Each link is a box that is square to the axes then.
typedef struct {
    dv3 anchor, axis, center, size;
    double mass;
    bool slides;
} arm_link;

typedef struct {
    arm_link links[JOINTS];
} arm;

// An industrial arm's layout, with each part moved at random. In odd ones the third joint slides.
static arm random_arm(uint64_t *seed, int number) {
    static const dv3 axes[JOINTS] = {{0, 1, 0}, {0, 0, 1}, {0, 0, 1}, {1, 0, 0}, {0, 0, 1}, {1, 0, 0}};
    static const double lengths[JOINTS] = {0.15, 0.45, 0.4, 0.12, 0.1, 0.08};
    static const double masses[JOINTS] = {8, 6, 3, 1.2, 0.8, 0.5};
    arm made;
    dv3 anchor = {0, 0, 0};
    for (int i = 0; i < JOINTS; i++) {
        dv3 along = dv3_scale(dv3_add((dv3){1, 0, 0}, dv3_from(random_vector(seed, 0.3f))), lengths[i]);
        made.links[i] =
            (arm_link){.anchor = anchor,
                       .axis = dv3_unit(dv3_add(axes[i], dv3_from(random_vector(seed, 0.2f)))),
                       .center = dv3_add_scaled(dv3_add(anchor, dv3_from(random_vector(seed, 0.02f))), along, 0.5),
                       .size = {lengths[i], 0.08, 0.11},
                       .mass = masses[i] * random_between(seed, 0.5f, 2),
                       .slides = i == 2 && number % 2};
        anchor = dv3_add(anchor, along);
    }
    return made;
}

static tum_world *build(const arm *model, tum_joint_options options, double tick_rate) {
    tum_world *world = restless_earth();
    CONFIGURE(world, tick_rate, tick_rate);
    for (tum_id i = 0; i < JOINTS; i++) {
        const arm_link *each = &model->links[i];
        tum_body_def body = weighing(box(each->size.x, each->size.y, each->size.z), each->mass);
        body.position = each->center;
        body.mask = 0;
        add_joint(world, (tum_joint_def){.type = each->slides ? TUM_SLIDER : TUM_HINGE,
                                         .a = add(world, body),
                                         .b = i,
                                         .has_anchor = true,
                                         .anchor = each->anchor,
                                         .has_axis = true,
                                         .axis = v3_from(each->axis),
                                         .options = options});
    }
    return world;
}

// ---- The reference

// Rodrigues' formula.
static dv3 turned_about(dv3 axis, double angle, dv3 a) {
    dv3 across = dv3_cross(axis, a);
    return dv3_add_scaled(dv3_add_scaled(a, across, sin(angle)), dv3_cross(axis, across), 1 - cos(angle));
}

// A rotation, as what becomes of the three axes.
typedef struct {
    dv3 x, y, z;
} basis;

static dv3 apply(const basis *b, dv3 a) {
    return dv3_add_scaled(dv3_add_scaled(dv3_scale(b->x, a.x), b->y, a.y), b->z, a.z);
}

static dv3 times_inertia(const arm_link *of, const basis *b, dv3 a) {
    dv3 s = of->size;
    dv3 local = {dv3_dot(b->x, a) * (s.y * s.y + s.z * s.z), dv3_dot(b->y, a) * (s.x * s.x + s.z * s.z),
                 dv3_dot(b->z, a) * (s.x * s.x + s.y * s.y)};
    return dv3_scale(apply(b, local), of->mass / 12);
}

static dv3 acceleration_at(dv3 acceleration, dv3 spin, dv3 spin_rate, dv3 offset) {
    return dv3_add(acceleration, dv3_add(dv3_cross(spin_rate, offset), dv3_cross(spin, dv3_cross(spin, offset))));
}

// The efforts that give these accelerations. Motion goes outwards from the base, which accelerates upwards in place of
// gravity, and forces then come inwards. `centers` may be NULL.
static void inverse_dynamics(const arm *model, const double *q, const double *speeds, const double *accelerations,
                             double gravity, double *efforts, dv3 *centers) {
    dv3 anchors[JOINTS], axes[JOINTS], forces[JOINTS], moments[JOINTS]; // the moments are about the origin
    basis frame = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    dv3 anchor = {0}, spin = {0}, spin_rate = {0}, acceleration = {0, gravity, 0};
    for (int i = 0; i < JOINTS; i++) {
        const arm_link *each = &model->links[i];
        dv3 axis = apply(&frame, each->axis);
        dv3 offset = apply(&frame, i ? dv3_sub(each->anchor, each[-1].anchor) : each->anchor);
        if (each->slides) offset = dv3_add_scaled(offset, axis, q[i]);
        anchor = dv3_add(anchor, offset);
        acceleration = acceleration_at(acceleration, spin, spin_rate, offset);
        if (each->slides) {
            acceleration = dv3_add_scaled(acceleration, axis, accelerations[i]);
            acceleration = dv3_add_scaled(acceleration, dv3_cross(spin, axis), 2 * speeds[i]);
        } else {
            spin_rate =
                dv3_add_scaled(dv3_add_scaled(spin_rate, axis, accelerations[i]), dv3_cross(spin, axis), speeds[i]);
            spin = dv3_add_scaled(spin, axis, speeds[i]);
            frame = (basis){turned_about(axis, q[i], frame.x), turned_about(axis, q[i], frame.y),
                            turned_about(axis, q[i], frame.z)};
        }
        dv3 to_center = apply(&frame, dv3_sub(each->center, each->anchor));
        dv3 couple =
            dv3_add(times_inertia(each, &frame, spin_rate), dv3_cross(spin, times_inertia(each, &frame, spin)));
        anchors[i] = anchor;
        axes[i] = axis;
        forces[i] = dv3_scale(acceleration_at(acceleration, spin, spin_rate, to_center), each->mass);
        moments[i] = dv3_add(couple, dv3_cross(dv3_add(anchor, to_center), forces[i]));
        if (centers) centers[i] = dv3_add(anchor, to_center);
    }
    dv3 force = {0}, moment = {0};
    for (int i = JOINTS - 1; i >= 0; i--) {
        force = dv3_add(force, forces[i]);
        moment = dv3_add(moment, moments[i]);
        efforts[i] = dv3_dot(axes[i], model->links[i].slides ? force : dv3_sub(moment, dv3_cross(anchors[i], force)));
    }
}

static const double NONE[JOINTS] = {0};

// A state is the coordinates and then the speeds. Each column of the mass matrix is one call of the above.
static void rate_of_change(const arm *model, const double *state, const double *efforts, double *rate) {
    double matrix[JOINTS + 1][JOINTS];
    for (int i = 0; i < JOINTS; i++) {
        double unit[JOINTS] = {0};
        unit[i] = 1;
        inverse_dynamics(model, state, NONE, unit, 0, matrix[i], NULL);
    }
    double *side = matrix[JOINTS];
    inverse_dynamics(model, state, state + JOINTS, NONE, GRAVITY, side, NULL);
    for (int i = 0; i < JOINTS; i++) side[i] = efforts[i] - side[i];
    for (int pivot = 0; pivot < JOINTS; pivot++)
        for (int row = 0; row < JOINTS; row++) {
            double factor = row == pivot ? 0 : matrix[pivot][row] / matrix[pivot][pivot];
            for (int column = 0; column <= JOINTS; column++) matrix[column][row] -= factor * matrix[column][pivot];
        }
    for (int i = 0; i < JOINTS; i++) {
        rate[i] = state[JOINTS + i];
        rate[JOINTS + i] = side[i] / matrix[i][i];
    }
}

// The classical Runge-Kutta method.
static void integrate(const arm *model, double *state, const double *efforts, double seconds) {
    enum { STEPS = 250 };
    static const double ahead[4] = {0.5, 0.5, 1, 0}, weights[4] = {1, 2, 2, 1};
    double h = seconds / STEPS;
    for (int step = 0; step < STEPS; step++) {
        double start[2 * JOINTS], trial[2 * JOINTS], rate[2 * JOINTS];
        memcpy(start, state, sizeof start);
        memcpy(trial, state, sizeof trial);
        for (int stage = 0; stage < 4; stage++) {
            rate_of_change(model, trial, efforts, rate);
            for (int i = 0; i < 2 * JOINTS; i++) {
                trial[i] = start[i] + ahead[stage] * h * rate[i];
                state[i] += weights[stage] * h / 6 * rate[i];
            }
        }
    }
}

// ---- The comparison

static void place_at_random(tum_world *world, const arm *model, uint64_t *seed, float top_speed, double *state) {
    for (int i = 0; i < JOINTS; i++) {
        state[i] = random_between(seed, -1, 1) * (model->links[i].slides ? 0.2 : 1.2);
        state[JOINTS + i] = random_between(seed, -1, 1) * top_speed;
    }
    assert_true(tum_world_place_joints(world, IDS, JOINTS, state, state + JOINTS, &(tum_error){0}));
}

static void drive(tum_world *world, const double *efforts, const double *targets) {
    float floats[JOINTS];
    for (int i = 0; i < JOINTS; i++) floats[i] = (float)(efforts ? efforts[i] : targets[i]);
    tum_joint_command command = {
        .joints = IDS, .count = JOINTS, .effort = efforts ? floats : NULL, .target = efforts ? NULL : floats};
    assert_true(tum_world_drive_joints(world, &command, &(tum_error){0}));
}

static void read_arm(const tum_world *world, double *state) {
    for (int i = 0; i < JOINTS; i++) {
        tum_joint_state now = joint_state(world, IDS[i]);
        state[i] = now.value;
        state[JOINTS + i] = now.speed;
    }
}

static double largest_difference(const double *a, const double *b) {
    double largest = 0;
    for (int i = 0; i < JOINTS; i++) largest = fmax(largest, fabs(a[i] - b[i]));
    return largest;
}

static void placing_is_forward_kinematics(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int number = 0; number < 10; number++) {
        arm model = random_arm(&seed, number);
        tum_world *world = build(&model, (tum_joint_options){0}, 60);
        double wanted[2 * JOINTS], found[2 * JOINTS], efforts[JOINTS];
        dv3 centers[JOINTS];
        for (int times = 0; times < 3; times++) place_at_random(world, &model, &seed, 3, wanted);
        inverse_dynamics(&model, wanted, NONE, NONE, 0, efforts, centers);
        read_arm(world, found);
        for (int i = 0; i < 2 * JOINTS; i++) assert_near(found[i], wanted[i], 2e-5);
        for (int i = 0; i < JOINTS; i++) assert_near(distance(state_of(world, IDS[i]).position, centers[i]), 0, 1e-5);
        tum_world_destroy(world);
    }
}

// Each joint is within 0.5% of its own torque, or of a thousandth of the greatest where that is all but none.
static void servos_and_brakes_give_the_holding_torques(void **state) {
    (void)state;
    static const tum_joint_options holders[] = {
        {.has_spring = true, .is_servo = true, .spring_stiffness = 5000, .spring_damping = 400},
        {.has_spring = true,
         .is_servo = true,
         .spring_stiffness = 1e9f,
         .has_spring_cap = true,
         .spring_max_force = 500},
        {.has_motor = true, .motor_max_force = 500}};
    uint64_t seed = 2;
    double worst = 0;
    for (int number = 0; number < 12; number++) {
        arm model = random_arm(&seed, number);
        tum_world *world = build(&model, holders[number % 3], number < 6 ? 60 : 240);
        double placed[2 * JOINTS], found[2 * JOINTS], efforts[JOINTS], expected[JOINTS];
        place_at_random(world, &model, &seed, 0, placed);
        if (holders[number % 3].has_spring) drive(world, NULL, placed);
        run_for(world, 1.5);
        measure_efforts(world, IDS, JOINTS, efforts);
        read_arm(world, found);
        assert_near(largest_difference(found, placed), 0, 0.05);
        inverse_dynamics(&model, found, NONE, NONE, GRAVITY, expected, NULL);
        for (int i = 0; i < JOINTS; i++) {
            double scale = fmax(fabs(expected[i]), 1e-3 * largest_difference(expected, NONE));
            worst = fmax(worst, fabs(efforts[i] - expected[i]) / scale);
        }
        tum_world_destroy(world);
    }
    print_message("holding torques are off by %.3f%%\n", 100 * worst);
    assert_true(worst < 0.005);
}

// Over a third of a second, and as a share of how far the joints go or how much they speed up.
static double error_in_motion(int number, uint64_t *seed, double tick_rate, double share_of_weight) {
    const double seconds = 1.0 / 3;
    arm model = random_arm(seed, number);
    tum_world *world = build(&model, (tum_joint_options){0}, tick_rate);
    double start[2 * JOINTS], expected[2 * JOINTS], found[2 * JOINTS], efforts[JOINTS];
    place_at_random(world, &model, seed, number % 4 < 2 ? 0 : 1, start);
    inverse_dynamics(&model, start, NONE, NONE, GRAVITY * share_of_weight, efforts, NULL);
    drive(world, efforts, NULL);
    run(world, (int)round(seconds * tick_rate));
    read_arm(world, found);
    tum_world_destroy(world);

    memcpy(expected, start, sizeof start);
    integrate(&model, expected, efforts, seconds);
    return fmax(largest_difference(found, expected) / largest_difference(start, expected),
                largest_difference(found + JOINTS, expected + JOINTS) /
                    largest_difference(start + JOINTS, expected + JOINTS));
}

static void it_falls_as_the_equations_say(void **state) {
    (void)state;
    uint64_t seed = 3;
    double worst = 0;
    for (int number = 0; number < 12; number++) worst = fmax(worst, error_in_motion(number, &seed, 240, 0));
    print_message("free fall is off by %.3f%%\n", 100 * worst);
    assert_true(worst < 0.005);
}

static void efforts_move_it_as_the_equations_say(void **state) {
    (void)state;
    uint64_t seed = 4;
    double worst = 0;
    for (int number = 0; number < 12; number++) worst = fmax(worst, error_in_motion(number, &seed, 960, 0.5));
    print_message("driven motion is off by %.3f%%\n", 100 * worst);
    assert_true(worst < 0.005);
}

static void the_holding_torques_hold_it(void **state) {
    (void)state;
    uint64_t seed = 5;
    for (int number = 0; number < 6; number++) {
        arm model = random_arm(&seed, number);
        tum_world *world = build(&model, (tum_joint_options){0}, 60);
        double placed[2 * JOINTS], found[2 * JOINTS], efforts[JOINTS];
        place_at_random(world, &model, &seed, 0, placed);
        inverse_dynamics(&model, placed, NONE, NONE, GRAVITY, efforts, NULL);
        drive(world, efforts, NULL);
        run(world, 20); // in which it would fall by about a radian
        read_arm(world, found);
        assert_near(largest_difference(found, placed), 0, 1e-3);
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(placing_is_forward_kinematics), cmocka_unit_test(servos_and_brakes_give_the_holding_torques),
        cmocka_unit_test(it_falls_as_the_equations_say), cmocka_unit_test(efforts_move_it_as_the_equations_say),
        cmocka_unit_test(the_holding_torques_hold_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
