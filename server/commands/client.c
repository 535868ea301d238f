// The methods that concern other clients, which the host carries out.
#include "server/commands/methods.h"

const tum_method tum_message_send_method = {
    .name = "message.send",
    .about = "Sends a `message` event: from a player to the world's admins, or from an admin to the world's clients. "
             "A player may send 60 a second.",
    .role = TUM_ROLE_PLAYER,
    .params = SCHEMA([TUM_MESSAGE_DATA] =
                         FIELD("data", DATA, "As MessagePack, up to 1 KiB from a player and 64 KiB from an admin.",
                               .high = TUM_MAX_ADMIN_DATA_BYTES, REQUIRED),
                     [TUM_MESSAGE_TO] =
                         FIELD("to", TEXT, "For an admin: the player. By default, every other client.", NAME_SIZE)),
    .result = SCHEMA(FIELD("recipients", INTEGER, "The subscribed connections that it was queued for.", REQUIRED)),
    .hosted = TUM_HOSTED_MESSAGE,
};

static const tum_field client_fields[] = {
    FIELD("client", INTEGER, "The connection's number.", REQUIRED),
    FIELD("player", TEXT, "Its token's subject, or a guest's name.", REQUIRED),
    FIELD("role", CHOICE, "It is `none` before a `hello`, if guests have no role.",
          CHOICES("none", "spectator", "player", "admin"), REQUIRED),
    FIELD("world", TEXT, "The one that it is in, or nil."),
    FIELD("address", TEXT, "The HOST:PORT of its socket's other end.", REQUIRED),
    FIELD("round_trip_ms", NUMBER, "To that address, as TCP has measured it.", REQUIRED),
    FIELD("node", TEXT, "In a cluster: the address of the node that it is connected to."),
};
static const tum_schema client_schema = {.name = "ClientSummary", TUM_FIELDS(client_fields)};

const tum_method tum_client_list_method = {
    .name = "client.list",
    .about = "Lists the connections to the server, or to every node of a cluster. With `world`, or a token for one "
             "world, only that world's.",
    .role = TUM_ROLE_ADMIN,
    .scope = TUM_IN_NO_WORLD,
    .unbatched = true,
    .result = SCHEMA(FIELD("clients", LIST, "In order of their numbers.", OF(MAP, .schema = &client_schema), REQUIRED)),
    .hosted = TUM_HOSTED_LIST_CLIENTS,
};

const tum_method tum_client_kick_method = {
    .name = "client.kick",
    .about = "Sends `closing` to a connection or to all of a player's, and closes them. With `world`, or a token for "
             "one world, it kicks and bans only from that world.",
    .role = TUM_ROLE_ADMIN,
    .scope = TUM_IN_NO_WORLD,
    .unbatched = true,
    .params =
        SCHEMA([TUM_KICK_PLAYER] = FIELD("player", TEXT, "Its name. Give this or `client`.", NAME_SIZE),
               [TUM_KICK_CLIENT] = FIELD("client", INTEGER, "One connection's number.", RANGE(1, TUM_MAX_INTEGER)),
               [TUM_KICK_REASON] =
                   FIELD("reason", TEXT, "The `message` of its `closing`.", RANGE(0, TUM_MAX_REASON_BYTES)),
               [TUM_KICK_SECONDS] =
                   FIELD("seconds", NUMBER, "Bans the player for this long, in place of any earlier ban. 0 lifts one.",
                         RANGE(0, 1e10))),
    .result = SCHEMA(FIELD("kicked", INTEGER, "How many connections.", REQUIRED)),
    .hosted = TUM_HOSTED_KICK,
};
