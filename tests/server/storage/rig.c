#include "tests/server/storage/rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "clients/c/params.h"
#include "server/storage/segment_file.h"

static tum_file_path log_path(const rig *test) { return tum_path_of("%s/log", test->scratch.text); }

int rig_set_up(void **state) {
    rig *test = *state = tum_alloc(1, sizeof *test);
    test->scratch = tum_path_of("%s/tumble-XXXXXX", P_tmpdir);
    assert_non_null(mkdtemp(test->scratch.text));
    test->directory = tum_path_of("%s/data", test->scratch.text);
    faulty_disk_begin(&test->disk);
    test->options = TUM_DEFAULT_DATA_DIR_OPTIONS;
    test->options.directory = test->directory.text;
    test->options.disk = &test->disk.disk;
    sem_init(&test->wakeups, 0, 0);
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

int rig_tear_down(void **state) {
    rig *test = *state;
    faulty_disk_hold_syncs(&test->disk, NULL);
    if (test->host) rig_stop(test);
    faulty_disk_end(&test->disk);
    nftw(test->scratch.text, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free(test);
    return 0;
}

// Only while the storage opens and starts, so that a sanitizer's report on the rest is seen.
static void capture_log(rig *test) {
    int log = open(log_path(test).text, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, S_IRUSR | S_IWUSR);
    test->real_stderr = dup(STDERR_FILENO);
    dup2(log, STDERR_FILENO);
    close(log);
}

static void release_log(rig *test) {
    dup2(test->real_stderr, STDERR_FILENO);
    close(test->real_stderr);
}

bool rig_has_logged(const rig *test, const char *words) {
    size_t size;
    uint8_t *log = tum_read_file(&tum_real_disk, log_path(test).text, UINT64_MAX, &size);
    bool found = log && memmem(log, size, words, strlen(words));
    free(log);
    return found;
}

static void notify(void *wakeups) { sem_post(wakeups); }

static bool start_worlds(rig *test) {
    tum_host_options options = {.threads = 2, .limits = tum_default_limits(), .guest = TUM_ROLE_ADMIN};
    test->storage =
        tum_data_dir_open(&test->options, (tum_recovery_resources){.threads = options.threads}, &test->fault);
    if (!test->storage) return false;
    test->host = tum_host_create(&options);
    test->dirty = tum_dirty_list_create(&test->host->dirty, notify, &test->wakeups);
    return tum_host_start_storage(test->host, test->storage, &test->fault);
}

bool rig_start(rig *test) {
    capture_log(test);
    bool has_started = start_worlds(test);
    release_log(test);
    if (!has_started) return false;
    tum_room *stored = tum_host_find_room(test->host, tum_text_of("main"));
    if (!stored) {
        tum_instance *instance = tum_instance_create(&test->host->config);
        instance->settings.paused = true;
        assert_true(test->storage->add_world_now(test->storage, "main", instance, &test->fault));
    }
    tum_room_release(stored);
    for (uint32_t i = 0; i < CLIENTS; i++)
        test->clients[i] = (client){.rig = test,
                                    .session = tum_session_open(test->host, test->dirty, &test->clients[i]),
                                    .zone = tum_zone_create()};
    return true;
}

// What the network loop does. Returns whether the session has finished.
static bool collect(client *to) {
    for (tum_session *dirty = tum_dirty_list_take(to->rig->dirty), *next; dirty; dirty = next) {
        next = dirty->next_dirty;
        tum_session_collect(dirty, &(tum_writer){.size = 1}, true); // takes nothing
        tum_session_release(dirty);
    }
    if (to->taken == to->input.size) to->taken = to->input.size = 0;
    size_t before = to->input.size;
    bool is_finished = tum_session_collect(to->session, &to->input, false).is_finished;
    tum_session_sent(to->session, to->input.size - before);
    return is_finished;
}

static void await_wakeup(rig *test) {
    struct timespec deadline = {.tv_sec = time(NULL) + 30};
    assert_int_equal(sem_timedwait(&test->wakeups, &deadline), 0);
}

void rig_stop(rig *test) {
    for (client *each = test->clients; each < test->clients + CLIENTS && each->session; each++) {
        tum_session_abandon(each->session);
        while (!collect(each)) await_wakeup(test);
        tum_session_release(each->session);
        tum_writer_free(&each->input);
        msgpack_zone_free(each->zone);
        each->session = NULL;
    }
    test->storage->stop(test->storage);
    tum_host_destroy(test->host);
    test->storage->close(test->storage);
    test->host = NULL;
}

void rig_cut_power(rig *test) {
    tum_file_path image = tum_path_of("%s/cut-%u", test->scratch.text, ++test->power_cuts);
    faulty_disk_cut_power(&test->disk, test->directory.text, image.text);
    faulty_disk_hold_syncs(&test->disk, NULL);
    rig_stop(test);
    test->directory = image;
}

tum_file_path rig_newest_segment(const rig *test) {
    tum_file_path folder = tum_path_of("%s/000001-main" TUM_WORLD_SUFFIX, test->directory.text);
    tum_listing segments = {0};
    assert_true(tum_list_segments(folder.text, &segments, &(tum_fault){0}));
    tum_file_path newest = tum_path_of("%s/%s", folder.text, segments.items[segments.count - 1].name);
    array_free(&segments);
    return newest;
}

// ---- Clients

void send_request(client *from, const char *method, const char *params, ...) {
    tum_writer message = {0};
    tum_put_request(&message, 1, method);
    va_list arguments;
    va_start(arguments, params);
    assert_true(tum_params_write(&message, params, &arguments, 0, &(tum_client_error){0}));
    va_end(arguments);
    tum_session_feed(from->session, message.data, message.size, NULL, true);
    tum_writer_free(&message);
}

bool has_response(client *to) {
    collect(to);
    return to->taken < to->input.size;
}

tum_code await_response(client *to) {
    while (!has_response(to)) await_wakeup(to->rig);
    msgpack_object message;
    msgpack_zone_clear(to->zone);
    assert_true(msgpack_unpack((const char *)to->input.data, to->input.size, &to->taken, to->zone, &message) > 0);
    assert_int_equal(message.via.array.size, 4);
    to->result = &message.via.array.ptr[3];
    const msgpack_object *name = tum_map_find(&message.via.array.ptr[2], "code");
    tum_code code = name ? TUM_CODE_OK + 1 : TUM_CODE_OK;
    while (name && !tum_text_is(tum_text_in(name), tum_code_name(code))) code++;
    return code;
}

uint64_t patience(void) { return tum_now_ns() + 30 * TUM_SECOND; }

void wait_a_moment(uint64_t deadline_ns) {
    assert_true(tum_now_ns() < deadline_ns);
    usleep(500);
}

uint64_t count_of(client *asker, const char *key) {
    must_call(asker, "world.info", "{}");
    return tum_map_find(asker->result, key)->via.u64;
}

tum_printed_hash hash_of(client *asker) {
    tum_printed_hash hash = {""};
    must_call(asker, "world.info", "{hash: true}");
    memcpy(hash.text, tum_map_find(asker->result, "hash")->via.str.ptr, sizeof hash.text - 1);
    return hash;
}

bool has_body(client *asker, uint32_t number) {
    return call(asker, "body.info", "{body: %s}", tum_path_of("%u", number).text) == TUM_CODE_OK;
}

void send_body(client *from, uint32_t number, uint32_t bytes) {
    send_request(from, "body.create",
                 "{bodies: [{name: %s, shape: {type: \"sphere\", radius: 1}, position: [%u, 0, 0], data: %s}]}",
                 tum_path_of("%u", number).text, 3 * number, tum_path_of("%*s", (int)bytes, "").text);
}

tum_code add_body(client *from, uint32_t number, uint32_t bytes) {
    send_body(from, number, bytes);
    return await_response(from);
}
