#include "server/cli/listeners.h"

#include <stdio.h>

#include "server/system/log.h"

void tum_add_to_allow_list(void *allowed, const char *pattern) { array_push((tum_allow_list *)allowed, pattern); }

// ---- Options

static void check_address(const char *flag, const char *text, struct sockaddr_storage *address) {
    tum_fault fault;
    if (text && !tum_parse_address(text, address, &fault))
        exit(tum_print_error(TUM_EXIT_USAGE, "%s: %s", flag, fault.message));
}

static void check_patterns(const char *flag, const tum_allow_list *allowed, bool (*is_valid)(const char *),
                           const char *wanted) {
    for (uint32_t i = 0; i < allowed->count; i++)
        if (!is_valid(allowed->items[i]))
            exit(tum_print_error(TUM_EXIT_USAGE, "%s: got %s; want %s", flag,
                                 tum_quote(tum_text_of(allowed->items[i])).text, wanted));
}

static void check_secrets(tum_listeners *listeners, tum_host_options *host) {
    const tum_allow_list *files = &listeners->secret_files;
    if (listeners->audience && !files->count)
        exit(tum_print_error(TUM_EXIT_USAGE, "--audience is for tokens, so it needs --secret-file"));
    if (listeners->audience && !*listeners->audience)
        exit(tum_print_error(TUM_EXIT_USAGE, "--audience: got \"\"; want a name"));
    if (!files->count) return;

    tum_fault fault;
    listeners->keyring = tum_keyring_open(files->items, files->count, listeners->audience, &fault);
    if (!listeners->keyring) exit(tum_print_error(TUM_EXIT_USAGE, "--secret-file: %s", fault.message));
    host->verify_token = tum_keyring_verify;
    host->token_context = listeners->keyring;
}

void tum_listeners_check(tum_listeners *listeners, tum_host_options *host) {
    const tum_frontend_options *frontend = &listeners->frontend_options;
    if (!strcmp(listeners->http, "off")) listeners->http = NULL;
    check_address("--listen", listeners->listen, &listeners->address);
    check_address("--http", listeners->http, &listeners->http_address);
    check_address("--metrics", listeners->metrics, &listeners->metrics_address);

    check_patterns("--allow-host", &frontend->hosts, tum_is_host_pattern, "a name such as game.example.com, or *");
    check_patterns("--allow-origin", &frontend->origins, tum_is_origin_pattern,
                   "an origin with no path, such as https://example.com or http://localhost:5173, or *");
    if (!frontend->tls_cert != !frontend->tls_key)
        exit(tum_print_error(TUM_EXIT_USAGE, "--tls-cert and --tls-key go together"));

    check_secrets(listeners, host);
    if (host->guest == TUM_ROLE_NONE && !listeners->keyring)
        exit(tum_print_error(TUM_EXIT_USAGE,
                             "nobody could use this server. Give one of:\n"
                             "  --guest admin        to trust whoever can reach the port, as on your own machine\n"
                             "  --secret-file FILE   to take clients that have a token"));
}

// ---- Listeners

void tum_listeners_reload(tum_listeners *listeners) {
    tum_fault fault;
    if (!listeners->frontend) return;
    if (listeners->keyring) tum_keyring_reload(listeners->keyring);
    if (!listeners->frontend_options.tls_cert) {
        if (!listeners->keyring)
            tum_log(TUM_LOG_INFO, "ignored SIGHUP: there is no certificate or secret to read again");
        return;
    }

    if (tum_frontend_reload_certificate(listeners->frontend, &fault))
        tum_log(TUM_LOG_INFO, "read the certificate again");
    else
        tum_log(TUM_LOG_ERROR, "kept the old certificate: %s", fault.message);
}

// Returns the flag whose address can't be listened on, or NULL.
static const char *listen_on_all(tum_listeners *listeners, tum_fault *fault) {
    if (!tum_frontend_listen(listeners->frontend, TUM_SERVES_RAW, &listeners->address, fault)) return "--listen";
    unsigned serves = TUM_SERVES_VIEWER | (listeners->metrics ? 0 : TUM_SERVES_METRICS);
    if (listeners->http && !tum_frontend_listen(listeners->frontend, serves, &listeners->http_address, fault))
        return "--http";
    if (listeners->metrics &&
        !tum_frontend_listen(listeners->frontend, TUM_SERVES_METRICS, &listeners->metrics_address, fault))
        return "--metrics";
    return NULL;
}

static void warn_of_exposure(const tum_listeners *listeners) {
    if (tum_is_loopback(&listeners->address) && (!listeners->http || tum_is_loopback(&listeners->http_address))) return;
    if (listeners->network->host->options.guest == TUM_ROLE_ADMIN)
        tum_log(TUM_LOG_WARNING, "whoever can reach this port is an admin, because of --guest admin");
    if (listeners->keyring && !listeners->frontend_options.tls_cert)
        tum_log(TUM_LOG_WARNING, "tokens cross the network in the clear, without --tls-cert or a proxy that adds TLS");
}

void tum_listeners_announce(const tum_listeners *listeners) {
    bool has_tls = listeners->frontend_options.tls_cert;
    tum_address_text address = tum_format_address(&listeners->address);
    printf("listening on tcp://%s", address.text);
    if (has_tls) printf(" with TLS: connect to tls://%s", address.text);
    putchar('\n');
    if (listeners->http)
        printf("viewer on %s://%s\n", has_tls ? "https" : "http", tum_format_address(&listeners->http_address).text);
    if (listeners->metrics) printf("metrics on http://%s\n", tum_format_address(&listeners->metrics_address).text);
    fflush(stdout);
}

int tum_listeners_open(tum_listeners *listeners, tum_network *network) {
    listeners->network = network;
    network->admission.peers.exemption = (tum_exemption)listeners->exemption;

    tum_fault fault;
    listeners->frontend = tum_frontend_create(network, &listeners->frontend_options, &fault);
    if (!listeners->frontend) return tum_print_error(TUM_EXIT_USAGE, "%s", fault.message);
    const char *flag = listen_on_all(listeners, &fault);
    if (flag) return tum_print_error(TUM_EXIT_FAILED, "%s; %s sets another address", fault.message, flag);

    warn_of_exposure(listeners);
    return TUM_EXIT_DONE;
}

void tum_listeners_close(tum_listeners *listeners) {
    if (listeners->frontend) tum_frontend_stop(listeners->frontend);
    uv_run(listeners->network->main_loop, UV_RUN_NOWAIT);
    tum_network_stop(listeners->network);

    if (listeners->frontend) tum_frontend_destroy(listeners->frontend);
    listeners->frontend = NULL;
    array_free(&listeners->frontend_options.hosts);
    array_free(&listeners->frontend_options.origins);
}

void tum_listeners_free(tum_listeners *listeners) {
    tum_keyring_close(listeners->keyring);
    array_free(&listeners->secret_files);
}
