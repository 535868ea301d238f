// A world, its replicator, and clients that read their snapshots strictly, with no sockets between them.
#pragma once
#include "protocol/packed.h"
#include "server/replication/replication.h"
#include "tests/testing.h"

// What a client believes of one body.
typedef struct {
    bool known, exact; // `exact`: its last update was in the columns
    tum_body_state state;
    char name[32], owner[32];
    uint32_t enters, leaves, removals, teleports, updates;
    uint64_t updated_tick, longest_wait_ticks;
} mirrored_body;

typedef struct {
    char type[16];
    tum_id a, b;
    uint64_t tick;
} received_event;

typedef struct {
    tum_subscriber subscriber;
    tum_writer inbox;
    bool blocked, too_slow;
    bool keeps_pairs; // through a `reset`, as a client that uses `events_since` does
    bool more;        // of its last snapshot

    tum_packed_decoder decoder;
    TUM_ARRAY(mirrored_body) bodies; // by id
    TUM_ARRAY(received_event) events, open;
    uint64_t number, tick, seq, resets, bytes, last_bytes, spliced_bytes;
} client;

typedef struct {
    tum_world *world;
    tum_replicator *replicator;
    tum_replication_settings settings;
    tum_replication_memory memory;
    tum_pool *pool;
    tum_shape *ball, *slab; // of radius 0.5; 200 by 2 by 200
    TUM_ARRAY(client *) clients;
    uint64_t now_ns, wake_ns;
} rig;

// Zero means absent.
typedef struct {
    double rate, radius, budget;
    bool packed;
    dv3 center;
    tum_id follow, precise[2];
    uint32_t window;
} subscribe_options;

// With no gravity.
rig *rig_create(uint32_t workers);
void rig_destroy(rig *test);
void rig_configure(rig *test);
void rig_reset(rig *test);
// Steps and publishes as a host does. Clients read at once.
void rig_run(rig *test, uint32_t ticks);
void rig_publish(rig *test);

// A fixture: `rig *test = *state`.
int rig_setup(void **state);
int rig_teardown(void **state);
#define rig_test(function) cmocka_unit_test_setup_teardown(function, rig_setup, rig_teardown)

// A ball that collides with nothing.
tum_body_def ghost(const rig *test, dv3 position, v3 velocity);
tum_id add_body(rig *test, tum_body_def def);
tum_body_def describe(const rig *test, tum_id id);
void update_body(rig *test, tum_id id, tum_body_def def);
void teleport(rig *test, tum_id id, dv3 position);
void set_velocity(rig *test, tum_id id, v3 velocity);
void remove_body(rig *test, tum_id id);

#define FOR_EACH_CLIENT(user, test)                                                                                    \
    for (client **at_ = (test)->clients.items, *user;                                                                  \
         at_ < (test)->clients.items + (test)->clients.count && (user = *at_); at_++)

// `player` may be NULL.
client *add_client(rig *test, const char *player);
tum_code try_subscribe(rig *test, client *user, subscribe_options asked);
client *subscribe(rig *test, subscribe_options asked);
tum_code acknowledge(client *user, uint64_t number);

// Reads what is in its inbox, and fails the test on any breach of the protocol.
void client_read(client *user);
mirrored_body *mirror_of(client *user, tum_id id);
uint32_t count_known(const client *user);
uint32_t count_events(const client *user, const char *type);
// That the client holds the body's true state, as nearly as its format allows.
void check_body(const rig *test, client *user, tum_id id);
// The same for every body, and that it holds no other.
void check_whole_world(const rig *test, client *user);
