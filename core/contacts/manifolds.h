// From the shapes' manifolds to a pair's contacts.
#pragma once
#include "core/contacts/pairs.h"

enum { TUM_MOST_UPDATED_PAIRS = 512 };

// Finds the manifolds of up to that many pairs anew, and carries the old contacts' forces over to them for warm
// starting. Returns how many had a composite shape. The caller keeps the store's `with_contacts`. Safe from many
// threads at once, for different pairs.
uint32_t tum_update_manifolds(const tum_pair_store *pairs, tum_pair *const *stale, uint32_t count, uint32_t worker);
