#include "clients/c/mirror.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "clients/c/pose_history.h"
#include "clients/c/support.h"
#include "clients/c/wheel_history.h"

typedef struct tum_mirrored {
    tum_client_body body; // first, so that users' pointers lead back here
    tum_data *entry;      // holds the body's strings and data
    struct tum_mirrored *next_in_bucket;
    uint32_t index; // in the mirror's `bodies`
    tum_pose_history history;
    tum_wheel_history *wheel_histories;
    size_t wheel_count; // of those
} mirrored_body;

_Static_assert(offsetof(mirrored_body, body) == 0, "a tum_client_body pointer is cast to a mirrored_body pointer");

// The pointer to the body with this id, or the NULL at the end of its chain. The hash is Fibonacci hashing.
static mirrored_body **find_pointer(const tum_mirror *mirror, uint32_t id) {
    assert(mirror->capacity > 0);
    mirrored_body **pointer = &mirror->buckets[(uint64_t)(id * 0x9e3779b9u) * mirror->capacity >> 32];
    while (*pointer && (*pointer)->body.id != id) pointer = &(*pointer)->next_in_bucket;
    return pointer;
}

static mirrored_body *find(const tum_mirror *mirror, uint32_t id) {
    return mirror->count ? *find_pointer(mirror, id) : NULL;
}

static void grow(tum_mirror *mirror) {
    mirror->capacity = mirror->capacity ? 2 * mirror->capacity : 64;
    mirror->bodies = tum_client_realloc(mirror->bodies, mirror->capacity, sizeof *mirror->bodies);
    free(mirror->buckets);
    mirror->buckets = tum_client_alloc(mirror->capacity, sizeof *mirror->buckets);
    for (uint32_t i = 0; i < mirror->count; i++) {
        mirror->bodies[i]->next_in_bucket = NULL;
        *find_pointer(mirror, mirror->bodies[i]->body.id) = mirror->bodies[i];
    }
}

static mirrored_body *add_body(tum_mirror *mirror, uint32_t id) {
    assert(id != 0 && !find(mirror, id));
    if (mirror->count == mirror->capacity) grow(mirror);

    mirrored_body *added = tum_client_alloc(1, sizeof *added);
    added->body = (tum_client_body){.id = id, .pose.rotation = {0, 0, 0, 1}};
    added->index = mirror->count;
    mirror->bodies[mirror->count++] = added;
    *find_pointer(mirror, id) = added;
    return added;
}

static void remove_body(tum_mirror *mirror, mirrored_body *gone) {
    assert(gone->index < mirror->count && mirror->bodies[gone->index] == gone);
    *find_pointer(mirror, gone->body.id) = gone->next_in_bucket;

    mirrored_body *last = mirror->bodies[--mirror->count];
    last->index = gone->index;
    mirror->bodies[last->index] = last;
    free(gone->entry);
    free(gone->wheel_histories);
    free(gone);
}

void tum_mirror_clear(tum_mirror *mirror) {
    while (mirror->count) remove_body(mirror, mirror->bodies[mirror->count - 1]);
    free(mirror->match_state);
    free(mirror->bodies);
    free(mirror->buckets);
    tum_packed_reset(&mirror->decoder);
    *mirror = (tum_mirror){.seq = mirror->seq};
}

// 0 for anything that isn't a valid id.
static uint32_t id_of(const tum_data *value) {
    int64_t id = tum_data_integer(value);
    return id > 0 && id <= UINT32_MAX ? (uint32_t)id : 0;
}

static void remove_listed(tum_mirror *mirror, const tum_data *ids) {
    for (size_t i = 0; i < tum_data_count(ids); i++) {
        mirrored_body *gone = find(mirror, id_of(tum_data_at(ids, i)));
        if (gone) remove_body(mirror, gone);
    }
}

static bool read_floats(const tum_data *column, size_t row, size_t width, float *out) {
    double numbers[4];
    assert(width <= 4);
    bool valid = tum_data_row(column, row, width, numbers);
    for (size_t i = 0; valid && i < width; i++) {
        out[i] = (float)numbers[i];
        valid = isfinite(out[i]);
    }
    return valid;
}

static bool read_vector_or(const tum_data *vector, float otherwise, float out[3]) {
    for (int axis = 0; axis < 3; axis++) out[axis] = otherwise;
    return !vector || read_floats(vector, 0, 3, out);
}

static const char *apply_entries(tum_mirror *mirror, const tum_data *entries) {
    for (size_t i = 0; i < tum_data_count(entries); i++) {
        uint32_t id = id_of(tum_data_get(tum_data_at(entries, i), "id"));
        if (!id) return "a body enters without an id";
        mirrored_body *found = find(mirror, id);
        if (!found) found = add_body(mirror, id);

        free(found->entry);
        found->entry = tum_data_copy(tum_data_at(entries, i));
        found->body.shape = tum_data_text(tum_data_get(found->entry, "shape"));
        found->body.motion = tum_data_text(tum_data_get(found->entry, "motion"));
        found->body.name = tum_data_text(tum_data_get(found->entry, "name"));
        found->body.owner = tum_data_text(tum_data_get(found->entry, "owner"));
        found->body.data = tum_data_get(found->entry, "data");
        found->body.wheels = tum_data_get(found->entry, "wheels");
        found->body.joints = tum_data_get(found->entry, "joints");
        found->body.is_fluid = tum_data_bool(tum_data_get(found->entry, "fluid"));
        if (!read_vector_or(tum_data_get(found->entry, "scale"), 1, found->body.scale) ||
            !read_vector_or(tum_data_get(found->entry, "surface_velocity"), 0, found->body.surface_velocity))
            return "an entry's scale or surface velocity is not a vector";
    }
    return NULL;
}

static void set_pose(const tum_mirror *mirror, mirrored_body *found, tum_client_pose pose, uint64_t tick) {
    tum_pose_history_add(&found->history, pose, tick, mirror->tick);
    found->body.pose = pose;
    found->body.tick = tick;
}

static const char *apply_packed(tum_mirror *mirror, const tum_data *bin, uint64_t tick) {
    if (!bin) return NULL;
    if (bin->type != TUM_DATA_BYTES) return "its packed poses are not a bin";

    const tum_packed_pose *poses;
    uint32_t count;
    const char *error = tum_packed_decode(&mirror->decoder, bin->bytes, bin->count, &poses, &count);
    if (error) return error;

    for (uint32_t i = 0; i < count; i++) {
        mirrored_body *found = find(mirror, poses[i].id);
        if (!found) return "a packed pose is for a body that has not entered";
        tum_client_pose pose;
        memcpy(pose.position, poses[i].position, sizeof pose.position);
        memcpy(pose.rotation, poses[i].rotation, sizeof pose.rotation);
        set_pose(mirror, found, pose, tick);
        found->body.has_velocity = false;
    }
    return NULL;
}

static const char *apply_columns(tum_mirror *mirror, const tum_data *snapshot, uint64_t tick) {
    const tum_data *ids = tum_data_get(snapshot, "ids");
    const tum_data *position = tum_data_get(snapshot, "position");
    const tum_data *rotation = tum_data_get(snapshot, "rotation");
    const tum_data *velocity = tum_data_get(snapshot, "velocity");
    const tum_data *spin = tum_data_get(snapshot, "angular_velocity");
    size_t count = tum_data_count(ids);
    if (tum_data_count(position) != 3 * count || tum_data_count(rotation) != 4 * count ||
        tum_data_count(velocity) != 3 * count || tum_data_count(spin) != 3 * count)
        return "its columns differ in length";

    for (size_t i = 0; i < count; i++) {
        mirrored_body *found = find(mirror, id_of(tum_data_at(ids, i)));
        if (!found) return "a pose is for a body that has not entered";
        tum_client_pose pose;
        if (!tum_data_row(position, i, 3, pose.position) ||
            !isfinite(pose.position[0] + pose.position[1] + pose.position[2]) ||
            !read_floats(rotation, i, 4, pose.rotation) || !read_floats(velocity, i, 3, found->body.velocity) ||
            !read_floats(spin, i, 3, found->body.angular_velocity))
            return "a column holds something other than a finite number";
        set_pose(mirror, found, pose, tick);
        found->body.has_velocity = true;
    }
    return NULL;
}

// tum_data_get can't tell nil, which clears it, from no change.
static void apply_match_state(tum_mirror *mirror, const tum_data *snapshot) {
    for (size_t i = 0; i < snapshot->count; i++) {
        const char *key = tum_data_text(&snapshot->items[2 * i]);
        const tum_data *value = &snapshot->items[2 * i + 1];
        if (!key || strcmp(key, "data") != 0) continue;
        free(mirror->match_state);
        mirror->match_state = value->type == TUM_DATA_NIL ? NULL : tum_data_copy(value);
    }
}

static const char *apply_wheels(tum_mirror *mirror, const tum_data *rows, uint64_t tick) {
    enum { MOST_WHEELS = 32 };
    for (size_t i = 0; i < tum_data_count(rows); i++) {
        const tum_data *row = tum_data_at(rows, i);
        mirrored_body *found = find(mirror, id_of(tum_data_at(row, 0)));
        size_t count = found ? tum_data_count(found->body.wheels) : 0;
        double numbers[1 + 3 * MOST_WHEELS];
        if (!count || count > MOST_WHEELS || tum_data_count(row) != 1 + 3 * count ||
            !tum_data_row(row, 0, 1 + 3 * count, numbers))
            return "a body's wheels are not those of its entry";
        if (found->wheel_count != count) {
            free(found->wheel_histories);
            found->wheel_histories = tum_client_alloc(count, sizeof *found->wheel_histories);
            found->wheel_count = count;
        }
        for (size_t k = 0; k < count; k++) {
            found->wheel_histories[k].states.teleport_pending = found->history.teleport_pending;
            tum_wheel_history_add(&found->wheel_histories[k], &numbers[1 + 3 * k], tick, mirror->tick);
        }
    }
    return NULL;
}

// For the poses that follow. With `is_done`, takes them back from any body that had none.
static void apply_turns(tum_mirror *mirror, const tum_data *rows, bool is_done) {
    for (size_t i = 0; i < tum_data_count(rows); i++) {
        mirrored_body *found = find(mirror, id_of(tum_data_at(tum_data_at(rows, i), 0)));
        float row[4];
        if (!found || !read_floats(tum_data_at(rows, i), 0, 4, row)) continue;
        for (int axis = 0; axis < 3; axis++) found->history.pending_turn[axis] = is_done ? 0 : row[1 + axis];
    }
}

// The order of these steps is part of the protocol: see docs/snapshots.md.
const char *tum_mirror_apply(tum_mirror *mirror, const tum_data *snapshot) {
    const tum_data *tick = tum_data_get(snapshot, "tick");
    if (!tick || tick->type != TUM_DATA_INTEGER || tick->integer < 0) return "it has no tick";
    if (tum_data_bool(tum_data_get(snapshot, "reset"))) tum_mirror_clear(mirror);
    if ((uint64_t)tick->integer < mirror->tick) return "its tick is before the last one's";

    apply_match_state(mirror, snapshot);
    remove_listed(mirror, tum_data_get(snapshot, "leave"));
    remove_listed(mirror, tum_data_get(snapshot, "removed"));
    const char *error = apply_entries(mirror, tum_data_get(snapshot, "enter"));
    const tum_data *teleported = tum_data_get(snapshot, "teleported");
    for (size_t i = 0; i < tum_data_count(teleported); i++) {
        mirrored_body *found = find(mirror, id_of(tum_data_at(teleported, i)));
        if (found) found->history.teleport_pending = true;
    }
    if (!error) error = apply_wheels(mirror, tum_data_get(snapshot, "wheels"), (uint64_t)tick->integer);
    apply_turns(mirror, tum_data_get(snapshot, "spinning"), false);
    if (!error) error = apply_packed(mirror, tum_data_get(snapshot, "packed"), (uint64_t)tick->integer);
    if (!error) error = apply_columns(mirror, snapshot, (uint64_t)tick->integer);
    apply_turns(mirror, tum_data_get(snapshot, "spinning"), true);

    mirror->tick = (uint64_t)tick->integer;
    // It starts again with each connection to a cluster.
    uint64_t seq = (uint64_t)tum_data_integer(tum_data_get(snapshot, "seq"));
    if (seq > mirror->seq) mirror->seq = seq;
    mirror->is_complete = !error && !tum_data_bool(tum_data_get(snapshot, "more"));
    return error;
}

const tum_client_body *tum_mirror_at(const tum_mirror *mirror, size_t index) {
    return index < mirror->count ? &mirror->bodies[index]->body : NULL;
}

const tum_client_body *tum_mirror_find(const tum_mirror *mirror, uint32_t id) {
    return (const tum_client_body *)find(mirror, id);
}

tum_client_pose tum_client_pose_at(const tum_client_body *body, double tick) {
    const tum_pose_history *history = &((const mirrored_body *)body)->history;
    return history->added ? tum_pose_history_at(history, tick) : body->pose;
}

tum_client_pose tum_client_wheel_pose_at(const tum_client_body *body, size_t wheel, double tick) {
    const mirrored_body *found = (const mirrored_body *)body;
    tum_client_pose chassis = tum_client_pose_at(body, tick);
    if (wheel >= found->wheel_count || wheel >= tum_data_count(body->wheels)) return chassis;
    return tum_wheel_history_at(&found->wheel_histories[wheel], tum_data_at(body->wheels, wheel), &chassis, tick);
}
