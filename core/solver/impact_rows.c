#include "core/solver/impact_rows.h"

static const float LEAST_K_SHARE = 1e-6f; // of what it would be with no locks: less is a row that can move nothing

v3 tum_point_arm(contact_bundle *c, uint32_t lane, int point) {
    v3 arm = w3_lane(&c->arm[0], lane);
    if (rows_for_kind(c->header.kind) == 1) return arm;
    arm = v3_add_scaled(arm, w3_lane(&c->axis[TANGENT_2], lane), in_patch(c, point)->lever[0][lane]);
    return v3_add_scaled(arm, w3_lane(&c->axis[TANGENT_1], lane), -in_patch(c, point)->lever[1][lane]);
}

// As find_point_masses and find_friction_masses do for the substeps.
void tum_set_impact_masses(tum_impact_row *row, float k[3][3]) {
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

static void find_masses(tum_impact_row *row) {
    v3 inverse_mass = v3_add(tum_inverse_mass_of(row->bodies[0]), tum_inverse_mass_of(row->bodies[1]));
    float k[3][3];
    for (int i = 0; i < 3; i++) {
        for (int side = 0; side < 2; side++)
            row->responses[side][i] = tum_spin_from(row->bodies[side], row->angular[side][i]);
        v3 velocity = v3_mul(inverse_mass, row->axes[i]);
        for (int j = 0; j <= i; j++) {
            k[j][i] = v3_dot(velocity, row->axes[j]) + v3_dot(row->angular[0][j], row->responses[0][i]) +
                      v3_dot(row->angular[1][j], row->responses[1][i]);
            k[i][j] = k[j][i];
        }
    }
    tum_set_impact_masses(row, k);
}

tum_impact_row *tum_add_impact_row(tum_impact_rows *rows, contact_bundle *c, uint32_t lane, int point) {
    tum_impact_row *row = array_add(&rows->all);
    *row = (tum_impact_row){.friction = c->friction[lane]};
    for (int i = 0; c->conveying && i < 2; i++) row->sticking_rates[i] = -c->belt[i][lane];
    v3 arms[2] = {tum_point_arm(c, lane, point)};
    arms[1] = v3_add(arms[0], v3_sub(w3_lane(&c->arm[1], lane), w3_lane(&c->arm[0], lane)));
    for (int i = 0; i < 3; i++) row->axes[i] = w3_lane(&c->axis[i], lane);
    for (int side = 0; side < 2; side++) {
        row->bodies[side] = c->header.bodies[side][lane];
        row->moves[side] = !(c->header.read_only[side] >> lane & 1);
        for (int i = 0; i < 3; i++) row->angular[side][i] = v3_cross(arms[side], row->axes[i]);
    }
    find_masses(row);
    rows->last_change = 0;
    return row;
}

void tum_update_impact_masses(tum_impact_rows *rows) {
    for (uint32_t i = 0; i < rows->all.count; i++) find_masses(&rows->all.items[i]);
}

void tum_push_impact_row(tum_impact_row *row, const float impulses[3]) {
    if (impulses[0] == 0 && impulses[1] == 0 && impulses[2] == 0) return;
    v3 amounts = {impulses[0], impulses[1], impulses[2]};
    v3 linear = m3_apply((m3){row->axes[0], row->axes[1], row->axes[2]}, amounts);
    for (int side = 0; side < 2; side++) {
        if (!row->moves[side]) continue;
        tum_solver_body *body = row->bodies[side];
        const v3 *responses = row->responses[side];
        float sign = side ? -1.0f : 1.0f;
        body->velocity = v3_add_scaled(body->velocity, v3_mul(tum_inverse_mass_of(body), linear), sign);
        body->spin = v3_add_scaled(body->spin, m3_apply((m3){responses[0], responses[1], responses[2]}, amounts), sign);
    }
    for (int i = 0; i < 3; i++) row->impulses[i] += impulses[i];
}

// Sets the tangents' `changes` to those that stop the sliding, given the normal's. Returns whether friction can.
static inline bool try_sticking(tum_impact_row *row, const float rates[3]) {
    float rate_1 = rates[1] + row->normal_k[1] * row->changes[0];
    float rate_2 = rates[2] + row->normal_k[2] * row->changes[0];
    row->changes[1] = -(row->stick_mass[0] * rate_1 + row->stick_mass[1] * rate_2);
    row->changes[2] = -(row->stick_mass[1] * rate_1 + row->stick_mass[2] * rate_2);
    double new_1 = row->impulses[1] + row->changes[1];
    double new_2 = row->impulses[2] + row->changes[2];
    double limit = row->friction * (row->impulses[0] + row->changes[0]);
    return new_1 * new_1 + new_2 * new_2 <= limit * limit;
}

// As solve_friction in contact_rows.h.
static inline void slide(tum_impact_row *row, const float rates[3]) {
    double new_1 = row->impulses[1] - row->slide_mass * (rates[1] + row->normal_k[1] * row->changes[0]);
    double new_2 = row->impulses[2] - row->slide_mass * (rates[2] + row->normal_k[2] * row->changes[0]);
    double limit = f_max(row->friction * (row->impulses[0] + row->changes[0]), 0);
    double length = sqrt(new_1 * new_1 + new_2 * new_2);
    double scale = length > limit ? limit / length : 1;
    row->changes[1] = (float)(new_1 * scale) - row->impulses[1];
    row->changes[2] = (float)(new_2 * scale) - row->impulses[2];
}

// Most points stick, and then their three rows are solved at once. Otherwise the normal comes first.
static inline void find_changes(tum_impact_row *row) {
    float rates[3] = {tum_rate_along(row, 0)};
    float least = row->least_impulse - row->impulses[0];
    float alone = f_max(row->normal_mass * (row->least_rate - rates[0]), least);
    bool is_idle = alone == 0 && row->impulses[0] == 0 && row->impulses[1] == 0 && row->impulses[2] == 0;
    memset(row->changes, 0, sizeof row->changes);
    if (is_idle || row->friction == 0) {
        row->changes[0] = alone;
        return;
    }
    rates[1] = tum_rate_along(row, 1) - row->sticking_rates[0];
    rates[2] = tum_rate_along(row, 2) - row->sticking_rates[1];
    if (alone > least && row->stuck_mass > 0) {
        try_sticking(row, rates);
        float stuck_rate = rates[0] + row->normal_k[1] * row->changes[1] + row->normal_k[2] * row->changes[2];
        row->changes[0] = row->stuck_mass * (row->least_rate - stuck_rate);
        if (row->changes[0] > least && try_sticking(row, rates)) return;
    }
    row->changes[0] = alone;
    if (!try_sticking(row, rates)) slide(row, rates);
}

float tum_solve_impact_row(tum_impact_row *row) {
    find_changes(row);
    tum_push_impact_row(row, row->changes);
    return row->normal_k[0] * f_max(fabsf(row->changes[0]), f_max(fabsf(row->changes[1]), fabsf(row->changes[2])));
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
        tum_push_impact_row(row, row->directions);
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
