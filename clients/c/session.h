// What a node keeps for a connection, and so what a client must say again on the next one: its token, its world, its
// subscription and its held inputs.
#pragma once
#include "clients/c/command.h"

enum { TUM_MAX_HELD_INPUTS = 4096 };

typedef struct {
    char *token;
    char *ticket; // by which a guest keeps its name, and so its avatar, from node to node
    char *world;  // NULL for the one that the server gives by default
    bool wants_avatar;
    bool is_in_no_world; // its world was destroyed, or it needs none
    bool is_admin;
    tum_writer subscription; // the params of `subscribe`; empty if there is none
    tum_command_queue held;  // oldest first, and ready to be sent
} tum_session;

void tum_session_free(tum_session *session);
// Replaces the text with a copy of `value`, or with NULL if that is not text.
void tum_session_set_text(char **text, tum_data value);

// Takes note of a command that was applied. `result` is NULL for a notification.
void tum_session_note(tum_session *session, const tum_command *command, const tum_data *result);
void tum_session_leave_world(tum_session *session);
void tum_session_drop_held_inputs(tum_session *session);
// Makes the subscription, the held inputs and those that are waiting name the avatar by its new id.
void tum_session_replace_avatar(tum_session *session, tum_command_queue *waiting, uint32_t old_id, uint32_t new_id);

// Whether it is a force that would add up with the others like it, if they all waited for the world and came at once.
bool tum_is_passing_force(const tum_command *command);
// Whether any node answers it, whichever world the client is in.
bool tum_is_cluster_method(const char *method);
// The `world` that the command names, or nil.
tum_data tum_command_world(const tum_command *command);
