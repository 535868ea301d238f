// The inside of a world, for the files of this folder.
#pragma once
#include "core/dynamics/attraction.h"
#include "core/dynamics/bodies.h"
#include "core/world/characters.h"
#include "core/world/lookout.h"
#include "core/world/pushes.h"
#include "core/world/world.h"

// What few bodies have.
typedef struct tum_label {
    char *name, *owner;
    uint8_t *data;
    uint32_t data_size;
} tum_label;

typedef struct {
    char *name;
    tum_shape *shape; // NULL once removed: the name stays, so that it can't come to mean something else
    uint64_t hash;    // the shape's
    uint32_t bodies;  // that use it
    uint32_t solid_bodies;
} tum_catalog_entry;

typedef struct {
    TUM_ARRAY(tum_catalog_entry) entries; // a NULL name is a vacant index
    tum_indices vacant;
    tum_table by_name, unnamed_by_hash;
    uint32_t named_count, removed_count;
    uint64_t last_unnamed;
} tum_catalog;

struct tum_world {
    tum_sim sim;
    tum_world_config config;
    tum_id last_body, last_joint;
    uint32_t body_count;
    tum_table bodies_by_id, bodies_by_name, joints_by_id, joints_by_name;
    tum_catalog catalog;
    tum_pushes pushes;
    tum_characters characters;
    tum_attraction attraction;
    tum_history history;
    tum_ghosts ghosts;
    tum_events events; // of the last step
    tum_ranking scratch;
    tum_indices found; // the last overlap's ids
    uint8_t *annex;
    size_t annex_size;
    bool tracking;
    TUM_ARRAY(tum_change) changes, taken_changes;
    uint64_t phase_ns[TUM_PHASES];
};

// Indices into the simulation's arrays, or TUM_NONE.
static inline uint32_t tum_body_index(const tum_world *world, tum_id id) {
    return tum_table_find(&world->bodies_by_id, id);
}
static inline uint32_t tum_joint_index(const tum_world *world, tum_id id) {
    return tum_table_find(&world->joints_by_id, id);
}
// The same, with a refusal that names `key`.
bool tum_locate_body(const tum_world *world, const char *key, tum_id id, uint32_t *index, tum_error *error);

// Every body's or joint's index, by ascending id. Release with array_free().
tum_ranking tum_bodies_in_order(const tum_world *world);
tum_ranking tum_joints_in_order(const tum_world *world);

// Enters a body that the simulation already holds in the world's tables. Takes over `label`'s contents.
void tum_register_body(tum_world *world, uint32_t index, tum_label label);
void tum_register_joint(tum_world *world, uint32_t index);
void tum_discard_joint(tum_world *world, uint32_t index);
void tum_free_label(tum_label *label);
void tum_note_change(tum_world *world, uint32_t index, uint32_t what);

bool tum_check_name(const char *key, const char *name, tum_error *error);
char *tum_copy_text(const char *text);
bool tum_same_text(const char *a, const char *b);

tum_catalog_entry *tum_catalog_find(const tum_catalog *catalog, const char *name);
// Takes over `name` and the reference to `shape`.
tum_catalog_entry *tum_catalog_add(tum_catalog *catalog, char *name, tum_shape *shape, uint64_t hash);
// Counts a body of this definition, naming its shape if it has no name, and points `def` at the entry's own.
void tum_catalog_use(tum_catalog *catalog, tum_body_def *def);
void tum_catalog_release(tum_catalog *catalog, const tum_body_def *def);
void tum_catalog_free(tum_catalog *catalog);
