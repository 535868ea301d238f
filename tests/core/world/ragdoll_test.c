// A ragdoll that is thrown on the floor comes to rest and sleeps.
#include "tests/core/world/trials.h"

enum { THROWS = IS_SANITIZED ? 2 : 12 };

#define ALLOWED_S 15.0

// It is made standing on the origin, and each part and joint is then moved as one throw says.
typedef struct {
    tum_world *world;
    uint64_t seed;
    quat rotation;
    v3 velocity;
} doll;

static doll start_doll(uint64_t seed) {
    doll made = {.world = earth(), .seed = seed};
    made.rotation = seed % 2 ? random_rotation(&made.seed) : QUAT_IDENTITY;
    made.velocity = random_vector(&made.seed, 2);
    return made;
}

// Turned about the hips, and lifted clear of the floor.
static dv3 place_of(const doll *made, double x, double y) {
    return dv3_add((dv3){0, 1.5, 0}, dv3_rotate(made->rotation, (dv3){x, y - 1, 0}));
}

static tum_id add_part(doll *made, tum_body_def part, double x, double y) {
    part.position = place_of(made, x, y);
    part.rotation = quat_mul(made->rotation, part.rotation);
    part.velocity = v3_add(made->velocity, random_vector(&made->seed, 0.5f));
    return add(made->world, part);
}

static void link_parts(const doll *made, tum_joint_type type, tum_id a, tum_id b, double x, double y, v3 axis,
                       tum_joint_options options) {
    tum_joint_def joint = joint_at(type, a, b, place_of(made, x, y), quat_rotate(made->rotation, axis));
    joint.options = options;
    add_joint(made->world, joint);
}

// ---- The doll of docs/examples/ragdoll.json, with limits, damping, rolling resistance, and friction in its elbows and
// knees

static tum_body_def flesh(tum_body_def part, double mass) {
    // Nothing else slows what hangs from a socket.
    part.angular_damping = part.shape->type == TUM_BOX ? 2 : 8;
    part.linear_damping = part.shape->type == TUM_CAPSULE ? 0.5f : 0;
    part.rolling_resistance = 0.1f;
    return weighing(part, mass);
}

static tum_joint_options socket(float swing, float twist) {
    return (tum_joint_options){
        .has_swing_limit = true, .swing_limit = swing, .has_limits = true, .low = -twist, .high = twist};
}

static tum_joint_options knuckle(float bend, float friction) {
    return (tum_joint_options){.has_limits = true, .high = bend, .has_motor = true, .motor_max_force = friction};
}

static void add_example_doll(doll *made) {
    const v3 up = {0, 1, 0};
    tum_id pelvis = add_part(made, flesh(box(0.32, 0.2, 0.2), 12), 0, 1);
    tum_id chest = add_part(made, flesh(box(0.36, 0.4, 0.22), 24), 0, 1.32);
    tum_id head = add_part(made, flesh(ball(0.11), 5), 0, 1.67);
    link_parts(made, TUM_BALL, chest, pelvis, 0, 1.11, up, socket(0.5f, 0.5f));
    link_parts(made, TUM_BALL, head, chest, 0, 1.54, up, socket(0.6f, 1));
    for (int side = -1; side <= 1; side += 2) {
        const v3 level = {0, 0, TUM_PI / 2};
        tum_id arm = add_part(made, flesh(turned(capsule(0.05, 0.32), level), 2.2), 0.35 * side, 1.45);
        tum_id forearm = add_part(made, flesh(turned(capsule(0.05, 0.32), level), 1.8), 0.67 * side, 1.45);
        tum_id thigh = add_part(made, flesh(capsule(0.07, 0.45), 8), 0.09 * side, 0.675);
        tum_id shin = add_part(made, flesh(capsule(0.07, 0.45), 4.5), 0.09 * side, 0.225);
        link_parts(made, TUM_BALL, arm, chest, 0.19 * side, 1.45, (v3){side, 0, 0}, socket(1.5f, 0.8f));
        link_parts(made, TUM_HINGE, forearm, arm, 0.51 * side, 1.45, (v3){0, -side, 0}, knuckle(2.4f, 0.5f));
        link_parts(made, TUM_BALL, thigh, pelvis, 0.09 * side, 0.9, v3_neg(up), socket(1.1f, 0.4f));
        link_parts(made, TUM_HINGE, shin, thigh, 0.09 * side, 0.45, (v3){1, 0, 0}, knuckle(2.3f, 1));
    }
}

// ---- A doll on free ball joints

static void add_socket(const doll *made, tum_id a, tum_id b, double x, double y) {
    add_ball_joint(made->world, a, b, place_of(made, x, y));
}

static tum_body_def damped(tum_body_def part, float damping) {
    part.linear_damping = damping;
    part.angular_damping = damping;
    return part;
}

static void add_loose_doll(doll *made, float damping) {
    tum_id trunk = add_part(made, damped(box(0.4, 0.42, 0.2), damping), 0, 1.25);
    tum_id hips = add_part(made, damped(box(0.34, 0.16, 0.2), damping), 0, 0.88);
    tum_id head = add_part(made, damped(ball(0.11), damping), 0, 1.66);
    add_socket(made, trunk, hips, 0, 1);
    add_socket(made, trunk, head, 0, 1.52);
    for (int limb = 0; limb < 4; limb++) {
        bool is_arm = limb < 2;
        double x = (is_arm ? 0.29 : 0.11) * (limb % 2 ? 1 : -1);
        double top = is_arm ? 1.47 : 0.77;
        tum_id upper = add_part(made, damped(capsule(0.06, 0.3), damping), x, top - 0.2);
        tum_id lower = add_part(made, damped(capsule(0.06, 0.3), damping), x, top - 0.6);
        add_socket(made, is_arm ? trunk : hips, upper, x, top);
        add_socket(made, upper, lower, x, top - 0.4);
    }
}

// ---- Tests

static void expect_sleep(const doll *made, int throw_number) {
    add_ground(made->world, 0.6f);
    expect_at_most(time_to_sleep(made->world, ALLOWED_S), ALLOWED_S, "s to sleep; throw %d", throw_number);
    tum_world_destroy(made->world);
}

static void the_example_doll_sleeps(void **state) {
    (void)state;
    for (int i = 0; i < THROWS; i++) {
        doll made = start_doll(i);
        add_example_doll(&made);
        expect_sleep(&made, i);
    }
}

static void a_damped_loose_doll_sleeps(void **state) {
    (void)state;
    for (int i = 0; i < THROWS; i++) {
        doll made = start_doll(i);
        add_loose_doll(&made, 2);
        expect_sleep(&made, i);
    }
}

// With no damping it need never sleep: an upper limb that is clear of the floor spins freely between its two sockets,
// and the head may roll round the neck. But its trunk lies still, and nothing drives the rest.
static void a_loose_doll_lies_still(void **state) {
    (void)state;
    enum { TRUNK = 1, PARTS = 11 };
    for (int i = 0; i < THROWS; i++) {
        doll made = start_doll(i);
        add_loose_doll(&made, 0);
        add_ground(made.world, 0.6f);
        run_for(made.world, ALLOWED_S - 5);
        dv3 start = state_of(made.world, TRUNK).position;
        double lying = energy_of(made.world, TRUNK, PARTS);
        double moved = 0;
        double gain = 0;
        for (int tick = 0; tick < ticks_in(made.world, 5); tick++) {
            run(made.world, 1);
            moved = worse(moved, distance(state_of(made.world, TRUNK).position, start));
            gain = worse(gain, energy_of(made.world, TRUNK, PARTS) / lying - 1);
        }
        expect_at_most(moved, 0.01, "m moved by the trunk; throw %d", i);
        expect_at_most(gain, 0.005, "of the energy gained; throw %d", i);
        tum_world_destroy(made.world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        trial_test(the_example_doll_sleeps),
        trial_test(a_damped_loose_doll_sleeps),
        trial_test(a_loose_doll_lies_still),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
