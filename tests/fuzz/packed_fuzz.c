// The packed decoder, on a run of bins that each follow a two-byte length. Whatever it accepts must be a pose.
#include "tests/fuzz/fuzz.h"
#include "tests/protocol/packed/sender.h"
#include "tests/testing.h"

static void check_pose(const tum_packed_pose *pose) {
    double length2 = 0;
    for (int i = 0; i < 4; i++) length2 += (double)pose->rotation[i] * pose->rotation[i];
    fuzz_require(pose->id && fabs(length2 - 1) < 1e-5);
    for (int i = 0; i < 3; i++) fuzz_require(fabs(pose->position[i]) <= 0x1p44 * TUM_MAX_POSITION_STEP);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tum_packed_decoder decoder = {0};
    for (size_t at = 0, length; at + 2 <= size; at += length) {
        length = data[at] | data[at + 1] << 8;
        at += 2;
        if (length > size - at) length = size - at;
        uint8_t *bin = malloc(length + !length); // of its own size, so that a sanitizer sees a read past the end
        memcpy(bin, data + at, length);
        const tum_packed_pose *poses;
        uint32_t count;
        if (tum_packed_decode(&decoder, bin, length, &poses, &count))
            tum_packed_reset(&decoder);
        else
            fuzz_require(count == tum_packed_count(bin, length));
        for (uint32_t i = 0; i < count; i++) check_pose(&poses[i]);
        fuzz_require(decoder.slot_capacity <= 64 + size && decoder.pose_capacity <= 2 * size);
        free(bin);
    }
    tum_packed_reset(&decoder);
    return 0;
}

bool fuzz_seed(uint32_t index, tum_writer *out) {
    if (index > TUM_MAX_ROTATION_BITS - TUM_MIN_ROTATION_BITS) return false;
    sender server = {0};
    uint64_t seed = index;
    tum_packed_set_precision(&server.frame, index % 2 ? 1.0 / 512 : TUM_MIN_POSITION_STEP,
                             TUM_MIN_ROTATION_BITS + index);
    for (uint32_t i = 0; i <= index % 4; i++) {
        sent_body *body = sender_add(&server, i, 1 + i * index, i << index);
        body->position[i % 3] = random_between(&seed, -1e7f, 1e7f);
        body->velocity[index % 3] = random_between(&seed, -0.1f, 0.1f);
        set_unit(body->turn, random_between(&seed, -0.2f, 0.2f), 0.01, 0, 1);
    }
    for (uint32_t round = 0; round < 6; round++) {
        sender_step(&server, 2 + round % 2);
        bytes bin = sender_bin(&server, round != 3);
        tum_put_raw(out, (uint8_t[]){bin.size & 255, bin.size >> 8}, 2);
        tum_put_raw(out, bin.data, bin.size);
    }
    sender_free(&server);
    return true;
}
