// Taking up a world that has been given to this node. Whether it is new, handed over or failed over, the steps are:
//
//   1. Raise its epoch, and wait for that to commit. No earlier owner, nor an earlier attempt, can write after this.
//   2. Read its newest segment, and recover it as a data directory's would be (server/journal/recovery.h).
//   3. Store the result as a checkpoint, which starts this node's part of its history.
//   4. Run it.
#pragma once
#include "server/cluster/owned_world.h"

// From the coordinator, with the node's lock held. Adds the world to the node's. It ends RUNNING or STOPPED.
void tum_begin_loading(tum_node *node, uint64_t id, const char *name);
