// Saving pairs with their contacts, in an order that brings each body's list back as it was.
#include "core/world/save.h"

typedef struct AS_SAVED {
    tum_id bodies[2];
    uint8_t counted[2], touching;
    tum_pair_hint hint;
    float slack;
    uint8_t contact_count; // they follow it
} saved_pair;

typedef struct AS_SAVED {
    uint8_t point_count; // they follow it
    v3 normal, offset, friction_force, slip, rolling_torque;
    float twist_torque, cache_error, impulse;
} saved_contact;

typedef struct AS_SAVED {
    v3 arm;
    float separation, force;
} saved_point;

// On a shape with materials, a contact's friction and restitution depend on where it was found.
static void archive_mixture(tum_archive *archive, tum_contact *contact) {
    ARCHIVE_FLOATS(archive, &contact->friction, &contact->restitution);
    bool is_sound = contact->friction >= 0 && contact->friction <= 101 && contact->restitution >= 0 &&
                    contact->restitution <= 1.001f;
    tum_archive_require(archive, is_sound, "a contact's friction or restitution is out of range");
}

// ---- Reading

// Not even a negative zero, which would be saved again as it was.
static bool is_blank(v3 a) { return v3_is_zero(a) && !signbit(a.x) && !signbit(a.y) && !signbit(a.z); }

// Returns whether its numbers are in range.
static bool read_contact(tum_archive *archive, tum_contact *contact) {
    saved_contact saved;
    ARCHIVE_RECORD(archive, &saved);
    if (!tum_archive_require(archive, saved.point_count >= 1 && saved.point_count <= TUM_MANIFOLD_POINTS,
                             "a contact has no points, or too many"))
        return false;
    *contact = (tum_contact){.point_count = saved.point_count,
                             .normal = saved.normal,
                             .offset = saved.offset,
                             .friction_force = saved.friction_force,
                             .slip = saved.slip,
                             .rolling_torque = saved.rolling_torque,
                             .twist_torque = saved.twist_torque,
                             .cache_error = saved.cache_error,
                             .impulse = saved.impulse};
    if (archive->format >= 2) tum_archive_f32(archive, &contact->twist_slip);
    float magnitude = v3_norm1(saved.offset) + v3_norm1(saved.friction_force) + v3_norm1(saved.slip) +
                      v3_norm1(saved.rolling_torque) + fabsf(saved.twist_torque) + fabsf(saved.cache_error) +
                      fabsf(saved.impulse) + fabsf(contact->twist_slip);
    for (uint32_t i = 0; i < saved.point_count; i++) {
        saved_point point;
        ARCHIVE_RECORD(archive, &point);
        contact->points[i].arm = point.arm;
        contact->points[i].separation = point.separation;
        contact->force[i] = point.force;
        magnitude += v3_norm1(point.arm) + fabsf(point.separation) + fabsf(point.force);
    }
    return isfinite(magnitude) && fabsf(v3_length2(saved.normal) - 1) < 0.1f;
}

static void read_contacts(tum_archive *archive, tum_world *world, tum_pair *pair, uint32_t count) {
    const tum_body_properties *a = tum_pair_body(&world->pairs, pair, 0)->props;
    const tum_body_properties *b = tum_pair_body(&world->pairs, pair, 1)->props;
    bool in_range = isfinite(pair->slack);
    world->pairs.with_contacts += count > 0;
    for (tum_contact **end = &pair->contacts; pair->contact_count < count; end = &(*end)->next) {
        tum_contact contact = {0};
        in_range &= read_contact(archive, &contact);
        tum_mix_materials(&contact, a, b);
        if (a->has_materials || b->has_materials) archive_mixture(archive, &contact);
        contact.is_compact = tum_may_be_compact((uint32_t)contact.point_count, a, b) &&
                             is_blank(contact.rolling_torque) && contact.twist_slip == 0;
        *end = memcpy(tum_allocate_contact(world->pairs.contact_pool, contact.is_compact, 0), &contact,
                      tum_contact_bytes(contact.is_compact));
        pair->contact_count++;
    }
    if (in_range) return;
    tum_clear_contacts(&world->pairs, pair);
    tum_invalidate_pair(pair);
}

static bool is_possible(const tum_world *world, uint32_t index_a, uint32_t index_b, uint32_t contact_count) {
    const tum_body *a = tum_body_at(&world->bodies, index_a);
    const tum_body *b = tum_body_at(&world->bodies, index_b);
    if (a == b || !tum_may_pair(&world->joints, index_a, index_b)) return false;
    bool is_in_order = a->props->sensor ? !contact_count : a->props->dynamic && !b->props->sensor;
    bool may_be_near = a->needs_search || b->needs_search || tum_bodies_are_near(&world->broad, index_a, index_b);
    return is_in_order && may_be_near && contact_count <= TUM_MAX_MANIFOLDS &&
           u32_max(a->pair_count, b->pair_count) <= 2 * TUM_MAX_PAIRS_PER_BODY;
}

static void read_pair(tum_archive *archive, tum_world *world, tum_table *seen) {
    saved_pair saved;
    ARCHIVE_RECORD(archive, &saved);
    uint32_t a = tum_body_index(&world->bodies, saved.bodies[0]);
    uint32_t b = tum_body_index(&world->bodies, saved.bodies[1]);
    if (!tum_archive_require(archive, a != TUM_NONE && b != TUM_NONE, "it refers to a body that it doesn't hold"))
        return;
    uint64_t key = (uint64_t)u32_min(a, b) << 32 | u32_max(a, b);
    if (!tum_archive_require(archive,
                             tum_table_find(seen, key) == TUM_NONE && is_possible(world, a, b, saved.contact_count),
                             "it pairs bodies that can't collide, or pairs them twice"))
        return;
    tum_table_add(seen, key, 0);
    uint32_t index = tum_insert_pair(&world->pairs, a, b, saved.counted[0], saved.counted[1]);
    tum_pair *pair = &world->pairs.all.items[index];
    pair->touching = saved.touching;
    pair->hint = saved.hint;
    pair->slack = saved.slack;
    read_contacts(archive, world, pair, saved.contact_count);
}

static void read_pairs(tum_archive *archive, tum_world *world) {
    tum_table seen = {0};
    uint32_t count;
    tum_archive_count(archive, &count, sizeof(saved_pair));
    for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) read_pair(archive, world, &seen);
    tum_table_free(&seen);
    tum_archive_count(archive, &count, sizeof(uint32_t));
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index;
        tum_archive_u32(archive, &index);
        if (!tum_archive_require(archive, index < world->pairs.all.count, "it lists a pair that it doesn't hold"))
            return;
        tum_activate_pair(&world->pairs, index);
    }
}

// ---- Writing

// An order that agrees with every body's list, newest first. A pair is next once it heads what is left of both its
// bodies' lists; until then, the newer pairs of the other body go first.
static tum_indices order_pairs(const tum_world *world, tum_body_listing *bodies) {
    enum { LOOK_AHEAD = 16 };
    tum_indices order = {0};
    tum_indices waiting = {0};
    array_reserve(&order, world->pairs.all.count);
    uint32_t *heads = bodies->first_pairs.items;
    for (uint32_t i = 0; world->pairs.all.count && i < bodies->order.count; i++) {
        uint32_t soon = heads[bodies->order.items[u32_min(i + LOOK_AHEAD, bodies->order.count - 1)]];
        if (soon != TUM_NONE) __builtin_prefetch(EDGE_AT(world->pairs.all.items, soon));
        uint32_t body = bodies->order.items[i];
        while (waiting.count || heads[body] != TUM_NONE) {
            if (!waiting.count) array_push(&waiting, body);
            uint32_t key = heads[waiting.items[waiting.count - 1]];
            uint32_t index = tum_edge_index(key);
            uint32_t other = EDGE_OTHER_BODY(world->pairs.all.items, key);
            if (heads[other] != tum_edge_key(index, 1 - tum_edge_side(key))) {
                array_push(&waiting, other);
                continue;
            }
            const tum_pair *pair = tum_pair_at(&world->pairs, index);
            for (int side = 0; side < 2; side++) {
                uint32_t next = pair->edges[side].next;
                heads[pair->body[side]] = next;
                if (next != TUM_NONE) __builtin_prefetch(EDGE_AT(world->pairs.all.items, next));
            }
            array_push(&order, index);
            waiting.count--;
        }
    }
    array_free(&waiting);
    return order;
}

static void write_contact(tum_archive *archive, const tum_contact *contact) {
    saved_contact saved = {.point_count = (uint8_t)contact->point_count,
                           .normal = contact->normal,
                           .offset = contact->offset,
                           .friction_force = contact->friction_force,
                           .slip = contact->slip,
                           .rolling_torque = contact->is_compact ? v3_splat(0) : contact->rolling_torque,
                           .twist_torque = contact->twist_torque,
                           .cache_error = contact->cache_error,
                           .impulse = contact->impulse};
    ARCHIVE_RECORD(archive, &saved);
    float twist_slip = contact->is_compact ? 0 : contact->twist_slip;
    if (archive->format >= 2) tum_archive_f32(archive, &twist_slip);
    for (uint32_t i = 0; i < saved.point_count; i++) {
        saved_point point = {
            .arm = contact->points[i].arm, .separation = contact->points[i].separation, .force = contact->force[i]};
        ARCHIVE_RECORD(archive, &point);
    }
}

void tum_write_pair(tum_archive *archive, const tum_pair_store *pairs, const tum_pair *pair, tum_id a, tum_id b) {
    saved_pair saved = {.bodies = {a, b},
                        .counted = {pair->counted & 1, pair->counted >> 1},
                        .touching = pair->touching,
                        .hint = pair->hint,
                        .slack = pair->slack,
                        .contact_count = pair->contact_count};
    ARCHIVE_RECORD(archive, &saved);
    bool has_materials = pair->has_detail && (tum_pair_body(pairs, pair, 0)->props->has_materials ||
                                              tum_pair_body(pairs, pair, 1)->props->has_materials);
    for (tum_contact *contact = pair->contacts; contact; contact = contact->next) {
        write_contact(archive, contact);
        if (has_materials) archive_mixture(archive, contact);
    }
}

PREFETCHER prefetch_pairs(const tum_pair *later, const tum_pair *soon) {
    __builtin_prefetch(later->body);
    __builtin_prefetch(&later->hint);
    for (size_t at = 0; soon->contacts && at < sizeof(tum_contact); at += TUM_CACHE_LINE)
        __builtin_prefetch((const char *)soon->contacts + at);
}

// The pairs, oldest first, and then the numbers of those that are active.
static void write_pairs(tum_archive *archive, const tum_world *world, tum_body_listing *bodies) {
    enum { LOOK_AHEAD = 24 };
    const tum_pair *pairs = world->pairs.all.items;
    const tum_id *ids = bodies->ids.items;
    tum_indices order = order_pairs(world, bodies);
    uint32_t *numbers = tum_alloc_uninitialized(world->pairs.all.count * sizeof *numbers);
    memset(numbers, 0xff, world->pairs.all.count * sizeof *numbers); // TUM_NONE, for a pair that has been removed
    uint32_t active = 0;
    tum_archive_u32(archive, &order.count);
    for (uint32_t left = order.count; left-- > 0;) {
        if (left >= LOOK_AHEAD)
            prefetch_pairs(&pairs[order.items[left - LOOK_AHEAD]], &pairs[order.items[left - LOOK_AHEAD / 2]]);
        uint32_t index = order.items[left];
        numbers[index] = order.count - 1 - left;
        active += pairs[index].active;
        tum_write_pair(archive, &world->pairs, &pairs[index], ids[pairs[index].body[0]], ids[pairs[index].body[1]]);
    }
    tum_archive_u32(archive, &active);
    for (uint32_t i = 0; i < world->pairs.active.count; i++) {
        uint32_t *number = &numbers[world->pairs.active.items[i]];
        if (*number != TUM_NONE) ARCHIVE_RECORD(archive, number);
    }
    free(numbers);
    array_free(&order);
}

void tum_archive_pairs(tum_archive *archive, tum_world *world, tum_body_listing *listing) {
    if (archive->reading)
        read_pairs(archive, world);
    else
        write_pairs(archive, world, listing);
}
