// What the parts of the Collada reader share. Only what affects the geometry is read.
#pragma once
#include "server/import/model.h"
#include "server/import/xml.h"

typedef struct {
    tum_xml *element;
    uint32_t mesh; // of a geometry: its place in the model from 1, or 0 until it is read
} tum_collada_target;

typedef struct {
    TUM_ARRAY(tum_collada_target) targets; // the elements that have an id
    json_t *by_id;                         // to an index in `targets`, under "ELEMENT#ID"
    tum_model *model;
    tum_error *error;
} tum_collada;

typedef TUM_ARRAY(double) tum_collada_numbers;

// collada.c

// The element of that name which an attribute's URL names. Returns NULL with a refusal.
tum_collada_target *tum_collada_follow(tum_collada *file, const tum_xml *from, const char *attribute, const char *name);
// Replaces `numbers` by those in an element's text. NULL has none.
bool tum_collada_read_numbers(tum_collada *file, const tum_xml *element, tum_collada_numbers *numbers);

// collada_meshes.c

bool tum_collada_read_mesh(tum_collada *file, const tum_xml *geometry, tum_model_mesh *mesh);
