// The addresses that `tumble serve` listens on, and the options that say who may connect.
#pragma once
#include "server/cli/options.h"
#include "server/net/frontend.h"
#include "server/net/keyring.h"

// Start from TUM_DEFAULT_LISTENERS. It must not move once it has been checked.
typedef struct {
    const char *listen, *http, *metrics, *audience;
    tum_allow_list secret_files;
    tum_frontend_options frontend_options;
    uint32_t exemption; // a tum_exemption

    // Made from those options.
    struct sockaddr_storage address, http_address, metrics_address;
    tum_keyring *keyring; // or NULL
    tum_network *network;
    tum_frontend *frontend;
} tum_listeners;

#define TUM_DEFAULT_LISTENERS                                                                                          \
    { .listen = "127.0.0.1:7420", .http = "127.0.0.1:7421" }

// A tum_option's `add`, for a tum_allow_list.
void tum_add_to_allow_list(void *allowed, const char *pattern);

// clang-format off
#define TUM_LISTENER_OPTIONS(listeners)                                                                                \
    {"listen", "HOST:PORT", "Where clients connect over TCP. Port 0 picks a free one.", .text = &(listeners)->listen}, \
    {"http", "HOST:PORT|off", "Where the viewer, WebSocket, /metrics and the probes are.", .text = &(listeners)->http},\
    {"metrics", "HOST:PORT", "Moves /metrics and the probes here, in plain HTTP.", .text = &(listeners)->metrics},     \
    {"secret-file", "FILE", "Takes tokens signed with this text. May be repeated. SIGHUP reads each again.",           \
     .add = tum_add_to_allow_list, .list = &(listeners)->secret_files, .is_file = true},                               \
    {"audience", "NAME", "Takes only tokens whose aud claim has this name.", .text = &(listeners)->audience},          \
    {"tls-cert", "FILE", "A PEM certificate and its chain: --listen and --http then speak only TLS.",                  \
     .text = &(listeners)->frontend_options.tls_cert},                                                                 \
    {"tls-key", "FILE", "The certificate's PEM key. SIGHUP reads both again.",                                         \
     .text = &(listeners)->frontend_options.tls_key},                                                                  \
    {"allow-host", "NAME", "A name by which HTTP clients may reach this server. May be repeated.",                     \
     .add = tum_add_to_allow_list, .list = &(listeners)->frontend_options.hosts},                                      \
    {"allow-origin", "ORIGIN", "Another site whose pages may connect, as https://example.com. May be repeated.",       \
     .add = tum_add_to_allow_list, .list = &(listeners)->frontend_options.origins},                                    \
    {"exempt-addresses", "KIND", "Those that --max-address-connections spares. Private includes loopback.",            \
     .choice = &(listeners)->exemption, .choices = tum_exemption_names}
// clang-format on

// Checks the options and gives `host` the secrets. After a mistake, it prints and ends the process.
void tum_listeners_check(tum_listeners *listeners, tum_host_options *host);
// Listens. Returns an exit status. Close them whatever it is.
int tum_listeners_open(tum_listeners *listeners, tum_network *network);
// Prints the addresses.
void tum_listeners_announce(const tum_listeners *listeners);
// What SIGHUP does: reads the secrets and the certificate again, if there are any, and logs the outcome.
void tum_listeners_reload(tum_listeners *listeners);
// Stops listening, and disconnects every client.
void tum_listeners_close(tum_listeners *listeners);
// Once the host has gone.
void tum_listeners_free(tum_listeners *listeners);
