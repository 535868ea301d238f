// Starting from what a crash, a failing disk or another version left.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "server/journal/records.h"
#include "tests/server/storage/rig.h"

static void write_file(const char *path, const uint8_t *bytes, size_t size) {
    int file = open(path, O_WRONLY | O_TRUNC);
    assert_true(tum_write_all(&tum_real_disk, file, bytes, size, 0));
    close(file);
}

typedef struct {
    tum_file_path path;
    uint8_t *bytes;
    size_t size, ends[3]; // of the checkpoint, and of two commands' frames, each with its seal
} sample;

static sample write_sample(rig *test) {
    sample made = {.path = tum_path_of("%s/sample", test->scratch.text)};
    tum_segment_file file;
    assert_true(tum_segment_create(&file, &test->disk.disk, made.path.text,
                                   &(tum_segment_label){.world = {"w"}, .version = {"1"}, .tick = 7},
                                   (tum_bytes){(const uint8_t *)"state", 5}));
    made.ends[0] = file.size;
    for (uint32_t i = 1; i < 3; i++) {
        uint8_t frame[64] = {0}; // of zeros, which look most like a seal
        assert_true(tum_segment_append(&file, frame, sizeof frame) && tum_segment_sync_and_seal(&file));
        made.ends[i] = file.size;
    }
    tum_segment_close(&file, file.size);
    made.bytes = tum_read_file(&tum_real_disk, made.path.text, UINT64_MAX, &made.size);
    return made;
}

// The frames that it has, or -1 if it is refused.
static int read_sample(const rig *test, uint64_t most_bytes, size_t *torn_bytes) {
    tum_segment segment;
    tum_fault fault;
    if (!tum_segment_read(&segment, &tum_real_disk, test->scratch.text, "sample", most_bytes, &fault)) {
        assert_non_null(strstr(fault.message, "/sample is damaged"));
        return -1;
    }
    int frames = (int)segment.frames.count;
    *torn_bytes = segment.torn_bytes;
    tum_segment_free(&segment);
    return frames;
}

static void a_file_cut_anywhere_keeps_its_whole_frames(void **state) {
    sample file = write_sample(*state);
    for (size_t size = 0, torn = 0; size <= file.size; size++) {
        int whole = -1;
        while (whole < 2 && size >= file.ends[whole + 1] - TUM_FRAME_HEADER_BYTES) whole++;
        assert_int_equal(read_sample(*state, size, &torn), whole);
        if (whole >= 0)
            assert_int_equal(!torn, size == file.ends[whole] || size == file.ends[whole] - TUM_FRAME_HEADER_BYTES);
    }
    free(file.bytes);
}

static void a_flipped_bit_in_anything_committed_is_damage(void **state) {
    sample file = write_sample(*state);
    for (size_t at = 0, torn = 0; at < file.size; at++) {
        file.bytes[at] ^= 1 << at % 8;
        write_file(file.path.text, file.bytes, file.size);
        file.bytes[at] ^= 1 << at % 8;
        assert_int_equal(read_sample(*state, UINT64_MAX, &torn), at < file.size - TUM_FRAME_HEADER_BYTES ? -1 : 2);
    }
    free(file.bytes);
}

// A power cut can keep a later block and lose an earlier one.
static void a_hole_in_what_was_never_sealed_is_a_torn_tail(void **state) {
    sample file = write_sample(*state);
    size_t torn = 0;
    size_t size = file.size - TUM_FRAME_HEADER_BYTES;
    size_t hole = file.ends[1] - TUM_FRAME_HEADER_BYTES;
    memset(file.bytes + hole, 0, TUM_FRAME_HEADER_BYTES);
    write_file(file.path.text, file.bytes, size);
    assert_int_equal(read_sample(*state, UINT64_MAX, &torn), 1);
    assert_int_equal(torn, size - hole);
    free(file.bytes);
}

static void a_world_that_crashes_recovery_twice_is_set_aside_and_the_others_start(void **state) {
    rig *test = *state;
    client *admin = test->clients;
    assert_true(rig_start(test));
    assert_int_equal(add_body(admin, 1, 0), TUM_CODE_OK);
    must_call(admin, "world.create", "{name: \"cursed\"}");
    must_call(admin, "world.create", "{name: \"later\"}");
    test->disk.crashes_on = "cursed";
    test->disk.crash_signal = SIGABRT;
    for (uint32_t crashes = 1; crashes <= 2; crashes++) {
        rig_stop(test);
        atomic_store(test->disk.crashes_left, crashes);
        assert_true(rig_start(test));
        assert_true(has_body(admin, 1) && rig_has_logged(test, "\"cursed\" failed in recovery"));
        must_call(admin, "ping", "{world: \"later\"}");
        assert_int_equal(call(admin, "ping", "{world: \"cursed\"}"), crashes == 1 ? TUM_CODE_OK : TUM_CODE_NOT_FOUND);
        assert_int_equal(rig_has_logged(test, "is set aside"), crashes == 2);
    }
    // It is whole, and comes back under its old name.
    rig_stop(test);
    const char *directory = test->directory.text;
    assert_int_equal(rename(tum_path_of("%s/000002-cursed.aside", directory).text,
                            tum_path_of("%s/000002-cursed.world", directory).text),
                     0);
    assert_true(rig_start(test));
    must_call(admin, "ping", "{world: \"cursed\"}");
}

static void a_world_that_is_set_aside_keeps_its_name_until_its_folder_goes(void **state) {
    rig *test = *state;
    client *admin = test->clients;
    assert_true(rig_start(test));
    must_call(admin, "world.create", "{name: \"cursed one\"}");
    test->disk.crashes_on = "cursed";
    test->disk.crash_signal = SIGSEGV;
    atomic_store(test->disk.crashes_left, 2);
    for (int start = 0; start < 2; start++) {
        rig_stop(test);
        assert_true(rig_start(test));
        assert_int_equal(call(admin, "world.create", "{name: \"cursed one\"}"), TUM_CODE_EXISTS);
    }
    must_call(admin, "world.create", "{name: \"cursed_one\"}"); // the same hint, but another name
    const char *directory = test->directory.text;
    assert_int_equal(rename(tum_path_of("%s/000002-cursed_one.aside", directory).text,
                            tum_path_of("%s/kept", test->scratch.text).text),
                     0);
    must_call(admin, "world.create", "{name: \"cursed one\"}");
}

static void a_world_is_not_set_aside_for_what_befalls_its_process(void **state) {
    static const int endings[][2] = {
        {SIGKILL, 0}, {SIGABRT, ENOMEM}, {SIGSEGV, ENOMEM}, {SIGABRT, EAGAIN}, {SIGTERM, 0}};
    rig *test = *state;
    client *admin = test->clients;
    assert_true(rig_start(test));
    must_call(admin, "world.create",
              "{name: \"large\", bodies: [{shape: {type: \"sphere\", radius: 1}, name: \"b\"}]}");
    test->disk.crashes_on = "large";
    for (size_t i = 0; i < TUM_COUNT_OF(endings); i++) {
        if (SEEKING_RACES && endings[i][1]) continue; // ThreadSanitizer overwrites errno before it calls a handler
        rig_stop(test);
        test->disk.crash_signal = endings[i][0];
        test->disk.crash_errno = endings[i][1];
        atomic_store(test->disk.crashes_left, 2);
        assert_true(rig_start(test));
        assert_true(rig_has_logged(test, "\"large\" is not loaded") && !rig_has_logged(test, "set aside"));
        assert_int_equal(call(admin, "ping", "{world: \"large\"}"), TUM_CODE_NOT_FOUND);
        assert_int_equal(call(admin, "world.create", "{name: \"large\"}"), TUM_CODE_EXISTS);
        must_call(admin, "ping", "{world: \"main\"}");
    }
    rig_stop(test);
    assert_true(rig_start(test));
    must_call(admin, "body.info", "{world: \"large\", body: \"b\"}");
}

// Its checksums hold, so it is no damage to the disk, and tells nothing of the other worlds.
static void a_state_that_the_loader_refuses_keeps_only_its_own_world_down(void **state) {
    rig *test = *state;
    client *admin = test->clients;
    assert_true(rig_start(test));
    must_call(admin, "world.create", "{name: \"odd\"}");
    rig_stop(test);
    tum_segment_label label = {.world = {"odd"}, .version = {TUMBLE_VERSION}};
    tum_segment_file segment;
    tum_file_path path = tum_path_of("%s/000002-odd.world/0000000099.history", test->directory.text);
    assert_true(tum_segment_create(&segment, &tum_real_disk, path.text, &label, (tum_bytes){(const uint8_t *)"no", 2}));
    tum_segment_close(&segment, segment.size);
    assert_true(rig_start(test));
    assert_true(rig_has_logged(test, "\"odd\" is not loaded") && rig_has_logged(test, "not a saved world"));
    assert_int_equal(call(admin, "world.create", "{name: \"odd\"}"), TUM_CODE_EXISTS);
    must_call(admin, "ping", "{world: \"main\"}");
    rig_stop(test);
    assert_int_equal(unlink(path.text), 0);
    assert_true(rig_start(test));
    must_call(admin, "ping", "{world: \"odd\"}");
}

static void a_world_whose_recovery_hangs_is_set_aside_and_the_others_start(void **state) {
    rig *test = *state;
    client *admin = test->clients;
    assert_true(rig_start(test));
    must_call(admin, "world.create", "{name: \"cursed\"}");
    must_call(admin, "world.create", "{name: \"later\"}");
    rig_stop(test);
    test->disk.hangs_on = "cursed";
    test->options.recovery_seconds = 2;
    assert_true(rig_start(test));
    assert_true(
        rig_has_logged(test, "\"cursed\" failed in recovery: it hung for 2 s at one tick (--recovery-seconds)"));
    assert_true(rig_has_logged(test, "\"cursed\" is set aside"));
    assert_int_equal(call(admin, "ping", "{world: \"cursed\"}"), TUM_CODE_NOT_FOUND);
    must_call(admin, "ping", "{world: \"later\"}");
}

static void a_later_version_applies_the_journal_and_says_that_it_recomputed_motion(void **state) {
    rig *test = *state;
    client *admin = test->clients;
    assert_true(rig_start(test));
    must_call(admin, "world.step", "{ticks: 4}");
    assert_int_equal(add_body(admin, 1, 0), TUM_CODE_OK);
    must_call(admin, "world.step", "{ticks: 5}");
    rig_cut_power(test);
    test->options.version = "99.0.0";
    assert_true(rig_start(test));
    assert_true(rig_has_logged(test, "motion since the checkpoint, 9 ticks, was recomputed by version 99.0.0"));
    assert_true(has_body(admin, 1));
    assert_int_equal(count_of(admin, "tick"), 9);
    rig_stop(test);
    assert_true(rig_start(test));
    assert_false(rig_has_logged(test, "recomputed"));
}

static void append_hash_record(tum_segment_file *file, uint64_t tick, uint64_t hash) {
    tum_writer frame = {0};
    tum_put_raw(&frame, (uint8_t[TUM_FRAME_HEADER_BYTES]){0}, TUM_FRAME_HEADER_BYTES);
    tum_put_array(&frame, 1);
    tum_put_tick_record(&frame, tick, &hash);
    assert_true(tum_segment_append(file, frame.data, frame.size));
    tum_writer_free(&frame);
}

static void playback_names_the_first_tick_that_differs_and_recovery_goes_on(void **state) {
    rig *test = *state;
    assert_true(rig_start(test));
    rig_stop(test);
    tum_instance_config config = {.limits = tum_default_limits()};
    tum_instance *instance = tum_instance_create(&config);
    instance->settings.paused = true;
    size_t size;
    uint8_t *saved = tum_instance_save(instance, &size);
    tum_file_path path = rig_newest_segment(test);
    tum_segment_file file;
    assert_true(tum_segment_create(&file, &test->disk.disk, path.text,
                                   &(tum_segment_label){.world = {"main"}, .version = {TUMBLE_VERSION}, .tick = 0},
                                   (tum_bytes){saved, size}));
    for (uint64_t tick = 1; tick <= 9; tick++) {
        tum_world_step(instance->world);
        append_hash_record(&file, tick, tum_instance_hash(instance) + (tick >= 6));
    }
    tum_segment_close(&file, file.size);
    tum_instance_destroy(instance);
    free(saved);

    tum_segment segment;
    tum_playback playback;
    tum_playback_begin(&playback, &config);
    playback.stops_at_difference = true;
    assert_true(tum_segment_read(&segment, &tum_real_disk, "", path.text, UINT64_MAX, &test->fault));
    assert_true(tum_play_segment(&playback, &segment, &test->fault) && playback.differs);
    assert_int_equal(playback.agreed_tick, 5);
    assert_int_equal(playback.differing_tick, 6);
    assert_int_equal(playback.ticks, 6);
    tum_playback_end(&playback);
    tum_segment_free(&segment);

    assert_true(rig_start(test));
    assert_true(rig_has_logged(test, "differs from the stored hashes at tick 6"));
    assert_int_equal(count_of(test->clients, "tick"), 9);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_file_cut_anywhere_keeps_its_whole_frames),
        TEST(a_flipped_bit_in_anything_committed_is_damage),
        TEST(a_hole_in_what_was_never_sealed_is_a_torn_tail),
        TEST(a_world_that_crashes_recovery_twice_is_set_aside_and_the_others_start),
        TEST(a_world_that_is_set_aside_keeps_its_name_until_its_folder_goes),
        TEST(a_world_is_not_set_aside_for_what_befalls_its_process),
        TEST(a_state_that_the_loader_refuses_keeps_only_its_own_world_down),
        TEST(a_world_whose_recovery_hangs_is_set_aside_and_the_others_start),
        TEST(a_later_version_applies_the_journal_and_says_that_it_recomputed_motion),
        TEST(playback_names_the_first_tick_that_differs_and_recovery_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
