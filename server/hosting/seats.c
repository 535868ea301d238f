#include "server/hosting/seats.h"

static bool needs_seat(const tum_sender *sender) {
    return sender->role < TUM_ROLE_ADMIN && sender->player.text[0] != '#';
}

// Returns the new count.
static uint32_t add_seats(tum_host *host, const tum_sender *sender, int change) {
    if (!needs_seat(sender)) return 0;
    const char *player = sender->player.text;
    json_int_t count = json_integer_value(json_object_get(host->seats, player)) + change;
    if (count)
        json_object_set_new_nocheck(host->seats, player, json_integer(count));
    else
        json_object_del(host->seats, player);
    return (uint32_t)count;
}

bool tum_change_seat(tum_host *host, const tum_sender *from, const tum_sender *to, tum_fault *fault) {
    uint32_t most = host->options.limits.max_player_connections;
    pthread_mutex_lock(&host->lock);
    add_seats(host, from, -1);
    bool has_seat = add_seats(host, to, 1) <= most;
    if (!has_seat) {
        add_seats(host, to, -1);
        add_seats(host, from, 1);
    }
    pthread_mutex_unlock(&host->lock);
    return has_seat ||
           tum_refuse(fault, TUM_CODE_LIMIT, "token: %s has its limit of %u connections (--max-player-connections)",
                      tum_quote(tum_text_of(to->player.text)).text, most);
}

void tum_leave_seat(tum_host *host, const tum_sender *sender) {
    pthread_mutex_lock(&host->lock);
    add_seats(host, sender, -1);
    pthread_mutex_unlock(&host->lock);
}
