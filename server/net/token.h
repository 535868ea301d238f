// Tokens: JSON Web Tokens (RFC 7519) signed with HS256. No message here ever quotes a secret or a token.
#pragma once
#include "server/commands/call.h"

enum { TUM_MAX_SECRET_BYTES = 4096, TUM_ADVISED_SECRET_BYTES = 32 }; // RFC 7518, section 3.2

typedef struct {
    unsigned char bytes[TUM_MAX_SECRET_BYTES + 1];
    uint32_t size;
} tum_secret;

// The file's text, less a byte-order mark and trailing white space.
bool tum_read_secret(const char *path, tum_secret *secret, tum_fault *fault);

// `player`, `world` and `audience` may be NULL. Release the result with free().
char *tum_mint_token(const tum_secret *secret, tum_role role, const char *player, const char *world,
                     const char *audience, int64_t expiry);

// Fills in the sender's role, player and world from a token that is signed with any of the secrets. Its `aud` counts
// only if there is an `audience`.
bool tum_verify_token(const tum_secret *secrets, uint32_t secret_count, const char *audience, tum_text token,
                      tum_sender *sender, tum_fault *fault);
