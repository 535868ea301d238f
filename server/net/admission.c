#include "server/net/admission.h"

#include <assert.h>

void tum_admission_init(tum_admission *admission, const tum_limits *limits) {
    *admission = (tum_admission){.limits = limits};
    pthread_mutex_init(&admission->lock, NULL);
}

void tum_admission_free(tum_admission *admission) {
    tum_peers_free(&admission->peers);
    pthread_mutex_destroy(&admission->lock);
}

tum_place tum_admission_ask(tum_admission *admission, int socket) {
    struct sockaddr_storage address = {0}; // and so it stays if the peer has gone already
    getpeername(socket, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    tum_place place = {.verdict = TUM_ADMITTED, .peer = tum_peer_at(&admission->peers, &address)};

    pthread_mutex_lock(&admission->lock);
    if (admission->admitted >= admission->limits->max_connections)
        place.verdict = TUM_SERVER_IS_FULL;
    else if (!tum_peers_admit(&admission->peers, place.peer, admission->limits->max_address_connections))
        place.verdict = TUM_ADDRESS_IS_FULL;
    atomic_fetch_add(place.verdict == TUM_ADMITTED ? &admission->admitted : &admission->refused, 1);
    pthread_mutex_unlock(&admission->lock);
    return place;
}

void tum_admission_release(tum_admission *admission, tum_place place) {
    if (place.verdict == TUM_UNDECIDED) return;
    if (place.verdict != TUM_ADMITTED) {
        admission->refused--;
        return;
    }

    pthread_mutex_lock(&admission->lock);
    assert(admission->admitted > 0);
    admission->admitted--;
    tum_peers_release(&admission->peers, place.peer);
    pthread_mutex_unlock(&admission->lock);
}

bool tum_admission_check(const tum_admission *admission, tum_place place, tum_fault *fault) {
    assert(place.verdict != TUM_UNDECIDED);
    if (place.verdict == TUM_SERVER_IS_FULL)
        return tum_refuse(fault, TUM_CODE_LIMIT, "the server has its limit of %u connections (--max-connections)",
                          admission->limits->max_connections);
    if (place.verdict == TUM_ADDRESS_IS_FULL)
        return tum_refuse(fault, TUM_CODE_LIMIT,
                          "this client's address has its limit of %u connections (--max-address-connections)",
                          admission->limits->max_address_connections);
    return true;
}
