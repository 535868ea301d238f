#include "server/cli/doors.h"

#include <stdio.h>

#include "server/hosting/log.h"

void tum_allow(void *allowed, const char *pattern) { array_push((tum_allowed *)allowed, pattern); }

// ---- Options

static void check_address(const char *flag, const char *text, struct sockaddr_storage *address) {
    tum_fault fault;
    if (text && !tum_parse_address(text, address, &fault))
        exit(tum_complain(TUM_EXIT_USAGE, "%s: %s", flag, fault.message));
}

static void check_patterns(const char *flag, const tum_allowed *allowed, bool (*is_good)(const char *),
                           const char *wanted) {
    for (uint32_t i = 0; i < allowed->count; i++)
        if (!is_good(allowed->items[i]))
            exit(tum_complain(TUM_EXIT_USAGE, "%s: got %s; want %s", flag,
                              tum_quote(tum_text_of(allowed->items[i])).text, wanted));
}

static void check_secret(tum_doors *doors, tum_host_options *host) {
    tum_fault fault;
    if (!tum_read_secret(doors->secret_file, &doors->secret, &fault))
        exit(tum_complain(TUM_EXIT_USAGE, "--secret-file: %s", fault.message));
    if (doors->secret.size < TUM_ADVISED_SECRET_BYTES)
        tum_log(TUM_LOG_WARNING, "the secret is shorter than %d bytes, so whoever has a token might guess it",
                TUM_ADVISED_SECRET_BYTES);
    host->verify_token = tum_verify_token;
    host->token_context = &doors->secret;
}

void tum_check_doors(tum_doors *doors, tum_host_options *host) {
    const tum_web_options *web = &doors->web_options;
    if (!strcmp(doors->http, "off")) doors->http = NULL;
    check_address("--listen", doors->listen, &doors->address);
    check_address("--http", doors->http, &doors->http_address);
    check_address("--metrics", doors->metrics, &doors->metrics_address);
    check_patterns("--allow-host", &web->hosts, tum_is_host_pattern, "a name such as game.example.com, or *");
    check_patterns("--allow-origin", &web->origins, tum_is_origin_pattern,
                   "an origin with no path, such as https://example.com or http://localhost:5173, or *");
    if (!web->tls_cert != !web->tls_key) exit(tum_complain(TUM_EXIT_USAGE, "--tls-cert and --tls-key go together"));
    if (doors->secret_file) check_secret(doors, host);
    if (host->guest == TUM_ROLE_NONE && !doors->secret_file)
        exit(tum_complain(TUM_EXIT_USAGE,
                          "nobody could use this server. Give one of:\n"
                          "  --guest admin        to trust whoever can reach the port, as on your own machine\n"
                          "  --secret-file FILE   to take clients that have a token"));
}

// ---- Listeners

void tum_reload_doors(tum_doors *doors) {
    tum_fault fault;
    if (!doors->web) return;
    if (!doors->web_options.tls_cert)
        tum_log(TUM_LOG_INFO, "ignored SIGHUP: there is no certificate to read again");
    else if (tum_web_reload_certificate(doors->web, &fault))
        tum_log(TUM_LOG_INFO, "read the certificate again");
    else
        tum_log(TUM_LOG_ERROR, "kept the old certificate: %s", fault.message);
}

// Returns the flag whose address is of no use, or NULL.
static const char *listen_on_all(tum_doors *doors, tum_fault *fault) {
    if (!tum_web_listen(doors->web, TUM_SERVES_STREAM, &doors->address, fault)) return "--listen";
    unsigned pages = TUM_SERVES_VIEWER | (doors->metrics ? 0 : TUM_SERVES_METRICS);
    if (doors->http && !tum_web_listen(doors->web, pages, &doors->http_address, fault)) return "--http";
    if (doors->metrics && !tum_web_listen(doors->web, TUM_SERVES_METRICS, &doors->metrics_address, fault))
        return "--metrics";
    return NULL;
}

static void warn_of_exposure(const tum_doors *doors) {
    if (tum_is_loopback(&doors->address) && (!doors->http || tum_is_loopback(&doors->http_address))) return;
    if (doors->network->host->options.guest == TUM_ROLE_ADMIN)
        tum_log(TUM_LOG_WARNING, "whoever can reach this port is an admin, because of --guest admin");
    if (doors->secret_file && !doors->web_options.tls_cert)
        tum_log(TUM_LOG_WARNING, "tokens cross the network in the clear, without --tls-cert or a proxy that adds TLS");
}

static void announce(const tum_doors *doors) {
    bool has_tls = doors->web_options.tls_cert;
    tum_address_text address = tum_format_address(&doors->address);
    printf("listening on tcp://%s", address.text);
    if (has_tls) printf(" with TLS: connect to tls://%s", address.text);
    putchar('\n');
    if (doors->http)
        printf("viewer on %s://%s\n", has_tls ? "https" : "http", tum_format_address(&doors->http_address).text);
    if (doors->metrics) printf("metrics on http://%s\n", tum_format_address(&doors->metrics_address).text);
    fflush(stdout);
}

int tum_open_doors(tum_doors *doors, tum_network *network) {
    doors->network = network;
    network->peers.exemption = (tum_exemption)doors->exemption;
    tum_fault fault;
    doors->web = tum_web_create(network, &doors->web_options, &fault);
    if (!doors->web) return tum_complain(TUM_EXIT_USAGE, "%s", fault.message);
    const char *flag = listen_on_all(doors, &fault);
    if (flag) return tum_complain(TUM_EXIT_FAILED, "%s; %s sets another address", fault.message, flag);
    warn_of_exposure(doors);
    announce(doors);
    return TUM_EXIT_DONE;
}

void tum_close_doors(tum_doors *doors) {
    if (doors->web) tum_web_stop(doors->web);
    uv_run(doors->network->loop, UV_RUN_NOWAIT);
    tum_network_stop(doors->network);
    if (doors->web) tum_web_destroy(doors->web);
    doors->web = NULL;
    array_free(&doors->web_options.hosts);
    array_free(&doors->web_options.origins);
}
