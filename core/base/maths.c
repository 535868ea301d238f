#include "core/base/maths.h"

static const double PI = 3.14159265358979323846;

// Reduces the angle to x + k pi/2 with |x| <= pi/4, and sums the Taylor series in nested form:
//     sin x = x (1 - x^2 / (2 * 3) (1 - x^2 / (4 * 5) (...)))
//     cos x =    1 - x^2 / (1 * 2) (1 - x^2 / (3 * 4) (...))
void tum_sincos(double angle, double *sine, double *cosine) {
    static const double SINE[] = {1.0 / 210, 1.0 / 156, 1.0 / 110, 1.0 / 72, 1.0 / 42, 1.0 / 20, 1.0 / 6};
    static const double COSINE[] = {1.0 / 182, 1.0 / 132, 1.0 / 90, 1.0 / 56, 1.0 / 30, 1.0 / 12, 1.0 / 2};
    double quarters = floor(angle * (2 / PI) + 0.5);
    double x = angle - quarters * (PI / 2);
    double x2 = x * x;

    double s = 1;
    double c = 1;
    for (int i = 0; i < 7; i++) {
        s = 1 - x2 * SINE[i] * s;
        c = 1 - x2 * COSINE[i] * c;
    }
    s *= x;

    const double sines[4] = {s, c, -s, -c}; // of x + k pi/2, by k
    int64_t quadrant = fabs(quarters) < 0x1p62 ? (int64_t)quarters & 3 : 0;
    *sine = sines[quadrant];
    *cosine = sines[(quadrant + 1) & 3];
}

// Reduces to atan t with t in [0, 1], and halves that angle twice by tan(a/2) = t / (1 + sqrt(1 + t^2)). Then t is
// below 0.2, where the series atan t = t - t^3/3 + t^5/5 - ... converges quickly.
double tum_atan2(double y, double x) {
    if (x == 0 && y == 0) return 0;
    bool steep = fabs(y) > fabs(x);
    double t = steep ? fabs(x / y) : fabs(y / x);
    for (int i = 0; i < 2; i++) t /= 1 + sqrt(1 + t * t);

    double sum = 0;
    for (int k = 21; k > 0; k -= 2) sum = 1.0 / k - t * t * sum;
    double angle = 4 * t * sum;

    if (steep) angle = PI / 2 - angle;
    if (x < 0) angle = PI - angle;
    return y < 0 ? -angle : angle;
}

quat tum_quat_from_large_turn(float x, float y, float z) {
    double angle = dv3_length((dv3){x, y, z});
    double sine, cosine;
    tum_sincos(angle / 2, &sine, &cosine);
    float scale = (float)(sine / angle);
    return (quat){x * scale, y * scale, z * scale, (float)cosine};
}

v3 tum_quat_to_rotation_vector(quat q) {
    double sine = dv3_length(dv3_from(quat_vector(q)));
    if (sine == 0) return (v3){0, 0, 0};
    double angle = 2 * tum_atan2(sine, fabsf(q.w));
    return v3_scale(quat_vector(q), (float)((q.w < 0 ? -angle : angle) / sine));
}

// Shepperd's method: build on the largest component, which is the best conditioned.
quat tum_quat_from_matrix(m3 m) {
    float trace = m.x.x + m.y.y + m.z.z;
    quat q;
    if (trace > 0)
        q = (quat){m.y.z - m.z.y, m.z.x - m.x.z, m.x.y - m.y.x, 1 + trace};
    else if (m.x.x >= m.y.y && m.x.x >= m.z.z)
        q = (quat){1 + 2 * m.x.x - trace, m.y.x + m.x.y, m.z.x + m.x.z, m.y.z - m.z.y};
    else if (m.y.y >= m.z.z)
        q = (quat){m.y.x + m.x.y, 1 + 2 * m.y.y - trace, m.z.y + m.y.z, m.z.x - m.x.z};
    else
        q = (quat){m.z.x + m.x.z, m.z.y + m.y.z, 1 + 2 * m.z.z - trace, m.x.y - m.y.x};
    return quat_normalize(q);
}
