// The handlers of the ensemble methods. One checks its params and leaves the work to a job of the worker pool, which is
// the session's executor until that is done. So an ensemble holds up no room.
#pragma once
#include "server/hosting/room.h"

bool tum_create_ensemble(tum_call *call);
bool tum_step_ensemble(tum_call *call);
bool tum_destroy_ensemble(tum_call *call);

// Posts the work that a handler has left in the RPC's `ensemble_job`. The session comes back to its room with its reply
// written. The caller is no longer its executor.
void tum_post_ensemble_job(tum_session *session);
// When the session ends, or becomes another sender.
void tum_destroy_ensembles(tum_session *session);
