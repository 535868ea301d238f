// TLS as a filter between two buffers. OpenSSL never touches the socket, so it can't block or raise SIGPIPE.
#pragma once
#include <openssl/types.h>
#include <tumble/client.h>

#include "protocol/writer.h"

// Trusts the certificates in `ca_file`, or the system's if that is NULL. Any number of connections may share it.
SSL_CTX *tum_tls_trust(const char *ca_file, tum_client_error *error);
// Takes another reference, to be released too. Both take NULL.
SSL_CTX *tum_tls_share_trust(SSL_CTX *trust);
void tum_tls_release_trust(SSL_CTX *trust);

// The server's certificate must be for `host`, a name or an IP address.
SSL *tum_tls_start(SSL_CTX *trust, const char *host, tum_client_error *error);
void tum_tls_free(SSL *tls);

// Appends to `wire` all that is to be sent. `plain` is left alone until the handshake is done, and then emptied.
bool tum_tls_encrypt(SSL *tls, tum_writer *plain, tum_writer *wire, tum_client_error *error);
bool tum_tls_decrypt(SSL *tls, const uint8_t *wire, size_t size, tum_writer *plain, tum_client_error *error);
bool tum_tls_is_established(const SSL *tls);
