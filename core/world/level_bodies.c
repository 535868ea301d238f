// What a body's path and fluid need as it is made, changed and saved.
#include "core/world/save.h"

static bool have_same_pose(const tum_body_def *a, const tum_body_def *b) {
    return dv3_length(dv3_sub(a->position, b->position)) == 0 && a->rotation.w == b->rotation.w &&
           v3_is_zero(v3_sub(quat_vector(a->rotation), quat_vector(b->rotation)));
}

void tum_begin_path(tum_world *world, tum_id id, const tum_body_def *def) {
    tum_keyframes *path = tum_start_path(&world->paths, id, def->path)->path;
    tum_carry_path(path, path->keys[0].position, path->keys[0].rotation, def->position, def->rotation);
}

void tum_keep_path_consistent(const tum_body_def *before, tum_body_def *after) {
    if (!before->path) return;
    if (after->path == before->path && after->motion != TUM_KINEMATIC) after->path = NULL;
    if (after->path || after->motion != TUM_KINEMATIC) return;
    // Otherwise it would sail on for ever.
    if (v3_is_zero(v3_sub(before->velocity, after->velocity))) after->velocity = v3_splat(0);
    if (v3_is_zero(v3_sub(before->angular_velocity, after->angular_velocity))) after->angular_velocity = v3_splat(0);
}

void tum_update_path(tum_world *world, tum_id id, const tum_body_def *before, const tum_body_def *after) {
    if (!after->path) {
        tum_end_path(&world->paths, id);
    } else if (after->path != before->path) {
        tum_cancel_moves(&world->pushes, id, false);
        tum_begin_path(world, id, after);
    } else if (!have_same_pose(before, after)) {
        tum_carry_path(tum_find_follower(&world->paths, id)->path, before->position, before->rotation, after->position,
                       after->rotation);
    }
}

// ---- Saving

static void archive_keys(tum_archive *archive, tum_keyframes *path) {
    tum_loop_mode loop = path->loop;
    ARCHIVE_ENUM(archive, loop, TUM_BOUNCE);
    if (archive->reading) path->loop = loop;
    for (tum_keyframe *key = path->keys; key < path->keys + path->count; key++) {
        tum_archive_f64(archive, &key->time);
        tum_archive_dv3(archive, &key->position);
        tum_archive_quat(archive, &key->rotation);
    }
}

static void read_path(tum_archive *archive, tum_world *world) {
    uint32_t index, count;
    double time;
    bool has_body = tum_archive_body_ref(archive, world, &index, false);
    tum_archive_f64(archive, &time);
    tum_archive_count(archive, &count, sizeof(tum_keyframe));
    if (!has_body || !tum_archive_ok(archive)) return;
    tum_keyframes *path = tum_alloc(1, tum_keyframes_bytes(count));
    path->count = count;
    archive_keys(archive, path);

    const tum_body *body = tum_body_at(&world->bodies, index);
    const tum_paths *paths = &world->paths;
    bool is_in_order = !paths->all.count || paths->all.items[paths->all.count - 1].id < body->id;
    tum_error error;
    if (tum_archive_accept(archive, tum_check_keyframes(path, &error), &error) &&
        tum_archive_require(archive,
                            is_in_order && body->props->def.motion == TUM_KINEMATIC && time >= 0 &&
                                time <= tum_path_cycle(path),
                            "a path's body or time is wrong"))
        tum_start_path(&world->paths, body->id, path)->time = time;
    free(path);
}

void tum_write_path(tum_archive *archive, tum_path_follower *follower) {
    tum_archive_u32(archive, &follower->id);
    tum_archive_f64(archive, &follower->time);
    tum_archive_u32(archive, &follower->path->count);
    archive_keys(archive, follower->path);
}

void tum_archive_paths(tum_archive *archive, tum_world *world) {
    if (archive->format < 2) return;
    uint32_t count = world->paths.all.count;
    tum_archive_count(archive, &count, 2 * sizeof(tum_keyframe));
    for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) {
        if (archive->reading)
            read_path(archive, world);
        else
            tum_write_path(archive, &world->paths.all.items[i]);
    }
}

// A byte says which of them follow.
void tum_archive_level_keys(tum_archive *archive, tum_body_def *def) {
    enum { SCALE = 1, SURFACE_VELOCITY = 2, FLUID = 4 };
    if (archive->format < 2) return;
    uint8_t present = (uint8_t)((tum_is_scaled(def->scale) ? SCALE : 0) | (def->has_fluid ? FLUID : 0) |
                                (v3_is_zero(def->surface_velocity) ? 0 : SURFACE_VELOCITY));
    tum_archive_u8(archive, &present);
    tum_archive_require(archive, present < 2 * FLUID, "a body has a key that is unknown");
    if (present & SCALE) tum_archive_v3(archive, &def->scale);
    if (present & SURFACE_VELOCITY) tum_archive_v3(archive, &def->surface_velocity);
    def->has_fluid = present & FLUID;
    if (!def->has_fluid) return;
    ARCHIVE_FLOATS(archive, &def->fluid.density, &def->fluid.drag);
    tum_archive_v3(archive, &def->fluid.flow);
}
