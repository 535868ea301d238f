// What follows from where a vehicle's wheels are: the weight on each, and how far each steers.
#include "core/controllers/vehicle.h"

// Of an even share. A wheel that statics would leave idle still needs a spring, for when the chassis leans on it.
static const double LEAST_SHARE = 0.02;

// Over the wheels that bear weight, seen from above.
typedef struct {
    double count, x, z; // the last two are means
    double xx, xz, zz;  // sums of products, about those
} spread;

static spread spread_of(const tum_vehicle_def *def, const bool *is_idle) {
    spread s = {0};
    for (uint32_t i = 0; i < def->wheel_count; i++) {
        if (is_idle[i]) continue;
        s.count++;
        s.x += def->wheels[i].position.x;
        s.z += def->wheels[i].position.z;
    }
    s.x /= s.count;
    s.z /= s.count;
    for (uint32_t i = 0; i < def->wheel_count; i++) {
        if (is_idle[i]) continue;
        double x = def->wheels[i].position.x - s.x;
        double z = def->wheels[i].position.z - s.z;
        s.xx += x * x;
        s.xz += x * z;
        s.zz += z * z;
    }
    return s;
}

// The most even shares that sum to 1 and balance about the centre of mass are linear in position:
//     share = 1 / count + (position - mean) . S^-1 (centre - mean),   with S the matrix of `xx`, `xz` and `zz`.
// A little is added to its diagonal, for wheels that are all in a line. Returns the wheel with the least.
static uint32_t balance(const tum_vehicle_def *def, v3 center, const bool *is_idle, double *shares) {
    spread s = spread_of(def, is_idle);
    double little = 1e-7 * (s.xx + s.zz) + 1e-12;
    double xx = s.xx + little;
    double zz = s.zz + little;
    double determinant = xx * zz - s.xz * s.xz;
    double per_x = (zz * (center.x - s.x) - s.xz * (center.z - s.z)) / determinant;
    double per_z = (xx * (center.z - s.z) - s.xz * (center.x - s.x)) / determinant;
    uint32_t least = TUM_NONE;
    for (uint32_t i = 0; i < def->wheel_count; i++) {
        v3 at = def->wheels[i].position;
        shares[i] = is_idle[i] ? 0 : 1 / s.count + (at.x - s.x) * per_x + (at.z - s.z) * per_z;
        if (!is_idle[i] && (least == TUM_NONE || shares[i] < shares[least])) least = i;
    }
    return least;
}

// A wheel can't pull, so each that would have to is left out in turn.
static void share_weight(tum_vehicle *vehicle, const tum_body_properties *props) {
    const tum_vehicle_def *def = props->def.vehicle;
    bool is_idle[TUM_MAX_WHEELS] = {false};
    double shares[TUM_MAX_WHEELS] = {0};
    for (uint32_t left = def->wheel_count; left > 0; left--) {
        uint32_t least = balance(def, props->center, is_idle, shares);
        if (shares[least] >= 0) break;
        is_idle[least] = true;
    }
    double total = 0;
    for (uint32_t i = 0; i < def->wheel_count; i++) {
        shares[i] = fmax(shares[i], LEAST_SHARE / def->wheel_count);
        total += shares[i];
    }
    for (uint32_t i = 0; i < def->wheel_count; i++) vehicle->wheels[i].share = (float)(shares[i] / total);
}

static double tangent_of(double angle) {
    double sine;
    double cosine;
    tum_sincos(angle, &sine, &cosine);
    return sine / cosine;
}

// At full lock, the tangent of an axle's angle is the turn's curvature times the axle's distance ahead of the turn's
// axis. A line fitted to the tangents gives the curvature, and so each distance, whichever axles steer.
static void lay_out_steering(tum_vehicle *vehicle, const tum_vehicle_def *def) {
    spread s = spread_of(def, (const bool[TUM_MAX_WHEELS]){false});
    double curvature = 0;
    for (uint32_t i = 0; i < def->wheel_count; i++)
        curvature -= tangent_of(def->wheels[i].steer) * (def->wheels[i].position.z - s.z) / (s.zz + 1e-12);
    for (uint32_t i = 0; i < def->wheel_count; i++) {
        const tum_wheel_def *wheel = &def->wheels[i];
        bool steers = fabsf(wheel->steer) > 1e-6f;
        vehicle->wheels[i].inboard =
            steers ? (float)((s.x - wheel->position.x) * curvature / tangent_of(wheel->steer)) : 0;
    }
}

void tum_lay_out_wheels(tum_vehicle *vehicle, const tum_body_properties *props) {
    assert(vehicle->wheel_count == props->def.vehicle->wheel_count);
    share_weight(vehicle, props);
    lay_out_steering(vehicle, props->def.vehicle);
}

// Ackermann's geometry: every axle points at the turn's centre, so cot(angle) = cot(the middle's angle) - inboard.
v3 tum_steered_axle(const tum_wheel *wheel, const tum_wheel_def *def, float steering) {
    const v3 straight = {1, 0, 0};
    if (def->steer == 0 || steering == 0) return straight;
    double sine;
    double cosine;
    tum_sincos(def->steer * steering, &sine, &cosine);
    return v3_normalize_or((v3){f_max((float)(cosine - wheel->inboard * sine), 0), 0, (float)-sine}, straight);
}
