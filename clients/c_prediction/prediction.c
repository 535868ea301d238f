// Joins a predictor to a C client, through the client's `extension`.
#include <tumble/prediction.h>

#include "clients/c/data.h"
#include "clients/c/internal.h"
#include "clients/c/support.h"
#include "clients/predictor/predictor.h"

typedef struct {
    tum_client_extension extension;
    tum_predictor *predictor;
    double render_tick; // of the last advance
} prediction;

static prediction *prediction_of(const tum_client *client) {
    assert(client->extension);
    return (prediction *)client->extension;
}

static tum_client_time time_of(const tum_client *client) {
    double rate = client->clock.rate;
    return (tum_client_time){.now_s = tum_client_now_s(),
                             .arrival_tick =
                                 tum_client_server_tick(client) + rate * tum_client_round_trip_s(client) / 2,
                             .rate = rate};
}

// ---- From the server

static void report(tum_client *client, const tum_error *cause) {
    tum_client_error error;
    tum_client_fail(&error, "protocol", "prediction has stopped: %s", cause->message);
    tum_client_report_refusal(client, &error, "predict", 0);
}

typedef struct {
    tum_client *client;
    char name[];
} shape_request;

static void fetch_shapes(tum_client *client);

static void take_shape(void *user, const tum_data *result, const tum_client_error *refusal) {
    shape_request *request = user;
    const tum_data *cooked = tum_data_get(result, "cooked");
    bool has_bytes = cooked && cooked->type == TUM_DATA_BYTES;
    tum_error error;
    if (!tum_predictor_take_shape(prediction_of(request->client)->predictor, request->name,
                                  has_bytes ? cooked->bytes : NULL, has_bytes ? cooked->count : 0, &error))
        report(request->client, &error);
    if (!refusal) fetch_shapes(request->client);
    free(request);
}

static void fetch_shapes(tum_client *client) {
    for (const char *name; (name = tum_predictor_next_wanted_shape(prediction_of(client)->predictor));) {
        shape_request *request = tum_client_alloc(1, sizeof *request + strlen(name) + 1);
        request->client = client;
        memcpy(request->name, name, strlen(name));
        if (!tum_client_request(client, take_shape, request, "shape.cooked", "{name: %s}", name))
            take_shape(request, NULL, tum_client_last_error(client));
    }
}

static void take_snapshot(tum_client *client, const uint8_t *snapshot) {
    tum_error error;
    if (!tum_predictor_take_snapshot(prediction_of(client)->predictor, snapshot, &error)) report(client, &error);
    fetch_shapes(client);
}

static void end_view(tum_client *client) { tum_predictor_clear(prediction_of(client)->predictor); }

// ---- To the server

// The map's header may have to grow.
static void add_count(tum_writer *map, const char *key, uint64_t count) {
    tum_data pairs;
    const uint8_t *first = tum_data_read_head(map->data, &pairs);
    tum_writer longer = {0};
    tum_put_map(&longer, pairs.count + 1);
    tum_put_raw(&longer, first, map->size - (size_t)(first - map->data));
    tum_put_string(&longer, key);
    tum_put_uint(&longer, count);
    tum_writer_free(map);
    *map = longer;
}

static bool is_for_own_world(const tum_client *client, const uint8_t *params) {
    tum_data world = tum_data_peek(params, "world");
    const char *own = client->session.world ? client->session.world : "main";
    return world.type != TUM_DATA_TEXT || tum_text_is((tum_text){world.text, world.count}, own);
}

static void amend(tum_client *client, const char *method, tum_writer *params) {
    if (!tum_is_predicted_method(method) || !is_for_own_world(client, params->data)) return;
    // A request gets a `seq` too, since that is how a state tells which inputs it holds.
    if (!tum_data_find(params->data, "seq")) add_count(params, "seq", ++client->seq);
    tum_data seq = tum_data_peek(params->data, "seq");
    uint64_t tick = tum_predictor_take_input(prediction_of(client)->predictor, time_of(client), method, params->data,
                                             (uint64_t)tum_data_integer(&seq));
    if (tick) add_count(params, "predicted_tick", tick);
}

// ---- The interface

static void destroy(tum_client *client) {
    tum_predictor_destroy(prediction_of(client)->predictor);
    free(client->extension);
}

void tum_prediction_start(tum_client *client) {
    if (client->extension) return;
    prediction *added = tum_client_alloc(1, sizeof *added);
    *added = (prediction){
        .extension = {.take_snapshot = take_snapshot, .end_view = end_view, .amend = amend, .destroy = destroy},
        .predictor = tum_predictor_create()};
    client->extension = &added->extension;
}

double tum_prediction_advance(tum_client *client) {
    prediction_of(client)->render_tick = tum_client_render_tick(client);
    return tum_predictor_advance(prediction_of(client)->predictor, time_of(client), prediction_of(client)->render_tick);
}

bool tum_prediction_has(const tum_client *client, const tum_client_body *body, float velocity[3]) {
    return tum_predictor_has(prediction_of(client)->predictor, body->id, velocity);
}

tum_client_pose tum_prediction_pose(tum_client *client, const tum_client_body *body) {
    tum_client_pose drawn = tum_client_pose_at(body, prediction_of(client)->render_tick);
    tum_predictor_pose(prediction_of(client)->predictor, body->id, &drawn);
    return drawn;
}

tum_client_pose tum_prediction_wheel_pose(tum_client *client, const tum_client_body *body, size_t wheel) {
    tum_client_pose drawn = tum_prediction_pose(client, body);
    if (wheel >= tum_data_count(body->wheels) ||
        tum_predictor_wheel_pose(prediction_of(client)->predictor, body->id, (uint32_t)wheel, &drawn))
        return drawn;

    // The chassis may be drawn away from its interpolated pose, just after it has been predicted.
    double tick = prediction_of(client)->render_tick;
    tum_frame_pose from = tum_frame_of(tum_client_pose_at(body, tick));
    tum_frame_pose to = tum_frame_of(drawn);
    tum_frame_pose hub = tum_frame_of(tum_client_wheel_pose_at(body, wheel, tick));
    quat turn = quat_mul(to.rotation, quat_conjugate(from.rotation));
    v3 arm = quat_rotate(turn, dv3_relative(hub.position, from.position));
    return tum_client_pose_of((tum_frame_pose){dv3_offset(to.position, arm), quat_mul(turn, hub.rotation)});
}
