// A non-blocking stream of bytes to a server, over TCP or TLS.
#pragma once
#include <netdb.h>

#include "clients/c/tls.h"

#define TUM_DEFAULT_ADDRESS "127.0.0.1:7420"

typedef struct {
    tum_writer in, out;         // plain bytes: the owner takes from one and adds to the other
    int socket;                 // -1 once closed
    uint32_t attempts;          // sockets made so far
    bool connecting;            // the TCP handshake is under way
    int write_errno;            // why writing stopped; reading goes on, since the server may have said why
    struct addrinfo *addresses; // all that the host's name resolved to
    struct addrinfo *untried;   // the tail of that list
    SSL *tls;                   // NULL for plain TCP
    tum_writer encrypted;       // to be sent
    size_t sent;                // how many bytes of `encrypted`, or of `out` without TLS, have gone
    uint64_t bytes_received;    // by all of those sockets
    char address[300];
} tum_channel;

typedef struct {
    char host[256];
    const char *port; // points into the address
    bool is_tls;
} tum_endpoint;

bool tum_split_address(const char *address, tum_endpoint *out, tum_client_error *error);

// Loads the certificates to trust for a tls:// address; gives NULL for another.
bool tum_channel_load_trust(const char *address, const char *ca_file, SSL_CTX **trust, tum_client_error *error);
// Starts to connect a closed channel. `trust` is for a tls:// address. Close the channel whatever this returns.
bool tum_channel_open(tum_channel *channel, const char *address, SSL_CTX *trust, tum_client_error *error);
// Closes the socket and frees all but `in`, which the owner may be reading.
void tum_channel_close(tum_channel *channel);

// Writes what the socket takes now.
bool tum_channel_flush(tum_channel *channel, tum_client_error *error);
// Reads once. `*more` says whether another read is worth trying.
bool tum_channel_read(tum_channel *channel, bool *more, tum_client_error *error);
// Returns whether the socket became ready for something in time.
bool tum_channel_wait(const tum_channel *channel, double timeout_s);
// Whether there are bytes, or the end of the stream, to be read now.
bool tum_channel_has_input(const tum_channel *channel);

// A hint to append to an error message, or "". If the server has sent nothing, the two may disagree about TLS.
const char *tum_channel_hint(const tum_channel *channel);
// Bytes waiting to be written.
size_t tum_channel_backlog(const tum_channel *channel);
bool tum_channel_wants_write(const tum_channel *channel);
