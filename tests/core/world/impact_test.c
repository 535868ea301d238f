// Impacts leave when they land, pass along touching bodies, and bounce only by their restitution.
#include "tests/core/world/actuators.h"
#include "tests/core/world/trials.h"

#define STILL ((v3){0, 0, 0})

static void a_cradle_passes_a_blow_to_its_last_ball(void **state) {
    (void)state;
    const struct {
        double radius, speed, rate;
        int count;
    } trials[] = {{0.03, 2, 60, 4}, {0.01, 0.5, 60, 6}, {0.5, 12, 60, 3}, {0.1, 1, 240, 9}, {0.05, 5, 30, 5}};
    for (size_t i = 0; i < 2 * TUM_COUNT_OF(trials); i++) {
        double radius = trials[i / 2].radius;
        double speed = trials[i / 2].speed;
        int count = trials[i / 2].count;
        double gap = i % 2 ? radius / 30 : 0;
        tum_world *world = at_rate(space(), trials[i / 2].rate);
        add(world, moving(elastic(at(ball(radius), -10.3 * radius, 0, 0)), (v3){(float)speed, 0, 0}, STILL));
        for (int k = 0; k < count; k++) add(world, elastic(at(ball(radius), k * (2 * radius + gap), 0, 0)));
        run_for(world, 1 + 10 * radius / speed);
        double error = 0;
        for (int k = 0; k <= count; k++)
            error = worse(error, fabs(state_of(world, k + 1).velocity.x / speed - (k == count)));
        expect_at_most(error, 0.05, "of the speed off; %d balls of %g m, %g m apart, at %g m/s", count, radius, gap,
                       speed);
        tum_world_destroy(world);
    }
}

// The ball's centre has 3 m to cross, so it bounces 10 times in 30 s for each m/s.
static void a_rally_keeps_time(void **state) {
    (void)state;
    const struct {
        double speed, rate;
    } trials[] = {{17, 60},  {5, 30},  {41, 60}, {29, 30},
                  {70, 144}, {30, 60}, {15, 30}}; // these land just as a tick ends
    for (size_t i = 0; i < TUM_COUNT_OF(trials); i++) {
        tum_world *world = at_rate(space(), trials[i].rate);
        tum_id id = add(world, moving(elastic(ball(0.1)), (v3){(float)trials[i].speed, 0, 0}, STILL));
        for (int side = -1; side <= 1; side += 2)
            add(world, with_friction(fixed(at(box(1, 9, 9), 2.1 * side, 0, 0)), 0));
        int bounces = 0;
        for (int tick = 0; tick < ticks_in(world, 30); tick++) {
            run(world, 1);
            bounces += (state_of(world, id).velocity.x < 0) != bounces % 2;
        }
        expect_at_most(fabs(bounces - 10 * trials[i].speed), 1, "bounces off; %g m/s at %g Hz", trials[i].speed,
                       trials[i].rate);
        tum_world_destroy(world);
    }
}

// Of two smooth balls of unit mass, about the origin.
static dv3 orbital_momentum(const tum_world *world) {
    dv3 sum = {0, 0, 0};
    for (tum_id id = 1; id <= 2; id++) {
        tum_body_state now = state_of(world, id);
        sum = dv3_add(sum, dv3_cross(now.position, dv3_from(now.velocity)));
    }
    return sum;
}

static void a_glancing_blow_keeps_angular_momentum(void **state) {
    (void)state;
    const struct {
        double radius, speed, offset;
    } trials[] = {{0.25, 20, 0.3}, {0.25, 55, 0.1}, {0.03, 6, 0.05}, {2, 40, 3}};
    for (size_t i = 0; i < TUM_COUNT_OF(trials); i++) {
        double radius = trials[i].radius;
        double speed = trials[i].speed;
        double error = 0;
        for (int eighth = 0; eighth < 8; eighth++) { // of a tick, by which they meet later
            tum_world *world = space();
            double start = -8 * radius - speed / 60 * eighth / 8;
            add(world, moving(elastic(at(ball(radius), start, trials[i].offset, 0)), (v3){(float)speed, 0, 0}, STILL));
            tum_id struck = add(world, elastic(ball(radius)));
            dv3 before = orbital_momentum(world);
            run_for(world, 0.2 + 8 * radius / speed);
            assert_true(v3_length(state_of(world, struck).velocity) > speed / 20);
            error = worse(error, distance(orbital_momentum(world), before) / dv3_length(before));
            tum_world_destroy(world);
        }
        expect_at_most(error, 0.02, "of the angular momentum off; %g m at %g m/s", radius, speed);
    }
}

static void drop_on_a_lighter_crate(double side, double ratio, double fall) {
    tum_world *world = earth();
    add_ground(world, 0.6f);
    add(world, with_density(at(box(side, side, side), 0, side / 2, 0), 10));
    tum_id upper = add(world, with_density(at(box(side, side, side), 0, (1.5 + fall) * side, 0), 10 * ratio));
    bool has_landed = false;
    double above_rest = 0;
    double rebound = 0;
    for (int tick = 0; tick < ticks_in(world, 2 + sqrt(2 * fall * side / GRAVITY)); tick++) {
        run(world, 1);
        above_rest = state_of(world, upper).position.y / side - 1.5;
        has_landed |= above_rest < 0.02;
        if (has_landed) rebound = worse(rebound, above_rest);
    }
    expect_at_most(rebound, 0.03, "sides of rebound; %g m, ratio %g, from %g sides", side, ratio, fall);
    expect_at_most(fabs(above_rest), 0.02, "sides off at rest; %g m, ratio %g, from %g sides", side, ratio, fall);
    tum_world_destroy(world);
}

static void a_crate_dropped_on_a_lighter_one_stays_down(void **state) {
    (void)state;
    const double sides[] = {1, 0.15, 4};
    const double ratios[] = {1, 10, 100, 1000, 10000};
    const double falls[] = {0.25, 2.9, 3, 3.07};
    for (size_t side = 0; side < TUM_COUNT_OF(sides); side++)
        for (size_t ratio = 0; ratio < TUM_COUNT_OF(ratios); ratio++)
            for (size_t fall = 0; fall < TUM_COUNT_OF(falls); fall++)
                drop_on_a_lighter_crate(sides[side], ratios[ratio], falls[fall]);
}

// 27 smooth balls in a closed box, 4 pitches wide.
static void an_elastic_gas_keeps_its_energy(void **state) {
    (void)state;
    const struct {
        double pitch, radius, speed;
    } trials[] = {{1, 0.25, 5}, {1, 0.4, 5}, {1, 0.1, 15}, {0.1, 0.025, 1.5}, {8, 2, 20}};
    for (size_t i = 0; i < TUM_COUNT_OF(trials); i++) {
        uint64_t seed = i;
        double pitch = trials[i].pitch;
        tum_world *world = space();
        for (int k = 0; k < 27; k++) {
            int cell[3] = {k % 3 - 1, k / 3 % 3 - 1, k / 9 - 1};
            tum_body_def def = elastic(at(ball(trials[i].radius), pitch * cell[0], pitch * cell[1], pitch * cell[2]));
            add(world, moving(def, random_vector(&seed, (float)trials[i].speed), STILL));
        }
        for (int wall = 0; wall < 6; wall++) {
            dv3 axis = {wall % 3 == 0, wall % 3 == 1, wall % 3 == 2};
            dv3 size = dv3_scale(dv3_add_scaled((dv3){6, 6, 6}, axis, -5), pitch);
            tum_body_def def = with_friction(fixed(box(size.x, size.y, size.z)), 0);
            def.position = dv3_scale(axis, (wall < 3 ? -2.5 : 2.5) * pitch);
            add(world, def);
        }
        double first = 0;
        double error = 0;
        for (int second = 0; second <= (IS_SANITIZED ? 5 : 60); second++) {
            double energy = 0;
            for (tum_id id = 1; id <= 27; id++) energy += kinetic_energy(world, id);
            if (second == 0) first = energy;
            error = worse(error, fabs(energy / first - 1));
            run(world, 60);
        }
        expect_at_most(error, 0.03, "of the energy off; balls of %g m, %g m apart", trials[i].radius, pitch);
        tum_world_destroy(world);
    }
}

// Each time that a block rocks from one edge to the other, it keeps (1 - 3/2 sin^2 a)^2 of its kinetic energy, where a
// is the lean at which it would topple (Housner, 1963).
static double lean_after_impacts(double toppling, double lean, int impacts) {
    double kept = pow(1 - 1.5 * pow(sin(toppling), 2), 2);
    for (int i = 0; i < impacts; i++)
        lean = toppling - acos(cos(toppling) + kept * (cos(toppling - lean) - cos(toppling)));
    return lean;
}

static void a_block_rocks_as_housner_says(void **state) {
    (void)state;
    const dv3 sizes[] = {
        {0.2, 0.8, 0.5},      {0.06, 0.3, 0.15},    {0.5, 3, 1},         {0.45, 1.5, 1},
        {0.252, 0.9351, 0.5}, {0.117, 0.4851, 0.5}, {0.102, 0.5231, 0.5}}; // these land in a last substep
    for (size_t i = 0; i < TUM_COUNT_OF(sizes); i++) {
        dv3 size = sizes[i];
        double toppling = atan(size.x / size.y);
        tum_world *world = restless_earth();
        add_ground(world, 1);
        tum_body_def block =
            turned(with_friction(box(size.x, size.y, size.z), 1), (v3){0, 0, (float)(-0.8 * toppling)});
        block.position = dv3_rotate(block.rotation, (dv3){-size.x / 2, size.y / 2, 0});
        tum_id id = add(world, block);
        int impacts = 0;
        double third_peak = 0;
        for (int tick = 0; tick < ticks_in(world, 10 * sqrt(size.y)) && impacts <= 3; tick++) {
            run(world, 1);
            double lean = asin(dv3_rotate(state_of(world, id).rotation, (dv3){0, 1, 0}).x);
            impacts += (lean < 0) != impacts % 2;
            if (impacts == 3) third_peak = worse(third_peak, fabs(lean));
        }
        double want = lean_after_impacts(toppling, 0.8 * toppling, 3);
        expect_at_most(fabs(third_peak / want - 1), 0.15, "of the third peak off; %g by %g m", size.x, size.y);
        tum_world_destroy(world);
    }
}

// A motor that is strong enough keeps the bat's speed, so the ball leaves as it would a wall that moves. A weak one
// does nothing in an impact, and the ball meets only the bat's own mass at that point.
static void a_motor_swings_a_bat_through_a_ball(void **state) {
    (void)state;
    const float strengths[] = {TUM_MAX_FORCE, 1e6f, 0.01f};
    const float restitutions[] = {0.3f, 0.8f, 1};
    const double spin = 5, bat_kg = 5, ball_kg = 1;
    for (int i = 0; i < 18; i++) {
        float strength = strengths[i % 3];
        tum_world *world = at_rate(space(), i < 9 ? 60 : 240);
        tum_id bat = add(world, moving(weighing(with_friction(box(4, 0.4, 0.2), 0), bat_kg), STILL, (v3){0, spin, 0}));
        tum_joint_def hinge = joint_at(TUM_HINGE, bat, 0, (dv3){0, 0, 0}, (v3){0, 1, 0});
        hinge.options = (tum_joint_options){.has_motor = true, .motor_speed = spin, .motor_max_force = strength};
        add_joint(world, hinge);
        tum_body_def def = weighing(at(ball(0.1), 1.5, 0, -0.6), ball_kg);
        def.restitution = restitutions[i / 3 % 3];
        tum_id id = add(world, def);
        run_for(world, 0.1);

        double arm = sqrt(1.5 * 1.5 + 0.6 * 0.6 - 0.2 * 0.2); // along the bat, to where they touch
        double kg_at_arm = bat_kg * (4 * 4 + 0.2 * 0.2) / 12 / (arm * arm);
        double want = (1 + def.restitution) * spin * arm * (strength < 1 ? kg_at_arm / (kg_at_arm + ball_kg) : 1);
        expect_at_most(fabs(v3_length(state_of(world, id).velocity) / want - 1), 0.02,
                       "of the speed off; %g N m, restitution %g", strength, def.restitution);
        tum_world_destroy(world);
    }
}

// The stop is far lighter than the ball, and so takes little of its speed. A brake or a servo of limited strength then
// takes its force times the time, unless that is enough to stop the ball at once, which then bounces off it.
static void a_heavy_ball_overruns_a_weak_brake(void **state) {
    (void)state;
    const float forces[] = {2e3f, 2e4f, 1e5f, 1e8f};
    for (int i = 0; i < 16; i++) {
        float force = forces[i % 4];
        tum_world *world = space();
        tum_id stop = add(world, weighing(box(1, 1, 1), 0.5));
        tum_joint_def rail = joint_at(TUM_SLIDER, stop, 0, (dv3){0, 0, 0}, (v3){1, 0, 0});
        rail.options =
            i < 8 ? (tum_joint_options){.has_motor = true, .motor_max_force = force} : capped(servo(1e10, 1e8), force);
        add_joint(world, rail);
        tum_body_def def = moving(weighing(at(ball(0.5), 1.4, 0, 0), 1000), (v3){-8, 0, 0}, STILL);
        def.restitution = i & 4 ? 0.5f : 0;
        tum_id id = add(world, def);
        run_for(world, 0.1); // it strikes half way through that

        // The contact's spring bears the brake's force, and needs a tick or two to stiffen for so light a stop.
        double braked = force / 1000 * 0.05;
        double want = force < 1e6f ? braked - 8 : 8 * def.restitution;
        double allowed = force < 1e6f ? 0.1 + 0.35 * braked : 0.01;
        expect_at_most(fabs(state_of(world, id).velocity.x - want), allowed, "m/s off; %g N, trial %d", force, i);
        run_for(world, 1);
        double sunk = 1 - (state_of(world, id).position.x - state_of(world, stop).position.x);
        expect_at_most(sunk, 0.05, "m into the stop; %g N, trial %d", force, i);
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        trial_test(a_cradle_passes_a_blow_to_its_last_ball), trial_test(a_rally_keeps_time),
        trial_test(a_glancing_blow_keeps_angular_momentum),  trial_test(a_crate_dropped_on_a_lighter_one_stays_down),
        trial_test(an_elastic_gas_keeps_its_energy),         trial_test(a_block_rocks_as_housner_says),
        trial_test(a_motor_swings_a_bat_through_a_ball),     trial_test(a_heavy_ball_overruns_a_weak_brake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
