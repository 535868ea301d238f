#include "server/commands/prefab_library.h"

#include "server/commands/memory_needs.h"
#include "server/commands/prefab_definition.h"

void tum_prefab_library_free(tum_prefab_library *library) {
    for (uint32_t i = 0; i < library->all.count; i++) tum_prefab_release(library->all.items[i]);
    array_free(&library->all);
    tum_name_map_free(&library->index_by_name);
    *library = (tum_prefab_library){0};
}

tum_prefab_library tum_prefab_library_share(const tum_prefab_library *library) {
    tum_prefab_library shared = {0};
    for (uint32_t i = 0; i < library->all.count; i++) tum_add_prefab(&shared, tum_prefab_retain(library->all.items[i]));
    return shared;
}

tum_prefab *tum_find_prefab(const tum_prefab_library *library, tum_text name) {
    uint32_t index = tum_name_map_get(&library->index_by_name, name, TUM_NONE);
    return index == TUM_NONE ? NULL : library->all.items[index];
}

void tum_add_prefab(tum_prefab_library *library, tum_prefab *prefab) {
    assert(!tum_find_prefab(library, tum_text_of(prefab->name.text)));
    tum_name_map_set(&library->index_by_name, tum_text_of(prefab->name.text), library->all.count);
    array_push(&library->all, prefab);
    library->parts += prefab->body_count + prefab->joint_count;
    library->definition_bytes += prefab->definition.size;
}

// The last fills the gap.
void tum_remove_prefab(tum_prefab_library *library, tum_prefab *prefab) {
    uint32_t index = tum_name_map_get(&library->index_by_name, tum_text_of(prefab->name.text), TUM_NONE);
    assert(index != TUM_NONE);
    tum_prefab *last = library->all.items[--library->all.count];
    library->all.items[index] = last;
    tum_name_map_set(&library->index_by_name, tum_text_of(last->name.text), index);
    tum_name_map_remove(&library->index_by_name, tum_text_of(prefab->name.text));

    library->parts -= prefab->body_count + prefab->joint_count;
    library->definition_bytes -= prefab->definition.size;
    tum_prefab_release(prefab);
}

const tum_prefab *tum_prefab_using_shape(const tum_prefab_library *library, const char *shape_name) {
    for (uint32_t i = 0; i < library->all.count; i++)
        if (tum_name_map_get(&library->all.items[i]->shape_names, tum_text_of(shape_name), false))
            return library->all.items[i];
    return NULL;
}

// ---- Saving

static void load_prefab(tum_archive *archive, tum_instance *instance, const char *name, tum_text definition) {
    bool has_free_name = name && *name && !tum_find_prefab(&instance->prefabs, tum_text_of(name));
    if (!tum_archive_require(archive, has_free_name, "a prefab has no name, or is there twice") || !name) return;

    tum_fault fault;
    tum_call call = {.sender = &tum_operator, .config = instance->config, .instance = instance, .fault = &fault};
    tum_prefab *prefab = tum_load_prefab(&call, name, definition, TUM_AT_KEY(TUM_AT_KEY(NULL, "prefabs"), name));
    tum_release_call(&call);
    if (prefab) {
        tum_add_prefab(&instance->prefabs, prefab);
        return;
    }
    tum_archive_require(archive, false, fault.message);
    if (fault.code == TUM_CODE_LIMIT) archive->error.status = TUM_LIMIT;
}

static void read_prefab(tum_archive *archive, tum_instance *instance, bool is_shared) {
    char *name = NULL;
    uint32_t size = 0;
    tum_archive_text(archive, &name, TUM_MAX_NAME_BYTES);
    tum_archive_count(archive, &size, 1);
    tum_text definition = {.data = (const char *)archive->data + archive->cursor, .size = size};
    archive->cursor += size;
    if (!is_shared) load_prefab(archive, instance, name, definition);
    free(name);
}

void tum_archive_prefabs(tum_archive *archive, tum_instance *instance) {
    const tum_prefab_library *library = &instance->prefabs;
    uint32_t present = library->all.count;
    uint32_t count = present;
    tum_archive_count(archive, &count, 1);
    for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) {
        if (archive->reading) {
            read_prefab(archive, instance, i < present);
            continue;
        }
        tum_prefab *prefab = library->all.items[i];
        uint32_t size = (uint32_t)prefab->definition.size;
        tum_archive_text(archive, &(char *){prefab->name.text}, TUM_MAX_NAME_BYTES);
        tum_archive_count(archive, &size, 1);
        tum_archive_bytes(archive, prefab->definition.data, size);
    }
}
