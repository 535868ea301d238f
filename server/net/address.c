#include "server/net/address.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool tum_parse_address(const char *text, struct sockaddr_storage *address, tum_fault *fault) {
    const char *colon = strrchr(text, ':');
    const char *port = colon ? colon + 1 : "";
    size_t digits = strspn(port, "0123456789");
    if (!digits || port[digits] || strtoull(port, NULL, 10) > 65535)
        return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "got \"%s\"; want HOST:PORT, with a port from 0 to 65535", text);

    char host[NI_MAXHOST];
    int size = (int)(colon - text);
    if (size >= 2 && text[0] == '[' && text[size - 1] == ']')
        snprintf(host, sizeof host, "%.*s", size - 2, text + 1);
    else
        snprintf(host, sizeof host, "%.*s", size, text);

    struct addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    int status = getaddrinfo(*host ? host : NULL, port, &hints, &found);
    if (status != 0) return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "%s: %s", host, gai_strerror(status));

    // Clients of a name such as localhost most often try IPv4.
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
    *address = (struct sockaddr_storage){0};
    memcpy(address, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

tum_address_text tum_format_address(const struct sockaddr_storage *address) {
    char host[64] = "";
    char port[8] = "";
    getnameinfo((const struct sockaddr *)address, sizeof *address, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);

    tum_address_text formatted;
    snprintf(formatted.text, sizeof formatted.text, address->ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    return formatted;
}

bool tum_is_loopback(const struct sockaddr_storage *address) {
    if (address->ss_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}
