// What tumble-cli and tumble-load share: the flags for connecting, reading input files, and exiting.
#pragma once
#include <getopt.h>
#include <signal.h>
#include <tumble/client.h>

#include "protocol/writer.h"

enum { TUM_EXIT_FAILED = 1, TUM_EXIT_USAGE = 2 };

// A program numbers its own flags from TUM_FLAG_OWN.
enum { TUM_FLAG_CONNECT = 256, TUM_FLAG_WORLD, TUM_FLAG_TOKEN_FILE, TUM_FLAG_CA_FILE, TUM_FLAG_VERSION, TUM_FLAG_OWN };

#define TUM_SHARED_FLAGS                                                                                               \
    {"connect", required_argument, NULL, TUM_FLAG_CONNECT}, {"world", required_argument, NULL, TUM_FLAG_WORLD},        \
        {"token-file", required_argument, NULL, TUM_FLAG_TOKEN_FILE},                                                  \
        {"ca-file", required_argument, NULL, TUM_FLAG_CA_FILE}, {"version", no_argument, NULL, TUM_FLAG_VERSION}, {    \
        "help", no_argument, NULL, 'h'                                                                                 \
    }

// Acts on the shared flags, and returns the next of the program's own, or NULL when none is left. `usage` is the help
// for all but the shared flags.
const struct option *tum_next_flag(int argc, char **argv, const struct option *flags, const char *usage,
                                   tum_client_options *options);
// The flag's value, which must be in the range.
double tum_flag_number(const struct option *flag, double low, double high);
uint32_t tum_flag_count(const struct option *flag, uint32_t low, uint32_t high);

// A whole file, or stdin for "-", less any byte-order mark and with a NUL after it.
tum_writer tum_read_text(const char *path, size_t max_bytes);

void tum_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void tum_exit(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Says why a connection could not be made, and returns the exit status.
int tum_explain_no_connection(const tum_client_error *error);
// Returns `status`, or TUM_EXIT_FAILED if the results could not be written.
int tum_finish_output(int status);

// Set by the first SIGINT or SIGTERM after tum_catch_interrupts; a second one ends the process.
extern volatile sig_atomic_t tum_interrupted;
void tum_catch_interrupts(void);
