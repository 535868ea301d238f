#include "server/net/tcp.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>

enum { KERNEL_UNSENT_BYTES = 32 << 10, KEEPALIVE_PROBES = 3 };

static void set_option(int socket, int level, int option, uint32_t value) {
    setsockopt(socket, level, option, &(int){(int)value}, sizeof(int));
}

static void tune_socket(int socket, const tum_limits *limits) {
    uint32_t idle_seconds = limits->dead_peer_seconds / 2;
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, KERNEL_UNSENT_BYTES);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, u32_min(idle_seconds, INT16_MAX));
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, u32_max(idle_seconds / KEEPALIVE_PROBES, 1));
    set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 1000 * limits->dead_peer_seconds);
}

static void free_handle(uv_handle_t *handle) { free(handle); }

// libuv can't give up a socket that it has accepted, so a duplicate is handed on.
static void on_connection(uv_stream_t *stream, int status) {
    if (status < 0) return;
    tum_tcp_listener *listener = (tum_tcp_listener *)stream;
    uv_tcp_t *accepted = tum_alloc(1, sizeof *accepted);
    uv_tcp_init(stream->loop, accepted);

    uv_os_fd_t socket;
    bool is_accepted =
        uv_accept(stream, (uv_stream_t *)accepted) == 0 && uv_fileno((uv_handle_t *)accepted, &socket) == 0;
    int copy = is_accepted ? fcntl(socket, F_DUPFD_CLOEXEC, 0) : -1;
    uv_close((uv_handle_t *)accepted, free_handle);
    if (copy < 0) return;

    tune_socket(copy, &listener->network->host->options.limits);
    listener->on_accept(listener, copy);
}

bool tum_tcp_listen(tum_tcp_listener *listener, tum_network *network, struct sockaddr_storage *address,
                    tum_fault *fault) {
    listener->network = network;
    uv_tcp_init(network->main_loop, &listener->handle);

    int status = uv_tcp_bind(&listener->handle, (struct sockaddr *)address, 0);
    if (status == 0) status = uv_listen((uv_stream_t *)&listener->handle, SOMAXCONN, on_connection);
    if (status == 0)
        status = uv_tcp_getsockname(&listener->handle, (struct sockaddr *)address, &(int){sizeof *address});
    return status == 0 || tum_refuse(fault, TUM_CODE_UNAVAILABLE, "can't listen on %s: %s",
                                     tum_format_address(address).text, uv_strerror(status));
}

void tum_tcp_close(tum_tcp_listener *listener) { uv_close((uv_handle_t *)&listener->handle, NULL); }

bool tum_tcp_describe(int socket, tum_client_summary *client) {
    struct sockaddr_storage peer = {0};
    struct tcp_info info = {0};
    if (getpeername(socket, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0) return false;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    snprintf(client->address, sizeof client->address, "%s", tum_format_address(&peer).text);
    client->round_trip_ms = info.tcpi_rtt / 1000.0; // from microseconds
    return true;
}
