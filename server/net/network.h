// The network: one or more libuv loops, over which the sockets are spread.
//
// The first loop is the main thread's, and also has the listeners and the signals. Each of the others has a thread. A
// socket stays on the loop that it was given when it was accepted, and only that loop touches its stream, channel and
// connection. The loops share only the limits: see admission.h and pending.h.
#pragma once
#include <uv.h>

#include "server/hosting/job_queue.h"
#include "server/hosting/session.h"
#include "server/net/admission.h"
#include "server/net/pacing.h"

enum { TUM_MAX_NETWORK_THREADS = TUM_MAX_DIRTY_LISTS };

typedef struct tum_network tum_network;
typedef struct tum_connection tum_connection;

typedef struct {
    _Alignas(64) tum_network *network;
    uv_loop_t *uv;
    tum_dirty_list *dirty;

    // For any thread.
    uv_async_t wakeup; // for dirty sessions and for jobs
    pthread_mutex_t jobs_lock;
    tum_job_queue jobs;
    atomic_uint sockets;                         // that it has been given, and has yet to close
    _Atomic uint64_t received_bytes, sent_bytes; // written only by the loop

    // Only for its own thread.
    TUM_ARRAY(tum_connection *) connections;
    uv_timer_t housekeeping;
    uv_prepare_t before_poll;
    tum_pacer pacer;
    tum_writer frames; // websocket.c's scratch buffer
    bool is_stopping;

    // Unused in the first.
    uv_loop_t own_uv;
    pthread_t thread;
    tum_job stop;
} tum_loop;

struct tum_network {
    tum_host *host;
    uv_loop_t *main_loop;
    tum_loop *loops;
    uint32_t loop_count;
    tum_admission admission;
};

// ---- From the main thread

// The caller runs `main_loop`, which counts as one of `threads`.
void tum_network_start(tum_network *network, uv_loop_t *main_loop, tum_host *host, uint32_t threads);
// Sends every client `closing`, runs the loops until they have gone or a second has passed, and ends the threads. Stop
// the listeners first.
void tum_network_stop(tum_network *network);
// Once the host is destroyed, and so can't wake a loop. It runs `main_loop`.
void tum_network_close(tum_network *network);

// The one with the fewest sockets. It counts one more, which must later be taken from its `sockets`.
tum_loop *tum_network_choose_loop(tum_network *network);
// Has the loop's own thread run the job, after those posted before it. The first loop runs it at once.
void tum_loop_post(tum_loop *loop, tum_job *job);
