#include "tests/core/world/actuators.h"

tum_body_def flywheel(double moment, double x) {
    tum_body_def def = at(weighing(box(1, 1, 1), 6 * moment), x, 0, 0);
    def.mask = 0;
    return def;
}

static tum_id add_hinged(tum_world *world, tum_body_def wheel, tum_id other, tum_joint_options options) {
    return add_joint(world, (tum_joint_def){.type = TUM_HINGE,
                                            .a = add(world, wheel),
                                            .b = other,
                                            .owner = "ann",
                                            .has_axis = true,
                                            .axis = {0, 0, 1},
                                            .options = options});
}

tum_id add_axle(tum_world *world, double moment, double x, tum_joint_options options) {
    return add_hinged(world, flywheel(moment, x), 0, options);
}

tum_id add_wheel_on(tum_world *world, tum_id body, double x, tum_joint_options options) {
    return add_hinged(world, flywheel(1, x), body, options);
}

tum_id add_crowded_hub(tum_world *world) {
    tum_id hub = add(world, flywheel(1e5, 0));
    for (int i = 0; i < 30; i++) add_wheel_on(world, hub, 2 + 0.1 * i, (tum_joint_options){0});
    return hub;
}

tum_joint_options servo(double stiffness, double damping) {
    return (tum_joint_options){
        .has_spring = true, .is_servo = true, .spring_stiffness = (float)stiffness, .spring_damping = (float)damping};
}

tum_joint_options capped(tum_joint_options options, double cap) {
    options.has_spring_cap = true;
    options.spring_max_force = (float)cap;
    return options;
}

tum_joint_state joint_state(const tum_world *world, tum_id joint) {
    tum_joint_state state;
    assert_true(tum_joint_read(world, joint, &state));
    return state;
}

void set_effort(tum_world *world, tum_id joint, double effort, uint32_t ticks) {
    tum_joint_command command = {.joints = &joint, .count = 1, .effort = &(float){(float)effort}, .ticks = ticks};
    assert_true(tum_world_drive_joints(world, &command, &(tum_error){0}));
}

void measure_efforts(tum_world *world, const tum_id *joints, uint32_t count, double *means) {
    int ticks = (int)ceil(tum_world_settings(world)->tick_rate / 10);
    for (uint32_t i = 0; i < count; i++) means[i] = 0;
    for (int tick = 0; tick < ticks; tick++) {
        tum_world_step(world);
        for (uint32_t i = 0; i < count; i++) means[i] += (double)joint_state(world, joints[i]).effort / ticks;
    }
}
