#include "server/net/jws.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <strings.h>

#include "core/base/memory.h"

#define NOT_SIGNED "token: not a JWT signed by HS256"

enum { HEADER, CLAIMS, SIGNATURE, PARTS };

typedef struct {
    unsigned char *data;
    size_t size;
} bytes;

// With or without padding. Release `out` whatever this returns. OpenSSL reads only standard base64, in whole groups.
static bool decode_base64url(tum_text text, bytes *out) {
    while (text.size && text.data[text.size - 1] == '=') text.size--;
    size_t padded_size = ((size_t)text.size + 3) / 4 * 4;
    unsigned char *standard = tum_alloc(padded_size + 1, 1);
    memset(standard, 'A', padded_size);

    bool is_valid = text.size % 4 != 1;
    for (uint32_t i = 0; i < text.size; i++) {
        standard[i] = (unsigned char)text.data[i];
        if (standard[i] == '-')
            standard[i] = '+';
        else if (standard[i] == '_')
            standard[i] = '/';
        else if (!isalnum(standard[i]))
            is_valid = false;
    }

    *out = (bytes){.data = tum_alloc(padded_size + 1, 1), .size = (size_t)text.size * 3 / 4};
    is_valid = is_valid && EVP_DecodeBlock(out->data, standard, (int)padded_size) >= 0;
    free(standard);
    return is_valid;
}

static tum_text text_between(const char *start, const char *end) {
    return (tum_text){.data = start, .size = (uint32_t)(end - start)};
}

static bool split_token(tum_text token, bytes parts[PARTS], tum_text *signed_text, tum_fault *fault) {
    for (uint32_t i = 0; i < token.size; i++)
        if (isspace((unsigned char)token.data[i]))
            return tum_refuse(fault, TUM_CODE_FORBIDDEN, NOT_SIGNED ": it holds white space");

    const char *first_dot = token.size ? memchr(token.data, '.', token.size) : NULL;
    const char *last_dot = first_dot ? memrchr(token.data, '.', token.size) : NULL;
    bool ok = first_dot != last_dot && decode_base64url(text_between(token.data, first_dot), &parts[HEADER]) &&
              decode_base64url(text_between(first_dot + 1, last_dot), &parts[CLAIMS]) &&
              decode_base64url(text_between(last_dot + 1, token.data + token.size), &parts[SIGNATURE]);
    if (!ok) return tum_refuse(fault, TUM_CODE_FORBIDDEN, NOT_SIGNED ": want three parts in base64url, joined by dots");

    *signed_text = text_between(token.data, last_dot);
    return true;
}

// NULL unless it is an object. An integer may be too large for 64 bits.
static json_t *parse_object(bytes text, json_error_t *error) {
    json_t *value = json_loadb((const char *)text.data, text.size, JSON_DECODE_INT_AS_REAL, error);
    if (json_is_object(value)) return value;
    json_decref(value);
    return NULL;
}

static tum_quoted quote(const json_t *value) {
    return json_is_string(value) ? tum_quote(tum_text_of(json_string_value(value))) : (tum_quoted){"not a string"};
}

static bool check_algorithm(const json_t *header, tum_fault *fault) {
    const json_t *algorithm = json_object_get(header, "alg");
    if (!header) return tum_refuse(fault, TUM_CODE_FORBIDDEN, NOT_SIGNED ": its header is not a JSON object");
    if (!algorithm) return tum_refuse(fault, TUM_CODE_FORBIDDEN, NOT_SIGNED ": its header has no alg");
    return (json_is_string(algorithm) && !strcmp(json_string_value(algorithm), "HS256")) ||
           tum_refuse(fault, TUM_CODE_FORBIDDEN, NOT_SIGNED ": its alg is %s", quote(algorithm).text);
}

static bool is_signed_with(tum_text signed_text, bytes signature, const tum_secret *key) {
    unsigned char wanted[SHA256_DIGEST_LENGTH];
    return signature.size == sizeof wanted &&
           HMAC(EVP_sha256(), key->bytes, (int)key->size, (const unsigned char *)signed_text.data, signed_text.size,
                wanted, NULL) &&
           CRYPTO_memcmp(signature.data, wanted, sizeof wanted) == 0;
}

static bool check_signature(tum_text signed_text, bytes signature, const tum_secret *keys, uint32_t key_count,
                            tum_fault *fault) {
    for (uint32_t i = 0; i < key_count; i++)
        if (is_signed_with(signed_text, signature, &keys[i])) return true;
    return tum_refuse(fault, TUM_CODE_FORBIDDEN, NOT_SIGNED " with this server's secret");
}

// The server knows no extension, so any that is critical voids the token (section 4.1.11).
static bool check_extensions(const json_t *header, tum_fault *fault) {
    const json_t *critical = json_object_get(header, "crit");
    if (!critical) return true;
    const json_t *first = json_array_get(critical, 0);
    if (!json_is_string(first))
        return tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: crit must be absent, or a list of extensions' names");
    return tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: crit names the extension %s, which this server doesn't know",
                      quote(first).text);
}

// It is a media type, in any case, whose "application/" may be left out (section 4.1.9). Another type marks a token
// that was made for another purpose (RFC 8725, section 3.11).
static bool check_type(const json_t *header, tum_fault *fault) {
    static const char prefix[] = "application/";
    const json_t *type = json_object_get(header, "typ");
    if (!type || json_is_null(type)) return true;

    const char *name = json_is_string(type) ? json_string_value(type) : "";
    if (!strncasecmp(name, prefix, strlen(prefix))) name += strlen(prefix);
    return !strcasecmp(name, "jwt") || !strcasecmp(name, "at+jwt") ||
           tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: typ is %s; want \"JWT\", \"at+jwt\" or none",
                      quote(type).text);
}

// jansson's own message would quote the token.
static json_t *parse_claims(bytes text, tum_fault *fault) {
    json_error_t error = {0};
    json_t *claims = parse_object(text, &error);
    if (claims) return claims;
    bool has_nul = json_error_code(&error) == json_error_null_character;
    tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: its claims %s", has_nul ? "hold a NUL" : "are not a JSON object");
    return NULL;
}

json_t *tum_signed_claims(tum_text token, const tum_secret *keys, uint32_t key_count, tum_fault *fault) {
    bytes parts[PARTS] = {0};
    tum_text signed_text = {0};
    json_t *claims = NULL;
    if (split_token(token, parts, &signed_text, fault)) {
        json_t *header = parse_object(parts[HEADER], NULL);
        if (check_algorithm(header, fault) && check_signature(signed_text, parts[SIGNATURE], keys, key_count, fault) &&
            check_extensions(header, fault) && check_type(header, fault))
            claims = parse_claims(parts[CLAIMS], fault);
        json_decref(header);
    }
    for (int part = 0; part < PARTS; part++) free(parts[part].data);
    return claims;
}
