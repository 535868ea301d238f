// A scripted server on loopback, in the test's own thread.
#pragma once
#include "clients/c/internal.h"
#include "tests/testing.h"

typedef struct {
    int listener, socket;
    char address[32];
    tum_client *client;
    tum_writer received;
} fake_server;

// Opens a client and accepts it. `options` needs no address.
void fake_accept(fake_server *server, tum_client_options options);
// Also answers its hello.
void fake_greet(fake_server *server, tum_client_options options);
// Closes the client too.
void fake_finish(fake_server *server);

// Each sends, then polls the client until it has read it all or is lost.
void fake_write(fake_server *server, const void *bytes, size_t size);
void fake_respond(fake_server *server, uint64_t id, const char *result, ...) __attribute__((format(printf, 3, 4)));
void fake_refuse(fake_server *server, uint64_t id, tum_code code, const char *message);
void fake_notify(fake_server *server, const char *method, const char *params, ...)
    __attribute__((format(printf, 3, 4)));

// The client's next message, as msgpack-c prints it; lasts until the next call.
const char *fake_read(fake_server *server);
// Whether the client has sent nothing more.
bool fake_is_quiet(fake_server *server);

// As msgpack-c prints it; lasts until the next call.
const char *printed(const uint8_t *bytes, size_t size, size_t *used);
