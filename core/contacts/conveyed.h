// One step's contacts on conveyors. They are kept apart, since a contact has no room to spare and few need this.
#pragma once
#include "core/base/table.h"
#include "core/contacts/contact.h"

typedef struct {
    TUM_ARRAY(v3) velocities;
    tum_table by_contact; // from its address
} tum_conveyed;

// Zero for a contact that is not on a conveyor.
static inline v3 tum_conveyed_velocity(const tum_conveyed *conveyed, const tum_contact *contact) {
    uint32_t index = tum_table_find(&conveyed->by_contact, (uintptr_t)contact);
    return index == TUM_NONE ? v3_splat(0) : conveyed->velocities.items[index];
}
