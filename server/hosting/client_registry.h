// Every connection of this process, for client.list and client.kick, and the bans in force. Safe from any thread.
//
// A ban is put in force before the connections are searched for its player, and a session looks for a ban after it has
// shown its new name or world. So one of the two always finds the other.
#pragma once
#include "server/journal/journal.h"

typedef struct tum_client_registry tum_client_registry;
typedef struct tum_session tum_session;

tum_client_registry *tum_client_registry_create(void);
void tum_client_registry_destroy(tum_client_registry *registry);

// ---- Connections

// Fills in the address and the round trip, or returns false if the peer has gone.
typedef bool tum_socket_describer(int socket, tum_client_summary *client);

// From its network loop. The socket must stay open, and the caller keep its reference, until it is removed.
void tum_register_client(tum_session *session, int socket, tum_socket_describer *describe);
void tum_unregister_client(tum_session *session);
// Appends those that match. One that is already closing matches nothing.
void tum_carry_out_client_order(tum_client_registry *registry, const tum_client_order *order, tum_client_list *clients);

// ---- Bans

// Refuses with `forbidden` if the player is banned from all worlds, or from `world`, which may be empty.
bool tum_check_not_banned(tum_client_registry *registry, const char *player, const char *world, tum_fault *fault);
// Kicks the session if its player is banned from where it is.
void tum_enforce_bans_on(tum_session *session);
// Takes `bans` in place of all others, and kicks whom they concern.
void tum_replace_bans(tum_client_registry *registry, tum_bans *bans);
// Outside a cluster: has `storage`, which may be NULL, store the ban, and then puts it in force. It waits for the disk.
bool tum_add_ban(tum_client_registry *registry, tum_storage *storage, const tum_ban *ban, tum_fault *fault);
