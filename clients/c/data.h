// MessagePack to values. Not by msgpack-c, which can't skim a message, and whose strings have no NUL.
#pragma once
#include <tumble/client.h>

#include "protocol/scan.h"
#include "protocol/writer.h"

// Reads one scanned value without its children, and returns what follows. Text and bytes point into the message, so
// text has no NUL.
const uint8_t *tum_data_read_head(const uint8_t *at, tum_data *head);

// The head of a key's value in a scanned map; nil if there is no such key, or `map` is no map.
tum_data tum_data_peek(const uint8_t *map, const char *key);

// Decodes a message that `scanner` has passed. The tree lives in `storage`, replacing what was there.
const tum_data *tum_data_decode(const uint8_t *message, const tum_scanner *scanner, tum_writer *storage);

static inline size_t tum_data_children(const tum_data *value) {
    return value->type == TUM_DATA_MAP ? 2 * (size_t)value->count : value->type == TUM_DATA_LIST ? value->count : 0;
}
