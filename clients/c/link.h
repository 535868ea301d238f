// A non-blocking stream of bytes to a server, over TCP or TLS.
#pragma once
#include <netdb.h>

#include "clients/c/tls.h"

#define TUM_DEFAULT_ADDRESS "127.0.0.1:7420"

typedef struct {
    tum_writer in, out; // plain bytes: the owner takes from one and adds to the other
    int socket;         // -1 once closed
    uint32_t attempts;  // sockets made so far
    bool connecting;
    int write_errno; // why writing stopped; reading goes on, since the server may have said why
    struct addrinfo *addresses, *untried;
    SSL *tls;
    tum_writer encrypted; // to be sent
    size_t sent;          // of `encrypted`, or of `out` without TLS
    uint64_t bytes_received;
    char address[300];
} tum_link;

// Loads the certificates to trust for a tls:// address; gives NULL for another.
bool tum_link_trust(const char *address, const char *ca_file, SSL_CTX **trust, tum_client_error *error);
// Starts to connect. `trust` is for a tls:// address. Close the link whatever this returns.
bool tum_link_open(tum_link *link, const char *address, SSL_CTX *trust, tum_client_error *error);
// Closes the socket and frees all but `in`, which the owner may be reading.
void tum_link_close(tum_link *link);

// Writes what the socket takes now.
bool tum_link_flush(tum_link *link, tum_client_error *error);
// Reads once. `*more` says whether another read is worth trying.
bool tum_link_read(tum_link *link, bool *more, tum_client_error *error);
// Returns whether the socket became ready for something in time.
bool tum_link_wait(const tum_link *link, double timeout_s);

// To end an error message with, or "". Nothing at all from the server is how a disagreement about TLS looks.
const char *tum_link_hint(const tum_link *link);
size_t tum_link_backlog(const tum_link *link);
bool tum_link_wants_write(const tum_link *link);
