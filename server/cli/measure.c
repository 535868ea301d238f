#include "server/cli/measure.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "core/base/memory.h"
#include "core/cooking/cooking.h"
#include "server/cli/options.h"
#include "server/import/mesh_file.h"

// Reads up to three finite numbers, as `1,2,3` or `[1, 2, 3]`. Returns how many, or 0 if there is anything else.
static int read_numbers(const char *text, double numbers[3]) {
    bool is_bracketed = *text == '[';
    const char *next = is_bracketed ? text + 1 : text;
    for (int i = 0; i < 3; i++) {
        char *end;
        numbers[i] = strtod(next, &end);
        if (end == next || !isfinite(numbers[i])) return 0;
        if (*end == ',') {
            next = end + 1;
            continue;
        }
        bool is_last = !strcmp(end, is_bracketed ? "]" : "");
        return is_last ? i + 1 : 0;
    }
    return 0;
}

// Adding 0 turns -0 into 0.
static json_t *list_of(const double *values, size_t count, double factor) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(list, json_real(values[i] * factor + 0.0));
    return list;
}

static json_t *describe(const tum_shape *shape, double density) {
    const tum_mass *mass = &shape->mass;
    const tum_repairs *made = &shape->repairs;
    const struct {
        const char *name;
        uint32_t count;
    } kinds[] = {{"welded_vertices", .count = made->welded_vertices},
                 {"degenerate_triangles", .count = made->degenerate_triangles},
                 {"duplicate_triangles", .count = made->duplicate_triangles},
                 {"flipped_triangles", .count = made->flipped_triangles},
                 {"capped_holes", .count = made->capped_holes},
                 {"overlapping_shells", .count = made->overlapping_shells}};

    json_t *repairs = json_object();
    for (size_t i = 0; i < TUM_COUNT_OF(kinds); i++)
        if (kinds[i].count) json_object_set_new(repairs, kinds[i].name, json_integer(kinds[i].count));

    return json_pack(
        "{sf sf so so so so so}", "volume", mass->volume, "mass", mass->volume * density, "center_of_mass",
        list_of((double[]){mass->center.x, mass->center.y, mass->center.z}, 3, 1), "inertia",
        list_of(mass->inertia, 9, density), "principal_moments",
        list_of((double[]){mass->moments.x, mass->moments.y, mass->moments.z}, 3, density), "principal_axes",
        list_of((double[]){mass->axes.x, mass->axes.y, mass->axes.z, mass->axes.w}, 4, 1), "repairs", repairs);
}

static void print_table(const json_t *result) {
    static const struct {
        const char *key, *label, *unit;
        size_t first, count;
    } rows[] = {{"volume", "volume", "m3", .first = 0, .count = 1},
                {"mass", "mass", "kg", .first = 0, .count = 1},
                {"center_of_mass", "centre of mass", "m", .first = 0, .count = 3},
                {"inertia", "inertia", "kg m2", .first = 0, .count = 3},
                {"inertia", "", "", .first = 3, .count = 3},
                {"inertia", "", "", .first = 6, .count = 3},
                {"principal_moments", "principal moments", "kg m2", .first = 0, .count = 3},
                {"principal_axes", "principal axes", "x y z w", .first = 0, .count = 4}};

    for (size_t row = 0; row < TUM_COUNT_OF(rows); row++) {
        const json_t *value = json_object_get(result, rows[row].key);
        printf("%-18s %-7s", rows[row].label, rows[row].unit);
        for (size_t i = rows[row].first; i < rows[row].first + rows[row].count; i++)
            printf(" %13.7g", json_real_value(json_is_array(value) ? json_array_get(value, i) : value));
        printf("\n");
    }

    json_t *repairs = json_object_get(result, "repairs");
    json_t *count;
    const char *name;
    printf("%-18s%s", "repairs", json_object_size(repairs) ? "" : " none");
    json_object_foreach(repairs, name, count) printf(" %s=%lld", name, (long long)json_integer_value(count));
    printf("\n");
}

static tum_shape *cook_file(const char *path, dv3 scale, tum_error *error) {
    tum_mesh_file file;
    if (!tum_mesh_file_read(path, true, &file, error)) return NULL;
    tum_shape_def def = {
        .type = TUM_MESH,
        .points = file.vertices,
        .point_count = file.vertex_count,
        .triangles = file.triangles,
        .triangle_count = file.triangle_count,
        .scale = scale,
    };
    tum_shape *shape = tum_shape_create(&def, error);
    tum_mesh_file_free(&file);
    return shape;
}

static int print_mass(const tum_shape *shape, double density, bool json) {
    json_t *result = describe(shape, density);
    if (json) {
        json_dumpf(result, stdout, 0);
        printf("\n");
    } else {
        print_table(result);
    }
    json_decref(result);
    return fflush(stdout) ? tum_print_error(TUM_EXIT_FAILED, "can't write the result") : TUM_EXIT_DONE;
}

int tum_measure_main(int argc, char **argv) {
    const char *density_text = "1000";
    const char *scale_text = "1";
    bool json = false;
    const tum_option options[] = {
        {"density", "KG/M3", "The density.", .text = &density_text},
        {"scale", "S|X,Y,Z", "Multiplies the coordinates, which are metres. A negative factor mirrors.",
         .text = &scale_text},
        {"json", NULL, "Prints the result of shape.define, as JSON.", .flag = &json},
    };
    const tum_subcommand command = {
        .name = "measure",
        .operand_name = "MESHFILE",
        .about = "Prints the mass properties of an OBJ, STL, PLY, glTF, GLB or Collada file.",
        .options = options,
        .option_count = TUM_COUNT_OF(options),
    };
    const char *path = tum_parse_arguments(&command, argc, argv);

    double density[3] = {0};
    if (read_numbers(density_text, density) != 1 || density[0] <= 0 || density[0] > 1e24)
        return tum_print_error(TUM_EXIT_USAGE, "--density: got %s; want a number of kg/m3 above 0, up to 1e24",
                               density_text);

    double factors[3] = {0};
    int count = read_numbers(scale_text, factors);
    dv3 scale = count == 1 ? (dv3){factors[0], factors[0], factors[0]} : (dv3){factors[0], factors[1], factors[2]};
    if (!count || scale.x == 0 || scale.y == 0 || scale.z == 0)
        return tum_print_error(TUM_EXIT_USAGE, "--scale: got %s; want a number, or three as X,Y,Z, and none zero",
                               scale_text);

    tum_error error;
    tum_shape *shape = cook_file(path, scale, &error);
    if (!shape) return tum_print_error(TUM_EXIT_USAGE, "%s: %s", path, error.message);
    if (shape->mass.volume == 0)
        tum_print_error(TUM_EXIT_DONE, "%s: it encloses no volume, so it can't be dynamic", path);
    int status = print_mass(shape, density[0], json);
    tum_shape_release(shape);
    return status;
}
