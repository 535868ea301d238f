// Predicts how long parallel work would take on more cores than there are. It is run on one thread, a *section* at a
// time: one parallel loop or shared task. Each section's tasks are timed, and then scheduled on the imagined cores.
// Memory bandwidth, and the cost of moving data between caches, are left out.
#pragma once
#include "core/base/ranked.h"

typedef struct {
    uint64_t cost_ns, end_ns;
    uint32_t awaited_end; // the tasks that it waits for are in `awaited`, from the last task's end to this
} tum_logged_task;

// Zero but for the first two fields is an empty one.
typedef struct {
    uint64_t (*now_ns)(void);
    uint32_t cores;

    // Sums over the sections so far.
    uint64_t elapsed_ns;   // on the real clock, with the log's own work
    uint64_t work_ns;      // of their tasks
    uint64_t critical_ns;  // of the longest chain of tasks that wait for each other
    uint64_t predicted_ns; // on `cores`

    uint64_t section_start_ns, task_start_ns;
    TUM_ARRAY(tum_logged_task) tasks;
    tum_indices awaited;
    tum_indices latest; // by strand: its last task, or TUM_NONE
    tum_ranking order;
    TUM_ARRAY(uint64_t) free_ns; // by core
} tum_work_log;

// ns: what starting a section's threads and waiting for the last is taken to cost.
enum { TUM_FORK_JOIN_NS = 2000 };

void tum_work_log_free(tum_work_log *log);

void tum_begin_section(tum_work_log *log);
void tum_end_section(tum_work_log *log);

// A task is one of a *strand*, whose tasks run in turn. It can also be made to wait for the latest of other strands.
void tum_log_wait(tum_work_log *log, uint32_t strand);
void tum_begin_task(tum_work_log *log);
void tum_end_task(tum_work_log *log, uint32_t strand);

// The clock as it would read if each section had taken its predicted time.
static inline uint64_t tum_predicted_now_ns(const tum_work_log *log) {
    return log->now_ns() - log->elapsed_ns + log->predicted_ns;
}
