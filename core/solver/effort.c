#include "core/solver/effort.h"

#include "core/bodies/sleep.h"

// Only these counts are used, so that islands have enough in common to share batches.
static const uint8_t LEVELS[] = {1,  2,  3,  4,  5,  6,  8,  10,  12,  14,  16,  20,
                                 24, 32, 40, 48, 64, 80, 96, 112, 128, 160, 200, TUM_MOST_SUBSTEPS_TAKEN};

bool tum_is_lowering_tick(const tum_tick *tick) {
    return tick->number % ((uint64_t)(TUNING.lowering_period / tick->dt) + 1) == 0;
}

// Before anything is measured, the masses tell what the load could be. A contact that bears n times the weight of its
// lighter body sinks about 4 n g h^2. A newcomer to a measured island is spared the worst case, which all would pay
// for. A mechanism that touches nothing has nothing to sink.
static float substeps_before_measuring(const tum_tick *tick, const tum_island *island) {
    bool is_rigid = (island->flags & (TUM_ARTICULATED | TUM_ITERATED | TUM_IN_CONTACT)) == TUM_ARTICULATED;
    if (island->thinnest_new == INFINITY || is_rigid) return 0;
    float ratio = island->heaviest / island->lightest;
    float weights = island->total_substeps > 0
                        ? f_min(ratio, TUNING.least_load_ratio) / 2
                        : f_min(island->mass / island->lightest, TUNING.least_load_ratio * ratio);
    return tick->dt *
           sqrtf(4 * weights * v3_length(tick->settings.gravity) / (TUNING.point_depth * island->thinnest_new));
}

uint32_t tum_round_up_substeps(float needed) {
    uint32_t level = 0;
    while ((float)LEVELS[level] < needed && level + 1 < TUM_COUNT_OF(LEVELS)) level++;
    return LEVELS[level];
}

uint32_t tum_choose_substeps(const tum_tick *tick, const tum_island *island) {
    assert(island->count > 0);
    float needed = f_max(island->most_wanted, substeps_before_measuring(tick, island));
    float substep_turn = island->flags & TUM_SUPPORTED ? TUNING.substep_turn : TUNING.free_substep_turn;
    needed = f_max(needed, tick->dt * sqrtf(island->most_spin2) / substep_turn);
    // Mass scaling is for the exceptions, so the typical body is made stiff enough with none.
    float typical = TUNING.typical_stiffness * island->total_stiffness / (float)island->count;
    needed = f_max(needed, f_min(sqrtf(typical), TUM_MAX_SUBSTEPS));
    float before = island->total_substeps / (float)island->count;
    bool swings = island->flags & TUM_ARTICULATED && !(island->flags & (TUM_SUPPORTED | TUM_ITERATED));
    // What is about to sleep is left as it is, or the jolt could keep it awake. So is a vehicle that is nearly still,
    // whose springs would ring from each jolt until the next.
    bool is_ringing_down = island->is_calm && island->has_vehicle;
    bool is_settling = tick->settings.sleep && (island->least_sleep_time > 0 || is_ringing_down);
    bool is_due =
        tum_is_lowering_tick(tick) && needed < (swings ? TUNING.free_lowering_share : TUNING.lowering_share) * before;
    bool is_past_peak =
        tum_is_heap(island) && before > TUNING.peak_substeps && needed < TUNING.past_peak_share * before;
    bool may_lower = (is_due || is_past_peak) && !is_settling;
    if (!may_lower) needed = f_max(needed, 0.95f * before); // a little under, since `before` is a rounded mean
    return u32_max(tum_round_up_substeps(needed), tick->settings.substeps);
}

// The inverse of tum_stiffness_of, rounding down.
static uint8_t level_of(float stiffness) {
    stiffness = f_max(stiffness, 1);
    uint32_t bits;
    memcpy(&bits, &stiffness, sizeof bits);
    return (uint8_t)u32_min(((bits - TUM_BITS_OF_ONE) >> TUM_STIFFNESS_SHIFT) + 1, UINT8_MAX);
}

// kg. Mass that is added to a moving body brings kinetic energy, which must be small beside the work that its load
// would do across it.
static float most_mass_at(const tum_body *body, tum_strain strain, float speed) {
    return TUNING.added_energy * strain.load * body->props->thickness / (speed * speed);
}

// Only what rests on something immovable is scaled, so that momentum is exact wherever it is conserved. A stiffer body
// draws load from its neighbours, and so would grow stiffer still. So it may make up for being light, and little more.
static float most_mass_scale(const tum_step_context *step, const tum_body *body, const tum_node *node,
                             tum_strain strain, float speed) {
    if (!node->grounded || body->props->plans_path) return 1;
    // A wedge bears more than its island weighs. That counts only once there are no more substeps to be had.
    float weights = step->substeps < TUM_MOST_SUBSTEPS_TAKEN || node->driven ? 1 : TUNING.wedged_weights;
    float borne_kg = f_min(strain.load / step->reference_gravity, weights * node->island_mass);
    float most_kg = f_min(borne_kg / TUNING.least_load_ratio,
                          node->heaviest * (body->effort.layers > 2 ? 1 : TUNING.force_chain_scale));
    if (speed > 0) most_kg = f_min(most_kg, most_mass_at(body, strain, speed));
    return f_max(most_kg / (float)body->props->mass, 1);
}

// Of a driven island's weight: the load at which effort stops growing. A stiffer spring would store more in the ticks
// before a jam shows. A joint's own forces may rightly be greater.
static float explained_weights(const tum_step_context *step, const tum_body *body, const tum_node *node) {
    bool is_pushed = step->jams && step->jams->islands.items[node->island].speed > 0;
    return is_pushed && body->first_joint == TUM_NONE ? TUNING.pushed_weights : TUNING.most_weights;
}

// It rises at once. It falls by degrees as the load goes, since an impact's load is known before the springs have taken
// it up, and otherwise only when it is twice what is needed. `most` is the mass scale that its load allows.
static float next_stiffness(const tum_step_context *step, tum_effort effort, float needed, float most) {
    float substeps = (float)step->substeps;
    const float most_substeps = TUM_MOST_SUBSTEPS_TAKEN;
    float before = tum_stiffness_of(effort);
    if (needed >= before) return most > 1 ? f_min(needed, most * most_substeps * most_substeps) : before;
    bool is_unfounded = before > 2 * most * substeps * substeps;
    bool has_plenty = before > 2 * needed && step->is_lowering_tick;
    return is_unfounded || has_plenty ? 0.75f * before : before;
}

// Of the substeps that it has asked for, how many it still does. In a heap, a peak fades within a few ticks. A
// stack keeps its own, since it rings slowly, and stiffness must not follow that.
static uint32_t remembered_peak(tum_effort effort, const tum_node *node, uint32_t wanted) {
    uint32_t peak = effort.wanted;
    bool has_passed = (float)peak > TUNING.peak_substeps && 2 * wanted < peak && effort.layers <= 2;
    return has_passed && node->in_heap ? peak - peak / 8 : peak;
}

void tum_update_effort(const tum_tick *tick, tum_body *body, const tum_node *node, tum_strain strain, float speed,
                       const tum_step_context *step) {
    uint32_t substeps = step->substeps;
    tum_effort *effort = &body->effort;
    // Error goes inversely with stiffness.
    float needed = f_max(strain.rocking, strain.error) * f_max(tum_stiffness_of(*effort), (float)(substeps * substeps));
    if (speed < TUM_SLEEP_M_PER_S) needed *= TUNING.resting_margin;
    float most = 1;
    uint8_t level = strain.load > 0;
    if (level && (needed > (float)(tick->settings.substeps * tick->settings.substeps) || effort->stiffness > 1)) {
        float explained = explained_weights(step, body, node) * node->island_mass * step->reference_gravity;
        if (node->driven && strain.load > explained) needed *= explained / strain.load;
        most = most_mass_scale(step, body, node, strain, speed);
        float stiffness = next_stiffness(step, *effort, needed, most);
        float most_scale = speed > 0 ? most_mass_at(body, strain, speed) / (float)body->props->mass : INFINITY;
        level = level_of(f_min(stiffness, f_max(2 * most_scale, 1) * (float)(substeps * substeps)));
    }

    // What it asks for is the peak since stiffness could last be lowered.
    // A load that comes and goes within a few ticks is allowed more, but a body must not go to sleep that deep.
    float asked = sqrtf(needed / most);
    bool is_near_sleep = tick->settings.sleep && body->sleep_time > TUM_SLEEP_AFTER_S / 2;
    if (!is_near_sleep) asked = f_min(asked, f_max(TUNING.brief_load_share * asked, (float)effort->wanted + 1));
    uint32_t wanted = (uint32_t)f_min(asked + 0.5f, UINT8_MAX);
    *effort = (tum_effort){
        .wanted = (uint8_t)(step->is_lowering_tick ? wanted : u32_max(wanted, remembered_peak(*effort, node, wanted))),
        .substeps = node->substeps,
        .stiffness = level,
        .layers = (uint8_t)f_min(strain.layers, UINT8_MAX),
        .tick = (uint8_t)tick->number};
}
