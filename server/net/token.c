#include "server/net/token.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <jwt.h>
#include <time.h>

#include "server/net/jws.h"

// A backend's clock may run ahead of the server's, and its tokens are used at once.
enum { NOT_BEFORE_LEEWAY_SECONDS = 60 };

bool tum_read_secret(const char *path, tum_secret *secret, tum_fault *fault) {
    static const char byte_order_mark[3] = {'\xef', '\xbb', '\xbf'};
    FILE *file = fopen(path, "rbe");
    size_t size = file ? fread(secret->bytes, 1, sizeof secret->bytes, file) : 0;
    int error = !file || ferror(file) ? errno : 0;
    if (file) fclose(file);

    // The path is left out, since it may be the secret itself, given by mistake.
    if (error) return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "can't read the file: %s", strerror(error));
    if (size > TUM_MAX_SECRET_BYTES)
        return tum_refuse(fault, TUM_CODE_LIMIT, "%s is longer than %d bytes", path, TUM_MAX_SECRET_BYTES);
    if (memchr(secret->bytes, 0, size) || tum_utf8_prefix((const char *)secret->bytes, size) < size)
        return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "%s is not UTF-8 text; it may be UTF-16 or binary", path);

    if (size >= sizeof byte_order_mark && !memcmp(secret->bytes, byte_order_mark, sizeof byte_order_mark)) {
        size -= sizeof byte_order_mark;
        memmove(secret->bytes, secret->bytes + sizeof byte_order_mark, size);
    }
    while (size && isspace(secret->bytes[size - 1])) size--;
    secret->size = (uint32_t)size;
    return size ||
           tum_refuse(fault, TUM_CODE_BAD_REQUEST, "%s is empty; make one with: openssl rand -hex 32 > FILE", path);
}

char *tum_mint_token(const tum_secret *secret, tum_role role, const char *player, const char *world,
                     const char *audience, int64_t expiry) {
    jwt_t *jwt = NULL;
    bool failed = jwt_new(&jwt) || jwt_set_alg(jwt, JWT_ALG_HS256, secret->bytes, (int)secret->size) ||
                  jwt_add_grant(jwt, "role", tum_role_names[role]) || jwt_add_grant_int(jwt, "exp", expiry) ||
                  (player && jwt_add_grant(jwt, "sub", player)) || (world && jwt_add_grant(jwt, "world", world)) ||
                  (audience && jwt_add_grant(jwt, "aud", audience));
    char *token = failed ? NULL : jwt_encode_str(jwt);
    jwt_free(jwt);
    return token;
}

// A null claim counts as absent.
static const json_t *claim(const json_t *claims, const char *key) {
    const json_t *value = json_object_get(claims, key);
    return json_is_null(value) ? NULL : value;
}

static bool check_times(const json_t *claims, tum_fault *fault) {
    const json_t *expiry = claim(claims, "exp");
    const json_t *start = claim(claims, "nbf");
    double now = (double)time(NULL);
    if (!json_is_number(expiry) || (start && !json_is_number(start)))
        return tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: %s must be a number of seconds since 1970",
                          json_is_number(expiry) ? "nbf" : "exp is required, and");

    if (json_number_value(expiry) <= now)
        return tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: expired %.0f s ago", now - json_number_value(expiry));
    if (json_number_value(start) > now + NOT_BEFORE_LEEWAY_SECONDS)
        return tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: not valid for another %.0f s (nbf)",
                          json_number_value(start) - now);
    return true;
}

static bool is_text(const json_t *value, const char *text) {
    return json_is_string(value) && !strcmp(json_string_value(value), text);
}

// It is one name or a list of them (RFC 7519, section 4.1.3).
static bool check_audience(const json_t *claims, const char *audience, tum_fault *fault) {
    const json_t *given = claim(claims, "aud");
    if (!audience || is_text(given, audience)) return true;
    for (size_t i = 0; i < json_array_size(given); i++)
        if (is_text(json_array_get(given, i), audience)) return true;
    return tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: aud %s %s (--audience)",
                      given ? "doesn't name" : "is required, and must name", tum_quote(tum_text_of(audience)).text);
}

static bool read_role(const json_t *claims, tum_role *role, tum_fault *fault) {
    const char *name = json_string_value(claim(claims, "role"));
    for (tum_role candidate = TUM_ROLE_SPECTATOR; name && candidate <= TUM_ROLE_ADMIN; candidate++) {
        if (strcmp(name, tum_role_names[candidate]) != 0) continue;
        *role = candidate;
        return true;
    }
    return tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: role must be \"admin\", \"player\" or \"spectator\"");
}

// Leaves `name` as it is if the claim is absent.
static bool read_name(const json_t *claims, const char *key, tum_name *name, tum_fault *fault) {
    const json_t *value = claim(claims, key);
    if (!value) return true;
    size_t size = json_string_length(value);
    if (!size || size > TUM_MAX_NAME_BYTES)
        return tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: %s must be a string of 1 to %d bytes", key,
                          TUM_MAX_NAME_BYTES);
    tum_name_copy(name, (tum_text){.data = json_string_value(value), .size = (uint32_t)size});
    return true;
}

static bool read_claims(const json_t *claims, tum_sender *sender, tum_fault *fault) {
    if (!check_times(claims, fault) || !read_role(claims, &sender->role, fault) ||
        !read_name(claims, "sub", &sender->player, fault) || !read_name(claims, "world", &sender->world, fault))
        return false;
    if (sender->player.text[0] == '#')
        return tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: sub may not begin with #, which marks a guest");
    if (sender->player.text[0]) return true;

    snprintf(sender->player.text, sizeof sender->player.text, "#guest-%" PRIu64, sender->id);
    return sender->role != TUM_ROLE_PLAYER ||
           tum_refuse(fault, TUM_CODE_FORBIDDEN, "token: a player's needs sub, the player's name");
}

bool tum_verify_token(const tum_secret *secrets, uint32_t secret_count, const char *audience, tum_text token,
                      tum_sender *sender, tum_fault *fault) {
    json_t *claims = tum_signed_claims(token, secrets, secret_count, fault);
    if (!claims) return false;
    bool is_valid = check_audience(claims, audience, fault) && read_claims(claims, sender, fault);
    json_decref(claims);
    return is_valid;
}
