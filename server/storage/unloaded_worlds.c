#include "server/storage/unloaded_worlds.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#include "server/storage/data_dir.h"

enum { HINT_BYTES = 32 };

typedef struct {
    tum_name name;           // empty if it is unknown; the hint in `stem` then stands for it
    char stem[NAME_MAX + 1]; // its folder's name without the suffix
    bool is_aside;
} unloaded_world;

struct tum_unloaded_worlds {
    const char *directory;
    TUM_ARRAY(unloaded_world) list;
};

tum_unloaded_worlds *tum_unloaded_worlds_create(const char *directory) {
    tum_unloaded_worlds *worlds = tum_alloc(1, sizeof *worlds);
    worlds->directory = directory;
    return worlds;
}

void tum_unloaded_worlds_destroy(tum_unloaded_worlds *worlds) {
    array_free(&worlds->list);
    free(worlds);
}

void tum_unloaded_worlds_add(tum_unloaded_worlds *worlds, const char *folder_name, tum_name name, bool is_aside) {
    const char *suffix = strrchr(folder_name, '.');
    assert(suffix);

    unloaded_world *world = array_add(&worlds->list);
    *world = (unloaded_world){.name = name, .is_aside = is_aside};
    memcpy(world->stem, folder_name, (size_t)(suffix - folder_name));
}

uint32_t tum_unloaded_worlds_count(const tum_unloaded_worlds *worlds) { return worlds->list.count; }

tum_file_path tum_folder_hint(const char *name) {
    tum_file_path hint = {""};
    for (size_t i = 0; i < HINT_BYTES && name[i]; i++) {
        bool is_safe = isalnum((unsigned char)name[i]) || name[i] == '-';
        hint.text[i] = is_safe ? name[i] : '_';
    }
    return hint;
}

static bool has_name(const unloaded_world *world, const char *name) {
    if (*world->name.text) return !strcmp(world->name.text, name);
    const char *dash = strchr(world->stem, '-');
    return dash && !strcmp(dash + 1, tum_folder_hint(name).text);
}

static bool folder_may_exist(const tum_unloaded_worlds *worlds, const unloaded_world *world, const char *suffix) {
    tum_file_path path = tum_path_of("%s/%s%s", worlds->directory, world->stem, suffix);
    return access(path.text, F_OK) == 0 || errno != ENOENT;
}

bool tum_check_unloaded_name(const tum_unloaded_worlds *worlds, const char *name, tum_code code, tum_fault *fault) {
    for (uint32_t i = 0; i < worlds->list.count; i++) {
        const unloaded_world *world = &worlds->list.items[i];
        if (!has_name(world, name)) continue;

        // An operator frees the name by moving the folder away.
        if (folder_may_exist(worlds, world, TUM_ASIDE_SUFFIX) || folder_may_exist(worlds, world, TUM_WORLD_SUFFIX))
            return tum_refuse(fault, code, "the stored world %s %s, and keeps its name; see the server's log",
                              tum_quote(tum_text_of(name)).text,
                              world->is_aside ? "was set aside" : "could not be loaded");
    }
    return true;
}
