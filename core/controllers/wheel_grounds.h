// How a dynamic body gives way under a wheel, held as it is by its contacts.
#pragma once
#include "core/contacts/pairs.h"

enum { TUM_FREEDOMS = 6 };

// A symmetric inverse mass matrix, in world axes about the centre of mass: three linear freedoms, then three angular.
// It is in doubles since a held freedom's terms are small differences of a free one's.
typedef struct {
    double of[TUM_FREEDOMS][TUM_FREEDOMS];
} tum_inverse_mass;

typedef struct {
    tum_inverse_mass free, held;
    float load;           // N: on all its contacts
    uint32_t wheel_count; // of any vehicle, that are on it
} tum_wheel_ground;

// With no wheels counted. It goes by the loads of the last tick.
tum_wheel_ground tum_examine_ground(const tum_pair_store *pairs, const tum_body *body);

// In 1/kg: the speed that a unit impulse gives its own point, along its own direction. `arm` is from the centre of
// mass.
float tum_inverse_mass_along(const tum_inverse_mass *inverse, v3 arm, v3 direction);
