// Nothing stops a kinematic body, so what it wedges against a wall has no rigid answer. Left to the springs, the load
// would grow until the body slipped, and all that they had stored would then throw it. So in such a *jam* the kinematic
// body's contact yields: it pushes with a bounded force, and sinks in. The wall's stays as stiff as ever.
//
// A dynamic body is as hard to stop if it is fixed to a moving kinematic one, or if a motor of unlimited strength
// drives it against the world. It is then called *forced*. Both kinds are *pushers*.
//
// An island's *push* is the power of its pushers over their speed, so loads that only hold or grip it count for
// nothing. It is jammed if all of these hold:
//   - The push is beyond its weight.
//   - It is beyond the sum of the contact forces on the island from pushers and walls. By Newton's second law, that sum
//     is what accelerates it or loads its joints, so the rest is only being cancelled.
//   - One of its loaded contacts has sunk deep. A lever cancels forces too, but its load is steady, and is borne.
#pragma once
#include "core/base/table.h"
#include "core/contacts/contact.h"

// A contact through which a pusher does work.
typedef struct {
    const tum_contact *contact;
    uint32_t island;
} tum_pushing_contact;

// All is zero for an island that no pusher touches.
typedef struct {
    float yield_force; // N: of one contact
    float power;       // W: of its pushers
    float speed;       // m/s: the fastest of those contacts
    float greatest;    // N: of their loads
    // These are found only near the yield force.
    v3 support; // N: the sum of the contact forces from pushers and walls
    bool has_sunk, is_jammed;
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

// These are for a body that is being solved.
struct tum_plan;
// N: the most that an overlap alone should load a contact of its island with.
float tum_most_overlap_load(const struct tum_plan *plan, uint32_t slot);
bool tum_is_forced(const struct tum_plan *plan, uint32_t slot);
