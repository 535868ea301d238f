// The limits on connections, in all and from each address, over every loop. Safe from any thread.
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "protocol/errors.h"
#include "server/commands/limits.h"
#include "server/net/peers.h"

typedef struct {
    const tum_limits *limits;
    pthread_mutex_t lock; // over `peers`, and changes to `admitted`
    tum_peers peers;
    atomic_uint admitted;
    atomic_uint refused; // connections that are still open only to be told so
} tum_admission;

typedef enum { TUM_UNDECIDED, TUM_ADMITTED, TUM_SERVER_IS_FULL, TUM_ADDRESS_IS_FULL } tum_verdict;

// One socket's. Zero is one that has not asked.
typedef struct {
    tum_verdict verdict;
    tum_peer peer;
} tum_place;

void tum_admission_init(tum_admission *admission, const tum_limits *limits);
void tum_admission_free(tum_admission *admission);

// Release the result, whatever its verdict.
tum_place tum_admission_ask(tum_admission *admission, int socket);
void tum_admission_release(tum_admission *admission, tum_place place);
// Returns whether it was admitted, and otherwise says why not.
bool tum_admission_check(const tum_admission *admission, tum_place place, tum_fault *fault);
