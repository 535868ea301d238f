#include "server/cli/reference.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>

#include "protocol/scan.h"
#include "server/cli/options.h"
#include "server/commands/methods.h"

// The named schemas that have been referred to, in order. Describing one may add more.
typedef TUM_ARRAY(const tum_schema *) schema_list;

static void note_schema(schema_list *seen, const tum_schema *schema) {
    for (uint32_t i = 0; i < seen->count; i++)
        if (seen->items[i] == schema) return;
    array_push(seen, schema);
}

static bool is_public(const tum_method *method) { return method->role < TUM_ROLE_SERVER; }

// ---- JSON

static json_t *json_number(double number) {
    return number == floor(number) && fabs(number) <= TUM_MAX_INTEGER ? json_integer((json_int_t)number)
                                                                      : json_real(number);
}

static json_t *field_json(const tum_field *field, bool may_be_required, schema_list *seen) {
    static const char *const type_names[] = {"bool",   "integer", "number",  "vector", "rotation", "text",
                                             "choice", "id",      "bytes",   "any",    "map",      "list",
                                             "named",  "floats",  "indices", "either"};
    json_t *out =
        json_pack("{ss* ss ss*}", "name", field->name, "type", type_names[field->type], "about", field->about);
    if (field->required && may_be_required) json_object_set_new(out, "required", json_true());
    if (field->fallback) json_object_set_new(out, "default", json_loads(field->fallback, JSON_DECODE_ANY, NULL));
    if (field->low != 0 || field->high != 0)
        json_object_set_new(out, "range", json_pack("[oo]", json_number(field->low), json_number(field->high)));

    if (field->choices) json_object_set_new(out, "choices", json_array());
    for (uint32_t i = 0; field->choices && field->choices[i]; i++)
        json_array_append_new(json_object_get(out, "choices"), json_string(field->choices[i]));

    if (field->schema) {
        note_schema(seen, field->schema);
        json_object_set_new(out, "schema", json_string(field->schema->name));
    }
    if (field->type == TUM_FIELD_EITHER)
        json_object_set_new(
            out, "forms",
            json_pack("[oo]", field_json(&field->item[0], false, seen), field_json(&field->item[1], false, seen)));
    else if (field->item)
        json_object_set_new(out, "item", field_json(field->item, false, seen));
    return out;
}

static json_t *fields_json(const tum_schema *schema, schema_list *seen) {
    json_t *out = json_array();
    bool may_be_required = true;
    for (; schema; schema = schema->more) {
        for (uint32_t i = 0; i < schema->count; i++)
            json_array_append_new(out, field_json(&schema->fields[i], may_be_required, seen));
        if (schema->partial) may_be_required = false;
    }
    return out;
}

static void print_json(schema_list *seen) {
    json_t *methods = json_array();
    for (const tum_method *const *row = tum_methods; *row; row++)
        if (is_public(*row))
            json_array_append_new(methods, json_pack("{ss ss ss sb so so}", "name", (*row)->name, "about",
                                                     (*row)->about, "role", tum_role_names[(*row)->role], "batchable",
                                                     !(*row)->unbatched, "params", fields_json((*row)->params, seen),
                                                     "result", fields_json((*row)->result, seen)));

    json_t *notifications = json_array();
    for (const tum_method *row = tum_notifications; row->name; row++)
        json_array_append_new(notifications, json_pack("{ss ss so}", "name", row->name, "about", row->about, "params",
                                                       fields_json(row->params, seen)));

    json_t *schemas = json_object();
    for (uint32_t i = 0; i < seen->count; i++) {
        const tum_schema *schema = seen->items[i];
        json_object_set_new(schemas, schema->name, fields_json(schema, seen));
    }

    json_t *errors = json_object();
    for (tum_code code = TUM_CODE_OK + 1; code < TUM_CODES; code++)
        json_object_set_new(errors, tum_code_name(code), json_string(tum_code_meaning(code)));

    json_t *whole = json_pack("{si so so so so so}", "protocol", TUM_PROTOCOL_VERSION, "common_params",
                              fields_json(&tum_common_params, seen), "methods", methods, "notifications", notifications,
                              "schemas", schemas, "errors", errors);
    json_dumpf(whole, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(10));
    putchar('\n');
    json_decref(whole);
}

// ---- Markdown

static void print_link(const tum_schema *schema, schema_list *seen) {
    note_schema(seen, schema);
    printf("[%s](#", schema->name);
    for (const char *letter = schema->name; *letter; letter++) putchar(tolower(*letter));
    putchar(')');
}

static void print_type(const tum_field *field, schema_list *seen) {
    if (field->schema) {
        print_link(field->schema, seen);
    } else if (field->type == TUM_FIELD_EITHER) {
        print_type(&field->item[0], seen);
        fputs(", or ", stdout);
        print_type(&field->item[1], seen);
    } else if (field->item) {
        fputs(field->type == TUM_FIELD_NAMED ? "a map from names, each " : "a list, each ", stdout);
        print_type(field->item, seen);
    } else {
        fputs(field->type == TUM_FIELD_ROTATION ? "a quaternion" : tum_field_allows(field).text, stdout);
    }
}

static void print_fields(const char *heading, const tum_schema *schema, bool shows_defaults, schema_list *seen) {
    if (!schema) return;
    printf("\n| %s | Type |%s |\n|---|---|%s---|\n", heading, shows_defaults ? " Default |" : "",
           shows_defaults ? "---|" : "");
    for (const tum_field *field = schema->fields; field != schema->fields + schema->count; field++) {
        printf("| `%s` | ", field->name);
        print_type(field, seen);
        if (shows_defaults && field->fallback) printf(" | `%s`", field->fallback);
        if (shows_defaults && !field->fallback) printf(" | %s", field->required ? "required" : "");
        printf(" | %s |\n", field->about);
    }

    if (!schema->more) return;
    fputs("\nAnd the keys of ", stdout);
    print_link(schema->more, seen);
    puts(schema->partial ? ", none of them required." : ".");
}

static void print_markdown(schema_list *seen) {
    puts("# Commands\n\nEvery method of the [protocol](protocol.md), and the definitions that it shares with "
         "[scenes](scenes.md).\n"
         "`tumble reference` prints this page, and `tumble reference --json` prints [commands.json](commands.json).\n\n"
         "Any params may have these keys:");
    print_fields("Key", &tum_common_params, false, seen);

    puts("\n## Methods");
    for (const tum_method *const *row = tum_methods; *row; row++) {
        if (!is_public(*row)) continue;
        printf("\n### %s\n\n%s Least role: `%s`.%s\n", (*row)->name, (*row)->about, tum_role_names[(*row)->role],
               (*row)->unbatched ? " Not in a batch." : "");
        print_fields("Param", (*row)->params, true, seen);
        print_fields("Result", (*row)->result, false, seen);
    }

    puts("\n## Notifications from the server");
    for (const tum_method *row = tum_notifications; row->name; row++) {
        printf("\n### %s\n\n%s\n", row->name, row->about);
        print_fields("Key", row->params, false, seen);
    }

    puts("\n## Error codes\n\n| Code | Meaning |\n|---|---|");
    for (tum_code code = TUM_CODE_OK + 1; code < TUM_CODES; code++)
        printf("| `%s` | %s |\n", tum_code_name(code), tum_code_meaning(code));

    puts("\n## Definitions");
    for (uint32_t i = 0; i < seen->count; i++) {
        const tum_schema *schema = seen->items[i];
        bool has_defaults = false;
        for (uint32_t key = 0; key < schema->count; key++) has_defaults |= schema->fields[key].fallback != NULL;
        printf("\n### %s\n", schema->name);
        print_fields("Key", schema, has_defaults, seen);
    }
}

int tum_reference_main(int argc, char **argv) {
    bool json = false;
    const tum_option table[] = {{"json", NULL, "Prints typed fields as JSON in place of Markdown.", .flag = &json}};
    const tum_subcommand command = {
        .name = "reference",
        .about = "Prints every method with its params and result.",
        .options = table,
        .option_count = TUM_COUNT_OF(table),
    };
    tum_parse_arguments(&command, argc, argv);

    schema_list seen = {0};
    if (json)
        print_json(&seen);
    else
        print_markdown(&seen);
    array_free(&seen);
    return TUM_EXIT_DONE;
}
