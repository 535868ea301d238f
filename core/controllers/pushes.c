#include "core/controllers/pushes.h"

#include <inttypes.h>

static const double MOST_AHEAD_S = 2;
enum { SENDERS_PER_BODY = 4 }; // a body may hold this many connections' worth of its owner's pushes

// What each type is called in messages.
static const struct {
    const char *linear_key, *angular_key, *needs;
} TYPES[] = {
    [TUM_PUSH_FORCE] = {.linear_key = "force", .angular_key = "torque", .needs = "dynamic"},
    [TUM_PUSH_IMPULSE] = {.linear_key = "impulse", .angular_key = "angular_impulse", .needs = "dynamic"},
    [TUM_PUSH_MOVE] = {.linear_key = "position", .angular_key = "rotation", .needs = "kinematic"},
    [TUM_PUSH_WALK] = {.linear_key = "velocity", .angular_key = "yaw", .needs = "a character"},
    [TUM_PUSH_DRIVE] = {.linear_key = "throttle", .angular_key = "steer", .needs = "a vehicle"},
};

static bool check_controls(const tum_controls *controls, tum_error *error) {
    return tum_check_range("throttle", controls->throttle, -1, 1, error) &&
           tum_check_range("steer", controls->steer, -1, 1, error) &&
           tum_check_range("brake", controls->brake, 0, 1, error) &&
           tum_check_range("handbrake", controls->handbrake, 0, 1, error);
}

static bool check_spring(const tum_point_spring *spring, tum_error *error) {
    return tum_check_point("spring.target", spring->target, error) &&
           tum_check_range("spring.hertz", spring->hertz, 0, 1000, error) &&
           tum_check_range("spring.max_stretch", spring->max_stretch, 0, TUM_MAX_COORDINATE, error);
}

bool tum_check_push(const tum_push *push, tum_error *error) {
    if (!tum_check_range("type", push->type, 0, TUM_PUSH_DRIVE, error) ||
        !tum_check_range("place", push->place, 0, TUM_AT_LOCAL_POINT, error))
        return false;
    if (push->type == TUM_PUSH_MOVE && !push->ticks)
        return tum_fail(error, TUM_BAD_REQUEST, "ticks: a move takes at least 1");
    double most_linear = push->type == TUM_PUSH_WALK ? TUM_MAX_SPEED : TUM_MAX_FORCE;
    return tum_check_vector(TYPES[push->type].linear_key, push->linear, most_linear, error) &&
           tum_check_vector(TYPES[push->type].angular_key, push->angular, TUM_MAX_FORCE, error) &&
           tum_check_name("key", push->key, error) && check_spring(&push->spring, error) &&
           (!push->has_rotation || tum_check_rotation("rotation", push->rotation, error)) &&
           tum_check_range("yaw", push->yaw, -1e9, 1e9, error) &&
           tum_check_range("jump", push->jump, 0, TUM_MAX_SPEED, error) && check_controls(&push->controls, error);
}

static tum_body_store *bodies_of(const tum_pushes *pushes) { return pushes->effects.pairs->bodies; }

static bool suits(const tum_push *push, const tum_body_properties *props) {
    if (push->type == TUM_PUSH_MOVE) return props->def.motion == TUM_KINEMATIC;
    if (push->type == TUM_PUSH_DRIVE) return props->def.vehicle;
    return push->type == TUM_PUSH_WALK ? props->def.motion == TUM_CHARACTER : props->dynamic;
}

// ---- Which replaces which. A body has one move, one walk and one drive, and a force for each key of its owner and of
// each admin's connection.

static bool is_replaceable(const tum_push *push) {
    return push->type == TUM_PUSH_FORCE ? push->key != NULL : push->type != TUM_PUSH_IMPULSE;
}

static bool is_in_replaceable(const tum_held_push *held) { return held->started && is_replaceable(&held->push); }

// Whose keys a force's key is among. Only a body's owner sends it capped pushes, and a new owner ends them, so they are
// all one player's, whichever connections they came by.
static uint64_t key_holder(const tum_push *push) { return push->capped ? UINT64_MAX : push->sender; }

static uint64_t replacement_hash(const tum_push *push) {
    uint64_t hash = (uint64_t)push->type << 32 | push->body;
    if (push->type != TUM_PUSH_FORCE) return hash;
    return hash ^ (tum_hash_text(push->key) + key_holder(push) * 0x9e3779b97f4a7c15u);
}

static bool replaces(const tum_push *push, const tum_push *other) {
    if (other->type != push->type || other->body != push->body) return false;
    return push->type != TUM_PUSH_FORCE ||
           (key_holder(other) == key_holder(push) && strcmp(other->key, push->key) == 0);
}

static uint32_t find_replaced(const tum_pushes *pushes, const tum_push *push) {
    if (!is_replaceable(push)) return TUM_NONE;
    FOR_EACH_MATCH(index, &pushes->replaceable, replacement_hash(push)) {
        if (replaces(push, &pushes->held.items[index].push)) return index;
    }
    return TUM_NONE;
}

// ---- Counting

// A player may have many connections, and its pushes may outlive them, so they are also counted by body.
static uint64_t count_key_of_body(tum_id body) { return 1ull << 63 | body; }

static uint32_t capped_count(const tum_pushes *pushes, uint64_t key) {
    uint32_t count = tum_table_find(&pushes->capped_counts, key);
    return count == TUM_NONE ? 0 : count;
}

static void add_to_capped_count(tum_pushes *pushes, uint64_t key, int change) {
    uint32_t count = capped_count(pushes, key);
    assert(change > 0 || count > 0);
    tum_table_remove(&pushes->capped_counts, key, count);
    if (count + (uint32_t)change) tum_table_add(&pushes->capped_counts, key, count + (uint32_t)change);
}

static void count_push(tum_pushes *pushes, const tum_push *push, int change) {
    pushes->count += (uint32_t)change;
    if (!push->capped) return;
    add_to_capped_count(pushes, push->sender, change);
    add_to_capped_count(pushes, count_key_of_body(push->body), change);
}

// ---- The list

static void enter_in_tables(tum_pushes *pushes, uint32_t index) {
    const tum_held_push *held = &pushes->held.items[index];
    if (is_in_replaceable(held)) tum_table_add(&pushes->replaceable, replacement_hash(&held->push), index);
    count_push(pushes, &held->push, 1);
}

static void remove_from_tables(tum_pushes *pushes, uint32_t index) {
    const tum_held_push *held = &pushes->held.items[index];
    if (is_in_replaceable(held)) tum_table_remove(&pushes->replaceable, replacement_hash(&held->push), index);
    count_push(pushes, &held->push, -1);
}

// It stays in the list until that is compacted, so indices hold.
static void mark_ended(tum_pushes *pushes, uint32_t index) {
    tum_held_push *held = &pushes->held.items[index];
    assert(!held->ended);
    remove_from_tables(pushes, index);
    free((char *)held->push.key);
    held->push.key = NULL;
    held->ended = true;
}

static void compact(tum_pushes *pushes) {
    if (pushes->count == pushes->held.count) return;
    tum_table_clear(&pushes->replaceable);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < pushes->held.count; i++) {
        const tum_held_push *held = &pushes->held.items[i];
        if (held->ended) continue;
        if (is_in_replaceable(held)) tum_table_add(&pushes->replaceable, replacement_hash(&held->push), kept);
        pushes->held.items[kept++] = *held;
    }
    assert(kept == pushes->count);
    pushes->held.count = kept;
}

void tum_hold_push(tum_pushes *pushes, tum_held_push held) {
    // A paused world may see any number come and go between steps.
    if (pushes->held.count > 2 * pushes->count + 64) compact(pushes);
    array_push(&pushes->held, held);
    enter_in_tables(pushes, pushes->held.count - 1);
}

// ---- Starting and ending

static bool is_zero_force(const tum_push *push) {
    return push->type == TUM_PUSH_FORCE && v3_is_zero(push->linear) && v3_is_zero(push->angular) &&
           push->spring.hertz == 0;
}

// A jump or a turn that has not had its step is not lost to the walk that replaces it.
static void inherit_from_walk(tum_push *walk, const tum_push *old, const tum_body_def *character) {
    float most = old->capped ? character->max_jump : old->jump;
    walk->jump = f_max(walk->jump, f_min(old->jump, most));
    if (walk->has_yaw) return;
    walk->has_yaw = old->has_yaw;
    walk->yaw = old->yaw;
}

// An impulse is done with once it starts. Anything else takes the place of what it replaces.
static void start(tum_pushes *pushes, uint32_t index, uint32_t body) {
    tum_held_push *held = &pushes->held.items[index];
    tum_push *push = &held->push;
    assert(!held->started && !held->ended);
    // There can be several: format 1 kept a keyed force for each of a player's connections.
    for (uint32_t replaced = find_replaced(pushes, push); replaced != TUM_NONE;
         replaced = find_replaced(pushes, push)) {
        const tum_push *old = &pushes->held.items[replaced].push;
        if (push->type == TUM_PUSH_MOVE) tum_stop_move(&pushes->effects, body, old);
        if (push->type == TUM_PUSH_WALK)
            inherit_from_walk(push, old, &tum_body_at(bodies_of(pushes), body)->props->def);
        mark_ended(pushes, replaced);
    }
    if (push->type == TUM_PUSH_IMPULSE) tum_deliver_impulse(&pushes->effects, body, push);
    if (push->type == TUM_PUSH_IMPULSE || is_zero_force(push)) {
        mark_ended(pushes, index);
        return;
    }
    if (push->type == TUM_PUSH_FORCE) tum_pin_force(&pushes->effects, body, push);
    if (is_replaceable(push)) tum_table_add(&pushes->replaceable, replacement_hash(push), index);
    held->started = true;
}

// A move that is under way stops its body.
static void finish(tum_pushes *pushes, uint32_t index) {
    const tum_held_push *held = &pushes->held.items[index];
    if (held->started && held->push.type == TUM_PUSH_MOVE) {
        uint32_t body = tum_body_index(bodies_of(pushes), held->push.body);
        if (body != TUM_NONE) tum_stop_move(&pushes->effects, body, &held->push);
    }
    mark_ended(pushes, index);
}

static bool check_room(const tum_pushes *pushes, const tum_push *push, bool due, tum_error *error) {
    if (due && (push->type == TUM_PUSH_IMPULSE || is_zero_force(push))) return true;
    // One that replaces another takes no more room, but from now on it counts against its own connection.
    uint32_t replaced = due ? find_replaced(pushes, push) : TUM_NONE;
    bool is_new = replaced == TUM_NONE;
    if (!is_new && pushes->held.items[replaced].push.sender == push->sender) return true;
    if (is_new && pushes->count >= pushes->most)
        return tum_fail(error, TUM_LIMIT, "a world holds at most %u pending and lasting forces (--max-forces)",
                        pushes->most);
    if (!push->capped) return true;
    if (capped_count(pushes, push->sender) >= pushes->most_per_sender)
        return tum_fail(error, TUM_LIMIT,
                        "a player may have at most %u pending and lasting forces (--max-player-forces)",
                        pushes->most_per_sender);
    if (is_new && capped_count(pushes, count_key_of_body(push->body)) / SENDERS_PER_BODY >= pushes->most_per_sender)
        return tum_fail(error, TUM_LIMIT, "a body takes at most %d times --max-player-forces from its owner",
                        SENDERS_PER_BODY);
    return true;
}

static const char *point_key_of(const tum_push *push) {
    if (push->type == TUM_PUSH_MOVE) return "position";
    return push->place == TUM_AT_LOCAL_POINT ? "local_point" : "point";
}

bool tum_add_push(tum_pushes *pushes, const tum_push *push, tum_error *error) {
    const tum_body_store *bodies = bodies_of(pushes);
    const tum_tick *tick = bodies->tick;
    uint32_t body;
    if (!tum_check_push(push, error) || !tum_check_point(point_key_of(push), push->point, error) ||
        !tum_locate_body(bodies, "body", push->body, &body, error))
        return false;
    if (!suits(push, tum_body_at(bodies, body)->props))
        return tum_fail(error, TUM_BAD_REQUEST, "body: %u is not %s", push->body, TYPES[push->type].needs);
    uint64_t latest = tick->number + (uint64_t)ceil(MOST_AHEAD_S * tick->settings.tick_rate);
    if (push->at_tick > latest)
        return tum_fail(error, TUM_BAD_REQUEST, "at_tick: got %" PRIu64 "; allowed is up to %" PRIu64 ", 2 s ahead",
                        push->at_tick, latest);
    // An impulse changes the velocity as it starts, so one that names a tick waits for the step itself.
    bool due = push->at_tick == 0 || (push->at_tick <= tick->number + 1 && push->type != TUM_PUSH_IMPULSE);
    if (!check_room(pushes, push, due, error)) return false;

    tum_held_push held = {.push = *push};
    held.push.key = push->type == TUM_PUSH_FORCE ? tum_copy_text(push->key) : NULL;
    held.push.rotation = push->has_rotation ? quat_normalize(push->rotation) : QUAT_IDENTITY;
    tum_hold_push(pushes, held);
    if (due) start(pushes, pushes->held.count - 1, body);
    return true;
}

void tum_drop_senders_pushes(tum_pushes *pushes, bool all, uint64_t sender) {
    for (uint32_t i = 0; i < pushes->held.count; i++) {
        tum_held_push *held = &pushes->held.items[i];
        if (held->ended || !held->push.sender || !(all || held->push.sender == sender)) continue;
        if (held->push.type != TUM_PUSH_IMPULSE && held->push.ticks != 1) {
            finish(pushes, i);
            continue;
        }
        // It still acts, but for nobody: a later connection may get the same number.
        remove_from_tables(pushes, i);
        held->push.sender = 0;
        enter_in_tables(pushes, i);
    }
}

void tum_cancel_players_pushes(tum_pushes *pushes, tum_id body) {
    for (uint32_t i = 0; pushes->capped_counts.count && i < pushes->held.count; i++) {
        const tum_held_push *held = &pushes->held.items[i];
        if (!held->ended && held->push.capped && held->push.body == body) finish(pushes, i);
    }
}

static uint32_t find_started(const tum_pushes *pushes, tum_push_type type, tum_id body) {
    return find_replaced(pushes, &(tum_push){.type = type, .body = body});
}

void tum_cancel_moves(tum_pushes *pushes, tum_id body, bool keep_walk) {
    uint32_t move = find_started(pushes, TUM_PUSH_MOVE, body);
    if (move != TUM_NONE) mark_ended(pushes, move);
    uint32_t walk = keep_walk ? TUM_NONE : find_started(pushes, TUM_PUSH_WALK, body);
    if (walk != TUM_NONE) mark_ended(pushes, walk);
}

const tum_push *tum_walk_of(const tum_pushes *pushes, tum_id body) {
    uint32_t index = find_started(pushes, TUM_PUSH_WALK, body);
    return index == TUM_NONE ? NULL : &pushes->held.items[index].push;
}

const tum_push *tum_drive_of(const tum_pushes *pushes, tum_id body) {
    uint32_t index = find_started(pushes, TUM_PUSH_DRIVE, body);
    return index == TUM_NONE ? NULL : &pushes->held.items[index].push;
}

// ---- In the step

// The body that a push acts on. If that has gone, or no longer suits it, the push ends and this gives TUM_NONE.
static uint32_t target_of(tum_pushes *pushes, uint32_t index) {
    const tum_held_push *held = &pushes->held.items[index];
    if (held->ended) return TUM_NONE;
    uint32_t body = tum_body_index(bodies_of(pushes), held->push.body);
    if (body != TUM_NONE && suits(&held->push, tum_body_at(bodies_of(pushes), body)->props)) return body;
    mark_ended(pushes, index);
    return TUM_NONE;
}

// Starts either the impulses that are scheduled for the coming step, or all the others that are.
static void start_scheduled(tum_pushes *pushes, bool impulses) {
    uint64_t coming = bodies_of(pushes)->tick->number + 1;
    for (uint32_t i = 0; i < pushes->held.count; i++) {
        const tum_held_push *held = &pushes->held.items[i];
        if (held->started || held->push.at_tick > coming || (held->push.type == TUM_PUSH_IMPULSE) != impulses) continue;
        uint32_t body = target_of(pushes, i);
        if (body != TUM_NONE) start(pushes, i, body);
    }
}

static void apply_pushes(tum_controller *controller) {
    tum_pushes *pushes = (tum_pushes *)controller;
    start_scheduled(pushes, true);
    for (uint32_t i = 0; i < pushes->held.count; i++) {
        const tum_held_push *held = &pushes->held.items[i];
        uint32_t body = held->started ? target_of(pushes, i) : TUM_NONE;
        if (body == TUM_NONE) continue;
        if (held->push.type == TUM_PUSH_FORCE) tum_exert_force(&pushes->effects, body, &held->push);
        if (held->push.type == TUM_PUSH_MOVE) tum_steer_move(&pushes->effects, body, &held->push);
    }
    tum_exert_capped_forces(&pushes->effects);
}

static void expire_pushes(tum_controller *controller) {
    tum_pushes *pushes = (tum_pushes *)controller;
    for (uint32_t i = 0; i < pushes->held.count; i++) {
        tum_held_push *held = &pushes->held.items[i];
        if (!held->started || held->ended) continue;
        held->push.jump = 0; // these two act once
        held->push.has_yaw = false;
        if (held->push.ticks == 1) finish(pushes, i);
        if (held->push.ticks > 1) held->push.ticks--;
    }
    // Now, so that a command that comes before the next step replaces them and not the other way round.
    start_scheduled(pushes, false);
    compact(pushes);
    tum_expire_allowances(&pushes->effects);
}

static void free_pushes(tum_controller *controller) {
    tum_pushes *pushes = (tum_pushes *)controller;
    for (uint32_t i = 0; i < pushes->held.count; i++) free((char *)pushes->held.items[i].push.key);
    array_free(&pushes->held);
    tum_table_free(&pushes->replaceable);
    tum_table_free(&pushes->capped_counts);
    tum_push_effects_free(&pushes->effects);
}

void tum_pushes_init(tum_pushes *pushes, tum_pair_store *pairs, uint32_t most, uint32_t most_per_sender) {
    static const tum_controller_hooks hooks = {
        .before_solve = apply_pushes, .after_step = expire_pushes, .free = free_pushes};
    *pushes = (tum_pushes){
        .controller.hooks = &hooks, .effects.pairs = pairs, .most = most, .most_per_sender = most_per_sender};
}
