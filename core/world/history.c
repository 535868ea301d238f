#include "core/bodies/motion.h"
#include "core/world/save.h"

enum { MOST_FRAMES = 10 * 1000 + 1 }; // ten seconds at the highest tick rate

static void free_frame(tum_frame *frame) {
    array_free(&frame->poses);
    array_free(&frame->proxies);
    tum_tree_free(&frame->tree);
}

static void clear_frame(tum_frame *frame) {
    frame->poses.count = 0;
    frame->proxies.count = 0;
}

void tum_history_free(tum_history *history) {
    for (uint32_t i = 0; i < history->frames.count; i++) free_frame(&history->frames.items[i]);
    free_frame(&history->open);
    array_free(&history->frames);
    array_free(&history->resting_since);
    history->pose_count = 0;
}

static bool is_recording(const tum_world *world) { return world->tick.settings.history > 0; }

uint64_t tum_resting_since(const tum_history *history, uint32_t index) {
    return index < history->resting_since.count ? history->resting_since.items[index] : 0;
}

static void set_resting_since(tum_history *history, uint32_t index, uint64_t tick) {
    while (history->resting_since.count <= index) array_push(&history->resting_since, 0);
    history->resting_since.items[index] = tick;
}

void tum_note_rest(tum_world *world, uint32_t index) {
    if (is_recording(world)) set_resting_since(&world->history, index, world->tick.number);
}

static tum_past_pose still_pose(const tum_body *body, dv3 center, quat rotation) {
    quat frame = tum_frame_rotation(body->props, rotation);
    return (tum_past_pose){.center = center, .pivot = body->props->center, .from = frame, .to = frame, .id = body->id};
}

void tum_write_back_rest(void *context, uint32_t index) {
    tum_world *world = context;
    tum_history *history = &world->history;
    const tum_body *body = tum_body_at(&world->bodies, index);
    uint64_t ticks = world->tick.number - tum_resting_since(history, index);
    const uint64_t most_poses = 2ul * TUM_MOST_PAST_POSES; // leeway, so that trimming is not done for every body
    for (uint32_t back = 1; back <= ticks && back <= history->frames.count && history->pose_count < most_poses;
         back++) {
        tum_frame *frame = &history->frames.items[history->frames.count - back];
        array_push(&frame->poses, still_pose(body, body->center, body->rotation));
        history->pose_count++;
    }
    if (history->pose_count >= most_poses) tum_trim_history(world);
    tum_note_rest(world, index);
}

void tum_begin_frame(tum_world *world) {
    if (!is_recording(world)) return;
    tum_frame *open = &world->history.open;
    clear_frame(open);
    for (uint32_t slot = 0; slot < world->bodies.awake_count; slot++) {
        const tum_body *body = tum_body_in_slot(&world->bodies, slot);
        tum_rigid_state now = tum_rigid_state_of(&world->bodies, body);
        array_push(&open->poses, still_pose(body, now.center, now.rotation));
    }
}

void tum_end_frame(tum_world *world) {
    if (!is_recording(world)) return;
    tum_history *history = &world->history;
    for (uint32_t slot = 0; slot < world->bodies.awake_count; slot++) {
        const tum_body *body = tum_body_in_slot(&world->bodies, slot);
        if (slot == history->open.poses.count)
            array_push(&history->open.poses, still_pose(body, body->center, body->rotation)); // woken in this step
        tum_rigid_state now = tum_rigid_state_of(&world->bodies, body);
        tum_past_pose *past = &history->open.poses.items[slot];
        past->shift = dv3_relative(now.center, past->center);
        past->to = tum_frame_rotation(body->props, now.rotation);
    }
    history->pose_count += history->open.poses.count;
    array_push(&history->frames, history->open);
    history->open = (tum_frame){0};
    tum_trim_history(world);
}

void tum_trim_history(tum_world *world) {
    tum_history *history = &world->history;
    if (!is_recording(world)) tum_history_free(history);
    double wanted = ceil(world->tick.settings.history * world->tick.settings.tick_rate);
    uint32_t dropped = 0;
    for (; dropped < history->frames.count; dropped++) {
        if (history->frames.count - dropped <= wanted && history->pose_count <= TUM_MOST_PAST_POSES) break;
        tum_frame *oldest = &history->frames.items[dropped];
        history->pose_count -= oldest->poses.count;
        if (history->open.poses.capacity) {
            free_frame(oldest);
        } else { // its memory serves the next
            history->open = *oldest;
            clear_frame(&history->open);
        }
    }
    history->frames.count -= dropped;
    if (dropped)
        memmove(history->frames.items, history->frames.items + dropped, history->frames.count * sizeof(tum_frame));
}

// ---- Saving

typedef struct AS_SAVED {
    tum_id id;
    dv3 center;
    v3 shift, pivot;
    quat from, to;
} saved_pose;

// One that is out of range is left out, so the body is absent from that tick.
static void read_pose(tum_archive *archive, tum_frame *frame) {
    saved_pose saved;
    ARCHIVE_RECORD(archive, &saved);
    double reach = dv3_length(saved.center) + v3_length(saved.shift) + v3_length(saved.pivot);
    if (!(reach < 100 * TUM_MAX_COORDINATE) || !quat_is_unit(saved.from) || !quat_is_unit(saved.to)) return;
    array_push(&frame->poses, (tum_past_pose){.id = saved.id,
                                              .center = saved.center,
                                              .shift = saved.shift,
                                              .pivot = saved.pivot,
                                              .from = saved.from,
                                              .to = saved.to});
}

static void write_pose(tum_archive *archive, const tum_past_pose *past) {
    saved_pose saved = {.id = past->id,
                        .center = past->center,
                        .shift = past->shift,
                        .pivot = past->pivot,
                        .from = past->from,
                        .to = past->to};
    ARCHIVE_RECORD(archive, &saved);
}

static void archive_frame(tum_archive *archive, tum_frame *frame) {
    uint32_t count = frame->poses.count;
    tum_archive_count(archive, &count, sizeof(saved_pose));
    array_reserve(&frame->poses, count);
    for (uint32_t i = 0; i < count; i++) {
        if (archive->reading)
            read_pose(archive, frame);
        else
            write_pose(archive, &frame->poses.items[i]);
    }
}

void tum_archive_history(tum_archive *archive, tum_world *world) {
    if (!is_recording(world)) return;
    tum_history *history = &world->history;
    uint32_t count = history->frames.count;
    tum_archive_count(archive, &count, 4);
    if (!tum_archive_require(archive, count <= world->tick.number && count <= MOST_FRAMES, "its history is too long"))
        return;
    for (uint32_t i = 0; i < count; i++) {
        if (archive->reading) array_push(&history->frames, (tum_frame){0});
        archive_frame(archive, &history->frames.items[i]);
        if (archive->reading) history->pose_count += history->frames.items[i].poses.count;
    }
    tum_ranking order = tum_bodies_by_id(&world->bodies);
    for (uint32_t i = 0; i < order.count; i++) {
        uint32_t index = order.items[i].item;
        if (tum_is_awake(tum_body_at(&world->bodies, index))) continue;
        uint64_t since = tum_resting_since(history, index);
        tum_archive_u64(archive, &since);
        if (archive->reading &&
            tum_archive_require(archive, since <= world->tick.number, "a body rests from the future"))
            set_resting_since(history, index, since);
    }
    array_free(&order);
}
