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
} url_parts;

// Returns what follows NAME[:PORT], or NULL.
static const char *read_authority(const char *text, url_parts *out) {
    size_t size = strspn(text, NAME_LETTERS);
    if (text[0] == '[') {
        size = 2 + strspn(text + 1, IPV6_LETTERS);
        if (text[size - 1] != ']') return NULL;
    }
    if (!size || size >= sizeof out->name) return NULL;

    size_t name_size = text[size - 1] == '.' ? size - 1 : size; // a name means the same with a last dot
    snprintf(out->name, sizeof out->name, "%.*s", (int)name_size, text);

    out->port = 0;
    if (text[size] != ':' || !isdigit((unsigned char)text[size + 1])) return text + size;
    char *end;
    out->port = strtoul(text + size + 1, &end, 10);
    return out->port <= UINT16_MAX ? end : NULL;
}

static bool read_host(const char *text, url_parts *out) {
    const char *rest = read_authority(text, out);
    return rest && !*rest;
}

// A last slash is allowed, since an address bar adds one.
static bool read_origin(const char *text, url_parts *out) {
    size_t size = strspn(text, NAME_LETTERS "+");
    if (!size || size >= sizeof out->scheme || strncmp(text + size, "://", 3) != 0) return false;
    snprintf(out->scheme, sizeof out->scheme, "%.*s", (int)size, text);
    const char *rest = read_authority(text + size + 3, out);
    return rest && (!*rest || !strcmp(rest, "/"));
}

bool tum_is_host_pattern(const char *text) { return !strcmp(text, "*") || read_host(text, &(url_parts){0}); }

bool tum_is_origin_pattern(const char *text) {
    return !strcmp(text, "*") || !strcmp(text, "null") || read_origin(text, &(url_parts){0});
}

static bool is_ip_address(const char *name) {
    struct in_addr parsed;
    return name[0] == '[' || inet_pton(AF_INET, name, &parsed) == 1;
}

bool tum_host_is_allowed(const char *host, const tum_allow_list *hosts) {
    url_parts requested;
    if (!read_host(host, &requested)) return false;

    for (uint32_t i = 0; i < hosts->count; i++) {
        const char *pattern = hosts->items[i];
        url_parts allowed;
        if (!strcmp(pattern, "*")) return true;
        if (read_host(pattern, &allowed) && !strcasecmp(allowed.name, requested.name)) return true;
    }
    return is_ip_address(requested.name) || !strcasecmp(requested.name, "localhost");
}

static unsigned long port_of(const url_parts *url) {
    if (url->port) return url->port;
    return strcasecmp(url->scheme, "https") == 0 ? 443 : 80;
}

static bool is_same_origin(const url_parts *a, const url_parts *b) {
    return !strcasecmp(a->scheme, b->scheme) && !strcasecmp(a->name, b->name) && port_of(a) == port_of(b);
}

static bool is_own_origin(const url_parts *page, const char *host, bool has_tls) {
    url_parts secure = {.scheme = "https"};
    url_parts plain = {.scheme = "http"};
    if (!read_host(host, &secure) || !read_host(host, &plain)) return false;
    return is_same_origin(page, &secure) || (!has_tls && is_same_origin(page, &plain));
}

bool tum_origin_is_allowed(const char *origin, const char *host, bool has_tls, const tum_allow_list *origins) {
    url_parts page;
    bool is_url = read_origin(origin, &page); // and not "null", say

    for (uint32_t i = 0; i < origins->count; i++) {
        const char *pattern = origins->items[i];
        url_parts allowed;
        if (!strcmp(pattern, "*") || !strcmp(pattern, origin)) return true;
        if (is_url && read_origin(pattern, &allowed) && is_same_origin(&allowed, &page)) return true;
    }
    return is_url && is_own_origin(&page, host, has_tls);
}
