#include "server/hosting/ensemble_calls.h"

#include <inttypes.h>

#include "server/commands/access.h"
#include "server/commands/ensemble.h"
#include "server/commands/methods.h"
#include "server/hosting/copy_sources.h"
#include "server/hosting/ensemble.h"
#include "server/hosting/ensemble_orders.h"

// For how long a job keeps its workers from the rooms.
#define SLICE_NS TUM_MILLISECOND
// How long it goes on after a hang-up, as for a world.step.
#define GRACE_NS (100 * TUM_MILLISECOND)

enum { MAX_ENSEMBLES = 256, MAX_RESULT_MIB = 256 }; // for one connection; of one step

enum { MAX_QUICK_FREE_BYTES = 16 << 20 }; // which takes about a millisecond

typedef struct tum_ensemble_job {
    tum_job job; // first, so that `run_job` can cast it
    tum_session *session;
    tum_ensemble *ensemble;
    bool is_creating;
    tum_order_builder builder;
    tum_ensemble_run *run;
    uint64_t claimed_bytes;
} tum_ensemble_job;

static tum_ensemble_job *leave_to_job(tum_session *session, tum_ensemble *ensemble) {
    tum_ensemble_job *job = tum_alloc(1, sizeof *job);
    job->session = session;
    job->ensemble = ensemble;
    session->rpc.ensemble_job = job;
    return job;
}

static void free_job(tum_session *session) {
    tum_ensemble_job *job = session->rpc.ensemble_job;
    if (job->run) tum_ensemble_end(job->run);
    tum_order_builder_free(&job->builder);
    tum_release_memory(session->host->config.memory, job->claimed_bytes);
    free(job);
    session->rpc.ensemble_job = NULL;
}

// ---- A session's ensembles

static tum_ensemble *find_ensemble(const tum_call *call) {
    const tum_session *session = call->session;
    int64_t id = call->values[TUM_ENSEMBLE_ID].integer;
    for (uint32_t i = 0; i < session->ensembles.count; i++)
        if (session->ensembles.items[i]->id == id) return session->ensembles.items[i];
    tum_refuse(call->fault, TUM_CODE_NOT_FOUND, "ensemble: this connection has no ensemble %" PRId64, id);
    return NULL;
}

static void destroy_in_background(tum_job *job) { tum_ensemble_destroy((tum_ensemble *)job); }

static void destroy(tum_session *session, tum_ensemble *ensemble) {
    uint32_t index = 0;
    while (session->ensembles.items[index] != ensemble) index++;
    session->ensembles.items[index] = session->ensembles.items[--session->ensembles.count];
    atomic_fetch_sub(&session->host->ensemble_copies, ensemble->count);

    // This may be a running world's thread.
    ensemble->destruction.run = destroy_in_background;
    if (ensemble->count * ensemble->copy_bytes > MAX_QUICK_FREE_BYTES)
        tum_background_pool_post(session->host->background, &ensemble->destruction, true);
    else
        tum_ensemble_destroy(ensemble);
}

void tum_destroy_ensembles(tum_session *session) {
    while (session->ensembles.count) destroy(session, session->ensembles.items[0]);
    array_free(&session->ensembles);
}

bool tum_destroy_ensemble(tum_call *call) {
    tum_ensemble *ensemble = find_ensemble(call);
    if (ensemble) destroy(call->session, ensemble);
    return ensemble;
}

// ---- ensemble.create

static bool has_coordinate(const tum_joint_def *def) {
    return def->type != TUM_GEAR && tum_joint_kinds[def->type].coordinate != TUM_NO_COORDINATE;
}

static void list_all_joints(const tum_world *world, tum_indices *ids) {
    uint32_t count = tum_world_statistics(world).joints;
    array_reserve(ids, count);
    tum_world_list_joints(world, ids->items);
    for (uint32_t i = 0; i < count; i++) {
        tum_joint_facts facts;
        tum_joint_examine(world, ids->items[i], &facts);
        if (has_coordinate(&facts.def)) ids->items[ids->count++] = ids->items[i];
    }
}

static bool read_joints(const tum_call *call, const tum_value *list, tum_indices *ids) {
    const tum_world *world = call->instance->world;
    tum_table listed = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < list->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(NULL, "joints"), i);
        tum_value given;
        ok = tum_read_value(&(tum_field){.type = TUM_FIELD_ID}, tum_item(list, i), path, &given, call->fault);
        if (!ok) break;

        tum_id id = given.text.size ? tum_joint_named(world, TUM_NAME(given.text)) : (tum_id)given.integer;
        tum_joint_facts facts;
        if (!tum_joint_examine(world, id, &facts))
            ok = tum_refuse_unknown(call, "joint", &given, path);
        else if (!has_coordinate(&facts.def) || tum_table_find(&listed, id) != TUM_NONE)
            ok = tum_refuse_value(call->fault, path, given.object, "a joint with a coordinate, listed once");
        tum_table_add(&listed, id, i);
        array_push(ids, id);
    }
    tum_table_free(&listed);
    return ok;
}

static bool choose_columns(const tum_call *call, tum_ensemble *ensemble) {
    const tum_world *world = call->instance->world;
    const tum_value *joints = &call->values[TUM_ENSEMBLE_JOINTS];
    const tum_value *bodies = &call->values[TUM_ENSEMBLE_BODIES];
    if (!joints->object) list_all_joints(world, &ensemble->joints);
    if (!read_joints(call, joints, &ensemble->joints)) return false;
    ensemble->joint_traits = tum_alloc(ensemble->joints.count, sizeof *ensemble->joint_traits);
    for (uint32_t i = 0; i < ensemble->joints.count; i++) {
        tum_joint_facts facts;
        tum_joint_examine(world, ensemble->joints.items[i], &facts);
        ensemble->joint_traits[i] = (tum_joint_traits){.turns = tum_joint_turns(facts.def.type),
                                                       .is_length = facts.def.type == TUM_DISTANCE,
                                                       .has_motor = facts.def.options.has_motor,
                                                       .has_spring = facts.def.options.has_spring};
    }

    tum_id *ids = tum_read_body_ids(call, NULL, bodies, "bodies");
    if (!ids) return false;
    ensemble->takes_forces = tum_alloc(bodies->count, sizeof *ensemble->takes_forces);
    for (uint32_t i = 0; i < bodies->count; i++) {
        tum_body_entry entry;
        tum_body_identify(world, ids[i], &entry);
        ensemble->takes_forces[i] = tum_has_mass(entry.motion);
        array_push(&ensemble->bodies, ids[i]);
    }
    free(ids);
    return true;
}

static uint64_t result_bytes(const tum_ensemble *ensemble) {
    uint64_t numbers = 0;
    for (tum_ensemble_column column = 0; column < TUM_ENSEMBLE_COLUMNS; column++)
        numbers += tum_column_width(ensemble, column);
    return numbers * ensemble->count * sizeof(double);
}

// Counts the copies as the server's, unless it refuses.
static bool admit_copies(const tum_call *call, uint64_t count) {
    tum_host *host = call->session->host;
    const tum_limits *limits = &host->options.limits;
    tum_world_stats stats = tum_world_statistics(call->instance->world);
    if (call->session->ensembles.count >= MAX_ENSEMBLES)
        return tum_refuse(call->fault, TUM_CODE_LIMIT, "a connection holds at most %d ensembles", MAX_ENSEMBLES);
    if (count <= limits->max_copies &&
        (count * stats.bodies > limits->max_bodies || count * stats.joints > limits->max_joints))
        return tum_refuse(call->fault, TUM_CODE_LIMIT,
                          "count: together the copies may hold %u bodies and %u joints (--max-bodies, --max-joints)",
                          limits->max_bodies, limits->max_joints);

    uint64_t held = atomic_load(&host->ensemble_copies);
    while (held + count <= limits->max_copies)
        if (atomic_compare_exchange_weak(&host->ensemble_copies, &held, held + count)) return true;
    return tum_refuse(call->fault, TUM_CODE_LIMIT,
                      "count: got %" PRIu64 "; the server holds %" PRIu64 " copies, and its limit is %u (--max-copies)",
                      count, held, limits->max_copies);
}

bool tum_create_ensemble(tum_call *call) {
    tum_session *session = call->session;
    uint64_t count = (uint64_t)call->values[TUM_ENSEMBLE_COUNT].integer;
    if (!tum_has_memory(call->config->memory, tum_bytes_to_capture(call->instance), TUM_MEMORY_GROWTH, call->fault) ||
        !admit_copies(call, count))
        return false;

    tum_world_image *source = tum_world_capture(tum_instance_whole_world(call->instance));
    tum_ensemble *ensemble = tum_ensemble_create(call->config, source, (uint32_t)count);
    ensemble->id = ++session->last_ensemble;
    array_push(&session->ensembles, ensemble);
    bool ok = choose_columns(call, ensemble);
    if (ok && result_bytes(ensemble) > (uint64_t)MAX_RESULT_MIB << 20)
        ok = tum_refuse(call->fault, TUM_CODE_LIMIT, "count: each step would give more than %d MiB", MAX_RESULT_MIB);
    if (!ok) {
        destroy(session, ensemble);
        return false;
    }

    tum_put_uint(tum_key(call->result, "ensemble"), ensemble->id);
    tum_put_uints(tum_key(call->result, "joints"), ensemble->joints.items, ensemble->joints.count);
    tum_put_uints(tum_key(call->result, "bodies"), ensemble->bodies.items, ensemble->bodies.count);
    tum_ensemble_job *job = leave_to_job(session, ensemble);
    job->is_creating = true;
    tum_order_reset_of_all(ensemble, &job->builder);
    return true;
}

// ---- ensemble.step

// The workers write the numbers straight into the reply.
static void make_room_for_columns(const tum_call *call, const tum_ensemble *ensemble, tum_ensemble_order *order) {
    size_t offsets[TUM_ENSEMBLE_COLUMNS];
    for (tum_ensemble_column column = 0; column < TUM_ENSEMBLE_COLUMNS; column++) {
        size_t size = tum_column_width(ensemble, column) * ensemble->count * sizeof(double);
        msgpack_pack_bin(TUM_PACKER(tum_key(call->result, call->method->result->fields[column].name)), size);
        tum_writer_reserve(call->reply, size);
        offsets[column] = call->reply->size;
        call->reply->size += size;
    }
    for (tum_ensemble_column column = 0; column < TUM_ENSEMBLE_COLUMNS; column++)
        order->columns[column] = call->reply->data + offsets[column];
}

bool tum_step_ensemble(tum_call *call) {
    enum { BUFFER_FACTOR = 3 }; // a reply's buffer doubles, and is copied to the output; the inputs are smaller
    tum_ensemble *ensemble = find_ensemble(call);
    if (!ensemble) return false;
    uint64_t bytes = BUFFER_FACTOR * result_bytes(ensemble);
    if (!tum_claim_memory(call->config->memory, bytes, TUM_MEMORY_BRIEF, call->fault)) return false;

    tum_ensemble_job *job = leave_to_job(call->session, ensemble);
    job->claimed_bytes = bytes;
    if (!tum_read_ensemble_order(call, ensemble, &job->builder)) {
        free_job(call->session);
        return false;
    }
    if (call->session->rpc.expects_reply) make_room_for_columns(call, ensemble, &job->builder.order);
    return true;
}

// ---- The job

static void finish_job(tum_ensemble_job *job, bool is_refused) {
    tum_session *session = job->session;
    tum_rpc *rpc = &session->rpc;
    tum_ensemble *ensemble = job->ensemble;
    const uint64_t *hashes = job->builder.order.hashes;
    if (hashes && !is_refused) {
        tum_put_array(tum_key(rpc->call.result, "hash"), ensemble->count);
        for (uint32_t i = 0; i < ensemble->count; i++) tum_put_string(&rpc->reply, tum_format_hash(hashes[i]).text);
    }

    bool was_creating = job->is_creating;
    free_job(session);
    if (is_refused) {
        if (was_creating) destroy(session, ensemble);
        rpc->is_refused = true;
        rpc->reply.size = rpc->error_offset;
        tum_put_fault(&rpc->reply, &rpc->fault);
        tum_put_nil(&rpc->reply);
        tum_count_refusal(&session->host->counters, &rpc->fault);
    }
    rpc->state = TUM_RPC_REPLIED;
    tum_scheduler_hand_back(session->room->scheduler, session);
}

static tum_run_outcome work_for_a_slice(tum_ensemble_job *job, tum_fault *fault) {
    tum_session *session = job->session;
    uint64_t now_ns = tum_now_ns();
    bool has_hung_up = atomic_load(&session->input_has_ended) || atomic_load(&session->discards_output);
    if (has_hung_up && !session->rpc.step.deadline_ns) session->rpc.step.deadline_ns = now_ns + GRACE_NS;
    if (session->rpc.step.deadline_ns && now_ns > session->rpc.step.deadline_ns) {
        tum_refuse(fault, TUM_CODE_UNAVAILABLE, "stopped, since the connection is closing");
        return TUM_RUN_REFUSED;
    }

    if (!job->run) {
        if (job->is_creating && !tum_ensemble_settle_start(job->ensemble, fault)) return TUM_RUN_REFUSED;
        job->run = tum_ensemble_begin(job->ensemble, &job->builder.order);
    }
    return tum_ensemble_continue(job->run, now_ns + SLICE_NS, fault);
}

static void run_job(tum_job *pool_job) {
    tum_ensemble_job *job = (tum_ensemble_job *)pool_job;
    tum_run_outcome outcome = work_for_a_slice(job, &job->session->rpc.fault);
    if (outcome == TUM_RUN_GOES_ON)
        tum_post_ensemble_job(job->session);
    else
        finish_job(job, outcome == TUM_RUN_REFUSED);
}

void tum_post_ensemble_job(tum_session *session) {
    tum_job *job = &session->rpc.ensemble_job->job;
    job->run = run_job;
    tum_pool_post(session->host->config.pool, job, false);
}
