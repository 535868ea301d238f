#include "server/hosting/copy_sources.h"

#include "server/hosting/cluster_calls.h"

// Its index, or the count of jobs if there is none. Those before `sources.next` are done.
static uint32_t next_unfetched(const tum_rpc *rpc) {
    const tum_preparation_job *jobs = rpc->preparation.jobs.items;
    uint32_t index = rpc->sources.next;
    while (index < rpc->preparation.jobs.count && (!jobs[index].from.name.size || jobs[index].from.is_fetched)) index++;
    return index;
}

bool tum_lacks_copy_source(const tum_rpc *rpc) { return next_unfetched(rpc) < rpc->preparation.jobs.count; }

static void fail(tum_preparation_job *job, const tum_fault *fault) { job->fault = tum_copy(fault, sizeof *fault); }

uint64_t tum_bytes_to_capture(const tum_instance *instance) {
    enum { GROWTH_FACTOR = 2 }; // as for a saved state
    return GROWTH_FACTOR * (tum_world_state_bytes(instance->world) + tum_world_label_bytes(instance->world) +
                            instance->prefabs.definition_bytes);
}

static tum_instance_image *capture_within_budget(tum_instance *instance, tum_fault *fault) {
    tum_memory_budget *budget = instance->config->memory;
    uint64_t bytes = tum_bytes_to_capture(instance);
    if (!tum_claim_memory(budget, bytes, TUM_MEMORY_GROWTH, fault)) return NULL;
    tum_instance_image *image = tum_instance_capture(instance);
    tum_release_memory(budget, bytes);
    return image;
}

static void capture(tum_room *room, const tum_rpc *rpc, tum_preparation_job *job) {
    tum_fault fault;
    // What others changed between the image and the reset would be lost without a word.
    if (job->method->changes && rpc->target == room)
        tum_refuse(&fault, TUM_CODE_BAD_REQUEST, "from: %s is the world that would be reset",
                   tum_quote(job->from.name).text);
    else
        job->from.image = capture_within_budget(room->instance, &fault);
    if (!job->from.image) fail(job, &fault);
}

// The RPC may hold the answer to another request, such as a batch's list of worlds.
static void ask_cluster(tum_session *session, tum_text name) {
    tum_rpc *rpc = &session->rpc;
    rpc->sources.earlier_call = rpc->cluster_call;
    rpc->sources.awaits_cluster = true;
    rpc->cluster_call = NULL;
    tum_begin_cluster_call(session, TUM_CLUSTER_READ_WORLD, name);
    tum_submit_cluster_call(session, TUM_RPC_FETCHING);
}

static void take_cluster_answer(tum_session *session, tum_preparation_job *job) {
    tum_rpc *rpc = &session->rpc;
    const tum_cluster_request *request = &rpc->cluster_call->request;
    if (request->outcome == TUM_CLUSTER_REFUSED) fail(job, &request->fault);
    job->from.state = request->state;
    job->from.state_size = request->state_size;

    tum_end_cluster_call(session);
    rpc->cluster_call = rpc->sources.earlier_call;
    rpc->sources.awaits_cluster = false;
}

tum_turn_outcome tum_fetch_copy_source(tum_room *room, tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    rpc->sources.next = next_unfetched(rpc);
    tum_preparation_job *job = &rpc->preparation.jobs.items[rpc->sources.next];
    if (rpc->sources.awaits_cluster) {
        take_cluster_answer(session, job);
        job->from.is_fetched = true;
        return TUM_TURN_READY;
    }

    tum_room *source = tum_host_find_room(session->host, job->from.name);
    bool is_here = source && source == room;
    if (source && !is_here) {
        tum_scheduler_enqueue(source->scheduler, session, true);
        tum_room_release(source);
        return TUM_TURN_RELEASED;
    }
    tum_room_release(source);

    if (is_here && tum_room_availability(room) == TUM_WORLD_SERVING) {
        if (room->batch_session) return TUM_TURN_BLOCKED;
        capture(room, rpc, job);
    } else if (tum_host_cluster(session->host)) {
        ask_cluster(session, job->from.name);
        return TUM_TURN_RELEASED;
    }
    job->from.is_fetched = true;
    return TUM_TURN_READY;
}
