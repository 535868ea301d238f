// How many connections each player has, so that one token can't take them all. Admins and guests are not counted.
// Safe from any thread.
#pragma once
#include "server/commands/call.h"

typedef struct tum_player_connections tum_player_connections;

tum_player_connections *tum_player_connections_create(uint32_t max_each);
void tum_player_connections_destroy(tum_player_connections *connections);

// Counts a connection as `to`'s in place of `from`'s; or refuses, and changes nothing.
bool tum_player_connections_move(tum_player_connections *connections, const tum_sender *from, const tum_sender *to,
                                 tum_fault *fault);
void tum_player_connections_remove(tum_player_connections *connections, const tum_sender *sender);
