// Which requests a browser may make. The check of Host stops DNS rebinding; that of Origin stops other sites' pages.
#pragma once
#include <stdbool.h>

#include "core/base/memory.h"

// What the operator has allowed. "*" allows all.
typedef TUM_ARRAY(const char *) tum_allow_list;

// Whether the operator's text could ever match: NAME[:PORT], and SCHEME://NAME[:PORT] or "null".
bool tum_is_host_pattern(const char *text);
bool tum_is_origin_pattern(const char *text);

// `host` is the header. Ports are ignored, since a proxy or a container changes them.
bool tum_host_is_allowed(const char *host, const tum_allow_list *hosts);
// The server's own origin is the one that `host` names. Without TLS that may be https, by way of a proxy.
bool tum_origin_is_allowed(const char *origin, const char *host, bool has_tls, const tum_allow_list *origins);
