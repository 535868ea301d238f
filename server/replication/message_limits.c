#include "server/replication/message_limits.h"

#include <assert.h>
#include <string.h>

#define SECOND_NS UINT64_C(1000000000)
#define MESSAGE_NS (SECOND_NS / MESSAGES_PER_SECOND)

enum {
    OVERHEAD_BYTES = 64, // of memory for a waiting message, besides its own
    MIN_SWEPT_ACCOUNTS = 64,
};

void message_limits_free(message_limits *limits) {
    for (uint32_t i = 0; i < limits->accounts.count; i++) free(limits->accounts.items[i]);
    array_free(&limits->accounts);
    tum_table_free(&limits->by_player);
    array_free(&limits->backlog);
}

void message_limits_settle(message_limits *limits, uint64_t delivered, double seconds) {
    for (; limits->first < limits->backlog.count; limits->first++) {
        const backlog_entry *oldest = &limits->backlog.items[limits->first];
        if (message_limits_settled(limits) >= delivered && oldest->seconds >= seconds) break;
        assert(oldest->sender->backlog_bytes >= oldest->bytes);
        oldest->sender->backlog_bytes -= oldest->bytes;
        limits->backlog_bytes -= oldest->bytes;
    }

    if (limits->first <= limits->backlog.count / 2) return;
    limits->backlog.count -= limits->first;
    memmove(limits->backlog.items, limits->backlog.items + limits->first,
            limits->backlog.count * sizeof(backlog_entry));
    limits->first = 0;
}

static void add_account(message_limits *limits, sender_account *account) {
    tum_table_add(&limits->by_player, tum_hash_text(account->player), limits->accounts.count);
    array_push(&limits->accounts, account);
}

// An account that is idle says no more than a new one would.
static void free_idle_accounts(message_limits *limits, uint64_t now_ns) {
    uint32_t count = limits->accounts.count;
    limits->accounts.count = 0;
    tum_table_clear(&limits->by_player);
    for (uint32_t i = 0; i < count; i++) {
        sender_account *account = limits->accounts.items[i];
        if (account->backlog_bytes || account->spent_until_ns > now_ns)
            add_account(limits, account);
        else
            free(account);
    }
    limits->next_sweep_at = 2 * limits->accounts.count + MIN_SWEPT_ACCOUNTS;
}

static sender_account *account_of(message_limits *limits, const char *player, uint64_t now_ns) {
    uint64_t hash = tum_hash_text(player);
    FOR_EACH_MATCH(index, &limits->by_player, hash) {
        if (!strcmp(limits->accounts.items[index]->player, player)) return limits->accounts.items[index];
    }

    if (limits->accounts.count >= limits->next_sweep_at) free_idle_accounts(limits, now_ns);
    size_t name_bytes = strlen(player) + 1;
    sender_account *account = tum_alloc(1, sizeof *account + name_bytes);
    memcpy(account->player, player, name_bytes);
    add_account(limits, account);
    return account;
}

bool message_limits_accept(message_limits *limits, const char *player, size_t size, uint64_t now_ns, double seconds,
                           tum_fault *fault) {
    sender_account *sender = account_of(limits, player, now_ns);
    uint64_t spent_until_ns = (sender->spent_until_ns > now_ns ? sender->spent_until_ns : now_ns) + MESSAGE_NS;
    if (spent_until_ns > now_ns + SECOND_NS)
        return tum_refuse(fault, TUM_CODE_LIMIT, "a player may send %d messages a second", MESSAGES_PER_SECOND);

    uint32_t bytes = (uint32_t)size + OVERHEAD_BYTES;
    bool has_little = sender->backlog_bytes + bytes <= PLAYER_BACKLOG_BYTES;
    if (limits->backlog_bytes + bytes > (has_little ? MAX_BACKLOG_BYTES : CROWDED_BACKLOG_BYTES))
        return tum_refuse(fault, TUM_CODE_LIMIT,
                          "the world's admins have yet to take %u KiB of players' messages; send less, or later",
                          (unsigned)(limits->backlog_bytes >> 10));

    sender->spent_until_ns = spent_until_ns;
    sender->backlog_bytes += bytes;
    limits->backlog_bytes += bytes;
    limits->accepted++;
    array_push(&limits->backlog, (backlog_entry){.sender = sender, .seconds = seconds, .bytes = bytes});
    return true;
}
