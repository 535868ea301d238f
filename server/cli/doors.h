// The ways into `tumble serve`: their options, and the listeners.
#pragma once
#include "server/cli/options.h"
#include "server/net/token.h"
#include "server/net/web.h"

// Start from TUM_DEFAULT_DOORS. It must not move once it has been checked.
typedef struct {
    const char *listen, *http, *metrics, *secret_file;
    tum_web_options web_options;
    uint32_t exemption; // a tum_exemption

    struct sockaddr_storage address, http_address, metrics_address;
    tum_secret secret;
    tum_network *network;
    tum_web *web;
} tum_doors;

#define TUM_DEFAULT_DOORS                                                                                              \
    { .listen = "127.0.0.1:7420", .http = "127.0.0.1:7421" }

void tum_allow(void *allowed, const char *pattern);

// clang-format off
#define TUM_DOOR_OPTIONS(doors)                                                                                        \
    {"listen", "HOST:PORT", "Where clients connect over TCP. Port 0 picks a free one.", .text = &(doors)->listen},     \
    {"http", "HOST:PORT|off", "Where the viewer, WebSocket, /metrics and /healthz are.", .text = &(doors)->http},      \
    {"metrics", "HOST:PORT", "Moves /metrics and /healthz here, in plain HTTP.", .text = &(doors)->metrics},           \
    {"secret-file", "FILE", "Takes clients whose token is signed with this text.", .text = &(doors)->secret_file},     \
    {"tls-cert", "FILE", "A PEM certificate and its chain: --listen and --http then speak only TLS.",                  \
     .text = &(doors)->web_options.tls_cert},                                                                          \
    {"tls-key", "FILE", "The certificate's PEM key. SIGHUP reads both again.", .text = &(doors)->web_options.tls_key}, \
    {"allow-host", "NAME", "A name by which HTTP clients may reach this server. May be repeated.", .add = tum_allow,   \
     .list = &(doors)->web_options.hosts},                                                                             \
    {"allow-origin", "ORIGIN", "Another site whose pages may connect, as https://example.com. May be repeated.",       \
     .add = tum_allow, .list = &(doors)->web_options.origins},                                                         \
    {"exempt-addresses", "KIND", "Those that --max-address-connections spares. Private includes loopback.",            \
     .choice = &(doors)->exemption, .choices = tum_exemption_names}
// clang-format on

// Checks the options and gives `host` the secret. After a mistake, it prints and ends the process.
void tum_check_doors(tum_doors *doors, tum_host_options *host);
// Listens, and prints the addresses. Returns an exit status. Close them whatever it is.
int tum_open_doors(tum_doors *doors, tum_network *network);
// Stops listening, and sends every client away.
// What SIGHUP does: reads the certificate again, if there is one, and logs the outcome.
void tum_reload_doors(tum_doors *doors);
void tum_close_doors(tum_doors *doors);
