// Who is in a world: arriving, leaving, and the avatars that outlive their players for a while. From the room's job.
#pragma once
#include "server/hosting/room.h"

// Makes the room the session's home.
void tum_arrive(tum_room *room, tum_session *session);
// From its home, to the lobby.
void tum_depart(tum_room *room, tum_session *session);
// Ends the session's lasting forces and moves in this room.
void tum_drop_pushes(tum_room *room, const tum_session *session);
// When the world is destroyed.
void tum_evict_members(tum_room *room);

// Makes the player's avatar unless it has one. `commit` gets what a response must wait for.
bool tum_spawn_avatar(tum_room *room, const char *player, uint64_t *commit, tum_fault *fault);
// For an instance that has just come: starts the clock on avatars whose players are not here.
void tum_review_avatars(tum_room *room);
void tum_expire_avatars(tum_room *room, uint64_t now_ns);
