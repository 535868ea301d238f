// A splice is a run of bytes that belongs inside a writer, but is held by reference. The clients that see a whole world
// get the same bodies, so one copy waits for them all, and is put into each message only as that is sent.
#pragma once
#include "protocol/writer.h"

// They never change, and any thread may release them.
typedef struct tum_shared_bytes tum_shared_bytes;

// The caller has one reference.
tum_shared_bytes *tum_shared_bytes_create(const uint8_t *data, size_t size);
// `bytes` may be NULL.
void tum_shared_bytes_release(tum_shared_bytes *bytes);

// Zero is none.
typedef struct {
    tum_shared_bytes *bytes; // with a reference
    size_t size;
    size_t at; // the offset in its writer
} tum_splice;

// One at the present end of the writer.
tum_splice tum_splice_make(const tum_writer *writer, tum_shared_bytes *bytes);

// Each of these leaves `splice` as none, and takes one that is none already.
void tum_splice_drop(tum_splice *splice);
// Copies its bytes into their place in the writer.
void tum_splice_insert(tum_splice *splice, tum_writer *writer);
// Appends `from`, with its bytes in their place, to `to`.
void tum_splice_gather(tum_splice *splice, const tum_writer *from, tum_writer *to);
