#include "core/dynamics/joints.h"

#include "core/dynamics/bodies.h"
#include "core/dynamics/boxes.h"
#include "core/dynamics/graph.h"
#include "core/dynamics/pairs.h"
#include "core/dynamics/sleep.h"

static const float SWAY_M_PER_S = 0.002f;

bool tum_check_joint_options(tum_joint_type type, const tum_joint_options *options, tum_error *error) {
    bool turns = type == TUM_BALL || type == TUM_HINGE;
    double least = type == TUM_DISTANCE ? 0 : -TUM_MAX_COORDINATE, top_speed = turns ? TUM_MAX_SPIN : TUM_MAX_SPEED;
    if (type == TUM_FIXED && (options->has_limits || options->has_motor || options->has_spring))
        return tum_fail(error, TUM_BAD_REQUEST, "%s: a fixed joint has no coordinate for it to act on",
                        options->has_limits  ? "limits"
                        : options->has_motor ? "motor"
                                             : "spring");
    if (type != TUM_BALL && options->has_swing_limit)
        return tum_fail(error, TUM_BAD_REQUEST, "swing_limit: only a ball joint has one");
    if (options->has_limits && options->low > options->high)
        return tum_fail(error, TUM_BAD_REQUEST, "limits: they are reversed: the low one, %g, is above the high one, %g",
                        options->low, options->high);
    return tum_check_range("limits", options->low, least, TUM_MAX_COORDINATE, error) &&
           tum_check_range("limits", options->high, least, TUM_MAX_COORDINATE, error) &&
           tum_check_range("swing_limit", options->swing_limit, 0, TUM_PI, error) &&
           tum_check_range("motor.speed", options->motor_speed, -top_speed, top_speed, error) &&
           tum_check_range(turns ? "motor.max_torque" : "motor.max_force", options->motor_max_force, 0, TUM_MAX_FORCE,
                           error) &&
           tum_check_range("spring.hertz", options->spring_hertz, 0, 1e4, error) &&
           tum_check_range("spring.damping_ratio", options->spring_damping_ratio, 0, 1e4, error) &&
           tum_check_range("spring.target", options->spring_target, least, TUM_MAX_COORDINATE, error) &&
           tum_check_range("break_force", options->break_force, 0, TUM_MAX_FORCE, error);
}

static tum_body_state frame_of(const tum_sim *sim, uint32_t body) {
    return body == TUM_NONE ? (tum_body_state){.rotation = QUAT_IDENTITY} : tum_state_of(sim, body);
}

static dv3 rotate_precisely(quat q, dv3 a) {
    dv3 axis = dv3_from(quat_vector(q)),
        t = dv3_scale(dv3_cross(axis, a), 2 / (dv3_dot(axis, axis) + (double)q.w * q.w));
    return dv3_add(dv3_add(a, dv3_scale(t, q.w)), dv3_cross(axis, t));
}

static dv3 to_world(const tum_body_state *frame, dv3 local) {
    return dv3_add(frame->position, rotate_precisely(frame->rotation, local));
}

static dv3 to_local(const tum_body_state *frame, dv3 point) {
    return rotate_precisely(quat_conjugate(frame->rotation), dv3_sub(point, frame->position));
}

static bool check_anchors(const tum_joint_def *def, tum_error *error) {
    if (def->has_anchor_b && def->type != TUM_DISTANCE)
        return tum_fail(error, TUM_BAD_REQUEST, "anchor_b: only a distance joint has one");
    if (def->has_anchor_b && def->has_local_anchor_b)
        return tum_fail(error, TUM_BAD_REQUEST, "anchor_b: give it or local_anchor_b, not both");
    if (def->has_anchor && def->has_local_anchor_a && (def->has_local_anchor_b || def->type == TUM_DISTANCE))
        return tum_fail(error, TUM_BAD_REQUEST, "anchor: give it or local_anchor_a, not both");
    if (def->type == TUM_DISTANCE && !def->b && !def->has_anchor_b && !def->has_local_anchor_b)
        return tum_fail(error, TUM_BAD_REQUEST, "anchor_b: a distance joint to the world needs one");
    if (!def->has_axis && (def->type == TUM_HINGE || def->type == TUM_SLIDER))
        return tum_fail(error, TUM_BAD_REQUEST, "axis: a hinge or a slider needs one");
    if (def->has_axis && !(v3_length2(def->axis) > 1e-30f && v3_length2(def->axis) < INFINITY))
        return tum_fail(error, TUM_BAD_REQUEST, "axis: it is zero; it must have a direction");
    return tum_check_point("anchor", def->anchor, error) && tum_check_point("anchor_b", def->anchor_b, error) &&
           tum_check_point("local_anchor_a", def->local_anchor_a, error) &&
           tum_check_point("local_anchor_b", def->local_anchor_b, error);
}

// An anchor that is not given is where the other is, or failing that (and for a distance) at its body's origin.
static void place_anchors(const tum_joint_def *def, const tum_body_state frames[2], dv3 anchor[2]) {
    bool shared = def->type != TUM_DISTANCE;
    dv3 point = def->has_anchor                     ? def->anchor
                : def->has_local_anchor_a           ? to_world(&frames[0], def->local_anchor_a)
                : def->has_local_anchor_b && shared ? to_world(&frames[1], def->local_anchor_b)
                                                    : frames[0].position;
    dv3 point_b = shared ? point : def->has_anchor_b ? def->anchor_b : frames[1].position;
    anchor[0] = def->has_local_anchor_a ? def->local_anchor_a : to_local(&frames[0], point);
    anchor[1] = def->has_local_anchor_b ? def->local_anchor_b : to_local(&frames[1], point_b);
}

bool tum_design_joint(const tum_sim *sim, const tum_joint_def *def, uint32_t body_a, uint32_t body_b, tum_joint *joint,
                      tum_error *error) {
    if (!tum_check_range("type", def->type, 0, TUM_JOINT_TYPES - 1, error) || !check_anchors(def, error) ||
        !tum_check_joint_options(def->type, &def->options, error))
        return false;
    if (body_a == body_b) return tum_fail(error, TUM_BAD_REQUEST, "b: a joint needs two different bodies");
    tum_body_state frames[2] = {frame_of(sim, body_a), frame_of(sim, body_b)};
    *joint = (tum_joint){.type = def->type, .body = {body_a, body_b}, .options = def->options};
    place_anchors(def, frames, joint->anchor);
    dv3 at = to_world(&frames[0], joint->anchor[0]);
    // With no axis, a ball joint's cone opens towards the body.
    v3 axis = v3_normalize_or(def->has_axis ? def->axis : dv3_relative(frames[0].position, at), (v3){0, 1, 0});
    v3 across = v3_perpendicular(axis);
    quat frame = tum_quat_from_matrix((m3){axis, across, v3_cross(axis, across)});
    for (int side = 0; side < 2; side++)
        joint->frame[side] = quat_normalize(quat_mul(quat_conjugate(frames[side].rotation), frame));
    if (def->type == TUM_DISTANCE)
        joint->value = joint->length = (float)dv3_length(dv3_sub(at, to_world(&frames[1], joint->anchor[1])));
    return true;
}

tum_joint_pose tum_joint_pose_of(const tum_sim *sim, const tum_joint *joint) {
    tum_joint_pose now = {0};
    for (int side = 0; side < 2; side++) {
        tum_body_state frame = frame_of(sim, joint->body[side]);
        now.anchor[side] = to_world(&frame, joint->anchor[side]);
        now.frame[side] = quat_mul(frame.rotation, joint->frame[side]);
    }
    v3 gap = dv3_relative(now.anchor[0], now.anchor[1]);
    if (joint->type == TUM_DISTANCE) now.value = v3_length(gap);
    if (joint->type == TUM_SLIDER) now.value = quat_unrotate(now.frame[1], gap).x;
    if (joint->type == TUM_BALL || joint->type == TUM_HINGE) {
        quat relative = quat_mul(quat_conjugate(now.frame[1]), now.frame[0]);
        double twist = 2 * tum_atan2(relative.x, relative.w), turn = 2 * (double)TUM_PI;
        now.value = (float)(twist + turn * floor((joint->value - twist) / turn + 0.5));
    }
    return now;
}

static uint8_t kind_of(const tum_joint_options *options, tum_joint_type type) {
    bool plain = !(options->has_limits || options->has_swing_limit || options->has_motor || options->has_spring);
    return (uint8_t)(type == TUM_BALL && plain ? TUM_LINK_PLAIN_BALL : TUM_LINK_JOINTS + type);
}

// Past a limit, the spring would press on the stop with a force that has no bound.
static void hold_target_within_limits(tum_joint *joint) {
    tum_joint_options *options = &joint->options;
    if (!options->has_spring) return;
    if (!options->has_spring_target && options->spring_target == 0) options->spring_target = joint->length;
    options->has_spring_target = true;
    if (options->has_limits) options->spring_target = f_clamp(options->spring_target, options->low, options->high);
}

void tum_refresh_joint(tum_sim *sim, uint32_t index) {
    tum_joint *joint = &sim->joints.items[index];
    hold_target_within_limits(joint);
    const tum_joint_options *options = &joint->options;
    joint->kind = kind_of(options, joint->type);
    joint->driven = options->has_motor && options->motor_speed != 0 && options->motor_max_force > 0;
    joint->breakable = options->break_force > 0;
    if (joint->kind == TUM_LINK_PLAIN_BALL) joint->torque = v3_splat(0);
    for (int side = 0; side < 2 && joint->body[side] != TUM_NONE; side++) {
        const tum_traits *traits = sim->bodies.items[joint->body[side]].traits;
        joint->arm[side] =
            quat_unrotate(traits->principal, dv3_relative(joint->anchor[side], dv3_from(traits->center)));
    }
}

void tum_relieve_joint(tum_joint *joint) {
    memset(joint->forces, 0, sizeof joint->forces);
    joint->force = joint->torque = v3_splat(0);
    if (!isfinite(joint->value)) joint->value = 0;
}

static void note_jointed(tum_sim *sim, const tum_body *body) {
    sim->awake_joints_stale = true;
    if (!tum_is_awake(body)) return;
    tum_lane_sets *sets = tum_sets_of(sim, body->slot);
    sets->jointed = (uint8_t)((sets->jointed & ~tum_lane_bit(body->slot)) |
                              (body->first_joint != TUM_NONE ? tum_lane_bit(body->slot) : 0));
}

uint32_t tum_link_joint(tum_sim *sim, const tum_joint *joint) {
    uint32_t index = TAKE_INDEX(&sim->joints, &sim->vacant_joints);
    sim->joints.items[index] = *joint;
    sim->joint_count++;
    for (uint32_t side = 0; side < 2 && joint->body[side] != TUM_NONE; side++) {
        tum_body *body = &sim->bodies.items[joint->body[side]];
        EDGE_LINK(sim->joints.items, body->first_joint, 2 * index + side);
        note_jointed(sim, body);
    }
    tum_refresh_joint(sim, index);
    return index;
}

static void wake_both(tum_sim *sim, const uint32_t bodies[2]) {
    for (int side = 0; side < 2 && bodies[side] != TUM_NONE; side++) tum_wake(sim, bodies[side]);
}

static void disturb(tum_sim *sim, const uint32_t bodies[2]) {
    wake_both(sim, bodies);
    if (bodies[1] == TUM_NONE) return;
    // The smaller has the fewer pairs to go through.
    uint32_t smaller =
        bodies[sim->bodies.items[bodies[1]].traits->radius < sim->bodies.items[bodies[0]].traits->radius];
    tum_review_pairs(sim, smaller, false);
    tum_mark_fresh(sim, smaller);
}

void tum_announce_joint(tum_sim *sim, uint32_t index) { disturb(sim, sim->joints.items[index].body); }

void tum_set_joint_options(tum_sim *sim, uint32_t index, const tum_joint_options *options) {
    tum_joint *joint = &sim->joints.items[index];
    bool same_filter = joint->options.collide == options->collide;
    if (kind_of(&joint->options, joint->type) != kind_of(options, joint->type))
        joint->value = tum_joint_pose_of(sim, joint).value;
    joint->options = *options;
    tum_refresh_joint(sim, index);
    (same_filter ? wake_both : disturb)(sim, joint->body);
}

void tum_remove_joint(tum_sim *sim, uint32_t index) {
    tum_joint *joint = &sim->joints.items[index];
    for (uint32_t side = 0; side < 2 && joint->body[side] != TUM_NONE; side++) {
        tum_body *body = &sim->bodies.items[joint->body[side]];
        EDGE_UNLINK(sim->joints.items, body->first_joint, 2 * index + side);
        note_jointed(sim, body);
    }
    disturb(sim, joint->body);
    *joint = (tum_joint){0};
    sim->joint_count--;
    array_push(&sim->vacant_joints, index);
}

// ---- In the step

enum { LEAST_CHUNK = 512, LOOK_AHEAD = 24 };

// A slow spring or a long pendulum moves too slowly to stay awake as other bodies do, but is not at rest.
static bool is_swaying(const tum_sim *sim, const tum_joint *joint, const tum_body *body, const tum_link *link) {
    bool anchored = link->slot[0] == TUM_NONE || link->slot[1] == TUM_NONE;
    if (!anchored && !(link->kind != TUM_LINK_PLAIN_BALL && joint->options.has_spring)) return false;
    tum_kinetics now = tum_kinetics_of(sim, body);
    return v3_length(now.velocity) + v3_length(tum_spin_of(body->traits, &now)) * body->traits->radius > SWAY_M_PER_S;
}

static void list_joints_of(tum_sim *sim, const tum_body *body) {
    FOR_EACH_JOINT(entry, sim, body) {
        const tum_body *a = &sim->bodies.items[sim->joints.items[entry / 2].body[0]];
        if (entry % 2 == 0 || !(tum_is_awake(a) && a->traits->dynamic)) array_push(&sim->awake_joints, entry / 2);
    }
}

static void list_awake_joints(tum_sim *sim) {
    sim->awake_joints.count = 0;
    sim->awake_joints_stale = false;
    for (uint32_t slot = 0; slot < sim->awake; slot += LANES) {
        FOR_EACH_LANE(lane, tum_sets_of(sim, slot)->jointed) {
            const tum_body *body = &sim->bodies.items[tum_body_in(sim, slot + lane)];
            if (body->traits->dynamic) list_joints_of(sim, body);
        }
    }
}

static void link_joint(const tum_sim *sim, uint32_t index, tum_chunk *chunk) {
    tum_joint *joint = &sim->joints.items[index];
    tum_link *link = array_add(&chunk->links);
    tum_graph_join(sim, &sim->bodies.items[joint->body[0]],
                   joint->body[1] == TUM_NONE ? NULL : &sim->bodies.items[joint->body[1]], TUM_GROUNDED, link);
    link->item = joint;
    link->kind = joint->kind;
    const tum_body *member = &sim->bodies.items[joint->body[link->slot[0] == TUM_NONE || link->guest[0]]];
    tum_graph_mark(sim, member->slot,
                   TUM_ARTICULATED | (joint->driven || is_swaying(sim, joint, member, link) ? TUM_CARRIED : 0));
    if (joint->breakable) array_push(&chunk->breakable, index);
}

typedef struct {
    const tum_sim *sim;
    uint32_t first_chunk, chunk_count;
} linking;

static void link_chunk(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    const linking *job = context;
    const tum_sim *sim = job->sim;
    const uint32_t *listed = sim->awake_joints.items;
    uint64_t count = sim->awake_joints.count;
    for (uint64_t i = count * number / job->chunk_count, end = count * (number + 1) / job->chunk_count; i < end; i++) {
        if (i + LOOK_AHEAD < end) {
            __builtin_prefetch(&sim->joints.items[listed[i + LOOK_AHEAD]]);
            const uint32_t *soon = sim->joints.items[listed[i + LOOK_AHEAD / 2]].body;
            for (int side = 0; side < 2 && soon[side] != TUM_NONE; side++)
                __builtin_prefetch(&sim->bodies.items[soon[side]].traits);
        }
        link_joint(sim, listed[i], &sim->graph->chunks[job->first_chunk + number]);
    }
}

void tum_link_joints(tum_sim *sim) {
    if (sim->awake_joints_stale) list_awake_joints(sim);
    linking job = {sim, 0, u32_min((sim->awake_joints.count + LEAST_CHUNK - 1) / LEAST_CHUNK, TUM_JOINT_CHUNKS)};
    job.first_chunk = tum_graph_take_chunks(sim->graph, job.chunk_count);
    tum_parallel_for(sim->pool, job.chunk_count, link_chunk, &job);
}

void tum_find_broken_joints(tum_sim *sim) {
    sim->broken.count = 0;
    for (const tum_chunk *chunk = sim->graph->chunks; chunk < sim->graph->chunks + sim->graph->chunk_count; chunk++) {
        for (uint32_t i = 0; i < chunk->breakable.count; i++) {
            const tum_joint *joint = &sim->joints.items[chunk->breakable.items[i]];
            if (dv3_length(dv3_from(joint->force)) > joint->options.break_force)
                array_push(&sim->broken, chunk->breakable.items[i]);
        }
    }
}
