#include "clients/c/link.h"

#include <errno.h>
#include <math.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "clients/c/support.h"

enum { READ_SIZE = 64 << 10 };

static bool is_tls(const char *address) { return address && !strncmp(address, "tls://", 6); }

bool tum_link_trust(const char *address, const char *ca_file, SSL_CTX **trust, tum_client_error *error) {
    *trust = is_tls(address) ? tum_tls_trust(ca_file, error) : NULL;
    if (is_tls(address)) return *trust;
    // Whoever names one expects encryption, and must not send a token without it.
    return !ca_file || tum_client_fail(error, "bad_request", "a CA file needs an address that starts with tls://");
}

typedef struct {
    char host[256];
    const char *port;
} endpoint;

static bool split_address(const char *address, endpoint *out, tum_client_error *error) {
    const char *host = is_tls(address) || !strncmp(address, "tcp://", 6) ? address + 6 : address;
    const char *colon = strrchr(host, ':');
    size_t size = colon ? (size_t)(colon - host) : 0;
    bool bracketed = size > 2 && host[0] == '[' && host[size - 1] == ']';
    if (bracketed) host++, size -= 2;
    out->port = colon ? colon + 1 : "";
    long port = out->port[strspn(out->port, "0123456789")] ? 0 : strtol(out->port, NULL, 10);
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

static void close_socket(tum_link *link) {
    if (link->socket >= 0) close(link->socket);
    link->socket = -1;
}

// `cause` is why the address before failed.
static bool try_next_address(tum_link *link, int cause, tum_client_error *error) {
    while (link->untried) {
        const struct addrinfo *to = link->untried;
        link->untried = to->ai_next;
        close_socket(link);
        link->attempts++;
        link->socket = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (link->socket >= 0 && (!connect(link->socket, to->ai_addr, to->ai_addrlen) || errno == EINPROGRESS)) {
            set_option(link->socket, IPPROTO_TCP, TCP_NODELAY, 1);
            // A call may wait without limit, so a host that has vanished must be noticed: this takes 30 s.
            set_option(link->socket, SOL_SOCKET, SO_KEEPALIVE, 1);
            set_option(link->socket, IPPROTO_TCP, TCP_KEEPIDLE, 15);
            set_option(link->socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
            set_option(link->socket, IPPROTO_TCP, TCP_KEEPCNT, 3);
            link->connecting = true;
            return true;
        }
        cause = errno;
    }
    return tum_client_fail(error, "connection", "can't connect to %s: %s", link->address, strerror(cause));
}

bool tum_link_open(tum_link *link, const char *address, SSL_CTX *trust, tum_client_error *error) {
    *link = (tum_link){.socket = -1};
    snprintf(link->address, sizeof link->address, "%s", address);
    endpoint to;
    if (!split_address(address, &to, error)) return false;
    if (is_tls(address)) {
        link->tls = tum_tls_start(trust, to.host, error);
        if (!link->tls) return false;
    }
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(to.host, to.port, &hints, &link->addresses);
    if (status) return tum_client_fail(error, "connection", "can't find %s: %s", to.host, gai_strerror(status));
    link->untried = link->addresses;
    return try_next_address(link, 0, error);
}

void tum_link_close(tum_link *link) {
    close_socket(link);
    if (link->addresses) freeaddrinfo(link->addresses);
    tum_tls_free(link->tls);
    tum_writer_free(&link->out);
    tum_writer_free(&link->encrypted);
    link->addresses = link->untried = NULL;
    link->tls = NULL;
    link->sent = 0;
    link->connecting = false;
}

static bool check_connecting(tum_link *link, tum_client_error *error) {
    if (!link->connecting || !tum_link_wait(link, 0)) return true;
    int cause = 0;
    getsockopt(link->socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    link->connecting = false;
    return !cause || try_next_address(link, cause, error);
}

bool tum_link_flush(tum_link *link, tum_client_error *error) {
    if (!check_connecting(link, error)) return false;
    if (link->connecting) return true;
    if (link->tls && !tum_tls_encrypt(link->tls, &link->out, &link->encrypted, error)) return false;
    tum_writer *wire = link->tls ? &link->encrypted : &link->out;
    if (link->sent < wire->size && !link->write_errno) {
        ssize_t size = send(link->socket, wire->data + link->sent, wire->size - link->sent, MSG_NOSIGNAL);
        if (size >= 0) link->sent += (size_t)size;
        if (size < 0 && errno != EAGAIN && errno != EINTR) link->write_errno = errno;
    }
    if (link->write_errno) link->sent = wire->size;
    // Moving the rest only when half has gone keeps the cost linear.
    if (link->sent && 2 * link->sent >= wire->size) {
        wire->size -= link->sent;
        memmove(wire->data, wire->data + link->sent, wire->size);
        link->sent = 0;
    }
    return true;
}

const char *tum_link_hint(const tum_link *link) {
    if (link->connecting) return "";
    if (link->tls) return tum_tls_is_established(link->tls) ? "" : "; does the server use TLS on this port?";
    return link->bytes_received ? "" : "; if the server uses TLS, put tls:// before the address";
}

bool tum_link_read(tum_link *link, bool *more, tum_client_error *error) {
    *more = false;
    if (link->connecting) return true;
    uint8_t encrypted[READ_SIZE];
    ssize_t size = recv(link->socket, link->tls ? encrypted : tum_writer_reserve(&link->in, READ_SIZE), READ_SIZE, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return true;
    if (size <= 0)
        return tum_client_fail(error, "connection", "lost the connection to %s: %s%s", link->address,
                               size ? strerror(errno) : "the server closed it", tum_link_hint(link));
    link->bytes_received += (size_t)size;
    *more = size == READ_SIZE;
    if (link->tls) return tum_tls_decrypt(link->tls, encrypted, (size_t)size, &link->in, error);
    link->in.size += (size_t)size;
    return true;
}

bool tum_link_wait(const tum_link *link, double timeout_s) {
    struct pollfd watch = {.fd = link->socket, .events = POLLIN | (tum_link_wants_write(link) ? POLLOUT : 0)};
    return poll(&watch, 1, (int)ceil(1000 * fmin(fmax(timeout_s, 0), 1e6))) > 0;
}

size_t tum_link_backlog(const tum_link *link) { return link->out.size + link->encrypted.size - link->sent; }

bool tum_link_wants_write(const tum_link *link) {
    return link->connecting || (link->tls ? link->encrypted.size : link->out.size) > link->sent;
}
