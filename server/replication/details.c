#include "server/replication/details.h"

#include "core/world/attachments.h"

// ---- In an entry

static const char *const joint_type_names[TUM_JOINT_TYPES] = {[TUM_BALL] = "ball",
                                                              [TUM_HINGE] = "hinge",
                                                              [TUM_SLIDER] = "slider",
                                                              [TUM_FIXED] = "fixed",
                                                              [TUM_DISTANCE] = "distance"};

entry_details details_of_entry(const tum_world *world, tum_id id) {
    enum { KEY_BYTES = 10, WHEEL_BYTES = 68, JOINT_BYTES = 136 };
    const tum_vehicle_def *vehicle = tum_body_vehicle(world, id);
    entry_details details = {.wheels = vehicle ? vehicle->wheel_count : 0,
                             .joints = tum_body_outline_joints(world, id, NULL)};
    details.keys = !!details.wheels + !!details.joints;
    details.bytes = details.keys * KEY_BYTES + details.wheels * WHEEL_BYTES + details.joints * JOINT_BYTES;
    return details;
}

static tum_writer *key(tum_writer *writer, const char *name) {
    tum_put_string(writer, name);
    return writer;
}

static void put_vector(tum_writer *writer, v3 vector) {
    tum_put_array(writer, 3);
    for (int axis = 0; axis < 3; axis++) tum_put_float(writer, v3_at(vector, axis));
}

static void put_wheel(tum_writer *writer, const tum_wheel_def *wheel) {
    tum_put_map(writer, 4);
    put_vector(key(writer, "position"), wheel->position);
    tum_put_float(key(writer, "radius"), wheel->radius);
    tum_put_float(key(writer, "width"), wheel->width);
    tum_put_float(key(writer, "travel"), wheel->travel);
}

static void put_joint(tum_writer *writer, const tum_joint_outline *joint) {
    bool has_axis = tum_joint_kinds[joint->type].has_axis;
    tum_put_map(writer, 4 + !!joint->b + has_axis);
    tum_put_uint(key(writer, "id"), joint->id);
    tum_put_string(key(writer, "type"), joint_type_names[joint->type]);
    if (joint->b) tum_put_uint(key(writer, "b"), joint->b);
    put_vector(key(writer, "local_anchor_a"), v3_from(joint->anchor[0]));
    dv3 far = joint->anchor[1]; // it may be in the world, which needs doubles
    tum_put_doubles(key(writer, "local_anchor_b"), (const double[]){far.x, far.y, far.z}, 3);
    if (has_axis) put_vector(key(writer, "local_axis"), joint->axis);
}

void details_put_entry(tum_writer *writer, const tum_world *world, tum_id id) {
    const tum_vehicle_def *vehicle = tum_body_vehicle(world, id);
    if (vehicle) {
        tum_put_array(key(writer, "wheels"), vehicle->wheel_count);
        for (uint32_t i = 0; i < vehicle->wheel_count; i++) put_wheel(writer, &vehicle->wheels[i]);
    }
    tum_joint_outlines joints = {0};
    if (tum_body_outline_joints(world, id, &joints)) tum_put_array(key(writer, "joints"), joints.count);
    for (uint32_t i = 0; i < joints.count; i++) put_joint(writer, &joints.items[i]);
    array_free(&joints);
}

// ---- In each snapshot

static void put_wheel_states(tum_writer *writer, const tum_world *world, tum_id id) {
    enum { COMPRESSION_STEPS = 126, ANGLE_STEPS_PER_RAD = 1000, ROLL_STEPS_PER_TURN = 256 };
    const tum_vehicle_def *vehicle = tum_body_vehicle(world, id);
    tum_wheel_state wheels[TUM_MAX_WHEELS];
    uint32_t count = tum_vehicle_read_wheels(world, id, wheels);
    tum_put_array(writer, 1 + 3 * (size_t)count);
    tum_put_uint(writer, id);
    for (uint32_t i = 0; i < count; i++) {
        float travel = vehicle->wheels[i].travel;
        uint64_t roll = (uint64_t)lrintf(wheels[i].turns * ROLL_STEPS_PER_TURN);
        tum_put_uint(writer, travel > 0 ? (uint64_t)lrintf(wheels[i].compression / travel * COMPRESSION_STEPS) : 0);
        tum_put_int(writer, lrintf(wheels[i].angle * ANGLE_STEPS_PER_RAD));
        tum_put_uint(writer, roll % ((uint64_t)TUM_COUNTED_TURNS * ROLL_STEPS_PER_TURN));
    }
}

static void put_turn(tum_writer *writer, const tum_body_state *state, float tick_s) {
    tum_put_array(writer, 4);
    tum_put_uint(writer, state->id);
    for (int axis = 0; axis < 3; axis++) tum_put_float(writer, v3_at(state->angular_velocity, axis) * tick_s);
}

void details_put(message *out, message_bodies *bodies, const state_cache *cache, const tum_world *world) {
    if (bodies->vehicles.count) tum_put_array(message_key(out, "wheels"), bodies->vehicles.count);
    for (uint32_t i = 0; i < bodies->vehicles.count; i++)
        put_wheel_states(out->writer, world, cache->bodies.items[bodies->vehicles.items[i]].state.id);
    if (bodies->spinning.count) tum_put_array(message_key(out, "spinning"), bodies->spinning.count);
    for (uint32_t i = 0; i < bodies->spinning.count; i++)
        put_turn(out->writer, &cache->bodies.items[bodies->spinning.items[i]].state, cache->tick_s);
    bodies->vehicles.count = 0;
    bodies->spinning.count = 0;
}
