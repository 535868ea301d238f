// Long, thin bodies on uneven ground. Such a one lies across crests, with its centre under the planes of some of the
// triangles that it touches.
//
// SEEDS=FIRST,COUNT runs other seeds, and TRACE=1 prints the figures.
#include <inttypes.h>

#include "tests/core/world/bumps.h"
#include "tests/core/world/trials.h"

typedef enum { A_BOX, A_HULL, A_DISC, A_ROD, KINDS } kind;

typedef struct {
    kind kind;
    dv3 half; // of its box
} slab;

static double log_between(uint64_t *seed, float low, float high) {
    return expf(random_between(seed, logf(low), logf(high)));
}

static slab draw_slab(uint64_t *seed, double length) {
    slab s = {.kind = random_below(seed, KINDS)};
    s.half = (dv3){length / 2, length / 2 * log_between(seed, 0.02f, 0.2f), length / 2 * log_between(seed, 0.2f, 1)};
    if (s.kind == A_DISC) s.half.z = s.half.x;
    if (s.kind == A_ROD) s.half = (dv3){s.half.y, s.half.x, s.half.y};
    return s;
}

static tum_body_def body_of(const slab *s) {
    if (s->kind == A_BOX) return box(2 * s->half.x, 2 * s->half.y, 2 * s->half.z);
    if (s->kind == A_DISC) return disc(s->half.x, 2 * s->half.y);
    if (s->kind == A_ROD) return turned(capsule(s->half.x, 2 * s->half.y), (v3){0, 0, TUM_PI / 2});
    dv3 corners[12];
    for (int i = 0; i < 12; i++)
        corners[i] =
            (dv3){s->half.x * cosf(i * TUM_PI / 3), i < 6 ? s->half.y : -s->half.y, s->half.z * sinf(i * TUM_PI / 3)};
    return shaped((tum_shape_def){.type = TUM_HULL, .points = corners, .point_count = 12});
}

// Whether a point of its box, from -1 to 1 on each axis, is in it.
static bool holds(const slab *s, dv3 point) {
    double across = hypot(point.x, point.z);
    if (s->kind == A_HULL) return fabs(point.z) <= 0.866 && fabs(point.x) + fabs(point.z) / 1.732 <= 1;
    if (s->kind == A_ROD) return across <= 1 && fabs(point.y) <= 1 - s->half.x / s->half.y;
    return s->kind == A_BOX || across <= 1;
}

// In thicknesses: how far the lowest of a grid of points in it is under the ground.
static double depth_of(const tum_world *world, tum_id id, const slab *s, const bumps *ground) {
    const int n[3] = {s->kind == A_ROD ? 1 : 6, s->kind == A_ROD ? 20 : 1, s->kind == A_ROD ? 1 : 6};
    double depth = 0;
    for (int i = -n[0]; i <= n[0]; i++)
        for (int j = -n[1]; j <= n[1]; j++)
            for (int k = -n[2]; k <= n[2]; k++) {
                dv3 unit = {(double)i / n[0], (double)j / n[1], (double)k / n[2]};
                if (!holds(s, unit)) continue;
                dv3 point = point_of(world, id, (dv3){unit.x * s->half.x, unit.y * s->half.y, unit.z * s->half.z});
                depth = worse(depth, bump_height(ground, point.x, point.z) - point.y);
            }
    return depth / (2 * fmin(s->half.x, s->half.y));
}

// It lands nearly flat, from a height that it falls no more than about its thickness in a tick from.
static void try_dropping(uint64_t seed) {
    uint64_t random = seed;
    tum_world *world = at_rate(earth(), round(log_between(&random, 50, 200)));
    double length = log_between(&random, 1, 10);
    slab s = draw_slab(&random, length);
    double spacing = length * log_between(&random, 0.15f, 2);
    tum_body_def def = at(body_of(&s), spacing * random_between(&random, -5, 5), 0.12 * length,
                          spacing * random_between(&random, -5, 5));
    def.rolling_resistance = s.kind == A_ROD || s.kind == A_DISC ? 0.3f : 0; // or it rocks in a valley for ever
    tum_id id = add(world, moving(def, random_vector(&random, 1), (v3){0, random_between(&random, -2, 2), 0}));
    static bumps ground;
    add_bumps(world, &random, spacing, spacing * log_between(&random, 0.01f, 0.3f), &ground);

    double deepest = 0;
    for (int tick = 0; tick < ticks_in(world, 15) && !state_of(world, id).asleep; tick++) {
        run(world, 1);
        if (tick % 4 == 0) deepest = worse(deepest, depth_of(world, id, &s, &ground));
    }
    expect_at_most(deepest, 0.25, "seed %" PRIu64 ", kind %d: depth on the way", seed, s.kind);
    // A sheet is allowed twice the usual 3%: see tum_tolerance_size.
    expect_at_most(depth_of(world, id, &s, &ground), 0.06, "seed %" PRIu64 ", kind %d: depth at rest", seed, s.kind);
    expect_at_most(!state_of(world, id).asleep, 0, "seed %" PRIu64 ", kind %d: awake", seed, s.kind);
    tum_world_destroy(world);
}

static void slabs_and_rods_stay_on_top_and_come_to_rest(void **state) {
    (void)state;
    for_each_seed(try_dropping, IS_SANITIZED ? 20 : 400);
}

int main(void) {
    const struct CMUnitTest tests[] = {trial_test(slabs_and_rods_stay_on_top_and_come_to_rest)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
