// Pacing lets a busy loop sleep between its rounds, so that one wake-up serves many sockets. A crowd's commands come
// one at a time, and to be woken for each costs about as much as to read it.
//
// It delays a message by a millisecond at most. But a client that waits for each reply, or that moves bulk data, would
// be held to one exchange a round. So while any socket is busy without a break, its loop is not paced.
#pragma once
#include <stdbool.h>
#include <stdint.h>

// One loop's. Zero it to start.
typedef struct {
    uint64_t window_end_ns;
    uint32_t events;       // in this window
    bool has_eager_socket; // in this window
    bool is_paced;
    uint64_t next_round_ns;
} tum_pacer;

// One socket's. Zero it to start.
typedef struct {
    uint32_t last_event_ms; // which may wrap
    uint32_t streak;        // of events that each came soon after the last
} tum_socket_pace;

// For each wake-up by another thread, with no `socket`, and for each time that a socket is ready.
void tum_pacer_note_event(tum_pacer *pacer, tum_socket_pace *socket, uint64_t now_ms);
// Before each poll. Returns how long to sleep first, which is often 0.
uint64_t tum_pacer_delay_ns(tum_pacer *pacer, uint64_t now_ns);
