// One client's snapshot message: its envelope, bodies, removals and events.
#pragma once
#include "server/replication/frame.h"

typedef struct tum_subscription subscription;
typedef struct worker_scratch worker_scratch;

// Safe for different subscriptions at once.
void snapshot_write(const stream_frame *frame, subscription *sub, worker_scratch *scratch);
