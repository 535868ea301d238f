// Addresses as an operator writes them: HOST:PORT, with an IPv6 host in brackets.
#pragma once
#include <sys/socket.h>

#include "protocol/errors.h"

// An empty host is every interface. A name is looked up.
bool tum_parse_address(const char *text, struct sockaddr_storage *address, tum_fault *fault);

typedef struct {
    char text[80];
} tum_address_text;
tum_address_text tum_format_address(const struct sockaddr_storage *address);
bool tum_is_loopback(const struct sockaddr_storage *address);
