#include "server/cli/measure.h"

#include <getopt.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "core/base/memory.h"
#include "core/shapes/shape.h"
#include "server/cli/mesh_file.h"

enum { DONE, FAILED, BAD_INPUT, GO_ON };

static const char USAGE[] =
    "Usage: tumble measure MESHFILE [FLAG...]\n"
    "\n"
    "Prints the mass properties of an OBJ, STL, PLY, glTF or GLB file, whose unit is the metre.\n"
    "\n"
    "  --density KG/M3   Default 1000\n"
    "  --scale S|X,Y,Z   Multiplies the coordinates; a negative factor mirrors\n"
    "  --json            Prints the result of shape.define as JSON\n"
    "  --help, --version\n";

typedef struct {
    const char *path;
    double density;
    dv3 scale;
    bool json;
} request;

// Reads up to three finite numbers, as `1,2,3` or `[1, 2, 3]`. Returns how many, or 0 if there is anything else.
static int read_numbers(const char *text, double numbers[3]) {
    bool bracketed = *text == '[';
    char *end = (char *)text + bracketed;
    for (int count = 1; count <= 3; count++, end++) {
        const char *start = end;
        numbers[count - 1] = strtod(start, &end);
        if (end == start || !isfinite(numbers[count - 1])) return 0;
        if (*end != ',') return strcmp(end, bracketed ? "]" : "") ? 0 : count;
    }
    return 0;
}

static int refuse(const char *what, const char *detail) {
    (void)fprintf(stderr, "tumble measure: %s: %s\n", what, detail);
    return BAD_INPUT;
}

static int read_flag(int flag, const char *word, request *r) {
    double n[3] = {0};
    int count = flag == 'd' || flag == 's' ? read_numbers(optarg, n) : 0;
    switch (flag) {
    case 'd':
        r->density = n[0];
        return count == 1 && n[0] > 0 && n[0] <= 1e24
                   ? GO_ON
                   : refuse(optarg, "--density takes a positive number of kg/m3, up to 1e24");
    case 's':
        r->scale = count == 1 ? (dv3){n[0], n[0], n[0]} : (dv3){n[0], n[1], n[2]};
        return count && r->scale.x != 0 && r->scale.y != 0 && r->scale.z != 0
                   ? GO_ON
                   : refuse(optarg, "--scale takes a number, or three as X,Y,Z, and none may be zero");
    case 'j': r->json = true; return GO_ON;
    case 'h': return fputs(USAGE, stdout) < 0;
    case 'v': return puts("tumble " TUMBLE_VERSION) < 0;
    case ':': return refuse(word, "needs a value");
    default: return refuse(word, "no such flag; the flags are --density, --scale and --json");
    }
}

static int read_request(int argc, char **argv, request *r) {
    static const struct option FLAGS[] = {
        {"density", required_argument, NULL, 'd'}, {"scale", required_argument, NULL, 's'},
        {"json", no_argument, NULL, 'j'},          {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},       {0}};
    for (int flag; (flag = getopt_long(argc, argv, ":h", FLAGS, NULL)) != -1;) {
        int status = read_flag(flag, argv[optind - 1], r);
        if (status != GO_ON) return status;
    }
    if (optind + 1 < argc) return refuse(argv[optind + 1], "it measures one file at a time");
    r->path = argv[optind];
    return r->path ? GO_ON : refuse("MESHFILE", "is required; see `tumble measure --help`");
}

static json_t *list_of(const double *values, size_t count, double factor) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(list, json_real(values[i] * factor + 0.0));
    return list;
}

static json_t *describe(const tum_shape *shape, double density) {
    const tum_mass *m = &shape->mass;
    const tum_repairs *made = &shape->repairs;
    const struct {
        const char *name;
        uint32_t count;
    } kinds[] = {{"welded_vertices", made->welded_vertices},
                 {"degenerate_triangles", made->degenerate_triangles},
                 {"duplicate_triangles", made->duplicate_triangles},
                 {"flipped_triangles", made->flipped_triangles},
                 {"capped_holes", made->capped_holes},
                 {"overlapping_shells", made->overlapping_shells}};
    json_t *repairs = json_object();
    for (size_t i = 0; i < TUM_COUNT_OF(kinds); i++)
        if (kinds[i].count) json_object_set_new(repairs, kinds[i].name, json_integer(kinds[i].count));
    return json_pack("{sf sf so so so so so}", "volume", m->volume, "mass", m->volume * density, "center_of_mass",
                     list_of((double[]){m->center.x, m->center.y, m->center.z}, 3, 1), "inertia",
                     list_of(m->inertia, 9, density), "principal_moments",
                     list_of((double[]){m->moments.x, m->moments.y, m->moments.z}, 3, density), "principal_axes",
                     list_of((double[]){m->axes.x, m->axes.y, m->axes.z, m->axes.w}, 4, 1), "repairs", repairs);
}

static void print_table(const json_t *result) {
    static const struct {
        const char *key, *label, *unit;
        size_t first, count;
    } ROWS[] = {{"volume", "volume", "m3", 0, 1},
                {"mass", "mass", "kg", 0, 1},
                {"center_of_mass", "centre of mass", "m", 0, 3},
                {"inertia", "inertia", "kg m2", 0, 3},
                {"inertia", "", "", 3, 3},
                {"inertia", "", "", 6, 3},
                {"principal_moments", "principal moments", "kg m2", 0, 3},
                {"principal_axes", "principal axes", "x y z w", 0, 4}};
    for (size_t row = 0; row < TUM_COUNT_OF(ROWS); row++) {
        const json_t *value = json_object_get(result, ROWS[row].key);
        printf("%-18s %-7s", ROWS[row].label, ROWS[row].unit);
        for (size_t i = ROWS[row].first; i < ROWS[row].first + ROWS[row].count; i++)
            printf(" %13.7g", json_real_value(json_is_array(value) ? json_array_get(value, i) : value));
        printf("\n");
    }
    json_t *repairs = json_object_get(result, "repairs"), *count;
    const char *name;
    printf("%-18s%s", "repairs", json_object_size(repairs) ? "" : " none");
    json_object_foreach(repairs, name, count) printf(" %s=%lld", name, (long long)json_integer_value(count));
    printf("\n");
}

int tum_measure_main(int argc, char **argv) {
    request r = {.density = 1000, .scale = {1, 1, 1}};
    int status = read_request(argc, argv, &r);
    if (status != GO_ON) return status;
    tum_error error;
    tum_mesh_file file;
    if (!tum_mesh_file_read(r.path, true, &file, &error)) return refuse(r.path, error.message);
    tum_shape_def def = {.type = TUM_MESH,
                         .points = file.vertices,
                         .point_count = file.vertex_count,
                         .triangles = file.triangles,
                         .triangle_count = file.triangle_count,
                         .scale = r.scale};
    tum_shape *shape = tum_shape_create(&def, &error);
    tum_mesh_file_free(&file);
    if (!shape) return refuse(r.path, error.message);
    if (shape->mass.volume == 0)
        (void)fprintf(stderr, "tumble measure: %s: it encloses no volume, so it can't be dynamic\n", r.path);
    json_t *result = describe(shape, r.density);
    if (r.json) {
        json_dumpf(result, stdout, 0);
        printf("\n");
    } else {
        print_table(result);
    }
    json_decref(result);
    tum_shape_release(shape);
    return fflush(stdout) ? FAILED : DONE;
}
