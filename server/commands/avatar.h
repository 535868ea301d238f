// Avatars: the definition that a world keeps for them, and the body that each player gets from it.
#pragma once
#include "server/commands/call.h"

// NULL is a refusal.
tum_avatar_model *tum_read_avatar_model(tum_call *call, const msgpack_object *definition, const tum_path *path);
void tum_put_avatar_model(tum_writer *writer, const tum_avatar_model *model);
// Of the stage's rules.
void tum_archive_avatar_model(tum_archive *archive, tum_stage *stage);
// These take NULL.
bool tum_avatar_model_uses(const tum_avatar_model *model, const char *shape_name);
void tum_avatar_model_free(tum_avatar_model *model);

// A player's entry, or NULL. An admin may have removed its body since.
tum_avatar *tum_find_avatar(const tum_stage *stage, const char *player);
// A player's avatar if it exists, or 0.
tum_id tum_avatar_body(const tum_stage *stage, const char *player);
