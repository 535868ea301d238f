// A command that is kept: until it can be sent, or on a cluster until the node is known to have taken it.
#pragma once
#include <tumble/client.h>

#include "protocol/writer.h"

typedef struct tum_command {
    struct tum_command *next;
    const char *method;
    const uint8_t *params; // a MessagePack map
    size_t params_size;
    tum_client_reply *reply; // NULL if nobody wants the result
    void *user;
    uint64_t seq; // 0 for a request

    uint64_t id;            // of a request that has been sent; for a notification, that of the request before it
    bool is_refused;        // a notification that got an `error`
    bool goes_again;        // it was refused only because its world is elsewhere
    uint32_t redirects;     // how often that was with `moved`
    double first_refused_s; // when that first happened, or 0
} tum_command;

// First in, first out. Zero it to start.
typedef struct {
    tum_command *first, *last;
    size_t count, bytes;
} tum_command_queue;

static inline bool tum_command_is(const tum_command *command, const char *method) {
    return !strcmp(command->method, method);
}

// A copy with its own method and params, to give to free().
tum_command *tum_command_copy(const tum_command *command);
void tum_commands_push(tum_command_queue *queue, tum_command *command);
// NULL if the queue is empty.
tum_command *tum_commands_pop(tum_command_queue *queue);
// Moves all of `front` to before all of `queue`.
void tum_commands_prepend(tum_command_queue *queue, tum_command_queue *front);
// Empties the queue, and gives the error to each request's reply.
void tum_commands_fail(tum_command_queue *queue, const tum_client_error *error);
