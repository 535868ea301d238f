// Who is in a world: joining, leaving, and the avatars that outlive their players for a while. From the room's job.
#pragma once
#include "server/hosting/room.h"

// From the lobby. If the world has been destroyed meanwhile, the session stays there, and is told so.
void tum_room_join(tum_room *room, tum_session *session);
// From the session's own room, to the lobby.
void tum_room_leave(tum_room *room, tum_session *session);
// Ends the session's lasting forces and moves in this room.
void tum_room_end_forces(tum_room *room, const tum_session *session);
// When the world is destroyed or has moved. Each session keeps the empty room as its own, until it joins another.
void tum_room_evict_clients(tum_room *room);
// At `linger_until_ns`: closes the clients of a world that has moved, once their commands are answered.
void tum_room_end_lingering(tum_room *room);

// Before anything else in each run. Returns when it must next be called, or TUM_NEVER.
uint64_t tum_room_watch_suspension(tum_room *room, uint64_t now_ns);

// Makes the player's avatar unless it has one, or an admin has removed it. `commit` gets what a response must wait for.
bool tum_room_spawn_avatar(tum_room *room, const char *player, uint64_t *commit, tum_fault *fault);
// For a world that was just loaded or reset: sets a time limit on the avatars whose players are not here.
void tum_room_schedule_avatar_expiries(tum_room *room);
void tum_room_expire_avatars(tum_room *room, uint64_t now_ns);
// For a world that was just reset: has the players whose avatars are removed see from where those were.
void tum_room_update_viewpoints(tum_room *room);
// After a command that has made or removed avatars.
void tum_room_apply_avatar_changes(tum_room *room);
