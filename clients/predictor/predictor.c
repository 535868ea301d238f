#include "clients/predictor/predictor.h"

#include "clients/c/data.h"
#include "clients/predictor/drawn_bodies.h"
#include "clients/predictor/inputs.h"
#include "clients/predictor/shape_cache.h"
#include "protocol/delta.h"

// How far it goes past its newest state. It then holds still, until the server is heard from.
static const double MAX_AHEAD_S = 1;
static const double MIN_SPAN_S = 0.1; // that a handover allows for
enum { MAX_TELEPORTED = 4096 };

// A partial state, with what came beside it. One of no size is none.
typedef struct {
    tum_writer bytes;
    uint64_t applied;
    bool capped, paused;
} server_state;

struct tum_predictor {
    server_state newest;    // the base of the next delta
    server_state confirmed; // the newest that it has had the shapes for
    // An older one whose shapes are on their way. Where new shapes keep coming into range, `newest` always lacks some.
    server_state waiting;
    bool is_newest_confirmed;
    bool has_begun; // it has had every snapshot since one with `reset`
    uint64_t confirmed_tick;
    double tick_rate;

    tum_world *restored; // from `confirmed`, and not yet stepped; or NULL
    tum_world *world;    // at the end of the tick that is being drawn; or NULL
    bool needs_replay;
    double tick, time_s; // of the last advance

    tum_inputs inputs;
    tum_lead_clock clock;
    tum_shape_cache shapes;
    tum_drawn_bodies drawn;
    tum_table teleported; // a set of ids, since the last state was restored
};

tum_predictor *tum_predictor_create(void) { return tum_alloc(1, sizeof(tum_predictor)); }

void tum_predictor_clear(tum_predictor *predictor) {
    tum_writer_free(&predictor->newest.bytes);
    tum_writer_free(&predictor->confirmed.bytes);
    tum_writer_free(&predictor->waiting.bytes);
    tum_world_destroy(predictor->restored);
    tum_world_destroy(predictor->world);
    tum_drop_inputs(&predictor->inputs, UINT64_MAX);
    array_free(&predictor->inputs);
    tum_drawn_bodies_free(&predictor->drawn);
    tum_table_free(&predictor->teleported);
    *predictor = (tum_predictor){.shapes = predictor->shapes};
}

void tum_predictor_destroy(tum_predictor *predictor) {
    if (!predictor) return;
    tum_predictor_clear(predictor);
    tum_shape_cache_free(&predictor->shapes);
    free(predictor);
}

// ---- States

static bool give_up(tum_predictor *predictor) {
    tum_predictor_clear(predictor);
    return false;
}

static void copy_state(server_state *to, const server_state *from) {
    tum_writer bytes = to->bytes;
    bytes.size = 0;
    tum_put_raw(&bytes, from->bytes.data, from->bytes.size);
    *to = *from;
    to->bytes = bytes;
}

static tum_world *load(tum_predictor *predictor, const server_state *state, tum_error *error) {
    return tum_load_subset(state->bytes.data, state->bytes.size, tum_find_cached_shape, &predictor->shapes, error);
}

// Makes it the state that replays start from.
static bool confirm(tum_predictor *predictor, const server_state *state, tum_error *error) {
    tum_world *world = load(predictor, state, error);
    if (!world) return false;
    tum_world_destroy(predictor->restored);
    predictor->restored = world;
    predictor->needs_replay = true;
    predictor->confirmed_tick = tum_world_tick(world);
    predictor->tick_rate = tum_world_settings(world)->tick_rate;
    copy_state(&predictor->confirmed, state);
    tum_drop_inputs(&predictor->inputs, state->applied);
    predictor->waiting.bytes.size = 0;
    return true;
}

// Confirms the newest state that it has the shapes for. Lacking some is no fault.
static bool confirm_newest(tum_predictor *predictor, bool has_new_shapes, tum_error *error) {
    if (predictor->is_newest_confirmed || !predictor->newest.bytes.size) return true;
    predictor->is_newest_confirmed = confirm(predictor, &predictor->newest, error);
    if (predictor->is_newest_confirmed) return true;

    bool tries_waiting = error->status == TUM_NOT_FOUND && has_new_shapes && predictor->waiting.bytes.size;
    bool is_confirmed = tries_waiting && confirm(predictor, &predictor->waiting, error);
    if (!is_confirmed && error->status != TUM_NOT_FOUND) return give_up(predictor);
    // It waits for no shape that the server has since removed.
    if (!predictor->waiting.bytes.size || !tum_awaits_shapes(&predictor->shapes))
        copy_state(&predictor->waiting, &predictor->newest);
    return true;
}

static uint64_t count_in(const uint8_t *map, const char *key) {
    tum_data value = tum_data_peek(map, key);
    return tum_data_integer(&value) > 0 ? (uint64_t)tum_data_integer(&value) : 0;
}

static bool flag_in(const uint8_t *map, const char *key) {
    tum_data value = tum_data_peek(map, key);
    return tum_data_bool(&value);
}

static void note_teleports(tum_predictor *predictor, const uint8_t *list) {
    tum_data ids, id;
    const uint8_t *at = tum_data_read_head(list, &ids);
    for (uint32_t i = 0; ids.type == TUM_DATA_LIST && i < ids.count; i++) {
        at = tum_data_read_head(at, &id);
        uint64_t key = (uint64_t)tum_data_integer(&id);
        bool has_room =
            predictor->teleported.count < MAX_TELEPORTED || tum_find_drawn_body(&predictor->drawn, (tum_id)key);
        if (has_room && tum_table_find(&predictor->teleported, key) == TUM_NONE)
            tum_table_add(&predictor->teleported, key, 0);
    }
}

// The input came before the step that is `early` ticks ahead of its own. That gives its delay whatever the lead was
// then, so the clock is steered by a measurement that its own changes don't feed back into.
static void note_arrival(tum_predictor *predictor, const uint8_t *prediction) {
    tum_data early = tum_data_peek(prediction, "early");
    const tum_input *input = tum_find_input(&predictor->inputs, count_in(prediction, "early_seq"));
    if (!input || !input->tick || early.type != TUM_DATA_INTEGER || predictor->newest.paused) return;
    tum_lead_clock_add_delay(&predictor->clock, (double)input->tick - (double)early.integer - input->arrival_tick);
}

bool tum_predictor_take_snapshot(tum_predictor *predictor, const uint8_t *snapshot, tum_error *error) {
    if (flag_in(snapshot, "reset")) {
        tum_predictor_clear(predictor);
        predictor->has_begun = true;
    }
    if (!predictor->has_begun) return true;

    const uint8_t *teleported = tum_data_find(snapshot, "teleported");
    const uint8_t *prediction = tum_data_find(snapshot, "prediction");
    if (teleported) note_teleports(predictor, teleported);
    if (!prediction) return true;

    tum_writer *base = &predictor->newest.bytes;
    tum_writer state = {0};
    tum_data delta = tum_data_peek(prediction, "state");
    if (delta.type != TUM_DATA_BYTES ||
        !tum_delta_decode(&state, (tum_bytes){base->data, base->size}, (tum_bytes){delta.bytes, delta.count},
                          TUM_MAX_SUBSET_BYTES)) {
        tum_writer_free(&state);
        tum_fail(error, TUM_BAD_REQUEST, "state: its delta is damaged");
        return give_up(predictor);
    }

    note_arrival(predictor, prediction);
    tum_writer_free(base);
    predictor->newest = (server_state){.bytes = state,
                                       .applied = count_in(prediction, "applied"),
                                       .capped = flag_in(prediction, "capped"),
                                       .paused = flag_in(prediction, "paused")};
    predictor->is_newest_confirmed = false;
    tum_shape_cache_count_state(&predictor->shapes);
    return confirm_newest(predictor, false, error);
}

const char *tum_predictor_next_wanted_shape(tum_predictor *predictor) {
    return tum_next_wanted_shape(&predictor->shapes);
}

bool tum_predictor_take_shape(tum_predictor *predictor, const char *name, const uint8_t *cooked, size_t size,
                              tum_error *error) {
    if (!tum_cache_shape(&predictor->shapes, name, cooked, size, error)) return give_up(predictor);
    return confirm_newest(predictor, true, error);
}

// ---- Time

static double latest_tick(const tum_predictor *predictor) {
    return (double)predictor->confirmed_tick + (predictor->confirmed.paused ? 0 : MAX_AHEAD_S * predictor->tick_rate);
}

bool tum_is_predicted_method(const char *method) { return tum_input_method(method) != TUM_NONE; }

// An input acts in the step that is under way as it is given, so that the next frame shows it. If that step has been
// taken already, for an earlier frame, it is taken again.
uint64_t tum_predictor_take_input(tum_predictor *predictor, tum_client_time now, const char *method,
                                  const uint8_t *params, uint64_t seq) {
    tum_input input = {.seq = seq, .arrival_tick = now.arrival_tick, .method = tum_input_method(method)};
    if (predictor->confirmed.bytes.size) {
        double earliest = (double)predictor->confirmed_tick;
        input.tick = (uint64_t)tum_lead_clock_peek(&predictor->clock, now, earliest, latest_tick(predictor)) + 1;
    }
    tum_add_input(&predictor->inputs, input, params);
    predictor->needs_replay |= predictor->world && input.tick <= tum_world_tick(predictor->world);
    return input.tick;
}

// Leaves the poses of the two whole ticks around `tick`.
static void step_to(tum_predictor *predictor, double tick) {
    tum_world *world = predictor->world;
    while ((double)tum_world_tick(world) < tick) {
        tum_apply_inputs(&predictor->inputs, world, predictor->confirmed.capped);
        tum_world_step(world);
        if ((double)tum_world_tick(world) >= tick - 1) tum_record_poses(&predictor->drawn, world, false);
    }
    predictor->drawn.share = (float)(1 - ((double)tum_world_tick(world) - tick));
}

// Restores the confirmed state, and goes as far as the last frame had. The corrections are found there, so that they
// hide nothing that has happened since.
static void replay(tum_predictor *predictor, double tick) {
    bool is_new_state = predictor->restored;
    tum_world *world = is_new_state ? predictor->restored : load(predictor, &predictor->confirmed, &(tum_error){0});
    predictor->restored = NULL;
    predictor->needs_replay = false;
    if (!world) return; // its shapes have been evicted, so the prediction goes on as it is

    // If the state is past what was drawn, the client has been stalled or the world stepped by hand. Bodies then jump.
    bool is_continuous = predictor->world && predictor->tick >= (double)predictor->confirmed_tick;
    if (is_continuous) tum_begin_corrections(&predictor->drawn);
    tum_world_destroy(predictor->world);
    predictor->world = world;
    for (uint32_t i = 0; i < predictor->inputs.count; i++) predictor->inputs.items[i].is_applied = false;
    if (is_new_state) {
        tum_choose_drawn_bodies(&predictor->drawn, world, &predictor->teleported);
        tum_table_clear(&predictor->teleported);
    }

    tum_record_poses(&predictor->drawn, world, true);
    if (is_continuous) step_to(predictor, fmin(predictor->tick, tick));
    tum_end_corrections(&predictor->drawn);
}

double tum_predictor_advance(tum_predictor *predictor, tum_client_time now, double render_tick) {
    if (!predictor->confirmed.bytes.size) return 0;
    double tick =
        tum_lead_clock_advance(&predictor->clock, now, (double)predictor->confirmed_tick, latest_tick(predictor));
    if (predictor->needs_replay) replay(predictor, tick);
    step_to(predictor, tick);
    double span_s = fmin(fmax((tick - render_tick) / predictor->tick_rate, MIN_SPAN_S), MAX_AHEAD_S);
    tum_fade_offsets(&predictor->drawn, fmax(now.now_s - predictor->time_s, 0), span_s);
    predictor->tick = tick;
    predictor->time_s = now.now_s;
    return tick;
}

// ---- Poses

const uint32_t *tum_predictor_bodies(const tum_predictor *predictor, uint32_t *count) {
    *count = predictor->drawn.ids.count;
    return predictor->drawn.ids.items;
}

bool tum_predictor_has(const tum_predictor *predictor, uint32_t id, float velocity[3]) {
    const tum_drawn_body *body = tum_find_drawn_body(&predictor->drawn, id);
    if (!body || !body->is_predicted) return false;
    if (velocity) memcpy(velocity, &body->velocity, sizeof body->velocity);
    return true;
}

void tum_predictor_pose(tum_predictor *predictor, uint32_t id, tum_client_pose *drawn) {
    tum_drawn_body *body = tum_find_drawn_body(&predictor->drawn, id);
    if (body) *drawn = tum_client_pose_of(tum_pose_to_draw(&predictor->drawn, body, tum_frame_of(*drawn)));
}

bool tum_predictor_wheel_pose(const tum_predictor *predictor, uint32_t id, uint32_t wheel, tum_client_pose *drawn) {
    tum_wheel_state wheels[TUM_MAX_WHEELS];
    tum_body_def def;
    if (!tum_predictor_has(predictor, id, NULL) || wheel >= tum_vehicle_read_wheels(predictor->world, id, wheels) ||
        !tum_body_describe(predictor->world, id, &def))
        return false;

    const tum_wheel_def *outline = &def.vehicle->wheels[wheel];
    const tum_wheel_state *state = &wheels[wheel];
    double ahead_s = (1 - predictor->drawn.share) / predictor->tick_rate;
    float roll = (float)(2 * M_PI * (state->turns - floorf(state->turns)) - state->spin * ahead_s);
    v3 hub = v3_add(outline->position, (v3){0, state->compression - outline->travel / 2, 0});
    quat steered = quat_mul(tum_quat_from_rotation_vector((v3){0, state->angle, 0}),
                            tum_quat_from_rotation_vector((v3){-roll, 0, 0}));

    tum_frame_pose chassis = tum_frame_of(*drawn);
    *drawn = tum_client_pose_of(
        (tum_frame_pose){.position = dv3_offset(chassis.position, quat_rotate(chassis.rotation, hub)),
                         .rotation = quat_mul(chassis.rotation, steered)});
    return true;
}
