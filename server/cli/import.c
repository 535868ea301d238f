#include "server/cli/import.h"

#include "server/cli/options.h"
#include "server/convert/frames.h"
#include "server/convert/level.h"
#include "server/convert/robot.h"
#include "server/import/urdf.h"

enum { MOST_SUBJECTS = 8 }; // that a note lists

static void print_notes(const char *path, json_t *notes) {
    const char *sentence;
    json_t *subjects;
    json_object_foreach(notes, sentence, subjects) {
        fprintf(stderr, "tumble: %s: %s", path, sentence);
        size_t listed = 0;
        for (void *entry = json_object_iter(subjects); entry && listed < MOST_SUBJECTS;
             entry = json_object_iter_next(subjects, entry))
            fprintf(stderr, "%s%s", listed++ ? ", " : ": ", tum_quote(tum_text_of(json_object_iter_key(entry))).text);
        if (listed < json_object_size(subjects)) fprintf(stderr, " and %zu more", json_object_size(subjects) - listed);
        fputc('\n', stderr);
    }
}

typedef struct {
    const char *path;
    const char *scale;
    bool is_z_up;
    tum_robot_options robot;
} import_options;

// Prints the scene if `ok`, and frees the draft.
static int finish(tum_draft *draft, const char *path, bool ok) {
    if (ok) {
        print_notes(path, draft->notes);
        json_t *scene = tum_draft_scene(draft);
        tum_print_scene(stdout, scene);
        json_decref(scene);
    } else {
        tum_print_error(TUM_EXIT_USAGE, "%s: %s", path, draft->fault.message);
    }
    tum_draft_free(draft);
    return ok ? TUM_EXIT_DONE : TUM_EXIT_USAGE;
}

static int import_level(const import_options *options) {
    const tum_robot_options *robot = &options->robot;
    if (robot->has_fixed_base || robot->keeps_frames || robot->uses_hulls || robot->has_no_self_collision ||
        robot->packages.count)
        return tum_print_error(TUM_EXIT_USAGE, "%s is not URDF, and a model takes only --scale and --z-up",
                               options->path);
    char *end = NULL;
    double scale = options->scale ? strtod(options->scale, &end) : 1;
    if ((end && *end) || !(scale >= 1e-9 && scale <= 1e9))
        return tum_print_error(TUM_EXIT_USAGE, "--scale: got %s; want a number from 1e-9 to 1e9", options->scale);
    tum_affine placement = tum_scaling((dv3){scale, scale, scale});
    if (options->is_z_up) placement = tum_affine_compose(&TUM_Z_UP_TO_Y_UP, &placement);

    tum_draft draft;
    tum_draft_begin(&draft);
    return finish(&draft, options->path, tum_draft_level(&draft, options->path, &placement));
}

static int import_robot(const import_options *options) {
    if (options->scale || options->is_z_up)
        return tum_print_error(TUM_EXIT_USAGE,
                               "--scale and --z-up are for models; URDF is always in metres, with Z up");
    for (uint32_t i = 0; i < options->robot.packages.count; i++)
        if (!strchr(options->robot.packages.items[i], '='))
            return tum_print_error(TUM_EXIT_USAGE, "--package: got %s; want NAME=DIR",
                                   options->robot.packages.items[i]);
    tum_draft draft;
    tum_draft_begin(&draft);
    return finish(&draft, options->path, tum_draft_robot(&draft, options->path, &options->robot));
}

static void add_package(void *list, const char *value) { array_push((tum_packages *)list, value); }

int tum_import_main(int argc, char **argv) {
    import_options options = {0};
    tum_robot_options *robot = &options.robot;
    const tum_option table[] = {
        {"scale", "S", "For a model: the metres in one of its units; by default 1.", .text = &options.scale},
        {"z-up", NULL, "For a model whose up is Z: turns it so that Y is.", .flag = &options.is_z_up},
        {"fixed-base", NULL, "For a robot: holds its root still.", .flag = &robot->has_fixed_base},
        {"package", "NAME=DIR", "Where a robot's package://NAME is. May be repeated.", .add = add_package,
         .list = &robot->packages},
        {"hulls", NULL, "A robot's meshes collide as their convex hulls.", .flag = &robot->uses_hulls},
        {"no-self-collision", NULL, "A robot's links all pass through each other.",
         .flag = &robot->has_no_self_collision},
        {"keep-frames", NULL, "A robot's fixed links that have no mass get bodies too.", .flag = &robot->keeps_frames},
    };
    const tum_subcommand command = {
        .name = "import",
        .operand_name = "MODEL",
        .about = "Prints a scene of a robot's URDF, or of a level in glTF, GLB, OBJ, STL, PLY or Collada.",
        .options = table,
        .option_count = TUM_COUNT_OF(table),
    };
    options.path = tum_parse_arguments(&command, argc, argv);
    int status = tum_is_urdf(options.path) ? import_robot(&options) : import_level(&options);
    array_free(&robot->packages);
    return status;
}
