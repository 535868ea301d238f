// The properties of a body that are one number each. This table alone gives each its field in tum_body_def, its default
// and range, its place in saved states, and its key in commands and in the reference.
#pragma once
#include "core/base/limits.h"
#include "core/base/maths.h"

// The default of a property that is then worked out from the others.
#define TUM_DERIVED (-1)

// Which bodies `body.info` gives a property for.
typedef enum { TUM_OF_ANY_BODY, TUM_OF_A_CHARACTER } tum_scalar_scope;

// X(name, default, least, most, scope, first format of saved states that holds it, meaning)
//
// The rows are in the order that they are saved in, so new ones go last.
#define TUM_BODY_SCALARS(X)                                                                                            \
    X(friction, 0.6, 0, 100, TUM_OF_ANY_BODY, 1, "A pair uses the geometric mean.")                                    \
    X(restitution, 0, 0, 1, TUM_OF_ANY_BODY, 1, "A pair uses the larger.")                                             \
    X(linear_damping, 0, 0, 1000, TUM_OF_ANY_BODY, 1, "Per second.")                                                   \
    X(angular_damping, 0, 0, 1000, TUM_OF_ANY_BODY, 1, "Per second.")                                                  \
    X(rolling_resistance, 0, 0, 10, TUM_OF_ANY_BODY, 1, "Slows a body that rolls.")                                    \
    X(gravity_scale, 1, -1000, 1000, TUM_OF_ANY_BODY, 1, "Multiplies the world's gravity.")                            \
    X(max_force, TUM_DERIVED, 0, TUM_MAX_FORCE, TUM_OF_ANY_BODY, 1,                                                    \
      "The most that a player's forces add up to in a tick. By default 50 N per kg, or 0 for a character or a "        \
      "vehicle.")                                                                                                      \
    X(max_impulse, TUM_DERIVED, 0, TUM_MAX_FORCE, TUM_OF_ANY_BODY, 1,                                                  \
      "The most that a player's impulses add up to in a second. By default 10 N·s per kg, or 0 for a character or "   \
      "a vehicle.")                                                                                                    \
    X(step_height, 0.3, 0, TUM_MAX_SIZE, TUM_OF_A_CHARACTER, 1, "The tallest step that a character climbs.")           \
    X(max_slope, 0.7853982, 0, TUM_PI / 2, TUM_OF_A_CHARACTER, 1, "The steepest slope that a character walks up.")     \
    X(max_speed, 10, 0, TUM_MAX_SPEED, TUM_OF_A_CHARACTER, 1, "Caps a player's `character.move`.")                     \
    X(max_jump, 5, 0, TUM_MAX_SPEED, TUM_OF_A_CHARACTER, 1, "Caps a player's jump, in m/s.")

#define TUM_SCALAR_INDEX(name, ...) TUM_SCALAR_##name,
enum { TUM_BODY_SCALARS(TUM_SCALAR_INDEX) TUM_BODY_SCALAR_COUNT };
#undef TUM_SCALAR_INDEX

// A row of the table, as data.
typedef struct {
    const char *name;
    float fallback;
    double least, most;
    tum_scalar_scope scope;
    uint32_t first_format;
} tum_body_scalar;

extern const tum_body_scalar tum_body_scalars[TUM_BODY_SCALAR_COUNT];
