#include "server/net/tcp.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>

enum {
    READ_BYTES = 32 << 10, // a client whose commands wait holds two reads, which must fit in 256 KiB with its replies
    KERNEL_UNSENT_BYTES = 32 << 10,
    KEEPALIVE_PROBES = 3,
};

typedef struct {
    uv_tcp_t handle;
    uv_write_t write;
    tum_connection *connection;
} tcp_link;

static void set_option(int socket, int level, int option, uint32_t value) {
    setsockopt(socket, level, option, &(int){(int)value}, sizeof(int));
}

void tum_tune_socket(int socket, const tum_limits *limits) {
    uint32_t idle_seconds = limits->dead_peer_seconds / 2;
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, KERNEL_UNSENT_BYTES);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, u32_min(idle_seconds, INT16_MAX));
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, u32_max(idle_seconds / KEEPALIVE_PROBES, 1));
    set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 1000 * limits->dead_peer_seconds);
}

static void on_closed(uv_handle_t *handle) {
    tcp_link *link = (tcp_link *)handle;
    if (link->connection) tum_connection_closed(link->connection);
    free(link);
}

static void close_link(void *link) {
    if (!uv_is_closing(link)) uv_close(link, on_closed);
}

static void on_written(uv_write_t *request, int status) {
    tcp_link *link = (tcp_link *)request->handle;
    (status < 0 ? tum_connection_failed : tum_connection_sent)(link->connection);
}

static bool send_bytes(void *context, const uint8_t *data, size_t size) {
    tcp_link *link = context;
    uv_buf_t buffer = {.base = (char *)data, .len = size};
    int taken = uv_try_write(context, &buffer, 1);
    if (taken > 0) buffer = (uv_buf_t){.base = buffer.base + taken, .len = size - (size_t)taken};
    if (!buffer.len) return true;
    if (uv_write(&link->write, context, &buffer, 1, on_written) < 0) close_link(link);
    return false;
}

// One buffer serves every connection, since each read is dealt with before the next.
static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)handle, (void)suggested;
    static char bytes[READ_BYTES];
    *buffer = uv_buf_init(bytes, sizeof bytes);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    tum_connection *connection = ((tcp_link *)stream)->connection;
    if (size >= 0)
        tum_connection_received(connection, (const uint8_t *)buffer->base, (size_t)size);
    else if (size == UV_EOF)
        tum_connection_ended(connection, NULL);
    else
        tum_connection_failed(connection);
}

static void set_reading(void *link, bool on) {
    if (!on)
        uv_read_stop(link);
    else if (uv_read_start(link, lend_buffer, on_read) < 0)
        close_link(link);
}

static void finish(void *link) {
    uv_os_fd_t socket;
    if (uv_fileno(link, &socket) == 0) shutdown(socket, SHUT_WR);
}

static bool has_hung_up(void *link) {
    struct pollfd socket = {.events = POLLRDHUP};
    return uv_fileno(link, &socket.fd) == 0 && poll(&socket, 1, 0) > 0;
}

static void on_connection(uv_stream_t *stream, int status) {
    static const tum_transport transport = {.send = send_bytes,
                                            .set_reading = set_reading,
                                            .finish = finish,
                                            .close = close_link,
                                            .has_hung_up = has_hung_up};
    if (status < 0) return;
    tum_tcp_listener *listener = (tum_tcp_listener *)stream;
    tum_network *network = listener->network;
    tcp_link *link = tum_alloc(1, sizeof *link);
    uv_tcp_init(network->loop, &link->handle);
    uv_os_fd_t socket;
    if (uv_accept(stream, (uv_stream_t *)link) < 0 || uv_fileno((uv_handle_t *)link, &socket) < 0) {
        close_link(link);
        return;
    }
    tum_tune_socket(socket, &network->host->options.limits);
    if (!listener->adopt) {
        link->connection = tum_connection_open(network, &transport, link, socket);
        return;
    }
    int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0); // libuv never gives a socket up
    close_link(link);
    if (copy >= 0) listener->adopt(listener, copy);
}

bool tum_tcp_listen(tum_tcp_listener *listener, tum_network *network, struct sockaddr_storage *address,
                    tum_fault *fault) {
    listener->network = network;
    uv_tcp_init(network->loop, &listener->handle);
    int status = uv_tcp_bind(&listener->handle, (struct sockaddr *)address, 0);
    if (status == 0) status = uv_listen((uv_stream_t *)&listener->handle, SOMAXCONN, on_connection);
    if (status == 0)
        status = uv_tcp_getsockname(&listener->handle, (struct sockaddr *)address, &(int){sizeof *address});
    return status == 0 || tum_refuse(fault, TUM_CODE_UNAVAILABLE, "can't listen on %s: %s",
                                     tum_format_address(address).text, uv_strerror(status));
}

void tum_tcp_close(tum_tcp_listener *listener) { uv_close((uv_handle_t *)&listener->handle, NULL); }
