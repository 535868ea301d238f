// One client's socket on a network loop, plain or inside TLS.
//
// Its two directions end apart. Linux keeps the bytes that came before a reset, so a stream that can no longer send
// drops its output and is still read to its end.
#pragma once
#include <openssl/types.h>
#include <uv.h>

#include "protocol/writer.h"
#include "server/net/pacing.h"

typedef struct tum_stream tum_stream;

// Called from the loop, and never from inside a function below. Only `closed` comes after tum_stream_close.
typedef struct {
    void (*secured)(tum_stream *stream);  // the TLS handshake is done; may be NULL
    void (*prefetch)(tum_stream *stream); // it is about to read, which leaves time to fill the cache; may be NULL
    void (*received)(tum_stream *stream, const uint8_t *data, size_t size);
    void (*ended)(tum_stream *stream);   // nothing more will be received
    void (*drained)(tum_stream *stream); // it is no longer blocked
    void (*failed)(tum_stream *stream);  // nothing more will reach the peer
    void (*closed)(tum_stream *stream);  // its memory may be freed
} tum_stream_handler;

struct tum_stream {
    uv_poll_t poll;
    const tum_stream_handler *handler; // may be changed at any time
    tum_pacer *pacer;                  // its loop's
    tum_socket_pace pace;
    int socket;
    int events; // those that `poll` watches
    SSL *tls;
    const uint8_t *input, *input_end; // what OpenSSL has yet to take of the last read
    tum_writer unsent;                // what the socket has yet to take of tum_stream_put's bytes

    bool is_blocked; // the socket is full: write no more until `drained`
    bool lacks_tls;  // the peer spoke plain text where TLS was due, and is let through only to be told so
    bool is_reading;
    bool has_read;             // any bytes yet
    bool is_secured;           // the TLS handshake is done
    bool has_ended;            // its input
    bool has_failed;           // its output
    bool has_reported_failure; // to the handler
    bool is_finished;          // by tum_stream_finish
    bool is_closing;
};

// Takes the socket, and starts reading. `tls` may be NULL. If this returns false the socket is still the caller's, and
// the handler is never called.
bool tum_stream_open(tum_stream *stream, uv_loop_t *loop, tum_pacer *pacer, int socket, SSL_CTX *tls,
                     const tum_stream_handler *handler);
// What is left of the current read is still handed over.
void tum_stream_set_reading(tum_stream *stream, bool on);
// Sends until the stream is blocked, and returns how many bytes it took.
size_t tum_stream_write(tum_stream *stream, const uint8_t *data, size_t size);
// Takes all the bytes, and keeps a copy of those that must wait.
void tum_stream_put(tum_stream *stream, const void *data, size_t size);
// Ends the output, once what it has taken is sent.
void tum_stream_finish(tum_stream *stream);
void tum_stream_close(tum_stream *stream);
// Whether the peer has closed its side, though bytes may be unread.
bool tum_stream_has_hung_up(const tum_stream *stream);
