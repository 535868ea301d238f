#include "clients/load/verify.h"

#include <inttypes.h>
#include <math.h>

#include "clients/c/support.h"

enum { SAMPLE_SIZE = 32 };

// Ids in ascending order.
typedef struct {
    uint32_t *ids;
    size_t count;
} id_set;

struct tum_load_verifier {
    tum_client *client;
    const tum_load_plan *plan;
    const tum_load_target *target;
    tum_load_result *result;
    bool sampling;       // a `body.get` for a sample is pending
    size_t next_sampled; // an index into the mirror
    tum_data *sample;    // an answer that waits for the snapshot of its tick

    // An audit reads the world, waits for a later snapshot, and reads it again. A body in view both times must be in
    // that snapshot's mirror, and one that was already gone the first time must not.
    enum { IDLE, FIRST_READ, AWAITING_SNAPSHOT, SECOND_READ } audit;
    uint32_t center_body;
    uint64_t first_tick; // of the first read
    id_set existing;     // in the first read
    id_set in_view;      // those of them that are well inside the area
    id_set mirrored;     // in the mirror, after the snapshot
};

tum_load_verifier *tum_load_verifier_new(tum_client *client, const tum_load_plan *plan, const tum_load_target *target,
                                         tum_load_result *result) {
    tum_load_verifier *verifier = tum_client_alloc(1, sizeof *verifier);
    *verifier = (tum_load_verifier){.client = client, .plan = plan, .target = target, .result = result};
    return verifier;
}

void tum_load_verifier_free(tum_load_verifier *verifier) {
    if (!verifier) return;
    free(verifier->sample);
    free(verifier->existing.ids);
    free(verifier->in_view.ids);
    free(verifier->mirrored.ids);
    free(verifier);
}

static void record_check(tum_load_verifier *verifier, bool passed, uint32_t id, const char *problem) {
    verifier->result->verified++;
    if (passed) return;

    tum_client_error error;
    tum_client_fail(&error, "mismatch", "at tick %" PRIu64 ", body %u %s", tum_client_tick(verifier->client), id,
                    problem);
    verifier->result->mismatches++;
    tum_load_count_error(verifier->result, &error);
}

static uint32_t id_at(const tum_data *ids, size_t index) { return (uint32_t)tum_data_integer(tum_data_at(ids, index)); }
static uint64_t tick_of(const tum_data *answer) { return (uint64_t)tum_data_integer(tum_data_get(answer, "tick")); }

static bool pose_agrees(const tum_load_verifier *verifier, const tum_client_pose *seen, const tum_data *expected,
                        size_t row) {
    double position[3], rotation[4];
    if (!tum_data_row(tum_data_get(expected, "position"), row, 3, position) ||
        !tum_data_row(tum_data_get(expected, "rotation"), row, 4, rotation))
        return false;

    // Packing rounds to half a step. For a rotation that is sqrt(1/2) / (2^bits - 2) in each of the three components
    // that are sent, and the derived one can gather the errors of all three.
    double position_tolerance = 1e-6;
    double rotation_tolerance = 1e-6;
    if (verifier->plan->packed) {
        position_tolerance += verifier->target->position_step / 2;
        rotation_tolerance += 3 * M_SQRT1_2 / (exp2(verifier->target->rotation_bits) - 2);
    }

    // q and -q are the same rotation.
    double alignment = 0;
    for (int i = 0; i < 4; i++) alignment += seen->rotation[i] * rotation[i];
    double sign = copysign(1, alignment);

    bool agrees = true;
    for (int i = 0; i < 3; i++) agrees &= fabs(seen->position[i] - position[i]) <= position_tolerance;
    for (int i = 0; i < 4; i++) agrees &= fabs(sign * seen->rotation[i] - rotation[i]) <= rotation_tolerance;
    return agrees;
}

// Waits for the mirror to reach the sample's tick. If no snapshot was of just that tick, the sample is discarded.
static void compare_sample(tum_load_verifier *verifier) {
    uint64_t tick = tum_client_tick(verifier->client);
    if (!tum_client_mirror_is_complete(verifier->client)) return;
    if (!verifier->sample || tick < tick_of(verifier->sample)) return;
    const tum_data *ids = tum_data_get(verifier->sample, "ids");
    for (size_t i = 0; tick == tick_of(verifier->sample) && i < tum_data_count(ids); i++) {
        const tum_client_body *body = tum_client_body_by_id(verifier->client, id_at(ids, i));
        if (body)
            record_check(verifier, pose_agrees(verifier, &body->pose, verifier->sample, i), body->id,
                         "has one pose in a mirror and another on the server");
    }
    free(verifier->sample);
    verifier->sample = NULL;
}

// A refusal means that one of the bodies has just been removed, which is not an error.
static void on_sample(void *user, const tum_data *answer, const tum_client_error *error) {
    (void)error;
    tum_load_verifier *verifier = user;
    verifier->sampling = false;
    assert(!verifier->sample);
    verifier->sample = tum_data_copy(answer);
    compare_sample(verifier);
}

void tum_load_verifier_sample(tum_load_verifier *verifier) {
    size_t count = tum_client_body_count(verifier->client);
    if (verifier->sampling || verifier->sample || !count || !tum_client_mirror_is_complete(verifier->client)) return;
    tum_data ids[SAMPLE_SIZE];
    tum_data list = {.type = TUM_DATA_LIST, .count = count < SAMPLE_SIZE ? count : SAMPLE_SIZE, .items = ids};
    for (uint32_t i = 0; i < list.count; i++) {
        const tum_client_body *body = tum_client_body_at(verifier->client, verifier->next_sampled++ % count);
        ids[i] = (tum_data){.type = TUM_DATA_INTEGER, .integer = body->id};
    }
    verifier->sampling =
        tum_client_request(verifier->client, on_sample, verifier, "body.get", "{bodies: %p}", (void *)&list);
}

static int compare_ids(const void *a, const void *b) {
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

static bool contains(id_set set, uint32_t id) { return bsearch(&id, set.ids, set.count, sizeof id, compare_ids); }

// The bodies of an answer whose origins are within `radius` of `center_body`, or all of them if that is 0.
static id_set bodies_near(const tum_data *answer, uint32_t center_body, double radius) {
    const tum_data *ids = tum_data_get(answer, "ids");
    const tum_data *positions = tum_data_get(answer, "position");
    double from[3] = {0};
    for (size_t i = 0; i < tum_data_count(ids); i++)
        if (id_at(ids, i) == center_body) tum_data_row(positions, i, 3, from);

    double to[3] = {0};
    id_set set = {.ids = tum_client_alloc(tum_data_count(ids), sizeof *set.ids)};
    for (size_t i = 0; i < tum_data_count(ids); i++) {
        tum_data_row(positions, i, 3, to);
        if (!radius || hypot(hypot(to[0] - from[0], to[1] - from[1]), to[2] - from[2]) <= radius)
            set.ids[set.count++] = id_at(ids, i);
    }
    qsort(set.ids, set.count, sizeof *set.ids, compare_ids);
    return set;
}

// Well inside the area, since a body at its edge may leave and come back between the reads.
static id_set surely_in_view(const tum_load_verifier *verifier, const tum_data *answer) {
    return bodies_near(answer, verifier->center_body, 0.75 * verifier->plan->radius);
}

static void finish_audit(tum_load_verifier *verifier, const tum_data *answer) {
    id_set in_view = surely_in_view(verifier, answer);
    for (size_t i = 0; i < in_view.count; i++)
        if (contains(verifier->in_view, in_view.ids[i]))
            record_check(verifier, contains(verifier->mirrored, in_view.ids[i]), in_view.ids[i],
                         "is missing from a mirror");

    // Ids only go up, so one that is below a body of the first read and absent from it had gone by then.
    uint32_t newest = verifier->existing.count ? verifier->existing.ids[verifier->existing.count - 1] : 0;
    for (size_t i = 0; !verifier->target->limits_view && i < verifier->mirrored.count; i++) {
        uint32_t id = verifier->mirrored.ids[i];
        if (id < newest && !contains(verifier->existing, id))
            record_check(verifier, false, id, "is in a mirror but not the world");
    }
    free(in_view.ids);
}

static void on_world(void *user, const tum_data *answer, const tum_client_error *error) {
    tum_load_verifier *verifier = user;
    if (error && !tum_client_is_lost(verifier->client) && !tum_load_was_cut_off(verifier->client, error))
        tum_load_count_error(verifier->result, error);
    if (answer && verifier->audit == FIRST_READ) {
        verifier->first_tick = tick_of(answer);
        verifier->existing = bodies_near(answer, 0, 0);
        verifier->in_view = surely_in_view(verifier, answer);
        verifier->audit = AWAITING_SNAPSHOT;
        return;
    }
    if (answer && verifier->audit == SECOND_READ) finish_audit(verifier, answer);
    verifier->audit = IDLE;
}

void tum_load_verifier_audit(tum_load_verifier *verifier, uint32_t center_body) {
    verifier->center_body = center_body;
    if (tum_client_request(verifier->client, on_world, verifier, "body.get", NULL)) verifier->audit = FIRST_READ;
}

bool tum_load_verifier_is_auditing(const tum_load_verifier *verifier) { return verifier->audit != IDLE; }

void tum_load_verifier_snapshot(tum_load_verifier *verifier, const tum_data *snapshot) {
    if (tum_data_bool(tum_data_get(snapshot, "reset"))) {
        free(verifier->sample);
        verifier->sample = NULL;
        verifier->audit = IDLE;
    }
    compare_sample(verifier);
    if (verifier->audit != AWAITING_SNAPSHOT || tum_client_tick(verifier->client) <= verifier->first_tick) return;
    if (!tum_client_mirror_is_complete(verifier->client)) return;

    id_set *mirrored = &verifier->mirrored;
    mirrored->count = tum_client_body_count(verifier->client);
    mirrored->ids = tum_client_alloc(mirrored->count, sizeof *mirrored->ids);
    for (size_t i = 0; i < mirrored->count; i++) mirrored->ids[i] = tum_client_body_at(verifier->client, i)->id;
    qsort(mirrored->ids, mirrored->count, sizeof *mirrored->ids, compare_ids);
    verifier->audit = tum_client_request(verifier->client, on_world, verifier, "body.get", NULL) ? SECOND_READ : IDLE;
}
