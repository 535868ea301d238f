// A world, its commands and replicator, and players that predict, in simulated time. Links delay messages by a seeded
// random amount and keep their order, as TCP does.
#pragma once
#include "clients/c/clock.h"
#include "clients/predictor/predictor.h"
#include "server/commands/input_buffer.h"
#include "server/replication/replication.h"
#include "tests/testing.h"

enum { TICK_RATE = 60, MAX_PLAYERS = 2, MAX_TICKS = 4096, WATCHED_BODIES = 16 };

typedef struct {
    double due_s;
    char method[TUM_MAX_NAME_BYTES + 1]; // of a command; or, for a reply, the shape's name
    bool is_shape;
    tum_writer bytes;
} packet;

typedef struct {
    TUM_ARRAY(packet) packets;
    uint32_t next;
} one_way;

typedef struct match match;

typedef struct {
    match *game;
    tum_sender sender;
    tum_subscriber subscriber;
    tum_input_buffer buffer;
    tum_writer inbox;
    double round_trip_s, jitter_s; // each way takes half of the first, and up to the second more
    one_way up, down;

    tum_predictor *predictor;
    tum_tick_clock clock;
    uint64_t seq;
    double newest_tick;       // of its snapshots
    double tick, render_tick; // of its last frame: for predicted bodies, and for the others
    uint32_t snapshots, states, late_inputs, shapes_fetched;
    uint64_t state_bytes;
} player;

struct match {
    tum_instance_config config;
    tum_instance *instance;
    tum_replicator *replicator;
    player players[MAX_PLAYERS];
    uint32_t player_count;
    uint64_t seed;
    double now_s;
    uint64_t periods;                     // of the server's timer, paused or not
    dv3 truth[MAX_TICKS][WATCHED_BODIES]; // by tick and id: the server's positions
};

match *match_create(void);
void match_destroy(match *game);
// An admin's command, which must succeed. Params are in the C client's templates.
__attribute__((format(printf, 3, 4))) void command(match *game, const char *method, const char *params, ...);

// It subscribes with these params.
player *join(match *game, const char *name, double round_trip_s, double jitter_s, const char *subscription);
// As a client's `send` does.
__attribute__((format(printf, 3, 4))) void send_input(player *user, const char *method, const char *params, ...);

// Lets this much time pass, for the server and the links.
void pass_time(match *game, double seconds);
// Advances its prediction.
void draw_frame(player *user);
// Where it draws a body that has been at rest until it was predicted.
dv3 drawn_position(player *user, tum_id id);
// Where the server had the body at a fractional tick.
dv3 true_position(const match *game, tum_id id, double tick);
