// The methods of a cluster's nodes, which the host carries out.
#include "server/commands/methods.h"

#define ADDRESS_SIZE RANGE(1, 280)
#define NODE_FIELD FIELD("node", TEXT, "The node's address, as `node.list` gives it.", ADDRESS_SIZE, REQUIRED)

static const tum_field node_fields[] = {
    FIELD("address", TEXT, "Its name, and the HOST:PORT at which clients reach it.", REQUIRED),
    FIELD("http", TEXT, "The URL of its viewer and WebSocket, if it has them."),
    FIELD("worlds", INTEGER, "How many it runs, or is about to.", REQUIRED),
    FIELD("load", NUMBER, "The time that its worlds' ticks need, as a part of its threads' time.", REQUIRED),
    FIELD("memory", NUMBER, "The part of its limit that is in use.", REQUIRED),
    FIELD("draining", BOOL, "It is given no worlds.", REQUIRED),
    FIELD("version", TEXT, "Of its program.", REQUIRED),
};
static const tum_schema node_schema = {.name = "NodeSummary", TUM_FIELDS(node_fields)};

const tum_method tum_node_list_method = {
    .name = "node.list",
    .about = "Lists a cluster's live nodes, by address.",
    .role = TUM_ROLE_ADMIN,
    .scope = TUM_IN_NO_WORLD,
    .unbatched = true,
    .result = SCHEMA(FIELD("nodes", LIST, "One for each.", OF(MAP, .schema = &node_schema), REQUIRED)),
    .hosted = TUM_HOSTED_LIST_NODES,
};

const tum_method tum_node_drain_method = {
    .name = "node.drain",
    .about = "Moves a node's worlds to the others, and gives it no more. Answers when no more can be moved.",
    .role = TUM_ROLE_ADMIN,
    .scope = TUM_IN_NO_WORLD,
    .unbatched = true,
    .params =
        SCHEMA([TUM_DRAIN_NODE] = NODE_FIELD, [TUM_DRAIN_UNDO] = FIELD("undo", BOOL, "Lets the node take worlds again.",
                                                                       .fallback = "false")),
    .result = SCHEMA(FIELD("worlds", INTEGER, "How many it still has.", REQUIRED)),
    .hosted = TUM_HOSTED_DRAIN,
};

const tum_method tum_world_move_method = {
    .name = "world.move",
    .about = "Moves a world to another node of the cluster. Answers when it runs there.",
    .role = TUM_ROLE_ADMIN,
    .scope = TUM_IN_NO_WORLD,
    .unbatched = true,
    .params = SCHEMA([TUM_WORLD_NAME] = FIELD("name", TEXT, "The world's.", NAME_SIZE, REQUIRED), [TUM_MOVE_NODE] =
                                                                                                      NODE_FIELD),
    .hosted = TUM_HOSTED_MOVE,
};
