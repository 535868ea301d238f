// The frontend is the server's listening sockets and their TLS context, on the main loop. It makes a channel of each
// socket that it accepts, and hands that to one of the loops.
#pragma once
#include "server/net/origin.h"
#include "server/net/tcp.h"

typedef struct {
    const char *tls_cert, *tls_key; // PEM files, or NULL
    tum_allow_list hosts, origins;
} tum_frontend_options;

typedef struct tum_frontend tum_frontend;

// What a listener offers, as bits. The first two are inside TLS if there is a certificate.
enum {
    TUM_SERVES_RAW = 1,     // the protocol with no frames around it; goes with no other
    TUM_SERVES_VIEWER = 2,  // its files, and /ws
    TUM_SERVES_METRICS = 4, // /metrics and /healthz
};

// NULL after a refusal. The options must outlive it.
tum_frontend *tum_frontend_create(tum_network *network, const tum_frontend_options *options, tum_fault *fault);
// Afterwards `address` has the port that was chosen.
bool tum_frontend_listen(tum_frontend *frontend, unsigned serves, struct sockaddr_storage *address, tum_fault *fault);
// Reads the certificate and key again, for new connections. After a refusal the old ones stay.
bool tum_frontend_reload_certificate(tum_frontend *frontend, tum_fault *fault);
// Before tum_network_stop: takes no more connections, and closes the sockets that have not become one.
void tum_frontend_stop(tum_frontend *frontend);
// After tum_network_stop. It runs the loop.
void tum_frontend_destroy(tum_frontend *frontend);
