// Reconciliation makes a node's worlds agree with their rows. It keeps nothing from one time to the next, so whatever
// was missed, or was in doubt, is put right by the next.
//
//   The row says                    The node
//   mine                            loads the world, and then marks it as running
//   mine, with a target             stores its last batch and checkpoint, and then makes the target its owner
//   another's                       stops it, and once it runs there, sends its clients after it
//   destroyed, or there is none     closes it
//
// A draining node gives its worlds targets, a few at a time.
#pragma once
#include "server/cluster/node.h"

// From the coordinator. `is_settled` gets whether no world is on its way in or out, or waits to be.
bool tum_reconcile(tum_node *node, tum_database *database, bool *is_settled, tum_fault *fault);
