// The bodies in a client's view, rebuilt from snapshots of either format, each with its recent poses.
#pragma once
#include <tumble/client.h>

#include "protocol/packed.h"

// Zero it to start.
typedef struct {
    struct tum_mirrored **bodies; // dense, in no fixed order
    uint32_t count;
    struct tum_mirrored **buckets; // a chained hash table, by id
    uint32_t capacity;             // of both arrays: 0 or a power of two
    tum_packed_decoder decoder;
    tum_data *match_state; // or NULL
    uint64_t tick, seq;    // of the newest snapshot
    bool is_complete;      // no more bodies are waiting to enter
} tum_mirror;

// Frees it and leaves it empty, but for `seq`, which belongs to the client.
void tum_mirror_clear(tum_mirror *mirror);
// Returns NULL, or a constant text that says what is wrong with the snapshot, which is then applied in part.
const char *tum_mirror_apply(tum_mirror *mirror, const tum_data *snapshot);

const tum_client_body *tum_mirror_at(const tum_mirror *mirror, size_t index);
const tum_client_body *tum_mirror_find(const tum_mirror *mirror, uint32_t id);
