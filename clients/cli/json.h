// Values as JSON, and back. JSON has no bytes, so a bin is {"$base64": "..."}.
#pragma once
#include <jansson.h>
#include <stdio.h>
#include <tumble/client.h>

#define TUM_BYTES_KEY "$base64"

// On one line. Numbers take the fewest digits that read back exactly, which jansson's writer can't do.
void tum_json_print(FILE *out, const tum_data *value);
void tum_json_print_number(FILE *out, double number);

// Parses a JSON object. Returns NULL with `error` filled in for anything else.
json_t *tum_json_load(const char *text, tum_client_error *error);
// A value to be given to free(), or NULL with `error` filled in.
tum_data *tum_json_to_params(json_t *object, tum_client_error *error);
