// The vectors here are across the three impulses, and not across mechanisms.
#include "core/solver/mechanism_response.h"

#include "core/solver/mechanism_gears.h"

// The group's scratch is wide enough to hold these.
LANE_INLINE d4 *gains_of(const tum_mechanism_group *group, uint32_t body) { return (d4 *)group->bodies[body].gain; }
LANE_INLINE d4 *impulses_of(const tum_mechanism_group *group) { return (d4 *)group->solution; }

LANE_INLINE mat axes_of(const mechanism_body *body, uint32_t lane) {
    return (mat){vec_from(w3_lane(&body->axes.x, lane)), vec_from(w3_lane(&body->axes.y, lane)),
                 vec_from(w3_lane(&body->axes.z, lane))};
}

// Makes each body's gains its part of u. `pushed` gets the numbers of those that have any.
static void scale_trials(tum_mechanism_group *group, uint32_t lane, const tum_trial_impulses trials[2],
                         uint32_t pushed[2]) {
    for (uint32_t number = 0; number < group->topology->body_count; number++) {
        const mechanism_body *body = &group->bodies[number];
        d4 *gains = gains_of(group, number);
        UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) gains[i] = (d4){0};
        for (int side = 0; side < 2; side++) {
            if (trials[side].body != body->bodies[lane]) continue;
            pushed[side] = number;
            mat linear = trials[side].linear;
            mat local = mat_mul(trials[side].angular, axes_of(body, lane));
            const vec along[BODY_FREEDOMS] = {linear.x, linear.y, linear.z, local.x, local.y, local.z};
            UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) gains[i] =
                __builtin_convertvector(along[i] * body->root[i][lane], d4);
        }
    }
}

// One row's part on one body. With `pushed` it is taken from the row's right-hand side, as S u, and without it is added
// to the body's gains, as S^T x.
LANE_INLINE void couple(tum_mechanism_group *group, uint32_t lane, uint32_t body, uint32_t row, const wf *scaled,
                        const uint32_t *pushed) {
    d4 *gains = gains_of(group, body);
    d4 x = impulses_of(group)[row];
    UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) {
        if (pushed)
            x -= gains[i] * (double)scaled[i][lane];
        else
            gains[i] += x * (double)scaled[i][lane];
    }
    if (pushed) impulses_of(group)[row] = x;
}

LANE_INLINE bool takes_part(uint32_t body, const uint32_t *pushed) {
    return body != TUM_NONE && (!pushed || body == pushed[0] || body == pushed[1]);
}

LANE_INLINE void couple_all(tum_mechanism_group *group, uint32_t lane, const uint32_t *pushed) {
    const tum_topology *t = group->topology;
    for (uint32_t joint = 0; joint < t->joints.count; joint++) {
        const tum_topology_joint *described = &t->joints.items[joint];
        uint32_t first = t->first_rows.items[joint];
        for (int side = 0; side < 2; side++) {
            if (!takes_part(described->body[side], pushed)) continue;
            for (uint32_t row = first; row < first + described->rows; row++)
                couple(group, lane, described->body[side], row, group->rows[row].scaled[side], pushed);
        }
    }
    for (uint32_t gear = 0; gear < t->gears.count; gear++) {
        for (int end = 0; end < 4; end++) {
            uint32_t body = tum_body_at_gear_end(t, gear, end);
            if (takes_part(body, pushed))
                couple(group, lane, body, gear_row(t, gear), gear_half(group, gear, end / 2)->scaled[end % 2], pushed);
        }
    }
}

// As `substitute` in mechanism_system_lanes.c, with one lane's factors.
static void substitute(tum_mechanism_group *group, uint32_t lane) {
    const tum_topology *t = group->topology;
    const uint32_t *starts = t->column_starts.items;
    const uint32_t *rows = t->entry_rows.items;
    const wd *entries = group->entries;
    d4 *x = impulses_of(group);
    for (uint32_t column = 0; column < t->row_count; column++) {
        d4 known = x[column];
        for (uint32_t k = starts[column] + 1; k < starts[column + 1]; k++)
            x[rows[k]] -= known * wd_lane(&entries[k], lane);
    }
    for (uint32_t column = t->row_count; column-- > 0;) {
        d4 sum = x[column] * wd_lane(&entries[starts[column]], lane);
        for (uint32_t k = starts[column + 1] - 1; k > starts[column]; k--)
            sum -= x[rows[k]] * wd_lane(&entries[k], lane);
        x[column] = sum;
    }
}

void TUM_LANES(tum_find_mechanism_response)(tum_mechanism_group *group, uint32_t lane,
                                            const tum_trial_impulses trials[2], tum_body_response *bodies,
                                            vec *row_impulses) {
    assert(group->factors == FOR_IMPACT && lane < group->lane_count);
    const tum_topology *t = group->topology;
    uint32_t pushed[2] = {TUM_NONE, TUM_NONE};
    scale_trials(group, lane, trials, pushed);
    memset(impulses_of(group), 0, t->row_count * sizeof(d4));
    couple_all(group, lane, pushed);
    substitute(group, lane);
    couple_all(group, lane, NULL);

    for (uint32_t row = 0; row < t->row_count; row++)
        row_impulses[row] = __builtin_convertvector(impulses_of(group)[row], vec);
    for (uint32_t number = 0; number < t->body_count; number++) {
        const mechanism_body *body = &group->bodies[number];
        vec gain[BODY_FREEDOMS];
        UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) gain[i] =
            __builtin_convertvector(gains_of(group, number)[i], vec) * body->root[i][lane];
        mat local_spin = mat_transpose((mat){gain[3], gain[4], gain[5]});
        bodies[number] = (tum_body_response){.body = body->bodies[lane],
                                             .velocity = mat_transpose((mat){gain[0], gain[1], gain[2]}),
                                             .spin = mat_mul(axes_of(body, lane), local_spin)};
    }
}
