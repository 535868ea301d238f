#include <errno.h>
#include <stdio.h>

#include "server/commands/memory_needs.h"
#include "server/commands/methods.h"
#include "server/commands/preparation.h"
#include "server/hosting/log.h"
#include "server/hosting/room.h"
#include "server/hosting/storage/records.h"
#include "server/hosting/storage/state.h"

#define UNAWAITED_NS (100 * TUM_MILLISECOND) // for which a change that no response waits for gathers company
#define UNSYNCED_NS (10 * TUM_SECOND)        // for which motion alone may stay off the disk
#define CHECKPOINT_NS (600 * TUM_SECOND)     // between checkpoints of a world that changes, at most
// A checkpoint is made when recovery would take a world's share of the first, or the second if that is more.
#define REDO_NS (4 * TUM_SECOND)
#define LEAST_REDO_NS (100 * TUM_MILLISECOND)
#define MAX_HASH_CREDIT_NS (4 * TUM_MILLISECOND)

enum {
    SAVE_SHARE = 50,  // checkpoints for that reason take at most one part in this many of a world's time
    HASH_SHARE = 100, // hashes for `replay` take one part in this many of one core, for all worlds together
    PARCEL_BYTES = 64 << 10,
    MAX_QUEUED_MIB = 512,
};

typedef struct tum_tally tally;

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t most(uint64_t a, uint64_t b) { return a > b ? a : b; }

static tum_ledger *ledger_of(const tum_room *room) {
    return room->host->store && room->instance ? (tum_ledger *)room->instance->journal : NULL;
}

static bool is_sound(const tum_ledger *ledger) {
    return atomic_load(&ledger->health) == TUM_LEDGER_SOUND && !ledger->tally.has_ended;
}

static uint64_t worlds_of(const tum_ledger *ledger) { return most(atomic_load(&ledger->store->running), 1); }

// ---- Parcels

void tum_parcel_free(tum_parcel *parcel) {
    tum_writer_free(&parcel->frame);
    free(parcel->state);
    free(parcel);
}

static tum_parcel *open_parcel(tum_ledger *ledger) {
    if (ledger->tally.open) return ledger->tally.open;
    tum_parcel *parcel = ledger->tally.open = tum_alloc(1, sizeof *parcel);
    tum_put_raw(&parcel->frame, (uint8_t[TUM_FRAME_HEADER_BYTES]){0}, TUM_FRAME_HEADER_BYTES);
    parcel->count_at = tum_begin_array(&parcel->frame);
    return parcel;
}

static uint64_t commit_of(tum_ledger *ledger) {
    tum_parcel *parcel = open_parcel(ledger);
    if (!parcel->commit) {
        parcel->commit = ledger->tally.last_commit = tum_host_open_commit(ledger->store->host);
        ledger->tally.send_by_ns = least(ledger->tally.send_by_ns, tum_now_ns() + UNAWAITED_NS);
        ledger->tally.sync_by_ns = TUM_NEVER;
    }
    return parcel->commit;
}

uint64_t tum_ledger_await(tum_ledger *ledger) {
    ledger->tally.is_awaited = true;
    return commit_of(ledger);
}

static void send_parcel(tum_ledger *ledger) {
    tally *own = &ledger->tally;
    tum_parcel *parcel = own->open;
    own->open = NULL;
    own->is_awaited = false;
    own->send_by_ns = TUM_NEVER;
    if (!parcel) return;
    tum_end_array(&parcel->frame, parcel->count_at, parcel->records);
    tum_scribe_post(ledger, parcel);
}

// Counts the bytes that were just written past the open frame's end as a record.
static void keep_record(tum_ledger *ledger, size_t bytes) {
    tum_parcel *parcel = ledger->tally.open;
    parcel->frame.size += bytes;
    parcel->records++;
    atomic_fetch_sub_explicit(&ledger->credit, (int64_t)bytes, memory_order_relaxed);
}

static void mark(tum_ledger *ledger, const tum_instance *instance, const uint64_t *hash) {
    tum_writer *frame = &open_parcel(ledger)->frame;
    size_t start = frame->size;
    tum_put_mark(frame, ledger->tally.marked_tick = tum_world_tick(instance->world), hash);
    size_t bytes = frame->size - start;
    frame->size = start;
    keep_record(ledger, bytes);
}

static void mark_tick(tum_ledger *ledger, const tum_instance *instance) {
    if (tum_world_tick(instance->world) != ledger->tally.marked_tick) mark(ledger, instance, NULL);
}

static bool has_credit(const tum_ledger *ledger, uint64_t bytes) {
    return atomic_load_explicit(&ledger->credit, memory_order_relaxed) >= (int64_t)bytes;
}

// ---- Commands

static bool make_room(tum_ledger *ledger, uint64_t bytes, tum_fault *fault) {
    if (atomic_load_explicit(&ledger->store->queued_bytes, memory_order_relaxed) > (uint64_t)MAX_QUEUED_MIB << 20)
        return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the disk is %d MiB behind; try again later", MAX_QUEUED_MIB);
    return has_credit(ledger, TUM_MARGIN_BYTES + bytes) || tum_scribe_reserve(ledger, bytes) ||
           tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the disk has no room for this change: %s", strerror(errno));
}

static int count_bytes(void *total, const char *data, size_t size) {
    (void)data;
    *(uint64_t *)total += size;
    return 0;
}

// A large command is copied into the frame, whose buffer grows by doubling.
static bool grow_frame(tum_writer *frame, const tum_call *call) {
    if (!call->session || !call->params || call->session->working.size < TUM_SMALL_CLAIM_BYTES) return true;
    uint64_t size = TUM_MARGIN_BYTES; // and the rest of the record
    msgpack_pack_object(&(msgpack_packer){&size, count_bytes}, *call->params);
    if (frame->size + size <= frame->capacity) return true;
    uint64_t claimed = size + frame->capacity;
    if (!tum_claim_memory(call->config->memory, claimed, TUM_MEMORY_BRIEF, call->fault)) return false;
    tum_writer_reserve(frame, size);
    tum_release_memory(call->config->memory, claimed);
    return true;
}

// A leave can't be refused, or its forces would last for ever. If it doesn't fit, the world is reloaded, which ends
// them too; and in a world that was reloaded there are none to end.
static bool admit(tum_journal *journal, const tum_call *call) {
    tum_ledger *ledger = (tum_ledger *)journal;
    bool is_leave = call->method == &tum_sender_drop_method;
    ledger->tally.admitted_bytes = 0;
    if (!is_sound(ledger))
        return is_leave ||
               tum_refuse(call->fault, TUM_CODE_UNAVAILABLE, "%s",
                          ledger->tally.has_ended ? "the server is shutting down"
                                                  : "the world can't be stored just now, so it takes no changes");
    if (call->method->hosted == TUM_HOSTED_STEP) return make_room(ledger, 0, call->fault);
    tum_writer *frame = &open_parcel(ledger)->frame;
    if (!is_leave && !grow_frame(frame, call)) return false;
    size_t start = frame->size;
    tum_put_command(frame, call);
    ledger->tally.admitted_bytes = frame->size - start;
    frame->size = start;
    ledger->tally.started_ns = tum_now_ns();
    return is_leave || make_room(ledger, ledger->tally.admitted_bytes, call->fault);
}

static uint64_t commit_for(tum_ledger *ledger, const tum_call *call) {
    ledger->tally.has_moved_since_commit = false; // a record has this tick
    bool is_unheard = call->session ? !call->session->task.expects_reply : call->method != &tum_avatar_spawn_method;
    return is_unheard ? commit_of(ledger) : tum_ledger_await(ledger);
}

static uint64_t record_command(tum_ledger *ledger, const tum_call *call) {
    tally *own = &ledger->tally;
    if (!own->admitted_bytes) return 0;
    keep_record(ledger, own->admitted_bytes);
    own->marked_tick = tum_world_tick(call->instance->world);
    own->has_changed = true;
    own->is_as_recovered = false;
    own->redo_ns += tum_now_ns() - own->started_ns + (call->preparation ? call->preparation->took_ns : 0);
    return commit_for(ledger, call);
}

// For a response that reports the world as it is now.
static uint64_t record_state(tum_ledger *ledger, const tum_call *call) {
    tally *own = &ledger->tally;
    if (!is_sound(ledger)) return own->is_as_recovered ? 0 : TUM_LOST_COMMIT;
    if (!has_credit(ledger, TUM_MARGIN_BYTES / 2) && !tum_scribe_reserve(ledger, 0))
        return own->has_moved_since_commit ? TUM_LOST_COMMIT : own->last_commit;
    mark(ledger, call->instance, call->reports_hash ? &call->hash : NULL);
    return commit_for(ledger, call);
}

static uint64_t record(tum_journal *journal, const tum_call *call) {
    tum_ledger *ledger = (tum_ledger *)journal;
    if (call->method->hosted == TUM_HOSTED_STEP || call->reports_hash) return record_state(ledger, call);
    if (call->method->changes) return record_command(ledger, call);
    // Another connection of the same player may just have made the avatar that this one is told of.
    bool names_avatar = call->method->hosted == TUM_HOSTED_JOIN && tum_map_find(call->params, "avatar");
    return names_avatar && is_sound(ledger) ? ledger->tally.last_commit : 0;
}

// ---- Ticks

void tum_ledger_before_step(tum_room *room) {
    tum_ledger *ledger = ledger_of(room);
    if (!ledger) return;
    if (ledger->tally.is_awaited && !room->batcher) send_parcel(ledger);
    ledger->tally.started_ns = tum_now_ns();
}

static uint64_t items_in(const tum_instance *instance) {
    tum_world_stats stats = tum_world_statistics(instance->world);
    return 1 + (uint64_t)stats.bodies + stats.joints + stats.contacts;
}

// A world may have grown a thousandfold since its last hash, and the next would then hold it as long as a checkpoint.
static uint64_t expected_hash_ns(const tally *own, const tum_instance *instance) {
    enum { ITEM_NS = 100 }; // the least that one takes
    uint64_t items = items_in(instance);
    return own->hash_ns + (items - least(items, own->hashed_items)) * ITEM_NS;
}

// As many ticks get a hash as the budget allows: the closer they are, the closer `replay` places a difference.
static void hash_if_cheap(tum_ledger *ledger, tum_instance *instance, uint64_t now_ns) {
    tally *own = &ledger->tally;
    uint64_t earned_ns = (now_ns - own->credited_at_ns) / (HASH_SHARE * worlds_of(ledger));
    own->hash_credit_ns = least(own->hash_credit_ns + earned_ns, MAX_HASH_CREDIT_NS);
    own->credited_at_ns = now_ns;
    if (own->hash_credit_ns < expected_hash_ns(own, instance) || !has_credit(ledger, TUM_MARGIN_BYTES)) return;
    if (now_ns < own->hashed_at_ns + TUM_MARK_INTERVAL_NS && !tum_world_statistics(instance->world).awake) return;
    uint64_t start_ns = tum_thread_time_ns(), hash = tum_instance_hash(instance);
    own->hash_ns = tum_thread_time_ns() - start_ns;
    own->hash_credit_ns -= least(own->hash_ns, own->hash_credit_ns);
    own->hashed_at_ns = now_ns;
    own->hashed_items = items_in(instance);
    mark(ledger, instance, &hash);
}

void tum_ledger_after_step(tum_room *room) {
    tum_ledger *ledger = ledger_of(room);
    if (!ledger) return;
    tally *own = &ledger->tally;
    uint64_t now_ns = tum_now_ns();
    own->redo_ns += now_ns - own->started_ns;
    own->has_changed = own->has_moved_since_commit = true;
    own->is_as_recovered = false;
    own->send_by_ns = least(own->send_by_ns, now_ns + TUM_MARK_INTERVAL_NS);
    own->sync_by_ns = least(own->sync_by_ns, now_ns + UNSYNCED_NS);
    if (is_sound(ledger)) hash_if_cheap(ledger, room->instance, now_ns);
}

// ---- Checkpoints

tum_parcel *tum_ledger_checkpoint(tum_ledger *ledger, tum_instance *instance, tum_occasion occasion) {
    tally *own = &ledger->tally;
    uint64_t start_ns = tum_thread_time_ns();
    size_t size;
    tum_fault fault;
    void *state = tum_save_within_budget(instance, &size, &fault);
    if (!state && !own->lacks_memory)
        tum_log(TUM_LOG_WARNING, "world %s puts off its checkpoint: %s", tum_quote(tum_text_of(ledger->name.text)).text,
                fault.message);
    own->lacks_memory = !state;
    if (!state) {
        errno = ENOMEM;
        return NULL;
    }
    tum_parcel *parcel = tum_alloc(1, sizeof *parcel);
    parcel->state = state;
    parcel->state_size = size;
    own->save_ns = own->hash_ns = tum_thread_time_ns() - start_ns;
    own->hashed_items = items_in(instance);
    parcel->label = (tum_segment_label){.world = ledger->name,
                                        .tick = tum_world_tick(instance->world),
                                        .last_sender = atomic_load(&ledger->store->host->last_sender),
                                        .occasion = occasion};
    tum_name_copy(&parcel->label.version, tum_text_of(ledger->store->options.version));
    own->redo_ns = 0;
    own->has_changed = false;
    own->checkpoint_by_ns = tum_now_ns() + CHECKPOINT_NS;
    // Any other checkpoint may fail and leave the journal to go on as it was.
    if (occasion == TUM_AT_CREATION || occasion == TUM_AT_RECOVERY) {
        own->marked_tick = parcel->label.tick;
        own->last_commit = 0;
        own->has_moved_since_commit = false;
    }
    return parcel;
}

static void send_checkpoint(tum_ledger *ledger, tum_instance *instance, tum_occasion occasion) {
    if (is_sound(ledger) && has_credit(ledger, TUM_MARGIN_BYTES / 2)) mark_tick(ledger, instance);
    send_parcel(ledger);
    tum_scribe_forfeit_excess(ledger);
    tum_parcel *checkpoint = tum_ledger_checkpoint(ledger, instance, occasion);
    if (checkpoint) {
        atomic_store(&ledger->checkpoint_is_pending, true);
        tum_scribe_post(ledger, checkpoint);
    } else {
        atomic_store(&ledger->has_failed_checkpoint, true);
    }
    ledger->tally.retry_ns = tum_now_ns() + most(TUM_RETRY_NS, SAVE_SHARE * ledger->tally.save_ns);
}

static bool wants_checkpoint(const tum_ledger *ledger, uint64_t now_ns) {
    const tally *own = &ledger->tally;
    if (atomic_load(&ledger->checkpoint_is_pending)) return false;
    if (atomic_load(&ledger->has_failed_checkpoint)) return now_ns >= own->retry_ns;
    uint64_t redo_ns = most(most(REDO_NS / worlds_of(ledger), LEAST_REDO_NS), SAVE_SHARE * own->save_ns);
    return atomic_load(&ledger->checkpoint_is_due) || own->redo_ns >= redo_ns ||
           (own->has_changed && now_ns >= own->checkpoint_by_ns);
}

// ---- Each round

static uint64_t tend_sound(tum_ledger *ledger, tum_instance *instance, uint64_t now_ns) {
    tally *own = &ledger->tally;
    if (wants_checkpoint(ledger, now_ns)) {
        send_checkpoint(ledger, instance, TUM_AT_INTERVAL);
    } else if (own->is_awaited || now_ns >= least(own->send_by_ns, own->sync_by_ns) ||
               (own->open && own->open->frame.capacity >= PARCEL_BYTES)) {
        if (has_credit(ledger, TUM_MARGIN_BYTES)) mark_tick(ledger, instance);
        if (now_ns >= own->sync_by_ns && own->marked_tick == tum_world_tick(instance->world)) commit_of(ledger);
        if (now_ns >= own->sync_by_ns) own->sync_by_ns = TUM_NEVER;
        atomic_store_explicit(&ledger->state_bytes, tum_world_state_bytes(instance->world), memory_order_relaxed);
        open_parcel(ledger); // even an empty one has the scribe look for space
        send_parcel(ledger);
    }
    return least(own->send_by_ns, own->sync_by_ns);
}

static bool take_reloaded(tum_ledger *ledger, tum_room *room) {
    pthread_mutex_lock(&ledger->lock);
    tum_instance *reloaded = ledger->reloaded;
    ledger->reloaded = NULL;
    pthread_mutex_unlock(&ledger->lock);
    if (!reloaded) return false;
    tum_instance_replace(room->instance, reloaded);
    tum_room_notice_changes(room);
    room->reloads++;
    ledger->tally.is_as_recovered = true;
    atomic_store(&ledger->health, TUM_LEDGER_DETACHED);
    return true;
}

static uint64_t tend_unsound(tum_ledger *ledger, tum_room *room, tum_ledger_health health, uint64_t now_ns) {
    tally *own = &ledger->tally;
    if (own->open) send_parcel(ledger); // to be lost
    if (health == TUM_LEDGER_BROKEN && take_reloaded(ledger, room)) {
        send_checkpoint(ledger, room->instance, TUM_AT_RECOVERY);
        return now_ns; // a paused world's clients are yet to see it
    }
    if (now_ns < own->retry_ns) return own->retry_ns;
    own->retry_ns = now_ns + TUM_RETRY_NS;
    if (health == TUM_LEDGER_BROKEN) tum_scribe_post(ledger, NULL);
    // In this order, since the scribe makes it sound before it says that the checkpoint is done.
    else if (!atomic_load(&ledger->checkpoint_is_pending) && atomic_load(&ledger->health) == TUM_LEDGER_DETACHED)
        send_checkpoint(ledger, room->instance, TUM_AT_RECOVERY);
    return own->retry_ns;
}

static void send_last_parcel(tum_ledger *ledger) {
    open_parcel(ledger)->is_last = ledger->tally.has_ended = true;
    send_parcel(ledger);
}

static void stop(tum_ledger *ledger, tum_instance *instance) {
    if (is_sound(ledger)) {
        // If the checkpoint doesn't fit, the journal still has it all.
        if (has_credit(ledger, 0)) mark_tick(ledger, instance);
        commit_of(ledger);
        if (ledger->tally.has_changed || atomic_load(&ledger->has_failed_checkpoint))
            send_checkpoint(ledger, instance, TUM_AT_SHUTDOWN);
    }
    send_last_parcel(ledger);
}

uint64_t tum_ledger_tend(tum_room *room) {
    tum_ledger *ledger = ledger_of(room);
    if (!ledger || ledger->tally.has_ended || room->batcher) return TUM_NEVER;
    if (!ledger->tally.knows_room) {
        ledger->tally.knows_room = true;
        pthread_mutex_lock(&ledger->lock);
        ledger->room = room;
        pthread_mutex_unlock(&ledger->lock);
    }
    tum_ledger_health health = atomic_load(&ledger->health);
    if (health == TUM_LEDGER_DOOMED)
        tum_room_close(room);
    else if (atomic_load(&ledger->store->is_stopping))
        stop(ledger, room->instance);
    else if (health == TUM_LEDGER_SOUND)
        return tend_sound(ledger, room->instance, tum_now_ns());
    else
        return tend_unsound(ledger, room, health, tum_now_ns());
    return TUM_NEVER;
}

// ---- Its life

uint64_t tum_ledger_erase(tum_room *room) {
    tum_ledger *ledger = ledger_of(room);
    if (!ledger) return 0;
    if (ledger->tally.has_ended) return TUM_LOST_COMMIT;
    send_parcel(ledger);
    uint64_t commit = commit_of(ledger);
    ledger->tally.open->erases = true;
    send_last_parcel(ledger);
    return commit;
}

static void close_ledger(tum_journal *journal) {
    tum_ledger *ledger = (tum_ledger *)journal;
    tum_parcel *unsent = ledger->tally.open;
    if (unsent && unsent->commit) tum_host_commit(ledger->store->host, unsent->commit, false);
    if (unsent) tum_parcel_free(unsent);
    tum_scribe_dismiss(ledger);
}

tum_ledger *tum_ledger_create(tum_store *store, const char *name, const char *folder_stem) {
    tum_ledger *ledger = tum_alloc(1, sizeof *ledger);
    ledger->journal = (tum_journal){.admit = admit, .record = record, .close = close_ledger};
    ledger->store = store;
    tum_name_copy(&ledger->name, tum_text_of(name));
    snprintf(ledger->folder_stem, sizeof ledger->folder_stem, "%s", folder_stem);
    atomic_init(&ledger->health, TUM_LEDGER_DETACHED);
    pthread_mutex_init(&ledger->lock, NULL);
    pthread_mutex_init(&ledger->space_lock, NULL);
    ledger->segment.file = -1;
    ledger->tally = (tally){.is_as_recovered = true, .send_by_ns = TUM_NEVER, .sync_by_ns = TUM_NEVER};
    return ledger;
}
