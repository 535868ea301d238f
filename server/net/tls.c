// The protocol inside TLS, and the certificate that HTTPS shares.
#include <openssl/err.h>

#include "server/net/link.h"

static bool flush(tum_link *link) {
    link->is_sending = !tum_link_write(link);
    if (link->is_sending && !link->is_closing) lws_callback_on_writable(link->wsi);
    return !link->is_sending;
}

static bool send_bytes(void *context, const uint8_t *data, size_t size) {
    tum_link *link = context;
    link->unsent = data;
    link->unsent_end = data + size;
    return flush(link);
}

static int refuse_plain_text(tum_link *link) {
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_BAD_REQUEST, "this port speaks only TLS: connect to tls://HOST:PORT");
    tum_writer notice = {0};
    tum_put_fault_notice(&notice, "error", &fault);
    send_bytes(link, notice.data, notice.size);
    tum_writer_free(&notice);
    link->is_sending = false;
    return -1;
}

int tum_on_tls(tum_link *link, enum lws_callback_reasons reason, void *data, size_t size) {
    static const tum_transport transport = {.send = send_bytes,
                                            .set_reading = tum_link_set_reading,
                                            .finish = tum_link_finish,
                                            .close = tum_link_close,
                                            .has_hung_up = tum_link_has_hung_up};
    // The handshake is done. libwebsockets has no call for a raw socket that is ready, so ask for one.
    if (reason == LWS_CALLBACK_SSL_INFO) lws_callback_on_writable(link->wsi);
    if (reason != LWS_CALLBACK_RAW_RX && reason != LWS_CALLBACK_RAW_WRITEABLE) return 0;
    if (tum_link_lacks_tls(link)) return refuse_plain_text(link);
    if (!link->connection && !tum_link_connect(link, &transport)) return -1;
    if (reason == LWS_CALLBACK_RAW_RX)
        tum_connection_received(link->connection, data, size);
    else if (link->is_sending && flush(link))
        tum_connection_sent(link->connection);
    return 0;
}

// ---- The certificate

static bool refuse_file(tum_fault *fault, const char *flag, const char *path, const char *wanted) {
    unsigned long error = ERR_get_error();
    const char *reason = ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "%s: can't use %s (%s); want %s", flag, path,
                      reason ? reason : "unknown error", wanted);
}

static bool load(SSL_CTX *tls, const tum_web_options *options, tum_fault *fault) {
    ERR_clear_error();
    SSL_CTX_set_default_passwd_cb_userdata(tls, ""); // or it would ask at the terminal
    if (SSL_CTX_use_certificate_chain_file(tls, options->tls_cert) != 1)
        return refuse_file(fault, "--tls-cert", options->tls_cert, "a PEM certificate, followed by its chain");
    if (SSL_CTX_use_PrivateKey_file(tls, options->tls_key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(tls) != 1)
        return refuse_file(fault, "--tls-key", options->tls_key, "the certificate's PEM key, with no passphrase");
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION);
    return true;
}

bool tum_load_certificate(SSL_CTX *tls, const tum_web_options *options, tum_fault *fault) {
    SSL_CTX *trial = SSL_CTX_new(TLS_server_method());
    bool is_loaded = load(trial, options, fault) && load(tls, options, fault);
    SSL_CTX_free(trial);
    return is_loaded;
}
