#include "server/commands/memory_budget.h"

#include <assert.h>
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "core/base/memory.h"

enum {
    MIB = 1 << 20,
    MIN_MARGIN_BYTES = 24 * MIB,    // a thread's stack is 8 MiB
    MARGIN_SHARE = 32,              // and one part in this many of the limit
    MAX_UNMEASURED_BYTES = 2 * MIB, // of small claims, after which the system is read again
    // Steps come too often for a reading each. One that asks for a small part of the room may use a recent reading.
    RECENT_MS = 10,
    STEP_SHARE = 8,
    TRIM_MS = 100, // between trims of the heap for small claims, since a trim holds up every thread that allocates
};

// No request is near it, and sums of this stay within 64 bits.
#define MAX_REQUEST_BYTES (INT64_C(1) << 50)

struct tum_memory_budget {
    tum_memory_sources sources;
    uint64_t max_resident_bytes;
    pthread_mutex_t lock;         // held from a reading to the claim that rests on it
    _Atomic int64_t left, margin; // at the last reading
    _Atomic int64_t unmeasured;   // small claims since then
    _Atomic int64_t claimed, reserved;
    _Atomic int64_t read_at_ms;
    int64_t trimmed_at_ms;
};

// What must be free for a request to be granted.
typedef struct {
    int64_t bytes;
    int64_t margin_quarters;     // how much of the margin must stay free
    bool yields_to_reservations; // reserved bytes count as in use
} request;

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t clamp_bytes(uint64_t bytes) { return bytes < MAX_REQUEST_BYTES ? (int64_t)bytes : MAX_REQUEST_BYTES; }

// The sums are read before the system is. Otherwise a claim that was allocated and released in between would be in
// neither.
typedef struct {
    tum_memory_limit limit;
    int64_t claimed, reserved;
} reading;

static reading read_system(tum_memory_budget *budget) {
    reading now = {.claimed = atomic_load(&budget->claimed), .reserved = atomic_load(&budget->reserved)};
    atomic_store(&budget->unmeasured, 0);
    now.limit = tum_read_memory_limit(&budget->sources, budget->max_resident_bytes);
    atomic_store(&budget->left, tum_memory_left(now.limit));
    atomic_store(&budget->margin, MIN_MARGIN_BYTES + (int64_t)now.limit.limit_bytes / MARGIN_SHARE);
    atomic_store(&budget->read_at_ms, now_ms());
    return now;
}

static int64_t room_for(const tum_memory_budget *budget, request wanted, int64_t claimed, int64_t reserved) {
    return atomic_load(&budget->left) - atomic_load(&budget->margin) * wanted.margin_quarters / 4 - claimed -
           (wanted.yields_to_reservations ? reserved : 0);
}

static int64_t room_at_last_reading(const tum_memory_budget *budget, request wanted) {
    return room_for(budget, wanted, atomic_load(&budget->claimed), atomic_load(&budget->reserved));
}

static bool small_claim_fits(tum_memory_budget *budget, request wanted) {
    int64_t unmeasured = atomic_fetch_add(&budget->unmeasured, wanted.bytes);
    return unmeasured < MAX_UNMEASURED_BYTES && wanted.bytes + unmeasured <= room_at_last_reading(budget, wanted);
}

static bool step_fits_easily(const tum_memory_budget *budget, request wanted) {
    return now_ms() - atomic_load(&budget->read_at_ms) < RECENT_MS &&
           wanted.bytes * STEP_SHARE + atomic_load(&budget->unmeasured) <= room_at_last_reading(budget, wanted);
}

// With the lock held.
static bool fits(tum_memory_budget *budget, request wanted, tum_fault *fault) {
    reading now = read_system(budget);
    if (wanted.bytes <= room_for(budget, wanted, now.claimed, now.reserved)) return true;

    // What was freed in small pieces counts as in use until the allocator is told to hand it back.
    if (wanted.bytes >= TUM_SMALL_CLAIM_BYTES || now_ms() - budget->trimmed_at_ms >= TRIM_MS) {
        budget->trimmed_at_ms = now_ms();
        if (malloc_trim(0)) now = read_system(budget);
    }

    int64_t room = room_for(budget, wanted, now.claimed, now.reserved);
    if (wanted.bytes <= room) return true;
    return tum_refuse(fault, TUM_CODE_LIMIT,
                      "not enough memory: this needs about %" PRId64 " MiB, and the server can spare %" PRId64
                      " of %" PRIu64 " MiB (%s)",
                      (wanted.bytes + MIB - 1) / MIB, room > 0 ? room / MIB : 0, now.limit.limit_bytes / MIB,
                      now.limit.name);
}

static bool add_if_it_fits(tum_memory_budget *budget, request wanted, _Atomic int64_t *sum, int64_t bytes,
                           tum_fault *fault) {
    pthread_mutex_lock(&budget->lock);
    bool is_granted = fits(budget, wanted, fault);
    if (is_granted) atomic_fetch_add(sum, bytes);
    pthread_mutex_unlock(&budget->lock);
    return is_granted;
}

tum_memory_budget *tum_memory_budget_create(const char *root, uint32_t max_mib) {
    tum_memory_budget *budget = tum_alloc(1, sizeof *budget);
    budget->sources = tum_find_memory_sources(root);
    budget->max_resident_bytes = (uint64_t)max_mib * MIB;
    pthread_mutex_init(&budget->lock, NULL);
    read_system(budget);
    return budget;
}

void tum_memory_budget_destroy(tum_memory_budget *budget) {
    pthread_mutex_destroy(&budget->lock);
    free(budget);
}

static request request_for(int64_t bytes, tum_memory_use use) {
    bool is_small = bytes < TUM_SMALL_CLAIM_BYTES;
    if (use == TUM_MEMORY_GROWTH)
        return (request){.bytes = bytes, .margin_quarters = is_small ? 3 : 4, .yields_to_reservations = true};
    if (use == TUM_MEMORY_URGENT || is_small) return (request){.bytes = bytes, .margin_quarters = 1};
    return (request){.bytes = bytes, .margin_quarters = 2, .yields_to_reservations = true};
}

bool tum_claim_memory(tum_memory_budget *budget, uint64_t bytes, tum_memory_use use, tum_fault *fault) {
    bool is_small = bytes < TUM_SMALL_CLAIM_BYTES;
    if (!budget || !bytes || (is_small && (use == TUM_MEMORY_BRIEF || use == TUM_MEMORY_URGENT))) return true;
    request wanted = request_for(clamp_bytes(bytes), use);
    if (is_small && small_claim_fits(budget, wanted)) return true;
    return add_if_it_fits(budget, wanted, is_small ? &budget->unmeasured : &budget->claimed, wanted.bytes, fault);
}

bool tum_has_memory(tum_memory_budget *budget, uint64_t bytes, tum_memory_use use, tum_fault *fault) {
    return !budget || add_if_it_fits(budget, request_for(clamp_bytes(bytes), use), &budget->claimed, 0, fault);
}

void tum_release_memory(tum_memory_budget *budget, uint64_t bytes) {
    if (!budget || bytes < TUM_SMALL_CLAIM_BYTES) return;
    // The last reading is from before these bytes were allocated, so it has aged by as much.
    atomic_fetch_add(&budget->unmeasured, clamp_bytes(bytes));
    assert(atomic_load(&budget->claimed) >= clamp_bytes(bytes));
    atomic_fetch_sub(&budget->claimed, clamp_bytes(bytes));
}

void tum_set_reservation(tum_memory_budget *budget, uint64_t *reserved, uint64_t bytes) {
    int64_t change = clamp_bytes(bytes) - clamp_bytes(*reserved);
    *reserved = bytes;
    if (!budget || !change) return;
    if (change < 0) atomic_fetch_sub(&budget->unmeasured, change); // it has probably been allocated
    atomic_fetch_add(&budget->reserved, change);
}

bool tum_reserve_memory(tum_memory_budget *budget, uint64_t *reserved, uint64_t bytes, uint64_t due, tum_fault *fault) {
    // A step this small fits the margin, and to hold it would free nothing.
    if (budget && due >= TUM_SMALL_CLAIM_BYTES) {
        request now = {.bytes = clamp_bytes(due), .margin_quarters = 2};
        if (!step_fits_easily(budget, now) && !add_if_it_fits(budget, now, &budget->unmeasured, 0, fault)) return false;

        request more = {
            .bytes = clamp_bytes(bytes) - clamp_bytes(*reserved), .margin_quarters = 2, .yields_to_reservations = true};
        if (more.bytes >= TUM_SMALL_CLAIM_BYTES && !step_fits_easily(budget, more)) {
            if (!add_if_it_fits(budget, more, &budget->reserved, more.bytes, fault)) return false;
            *reserved = bytes;
        }
    }
    tum_set_reservation(budget, reserved, bytes);
    return true;
}

tum_memory_report tum_report_memory(tum_memory_budget *budget) {
    return (tum_memory_report){
        .limit = tum_read_memory_limit(&budget->sources, budget->max_resident_bytes),
        .reserved_bytes = (uint64_t)(atomic_load(&budget->claimed) + atomic_load(&budget->reserved)),
    };
}
