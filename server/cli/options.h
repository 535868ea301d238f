// Command lines, from a table of options that also gives the help.
#pragma once
#include "core/world/world.h"

enum { TUM_EXIT_DONE, TUM_EXIT_FAILED, TUM_EXIT_USAGE };

// A table's row starts with the three strings. Exactly one of `flag`, `text`, `choice` and `number` then points to
// where the value goes, which holds the default.
typedef struct {
    const char *name, *value_name, *about;
    bool *flag;
    const char **text;
    uint32_t *choice; // an index into `choices`, which ends with NULL
    const char *const *choices;
    uint32_t *number;
    uint32_t min, max;
    // In place of the above: called with each value given, and with each of an environment variable's
    // comma-separated values.
    void (*add)(void *list, const char *value);
    void *list;
    bool is_file; // for `add`: a variable that names a file as a whole is not split
    bool is_required;
    bool is_secret; // its text is moved out of the command line, which other users can read
} tum_option;

typedef struct {
    const char *name, *operand_name, *about; // as in `tumble run SCENE`; brackets make the operand optional
    const tum_option *options;
    uint32_t option_count;
    bool reads_environment; // each option from TUMBLE_<NAME>, unless the command line gives it
} tum_subcommand;

// `argv[0]` is the command's name. Returns the operand, or NULL. After --help, --version or a mistake, it prints and
// ends the process.
const char *tum_parse_arguments(const tum_subcommand *command, int argc, char **argv);

// Whether an operand is a connection string, and so must not be repeated in a message.
bool tum_is_database_url(const char *text);
// Overwrites a word of the command line, and returns a copy that lasts until the next call.
const char *tum_hide_argument(const char *argument);

// Prints "tumble: ..." on standard error, and returns `status`.
int tum_print_error(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

// What `serve`, `run` and `replay` share.
typedef struct {
    uint32_t threads, simd;
} tum_compute_options;
extern const char *const tum_simd_names[];

enum { TUM_MAX_THREADS = 256 };

// clang-format off
#define TUM_COMPUTE_OPTIONS(compute)                                                                                   \
    {"threads", "N", "Threads that step worlds; by default, as many as CPU affinity and quota allow.",                 \
     .number = &(compute)->threads, .min = 1, .max = TUM_MAX_THREADS},                                                 \
    {"simd", "SET", "The instruction set. It never changes results.", .choice = &(compute)->simd,                      \
     .choices = tum_simd_names}
// clang-format on

tum_compute_options tum_default_compute(void);
// Resolves `auto`. Ends the process if this processor lacks what was asked for.
tum_simd tum_chosen_simd(const tum_compute_options *compute);
