// Stored worlds that are not running, because they were set aside or could not be loaded. Each keeps its name for as
// long as its folder is in the data directory, so that no new world can hide it.
#pragma once
#include "server/storage/segment_file.h"

typedef struct tum_unloaded_worlds tum_unloaded_worlds;

// `directory` must outlive it.
tum_unloaded_worlds *tum_unloaded_worlds_create(const char *directory);
void tum_unloaded_worlds_destroy(tum_unloaded_worlds *worlds);

// `name` is empty if none of the folder's files can be read.
void tum_unloaded_worlds_add(tum_unloaded_worlds *worlds, const char *folder_name, tum_name name, bool is_aside);
uint32_t tum_unloaded_worlds_count(const tum_unloaded_worlds *worlds);

// Refuses with `code` if one of them has this name. From any thread, once all have been added.
bool tum_check_unloaded_name(const tum_unloaded_worlds *worlds, const char *name, tum_code code, tum_fault *fault);

// What follows the number in the name of a world's folder: the world's name, shortened and made safe for a path.
tum_file_path tum_folder_hint(const char *name);
