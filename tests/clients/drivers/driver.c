// Lets drivers.py work the C client.
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tumble/client.h>

static char refusals[1024];

static void on_refusal(void *user, const tum_client_error *error, const char *method, uint64_t seq) {
    (void)user;
    (void)seq;
    size_t used = strlen(refusals);
    snprintf(refusals + used, sizeof refusals - used, " %s:%s", method, error->code);
}

static char messages[1024];

static void on_event(void *user, const tum_data *event) {
    (void)user;
    const char *text = tum_data_text(tum_data_get(event, "data"));
    size_t used = strlen(messages);
    if (text) snprintf(messages + used, sizeof messages - used, " %s", text);
}

static void print_rules(const tum_client *client) {
    const char *state = tum_data_text(tum_data_get(tum_client_match_state(client), "phase"));
    const tum_client_error *error = tum_client_last_error(client);
    bool is_kicked = tum_client_is_lost(client) && !strcmp(error->code, "forbidden");
    printf("%s %s%s\n", is_kicked ? error->message : "-", state ? state : "-", messages);
}

static void print_view(const tum_client *client) {
    size_t bodies = tum_client_mirror_is_complete(client) ? tum_client_body_count(client) : 0;
    printf("%d %zu %u %u %" PRIu64 " %" PRIu64 "%s\n", !tum_client_is_lost(client), bodies,
           bodies ? tum_client_body_at(client, 0)->id : 0, tum_client_avatar(client), tum_client_tick(client),
           tum_client_applied_seq(client), refusals);
}

// `which` is BODY,WHEEL,TICK, with a wheel of -1 for the body itself.
static void print_pose(const tum_client *client, char *which) {
    const tum_client_body *body = tum_client_body_by_id(client, (uint32_t)strtol(which, &which, 10));
    long wheel = strtol(which + 1, &which, 10);
    double tick = strtod(which + 1, NULL);
    tum_client_pose pose =
        wheel < 0 ? tum_client_pose_at(body, tick) : tum_client_wheel_pose_at(body, (size_t)wheel, tick);
    for (int i = 0; i < 3; i++) printf("%f ", pose.position[i]);
    printf("%f %f %f %f\n", pose.rotation[0], pose.rotation[1], pose.rotation[2], pose.rotation[3]);
}

static void print_level(const tum_client_body *body) {
    for (int i = 0; i < 3; i++) printf("%f ", body->scale[i]);
    for (int i = 0; i < 3; i++) printf("%f ", body->surface_velocity[i]);
    printf("%d\n", body->is_fluid);
}

// The params are the test's own JSON, with no placeholders.
#pragma GCC diagnostic ignored "-Wformat-security"
#pragma GCC diagnostic ignored "-Wformat-nonliteral"

static void obey(tum_client *client, char *line) {
    const char *verb = strsep(&line, " \n");
    char *method = strsep(&line, " ");
    strsep(&line, " "); // the params as MessagePack
    if (!strcmp(verb, "view")) {
        print_view(client);
        return;
    }
    if (!strcmp(verb, "rules")) {
        print_rules(client);
        return;
    }
    if (!strcmp(verb, "pose")) {
        print_pose(client, method);
        return;
    }
    if (!strcmp(verb, "level")) {
        print_level(tum_client_body_by_name(client, method));
        return;
    }
    bool done = true;
    if (!strcmp(verb, "call")) done = tum_client_call(client, method, line);
    if (!strcmp(verb, "start")) done = tum_client_request(client, NULL, NULL, method, line);
    if (!strcmp(verb, "send")) done = tum_client_send(client, method, line);
    puts(done ? "ok" : tum_client_last_error(client)->code);
}

static const char *or_null(const char *text) { return *text ? text : NULL; }

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    tum_client_options options = {.address = argv[1],
                                  .token = or_null(argv[2]),
                                  .world = or_null(argv[3]),
                                  .ca_file = or_null(argv[4]),
                                  .on_event = on_event,
                                  .on_refusal = on_refusal};
    tum_client_error error;
    tum_client *client = tum_client_connect(&options, &error);
    puts(client ? "ok" : error.message);
    if (!client) return 0;

    // An event loop that asks for the descriptor only once, which must then do for every node.
    struct pollfd watches[] = {{.fd = 0, .events = POLLIN}, {.fd = tum_client_socket(client), .events = POLLIN}};
    char line[4096] = "";
    for (;;) {
        bool is_asleep = !strcmp(line, "sleep");
        bool polls = !is_asleep && tum_client_poll(client, 0);
        poll(watches, polls ? 2 : 1, 500);
        if (!watches[0].revents) continue;
        if (!fgets(line, sizeof line, stdin)) break;
        obey(client, line);
    }
    tum_client_close(client);
    return 0;
}
