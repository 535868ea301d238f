// A scene as it is being written. Each item is tried in a world as it is added, by the readers that will load the
// scene. So a finished scene loads, and a mistake can be blamed on the node or link that it came from.
#pragma once
#include "server/commands/call.h"
#include "server/convert/json_values.h"
#include "server/import/model.h"

// Don't move it.
typedef struct {
    json_t *settings, *shapes, *bodies, *joints;
    json_t *notes; // what the user should know: each a sentence, with a list of the things that it is about
    tum_instance_config config;
    tum_call call;   // its instance holds the world
    tum_fault fault; // of the last refusal
} tum_draft;

void tum_draft_begin(tum_draft *draft);
void tum_draft_free(tum_draft *draft);
// Returns a new reference.
json_t *tum_draft_scene(const tum_draft *draft);

// These take over the reference to the definition, and refuse with false or 0. `path` starts their messages.
bool tum_draft_add_shape(tum_draft *draft, const char *name, json_t *definition);
// Also refuses one that can't be dynamic.
bool tum_draft_add_solid_shape(tum_draft *draft, const char *name, json_t *definition);
tum_id tum_draft_add_body(tum_draft *draft, json_t *definition, const tum_path *path);
tum_id tum_draft_add_joint(tum_draft *draft, json_t *definition);
bool tum_draft_set_settings(tum_draft *draft, json_t *settings, const tum_path *path);
// Whether the keys are the schema's, and of the right types. It leaves the reference alone.
bool tum_draft_check(tum_draft *draft, json_t *keys, const tum_schema *schema, const tum_path *path);

// Puts more words before the last refusal's message. Returns false.
bool tum_draft_blame(tum_draft *draft, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define TUM_NOTE_IGNORED "ignored"
#define TUM_NOTE_RENAMED "renamed, since a name is unique and at most 128 bytes"
void tum_draft_note(tum_draft *draft, const char *sentence, const char *subject);

// A definition of a mesh, or of the hull of its vertices. Returns a new reference.
json_t *tum_mesh_definition(const tum_model_mesh *mesh, bool is_hull);

// Cut between characters, if it is too long for a name.
tum_name tum_shortened_name(const char *wanted);
// `wanted`, cut to fit, with _2 or the like after it if `taken` has it. `taken` is an object, and gets it as a key.
tum_name tum_unique_name(json_t *taken, const char *wanted);
// The same, less any # at its start, which marks the server's own names for shapes.
tum_name tum_unique_shape_name(json_t *taken, const char *wanted);
