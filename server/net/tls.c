#include "server/net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "core/base/memory.h"

enum { NOT_BEFORE_LEEWAY_SECONDS = 300 }; // an issuer's clock may run ahead, and a renewal is taken up at once

static bool refuse_file(tum_fault *fault, const char *flag, const char *path, const char *wanted) {
    unsigned long error = ERR_get_error();
    const char *reason = ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    // OpenSSL gives this reason for a key whose type is not the certificate's.
    if (ERR_GET_LIB(error) == ERR_LIB_SSL && ERR_GET_REASON(error) == SSL_R_NO_CERTIFICATE_ASSIGNED)
        reason = "key type mismatch";
    return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "%s: can't use %s (%s); want %s", flag, path,
                      reason ? reason : "unknown error", wanted);
}

static bool load(SSL_CTX *tls, const char *cert_path, const char *key_path, tum_fault *fault) {
    ERR_clear_error();
    SSL_CTX_set_default_passwd_cb_userdata(tls, ""); // or it would ask at the terminal
    if (SSL_CTX_use_certificate_chain_file(tls, cert_path) != 1)
        return refuse_file(fault, "--tls-cert", cert_path, "a PEM certificate, followed by its chain");
    if (SSL_CTX_use_PrivateKey_file(tls, key_path, SSL_FILETYPE_PEM) != 1 || SSL_CTX_check_private_key(tls) != 1)
        return refuse_file(fault, "--tls-key", key_path, "the certificate's PEM key, with no passphrase");
    return true;
}

SSL_CTX *tum_load_certificate(const char *cert_path, const char *key_path, tum_fault *fault) {
    SSL_CTX *tls = tum_checked(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);         // a quiet client then holds none
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF); // tickets resume sessions, and take no memory here

    if (load(tls, cert_path, key_path, fault)) return tls;
    SSL_CTX_free(tls);
    return NULL;
}

bool tum_check_certificate_dates(const SSL_CTX *tls, const char *cert_path, tum_fault *fault) {
    const X509 *certificate = SSL_CTX_get0_certificate(tls);
    time_t soon = time(NULL) + NOT_BEFORE_LEEWAY_SECONDS;
    if (X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0)
        return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "--tls-cert: %s has expired", cert_path);
    if (X509_cmp_time(X509_get0_notBefore(certificate), &soon) > 0)
        return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "--tls-cert: %s is not valid yet", cert_path);
    return true;
}
