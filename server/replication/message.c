#include "server/replication/message.h"

#include <assert.h>
#include <stddef.h>

#include "server/replication/details.h"

static const char *const motion_names[] = {
    [TUM_DYNAMIC] = "dynamic", [TUM_STATIC] = "static", [TUM_KINEMATIC] = "kinematic", [TUM_CHARACTER] = "character"};

tum_writer *message_key(message *out, const char *key) {
    out->keys++;
    tum_put_string(out->writer, key);
    return out->writer;
}

void message_put_ids(message *out, const char *key, const tum_indices *ids) {
    if (ids->count) tum_put_uints(message_key(out, key), ids->items, ids->count);
}

static void put_text_entry(tum_writer *writer, const char *key, const char *text) {
    if (!text) return;
    tum_put_string(writer, key);
    tum_put_string(writer, text);
}

static void begin_entry(tum_writer *writer, uint32_t keys, tum_id id) {
    tum_put_raw(writer, (uint8_t[]){0x80 | keys, 0xa2, 'i', 'd'}, 4); // a map, and its first key
    tum_put_uint(writer, id);
}

static void put_vector_entry(tum_writer *writer, const char *key, v3 value) {
    tum_put_string(writer, key);
    tum_put_floats(writer, (float[]){value.x, value.y, value.z}, 3);
}

// Returns where the keys after the id begin.
static size_t put_entry(tum_writer *writer, const tum_world *world, tum_id id) {
    tum_body_entry entry = {.scale = {1, 1, 1}};
    tum_body_identify(world, id, &entry);
    bool is_scaled = tum_is_scaled(entry.scale);
    bool conveys = !v3_is_zero(entry.surface_velocity);
    uint32_t keys = 2 + !!entry.shape_name + !!entry.name + !!entry.owner + !!entry.data_size;
    begin_entry(writer, keys + is_scaled + conveys + entry.is_fluid + details_of_entry(world, id).keys, id);
    size_t rest = writer->size;
    put_text_entry(writer, "shape", entry.shape_name);
    put_text_entry(writer, "motion", motion_names[entry.motion]);
    put_text_entry(writer, "name", entry.name);
    put_text_entry(writer, "owner", entry.owner);
    if (is_scaled) put_vector_entry(writer, "scale", entry.scale);
    if (conveys) put_vector_entry(writer, "surface_velocity", entry.surface_velocity);
    if (entry.is_fluid) {
        tum_put_string(writer, "fluid");
        tum_put_bool(writer, true);
    }
    details_put_entry(writer, world, id);
    if (!entry.data_size) return rest;
    tum_put_string(writer, "data");
    tum_put_raw(writer, entry.data, entry.data_size);
    return rest;
}

// Looking a body up in the world is slow, so an entry that differs from an earlier one only in its id copies its bytes.
static void put_entries(tum_writer *writer, const tum_indices *indices, const state_cache *cache,
                        const tum_world *world) {
    enum { REMEMBERED = 32, PLAIN_KEYS = 3 };
    struct written {
        uint64_t entry_hash;
        size_t at, size;
    } earlier[REMEMBERED] = {0};

    tum_put_array(writer, indices->count);
    for (const uint32_t *index = indices->items; index < indices->items + indices->count; index++) {
        uint64_t entry_hash = cache->metadata.items[*index].entry_hash;
        tum_id id = cache->bodies.items[*index].state.id;
        struct written *similar = &earlier[entry_hash % REMEMBERED];
        if (entry_hash && similar->entry_hash == entry_hash) {
            begin_entry(writer, PLAIN_KEYS, id);
            tum_writer_reserve(writer, similar->size); // first, since it may move what is copied
            tum_put_raw(writer, writer->data + similar->at, similar->size);
        } else {
            size_t at = put_entry(writer, world, id);
            *similar = (struct written){.entry_hash = entry_hash, .at = at, .size = writer->size - at};
        }
    }
}

// As MessagePack: a type byte, then the float or double, big-endian.
static inline void store_number(uint8_t *at, const char *number, size_t number_bytes) {
    if (number_bytes == sizeof(double)) {
        uint64_t bits;
        memcpy(&bits, number, sizeof bits);
        bits = htobe64(bits);
        at[0] = 0xcb;
        memcpy(at + 1, &bits, sizeof bits);
    } else {
        uint32_t bits;
        memcpy(&bits, number, sizeof bits);
        bits = htobe32(bits);
        at[0] = 0xca;
        memcpy(at + 1, &bits, sizeof bits);
    }
}

// Columns are most of a plain snapshot, so their numbers are stored straight into room reserved for them all.
static inline void put_column(message *out, const char *key, const state_cache *cache, const tum_indices *indices,
                              size_t offset, size_t width, size_t number_bytes) {
    tum_writer *writer = message_key(out, key);
    tum_put_array(writer, width * indices->count);
    size_t size = width * indices->count * (1 + number_bytes);
    uint8_t *at = tum_writer_reserve(writer, size);
    writer->size += size;

    const cached_body *bodies = cache->bodies.items;
    for (const uint32_t *index = indices->items, *end = index + indices->count; index < end; index++) {
        const char *numbers = (const char *)&bodies[*index].state + offset;
        for (size_t i = 0; i < width; i++) {
            store_number(at, numbers + i * number_bytes, number_bytes);
            at += 1 + number_bytes;
        }
    }
    assert(at == writer->data + writer->size);
}

static void put_columns(message *out, const state_cache *cache, const tum_indices *indices) {
    tum_put_array(message_key(out, "ids"), indices->count);
    for (uint32_t i = 0; i < indices->count; i++)
        tum_put_uint(out->writer, cache->bodies.items[indices->items[i]].state.id);
    put_column(out, "position", cache, indices, offsetof(tum_body_state, position), 3, sizeof(double));
    put_column(out, "rotation", cache, indices, offsetof(tum_body_state, rotation), 4, sizeof(float));
    put_column(out, "velocity", cache, indices, offsetof(tum_body_state, velocity), 3, sizeof(float));
    put_column(out, "angular_velocity", cache, indices, offsetof(tum_body_state, angular_velocity), 3, sizeof(float));
}

void message_put_bodies(message *out, message_bodies *bodies, const state_cache *cache, const tum_world *world,
                        const tum_packed_frame *frame) {
    if (bodies->entries.count) put_entries(message_key(out, "enter"), &bodies->entries, cache, world);
    message_put_ids(out, "teleported", &bodies->teleported);
    if (tum_bin_records(&bodies->bin)) tum_put_packed(message_key(out, "packed"), &bodies->bin, frame);
    if (bodies->columns.count) put_columns(out, cache, &bodies->columns);
    details_put(out, bodies, cache, world);
    bodies->entries.count = 0;
    bodies->columns.count = 0;
    bodies->teleported.count = 0;
}

void message_bodies_free(message_bodies *bodies) {
    array_free(&bodies->entries);
    array_free(&bodies->columns);
    array_free(&bodies->vehicles);
    array_free(&bodies->spinning);
    array_free(&bodies->teleported);
    tum_bin_free(&bodies->bin);
}
