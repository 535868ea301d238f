// Worlds that share cooked shapes, which are most of a level's memory and nearly all of its loading time.
#pragma once
#include "core/base/arena.h"
#include "core/world/world.h"

// A world as it was at one moment: its saved state, but with references in place of its shapes. It never changes, so
// any number of threads may make worlds from it.
typedef struct tum_world_image tum_world_image;

tum_world_image *tum_world_capture(const tum_world *world);
// Takes NULL.
void tum_world_image_free(tum_world_image *image);
// Of its state, shapes aside.
size_t tum_world_image_bytes(const tum_world_image *image);
// The copy has the same hash, and goes on with the same bits. It is refused only by the limits in `config`.
tum_world *tum_world_from_image(const tum_world_config *config, const tum_world_image *image, tum_error *error);

// For a copy: drops all senders if any has left an input that lasts. If none has, its hash stays its source's.
void tum_world_end_held_inputs(tum_world *world);

enum { TUM_MOST_STEPPED_TOGETHER = 32 };

// Gives each world the bits that tum_world_step would, on the calling thread, but solves alike mechanisms of different
// worlds at once. Phases are not timed. It works in the caller's memory, which grows as needed and so stays in the
// cache from one call to the next. Start `scratch` from zero, and release its `block` with free().
void tum_worlds_step_together(tum_world *const *worlds, uint32_t count, tum_arena *scratch);
// Starts fetching what their steps will read, if they are small.
void tum_worlds_prefetch(tum_world *const *worlds, uint32_t count);

// Shapes that other worlds have loaded, by their saved bytes.
typedef struct {
    // Gives the caller a reference, or NULL.
    tum_shape *(*find)(void *context, const void *saved, size_t size);
    void (*add)(void *context, const void *saved, size_t size, tum_shape *shape);
    void *context;
} tum_loaded_shapes;

// As tum_world_load, but cooks only the shapes that `loaded` lacks. That may be NULL.
tum_world *tum_world_load_sharing(const tum_world_config *config, const void *data, size_t size,
                                  const tum_loaded_shapes *loaded, tum_error *error);
