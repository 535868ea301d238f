// What a client that predicts gets with its snapshots: a partial state (core/world/subset.h), as a delta from the one
// before, and how early its inputs have come.
#pragma once
#include "server/replication/frame.h"
#include "server/replication/message.h"

typedef struct tum_subscription subscription;
typedef struct worker_scratch worker_scratch;
typedef struct prediction_feed prediction_feed;

// Of `predict`, in `subscribe`.
extern const tum_schema prediction_schema;

bool prediction_start(subscription *sub, const tum_value *params, double rate, tum_fault *fault);
// Takes NULL.
void prediction_free(prediction_feed *feed);
// The client has forgotten its last state.
void prediction_restart(prediction_feed *feed);

bool prediction_is_due(const stream_frame *frame, const subscription *sub);
// Writes nothing unless it is due. Safe for different subscriptions at once.
void prediction_write(const stream_frame *frame, subscription *sub, worker_scratch *scratch, message *out);
