// Pushes a player's avatar in a running server's world, and draws it where it will be when the input gets there.
//
//   cc prediction.c $(pkg-config --cflags --libs tumble-prediction) -o prediction && ./prediction
#include <stdio.h>
#include <tumble/prediction.h>

static int fail(const tum_client_error *error) {
    fprintf(stderr, "%s: %s\n", error->code, error->message);
    return 1;
}

int main(int argc, char **argv) {
    tum_client_error error;
    tum_client_options options = {.address = argc > 1 ? argv[1] : NULL, .avatar = true};
    tum_client *client = tum_client_connect(&options, &error);
    if (!client) return fail(&error);

    tum_prediction_start(client);
    if (!tum_client_call(client, "subscribe", "{format: 'packed', predict: {radius: 10}}"))
        return fail(tum_client_last_error(client));

    for (int frames = 0; frames < 30;) {
        if (!tum_client_poll(client, 1.0 / 60)) return fail(tum_client_last_error(client));
        const tum_client_body *me = tum_client_body_by_id(client, tum_client_avatar(client));
        if (!me) continue;
        tum_client_send(client, "body.force", "{body: %u, force: [100, 0, 0], key: 'roll', ticks: 0}", me->id);
        tum_prediction_advance(client);
        if (!tum_prediction_has(client, me, NULL)) continue;
        printf("drawn at x = %.2f m; the server last said %.2f m\n", tum_prediction_pose(client, me).position[0],
               me->pose.position[0]);
        frames++;
    }
    tum_client_close(client);
    return 0;
}
