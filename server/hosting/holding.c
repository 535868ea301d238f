#include "server/hosting/holding.h"

#include <inttypes.h>

#include "server/commands/memory_needs.h"
#include "server/hosting/log.h"
#include "server/hosting/room.h"

bool tum_room_may_step(tum_room *room, uint64_t more_bytes, tum_fault *fault) {
    tum_fault cause;
    bool is_held = !tum_reserve_step(room->instance, more_bytes, &cause);
    uint64_t tick = tum_world_tick(room->instance->world);
    if (is_held != atomic_load_explicit(&room->gauges.is_held, memory_order_relaxed)) {
        atomic_store(&room->gauges.is_held, is_held);
        tum_quoted name = tum_quote(tum_text_of(room->name.text));
        if (is_held)
            tum_log(TUM_LOG_ERROR, "world %s is held at tick %" PRIu64 " until its next step has room; %s", name.text,
                    tick, cause.message);
        else
            tum_log(TUM_LOG_INFO, "world %s has memory again, and goes on from tick %" PRIu64, name.text, tick);
    }
    return !is_held || tum_refuse(fault, TUM_CODE_LIMIT, "stopped at tick %" PRIu64 "; %s", tick, cause.message);
}
