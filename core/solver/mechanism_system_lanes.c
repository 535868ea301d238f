#include "core/solver/mechanism_system.h"

#include "core/solver/mechanism_gears.h"
#include "core/solver/mechanism_servos.h"

// The diagonal is raised by this share, which is more than rounding can take from it.
static const double LEAST_PIVOT = 1e-13;

LANE_INLINE void add_products(const mechanism_row *rows, const tum_product *product, wd *entries) {
    const wf *first = rows[product->factors[0] / 2].scaled[product->factors[0] % 2];
    wd a[BODY_FREEDOMS];
    UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) a[i] = wd_from(first[i]);
    const mechanism_row *row = &rows[product->factors[1] / 2];
    uint32_t side = product->factors[1] % 2;
    for (wd *entry = entries + product->entry, *end = entry + product->count; entry < end; entry++, row++) {
        wd sum = *entry;
        UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) sum = wd_add(sum, wd_mul(a[i], wd_from(row->scaled[side][i])));
        *entry = sum;
    }
}

// A = (J M^-1/2) (J M^-1/2)^T + compliance. A product of two floats is exact as a double, so A is positive definite.
static void assemble(tum_mechanism_group *group) {
    const tum_topology *t = group->topology;
    wd *entries = group->entries;
    memset(entries, 0, t->entry_rows.count * sizeof *entries);
    for (const tum_product *product = t->products.items; product < t->products.items + t->products.count; product++)
        add_products(group->rows, product, entries);
    for (uint32_t row = 0; row < t->row_count; row++) {
        wd *diagonal = &entries[t->column_starts.items[row]];
        *diagonal = wd_add(wd_times(*diagonal, 1 + LEAST_PIVOT), wd_from(group->rows[row].compliance));
    }
}

// A joint that is giving way is left to the substeps.
LANE_INLINE wf compliance_for(const tum_mechanism_group *group, wf compliance, mechanism_factors purpose) {
    if (purpose == FOR_SUBSTEP) return compliance;
    return wf_select(wf_less(wf_splat(0.1f), compliance * group->mass), wf_splat(FREE_ROW / 1e9f), compliance);
}

// A spring's damping acts only in the substeps. A motor holds in an impact only if it could undo that in one substep.
LANE_INLINE wf bounded_compliance(const tum_mechanism_group *group, uint32_t number, uint32_t row, wf when_held,
                                  mechanism_factors purpose) {
    const tum_topology_joint *described = &group->topology->joints.items[number];
    mechanism_joint *joint = &group->joints[number];
    const bounded_row *bounds = bounds_of(joint, described, row);
    wmask is_unheld = is_free(bounds);
    wf blow = is_linear_row(described, row) ? group->impact_impulse : group->impact_impulse * group->length;
    if (purpose == FOR_IMPACT) is_unheld |= is_on_piece(bounds, AT_SPEED) & wf_less(bounds->most, blow);
    if (purpose == FOR_IMPACT && bounds == &joint->coordinate) is_unheld &= ~holds_in_impact(group, number);
    wf unheld = purpose == FOR_SUBSTEP ? 1 / wf_max(bounds->damping, wf_splat(1 / FREE_ROW)) : wf_splat(FREE_ROW);
    return wf_select(is_unheld, wf_max(unheld, when_held), when_held);
}

static void set_compliances(tum_mechanism_group *group, mechanism_factors purpose, wmask lanes) {
    const tum_topology *t = group->topology;
    wf per_length2 = 1 / (group->length * group->length);
    for (uint32_t number = 0; number < t->joints.count; number++) {
        const tum_topology_joint *described = &t->joints.items[number];
        mechanism_joint *joint = &group->joints[number];
        wf compliance = compliance_for(group, joint->compliance, purpose);
        for (uint32_t i = 0; i < described->rows; i++) {
            mechanism_row *row = rows_of(group, number) + i;
            wf own = is_linear_row(described, i) ? compliance : compliance * per_length2;
            if (i >= described->locked) own = bounded_compliance(group, number, i, own, purpose);
            row->compliance = wf_select(lanes, own, row->compliance);
        }
    }
    for (uint32_t gear = 0; gear < t->gears.count; gear++) {
        mechanism_row *row = gear_half(group, gear, 0);
        row->compliance =
            wf_select(lanes, compliance_for(group, group->gears[gear].compliance, purpose), row->compliance);
    }
}

void TUM_LANES(tum_factor_mechanisms)(tum_mechanism_group *group, mechanism_factors purpose, wmask lanes) {
    group->factors = purpose;
    set_compliances(group, purpose, lanes);
    assemble(group);
    const tum_topology *t = group->topology;
    const uint32_t *starts = t->column_starts.items;
    const uint32_t *update = t->updates.items;
    wd *entries = group->entries;
    for (uint32_t column = 0; column < t->row_count; column++) {
        wd inverse = wd_inverse(entries[starts[column]]);
        entries[starts[column]] = inverse;
        uint32_t end = starts[column + 1];
        for (uint32_t k = starts[column] + 1; k < end; k++) {
            wd multiplier = wd_mul(entries[k], inverse);
            for (const wd *entry = entries + k; entry < entries + end; entry++) {
                wd *updated = &entries[*update++];
                *updated = wd_sub(*updated, wd_mul(*entry, multiplier));
            }
            entries[k] = multiplier;
        }
    }
}

static void add_gear_to_gains(tum_mechanism_group *group, uint32_t gear) {
    const tum_topology *t = group->topology;
    for (int end = 0; end < 4; end++) {
        uint32_t body = tum_body_at_gear_end(t, gear, end);
        if (body == TUM_NONE) continue;
        const wf *scaled = gear_half(group, gear, end / 2)->scaled[end % 2];
        wd *gain = group->bodies[body].gain;
        for (int i = 0; i < BODY_FREEDOMS; i++)
            gain[i] = wd_add(gain[i], wd_mul(wd_from(scaled[i]), group->solution[gear_row(t, gear)]));
    }
}

// Makes each body's `gain` its change of velocity, divided by its `root`.
static void apply_transpose(tum_mechanism_group *group) {
    const tum_topology *t = group->topology;
    for (uint32_t body = 0; body < t->body_count; body++)
        UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) group->bodies[body].gain[i] = wd_from(WF_ZERO);
    for (uint32_t joint = 0; joint < t->joints.count; joint++) {
        const tum_topology_joint *described = &t->joints.items[joint];
        uint32_t first = t->first_rows.items[joint];
        for (int side = 0; side < 2; side++) {
            if (described->body[side] == TUM_NONE) continue;
            wd *gain = group->bodies[described->body[side]].gain;
            wd sum[BODY_FREEDOMS];
            UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) sum[i] = gain[i];
            for (uint32_t row = first; row < first + described->rows; row++) {
                const wf *scaled = group->rows[row].scaled[side];
                UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) sum[i] =
                    wd_add(sum[i], wd_mul(wd_from(scaled[i]), group->solution[row]));
            }
            UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) gain[i] = sum[i];
        }
    }
    for (uint32_t gear = 0; gear < t->gears.count; gear++) add_gear_to_gains(group, gear);
}

// Takes the right-hand side in `solution`.
static void substitute(tum_mechanism_group *group) {
    const tum_topology *t = group->topology;
    const uint32_t *starts = t->column_starts.items;
    const uint32_t *rows = t->entry_rows.items;
    const wd *entries = group->entries;
    wd *x = group->solution;
    for (uint32_t column = 0; column < t->row_count; column++) {
        wd known = x[column];
        for (size_t k = starts[column] + 1, end = starts[column + 1]; k < end; k++)
            x[rows[k]] = wd_sub(x[rows[k]], wd_mul(entries[k], known));
    }
    for (uint32_t column = t->row_count; column-- > 0;) {
        wd sum = wd_mul(x[column], entries[starts[column]]);
        for (size_t k = starts[column + 1] - 1, diagonal = starts[column]; k > diagonal; k--)
            sum = wd_sub(sum, wd_mul(entries[k], x[rows[k]]));
        x[column] = sum;
    }
}

void TUM_LANES(tum_solve_mechanism_rows)(tum_mechanism_group *group) {
    const tum_topology *t = group->topology;
    for (uint32_t number = 0; number < t->joints.count; number++) {
        const mechanism_body *a = &group->bodies[group->joints[number].body[0]];
        const mechanism_body *b = &group->bodies[group->joints[number].body[1]];
        uint32_t first = t->first_rows.items[number];
        for (uint32_t i = 0; i < t->joints.items[number].rows; i++) {
            const mechanism_row *row = &group->rows[first + i];
            wd side = wd_from(row->target - rate_of(row, a, b));
            if (group->factors == FOR_SUBSTEP && i >= t->joints.items[number].locked)
                side = wd_add(side, wd_mul(wd_from(row->compliance), wd_from(row->rest)));
            group->solution[first + i] = side;
        }
    }
    for (uint32_t gear = 0; gear < t->gears.count; gear++)
        group->solution[gear_row(t, gear)] = wd_from(gear_half(group, gear, 0)->target - rate_of_gear(group, gear));
    substitute(group);
    apply_transpose(group);
    for (mechanism_body *body = group->bodies; body < group->bodies + t->body_count; body++) {
        wf gain[BODY_FREEDOMS];
        UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) gain[i] = wf_from(body->gain[i]) * body->root[i];
        body->velocity = w3_add(body->velocity, linear_part(gain));
        body->spin = w3_add(body->spin, angular_part(body, gain));
    }
}
