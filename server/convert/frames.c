#include "server/convert/frames.h"

#include "server/convert/json_values.h"

// Exporters round their matrices to floats or to six decimals. That leaves axes this far from square, in radians.
#define SHEAR_TOLERANCE 1e-5

static dv3 unit(dv3 vector) { return dv3_scale(vector, 1 / dv3_length(vector)); }

// Gram-Schmidt, from the first two axes in turn that span a plane. A map that leaves no plane gets no rotation.
static void orthonormalize(const dv3 axes[3], dv3 basis[3]) {
    basis[0] = (dv3){1, 0, 0};
    basis[1] = (dv3){0, 1, 0};
    basis[2] = (dv3){0, 0, 1};
    for (int first = 0; first < 3; first++) {
        int second = (first + 1) % 3;
        int third = (first + 2) % 3;
        dv3 normal = dv3_cross(axes[first], axes[second]);
        if (!(dv3_length(normal) > 1e-9 * dv3_length(axes[first]) * dv3_length(axes[second]))) continue;
        basis[first] = unit(axes[first]);
        basis[third] = unit(normal);
        basis[second] = dv3_cross(basis[third], basis[first]);
        return;
    }
}

// A mirror can be put on any axis, with a half turn to match. The one that leaves the least rotation is most likely
// the designer's.
static void choose_mirrored_axis(dv3 basis[3]) {
    basis[2] = dv3_scale(basis[2], -1);
    double diagonal[3] = {basis[0].x, basis[1].y, basis[2].z};
    int mirrored = 0;
    for (int i = 1; i < 3; i++)
        if (diagonal[i] < diagonal[mirrored] - 1e-9) mirrored = i;
    basis[mirrored] = dv3_scale(basis[mirrored], -1);
}

tum_factored_map tum_factor_map(const tum_affine *map) {
    dv3 basis[3];
    orthonormalize((dv3[]){map->x, map->y, map->z}, basis);
    if (dv3_dot(basis[2], map->z) < 0) choose_mirrored_axis(basis);

    tum_factored_map result = {.rigid = {basis[0], basis[1], basis[2], map->origin}};
    tum_affine inverse = tum_rigid_inverse(&result.rigid);
    tum_affine rest = tum_affine_compose(&inverse, map);
    rest.origin = (dv3){0};
    result.rest = rest;
    result.scale = (dv3){rest.x.x, rest.y.y, rest.z.z};
    result.is_sheared = hypot(rest.x.y, rest.x.z) > SHEAR_TOLERANCE * fabs(rest.x.x) ||
                        hypot(rest.y.x, rest.y.z) > SHEAR_TOLERANCE * fabs(rest.y.y) ||
                        hypot(rest.z.x, rest.z.y) > SHEAR_TOLERANCE * fabs(rest.z.z);
    return result;
}

tum_affine tum_rigid_inverse(const tum_affine *rigid) {
    tum_affine inverse = {.x = {rigid->x.x, rigid->y.x, rigid->z.x},
                          .y = {rigid->x.y, rigid->y.y, rigid->z.y},
                          .z = {rigid->x.z, rigid->y.z, rigid->z.z}};
    inverse.origin = dv3_scale(tum_affine_vector(&inverse, rigid->origin), -1);
    return inverse;
}

// Row i of this table is 4 q[i] q. The row with the largest diagonal entry loses the fewest digits (Shepperd, 1978).
static void quaternion_of(const tum_affine *m, double q[4]) {
    double products[4][4] = {
        {1 + m->x.x - m->y.y - m->z.z, m->x.y + m->y.x, m->z.x + m->x.z, m->y.z - m->z.y},
        {m->x.y + m->y.x, 1 - m->x.x + m->y.y - m->z.z, m->y.z + m->z.y, m->z.x - m->x.z},
        {m->z.x + m->x.z, m->y.z + m->z.y, 1 - m->x.x - m->y.y + m->z.z, m->x.y - m->y.x},
        {m->y.z - m->z.y, m->z.x - m->x.z, m->x.y - m->y.x, 1 + m->x.x + m->y.y + m->z.z},
    };
    int best = 3;
    for (int i = 0; i < 3; i++)
        if (products[i][i] > products[best][best]) best = i;
    double factor = copysign(0.5, products[best][3]) / sqrt(products[best][best]);
    for (int i = 0; i < 4; i++) q[i] = factor * products[best][i];
}

void tum_set_pose(json_t *object, const tum_affine *rigid) {
    if (!(dv3_length(rigid->origin) < 1e-9)) json_object_set_new(object, "position", tum_json_point(rigid->origin));
    double q[4];
    quaternion_of(rigid, q);
    if (!(dv3_length((dv3){q[0], q[1], q[2]}) < 1e-9)) json_object_set_new(object, "rotation", tum_json_rotation(q));
}
