#include "clients/cli/watch.h"

#include <math.h>

#include "clients/c/support.h"
#include "clients/cli/json.h"
#include "clients/cli/tool.h"
#include "protocol/packed.h"

typedef struct {
    uint64_t left; // snapshots to print
    bool failed;
    tum_packed_decoder decoder;
} watcher;

// Prints the poses as the columns of a plain snapshot. The mirror has decoded the same bytes, so they are valid.
static void print_packed(watcher *watch, const tum_data *bin) {
    const tum_packed_pose *poses = NULL;
    uint32_t count = 0;
    tum_packed_decode(&watch->decoder, bin->bytes, bin->count, &poses, &count);
    fputs("{\"ids\": [", stdout);
    for (uint32_t i = 0; i < count; i++) printf(i ? ", %u" : "%u", poses[i].id);
    fputs("], \"position\": [", stdout);
    for (size_t i = 0; i < 3 * (size_t)count; i++) {
        if (i) fputs(", ", stdout);
        tum_json_print_number(stdout, poses[i / 3].position[i % 3]);
    }
    fputs("], \"rotation\": [", stdout);
    for (size_t i = 0; i < 4 * (size_t)count; i++) printf(i ? ", %.9g" : "%.9g", poses[i / 4].rotation[i % 4]);
    fputs("]}", stdout);
}

static void print_snapshot(void *user, const tum_data *snapshot) {
    watcher *watch = user;
    if (!watch->left) return;
    watch->left--;
    if (tum_data_bool(tum_data_get(snapshot, "reset"))) tum_packed_reset(&watch->decoder);
    const tum_data *packed = tum_data_get(snapshot, "packed");
    for (size_t i = 0; i < snapshot->count; i++) {
        const tum_data *key = &snapshot->items[2 * i];
        const tum_data *value = key + 1;
        fputs(i ? ", " : "{", stdout);
        tum_json_print(stdout, key);
        fputs(": ", stdout);
        if (packed && value == packed)
            print_packed(watch, value);
        else
            tum_json_print(stdout, value);
    }
    puts("}");
    if (fflush(stdout)) watch->left = 0;
}

static void on_notice(void *user, const char *method, const tum_data *params) {
    (void)params;
    if (strcmp(method, "left") != 0) return;
    tum_warn("the world was destroyed");
    ((watcher *)user)->failed = true;
}

int tum_watch(tum_client_options options, double silence_s, const tum_data *params, uint32_t count, double seconds) {
    watcher watch = {.left = count ? count : UINT64_MAX};
    options.user = &watch;
    options.on_snapshot = print_snapshot;
    options.on_notice = on_notice;

    tum_client_error error;
    tum_client *client = tum_client_connect(&options, &error);
    if (!client) return tum_explain_no_connection(&error);
    if (silence_s) tum_client_set_silence_timeout(client, silence_s);

    bool open = tum_client_call(client, "subscribe", "%p", (const void *)params);
    tum_catch_interrupts();
    double end_s = tum_client_now_s() + (seconds ? seconds : INFINITY);
    while (open && watch.left && !watch.failed && !tum_interrupted && tum_client_now_s() < end_s)
        open = tum_client_poll(client, fmin(end_s - tum_client_now_s(), 0.25));

    if (!open) tum_warn("%s: %s", tum_client_last_error(client)->code, tum_client_last_error(client)->message);
    tum_client_close(client);
    tum_packed_reset(&watch.decoder);
    return open && !watch.failed ? 0 : TUM_EXIT_FAILED;
}
