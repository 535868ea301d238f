// Seeded random vehicles, of any size, mass and layout, on bumpy ground among loose bodies.
//
// SEEDS=FIRST,COUNT runs other seeds, and TRACE=1 prints the figures.
#include <inttypes.h>

#include "tests/core/world/bumps.h"
#include "tests/core/world/cars.h"
#include "tests/core/world/trials.h"

enum { MOST_VEHICLES = 12, USUAL_SEEDS = IS_SANITIZED ? 4 : 40 };

typedef struct {
    uint64_t seed;
    tum_world *world;
    double size;           // m: 1 for a car
    tum_id vehicles, last; // the ids from 1 are vehicles, and then other dynamic bodies up to `last`
    double spring_energy;  // J: the most that all the springs can give from how they start
} scene;

static float between(scene *s, double low, double high) { return random_between(&s->seed, (float)low, (float)high); }
static float log_between(scene *s, double low, double high) { return expf(between(s, log(low), log(high))); }

// Three wheels, or two to four axles. Returns the energy of its springs when they hang, which is how it starts.
static double draw_wheels(scene *s, tum_vehicle_def *vehicle, double mass) {
    float size = (float)s->size;
    uint32_t axles = 1 + random_below(&s->seed, 4);
    float radius = between(s, 0.25, 0.5) * size;
    tum_wheel_def wheel = tum_default_wheel(v3_splat(0), radius);
    wheel.hertz *= log_between(s, 0.8, 2.5);
    wheel.damping_ratio = log_between(s, 0.3, 2);
    wheel.travel = radius * between(s, 0.2, 0.9);
    wheel.width = radius * between(s, 0.2, 1.2);
    wheel.friction = log_between(s, 0.5, 2);
    *vehicle = tum_default_vehicle();
    vehicle->max_speed = 6 * sqrtf(size);
    vehicle->stability = between(s, 0, 1);
    vehicle->wheel_count = axles == 1 ? 3 : 2 * axles;
    for (uint32_t i = 0; i < vehicle->wheel_count; i++) {
        uint32_t axle = i / 2;
        float x = axles == 1 && axle ? 0 : (i % 2 ? 0.9f : -0.9f);
        float z = axles == 1 ? (axle ? 1.6f : -0.8f) : 2.8f * (float)axle / (float)(axles - 1) - 1.4f;
        wheel.position = (v3){x * size, radius - 0.55f * size, z * size};
        wheel.steer = axle ? 0 : 0.5f;
        wheel.drive = random_below(&s->seed, 3);
        wheel.handbrake = axle;
        vehicle->wheels[i] = wheel;
    }
    return mass * GRAVITY * wheel.travel;
}

static tum_body_def in_cell(const scene *s, tum_body_def def, uint32_t cell, double height) {
    uint32_t row = cell / 4;
    return at(def, (cell % 4 - 1.5) * 7 * s->size, height * s->size, (row - 1.0) * 7 * s->size);
}

// Vehicles are thrown, some on their sides, each over a plank or a slab.
static scene make_scene(uint64_t seed) {
    scene s = {.seed = seed, .world = earth()};
    s.size = log_between(&s, 0.2, 5);
    CONFIGURE(s.world, tick_rate, round(log_between(&s, 30, 150) / sqrt(fmin(s.size, 1))));
    s.vehicles = 1 + random_below(&s.seed, MOST_VEHICLES);
    double mass = CAR_MASS * pow(s.size, 3) * log_between(&s, 0.01, 100);
    for (uint32_t i = 0; i < s.vehicles; i++) {
        tum_vehicle_def wheels;
        tum_body_def def = weighing(car(&wheels, s.size), mass * log_between(&s, 0.5, 2));
        s.spring_energy += draw_wheels(&s, &wheels, def.mass);
        float tumble = random_below(&s.seed, 4) ? 0.2f : 2;
        def = turned(in_cell(&s, def, i, between(&s, 2.8, 4)),
                     v3_mul(random_vector(&s.seed, 1), (v3){tumble, 2, tumble}));
        add(s.world, moving(def, random_vector(&s.seed, 3 * sqrtf((float)s.size)), v3_splat(0)));
    }
    for (uint32_t i = 0; i < s.vehicles; i++) {
        double length = between(&s, 1, 5) * s.size;
        tum_body_def slab = box(between(&s, 1, 5) * s.size, between(&s, 0.1, 0.2) * s.size, length);
        s.last = add(s.world, in_cell(&s, weighing(slab, mass * log_between(&s, 0.02, 2)), i, 0.11));
    }
    static bumps ground;
    add_bumps(s.world, &s.seed, 4 * s.size, 0.3 * s.size, &ground);
    return s;
}

// Springs store what they are given and no more, so the bodies' own energy never passes what it was at first.
static void try_dropping(uint64_t seed) {
    scene s = make_scene(seed);
    for (tum_id id = 1; id <= s.vehicles; id++) drive(s.world, id, (tum_controls){.brake = 1});
    double start = energy_of(s.world, 1, s.last);
    double lowest = start;
    double gain = 0;
    double depth = 0;
    int ticks = ticks_in(s.world, 20 * sqrt(s.size));
    for (int tick = 0; tick < ticks && tum_world_statistics(s.world).awake; tick++) {
        run(s.world, 1);
        double energy = energy_of(s.world, 1, s.last);
        lowest = fmin(lowest, energy);
        gain = worse(gain, (energy - lowest - s.spring_energy) / start);
        for (tum_id id = 1; id <= s.last; id++) depth = worse(depth, -state_of(s.world, id).position.y / s.size);
    }
    expect_at_most(gain, 0.02, "seed %" PRIu64 ": energy gained", seed);
    expect_at_most(depth, 0.3, "seed %" PRIu64 ": depth", seed);
    expect_at_most(tum_world_statistics(s.world).awake, 0, "seed %" PRIu64 ": bodies awake", seed);
    tum_world_destroy(s.world);
}

static void braked_vehicles_gain_no_energy_and_come_to_rest(void **state) {
    (void)state;
    for_each_seed(try_dropping, USUAL_SEEDS);
}

static tum_controls random_controls(scene *s) {
    return (tum_controls){.throttle = between(s, -0.5, 1),
                          .steer = between(s, -1, 1),
                          .brake = random_below(&s->seed, 4) ? 0 : between(s, 0, 1),
                          .handbrake = random_below(&s->seed, 6) == 0};
}

// The copy has other threads and another instruction set, and goes through a save now and then.
static void try_driving(uint64_t seed) {
    scene s = make_scene(seed);
    tum_world_config varied = tum_default_world_config();
    varied.pool = tum_pool_create(2);
    varied.simd = TUM_SIMD_BASELINE;
    tum_world *copy = make_scene(seed).world;
    double fastest = 0;
    for (int round = 0; round < 10; round++) {
        if (round % 3 == 0) copy = reloaded(copy, &varied);
        for (tum_id id = 1; id <= s.vehicles; id++) {
            tum_controls controls = random_controls(&s);
            drive(s.world, id, controls);
            drive(copy, id, controls);
        }
        int ticks = ticks_in(s.world, 0.6 * sqrt(s.size));
        run_validated(s.world, ticks);
        run(copy, ticks);
        assert_true(tum_world_hash(s.world) == tum_world_hash(copy));
        for (tum_id id = 1; id <= s.last; id++) fastest = worse(fastest, v3_length(state_of(s.world, id).velocity));
    }
    // A fall from the start gives 1.7 times max_speed, and a wheel's top goes at twice its hub's speed.
    expect_at_most(fastest / (6 * sqrt(s.size)), 3, "seed %" PRIu64 ": speed over max_speed", seed);
    tum_world_destroy(s.world);
    tum_world_destroy(copy);
    tum_pool_destroy(varied.pool);
}

static void driven_vehicles_fling_nothing_and_replay_exactly(void **state) {
    (void)state;
    for_each_seed(try_driving, USUAL_SEEDS / 2);
}

// Enough of them for the step to be shared between threads.
static void a_crowd_moves_alike_on_any_threads(void **state) {
    (void)state;
    uint64_t hashes[2];
    for (int threads = 0; threads < 2; threads++) {
        tum_world_config config = tum_default_world_config();
        config.pool = threads ? tum_pool_create(3) : NULL;
        scene s = {.world = tum_world_create(&config)};
        tum_vehicle_def wheels = car_wheels(1);
        add_ground(s.world, 1);
        add(s.world, weighing(at(box(30, 0.2, 30), 0, 0.1, 0), 20000));
        for (int x = -4; x < 4; x++)
            for (int z = -4; z < 4; z++)
                drive(s.world, add(s.world, at(car(&wheels, 1), 3 * x, 0.8, 5 * z)), random_controls(&s));
        run(s.world, 60);
        hashes[threads] = tum_world_hash(s.world);
        tum_world_destroy(s.world);
        if (config.pool) tum_pool_destroy(config.pool);
    }
    assert_true(hashes[0] == hashes[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        trial_test(braked_vehicles_gain_no_energy_and_come_to_rest),
        trial_test(driven_vehicles_fling_nothing_and_replay_exactly),
        cmocka_unit_test(a_crowd_moves_alike_on_any_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
