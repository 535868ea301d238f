#include "server/journal/commit_batch.h"

#include <assert.h>

tum_commit_batch *tum_commit_batch_create(void) {
    tum_commit_batch *batch = tum_alloc(1, sizeof *batch);
    tum_put_raw(&batch->frame, (uint8_t[TUM_FRAME_HEADER_BYTES]){0}, TUM_FRAME_HEADER_BYTES);
    batch->list_offset = tum_begin_array(&batch->frame);
    return batch;
}

tum_commit_batch *tum_commit_batch_of_checkpoint(const tum_checkpoint *checkpoint) {
    assert(checkpoint->state);
    tum_commit_batch *batch = tum_alloc(1, sizeof *batch);
    batch->checkpoint = *checkpoint;
    return batch;
}

void tum_commit_batch_destroy(tum_commit_batch *batch) {
    tum_writer_free(&batch->frame);
    free(batch->checkpoint.state);
    free(batch);
}

size_t tum_commit_batch_record_bytes(const tum_commit_batch *batch) {
    size_t first_record = batch->list_offset + sizeof(uint32_t); // past the list's count
    assert(batch->frame.size >= first_record);
    return batch->frame.size - first_record;
}
