#include "clients/predictor/drawn_bodies.h"

#include "core/world/subset.h"

// The time constants of the offsets' decay. A handover must take longer than the time that it spans, or a body that is
// handed back would be seen to reverse.
static const double CORRECTION_S = 0.08;
static const double HANDOVER_SPANS = 2;
static const double FORGET_AFTER_HANDOVERS = 10;
enum { MAX_BODIES = 8192 }; // past which those that were handed back are forgotten at once

void tum_drawn_bodies_free(tum_drawn_bodies *drawn) {
    array_free(&drawn->bodies);
    array_free(&drawn->ids);
    tum_table_free(&drawn->by_id);
}

tum_drawn_body *tum_find_drawn_body(const tum_drawn_bodies *drawn, tum_id id) {
    uint32_t index = tum_table_find(&drawn->by_id, id);
    return index == TUM_NONE ? NULL : &drawn->bodies.items[index];
}

// ---- Poses

static tum_pose_offset offset_between(tum_frame_pose from, tum_frame_pose to) {
    return (tum_pose_offset){.shift = dv3_relative(to.position, from.position),
                             .turn = tum_quat_to_rotation_vector(quat_mul(to.rotation, quat_conjugate(from.rotation)))};
}

static tum_pose_offset scale_offset(tum_pose_offset offset, float factor) {
    return (tum_pose_offset){.shift = v3_scale(offset.shift, factor), .turn = v3_scale(offset.turn, factor)};
}

static tum_frame_pose add_offset(tum_frame_pose at, tum_pose_offset offset) {
    return (tum_frame_pose){.position = dv3_offset(at.position, offset.shift),
                            .rotation =
                                quat_normalize(quat_mul(tum_quat_from_rotation_vector(offset.turn), at.rotation))};
}

// Counted back from `after`, so that a whole tick is exact.
static tum_frame_pose between_ticks(const tum_drawn_body *body, float share) {
    return add_offset(body->after, scale_offset(offset_between(body->after, body->before), 1 - share));
}

// ---- Following the world

void tum_choose_drawn_bodies(tum_drawn_bodies *drawn, const tum_world *world, const tum_table *teleported) {
    for (uint32_t i = 0; i < drawn->bodies.count; i++) {
        tum_drawn_body *body = &drawn->bodies.items[i];
        body->is_predicted = false;
        if (tum_table_find(teleported, body->id) != TUM_NONE) *body = (tum_drawn_body){.id = body->id};
    }

    uint32_t count = tum_world_statistics(world).bodies;
    tum_id *ids = tum_alloc(count, sizeof *ids);
    tum_world_list_bodies(world, ids);
    for (uint32_t i = 0; i < count; i++) {
        if (!tum_body_is_movable(world, ids[i])) continue;
        if (!tum_find_drawn_body(drawn, ids[i])) {
            tum_table_add(&drawn->by_id, ids[i], drawn->bodies.count);
            array_push(&drawn->bodies, (tum_drawn_body){.id = ids[i]});
            array_push(&drawn->ids, ids[i]);
        }
        tum_drawn_body *body = tum_find_drawn_body(drawn, ids[i]);
        body->is_predicted = true;
        body->unpredicted_s = 0;
        body->has_jumped |= tum_table_find(teleported, body->id) != TUM_NONE;
    }
    free(ids);
}

void tum_record_poses(tum_drawn_bodies *drawn, const tum_world *world, bool is_first) {
    for (uint32_t i = 0; i < drawn->bodies.count; i++) {
        tum_drawn_body *body = &drawn->bodies.items[i];
        tum_body_state state;
        if (!body->is_predicted || !tum_body_read(world, body->id, &state)) continue;
        tum_frame_pose now = {.position = state.position, .rotation = state.rotation};
        body->before = is_first ? now : body->after;
        body->after = now;
        body->velocity = state.velocity;
    }
}

// ---- Offsets

void tum_begin_corrections(tum_drawn_bodies *drawn) {
    for (uint32_t i = 0; i < drawn->bodies.count; i++) {
        tum_drawn_body *body = &drawn->bodies.items[i];
        body->has_former = body->is_predicted;
        if (body->is_predicted) body->former = add_offset(between_ticks(body, drawn->share), body->correction);
    }
}

void tum_end_corrections(tum_drawn_bodies *drawn) {
    for (uint32_t i = 0; i < drawn->bodies.count; i++) {
        tum_drawn_body *body = &drawn->bodies.items[i];
        bool is_comparable = body->has_former && body->is_predicted;
        body->correction =
            is_comparable ? offset_between(between_ticks(body, drawn->share), body->former) : (tum_pose_offset){0};
        body->has_former = false;
    }
}

void tum_fade_offsets(tum_drawn_bodies *drawn, double elapsed_s, double span_s) {
    double handover_s = HANDOVER_SPANS * span_s;
    float correction_left = (float)exp(-elapsed_s / CORRECTION_S);
    float handover_left = (float)exp(-elapsed_s / handover_s);
    for (uint32_t i = drawn->bodies.count; i-- > 0;) {
        tum_drawn_body *body = &drawn->bodies.items[i];
        body->correction = scale_offset(body->correction, correction_left);
        body->handover = scale_offset(body->handover, handover_left);
        // One that was not seen in the last frame can't be seen to jump.
        if (body->is_undrawn) body->was_predicted = body->is_predicted;
        body->is_undrawn = true;
        if (body->is_predicted) continue;
        body->unpredicted_s += elapsed_s;
        if (body->unpredicted_s < FORGET_AFTER_HANDOVERS * handover_s && drawn->bodies.count <= MAX_BODIES) continue;

        // The last takes its place.
        uint32_t last = --drawn->bodies.count;
        tum_table_remove(&drawn->by_id, body->id, i);
        *body = drawn->bodies.items[last];
        drawn->ids.items[i] = drawn->ids.items[--drawn->ids.count];
        if (i == last) continue;
        tum_table_remove(&drawn->by_id, body->id, last);
        tum_table_add(&drawn->by_id, body->id, i);
    }
}

tum_frame_pose tum_pose_to_draw(const tum_drawn_bodies *drawn, tum_drawn_body *body, tum_frame_pose interpolated) {
    tum_frame_pose source =
        body->is_predicted ? add_offset(between_ticks(body, drawn->share), body->correction) : interpolated;
    if (body->is_predicted && !body->was_predicted && !body->has_jumped)
        body->handover = offset_between(source, add_offset(interpolated, body->handover));
    else if (!body->is_predicted && body->was_predicted)
        body->handover = offset_between(source, body->drawn);
    body->was_predicted = body->is_predicted;
    body->has_jumped = body->is_undrawn = false;
    body->drawn = add_offset(source, body->handover);
    return body->drawn;
}
