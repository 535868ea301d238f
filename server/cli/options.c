#include "server/cli/options.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/memory.h"
#include "protocol/text.h"
#include "server/system/processors.h"

// What getopt_long returns for long options, past the values of short ones.
enum { HELP = 256, VERSION, FIRST_OPTION };
enum { MAX_OPTIONS = 64 }; // the bits of a uint64_t

const char *const tum_simd_names[] = {"auto", "baseline", "avx2", "avx512", NULL};

int tum_print_error(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("tumble: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return status;
}

const char *tum_hide_argument(const char *argument) {
    static char *copy;
    free(copy);
    copy = tum_copy(argument, strlen(argument) + 1);
    memset((char *)argument, '*', strlen(argument));
    return copy;
}

tum_compute_options tum_default_compute(void) {
    uint32_t threads = u32_min(tum_usable_processors(""), tum_affordable_threads());
    return (tum_compute_options){.threads = u32_min(threads, TUM_MAX_THREADS), .simd = TUM_SIMD_AUTO};
}

tum_simd tum_chosen_simd(const tum_compute_options *compute) {
    if ((tum_simd)compute->simd > tum_best_simd())
        exit(tum_print_error(TUM_EXIT_USAGE, "--simd: the best that this processor can use is %s",
                             tum_simd_names[tum_best_simd()]));
    return compute->simd == TUM_SIMD_AUTO ? tum_best_simd() : (tum_simd)compute->simd;
}

// ---- Names

typedef struct {
    char text[128];
} short_text;

// "max_worlds" becomes "--max-worlds".
static short_text flag_name(const tum_option *option) {
    short_text name;
    snprintf(name.text, sizeof name.text, "--%s", option->name);
    for (char *letter = name.text; *letter; letter++)
        if (*letter == '_') *letter = '-';
    return name;
}

// "max-worlds" becomes "TUMBLE_MAX_WORLDS".
static short_text variable_name(const tum_option *option) {
    short_text name;
    snprintf(name.text, sizeof name.text, "TUMBLE_%s", option->name);
    for (char *letter = name.text; *letter; letter++) *letter = *letter == '-' ? '_' : (char)toupper(*letter);
    return name;
}

static short_text list_choices(const tum_option *option) {
    short_text list = {""};
    for (uint32_t i = 0; option->choices[i]; i++) {
        size_t used = strlen(list.text);
        snprintf(list.text + used, sizeof list.text - used, "%s%s", i ? "|" : "", option->choices[i]);
    }
    return list;
}

// ---- Help

static void print_option_help(const tum_option *option) {
    printf("  %s ", flag_name(option).text);
    if (option->choice)
        fputs(list_choices(option).text, stdout);
    else if (!option->flag)
        fputs(option->value_name, stdout);

    printf("\n      %s", option->about);
    if (option->number && !option->is_required) printf(" Default: %u.", *option->number);
    if (option->choice) printf(" Default: %s.", option->choices[*option->choice]);
    if (option->text && *option->text && !option->is_secret) printf(" Default: %s.", *option->text);
    putchar('\n');
}

static void print_help(const tum_subcommand *command) {
    printf("Usage: tumble %s", command->name);
    if (command->operand_name) printf(" %s", command->operand_name);
    for (uint32_t i = 0; i < command->option_count; i++) {
        const tum_option *option = &command->options[i];
        if (option->is_required) printf(" %s %s", flag_name(option).text, option->value_name);
    }
    printf(" [OPTION...]\n\n%s\n\n", command->about);

    for (uint32_t i = 0; i < command->option_count; i++) print_option_help(&command->options[i]);
    puts("  --help, --version");
    if (command->reads_environment)
        puts("\nEach option is also read from the environment: --max-worlds from TUMBLE_MAX_WORLDS, and so on.");
}

// ---- Values. `source` is the flag or the variable that gave one.

static uint32_t read_choice(const tum_option *option, const char *value, const char *source) {
    for (uint32_t i = 0; option->choices[i]; i++)
        if (!strcmp(option->choices[i], value)) return i;
    exit(tum_print_error(TUM_EXIT_USAGE, "%s: got \"%s\"; want %s", source, value, list_choices(option).text));
}

static uint32_t read_number(const tum_option *option, const char *value, const char *source) {
    char *end;
    unsigned long long number = strtoull(value, &end, 10);
    if (isdigit((unsigned char)*value) && !*end && number >= option->min && number <= option->max)
        return (uint32_t)number;
    exit(tum_print_error(TUM_EXIT_USAGE, "%s: got \"%s\"; want an integer from %u to %u", source, value, option->min,
                         option->max));
}

// `value` is NULL for a flag on the command line.
static void set_option(const tum_option *option, const char *value, const char *source) {
    if (option->flag) *option->flag = !value || (strcmp(value, "0") != 0 && strcmp(value, "false") != 0);
    if (!value) return;
    if (option->text) *option->text = value;
    if (option->add) option->add(option->list, value);
    if (option->choice) *option->choice = read_choice(option, value, source);
    if (option->number) *option->number = read_number(option, value, source);
}

// Returns whether its variable is set.
static bool set_from_environment(const tum_option *option) {
    short_text variable = variable_name(option);
    char *value = getenv(variable.text);
    if (!value || !*value) return false;

    if (!option->add || (option->is_file && access(value, F_OK) == 0)) {
        set_option(option, value, variable.text);
        return true;
    }
    while (value) {
        const char *item = strsep(&value, ", ");
        if (*item) set_option(option, item, variable.text);
    }
    return true;
}

// ---- The command line

static int refuse_flag(const tum_subcommand *command, const struct option *flags, const char *typed, bool lacks_value) {
    if (lacks_value) return tum_print_error(TUM_EXIT_USAGE, "%s needs a value", typed);
    const char *name = typed + strspn(typed, "-");
    tum_suggestion suggestion = {.typed = {.data = name, .size = (uint32_t)strcspn(name, "=")}};
    for (; flags->name; flags++) tum_suggestion_consider(&suggestion, flags->name);
    return tum_print_error(TUM_EXIT_USAGE, "%s has no option %.*s; the nearest is --%s. See tumble %s --help",
                           command->name, (int)strcspn(typed, "="), typed, suggestion.best, command->name);
}

// Returns a bit for each option that was given.
static uint64_t read_flags(const tum_subcommand *command, int argc, char **argv) {
    assert(command->option_count <= MAX_OPTIONS);
    short_text names[MAX_OPTIONS];
    struct option flags[MAX_OPTIONS + 3] = {{.name = "help", .val = HELP}, {.name = "version", .val = VERSION}};
    for (uint32_t i = 0; i < command->option_count; i++) {
        names[i] = flag_name(&command->options[i]);
        flags[2 + i] = (struct option){
            .name = names[i].text + strlen("--"),
            .has_arg = command->options[i].flag ? no_argument : required_argument,
            .val = FIRST_OPTION + (int)i,
        };
    }

    uint64_t given = 0;
    for (;;) {
        int found = getopt_long(argc, argv, ":h", flags, NULL);
        if (found == -1) return given;
        if (found == VERSION) {
            puts("tumble " TUMBLE_VERSION);
            exit(TUM_EXIT_DONE);
        }
        if (found == HELP || found == 'h') {
            print_help(command);
            exit(TUM_EXIT_DONE);
        }
        if (found < FIRST_OPTION) {
            bool is_short = found == '?' && optopt && optopt < HELP;
            char short_flag[] = {'-', (char)optopt, 0};
            exit(refuse_flag(command, flags, is_short ? short_flag : argv[optind - 1], found == ':'));
        }

        int index = found - FIRST_OPTION;
        const tum_option *option = &command->options[index];
        set_option(option, option->is_secret ? tum_hide_argument(optarg) : optarg, names[index].text);
        given |= 1ull << index;
    }
}

bool tum_is_database_url(const char *text) {
    return (strstr(text, "://") || strchr(text, '=')) && access(text, F_OK) != 0;
}

static const char *repeatable(const char *word) { return tum_is_database_url(word) ? "(a connection string)" : word; }

const char *tum_parse_arguments(const tum_subcommand *command, int argc, char **argv) {
    uint64_t given = read_flags(command, argc, argv);

    const char *operand_name = command->operand_name;
    int max_operands = operand_name ? 1 : 0;
    if (argc - optind > max_operands)
        exit(tum_print_error(TUM_EXIT_USAGE, "%s has no use for \"%s\". See tumble %s --help", command->name,
                             repeatable(argv[optind + max_operands]), command->name));
    if (optind == argc && operand_name && operand_name[0] != '[')
        exit(tum_print_error(TUM_EXIT_USAGE, "%s needs a %s. See tumble %s --help", command->name, operand_name,
                             command->name));

    for (uint32_t i = 0; i < command->option_count; i++) {
        const tum_option *option = &command->options[i];
        if (given >> i & 1) continue;
        if (command->reads_environment && set_from_environment(option)) continue;
        if (option->is_required)
            exit(tum_print_error(TUM_EXIT_USAGE, "%s needs %s %s", command->name, flag_name(option).text,
                                 option->value_name));
    }
    return optind < argc ? argv[optind] : NULL;
}
