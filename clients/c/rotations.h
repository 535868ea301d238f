// Quaternions, as [x, y, z, w].
#pragma once
#include <math.h>
#include <string.h>

// Rotates by `b`, then by `a`. `out` may be either.
static inline void tum_client_multiply(const float a[4], const float b[4], float out[4]) {
    const float product[4] = {
        a[3] * b[0] + a[0] * b[3] + a[1] * b[2] - a[2] * b[1], a[3] * b[1] + a[1] * b[3] + a[2] * b[0] - a[0] * b[2],
        a[3] * b[2] + a[2] * b[3] + a[0] * b[1] - a[1] * b[0], a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2]};
    memcpy(out, product, sizeof product);
}

// Turns `rotation` about `turn`, by `times` its length.
static inline void tum_client_turn(float rotation[4], const double turn[3], double times) {
    double length = sqrt(turn[0] * turn[0] + turn[1] * turn[1] + turn[2] * turn[2]);
    if (length == 0) return;
    double scale = sin(length * times / 2) / length;
    const float by[4] = {(float)(turn[0] * scale), (float)(turn[1] * scale), (float)(turn[2] * scale),
                         (float)cos(length * times / 2)};
    tum_client_multiply(by, rotation, rotation);
}
