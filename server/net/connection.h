// Connections on a network loop, whatever carries their bytes: framing, back-pressure and closing.
#pragma once
#include "server/net/network.h"

// What a transport does for a connection. None of these may call back into it before it returns.
typedef struct {
    // `data` is whole messages. Returns whether all was taken. If not, the bytes stay where they are until the
    // transport calls tum_connection_sent or tum_connection_closed.
    bool (*send)(void *channel, const uint8_t *data, size_t size);
    // Bytes may still come after reading is turned off; they are kept.
    void (*set_reading)(void *channel, bool on);
    // All has been sent: tell the peer so. The connection goes on reading for a moment, since a close with unread
    // input could destroy the last message on its way.
    void (*finish)(void *channel);
    // Calls tum_connection_closed later.
    void (*close)(void *channel);
    // Whether the peer has closed its side, asked now and then while reading is off.
    bool (*has_hung_up)(void *channel);
    size_t channel_bytes; // for prefetching
} tum_transport;

// ---- All of a loop's

// Sends what their sessions have for them.
void tum_connections_collect(tum_loop *loop);
// About twice a second: deadlines, hang-ups and heartbeats.
void tum_connections_check(tum_loop *loop);
// Sends each `closing` as its last message.
void tum_connections_dismiss(tum_loop *loop);
void tum_connections_close(tum_loop *loop);

// ---- One

// Starts reading. If it was refused a place, it sends an error and closes.
tum_connection *tum_connection_open(tum_loop *loop, const tum_transport *transport, void *channel, int socket,
                                    tum_place place);
// Asks for the memory that tum_connection_received will use.
void tum_connection_prefetch(const tum_connection *connection);
// Any piece of the stream.
void tum_connection_received(tum_connection *connection, const uint8_t *data, size_t size);
// For a transport that has frames: whether the bytes so far end inside a message.
bool tum_connection_is_mid_message(const tum_connection *connection);
// The transport will pass on no more. The commands so far are answered, and then `fault` is sent, unless it is NULL.
void tum_connection_stop_input(tum_connection *connection, const tum_fault *fault);
// The peer will send no more, but may still read.
void tum_connection_ended(tum_connection *connection);
void tum_connection_sent(tum_connection *connection);
// Nothing more will reach the peer. The transport drops what it is given, and reads on to the end.
void tum_connection_failed(tum_connection *connection);
// The channel has gone, asked or not. Frees the connection.
void tum_connection_closed(tum_connection *connection);
