#include "server/cli/trace.h"

#include <string.h>

#include "core/base/memory.h"

#define LOG10_OF_2 0.30102999566398120
#define TEN_TO_THE_17 100000000000000000u

// Rows are formatted a page at a time, whose chunks the workers share.
enum { CHUNK_ROWS = 64, CHUNKS = 16, ROW_BYTES = 16 * TUM_NUMBER_BYTES };

static char *format_integer(char *out, uint64_t number) {
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    return mempcpy(out, digits + first, sizeof digits - first);
}

// Writes digits / 10^places.
static char *format_decimal(char *out, uint64_t digits, int places) {
    char text[20];
    int count = (int)(format_integer(text, digits) - text);
    int whole = count > places ? count - places : 0;
    out = whole ? mempcpy(out, text, (size_t)whole) : mempcpy(out, "0", 1);
    if (!places) return out;

    *out++ = '.';
    for (int zero = count; zero < places; zero++) *out++ = '0';
    return mempcpy(out, text + whole, (size_t)(count - whole));
}

// printf is ten times slower, and a trace is mostly numbers. With the number as m / 2^shift, its digits are
// m * 10^places / 2^shift, which is exact in 128 bits while 10^places is below 2^75.
char *tum_format_number(char *out, double number) {
    double size = fabs(number);
    if (size == 0) return signbit(number) ? mempcpy(out, "-0", 2) : mempcpy(out, "0", 1);
    if (size < 1e-5 || size >= 1e15) return out + snprintf(out, TUM_NUMBER_BYTES, "%.17g", number);
    if (number < 0) *out++ = '-';

    int exponent;
    unsigned __int128 scaled = (uint64_t)(frexp(size, &exponent) * 0x1p53);
    int shift = 53 - exponent;

    // The binary exponent gives the decimal one to within 1, so this makes 17 or 18 digits.
    int places = 16 - (int)floor((exponent - 1) * LOG10_OF_2);
    for (int i = 0; i < places; i++) scaled *= 10;
    if (scaled >> shift >= TEN_TO_THE_17) {
        scaled /= 10;
        places--;
    }

    uint64_t digits = (uint64_t)(((scaled >> (shift - 1)) + 1) >> 1); // rounded to the nearest
    while (places > 0 && digits % 10 == 0) {
        digits /= 10;
        places--;
    }
    return format_decimal(out, digits, places);
}

static char *format_row(char *out, uint64_t tick, const tum_body_state *body) {
    double numbers[] = {body->position.x,        body->position.y, body->position.z,         body->rotation.x,
                        body->rotation.y,        body->rotation.z, body->rotation.w,         body->velocity.x,
                        body->velocity.y,        body->velocity.z, body->angular_velocity.x, body->angular_velocity.y,
                        body->angular_velocity.z};
    out = format_integer(out, tick);
    *out++ = ',';
    out = format_integer(out, body->id);
    for (size_t i = 0; i < TUM_COUNT_OF(numbers); i++) {
        *out++ = ',';
        out = tum_format_number(out, numbers[i]);
    }
    return mempcpy(out, body->asleep ? ",1\n" : ",0\n", 3);
}

typedef struct {
    const tum_world *world;
    const tum_id *ids;
    uint32_t count;
    char *text;
    size_t sizes[CHUNKS];
} page;

static void format_chunk(void *context, uint32_t chunk, uint32_t worker) {
    (void)worker;
    page *rows = context;
    char *start = rows->text + (size_t)chunk * CHUNK_ROWS * ROW_BYTES;
    char *out = start;
    for (uint32_t i = chunk * CHUNK_ROWS; i < u32_min((chunk + 1) * CHUNK_ROWS, rows->count); i++) {
        tum_body_state body;
        tum_body_read(rows->world, rows->ids[i], &body);
        out = format_row(out, tum_world_tick(rows->world), &body);
    }
    rows->sizes[chunk] = (size_t)(out - start);
}

FILE *tum_trace_open(const char *path) {
    FILE *trace = fopen(path, "w");
    if (trace) fputs("tick,id,x,y,z,qx,qy,qz,qw,vx,vy,vz,wx,wy,wz,asleep\n", trace);
    return trace;
}

bool tum_trace_write(FILE *trace, const tum_world *world, tum_pool *pool) {
    uint32_t count = tum_world_statistics(world).bodies;
    tum_id *ids = tum_alloc(count, sizeof *ids);
    tum_world_list_bodies(world, ids);
    page rows = {.world = world, .text = tum_alloc(u32_min(count, CHUNKS * CHUNK_ROWS), ROW_BYTES)};

    for (uint32_t first = 0; first < count && !ferror(trace); first += rows.count) {
        rows.ids = ids + first;
        rows.count = u32_min(count - first, CHUNKS * CHUNK_ROWS);
        uint32_t chunks = (rows.count + CHUNK_ROWS - 1) / CHUNK_ROWS;
        tum_parallel_for(pool, chunks, format_chunk, &rows);
        for (uint32_t i = 0; i < chunks; i++)
            fwrite(rows.text + (size_t)i * CHUNK_ROWS * ROW_BYTES, 1, rows.sizes[i], trace);
    }

    free(rows.text);
    free(ids);
    return !ferror(trace);
}
