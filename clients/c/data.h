// Decodes MessagePack into tum_data. msgpack-c won't do: it can't read one key without decoding the rest, and its
// strings have no NUL. These functions check no bounds, so the bytes must have passed tum_scan or be the client's own.
#pragma once
#include <tumble/client.h>

#include "protocol/scan.h"
#include "protocol/writer.h"

// Reads a value's head: the whole of a scalar, or just a container's count. Returns the address after that. Text and
// bytes point into the message, so text has no NUL.
const uint8_t *tum_data_read_head(const uint8_t *at, tum_data *head);

// The bytes of a whole value.
size_t tum_data_size(const uint8_t *value);

// Where a key's value is in a scanned map; NULL if there is no such key, or `map` is no map.
const uint8_t *tum_data_find(const uint8_t *map, const char *key);
// The head of a key's value in a scanned map; nil if there is no such key, or `map` is no map.
tum_data tum_data_peek(const uint8_t *map, const char *key);

// Decodes a message that `scanner` has passed. The tree lives in `storage`, replacing what was there.
const tum_data *tum_data_decode(const uint8_t *message, const tum_scanner *scanner, tum_writer *storage);

// Nil for NULL.
static inline tum_data tum_data_of_text(const char *text) {
    return text ? (tum_data){.type = TUM_DATA_TEXT, .count = (uint32_t)strlen(text), .text = text} : (tum_data){0};
}

// The length of `items`.
static inline size_t tum_data_children(const tum_data *value) {
    if (value->type == TUM_DATA_MAP) return 2 * (size_t)value->count;
    return value->type == TUM_DATA_LIST ? value->count : 0;
}
