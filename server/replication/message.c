#include "server/replication/message.h"

#include <stddef.h>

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

// Returns where the keys after the id begin.
static size_t put_entry(tum_writer *writer, const tum_world *world, tum_id id) {
    tum_body_entry entry = {0};
    tum_body_identify(world, id, &entry);
    begin_entry(writer, 2 + !!entry.shape_name + !!entry.name + !!entry.owner + !!entry.data_size, id);
    size_t rest = writer->size;
    put_text_entry(writer, "shape", entry.shape_name);
    put_text_entry(writer, "motion", motion_names[entry.motion]);
    put_text_entry(writer, "name", entry.name);
    put_text_entry(writer, "owner", entry.owner);
    if (!entry.data_size) return rest;
    tum_put_string(writer, "data");
    tum_put_raw(writer, entry.data, entry.data_size);
    return rest;
}

// Finding a body in the world is slow, so one of the same kind as an earlier entry copies that.
static void put_entries(tum_writer *writer, const tum_indices *indices, const census *all, const tum_world *world) {
    enum { REMEMBERED = 32, PLAIN_KEYS = 3 };
    struct written {
        uint64_t kind;
        size_t at, size;
    } earlier[REMEMBERED] = {0};
    tum_put_array(writer, indices->count);
    for (const uint32_t *index = indices->items; index < indices->items + indices->count; index++) {
        uint64_t kind = all->facts.items[*index].kind;
        tum_id id = all->bodies.items[*index].state.id;
        struct written *like = &earlier[kind % REMEMBERED];
        if (kind && like->kind == kind) {
            begin_entry(writer, PLAIN_KEYS, id);
            tum_writer_reserve(writer, like->size); // first, since it may move what is copied
            tum_put_raw(writer, writer->data + like->at, like->size);
        } else {
            size_t at = put_entry(writer, world, id);
            *like = (struct written){kind, at, writer->size - at};
        }
    }
}

// Columns are most of a plain snapshot, so their numbers are stored straight into room reserved for them all.
static inline void put_column(message *out, const char *key, const census *all, const tum_indices *indices,
                              size_t offset, size_t width, size_t number_bytes) {
    tum_writer *writer = message_key(out, key);
    tum_put_array(writer, width * indices->count);
    size_t size = width * indices->count * (1 + number_bytes);
    uint8_t *at = tum_writer_reserve(writer, size);
    writer->size += size;
    const census_body *bodies = all->bodies.items;
    for (const uint32_t *index = indices->items, *end = index + indices->count; index < end; index++) {
        const char *number = (const char *)&bodies[*index].state + offset;
        for (size_t i = 0; i < width; i++, number += number_bytes, at += 1 + number_bytes) {
            uint64_t wide;
            uint32_t narrow;
            if (number_bytes == sizeof wide) {
                memcpy(&wide, number, sizeof wide);
                at[0] = 0xcb; // float 64
                memcpy(at + 1, &(uint64_t){htobe64(wide)}, sizeof wide);
            } else {
                memcpy(&narrow, number, sizeof narrow);
                at[0] = 0xca; // float 32
                memcpy(at + 1, &(uint32_t){htobe32(narrow)}, sizeof narrow);
            }
        }
    }
}

static void put_columns(message *out, const census *all, const tum_indices *indices) {
    tum_put_array(message_key(out, "ids"), indices->count);
    for (uint32_t i = 0; i < indices->count; i++)
        tum_put_uint(out->writer, all->bodies.items[indices->items[i]].state.id);
    put_column(out, "position", all, indices, offsetof(tum_body_state, position), 3, sizeof(double));
    put_column(out, "rotation", all, indices, offsetof(tum_body_state, rotation), 4, sizeof(float));
    put_column(out, "velocity", all, indices, offsetof(tum_body_state, velocity), 3, sizeof(float));
    put_column(out, "angular_velocity", all, indices, offsetof(tum_body_state, angular_velocity), 3, sizeof(float));
}

void message_put_bodies(message *out, message_bodies *bodies, const census *all, const tum_world *world,
                        const tum_packed_frame *frame) {
    if (bodies->entries.count) put_entries(message_key(out, "enter"), &bodies->entries, all, world);
    message_put_ids(out, "teleported", &bodies->teleported);
    if (tum_bin_records(&bodies->bin)) tum_put_packed(message_key(out, "packed"), &bodies->bin, frame);
    if (bodies->columns.count) put_columns(out, all, &bodies->columns);
    bodies->entries.count = bodies->columns.count = bodies->teleported.count = 0;
}

void message_bodies_free(message_bodies *bodies) {
    array_free(&bodies->entries);
    array_free(&bodies->columns);
    array_free(&bodies->teleported);
    tum_bin_free(&bodies->bin);
}
