// Contacts and joints give in proportion to their load, and to the square of the substep. So an island whose strain
// is s at one substep a tick needs sqrt(s / allowed) of them.
#include "core/dynamics/solver/plan.h"

static const uint32_t LEVELS[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, TUM_MAX_SUBSTEPS};

// Sag adds up along a stack, so a body or two may give more than a tower's. A big pile may too: it is bound by time.
static float allowed_strain(float bodies) { return f_min(0.001f * f_max(8 / bodies, f_max(1, bodies / 24)), 0.02f); }

static uint32_t most_substeps(const tum_island *island) {
    uint32_t count = island->marks & TUM_ARTICULATED ? island->count / 4 : island->count;
    return count <= 128 ? TUM_MAX_SUBSTEPS : count <= 1024 ? 32 : 16;
}

// Before any load is measured, the masses tell what it could be. A quarter of that covers the first impact.
static float foreseen_strain(const tum_sim *sim, const tum_island *island) {
    float fall_m = v3_length(sim->settings.gravity) * sim->tick_s * sim->tick_s;
    return (island->heaviest / island->lightest - 1) * fall_m / f_max(island->thinnest, 0.1f);
}

uint32_t tum_choose_substeps(const tum_sim *sim, const tum_island *island) {
    float bodies = (float)island->count;
    float typical = f_min(2 * island->total_strain / bodies, island->most_strain);
    float worst = f_max(island->most_strain, foreseen_strain(sim, island)) / f_clamp(bodies / 16, 1, 32);
    float needed = sqrtf(f_max(typical, worst) / allowed_strain(bodies));
    // Coming down softens it, which shakes it, so that waits until there is plenty to spare.
    float before = island->total_substeps / bodies;
    if (needed < before) needed = needed > 0.5f * before ? 0.9f * before : 0.6f * before;
    uint32_t level = 0, most = most_substeps(island);
    while ((float)LEVELS[level] < needed && LEVELS[level] < most) level++;
    return u32_max(LEVELS[level], sim->settings.substeps);
}
