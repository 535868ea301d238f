// Gears and servos for a random scene's joints. The scene stays passive: gears do no work, and servos start relaxed.
#include "tests/core/world/actuators.h"
#include "tests/core/world/random_parts.h"

// A ball's twist has no meaning at half a turn of swing, and a rod has no freedom.
static bool has_free_coordinate(const tum_joint_def *joint) {
    return joint->type == TUM_HINGE || joint->type == TUM_SLIDER;
}

// m for each unit of its coordinate.
static double arm_of(const random_scene *scene, const tum_joint_def *joint) {
    return joint->type == TUM_HINGE ? scene->size : 1;
}

// Its gains run from what would hardly hold its own body up to far past what any substep could follow.
static void add_servo(scene_draft *draft, tum_joint_def *joint) {
    random_scene *scene = &draft->scene;
    double arm = arm_of(scene, joint);
    double mass = scene->bodies[joint->a - 1].mass * arm * arm;
    double rate = sqrt(GRAVITY / scene->size) * log_uniform(draft, 1, 1e4);
    tum_joint_options *options = &joint->options;
    tum_joint_options gains = servo(chance(draft, 0.2) ? 0 : mass * rate * rate, mass * rate * uniform(draft, 0, 2));
    options->has_spring = true;
    options->is_servo = true;
    options->spring_hertz = 0;
    options->spring_damping_ratio = 0;
    options->spring_stiffness = gains.spring_stiffness;
    options->spring_damping = gains.spring_damping;
    if (chance(draft, 0.5)) *options = capped(*options, mass * GRAVITY / arm * log_uniform(draft, 0.1, 100));
    scene->has_springs = true;
}

// Each joint is geared to at most one before it, so that gears alone lock nothing.
void draft_gears_and_servos(scene_draft *draft) {
    random_scene *scene = &draft->scene;
    uint32_t count = scene->joint_count;
    for (uint32_t i = 0; i < count; i++) {
        tum_joint_def *joint = &scene->joints[i];
        if (!has_free_coordinate(joint)) continue;
        if (!scene->keeps_energy && !scene->must_sleep && chance(draft, 0.5)) add_servo(draft, joint);
        uint32_t other = i ? i - pick(draft, 1, u32_min(i, 3)) : 0;
        if (!i || !has_free_coordinate(&scene->joints[other]) || !chance(draft, 0.5)) continue;
        double ratio = log_uniform(draft, 0.2, 5) * arm_of(scene, &scene->joints[other]) / arm_of(scene, joint);
        scene->joints[scene->joint_count++] = (tum_joint_def){
            .type = TUM_GEAR, .joint_a = i + 1, .joint_b = other + 1, .ratio = chance(draft, 0.5) ? ratio : -ratio};
    }
}
