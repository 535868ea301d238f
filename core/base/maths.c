#include "core/base/maths.h"

static const double PI = 3.14159265358979323846;

void tum_sincos(double angle, double *sine, double *cosine) {
    double quarters = floor(angle * (2 / PI) + 0.5);
    double x = angle - quarters * (PI / 2), x2 = x * x;
    // Taylor series, nested; |x| <= pi/4.
    static const double SINE[] = {1.0 / 210, 1.0 / 156, 1.0 / 110, 1.0 / 72, 1.0 / 42, 1.0 / 20, 1.0 / 6};
    static const double COSINE[] = {1.0 / 182, 1.0 / 132, 1.0 / 90, 1.0 / 56, 1.0 / 30, 1.0 / 12, 1.0 / 2};
    double s = 1, c = 1;
    for (int i = 0; i < 7; i++) {
        s = 1 - x2 * SINE[i] * s;
        c = 1 - x2 * COSINE[i] * c;
    }
    s *= x;
    int64_t quadrant = fabs(quarters) < 0x1p62 ? (int64_t)quarters & 3 : 0;
    *sine = quadrant == 0 ? s : quadrant == 1 ? c : quadrant == 2 ? -s : -c;
    *cosine = quadrant == 0 ? c : quadrant == 1 ? -s : quadrant == 2 ? -c : s;
}

double tum_atan2(double y, double x) {
    if (x == 0 && y == 0) return 0;
    bool steep = fabs(y) > fabs(x);
    double t = steep ? fabs(x / y) : fabs(y / x);
    // Halving the angle twice leaves t below 0.2, where the series converges quickly.
    for (int i = 0; i < 2; i++) t /= 1 + sqrt(1 + t * t);
    double sum = 0;
    for (int k = 21; k > 0; k -= 2) sum = 1.0 / k - t * t * sum;
    double angle = 4 * t * sum;
    if (steep) angle = PI / 2 - angle;
    if (x < 0) angle = PI - angle;
    return y < 0 ? -angle : angle;
}

quat tum_quat_from_turn(v3 turn) {
    float angle2 = v3_length2(turn), scale, w;
    if (angle2 < 0.25f) {
        float x2 = angle2 * 0.25f;
        scale = 0.5f - x2 * (1.0f / 12 - x2 * (1.0f / 240 - x2 * (1.0f / 10080)));
        w = 1 - x2 * (0.5f - x2 * (1.0f / 24 - x2 * (1.0f / 720)));
    } else {
        double angle = dv3_length(dv3_from(turn)), sine, cosine;
        tum_sincos(angle / 2, &sine, &cosine);
        scale = (float)(sine / angle);
        w = (float)cosine;
    }
    return (quat){turn.x * scale, turn.y * scale, turn.z * scale, w};
}

v3 tum_quat_to_turn(quat q) {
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
