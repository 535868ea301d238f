#include <inttypes.h>

#include "core/world/internal.h"

static const double MOST_AHEAD_S = 2;
enum { SENDERS_PER_BODY = 4 };

bool tum_check_push(const tum_push *push, tum_error *error) {
    static const char *const LINEAR[] = {"force", "impulse", "position", "velocity"}, *const ANGULAR[] = {
                                                                                          "torque", "angular_impulse",
                                                                                          "rotation", "yaw"};
    if (!tum_check_range("type", push->type, 0, TUM_PUSH_WALK, error) ||
        !tum_check_range("place", push->place, 0, TUM_AT_LOCAL_POINT, error))
        return false;
    if (push->type == TUM_PUSH_MOVE && !push->ticks)
        return tum_fail(error, TUM_BAD_REQUEST, "ticks: a move takes at least 1");
    return tum_check_vector(LINEAR[push->type], push->linear,
                            push->type == TUM_PUSH_WALK ? TUM_MAX_SPEED : TUM_MAX_FORCE, error) &&
           tum_check_vector(ANGULAR[push->type], push->angular, TUM_MAX_FORCE, error) &&
           tum_check_name("key", push->key, error) &&
           (!push->has_rotation || tum_check_rotation("rotation", push->rotation, error)) &&
           tum_check_range("yaw", push->yaw, -1e9, 1e9, error) &&
           tum_check_range("jump", push->jump, 0, TUM_MAX_SPEED, error);
}

static bool suits(const tum_push *push, const tum_traits *traits) {
    if (push->type == TUM_PUSH_MOVE) return traits->def.motion == TUM_KINEMATIC;
    return push->type == TUM_PUSH_WALK ? traits->def.motion == TUM_CHARACTER : traits->dynamic;
}

// ---- The list

static bool is_replaceable(const tum_push *push) {
    return push->type == TUM_PUSH_FORCE ? push->key != NULL : push->type != TUM_PUSH_IMPULSE;
}

// Whose keys a force's key is among. Only a body's owner sends it capped pushes, and a new owner ends them, so they are
// all one player's, whichever connections they came by.
static uint64_t key_holder(const tum_push *push) { return push->capped ? UINT64_MAX : push->sender; }

// A body has one move and one walk, and a force for each key of its owner and of each admin's connection.
static uint64_t identity_of(const tum_push *push) {
    uint64_t identity = (uint64_t)push->type << 32 | push->body;
    if (push->type != TUM_PUSH_FORCE) return identity;
    return identity ^ (tum_hash_text(push->key) + key_holder(push) * 0x9e3779b97f4a7c15u);
}

static uint32_t find_replaced(const tum_pushes *pushes, const tum_push *push) {
    if (!is_replaceable(push)) return TUM_NONE;
    FOR_EACH_MATCH(index, &pushes->replaceable, identity_of(push)) {
        const tum_push *other = &pushes->held.items[index].push;
        if (other->type == push->type && other->body == push->body &&
            (push->type != TUM_PUSH_FORCE ||
             (key_holder(other) == key_holder(push) && strcmp(other->key, push->key) == 0)))
            return index;
    }
    return TUM_NONE;
}

static uint32_t held_by(const tum_pushes *pushes, uint64_t sender) {
    uint32_t count = tum_table_find(&pushes->per_sender, sender);
    return count == TUM_NONE ? 0 : count;
}

// A player may have many connections, and its pushes may outlive them, so they are also counted by body.
static uint64_t body_key(tum_id body) { return 1ull << 63 | body; }

static void add_held(tum_pushes *pushes, uint64_t key, int change) {
    uint32_t count = held_by(pushes, key);
    tum_table_remove(&pushes->per_sender, key, count);
    if (count + (uint32_t)change) tum_table_add(&pushes->per_sender, key, count + (uint32_t)change);
}

static void count_push(tum_pushes *pushes, const tum_push *push, int change) {
    pushes->count += (uint32_t)change;
    if (!push->capped) return;
    add_held(pushes, push->sender, change);
    add_held(pushes, body_key(push->body), change);
}

static void spend(tum_pushes *pushes, uint32_t index) {
    tum_held_push *held = &pushes->held.items[index];
    if (held->started && is_replaceable(&held->push))
        tum_table_remove(&pushes->replaceable, identity_of(&held->push), index);
    count_push(pushes, &held->push, -1);
    free((char *)held->push.key);
    held->push.key = NULL;
    held->spent = true;
}

static void sweep_spent(tum_pushes *pushes) {
    if (pushes->count == pushes->held.count) return;
    tum_table_clear(&pushes->replaceable);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < pushes->held.count; i++) {
        const tum_held_push *held = &pushes->held.items[i];
        if (held->spent) continue;
        if (held->started && is_replaceable(&held->push))
            tum_table_add(&pushes->replaceable, identity_of(&held->push), kept);
        pushes->held.items[kept++] = *held;
    }
    pushes->held.count = kept;
}

void tum_hold_push(tum_world *world, tum_held_push held) {
    tum_pushes *pushes = &world->pushes;
    if (pushes->held.count > 2 * pushes->count + 64) sweep_spent(pushes);
    if (held.started && is_replaceable(&held.push))
        tum_table_add(&pushes->replaceable, identity_of(&held.push), pushes->held.count);
    count_push(pushes, &held.push, 1);
    array_push(&pushes->held, held);
}

static bool is_zero_force(const tum_push *push) {
    return push->type == TUM_PUSH_FORCE && v3_is_zero(push->linear) && v3_is_zero(push->angular);
}

// An impulse is done with once it starts. Anything else takes the place of what it replaces.
static void start(tum_world *world, uint32_t index, uint32_t body) {
    tum_pushes *pushes = &world->pushes;
    tum_held_push *held = &pushes->held.items[index];
    tum_push *push = &held->push;
    // There can be several: format 1 kept a keyed force for each of a player's connections.
    for (uint32_t replaced; (replaced = find_replaced(pushes, push)) != TUM_NONE;) {
        const tum_push *old = &pushes->held.items[replaced].push;
        if (push->type == TUM_PUSH_MOVE) tum_stop_steering(world, body, old);
        if (push->type == TUM_PUSH_WALK) { // a jump or a turn that has not had its step is not lost
            float most = old->capped ? world->sim.bodies.items[body].traits->def.max_jump : old->jump;
            push->jump = f_max(push->jump, f_min(old->jump, most));
            if (!push->has_yaw) push->has_yaw = old->has_yaw, push->yaw = old->yaw;
        }
        spend(pushes, replaced);
    }
    if (push->type == TUM_PUSH_IMPULSE) tum_deliver_impulse(world, body, push);
    if (push->type == TUM_PUSH_IMPULSE || is_zero_force(push)) {
        spend(pushes, index);
        return;
    }
    if (push->type == TUM_PUSH_FORCE) tum_pin_force(world, body, push);
    if (is_replaceable(push)) tum_table_add(&pushes->replaceable, identity_of(push), index);
    held->started = true;
}

static bool check_room(const tum_world *world, const tum_push *push, bool due, tum_error *error) {
    const tum_pushes *pushes = &world->pushes;
    if (due && (push->type == TUM_PUSH_IMPULSE || is_zero_force(push))) return true;
    // One that replaces another takes no more room, but from now on it counts against its own connection.
    uint32_t replaced = due ? find_replaced(pushes, push) : TUM_NONE;
    bool is_new = replaced == TUM_NONE;
    if (!is_new && pushes->held.items[replaced].push.sender == push->sender) return true;
    if (is_new && pushes->count >= world->config.max_pushes)
        return tum_fail(error, TUM_LIMIT, "a world holds at most %u pending and lasting forces (--max-forces)",
                        world->config.max_pushes);
    if (push->capped && held_by(pushes, push->sender) >= world->config.max_pushes_per_sender)
        return tum_fail(error, TUM_LIMIT,
                        "a player may have at most %u pending and lasting forces (--max-player-forces)",
                        world->config.max_pushes_per_sender);
    if (is_new && push->capped &&
        held_by(pushes, body_key(push->body)) / SENDERS_PER_BODY >= world->config.max_pushes_per_sender)
        return tum_fail(error, TUM_LIMIT, "a body takes at most %d times --max-player-forces from its owner",
                        SENDERS_PER_BODY);
    return true;
}

bool tum_world_push(tum_world *world, const tum_push *push, tum_error *error) {
    static const char *const NEEDS[] = {"dynamic", "dynamic", "kinematic", "a character"};
    const tum_sim *sim = &world->sim;
    uint32_t body;
    const char *point_key = push->type == TUM_PUSH_MOVE         ? "position"
                            : push->place == TUM_AT_LOCAL_POINT ? "local_point"
                                                                : "point";
    if (!tum_check_push(push, error) || !tum_check_point(point_key, push->point, error) ||
        !tum_locate_body(world, "body", push->body, &body, error))
        return false;
    if (!suits(push, sim->bodies.items[body].traits))
        return tum_fail(error, TUM_BAD_REQUEST, "body: %u is not %s", push->body, NEEDS[push->type]);
    uint64_t latest = sim->tick + (uint64_t)ceil(MOST_AHEAD_S * sim->settings.tick_rate);
    if (push->at_tick > latest)
        return tum_fail(error, TUM_BAD_REQUEST, "at_tick: got %" PRIu64 "; allowed is up to %" PRIu64 ", 2 s ahead",
                        push->at_tick, latest);
    bool due = push->at_tick == 0 || (push->at_tick <= sim->tick + 1 && push->type != TUM_PUSH_IMPULSE);
    if (!check_room(world, push, due, error)) return false;
    tum_held_push held = {.push = *push};
    held.push.key = push->type == TUM_PUSH_FORCE ? tum_copy_text(push->key) : NULL;
    held.push.rotation = push->has_rotation ? quat_normalize(push->rotation) : QUAT_IDENTITY;
    tum_hold_push(world, held);
    if (due) start(world, world->pushes.held.count - 1, body);
    return true;
}

static void end(tum_world *world, uint32_t index) {
    const tum_held_push *held = &world->pushes.held.items[index];
    uint32_t body =
        held->started && held->push.type == TUM_PUSH_MOVE ? tum_body_index(world, held->push.body) : TUM_NONE;
    if (body != TUM_NONE) tum_stop_steering(world, body, &held->push);
    spend(&world->pushes, index);
}

static void drop_senders(tum_world *world, bool all, uint64_t sender) {
    tum_release_motors(world, all, sender);
    for (uint32_t i = 0; i < world->pushes.held.count; i++) {
        tum_held_push *held = &world->pushes.held.items[i];
        if (held->spent || !held->push.sender || !(all || held->push.sender == sender)) continue;
        if (held->push.type != TUM_PUSH_IMPULSE && held->push.ticks != 1) {
            end(world, i);
        } else { // it still acts, but for nobody: a later connection may get the same number
            bool filed = held->started && is_replaceable(&held->push);
            if (filed) tum_table_remove(&world->pushes.replaceable, identity_of(&held->push), i);
            count_push(&world->pushes, &held->push, -1);
            held->push.sender = 0;
            count_push(&world->pushes, &held->push, 1);
            if (filed) tum_table_add(&world->pushes.replaceable, identity_of(&held->push), i);
        }
    }
}

void tum_world_drop_sender(tum_world *world, uint64_t sender) { drop_senders(world, false, sender); }
void tum_world_drop_all_senders(tum_world *world) { drop_senders(world, true, 0); }

void tum_cancel_players_pushes(tum_world *world, tum_id body) {
    for (uint32_t i = 0; world->pushes.per_sender.count && i < world->pushes.held.count; i++) {
        const tum_held_push *held = &world->pushes.held.items[i];
        if (!held->spent && held->push.capped && held->push.body == body) end(world, i);
    }
}

void tum_cancel_steering(tum_world *world, tum_id body, bool keep_walk) {
    for (tum_push_type type = TUM_PUSH_MOVE; type <= (keep_walk ? TUM_PUSH_MOVE : TUM_PUSH_WALK); type++) {
        uint32_t index = find_replaced(&world->pushes, &(tum_push){.type = type, .body = body});
        if (index != TUM_NONE) spend(&world->pushes, index);
    }
}

const tum_push *tum_walk_order(const tum_world *world, tum_id body) {
    uint32_t index = find_replaced(&world->pushes, &(tum_push){.type = TUM_PUSH_WALK, .body = body});
    return index == TUM_NONE ? NULL : &world->pushes.held.items[index].push;
}

// ---- In the step

// The body that a push can still act on, or TUM_NONE once it has been spent.
static uint32_t target_of(tum_world *world, uint32_t index) {
    const tum_held_push *held = &world->pushes.held.items[index];
    if (held->spent) return TUM_NONE;
    uint32_t body = tum_body_index(world, held->push.body);
    if (body != TUM_NONE && suits(&held->push, world->sim.bodies.items[body].traits)) return body;
    spend(&world->pushes, index);
    return TUM_NONE;
}

// Starts those scheduled for the coming step. Impulses wait for the step itself.
static void start_scheduled(tum_world *world, bool impulses) {
    for (uint32_t i = 0; i < world->pushes.held.count; i++) {
        const tum_held_push *held = &world->pushes.held.items[i];
        if (held->started || held->push.at_tick > world->sim.tick + 1 ||
            (held->push.type == TUM_PUSH_IMPULSE) != impulses)
            continue;
        uint32_t body = target_of(world, i);
        if (body != TUM_NONE) start(world, i, body);
    }
}

void tum_apply_pushes(tum_world *world) {
    start_scheduled(world, true);
    for (uint32_t i = 0; i < world->pushes.held.count; i++) {
        tum_held_push *held = &world->pushes.held.items[i];
        uint32_t body = held->started ? target_of(world, i) : TUM_NONE;
        if (body == TUM_NONE) continue;
        if (held->push.type == TUM_PUSH_FORCE) tum_exert_force(world, body, &held->push);
        if (held->push.type == TUM_PUSH_MOVE) tum_steer_to_goal(world, body, &held->push);
    }
    tum_exert_capped_forces(world);
}

void tum_expire_pushes(tum_world *world) {
    for (uint32_t i = 0; i < world->pushes.held.count; i++) {
        tum_held_push *held = &world->pushes.held.items[i];
        if (!held->started || held->spent) continue;
        held->push.jump = 0, held->push.has_yaw = false; // these act once
        if (held->push.ticks == 1) end(world, i);
        if (held->push.ticks > 1) held->push.ticks--;
    }
    // Now, so that a command that comes before the next step replaces them and not the other way round.
    start_scheduled(world, false);
    sweep_spent(&world->pushes);
    tum_expire_allowances(world);
}

void tum_pushes_free(tum_pushes *pushes) {
    for (uint32_t i = 0; i < pushes->held.count; i++) free((char *)pushes->held.items[i].push.key);
    array_free(&pushes->held);
    array_free(&pushes->allowances);
    array_free(&pushes->sums);
    tum_table_free(&pushes->replaceable);
    tum_table_free(&pushes->per_sender);
    tum_table_free(&pushes->allowances_by_body);
    tum_table_free(&pushes->sums_by_body);
    tum_joint_inputs_free(&pushes->joint_inputs);
}
