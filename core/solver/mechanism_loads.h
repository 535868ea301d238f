// What a group's loads change in its equations: joints give way, and light bodies get more inertia. See mechanism.h.
#pragma once
#include "core/solver/mechanism_rows.h"

// From the loads of the last tick.
TUM_KERNEL(void, tum_predict_added_inertia, tum_mechanism_group *group, float h);
// From the last answer, in the lanes where that `is_sound`. `weight` is the impulse of all that acts on the mechanism,
// in N s. Only joints in `lanes` give way or stiffen. Returns the lanes where the answer was far off.
TUM_KERNEL(wmask, tum_review_mechanism_loads, tum_mechanism_group *group, wf weight, wmask lanes, wmask is_sound,
           float h);
