// A world's `avatar` setting: the body, or the prefab, from which each player's avatar is made.
#pragma once
#include "server/commands/body_definition.h"

extern const tum_schema tum_avatar_schema;

struct tum_avatar_template {
    tum_body_builder builder; // for a prefab, only its position and rotation
    tum_name prefab;          // or empty
    bool self_collide;
    bool is_dismissible;
    tum_writer definition; // as MessagePack, needing no file and no named parts
};

// NULL is a refusal.
tum_avatar_template *tum_read_avatar_template(tum_call *call, const msgpack_object *definition, const tum_path *path);
void tum_put_avatar_template(tum_writer *writer, const tum_avatar_template *avatar_template);
// Saves or loads the one in the instance's settings. Loading doesn't look for its prefab.
void tum_archive_avatar_template(tum_archive *archive, tum_instance *instance);
// These take NULL.
bool tum_avatar_template_uses(const tum_avatar_template *avatar_template, const char *shape_name);
void tum_avatar_template_free(tum_avatar_template *avatar_template);

// NULL unless the world's avatars are made from a prefab.
const tum_prefab *tum_avatar_prefab(const tum_instance *instance);
