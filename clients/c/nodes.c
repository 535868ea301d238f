#include "clients/c/nodes.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "clients/c/channel.h"
#include "clients/c/support.h"

static bool is_loopback(const char *host) {
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, host, &v4) == 1) return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
    return !strcasecmp(host, "localhost");
}

bool tum_may_carry_token(const char *first, const char *address) {
    tum_endpoint from, to;
    tum_client_error ignored;
    if (!tum_split_address(first, &from, &ignored) || !tum_split_address(address, &to, &ignored)) return false;
    return from.is_tls || !is_loopback(from.host) || is_loopback(to.host);
}

bool tum_node_address(const char *first, bool has_token, const char *advertised, tum_address *out,
                      tum_client_error *error) {
    tum_endpoint from, to;
    if (!tum_split_address(first, &from, error)) return false;
    if (strchr(advertised, '/') || !tum_split_address(advertised, &to, error))
        return tum_client_fail(error, "moved", "the world is at %s, which is not HOST:PORT",
                               tum_quote(tum_text_of(advertised)).text);
    if (has_token && !tum_may_carry_token(first, advertised))
        return tum_client_fail(error, "moved",
                               "the world is at %s, and the token would leave this machine unencrypted; use tls://, "
                               "or connect to that address yourself",
                               advertised);
    snprintf(out->text, sizeof out->text, "%s%s", from.is_tls ? "tls://" : "", advertised);
    return true;
}

void tum_nodes_learn(tum_nodes *nodes, bool has_token, const tum_data *listed) {
    size_t count = tum_data_count(listed) < TUM_MAX_NODES ? tum_data_count(listed) : TUM_MAX_NODES;
    if (!count) return;
    nodes->others = tum_client_realloc(nodes->others, count, sizeof *nodes->others);
    nodes->other_count = 0;
    for (size_t i = 0; i < count; i++) {
        const char *advertised = tum_data_text(tum_data_get(tum_data_at(listed, i), "address"));
        tum_address *address = &nodes->others[nodes->other_count];
        tum_client_error ignored;
        if (advertised && tum_node_address(nodes->first.text, has_token, advertised, address, &ignored) &&
            strcmp(address->text, nodes->first.text) != 0)
            nodes->other_count++;
    }
}

const tum_address *tum_nodes_next(tum_nodes *nodes) {
    uint32_t index = nodes->turn++ % (nodes->other_count + 1);
    return index < nodes->other_count ? &nodes->others[index] : &nodes->first;
}
