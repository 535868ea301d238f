// Listing, kicking and banning clients, as the host and storage both know them.
#pragma once
#include "core/base/archive.h"
#include "core/base/table.h"
#include "server/commands/methods.h"

// ---- Clients

typedef struct {
    char text[TUM_MAX_REASON_BYTES + 1];
} tum_reason;

// What to do with the connections that match. An empty name or a zero matches any.
typedef struct {
    tum_name world, player;
    uint64_t client;
    bool kicks; // as well as listing them
    tum_reason reason;
} tum_client_order;

enum { TUM_MAX_ADDRESS_BYTES = 280 }; // a host's name, with a scheme and a port

typedef struct {
    uint64_t client;
    uint32_t role;          // a tum_role
    tum_name player, world; // the world may be empty
    char address[80];
    double round_trip_ms;
    char node[TUM_MAX_ADDRESS_BYTES + 1]; // empty outside a cluster
} tum_client_summary;
typedef TUM_ARRAY(tum_client_summary) tum_client_list;

// Reading appends. It leaves out `node`.
void tum_archive_clients(tum_archive *archive, tum_client_list *clients);
// Returns false.
bool tum_refuse_missing_client(const tum_client_order *order, tum_fault *fault);

// ---- Bans

// From one world, or from the whole server. Each is counted apart, so that no world's admin can use up the others'.
enum { TUM_MAX_BANS = 10000 };

typedef struct {
    tum_name world; // empty for all
    tum_name player;
    tum_reason reason;
    double until; // in seconds since 1970, since it outlasts the process
} tum_ban;

// Start from zero.
typedef struct {
    TUM_ARRAY(tum_ban) list;
    tum_table by_player; // from the hash of a name to an index in `list`
} tum_bans;

// Seconds since 1970.
double tum_ban_clock(void);
void tum_bans_free(tum_bans *bans);
// There must be none for that world and player.
void tum_bans_add(tum_bans *bans, const tum_ban *ban);
// The ban that now keeps a player out of `world`, or NULL. If `world` is empty, only one from all counts.
const tum_ban *tum_bans_find(const tum_bans *bans, const char *player, const char *world);
// Fills `changed` with those that have yet to end, with `ban` in place of any for its world and player. Free it even
// after a refusal.
bool tum_bans_with(const tum_bans *bans, const tum_ban *ban, tum_bans *changed, tum_fault *fault);
// Returns false.
bool tum_refuse_too_many_bans(tum_fault *fault);
void tum_archive_bans(tum_archive *archive, tum_bans *bans);
