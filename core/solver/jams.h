// Nothing stops a kinematic body, so what it wedges against a wall has no rigid answer. Left to the springs, the load
// would grow until the body slipped, and all that they had stored would then throw it. So in such a *jam* the kinematic
// body's contact yields: it pushes with a bounded force, and sinks in. The wall's stays as stiff as ever.
//
// A jam is told from a heavy push by Newton's second law. The sum of the forces from all that an island can't move is
// what holds it up and accelerates it. A load far beyond that sum, and beyond its weight, is only being cancelled by
// another. What a joint bears is not in the sum, so a kinematic body still forces a motor or a stiff spring.
#pragma once
#include "core/base/table.h"
#include "core/contacts/contact.h"

// All is zero for an island that has no contact with a kinematic body.
typedef struct {
    float yield_force; // N: of one contact
    v3 push;           // N: the sum of its kinematic contacts' loads. In a kinematic tank, those of the sides cancel.
    float greatest;    // N: of those loads. Between two jaws, this is all that shows.
    // N: the sum of its contacts' forces from static and kinematic bodies. It is found only near the yield force.
    v3 support;
    // N: the greatest load that its weight or that sum accounts for. Levers may explain more, so with joints it is 0.
    float explained;
    bool is_jammed;
} tum_island_load;

// One step's. Zero is an empty one.
typedef struct {
    TUM_ARRAY(tum_island_load) islands; // none, if no contact is with a kinematic body
    tum_table yielding;                 // from a contact's address to its island
} tum_jams;

// N, or 0 for a contact that is not to yield.
static inline float tum_yield_force(const tum_jams *jams, const tum_contact *contact) {
    uint32_t island = tum_table_find(&jams->yielding, (uintptr_t)contact);
    return island == TUM_NONE ? 0 : jams->islands.items[island].yield_force;
}
