// Admission control: which of a stream's clients get a snapshot in this frame. One is skipped if its socket, window or
// budget is full, or if the tick has no time or memory left for it.
#pragma once
#include "server/replication/stream.h"

// Fills the replicator's `recipients`, and adds to its `to_close`. Returns whether any that was skipped may be ready
// soon.
bool choose_recipients(tum_replicator *replicator, snapshot_stream *stream, uint64_t now_ns, bool only_pieces);
