#include "server/net/stream.h"

#include <assert.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "core/base/memory.h"

enum {
    READ_BYTES = 32 << 10, // a client whose commands wait holds two reads, which must fit in 256 KiB with its replies
    TLS_RECORD_BYTES = 16 << 10,
};

static void on_poll(uv_poll_t *poll, int status, int events);

// A socket that has failed is always writable. Polling for that brings a callback, in which the handler can be told.
static void update_poll(tum_stream *stream) {
    int events = 0;
    if (stream->is_reading && !stream->has_ended) events |= UV_READABLE;
    if (stream->is_blocked || (stream->has_failed && !stream->has_reported_failure)) events |= UV_WRITABLE;
    if (events == stream->events || stream->is_closing) return;
    stream->events = events;
    uv_poll_start(&stream->poll, events, on_poll);
}

static void fail(tum_stream *stream) {
    stream->has_failed = true;
    shutdown(stream->socket, SHUT_RDWR); // so that what is left to read is bounded, whatever the cause
    update_poll(stream);
}

// ---- Output

// Returns how many bytes were sent or, after a failure, dropped.
static size_t send_bytes(tum_stream *stream, const uint8_t *data, size_t size) {
    if (stream->has_failed || stream->is_closing) return size;
    if (stream->is_blocked || !size) return 0;

    ssize_t taken = send(stream->socket, data, size, MSG_NOSIGNAL);
    if (taken < 0 && errno != EAGAIN) {
        fail(stream);
        return size;
    }
    if (taken < 0) taken = 0;
    stream->is_blocked = (size_t)taken < size;
    update_poll(stream);
    return (size_t)taken;
}

static void send_or_buffer(tum_stream *stream, const uint8_t *data, size_t size) {
    size_t taken = send_bytes(stream, data, size);
    tum_put_raw(&stream->unsent, data + taken, size - taken);
}

void tum_stream_put(tum_stream *stream, const void *data, size_t size) {
    if (!stream->tls) {
        send_or_buffer(stream, data, size);
    } else if (size && !stream->has_failed && !stream->is_closing) {
        ERR_clear_error();
        if (!SSL_write_ex(stream->tls, data, size, &(size_t){0})) fail(stream);
    }
}

size_t tum_stream_write(tum_stream *stream, const uint8_t *data, size_t size) {
    if (!stream->tls) return send_bytes(stream, data, size);
    size_t taken = 0;
    while (taken < size && !stream->is_blocked) {
        size_t record = size - taken < TLS_RECORD_BYTES ? size - taken : TLS_RECORD_BYTES;
        tum_stream_put(stream, data + taken, record);
        taken += record;
    }
    return taken;
}

static void resume_output(tum_stream *stream) {
    assert(stream->is_blocked);
    tum_writer *unsent = &stream->unsent;
    stream->is_blocked = false;
    size_t taken = send_bytes(stream, unsent->data, unsent->size);
    if (stream->is_blocked) {
        unsent->size -= taken;
        memmove(unsent->data, unsent->data + taken, unsent->size);
        return;
    }

    tum_writer_free(unsent);
    if (stream->is_finished) shutdown(stream->socket, SHUT_WR);
    stream->handler->drained(stream);
}

void tum_stream_finish(tum_stream *stream) {
    if (stream->is_finished || stream->is_closing) return;
    stream->is_finished = true;
    if (stream->is_secured && !stream->has_failed) SSL_shutdown(stream->tls);
    if (!stream->is_blocked) shutdown(stream->socket, SHUT_WR);
}

// ---- Input

static void end_input(tum_stream *stream) {
    stream->has_ended = true;
    if (!stream->is_closing) stream->handler->ended(stream);
}

// Takes every whole record at once, so that none waits inside OpenSSL where no poll would see it.
static void decrypt(tum_stream *stream, const uint8_t *data, size_t size) {
    uint8_t record[TLS_RECORD_BYTES];
    assert(!stream->input);
    stream->input = data;
    stream->input_end = data + size;

    int error = SSL_ERROR_NONE;
    while (error == SSL_ERROR_NONE && !stream->is_closing) {
        ERR_clear_error();
        int got = SSL_read(stream->tls, record, sizeof record);
        error = SSL_get_error(stream->tls, got);
        if (!stream->is_secured && (got > 0 || SSL_is_init_finished(stream->tls))) {
            stream->is_secured = true;
            if (stream->handler->secured) stream->handler->secured(stream);
        }
        if (got > 0 && !stream->is_closing) stream->handler->received(stream, record, (size_t)got);
    }
    stream->input = NULL;
    stream->input_end = NULL;

    if (error == SSL_ERROR_WANT_READ || stream->is_closing) return;
    if (error != SSL_ERROR_ZERO_RETURN) fail(stream);
    end_input(stream);
}

// TLS that ends with no close_notify ends like any other stream: a message that is cut short shows it by itself.
static void read_input(tum_stream *stream) {
    uint8_t bytes[READ_BYTES];
    if (stream->handler->prefetch) stream->handler->prefetch(stream);
    ssize_t size = recv(stream->socket, bytes, sizeof bytes, 0);
    if (size < 0 && errno == EAGAIN) return;
    if (size < 0) fail(stream);
    if (size <= 0) {
        end_input(stream);
        return;
    }

    // Every TLS connection starts with a handshake record.
    if (stream->tls && !stream->has_read && bytes[0] != SSL3_RT_HANDSHAKE) {
        SSL_free(stream->tls);
        stream->tls = NULL;
        stream->lacks_tls = true;
    }
    stream->has_read = true;
    if (stream->tls)
        decrypt(stream, bytes, (size_t)size);
    else
        stream->handler->received(stream, bytes, (size_t)size);
}

void tum_stream_set_reading(tum_stream *stream, bool on) {
    stream->is_reading = on;
    update_poll(stream);
}

bool tum_stream_has_hung_up(const tum_stream *stream) {
    return poll(&(struct pollfd){.fd = stream->socket, .events = POLLRDHUP}, 1, 0) > 0;
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    tum_stream *stream = poll->data;
    tum_pacer_note_event(stream->pacer, &stream->pace, uv_now(poll->loop));
    if (status < 0) {
        // libuv has stopped watching. Fetching the error clears it, so that polling can go on to the unread bytes.
        stream->events = 0;
        getsockopt(stream->socket, SOL_SOCKET, SO_ERROR, &(int){0}, &(socklen_t){sizeof(int)});
        fail(stream);
    }
    if (stream->has_failed && !stream->has_reported_failure) {
        stream->has_reported_failure = true;
        stream->handler->failed(stream);
    }

    if (stream->is_blocked && (events & UV_WRITABLE) && !stream->is_closing) resume_output(stream);
    if (stream->is_reading && (events & UV_READABLE) && !stream->is_closing) read_input(stream);
    update_poll(stream);
}

// ---- OpenSSL's view of the socket. Writes never fail there, since OpenSSL must not be read after a failed one.

static int write_for_tls(BIO *bio, const char *data, size_t size, size_t *taken) {
    send_or_buffer(BIO_get_data(bio), (const uint8_t *)data, size);
    *taken = size;
    return 1;
}

static int read_for_tls(BIO *bio, char *data, size_t capacity, size_t *given) {
    tum_stream *stream = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (stream->input == stream->input_end) {
        BIO_set_retry_read(bio);
        return 0;
    }

    size_t left = (size_t)(stream->input_end - stream->input);
    *given = left < capacity ? left : capacity;
    memcpy(data, stream->input, *given);
    stream->input += *given;
    return 1;
}

static long control_for_tls(BIO *bio, int command, long number, void *pointer) {
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *socket_method;

static void make_socket_method(void) {
    socket_method = tum_checked(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "tumble"));
    BIO_meth_set_write_ex(socket_method, write_for_tls);
    BIO_meth_set_read_ex(socket_method, read_for_tls);
    BIO_meth_set_ctrl(socket_method, control_for_tls);
}

static SSL *accept_tls(tum_stream *stream, SSL_CTX *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_socket_method);

    BIO *bio = tum_checked(BIO_new(socket_method));
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);

    SSL *tls = tum_checked(SSL_new(context));
    SSL_set_bio(tls, bio, bio);
    SSL_set_accept_state(tls);
    return tls;
}

// ---- Opening and closing

bool tum_stream_open(tum_stream *stream, uv_loop_t *loop, tum_pacer *pacer, int socket, SSL_CTX *tls,
                     const tum_stream_handler *handler) {
    *stream = (tum_stream){.poll.data = stream, .handler = handler, .pacer = pacer, .socket = socket};
    if (uv_poll_init(loop, &stream->poll, socket) < 0) return false;
    if (tls) stream->tls = accept_tls(stream, tls);
    tum_stream_set_reading(stream, true);
    return true;
}

static void on_closed(uv_handle_t *poll) {
    tum_stream *stream = poll->data;
    SSL_free(stream->tls);
    tum_writer_free(&stream->unsent);
    // Last, since other threads may ask about the socket until the handler has run.
    int socket = stream->socket;
    stream->handler->closed(stream);
    close(socket);
}

void tum_stream_close(tum_stream *stream) {
    if (stream->is_closing) return;
    stream->is_closing = true;
    uv_close((uv_handle_t *)&stream->poll, on_closed);
}
