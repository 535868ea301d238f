// What a client needs to draw a body, beyond its shape and its pose: wheels and joints in its entry; and in each
// snapshot, the state of its wheels, and its spin if that is too fast to tell from two poses. See docs/snapshots.md.
#pragma once
#include "server/replication/message.h"

// The keys that they add to an entry, and about how many bytes those take.
typedef struct {
    uint32_t wheels, joints, keys, bytes;
} entry_details;

entry_details details_of_entry(const tum_world *world, tum_id id);
void details_put_entry(tum_writer *writer, const tum_world *world, tum_id id);

// Lists a body for details_put, if it has any. The client last had it `ticks` ago: 0 if never.
static inline void details_note(message_bodies *bodies, const state_cache *cache, uint32_t index, uint64_t ticks) {
    const float most_turn = 2; // rad: short of the half turn at which the short way round is the wrong one
    float turn = v3_length(cache->bodies.items[index].state.angular_velocity) * cache->tick_s * (float)ticks;
    if (turn > most_turn && is_spinning(&cache->bodies.items[index].state)) array_push(&bodies->spinning, index);
    if (cache->metadata.items[index].is_vehicle) array_push(&bodies->vehicles, index);
}

// Writes those that are listed, and leaves the lists empty.
void details_put(message *out, message_bodies *bodies, const state_cache *cache, const tum_world *world);
