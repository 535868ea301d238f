#include "core/solver/impact_rows.h"

static const float LEAST_K_SHARE = 1e-6f; // of what it would be with no locks: less is a row that can move nothing

// As find_point_masses and find_friction_masses do for the substeps. `k` is the rate along each axis that a unit of
// impulse along each gives.
static inline void set_masses(tum_impact_row *row, float k[3][3]) {
    v3 inverse_mass = v3_add(tum_inverse_mass_of(row->bodies[0]), tum_inverse_mass_of(row->bodies[1]));
    float least = f_max(LEAST_K_SHARE * v3_largest(inverse_mass), 1e-36f);
    memcpy(row->normal_k, k[0], sizeof row->normal_k);
    row->normal_mass = k[0][0] > least ? 1 / k[0][0] : 0;

    float unit = f_max(k[1][1], k[2][2]) > least ? 1 / f_max(k[1][1], k[2][2]) : 0;
    float k11 = f_max(k[1][1] * unit, 0) + 1e-4f;
    float k22 = f_max(k[2][2] * unit, 0) + 1e-4f;
    float most_k12 = sqrtf((k11 - 1e-4f) * (k22 - 1e-4f)); // a measured K may not be quite positive definite
    float k12 = f_clamp(k[1][2] * unit, -most_k12, most_k12);
    float inverse = unit / (k11 * k22 - k12 * k12);
    float *stick = row->stick_mass;
    stick[0] = k22 * inverse;
    stick[1] = -k12 * inverse;
    stick[2] = k11 * inverse;
    row->slide_mass = unit / (1 + fabsf(k12));

    float held_1 = stick[0] * k[0][1] + stick[1] * k[0][2];
    float held_2 = stick[1] * k[0][1] + stick[2] * k[0][2];
    float stuck_k = k[0][0] - (k[0][1] * held_1 + k[0][2] * held_2);
    row->stuck_mass = stuck_k > f_max(least, 0.01f * k[0][0]) ? 1 / stuck_k : 0;
}

static inline vec inverse_mass_of(const tum_solver_body *body) {
    return (vec){body->inverse_mass, body->other_mass[0], body->other_mass[1], 0};
}

static inline mat inverse_inertia_of(const tum_solver_body *body) {
    const float *other = body->other_inertia;
    return (mat){{body->inverse_inertia, other[2], other[3], 0},
                 {other[2], other[0], other[4], 0},
                 {other[3], other[4], other[1], 0}};
}

// The rates that a unit of impulse along one axis gives. For b, which takes its opposite, the row has the opposite of
// what happens.
static inline vec rates_from(const tum_impact_rows *rows, const tum_impact_row *row, int axis) {
    vec velocity = (row->inverse_mass[0] + row->inverse_mass[1]) * mat_column(&row->axes, axis);
    vec spins[2] = {mat_column(&row->responses[0], axis), -mat_column(&row->responses[1], axis)};
    for (uint32_t i = 0; i < row->response_count; i++) {
        const tum_body_response *response = &rows->responses.items[row->first_response + i];
        for (int side = 0; side < 2; side++) {
            if (response->body != row->bodies[side]) continue;
            velocity += mat_column(&response->velocity, axis) * (side ? -1.0f : 1.0f);
            spins[side] = mat_column(&response->spin, axis);
        }
    }
    return tum_rates_for(row, velocity, spins[0], spins[1]);
}

void tum_find_impact_masses(const tum_impact_rows *rows, tum_impact_row *row) {
    for (int side = 0; side < 2; side++) {
        if (!row->is_alone[side]) continue;
        row->inverse_mass[side] = inverse_mass_of(row->bodies[side]);
        row->responses[side] = mat_mul(inverse_inertia_of(row->bodies[side]), mat_transpose(row->angular[side]));
    }
    vec from[3] = {rates_from(rows, row, 0), rates_from(rows, row, 1), rates_from(rows, row, 2)};
    float k[3][3] = {{from[0][0], from[1][0], from[2][0]},
                     {from[1][0], from[1][1], from[2][1]},
                     {from[2][0], from[2][1], from[2][2]}};
    set_masses(row, k);
}

tum_impact_row *tum_add_impact_row(tum_impact_rows *rows, tum_contact_lane lane, int point) {
    tum_impact_row *row = array_add(&rows->all);
    *row = (tum_impact_row){.friction = FLOAT_IN(lane, friction)};
    for (int i = 0; BUNDLE_SCALAR(lane.bundle, conveying) && i < 2; i++)
        row->sticking_rates[i] = -FLOAT_IN(lane, belt[i]);
    v3 arms[2] = {tum_point_arm(lane, point)};
    arms[1] = v3_add(arms[0], v3_sub(V3_IN(lane, arm[1]), V3_IN(lane, arm[0])));
    row->axes = (mat){vec_from(V3_IN(lane, axis[NORMAL])), vec_from(V3_IN(lane, axis[TANGENT_1])),
                      vec_from(V3_IN(lane, axis[TANGENT_2]))};
    row->along = mat_transpose(row->axes);
    for (int side = 0; side < 2; side++) {
        row->bodies[side] = tum_body_in(lane, side);
        vec arm = vec_from(arms[side]);
        row->angular[side] =
            mat_transpose((mat){vec_cross(arm, row->axes.x), vec_cross(arm, row->axes.y), vec_cross(arm, row->axes.z)});
    }
    row->first_response = rows->responses.count;
    rows->last_change = 0;
    return row;
}

void tum_update_impact_masses(tum_impact_rows *rows) {
    for (tum_impact_row *row = rows->all.items; row < rows->all.items + rows->all.count; row++) {
        bool has_changed = false;
        for (int side = 0; side < 2; side++)
            has_changed |=
                row->is_alone[side] && !vec_is_zero(row->inverse_mass[side] - inverse_mass_of(row->bodies[side]));
        if (has_changed) tum_find_impact_masses(rows, row);
    }
}

static inline void push(const tum_impact_rows *rows, tum_impact_row *row, const float impulses[3]) {
    if (impulses[0] == 0 && impulses[1] == 0 && impulses[2] == 0) return;
    vec amounts = {impulses[0], impulses[1], impulses[2], 0};
    vec linear = mat_apply(row->axes, amounts);
    if (row->is_alone[0])
        tum_add_motion(row->bodies[0], row->inverse_mass[0] * linear, mat_apply(row->responses[0], amounts));
    if (row->is_alone[1])
        tum_add_motion(row->bodies[1], -(row->inverse_mass[1] * linear), -mat_apply(row->responses[1], amounts));
    for (uint32_t i = 0; i < row->response_count; i++) {
        const tum_body_response *response = &rows->responses.items[row->first_response + i];
        tum_add_motion(response->body, mat_apply(response->velocity, amounts), mat_apply(response->spin, amounts));
    }
    for (int i = 0; i < 3; i++) row->impulses[i] += impulses[i];
}

// Sets the tangents' `changes` to those that stop the sliding, given the normal's. Returns whether friction can.
static inline bool try_sticking(const tum_impact_row *row, const float rates[3], float changes[3]) {
    float rate_1 = rates[1] + row->normal_k[1] * changes[0];
    float rate_2 = rates[2] + row->normal_k[2] * changes[0];
    changes[1] = -(row->stick_mass[0] * rate_1 + row->stick_mass[1] * rate_2);
    changes[2] = -(row->stick_mass[1] * rate_1 + row->stick_mass[2] * rate_2);
    double new_1 = row->impulses[1] + changes[1];
    double new_2 = row->impulses[2] + changes[2];
    double limit = row->friction * (row->impulses[0] + changes[0]);
    return new_1 * new_1 + new_2 * new_2 <= limit * limit;
}

// As solve_friction in contact_rows.h.
static inline void slide(const tum_impact_row *row, const float rates[3], float changes[3]) {
    double new_1 = row->impulses[1] - row->slide_mass * (rates[1] + row->normal_k[1] * changes[0]);
    double new_2 = row->impulses[2] - row->slide_mass * (rates[2] + row->normal_k[2] * changes[0]);
    double limit = f_max(row->friction * (row->impulses[0] + changes[0]), 0);
    double length = sqrt(new_1 * new_1 + new_2 * new_2);
    double scale = length > limit ? limit / length : 1;
    changes[1] = (float)(new_1 * scale) - row->impulses[1];
    changes[2] = (float)(new_2 * scale) - row->impulses[2];
}

// Most points stick, and then their three rows are solved at once. Otherwise the normal comes first. `changes` start
// as 0.
static inline void find_changes(const tum_impact_row *row, float changes[3]) {
    vec measured = tum_rates_of(row);
    const float rates[3] = {measured[0], measured[1] - row->sticking_rates[0], measured[2] - row->sticking_rates[1]};
    float least = row->least_impulse - row->impulses[0];
    float alone = f_max(row->normal_mass * (row->least_rate - rates[0]), least);
    bool is_idle = alone == 0 && row->impulses[0] == 0 && row->impulses[1] == 0 && row->impulses[2] == 0;
    if (is_idle || row->friction == 0) {
        changes[0] = alone;
        return;
    }
    if (alone > least && row->stuck_mass > 0) {
        try_sticking(row, rates, changes);
        float stuck_rate = rates[0] + row->normal_k[1] * changes[1] + row->normal_k[2] * changes[2];
        changes[0] = row->stuck_mass * (row->least_rate - stuck_rate);
        if (changes[0] > least && try_sticking(row, rates, changes)) return;
    }
    changes[0] = alone;
    if (!try_sticking(row, rates, changes)) slide(row, rates, changes);
}

float tum_sweep_impact_rows(tum_impact_rows *rows) {
    float error = 0;
    for (tum_impact_row *row = rows->all.items; row < rows->all.items + rows->all.count; row++) {
        float changes[3] = {0};
        find_changes(row, changes);
        push(rows, row, changes);
        for (int i = 0; i < 3; i++) row->changes[i] = changes[i];
        error = f_max(row->normal_k[0] * f_max(fabsf(changes[0]), f_max(fabsf(changes[1]), fabsf(changes[2]))), error);
    }
    return error;
}

// The Fletcher-Reeves formula, with a sweep's changes as the gradient. It starts afresh whenever they grow.
void tum_accelerate_impact(tum_impact_rows *rows) {
    float change = 0;
    const tum_impact_row *end = rows->all.items + rows->all.count;
    for (const tum_impact_row *row = rows->all.items; row < end; row++)
        for (int i = 0; i < 3; i++) change += row->normal_k[0] * row->changes[i] * row->changes[i];
    float share = change < rows->last_change ? change / rows->last_change : 0;
    rows->last_change = change;
    for (tum_impact_row *row = rows->all.items; row < end; row++) {
        for (int i = 0; i < 3; i++) row->directions[i] *= share;
        push(rows, row, row->directions);
        for (int i = 0; i < 3; i++) row->directions[i] += row->changes[i];
    }
}

bool tum_begin_expansion(tum_impact_rows *rows) {
    bool bounces = false;
    for (tum_impact_row *row = rows->all.items; row < rows->all.items + rows->all.count; row++) {
        memcpy(row->compression, row->impulses, sizeof row->compression);
        row->least_impulse = row->restitution * row->compression[0];
        memset(row->impulses, 0, sizeof row->impulses);
        if (row->restitution > 0) row->least_rate = -INFINITY;
        bounces |= row->least_impulse > 0;
    }
    rows->last_change = 0;
    return bounces;
}
