#include "clients/cli/scene.h"

#include <limits.h>
#include <openssl/evp.h>

#include "clients/cli/json.h"
#include "clients/cli/tool.h"
#include "core/base/memory.h"
#include "protocol/scan.h"
#include "server/import/mesh_file.h"

// A message holds a limited number of values, and bytes count as one.
enum { MOST_LISTED_NUMBERS = 3000 };

typedef struct {
    const char *path;
    int folder_size; // of the start of `path`, with its slash
} scene_file;

// Releases `words`.
static json_t *bytes_of(void *words, size_t count) {
    if (4 * count > TUM_ADMIN_LIMITS.max_bytes)
        tum_exit(TUM_EXIT_USAGE, "the scene is past the limit of a message, %d MiB",
                 (int)(TUM_ADMIN_LIMITS.max_bytes >> 20));
    unsigned char *letters = tum_alloc(count / 3 + 1, 16 + 1);
    EVP_EncodeBlock(letters, words, (int)(4 * count));
    json_t *bytes = json_pack("{ss}", TUM_BYTES_KEY, letters);
    free(letters);
    free(words);
    return bytes;
}

// Bytes hold floats. They take the place of a list only if that loses nothing, so that the world is the one that
// `tumble serve` makes of the file, or if `may_round`.
static void pack_numbers(json_t *shape, const char *key, bool may_round) {
    const json_t *list = json_object_get(shape, key);
    size_t count = json_array_size(list);
    if (count <= MOST_LISTED_NUMBERS) return;
    float *floats = tum_alloc(count, sizeof *floats);
    for (size_t i = 0; i < count; i++) {
        const json_t *number = json_array_get(list, i);
        floats[i] = (float)json_number_value(number);
        if (json_is_number(number) && (may_round || floats[i] == json_number_value(number))) continue;
        free(floats);
        return;
    }
    json_object_set_new(shape, key, bytes_of(floats, count));
}

// A list with a mistake stays, for the server to refuse.
static void pack_indices(json_t *shape, const char *key) {
    const json_t *list = json_object_get(shape, key);
    size_t count = json_array_size(list);
    if (count <= MOST_LISTED_NUMBERS) return;
    uint32_t *indices = tum_alloc(count, sizeof *indices);
    for (size_t i = 0; i < count; i++) {
        const json_t *index = json_array_get(list, i);
        indices[i] = (uint32_t)json_integer_value(index);
        if (json_is_integer(index) && indices[i] == json_integer_value(index)) continue;
        free(indices);
        return;
    }
    json_object_set_new(shape, key, bytes_of(indices, count));
}

static void include_model(const scene_file *scene, json_t *shape, bool is_mesh) {
    const char *name = json_string_value(json_object_get(shape, "file"));
    const char *points_key = is_mesh ? "vertices" : "points";
    if (!name) return;
    if (json_object_get(shape, points_key) || json_object_get(shape, "triangles"))
        tum_exit(TUM_EXIT_USAGE, "%s: the shape of %s: give its geometry or file, not both", scene->path,
                 tum_quote(tum_text_of(name)).text);

    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s", name[0] == '/' ? 0 : scene->folder_size, scene->path, name);
    tum_mesh_file mesh;
    tum_error error;
    if (!tum_mesh_file_read(path, is_mesh, &mesh, &error))
        tum_exit(TUM_EXIT_USAGE, "%s: file %s: %s", scene->path, tum_quote(tum_text_of(name)).text, error.message);

    json_t *points = json_array();
    for (size_t i = 0; i < 3 * (size_t)mesh.vertex_count; i++)
        json_array_append_new(points, json_real(((const double *)mesh.vertices)[i]));
    json_object_set_new(shape, points_key, points);
    if (is_mesh) {
        json_t *triangles = json_array();
        for (size_t i = 0; i < 3 * (size_t)mesh.triangle_count; i++)
            json_array_append_new(triangles, json_integer(mesh.triangles[i]));
        json_object_set_new(shape, "triangles", triangles);
    }
    json_object_del(shape, "file");
    tum_mesh_file_free(&mesh);
}

// Finds the shapes wherever they are: named, in bodies, in compounds or in prefabs. `data` is the user's own.
static void prepare_shapes(const scene_file *scene, json_t *value, bool may_round) {
    const char *type = json_string_value(json_object_get(value, "type"));
    if (type && (!strcmp(type, "mesh") || !strcmp(type, "hull"))) include_model(scene, value, !strcmp(type, "mesh"));
    if (type) {
        pack_numbers(value, "points", may_round);
        pack_numbers(value, "vertices", may_round);
        pack_numbers(value, "heights", true); // which are kept as floats
        pack_indices(value, "triangles");
        pack_indices(value, "material_of");
    }

    const char *key;
    json_t *member;
    size_t index;
    json_array_foreach(value, index, member) prepare_shapes(scene, member, may_round);
    json_object_foreach(value, key, member) {
        bool is_table = !strcmp(key, "shapes") || !strcmp(key, "prefabs");
        const char *name;
        json_t *named;
        json_object_foreach(is_table ? member : NULL, name, named) prepare_shapes(scene, named, may_round);
        if (!is_table && strcmp(key, "data") != 0) prepare_shapes(scene, member, may_round);
    }
}

static size_t count_values(json_t *value) {
    const char *key;
    json_t *member;
    size_t index;
    size_t count = 1;
    json_array_foreach(value, index, member) count += count_values(member);
    json_object_foreach(value, key, member) count += 1 + count_values(member);
    return count;
}

void tum_add_scene(json_t *params, const char *path) {
    tum_writer text = tum_read_text(path, INT_MAX);
    tum_client_error error;
    json_t *keys = tum_json_load((const char *)text.data, &error);
    tum_writer_free(&text);
    if (!keys) tum_exit(TUM_EXIT_USAGE, "%s: %s", path, error.message);

    // Settings given beside the file change only those that they name.
    json_t *settings = json_object_get(params, "settings");
    if (json_is_object(settings)) json_object_update_missing(settings, json_object_get(keys, "settings"));
    json_object_update_missing(params, keys);
    json_decref(keys);

    const char *slash = strrchr(path, '/');
    scene_file scene = {.path = path, .folder_size = slash ? (int)(slash - path) + 1 : 0};
    prepare_shapes(&scene, params, false);
    if (count_values(params) < TUM_ADMIN_LIMITS.max_values - TUM_MAX_DEPTH) return;
    tum_warn("%s: its coordinates are too many for a message, so they are sent in single precision", path);
    prepare_shapes(&scene, params, true);
}
