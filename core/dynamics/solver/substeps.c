// Contacts and joints give in proportion to their load, and to the square of the substep. So an island whose strain
// is s at one substep a tick needs sqrt(s / allowed) of them.
#include "core/dynamics/solver/plan.h"

static const uint32_t LEVELS[] = {1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, TUM_MAX_SUBSTEPS};
enum {
    FEW_BODIES = 32,
    TALLEST_COLUMN = 128,
    SHORTEST_COLUMN = 6,
    GREAT_DESCENT_TICKS = 24,
    PENDULUM_DESCENT_TICKS = 61
};
static const float MOST_TURN_A_SUBSTEP = 0.15f; // rad
static const float EVEN_MASS_RATIO = 4;         // up to this, a blow is absorbed within a few passes

static bool is_pendulum(const tum_island *island) { return island->marks & TUM_ARTICULATED && island->count < 4; }

// Sag adds up along a stack, so a body or two may give more than a tower's. A big pile may too: it is bound by time.
static float allowed_strain(const tum_island *island) {
    float bodies = (float)island->count, few = 6 / bodies;
    if (is_pendulum(island)) return 0.0005f * bodies; // a pendulum shows every loss
    return f_min(0.002f * f_max(few, f_max(1, bodies / FEW_BODIES)), island->marks & TUM_ARTICULATED ? 0.04f : 0.03f);
}

// As a contact's: small things may sag a little more for their size.
static float size_of(const tum_island *island) { return f_max(island->thinnest, f_min(0.1f, 4 * island->thinnest)); }

static uint32_t most_substeps(const tum_island *island) {
    uint32_t count = island->marks & TUM_ARTICULATED ? island->count / 4 : island->count;
    return count <= 128 ? TUM_MAX_SUBSTEPS : count <= 1024 ? 32 : 16;
}

// A column buckles under its own weight unless its stiffness grows faster than its load (Greenhill, 1881). The load of
// a single file of bodies grows with their number; in a pile it is shared, and this comes to little.
static float against_buckling(const tum_island *island, float typical) {
    bool column =
        island->count >= SHORTEST_COLUMN && island->count <= TALLEST_COLUMN && !(island->marks & TUM_ARTICULATED);
    return column ? 70 * typical : 0;
}

// A mass M that strikes a supported mass m at speed v sinks v h sqrt(2 M / m) before the passes have stopped it.
static float against_crushing(const tum_sim *sim, const tum_island *island, float ratio) {
    v3 down = v3_normalize_or(sim->settings.gravity, v3_splat(0));
    float sinking_m = island->marks & TUM_GROUNDED ? v3_dot(aabb_center(island->travels), down) : 0;
    float closing_m = f_max(v3_length(v3_sub(island->travels.high, island->travels.low)), sinking_m);
    return closing_m * sqrtf(2 * f_max(ratio - EVEN_MASS_RATIO, 0)) / (2 * allowed_strain(island) * size_of(island));
}

// Jointed bodies that move apart set each other spinning at about that speed over their radius, which the substeps
// have to follow from the first.
static float against_whipping(const tum_island *island) {
    aabb travels = island->marks & TUM_GROUNDED ? aabb_include(island->travels, v3_splat(0)) : island->travels;
    return v3_length(v3_sub(travels.high, travels.low)) * (float)island->count /
           (island->total_radius * MOST_TURN_A_SUBSTEP);
}

// Coming down softens an island, which shakes it, so that waits until there is plenty to spare.
static uint32_t level_for(const tum_sim *sim, const tum_island *island, float needed) {
    float before = island->total_substeps / (float)island->count;
    float spare =
        island->count <= FEW_BODIES && island->marks & TUM_ARTICULATED ? 0.4f : 0.7f; // a swing's load comes and goes
    // Stiffness that followed a great pile's slow bounce would pump it up, as legs do a swing, or drain a pendulum.
    bool waits = island->count > TALLEST_COLUMN ? sim->tick % GREAT_DESCENT_TICKS
                                                : is_pendulum(island) && sim->tick % PENDULUM_DESCENT_TICKS;
    if (needed < before) needed = waits || needed > spare * before ? 0.95f * before : 0.74f * before;
    uint32_t level = 0, most = most_substeps(island);
    while ((float)LEVELS[level] < needed && LEVELS[level] < most) level++;
    return LEVELS[level];
}

tum_effort tum_choose_effort(const tum_sim *sim, const tum_island *island) {
    float bodies = (float)island->count, ratio = island->heaviest / island->lightest;
    float dilution = f_clamp(bodies / 16, 1, 32); // one body's trouble counts for less in a crowd
    // Before any load is measured, the masses tell what it could be.
    float borne = f_max(ratio, island->total_substeps == 0 && island->count <= FEW_BODIES ? bodies : 0) - 1;
    float foreseen = borne * v3_length(sim->settings.gravity) * sim->tick_s * sim->tick_s / size_of(island);
    float typical = f_min(2 * island->total_strain / bodies, island->most_strain);
    float worst = f_max(island->most_strain, foreseen) / dilution;
    float for_load = f_max(sqrtf(f_max(typical, worst) / allowed_strain(island)), against_buckling(island, typical));
    // In a loose pile, shifting chains of bodies bear several times the typical load, and the first substeps are cheap.
    if (island->count > TALLEST_COLUMN) for_load = f_max(for_load, f_min(1.7f * for_load, 5));
    if (island->marks & TUM_ARTICULATED) for_load = f_max(for_load, against_whipping(island));
    float for_blow = island->marks & TUM_ARTICULATED ? 0 : against_crushing(sim, island, ratio) / dilution;
    tum_effort effort = {u32_max(level_for(sim, island, f_max(for_load, for_blow)), sim->settings.substeps), 0};
    // The passes act on the heavy body as a spring, and would throw it back. A leak of 0.6 sqrt(m / M) damps that.
    if (for_blow > for_load && for_blow > (float)sim->settings.substeps && island->count <= FEW_BODIES)
        effort.cushion = ratio < 40 ? 4 : ratio < 160 ? 3 : ratio < 640 ? 2 : 1;
    return effort;
}
