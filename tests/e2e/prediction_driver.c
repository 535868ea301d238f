// For prediction_test.py: the C client's prediction, as the player ann. Its arguments are an address and a token, and
// it prints one line for each thing that it finds.
#include <stdio.h>
#include <stdlib.h>
#include <tumble/prediction.h>

static tum_client *client;

static void require(bool succeeded) {
    if (succeeded) return;
    fprintf(stderr, "%s\n", tum_client_last_error(client)->message);
    exit(1);
}

static const tum_client_body *await_prediction(const char *name) {
    for (;;) {
        require(tum_client_poll(client, 0.01));
        double ahead = tum_prediction_advance(client) - (double)tum_client_tick(client);
        const tum_client_body *body = tum_client_body_by_name(client, name);
        if (body && tum_prediction_has(client, body, NULL) && ahead < 30) return body;
    }
}

// It doesn't poll, so nothing can have come from the server.
static void push_in_two_ways(const tum_client_body *puck) {
    require(tum_client_send(client, "body.impulse", "{body: 'puck', impulse: [1, 2, 0]}"));
    require(tum_client_request(client, NULL, NULL, "body.impulse", "{body: %u, impulse: [0, 0, 3]}", puck->id));
    float velocity[3] = {0};
    while (velocity[2] == 0) {
        tum_prediction_advance(client);
        tum_prediction_has(client, puck, velocity);
    }
    printf("at once %g %g %g %g\n", velocity[0], velocity[1], velocity[2], puck->velocity[2]);

    while (puck->velocity[2] == 0) await_prediction("puck");
    tum_prediction_has(client, puck, velocity);
    printf("confirmed %g %g %g %g\n", velocity[0], velocity[1], velocity[2], puck->velocity[2]);
}

static void print_wheel(const char *name) {
    const tum_client_body *car = tum_client_body_by_name(client, name);
    tum_client_pose hub = tum_prediction_wheel_pose(client, car, 0);
    printf("%s %d %.2f %.2f\n", name, tum_prediction_has(client, car, NULL), hub.position[0], hub.position[2]);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    client = tum_client_connect(&(tum_client_options){.address = argv[1], .token = argv[2]}, NULL);
    if (!client) return 1;
    tum_prediction_start(client);
    require(tum_client_call(client, "subscribe", "{predict: {radius: 10}}"));
    const tum_client_body *puck = await_prediction("puck");
    print_wheel("near");
    print_wheel("far");
    push_in_two_ways(puck);

    require(tum_client_call(client, "unsubscribe", NULL));
    printf("unsubscribed %g\n", tum_prediction_advance(client));
    tum_client_close(client);
    return 0;
}
