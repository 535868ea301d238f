// Drops a box into a running server's world, pushes it, and follows it as a game would.
//
//   cc quick_start.c $(pkg-config --cflags --libs tumble-client) -o quick_start && ./quick_start
#include <stdio.h>
#include <stdlib.h>
#include <tumble/client.h>

static void fail(const tum_client_error *error) {
    fprintf(stderr, "%s: %s\n", error->code, error->message);
    exit(1);
}

int main(int argc, char **argv) {
    tum_client_error error;
    tum_client *client = tum_client_connect(&(tum_client_options){.address = argc > 1 ? argv[1] : NULL}, &error);
    if (!client) fail(&error);

    // A call waits for its result.
    const tum_data *made =
        tum_client_call(client, "body.create",
                        "{bodies: [{shape: {type: 'box', size: [1, 1, 1]}, mass: 10, position: [0, %f, 0]}]}", 50.0);
    if (!made) fail(tum_client_last_error(client));
    uint32_t id = (uint32_t)tum_data_integer(tum_data_at(tum_data_get(made, "ids"), 0));
    if (!tum_client_call(client, "subscribe", "{format: 'packed'}")) fail(tum_client_last_error(client));

    // A send doesn't. 20 N s on 10 kg makes 2 m/s.
    tum_client_send(client, "body.impulse", "{body: %u, impulse: [20, 0, 0]}", id);

    for (double x = 0; x < 1;) {
        if (!tum_client_poll(client, 1.0 / 60)) fail(tum_client_last_error(client));
        const tum_client_body *box = tum_client_body_by_id(client, id);
        if (!box) continue;
        tum_client_pose pose = tum_client_pose_at(box, tum_client_render_tick(client));
        x = pose.position[0];
        printf("x = %.2f m, y = %.2f m\n", x, pose.position[1]);
    }

    tum_client_send(client, "body.remove", "{bodies: [%u]}", id);
    tum_client_close(client);
    return 0;
}
