#include "core/shapes/moments.h"

#include <string.h>

static void add_outer(double sum[9], dv3 p, double weight) {
    double v[3] = {p.x, p.y, p.z};
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++) sum[3 * row + column] += v[row] * v[column] * weight;
}

void tum_moments_add_point(tum_moments *moments, dv3 at, double volume) {
    moments->volume += volume;
    moments->first = dv3_add_scaled(moments->first, at, volume);
    add_outer(moments->second, at, volume);
}

// Over a tetrahedron, p p^T integrates to V/20 (sum of v v^T + s s^T), where s is the sum of the corners v.
void tum_moments_add_triangle(tum_moments *moments, dv3 a, dv3 b, dv3 c) {
    double volume = dv3_dot(a, triangle_normal(a, b, c)) / 6;
    dv3 sum = dv3_add(dv3_add(a, b), c);
    moments->volume += volume;
    moments->first = dv3_add_scaled(moments->first, sum, volume / 4);
    dv3 terms[4] = {a, b, c, sum};
    for (int k = 0; k < 4; k++) add_outer(moments->second, terms[k], volume / 20);
}

void tum_moments_add_rod(tum_moments *moments, dv3 from, dv3 to, double area) {
    double volume = area * dv3_distance(from, to);
    tum_moments_add_point(moments, dv3_lerp(from, to, 0.5), volume);
    add_outer(moments->second, dv3_sub(to, from), volume / 12);
}

void tum_moments_add_solid(tum_moments *moments, const tum_mass *mass, dv3 position, quat rotation) {
    tum_moments_add_point(moments, dv3_add(position, dv3_rotate(rotation, mass->center)), mass->volume);
    dv3 axes[3] = {dv3_rotate(rotation, (dv3){1, 0, 0}), dv3_rotate(rotation, (dv3){0, 1, 0}),
                   dv3_rotate(rotation, (dv3){0, 0, 1})};
    // From the inertia tensor J, S = trace(J) I / 2 - J. It is added as R S R^T.
    double half_trace = (mass->inertia[0] + mass->inertia[4] + mass->inertia[8]) / 2;
    for (int i = 0; i < 9; i++) {
        double spread = (i % 4 == 0 ? half_trace : 0) - mass->inertia[i];
        for (int k = 0; k < 9; k++)
            moments->second[k] += spread * dv3_at(axes[i / 3], k / 3) * dv3_at(axes[i % 3], k % 3);
    }
}

void tum_moments_add(tum_moments *moments, const tum_moments *more, double times) {
    moments->volume += more->volume * times;
    moments->first = dv3_add_scaled(moments->first, more->first, times);
    for (int k = 0; k < 9; k++) moments->second[k] += more->second[k] * times;
}

tum_mass tum_moments_to_mass(const tum_moments *moments, dv3 origin) {
    // With S the integral of p p^T about the centre of mass, the inertia tensor is trace(S) I - S.
    dv3 center = dv3_scale(moments->first, 1 / moments->volume);
    double spread[9];
    memcpy(spread, moments->second, sizeof spread);
    add_outer(spread, center, -moments->volume);
    double trace = spread[0] + spread[4] + spread[8];
    if (dv3_dot(center, center) * moments->volume < 1e-28 * trace) center = (dv3){0, 0, 0};
    tum_mass mass = {.volume = moments->volume, .center = dv3_add(origin, center)};
    for (size_t i = 0; i < 3; i++) {
        size_t j = (i + 1) % 3;
        size_t k = (i + 2) % 3;
        mass.inertia[4 * i] = d_max(spread[4 * j] + spread[4 * k], 1e-18 * trace);
        // A product of inertia this small is rounding error, and would turn a symmetric shape's axes at random.
        double product = spread[3 * i + j];
        mass.inertia[3 * i + j] = mass.inertia[3 * j + i] = fabs(product) > 1e-13 * trace ? -product : 0;
    }
    tum_principal_axes(mass.inertia, &mass.moments, &mass.axes);
    return mass;
}

// The map A takes S to |det A| A S A^T.
tum_mass tum_mass_mapped(const tum_mass *mass, dm3 map) {
    dv3 center = dm3_apply(map, mass->center);
    if (!(mass->volume > 0)) return (tum_mass){.center = center, .axes = QUAT_IDENTITY};
    double growth = fabs(dm3_determinant(map));
    const dv3 axes[3] = {map.x, map.y, map.z};
    double half_trace = (mass->inertia[0] + mass->inertia[4] + mass->inertia[8]) / 2;
    tum_moments moments = {.volume = mass->volume * growth};
    for (int i = 0; i < 9; i++) {
        double spread = growth * ((i % 4 == 0 ? half_trace : 0) - mass->inertia[i]);
        for (int k = 0; k < 9; k++)
            moments.second[k] += spread * dv3_at(axes[i / 3], k / 3) * dv3_at(axes[i % 3], k % 3);
    }
    return tum_moments_to_mass(&moments, center);
}

// A Jacobi rotation: turns axes p and q, by at most 45 degrees, so that tensor[p][q] becomes zero.
static void jacobi_rotate(double tensor[3][3], dv3 axes[3], int p, int q) {
    double product = tensor[p][q];
    if (fabs(product) <= 1e-17 * (fabs(tensor[p][p]) + fabs(tensor[q][q]))) return;
    double cotangent = (tensor[q][q] - tensor[p][p]) / (2 * product); // of twice the angle
    double tangent = (cotangent < 0 ? -1 : 1) / (fabs(cotangent) + sqrt(cotangent * cotangent + 1));
    double cosine = 1 / sqrt(tangent * tangent + 1);
    double sine = tangent * cosine;
    int r = 3 - p - q;
    double rp = tensor[r][p];
    double rq = tensor[r][q];
    tensor[p][p] -= tangent * product;
    tensor[q][q] += tangent * product;
    tensor[p][q] = tensor[q][p] = 0;
    tensor[r][p] = tensor[p][r] = cosine * rp - sine * rq;
    tensor[r][q] = tensor[q][r] = sine * rp + cosine * rq;
    dv3 old = axes[p];
    axes[p] = dv3_add_scaled(dv3_scale(old, cosine), axes[q], -sine);
    axes[q] = dv3_add_scaled(dv3_scale(old, sine), axes[q], cosine);
}

void tum_principal_axes(const double tensor[9], dv3 *moments, quat *axes) {
    double turned[3][3];
    memcpy(turned, tensor, sizeof turned);
    dv3 frame[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    for (int sweep = 0; sweep < 12; sweep++)
        for (int p = 0; p < 3; p++) jacobi_rotate(turned, frame, p, (p + 1) % 3);
    *moments = (dv3){turned[0][0], turned[1][1], turned[2][2]};
    *axes = tum_quat_from_matrix((m3){v3_from(frame[0]), v3_from(frame[1]), v3_from(frame[2])});
}
