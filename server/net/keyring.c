#include "server/net/keyring.h"

#include <pthread.h>

#include "server/system/log.h"

struct tum_keyring {
    const char *const *paths;
    const char *audience;
    uint32_t count;
    pthread_rwlock_t lock; // over the secrets
    tum_secret secrets[];
};

static bool read_secret(const char *path, tum_secret *secret, tum_fault *fault) {
    if (!tum_read_secret(path, secret, fault)) return false;
    if (secret->size < TUM_ADVISED_SECRET_BYTES)
        tum_log(TUM_LOG_WARNING, "the secret is shorter than %d bytes, so whoever has a token might guess it",
                TUM_ADVISED_SECRET_BYTES);
    return true;
}

tum_keyring *tum_keyring_open(const char *const *paths, uint32_t count, const char *audience, tum_fault *fault) {
    tum_keyring *keyring = tum_alloc(1, sizeof *keyring + count * sizeof(tum_secret));
    keyring->paths = paths;
    keyring->audience = audience;
    keyring->count = count;

    // By default a stream of readers could keep a new secret out for ever.
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&keyring->lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);

    for (uint32_t i = 0; i < count; i++) {
        tum_fault cause;
        if (read_secret(paths[i], &keyring->secrets[i], &cause)) continue;
        if (count == 1)
            *fault = cause;
        else
            tum_refuse(fault, cause.code, "number %u of %u: %s", i + 1, count, cause.message);
        tum_keyring_close(keyring);
        return NULL;
    }
    return keyring;
}

void tum_keyring_close(tum_keyring *keyring) {
    if (!keyring) return;
    pthread_rwlock_destroy(&keyring->lock);
    free(keyring);
}

void tum_keyring_reload(tum_keyring *keyring) {
    tum_secret *fresh = tum_copy(keyring->secrets, keyring->count * sizeof(tum_secret));
    uint32_t read_count = 0;
    for (uint32_t i = 0; i < keyring->count; i++) {
        tum_fault fault;
        if (read_secret(keyring->paths[i], &fresh[i], &fault)) {
            read_count++;
        } else {
            fresh[i] = keyring->secrets[i];
            tum_log(TUM_LOG_ERROR, "kept the old secret of %s: %s", keyring->paths[i], fault.message);
        }
    }

    // All at once, so that a secret that moves from one file to another is never missing.
    pthread_rwlock_wrlock(&keyring->lock);
    memcpy(keyring->secrets, fresh, keyring->count * sizeof(tum_secret));
    pthread_rwlock_unlock(&keyring->lock);
    free(fresh);
    if (read_count) tum_log(TUM_LOG_INFO, "read %u of %u secrets again", read_count, keyring->count);
}

bool tum_keyring_verify(void *context, tum_text token, tum_sender *sender, tum_fault *fault) {
    tum_keyring *keyring = context;
    pthread_rwlock_rdlock(&keyring->lock);
    bool is_valid = tum_verify_token(keyring->secrets, keyring->count, keyring->audience, token, sender, fault);
    pthread_rwlock_unlock(&keyring->lock);
    return is_valid;
}
