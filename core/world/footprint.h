// Estimates of the memory that a world is about to take, so that its host can refuse or wait while nothing has changed.
//
// They count address space, which is up to twice what becomes resident, and err on the high side. None affects results.
#pragma once
#include "core/world/world.h"

// The most that a world's steps have had to deal with. They keep their working memory, so only more costs more.
// Zero is a world that has not stepped since it was made or loaded.
typedef struct {
    uint32_t bodies, joints, contacts;
} tum_step_peaks;
// After each step.
void tum_note_step_peaks(const tum_world *world, tum_step_peaks *peaks);

// What the next step may take for the bodies, joints and contacts that there are.
uint64_t tum_world_step_bytes(const tum_world *world, const tum_step_peaks *peaks);
// What it may take besides for new pairs and contacts, judged by a sample of the bodies. It brings the trees up to
// date as a query does, which is within tum_world_step_bytes.
uint64_t tum_world_new_pair_bytes(tum_world *world);
// What the past poses have yet to grow by, if `seconds` of them are kept and `more_bodies` are added.
uint64_t tum_world_history_bytes(const tum_world *world, double seconds, uint64_t more_bodies);

typedef struct {
    uint64_t bodies, joints, pushes;
} tum_additions;
// To add these and take them through a step, apart from names, data and shapes.
uint64_t tum_world_addition_bytes(const tum_world *world, tum_additions additions);
// For the trees of a query, which are built when first asked for.
uint64_t tum_world_query_bytes(const tum_world *world, bool looks_back);

// The size of a saved state is at most about the sum of these. The second, which is for names, data and shapes, reads
// every body.
uint64_t tum_world_state_bytes(const tum_world *world);
uint64_t tum_world_content_bytes(const tum_world *world);
// The part of the second that is bodies' names, owners and data.
uint64_t tum_world_label_bytes(const tum_world *world);
// To load this world again from its state of `state_size` bytes.
uint64_t tum_world_load_bytes(const tum_world *world, size_t state_size);
// The triangles, points and heights of a shape and all its parts.
uint64_t tum_shape_elements(const tum_shape *shape);
