// An instance is one world as the server has it: the core's world, and the settings, prefabs and avatars that are no
// physics. It is all that commands change and a save holds.
#pragma once
#include "core/world/footprint.h"
#include "server/commands/limits.h"
#include "server/commands/memory_budget.h"
#include "server/commands/prefab_library.h"
#include "server/commands/shape_cache.h"
#include "server/commands/values.h"

// What the instances of one process share. It outlives them.
typedef struct {
    tum_pool *pool;
    tum_simd simd;
    uint64_t (*now_ns)(void);
    tum_limits limits;
    tum_shape_cache *shapes;
    tum_memory_budget *memory; // or NULL
    bool is_stored;            // so each instance needs memory for its checkpoints
    bool is_clustered;         // so a world may be on another node
} tum_instance_config;

typedef struct tum_avatar_template tum_avatar_template;

// The world's settings that the core doesn't know. They are saved in its annex, which it keeps as opaque bytes.
typedef struct {
    bool paused;
    double position_step; // of packed snapshots, as is the next
    uint32_t rotation_bits;
    double view_radius;          // 0: none
    tum_avatar_template *avatar; // or NULL
    dv3 *spawn_points;
    uint32_t spawn_count;
    uint8_t *data;      // the match state, as MessagePack
    uint32_t data_size; // 0: none
} tum_instance_settings;

#define TUM_DEFAULT_INSTANCE_SETTINGS ((tum_instance_settings){.position_step = 1.0 / 512, .rotation_bits = 10})

typedef struct {
    char *player;
    tum_id body;
    uint32_t more_bodies; // of its group, with the ids that follow
    bool is_removed;      // by an admin
    dv3 last_position;    // before that
    bool has_left;        // its player has gone since, so this is only a record of the removal
    uint64_t left_tick;

    // For the host, and not saved.
    uint64_t expires_ns; // when the host removes it; 0 while its player is there
    bool has_changed;    // it was made or removed since the host last looked
    bool is_unasked;     // an admin made it, so its player has yet to learn of it
    tum_id former_body;  // that it replaces, or 0
} tum_avatar;

typedef struct {
    uint32_t owner_hash;
    tum_id body;
} tum_owned;

// See memory_needs.h.
typedef struct {
    uint64_t reserved;
    tum_step_peaks peaks;
    uint64_t content_bytes;     // about what names, data and shapes add to a saved state
    uint32_t replicated_bodies; // for which replication has its memory already
    bool is_watched;            // it has had a subscriber; this alone stays through a reset
    bool is_held;               // it waits for memory for its next step
} tum_instance_memory;

typedef struct tum_instance {
    const tum_instance_config *config;
    tum_world *world;
    tum_instance_settings settings;
    TUM_ARRAY(tum_avatar) avatars;
    tum_prefab_library prefabs;
    bool settings_are_dirty;   // the annex is out of date: set it on changing any of those three
    bool avatars_have_changed; // one `has_changed`

    TUM_ARRAY(tum_owned) owned; // an index of bodies by owner, with stale items: see access.c
    uint32_t owned_when_compacted;
    tum_instance_memory memory;

    // These stay through a reset.
    struct tum_journal *journal;       // or NULL
    uint64_t resets, reconfigurations; // counts, by which the host notices them
} tum_instance;

tum_world_config tum_instance_world_config(const tum_instance_config *config);
tum_instance *tum_instance_create(const tum_instance_config *config);
void tum_instance_destroy(tum_instance *instance);
// Gives `instance` the contents of `fresh`, and destroys `fresh`.
void tum_instance_replace(tum_instance *instance, tum_instance *fresh);

// Use these in place of the core's, since they bring the annex up to date first.
void *tum_instance_save(tum_instance *instance, size_t *size);
uint64_t tum_instance_hash(tum_instance *instance);
const tum_world *tum_instance_whole_world(tum_instance *instance);
// `data` is untrusted. Slow for a large world.
tum_instance *tum_instance_load(const tum_instance_config *config, const void *data, size_t size, tum_fault *fault);

// An instance as it was at one moment, from which any thread can make copies. They share its shapes and prefabs.
typedef struct tum_instance_image tum_instance_image;
tum_instance_image *tum_instance_capture(tum_instance *instance);
// Takes NULL.
void tum_instance_image_free(tum_instance_image *image);
// Of its state, shapes aside.
size_t tum_instance_image_bytes(const tum_instance_image *image);
tum_instance *tum_instance_from_image(const tum_instance_config *config, const tum_instance_image *image,
                                      tum_fault *fault);

// A hash as users see it.
typedef struct {
    char text[17];
} tum_printed_hash;
tum_printed_hash tum_format_hash(uint64_t hash);
