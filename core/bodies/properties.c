#include "core/bodies/properties.h"

#include <assert.h>
#include <xxhash.h>

#include "core/cooking/scaling.h"

static const double CHARACTER_MASS_KG = 80;
// A needle's light axis is dulled to this share of its heavy ones, so that floats can hold the tensor.
static const double LEAST_MOMENT_RATIO = 1e-6;
// By default a player may give a body five gravities, and change its speed by 10 m/s in a second.
static const double PLAYER_N_PER_KG = 50;
static const double PLAYER_N_S_PER_KG = 10;

static double mass_of(const tum_body_def *def) {
    if (def->mass > 0) return def->mass;
    return def->motion == TUM_CHARACTER ? CHARACTER_MASS_KG : def->density * tum_scaled_volume(def->shape, def->scale);
}

static double least(dv3 a) { return fmin(a.x, fmin(a.y, a.z)); }
static double most(dv3 a) { return fmax(a.x, fmax(a.y, a.z)); }

// ---- Checking

static bool check_inertia(const double tensor[9], tum_error *error) {
    double scale = 0;
    for (int i = 0; i < 9; i++) {
        if (!tum_check_range("inertia", tensor[i], -1e27, 1e27, error)) return false;
        scale = fmax(scale, fabs(tensor[i]));
    }
    for (int row = 1; row < 3; row++)
        for (int column = 0; column < row; column++)
            if (fabs(tensor[3 * row + column] - tensor[3 * column + row]) > 1e-5 * scale)
                return tum_fail(error, TUM_BAD_REQUEST, "inertia: the tensor must be symmetric");
    dv3 moments;
    quat axes;
    tum_principal_axes(tensor, &moments, &axes);
    if (least(moments) > 0 && most(moments) >= 1e-15) return true;
    return tum_fail(error, TUM_BAD_REQUEST,
                    "inertia: its principal moments are %g, %g and %g; all must be positive, and one at least 1e-15",
                    moments.x, moments.y, moments.z);
}

static bool check_numbers(const tum_body_def *def, tum_error *error) {
    for (int i = 0; i < TUM_BODY_SCALAR_COUNT; i++) {
        const tum_body_scalar *scalar = &tum_body_scalars[i];
        if (def->scalars[i] == scalar->fallback) continue; // TUM_DERIVED is outside the range
        if (!tum_check_range(scalar->name, def->scalars[i], scalar->least, scalar->most, error)) return false;
    }
    return tum_check_point("position", def->position, error) && tum_check_rotation("rotation", def->rotation, error) &&
           tum_check_vector("velocity", def->velocity, TUM_MAX_SPEED, error) &&
           tum_check_vector("angular_velocity", def->angular_velocity, TUM_MAX_SPIN, error) &&
           tum_check_vector("center_of_mass", def->center_of_mass, TUM_MAX_COORDINATE, error) &&
           tum_check_vector("surface_velocity", def->surface_velocity, TUM_MAX_SPEED, error) &&
           tum_check_range("density", def->density, 1e-30, 1e30, error) &&
           (def->mass == 0 || tum_check_range("mass", def->mass, TUM_MIN_MASS, TUM_MAX_MASS, error)) &&
           (!def->has_inertia || check_inertia(def->inertia, error)) &&
           tum_check_range("lock", def->lock, 0, 63, error) &&
           tum_check_range("motion", def->motion, 0, TUM_CHARACTER, error);
}

static bool check_chassis(const tum_body_def *def, tum_error *error) {
    if (def->motion != TUM_DYNAMIC || def->sensor)
        return tum_fail(error, TUM_BAD_REQUEST, "vehicle: its body must be \"dynamic\", and not a sensor");
    return tum_check_vehicle(def->vehicle, error);
}

static bool check_fluid_body(const tum_body_def *def, tum_error *error) {
    if (!def->sensor) return tum_fail(error, TUM_BAD_REQUEST, "fluid: its body must be a sensor");
    if (!tum_check_fluid(def->fluid, error)) return false;
    tum_error cause;
    if (!tum_needs_solid(def) || tum_shape_make_solid(def->shape, &cause)) return true;
    return tum_fail(error, cause.status, "fluid: its shape must be a plane, or one that could be dynamic (%s)",
                    cause.message);
}

bool tum_check_properties(const tum_body_def *def, tum_error *error) {
    assert(def->shape);
    if (!check_numbers(def, error) || (def->vehicle && !check_chassis(def, error))) return false;
    if (!tum_check_scale(def->shape, def->scale, error)) return false;
    if (def->has_fluid && !check_fluid_body(def, error)) return false;
    if (def->motion == TUM_STATIC) return true;
    if (tum_shape_is_static_only(def->shape))
        return tum_fail(error, TUM_BAD_REQUEST, "motion: a plane or a height field must be \"static\"");
    if (def->motion == TUM_CHARACTER && def->shape->type != TUM_CAPSULE)
        return tum_fail(error, TUM_BAD_REQUEST, "shape: a character must be a capsule");
    if (!tum_has_mass(def->motion)) return true;
    if (!tum_shape_make_solid(def->shape, error)) return false;
    double mass = mass_of(def);
    if (mass >= TUM_MIN_MASS * (1 - 1e-9) && mass <= TUM_MAX_MASS) return true;
    return tum_fail(error, TUM_BAD_REQUEST, "density: %g kg/m^3 gives this shape a mass of %g kg; allowed is %g to %g",
                    def->density, mass, TUM_MIN_MASS, TUM_MAX_MASS);
}

// ---- Deriving

static void derive_mass(tum_body_properties *props) {
    const tum_body_def *def = &props->def;
    const tum_mass *unit = &props->shape->mass;
    props->mass = mass_of(def);
    double density = unit->volume > 0 ? props->mass / unit->volume : 0;
    for (int i = 0; i < 9; i++) props->inertia[i] = def->has_inertia ? def->inertia[i] : density * unit->inertia[i];
    props->principal = QUAT_IDENTITY;
    props->spin_per_momentum = v3_splat(1);
    if (def->motion != TUM_STATIC)
        props->center = def->has_center_of_mass ? def->center_of_mass : v3_from(unit->center);
    if (!props->dynamic) return;

    dv3 moments = dv3_scale(unit->moments, density);
    props->principal = unit->axes;
    if (def->has_inertia) tum_principal_axes(def->inertia, &moments, &props->principal);
    props->moments = v3_max(v3_from(moments), v3_splat((float)(LEAST_MOMENT_RATIO * most(moments))));
    props->inverse_mass = v3_scale(tum_free_axes(props->lock), (float)(1 / props->mass));
    if (!(props->lock & TUM_LOCK_ROTATION))
        props->spin_per_momentum = (v3){1 / props->moments.x, 1 / props->moments.y, 1 / props->moments.z};
}

static void derive_size(tum_body_properties *props) {
    const tum_shape *shape = props->shape;
    float off_center = v3_length(v3_sub(props->center, v3_from(shape->mass.center)));
    props->radius = shape->outer_radius + off_center;
    // Turning a round surface about its own centre moves it nowhere.
    props->turn_radius = props->radius;
    if (shape->type == TUM_SPHERE) props->turn_radius = off_center;
    if (shape->type == TUM_CAPSULE) props->turn_radius = off_center + shape->half_height;
    props->thickness = f_max(shape->thickness, 1e-4f);
    // A twentieth of the radius, from 0.5 mm to 1 cm, and more only for what is over 5 m. A wall or a floor leaves the
    // margin to whatever meets it.
    if (props->dynamic) props->margin = f_clamp(0.05f * props->radius, 5e-4f, f_max(0.01f, 0.002f * props->radius));
    pose principal_frame = {.position = props->center, .rotation = props->principal};
    aabb bounds = aabb_transform(shape->bounds, pose_relative(POSE_IDENTITY, principal_frame));
    props->extent = v3_max(v3_abs(bounds.low), v3_abs(bounds.high));
    props->has_offset = !v3_is_zero(props->center) || !v3_is_zero(quat_vector(props->principal));
}

// All that sets a character apart below its controller. Its rotation is locked as well.
static void derive_character(tum_body_properties *props) {
    props->plans_path = true;
    props->skin = props->margin / 2;
    props->friction = 0;                  // the controller uses `def.friction`, to slow it after a knock
    props->constraint_inverse_mass.y = 0; // nothing presses it into the floor
}

static void derive(tum_body_properties *props) {
    const tum_body_def *def = &props->def;
    bool is_character = def->motion == TUM_CHARACTER;
    tum_shape *shape = tum_shape_scaled(def->shape, def->scale);
    if (tum_needs_solid(def))
        tum_shape_make_solid(shape, &(tum_error){0}); // it can't fail, since the original's didn't
    props->shape = shape;
    props->has_materials = shape->has_materials;
    props->conveys = !v3_is_zero(def->surface_velocity);
    props->dynamic = tum_has_mass(def->motion);
    props->collides = def->layer && def->mask;
    props->sensor = def->sensor;
    props->reports_contacts = def->report_contacts;
    props->layer = def->layer;
    props->mask = def->mask;
    props->lock = def->lock | (is_character ? TUM_LOCK_ROTATION : 0);
    props->friction = def->friction;
    props->restitution = def->restitution;
    props->rolling_resistance = def->rolling_resistance;
    props->ballistic = props->dynamic && !props->lock && def->gravity_scale == 1 && def->linear_damping == 0 &&
                       def->angular_damping == 0;
    derive_mass(props);
    derive_size(props);
    v3 spin = props->spin_per_momentum;
    props->isotropic = !props->dynamic || (!props->lock && spin.x == spin.y && spin.x == spin.z);
    props->constraint_inverse_mass = props->inverse_mass;
    if (is_character) derive_character(props);
    double pushable_kg = is_character || def->vehicle ? 0 : props->mass;
    props->max_force = def->max_force >= 0 ? def->max_force : (float)(PLAYER_N_PER_KG * pushable_kg);
    props->max_impulse = def->max_impulse >= 0 ? def->max_impulse : (float)(PLAYER_N_S_PER_KG * pushable_kg);
}

// ---- Sharing

enum {
    SHARED_START = offsetof(tum_body_def, shape),
    SHARED_BYTES = offsetof(tum_body_def, scalars) + TUM_BODY_SCALAR_COUNT * sizeof(float) - SHARED_START,
};
_Static_assert(sizeof(tum_body_def) - (SHARED_START + SHARED_BYTES) < _Alignof(tum_body_def), "the scalars are last");

static const char *shared_bytes(const tum_body_def *def) { return (const char *)def + SHARED_START; }

static tum_body_def shared_part(const tum_body_def *def) {
    tum_body_def shared = {.rotation = QUAT_IDENTITY};
    memcpy((char *)&shared + SHARED_START, shared_bytes(def), SHARED_BYTES);
    if (!def->has_center_of_mass) shared.center_of_mass = v3_splat(0);
    if (!def->has_inertia) memset(shared.inertia, 0, sizeof shared.inertia);
    if (!def->has_fluid) shared.fluid = (tum_fluid){0};
    if (v3_is_zero(def->surface_velocity)) shared.surface_velocity = v3_splat(0); // with no negative zero
    return shared;
}

const tum_body_properties *tum_acquire_properties(tum_property_store *store, const tum_body_def *def) {
    tum_body_def shared = shared_part(def);
    uint64_t hash = XXH3_64bits(shared_bytes(&shared), SHARED_BYTES);
    if (def->vehicle) hash ^= XXH3_64bits(def->vehicle, tum_vehicle_bytes(def->vehicle));
    FOR_EACH_MATCH(index, &store->by_hash, hash) {
        tum_body_properties *known = store->all.items[index];
        if (memcmp(shared_bytes(&known->def), shared_bytes(&shared), SHARED_BYTES) != 0) continue;
        if (!tum_same_vehicle(known->def.vehicle, def->vehicle)) continue;
        known->uses++;
        return known;
    }
    tum_body_properties *props = tum_alloc(1, sizeof *props);
    *props = (tum_body_properties){.def = shared, .hash = hash, .uses = 1};
    if (def->vehicle) props->def.vehicle = tum_copy(def->vehicle, sizeof *def->vehicle);
    derive(props);
    store->fluid_count += def->has_fluid;
    props->index = array_take_index(&store->all, &store->vacant);
    store->all.items[props->index] = props;
    tum_table_add(&store->by_hash, hash, props->index);
    return props;
}

// Takes NULL.
static void free_properties(tum_body_properties *props) {
    if (!props) return;
    free((void *)props->def.vehicle);
    tum_shape_release((tum_shape *)props->shape);
    free(props);
}

void tum_release_properties(tum_property_store *store, const tum_body_properties *props) {
    tum_body_properties *owned = store->all.items[props->index];
    assert(owned == props && owned->uses > 0);
    if (--owned->uses) return;
    store->fluid_count -= owned->def.has_fluid;
    tum_table_remove(&store->by_hash, owned->hash, owned->index);
    array_push(&store->vacant, owned->index);
    store->all.items[owned->index] = NULL;
    free_properties(owned);
}

void tum_property_store_free(tum_property_store *store) {
    for (uint32_t i = 0; i < store->all.count; i++) free_properties(store->all.items[i]);
    array_free(&store->all);
    array_free(&store->vacant);
    tum_table_free(&store->by_hash);
}

// The inverse inertia is R diag(1 / moments) R^T. A lock on axis k supplies whatever torque keeps that axis still,
// which leaves the Schur complement: M[i][j] - M[k][i] M[k][j] / M[k][k].
m3 tum_world_inverse_inertia(const tum_body_properties *props, quat rotation) {
    if (!props->dynamic) return (m3){0};
    m3 axes = m3_from_quat(rotation);
    v3 columns[3] = {axes.x, axes.y, axes.z};
    double m[3][3] = {{0}};
    for (int k = 0; k < 3; k++)
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++)
                m[i][j] += (double)v3_at(columns[k], i) * v3_at(columns[k], j) / v3_at(props->moments, k);
    for (int k = 0; k < 3; k++) {
        if (!(props->lock & TUM_LOCK_RX << k)) continue;
        double row[3] = {m[k][0], m[k][1], m[k][2]};
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++) m[i][j] = i == k || j == k ? 0 : m[i][j] - row[i] * row[j] / row[k];
    }
    return (m3){v3_from((dv3){m[0][0], m[1][0], m[2][0]}), v3_from((dv3){m[0][1], m[1][1], m[2][1]}),
                v3_from((dv3){m[0][2], m[1][2], m[2][2]})};
}
