#include "server/replication/event_history.h"

#include <inttypes.h>

// Allows for rounding in a sum of tick lengths.
#define TIME_TOLERANCE_S 1e-4

typedef struct {
    uint64_t tick;
    double seconds;
    uint32_t size;
    bool outlives_reset;
} record_header;

static record_header header_at(const event_history *history, size_t offset) {
    record_header header;
    memcpy(&header, history->records.data + offset, sizeof header);
    return header;
}

void event_history_free(event_history *history) {
    tum_writer_free(&history->records);
    history->first = 0;
}

void event_history_restart(event_history *history, uint64_t tick, bool may_have_gone_back) {
    event_history_free(history);
    history->whole_after_tick = tick;
    history->may_have_gone_back = may_have_gone_back;
}

static void drop_old_records(event_history *history) {
    tum_writer *records = &history->records;
    while (history->first < records->size) {
        record_header oldest = header_at(history, history->first);
        bool is_recent = history->seconds - oldest.seconds <= HISTORY_SECONDS + TIME_TOLERANCE_S;
        if (is_recent && records->size - history->first <= MAX_HISTORY_BYTES) break;
        history->whole_after_tick = oldest.tick;
        history->first += sizeof oldest + oldest.size;
    }

    // Closing the gap once it is a fifth of the buffer moves each byte about four times in its life.
    if (history->first == records->size) {
        event_history_free(history);
    } else if (history->first > records->size / 5) {
        records->size -= history->first;
        memmove(records->data, records->data + history->first, records->size);
        history->first = 0;
    }
}

void event_history_advance(event_history *history, double tick_seconds) {
    history->seconds += tick_seconds;
    if (history->records.size) drop_old_records(history);
}

void event_history_add(event_history *history, uint64_t tick, const tum_writer *encoded, bool outlives_reset) {
    record_header header = {
        .tick = tick, .seconds = history->seconds, .size = (uint32_t)encoded->size, .outlives_reset = outlives_reset};
    tum_put_raw(&history->records, &header, sizeof header);
    tum_put_raw(&history->records, encoded->data, encoded->size);
    if (history->records.size - history->first > MAX_HISTORY_BYTES) drop_old_records(history);
}

static bool check_is_whole(const event_history *history, uint64_t since, uint64_t tick, tum_fault *fault) {
    if (since < history->whole_after_tick)
        return tum_refuse(fault, TUM_CODE_LIMIT,
                          "events_since: got %" PRIu64 "; only the events after tick %" PRIu64 " are still kept", since,
                          history->whole_after_tick);

    // A message has the tick of the step that follows it, so a client may have seen that one.
    if (since <= tick + 1) return true;
    if (history->may_have_gone_back)
        return tum_refuse(fault, TUM_CODE_LIMIT,
                          "events_since: got %" PRIu64 "; the world was reset or loaded, and is at tick %" PRIu64,
                          since, tick);
    return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "events_since: got %" PRIu64 "; the world is only at tick %" PRIu64,
                      since, tick);
}

bool event_history_replay(const event_history *history, uint64_t since, uint64_t tick, event_queue *queue,
                          tum_fault *fault) {
    if (!check_is_whole(history, since, tick, fault)) return false;

    for (size_t at = history->first; at < history->records.size;) {
        record_header header = header_at(history, at);
        tum_writer encoded = {.data = history->records.data + at + sizeof header, .size = header.size};
        at += sizeof header + header.size;
        if (header.tick > since) array_push(queue, encoded_event_create(&encoded, 0, header.outlives_reset));
    }
    return true;
}
