#include "server/cli/node_options.h"

#include <stdio.h>

static _Noreturn void refuse_value(const char *flag, const char *value, const char *wanted) {
    exit(tum_print_error(TUM_EXIT_USAGE, "%s: got %s; want %s", flag, tum_quote(tum_text_of(value)).text, wanted));
}

static bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static bool is_wildcard_host(const char *host) { return starts_with(host, "0.0.0.0") || starts_with(host, "[::]"); }

static bool is_wildcard(const struct sockaddr_storage *address) {
    return is_wildcard_host(tum_format_address(address).text);
}

static bool is_reachable_address(const char *text) {
    const char *colon = strrchr(text, ':');
    bool has_port = colon && !strchr(colon, ']') && strtoul(colon + 1, NULL, 10) > 0;
    return has_port && strlen(text) <= TUM_MAX_ADDRESS_BYTES && tum_is_host_pattern(text) && !is_wildcard_host(text);
}

static bool is_reachable_url(const char *text) {
    if (!starts_with(text, "http://") && !starts_with(text, "https://")) return false;
    return strlen(text) <= TUM_MAX_ADDRESS_BYTES && tum_is_origin_pattern(text) &&
           !is_wildcard_host(strstr(text, "//") + 2);
}

void tum_check_cluster_flags(const tum_cluster_flags *flags, const tum_listeners *listeners, bool has_data_dir) {
    if (!flags->url) {
        if (!flags->advertise && !flags->advertise_http) return;
        exit(tum_print_error(TUM_EXIT_USAGE, "--advertise and --advertise-http are for a node: give --cluster too"));
    }
    if (has_data_dir) exit(tum_print_error(TUM_EXIT_USAGE, "give --cluster or --data, but not both"));

    if (flags->advertise && !is_reachable_address(flags->advertise))
        refuse_value("--advertise", flags->advertise, "the HOST:PORT at which clients reach this node");
    if (flags->advertise_http && !is_reachable_url(flags->advertise_http))
        refuse_value("--advertise-http", flags->advertise_http,
                     "a URL with no path, such as https://node1.example.com");
    if (flags->advertise_http && !listeners->http)
        exit(tum_print_error(TUM_EXIT_USAGE, "--advertise-http has no use with --http off"));

    if (!flags->advertise && is_wildcard(&listeners->address))
        exit(tum_print_error(
            TUM_EXIT_USAGE,
            "--listen is on every interface, so give --advertise HOST:PORT to say how clients reach this node"));
    if (!flags->advertise_http && listeners->http && is_wildcard(&listeners->http_address))
        exit(tum_print_error(TUM_EXIT_USAGE,
                             "--http is on every interface, so give --advertise-http URL to say how clients reach it"));
}

tum_node_address tum_advertised_address(const tum_cluster_flags *flags, const tum_listeners *listeners) {
    tum_node_address self = {0};
    tum_address_text bound = tum_format_address(&listeners->address);
    snprintf(self.address, sizeof self.address, "%s", flags->advertise ? flags->advertise : bound.text);

    if (flags->advertise_http) {
        snprintf(self.http, sizeof self.http, "%s", flags->advertise_http);
        char *last = self.http + strlen(self.http) - 1;
        if (*last == '/') *last = 0;
    } else if (listeners->http) {
        snprintf(self.http, sizeof self.http, "%s://%s", listeners->frontend_options.tls_cert ? "https" : "http",
                 tum_format_address(&listeners->http_address).text);
    }
    return self;
}
