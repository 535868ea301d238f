#include "server/hosting/storage/records.h"

#include <errno.h>

enum { TICK, HASH, METHOD = HASH, PARAMS, SENDER, ROLE, PLAYER, COMMAND_ITEMS };

void tum_put_mark(tum_writer *records, uint64_t tick, const uint64_t *hash) {
    tum_put_array(records, hash ? 2 : 1);
    tum_put_uint(records, tick);
    if (hash) tum_put_uint(records, *hash);
}

void tum_put_command(tum_writer *records, const tum_call *call) {
    tum_put_array(records, COMMAND_ITEMS);
    tum_put_uint(records, tum_world_tick(call->instance->world));
    tum_put_string(records, call->method->name);
    msgpack_pack_object(TUM_PACKER(records), call->params ? *call->params : (msgpack_object){MSGPACK_OBJECT_NIL, {0}});
    tum_put_uint(records, call->sender->id);
    tum_put_string(records, tum_role_names[call->sender->role]);
    tum_put_string(records, call->sender->player.text);
}

void tum_playback_begin(tum_playback *playback, const tum_instance_config *config) {
    *playback = (tum_playback){.config = *config};
#define LIFT_LIMIT(name, fallback, least, most, meaning) playback->config.limits.name = (most);
    TUM_LIMITS(LIFT_LIMIT)
    playback->config.memory = NULL;
}

void tum_playback_end(tum_playback *playback) {
    tum_instance_destroy(playback->instance);
    playback->instance = NULL;
}

static bool has_stopped(const tum_playback *playback) { return playback->differs && playback->stops_at_difference; }

static void note_difference(tum_playback *playback) {
    if (!playback->differs) playback->differing_tick = tum_world_tick(playback->instance->world);
    playback->differs = true;
}

static void compare_hash(tum_playback *playback, uint64_t stored) {
    if (playback->differs) return;
    if (tum_instance_hash(playback->instance) != stored) {
        note_difference(playback);
        return;
    }
    playback->hashes++;
    playback->agreed_tick = tum_world_tick(playback->instance->world);
}

// Some libraries report a failed allocation as they would bad input, and only errno tells the two apart.
static bool refuse_record(const tum_segment *segment, const char *what, tum_fault *fault) {
    if (errno == ENOMEM)
        return tum_refuse(fault, TUM_CODE_LIMIT, "the system refused memory for %s", segment->path.text);
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "%s is damaged, or from a later version: %s", segment->path.text,
                      what);
}

static bool step_to(tum_playback *playback, const tum_segment *segment, uint64_t tick, tum_fault *fault) {
    tum_world *world = playback->instance->world;
    if (tick < tum_world_tick(world)) return refuse_record(segment, "its ticks go back", fault);
    for (; tum_world_tick(world) < tick; playback->ticks++) {
        if (playback->before_step && !playback->before_step(playback, fault)) return false;
        tum_world_step(world);
    }
    return true;
}

static bool is_count(const msgpack_object *object) { return object->type == MSGPACK_OBJECT_POSITIVE_INTEGER; }

static bool is_name(const msgpack_object *object) {
    return object->type == MSGPACK_OBJECT_STR && object->via.str.size <= TUM_MAX_NAME_BYTES;
}

static bool read_sender(const msgpack_object *items, tum_sender *sender) {
    if (!is_count(&items[SENDER]) || !is_name(&items[ROLE]) || !is_name(&items[PLAYER])) return false;
    *sender = (tum_sender){.id = items[SENDER].via.u64};
    tum_name_copy(&sender->player, tum_text_in(&items[PLAYER]));
    for (; sender->role <= TUM_ROLE_SERVER; sender->role++)
        if (tum_text_is(tum_text_in(&items[ROLE]), tum_role_names[sender->role])) return true;
    return false;
}

static bool play_command(tum_playback *playback, const msgpack_object *items) {
    tum_sender sender;
    tum_fault refusal;
    tum_writer unread = {0};
    tum_call call = {
        .method = is_name(&items[METHOD]) ? tum_find_method(tum_text_in(&items[METHOD]), TUM_ROLE_SERVER, NULL) : NULL,
        .params = items[PARAMS].type == MSGPACK_OBJECT_NIL ? NULL : &items[PARAMS],
        .sender = &sender,
        .config = &playback->config,
        .instance = playback->instance,
        .fault = &refusal,
        .reply = &unread,
    };
    if (!call.method || !call.method->changes || call.method->hosted || !read_sender(items, &sender)) return false;
    if (sender.id > playback->last_sender) playback->last_sender = sender.id;
    playback->commands++;
    // Where motion comes out otherwise, a command may find that its joint has broken.
    errno = 0;
    bool is_applied = tum_execute(&call), lacks_memory = !is_applied && errno == ENOMEM;
    if (!is_applied && !lacks_memory) {
        if (!playback->refusals++)
            tum_refuse(&playback->first_refusal, refusal.code, "%s: %s", call.method->name, refusal.message);
        note_difference(playback);
    }
    tum_writer_free(&unread);
    errno = lacks_memory ? ENOMEM : 0;
    return !lacks_memory; // to go on would drop a command that a client was told is stored
}

static bool play_record(tum_playback *playback, const tum_segment *segment, const msgpack_object *record,
                        tum_fault *fault) {
    uint32_t count = record->type == MSGPACK_OBJECT_ARRAY ? record->via.array.size : 0;
    const msgpack_object *items = record->via.array.ptr;
    if (!count || !is_count(&items[TICK])) return refuse_record(segment, "a record has no tick", fault);
    if (!step_to(playback, segment, items[TICK].via.u64, fault)) return false;
    bool has_hash = count == 2 && is_count(&items[HASH]);
    if (has_hash) compare_hash(playback, items[HASH].via.u64);
    return count == 1 || has_hash || (count == COMMAND_ITEMS && play_command(playback, items)) ||
           refuse_record(segment, "it holds a command that this version doesn't know", fault);
}

static bool play_frame(tum_playback *playback, const tum_segment *segment, tum_bytes frame, tum_fault *fault) {
    msgpack_zone *zone = tum_zone_create();
    msgpack_object list = {0};
    bool good = (tum_unpack_value(frame.data, frame.size, zone, &list) && list.type == MSGPACK_OBJECT_ARRAY) ||
                refuse_record(segment, "a frame is no list of records", fault);
    for (uint32_t i = 0; good && !has_stopped(playback) && i < list.via.array.size; i++)
        good = play_record(playback, segment, &list.via.array.ptr[i], fault);
    msgpack_zone_free(zone);
    return good;
}

static bool play_checkpoint(tum_playback *playback, const tum_segment *segment, tum_fault *fault) {
    tum_fault cause;
    tum_instance *stored = tum_instance_load(&playback->config, segment->state.data, segment->state.size, &cause);
    if (!stored) return refuse_record(segment, cause.message, fault);
    if (segment->label.last_sender > playback->last_sender) playback->last_sender = segment->label.last_sender;
    if (!playback->instance) {
        playback->instance = stored;
        playback->agreed_tick = tum_world_tick(stored->world);
        return true;
    }
    uint64_t tick = tum_world_tick(stored->world), hash = tum_instance_hash(stored);
    tum_instance_destroy(stored);
    if (segment->label.occasion == TUM_AT_RECOVERY) tum_world_drop_all_senders(playback->instance->world);
    if (!step_to(playback, segment, tick, fault)) return false;
    compare_hash(playback, hash);
    return true;
}

bool tum_play_segment(tum_playback *playback, const tum_segment *segment, tum_fault *fault) {
    errno = 0;
    bool good = play_checkpoint(playback, segment, fault);
    for (uint32_t i = 0; good && !has_stopped(playback) && i < segment->frames.count; i++)
        good = play_frame(playback, segment, segment->frames.items[i], fault);
    return good;
}
