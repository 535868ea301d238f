#include "tests/core/world/stage.h"

static tum_world *world_with(bool sleep, bool gravity) {
    tum_world_config config = tum_default_world_config();
    tum_world *world = tum_world_create(&config);
    tum_settings settings = *tum_world_settings(world);
    settings.sleep = sleep;
    if (!gravity) settings.gravity = v3_splat(0);
    assert_true(tum_world_configure(world, &settings, &(tum_error){0}));
    return world;
}

tum_world *earth(void) { return world_with(true, true); }
tum_world *restless_earth(void) { return world_with(false, true); }
tum_world *space(void) { return world_with(false, false); }

void set_gravity(tum_world *world, v3 gravity) {
    tum_settings settings = *tum_world_settings(world);
    settings.gravity = gravity;
    assert_true(tum_world_configure(world, &settings, &(tum_error){0}));
}

void tilt(tum_world *world, double degrees) {
    set_gravity(world, v3_from((dv3){GRAVITY * sin(degrees * M_PI / 180), -GRAVITY * cos(degrees * M_PI / 180), 0}));
}

static tum_body_def of_shape(tum_shape_def shape) {
    tum_body_def def = tum_default_body();
    def.shape = tum_shape_create(&shape, &(tum_error){0});
    assert_non_null(def.shape);
    return def;
}

tum_body_def box(double x, double y, double z) { return of_shape((tum_shape_def){.type = TUM_BOX, .size = {x, y, z}}); }
tum_body_def ball(double radius) { return of_shape((tum_shape_def){.type = TUM_SPHERE, .radius = radius}); }
tum_body_def capsule(double radius, double height) {
    return of_shape((tum_shape_def){.type = TUM_CAPSULE, .radius = radius, .height = height});
}

tum_body_def at(tum_body_def def, double x, double y, double z) {
    def.position = (dv3){x, y, z};
    return def;
}

tum_body_def moving(tum_body_def def, v3 velocity, v3 spin) {
    def.velocity = velocity;
    def.angular_velocity = spin;
    return def;
}

tum_body_def fixed(tum_body_def def) {
    def.motion = TUM_STATIC;
    return def;
}

static void require(bool accepted, const tum_error *error) {
    if (!accepted) fail_msg("%s", error->message);
}

tum_body_def choose_body(size_t index, const tum_body_def *defs, size_t count) {
    assert_true(index < count);
    for (size_t i = 0; i < count; i++)
        if (i != index) tum_shape_release(defs[i].shape);
    return defs[index];
}

tum_id add(tum_world *world, tum_body_def def) {
    tum_error error;
    tum_id id = tum_body_create(world, &def, &error);
    tum_shape_release(def.shape);
    require(id, &error);
    return id;
}

tum_id add_ground(tum_world *world, float friction) {
    tum_body_def def = fixed(at(box(200, 2, 200), 0, -1, 0));
    def.friction = friction;
    return add(world, def);
}

tum_id add_ball_joint(tum_world *world, tum_id a, tum_id b, dv3 anchor) {
    tum_error error;
    tum_id id = tum_joint_create(
        world, &(tum_joint_def){.type = TUM_BALL, .a = a, .b = b, .has_anchor = true, .anchor = anchor}, &error);
    require(id, &error);
    return id;
}

void run(tum_world *world, int ticks) {
    while (ticks--) tum_world_step(world);
}

void run_validated(tum_world *world, int ticks) {
    for (int i = 0; i < ticks; i++) {
        tum_world_step(world);
        const char *fault = tum_world_find_fault(world);
        if (fault) fail_msg("after tick %u: %s", (unsigned)tum_world_tick(world), fault);
    }
}

void push(tum_world *world, tum_push what) {
    tum_error error;
    require(tum_world_push(world, &what, &error), &error);
}

tum_body_state state_of(const tum_world *world, tum_id id) {
    tum_body_state state;
    assert_true(tum_body_read(world, id, &state));
    return state;
}

tum_body_def describe(const tum_world *world, tum_id id) {
    tum_body_def def;
    assert_true(tum_body_describe(world, id, &def));
    return def;
}

void update(tum_world *world, tum_id id, const tum_body_def *def) {
    tum_error error;
    require(tum_body_update(world, id, def, &error), &error);
}

double distance(dv3 a, dv3 b) { return dv3_length(dv3_sub(a, b)); }

dv3 spin_momentum(const tum_world *world, tum_id id) {
    tum_body_facts facts;
    assert_true(tum_body_examine(world, id, &facts));
    dv3 spin = dv3_from(state_of(world, id).angular_velocity);
    const double *m = facts.world_inertia;
    return (dv3){dv3_dot((dv3){m[0], m[1], m[2]}, spin), dv3_dot((dv3){m[3], m[4], m[5]}, spin),
                 dv3_dot((dv3){m[6], m[7], m[8]}, spin)};
}

double kinetic_energy(const tum_world *world, tum_id id) {
    tum_body_facts facts;
    assert_true(tum_body_examine(world, id, &facts));
    tum_body_state state = state_of(world, id);
    return (facts.mass * v3_length2(state.velocity) +
            dv3_dot(spin_momentum(world, id), dv3_from(state.angular_velocity))) /
           2;
}

v3 random_vector(uint64_t *seed, float size) {
    float x = random_between(seed, -size, size), y = random_between(seed, -size, size);
    return (v3){x, y, random_between(seed, -size, size)};
}

quat random_rotation(uint64_t *seed) { return tum_quat_from_rotation_vector(random_vector(seed, 2)); }
