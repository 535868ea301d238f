// Partial states: the saved state of just the bodies around one player, from which its client predicts. A world that
// is loaded from one steps as the whole would, until something that was left out interferes.
#pragma once
#include "core/base/archive.h"
#include "core/world/world.h"

enum {
    TUM_MAX_SUBSET_BODIES = 256,
    TUM_MAX_SUBSET_BYTES = 128 << 10, // a larger one is not sent
};

// What every partial state of one moment needs. Making it takes time in proportion to the world's active pairs and held
// inputs; each state then takes only what its own size calls for. It is void once the world changes.
typedef struct tum_subset_index tum_subset_index;

tum_subset_index *tum_index_for_subsets(tum_world *world);
// Takes NULL.
void tum_subset_index_free(tum_subset_index *index);

typedef struct {
    const tum_id *owned; // the player's bodies, in any order
    uint32_t owned_count;
    const char *player;
    uint64_t sender;     // its connection
    float radius;        // m: around those
    uint32_t max_bodies; // that are simulated, up to TUM_MAX_SUBSET_BODIES
    // Or NULL. Whether the player may know of a body, since it owns one at `from`.
    bool (*is_visible)(void *context, tum_id id, dv3 from);
    void *context;
} tum_subset_query;

// The number that stands for the query's `sender` in a partial state.
enum { TUM_SUBSET_SENDER = 1 };

// Appends a partial state. It has no shapes, no bodies' data, no other player's name, and no input that anyone else has
// only scheduled. Safe from many threads at once.
void tum_save_subset(tum_archive *archive, const tum_subset_index *index, const tum_subset_query *query);

// Lends a shape, or gives NULL. If `solid`, it must have its convex decomposition.
typedef tum_shape *tum_shape_finder(void *context, const char *name, uint64_t hash, bool solid);

// `data` is untrusted. `find` is asked for every shape, and if it lacks any the refusal is TUM_NOT_FOUND. Dynamic
// bodies that only bound the simulated ones are frozen.
tum_world *tum_load_subset(const void *data, size_t size, tum_shape_finder *find, void *context, tum_error *error);

// Whether steps can move it: it is neither static nor frozen.
bool tum_body_is_movable(const tum_world *world, tum_id id);
