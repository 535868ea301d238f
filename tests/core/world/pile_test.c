// A body behaves in a great pile as it does in a small one.
#include <stdlib.h>

#include "tests/core/world/trials.h"

// Runs the world, and gives the greatest movement of any body: in any direction, or downwards.
static double greatest_movement(tum_world *world, double seconds, bool only_down) {
    uint32_t count = tum_world_statistics(world).bodies;
    dv3 *starts = calloc(count, sizeof *starts);
    assert_non_null(starts);
    for (uint32_t i = 0; i < count; i++) starts[i] = state_of(world, i + 1).position;
    run_for(world, seconds);
    double greatest = 0;
    for (uint32_t i = 0; i < count; i++) {
        dv3 end = state_of(world, i + 1).position;
        greatest = worse(greatest, only_down ? starts[i].y - end.y : distance(starts[i], end));
    }
    free(starts);
    return greatest;
}

// A triangle of cubes, each laid within 0.2% of a plane.
static void a_wall_stands(void **state) {
    (void)state;
    const struct {
        int base;
        double size, seconds;
    } trials[] = {{10, 0.1, 10}, {20, 0.3, 10}, {30, 3, 10}, {46, 1, 12}};
    for (size_t i = 0; i < (IS_SANITIZED ? 1 : TUM_COUNT_OF(trials)); i++) {
        uint64_t seed = i;
        int base = trials[i].base;
        double size = trials[i].size;
        tum_world *world = restless_earth();
        add_ground(world, 0.6f);
        for (int row = 0; row < base; row++) {
            for (int k = 0; k < base - row; k++) {
                double z = size * random_between(&seed, -0.002f, 0.002f);
                add(world, at(box(size, size, size), size * ((row - base) / 2.0 + k), size * (row + 0.5), z));
            }
        }
        double moved = greatest_movement(world, trials[i].seconds, false);
        expect_at_most(moved / (base * size), 0.005, "of its height moved; %d cubes of %g m high", base, size);
        tum_world_destroy(world);
    }
}

// Square layers of crates. Every other one is a crate narrower, and set in by half of one.
static void add_bonded_block(tum_world *world, int side, int layers, double size, double density) {
    for (int y = 0; y < layers; y++) {
        int count = side - y % 2;
        for (int z = 0; z < count; z++) {
            for (int x = 0; x < count; x++) {
                tum_body_def crate = with_density(box(size, size, size), density);
                crate.position = dv3_scale((dv3){1.002 * x - count / 2.0, y + 0.5, 1.002 * z - count / 2.0}, size);
                add(world, crate);
            }
        }
    }
}

static void a_block_sags_no_more_for_being_wide(void **state) {
    (void)state;
    const struct {
        int side, layers;
        double size;
    } trials[] = {{2, 20, 1}, {5, 20, 1}, {6, 12, 0.25}, {4, 30, 2}, {9, 20, 1}};
    for (size_t i = 0; i < (IS_SANITIZED ? 1 : TUM_COUNT_OF(trials)); i++) {
        tum_world *world = restless_earth();
        add_ground(world, 0.6f);
        add_bonded_block(world, trials[i].side, trials[i].layers, trials[i].size, 1000);
        double sag = greatest_movement(world, 3, true) / (trials[i].layers * trials[i].size);
        expect_at_most(sag, 0.0015, "of its height sagged; %d wide, %d high, of %g m", trials[i].side, trials[i].layers,
                       trials[i].size);
        tum_world_destroy(world);
    }
}

static void a_heavy_cube_sinks_no_more_in_a_crowd(void **state) {
    (void)state;
    const struct {
        int side;
        double size, ratio;
    } trials[] = {{3, 1, 390}, {4, 0.2, 10000}, {12, 1, 390}, {14, 0.2, 1000}, {16, 2.5, 10000}, {26, 1, 390}};
    for (size_t i = 0; i < (IS_SANITIZED ? 2 : TUM_COUNT_OF(trials)); i++) {
        double size = trials[i].size;
        double corner = size * (1 - trials[i].side / 2.0);
        tum_world *world = restless_earth();
        add_ground(world, 0.6f);
        add_bonded_block(world, trials[i].side, 2, size, 20);
        tum_id heavy =
            add(world, with_density(at(box(size, size, size), corner, 2.5 * size, corner), 20 * trials[i].ratio));
        run_for(world, 3);
        expect_at_most(fabs(2.5 - state_of(world, heavy).position.y / size), 0.025,
                       "sides sunk; %d wide, of %g m, ratio %g", trials[i].side, size, trials[i].ratio);
        tum_world_destroy(world);
    }
}

// How many of the first `count` bodies have another's centre within `reach` of their own.
static int count_crowded(const tum_world *world, int count, double reach) {
    dv3 *centers = calloc(count, sizeof *centers);
    assert_non_null(centers);
    for (int i = 0; i < count; i++) centers[i] = state_of(world, i + 1).position;
    int crowded = 0;
    for (int i = 0; i < count; i++) {
        int near = 0;
        for (int k = 0; k < count; k++) near += !(distance(centers[i], centers[k]) > reach);
        crowded += near > 1;
    }
    free(centers);
    return crowded;
}

static void marbles_in_a_jar_stay_apart(void **state) {
    (void)state;
    const struct {
        int side, layers;
        double radius;
    } trials[] = {{3, 10, 0.008}, {8, 20, 0.005}, {5, 30, 0.02}};
    for (size_t i = 0; i < (IS_SANITIZED ? 1 : TUM_COUNT_OF(trials)); i++) {
        uint64_t seed = i;
        int side = trials[i].side;
        int count = side * side * trials[i].layers;
        double radius = trials[i].radius;
        double pitch = 2.2 * radius;
        tum_world *world = restless_earth();
        for (int k = 0; k < count; k++) {
            int cell[3] = {k % side, k / (side * side), k / side % side};
            dv3 place = {cell[0] - (side - 1) / 2.0, cell[1] + 0.6, cell[2] - (side - 1) / 2.0};
            tum_body_def marble = ball(radius);
            marble.position = dv3_scale(dv3_offset(place, random_vector(&seed, 0.04f)), pitch);
            add(world, marble);
        }
        add_ground(world, 0.6f);
        for (int sign = -1; sign <= 1; sign += 2) {
            double middle = sign * (0.5 + (side / 2.0 + 0.1) * pitch);
            add(world, fixed(at(box(1, 2, 3), middle, 1, 0)));
            add(world, fixed(at(box(3, 2, 1), 0, 1, middle)));
        }
        run_for(world, 3);
        expect_at_most((double)count_crowded(world, count, 0.95 * 2 * radius) / count, 0.01,
                       "of them sunk by 5%% of a diameter; %d of %g m", count, radius);
        tum_world_destroy(world);
    }
}

enum { PAVEMENT_SIDE = 7 };

// Two layers of crates, with `body` on one corner. At the far corner, two crates may have a joint that bears no load.
static tum_world *pavement(tum_body_def body, bool has_joint, tum_id *id) {
    tum_world *world = restless_earth();
    add_bonded_block(world, PAVEMENT_SIDE, 2, 1, 200);
    tum_id last = tum_world_statistics(world).bodies;
    dv3 between = dv3_lerp(state_of(world, last).position, state_of(world, last - 1).position, 0.5);
    if (has_joint) add_ball_joint(world, last, last - 1, between);
    add_ground(world, 0.6f);
    body.position = dv3_add(body.position, (dv3){1 - PAVEMENT_SIDE / 2.0, 2.25, 1 - PAVEMENT_SIDE / 2.0});
    *id = add(world, body);
    return world;
}

static tum_body_def visitor(int kind) {
    tum_body_def bouncy = at(ball(0.25), 0, 1, 0);
    bouncy.restitution = 0.5f;
    return ONE_OF(kind, at(box(0.5, 0.5, 0.5), 0, -0.15, 0), with_density(box(0.5, 0.5, 0.5), 200000),
                  with_density(at(box(0.5, 0.5, 0.5), 0, 1, 0), 7800), bouncy,
                  moving(box(0.5, 0.5, 0.5), (v3){1.5f, 0, 0}, (v3){0, 2, 0}));
}

static void a_far_joint_changes_nothing(void **state) {
    (void)state;
    const char *const kinds[] = {"made overlapping", "heavy", "dropped", "bouncing", "sliding"};
    for (int kind = 0; kind < (int)TUM_COUNT_OF(kinds); kind++) {
        tum_id id;
        tum_world *plain = pavement(visitor(kind), false, &id);
        tum_world *jointed = pavement(visitor(kind), true, &id);
        double apart = 0;
        for (int tick = 0; tick < (IS_SANITIZED ? 30 : 90); tick++) {
            run(plain, 1);
            run(jointed, 1);
            apart = worse(apart, distance(state_of(plain, id).position, state_of(jointed, id).position));
        }
        expect_at_most(apart / 0.5, 0.01, "of its size between its two paths; %s", kinds[kind]);
        tum_world_destroy(plain);
        tum_world_destroy(jointed);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        trial_test(a_wall_stands),
        trial_test(a_block_sags_no_more_for_being_wide),
        trial_test(a_heavy_cube_sinks_no_more_in_a_crowd),
        trial_test(marbles_in_a_jar_stay_apart),
        trial_test(a_far_joint_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
