// The signature and header of a JSON Web Token (RFC 7515). libjwt 1.10 refuses any `typ` but "JWT", ignores `crit`,
// and gives one error for every cause, so it only mints them.
#pragma once
#include <jansson.h>

#include "protocol/errors.h"
#include "protocol/text.h"
#include "server/net/token.h"

// The claims of a token that is signed with any of these keys by HS256, or NULL after a refusal. Release with
// json_decref.
json_t *tum_signed_claims(tum_text token, const tum_secret *keys, uint32_t key_count, tum_fault *fault);
