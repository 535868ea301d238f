#include "server/cli/import.h"

#include "server/cli/options.h"
#include "server/convert/frames.h"
#include "server/convert/level.h"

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

int tum_import_main(int argc, char **argv) {
    const char *scale_text = NULL;
    bool is_z_up = false;
    const tum_option options[] = {
        {"scale", "S", "Metres in one of a model's units; by default 1.", .text = &scale_text},
        {"z-up", NULL, "Turns a model whose up is Z, so that Y is.", .flag = &is_z_up},
    };
    const tum_subcommand command = {
        .name = "import",
        .operand_name = "MODEL",
        .about = "Prints a scene with a body for each node of a glTF, GLB, OBJ, STL or PLY model.",
        .options = options,
        .option_count = TUM_COUNT_OF(options),
    };
    const char *path = tum_parse_arguments(&command, argc, argv);

    char *end = NULL;
    double scale = scale_text ? strtod(scale_text, &end) : 1;
    if ((end && *end) || !(scale >= 1e-9 && scale <= 1e9))
        return tum_print_error(TUM_EXIT_USAGE, "--scale: got %s; want a number from 1e-9 to 1e9", scale_text);
    tum_affine placement = tum_scaling((dv3){scale, scale, scale});
    if (is_z_up) placement = tum_affine_compose(&TUM_Z_UP_TO_Y_UP, &placement);

    tum_draft draft;
    tum_draft_begin(&draft);
    bool ok = tum_draft_level(&draft, path, &placement);
    if (ok) {
        print_notes(path, draft.notes);
        json_t *scene = tum_draft_scene(&draft);
        tum_print_scene(stdout, scene);
        json_decref(scene);
    } else {
        tum_print_error(TUM_EXIT_USAGE, "%s: %s", path, draft.fault.message);
    }
    tum_draft_free(&draft);
    return ok ? TUM_EXIT_DONE : TUM_EXIT_USAGE;
}
