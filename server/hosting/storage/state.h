// What the files of storage share: store.c has the directory, ledger.c a world's side, and scribe.c the disk's.
#pragma once
#include "server/hosting/storage/ledger.h"
#include "server/hosting/storage/recovery.h"
#include "server/hosting/storage/store.h"

enum {
    // Reserved space that clients' commands may not use, so that leaves and hashes can be stored on a full disk.
    TUM_MARGIN_BYTES = 32 << 10,
};

#define TUM_RETRY_NS TUM_SECOND

// A world on its way from the disk to the host.
typedef struct {
    tum_numbered folder, newest;
    tum_name name;
    uint64_t sound_bytes, torn_bytes; // of the newest segment
    bool is_replaced;
    tum_recovered recovered;
    tum_instance *instance;
} tum_stored_world;

// A stored world that is not running. Its name stays its own for as long as its folder is in the directory.
typedef struct {
    tum_name name; // empty if no file of it can be read; the hint in `stem` then stands for it
    char stem[NAME_MAX + 1];
    bool is_aside;
} tum_unloaded_world;

struct tum_store {
    tum_store_options options;
    int lock_file;
    tum_host *host;
    tum_pool *scribes;
    TUM_ARRAY(tum_stored_world) found;      // until it starts
    TUM_ARRAY(tum_unloaded_world) unloaded; // unchanged once it has started
    _Atomic uint64_t last_folder;
    _Atomic uint64_t queued_bytes; // of records, in all parcels that were sent off
    atomic_uint running;           // ledgers of the host's worlds whose last parcel is yet to be written
    atomic_bool is_stopping;
};

// What a world hands to the disk at once. After a crash its records are all there, or none is.
typedef struct tum_parcel {
    struct tum_parcel *next;
    tum_writer frame; // room for a header, then a list of records
    size_t count_at;
    uint32_t records;
    uint64_t commit; // 0 if it need not be synced

    void *state; // a checkpoint of the world after those records, or NULL
    size_t state_size;
    tum_segment_label label;

    bool is_last, erases;
} tum_parcel;

typedef enum {
    TUM_LEDGER_SOUND,
    TUM_LEDGER_BROKEN,   // a write or sync failed, and the scribe must reload the world
    TUM_LEDGER_DETACHED, // the world is as the disk has it, but has no segment to write to
    TUM_LEDGER_DOOMED,   // a new world could not be added to the store
} tum_ledger_health;

typedef struct {
    tum_journal journal;
    tum_job job; // its scribe: one runs at a time
    tum_store *store;
    tum_name name;
    char folder_stem[NAME_MAX + 1];

    _Atomic tum_ledger_health health;
    _Atomic int64_t credit;       // reserved bytes that no record has claimed
    _Atomic uint64_t state_bytes; // about what a checkpoint would take, as of the last parcel
    atomic_bool checkpoint_is_due, checkpoint_is_pending, has_failed_checkpoint;

    pthread_mutex_t lock; // over this group
    tum_parcel *first, *last;
    tum_room *room;         // to wake; NULL before its first round and after its last
    tum_instance *reloaded; // for the room to take
    bool is_posted, is_closed;

    // Over the segment's descriptor and these two. The world's thread takes it only when it is out of credit.
    pthread_mutex_t space_lock;
    uint64_t reserved_end;
    bool is_full;

    // The scribe's.
    tum_segment_file segment;
    uint64_t segment_number, checkpoint_bytes, sealed_bytes;
    bool is_published, is_running, has_reloaded;

    // The world's thread's.
    struct tum_tally {
        tum_parcel *open;      // or NULL
        size_t admitted_bytes; // past the open frame's end: a command that may yet be refused
        bool is_awaited, knows_room, has_ended;
        bool has_changed; // since the checkpoint
        bool has_moved_since_commit, is_as_recovered;
        uint64_t last_commit, marked_tick;
        uint64_t send_by_ns, sync_by_ns, checkpoint_by_ns, retry_ns;
        uint64_t started_ns;       // the present tick or command
        uint64_t redo_ns;          // how long recovery would take from the checkpoint
        uint64_t save_ns, hash_ns; // what each last cost
        uint64_t hashed_items;     // bodies, joints and contacts when `hash_ns` was measured
        bool lacks_memory;         // for its last checkpoint
        uint64_t hash_credit_ns, credited_at_ns, hashed_at_ns;
    } tally;
} tum_ledger;

// Detached. Make it an instance's journal, which the instance closes when it is destroyed.
tum_ledger *tum_ledger_create(tum_store *store, const char *name, const char *folder_stem);
// A parcel that holds only a checkpoint; or NULL, with ENOMEM in errno, if there is no memory for one.
tum_parcel *tum_ledger_checkpoint(tum_ledger *ledger, tum_instance *instance, tum_occasion occasion);
// The commit of what it has gathered, which goes out with the room's next round.
uint64_t tum_ledger_await(tum_ledger *ledger);
void tum_parcel_free(tum_parcel *parcel);

// From any thread. `parcel` may be NULL, to have the scribe look for other work.
void tum_scribe_post(tum_ledger *ledger, tum_parcel *parcel);
// The scribe then frees the ledger.
void tum_scribe_dismiss(tum_ledger *ledger);
// From any thread: makes `bytes` of credit beyond the margin. Leaves the cause of a failure in errno.
bool tum_scribe_reserve(tum_ledger *ledger, uint64_t bytes);
// Between commands: keeps what was reserved for a large one, which was then refused, from passing to the next segment.
void tum_scribe_forfeit_excess(tum_ledger *ledger);

// These do the scribe's work in place, before a room has the ledger. Each leaves the cause of a failure in errno.
bool tum_scribe_begin_segment(tum_ledger *ledger, const tum_parcel *checkpoint);
bool tum_scribe_publish(tum_ledger *ledger);

tum_file_path tum_ledger_folder(const tum_ledger *ledger, const char *suffix);
