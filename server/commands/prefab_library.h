// A world's prefabs, by name. They are saved as their definitions, in the order that they were defined.
#pragma once
#include "core/base/archive.h"
#include "server/commands/name_map.h"

// A few bytes can stand for many parts, so these bound what loading a world may take.
enum { TUM_MAX_PREFABS = 4096, TUM_MAX_PREFAB_PARTS = 262144 };

// See prefab_definition.h.
typedef struct tum_prefab tum_prefab;
struct tum_instance;

// Zero is an empty one.
typedef struct {
    TUM_ARRAY(tum_prefab *) all; // each with a reference
    tum_name_map index_by_name;
    uint32_t parts;            // the bodies and joints of all of them
    uint64_t definition_bytes; // likewise
} tum_prefab_library;

void tum_prefab_library_free(tum_prefab_library *library);
// A library of the same prefabs.
tum_prefab_library tum_prefab_library_share(const tum_prefab_library *library);

// NULL if there is none.
tum_prefab *tum_find_prefab(const tum_prefab_library *library, tum_text name);
// Takes over a reference. Its name is not in use.
void tum_add_prefab(tum_prefab_library *library, tum_prefab *prefab);
void tum_remove_prefab(tum_prefab_library *library, tum_prefab *prefab);
// The first that uses a named shape, or NULL.
const tum_prefab *tum_prefab_using_shape(const tum_prefab_library *library, const char *shape_name);

// Reading passes over the definitions of those that the instance has already, as a copy has.
void tum_archive_prefabs(tum_archive *archive, struct tum_instance *instance);
