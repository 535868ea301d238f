#include "clients/c/mirror.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "clients/c/support.h"
#include "clients/c/trail.h"

typedef struct tum_mirrored {
    tum_client_body body; // first, so that users' pointers lead back here
    tum_data *entry;      // holds the body's strings and data
    struct tum_mirrored *next_in_bucket;
    uint32_t index;
    tum_trail trail;
} mirrored;

// Where the body with this id is linked from, or would be.
static mirrored **link_to(const tum_mirror *mirror, uint32_t id) {
    mirrored **link = &mirror->buckets[(uint64_t)(id * 0x9e3779b9u) * mirror->capacity >> 32];
    while (*link && (*link)->body.id != id) link = &(*link)->next_in_bucket;
    return link;
}

static mirrored *find(const tum_mirror *mirror, uint32_t id) { return mirror->count ? *link_to(mirror, id) : NULL; }

static void grow(tum_mirror *mirror) {
    mirror->capacity = mirror->capacity ? 2 * mirror->capacity : 64;
    mirror->bodies = tum_client_realloc(mirror->bodies, mirror->capacity, sizeof *mirror->bodies);
    free(mirror->buckets);
    mirror->buckets = tum_client_alloc(mirror->capacity, sizeof *mirror->buckets);
    for (uint32_t i = 0; i < mirror->count; i++) {
        mirror->bodies[i]->next_in_bucket = NULL;
        *link_to(mirror, mirror->bodies[i]->body.id) = mirror->bodies[i];
    }
}

static mirrored *add(tum_mirror *mirror, uint32_t id) {
    if (mirror->count == mirror->capacity) grow(mirror);
    mirrored *added = tum_client_alloc(1, sizeof *added);
    added->body = (tum_client_body){.id = id, .pose.rotation = {0, 0, 0, 1}};
    added->index = mirror->count;
    mirror->bodies[mirror->count++] = *link_to(mirror, id) = added;
    return added;
}

static void drop(tum_mirror *mirror, mirrored *gone) {
    *link_to(mirror, gone->body.id) = gone->next_in_bucket;
    mirrored *last = mirror->bodies[--mirror->count];
    last->index = gone->index;
    mirror->bodies[last->index] = last;
    free(gone->entry);
    free(gone);
}

void tum_mirror_clear(tum_mirror *mirror) {
    while (mirror->count) drop(mirror, mirror->bodies[mirror->count - 1]);
    free(mirror->bodies);
    free(mirror->buckets);
    tum_packed_reset(&mirror->decoder);
    *mirror = (tum_mirror){.seq = mirror->seq};
}

// 0 for anything that is no id.
static uint32_t id_in(const tum_data *value) {
    int64_t id = tum_data_integer(value);
    return id > 0 && id <= UINT32_MAX ? (uint32_t)id : 0;
}

static void drop_listed(tum_mirror *mirror, const tum_data *ids) {
    for (size_t i = 0; i < tum_data_count(ids); i++) {
        mirrored *gone = find(mirror, id_in(tum_data_at(ids, i)));
        if (gone) drop(mirror, gone);
    }
}

static const char *enter(tum_mirror *mirror, const tum_data *entries) {
    for (size_t i = 0; i < tum_data_count(entries); i++) {
        uint32_t id = id_in(tum_data_get(tum_data_at(entries, i), "id"));
        if (!id) return "a body enters without an id";
        mirrored *known = find(mirror, id);
        if (!known) known = add(mirror, id);
        free(known->entry);
        known->entry = tum_data_copy(tum_data_at(entries, i));
        known->body.shape = tum_data_text(tum_data_get(known->entry, "shape"));
        known->body.motion = tum_data_text(tum_data_get(known->entry, "motion"));
        known->body.name = tum_data_text(tum_data_get(known->entry, "name"));
        known->body.owner = tum_data_text(tum_data_get(known->entry, "owner"));
        known->body.data = tum_data_get(known->entry, "data");
    }
    return NULL;
}

static void place(const tum_mirror *mirror, mirrored *known, tum_client_pose pose, uint64_t tick) {
    tum_trail_add(&known->trail, pose, tick, mirror->tick);
    known->body.pose = pose;
    known->body.tick = tick;
}

static const char *apply_packed(tum_mirror *mirror, const tum_data *bin, uint64_t tick) {
    if (!bin) return NULL;
    if (bin->type != TUM_DATA_BYTES) return "its packed poses are not a bin";
    const tum_packed_pose *poses;
    uint32_t count;
    const char *damage = tum_packed_decode(&mirror->decoder, bin->bytes, bin->count, &poses, &count);
    for (uint32_t i = 0; !damage && i < count; i++) {
        mirrored *known = find(mirror, poses[i].id);
        if (!known) return "a packed pose is for a body that has not entered";
        tum_client_pose pose;
        memcpy(pose.position, poses[i].position, sizeof pose.position);
        memcpy(pose.rotation, poses[i].rotation, sizeof pose.rotation);
        place(mirror, known, pose, tick);
        known->body.has_velocity = false;
    }
    return damage;
}

static bool read_floats(const tum_data *column, size_t row, size_t width, float *out) {
    double numbers[4];
    bool good = tum_data_row(column, row, width, numbers);
    for (size_t i = 0; good && i < width; i++) {
        out[i] = (float)numbers[i];
        good = isfinite(out[i]);
    }
    return good;
}

static const char *apply_columns(tum_mirror *mirror, const tum_data *snapshot, uint64_t tick) {
    const tum_data *ids = tum_data_get(snapshot, "ids"), *position = tum_data_get(snapshot, "position"),
                   *rotation = tum_data_get(snapshot, "rotation"), *velocity = tum_data_get(snapshot, "velocity"),
                   *spin = tum_data_get(snapshot, "angular_velocity");
    size_t count = tum_data_count(ids);
    if (tum_data_count(position) != 3 * count || tum_data_count(rotation) != 4 * count ||
        tum_data_count(velocity) != 3 * count || tum_data_count(spin) != 3 * count)
        return "its columns differ in length";
    for (size_t i = 0; i < count; i++) {
        mirrored *known = find(mirror, id_in(tum_data_at(ids, i)));
        if (!known) return "a pose is for a body that has not entered";
        tum_client_pose pose;
        if (!tum_data_row(position, i, 3, pose.position) ||
            !isfinite(pose.position[0] + pose.position[1] + pose.position[2]) ||
            !read_floats(rotation, i, 4, pose.rotation) || !read_floats(velocity, i, 3, known->body.velocity) ||
            !read_floats(spin, i, 3, known->body.angular_velocity))
            return "a column holds something other than a finite number";
        place(mirror, known, pose, tick);
        known->body.has_velocity = true;
    }
    return NULL;
}

const char *tum_mirror_apply(tum_mirror *mirror, const tum_data *snapshot) {
    const tum_data *tick = tum_data_get(snapshot, "tick");
    if (!tick || tick->type != TUM_DATA_INTEGER || tick->integer < 0) return "it has no tick";
    if (tum_data_bool(tum_data_get(snapshot, "reset"))) tum_mirror_clear(mirror);
    if ((uint64_t)tick->integer < mirror->tick) return "its tick is before the last one's";
    drop_listed(mirror, tum_data_get(snapshot, "leave"));
    drop_listed(mirror, tum_data_get(snapshot, "removed"));
    const char *damage = enter(mirror, tum_data_get(snapshot, "enter"));
    const tum_data *teleported = tum_data_get(snapshot, "teleported");
    for (size_t i = 0; i < tum_data_count(teleported); i++) {
        mirrored *known = find(mirror, id_in(tum_data_at(teleported, i)));
        if (known) known->trail.will_jump = true;
    }
    if (!damage) damage = apply_packed(mirror, tum_data_get(snapshot, "packed"), (uint64_t)tick->integer);
    if (!damage) damage = apply_columns(mirror, snapshot, (uint64_t)tick->integer);
    mirror->tick = (uint64_t)tick->integer;
    mirror->seq = (uint64_t)tum_data_integer(tum_data_get(snapshot, "seq"));
    mirror->is_complete = !damage && !tum_data_bool(tum_data_get(snapshot, "more"));
    return damage;
}

const tum_client_body *tum_mirror_at(const tum_mirror *mirror, size_t index) {
    return index < mirror->count ? &mirror->bodies[index]->body : NULL;
}

const tum_client_body *tum_mirror_find(const tum_mirror *mirror, uint32_t id) {
    return (const tum_client_body *)find(mirror, id);
}

tum_client_pose tum_client_pose_at(const tum_client_body *body, double tick) {
    const tum_trail *trail = &((const mirrored *)body)->trail;
    return trail->added ? tum_trail_pose_at(trail, tick) : body->pose;
}
