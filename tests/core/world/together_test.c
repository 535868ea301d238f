// Worlds that are stepped together, and so share the solver's lanes, get the bits that each would alone.
#include <stdlib.h>

#include "core/world/copying.h"
#include "tests/core/world/random_parts.h"
#include "tests/core/world/trials.h"

enum { WORLDS = 11, MOST_LINKS = 10, TICKS = IS_SANITIZED ? 2 : 12 };

// One linkage of any kind. Most pass through everything, and a few fall on a floor.
static random_scene make_mechanism(uint64_t seed) {
    scene_draft draft = {.seed = seed};
    random_scene *scene = &draft.scene;
    draft.count = chance(&draft, 0.7) ? pick(&draft, 1, 4) : pick(&draft, 5, MOST_LINKS);
    draft.ratio = log_uniform(&draft, 1, 3000);
    draft.two_masses = chance(&draft, 0.5);
    scene->family = HUNG;
    scene->size = log_uniform(&draft, 0.1, 2);
    scene->settings = tum_default_settings();
    scene->bodies = calloc(MOST_LINKS + 1, sizeof *scene->bodies);
    scene->joints = calloc((size_t)16 * MOST_LINKS, sizeof *scene->joints);
    assert_true(scene->bodies && scene->joints);

    fill_palette(&draft, chance(&draft, 0.2));
    bool is_hung = draft.count == 1 || chance(&draft, 0.7);
    draft_linkage(&draft, pick(&draft, CHAIN, RING), draft.count, pick(&draft, ANY_JOINTS, IDEAL_JOINTS), is_hung);
    bool collides = chance(&draft, 0.2);
    for (uint32_t i = 0; i < scene->body_count; i++) {
        if (!collides) scene->bodies[i].mask = 0;
        if (chance(&draft, 0.05)) scene->bodies[i].lock = pick(&draft, 0, 63);
    }
    if (collides) {
        draft_floor(&draft, 100);
        scene->bodies[scene->body_count - 1].position.y -= 2 * scene->size;
    }
    if (chance(&draft, 0.5)) draft_gears_and_servos(&draft);
    for (uint32_t i = 0; i < draft.palette_count; i++) tum_shape_release(draft.palette[i]);
    return draft.scene;
}

// Makes neighbouring worlds need different things of the solver. What is refused is refused for both twins.
static void disturb(tum_world *world, const random_scene *scene, uint64_t seed) {
    tum_error error;
    tum_id body = 1 + random_below(&seed, scene->dynamic_count);
    tum_id joint = 1 + random_below(&seed, scene->joint_count);
    tum_body_def def = describe(world, body);
    float strength = (float)scene->bodies[body - 1].mass * powf(10, random_between(&seed, -2, 2));
    switch (random_below(&seed, 24)) {
    case 0: // opens its joints
        def.position = dv3_offset(def.position, random_vector(&seed, (float)scene->size));
        tum_body_update(world, body, &def, &error);
        break;
    case 1: set_gravity(world, (v3){0, random_below(&seed, 4) ? -(float)GRAVITY : -3, 0}); break;
    case 2:
    case 3:
    case 4:
        push(world, (tum_push){.type = TUM_PUSH_IMPULSE,
                               .body = body,
                               .linear = random_vector(&seed, strength),
                               .angular = random_vector(&seed, strength * (float)scene->size / 10)});
        break;
    case 5:
    case 6: {
        tum_joint_command drive = {
            .joints = &joint, .count = 1, .effort = &strength, .ticks = 3, .sender = 1, .capped = seed % 2};
        tum_world_drive_joints(world, &drive, &error);
        break;
    }
    case 7:
        tum_world_drive_joints(world, &(tum_joint_command){.joints = &joint, .count = 1, .target = &strength}, &error);
        break;
    case 8: // more than a stop or a loop can bear
        strength *= 1e4f;
        tum_world_drive_joints(
            world, &(tum_joint_command){.joints = &joint, .count = 1, .effort = &strength, .ticks = 1}, &error);
        break;
    default: break;
    }
}

static void compare(uint64_t seed) {
    tum_arena scratch = {0};
    random_scene scenes[2] = {make_mechanism(seed), make_mechanism(~seed)};
    tum_world *together[WORLDS];
    tum_world *alone[WORLDS];
    for (int i = 0; i < WORLDS; i++) {
        together[i] = build_world(&scenes[i == 3]);
        alone[i] = build_world(&scenes[i == 3]);
    }
    uint64_t numbers = seed;
    for (int tick = 0; tick < TICKS; tick++) {
        for (int i = 0; i < WORLDS; i++) {
            uint64_t disturbance = random_bits(&numbers);
            disturb(together[i], &scenes[i == 3], disturbance);
            disturb(alone[i], &scenes[i == 3], disturbance);
            tum_world_step(alone[i]);
        }
        tum_worlds_step_together(together, WORLDS, &scratch);
    }
    free(scratch.block);
    for (int i = 0; i < WORLDS; i++) {
        if (tum_world_hash(together[i]) != tum_world_hash(alone[i])) fail_msg("seed %d, world %d", (int)seed, i);
        tum_world_destroy(together[i]);
        tum_world_destroy(alone[i]);
    }
    for (int i = 0; i < 2; i++) free_random_scene(&scenes[i]);
}

static void random_mechanisms_get_the_bits_that_they_would_alone(void **state) {
    (void)state;
    for_each_seed(compare, IS_SANITIZED ? 3 : 20);
    if (IS_SANITIZED) return;
    // Few seeds show a fault in these.
    compare(47); // joints that give way, and isotropic bodies that spin fast
    compare(70); // a joint that is driven in only some worlds
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_mechanisms_get_the_bits_that_they_would_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
