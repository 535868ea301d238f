// The server's listeners, on the network loop: TCP, TLS, HTTP and WebSocket.
#pragma once
#include "server/net/origin.h"
#include "server/net/tcp.h"

typedef struct {
    const char *tls_cert, *tls_key; // PEM files, or NULL
    tum_allowed hosts, origins;
} tum_web_options;

typedef struct tum_web tum_web;

// What a listener offers, as bits. The first two are inside TLS if there is a certificate.
enum {
    TUM_SERVES_STREAM = 1,  // the protocol itself; goes with no other
    TUM_SERVES_VIEWER = 2,  // its files, and /ws
    TUM_SERVES_METRICS = 4, // /metrics and /healthz
};

// NULL after a refusal. The options must outlive it.
tum_web *tum_web_create(tum_network *network, const tum_web_options *options, tum_fault *fault);
// Afterwards `address` has the port that was chosen.
bool tum_web_listen(tum_web *web, unsigned serves, struct sockaddr_storage *address, tum_fault *fault);
// Reads the certificate and key again, for new connections. After a refusal the old ones stay.
bool tum_web_reload_certificate(tum_web *web, tum_fault *fault);
// Before tum_network_stop: takes no more connections, and closes the sockets that have none.
void tum_web_stop(tum_web *web);
// After tum_network_stop. It runs the loop.
void tum_web_destroy(tum_web *web);
