// A client's reading of snapshots, as docs/snapshots.md gives it.
#include "tests/server/replication/rig.h"

#define FOR_EACH_ITEM(item, map, key)                                                                                  \
    for (const msgpack_object *list_ = tum_map_find(map, key), *item = list_ ? list_->via.array.ptr : NULL;            \
         list_ && item < list_->via.array.ptr + list_->via.array.size; item++)

mirrored_body *mirror_of(client *user, tum_id id) {
    while (user->bodies.count <= id) array_push(&user->bodies, (mirrored_body){0});
    return &user->bodies.items[id];
}

uint32_t count_known(const client *user) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < user->bodies.count; i++) count += user->bodies.items[i].known;
    return count;
}

uint32_t count_events(const client *user, const char *type) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < user->events.count; i++) count += strcmp(user->events.items[i].type, type) == 0;
    return count;
}

static uint64_t integer_at(const msgpack_object *map, const char *key) {
    const msgpack_object *value = tum_map_find(map, key);
    return value ? value->via.u64 : 0;
}

static void copy_text(char *to, size_t size, const msgpack_object *map, const char *key) {
    const msgpack_object *text = tum_map_find(map, key);
    memset(to, 0, size);
    assert_true(!text || text->via.str.size < size);
    if (text) memcpy(to, text->via.str.ptr, text->via.str.size);
}

static mirrored_body *known_body(client *user, uint64_t id) {
    mirrored_body *body = mirror_of(user, (tum_id)id);
    if (!body->known)
        fail_msg("snapshot %llu names body %u, which hasn't entered", (unsigned long long)user->number, (tum_id)id);
    return body;
}

static mirrored_body *updated_body(client *user, uint64_t id, bool exact) {
    mirrored_body *body = known_body(user, id);
    if (body->updates++ && user->tick - body->updated_tick > body->longest_wait_ticks)
        body->longest_wait_ticks = user->tick - body->updated_tick;
    body->updated_tick = user->tick;
    body->exact = exact;
    body->state.id = (tum_id)id;
    return body;
}

static void read_packed(client *user, const msgpack_object *bin) {
    const tum_packed_pose *poses;
    uint32_t count;
    const char *fault = tum_packed_decode(&user->decoder, bin->via.bin.ptr, bin->via.bin.size, &poses, &count);
    if (fault) fail_msg("%s", fault);
    for (const tum_packed_pose *item = poses; item < poses + count; item++) {
        tum_body_state *state = &updated_body(user, item->id, false)->state;
        state->position = (dv3){item->position[0], item->position[1], item->position[2]};
        state->rotation = (quat){item->rotation[0], item->rotation[1], item->rotation[2], item->rotation[3]};
    }
}

static const msgpack_object *column(const msgpack_object *map, const char *key, uint32_t size) {
    const msgpack_object *list = tum_map_find(map, key);
    assert_true(list && list->via.array.size == size);
    return list->via.array.ptr;
}

static v3 read_v3(const msgpack_object *at) { return (v3){at[0].via.f64, at[1].via.f64, at[2].via.f64}; }

static void read_columns(client *user, const msgpack_object *map, const msgpack_object_array *ids) {
    const msgpack_object *positions = column(map, "position", 3 * ids->size);
    const msgpack_object *rotations = column(map, "rotation", 4 * ids->size);
    const msgpack_object *velocities = column(map, "velocity", 3 * ids->size);
    const msgpack_object *angular_velocities = column(map, "angular_velocity", 3 * ids->size);
    for (uint32_t i = 0; i < ids->size; i++) {
        const msgpack_object *p = &positions[3 * i];
        const msgpack_object *q = &rotations[4 * i];
        tum_body_state *state = &updated_body(user, ids->ptr[i].via.u64, true)->state;
        state->position = (dv3){p[0].via.f64, p[1].via.f64, p[2].via.f64};
        state->rotation = (quat){q[0].via.f64, q[1].via.f64, q[2].via.f64, q[3].via.f64};
        state->velocity = read_v3(&velocities[3 * i]);
        state->angular_velocity = read_v3(&angular_velocities[3 * i]);
        assert_true(isfinite(dv3_length(state->position) + quat_dot(state->rotation, state->rotation)));
        assert_true(isfinite(dv3_length(dv3_from(state->velocity)) + dv3_length(dv3_from(state->angular_velocity))));
    }
}

static void read_event(client *user, const msgpack_object *map) {
    received_event event = {.a = integer_at(map, "a"), .b = integer_at(map, "b"), .tick = integer_at(map, "tick")};
    copy_text(event.type, sizeof event.type, map, "type");
    assert_true(event.tick <= user->tick || event.type[1] == 'l'); // a client's arrival may predate a reset
    array_push(&user->events, event);
    bool begins = !strcmp(event.type, "contact_begin") || !strcmp(event.type, "sensor_enter");
    if (!begins && strcmp(event.type, "contact_end") != 0 && strcmp(event.type, "sensor_exit") != 0) return;
    uint32_t at = 0;
    for (const received_event *open = user->open.items; at < user->open.count; at++)
        if (open[at].a == event.a && open[at].b == event.b && open[at].type[0] == event.type[0]) break;
    if (begins == (at < user->open.count)) fail_msg("%s of %u and %u is out of turn", event.type, event.a, event.b);
    if (begins)
        array_push(&user->open, event);
    else
        user->open.items[at] = user->open.items[--user->open.count];
}

static void read_membership(client *user, const msgpack_object *map) {
    FOR_EACH_ITEM(id, map, "leave") {
        known_body(user, id->via.u64)->leaves++;
        mirror_of(user, id->via.u64)->known = false;
    }
    FOR_EACH_ITEM(id, map, "removed") {
        known_body(user, id->via.u64)->removals++;
        mirror_of(user, id->via.u64)->known = false;
    }
    FOR_EACH_ITEM(id, map, "teleported") known_body(user, id->via.u64)->teleports++;
    FOR_EACH_ITEM(entry, map, "enter") {
        mirrored_body *body = mirror_of(user, integer_at(entry, "id"));
        body->known = true;
        body->enters++;
        body->state.id = 0;
        assert_true(tum_map_find(entry, "shape") && tum_map_find(entry, "motion"));
        copy_text(body->name, sizeof body->name, entry, "name");
        copy_text(body->owner, sizeof body->owner, entry, "owner");
    }
}

static void read_snapshot(client *user, const msgpack_object *map) {
    assert_int_equal(integer_at(map, "number"), ++user->number);
    assert_true(tum_map_find(map, "tick") && tum_map_find(map, "seq") && integer_at(map, "seq") >= user->seq);
    user->tick = integer_at(map, "tick");
    user->seq = integer_at(map, "seq");
    user->more = tum_map_find(map, "more");
    assert_true(!user->more || tum_map_find(map, "more")->via.boolean);
    if (tum_map_find(map, "reset")) {
        user->resets++;
        user->bodies.count = 0;
        if (!user->keeps_pairs) user->open.count = 0;
        tum_packed_reset(&user->decoder);
    }
    read_membership(user, map);
    if (tum_map_find(map, "packed")) read_packed(user, tum_map_find(map, "packed"));
    if (tum_map_find(map, "ids")) read_columns(user, map, &tum_map_find(map, "ids")->via.array);
    FOR_EACH_ITEM(entry, map, "enter") assert_true(mirror_of(user, integer_at(entry, "id"))->state.id); // has a pose
    FOR_EACH_ITEM(event, map, "events") read_event(user, event);
}

void client_read(client *user) {
    if (!user->inbox.size) return;
    user->spliced_bytes += user->subscriber.splice.size;
    tum_splice_insert(&user->subscriber.splice, &user->inbox);
    msgpack_unpacked message;
    msgpack_unpacked_init(&message);
    size_t end = 0;
    assert_int_equal(msgpack_unpack_next(&message, (char *)user->inbox.data, user->inbox.size, &end),
                     MSGPACK_UNPACK_SUCCESS);
    assert_int_equal(end, user->inbox.size); // one snapshot at a time
    read_snapshot(user, message.data.via.array.ptr[2].via.array.ptr);
    msgpack_unpacked_destroy(&message);
    user->bytes += user->last_bytes = end;
    user->inbox.size = 0;
}
