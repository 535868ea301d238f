// Avatars: the template that a world keeps for them, and the body that each player gets from it.
#pragma once
#include "server/commands/call.h"

// NULL is a refusal.
tum_avatar_template *tum_read_avatar_template(tum_call *call, const msgpack_object *definition, const tum_path *path);
void tum_put_avatar_template(tum_writer *writer, const tum_avatar_template *avatar_template);
// Saves or loads the one in the instance's settings.
void tum_archive_avatar_template(tum_archive *archive, tum_instance *instance);
// These take NULL.
bool tum_avatar_template_uses(const tum_avatar_template *avatar_template, const char *shape_name);
void tum_avatar_template_free(tum_avatar_template *avatar_template);

// A player's entry, or NULL. An admin may have removed its body since.
tum_avatar *tum_find_avatar(const tum_instance *instance, const char *player);
// A player's avatar if it exists, or 0.
tum_id tum_avatar_body(const tum_instance *instance, const char *player);
