// The server's certificate.
#pragma once
#include <openssl/types.h>

#include "protocol/errors.h"

// A new context from two PEM files, or NULL after a refusal.
SSL_CTX *tum_load_certificate(const char *cert_path, const char *key_path, tum_fault *fault);
// Refuses one that has expired, or whose time has not come.
bool tum_check_certificate_dates(const SSL_CTX *tls, const char *cert_path, tum_fault *fault);
