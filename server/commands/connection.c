// The methods that concern a connection, which the host carries out, and what the server sends unasked.
#include "protocol/scan.h"
#include "server/commands/methods.h"
#include "server/replication/replication.h"

#define LIMIT_FIELD(key, fallback, least, most, meaning) FIELD(#key, INTEGER, meaning, REQUIRED),
static const tum_field limit_fields[] = {
    FIELD("max_message_bytes", INTEGER, "Of one message from this client.", REQUIRED),
    FIELD("max_message_values", INTEGER, "In one message from this client.", REQUIRED),
    FIELD("max_message_depth", INTEGER, "Of nesting in a message.", REQUIRED), TUM_LIMITS(LIMIT_FIELD)};
static const tum_schema limits_schema = {.name = "Limits", TUM_FIELDS(limit_fields)};

#define ADDRESS_FIELDS                                                                                                 \
    FIELD("address", TEXT, "The HOST:PORT at which clients reach the node.", REQUIRED),                                \
        FIELD("http", TEXT, "The URL of its viewer and WebSocket, if it has them.")
static const tum_field address_fields[] = {ADDRESS_FIELDS};
static const tum_schema address_schema = {.name = "NodeAddress", TUM_FIELDS(address_fields)};

const tum_method tum_hello_method = {
    .name = "hello",
    .about = "Agrees on the protocol and presents a token. A guest need not send it.",
    .role = TUM_ROLE_NONE,
    .scope = TUM_IN_NO_WORLD,
    .costly = true,
    .unbatched = true,
    .params =
        SCHEMA([TUM_HELLO_PROTOCOL] = FIELD("protocol", INTEGER, "The version that the client speaks.",
                                            RANGE(TUM_PROTOCOL_VERSION, TUM_PROTOCOL_VERSION), .fallback = "1"),
               [TUM_HELLO_TOKEN] = FIELD("token", TEXT, "A JWT. Without one, the client keeps the role that it has.",
                                         RANGE(0, 16384), .is_secret = true),
               [TUM_HELLO_TICKET] = FIELD(
                   "ticket", TEXT,
                   "From an earlier `hello`: gives a guest its name back. One that isn't this cluster's is ignored.",
                   RANGE(0, 256), .is_secret = true)),
    .result = SCHEMA(FIELD("protocol", INTEGER, "The version in use.", REQUIRED),
                     FIELD("server", TEXT, "Its name and version.", REQUIRED),
                     FIELD("role", CHOICE, "The client's.", CHOICES("spectator", "player", "admin"), REQUIRED),
                     FIELD("player", TEXT, "The token's subject, or a name made up for a guest.", REQUIRED),
                     FIELD("client", INTEGER, "The connection's number, as events give it.", REQUIRED),
                     FIELD("heartbeat", BOOL, "True if `ping` accepts `heartbeat`. Absent before version 0.2.0."),
                     FIELD("limits", MAP, "The server's.", .schema = &limits_schema, REQUIRED),
                     FIELD("ticket", TEXT, "Only for a guest in a cluster: to present on its next connection."),
                     FIELD("nodes", LIST, "Only in a cluster: up to 16 live nodes, to try if this one is lost.",
                           OF(MAP, .schema = &address_schema))),
    .hosted = TUM_HOSTED_HELLO,
};

const tum_method tum_ping_method = {
    .name = "ping",
    .about = "Gives the world's tick and the server's time.",
    .role = TUM_ROLE_SPECTATOR,
    .scope = TUM_IN_NO_WORLD,
    .params = SCHEMA([TUM_PING_HEARTBEAT] = FIELD("heartbeat", BOOL, "Turns `heartbeat` notifications on or off.")),
    .result = SCHEMA(FIELD("tick", INTEGER, "The world's finished steps; 0 outside a world.", REQUIRED),
                     FIELD("time", NUMBER, "Seconds since the server started.", REQUIRED),
                     FIELD("step_ms", NUMBER, "The mean time that the world's recent steps took.", REQUIRED)),
    .hosted = TUM_HOSTED_PING,
};

bool tum_read_batched(const msgpack_object *item, const tum_path *path, tum_text *method, const msgpack_object **params,
                      tum_fault *fault) {
    uint32_t size = item->type == MSGPACK_OBJECT_ARRAY ? item->via.array.size : 0;
    if (size < 1 || size > 2 || item->via.array.ptr[0].type != MSGPACK_OBJECT_STR)
        return tum_refuse_value(fault, path, item, "[method, params]");
    *method = tum_text_in(&item->via.array.ptr[0]);
    const msgpack_object *given = size == 2 ? &item->via.array.ptr[1] : NULL;
    bool is_empty =
        !given || given->type == MSGPACK_OBJECT_NIL || (given->type == MSGPACK_OBJECT_ARRAY && !given->via.array.size);
    *params = is_empty ? NULL : given;
    return true;
}

static void plan_batch(tum_call *batch) {
    const msgpack_object *calls = tum_map_find(batch->params, "calls");
    for (uint32_t i = 0; calls && calls->type == MSGPACK_OBJECT_ARRAY && i < calls->via.array.size; i++) {
        tum_call call = *batch;
        call.is_batched = true;
        tum_text name;
        if (!tum_read_batched(&calls->via.array.ptr[i], NULL, &name, &call.params, call.fault)) return;
        call.method = tum_find_method(name, call.sender->role, NULL);
        if (call.method && call.method->prepare && !call.method->unbatched && tum_authorise(&call))
            call.method->prepare(&call);
    }
}

const tum_method tum_batch_method = {
    .name = "batch",
    .about = "Makes several calls on one world. Each succeeds or fails alone. No other client's command runs between "
             "them, and the world steps only if they call `world.step`.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .unbatched = true,
    .params =
        SCHEMA([TUM_BATCH_CALLS] = FIELD("calls", LIST, "Each is `[method, params]`.", OF(LIST, OF(DATA)), REQUIRED)),
    .result = SCHEMA(FIELD("results", LIST, "Each is `[error, result]`.", OF(LIST, OF(DATA)), REQUIRED)),
    .prepare = plan_batch,
    .hosted = TUM_HOSTED_BATCH,
};

const tum_method tum_subscribe_method = {
    .name = "subscribe",
    .about = "Starts snapshots of the client's world, in place of any earlier subscription.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .params = &tum_subscribe_params,
    .hosted = TUM_HOSTED_SUBSCRIBE,
};

const tum_method tum_unsubscribe_method = {
    .name = "unsubscribe",
    .about = "Ends snapshots.",
    .role = TUM_ROLE_SPECTATOR,
    .hosted = TUM_HOSTED_UNSUBSCRIBE,
};

const tum_method tum_ack_method = {
    .name = "ack",
    .about = "Acknowledges snapshots, for a subscription with a `window`.",
    .role = TUM_ROLE_SPECTATOR,
    .params = &tum_ack_params,
    .hosted = TUM_HOSTED_ACK,
};

static const tum_field event_fields[] = {
    FIELD("tick", INTEGER, "The step that it came with; for a client's event, the step that follows it.", REQUIRED),
    FIELD("type", CHOICE, "The last four come only in snapshots, and joins and leaves only to admins.",
          CHOICES("contact_begin", "contact_end", "sensor_enter", "sensor_exit", "joint_break", "out_of_bounds",
                  "client_join", "client_leave", "message", "avatar_spawn"),
          REQUIRED),
    FIELD("a", INTEGER, "A body; the sensor, in a sensor's events."),
    FIELD("b", INTEGER, "The other body."),
    FIELD("joint", INTEGER, "The joint that broke."),
    FIELD("point", VECTOR, "Where a contact began."),
    FIELD("normal", VECTOR, "From `b` to `a`."),
    FIELD("impulse", NUMBER, "The pair's total normal impulse in that tick."),
    FIELD("material", TEXT, "The name of the material where a contact began, if it has one."),
    FIELD("client", INTEGER, "The number of the connection that came or went."),
    FIELD("player", TEXT, "Its player; or the one that sent a message."),
    FIELD("role", TEXT, "Its role; in a message, `admin` if an admin sent it."),
    FIELD("avatar", INTEGER, "Its avatar, if it has one; or the one that an admin has just made for it."),
    FIELD("data", DATA, "A message's."),
};
const tum_schema tum_event_schema = {.name = "Event", TUM_FIELDS(event_fields)};

static const tum_field wheel_outline_fields[] = {
    FIELD("position", VECTOR, "Of its centre at rest, in the body's frame.", REQUIRED),
    FIELD("radius", NUMBER, "The wheel's.", REQUIRED),
    FIELD("width", NUMBER, "The wheel's.", REQUIRED),
    FIELD("travel", NUMBER, "The wheel's.", REQUIRED),
};
static const tum_schema wheel_outline_schema = {.name = "WheelOutline", TUM_FIELDS(wheel_outline_fields)};

static const tum_field joint_outline_fields[] = {
    FIELD("id", INTEGER, "The joint's.", REQUIRED),
    FIELD("type", CHOICE, "The joint's.", CHOICES("ball", "hinge", "slider", "fixed", "distance"), REQUIRED),
    FIELD("b", INTEGER, "The other body, unless that is the world."),
    FIELD("local_anchor_a", VECTOR, "In this body's frame.", REQUIRED),
    FIELD("local_anchor_b", VECTOR, "In the other's, or the world's.", REQUIRED),
    FIELD("local_axis", VECTOR, "In this body's frame, if the type has one."),
};
static const tum_schema joint_outline_schema = {.name = "JointOutline", TUM_FIELDS(joint_outline_fields)};

static const tum_field entry_fields[] = {
    FIELD("id", INTEGER, "The body's.", REQUIRED),
    FIELD("shape", TEXT, "A name for `shape.get`.", REQUIRED),
    FIELD("motion", CHOICE, "The body's.", CHOICES("dynamic", "static", "kinematic", "character"), REQUIRED),
    FIELD("name", TEXT, "The body's."),
    FIELD("owner", TEXT, "The body's."),
    FIELD("data", DATA, "The body's."),
    FIELD("scale", VECTOR, "The body's, unless that is 1. Draw its shape at this scale."),
    FIELD("surface_velocity", VECTOR, "A conveyor's, in the body's frame."),
    FIELD("fluid", BOOL, "True if it is a fluid."),
    FIELD("wheels", LIST, "A vehicle's.", OF(MAP, .schema = &wheel_outline_schema)),
    FIELD("joints", LIST, "Those whose `a` is this body.", OF(MAP, .schema = &joint_outline_schema)),
};
static const tum_schema entry_schema = {.name = "Entry", TUM_FIELDS(entry_fields)};

static const tum_field prediction_fields[] = {
    FIELD("state", BYTES, "A partial state, as a delta from the one before.", REQUIRED),
    FIELD("applied", INTEGER, "The `seq` up to which commands have been applied to that state, or refused.", REQUIRED),
    FIELD("capped", BOOL, "The client's inputs are held to a player's caps."),
    FIELD("paused", BOOL, "The world is paused."),
    FIELD("early", INTEGER,
          "The fewest ticks that an input with `seq` and `predicted_tick` had to spare, since the last state. Negative "
          "is late."),
    FIELD("early_seq", INTEGER, "The `seq` of that command."),
};
static const tum_schema prediction_schema = {.name = "PredictionState", TUM_FIELDS(prediction_fields)};

#define FAULT_FIELDS                                                                                                   \
    FIELD("code", TEXT, "One of the error codes.", REQUIRED), FIELD("message", TEXT, "The cause.", REQUIRED)

const tum_method tum_notifications[] = {
    {.name = "snapshot",
     .about = "A change from the snapshot before. Empty keys may be left out.",
     .params = SCHEMA(
         FIELD("number", INTEGER, "Counts the connection's snapshots from 1.", REQUIRED),
         FIELD("tick", INTEGER, "Finished steps.", REQUIRED),
         FIELD("seq", INTEGER,
               "The highest `seq` up to which every command has either acted in a step or been refused.", REQUIRED),
         FIELD("reset", BOOL, "Forget all that came before."),
         FIELD("more", BOOL, "Bodies have yet to enter, since the view is being sent in pieces."),
         FIELD("enter", LIST, "Bodies new to this client, or whose entry changed.", OF(MAP, .schema = &entry_schema)),
         FIELD("leave", LIST, "Bodies that left the area.", OF(INTEGER)),
         FIELD("removed", LIST, "Bodies that no longer exist.", OF(INTEGER)),
         FIELD("teleported", LIST,
               "Bodies that `body.set` moved or rotated, and the jointed partners that moved with them.", OF(INTEGER)),
         FIELD("ids", LIST, "The bodies of the next four columns.", OF(INTEGER)),
         FIELD("position", LIST, "3 for each.", OF(NUMBER)), FIELD("rotation", LIST, "4 for each.", OF(NUMBER)),
         FIELD("velocity", LIST, "3 for each.", OF(NUMBER)), FIELD("angular_velocity", LIST, "3 for each.", OF(NUMBER)),
         FIELD("packed", BYTES, "Poses, in the packed format."),
         FIELD("wheels", LIST, "For each vehicle that changed: its id, then 3 for each wheel.", OF(LIST, OF(INTEGER))),
         FIELD("spinning", LIST, "For each body that spins fast: its id, then the rotation vector of one tick.",
               OF(LIST, OF(NUMBER))),
         FIELD("prediction", MAP, "For a subscription with `predict`.", .schema = &prediction_schema),
         FIELD("data", DATA, "The match state, with `reset` and when it has changed. Nil if it was cleared."),
         FIELD("events", LIST, "Since the snapshot before.", OF(MAP, .schema = &tum_event_schema)))},
    {.name = "error",
     .about =
         "A notification was refused; or, just before a close, a message was malformed or the client was too slow.",
     .params = SCHEMA(FAULT_FIELDS, FIELD("method", TEXT, "Of the refused notification."),
                      FIELD("seq", INTEGER, "Of the refused notification."),
                      FIELD("world", TEXT, "For `moved`: the world's name."),
                      FIELD("address", TEXT, "For `moved`: where it is."),
                      FIELD("http", TEXT, "For `moved`: the URL of that node, if it has one."))},
    {.name = "left",
     .about = "The client's world was destroyed. It stays connected.",
     .params = SCHEMA(FIELD("world", TEXT, "Its name.", REQUIRED))},
    {.name = "moved",
     .about = "The client's world now runs on another node. The connection is closed a second later.",
     .params = SCHEMA(FIELD("world", TEXT, "Its name.", REQUIRED), ADDRESS_FIELDS)},
    {.name = "suspended",
     .about = "To a subscriber: this node has stopped its world, which may now run on another. It stays connected.",
     .params = SCHEMA(FIELD("world", TEXT, "Its name.", REQUIRED))},
    {.name = "heartbeat",
     .about = "The server is still busy with the client's commands. Only for a client that has asked, with `ping`.",
     .params = SCHEMA(FIELD("bytes", INTEGER, "The size of the large messages that follow at once, or 0.", REQUIRED))},
    {.name = "closing",
     .about = "With `forbidden`, the client was kicked. Otherwise the server is shutting down; or, in a cluster, can't "
              "tell whether a change was stored.",
     .params = SCHEMA(FAULT_FIELDS)},
    {0},
};
