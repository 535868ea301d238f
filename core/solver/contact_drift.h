// How a contact's point moves over a body that turns on it.
//
// A manifold is found once a tick. If its arm were then held still, a block that rocks on an edge would be pushed along
// the tangent and not round the circle, and a rolling coin's weight would act where it was half a tick before. Each is
// an error of the first order in the tick, which makes or loses energy. So the arm moves at a steady rate through the
// substeps. The point is taken to be a feature of the smaller body, on a face of the larger.
#pragma once
#include "core/solver/solver_body.h"

struct tum_body_store;

// m/s: the rate of change of `arm`, which is from the centre of mass. `spin` is relative to the other body, and
// `normal` points into this one. `is_edged` gets whether it has edges to rock on.
v3 tum_arm_drift(const struct tum_body_store *store, const tum_solver_body *body, v3 spin, v3 arm, v3 normal, float dt,
                 bool *is_edged);
