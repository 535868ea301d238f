// The table of nodes: joining it, renewing a lease, and removing the nodes whose leases have lapsed. Leases go by the
// database's clock alone.
#pragma once
#include "server/cluster/node.h"

// Adds a new incarnation of the node, and gives its id. If another has its address, it is replaced at the first start.
// Later that would have two processes take turns, so this then refuses with `exists`.
bool tum_register_node(tum_node *node, tum_database *database, bool is_first_start, uint64_t *id, tum_fault *fault);
// Also reports its load and its worlds. `is_member` gets false if the incarnation has been removed.
bool tum_renew_lease(tum_node *node, tum_database *database, bool *is_member, tum_fault *fault);
// Gives up its worlds too, which must all be stopped.
bool tum_unregister_node(tum_node *node, tum_database *database, tum_fault *fault);
// Those that had lapsed when `members` were read, and still have. Their worlds become orphans.
bool tum_remove_lapsed_nodes(tum_node *node, tum_database *database, const tum_members *members, tum_fault *fault);

// Replaces `members`, in the order of their addresses. Counting each one's worlds reads the whole table of worlds.
bool tum_read_members(tum_database *database, bool counts_worlds, tum_members *members, tum_fault *fault);
// NULL if there is none.
tum_member *tum_member_named(const tum_members *members, const char *address);
