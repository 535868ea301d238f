#include "clients/c/channel.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "clients/c/support.h"

enum { READ_SIZE = 64 << 10 };

static bool is_tls(const char *address) { return address && !strncmp(address, "tls://", 6); }

bool tum_channel_load_trust(const char *address, const char *ca_file, SSL_CTX **trust, tum_client_error *error) {
    *trust = NULL;
    if (is_tls(address)) {
        *trust = tum_tls_trust(ca_file, error);
        return *trust != NULL;
    }

    // A user who names a CA file expects encryption, so don't let a token go out in the clear.
    return !ca_file || tum_client_fail(error, "bad_request", "a CA file needs an address that starts with tls://");
}

bool tum_split_address(const char *address, tum_endpoint *out, tum_client_error *error) {
    out->is_tls = is_tls(address);
    const char *host = is_tls(address) || !strncmp(address, "tcp://", 6) ? address + 6 : address;
    const char *colon = strrchr(host, ':');
    size_t size = colon ? (size_t)(colon - host) : 0;
    bool bracketed = size > 2 && host[0] == '[' && host[size - 1] == ']';
    if (bracketed) {
        host++;
        size -= 2;
    }

    out->port = colon ? colon + 1 : "";
    bool all_digits = out->port[strspn(out->port, "0123456789")] == 0;
    long port = all_digits ? strtol(out->port, NULL, 10) : 0;
    if (!size || size >= sizeof out->host || port < 1 || port > 65535 || (!bracketed && memchr(host, ':', size)))
        return tum_client_fail(error, "bad_request",
                               "the address is %s; want HOST:PORT, [IPV6]:PORT or tls://HOST:PORT, with a port from 1 "
                               "to 65535",
                               tum_quote(tum_text_of(address)).text);
    snprintf(out->host, sizeof out->host, "%.*s", (int)size, host);
    return true;
}

static void set_option(int socket, int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
}

static void close_socket(tum_channel *channel) {
    if (channel->socket >= 0) close(channel->socket);
    channel->socket = -1;
}

// `cause` is the errno of the last attempt, which is reported if no address is left.
static bool try_next_address(tum_channel *channel, int cause, tum_client_error *error) {
    while (channel->untried) {
        const struct addrinfo *to = channel->untried;
        channel->untried = to->ai_next;
        close_socket(channel);
        channel->attempts++;
        channel->socket = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (channel->socket >= 0 && (!connect(channel->socket, to->ai_addr, to->ai_addrlen) || errno == EINPROGRESS)) {
            set_option(channel->socket, IPPROTO_TCP, TCP_NODELAY, 1);
            // A call may wait without limit, so a host that has vanished must be noticed: this takes 30 s.
            set_option(channel->socket, SOL_SOCKET, SO_KEEPALIVE, 1);
            set_option(channel->socket, IPPROTO_TCP, TCP_KEEPIDLE, 15);
            set_option(channel->socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
            set_option(channel->socket, IPPROTO_TCP, TCP_KEEPCNT, 3);
            channel->connecting = true;
            return true;
        }
        cause = errno;
    }
    return tum_client_fail(error, "connection", "can't connect to %s: %s", channel->address, strerror(cause));
}

bool tum_channel_open(tum_channel *channel, const char *address, SSL_CTX *trust, tum_client_error *error) {
    assert(channel->socket < 0);
    channel->in.size = 0;
    channel->write_errno = 0;
    snprintf(channel->address, sizeof channel->address, "%s", address);
    tum_endpoint to;
    if (!tum_split_address(address, &to, error)) return false;

    if (is_tls(address)) {
        assert(trust);
        channel->tls = tum_tls_start(trust, to.host, error);
        if (!channel->tls) return false;
    }

    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(to.host, to.port, &hints, &channel->addresses);
    if (status) return tum_client_fail(error, "connection", "can't find %s: %s", to.host, gai_strerror(status));
    channel->untried = channel->addresses;
    return try_next_address(channel, 0, error);
}

void tum_channel_close(tum_channel *channel) {
    close_socket(channel);
    if (channel->addresses) freeaddrinfo(channel->addresses);
    tum_tls_free(channel->tls);
    tum_writer_free(&channel->out);
    tum_writer_free(&channel->encrypted);
    channel->addresses = NULL;
    channel->untried = NULL;
    channel->tls = NULL;
    channel->sent = 0;
    channel->connecting = false;
}

// Finishes a non-blocking connect if it is done, and moves to the next address if it failed.
static bool check_connecting(tum_channel *channel, tum_client_error *error) {
    if (!channel->connecting || !tum_channel_wait(channel, 0)) return true;
    int cause = 0;
    getsockopt(channel->socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    channel->connecting = false;
    return !cause || try_next_address(channel, cause, error);
}

bool tum_channel_flush(tum_channel *channel, tum_client_error *error) {
    if (!check_connecting(channel, error)) return false;
    if (channel->connecting || channel->socket < 0) return true;
    if (channel->tls && !tum_tls_encrypt(channel->tls, &channel->out, &channel->encrypted, error)) return false;

    tum_writer *wire = channel->tls ? &channel->encrypted : &channel->out;
    assert(channel->sent <= wire->size);
    if (channel->sent < wire->size && !channel->write_errno) {
        ssize_t size = send(channel->socket, wire->data + channel->sent, wire->size - channel->sent, MSG_NOSIGNAL);
        if (size >= 0) channel->sent += (size_t)size;
        if (size < 0 && errno != EAGAIN && errno != EINTR) channel->write_errno = errno;
    }
    if (channel->write_errno) channel->sent = wire->size; // discard what can never be sent

    // Moving the rest only when half has gone keeps the cost linear.
    if (channel->sent && 2 * channel->sent >= wire->size) {
        wire->size -= channel->sent;
        memmove(wire->data, wire->data + channel->sent, wire->size);
        channel->sent = 0;
    }
    return true;
}

const char *tum_channel_hint(const tum_channel *channel) {
    if (channel->connecting) return "";
    if (channel->tls) return tum_tls_is_established(channel->tls) ? "" : "; does the server use TLS on this port?";
    return channel->bytes_received ? "" : "; if the server uses TLS, put tls:// before the address";
}

bool tum_channel_read(tum_channel *channel, bool *more, tum_client_error *error) {
    *more = false;
    if (channel->connecting || channel->socket < 0) return true;

    uint8_t encrypted[READ_SIZE];
    uint8_t *buffer = channel->tls ? encrypted : tum_writer_reserve(&channel->in, READ_SIZE);
    ssize_t size = recv(channel->socket, buffer, READ_SIZE, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return true;
    if (size <= 0)
        return tum_client_fail(error, "connection", "lost the connection to %s: %s%s", channel->address,
                               size ? strerror(errno) : "the server closed it", tum_channel_hint(channel));

    channel->bytes_received += (size_t)size;
    *more = size == READ_SIZE;
    if (channel->tls) return tum_tls_decrypt(channel->tls, encrypted, (size_t)size, &channel->in, error);
    channel->in.size += (size_t)size;
    return true;
}

bool tum_channel_wait(const tum_channel *channel, double timeout_s) {
    struct pollfd watch = {.fd = channel->socket, .events = POLLIN | (tum_channel_wants_write(channel) ? POLLOUT : 0)};
    return poll(&watch, 1, (int)ceil(1000 * fmin(fmax(timeout_s, 0), 1e6))) > 0;
}

bool tum_channel_has_input(const tum_channel *channel) {
    return poll(&(struct pollfd){.fd = channel->socket, .events = POLLIN}, 1, 0) > 0;
}

size_t tum_channel_backlog(const tum_channel *channel) {
    return channel->out.size + channel->encrypted.size - channel->sent;
}

bool tum_channel_wants_write(const tum_channel *channel) {
    return channel->connecting || (channel->tls ? channel->encrypted.size : channel->out.size) > channel->sent;
}
