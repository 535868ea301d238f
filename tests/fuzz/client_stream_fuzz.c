// The C client's input path: framing, responses, notices, both snapshot formats, the mirror and interpolation.
#include "clients/c/data.h"
#include "clients/c/internal.h"
#include "protocol/packed_encoder.h"
#include "tests/fuzz/template.h"

static void take_reply(void *replies, const tum_data *result, const tum_client_error *error) {
    fuzz_require(!result != !error);
    free(tum_data_copy(result));
    ++*(int *)replies;
}

static void take_event(void *user, const tum_data *event) {
    (void)user;
    free(tum_data_copy(event));
}

static void take_refusal(void *user, const tum_client_error *error, const char *method, uint64_t seq) {
    (void)user;
    (void)seq;
    fuzz_require(method && !strchr(error->message, '\n'));
}

static void skim(void *user, const uint8_t *snapshot) {
    (void)user;
    tum_data bin = tum_data_peek(snapshot, "packed");
    if (bin.type == TUM_DATA_BYTES) tum_packed_count(bin.bytes, bin.count);
}

static void check_mirror(tum_client *client) {
    double tick = tum_client_render_tick(client);
    fuzz_require(tick <= (double)tum_client_tick(client) && isfinite(tum_client_server_tick(client)));
    for (size_t i = 0; i < tum_client_body_count(client); i++) {
        const tum_client_body *body = tum_client_body_at(client, i);
        fuzz_require(tum_client_body_by_id(client, body->id) == body);
        fuzz_require(!body->name || tum_client_body_by_name(client, body->name));
        for (int j = 0; j < 3; j++) fuzz_require(isfinite(body->pose.position[j]));
        for (int j = 0; j < 4; j++) fuzz_require(isfinite(body->pose.rotation[j]));
        tum_client_pose_at(body, tick);
    }
}

// Returns how many bodies the client ends with, or -1 if it is lost.
static int read_stream(const uint8_t *data, size_t size) {
    tum_client *client = tum_client_new(&(tum_client_options){.on_event = take_event, .on_refusal = take_refusal});
    int replies = 0;
    client->ready = true;
    tum_client_request(client, take_reply, &replies, "world.join", NULL);
    tum_client_request(client, take_reply, &replies, "subscribe", "{window: 4}");
    for (size_t at = 0, piece = 1 + size % 251; at < size; at += piece) {
        tum_put_raw(&client->channel.in, data + at, size - at < piece ? size - at : piece);
        if (!tum_client_process_input(client)) break;
        tum_client_send_acks_and_pings(client);
    }
    check_mirror(client);
    fuzz_require(!tum_client_is_lost(client) || !strcmp(tum_client_last_error(client)->code, "protocol"));
    int bodies = tum_client_is_lost(client) ? -1 : (int)tum_client_body_count(client);
    tum_client_free(client);
    fuzz_require(replies == 2);
    return bodies;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_stream(data, size);
    // As the load tester reads it.
    tum_client *client = tum_client_new(&(tum_client_options){.on_refusal = take_refusal});
    client->on_raw_snapshot = skim;
    tum_put_raw(&client->channel.in, data, size);
    tum_client_process_input(client);
    tum_client_free(client);
    return 0;
}

enum { BODIES = 3, FRAMES = 12 };

static void put_first_snapshot(tum_writer *out) {
    tum_put_notification(out, "snapshot");
    put_template(out,
                 "{number: 1, tick: 0, seq: 0, reset: true, ids: [1], position: [1, 2.5, 3], rotation: [0, 0, 0, 1],"
                 " velocity: [0, 0, 0], angular_velocity: [0, 1, 0],"
                 " enter: [{id: 1, shape: 's', name: 'n', data: {a: [1]}}, {id: 2, owner: 'p'}, {id: 3}]}");
}

static void put_packed_snapshots(tum_writer *out) {
    tum_track tracks[BODIES];
    tum_bin_builder bin = {0};
    tum_packed_frame frame = {.horizon = 3};
    tum_packed_set_precision(&frame, 1.0 / 512, 10);
    for (uint32_t number = 2; number < FRAMES; number++) {
        frame.clock += 3;
        for (uint32_t i = 0; i < BODIES; i++) {
            float angle = 0.2f * (float)(number * i);
            const double position[3] = {1e5 * i, -0.1 * number * number, i * number};
            const float rotation[4] = {0.6f * sinf(angle), 0, 0.8f * sinf(angle), cosf(angle)};
            tum_delta delta = {0};
            if (number == 2) tum_track_start(&tracks[i], &frame, i + 1, position, rotation);
            if (number > 2 && tum_track_advance(&tracks[i], &frame, position, rotation, &delta) &&
                tum_delta_length(delta))
                tum_bin_add_delta(&bin, i, delta);
            else
                tum_bin_add_key(&bin, i, &tracks[i], &frame);
        }
        tum_put_notification(out, "snapshot");
        tum_open_map map = tum_begin_map(out);
        tum_put_uint(tum_key(map, "number"), number);
        tum_put_uint(tum_key(map, "tick"), frame.clock);
        tum_put_packed(tum_key(map, "packed"), &bin, &frame);
    }
    tum_bin_free(&bin);
}

static void put_other_messages(tum_writer *out) {
    tum_put_response(out, 1);
    tum_put_nil(out);
    put_template(out, "{avatar: 1, settings: {tick_rate: 30}}");
    tum_put_response(out, 2);
    put_template(out, "{code: 'limit', message: 'no'}");
    tum_put_nil(out);
    tum_put_notification(out, "error");
    put_template(out, "{code: 'limit', message: 'no', method: 'x', seq: 1}");
    tum_put_notification(out, "snapshot");
    put_template(out, "{number: 2, tick: 3, seq: 1, leave: [2], removed: [3], teleported: [1], ids: [1],"
                      " position: [9, 9, 9], rotation: [0, 1, 0, 0], velocity: [0, 0, 0], angular_velocity: [0, 0, 0],"
                      " events: [{tick: 2, type: 'sensor_enter', a: 1, b: 2}]}");
}

bool fuzz_seed(uint32_t index, tum_writer *out) {
    static const int bodies_left[] = {BODIES, 1, 0};
    if (index == 3) return false;
    put_first_snapshot(out);
    if (index == 0) put_packed_snapshots(out);
    if (index == 1) put_other_messages(out);
    if (index == 2) tum_put_fault_notice(out, "left", &(tum_fault){TUM_CODE_NOT_FOUND, ""});
    fuzz_require(read_stream(out->data, out->size) == bodies_left[index]);
    return true;
}
