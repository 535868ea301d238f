#include "server/net/origin.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"
#define IPV6_LETTERS "0123456789abcdefABCDEF:."

typedef struct {
    char scheme[32], name[256]; // an IPv6 address keeps its brackets
    unsigned long port;         // 0 if it has none
} site;

// Returns what follows NAME[:PORT], or NULL.
static const char *read_authority(const char *text, site *out) {
    size_t size = strspn(text, NAME_LETTERS);
    if (text[0] == '[') {
        size = 2 + strspn(text + 1, IPV6_LETTERS);
        if (text[size - 1] != ']') return NULL;
    }
    if (!size || size >= sizeof out->name) return NULL;
    snprintf(out->name, sizeof out->name, "%.*s", (int)size - (text[size - 1] == '.'), text);
    out->port = 0;
    if (text[size] != ':' || !isdigit((unsigned char)text[size + 1])) return text + size;
    char *end;
    out->port = strtoul(text + size + 1, &end, 10);
    return out->port <= UINT16_MAX ? end : NULL;
}

static bool read_host(const char *text, site *out) {
    const char *rest = read_authority(text, out);
    return rest && !*rest;
}

// A last slash is allowed, since an address bar adds one.
static bool read_origin(const char *text, site *out) {
    size_t size = strspn(text, NAME_LETTERS "+");
    if (!size || size >= sizeof out->scheme || strncmp(text + size, "://", 3) != 0) return false;
    snprintf(out->scheme, sizeof out->scheme, "%.*s", (int)size, text);
    const char *rest = read_authority(text + size + 3, out);
    return rest && (!*rest || !strcmp(rest, "/"));
}

bool tum_is_host_pattern(const char *text) { return !strcmp(text, "*") || read_host(text, &(site){0}); }

bool tum_is_origin_pattern(const char *text) {
    return !strcmp(text, "*") || !strcmp(text, "null") || read_origin(text, &(site){0});
}

static bool is_ip_address(const char *name) {
    struct in_addr parsed;
    return name[0] == '[' || inet_pton(AF_INET, name, &parsed) == 1;
}

bool tum_host_is_allowed(const char *host, const tum_allowed *hosts) {
    site asked, named;
    if (!read_host(host, &asked)) return false;
    for (uint32_t i = 0; i < hosts->count; i++)
        if (!strcmp(hosts->items[i], "*") ||
            (read_host(hosts->items[i], &named) && !strcasecmp(named.name, asked.name)))
            return true;
    return is_ip_address(asked.name) || !strcasecmp(asked.name, "localhost");
}

static unsigned long port_of(const site *place) {
    return place->port ? place->port : !strcasecmp(place->scheme, "https") ? 443 : 80;
}

static bool is_same_origin(const site *a, const site *b) {
    return !strcasecmp(a->scheme, b->scheme) && !strcasecmp(a->name, b->name) && port_of(a) == port_of(b);
}

bool tum_origin_is_allowed(const char *origin, const char *host, bool has_tls, const tum_allowed *origins) {
    site page, named, secure = {.scheme = "https"}, plain = {.scheme = "http"};
    bool is_site = read_origin(origin, &page);
    for (uint32_t i = 0; i < origins->count; i++) {
        const char *pattern = origins->items[i];
        if (!strcmp(pattern, "*") || !strcmp(pattern, origin) ||
            (is_site && read_origin(pattern, &named) && is_same_origin(&named, &page)))
            return true;
    }
    return is_site && read_host(host, &secure) && read_host(host, &plain) &&
           (is_same_origin(&page, &secure) || (!has_tls && is_same_origin(&page, &plain)));
}
