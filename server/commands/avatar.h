// Each player's avatar. One that an admin removes leaves a record behind, so that the player can't get another by
// joining again, and goes on seeing from where it was.
#pragma once
#include "server/commands/avatar_template.h"

// A player's record, or NULL.
tum_avatar *tum_find_avatar(const tum_instance *instance, const char *player);
// A player's avatar if it exists, or 0.
tum_id tum_avatar_body(const tum_instance *instance, const char *player);
// Whether a player who asks for an avatar must have one made.
bool tum_needs_avatar(const tum_instance *instance, const char *player);

// Removes bodies for an admin, and notes the avatars among them. An id may be repeated.
void tum_remove_bodies(tum_instance *instance, const tum_id *ids, uint32_t count);

// The annex's section for the avatars that are groups or were removed.
bool tum_has_avatar_details(const tum_instance *instance);
void tum_archive_avatar_details(tum_archive *archive, tum_instance *instance);
