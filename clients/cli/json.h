// Values as JSON, and back. JSON has no bytes, so a bin is {"$base64": "..."}.
#pragma once
#include <stdio.h>
#include <tumble/client.h>

// On one line. Numbers take the fewest digits that read back exactly, which jansson's writer can't do.
void tum_json_print(FILE *out, const tum_data *value);
void tum_json_print_number(FILE *out, double number);

// Parses a JSON object into a value to be given to free(). Returns NULL with `error` filled in for anything else.
tum_data *tum_json_parse(const char *text, tum_client_error *error);
