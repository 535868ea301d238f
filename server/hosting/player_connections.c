#include "server/hosting/player_connections.h"

#include <assert.h>
#include <pthread.h>

#include "core/base/table.h"

typedef struct {
    tum_name player;
    uint32_t count; // above 0
} player_count;

struct tum_player_connections {
    uint32_t max_each;
    pthread_mutex_t lock;
    TUM_ARRAY(player_count) players;
    tum_table by_name; // from the hash of a name to an index in `players`
};

tum_player_connections *tum_player_connections_create(uint32_t max_each) {
    tum_player_connections *connections = tum_alloc(1, sizeof *connections);
    connections->max_each = max_each;
    pthread_mutex_init(&connections->lock, NULL);
    return connections;
}

void tum_player_connections_destroy(tum_player_connections *connections) {
    array_free(&connections->players);
    tum_table_free(&connections->by_name);
    pthread_mutex_destroy(&connections->lock);
    free(connections);
}

static bool is_counted(const tum_sender *sender) {
    bool is_guest = sender->player.text[0] == '#';
    return sender->role < TUM_ROLE_ADMIN && !is_guest;
}

static uint32_t find_player(const tum_player_connections *connections, const char *player) {
    uint64_t hash = tum_hash_text(player);
    FOR_EACH_MATCH(index, &connections->by_name, hash) {
        if (!strcmp(connections->players.items[index].player.text, player)) return index;
    }
    return TUM_NONE;
}

// Returns the new count.
static uint32_t increment(tum_player_connections *connections, const tum_sender *sender) {
    if (!is_counted(sender)) return 0;

    uint32_t index = find_player(connections, sender->player.text);
    if (index == TUM_NONE) {
        index = connections->players.count;
        array_push(&connections->players, (player_count){.player = sender->player});
        tum_table_add(&connections->by_name, tum_hash_text(sender->player.text), index);
    }
    return ++connections->players.items[index].count;
}

static void decrement(tum_player_connections *connections, const tum_sender *sender) {
    if (!is_counted(sender)) return;

    uint32_t index = find_player(connections, sender->player.text);
    assert(index != TUM_NONE);
    player_count *entry = &connections->players.items[index];
    entry->count--;
    if (entry->count) return;

    // The last entry takes its place.
    tum_table_remove(&connections->by_name, tum_hash_text(entry->player.text), index);
    uint32_t last = --connections->players.count;
    if (index == last) return;
    *entry = connections->players.items[last];
    uint64_t hash = tum_hash_text(entry->player.text);
    tum_table_remove(&connections->by_name, hash, last);
    tum_table_add(&connections->by_name, hash, index);
}

bool tum_player_connections_move(tum_player_connections *connections, const tum_sender *from, const tum_sender *to,
                                 tum_fault *fault) {
    pthread_mutex_lock(&connections->lock);
    decrement(connections, from);
    bool fits = increment(connections, to) <= connections->max_each;
    if (!fits) {
        decrement(connections, to);
        increment(connections, from);
    }
    pthread_mutex_unlock(&connections->lock);
    if (fits) return true;

    return tum_refuse(fault, TUM_CODE_LIMIT, "token: %s has its limit of %u connections (--max-player-connections)",
                      tum_quote(tum_text_of(to->player.text)).text, connections->max_each);
}

void tum_player_connections_remove(tum_player_connections *connections, const tum_sender *sender) {
    pthread_mutex_lock(&connections->lock);
    decrement(connections, sender);
    pthread_mutex_unlock(&connections->lock);
}
