// The range of every number that a world holds.
#pragma once

#define TUM_MAX_COORDINATE 1e7 // m
#define TUM_MIN_SIZE 1e-3      // m
#define TUM_MAX_SIZE 1e5       // m
#define TUM_MIN_MASS 1e-6      // kg
#define TUM_MAX_MASS 1e15      // kg
#define TUM_MAX_FORCE 1e18     // N, N m, N s or N m s
#define TUM_MAX_SPEED 1e4      // m/s
#define TUM_MAX_SPIN 1e3       // rad/s

// A centre of mass can start this far out: its body at the edge of the range, and its shape far from its origin.
#define TUM_MAX_CENTER (8 * TUM_MAX_COORDINATE) // m
// Masses and speeds in range give no force or impulse near this. A larger one means that the solver has diverged, and
// is reset to zero before it can overflow.
#define TUM_MAX_LOAD 1e32f // N, N m or N s

enum { TUM_MAX_NAME_BYTES = 128, TUM_MAX_DATA_BYTES = 1024 };
