// A world's journal in the data directory: the tum_world_journal of server/journal/journal.h. It and its recorder
// (server/journal/recorder.h) run on the world's thread, and journal_writer.c is the half that writes.
//
// Words
//
//   world's thread  Whichever worker is running the world's room. The code that runs rooms is the *host*.
//   commit batch    The records that go to the writer together, as one frame. It is neither the client's `batch` call
//                   nor the solver's batch. The *open* one is still being added to.
//   segment         One file of a world's history: a checkpoint (its whole saved state), then the journal after it.
//   poll            The host's call to the journal after each run of the room: poll_journal.
//
// The commit path
//
//   tum_execute (server/commands/table.c) calls `admit`, then the command's handler, then `record`.
//
//   World's thread (recorder.c)
//   1. admit    Before a command is applied, its record is encoded just past the end of the open commit batch, and
//               disk space is reserved for it. If there is no space, the command is refused, and nothing has changed.
//   2. record   Once it has been applied, the batch is extended over that record, and gets a commit number if it has
//               none. The host keeps the response back until that commit ends (hosting/session.c).
//   3. submit   The batch goes to the writer's queue: before the next tick or at the next poll if a response waits for
//               it, and otherwise within 0.1 s, or at the next poll once it is large. It is never submitted in the
//               middle of a `batch` call, so a crash keeps all of that call's changes or none.
//
//   Writer's thread (journal_writer.c)
//   4. append   Each queued batch is written as one checksummed frame, at the end of the newest segment file.
//   5. sync     One fsync covers them all (group commit). An empty frame, the *seal*, is then appended to mark how far
//               the file was synced: see segment_file.h.
//   6. end      The writer calls the host's `end_commit` for each. That moves the waiting responses to their sessions'
//               output, and wakes the network loop to send them.
//
// The world doesn't wait for steps 4 to 6. So snapshots, and other clients' reads, can show a change before it is
// durable. The response to a change or a world.step, or one that gives the world's state hash, can't.
//
// Motion needs no records, since recovery computes it again; it needs only to know how far to go. A tick record says
// so each second, in a batch that has no commit and so no sync. One is synced at least every 10 s.
//
// A checkpoint is saved to memory on the world's thread, and follows the batches through the same queue. The writer
// syncs the old segment, and then starts a new one with it. If that file can't be written, the old one goes on.
//
// If a write or a sync of the journal fails, it is not tried again. The writer cuts the file back to its last sync and
// closes it. Every commit that was not yet durable fails, so its responses become `unavailable`. A change that was sent
// as a notification has no response, and is lost with no error. The world in memory is now ahead of the disk, so the
// writer recovers a copy from the file, which replaces it at the next poll. Changes are refused until a checkpoint of
// that copy has started a new segment.
//
// After a crash, recovery loads the newest segment's checkpoint, and plays its frames up to the first that is torn
// (recovery.c). That covers every change that was acknowledged. It may cover later ones too, which were written but
// never answered. The cut after a failure is not synced, and may itself fail, so a crash before the new segment exists
// can also bring back changes that were answered `unavailable`.
#pragma once
#include "server/storage/journal_writer.h"

// Gives the instance a journal, which it closes when it is destroyed. The caller may use the writer's files until the
// world runs. The other functions are for an instance that has been through this.
tum_journal_writer *tum_file_journal_attach(tum_instance *instance, tum_data_dir *dir, const char *world,
                                            const char *folder_stem);
tum_journal_writer *tum_file_journal_writer(const tum_instance *instance);

// Before the world runs: starts a segment on the caller's thread. Leaves the cause of a failure in errno.
bool tum_file_journal_first_checkpoint(tum_instance *instance, tum_checkpoint_reason reason);
// The commit of the open batch, which the next poll submits.
uint64_t tum_file_journal_await_commit(tum_instance *instance);
// Hands the world to the host. It takes the instance even if it refuses.
bool tum_file_journal_run_world(tum_instance *instance, tum_fault *fault);
