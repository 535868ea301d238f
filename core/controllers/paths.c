#include "core/controllers/paths.h"

#include "core/bodies/motion.h"
#include "core/contacts/edits.h"
#include "core/shapes/doubles.h"

// Where the id is, or would go.
static uint32_t place_of(const tum_paths *paths, tum_id id) {
    uint32_t low = 0;
    uint32_t high = paths->all.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (paths->all.items[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

tum_path_follower *tum_find_follower(const tum_paths *paths, tum_id id) {
    uint32_t at = place_of(paths, id);
    return at < paths->all.count && paths->all.items[at].id == id ? &paths->all.items[at] : NULL;
}

tum_path_follower *tum_start_path(tum_paths *paths, tum_id id, const tum_keyframes *path) {
    tum_keyframes *copy = tum_copy(path, tum_keyframes_bytes(path->count));
    tum_end_path(paths, id);
    uint32_t at = place_of(paths, id);
    uint32_t from_there = paths->all.count - at;
    array_resize(&paths->all, paths->all.count + 1);
    memmove(paths->all.items + at + 1, paths->all.items + at, from_there * sizeof(tum_path_follower));
    paths->all.items[at] = (tum_path_follower){.id = id, .path = copy};
    return &paths->all.items[at];
}

void tum_end_path(tum_paths *paths, tum_id id) {
    tum_path_follower *follower = tum_find_follower(paths, id);
    if (!follower) return;
    free(follower->path);
    const tum_path_follower *last = paths->all.items + --paths->all.count;
    memmove(follower, follower + 1, (size_t)(last - follower) * sizeof *follower);
}

static bool is_same_point(dv3 a, dv3 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }
static bool is_same_rotation(quat a, quat b) { return a.x == b.x && a.y == b.y && a.z == b.z && a.w == b.w; }
static double into_range(double x) { return d_clamp(x, -TUM_MAX_COORDINATE, TUM_MAX_COORDINATE); }

void tum_carry_path(tum_keyframes *path, dv3 from, quat from_rotation, dv3 to, quat to_rotation) {
    bool turns = !is_same_rotation(from_rotation, to_rotation);
    if (!turns && is_same_point(from, to)) return;
    quat turn = quat_normalize(quat_mul(to_rotation, quat_conjugate(from_rotation)));
    for (tum_keyframe *key = path->keys; key < path->keys + path->count; key++) {
        dv3 arm = dv3_sub(key->position, from);
        dv3 moved = dv3_add(to, turns ? dv3_rotate(turn, arm) : arm);
        key->position = (dv3){into_range(moved.x), into_range(moved.y), into_range(moved.z)};
        if (turns) key->rotation = quat_normalize(quat_mul(turn, key->rotation));
    }
}

// ---- Where a path is

static double duration_of(const tum_keyframes *path) { return path->keys[path->count - 1].time; }

double tum_path_cycle(const tum_keyframes *path) { return (path->loop == TUM_BOUNCE ? 2 : 1) * duration_of(path); }

// Along a straight line, and turning the shorter way at a steady rate.
static tum_keyframe pose_at(const tum_keyframes *path, double time) {
    if (path->loop == TUM_BOUNCE && time > duration_of(path)) time = tum_path_cycle(path) - time;
    if (time >= duration_of(path)) return path->keys[path->count - 1];
    uint32_t low = 0;
    uint32_t high = path->count - 1;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        *(path->keys[middle].time <= time ? &low : &high) = middle;
    }
    const tum_keyframe *from = &path->keys[low];
    const tum_keyframe *to = &path->keys[high];
    double share = (time - from->time) / (to->time - from->time);
    tum_keyframe place = {.position = dv3_lerp(from->position, to->position, share), .rotation = from->rotation};
    if (is_same_rotation(from->rotation, to->rotation)) return place;
    v3 turn = tum_quat_to_rotation_vector(quat_mul(to->rotation, quat_conjugate(from->rotation)));
    place.rotation = quat_mul(tum_quat_from_rotation_vector(v3_scale(turn, (float)share)), from->rotation);
    return place;
}

static bool is_closed(const tum_keyframes *path) {
    const tum_keyframe *last = &path->keys[path->count - 1];
    v3 turn = quat_vector(quat_mul(last->rotation, quat_conjugate(path->keys[0].rotation)));
    return dv3_distance(last->position, path->keys[0].position) < 1e-4 && v3_length(turn) < 1e-4f;
}

// ---- The controller

static void follow(tum_paths *paths, tum_path_follower *follower) {
    tum_body_store *bodies = paths->effects->pairs->bodies;
    const tum_keyframes *path = follower->path;
    tum_keyframe now = pose_at(path, follower->time);
    double cycle = tum_path_cycle(path);
    double time = follower->time + 1 / bodies->tick->settings.tick_rate;
    follower->wraps = path->loop == TUM_REPEAT && time >= cycle && !is_closed(path);
    follower->time = path->loop == TUM_ONCE ? d_min(time, cycle) : fmod(time, cycle);
    tum_keyframe next = pose_at(path, follower->wraps ? cycle : follower->time);

    uint32_t index = tum_body_index(bodies, follower->id);
    tum_push move = {.type = TUM_PUSH_MOVE,
                     .ticks = 1,
                     .has_position = true,
                     .point = next.position,
                     .has_rotation = true,
                     .rotation = next.rotation};
    // While it waits it is exactly still, so that what it carries may sleep.
    if (!is_same_point(now.position, next.position) || !is_same_rotation(now.rotation, next.rotation))
        tum_steer_move(paths->effects, index, &move);
    else if (tum_is_moving(bodies, tum_body_at(bodies, index)))
        tum_stop_move(paths->effects, index, &move);
}

static void follow_paths(tum_controller *controller) {
    tum_paths *paths = (tum_paths *)controller;
    for (uint32_t i = 0; i < paths->all.count; i++) follow(paths, &paths->all.items[i]);
}

// A repeat that ends away from its start goes back by a teleport. Sweeping back within a tick would fling all it met.
static void wrap_paths(tum_controller *controller) {
    tum_paths *paths = (tum_paths *)controller;
    tum_pair_store *pairs = paths->effects->pairs;
    for (uint32_t i = 0; i < paths->all.count; i++) {
        tum_path_follower *follower = &paths->all.items[i];
        if (!follower->wraps) continue;
        follower->wraps = false;
        uint32_t index = tum_body_index(pairs->bodies, follower->id);
        const tum_body_properties *props =
            tum_acquire_properties(&pairs->bodies->properties, &tum_body_at(pairs->bodies, index)->props->def);
        tum_keyframe place = pose_at(follower->path, follower->time);
        tum_rigid_state state = tum_rigid_state_from(props, place.position, place.rotation, v3_splat(0), v3_splat(0));
        tum_change_body(pairs, index, props, &state);
        tum_note_change(pairs->bodies, index, TUM_CHANGE_TELEPORTED | TUM_CHANGE_STATE);
    }
}

static void free_paths(tum_controller *controller) {
    tum_paths *paths = (tum_paths *)controller;
    for (uint32_t i = 0; i < paths->all.count; i++) free(paths->all.items[i].path);
    array_free(&paths->all);
}

void tum_paths_init(tum_paths *paths, tum_push_effects *effects) {
    static const tum_controller_hooks hooks = {
        .before_solve = follow_paths, .after_step = wrap_paths, .free = free_paths};
    *paths = (tum_paths){.controller.hooks = &hooks, .effects = effects};
}
