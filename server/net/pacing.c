#include "server/net/pacing.h"

#include "server/system/clock.h"

#define ROUND_NS TUM_MILLISECOND
#define WINDOW_NS (50 * TUM_MILLISECOND) // over which events are counted: a few ticks, since snapshots come in bursts

enum {
    MIN_EVENTS_PER_ROUND = 2, // below which sleeping would add more wake-ups than it saves
    SOON_MS = 4,              // a request and its reply take a round each; 240 inputs a second are further apart
    EAGER_STREAK = 8,
};

void tum_pacer_note_event(tum_pacer *pacer, tum_socket_pace *socket, uint64_t now_ms) {
    pacer->events++;
    if (!socket) return;

    socket->streak = (uint32_t)now_ms - socket->last_event_ms < SOON_MS ? socket->streak + 1 : 0;
    socket->last_event_ms = (uint32_t)now_ms;
    if (socket->streak < EAGER_STREAK) return;
    pacer->has_eager_socket = true;
    pacer->is_paced = false;
}

static void begin_window(tum_pacer *pacer, uint64_t now_ns) {
    uint64_t rounds = (now_ns + WINDOW_NS - pacer->window_end_ns) / ROUND_NS;
    pacer->is_paced = !pacer->has_eager_socket && pacer->events >= MIN_EVENTS_PER_ROUND * rounds;
    pacer->window_end_ns = now_ns + WINDOW_NS;
    pacer->events = 0;
    pacer->has_eager_socket = false;
}

uint64_t tum_pacer_delay_ns(tum_pacer *pacer, uint64_t now_ns) {
    if (now_ns >= pacer->window_end_ns) begin_window(pacer, now_ns);
    uint64_t delay_ns = pacer->is_paced && now_ns < pacer->next_round_ns ? pacer->next_round_ns - now_ns : 0;
    pacer->next_round_ns = now_ns + delay_ns + ROUND_NS;
    return delay_ns;
}
