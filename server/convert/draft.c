#include "server/convert/draft.h"

#include <stdarg.h>

#include "server/commands/scene.h"
#include "server/commands/settings.h"
#include "server/commands/shape_definition.h"
#include "server/system/clock.h"

void tum_draft_begin(tum_draft *draft) {
    *draft = (tum_draft){
        .settings = json_object(),
        .shapes = json_object(),
        .bodies = json_array(),
        .joints = json_array(),
        .notes = json_object(),
        .config = {.now_ns = tum_now_ns, .limits = tum_default_limits(), .shapes = tum_shape_cache_create()},
        .call = {.sender = &tum_operator, .config = &draft->config, .fault = &draft->fault},
    };
    draft->call.instance = tum_instance_create(&draft->config);
}

void tum_draft_free(tum_draft *draft) {
    tum_instance_destroy(draft->call.instance);
    tum_shape_cache_destroy(draft->config.shapes);
    json_decref(draft->settings);
    json_decref(draft->shapes);
    json_decref(draft->bodies);
    json_decref(draft->joints);
    json_decref(draft->notes);
}

json_t *tum_draft_scene(const tum_draft *draft) {
    return json_pack("{si sO* sO sO sO*}", "format", 1, "settings",
                     json_object_size(draft->settings) ? draft->settings : NULL, "shapes", draft->shapes, "bodies",
                     draft->bodies, "joints", json_array_size(draft->joints) ? draft->joints : NULL);
}

// A definition as the readers take it.
typedef struct {
    tum_writer bytes;
    msgpack_zone *zone;
    msgpack_object object;
} packed;

static bool pack(tum_draft *draft, json_t *definition, const tum_path *path, packed *result) {
    *result = (packed){.zone = tum_zone_create()};
    tum_pack_json(&result->bytes, definition);
    return msgpack_unpack((const char *)result->bytes.data, result->bytes.size, NULL, result->zone, &result->object) >=
               0 ||
           tum_refuse_at(&draft->fault, TUM_CODE_LIMIT, path, "nested past the limit of 32 deep");
}

static void release(packed *value, json_t *definition) {
    msgpack_zone_free(value->zone);
    tum_writer_free(&value->bytes);
    json_decref(definition);
}

bool tum_draft_add_shape(tum_draft *draft, const char *name, json_t *definition) {
    packed value;
    bool ok = pack(draft, definition, NULL, &value) &&
              tum_define_shape(&draft->call, name, TUM_AT_KEY(NULL, "name"), &value.object, NULL);
    if (ok) json_object_set(draft->shapes, name, definition);
    release(&value, definition);
    return ok;
}

// The shape cache keeps what the trial has cooked, for the definition to find.
bool tum_draft_add_solid_shape(tum_draft *draft, const char *name, json_t *definition) {
    packed value;
    tum_error error;
    tum_shape *trial = pack(draft, definition, NULL, &value) ? tum_make_shape(&draft->call, &value.object, NULL) : NULL;
    bool ok = trial && (tum_shape_make_solid(trial, &error) || tum_refuse_error(&draft->fault, NULL, &error)) &&
              tum_draft_add_shape(draft, name, json_incref(definition));
    if (trial) tum_shape_release(trial);
    release(&value, definition);
    return ok;
}

tum_id tum_draft_add_body(tum_draft *draft, json_t *definition, const tum_path *path) {
    packed value;
    tum_id id = pack(draft, definition, path, &value) ? tum_add_bodies(&draft->call, &value.object, path) : 0;
    if (id) json_array_append(draft->bodies, definition);
    release(&value, definition);
    return id;
}

tum_id tum_draft_add_joint(tum_draft *draft, json_t *definition) {
    packed value;
    tum_id id = pack(draft, definition, NULL, &value) ? tum_add_defined_joint(&draft->call, &value.object, NULL) : 0;
    if (id) json_array_append(draft->joints, definition);
    release(&value, definition);
    return id;
}

bool tum_draft_set_settings(tum_draft *draft, json_t *settings, const tum_path *path) {
    packed value;
    tum_value keys[TUM_MAX_FIELDS];
    bool ok = pack(draft, settings, path, &value) &&
              tum_read_map(&tum_settings_schema, &value.object, path, keys, &draft->fault) &&
              tum_edit_settings(&draft->call, keys, 0, path);
    if (ok) json_object_update(draft->settings, settings);
    release(&value, settings);
    return ok;
}

bool tum_draft_check(tum_draft *draft, json_t *keys, const tum_schema *schema, const tum_path *path) {
    packed value;
    tum_value values[TUM_MAX_FIELDS];
    bool ok = pack(draft, keys, path, &value) && tum_read_map(schema, &value.object, path, values, &draft->fault);
    release(&value, NULL);
    return ok;
}

bool tum_draft_blame(tum_draft *draft, const char *format, ...) {
    tum_fault cause = draft->fault;
    char place[sizeof cause.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place, sizeof place, format, arguments);
    va_end(arguments);
    return tum_refuse(&draft->fault, cause.code, "%s: %s", place, cause.message);
}

void tum_draft_note(tum_draft *draft, const char *sentence, const char *subject) {
    if (!json_object_get(draft->notes, sentence)) json_object_set_new(draft->notes, sentence, json_object());
    json_object_set_new(json_object_get(draft->notes, sentence), subject, json_true());
}

json_t *tum_mesh_definition(const tum_model_mesh *mesh, bool is_hull) {
    json_t *vertices = tum_json_numbers((const double *)mesh->vertices.items, 3 * (size_t)mesh->vertices.count);
    if (is_hull) return json_pack("{ss so}", "type", "hull", "points", vertices);
    json_t *triangles = json_array();
    for (uint32_t i = 0; i < mesh->corners.count; i++)
        json_array_append_new(triangles, json_integer(mesh->corners.items[i]));
    return json_pack("{ss so so}", "type", "mesh", "vertices", vertices, "triangles", triangles);
}

static tum_name with_suffix(const char *wanted, json_int_t number) {
    char suffix[24] = "";
    if (number > 1) snprintf(suffix, sizeof suffix, "_%" JSON_INTEGER_FORMAT, number);
    size_t size = tum_utf8_prefix(wanted, strnlen(wanted, TUM_MAX_NAME_BYTES - strlen(suffix)));
    tum_name name;
    memcpy(name.text, wanted, size);
    memcpy(name.text + size, suffix, strlen(suffix) + 1);
    return name;
}

tum_name tum_shortened_name(const char *wanted) { return with_suffix(wanted, 1); }

// Each key's value is the last number that was put after it, so that many of one name take linear time.
tum_name tum_unique_name(json_t *taken, const char *wanted) {
    tum_name name = with_suffix(wanted, 1);
    json_t *last = json_object_get(taken, name.text);
    while (json_object_get(taken, name.text)) {
        json_integer_set(last, json_integer_value(last) + 1);
        name = with_suffix(wanted, json_integer_value(last));
    }
    json_object_set_new(taken, name.text, json_integer(1));
    return name;
}

tum_name tum_unique_shape_name(json_t *taken, const char *wanted) {
    wanted += strspn(wanted, "#");
    return tum_unique_name(taken, wanted[0] ? wanted : "shape");
}
