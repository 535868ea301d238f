// Contacts between bodies that turn far in a tick: gears, drums and chain links.
#include "tests/core/world/scenery.h"

static const v3 NONE = {0, 0, 0};

enum { MOST_PARTS = 32 };

// Copies of a shape at `radius` from the z axis, each turned to face outwards, and any `other` at the centre. Takes
// over both shapes.
static tum_body_def circle_of(tum_shape *shape, uint32_t count, float radius, tum_shape *other) {
    tum_shape_part parts[MOST_PARTS];
    for (uint32_t i = 0; i < count; i++) {
        quat turn = tum_quat_from_rotation_vector((v3){0, 0, (float)(2 * M_PI * i / count)});
        parts[i] = (tum_shape_part){.shape = shape, .pose = {quat_rotate(turn, (v3){radius, 0, 0}), turn}};
    }
    if (other) parts[count++] = (tum_shape_part){.shape = other, .pose = {NONE, QUAT_IDENTITY}};
    tum_body_def def = shaped((tum_shape_def){.type = TUM_COMPOUND, .parts = parts, .part_count = count});
    tum_shape_release(shape);
    if (other) tum_shape_release(other);
    return def;
}

static void add_axle(tum_world *world, tum_id body, tum_joint_options options) {
    add_joint(world, (tum_joint_def){.type = TUM_HINGE,
                                     .a = body,
                                     .has_anchor = true,
                                     .anchor = state_of(world, body).position,
                                     .has_axis = true,
                                     .axis = {0, 0, 1},
                                     .options = options});
}

// ---- Gears

static const double MODULE = 0.0625; // m: the pitch diameter for each tooth

static double involute(double angle) { return tan(angle) - angle; }

// With involute teeth, a pressure angle of 20 degrees, and a backlash of a tenth of the pitch.
static tum_body_def gear(uint32_t teeth) {
    enum { LEVELS = 5 };
    static const double HEIGHTS[LEVELS] = {-1.25, -0.4, 0, 0.5, 1}; // above the pitch circle, in modules
    double pitch_radius = teeth * MODULE / 2;
    double pressure = M_PI / 9;
    dv3 points[4 * LEVELS];
    for (int i = 0; i < 4 * LEVELS; i++) {
        double radius = pitch_radius + HEIGHTS[i / 4] * MODULE;
        double roll = acos(fmin(pitch_radius * cos(pressure) / radius, 1));
        double half = (M_PI_2 - 0.15) / teeth + involute(pressure) - involute(roll);
        points[i] = (dv3){radius * cos(half), radius * sin(i & 1 ? half : -half), i & 2 ? 0.1 : -0.1};
    }
    tum_shape *tooth = shaped((tum_shape_def){.type = TUM_HULL, .points = points, .point_count = 4 * LEVELS}).shape;
    return circle_of(tooth, teeth, 0, ball(pitch_radius - 2 * MODULE).shape);
}

static void gears_keep_the_ratio_of_their_teeth(void **state) {
    (void)state;
    static const struct {
        uint32_t driven_teeth;
        float speed;
    } TRAINS[] = {{16, 20}, {16, 40}, {24, 30}, {16, 42.9f}, {16, 43.5f}, {16, 60}, {24, 75}};
    for (size_t i = 0; i < (SEEKING_RACES ? 1 : sizeof TRAINS / sizeof *TRAINS); i++) {
        uint32_t teeth = TRAINS[i].driven_teeth;
        dv3 axle = {(16 + teeth) * MODULE / 2, 0, 0};
        tum_world *world = earth();
        tum_id driver = add(world, weighing(gear(16), 100));
        tum_id driven =
            add(world, weighing(at(turned(gear(teeth), (v3){0, 0, (float)(M_PI / teeth)}), axle.x, 0, 0), 100));
        add_axle(world, driver,
                 (tum_joint_options){.has_motor = true, .motor_speed = TRAINS[i].speed, .motor_max_force = 3000});
        add_axle(world, driven, (tum_joint_options){0});

        // Neither turns by half a revolution in a tick, so their angles can be added up.
        double angles[2] = {0, 0};
        for (int tick = 0; tick < 120; tick++) {
            quat before[2] = {state_of(world, driver).rotation, state_of(world, driven).rotation};
            run(world, 1);
            for (int k = 0; k < 2; k++) {
                quat turn = quat_mul(state_of(world, k ? driven : driver).rotation, quat_conjugate(before[k]));
                angles[k] += 2 * atanf(turn.z / turn.w);
            }
            double teeth_slipped = (16 * angles[0] + teeth * angles[1]) / (2 * M_PI);
            assert_near(teeth_slipped, 0, 0.2);
            assert_near(distance(state_of(world, driven).position, axle), 0, 0.005);
        }
        assert_near(state_of(world, driver).angular_velocity.z, TRAINS[i].speed, 0.05 * TRAINS[i].speed);
        tum_world_destroy(world);
    }
}

// ---- Drums

enum { STAVES = 24 };

// 1 m from its axis to the inside of each stave, which is 5 cm thick.
static tum_body_def drum(void) { return circle_of(box(0.05, 2.1 * tan(M_PI / STAVES), 4).shape, STAVES, 1.025f, NULL); }

// How far a point is from the drum's axis, towards the stave that it is nearest to.
static double reach_in_drum(const tum_world *world, tum_id drum_id, dv3 point) {
    tum_body_state frame = state_of(world, drum_id);
    v3 local = quat_unrotate(frame.rotation, dv3_relative(point, frame.position));
    double off_stave = remainder(atan2f(local.y, local.x), 2 * M_PI / STAVES);
    return hypotf(local.x, local.y) * cos(off_stave);
}

// Near a crease, the nearest point of the next stave is hidden behind the one that the ball is on.
static void a_ball_that_starts_near_a_crease_meets_the_next_stave(void **state) {
    (void)state;
    const double radius = 0.03;
    double crease = (1 - radius) * tan(M_PI / STAVES);
    for (int mm = 0; mm < 30; mm++) {
        tum_world *world = earth();
        tum_id outer = add(world, weighing(drum(), 1000));
        add_axle(world, outer, (tum_joint_options){0});
        dv3 start = {crease - mm / 1000.0, radius - 1 - 3e-4, 0};
        tum_id inner = add(world, moving(at(ball(radius), start.x, start.y, 0), (v3){8, 0, 0}, NONE));
        run(world, 1);
        assert_true(reach_in_drum(world, outer, state_of(world, inner).position) + radius - 1 < radius / 2);
        tum_world_destroy(world);
    }
}

static void a_ball_that_goes_round_a_drum_stays_out_of_its_wall(void **state) {
    (void)state;
    static const struct { float spin, speed; } RUNS[] = {{0, 30}, {20, 20}, {40, 40}, {-10, 15}};
    enum { FREE, MOTOR, KINEMATIC, KINDS };
    for (size_t i = 0; i < sizeof RUNS / sizeof *RUNS * KINDS * 2; i++) {
        float spin = RUNS[i / 2 / KINDS].spin;
        float radius = i % 2 ? 0.03f : 0.1f;
        size_t kind = i / 2 % KINDS;
        tum_world *world = kind == FREE ? space() : earth();
        tum_body_def def = moving(drum(), NONE, (v3){0, 0, spin});
        tum_id outer = add(world, kind == KINEMATIC ? kinematic(def) : def);
        if (kind == MOTOR)
            add_axle(world, outer,
                     (tum_joint_options){.has_motor = true, .motor_speed = spin, .motor_max_force = 1e6f});
        tum_id inner =
            add(world, moving(at(ball(radius), 0, radius - 1, 0), (v3){RUNS[i / 2 / KINDS].speed, 0, 0}, NONE));

        enum { TICKS = 60 };
        double mean_depth = 0;
        for (int tick = 0; tick < TICKS; tick++) {
            run(world, 1);
            double depth = reach_in_drum(world, outer, state_of(world, inner).position) + radius - 1;
            assert_true(depth < radius);
            mean_depth += fmax(depth, 0) / TICKS;
        }
        assert_near(mean_depth / radius, 0, 0.15);
        tum_world_destroy(world);
    }
}

// ---- Links

static void linked_rings_survive_a_jerk(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < (SEEKING_RACES ? 1 : 8); i++) {
        tum_world *world = space();
        tum_id ids[2];
        for (int k = 0; k < 2; k++) {
            tum_body_def def = circle_of(box(0.12, 0.3, 0.12).shape, 12, 0.45f, NULL);
            v3 velocity = v3_add((v3){60, 0, 0}, random_vector(&seed, 20));
            if (k) def = moving(at(turned(def, (v3){(float)M_PI_2, 0, 0}), 0.5, 0, 0), velocity, NONE);
            ids[k] = add(world, def);
        }
        run(world, 60);
        assert_true(distance(state_of(world, ids[0]).position, state_of(world, ids[1]).position) < 0.9);
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gears_keep_the_ratio_of_their_teeth),
        cmocka_unit_test(a_ball_that_starts_near_a_crease_meets_the_next_stave),
        cmocka_unit_test(a_ball_that_goes_round_a_drum_stays_out_of_its_wall),
        cmocka_unit_test(linked_rings_survive_a_jerk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
