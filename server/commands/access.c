#include "server/commands/access.h"

#include <assert.h>
#include <xxhash.h>

#include "core/collision/work.h"
#include "server/commands/avatar.h"
#include "server/replication/replication.h"

static uint32_t hash_of(const char *owner) { return (uint32_t)XXH3_64bits(owner, strlen(owner)); }

static const char *owner_of(const tum_world *world, tum_id body) {
    tum_body_entry entry;
    return tum_body_identify(world, body, &entry) ? entry.owner : NULL;
}

static int compare_ids(const void *a, const void *b) {
    tum_id first = *(const tum_id *)a;
    tum_id second = *(const tum_id *)b;
    return (first > second) - (first < second);
}

static int compare_owned(const void *a, const void *b) {
    return compare_ids(&((const tum_owned *)a)->body, &((const tum_owned *)b)->body);
}

// Drops stale and repeated items. Every item is checked when it is used, so nothing need update the list when a body is
// removed or changes owner.
static void compact_owned(tum_instance *instance) {
    tum_owned *owned = instance->owned.items;
    qsort(owned, instance->owned.count, sizeof *owned, compare_owned);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < instance->owned.count; i++) {
        const char *owner = owner_of(instance->world, owned[i].body);
        bool is_current = owner && hash_of(owner) == owned[i].owner_hash;
        bool is_repeat = kept && owned[kept - 1].body == owned[i].body;
        if (is_current && !is_repeat) owned[kept++] = owned[i];
    }
    instance->owned.count = kept;
    instance->owned_when_compacted = kept;
}

void tum_note_owner(tum_instance *instance, tum_id body, const char *owner) {
    assert(body);
    if (!owner) return;
    array_push(&instance->owned, (tum_owned){.owner_hash = hash_of(owner), .body = body});
    if (instance->owned.count > 2 * instance->owned_when_compacted + 64) compact_owned(instance);
}

static int compare_x(const void *a, const void *b) {
    double first = ((const dv3 *)a)->x;
    double second = ((const dv3 *)b)->x;
    return (first > second) - (first < second);
}

tum_visibility tum_visibility_of(const tum_call *call) {
    assert(call->instance);
    const tum_instance *instance = call->instance;
    tum_visibility visibility = {.world = instance->world,
                                 .radius = call->sender->role == TUM_ROLE_PLAYER ? instance->settings.view_radius : 0};
    if (visibility.radius == 0) return visibility;

    const char *player = call->sender->player.text;
    uint32_t hash = hash_of(player);
    for (uint32_t i = 0; i < instance->owned.count; i++) {
        tum_owned candidate = instance->owned.items[i];
        const char *owner = candidate.owner_hash == hash ? owner_of(instance->world, candidate.body) : NULL;
        tum_body_state state;
        if (owner && !strcmp(owner, player) && tum_body_read(instance->world, candidate.body, &state))
            array_push(&visibility.owned_positions, state.position);
    }
    const tum_avatar *avatar = tum_find_avatar(instance, player);
    if (avatar && avatar->is_removed) array_push(&visibility.owned_positions, avatar->last_position);
    if (visibility.owned_positions.count)
        qsort(visibility.owned_positions.items, visibility.owned_positions.count, sizeof(dv3), compare_x);
    return visibility;
}

// A body that is near now may have come from anywhere, which a query of the past would give away.
bool tum_visibility_rewind(const tum_call *call, tum_visibility *visibility, const tum_query_filter *filter) {
    if (!filter->has_past_tick || visibility->radius == 0) return true;

    tum_error error;
    tum_shape *ball = tum_shape_create(
        &(tum_shape_def){.type = TUM_SPHERE, .radius = fmin(visibility->radius, TUM_MAX_SIZE)}, &error);
    bool ok = ball;
    for (uint32_t i = 0; ok && i < visibility->owned_positions.count; i++) {
        const tum_id *ids;
        uint32_t count;
        ok = tum_world_overlap(call->instance->world, filter, ball, visibility->owned_positions.items[i], QUAT_IDENTITY,
                               &ids, &count, &error);
        for (uint32_t j = 0; ok && j < count; j++) array_push(&visibility->visible_in_past, ids[j]);
    }
    tum_shape_release(ball);
    if (visibility->visible_in_past.count)
        visibility->visible_in_past.count =
            tum_sort_ids(visibility->visible_in_past.items, visibility->visible_in_past.count);
    visibility->is_rewound = true;
    return ok || tum_refuse_error(call->fault, NULL, &error);
}

void tum_visibility_free(tum_visibility *visibility) {
    array_free(&visibility->owned_positions);
    array_free(&visibility->visible_in_past);
}

static uint32_t first_position_from(const tum_visibility *visibility, double x) {
    uint32_t low = 0;
    uint32_t high = visibility->owned_positions.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (visibility->owned_positions.items[middle].x < x)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool tum_is_visible_to_query(void *context, tum_id body, uint64_t *work) {
    const tum_visibility *visibility = context;
    if (visibility->radius == 0) return true;

    *work = 2 * (uint64_t)TUM_BODY_WORK;
    const tum_indices *past = &visibility->visible_in_past;
    if (visibility->is_rewound && !(past->count && bsearch(&body, past->items, past->count, sizeof body, compare_ids)))
        return false;

    tum_body_state state;
    tum_body_entry entry;
    if (!tum_body_read(visibility->world, body, &state) || !tum_body_identify(visibility->world, body, &entry))
        return false;

    // A player may own thousands of bodies, so only those near enough to matter get the exact test.
    aabb bounds = entry.shape->bounds;
    double reach = visibility->radius + 2 * v3_length(v3_max(v3_abs(bounds.low), v3_abs(bounds.high)));
    for (uint32_t i = first_position_from(visibility, state.position.x - reach); i < visibility->owned_positions.count;
         i++) {
        dv3 position = visibility->owned_positions.items[i];
        dv3 offset = dv3_sub(position, state.position);
        if (offset.x > reach) break;
        *work += 1;
        if (dv3_dot(offset, offset) > reach * reach) continue;
        *work += 2 * (uint64_t)TUM_BODY_WORK;
        if (tum_body_touches_ball(visibility->world, body, position, visibility->radius)) return true;
    }
    return false;
}

bool tum_is_visible(tum_visibility *visibility, tum_id body) {
    return tum_is_visible_to_query(visibility, body, &(uint64_t){0});
}

bool tum_is_visible_to_sender(const tum_call *call, tum_id a, tum_id b) {
    tum_visibility visibility = tum_visibility_of(call);
    bool sees = tum_is_visible(&visibility, a) && (!b || tum_is_visible(&visibility, b));
    tum_visibility_free(&visibility);
    return sees;
}

bool tum_spend_work(const tum_call *call, uint64_t bodies) {
    if (!call->query_work_left) return true;
    if (bodies > *call->query_work_left)
        return tum_refuse(call->fault, TUM_CODE_LIMIT,
                          "one message may read %u bodies (--max-query-work); ask for fewer, or subscribe",
                          call->config->limits.max_query_work);
    *call->query_work_left -= bodies;
    return true;
}

bool tum_refuse_unknown(const tum_call *call, const char *noun, const tum_value *id, const tum_path *path) {
    if (id->text.size)
        return tum_refuse_at(call->fault, TUM_CODE_NOT_FOUND, path, "there is no %s %s", noun,
                             tum_quote(id->text).text);
    return tum_refuse_at(call->fault, TUM_CODE_NOT_FOUND, path, "there is no %s %u", noun, (tum_id)id->integer);
}

tum_id tum_read_body_id(const tum_call *call, tum_visibility *visibility, const tum_value *id, const tum_path *path) {
    const tum_world *world = call->instance->world;
    tum_id body = id->text.size ? tum_body_named(world, TUM_NAME(id->text)) : (tum_id)id->integer;
    if (body && tum_body_identify(world, body, &(tum_body_entry){0}) &&
        (!visibility || tum_is_visible(visibility, body)))
        return body;
    return tum_refuse_unknown(call, "body", id, path);
}

tum_id *tum_read_body_ids(const tum_call *call, tum_visibility *visibility, const tum_value *list, const char *key) {
    tum_id *ids = tum_alloc(list->count, sizeof *ids);
    for (uint32_t i = 0; i < list->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(NULL, key), i);
        tum_value id;
        if (tum_read_value(&(tum_field){.type = TUM_FIELD_ID}, tum_item(list, i), path, &id, call->fault))
            ids[i] = tum_read_body_id(call, visibility, &id, path);
        if (ids[i]) continue;
        free(ids);
        return NULL;
    }
    return ids;
}

bool tum_may_control(const tum_call *call, const char *owner, const char *noun) {
    const char *player = call->sender->player.text;
    if (call->sender->role >= TUM_ROLE_ADMIN || (owner && !strcmp(owner, player))) return true;
    return tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "%s: the player %s doesn't own this %s", noun,
                      tum_quote(tum_text_of(player)).text, noun);
}

uint32_t tum_sort_ids(tum_id *ids, uint32_t count) {
    qsort(ids, count, sizeof *ids, compare_ids);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++)
        if (!kept || ids[kept - 1] != ids[i]) ids[kept++] = ids[i];
    return kept;
}
