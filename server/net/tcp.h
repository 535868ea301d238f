// Listening for TCP connections.
#pragma once
#include "server/net/address.h"
#include "server/net/connection.h"

typedef struct tum_tcp_listener {
    uv_tcp_t handle;
    tum_network *network;
    // Takes each new socket, which is tuned for no delay, little stale data in the kernel, and dead peers noticed.
    void (*on_accept)(struct tum_tcp_listener *listener, int socket);
} tum_tcp_listener;

// Afterwards `address` has the port that was chosen. Close the listener whatever this returns.
bool tum_tcp_listen(tum_tcp_listener *listener, tum_network *network, struct sockaddr_storage *address,
                    tum_fault *fault);
void tum_tcp_close(tum_tcp_listener *listener);

// A tum_socket_describer.
bool tum_tcp_describe(int socket, tum_client_summary *client);
