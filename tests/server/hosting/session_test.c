// The host with no sockets: what a journal sees, and responses that wait for it.
#include <semaphore.h>

#include "server/commands/methods.h"
#include "server/hosting/room.h"
#include "tests/testing.h"

typedef struct {
    tum_journal journal;
    tum_host *host;
    tum_session *session;
    tum_dirty_list *dirty;
    sem_t wakeups, recorded;
    char changes[256];
    bool is_full;
} fixture;

static bool admit(tum_journal *journal, const tum_call *call) {
    return !((fixture *)journal)->is_full || tum_refuse(call->fault, TUM_CODE_UNAVAILABLE, "the disk is full");
}

static uint64_t record(tum_journal *journal, const tum_call *call) {
    fixture *test = (fixture *)journal;
    size_t used = strlen(test->changes);
    if (call->method->changes)
        snprintf(test->changes + used, sizeof test->changes - used, "%s@%d ", call->method->name,
                 (int)tum_world_tick(call->instance->world));
    uint64_t commit = call->method->changes ? tum_commit_begin(&test->host->commits) : 0;
    sem_post(&test->recorded);
    return commit;
}

static void notify(void *wakeups) { sem_post(wakeups); }

static int start(void **state) {
    fixture *test = *state = tum_alloc(1, sizeof *test);
    test->journal = (tum_journal){.admit = admit, .record = record};
    sem_init(&test->wakeups, 0, 0);
    sem_init(&test->recorded, 0, 0);
    test->host =
        tum_host_create(&(tum_host_options){.threads = 2, .limits = tum_default_limits(), .guest = TUM_ROLE_ADMIN});
    test->dirty = tum_dirty_list_create(&test->host->dirty, notify, &test->wakeups);
    tum_instance *instance = tum_instance_create(&test->host->config);
    instance->settings.paused = true;
    instance->journal = &test->journal;
    tum_host_add_world(test->host, "main", instance, &(tum_fault){0});
    test->session = tum_session_open(test->host, test->dirty, NULL);
    return 0;
}

static tum_session_status collect(fixture *test, tum_writer *output) {
    tum_session *dirty = tum_dirty_list_take(test->dirty);
    tum_session_status status = tum_session_collect(test->session, output, dirty);
    if (dirty) tum_session_release(dirty);
    return status;
}

static int stop(void **state) {
    fixture *test = *state;
    tum_session_abandon(test->session);
    while (!collect(test, &(tum_writer){0}).is_finished) sem_wait(&test->wakeups);
    tum_session_release(test->session);
    tum_host_destroy(test->host);
    free(test);
    return 0;
}

static void request(fixture *test, uint64_t id, const char *method) {
    tum_writer message = {0};
    tum_put_request(&message, id, method);
    tum_put_nil(&message);
    tum_session_feed(test->session, message.data, message.size, NULL, true);
    tum_writer_free(&message);
}

// Waits for this many responses, and gives their ids as digits; a refusal's is followed by '!'.
static void assert_responses(fixture *test, const char *wanted) {
    char got[16] = "";
    do {
        tum_writer output = {0};
        collect(test, &output);
        if (!output.size && *wanted) sem_wait(&test->wakeups);
        for (size_t at = 0; at < output.size;) {
            tum_scanner scanner = {0};
            tum_scan(&scanner, output.data + at, output.size - at,
                     (tum_message_limits){.max_bytes = 4096, .max_values = 4096, .from_server = true}, &(tum_fault){0});
            bool is_refusal = output.data[at + scanner.envelope.payload_at] != 0xc0;
            snprintf(got + strlen(got), sizeof got - strlen(got), "%d%s", (int)scanner.envelope.id,
                     is_refusal ? "!" : "");
            at += scanner.size;
        }
        tum_writer_free(&output);
    } while (strlen(got) < strlen(wanted));
    assert_string_equal(got, wanted);
}

static void end_commit(fixture *test, uint64_t commit, bool is_durable) {
    tum_commit_end(&test->host->commits, commit, is_durable ? TUM_COMMIT_DURABLE : TUM_COMMIT_FAILED);
    tum_host_wake_network(test->host);
}

static void responses_wait_for_their_commit_and_keep_their_order(void **state) {
    fixture *test = *state;
    static const char *const methods[] = {"ping", "world.step", "ping", "world.set", "ping"};
    for (uint64_t i = 0; i < 5; i++) request(test, i + 1, methods[i]);
    for (uint64_t i = 0; i < 5; i++) sem_wait(&test->recorded);
    assert_string_equal(test->changes, "world.step@1 world.set@1 ");
    assert_responses(test, "1");
    assert_responses(test, "");
    end_commit(test, 1, true);
    assert_responses(test, "23");
    assert_responses(test, "");
    end_commit(test, 2, false);
    assert_responses(test, "4!5");
}

static void a_journal_can_refuse_changes_but_not_reads(void **state) {
    fixture *test = *state;
    test->is_full = true;
    request(test, 1, "world.step");
    request(test, 2, "world.info");
    assert_responses(test, "1!2");
    assert_string_equal(test->changes, "");
}

// Mostly a few, and now and then more than a session would copy. They are appended to both writers.
static void put_noise(uint64_t *seed, tum_writer *writer, tum_writer *wanted) {
    size_t size = (size_t)random_between(seed, 1, random_between(seed, 0, 1) < 0.1 ? 50000 : 50);
    for (size_t i = 0; i < size; i++) tum_put_raw(writer, &(uint8_t){(uint8_t)random_between(seed, 0, 255)}, 1);
    tum_put_raw(wanted, writer->data + writer->size - size, size);
}

static void send_noise_as_snapshot(tum_session *session, uint64_t *seed, tum_writer *wanted) {
    put_noise(seed, &session->snapshot, wanted);
    if (random_between(seed, 0, 1) < 0.7) {
        tum_writer bodies = {0};
        put_noise(seed, &bodies, wanted);
        tum_shared_bytes *shared = tum_shared_bytes_create(bodies.data, bodies.size);
        session->subscriber.splice = tum_splice_make(&session->snapshot, shared);
        tum_shared_bytes_release(shared);
        tum_writer_free(&bodies);
    }
    if (random_between(seed, 0, 1) < 0.5) put_noise(seed, &session->snapshot, wanted);
    tum_session_send_snapshot(session);
}

static void output_is_whole_and_in_order_however_splices_and_replies_pile_up(void **state) {
    fixture *test = *state;
    uint64_t seed = 1;
    tum_writer wanted = {0};
    tum_writer scratch = {0};
    for (int round = 0; round < 100; round++) {
        for (int message = 0; message <= round % 4; message++) {
            if (random_between(&seed, 0, 1) < 0.6) {
                send_noise_as_snapshot(test->session, &seed, &wanted);
                continue;
            }
            put_noise(&seed, &scratch, &wanted);
            tum_session_reply(test->session, &scratch, TUM_NO_COMMIT);
        }
        assert_int_equal(test->host->unsent_bytes, wanted.size);

        collect(test, &scratch);
        assert_int_equal(scratch.size, wanted.size);
        assert_memory_equal(scratch.data, wanted.data, wanted.size);
        tum_session_sent(test->session, scratch.size);
        scratch.size = 0;
        wanted.size = 0;
    }

    // What is left when the client goes is released.
    for (int message = 0; message < 4; message++) send_noise_as_snapshot(test->session, &seed, &wanted);
    tum_session_abandon(test->session);
    for (int message = 0; message < 4; message++) send_noise_as_snapshot(test->session, &seed, &wanted);
    assert_int_equal(test->host->unsent_bytes, 0);
    tum_writer_free(&wanted);
    tum_writer_free(&scratch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(responses_wait_for_their_commit_and_keep_their_order, start, stop),
        cmocka_unit_test_setup_teardown(a_journal_can_refuse_changes_but_not_reads, start, stop),
        cmocka_unit_test_setup_teardown(output_is_whole_and_in_order_however_splices_and_replies_pile_up, start, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
