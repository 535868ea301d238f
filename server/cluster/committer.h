// The committer takes all of a node's commit batches to the database, in order, on a thread and a connection of its
// own. Whatever is queued while one commit is under way shares the next, whichever world it is from.
//
// If the database fails, the same batches are tried until it takes them or fences them out, so a world goes on from
// where it was. Their responses wait for one lease's time, and are then in doubt.
#pragma once
#include "server/cluster/owned_world.h"

typedef struct tum_committer tum_committer;

tum_committer *tum_committer_create(tum_node *node);
// Every world must be stopped. Returns once all that was queued has been dropped.
void tum_committer_stop(tum_committer *committer);
void tum_committer_destroy(tum_committer *committer);

// False from a failure of the database until it is back.
bool tum_can_commit(const tum_committer *committer);
uint64_t tum_queued_bytes(const tum_committer *committer);

// From the world's thread. These take the batch, which the first stores at the world's `position`.
void tum_queue_batch(tum_committer *committer, tum_owned_world *world, tum_commit_batch *batch);
void tum_drop_batch(tum_owned_world *world, tum_commit_batch *batch);

// Its list of records, without the room for a header.
static inline tum_bytes tum_batch_records(const tum_commit_batch *batch) {
    return (tum_bytes){.data = batch->frame.data + TUM_FRAME_HEADER_BYTES,
                       .size = batch->frame.size - TUM_FRAME_HEADER_BYTES};
}
