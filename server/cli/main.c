// The `tumble` program.
#include <errno.h>
#include <malloc.h>
#include <stdio.h>

#include "core/base/memory.h"
#include "protocol/text.h"
#include "server/cli/import.h"
#include "server/cli/measure.h"
#include "server/cli/options.h"
#include "server/cli/reference.h"
#include "server/cli/replay.h"
#include "server/cli/run.h"
#include "server/cli/serve.h"
#include "server/cli/token.h"
#include "server/journal/recovery.h"

static const struct {
    const char *name, *operand, *about;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"serve", "[SCENE]", "Serves worlds to clients", .run = tum_serve_main},
    {"run", "SCENE", "Steps a scene offline at full speed", .run = tum_run_main},
    {"import", "MODEL", "Prints a level or a robot as a scene", .run = tum_import_main},
    {"measure", "MESHFILE", "Gives a model's mass properties", .run = tum_measure_main},
    {"replay", "DIR|URL", "Re-runs a world's stored history", .run = tum_replay_main},
    {"token", "", "Creates a token for a client", .run = tum_token_main},
    {"reference", "", "Prints the reference of every method", .run = tum_reference_main},
};

static void print_usage(FILE *out) {
    fputs("Usage: tumble COMMAND [OPTION...]\n\nTumble is a rigid-body physics server.\n\n", out);
    for (size_t i = 0; i < TUM_COUNT_OF(commands); i++)
        fprintf(out, "  %-9s %-9s %s\n", commands[i].name, commands[i].operand, commands[i].about);
    fputs("\n`tumble COMMAND --help` lists a command's options. `tumble --version` prints the version.\n", out);
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return TUM_EXIT_USAGE;
    }
    if (!strcmp(argv[1], TUM_RECOVERY_COMMAND)) return tum_recovery_main();
    if (!strcmp(argv[1], "--version")) {
        puts("tumble " TUMBLE_VERSION);
        return TUM_EXIT_DONE;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_usage(stdout);
        return TUM_EXIT_DONE;
    }

    tum_suggestion suggestion = {.typed = tum_text_of(argv[1])};
    for (size_t i = 0; i < TUM_COUNT_OF(commands); i++) {
        if (!strcmp(argv[1], commands[i].name)) return commands[i].run(argc - 1, argv + 1);
        tum_suggestion_consider(&suggestion, commands[i].name);
    }
    return tum_print_error(TUM_EXIT_USAGE, "there is no command \"%s\"; the nearest is %s. See tumble --help", argv[1],
                           suggestion.best);
}

int main(int argc, char **argv) {
    // Left to itself, glibc raises this as arrays grow, and then keeps every block that they have outgrown.
    mallopt(M_MMAP_THRESHOLD, TUM_LEAST_MAPPED);
    int status = dispatch(argc, argv);

    // A server's output is only its addresses, and whoever read those may have gone.
    bool is_serving = argc > 1 && !strcmp(argv[1], "serve");
    if (status == TUM_EXIT_DONE && !is_serving && (fflush(stdout) != 0 || ferror(stdout)))
        return tum_print_error(TUM_EXIT_FAILED, "can't write the result: %s", strerror(errno));
    return status;
}
