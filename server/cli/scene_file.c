// A JSON tree takes ten times the memory of its text. So jansson parses one body or joint at a time, each is kept as
// MessagePack, and the text is freed before the world is built.
#include "server/cli/scene_file.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>

#include "core/base/table.h"
#include "server/cli/json_mistakes.h"
#include "server/commands/scene.h"
#include "server/convert/json_values.h"
#include "server/import/mesh_file.h"

enum { BODIES, JOINTS, LISTS, READ_BYTES = 1 << 20 };
static const char *const list_keys[LISTS] = {"bodies", "joints"};

typedef struct {
    tum_writer items;
    tum_indices lines; // where each starts
} item_list;

typedef struct {
    tum_writer rest; // a map of the other keys
    item_list lists[LISTS];
} packed_scene;

typedef struct {
    const char *text;
    size_t size, at;
    size_t counted_to; // the offset that `line` is right for
    uint32_t line;
} cursor;

static void skip_space(cursor *text) {
    while (text->at < text->size && text->text[text->at] && strchr(" \t\r\n", text->text[text->at])) text->at++;
}

static bool take_char(cursor *text, char character) {
    skip_space(text);
    bool is_there = text->at < text->size && text->text[text->at] == character;
    if (is_there) text->at++;
    return is_there;
}

static json_t *take_value(cursor *text) {
    json_error_t error;
    json_t *value = json_loadb(text->text + text->at, text->size - text->at,
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &error);
    if (value) text->at += (size_t)error.position;
    return value;
}

static bool pack_value(cursor *text, tum_writer *writer) {
    json_t *value = take_value(text);
    if (!value) return false;
    tum_pack_json(writer, value);
    json_decref(value);
    return true;
}

static uint32_t current_line(cursor *text) {
    for (; text->counted_to < text->at; text->counted_to++)
        if (text->text[text->counted_to] == '\n') text->line++;
    return text->line;
}

// From just after a list's opening bracket.
static bool pack_items(cursor *text, item_list *list) {
    if (take_char(text, ']')) return true;
    do {
        skip_space(text);
        array_push(&list->lines, current_line(text));
        if (!pack_value(text, &list->items)) return false;
    } while (take_char(text, ','));
    return take_char(text, ']');
}

// The scene's keys so far, to find one that is repeated.
typedef struct {
    TUM_ARRAY(json_t *) keys;
    tum_table by_hash; // to an index in `keys`
} key_set;

// Returns false if the set has it already.
static bool add_key(key_set *set, json_t *key) {
    uint64_t hash = tum_hash_text(json_string_value(key));
    FOR_EACH_MATCH(index, &set->by_hash, hash) {
        if (json_equal(set->keys.items[index], key)) return false;
    }
    tum_table_add(&set->by_hash, hash, set->keys.count);
    array_push(&set->keys, json_incref(key));
    return true;
}

static void free_keys(key_set *set) {
    for (uint32_t i = 0; i < set->keys.count; i++) json_decref(set->keys.items[i]);
    array_free(&set->keys);
    tum_table_free(&set->by_hash);
}

static bool pack_member_value(cursor *text, packed_scene *scene, tum_open_map rest, const char *key) {
    for (uint32_t list = 0; list < LISTS; list++)
        if (!strcmp(key, list_keys[list]) && take_char(text, '[')) return pack_items(text, &scene->lists[list]);
    return pack_value(text, tum_key(rest, key));
}

// From just after the scene's opening brace.
static bool pack_members(cursor *text, packed_scene *scene) {
    tum_open_map rest = tum_begin_map(&scene->rest);
    if (take_char(text, '}')) return true;

    key_set seen = {0};
    bool ok;
    do {
        json_t *key = take_value(text);
        ok = json_is_string(key) && add_key(&seen, key) && take_char(text, ':') &&
             pack_member_value(text, scene, rest, json_string_value(key));
        json_decref(key);
    } while (ok && take_char(text, ','));
    free_keys(&seen);
    return ok && take_char(text, '}');
}

// Returns false for any mistake in the JSON, which refuse_syntax then explains.
static bool pack_scene(cursor *text, packed_scene *scene) {
    if (!take_char(text, '{') || !pack_members(text, scene)) return false;
    skip_space(text);
    return text->at == text->size;
}

static bool looks_like_utf16(const cursor *text) {
    if (text->size < 2) return false;
    return !text->text[0] || !text->text[1] || !memcmp(text->text, "\xff\xfe", 2) || !memcmp(text->text, "\xfe\xff", 2);
}

// Parsing it whole gives the line, the column and jansson's own words.
static bool refuse_syntax(const char *path, const cursor *text, tum_fault *fault) {
    if (looks_like_utf16(text))
        return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "%s: this looks like UTF-16; save it as UTF-8", path);

    json_error_t error;
    json_t *whole = json_loadb(text->text, text->size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);
    json_decref(whole);
    if (whole) return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "%s:1: a scene is one JSON object, in braces", path);
    if (json_error_code(&error) == json_error_invalid_utf8)
        return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "%s:%d:%d: %s; save it as UTF-8", path, error.line, error.column,
                          error.text);
    const char *mistake = tum_find_json_mistake(text->text, text->size, (size_t)error.position);
    return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "%s:%d:%d: %s", path, error.line, error.column,
                      mistake ? mistake : error.text);
}

static bool read_file(const char *path, tum_writer *bytes, tum_fault *fault) {
    FILE *file = fopen(path, "rb");
    if (!file) return tum_refuse(fault, TUM_CODE_NOT_FOUND, "%s: %s", path, strerror(errno));
    while (!feof(file) && !ferror(file) && bytes->size < INT_MAX) {
        uint8_t *room = tum_writer_reserve(bytes, READ_BYTES);
        bytes->size += fread(room, 1, READ_BYTES, file);
    }

    bool ok = true;
    if (ferror(file))
        ok = tum_refuse(fault, TUM_CODE_BAD_REQUEST, "%s: %s", path, strerror(errno));
    else if (bytes->size >= INT_MAX)
        ok = tum_refuse(fault, TUM_CODE_LIMIT, "%s: a scene is at most 2 GiB; put large meshes in files of their own",
                        path);
    fclose(file);
    return ok;
}

static bool read_scene(const char *path, packed_scene *scene, tum_fault *fault) {
    tum_writer bytes = {0};
    bool ok = read_file(path, &bytes, fault);
    if (ok) {
        size_t skipped = bytes.size >= 3 && !memcmp(bytes.data, "\xef\xbb\xbf", 3) ? 3 : 0; // a byte-order mark
        cursor text = {.text = (const char *)bytes.data + skipped, .size = bytes.size - skipped, .line = 1};
        ok = pack_scene(&text, scene) || refuse_syntax(path, &text, fault);
    }
    tum_writer_free(&bytes);
    return ok;
}

static tum_shape *cook_model(const char *path, tum_shape_def def, tum_error *error) {
    tum_mesh_file mesh;
    if (!tum_mesh_file_read(path, def.type == TUM_MESH, &mesh, error)) return NULL;
    def.points = mesh.vertices;
    def.point_count = mesh.vertex_count;
    def.triangles = mesh.triangles;
    def.triangle_count = mesh.triangle_count;
    tum_shape *shape = tum_shape_create(&def, error);
    tum_mesh_file_free(&mesh);
    return shape;
}

static bool unpack_next(const tum_writer *packed, size_t *at, msgpack_zone *zone, msgpack_object *value,
                        const tum_path *path, tum_fault *fault) {
    msgpack_zone_clear(zone);
    return msgpack_unpack((const char *)packed->data, packed->size, at, zone, value) >= 0 ||
           tum_refuse_at(fault, TUM_CODE_LIMIT, path, "nested past the limit of 32 deep");
}

// `line` gets that of the body or joint at fault.
static bool build(tum_call *call, packed_scene *scene, msgpack_zone *zone, uint32_t *line) {
    msgpack_object value;
    tum_value keys[TUM_MAX_FIELDS];
    if (!unpack_next(&scene->rest, &(size_t){0}, zone, &value, NULL, call->fault) ||
        !tum_read_map(&tum_scene_schema, &value, NULL, keys, call->fault))
        return false;
    call->instance = tum_build_instance(call, keys);
    if (!call->instance) return false;

    for (uint32_t which = 0; which < LISTS; which++) {
        const item_list *list = &scene->lists[which];
        size_t at = 0;
        for (uint32_t i = 0; i < list->lines.count; i++) {
            const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(NULL, list_keys[which]), i);
            *line = list->lines.items[i];
            if (!unpack_next(&list->items, &at, zone, &value, path, call->fault)) return false;
            bool is_added =
                which == BODIES ? tum_add_bodies(call, &value, path) : tum_add_defined_joint(call, &value, path);
            if (!is_added) return false;
        }
    }
    return true;
}

// Shows control characters as the file has them, so that a path such as "models\rock.obj" can't garble its refusal.
// `escaped` has room for twice the message.
static void escape_controls(const char *message, char *escaped) {
    static const char controls[] = "\b\f\n\r\t";
    static const char letters[] = "bfnrt";
    for (; *message; message++) {
        const char *control = strchr(controls, *message);
        if (control) *escaped++ = '\\';
        *escaped++ = control ? letters[control - controls] : *message;
    }
    *escaped = 0;
}

static tum_instance *build_instance(const char *path, packed_scene *scene, const tum_instance_config *config,
                                    tum_fault *fault) {
    const char *slash = strrchr(path, '/');
    size_t folder_size = slash ? (size_t)(slash - path) + 1 : 0;
    char *folder = memcpy(tum_alloc(folder_size + 1, 1), path, folder_size);

    tum_fault cause;
    tum_call call = {
        .sender = &tum_operator,
        .config = config,
        .fault = &cause,
        .files = &(tum_model_files){.folder = folder, .cook = cook_model},
    };
    msgpack_zone *zone = tum_zone_create();
    uint32_t line = 0;
    bool ok = build(&call, scene, zone, &line);
    msgpack_zone_free(zone);
    free(folder);
    if (ok) return call.instance;

    tum_instance_destroy(call.instance);
    char message[2 * sizeof cause.message];
    escape_controls(cause.message, message);
    if (line)
        tum_refuse(fault, cause.code, "%s:%u: %s", path, line, message);
    else
        tum_refuse(fault, cause.code, "%s: %s", path, message);
    return NULL;
}

tum_instance *tum_load_scene_file(const char *path, const tum_instance_config *config, tum_fault *fault) {
    packed_scene scene = {0};
    bool ok = read_scene(path, &scene, fault);
    malloc_trim(0); // gives the parser's memory back to the system
    tum_instance *instance = ok ? build_instance(path, &scene, config, fault) : NULL;

    tum_writer_free(&scene.rest);
    for (uint32_t i = 0; i < LISTS; i++) {
        tum_writer_free(&scene.lists[i].items);
        array_free(&scene.lists[i].lines);
    }
    malloc_trim(0);
    return instance;
}
