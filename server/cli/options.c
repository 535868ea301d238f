#include "server/cli/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

#include "core/base/memory.h"
#include "protocol/text.h"
#include "server/system/processors.h"

enum { HELP = 256, VERSION, FIRST_OPTION, MAX_OPTIONS = 64 };

const char *const tum_simd_names[] = {"auto", "baseline", "avx2", NULL};

int tum_complain(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("tumble: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return status;
}

tum_compute tum_default_compute(void) {
    return (tum_compute){.threads = u32_min(tum_usable_processors(""), 256), .simd = TUM_SIMD_AUTO};
}

tum_simd tum_chosen_simd(const tum_compute *compute) {
    if (compute->simd == TUM_SIMD_AVX2 && tum_best_simd() != TUM_SIMD_AVX2)
        exit(tum_complain(TUM_EXIT_USAGE, "--simd: this processor has no AVX2"));
    return compute->simd == TUM_SIMD_AUTO ? tum_best_simd() : (tum_simd)compute->simd;
}

typedef struct {
    char text[128];
} words;

// A name is written with dashes as a flag, and in capitals with underscores as a variable.
static words spell(const char *prefix, const tum_option *option, bool as_variable) {
    words spelt;
    snprintf(spelt.text, sizeof spelt.text, "%s%s", prefix, option->name);
    for (char *letter = spelt.text + strlen(prefix); *letter; letter++)
        *letter = (char)(*letter == '-' || *letter == '_' ? as_variable ? '_' : '-'
                         : as_variable                    ? toupper(*letter)
                                                          : *letter);
    return spelt;
}

static words list_choices(const tum_option *option) {
    words list = {""};
    for (uint32_t i = 0; option->choices[i]; i++)
        snprintf(list.text + strlen(list.text), sizeof list.text - strlen(list.text), "%s%s", i ? "|" : "",
                 option->choices[i]);
    return list;
}

static void print_help(const tum_command *command) {
    printf("Usage: tumble %s%s%s", command->name, command->operand_name ? " " : "",
           command->operand_name ? command->operand_name : "");
    for (const tum_option *option = command->options; option != command->options + command->option_count; option++)
        if (option->is_required) printf(" %s %s", spell("--", option, false).text, option->value_name);
    printf(" [OPTION...]\n\n%s\n\n", command->about);
    for (const tum_option *option = command->options; option != command->options + command->option_count; option++) {
        printf("  %s %s\n      %s", spell("--", option, false).text,
               option->choice ? list_choices(option).text
               : option->flag ? ""
                              : option->value_name,
               option->about);
        if (option->number && !option->is_required) printf(" Default: %u.", *option->number);
        if (option->choice) printf(" Default: %s.", option->choices[*option->choice]);
        if (option->text && *option->text) printf(" Default: %s.", *option->text);
        putchar('\n');
    }
    puts("  --help, --version");
    if (command->reads_environment)
        puts("\nEach option is also read from the environment: --max-worlds from TUMBLE_MAX_WORLDS, and so on.");
}

static void set_option(const tum_option *option, const char *value, const char *source) {
    if (option->flag) *option->flag = !value || (strcmp(value, "0") != 0 && strcmp(value, "false") != 0);
    if (!value) return;
    if (option->text) *option->text = value;
    if (option->add) option->add(option->list, value);
    if (option->choice) {
        uint32_t index = 0;
        while (option->choices[index] && strcmp(option->choices[index], value) != 0) index++;
        if (!option->choices[index])
            exit(tum_complain(TUM_EXIT_USAGE, "%s: got \"%s\"; want %s", source, value, list_choices(option).text));
        *option->choice = index;
    }
    if (option->number) {
        char *end;
        unsigned long long number = strtoull(value, &end, 10);
        if (!isdigit((unsigned char)*value) || *end || number < option->least || number > option->most)
            exit(tum_complain(TUM_EXIT_USAGE, "%s: got \"%s\"; want an integer from %u to %u", source, value,
                              option->least, option->most));
        *option->number = (uint32_t)number;
    }
}

static bool set_from_environment(const tum_option *option) {
    words variable = spell("TUMBLE_", option, true);
    char *value = getenv(variable.text);
    if (!value || !*value) return false;
    if (!option->add) set_option(option, value, variable.text);
    for (char *item; option->add && (item = strsep(&value, ", "));)
        if (*item) set_option(option, item, variable.text);
    return true;
}

static int refuse_flag(const tum_command *command, const struct option *flags, const char *typed, bool lacks_value) {
    if (lacks_value) return tum_complain(TUM_EXIT_USAGE, "%s needs a value", typed);
    const char *name = typed + strspn(typed, "-");
    tum_suggestion suggestion = {.typed = {name, (uint32_t)strcspn(name, "=")}};
    for (; flags->name; flags++) tum_suggestion_consider(&suggestion, flags->name);
    return tum_complain(TUM_EXIT_USAGE, "%s has no option %s; the nearest is --%s. See tumble %s --help", command->name,
                        typed, suggestion.best, command->name);
}

static uint64_t read_flags(const tum_command *command, int argc, char **argv) {
    words names[MAX_OPTIONS];
    struct option flags[MAX_OPTIONS + 3] = {{"help", no_argument, NULL, HELP}, {"version", no_argument, NULL, VERSION}};
    for (uint32_t i = 0; i < command->option_count; i++) {
        names[i] = spell("", &command->options[i], false);
        flags[2 + i] = (struct option){names[i].text, command->options[i].flag ? no_argument : required_argument, NULL,
                                       FIRST_OPTION + (int)i};
    }
    uint64_t given = 0;
    for (int found; (found = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        if (found == HELP || found == 'h' || found == VERSION) {
            found == VERSION ? (void)puts("tumble " TUMBLE_VERSION) : print_help(command);
            exit(TUM_EXIT_DONE);
        }
        bool is_short = found == '?' && optopt && optopt < HELP;
        if (found < FIRST_OPTION)
            exit(refuse_flag(command, flags, is_short ? (char[]){'-', (char)optopt, 0} : argv[optind - 1],
                             found == ':'));
        const tum_option *option = &command->options[found - FIRST_OPTION];
        set_option(option, optarg, spell("--", option, false).text);
        given |= 1ull << (found - FIRST_OPTION);
    }
    return given;
}

const char *tum_parse_command(const tum_command *command, int argc, char **argv) {
    uint64_t given = read_flags(command, argc, argv);
    const char *operand_name = command->operand_name;
    int most = operand_name ? 1 : 0;
    if (argc - optind > most)
        exit(tum_complain(TUM_EXIT_USAGE, "%s has no use for \"%s\". See tumble %s --help", command->name,
                          argv[optind + most], command->name));
    if (optind == argc && operand_name && operand_name[0] != '[')
        exit(tum_complain(TUM_EXIT_USAGE, "%s needs a %s. See tumble %s --help", command->name, operand_name,
                          command->name));
    for (uint32_t i = 0; i < command->option_count; i++) {
        const tum_option *option = &command->options[i];
        if (given >> i & 1 || (command->reads_environment && set_from_environment(option)) || !option->is_required)
            continue;
        exit(tum_complain(TUM_EXIT_USAGE, "%s needs %s %s", command->name, spell("--", option, false).text,
                          option->value_name));
    }
    return optind < argc ? argv[optind] : NULL;
}
