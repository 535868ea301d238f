// The limits that an operator can set. One table gives the flags, the reply to `hello` and the reference.
#pragma once
#include <stdint.h>

// X(name, default, least, most, meaning). The flag is the name with dashes.
#define TUM_LIMITS(X)                                                                                                  \
    X(max_connections, 10000, 1, 1000000, "Connections at once, over all transports.")                                 \
    X(max_address_connections, 1024, 1, 1000000,                                                                       \
      "Connections at once from one IPv4 address or IPv6 /64, unless it is exempt.")                                   \
    X(max_player_connections, 256, 1, 1000000, "Connections at once by player and spectator tokens of one `sub`.")     \
    X(max_memory_mib, 0, 0, 16777216,                                                                                  \
      "A cap on resident memory, below what the cgroup, the process's limits and the machine allow. 0 sets none.")     \
    X(max_worlds, 1024, 1, 1000000, "Worlds at once.")                                                                 \
    X(max_copies, 65536, 1, 10000000, "Copies of worlds in all ensembles at once.")                                    \
    X(max_bodies, 2000000, 1, 100000000, "Bodies in a world.")                                                         \
    X(max_joints, 1000000, 1, 100000000, "Joints in a world.")                                                         \
    X(max_shapes, 100000, 1, 100000000, "Named shapes in a world.")                                                    \
    X(max_forces, 4000000, 1, 100000000, "Scheduled and lasting forces, impulses, moves and joint drives in a world.") \
    X(max_player_forces, 1024, 1, 100000000, "The same, from one player's connection.")                                \
    X(max_commands, 1024, 1, 1000000,                                                                                  \
      "Commands a tick from a player or spectator. More wait their turn; a longer batch is refused.")                  \
    X(max_query_work, 200000, 1, 1000000000,                                                                           \
      "Work of the reads and queries in one message from a player or spectator. Reading a body is 1.")                 \
    X(max_batch_reply_kib, 1024, 1, 1048576,                                                                           \
      "Once a batch's results are this large, its remaining reads are refused. An admin gets 16 times this.")          \
    X(max_batch_read_ms, 10, 1, 60000,                                                                                 \
      "Once the reads in a player's or spectator's batch have used this much CPU time, the rest are refused.")         \
    X(max_cooking_ms, 100, 1, 60000,                                                                                   \
      "Once the inline shapes in a player's or spectator's message have used this much CPU time, no more are cooked.") \
    X(max_unsent_mib, 256, 1, 1048576,                                                                                 \
      "Once this much waits to be sent to all clients, large reads by players and spectators are refused. "            \
      "Large snapshots wait from a third of it.")                                                                      \
    X(max_step_events, 1000000, 1, 10000000, "A `world.step` stops early once it has more events than this.")          \
    X(first_message_seconds, 30, 1, 86400, "Time in which a guest must send its first message.")                       \
    X(hello_seconds, 10, 1, 86400, "Time in which a client must send a valid `hello`, if guests have no role.")        \
    X(dead_peer_seconds, 60, 2, 86400,                                                                                 \
      "Time after which a peer that accepts no data, or answers no keep-alive probe, is closed.")                      \
    X(avatar_seconds, 10, 0, 86400, "Time for which an avatar outlives its player's last connection.")

typedef struct {
#define TUM_LIMIT_MEMBER(name, fallback, least, most, meaning) uint32_t name;
    TUM_LIMITS(TUM_LIMIT_MEMBER)
#undef TUM_LIMIT_MEMBER
} tum_limits;

static inline tum_limits tum_default_limits(void) {
#define TUM_LIMIT_DEFAULT(name, fallback, least, most, meaning) .name = (fallback),
    return (tum_limits){TUM_LIMITS(TUM_LIMIT_DEFAULT)};
#undef TUM_LIMIT_DEFAULT
}
