// Runs a fuzz target without libFuzzer, on seeded mutations of its valid inputs: the same ones every time.
//
//   NAME_fuzz ROUNDS        mutate
//   NAME_fuzz --seeds DIR   write the valid inputs as files
#include "tests/fuzz/fuzz.h"
#include "tests/testing.h"

enum { MAX_SEEDS = 256 };

static void mutate(tum_writer *input, const tum_writer *other, uint64_t *random) {
    // Bytes that begin MessagePack's containers, long strings, wide numbers and nil.
    static const uint8_t telling[] = {0,    1,    0x7f, 0x80, 0x81, 0x90, 0x91, 0xc0,
                                      0xc6, 0xcb, 0xcf, 0xdb, 0xdd, 0xdf, 0xff};
    if (!input->size) return;
    uint32_t at = random_below(random, input->size), length = 1 + random_below(random, 16);
    if (length > input->size - at) length = input->size - at;
    switch (random_below(random, 8)) {
    case 0: input->data[at] = (uint8_t)random_bits(random); break;
    case 1: input->data[at] = telling[random_below(random, sizeof telling)]; break;
    case 2: memset(input->data + at, telling[random_below(random, sizeof telling)], length); break;
    case 3:
        memmove(input->data + at, input->data + at + length, input->size - at - length);
        input->size -= length;
        break;
    case 4:
        input->size = at;
        at = other->size ? random_below(random, other->size) : 0;
        tum_put_raw(input, other->data + at, other->size - at);
        break;
    default: input->data[at] ^= 1 << random_below(random, 8);
    }
}

// From a block of its exact size, so that a sanitizer sees a read past the end.
static void run(const tum_writer *input) {
    uint8_t *exact = malloc(input->size ? input->size : 1);
    if (input->size) memcpy(exact, input->data, input->size);
    LLVMFuzzerTestOneInput(exact, input->size);
    free(exact);
}

static void write_seed(const char *folder, uint32_t index, const tum_writer *seed) {
    char path[4096];
    snprintf(path, sizeof path, "%s/seed-%u", folder, index);
    FILE *file = fopen(path, "wb");
    fuzz_require(file && fwrite(seed->data, 1, seed->size, file) == seed->size && !fclose(file));
}

int main(int argc, char **argv) {
    static tum_writer seeds[MAX_SEEDS];
    uint32_t count = 0;
    for (; count < MAX_SEEDS && fuzz_seed(count, &seeds[count]); count++) {
        run(&seeds[count]);
        if (argc == 3) write_seed(argv[2], count, &seeds[count]);
    }
    fuzz_require(count);
    uint64_t rounds = argc == 2 ? strtoull(argv[1], NULL, 10) : 0, random = 1;
    tum_writer input = {0};
    for (uint64_t round = 0; round < rounds; round++) {
        const tum_writer *seed = &seeds[round % count];
        input.size = 0;
        tum_put_raw(&input, seed->data, seed->size);
        for (uint32_t left = 1 + random_below(&random, 3); left; left--) {
            const tum_writer *other = &seeds[random_below(&random, count)];
            mutate(&input, other, &random);
        }
        run(&input);
    }
    tum_writer_free(&input);
    for (uint32_t i = 0; i < MAX_SEEDS; i++) tum_writer_free(&seeds[i]);
    return 0;
}
