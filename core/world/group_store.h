// A world's groups, for the files of this folder. groups.h is the interface to them.
#pragma once
#include "core/base/archive.h"
#include "core/base/memory.h"
#include "core/base/table.h"
#include "core/world/groups.h"

typedef struct {
    tum_group group;      // it owns the name and the poses
    uint32_t bodies_left; // 0 for a vacant index
} tum_group_entry;

typedef struct {
    TUM_ARRAY(tum_group_entry) entries;
    tum_indices vacant;
    tum_table by_name, by_body; // the second is by id
} tum_group_store;

void tum_group_store_free(tum_group_store *groups);
// Call just before a body is removed.
void tum_leave_group(tum_world *world, uint32_t body_index);
// After the bodies and before the pairs.
void tum_archive_groups(tum_archive *archive, tum_world *world);
// About what they add to a saved state.
uint64_t tum_group_store_bytes(const tum_group_store *groups);
