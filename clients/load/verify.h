// Checks a client's mirror against `body.get`, while the world runs.
#pragma once
#include "clients/load/load.h"

typedef struct tum_load_verifier tum_load_verifier;

tum_load_verifier *tum_load_verifier_new(tum_client *client, const tum_load_plan *plan, const tum_load_target *target,
                                         tum_load_result *result);
// After its client has been freed. Takes NULL.
void tum_load_verifier_free(tum_load_verifier *verifier);

// Call for each snapshot, once it is in the mirror.
void tum_load_verifier_snapshot(tum_load_verifier *verifier, const tum_data *snapshot);
// Asks for a few of the mirror's bodies. They are compared if the answer is from the tick of a snapshot.
void tum_load_verifier_sample(tum_load_verifier *verifier);
// Starts to check that the mirror holds the right bodies, which reads the whole world twice. `center_body` is the body
// that the client's area follows, or 0 for the origin.
void tum_load_verifier_audit(tum_load_verifier *verifier, uint32_t center_body);
bool tum_load_verifier_is_auditing(const tum_load_verifier *verifier);
