// Sweeps over an impact's rows. The vectors here are across a point's three axes, and each row waits for the last, so
// what counts is how few steps lie between reading its bodies' velocities and writing them.
#include "core/solver/impact_rows.h"

LANE_INLINE void push(const tum_impact_rows *rows, tum_impact_row *row, vec amounts) {
    vec linear = mat_apply(row->axes, amounts);
    if (row->is_alone[0])
        tum_add_motion(row->bodies[0], row->inverse_mass[0] * linear, mat_apply(row->responses[0], amounts));
    if (row->is_alone[1])
        tum_add_motion(row->bodies[1], -(row->inverse_mass[1] * linear), -mat_apply(row->responses[1], amounts));
    const tum_body_response *responses = rows->responses.items;
    for (uint32_t i = row->first_response, end = i + row->response_count; i < end; i++) {
        tum_add_motion(responses[i].body, mat_apply(responses[i].velocity, amounts),
                       mat_apply(responses[i].spin, amounts));
    }
    row->impulses += amounts;
}

// In doubles, since the square of a heavy body's impulse would overflow.
LANE_INLINE double tangential_square(vec impulses) {
    return (double)impulses[TANGENT_1] * impulses[TANGENT_1] + (double)impulses[TANGENT_2] * impulses[TANGENT_2];
}

LANE_INLINE bool friction_allows(const tum_impact_row *row, vec changes) {
    vec impulses = row->impulses + changes;
    double limit = row->friction * impulses[NORMAL];
    return tangential_square(impulses) <= limit * limit;
}

// As solve_friction in contact_rows.h, given the normal's change.
LANE_INLINE vec sliding_changes(const tum_impact_row *row, vec errors, float normal) {
    vec wanted = row->impulses + (errors - row->normal_k * normal) * row->slide_mass;
    float length = (float)sqrt(tangential_square(wanted));
    float limit = f_max(row->friction * (row->impulses[NORMAL] + normal), 0);
    vec changes = (length > limit ? wanted * (limit / length) : wanted) - row->impulses;
    return (vec){normal, changes[TANGENT_1], changes[TANGENT_2], 0};
}

// Most points stick, and then their three rows are solved at once. Otherwise the normal comes first.
LANE_INLINE vec find_changes(const tum_impact_row *row) {
    vec errors = row->targets - tum_rates_of(row);
    float least = row->least_impulse - row->impulses[NORMAL];
    float alone = f_max(row->normal_mass * errors[NORMAL], least);
    if (row->friction == 0) return (vec){alone, 0, 0, 0};
    if (alone > least && row->may_stick) {
        vec changes = mat_apply(row->inverse_k, errors);
        if (changes[NORMAL] > least && friction_allows(row, changes)) return changes;
    }
    if (row->impulses[NORMAL] + alone == 0) return -row->impulses; // it bears nothing, and so has no friction
    vec held = row->held.x * alone + (row->held.y * errors[TANGENT_1] + row->held.z * errors[TANGENT_2]);
    return friction_allows(row, held) ? held : sliding_changes(row, errors, alone);
}

float TUM_LANES(tum_sweep_impact_rows)(tum_impact_rows *rows) {
    vec error = {0};
    for (tum_impact_row *row = rows->all.items, *end = row + rows->all.count; row < end; row++) {
        vec changes = find_changes(row);
        row->changes = changes;
        if (vec_is_zero(changes)) continue;
        push(rows, row, changes);
        error = f4_max(vec_abs(changes) * row->normal_k[NORMAL], error);
    }
    return vec_largest(error);
}

// The Fletcher-Reeves formula, with a sweep's changes as the gradient. It starts afresh whenever they grow.
void TUM_LANES(tum_accelerate_impact)(tum_impact_rows *rows) {
    vec sums = {0};
    const tum_impact_row *end = rows->all.items + rows->all.count;
    for (const tum_impact_row *row = rows->all.items; row < end; row++)
        sums += row->changes * row->normal_k[NORMAL] * row->changes;
    float change = sums[0] + sums[1] + sums[2];
    float share = change < rows->last_change ? change / rows->last_change : 0;
    rows->last_change = change;
    for (tum_impact_row *row = rows->all.items; row < end; row++) {
        vec onwards = row->directions * share;
        if (!vec_is_zero(onwards)) push(rows, row, onwards);
        row->directions = onwards + row->changes;
    }
}
