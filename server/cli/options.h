// Command lines, from a table of options that also gives the help.
#pragma once
#include "core/world/world.h"

enum { TUM_EXIT_DONE, TUM_EXIT_FAILED, TUM_EXIT_USAGE };

// Exactly one of the places is set, and holds the default.
typedef struct {
    const char *name, *value_name, *about;
    bool *flag;
    const char **text;
    uint32_t *choice; // an index into `choices`, which ends with NULL
    const char *const *choices;
    uint32_t *number;
    uint32_t least, most;
    // In place of the above: called with each value given, and with each of an environment variable's
    // comma-separated values.
    void (*add)(void *list, const char *value);
    void *list;
    bool is_required;
} tum_option;

typedef struct {
    const char *name, *operand_name, *about; // as in `tumble run SCENE`; brackets make the operand optional
    const tum_option *options;
    uint32_t option_count;
    bool reads_environment; // each option from TUMBLE_<NAME>, unless the command line gives it
} tum_command;

// `argv[0]` is the command's name. Returns the operand, or NULL. After --help, --version or a mistake, it prints and
// ends the process.
const char *tum_parse_command(const tum_command *command, int argc, char **argv);

// Prints "tumble: ..." on standard error, and returns `status`.
int tum_complain(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

// What `serve` and `run` share.
typedef struct {
    uint32_t threads, simd;
} tum_compute;
extern const char *const tum_simd_names[];

#define TUM_COMPUTE_OPTIONS(compute)                                                                                   \
    {"threads",                                                                                                        \
     "N",                                                                                                              \
     "Threads that step worlds; by default, as many as CPU affinity and quota allow.",                                 \
     .number = &(compute)->threads,                                                                                    \
     .least = 1,                                                                                                       \
     .most = 256},                                                                                                     \
    {                                                                                                                  \
        "simd", "SET", "The instruction set. It never changes results.", .choice = &(compute)->simd,                   \
                                                                         .choices = tum_simd_names                     \
    }

tum_compute tum_default_compute(void);
// Settles `auto`. Ends the process if this processor lacks what was asked for.
tum_simd tum_chosen_simd(const tum_compute *compute);
