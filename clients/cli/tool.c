#include "clients/cli/tool.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

static const char shared_usage[] =
    "\nConnecting:\n"
    "  --connect ADDRESS   [tls://]HOST:PORT (default 127.0.0.1:7420)\n"
    "  --world NAME        the world to use (default: the token's, else main)\n"
    "  --token-file FILE   a token from `tumble token` (default: connect as a guest)\n"
    "  --ca-file FILE      PEM certificates to trust for tls://, in place of the system's\n"
    "\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 done, 1 failed, 2 bad usage or input.\n";

static void print_message(const char *format, va_list arguments) {
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void tum_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
}

void tum_exit(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    exit(status);
}

int tum_explain_no_connection(const tum_client_error *error) {
    tum_warn("%s: %s", error->code, error->message);
    return strcmp(error->code, "bad_request") ? TUM_EXIT_FAILED : TUM_EXIT_USAGE;
}

int tum_finish_output(int status) {
    if (!fflush(stdout) && !ferror(stdout)) return status;
    tum_warn("can't write the results: %s", strerror(errno));
    return TUM_EXIT_FAILED;
}

tum_writer tum_read_text(const char *path, size_t max_bytes) {
    FILE *file = strcmp(path, "-") ? fopen(path, "rb") : stdin;
    if (!file) tum_exit(TUM_EXIT_USAGE, "%s: %s", path, strerror(errno));

    tum_writer text = {0};
    while (!feof(file)) {
        uint8_t *room = tum_writer_reserve(&text, BUFSIZ);
        text.size += fread(room, 1, BUFSIZ, file);
        if (ferror(file)) tum_exit(TUM_EXIT_USAGE, "%s: %s", path, strerror(errno));
        if (text.size > max_bytes) tum_exit(TUM_EXIT_USAGE, "%s: it is past the limit of %zu bytes", path, max_bytes);
    }
    fclose(file);

    *tum_writer_reserve(&text, 1) = 0;
    if (memchr(text.data, 0, text.size))
        tum_exit(TUM_EXIT_USAGE, "%s: it holds NUL bytes, as UTF-16 does; save it as UTF-8", path);

    if (!strncmp((const char *)text.data, "\xef\xbb\xbf", 3)) { // a byte-order mark
        text.size -= 3;
        memmove(text.data, text.data + 3, text.size + 1);
    }
    return text;
}

static const char *read_token(const char *path) {
    static const char space[] = " \t\r\n";
    static char token[16 << 10];
    tum_writer text = tum_read_text(path, sizeof token - 1);
    const char *start = (const char *)text.data + strspn((const char *)text.data, space);
    size_t size = strcspn(start, space);
    if (!size) tum_exit(TUM_EXIT_USAGE, "%s: it is empty; want a token", path);
    if (start[size + strspn(start + size, space)])
        tum_exit(TUM_EXIT_USAGE, "%s: want one token and nothing else", path);
    snprintf(token, sizeof token, "%.*s", (int)size, start);
    tum_writer_free(&text);
    return token;
}

const struct option *tum_next_flag(int argc, char **argv, const struct option *flags, const char *usage,
                                   tum_client_options *options) {
    argv[0] = program_invocation_short_name; // getopt puts it in its messages
    for (;;) {
        int index = 0;
        switch (getopt_long(argc, argv, "h", flags, &index)) {
        case -1: return NULL;
        case TUM_FLAG_CONNECT: options->address = optarg; break;
        case TUM_FLAG_WORLD: options->world = optarg; break;
        case TUM_FLAG_TOKEN_FILE: options->token = read_token(optarg); break;
        case TUM_FLAG_CA_FILE: options->ca_file = optarg; break;
        case TUM_FLAG_VERSION: printf("%s %s\n", argv[0], TUMBLE_VERSION); exit(tum_finish_output(0));
        case 'h': printf("%s%s", usage, shared_usage); exit(tum_finish_output(0));
        case '?': tum_exit(TUM_EXIT_USAGE, "see %s --help", argv[0]);
        default: return &flags[index];
        }
    }
}

static double flag_value(const struct option *flag, double low, double high, bool whole) {
    char *end;
    double value = strtod(optarg, &end);
    if (end == optarg || *end || !(value >= low && value <= high) || (whole && value != floor(value)))
        tum_exit(TUM_EXIT_USAGE, "--%s: got %s; want a %snumber from %.10g to %.10g", flag->name,
                 tum_quote(tum_text_of(optarg)).text, whole ? "whole " : "", low, high);
    return value;
}

double tum_flag_number(const struct option *flag, double low, double high) {
    return flag_value(flag, low, high, false);
}

uint32_t tum_flag_count(const struct option *flag, uint32_t low, uint32_t high) {
    return (uint32_t)flag_value(flag, low, high, true);
}

volatile sig_atomic_t tum_interrupted;

static void note_interrupt(int number) { tum_interrupted = number; }

void tum_catch_interrupts(void) {
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}
