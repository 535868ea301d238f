#include "core/dynamics/traits.h"

#include <stddef.h>
#include <string.h>
#include <xxhash.h>

static const double CHARACTER_MASS_KG = 80;
static const double LEAST_MOMENT_RATIO = 1e-6;

static bool responds(tum_motion motion) { return motion == TUM_DYNAMIC || motion == TUM_CHARACTER; }

static double mass_of(const tum_body_def *def) {
    if (def->mass > 0) return def->mass;
    return def->motion == TUM_CHARACTER ? CHARACTER_MASS_KG : def->density * def->shape->mass.volume;
}

static double least(dv3 a) { return fmin(a.x, fmin(a.y, a.z)); }
static double most(dv3 a) { return fmax(a.x, fmax(a.y, a.z)); }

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
    return tum_check_point("position", def->position, error) && tum_check_rotation("rotation", def->rotation, error) &&
           tum_check_vector("velocity", def->velocity, TUM_MAX_SPEED, error) &&
           tum_check_vector("angular_velocity", def->angular_velocity, TUM_MAX_SPIN, error) &&
           tum_check_vector("center_of_mass", def->center_of_mass, TUM_MAX_COORDINATE, error) &&
           tum_check_range("density", def->density, 1e-30, 1e30, error) &&
           (def->mass == 0 || tum_check_range("mass", def->mass, TUM_MIN_MASS, TUM_MAX_MASS, error)) &&
           (!def->has_inertia || check_inertia(def->inertia, error)) &&
           tum_check_range("friction", def->friction, 0, 100, error) &&
           tum_check_range("restitution", def->restitution, 0, 1, error) &&
           tum_check_range("linear_damping", def->linear_damping, 0, 1000, error) &&
           tum_check_range("angular_damping", def->angular_damping, 0, 1000, error) &&
           tum_check_range("rolling_resistance", def->rolling_resistance, 0, 10, error) &&
           tum_check_range("gravity_scale", def->gravity_scale, -1000, 1000, error) &&
           tum_check_range("lock", def->lock, 0, 63, error) &&
           tum_check_range("motion", def->motion, 0, TUM_CHARACTER, error) &&
           tum_check_range("max_force", def->max_force, -1, TUM_MAX_FORCE, error) &&
           tum_check_range("max_impulse", def->max_impulse, -1, TUM_MAX_FORCE, error) &&
           tum_check_range("step_height", def->step_height, 0, TUM_MAX_SIZE, error) &&
           tum_check_range("max_slope", def->max_slope, 0, TUM_PI / 2, error) &&
           tum_check_range("max_speed", def->max_speed, 0, TUM_MAX_SPEED, error) &&
           tum_check_range("max_jump", def->max_jump, 0, TUM_MAX_SPEED, error);
}

bool tum_check_traits(const tum_body_def *def, tum_error *error) {
    if (!check_numbers(def, error)) return false;
    if (def->motion == TUM_STATIC) return true;
    if (tum_shape_is_static_only(def->shape))
        return tum_fail(error, TUM_BAD_REQUEST, "motion: a plane or a height field must be \"static\"");
    if (def->motion == TUM_CHARACTER && def->shape->type != TUM_CAPSULE)
        return tum_fail(error, TUM_BAD_REQUEST, "shape: a character must be a capsule");
    if (!responds(def->motion)) return true;
    if (!tum_shape_make_solid(def->shape, error)) return false;
    double mass = mass_of(def);
    if (mass >= TUM_MIN_MASS * (1 - 1e-9) && mass <= TUM_MAX_MASS) return true;
    return tum_fail(error, TUM_BAD_REQUEST, "density: %g kg/m^3 gives this shape a mass of %g kg; allowed is %g to %g",
                    def->density, mass, TUM_MIN_MASS, TUM_MAX_MASS);
}

static void derive_mass(tum_traits *traits) {
    const tum_body_def *def = &traits->def;
    const tum_mass *unit = &def->shape->mass;
    traits->mass = mass_of(def);
    double density = unit->volume > 0 ? traits->mass / unit->volume : 0;
    for (int i = 0; i < 9; i++) traits->inertia[i] = def->has_inertia ? def->inertia[i] : density * unit->inertia[i];
    traits->principal = QUAT_IDENTITY;
    traits->turning = v3_splat(1);
    if (def->motion != TUM_STATIC)
        traits->center = def->has_center_of_mass ? def->center_of_mass : v3_from(unit->center);
    if (!traits->dynamic) return;

    dv3 moments = dv3_scale(unit->moments, density);
    traits->principal = unit->axes;
    if (def->has_inertia) tum_principal_axes(def->inertia, &moments, &traits->principal);
    traits->moments = v3_max(v3_from(moments), v3_splat((float)(LEAST_MOMENT_RATIO * most(moments))));
    traits->inverse_mass = v3_scale(tum_free_axes(traits->lock), (float)(1 / traits->mass));
    if (!(traits->lock & TUM_LOCK_ROTATION))
        traits->turning = (v3){1 / traits->moments.x, 1 / traits->moments.y, 1 / traits->moments.z};
}

static void derive_size(tum_traits *traits) {
    const tum_shape *shape = traits->shape;
    float off_center = v3_length(v3_sub(traits->center, v3_from(shape->mass.center)));
    traits->radius = shape->outer_radius + off_center;
    traits->swing = shape->type == TUM_SPHERE    ? off_center
                    : shape->type == TUM_CAPSULE ? off_center + shape->half_height
                                                 : traits->radius;
    traits->thickness = f_max(shape->thickness, 1e-4f);
    // A wall or a floor leaves the margin to whatever meets it.
    traits->margin =
        traits->dynamic ? f_clamp(0.05f * traits->radius, 5e-4f, f_max(0.01f, 0.002f * traits->radius)) : 0;
    aabb bounds =
        aabb_transform(shape->bounds, pose_relative(POSE_IDENTITY, (pose){traits->center, traits->principal}));
    traits->extent = v3_max(v3_abs(bounds.low), v3_abs(bounds.high));
    traits->offset = !v3_is_zero(traits->center) || !v3_is_zero(quat_vector(traits->principal));
}

static void derive(tum_traits *traits) {
    const tum_body_def *def = &traits->def;
    bool character = def->motion == TUM_CHARACTER;
    traits->shape = def->shape;
    traits->dynamic = responds(def->motion);
    traits->collides = def->layer && def->mask;
    traits->sensor = def->sensor;
    traits->reports = def->report_contacts;
    traits->layer = def->layer;
    traits->mask = def->mask;
    traits->lock = def->lock | (character ? TUM_LOCK_ROTATION : 0);
    traits->character = character;
    traits->friction = character ? 0 : def->friction; // a character's own slows it after a knock
    traits->restitution = def->restitution;
    traits->rolling_resistance = def->rolling_resistance;
    traits->plain = traits->dynamic && !traits->lock && def->gravity_scale == 1 && def->linear_damping == 0 &&
                    def->angular_damping == 0;
    derive_mass(traits);
    derive_size(traits);
    double pushable_kg = character ? 0 : traits->mass;
    traits->max_force = def->max_force >= 0 ? def->max_force : (float)(50 * pushable_kg);
    traits->max_impulse = def->max_impulse >= 0 ? def->max_impulse : (float)(10 * pushable_kg);
}

// The shared fields, with no padding between them, so that it can be hashed and compared.
typedef struct {
    const void *shape, *shape_name;
    double numbers[2 + 3 + 9 + 12];
    uint32_t words[8];
} traits_key;

static traits_key key_of(const tum_body_def *def) {
    traits_key key = {def->shape,
                      def->shape_name,
                      {def->density, def->mass, def->friction, def->restitution, def->linear_damping,
                       def->angular_damping, def->rolling_resistance, def->gravity_scale, def->max_force,
                       def->max_impulse, def->step_height, def->max_slope, def->max_speed, def->max_jump,
                       def->center_of_mass.x, def->center_of_mass.y, def->center_of_mass.z},
                      {def->motion, def->has_center_of_mass, def->has_inertia, def->lock, def->layer, def->mask,
                       def->sensor, def->report_contacts}};
    memcpy(&key.numbers[17], def->inertia, sizeof def->inertia);
    return key;
}

static tum_body_def shared_part(const tum_body_def *def) {
    tum_body_def shared = *def;
    shared.name = shared.owner = NULL;
    shared.data = NULL;
    shared.data_size = 0;
    shared.position = (dv3){0, 0, 0};
    shared.rotation = QUAT_IDENTITY;
    shared.velocity = shared.angular_velocity = v3_splat(0);
    if (!def->has_center_of_mass) shared.center_of_mass = v3_splat(0);
    if (!def->has_inertia) memset(shared.inertia, 0, sizeof shared.inertia);
    return shared;
}

const tum_traits *tum_traits_acquire(tum_traits_store *store, const tum_body_def *def) {
    tum_body_def shared = shared_part(def);
    traits_key key = key_of(&shared);
    uint64_t hash = XXH3_64bits(&key, sizeof key);
    FOR_EACH_MATCH(index, &store->by_hash, hash) {
        tum_traits *known = store->all.items[index];
        traits_key other = key_of(&known->def);
        if (memcmp((const char *)&key, (const char *)&other, sizeof key) != 0) continue;
        known->uses++;
        return known;
    }
    tum_traits *traits = tum_alloc(1, sizeof *traits);
    *traits = (tum_traits){.def = shared, .hash = hash, .uses = 1};
    derive(traits);
    traits->index = store->vacant.count ? store->vacant.items[--store->vacant.count] : store->all.count;
    if (traits->index == store->all.count) array_push(&store->all, NULL);
    store->all.items[traits->index] = traits;
    tum_table_add(&store->by_hash, hash, traits->index);
    return traits;
}

void tum_traits_release(tum_traits_store *store, const tum_traits *traits) {
    tum_traits *owned = store->all.items[traits->index];
    if (--owned->uses) return;
    tum_table_remove(&store->by_hash, owned->hash, owned->index);
    array_push(&store->vacant, owned->index);
    store->all.items[owned->index] = NULL;
    free(owned);
}

void tum_traits_store_free(tum_traits_store *store) {
    for (uint32_t i = 0; i < store->all.count; i++) free(store->all.items[i]);
    array_free(&store->all);
    array_free(&store->vacant);
    tum_table_free(&store->by_hash);
}

m3 tum_world_inverse_inertia(const tum_traits *traits, quat rotation) {
    if (!traits->dynamic) return (m3){0};
    m3 axes = m3_from_quat(rotation);
    v3 columns[3] = {axes.x, axes.y, axes.z};
    double m[3][3] = {{0}};
    for (int k = 0; k < 3; k++)
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++)
                m[i][j] += (double)v3_at(columns[k], i) * v3_at(columns[k], j) / v3_at(traits->moments, k);
    // A lock supplies whatever torque keeps its axis still, which leaves the Schur complement.
    for (int k = 0; k < 3; k++) {
        if (!(traits->lock & TUM_LOCK_RX << k)) continue;
        double row[3] = {m[k][0], m[k][1], m[k][2]};
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++) m[i][j] = i == k || j == k ? 0 : m[i][j] - row[i] * row[j] / row[k];
    }
    return (m3){v3_from((dv3){m[0][0], m[1][0], m[2][0]}), v3_from((dv3){m[0][1], m[1][1], m[2][1]}),
                v3_from((dv3){m[0][2], m[1][2], m[2][2]})};
}
