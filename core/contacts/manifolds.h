// From the shapes' manifolds to a pair's contacts.
#pragma once
#include "core/contacts/pairs.h"

// Finds a pair's manifolds anew, and carries the old contacts' forces over to them for warm starting. The caller keeps
// the store's `with_contacts`. Safe from many threads at once, for different pairs.
void tum_update_manifolds(const tum_pair_store *pairs, tum_pair *pair, uint32_t worker);
// Starts loading the parts of meshes that two pairs will read. Each pair is given as `later`, and then as `soon`.
void tum_prefetch_meshes(const tum_pair_store *pairs, uint32_t later, uint32_t soon);
