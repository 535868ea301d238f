// How many substeps an island gets. A constraint is a spring whose stiffness goes as one over the square of the substep
// (see step_context.h). So an island whose error would be e at one substep a tick needs sqrt(e / allowed) of them.
// Errors are shares of a body's size, and each body carries its worst from the last step.
#include "core/solver/plan.h"

// Only these counts are used, so that islands have enough in common to share batches.
static const uint32_t LEVELS[] = {1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, TUM_MAX_SUBSTEPS};
enum {
    FEW_BODIES = 32,
    SHORTEST_COLUMN = 6,  // bodies
    TALLEST_COLUMN = 128, // an island of more is taken for a pile
    PILE_LOWERING_TICKS = 24,
    PENDULUM_LOWERING_TICKS = 61
};
static const float MOST_TURN_A_SUBSTEP = 0.15f; // rad
static const float EVEN_MASS_RATIO = 4;         // up to this, an impact is absorbed within a few passes

static bool is_articulated(const tum_island *island) { return island->flags & TUM_ARTICULATED; }
static bool is_pendulum(const tum_island *island) { return is_articulated(island) && island->count < 4; }
static bool is_pile(const tum_island *island) { return island->count > TALLEST_COLUMN; }

// Penetration adds up along a stack, so a body or two may each have more than a tower's. A large pile may too, since
// there it is time that binds. A pendulum gets the least, as any error in it shows as lost swing.
static float allowed_error(const tum_island *island) {
    float bodies = (float)island->count;
    if (is_pendulum(island)) return 0.0005f * bodies;
    float relief = f_max(6 / bodies, f_max(1, bodies / FEW_BODIES));
    return f_min(0.002f * relief, is_articulated(island) ? 0.04f : 0.03f);
}

static uint32_t most_substeps(const tum_island *island) {
    uint32_t count = is_articulated(island) ? island->count / 4 : island->count;
    if (count <= 128) return TUM_MAX_SUBSTEPS;
    return count <= 1024 ? 32 : 16;
}

// One body's trouble counts for less in a crowd.
static float dilution_of(const tum_island *island) { return f_clamp((float)island->count / 16, 1, 32); }

// A column buckles under its own weight unless its stiffness grows faster than its load (Greenhill, 1881). The load of
// a single file of bodies grows with their number; in a pile it is shared, and this comes to little.
static float against_buckling(const tum_island *island, float typical_error) {
    bool may_be_column = island->count >= SHORTEST_COLUMN && !is_pile(island) && !is_articulated(island);
    return may_be_column ? 70 * typical_error : 0;
}

// Jointed bodies that move apart set each other spinning at about that speed over their radius, which the substeps
// have to follow from the first.
static float against_whipping(const tum_island *island) {
    aabb travels = island->flags & TUM_GROUNDED ? aabb_include(island->travels, v3_splat(0)) : island->travels;
    return v3_length(v3_sub(travels.high, travels.low)) * (float)island->count /
           (island->total_radius * MOST_TURN_A_SUBSTEP);
}

// For the loads that the island's constraints bore in the last step.
static float substeps_for_load(const tum_tick *tick, const tum_island *island, float mass_ratio) {
    float bodies = (float)island->count;
    // Before any load is measured, the masses tell what it could be: a body that bears n times its own weight sinks
    // n g dt^2 at one substep.
    bool is_new_and_small = island->total_substeps == 0 && island->count <= FEW_BODIES;
    float weights = f_max(mass_ratio, is_new_and_small ? bodies : 0) - 1;
    float predicted =
        weights * v3_length(tick->settings.gravity) * tick->dt * tick->dt / tum_tolerance_size(island->thinnest);
    float typical = f_min(2 * island->total_error / bodies, island->most_error);
    float worst = f_max(island->most_error, predicted) / dilution_of(island);

    float needed = f_max(sqrtf(f_max(typical, worst) / allowed_error(island)), against_buckling(island, typical));
    // In a loose pile, shifting force chains bear several times the typical load, and the first substeps are cheap.
    if (is_pile(island)) needed = f_max(needed, f_min(1.7f * needed, 5));
    return is_articulated(island) ? f_max(needed, against_whipping(island)) : needed;
}

// A mass M that strikes a supported mass m at speed v sinks v h sqrt(2 M / m) before the passes have stopped it.
static float substeps_for_impact(const tum_tick *tick, const tum_island *island, float mass_ratio) {
    if (is_articulated(island)) return 0;
    v3 down = v3_normalize_or(tick->settings.gravity, v3_splat(0));
    float sinking_m = island->flags & TUM_GROUNDED ? v3_dot(aabb_center(island->travels), down) : 0;
    float closing_m = f_max(v3_length(v3_sub(island->travels.high, island->travels.low)), sinking_m);
    float allowed_m = 2 * allowed_error(island) * tum_tolerance_size(island->thinnest);
    return closing_m * sqrtf(2 * f_max(mass_ratio - EVEN_MASS_RATIO, 0)) / allowed_m / dilution_of(island);
}

// Stiffness depends on the substep count. If it tracked a pile's own slow oscillation it would add energy (parametric
// resonance), and if it tracked a pendulum's swing it would drain it. So those may come down only now and then.
static bool may_lower_now(const tum_tick *tick, const tum_island *island) {
    if (is_pile(island)) return tick->number % PILE_LOWERING_TICKS == 0;
    return !is_pendulum(island) || tick->number % PENDULUM_LOWERING_TICKS == 0;
}

// The count rises at once. Lowering it softens the island, which shakes it, so that goes a level at a time, and only
// when there is plenty to spare.
static uint32_t level_for(const tum_tick *tick, const tum_island *island, float needed) {
    float before = island->total_substeps / (float)island->count;
    if (needed < before) {
        bool swings = island->count <= FEW_BODIES && is_articulated(island); // so its load comes and goes
        bool has_plenty = needed <= (swings ? 0.4f : 0.7f) * before;
        needed = has_plenty && may_lower_now(tick, island) ? 0.74f * before : 0.95f * before;
    }
    uint32_t most = most_substeps(island);
    uint32_t level = 0;
    while ((float)LEVELS[level] < needed && LEVELS[level] < most) level++;
    return LEVELS[level];
}

// The passes act on a heavy body as a spring, and would throw it back. A softness of 0.6 sqrt(m / M) damps that.
static uint32_t damping_level_for(float mass_ratio) {
    if (mass_ratio < 40) return 4;
    if (mass_ratio < 160) return 3;
    return mass_ratio < 640 ? 2 : 1;
}

tum_substepping tum_choose_substeps(const tum_tick *tick, const tum_island *island) {
    assert(island->count > 0);
    float mass_ratio = island->heaviest / island->lightest;
    float for_load = substeps_for_load(tick, island, mass_ratio);
    float for_impact = substeps_for_impact(tick, island, mass_ratio);
    uint32_t least = tick->settings.substeps;
    bool is_struck = for_impact > for_load && for_impact > (float)least && island->count <= FEW_BODIES;
    return (tum_substepping){.substeps = u32_max(level_for(tick, island, f_max(for_load, for_impact)), least),
                             .impact_damping = is_struck ? damping_level_for(mass_ratio) : 0};
}
