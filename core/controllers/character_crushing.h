// Giving way to *pushers*: bodies that a character can't stop. Those are kinematic ones, heavier dynamic ones that
// lift it, and static ones that trap it.
//
// Each face of a pusher that it meets is a plane, and it slides clear of those as far as other things let it. If it
// can't get clear it is *crushed*: it stays where it is, inside the pusher. It then keeps that plane for as long as the
// two overlap, since the shortest way out might by then be on the far side.
#pragma once
#include "core/controllers/character_sweeps.h"

// Whether the character gives way to a contact with this normal, which points at it.
bool tum_is_pushed_by(const tum_mover *m, const tum_body *other, v3 normal);

// As the tick begins: the nearest place to `at` that is clear of the pushers, or as near to clear as it can get.
v3 tum_leave_pushers(tum_mover *m, v3 at);

typedef struct {
    v3 at;
    bool is_lifted, is_pressed_down; // by a face that it can stand on, and by one from above
} tum_yielding;

// Likewise as the tick ends, for a path from `from`, which is clear of them as it begins, to `to`.
tum_yielding tum_yield_to_pushers(tum_mover *m, v3 from, v3 to);
