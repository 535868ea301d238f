// A room's scheduler decides when its world ticks, and whose commands run in between. It is a job on the worker pool,
// posted when a session has work or a deadline comes.
//
// Ticks      They are due at absolute times, one period apart. A late world runs its ticks back to back to catch up,
//            and skips those that are more than 0.2 s late. So it slows down, and its step never lengthens.
// Commands   Sessions take short turns, round robin. One that used all of its last turn drops to a queue of low
//            priority. One that is past its rate limit is throttled.
// Both       Commands may delay a tick that is due only out of a budget, which each tick renews. So they can't starve
//            ticks, and ticks can't starve them.
// Overload   A room whose runs are long, and that still has work after one, goes through the host's overload queue.
#pragma once
#include "server/hosting/host.h"

typedef struct tum_scheduler tum_scheduler;

// It has no ticks at first.
tum_scheduler *tum_scheduler_create(tum_room *room);
void tum_scheduler_destroy(tum_scheduler *scheduler);

// ---- From any thread

// Makes the room the session's executor. Unless that `is_urgent`, a room whose next tick is near isn't woken for it.
void tum_scheduler_enqueue(tum_scheduler *scheduler, tum_session *session, bool is_urgent);
// The same, urgently, as the last act of a job on the worker pool. If the room is idle it runs on this thread, which
// spares waking another.
void tum_scheduler_hand_back(tum_scheduler *scheduler, tum_session *session);
// Has the room's job run soon.
void tum_scheduler_wake(tum_scheduler *scheduler);

// ---- From the room's own job

void tum_scheduler_set_period(tum_scheduler *scheduler, uint64_t period_ns, bool is_paused);
void tum_scheduler_stop_ticks(tum_scheduler *scheduler);
// Sessions' rate limits are counted in periods, so even a room with no world has one.
uint64_t tum_scheduler_period_ns(const tum_scheduler *scheduler);
// When a `batch` ends: lets the sessions that it blocked go on.
void tum_scheduler_unblock_sessions(tum_scheduler *scheduler);

// ---- The overload queue

// Overloaded rooms take turns on all workers but one, which stays free for the rooms that are on time.
typedef struct tum_overload_queue tum_overload_queue;

tum_overload_queue *tum_overload_queue_create(tum_pool *pool, uint32_t workers);
void tum_overload_queue_destroy(tum_overload_queue *queue);
