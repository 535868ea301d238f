// The families of random scenes.
//
// A scene looks the same at any size if its times are in units of sqrt(size / g), and its speeds in sqrt(size * g). So
// times and speeds are chosen in those units, and what the size and the tick rate vary is how well a tick resolves
// them.
#include <stdlib.h>

#include "tests/core/world/random_parts.h"

const char *const FAMILY_NAMES[FAMILIES] = {
    [HEAP] = "heap",         [STACK] = "stack", [HUNG] = "hung",           [DROPPED] = "dropped",
    [FLOATING] = "floating", [GAS] = "gas",     [PENDULUMS] = "pendulums",
};

enum { MOST_STATIC_BODIES = 6, MOST_JOINTS_A_BODY = 3 };

// The time that an island must lie still before it sleeps, and as much again to spare.
#define SLEEP_ALLOWANCE_S 1.0

static double time_scale(double length) { return sqrt(length / GRAVITY); }
static double speed_scale(double length) { return sqrt(length * GRAVITY); }

// ---- Groups: a lone body or a linkage, made about the origin and then moved to its place

typedef struct {
    uint32_t first_body, end_body, first_joint, end_joint;
    dv3 center;
    double radius; // of a sphere about `center` that holds its bodies
} group;

typedef struct {
    group *items;
    uint32_t count;
    double radius; // of the largest
} group_list;

// Makes a group of the bodies and joints that were added since the last.
static void close_group(const random_scene *scene, group_list *groups) {
    group made = {.end_body = scene->body_count, .end_joint = scene->joint_count};
    if (groups->count > 0) {
        made.first_body = groups->items[groups->count - 1].end_body;
        made.first_joint = groups->items[groups->count - 1].end_joint;
    }
    dbox bounds = DBOX_EMPTY;
    for (uint32_t i = made.first_body; i < made.end_body; i++) bounds = dbox_include(bounds, scene->bodies[i].position);
    made.center = dbox_center(bounds);
    for (uint32_t i = made.first_body; i < made.end_body; i++) {
        const tum_body_def *body = &scene->bodies[i];
        made.radius = fmax(made.radius, distance(body->position, made.center) + bounding_radius(body->shape));
    }
    groups->radius = fmax(groups->radius, made.radius);
    groups->items[groups->count++] = made;
}

static void move_group(random_scene *scene, group *moved, dv3 center) {
    dv3 shift = dv3_sub(center, moved->center);
    moved->center = center;
    for (uint32_t i = moved->first_body; i < moved->end_body; i++)
        scene->bodies[i].position = dv3_add(scene->bodies[i].position, shift);
    for (uint32_t i = moved->first_joint; i < moved->end_joint; i++) {
        scene->joints[i].anchor = dv3_add(scene->joints[i].anchor, shift);
        scene->joints[i].anchor_b = dv3_add(scene->joints[i].anchor_b, shift);
    }
}

// Gives it a velocity and a random spin, as one rigid body, which any joint allows. `rim_speed` bounds the spin.
static void throw_group(scene_draft *draft, const group *thrown, dv3 velocity, double rim_speed) {
    double rate = uniform(draft, 0, rim_speed / fmax(thrown->radius, draft->scene.size / 2));
    dv3 spin = dv3_scale(random_unit(draft), rate);
    for (uint32_t i = thrown->first_body; i < thrown->end_body; i++) {
        tum_body_def *body = &draft->scene.bodies[i];
        dv3 center_of_mass = dv3_add(body->position, dv3_rotate(body->rotation, body->shape->mass.center));
        body->velocity = v3_from(dv3_add(velocity, dv3_cross(spin, dv3_sub(center_of_mass, thrown->center))));
        body->angular_velocity = v3_from(spin);
    }
}

static void throw_all(scene_draft *draft, const group_list *groups, double speed) {
    for (uint32_t i = 0; i < groups->count; i++)
        throw_group(draft, &groups->items[i], dv3_scale(random_unit(draft), speed), speed);
}

// Puts each group somewhere in a cell of its own, in a grid on y = 0 that is about `tallness` times as high as wide.
// `room` is a cell's width over the largest group's. Returns the grid's upper corner.
static dv3 spread_out(scene_draft *draft, group_list *groups, double tallness, double room) {
    uint32_t side = (uint32_t)ceil(fmin(cbrt(groups->count / tallness), sqrt(groups->count)));
    double pitch = 2 * groups->radius * room;
    uint32_t layer = 0;
    for (uint32_t i = 0; i < groups->count; i++) {
        uint32_t row = i / side % side;
        layer = i / (side * side);
        dv3 cell = {i % side - (side - 1) / 2.0, layer + 0.5, row - (side - 1) / 2.0};
        v3 jitter = random_vector(&draft->seed, (float)(0.95 * (pitch / 2 - groups->items[i].radius)));
        move_group(&draft->scene, &groups->items[i], dv3_offset(dv3_scale(cell, pitch), jitter));
    }
    return (dv3){side * pitch / 2, (layer + 1) * pitch, side * pitch / 2};
}

static void draft_loose_bodies(scene_draft *draft, group_list *groups) {
    while (draft->scene.body_count < draft->count) {
        draft_random_body(draft);
        close_group(&draft->scene, groups);
    }
}

// Mostly linkages of a ragdoll's size, and in some scenes long chains and wide nets.
static void draft_linkages(scene_draft *draft, group_list *groups, joint_style style, bool hung) {
    static const uint32_t MOST_BODIES[] = {[CHAIN] = 60, [TREE] = 100, [RING] = 40, [NET] = 900};
    bool are_large = style != BRAKED_JOINTS && chance(draft, 0.3);
    linkage_layout large_layout = pick(draft, CHAIN, NET);
    while (draft->scene.body_count < draft->count) {
        linkage_layout layout = are_large ? large_layout : pick(draft, CHAIN, NET);
        uint32_t count = are_large ? MOST_BODIES[layout] : pick(draft, 2, 14);
        draft_linkage(draft, layout, u32_min(count, draft->count - draft->scene.body_count), style, hung);
        close_group(&draft->scene, groups);
    }
}

// ---- Families

static void choose_rough_material(scene_draft *draft) {
    draft->friction = (float)uniform(draft, 0.2, 1);
    draft->restitution = chance(draft, 0.6) ? 0 : (float)uniform(draft, 0, 0.6);
    draft->rolling_resistance = chance(draft, 0.75) ? (float)uniform(draft, 0.08, 0.3) : 0;
}

// Without rolling resistance, a round body may roll or spin on the floor for ever.
static bool all_stop_rolling(const scene_draft *draft) {
    bool has_only_facets = true;
    for (uint32_t i = 0; i < draft->palette_count; i++) {
        tum_shape_type type = draft->palette[i]->type;
        has_only_facets &= type == TUM_BOX || type == TUM_HULL || type == TUM_MESH;
    }
    return has_only_facets || draft->rolling_resistance > 0;
}

// A fall through `length` gives a speed of sqrt(2 g length). The least rolling resistance, 0.08, takes 25 time scales
// to stop that, and the weakest brakes about as long. A scene that must sleep gets over twice as much.
static void set_duration(random_scene *scene, double length) {
    scene->seconds = scene->must_sleep ? 60 * time_scale(length) + SLEEP_ALLOWANCE_S : 10 * time_scale(length);
}

static void drop_in_bin(scene_draft *draft, group_list *groups, double tallness) {
    dv3 corner = spread_out(draft, groups, tallness, 1.1);
    throw_all(draft, groups, uniform(draft, 0, 1.5) * speed_scale(draft->scene.size));
    draft_bin(draft, corner.x, corner.y + draft->scene.size, true);
    set_duration(&draft->scene, corner.y + draft->scene.size);
}

static void make_heap(scene_draft *draft, group_list *groups) {
    choose_rough_material(draft);
    fill_palette(draft, false);
    draft->scene.must_sleep = all_stop_rolling(draft);
    draft_loose_bodies(draft, groups);
    drop_in_bin(draft, groups, log_uniform(draft, 1, 6));
}

static void make_stack(scene_draft *draft) {
    random_scene *scene = &draft->scene;
    draft->friction = (float)uniform(draft, 0.3, 1);
    double height = draft_stack(draft);
    double reach = 0;
    for (uint32_t i = 0; i < scene->body_count; i++) reach = fmax(reach, dv3_largest_abs(scene->bodies[i].position));
    draft_floor(draft, reach + 3 * scene->size);
    scene->must_stand = true;
    // Sleep would hide a slow collapse, so half of them are kept awake.
    scene->must_sleep = chance(draft, 0.5);
    scene->settings.sleep = scene->must_sleep;
    scene->seconds = 15 * time_scale(height) + SLEEP_ALLOWANCE_S;
}

// A limb on a free joint may swing for ever, so only braked linkages must sleep.
static void make_linkages(scene_draft *draft, group_list *groups, bool hung) {
    choose_rough_material(draft);
    fill_palette(draft, false);
    joint_style style = chance(draft, 0.3) ? BRAKED_JOINTS : ANY_JOINTS;
    draft->scene.must_sleep = style == BRAKED_JOINTS && (hung || all_stop_rolling(draft));
    draft_linkages(draft, groups, style, hung);
    if (hung) {
        spread_out(draft, groups, 0.1, 1.05);
        set_duration(&draft->scene, 2 * groups->radius);
    } else {
        drop_in_bin(draft, groups, log_uniform(draft, 0.1, 1.5));
    }
}

// All are aimed near the middle, and the whole may drift.
static void make_floating(scene_draft *draft, group_list *groups) {
    random_scene *scene = &draft->scene;
    scene->settings.gravity = v3_splat(0);
    scene->keeps_momentum = true;
    draft->friction = chance(draft, 0.2) ? 0 : (float)uniform(draft, 0, 1);
    draft->restitution = chance(draft, 0.4) ? 0 : (float)uniform(draft, 0, 1);
    draft->rolling_resistance = chance(draft, 0.3) ? 0.1f : 0;
    fill_palette(draft, false);
    if (chance(draft, 0.5))
        draft_loose_bodies(draft, groups);
    else
        draft_linkages(draft, groups, ANY_JOINTS, false);

    dv3 corner = spread_out(draft, groups, 1, 1.2);
    dv3 middle = {0, 0, 0};
    for (uint32_t i = 0; i < groups->count; i++)
        middle = dv3_add_scaled(middle, groups->items[i].center, 1.0 / groups->count);
    double speed = log_uniform(draft, 0.5, 5) * speed_scale(scene->size);
    dv3 drift = dv3_scale(random_unit(draft), chance(draft, 0.3) ? speed : 0);
    for (uint32_t i = 0; i < groups->count; i++) {
        dv3 inwards = dv3_unit(dv3_sub(middle, groups->items[i].center));
        dv3 aim = dv3_add_scaled(inwards, random_unit(draft), 0.2);
        throw_group(draft, &groups->items[i], dv3_add_scaled(drift, aim, speed), speed);
    }
    scene->seconds = (4 * corner.x + 10 * scene->size) / speed;
}

// An impact doesn't bounce if it is slower than 2 cm/s, or than two ticks of falling. So speeds are far above the
// first, and there is gravity only where they are far above the second.
static void make_gas(scene_draft *draft, group_list *groups) {
    random_scene *scene = &draft->scene;
    scene->keeps_energy = true;
    draft->restitution = 1;
    fill_palette(draft, chance(draft, 0.5));
    draft_loose_bodies(draft, groups);
    dv3 corner = spread_out(draft, groups, 1, uniform(draft, 1.5, 2.5));
    double speed = fmax(log_uniform(draft, 0.7, 4) * speed_scale(scene->size), 0.5);
    throw_all(draft, groups, speed);
    draft_bin(draft, corner.x, corner.y, false);
    bool bounces_under_gravity = 2 * GRAVITY / scene->settings.tick_rate < 0.05 * speed;
    if (!bounces_under_gravity || chance(draft, 0.5)) scene->settings.gravity = v3_splat(0);
    scene->seconds = 40 * scene->size / speed;
}

// When a heavy load snaps a light chain taut, or a long chain cracks like a whip, nearly all the energy passes through
// one link, at a speed that has no bound: that is an impact, and may well lose energy. So long chains and large mass
// ratios start straight and swing gently, and only short linkages of like masses start in any pose.
static void make_pendulums(scene_draft *draft, group_list *groups) {
    random_scene *scene = &draft->scene;
    scene->keeps_energy = true;
    fill_palette(draft, false);
    bool is_gentle = chance(draft, 0.5);
    if (!is_gentle) draft->ratio = fmin(draft->ratio, 5);
    scene->keeps_momentum = !is_gentle && chance(draft, 0.3);
    if (scene->keeps_momentum) scene->settings.gravity = v3_splat(0);
    while (scene->body_count < draft->count) {
        linkage_layout layout = is_gentle ? PLUMB_CHAIN : pick(draft, CHAIN, RING);
        uint32_t count = u32_min(pick(draft, 1, is_gentle ? 20 : 5), draft->count - scene->body_count);
        draft_linkage(draft, layout, count, IDEAL_JOINTS, !scene->keeps_momentum);
        close_group(scene, groups);
    }
    for (uint32_t i = 0; i < scene->body_count; i++) scene->bodies[i].mask = 0;
    spread_out(draft, groups, 0.1, 1.05);
    if (scene->keeps_momentum) throw_all(draft, groups, speed_scale(2 * groups->radius));
    scene->seconds = 15 * time_scale(2 * groups->radius);
}

// ---- Choosing a scene

// The share of scenes with over n bodies is 8 / (8 + n): half have 8 or fewer, and one in 375 has the most. The seed's
// multiple of the golden ratio stands for the random number, so that any run of seeds gets its share of large scenes.
static uint32_t choose_count(uint64_t seed) {
    double share = (double)((seed * 0x9e3779b97f4a7c15u >> 11) + 1) * 0x1p-53;
    return (uint32_t)fmin(1 + 8 * (1 / share - 1), MOST_SCENE_BODIES);
}

// The ends of each range get more than their share. Large bodies at a high rate take the most ticks to do anything, so
// the more bodies a scene has, the less far it goes into that corner.
static void choose_size_and_rate(scene_draft *draft) {
    static const double USUAL_RATES[] = {30, 60, 60, 60, 120, 240, 1000};
    random_scene *scene = &draft->scene;
    double most_ticks = 25000 / pow(draft->count, 0.6);
    do {
        scene->size = d_clamp(log_uniform(draft, 0.007, 14), 0.01, 10);
        scene->settings.tick_rate =
            chance(draft, 0.6) ? USUAL_RATES[pick(draft, 0, 6)] : round(log_uniform(draft, 30, 1000));
    } while (scene->settings.tick_rate * (0.5 + 20 * time_scale(scene->size)) > most_ticks);
}

random_scene make_random_scene(uint64_t seed) {
    scene_draft draft = {.seed = seed, .count = choose_count(seed)};
    random_scene *scene = &draft.scene;
    scene->family = seed % FAMILIES;
    scene->settings = tum_default_settings();
    scene->bodies = calloc(draft.count + MOST_STATIC_BODIES, sizeof *scene->bodies);
    scene->joints = calloc(2 * draft.count * MOST_JOINTS_A_BODY, sizeof *scene->joints);
    group_list groups = {.items = calloc(draft.count, sizeof *groups.items)};
    assert_true(scene->bodies && scene->joints && groups.items);
    choose_size_and_rate(&draft);
    draft.ratio = d_clamp(log_uniform(&draft, 0.1, 40000), 1, 10000);
    draft.two_masses = chance(&draft, 0.5);

    switch (scene->family) {
    case HEAP: make_heap(&draft, &groups); break;
    case STACK: make_stack(&draft); break;
    case HUNG: make_linkages(&draft, &groups, true); break;
    case DROPPED: make_linkages(&draft, &groups, false); break;
    case FLOATING: make_floating(&draft, &groups); break;
    case GAS: make_gas(&draft, &groups); break;
    default: make_pendulums(&draft, &groups);
    }
    if (seed >= FIRST_GEARED_SEED) draft_gears_and_servos(&draft);
    // Many bodies try as many cases in less time.
    if (!scene->must_sleep && !scene->must_stand) scene->seconds *= d_clamp(sqrt(50.0 / draft.count), 0.35, 1);
    // Small scenes are over in a few ticks, and a fault may need more to grow.
    scene->seconds = fmax(scene->seconds, 30 / scene->settings.tick_rate);

    for (uint32_t i = 0; i < draft.palette_count; i++) tum_shape_release(draft.palette[i]);
    free(groups.items);
    return draft.scene;
}

void free_random_scene(random_scene *scene) {
    for (uint32_t i = 0; i < scene->body_count; i++) tum_shape_release(scene->bodies[i].shape);
    free(scene->bodies);
    free(scene->joints);
}

tum_world *build_world(const random_scene *scene) { return fill_world(earth(), scene); }

tum_world *fill_world(tum_world *world, const random_scene *scene) {
    assert_true(tum_world_configure(world, &scene->settings, &(tum_error){0}));
    for (uint32_t i = 0; i < scene->body_count; i++) {
        tum_shape_retain(scene->bodies[i].shape);
        assert_int_equal(add(world, scene->bodies[i]), i + 1);
    }
    for (uint32_t i = 0; i < scene->joint_count; i++) add_joint(world, scene->joints[i]);
    return world;
}

double mass_ratio(const random_scene *scene) {
    double lightest = INFINITY;
    double heaviest = 0;
    for (uint32_t i = 0; i < scene->dynamic_count; i++) {
        lightest = fmin(lightest, scene->bodies[i].mass);
        heaviest = fmax(heaviest, scene->bodies[i].mass);
    }
    return heaviest / lightest;
}
