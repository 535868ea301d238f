// Contacts on bodies whose surfaces have materials, or move as conveyors.
#pragma once
#include "core/bodies/body_store.h"
#include "core/contacts/conveyed.h"

typedef struct {
    float friction, restitution;
} tum_mixture;

// Divides each manifold whose points are on different materials, so that a sledge with one runner on mud slews round.
// Gives each of the resulting manifolds its friction and restitution.
void tum_split_by_material(const tum_body *a, const tum_body *b, tum_contacts *found,
                           tum_mixture mixtures[TUM_MAX_MANIFOLDS]);
// The material at these arms from their centres: b's, or if that has none there, a's; or NULL.
const tum_material *tum_contact_material(const tum_body *a, const tum_body *b, v3 normal, v3 arm_a, v3 arm_b);

// How fast conveyors move a's surface across b's, in m/s and world axes.
v3 tum_contact_surface_velocity(const tum_body *a, const tum_body *b, const tum_contact *contact);

typedef struct {
    const tum_contact *contact;
    v3 velocity; // from tum_contact_surface_velocity
} tum_conveyed_contact;
