// Inverse kinematics by damped least squares (Levenberg, 1944; Marquardt, 1963). With e the joints' errors and J their
// Jacobian, each iteration moves the bodies by the x that solves
//
//     (J^T J + damping M + G) x = -J^T e.
//
// M holds the masses, so light bodies move most. G is the geometric stiffness |e| |arm|, which keeps a large error from
// turning a body past the direction that it pulls in. Loops and redundant joints need nothing more. The matrix is
// factored within its envelope, which is narrow with the bodies in reverse breadth-first order (George, 1971).
#include "core/world/assembly.h"

enum {
    FREEDOMS = 6, // of a body: shifts along the world's axes, then turns about them, as the bits of a lock are
    ALL_LOCKED = (1 << FREEDOMS) - 1,
    MOST_ITERATIONS = 200,
    PATIENCE = 12,          // iterations, in which the cost must fall by LEAST_PROGRESS
    JOINT_OPERATIONS = 8000 // for one joint's errors and Jacobian
};
static const double LEAST_PROGRESS = 0.02;
static const double FIRST_DAMPING = 1e-3;
static const double LEAST_DAMPING = 1e-9;
static const double LEAST_MASS_SHARE = 1e-3; // of the heaviest body's, which keeps the matrix well conditioned
static const double DIFFERENCE_STEP = 1e-6;  // rad, or a share of a length
static const double BUCKLING_TURN = 0.03;    // rad

typedef struct {
    tum_assembly *assembly;
    uint32_t *locks;      // by body
    uint32_t *first_rows; // by body, or TUM_NONE if it can't move at all
    uint32_t row_count;
    uint32_t *first_columns; // by row: where its part of the lower triangle starts
    size_t *offsets;         // by row: of that in `matrix`, with the total at the end
    double *matrix, *vector;
    double heaviest;   // kg
    double operations; // in an iteration
} linear_system;

static uint32_t lock_of(const tum_assembly_body *body, tum_keeping keeping) {
    if (!body->movable || (body->placed && keeping == TUM_KEEP_POSE)) return ALL_LOCKED;
    uint32_t lock = body->props->lock;
    if (!body->placed || keeping == TUM_KEEP_NOTHING) return lock;
    return lock | (tum_same_rotation(&body->before, &body->given) ? ALL_LOCKED ^ TUM_LOCK_ROTATION : TUM_LOCK_ROTATION);
}

static void find_envelope(linear_system *system) {
    system->first_columns = tum_alloc(system->row_count + 1, sizeof *system->first_columns);
    system->offsets = tum_alloc(system->row_count + 1, sizeof *system->offsets);
    for (uint32_t row = 0; row < system->row_count; row++) system->first_columns[row] = row - row % FREEDOMS;
    FOR_EACH_ITEM_OF(joint, system->assembly->joints) {
        uint32_t low = u32_min(system->first_rows[joint->body[0]], system->first_rows[joint->body[1]]);
        uint32_t high = u32_max(system->first_rows[joint->body[0]], system->first_rows[joint->body[1]]);
        for (uint32_t k = 0; k < FREEDOMS && high != TUM_NONE; k++)
            system->first_columns[high + k] = u32_min(system->first_columns[high + k], low);
    }
    // Factoring takes, for each entry, a product no longer than the row of that entry's column.
    system->vector = tum_alloc(system->row_count + 1, sizeof *system->vector);
    system->operations = (double)JOINT_OPERATIONS * system->assembly->joints.count;
    for (uint32_t row = 0; row < system->row_count; row++) {
        uint32_t width = row + 1 - system->first_columns[row];
        system->offsets[row + 1] = system->offsets[row] + width;
        double products = (double)(system->offsets[row + 1] - system->offsets[system->first_columns[row]]);
        system->operations += 16.0 * width + d_min(2 * products, (double)width * width);
    }
}

static linear_system lay_out(tum_assembly *assembly, tum_keeping keeping) {
    linear_system system = {.assembly = assembly,
                            .locks = tum_alloc(assembly->bodies.count, sizeof *system.locks),
                            .first_rows = tum_alloc(assembly->bodies.count, sizeof *system.first_rows)};
    for (uint32_t i = assembly->bodies.count; i-- > 0;) {
        system.locks[i] = lock_of(&assembly->bodies.items[i], keeping);
        system.first_rows[i] = system.locks[i] == ALL_LOCKED ? TUM_NONE : system.row_count;
        if (system.locks[i] == ALL_LOCKED) continue;
        system.row_count += FREEDOMS;
        system.heaviest = d_max(system.heaviest, assembly->bodies.items[i].props->mass);
    }
    find_envelope(&system);
    return system;
}

static double *entry(const linear_system *system, uint32_t row, uint32_t column) {
    assert(column <= row && column >= system->first_columns[row]);
    return &system->matrix[system->offsets[row] + (column - system->first_columns[row])];
}

// How the errors change with one freedom of the body on `side`, by a finite difference.
static void differentiate(const tum_assembly_joint *joint, tum_joint_placing at, const double *errors, uint32_t side,
                          uint32_t freedom, double rates[TUM_JOINT_ERRORS]) {
    static const dv3 AXES[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    bool turns = freedom >= 3;
    double step = turns ? DIFFERENCE_STEP : DIFFERENCE_STEP * (joint->size + dv3_length(at.gap));
    dv3 move = dv3_scale(AXES[freedom % 3], step);
    dv3 shift = turns ? dv3_cross(move, dquat_rotate(at.rotation[side], joint->arm[side])) : move;
    at.gap = dv3_add_scaled(at.gap, shift, side == 0 ? 1 : -1);
    if (turns) at.rotation[side] = dquat_turned(at.rotation[side], move);
    tum_joint_errors(joint, &at, rates);
    for (int k = 0; k < TUM_JOINT_ERRORS; k++) rates[k] = (rates[k] - errors[k]) / step;
}

static double dot(const double *a, const double *b, uint32_t count) {
    double sum = 0;
    for (uint32_t k = 0; k < count; k++) sum += a[k] * b[k];
    return sum;
}

static void add_joint(const linear_system *system, const tum_assembly_joint *joint) {
    tum_joint_placing at = tum_joint_placing_in(system->assembly, joint);
    double errors[TUM_JOINT_ERRORS];
    tum_joint_errors(joint, &at, errors);
    double rates[2 * FREEDOMS][TUM_JOINT_ERRORS];
    uint32_t rows[2 * FREEDOMS];
    uint32_t count = 0;
    for (uint32_t side = 0; side < 2; side++) {
        for (uint32_t freedom = 0; freedom < FREEDOMS; freedom++) {
            if (system->locks[joint->body[side]] & 1u << freedom) continue;
            uint32_t row = system->first_rows[joint->body[side]] + freedom;
            differentiate(joint, at, errors, side, freedom, rates[count]);
            system->vector[row] -= dot(rates[count], errors, TUM_JOINT_ERRORS);
            if (freedom >= 3) *entry(system, row, row) += sqrt(dot(errors, errors, 3)) * dv3_length(joint->arm[side]);
            rows[count++] = row;
        }
    }
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t k = 0; k < count; k++)
            if (rows[k] <= rows[i]) *entry(system, rows[i], rows[k]) += dot(rates[i], rates[k], TUM_JOINT_ERRORS);
}

static void fill(const linear_system *system, double damping) {
    const tum_assembly *assembly = system->assembly;
    memset(system->matrix, 0, system->offsets[system->row_count] * sizeof *system->matrix);
    memset(system->vector, 0, system->row_count * sizeof *system->vector);
    for (uint32_t i = 0; i < assembly->bodies.count; i++) {
        if (system->first_rows[i] == TUM_NONE) continue;
        const tum_body_properties *props = assembly->bodies.items[i].props;
        double weight = damping * d_max(props->mass / system->heaviest, LEAST_MASS_SHARE);
        for (uint32_t freedom = 0; freedom < FREEDOMS; freedom++) {
            uint32_t row = system->first_rows[i] + freedom;
            *entry(system, row, row) = freedom < 3 ? weight : weight * props->radius * props->radius;
        }
    }
    FOR_EACH_ITEM_OF(joint, assembly->joints) { add_joint(system, joint); }
}

// By Cholesky's method, in place. False if rounding has left the matrix indefinite.
static bool solve(const linear_system *system) {
    double *x = system->vector;
    for (uint32_t row = 0; row < system->row_count; row++) {
        uint32_t first = system->first_columns[row];
        for (uint32_t column = first; column <= row; column++) {
            uint32_t from = u32_max(first, system->first_columns[column]);
            double rest =
                *entry(system, row, column) - dot(entry(system, row, from), entry(system, column, from), column - from);
            if (column == row && !(rest > 0)) return false;
            *entry(system, row, column) = column == row ? sqrt(rest) : rest / *entry(system, column, column);
        }
        x[row] = (x[row] - dot(entry(system, row, first), &x[first], row - first)) / *entry(system, row, row);
    }
    for (uint32_t row = system->row_count; row-- > 0;) {
        x[row] /= *entry(system, row, row);
        for (uint32_t column = system->first_columns[row]; column < row; column++)
            x[column] -= *entry(system, row, column) * x[row];
    }
    return true;
}

static void move_bodies(const linear_system *system) {
    for (uint32_t i = 0; i < system->assembly->bodies.count; i++) {
        if (system->first_rows[i] == TUM_NONE) continue;
        tum_assembly_pose *now = &system->assembly->bodies.items[i].pose;
        const double *x = &system->vector[system->first_rows[i]];
        dv3 turn = {x[3], x[4], x[5]};
        now->center = dv3_add(now->center, (dv3){x[0], x[1], x[2]});
        if (dv3_length(turn) > 0) now->rotation = dquat_turned(now->rotation, turn);
    }
}

static bool descend(const linear_system *system, double *budget) {
    tum_assembly *assembly = system->assembly;
    double damping = FIRST_DAMPING;
    double cost = tum_assembly_cost(assembly);
    double cost_to_beat = INFINITY;
    for (int iteration = 0; iteration < MOST_ITERATIONS && *budget >= system->operations; iteration++) {
        if (iteration % PATIENCE == 0) {
            if (cost > cost_to_beat) break;
            cost_to_beat = (1 - LEAST_PROGRESS) * cost;
        }
        *budget -= system->operations;
        tum_assembly_pose *last = tum_copy_poses(assembly);
        fill(system, damping);
        if (solve(system)) move_bodies(system);
        double new_cost = tum_assembly_cost(assembly);
        bool is_better = new_cost < cost;
        if (!is_better) tum_restore_poses(assembly, last);
        free(last);
        cost = is_better ? new_cost : cost;
        damping = is_better ? d_max(damping / 4, LEAST_DAMPING) : damping * 16;
        if (is_better && tum_assembly_holds(assembly)) return true;
    }
    return false;
}

// A straight chain that is pushed along its length has no side to give way to. This tries again from a crooked one.
static bool buckle(const linear_system *system, double *budget) {
    tum_assembly_pose *straight = tum_copy_poses(system->assembly);
    memset(system->vector, 0, system->row_count * sizeof *system->vector);
    for (uint32_t i = 0; i < system->assembly->bodies.count; i++) {
        for (uint32_t freedom = 3; freedom < FREEDOMS; freedom++) {
            if (system->locks[i] & 1u << freedom) continue;
            double share;
            double unused;
            sample_square(system->first_rows[i] + freedom, &share, &unused);
            system->vector[system->first_rows[i] + freedom] = BUCKLING_TURN * (2 * share - 1);
        }
    }
    move_bodies(system);
    bool holds = descend(system, budget);
    if (!holds) tum_restore_poses(system->assembly, straight);
    free(straight);
    return holds;
}

bool tum_fit_assembly(tum_assembly *assembly, tum_keeping keeping, double *budget) {
    linear_system system = lay_out(assembly, keeping);
    bool holds = false;
    if (system.row_count && PATIENCE * system.operations <= *budget) {
        system.matrix = tum_alloc(system.offsets[system.row_count], sizeof *system.matrix);
        holds = descend(&system, budget) || buckle(&system, budget);
    }
    free(system.locks);
    free(system.first_rows);
    free(system.first_columns);
    free(system.offsets);
    free(system.matrix);
    free(system.vector);
    return holds;
}
