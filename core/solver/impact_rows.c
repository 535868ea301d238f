#include "core/solver/impact_rows.h"

static const float LEAST_K_SHARE = 1e-6f; // of what it would be with no locks: less is a row that can move nothing

// As find_point_masses and find_friction_masses do for the substeps. `k` is the rate along each axis that a unit of
// impulse along each gives.
static inline void set_masses(tum_impact_row *row, float k[3][3]) {
    v3 inverse_mass = v3_add(tum_inverse_mass_of(row->bodies[0]), tum_inverse_mass_of(row->bodies[1]));
    float least = f_max(LEAST_K_SHARE * v3_largest(inverse_mass), 1e-36f);
    row->normal_k = (vec){k[0][0], k[0][1], k[0][2], 0};
    row->normal_mass = k[0][0] > least ? 1 / k[0][0] : 0;

    float unit = f_max(k[1][1], k[2][2]) > least ? 1 / f_max(k[1][1], k[2][2]) : 0;
    float k11 = f_max(k[1][1] * unit, 0) + 1e-4f;
    float k22 = f_max(k[2][2] * unit, 0) + 1e-4f;
    float most_k12 = sqrtf((k11 - 1e-4f) * (k22 - 1e-4f)); // a measured K may not be quite positive definite
    float k12 = f_clamp(k[1][2] * unit, -most_k12, most_k12);
    float inverse = unit / (k11 * k22 - k12 * k12);
    vec stick[2] = {(vec){0, k22, -k12, 0} * inverse, (vec){0, -k12, k11, 0} * inverse};
    row->slide_mass = unit / (1 + fabsf(k12));

    // With the tangents held, a unit along the normal takes these impulses in all, and meets K's Schur complement.
    vec together = (vec){1, 0, 0, 0} - (stick[0] * k[0][1] + stick[1] * k[0][2]);
    float stuck_k = vec_dot(together, row->normal_k);
    row->held = (mat){together, stick[0], stick[1]};
    row->may_stick = stuck_k > f_max(least, 0.01f * k[0][0]);
    vec first = together * (row->may_stick ? 1 / stuck_k : 0);
    row->inverse_k = (mat){first, stick[0] + first * together[1], stick[1] + first * together[2]};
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
        row->targets[TANGENT_1 + i] = -FLOAT_IN(lane, belt[i]);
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

bool tum_begin_expansion(tum_impact_rows *rows) {
    bool bounces = false;
    for (tum_impact_row *row = rows->all.items; row < rows->all.items + rows->all.count; row++) {
        row->compression = row->impulses;
        row->least_impulse = row->restitution * row->compression[0];
        row->impulses = (vec){0};
        if (row->restitution > 0) row->targets[NORMAL] = -INFINITY;
        bounces |= row->least_impulse > 0;
    }
    rows->last_change = 0;
    return bounces;
}
