#include "server/journal/records.h"

#include <assert.h>
#include <errno.h>

#include "server/journal/upgrade.h"

// Where each item is in a record.
enum { TICK, HASH, METHOD = HASH, PARAMS, SENDER, ROLE, PLAYER, COMMAND_ITEMS };

// ---- Writing

void tum_put_tick_record(tum_writer *records, uint64_t tick, const uint64_t *hash) {
    tum_put_array(records, hash ? 2 : 1);
    tum_put_uint(records, tick);
    if (hash) tum_put_uint(records, *hash);
}

void tum_put_command_record(tum_writer *records, const tum_call *call) {
    assert(call->method->changes);
    msgpack_object params = call->params ? *call->params : (msgpack_object){.type = MSGPACK_OBJECT_NIL};

    tum_put_array(records, COMMAND_ITEMS);
    tum_put_uint(records, tum_world_tick(call->instance->world));
    tum_put_string(records, call->method->name);
    msgpack_pack_object(TUM_PACKER(records), params);
    tum_put_uint(records, call->sender->id);
    tum_put_string(records, tum_role_names[call->sender->role]);
    tum_put_string(records, call->sender->player.text);
}

// ---- Playback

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
static bool refuse_segment(const tum_segment *segment, const char *cause, tum_fault *fault) {
    if (errno == ENOMEM) return tum_refuse(fault, TUM_CODE_LIMIT, "the system refused memory for %s", segment->source);
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "%s is damaged, or from a later version: %s", segment->source,
                      cause);
}

static bool step_to(tum_playback *playback, const tum_segment *segment, uint64_t tick, tum_fault *fault) {
    tum_world *world = playback->instance->world;
    if (tick < tum_world_tick(world)) return refuse_segment(segment, "its ticks go back", fault);

    while (tum_world_tick(world) < tick) {
        if (playback->before_step && !playback->before_step(playback, fault)) return false;
        tum_world_step(world);
        playback->ticks++;
    }
    return true;
}

static bool is_unsigned(const msgpack_object *object) { return object->type == MSGPACK_OBJECT_POSITIVE_INTEGER; }

static bool is_name(const msgpack_object *object) {
    return object->type == MSGPACK_OBJECT_STR && object->via.str.size <= TUM_MAX_NAME_BYTES;
}

static bool read_sender(const msgpack_object *items, tum_sender *sender) {
    if (!is_unsigned(&items[SENDER]) || !is_name(&items[ROLE]) || !is_name(&items[PLAYER])) return false;

    *sender = (tum_sender){.id = items[SENDER].via.u64};
    tum_name_copy(&sender->player, tum_text_in(&items[PLAYER]));
    for (sender->role = TUM_ROLE_NONE; sender->role <= TUM_ROLE_SERVER; sender->role++)
        if (tum_text_is(tum_text_in(&items[ROLE]), tum_role_names[sender->role])) return true;
    return false;
}

// NULL unless it is one that a journal can hold.
static const tum_method *read_method(const msgpack_object *items) {
    if (!is_name(&items[METHOD])) return NULL;
    const tum_method *method = tum_find_method(tum_text_in(&items[METHOD]), TUM_ROLE_SERVER, NULL);
    return method && method->changes && !method->hosted ? method : NULL;
}

// Returns false if the record makes no sense or, with ENOMEM in errno, if there is no memory to apply it.
static bool play_command(tum_playback *playback, const tum_segment *segment, const msgpack_object *items) {
    const tum_method *method = read_method(items);
    tum_sender sender;
    if (!method || !read_sender(items, &sender)) return false;
    if (sender.id > playback->last_sender) playback->last_sender = sender.id;
    playback->commands++;

    tum_fault refusal;
    tum_writer unused_result = {0};
    tum_call call = {
        .method = method,
        .params = items[PARAMS].type == MSGPACK_OBJECT_NIL ? NULL : &items[PARAMS],
        .sender = &sender,
        .config = &playback->config,
        .instance = playback->instance,
        .fault = &refusal,
        .reply = &unused_result,
    };
    errno = 0;
    tum_upgrade_command(segment->label.version.text, &call, &sender);
    bool is_applied = tum_execute(&call);
    bool lacks_memory = !is_applied && errno == ENOMEM;
    tum_writer_free(&unused_result);

    // To go on would drop a command that a client was told is stored.
    if (lacks_memory) {
        errno = ENOMEM;
        return false;
    }

    // Another version may move bodies otherwise, so that a command finds, say, that its joint has broken.
    if (!is_applied) {
        if (!playback->refusals)
            tum_refuse(&playback->first_refusal, refusal.code, "%s: %s", method->name, refusal.message);
        playback->refusals++;
        note_difference(playback);
    }
    errno = 0;
    return true;
}

static bool play_record(tum_playback *playback, const tum_segment *segment, const msgpack_object *record,
                        tum_fault *fault) {
    uint32_t count = record->type == MSGPACK_OBJECT_ARRAY ? record->via.array.size : 0;
    const msgpack_object *items = record->via.array.ptr;
    if (!count || !is_unsigned(&items[TICK])) return refuse_segment(segment, "a record has no tick", fault);
    if (!step_to(playback, segment, items[TICK].via.u64, fault)) return false;

    if (count == 1) return true;
    if (count == 2 && is_unsigned(&items[HASH])) {
        compare_hash(playback, items[HASH].via.u64);
        return true;
    }
    if (count == COMMAND_ITEMS && play_command(playback, segment, items)) return true;
    return refuse_segment(segment, "it holds a command that this version doesn't know", fault);
}

static bool play_frame(tum_playback *playback, const tum_segment *segment, tum_bytes frame, tum_fault *fault) {
    msgpack_zone *zone = tum_zone_create();
    msgpack_object list = {0};
    bool ok = tum_unpack_value(frame.data, frame.size, zone, &list) && list.type == MSGPACK_OBJECT_ARRAY;
    if (!ok) refuse_segment(segment, "a frame is no list of records", fault);

    for (uint32_t i = 0; ok && !has_stopped(playback) && i < list.via.array.size; i++)
        ok = play_record(playback, segment, &list.via.array.ptr[i], fault);
    msgpack_zone_free(zone);
    return ok;
}

static bool play_checkpoint(tum_playback *playback, const tum_segment *segment, tum_fault *fault) {
    tum_fault cause;
    tum_instance *stored = tum_instance_load(&playback->config, segment->state.data, segment->state.size, &cause);
    if (!stored) return refuse_segment(segment, cause.message, fault);
    if (segment->label.last_sender > playback->last_sender) playback->last_sender = segment->label.last_sender;

    uint64_t tick = tum_world_tick(stored->world);
    if (!playback->instance) {
        playback->instance = stored;
        playback->agreed_tick = tick;
        return true;
    }

    uint64_t hash = tum_instance_hash(stored);
    tum_instance_destroy(stored);
    if (segment->label.reason == TUM_CHECKPOINT_RECOVERY) tum_world_drop_all_senders(playback->instance->world);
    if (!step_to(playback, segment, tick, fault)) return false;
    compare_hash(playback, hash);
    return true;
}

bool tum_play_segment(tum_playback *playback, const tum_segment *segment, tum_fault *fault) {
    errno = 0;
    bool ok = play_checkpoint(playback, segment, fault);
    for (uint32_t i = 0; ok && !has_stopped(playback) && i < segment->frames.count; i++)
        ok = play_frame(playback, segment, segment->frames.items[i], fault);
    return ok;
}
