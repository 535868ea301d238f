#include "tests/core/world/trials.h"

#include <stdio.h>
#include <stdlib.h>

static int figures_past_limits;

void expect_at_most(double figure, double limit, const char *format, ...) {
    bool holds = figure <= limit;
    figures_past_limits += !holds;
    if (holds && !getenv("TRACE")) return;
    printf("%s %.4g, limit %.4g: ", holds ? "ok  " : "FAIL", figure, limit);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    fflush(stdout);
}

int fail_if_past_a_limit(void **state) {
    (void)state;
    int count = figures_past_limits;
    figures_past_limits = 0;
    return count ? -1 : 0;
}

tum_world *at_rate(tum_world *world, double rate) {
    CONFIGURE(world, tick_rate, rate);
    return world;
}

int ticks_in(const tum_world *world, double seconds) {
    return (int)ceil(seconds * tum_world_settings(world)->tick_rate);
}

double time_to_sleep(tum_world *world, double seconds) {
    for (int tick = 1; tick <= ticks_in(world, seconds); tick++) {
        run(world, 1);
        if (!tum_world_statistics(world).awake) return tick / tum_world_settings(world)->tick_rate;
    }
    return INFINITY;
}

tum_body_def disc(double radius, double height) {
    return shaped((tum_shape_def){.type = TUM_CYLINDER, .radius = radius, .height = height});
}

tum_body_def with_friction(tum_body_def def, double friction) {
    def.friction = (float)friction;
    return def;
}

tum_body_def with_density(tum_body_def def, double density) {
    def.density = density;
    return def;
}

tum_body_def elastic(tum_body_def def) {
    def.restitution = 1;
    return with_friction(def, 0);
}

tum_body_def intangible(tum_body_def def) {
    def.mask = 0;
    return def;
}

tum_joint_def joint_at(tum_joint_type type, tum_id a, tum_id b, dv3 anchor, v3 axis) {
    return (tum_joint_def){.type = type,
                           .a = a,
                           .b = b,
                           .has_anchor = true,
                           .anchor = anchor,
                           .has_axis = !v3_is_zero(axis),
                           .axis = axis};
}

dv3 point_of(const tum_world *world, tum_id id, dv3 local) {
    tum_body_state state = state_of(world, id);
    return dv3_add(state.position, dv3_rotate(state.rotation, local));
}

double energy_of(const tum_world *world, tum_id first, tum_id last) {
    double energy = 0;
    for (tum_id id = first; id <= last; id++) {
        tum_body_facts facts;
        assert_true(tum_body_examine(world, id, &facts));
        energy += kinetic_energy(world, id) + facts.mass * GRAVITY * state_of(world, id).position.y;
    }
    return energy;
}

void for_each_seed(void (*try_seed)(uint64_t seed), uint64_t usual_count) {
    uint64_t first = 0;
    uint64_t count = usual_count;
    const char *chosen = getenv("SEEDS");
    if (chosen) {
        char *comma;
        first = strtoull(chosen, &comma, 10);
        count = *comma ? strtoull(comma + 1, NULL, 10) : 1;
    }
    for (uint64_t seed = first; seed < first + count; seed++) try_seed(seed);
}
