#include "core/collision/spheres.h"

#include "core/collision/reduction.h"

// With d from b to a, and v the relative travel, the centres are nearest at t0 = -d . v / |v|^2. They touch at
//     t = t0 - sqrt(((r_a + r_b)^2 - |d + t0 v|^2) / |v|^2),
// and for a near miss, the contact is made at t0.
void tum_collide_spheres(const tum_collider *a, const tum_collider *b, float margin, tum_contacts *out) {
    vec apart = vec_from(a->center) - vec_from(b->center);
    vec travel = vec_from(a->travel) - vec_from(b->travel);
    float radii = a->shape->radius + b->shape->radius;
    float length = vec_length(apart);
    float distance = length - radii;
    vec normal = length > 1e-6f * radii ? apart * (1 / length) : (vec){0, 1, 0};
    float rate = vec_dot(normal, travel);
    out->clearance = f_max(distance, 0);
    if (f_min(distance, distance + rate) > margin) return;

    // The plane at the start is wrong by (sideways travel)^2 / (2 radii), which may be too little to matter.
    float slop = tum_slop_for(margin);
    float travel2 = vec_length2(travel);
    float start = distance;
    bool crosses_plane = distance > slop && distance + rate < TUM_MISS_CLEARANCE * slop;
    if (crosses_plane && (distance > margin || travel2 - rate * rate > 0.5f * slop * radii)) {
        float nearest_time = -rate * length / travel2;
        float nearest2 = vec_length2(apart + travel * nearest_time);
        float time = f_clamp(nearest_time - sqrtf(f_max(radii * radii - nearest2, 0) / travel2), 0, 1);
        apart = apart + travel * time;
        normal = vec_normalize_or(apart, normal);
        distance = vec_dot(apart, normal) - radii;
        if (distance > margin) return;

        start = distance - time * vec_dot(normal, travel);
        out->swept = true;
    }

    tum_patch_point point = tum_make_patch_point(normal * (-a->shape->radius - 0.5f * distance), start);
    tum_add_manifold(normal, apart, &point, 1, out);
}
