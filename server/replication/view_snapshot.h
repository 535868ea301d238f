// The bodies of a snapshot for a client that has a view.
#pragma once
#include "server/replication/frame.h"
#include "server/replication/message.h"

typedef struct tum_subscription subscription;
typedef struct worker_scratch worker_scratch;

void view_snapshot_write(const stream_frame *frame, subscription *sub, worker_scratch *scratch, message *out);
