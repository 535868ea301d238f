// The secrets that a server's tokens may be signed with. The main thread may read them again while others check tokens.
#pragma once
#include "server/net/token.h"

typedef struct tum_keyring tum_keyring;

// The paths and `audience`, which may be NULL, must outlive it. Returns NULL after a refusal.
tum_keyring *tum_keyring_open(const char *const *paths, uint32_t count, const char *audience, tum_fault *fault);
void tum_keyring_close(tum_keyring *keyring);
// Reads each file again, and logs the outcome. A file that can't be used keeps its old secret.
void tum_keyring_reload(tum_keyring *keyring);

// A tum_host_options.verify_token, whose context is a tum_keyring.
bool tum_keyring_verify(void *keyring, tum_text token, tum_sender *sender, tum_fault *fault);
