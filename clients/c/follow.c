#include "clients/c/follow.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "clients/c/data.h"
#include "clients/c/internal.h"
#include "clients/c/support.h"

enum { MAX_REDIRECTS = 10, PROMPT_REDIRECTS = 2 }; // in a row; and how many of them are followed without a pause
enum { PATIENCE_S = 60 };                          // for the world to be back
enum { HELLO_TIMEOUT_S = 2 };                      // a frozen node still accepts connections
enum { CALM_S = 2 };                               // settled for this long, the client starts its pauses afresh
static const double first_pause_s = 0.025;
static const double longest_pause_s = 1;

static void enter_state(tum_follow *follow, tum_follow_state state) {
    follow->state = state;
    follow->state_since_s = tum_client_now_s();
}

bool tum_follow_start(tum_client *client) {
    if (client->follow) return true;
    if (client->lost || !client->nodes.first.text[0]) return false;
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0) {
        tum_client_error error;
        tum_client_fail(&error, "connection", "can't watch the connection: %s", strerror(errno));
        return tum_client_disconnect(client, &error);
    }

    tum_follow *follow = tum_client_alloc(1, sizeof *follow);
    *follow = (tum_follow){.epoll = epoll, .timer = -1, .away_since_s = tum_client_now_s()};
    enter_state(follow, client->ready ? TUM_FOLLOW_SETTLED : TUM_FOLLOW_JOINING);
    // So that the clients of a node that dies don't all turn to the same one, at the same moment.
    if (getrandom(follow->random, sizeof follow->random, GRND_NONBLOCK) > 0)
        client->nodes.turn = (uint32_t)nrand48(follow->random);
    follow->has_settled = client->ready;
    client->follow = follow;
    tum_follow_watch_socket(client);
    return true;
}

static void close_timer(tum_follow *follow) {
    if (follow->timer >= 0) close(follow->timer);
    follow->timer = -1;
}

void tum_follow_stop(tum_client *client, const tum_client_error *error) {
    tum_follow *follow = client->follow;
    if (follow->join) tum_commands_push(&follow->refused, follow->join);
    follow->join = NULL;
    tum_commands_fail(&follow->refused, error);
    tum_commands_fail(&follow->unsendable, error);
    tum_other_worlds_close(client, false);
    close_timer(follow);
    close(follow->epoll);
    follow->epoll = -1;
}

void tum_follow_watch_socket(tum_client *client) {
    tum_follow *follow = client->follow;
    uint32_t events = EPOLLIN | (tum_channel_wants_write(&client->channel) ? EPOLLOUT : 0);
    bool is_new = follow->watched_attempt != client->channel.attempts;
    if (client->channel.socket < 0 || (!is_new && events == follow->watched_events)) return;
    epoll_ctl(follow->epoll, is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, client->channel.socket,
              &(struct epoll_event){.events = events});
    follow->watched_attempt = client->channel.attempts;
    follow->watched_events = events;
}

// ---- The fate of commands ----

static bool has_code(const tum_data *fault, const char *code) {
    const char *text = tum_data_text(tum_data_get(fault, "code"));
    return text && !strcmp(text, code);
}

bool tum_is_elsewhere(const tum_data *fault) { return has_code(fault, "moved") || has_code(fault, "unavailable"); }

static bool needs_own_world(const tum_command *command) {
    return !tum_is_cluster_method(command->method) && !tum_command_is(command, "world.join") &&
           tum_command_world(command).type == TUM_DATA_NIL;
}

void tum_follow_refuse_later(tum_client *client, tum_command *command, const tum_client_error *error) {
    client->follow->unsendable_error = *error;
    tum_commands_push(&client->follow->unsendable, command);
}

void tum_follow_send(tum_client *client, tum_command *command) {
    tum_follow *follow = client->follow;
    if (follow && tum_other_worlds_take(client, command)) return;
    // A new connection starts in the default world, where this command must not act.
    if (follow && client->session.is_in_no_world && needs_own_world(command) && !tum_command_is(command, "ping")) {
        tum_client_error error;
        tum_client_fail(&error, "not_found", "this client is in no world: use world.join");
        tum_follow_refuse_later(client, command, &error);
        return;
    }

    tum_client_write(client, command, false);
    if (!follow && command->seq) {
        tum_session_note(&client->session, command, NULL);
        free(command);
        return;
    }
    command->id = client->requested;
    tum_commands_push(&client->sent, command);
    if (!follow || !tum_command_is(command, "world.join")) return;
    follow->awaits_join = true;
    if (command->seq) tum_client_ping(client); // its response shows that the join is over
}

// Call for each command in the order of sending, once its fate is known.
static void settle_oldest(tum_client *client, const tum_data *result) {
    tum_follow *follow = client->follow;
    tum_command *command = tum_commands_pop(&client->sent);
    if (follow && tum_command_is(command, "world.join")) follow->awaits_join = false;
    if (!follow || !command->goes_again) {
        if (!command->is_refused) tum_session_note(&client->session, command, result);
        free(command);
        return;
    }

    command->goes_again = false;
    command->is_refused = false;
    // Earlier commands that were refused are for the old world, so the client must go there first.
    if (tum_command_is(command, "world.join") && !follow->refused.first)
        follow->join = command;
    else
        tum_commands_push(&follow->refused, command);
}

static bool take_fault(tum_client *client, tum_command *command, const tum_data *fault) {
    command->is_refused = true;
    if (!client->follow || !tum_is_elsewhere(fault) || tum_is_cluster_method(command->method)) return false;
    if (client->has_one_world && tum_command_world(command).type != TUM_DATA_NIL) return false;

    double now_s = tum_client_now_s();
    if (!command->first_refused_s) command->first_refused_s = now_s;
    command->redirects += has_code(fault, "moved");
    command->goes_again = command->redirects <= MAX_REDIRECTS && now_s - command->first_refused_s < PATIENCE_S;
    tum_follow_leave(client, fault);
    return command->goes_again;
}

bool tum_follow_take_response(tum_client *client, uint64_t id, const tum_data *fault, const tum_data *result) {
    tum_follow *follow = client->follow;
    while (client->sent.first && client->sent.first->id < id) settle_oldest(client, NULL);

    tum_command *command = client->sent.first;
    if (!command || command->seq || command->id != id) {
        if (!follow) return false;
        bool is_in_world = follow->state == TUM_FOLLOW_SETTLED && client->has_joined;
        if (tum_is_elsewhere(fault) && (is_in_world || follow->state == TUM_FOLLOW_JOINING))
            tum_follow_leave(client, fault);
        return false;
    }

    bool goes_again = fault->type != TUM_DATA_NIL && take_fault(client, command, fault);
    settle_oldest(client, result);
    return goes_again;
}

bool tum_follow_take_refusal(tum_client *client, uint64_t seq, const tum_data *fault) {
    tum_command_queue *sent = &client->sent;
    if (!client->follow) return false;
    if (!seq) return true; // one of the library's own
    while (sent->first && sent->first->seq && sent->first->seq < seq) settle_oldest(client, NULL);
    for (tum_command *command = sent->first; command; command = command->next)
        if (command->seq == seq) return take_fault(client, command, fault);
    return tum_is_elsewhere(fault);
}

// ---- From one node to the next ----

static void start_leaving(tum_client *client, const tum_client_error *cause) {
    tum_follow *follow = client->follow;
    if (follow->state == TUM_FOLLOW_SETTLED) {
        follow->away_since_s = tum_client_now_s();
        if (follow->away_since_s - follow->state_since_s >= CALM_S) follow->attempts = 0;
    }
    follow->cause = *cause;
    follow->redirect.text[0] = 0;
    client->ready = false;
    enter_state(follow, TUM_FOLLOW_LEAVING);
}

// The world can't be reached. If it is one that the user asked to join, the client goes back to its own.
static void give_up(tum_client *client, const tum_client_error *error) {
    tum_follow *follow = client->follow;
    tum_command *join = follow->join;
    if (!join) {
        tum_client_disconnect(client, error);
        return;
    }
    follow->join = NULL;
    follow->redirects = 0;
    start_leaving(client, error);
    follow->away_since_s = tum_client_now_s();
    tum_client_refuse(client, join, error);
}

void tum_follow_leave(tum_client *client, const tum_data *fault) {
    tum_follow *follow = client->follow;
    const char *address = tum_data_text(tum_data_get(fault, "address"));
    if (follow->state != TUM_FOLLOW_LEAVING) {
        tum_client_error cause = tum_client_error_of(fault);
        if (!tum_is_elsewhere(fault)) tum_client_fail(&cause, "moved", "the node no longer runs the world");
        start_leaving(client, &cause);
        // The response comes after the refusal of any notification that was too late.
        if (client->sent.last && client->sent.last->seq) tum_client_ping(client);
    }
    if (address) snprintf(follow->redirect.text, sizeof follow->redirect.text, "%s", address);
}

void tum_follow_join_refused(tum_client *client, const tum_client_error *error, bool is_hello) {
    tum_follow *follow = client->follow;
    if (follow->state != TUM_FOLLOW_JOINING) return;
    if (is_hello && !strcmp(error->code, "limit")) {
        start_leaving(client, error);
        return;
    }

    bool may_go_without = follow->has_settled || !(client->session.world || client->session.wants_avatar);
    if (is_hello || follow->join || !may_go_without || strcmp(error->code, "not_found") != 0) {
        give_up(client, error);
        return;
    }
    // The world was destroyed while the client was away, or there is no default world.
    if (follow->has_settled && client->has_joined) tum_client_announce_left(client);
    tum_follow_joined(client, 0);
}

static void on_resubscribed(void *user, const tum_data *result, const tum_client_error *error) {
    tum_client *client = user;
    if (result || client->lost || client->follow->state != TUM_FOLLOW_SETTLED) return;
    tum_writer_free(&client->session.subscription);
    tum_mirror_clear(&client->mirror);
    if (client->extension) client->extension->end_view(client);
    client->subscribed = false;
    tum_client_report_refusal(client, error, "subscribe", 0);
}

static void restore_session(tum_client *client, uint32_t old_avatar) {
    tum_session *session = &client->session;
    if (session->is_in_no_world) return;
    if (old_avatar && client->avatar && client->avatar != old_avatar)
        tum_session_replace_avatar(session, &client->deferred, old_avatar, client->avatar);
    // As requests with no reply, so that one for a body that is gone is dropped quietly.
    for (const tum_command *held = session->held.first; held; held = held->next) tum_client_write(client, held, true);
    if (!session->subscription.size) return;
    tum_command subscribe = {.method = "subscribe",
                             .params = session->subscription.data,
                             .params_size = session->subscription.size,
                             .reply = on_resubscribed,
                             .user = client};
    tum_client_write(client, &subscribe, true);
}

void tum_follow_joined(tum_client *client, uint32_t old_avatar) {
    tum_follow *follow = client->follow;
    if (follow->state != TUM_FOLLOW_JOINING) return;
    bool has_moved = follow->has_settled;
    follow->has_settled = true;
    follow->redirects = 0;
    follow->timeouts = 0;
    enter_state(follow, TUM_FOLLOW_SETTLED);

    if (follow->join) {
        // It is sent once more for its response. Joining twice gives the same avatar.
        tum_session_note(&client->session, follow->join, NULL);
        tum_commands_push(&follow->refused, follow->join);
        follow->join = NULL;
        old_avatar = 0;
    }
    tum_commands_prepend(&client->deferred, &follow->refused);
    restore_session(client, old_avatar);
    for (size_t left = has_moved ? client->deferred.count : 0; left; left--) {
        tum_command *command = tum_commands_pop(&client->deferred);
        if (tum_is_passing_force(command))
            free(command);
        else
            tum_commands_push(&client->deferred, command);
    }

    client->ready = true;
    tum_client_send_deferred(client);
    // Snapshots' `seq` starts again with each connection, and must come to cover what was sent on the last.
    if (has_moved && client->seq && !client->deferred.first) {
        tum_put_notification(&client->channel.out, "ping");
        tum_put_uint(tum_key(tum_begin_map(&client->channel.out), "seq"), client->seq);
    }
}

// Exponential backoff with jitter.
static double choose_pause_s(tum_follow *follow) {
    if (follow->redirect.text[0] && follow->redirects <= PROMPT_REDIRECTS) return 0;
    double pause_s = fmin(first_pause_s * exp2(follow->attempts++), longest_pause_s);
    return pause_s * (0.5 + erand48(follow->random) / 2);
}

static void start_timer(tum_follow *follow, double pause_s) {
    follow->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    struct itimerspec when = {.it_value = {.tv_sec = (time_t)pause_s, .tv_nsec = (long)(1e9 * fmod(pause_s, 1))}};
    timerfd_settime(follow->timer, 0, &when, NULL);
    epoll_ctl(follow->epoll, EPOLL_CTL_ADD, follow->timer, &(struct epoll_event){.events = EPOLLIN});
}

static void close_connection(tum_client *client) {
    tum_follow *follow = client->follow;
    // Nothing that is left is sent again. But a notification has probably acted, and if it is held it still should.
    while (client->sent.first) {
        client->sent.first->is_refused |= !client->sent.first->seq;
        settle_oldest(client, NULL);
    }
    tum_client_error error;
    tum_client_fail(&error, "connection", "no response came, so it may or may not have been applied: %s",
                    follow->cause.message);
    tum_client_close_connection(client, &error);
    if (client->lost) return;

    follow->redirects = follow->redirect.text[0] ? follow->redirects + 1 : 0;
    double pause_s = choose_pause_s(follow);
    enter_state(follow, TUM_FOLLOW_WAITING);
    follow->next_attempt_s = follow->state_since_s + pause_s;
    if (pause_s > 0) start_timer(follow, pause_s);
}

void tum_follow_connection_failed(tum_client *client, const tum_client_error *error) {
    tum_follow *follow = client->follow;
    // A certificate won't be any better the next time, and there is no way to this world but through that node.
    if (follow->redirects && !strcmp(error->code, "tls"))
        give_up(client, error);
    else if (follow->state != TUM_FOLLOW_LEAVING)
        start_leaving(client, error);
    if (!client->lost) close_connection(client);
}

static bool choose_address(tum_client *client, tum_address *address, tum_client_error *error) {
    tum_follow *follow = client->follow;
    if (follow->redirects > MAX_REDIRECTS)
        return tum_client_fail(error, "moved", "gave up after %d redirects in a row, the last to %s", MAX_REDIRECTS,
                               follow->redirect.text);
    if (tum_client_now_s() - follow->away_since_s > PATIENCE_S)
        return tum_client_fail(error, "unavailable", "no node has served the world for %d s: %s", PATIENCE_S,
                               follow->cause.message);
    if (follow->redirect.text[0])
        return tum_node_address(client->nodes.first.text, client->session.token, follow->redirect.text, address, error);
    *address = *tum_nodes_next(&client->nodes);
    return true;
}

static void make_attempt(tum_client *client) {
    close_timer(client->follow);
    tum_address address;
    tum_client_error error;
    if (!choose_address(client, &address, &error)) {
        give_up(client, &error);
        if (!client->lost) close_connection(client);
        return;
    }
    enter_state(client->follow, TUM_FOLLOW_JOINING);
    if (!tum_client_dial(client, address.text, &error)) tum_follow_connection_failed(client, &error);
}

void tum_follow_advance(tum_client *client) {
    tum_follow *follow = client->follow;
    for (size_t left = follow->unsendable.count; left && !client->lost; left--)
        tum_client_refuse(client, tum_commands_pop(&follow->unsendable), &follow->unsendable_error);
    if (client->lost) return;

    double waited_s = tum_client_now_s() - follow->state_since_s;
    // The node may only be slow, so each timeout is longer than the last.
    double timeout_s = HELLO_TIMEOUT_S * (1.0 + follow->timeouts);
    if (follow->state == TUM_FOLLOW_JOINING && !client->is_greeted && waited_s > timeout_s) {
        tum_client_error error;
        tum_client_fail(&error, "timeout", "no answer from %s within %g s", client->channel.address, timeout_s);
        follow->timeouts++;
        start_leaving(client, &error);
    }
    if (follow->state == TUM_FOLLOW_LEAVING && !client->sent.first) close_connection(client);
    if (!client->lost && follow->state == TUM_FOLLOW_WAITING && tum_client_now_s() >= follow->next_attempt_s)
        make_attempt(client);
}
