// Reading and checking what an ensemble.step asks.
#pragma once
#include "server/commands/call.h"
#include "server/hosting/ensemble.h"

// An order, and the storage that it points into. Start from zero.
typedef struct {
    tum_ensemble_order order;
    TUM_ARRAY(tum_replacement) replacements;
    TUM_ARRAY(void *) blocks;
} tum_order_builder;

void tum_order_builder_free(tum_order_builder *builder);
// Fills in all but the columns. Free the builder, whatever this returns.
bool tum_read_ensemble_order(const tum_call *call, const tum_ensemble *ensemble, tum_order_builder *builder);
// The order that makes a new ensemble's copies.
void tum_order_reset_of_all(const tum_ensemble *ensemble, tum_order_builder *builder);
