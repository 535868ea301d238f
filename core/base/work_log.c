#include "core/base/work_log.h"

#include <assert.h>

#include "core/base/table.h"

void tum_work_log_free(tum_work_log *log) {
    array_free(&log->tasks);
    array_free(&log->awaited);
    array_free(&log->latest);
    array_free(&log->order);
    array_free(&log->free_ns);
}

void tum_begin_section(tum_work_log *log) {
    log->section_start_ns = log->now_ns();
    log->tasks.count = 0;
    log->awaited.count = 0;
    log->latest.count = 0;
}

void tum_log_wait(tum_work_log *log, uint32_t strand) {
    if (strand < log->latest.count && log->latest.items[strand] != TUM_NONE)
        array_push(&log->awaited, log->latest.items[strand]);
}

void tum_begin_task(tum_work_log *log) { log->task_start_ns = log->now_ns(); }

void tum_end_task(tum_work_log *log, uint32_t strand) {
    uint64_t cost_ns = log->now_ns() - log->task_start_ns;
    tum_log_wait(log, strand);
    while (log->latest.count <= strand) array_push(&log->latest, TUM_NONE);
    log->latest.items[strand] = log->tasks.count;
    array_push(&log->tasks, (tum_logged_task){.cost_ns = cost_ns, .awaited_end = log->awaited.count});
}

static uint64_t later_of(uint64_t a, uint64_t b) { return a > b ? a : b; }

// When all that a task waits for has ended.
static uint64_t ready_ns(const tum_work_log *log, uint32_t task) {
    const tum_logged_task *tasks = log->tasks.items;
    uint64_t ready = 0;
    for (uint32_t i = task ? tasks[task - 1].awaited_end : 0; i < tasks[task].awaited_end; i++)
        ready = later_of(ready, tasks[log->awaited.items[i]].end_ns);
    return ready;
}

// With a core for every task. Leaves them in `order` by when they would start, in which none comes before one that it
// waits for, since the sort is stable.
static uint64_t critical_path_ns(tum_work_log *log) {
    uint64_t end_ns = 0;
    log->order.count = 0;
    for (uint32_t i = 0; i < log->tasks.count; i++) {
        uint64_t start_ns = ready_ns(log, i);
        log->tasks.items[i].end_ns = start_ns + log->tasks.items[i].cost_ns;
        end_ns = later_of(end_ns, log->tasks.items[i].end_ns);
        array_push(&log->order,
                   (tum_ranked){.rank = start_ns < UINT32_MAX ? (uint32_t)start_ns : UINT32_MAX, .item = i});
    }
    tum_sort_ranking(&log->order);
    return end_ns;
}

// List scheduling (Graham, 1966): each task in turn goes to the core that is free first.
static uint64_t scheduled_ns(tum_work_log *log) {
    array_resize(&log->free_ns, log->cores);
    uint64_t *free_ns = log->free_ns.items;
    for (uint32_t core = 0; core < log->cores; core++) free_ns[core] = 0;
    uint64_t end_ns = 0;
    for (uint32_t i = 0; i < log->order.count; i++) {
        uint32_t first = 0;
        for (uint32_t core = 1; core < log->cores; core++) first = free_ns[core] < free_ns[first] ? core : first;
        tum_logged_task *task = &log->tasks.items[log->order.items[i].item];
        task->end_ns = later_of(free_ns[first], ready_ns(log, log->order.items[i].item)) + task->cost_ns;
        free_ns[first] = task->end_ns;
        end_ns = later_of(end_ns, task->end_ns);
    }
    return end_ns;
}

void tum_end_section(tum_work_log *log) {
    assert(log->cores > 0);
    if (!log->tasks.count) return; // it logged nothing, and so counts as serial
    for (uint32_t i = 0; i < log->tasks.count; i++) log->work_ns += log->tasks.items[i].cost_ns;
    log->critical_ns += critical_path_ns(log);
    log->predicted_ns += scheduled_ns(log) + TUM_FORK_JOIN_NS;
    log->elapsed_ns += log->now_ns() - log->section_start_ns;
}
