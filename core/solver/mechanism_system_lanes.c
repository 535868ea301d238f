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

// An anchor row moves its body along only its own axis.
LANE_INLINE void add_anchor_products(const mechanism_row *rows, const tum_anchor_product *product, wd *entries,
                                     bool is_own) {
    wd scaled[2][3][4]; // by factor and row: along its axis, and then about the body's three
    UNROLLED for (int k = 0; k < 2; k++) {
        uint32_t factor = product->factors[is_own ? 0 : k];
        UNROLLED for (int row = 0; row < 3; row++) {
            const wf *part = rows[factor / 2 + row].scaled[factor % 2];
            UNROLLED for (int i = 0; i < 4; i++) scaled[k][row][i] = wd_from(part[i ? 2 + i : row]);
        }
    }
    UNROLLED for (int column = 0; column < 3; column++) {
        wd *entry = entries + product->entries[column];
        UNROLLED for (int row = is_own ? column : 0; row < 3; row++, entry++) {
            wd sum = *entry;
            UNROLLED for (int i = row != column; i < 4; i++) sum =
                wd_add(sum, wd_mul(scaled[0][column][i], scaled[1][row][i]));
            *entry = sum;
        }
    }
}

// A = (J M^-1/2) (J M^-1/2)^T + compliance. A product of two floats is exact as a double, so A is positive definite.
static void assemble(tum_mechanism_group *group) {
    const tum_topology *t = group->topology;
    wd *entries = group->entries;
    memset(entries, 0, t->entry_rows.count * sizeof *entries);
    for (const tum_product *product = t->products.items; product < t->products.items + t->products.count; product++)
        add_products(group->rows, product, entries);
    for (uint32_t i = 0; i < t->anchor_products.count; i++) {
        const tum_anchor_product *product = &t->anchor_products.items[i];
        if (product->factors[0] == product->factors[1])
            add_anchor_products(group->rows, product, entries, true);
        else
            add_anchor_products(group->rows, product, entries, false);
    }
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
    if (purpose == FOR_IMPACT)
        is_unheld |= is_on_piece(bounds, AT_SPEED) & wf_less(joint->joint.most_motor_impulse, blow);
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

// One supernode's entries. Those of its own rows are `own[column][row - column]`.
typedef struct {
    wd *own[3], *below[3]; // by column
    const uint32_t *rows;  // of those below
    size_t count;          // likewise
} supernode;

LANE_INLINE supernode supernode_at(const tum_mechanism_group *group, uint32_t column, int width) {
    const uint32_t *starts = group->topology->column_starts.items + column;
    supernode s = {.rows = group->topology->entry_rows.items + starts[0] + width,
                   .count = starts[1] - starts[0] - (uint32_t)width};
    UNROLLED for (int c = 0; c < width; c++) {
        s.own[c] = group->entries + starts[c];
        s.below[c] = s.own[c] + width - c;
    }
    return s;
}

// Calls `kernel(..., width)` with a constant, so that each width gets code of its own.
#define FOR_WIDTH(width, kernel, ...) ((width) == 3 ? kernel(__VA_ARGS__, 3) : kernel(__VA_ARGS__, 1))

// Turns its columns of A into those of L, and takes their part from the later columns. Returns the next `update`.
LANE_INLINE const uint32_t *eliminate_supernode(const tum_mechanism_group *group, uint32_t column,
                                                const uint32_t *update, int width) {
    supernode s = supernode_at(group, column, width);
    wd own[3][3]; // by column and row: L, with 1 / D on the diagonal
    UNROLLED for (int c = 0; c < width; c++) UNROLLED for (int r = c; r < width; r++) own[c][r] = s.own[c][r - c];
    UNROLLED for (int c = 0; c < width; c++) {
        own[c][c] = wd_inverse(own[c][c]);
        UNROLLED for (int k = c + 1; k < width; k++) {
            wd multiplier = wd_mul(own[c][k], own[c][c]);
            UNROLLED for (int r = k; r < width; r++) own[k][r] = wd_sub(own[k][r], wd_mul(own[c][r], multiplier));
            own[c][k] = multiplier;
        }
        UNROLLED for (int r = c; r < width; r++) s.own[c][r - c] = own[c][r];
    }
    for (size_t i = 0; width > 1 && i < s.count; i++) {
        wd row[3];
        UNROLLED for (int k = 0; k < width; k++) {
            row[k] = s.below[k][i];
            UNROLLED for (int c = 0; c < k; c++) row[k] = wd_sub(row[k], wd_mul(row[c], own[c][k]));
            if (k) s.below[k][i] = row[k];
        }
    }
    wd *entries = group->entries;
    for (size_t k = 0; k < s.count; k++) {
        wd multipliers[3];
        UNROLLED for (int c = 0; c < width; c++) multipliers[c] = wd_mul(s.below[c][k], own[c][c]);
        for (size_t i = k; i < s.count; i++) {
            wd *updated = &entries[*update++];
            wd value = *updated;
            UNROLLED for (int c = 0; c < width; c++) value = wd_sub(value, wd_mul(s.below[c][i], multipliers[c]));
            *updated = value;
        }
        UNROLLED for (int c = 0; c < width; c++) s.below[c][k] = multipliers[c];
    }
    return update;
}

void TUM_LANES(tum_factor_mechanisms)(tum_mechanism_group *group, mechanism_factors purpose, wmask lanes) {
    group->factors = purpose;
    set_compliances(group, purpose, lanes);
    assemble(group);
    const tum_indices widths = group->topology->widths;
    const uint32_t *update = group->topology->updates.items;
    for (uint32_t i = 0, column = 0; i < widths.count; column += widths.items[i++])
        update = FOR_WIDTH(widths.items[i], eliminate_supernode, group, column, update);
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
            uint32_t anchors = tum_anchor_rows(described);
            UNROLLED for (uint32_t row = 0; row < 3 && anchors; row++) {
                const wf *scaled = group->rows[first + row].scaled[side];
                wd impulse = group->solution[first + row];
                sum[row] = wd_add(sum[row], wd_mul(wd_from(scaled[row]), impulse));
                UNROLLED for (int i = 3; i < BODY_FREEDOMS; i++) sum[i] =
                    wd_add(sum[i], wd_mul(wd_from(scaled[i]), impulse));
            }
            for (uint32_t row = first + anchors; row < first + described->rows; row++) {
                const wf *scaled = group->rows[row].scaled[side];
                UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) sum[i] =
                    wd_add(sum[i], wd_mul(wd_from(scaled[i]), group->solution[row]));
            }
            UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) gain[i] = sum[i];
        }
    }
    for (uint32_t gear = 0; gear < t->gears.count; gear++) add_gear_to_gains(group, gear);
}

LANE_INLINE void substitute_forwards(const tum_mechanism_group *group, uint32_t column, int width) {
    supernode s = supernode_at(group, column, width);
    wd *x = group->solution;
    wd known[3];
    UNROLLED for (int k = 0; k < width; k++) {
        known[k] = x[column + k];
        UNROLLED for (int c = 0; c < k; c++) known[k] = wd_sub(known[k], wd_mul(s.own[c][k - c], known[c]));
        if (k) x[column + k] = known[k];
    }
    for (size_t i = 0; i < s.count; i++) {
        wd value = x[s.rows[i]];
        UNROLLED for (int c = 0; c < width; c++) value = wd_sub(value, wd_mul(s.below[c][i], known[c]));
        x[s.rows[i]] = value;
    }
}

LANE_INLINE void substitute_backwards(const tum_mechanism_group *group, uint32_t column, int width) {
    supernode s = supernode_at(group, column, width);
    wd *x = group->solution;
    wd sums[3];
    UNROLLED for (int c = 0; c < width; c++) sums[c] = wd_mul(x[column + c], s.own[c][0]);
    for (size_t i = s.count; i-- > 0;) {
        wd known = x[s.rows[i]];
        UNROLLED for (int c = 0; c < width; c++) sums[c] = wd_sub(sums[c], wd_mul(s.below[c][i], known));
    }
    UNROLLED for (int k = width - 1; k >= 0; k--) {
        x[column + k] = sums[k];
        UNROLLED for (int c = 0; c < k; c++) sums[c] = wd_sub(sums[c], wd_mul(s.own[c][k - c], sums[k]));
    }
}

// Takes the right-hand side in `solution`.
static void substitute(tum_mechanism_group *group) {
    const tum_indices widths = group->topology->widths;
    uint32_t column = 0;
    for (uint32_t i = 0; i < widths.count; column += widths.items[i++])
        FOR_WIDTH(widths.items[i], substitute_forwards, group, column);
    for (uint32_t i = widths.count; i-- > 0;) {
        column -= widths.items[i];
        FOR_WIDTH(widths.items[i], substitute_backwards, group, column);
    }
}

void TUM_LANES(tum_solve_mechanism_rows)(tum_mechanism_group *group) {
    const tum_topology *t = group->topology;
    for (uint32_t number = 0; number < t->joints.count; number++) {
        const mechanism_body *a = &group->bodies[group->joints[number].body[0]];
        const mechanism_body *b = &group->bodies[group->joints[number].body[1]];
        uint32_t first = t->first_rows.items[number];
        uint32_t anchors = tum_anchor_rows(&t->joints.items[number]);
        if (anchors) {
            w3 rate = anchor_rate(&group->joints[number], a, b);
            UNROLLED for (int i = 0; i < 3; i++) group->solution[first + i] =
                wd_from(group->rows[first + i].target - w3_at(rate, i));
        }
        for (uint32_t i = anchors; i < t->joints.items[number].rows; i++) {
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
