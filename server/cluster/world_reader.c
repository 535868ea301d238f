#include "server/cluster/world_reader.h"

#include "server/cluster/history.h"
#include "server/cluster/schema.h"
#include "server/commands/memory_needs.h"
#include "server/journal/records.h"

// The owner may prune a segment between its listing and its reading.
enum { MAX_ATTEMPTS = 4 };

// Leaves the job's `world` 0 if there is none.
static bool look_up(tum_request_job *job) {
    tum_cluster_request *request = job->request;
    PGresult *rows = tum_query(job->database, &request->fault,
                               "SELECT id, format, state = 'aside' FROM tumble_worlds WHERE name = $1",
                               tum_sql_text(request->world.text));
    if (!rows) return false;

    uint64_t format = 0;
    bool is_aside = false;
    job->world = 0;
    FOR_EACH_ROW(row, rows) {
        job->world = tum_next_int(&row);
        format = tum_next_int(&row);
        is_aside = tum_next_int(&row);
    }
    PQclear(rows);

    tum_quoted name = tum_quote(tum_text_of(request->world.text));
    if (is_aside) return tum_refuse(&request->fault, TUM_CODE_NOT_FOUND, "from: the world %s is set aside", name.text);
    return format <= TUM_WORLD_FORMAT ||
           tum_refuse(&request->fault, TUM_CODE_UNAVAILABLE,
                      "from: the world %s is stored in a newer format than this node reads", name.text);
}

static bool play(tum_request_job *job, const tum_stored_segment *stored) {
    tum_cluster_request *request = job->request;
    tum_segment segment;
    if (!tum_read_stored_segment(job->database, stored, &segment, &request->fault)) return false;

    tum_playback playback;
    tum_playback_begin(&playback, job->node->host->config);
    bool has_played = tum_play_segment(&playback, &segment, &request->fault);
    if (has_played) request->state = tum_instance_save(playback.instance, &request->state_size);
    tum_playback_end(&playback);
    tum_segment_free(&segment);
    return has_played;
}

static bool read_newest_segment(tum_request_job *job) {
    tum_cluster_request *request = job->request;
    tum_stored_segments segments = {0};
    if (!tum_list_stored_segments(job->database, job->world, request->world.text, &segments, &request->fault))
        return false;
    tum_stored_segment newest = segments.items[segments.count - 1];
    array_free(&segments);

    tum_memory_budget *memory = job->node->host->config->memory;
    uint64_t claimed = tum_bytes_to_read_segment(&newest) + tum_bytes_to_load(newest.state_bytes);
    if (!tum_claim_memory(memory, claimed, TUM_MEMORY_GROWTH, &request->fault)) return false;
    bool is_read = play(job, &newest);
    tum_release_memory(memory, claimed);
    return is_read;
}

tum_step_outcome tum_read_world(tum_request_job *job) {
    if (!look_up(job)) return TUM_STEP_REFUSED;
    if (!job->world || read_newest_segment(job)) return TUM_STEP_DONE;
    bool may_be_pruned = job->request->fault.code == TUM_CODE_NOT_FOUND && job->steps + 1 < MAX_ATTEMPTS;
    return may_be_pruned ? TUM_STEP_WAITS : TUM_STEP_REFUSED;
}
