#include "clients/c/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "clients/c/support.h"

static const char *openssl_reason(void) {
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    if (ERR_SYSTEM_ERROR(code)) return strerror(ERR_GET_REASON(code));
    const char *reason = ERR_reason_error_string(code);
    return reason ? reason : "unknown cause";
}

SSL_CTX *tum_tls_trust(const char *ca_file, tum_client_error *error) {
    ERR_clear_error();
    SSL_CTX *trust = SSL_CTX_new(TLS_client_method());
    if (trust && SSL_CTX_set_min_proto_version(trust, TLS1_2_VERSION) &&
        (ca_file ? SSL_CTX_load_verify_file(trust, ca_file) : SSL_CTX_set_default_verify_paths(trust))) {
        SSL_CTX_set_verify(trust, SSL_VERIFY_PEER, NULL);
        return trust;
    }
    tum_client_fail(error, "tls", "can't load the certificates of %s: %s", ca_file ? ca_file : "this system",
                    openssl_reason());
    SSL_CTX_free(trust);
    return NULL;
}

SSL_CTX *tum_tls_share_trust(SSL_CTX *trust) {
    if (trust) SSL_CTX_up_ref(trust);
    return trust;
}

void tum_tls_release_trust(SSL_CTX *trust) { SSL_CTX_free(trust); }

SSL *tum_tls_start(SSL_CTX *trust, const char *host, tum_client_error *error) {
    SSL *tls = SSL_new(trust);
    if (tls) {
        SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
        SSL_set_connect_state(tls);
        SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
        // An IP address must not be sent as the server's name (RFC 6066).
        bool named = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) ||
                     (SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host));
        if (named && SSL_get_rbio(tls) && SSL_get_wbio(tls)) return tls;
    }
    tum_client_fail(error, "tls", "can't start TLS with %s: %s", host, openssl_reason());
    SSL_free(tls);
    return NULL;
}

void tum_tls_free(SSL *tls) { SSL_free(tls); }
bool tum_tls_is_established(const SSL *tls) { return SSL_is_init_finished(tls); }

// Whether an operation that did not succeed is merely waiting for the server, or has met its orderly close.
static bool is_recoverable(SSL *tls, int status, tum_client_error *error) {
    int cause = SSL_get_error(tls, status);
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_ZERO_RETURN) return true;
    long verdict = SSL_get_verify_result(tls);
    const char *reason = openssl_reason();
    if (verdict != X509_V_OK)
        return tum_client_fail(error, "tls", "the server's certificate was refused: %s",
                               X509_verify_cert_error_string(verdict));
    return tum_client_fail(error, "tls", "TLS failed: %s%s", reason,
                           tum_tls_is_established(tls) ? "" : "; does the server use TLS on this port?");
}

bool tum_tls_encrypt(SSL *tls, tum_writer *plain, tum_writer *wire, tum_client_error *error) {
    ERR_clear_error();
    int status = SSL_do_handshake(tls);
    size_t size;
    if (status == 1 && plain->size) {
        status = SSL_write_ex(tls, plain->data, plain->size, &size);
        plain->size = 0;
    }
    if (status != 1 && !is_recoverable(tls, status, error)) return false;
    size_t pending = BIO_ctrl_pending(SSL_get_wbio(tls));
    if (pending && BIO_read_ex(SSL_get_wbio(tls), tum_writer_reserve(wire, pending), pending, &size))
        wire->size += size;
    return true;
}

bool tum_tls_decrypt(SSL *tls, const uint8_t *wire, size_t size, tum_writer *plain, tum_client_error *error) {
    ERR_clear_error();
    size_t done;
    if (!BIO_write_ex(SSL_get_rbio(tls), wire, size, &done))
        return tum_client_fail(error, "tls", "TLS failed: %s", openssl_reason());
    while (SSL_read_ex(tls, tum_writer_reserve(plain, SSL3_RT_MAX_PLAIN_LENGTH), SSL3_RT_MAX_PLAIN_LENGTH, &done))
        plain->size += done;
    return is_recoverable(tls, 0, error);
}
