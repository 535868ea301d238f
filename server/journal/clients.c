#include "server/journal/clients.h"

#include <inttypes.h>
#include <time.h>

// Terminated text in an array of `capacity` bytes.
static void archive_chars(tum_archive *archive, char *text, size_t capacity) {
    uint32_t size = archive->reading ? 0 : (uint32_t)strlen(text);
    tum_archive_count(archive, &size, 1);
    if (!tum_archive_require(archive, size < capacity, "a text is too long")) return;
    tum_archive_bytes(archive, text, size);
    if (!archive->reading) return;
    text[size] = 0;
    tum_archive_require(archive, tum_utf8_prefix(text, size) == size, "a text is not UTF-8");
}
#define ARCHIVE_CHARS(archive, text) archive_chars(archive, text, sizeof(text))

// ---- Clients

void tum_archive_clients(tum_archive *archive, tum_client_list *clients) {
    uint32_t count = clients->count;
    tum_archive_count(archive, &count, sizeof(uint64_t));
    for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) {
        tum_client_summary client = archive->reading ? (tum_client_summary){0} : clients->items[i];
        tum_archive_u64(archive, &client.client);
        tum_archive_u32(archive, &client.role);
        ARCHIVE_CHARS(archive, client.player.text);
        ARCHIVE_CHARS(archive, client.world.text);
        ARCHIVE_CHARS(archive, client.address);
        tum_archive_f64(archive, &client.round_trip_ms);
        if (tum_archive_require(archive, client.role <= TUM_ROLE_ADMIN, "a role is unknown") && archive->reading)
            array_push(clients, client);
    }
}

bool tum_refuse_missing_client(const tum_client_order *order, tum_fault *fault) {
    return tum_refuse(fault, TUM_CODE_NOT_FOUND, "client: there is no client %" PRIu64 "%s", order->client,
                      *order->world.text ? " in this world" : "");
}

// ---- Bans

double tum_ban_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void tum_bans_free(tum_bans *bans) {
    array_free(&bans->list);
    tum_table_free(&bans->by_player);
}

void tum_bans_add(tum_bans *bans, const tum_ban *ban) {
    tum_table_add(&bans->by_player, tum_hash_text(ban->player.text), bans->list.count);
    array_push(&bans->list, *ban);
}

const tum_ban *tum_bans_find(const tum_bans *bans, const char *player, const char *world) {
    const tum_ban *longest = NULL;
    uint64_t hash = tum_hash_text(player);
    FOR_EACH_MATCH(index, &bans->by_player, hash) {
        const tum_ban *ban = &bans->list.items[index];
        bool applies = !strcmp(ban->player.text, player) && (!*ban->world.text || !strcmp(ban->world.text, world));
        if (applies && (!longest || ban->until > longest->until)) longest = ban;
    }
    return longest && longest->until > tum_ban_clock() ? longest : NULL;
}

bool tum_refuse_too_many_bans(tum_fault *fault) {
    return tum_refuse(fault, TUM_CODE_LIMIT, "seconds: the limit of %d bans is reached; a kick for 0 seconds lifts one",
                      TUM_MAX_BANS);
}

bool tum_bans_with(const tum_bans *bans, const tum_ban *ban, tum_bans *changed, tum_fault *fault) {
    double now = tum_ban_clock();
    uint32_t from_same_world = 0;
    for (uint32_t i = 0; i < bans->list.count; i++) {
        const tum_ban *old = &bans->list.items[i];
        bool is_same_world = !strcmp(old->world.text, ban->world.text);
        if (old->until <= now || (is_same_world && !strcmp(old->player.text, ban->player.text))) continue;
        from_same_world += is_same_world;
        tum_bans_add(changed, old);
    }

    if (ban->until <= now) return true;
    if (from_same_world >= TUM_MAX_BANS) return tum_refuse_too_many_bans(fault);
    tum_bans_add(changed, ban);
    return true;
}

void tum_archive_bans(tum_archive *archive, tum_bans *bans) {
    uint32_t count = bans->list.count;
    tum_archive_count(archive, &count, sizeof(double));
    for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) {
        tum_ban ban = archive->reading ? (tum_ban){0} : bans->list.items[i];
        ARCHIVE_CHARS(archive, ban.world.text);
        ARCHIVE_CHARS(archive, ban.player.text);
        ARCHIVE_CHARS(archive, ban.reason.text);
        tum_archive_f64(archive, &ban.until);
        if (archive->reading && tum_archive_ok(archive)) tum_bans_add(bans, &ban);
    }
}
