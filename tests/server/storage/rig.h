// A host that stores its worlds on a faulty disk, with admins for clients and no sockets. Its first world is paused.
#pragma once
#include <semaphore.h>

#include "server/hosting/room.h"
#include "server/hosting/storage_host.h"
#include "server/storage/data_dir.h"
#include "tests/server/storage/faulty_disk.h"
#include "tests/testing.h"

enum { CLIENTS = 2 };

typedef struct {
    struct rig *rig;
    tum_session *session;
    tum_writer input;
    size_t taken;
    msgpack_zone *zone;
    const msgpack_object *result; // of the last response
} client;

typedef struct rig {
    faulty_disk disk;
    tum_file_path scratch, directory;
    tum_data_dir_options options;
    tum_storage *storage;
    tum_host *host;
    tum_dirty_list *dirty;
    sem_t wakeups;
    client clients[CLIENTS];
    tum_fault fault; // why it didn't start
    uint32_t power_cuts;
    int real_stderr;
} rig;

// For cmocka.
int rig_set_up(void **state);
int rig_tear_down(void **state);

bool rig_start(rig *test);
void rig_stop(rig *test);
// Stops it, and moves to a directory that holds only what was synced before this call.
void rig_cut_power(rig *test);
// During the last start.
bool rig_has_logged(const rig *test, const char *words);
// In the folder of the first world.
tum_file_path rig_newest_segment(const rig *test);

// `params` is a template of the C client's.
void send_request(client *from, const char *method, const char *params, ...) __attribute__((format(printf, 3, 4)));
tum_code await_response(client *to);
bool has_response(client *to);
#define call(from, ...) (send_request(from, __VA_ARGS__), await_response(from))
#define must_call(from, ...) assert_int_equal(call(from, __VA_ARGS__), TUM_CODE_OK)
// For as long as it is unavailable.
#define call_until_done(from, ...)                                                                                     \
    for (uint64_t deadline = patience(); call(from, __VA_ARGS__) != TUM_CODE_OK;) wait_a_moment(deadline)

uint64_t patience(void);
// Fails the test once the deadline has passed.
void wait_a_moment(uint64_t deadline_ns);

// Of the first world.
uint64_t count_of(client *asker, const char *key);
tum_printed_hash hash_of(client *asker);
bool has_body(client *asker, uint32_t number);
// Sends a body.create whose journal record has about `bytes` bytes, 900 at most.
void send_body(client *from, uint32_t number, uint32_t bytes);
tum_code add_body(client *from, uint32_t number, uint32_t bytes);
