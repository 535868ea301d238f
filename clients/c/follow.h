// Keeps a client with its world on a cluster: follows `moved`, waits out `unavailable`, and gets back through another
// node when its own is lost. docs/following.md has the rules.
#pragma once
#include "clients/c/command.h"
#include "clients/c/nodes.h"

typedef enum {
    TUM_FOLLOW_JOINING, // connecting, saying hello and joining
    TUM_FOLLOW_SETTLED, // on its world's node
    TUM_FOLLOW_LEAVING, // waiting to learn what became of each command that the old node was sent
    TUM_FOLLOW_WAITING, // with no connection, until the next attempt
} tum_follow_state;

typedef struct {
    tum_follow_state state;
    tum_command_queue refused;    // those to send again
    tum_command_queue unsendable; // those that the client itself refuses, at the next poll
    tum_client_error unsendable_error;
    tum_command *join; // the user's world.join, while the client makes its way to that world
    bool awaits_join;  // a world.join is in flight, and later commands wait to see where it leads
    bool is_behind;    // unread input may say that the node is gone, so commands wait for a poll
    bool has_settled;  // it has been on its world's node before

    tum_address redirect;   // where the world is said to be; empty if that isn't known
    tum_client_error cause; // of leaving the last node
    uint32_t redirects;     // in a row
    uint32_t attempts;      // since it was last settled for a while
    uint32_t timeouts;      // of those attempts
    double state_since_s, away_since_s, next_attempt_s;
    unsigned short random[3]; // for erand48

    // One descriptor stands for the socket of the moment, the timer, and the connections to other worlds.
    int epoll;
    int timer; // -1 unless it is waiting
    uint32_t watched_attempt, watched_events;
    tum_client *others; // a list of clients, one for each other world that an admin has named; the last used first
    double others_polled_s;
} tum_follow;

// Starts following, unless it has started. Returns false if this client can't.
bool tum_follow_start(tum_client *client);
// Gives the error to every command that it still has, and ends the connections to other worlds.
void tum_follow_stop(tum_client *client, const tum_client_error *error);

// Whether the error says that the world is on another node, or for now on none.
bool tum_is_elsewhere(const tum_data *fault);
// Leaves this node for the one that a `moved` names, or else for any.
void tum_follow_leave(tum_client *client, const tum_data *fault);
// The connection could not be made, or has ended. Not from a handler.
void tum_follow_connection_failed(tum_client *client, const tum_client_error *error);
// The handshake has ended: in the world, or with a refusal.
void tum_follow_joined(tum_client *client, uint32_t old_avatar);
void tum_follow_join_refused(tum_client *client, const tum_client_error *error, bool is_hello);

// These three serve a lone server too, where they only keep the session up to date.
// Sends the command, or hands it to another world's connection, and takes it over.
void tum_follow_send(tum_client *client, tum_command *command);
// These two return true if the command will be sent again, so that its refusal is not to be reported.
bool tum_follow_take_response(tum_client *client, uint64_t id, const tum_data *fault, const tum_data *result);
bool tum_follow_take_refusal(tum_client *client, uint64_t seq, const tum_data *fault);

// Refuses the command at the next poll, since a handler may not run inside a send.
void tum_follow_refuse_later(tum_client *client, tum_command *command, const tum_client_error *error);
// Makes whatever change of connection is due. Not from a handler.
void tum_follow_advance(tum_client *client);
// Brings the epoll set up to date with the socket.
void tum_follow_watch_socket(tum_client *client);

// ---- other_worlds.c ----

// Passes on a command that names another world, which may be on another node. Returns false for any other command.
bool tum_other_worlds_take(tum_client *client, tum_command *command);
void tum_other_worlds_poll(tum_client *client);
// With `waits`, as tum_client_close does.
void tum_other_worlds_close(tum_client *client, bool waits);
