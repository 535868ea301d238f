// Fetching the worlds that a call copies with `from`. The session visits each one's room, where it takes an image
// between two ticks. A world on another node is read from the cluster's database instead.
#pragma once
#include "server/hosting/room.h"

// Whether the RPC's preparation still lacks one.
bool tum_lacks_copy_source(const tum_rpc *rpc);
// Works on the next. TUM_TURN_READY means that the session is still this room's, and can go on.
tum_turn_outcome tum_fetch_copy_source(tum_room *room, tum_session *session);

// The most memory that taking an image needs.
uint64_t tum_bytes_to_capture(const tum_instance *instance);
