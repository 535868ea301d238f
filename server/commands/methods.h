// Every method, in the order of the reference. Each is defined beside its handler, in the file of its noun.
#pragma once
#include "server/commands/call.h"

// clang-format off
#define TUM_METHODS(X) \
    X(hello) X(ping) X(batch) \
    X(world_create) X(world_reset) X(world_join) X(world_list) X(world_destroy) X(world_move) \
    X(world_set) X(world_info) X(world_step) X(world_save) X(world_explode) \
    X(shape_define) X(shape_get) X(shape_cooked) X(shape_remove) \
    X(body_create) X(body_remove) X(body_set) X(body_get) X(body_info) \
    X(body_force) X(body_impulse) X(body_move) X(character_move) X(vehicle_drive) \
    X(joint_create) X(joint_remove) X(joint_set) X(joint_info) X(joint_get) X(joint_drive) X(joint_place) \
    X(prefab_define) X(prefab_remove) X(prefab_spawn) X(group_set) X(group_remove) X(group_info) \
    X(avatar_spawn) X(avatar_dismiss) \
    X(query_ray) X(query_sweep) X(query_overlap) \
    X(ensemble_create) X(ensemble_step) X(ensemble_destroy) \
    X(subscribe) X(unsubscribe) X(ack) X(message_send) \
    X(client_list) X(client_kick) \
    X(node_list) X(node_drain) \
    X(avatar_remove) X(sender_drop)
// clang-format on

#define TUM_DECLARE_METHOD(method) extern const tum_method tum_##method##_method;
TUM_METHODS(TUM_DECLARE_METHOD)
#undef TUM_DECLARE_METHOD

// The params of the hosted methods.
enum { TUM_HELLO_PROTOCOL, TUM_HELLO_TOKEN, TUM_HELLO_TICKET };
enum { TUM_PING_HEARTBEAT };
enum { TUM_BATCH_CALLS };
enum { TUM_WORLD_NAME, TUM_JOIN_AVATAR };
enum { TUM_STEP_TICKS };
enum { TUM_MOVE_NODE = TUM_WORLD_NAME + 1 };
enum { TUM_DRAIN_NODE, TUM_DRAIN_UNDO };
enum { TUM_MESSAGE_DATA, TUM_MESSAGE_TO };
enum { TUM_KICK_PLAYER, TUM_KICK_CLIENT, TUM_KICK_REASON, TUM_KICK_SECONDS };
enum { TUM_MAX_REASON_BYTES = 256 };

// What the server sends unasked, for the reference: `params` describes each. Ends with a row that has no name.
extern const tum_method tum_notifications[];
extern const tum_schema tum_event_schema;

// Splits one item of a batch's `calls`.
bool tum_read_batched(const msgpack_object *item, const tum_path *path, tum_text *method, const msgpack_object **params,
                      tum_fault *fault);
