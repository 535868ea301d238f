// Calls, notifications and failures, against a scripted server.
#include <stdio.h>
#include <unistd.h>

#include "tests/clients/c/fake_server.h"

typedef struct {
    char text[4096];
} diary;

static void note(void *user, const char *text, int64_t number) {
    char *log = ((diary *)user)->text;
    snprintf(log + strlen(log), sizeof(diary) - strlen(log), "%s %d;", text, (int)number);
}

static void note_reply(void *user, const tum_data *result, const tum_client_error *error) {
    note(user, error ? error->code : "ok", tum_data_integer(tum_data_get(result, "n")));
}

static void note_refusal(void *user, const tum_client_error *error, const char *method, uint64_t seq) {
    note(user, method, (int64_t)seq);
    note(user, error->code, 0);
}

static void note_event(void *user, const tum_data *event) {
    note(user, tum_data_text(tum_data_get(event, "type")), tum_data_integer(tum_data_get(event, "a")));
}

static void assert_lost(const fake_server *server, const char *code, const char *words) {
    for (int i = 0; i < 20 && tum_client_poll(server->client, 1); i++) continue;
    assert_true(tum_client_is_lost(server->client));
    assert_string_equal(tum_client_last_error(server->client)->code, code);
    assert_non_null(strstr(tum_client_last_error(server->client)->message, words));
}

static void replies_reach_their_requests_in_order_and_exactly_once(void **state) {
    (void)state;
    fake_server server;
    fake_greet(&server, (tum_client_options){0});
    diary got = {""}, want = {""};
    // Answering every third one at once makes the ring grow while it is wrapped.
    int answered = 0;
    for (int i = 0; i < 60; i++) {
        assert_true(tum_client_request(server.client, i % 2 ? note_reply : NULL, &got, "ping", NULL));
        if (i % 3 == 0) {
            fake_respond(&server, 2 + (uint64_t)answered, "{n: %d}", answered);
            answered++;
        }
    }
    for (; answered < 57; answered++) fake_respond(&server, 2 + (uint64_t)answered, "{n: %d}", answered);
    fake_refuse(&server, 59, TUM_CODE_NOT_FOUND, "no");
    fake_finish(&server);
    for (int i = 1; i < 57; i += 2) note(&want, "ok", i);
    note(&want, "not_found 0;connection", 0);
    assert_string_equal(got.text, want.text);
}

static void notifications_count_up_and_refusals_come_back(void **state) {
    (void)state;
    fake_server server;
    diary log = {""};
    fake_greet(&server, (tum_client_options){.user = &log, .on_refusal = note_refusal});
    assert_int_equal(tum_client_send(server.client, "body.force", "{body: %d}", 3), 1);
    assert_int_equal(tum_client_send(server.client, "body.force", "{body: oops}"), 0);
    assert_int_equal(tum_client_send(server.client, "ping", NULL), 2);
    assert_string_equal(fake_read(&server), "[2, \"body.force\", [{\"body\"=>3, \"seq\"=>1}]]");
    assert_string_equal(fake_read(&server), "[2, \"ping\", [{\"seq\"=>2}]]");
    fake_notify(&server, "error", "{code: 'not_found', message: 'no', method: 'body.force', seq: 1}");
    fake_notify(&server, "from_the_future", "{}");
    assert_string_equal(log.text, "body.force 1;not_found 0;");
    assert_false(tum_client_is_lost(server.client));
    fake_finish(&server);
}

static void commands_never_reach_the_wrong_world(void **state) {
    (void)state;
    for (int found = 0; found < 2; found++) {
        fake_server server;
        fake_accept(&server, (tum_client_options){.world = "lab", .token = "t", .avatar = true});
        assert_true(tum_client_send(server.client, "world.reset", NULL));
        assert_string_equal(fake_read(&server), "[0, 1, \"hello\", [{\"protocol\"=>1, \"token\"=>\"t\"}]]");
        assert_string_equal(fake_read(&server), "[0, 2, \"world.join\", [{\"name\"=>\"lab\", \"avatar\"=>true}]]");
        fake_respond(&server, 1, "{role: 'admin'}");
        assert_true(fake_is_quiet(&server) && !tum_client_is_ready(server.client));
        if (found) {
            fake_respond(&server, 2, "{avatar: 12}");
            assert_int_equal(tum_client_avatar(server.client), 12);
            assert_string_equal(fake_read(&server), "[2, \"world.reset\", [{\"seq\"=>1}]]");
        } else {
            fake_refuse(&server, 2, TUM_CODE_NOT_FOUND, "no world lab");
            assert_lost(&server, "not_found", "no world lab");
            assert_true(fake_is_quiet(&server));
        }
        fake_finish(&server);
    }
}

static void a_call_that_times_out_leaves_the_next_its_own_answer(void **state) {
    (void)state;
    fake_server server;
    diary log = {""};
    fake_greet(&server, (tum_client_options){.timeout_s = 0.01});
    assert_null(tum_client_call(server.client, "world.step", NULL));
    assert_string_equal(tum_client_last_error(server.client)->code, "timeout");
    tum_client_request(server.client, note_reply, &log, "ping", NULL);
    fake_respond(&server, 2, "{n: 1}");
    fake_respond(&server, 3, "{n: 2}");
    assert_string_equal(log.text, "ok 2;");
    fake_finish(&server);
}

static void a_window_is_acknowledged_and_events_are_delivered(void **state) {
    (void)state;
    fake_server server;
    diary log = {""};
    fake_greet(&server, (tum_client_options){.user = &log, .on_event = note_event});
    tum_client_send(server.client, "subscribe", "{window: 2}");
    fake_read(&server);
    fake_notify(&server, "snapshot", "{number: 1, tick: 5, seq: 1, events: [{type: 'x', a: 1}, {type: 'y', a: 2}]}");
    assert_string_equal(fake_read(&server), "[0, 2, \"ack\", [{\"number\"=>1}]]");
    assert_string_equal(log.text, "x 1;y 2;");
    assert_int_equal(tum_client_applied_seq(server.client), 1);
    fake_finish(&server);
}

static void the_mirror_is_complete_after_the_last_piece_of_the_newest_subscription(void **state) {
    (void)state;
    fake_server server;
    fake_greet(&server, (tum_client_options){0});
    tum_client_request(server.client, NULL, NULL, "subscribe", NULL);
    fake_respond(&server, 2, "{}");
    fake_notify(&server, "snapshot", "{number: 1, tick: 5, reset: true, more: true}");
    assert_false(tum_client_mirror_is_complete(server.client));
    fake_notify(&server, "snapshot", "{number: 2, tick: 5}");
    assert_true(tum_client_mirror_is_complete(server.client));
    fake_finish(&server);

    for (int overtakes = 0; overtakes < 2; overtakes++) {
        fake_greet(&server, (tum_client_options){0});
        fake_notify(&server, "snapshot", "{number: 1, tick: 5, reset: true}");
        tum_client_request(server.client, NULL, NULL, "subscribe", NULL);
        if (overtakes) fake_notify(&server, "snapshot", "{number: 2, tick: 5, reset: true}");
        fake_respond(&server, 2, "{}");
        assert_int_equal(tum_client_mirror_is_complete(server.client), overtakes);
        fake_finish(&server);
    }
}

static void a_silent_server_is_pinged_and_then_given_up(void **state) {
    (void)state;
    fake_server server;
    fake_greet(&server, (tum_client_options){0});
    tum_client_set_silence_timeout(server.client, 2);
    assert_string_equal(fake_read(&server), "[0, 2, \"ping\", [{}]]");
    assert_lost(&server, "timeout", "no answer");
    fake_finish(&server);
}

static void the_servers_reason_for_closing_is_the_error(void **state) {
    (void)state;
    fake_server server;
    fake_greet(&server, (tum_client_options){0});
    fake_notify(&server, "closing", "{code: 'too_slow', message: %s}", "too far\n\33behind");
    shutdown(server.socket, SHUT_RDWR);
    assert_lost(&server, "too_slow", "too far  behind");
    assert_int_equal(tum_client_send(server.client, "ping", NULL), 0);
    assert_null(tum_client_call(server.client, "ping", NULL));
    assert_string_equal(tum_client_last_error(server.client)->code, "too_slow");
    fake_finish(&server);
}

static void what_is_not_the_protocol_is_an_error(void **state) {
    (void)state;
    const char *streams[] = {"HTTP/1.1 400 Bad Request", "\x94\x01\x09\xc0\x80", "\x93\x02\xa1x\xdd\xff\xff\xff\xff",
                             "\x93\x02\xa8snapshot\x90"};
    for (size_t i = 0; i < sizeof streams / sizeof *streams; i++) {
        fake_server server;
        fake_greet(&server, (tum_client_options){0});
        fake_write(&server, streams[i], strlen(streams[i]));
        assert_lost(&server, "protocol", server.address);
        fake_finish(&server);
    }
}

static void the_backlog_is_bounded_when_the_server_stops_reading(void **state) {
    (void)state;
    fake_server server;
    fake_greet(&server, (tum_client_options){0});
    static const char megabyte[1 << 20];
    int sent = 0;
    while (sent < 200 && tum_client_send(server.client, "x", "{a: %p}", TUM_BYTES(megabyte, sizeof megabyte))) sent++;
    assert_in_range(sent, 16, 100);
    assert_string_equal(tum_client_last_error(server.client)->code, "limit");
    assert_true(tum_client_wants_write(server.client) && !tum_client_is_lost(server.client));
    fake_finish(&server);
}

static void a_bad_address_is_refused_before_any_connection(void **state) {
    (void)state;
    const char *addresses[] = {"",         "localhost",       ":7420", "127.0.0.1:0", "127.0.0.1:70000",
                               "::1:7420", "ws://localhost:1"};
    tum_client_error error;
    for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++) {
        assert_null(tum_client_connect(&(tum_client_options){.address = addresses[i]}, &error));
        assert_string_equal(error.code, "bad_request");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_reach_their_requests_in_order_and_exactly_once),
        cmocka_unit_test(notifications_count_up_and_refusals_come_back),
        cmocka_unit_test(commands_never_reach_the_wrong_world),
        cmocka_unit_test(a_call_that_times_out_leaves_the_next_its_own_answer),
        cmocka_unit_test(a_window_is_acknowledged_and_events_are_delivered),
        cmocka_unit_test(the_mirror_is_complete_after_the_last_piece_of_the_newest_subscription),
        cmocka_unit_test(a_silent_server_is_pinged_and_then_given_up),
        cmocka_unit_test(the_servers_reason_for_closing_is_the_error),
        cmocka_unit_test(what_is_not_the_protocol_is_an_error),
        cmocka_unit_test(the_backlog_is_bounded_when_the_server_stops_reading),
        cmocka_unit_test(a_bad_address_is_refused_before_any_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
