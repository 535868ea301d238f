// Counts of players' connections, against counting them afresh.
#include "server/hosting/player_connections.h"

#include <stdio.h>

#include "tests/testing.h"

enum { CONNECTIONS = 40, PLAYERS = 30, MAX_EACH = 2, MOVES = 5000 };

static const tum_sender guest = {.role = TUM_ROLE_PLAYER, .player = {"#guest-1"}};

static uint32_t count_others_of(const tum_sender senders[CONNECTIONS], uint32_t except, const tum_sender *player) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < CONNECTIONS; i++)
        if (i != except && !strcmp(senders[i].player.text, player->player.text)) count++;
    return count;
}

static void a_player_is_refused_just_when_it_has_its_limit(void **state) {
    (void)state;
    tum_player_connections *connections = tum_player_connections_create(MAX_EACH);
    tum_sender senders[CONNECTIONS];
    for (uint32_t i = 0; i < CONNECTIONS; i++) senders[i] = guest;

    unsigned short seed[3] = {1, 2, 3};
    uint32_t refusals = 0;
    for (uint32_t move = 0; move < MOVES; move++) {
        uint32_t which = (uint32_t)nrand48(seed) % CONNECTIONS;
        if (nrand48(seed) % 4 == 0) {
            tum_player_connections_remove(connections, &senders[which]);
            senders[which] = guest;
            continue;
        }

        tum_sender player = {.role = TUM_ROLE_PLAYER};
        snprintf(player.player.text, sizeof player.player.text, "player %ld", nrand48(seed) % PLAYERS);
        bool fits = count_others_of(senders, which, &player) < MAX_EACH;
        assert_int_equal(tum_player_connections_move(connections, &senders[which], &player, &(tum_fault){0}), fits);
        if (fits)
            senders[which] = player;
        else
            refusals++;
    }
    assert_in_range(refusals, 1, MOVES / 2);
    tum_player_connections_destroy(connections);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_player_is_refused_just_when_it_has_its_limit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
