#include "server/cli/token.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "server/cli/options.h"
#include "server/net/token.h"

enum { TEN_YEARS_SECONDS = 315576000 };

static bool is_name(const char *text) {
    size_t size = strlen(text);
    return size && size <= TUM_MAX_NAME_BYTES && tum_utf8_prefix(text, size) == size;
}

// The first, if it has the list that `serve` takes.
static const char *secret_file_of_environment(void) {
    char *files = getenv("TUMBLE_SECRET_FILE");
    return !files || access(files, F_OK) == 0 ? files : strsep(&files, ", ");
}

int tum_token_main(int argc, char **argv) {
    static const char *const roles[] = {"spectator", "player", "admin", NULL};
    const char *secret_file = NULL;
    const char *player = NULL;
    const char *world = NULL;
    const char *audience = NULL;
    uint32_t choice = TUM_ROLE_PLAYER - TUM_ROLE_SPECTATOR;
    uint32_t ttl_seconds = 3600;
    const tum_option table[] = {
        {"secret-file", "FILE", "The server's secret; also read from TUMBLE_SECRET_FILE.", .text = &secret_file},
        {"role", "ROLE", "What its bearer may do.", .choice = &choice, .choices = roles},
        {"player", "NAME", "Who bears it: the `owner` of the bodies that it may drive.", .text = &player},
        {"world", "NAME", "The only world that it opens; by default, all.", .text = &world},
        {"audience", "NAME", "For a server with --audience; also read from TUMBLE_AUDIENCE.", .text = &audience},
        {"ttl", "SECONDS", "Time until it expires.", .number = &ttl_seconds, .min = 1, .max = TEN_YEARS_SECONDS},
    };
    const tum_subcommand command = {
        .name = "token",
        .about = "Prints a token for a server that has the same secret.",
        .options = table,
        .option_count = TUM_COUNT_OF(table),
    };
    tum_parse_arguments(&command, argc, argv);

    tum_role role = TUM_ROLE_SPECTATOR + choice;
    if (!secret_file) secret_file = secret_file_of_environment();
    if (!audience) audience = getenv("TUMBLE_AUDIENCE");
    if (audience && !*audience) audience = NULL;
    if (!secret_file) return tum_print_error(TUM_EXIT_USAGE, "token needs --secret-file FILE");
    if (role == TUM_ROLE_PLAYER && !player)
        return tum_print_error(TUM_EXIT_USAGE, "a player's token needs --player NAME; or give another --role");
    if (player && (!is_name(player) || player[0] == '#'))
        return tum_print_error(TUM_EXIT_USAGE, "--player: got %s; want 1 to %d bytes of UTF-8 that don't begin with #",
                               tum_quote(tum_text_of(player)).text, TUM_MAX_NAME_BYTES);
    if (world && !is_name(world))
        return tum_print_error(TUM_EXIT_USAGE, "--world: got %s; want 1 to %d bytes of UTF-8",
                               tum_quote(tum_text_of(world)).text, TUM_MAX_NAME_BYTES);

    tum_secret secret;
    tum_fault fault;
    if (!tum_read_secret(secret_file, &secret, &fault))
        return tum_print_error(TUM_EXIT_USAGE, "--secret-file: %s", fault.message);

    char *token = tum_mint_token(&secret, role, player, world, audience, time(NULL) + ttl_seconds);
    if (!token) return tum_print_error(TUM_EXIT_FAILED, "can't sign the token");
    puts(token);
    free(token);
    return TUM_EXIT_DONE;
}
