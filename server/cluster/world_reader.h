// Reading a world that another node runs, for a copy of it. Its newest checkpoint and the journal since are played as
// for a failover, so the copy has every change that was acknowledged. Nothing is written, and the owner never knows.
#pragma once
#include "server/cluster/requests.h"

// Sets the request's `state`, or leaves it NULL if there is no such world.
tum_step_outcome tum_read_world(tum_request_job *job);
