// Random passive scenes keep to mechanics, at any body count, size, mass ratio and tick rate.
//
// SEEDS=FIRST,COUNT runs other seeds; FAMILY=NAME and MOST_BODIES=N leave out some of them. TRACE=1 prints the figures
// as they are read, and DUMP=FILE writes the last scene as a scene file. RATE=HZ runs the same scenes at another rate.
// WATCH=ID,ID prints those bodies after every tick.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tests/core/world/scene_figures.h"
#include "tests/core/world/trials.h"

// The most that each figure may reach. scene_figures.h defines them.
static const double BOUNDS[FIGURES] = {
    // Lifts a heap by a fiftieth of its fall, which can't be seen. Overlap that is pushed out does give a little.
    [ENERGY_GAIN] = 0.02,
    // In tens of impacts a body, or several swings: less than steel balls or good bearings lose.
    [ENERGY_LOSS] = 0.05,
    // Impulses come in equal and opposite pairs, so only the rounding of floats is left.
    [MOMENTUM] = 0.001,
    // An impulse's two arms end a gap or an overlap apart, and those are a few percent of a body.
    [ANGULAR_MOMENTUM] = 0.02,
    // For a moment, in an impact. At a half, a body could be pushed out on the wrong side.
    [PENETRATION] = 0.25,
    // About where an overlap that stays begins to show.
    [RESTING_PENETRATION] = 0.03,
    // Nothing passes through a wall.
    [ESCAPE] = 0,
    // No more than if every layer sank by the resting penetration.
    [DRIFT] = 0.03,
    // About where a gap begins to show.
    [JOINT_GAP] = 0.02,
    // About a degree, which moves a body's far end by as much as that gap.
    [JOINT_TWIST] = 0.02,
    // A limit is met in an impact, so it gets more than a joint's other rows: 3 degrees.
    [LIMIT_EXCESS] = 0.05,
    // Each scene says how long it may take, and why.
    [TIME_AWAKE] = 1,
};

// Contacts are found once a tick, so errors grow with how far bodies move in one. Each bound holds as it is up to a
// coarseness of 1, and grows in proportion past that, by up to this many times. What is at rest gets nothing more.
static const double MOST_WIDENING[FIGURES] = {
    [ENERGY_GAIN] = 5, // or a scene that blew up would excuse itself
    [ENERGY_LOSS] = 18, [MOMENTUM] = 5, [ANGULAR_MOMENTUM] = 10, [PENETRATION] = 10, [RESTING_PENETRATION] = 1,
    [ESCAPE] = 1,       [DRIFT] = 5,    [JOINT_GAP] = 50,        [JOINT_TWIST] = 50, [LIMIT_EXCESS] = 20,
    [TIME_AWAKE] = 1,
};

// Beside the usual run of seeds, each of these has something that few others do.
static const uint64_t CHOSEN_SEEDS[] = {
    610,                 // the most bodies
    10463, 14089, 20683, // a light elastic body between heavy ones
    12507,               // one that rattles between a heavy one and a wall
    10715,               // a ball that is stopped at a thick wall tick after tick
    12981,               // a linkage with a strong brake, which lands on one limb
    21367,               // many limits and brakes that engage at once
    10951, 11812, 20310, // trees and a ring, which land while turning fast
    20737,               // a net of hinges, sliders and rods
    13987, 21050,        // heavy beams laid crosswise on light ones
    41511,               // heavy bricks on light ones, which could shake about the vertical
    11313, 41903,        // towers whose faces have more than four corners
};
enum { USUAL_SEEDS = IS_SANITIZED ? 21 : 210, USUAL_MOST_BODIES = IS_SANITIZED ? 30 : MOST_SCENE_BODIES };
// Of those with gears and servos. Only those that have joints are run.
enum { GEARED_SEEDS = IS_SANITIZED ? 2 : 30, MOST_GEARED_BODIES = 30 };

static void print_scene(uint64_t seed, const random_scene *scene) {
    printf("seed %" PRIu64 " (%s, %u bodies, %u joints, %.3g m, ratio %.0f, %.0f Hz)", seed,
           FAMILY_NAMES[scene->family], scene->dynamic_count, scene->joint_count, scene->size, mass_ratio(scene),
           scene->settings.tick_rate);
}

static void print_reading(figure kind, reading read) {
    printf(" %s %.3g at tick %" PRIu64, FIGURE_NAMES[kind], read.value, read.tick);
    if (read.body) printf(", body %u", read.body);
    if (read.other) printf(" and %u", read.other);
    printf(";");
}

static void print_trace(const tum_world *world, const readings *now) {
    printf("tick %" PRIu64 ": awake %u", tum_world_tick(world), tum_world_statistics(world).awake);
    for (figure kind = 0; kind < FIGURES; kind++) {
        reading read = now->of[kind];
        if (read.value > 0) printf(" %s %.3g", FIGURE_NAMES[kind], read.value);
        if (read.body) printf(" (%u)", read.body);
    }
    printf("\n");
}

// `ids` is a list with commas.
static void print_bodies(const tum_world *world, char *ids) {
    for (tum_id id = (tum_id)strtoul(ids, &ids, 10); id; id = *ids ? (tum_id)strtoul(ids + 1, &ids, 10) : 0) {
        tum_body_state state = state_of(world, id);
        v3 velocity = state.velocity;
        v3 spin = state.angular_velocity;
        printf("#%u after tick %" PRIu64 ": at %.5g %.5g %.5g, velocity %.4g %.4g %.4g, spin %.4g %.4g %.4g\n", id,
               tum_world_tick(world), state.position.x, state.position.y, state.position.z, velocity.x, velocity.y,
               velocity.z, spin.x, spin.y, spin.z);
    }
}

// Runs a scene until it sleeps or its time is up, and gives the worst of each figure.
static readings run_scene(const random_scene *scene, bool trace) {
    tum_world *world = build_world(scene);
    scene_gauge *gauge = create_gauge(scene, world);
    double rate = scene->settings.tick_rate;
    uint64_t last_tick = (uint64_t)(scene->seconds * rate) + 1;
    // A dozen readings in the time that a body takes to fall its own length, if there are that many ticks.
    uint64_t ticks_a_reading = 1 + (uint64_t)(rate * sqrt(2 * scene->size / GRAVITY) / 12);
    uint64_t ticks_a_search = ticks_a_reading * (scene->dynamic_count <= 30 ? 1 : 5);

    char *watched = getenv("WATCH");
    readings worst = {0};
    bool is_over = false;
    for (uint64_t tick = 1; !is_over; tick++) {
        tum_world_step(world);
        if (watched) print_bodies(world, watched);
        is_over = tick == last_tick || tum_world_statistics(world).awake == 0;
        bool is_due = is_over || tick % ticks_a_reading == 0;
        if (!is_due) continue;
        readings now = read_gauge(gauge, is_over || tick % ticks_a_search == 0);
        worst.coarseness = fmax(worst.coarseness, now.coarseness);
        if (trace) print_trace(world, &now);
        for (figure kind = 0; kind < FIGURES; kind++)
            if (now.of[kind].value > worst.of[kind].value) worst.of[kind] = now.of[kind];
        // One that has blown up has failed already, and may be slow to go on with.
        is_over |= worst.of[ENERGY_GAIN].value > 10 || worst.of[ESCAPE].value > 10;
    }
    destroy_gauge(gauge);
    tum_world_destroy(world);
    return worst;
}

typedef struct {
    uint32_t scenes[FAMILIES], failures[FAMILIES];
    uint32_t excesses[FIGURES];
    readings worst;
    uint64_t worst_seeds[FIGURES];
    double worst_fine[FIGURES]; // among those whose coarseness is at most 1
    uint32_t fine_scenes;
} tally;

static bool is_in_bounds(figure kind, const readings *worst) {
    return worst->of[kind].value <= BOUNDS[kind] * d_clamp(worst->coarseness, 1, MOST_WIDENING[kind]);
}

static void judge(tally *all, uint64_t seed, const random_scene *scene, const readings *worst) {
    bool has_failed = false;
    for (figure kind = 0; kind < FIGURES; kind++) {
        if (worst->of[kind].value > all->worst.of[kind].value) {
            all->worst.of[kind] = worst->of[kind];
            all->worst_seeds[kind] = seed;
        }
        if (worst->coarseness <= 1) all->worst_fine[kind] = fmax(all->worst_fine[kind], worst->of[kind].value);
        if (is_in_bounds(kind, worst)) continue;
        if (!has_failed) print_scene(seed, scene);
        print_reading(kind, worst->of[kind]);
        has_failed = true;
        all->excesses[kind]++;
    }
    if (has_failed) printf(" coarseness %.2g\n", worst->coarseness);
    fflush(stdout);
    all->fine_scenes += worst->coarseness <= 1;
    all->scenes[scene->family]++;
    all->failures[scene->family] += has_failed;
}

static void print_tally(const tally *all) {
    printf("%-20s %10s %10s %8s %8s %6s\n", "figure", "worst fine", "worst", "seed", "bound", "over");
    for (figure kind = 0; kind < FIGURES; kind++)
        printf("%-20s %10.3g %10.3g %8" PRIu64 " %8g %6u\n", FIGURE_NAMES[kind], all->worst_fine[kind],
               all->worst.of[kind].value, all->worst_seeds[kind], BOUNDS[kind], all->excesses[kind]);
    printf("%u scenes had a fine tick\n", all->fine_scenes);
    printf("failed:");
    for (scene_family family = 0; family < FAMILIES; family++)
        printf(" %s %u/%u", FAMILY_NAMES[family], all->failures[family], all->scenes[family]);
    printf("\n");
}

static void dump(const random_scene *scene, const char *path) {
    FILE *file = fopen(path, "w");
    if (!file) fail_msg("can't write %s", path);
    write_scene_json(scene, file);
    assert_int_equal(fclose(file), 0);
}

static void random_scenes_keep_to_mechanics(void **state) {
    (void)state;
    uint64_t first = 1;
    uint64_t count = USUAL_SEEDS;
    uint64_t most_bodies = USUAL_MOST_BODIES;
    char *chosen = getenv("SEEDS");
    if (chosen) {
        first = strtoull(chosen, &chosen, 10);
        count = *chosen == ',' ? strtoull(chosen + 1, NULL, 10) : 1;
        most_bodies = MOST_SCENE_BODIES;
    }
    const char *most_text = getenv("MOST_BODIES");
    if (most_text) most_bodies = strtoull(most_text, NULL, 10);
    const char *only_family = getenv("FAMILY");
    const char *dump_path = getenv("DUMP");
    const char *rate_text = getenv("RATE");
    bool trace = getenv("TRACE");

    tally all = {0};
    uint64_t plain_count = chosen ? count : count + TUM_COUNT_OF(CHOSEN_SEEDS);
    for (uint64_t i = 0; i < (chosen ? count : plain_count + GEARED_SEEDS); i++) {
        uint64_t seed = i < count ? first + i : FIRST_GEARED_SEED + i - plain_count;
        if (i >= count && i < plain_count) seed = CHOSEN_SEEDS[i - count];
        if (i == plain_count) most_bodies = u32_min((uint32_t)most_bodies, MOST_GEARED_BODIES);
        random_scene scene = make_random_scene(seed);
        if (rate_text) scene.settings.tick_rate = strtod(rate_text, NULL);
        bool is_of_family = !only_family || strcmp(only_family, FAMILY_NAMES[scene.family]) == 0;
        if (is_of_family && (seed < FIRST_GEARED_SEED || scene.joint_count) && scene.dynamic_count <= most_bodies) {
            if (dump_path) dump(&scene, dump_path);
            if (trace) {
                print_scene(seed, &scene);
                printf(", for up to %.3g s\n", scene.seconds);
            }
            readings worst = run_scene(&scene, trace);
            judge(&all, seed, &scene, &worst);
        }
        free_random_scene(&scene);
    }
    print_tally(&all);

    uint32_t scenes = 0;
    uint32_t failures = 0;
    for (scene_family family = 0; family < FAMILIES; family++) {
        scenes += all.scenes[family];
        failures += all.failures[family];
    }
    assert_true(scenes > 0);
    if (failures) fail_msg("%u of %u scenes went past a bound", failures, scenes);
}

// ---- The generator and the gauge themselves

static void scenes_start_with_no_error(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= USUAL_SEEDS; seed++) {
        random_scene scene = make_random_scene(seed);
        tum_world *world = build_world(&scene);
        scene_gauge *gauge = create_gauge(&scene, world);
        readings start = read_gauge(gauge, true);
        for (figure kind = 0; kind < FIGURES; kind++)
            if (start.of[kind].value > 1e-4)
                fail_msg("seed %" PRIu64 " starts with %s %g", seed, FIGURE_NAMES[kind], start.of[kind].value);
        destroy_gauge(gauge);
        tum_world_destroy(world);
        free_random_scene(&scene);
    }
}

// Two 1 m cubes of 1 kg side by side, and a third on a hinge, which are then put wrong by known amounts.
static void the_gauge_reads_known_errors(void **state) {
    (void)state;
    tum_body_def cubes[3];
    for (int i = 0; i < 3; i++) cubes[i] = weighing(at(box(1, 1, 1), i * i, 0.5, 0), 1);
    cubes[0].velocity = (v3){1, 0, 0};
    tum_joint_def hinge = {.type = TUM_HINGE,
                           .a = 3,
                           .has_anchor = true,
                           .anchor = cubes[2].position,
                           .has_axis = true,
                           .axis = {0, 1, 0},
                           .options = {.has_limits = true, .low = -0.5f, .high = 0.1f}};
    random_scene scene = {.settings = {.tick_rate = 60, .substeps = 4},
                          .seconds = 1,
                          .must_stand = true,
                          .keeps_energy = true,
                          .keeps_momentum = true,
                          .has_bin = true,
                          .bin = {.low = {-1, 0, -1}, .high = {4.1, 1, 1}},
                          .bodies = cubes,
                          .body_count = 3,
                          .dynamic_count = 3,
                          .joints = &hinge,
                          .joint_count = 1};
    tum_world *world = build_world(&scene);
    scene_gauge *gauge = create_gauge(&scene, world);
    assert_true(tum_joint_remove(world, 1, &(tum_error){0}));
    double diagonal = sqrt(3);

    SET_BODY(world, 1, velocity, (v3){0.5f, 0, 0});
    SET_BODY(world, 2, position, (dv3){0.9, 0.5, 0});
    SET_BODY(world, 3, position, (dv3){4.3, 0.5, 0});
    SET_BODY(world, 3, rotation, tum_quat_from_rotation_vector((v3){0, 0.4f, 0}));
    readings now = read_gauge(gauge, true);
    assert_near(now.of[ENERGY_LOSS].value, 0.75, 1e-4);
    assert_near(now.of[MOMENTUM].value, 0.5, 1e-4);
    assert_near(now.of[PENETRATION].value, 0.1, 1e-4);
    assert_near(now.of[ESCAPE].value, 0.2 / diagonal, 1e-4);
    assert_near(now.of[DRIFT].value, 0.3, 1e-4);
    assert_near(now.of[JOINT_GAP].value, 0.3 / diagonal, 1e-4);
    assert_near(now.of[LIMIT_EXCESS].value, 0.3, 1e-4);

    SET_BODY(world, 2, angular_velocity, (v3){0, 0, 3});
    SET_BODY(world, 3, rotation, tum_quat_from_rotation_vector((v3){0.2f, 0, 0}));
    now = read_gauge(gauge, false);
    assert_near(now.of[ENERGY_GAIN].value, 1.5, 1e-4); // a cube's moment of inertia is 1/6
    assert_near(now.of[ANGULAR_MOMENTUM].value, 0.5 / (diagonal / 2), 1e-4);
    assert_near(now.of[JOINT_TWIST].value, 0.2, 1e-4);

    destroy_gauge(gauge);
    tum_world_destroy(world);
    for (int i = 0; i < 3; i++) tum_shape_release(cubes[i].shape);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scenes_start_with_no_error),
        cmocka_unit_test(the_gauge_reads_known_errors),
        cmocka_unit_test(random_scenes_keep_to_mechanics),
    };
    if (getenv("SEEDS")) cmocka_set_test_filter("random_scenes_*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
