// Nothing stops a kinematic body, so what it wedges against a wall has no rigid answer. Left to the springs, the load
// would grow until the body slipped, and all that they had stored would then throw it. So in such a *jam* the kinematic
// body's contact yields: it pushes with a bounded force, and sinks in. The wall's stays as stiff as ever.
//
// An assembly is as hard to stop if a kinematic body carries it, or a motor of unlimited strength drives it against the
// world. Its island is then called *forced*, and its contacts with unjointed bodies yield in the same way.
//
// A jam is told from a heavy push by Newton's second law. The sum of the forces on the bodies that are being pushed is
// what holds them up and accelerates them. A push far beyond that sum, and beyond their weight, is only being cancelled
// by another. What a joint bears is not in the sum, so a kinematic body still overcomes a brake or a stiff spring.
#pragma once
#include "core/base/table.h"
#include "core/contacts/contact.h"

// A contact that may have to yield.
typedef struct {
    const tum_contact *contact;
    uint32_t island;
} tum_pushing_contact;

// All is zero for an island that has no such contact, unless it is forced.
typedef struct {
    float yield_force; // N: of one contact
    v3 push;           // N: the sum of those contacts' loads. In a kinematic tank, those of the sides cancel.
    float greatest;    // N: of those loads. Between two jaws, this is all that shows.
    v3 support;        // N: the sum of the forces on what they push. It is found only near the yield force.
    // N: the greatest load that its weight or that sum accounts for. Levers may explain more, so with joints it is 0,
    // unless it is forced.
    float explained;
    bool is_forced, is_jammed;
} tum_island_load;

// One step's. Zero is an empty one.
typedef struct {
    TUM_ARRAY(tum_island_load) islands; // none, if all would be zero
    TUM_ARRAY(tum_pushing_contact) pushing;
    tum_table yielding; // from a contact's address to its island
} tum_jams;

// N, or 0 for a contact that is not to yield.
static inline float tum_yield_force(const tum_jams *jams, const tum_contact *contact) {
    uint32_t island = tum_table_find(&jams->yielding, (uintptr_t)contact);
    return island == TUM_NONE ? 0 : jams->islands.items[island].yield_force;
}

// These are of the island of a body that is being solved.
struct tum_plan;
// N: the most that an overlap alone should load a contact with.
float tum_most_overlap_load(const struct tum_plan *plan, uint32_t slot);
bool tum_is_forced(const struct tum_plan *plan, uint32_t slot);
