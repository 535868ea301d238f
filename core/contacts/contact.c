#include "core/contacts/contact.h"

void tum_mix_materials(tum_contact *contact, const tum_body_properties *a, const tum_body_properties *b) {
    contact->friction = tum_mix_friction(a->friction, b->friction);
    contact->restitution = f_max(a->restitution, b->restitution);
    contact->size = b->dynamic ? f_min(tum_tolerance_size(a), tum_tolerance_size(b)) : tum_tolerance_size(a);
    contact->radius = a->radius;
    contact->is_on_kinematic = !b->dynamic && b->def.motion == TUM_KINEMATIC;
    contact->rolling_arm = f_max(a->rolling_resistance, b->rolling_resistance) * a->thickness / 2;
}

// The least change that adds the missing moment m, and no force, is r_i . S^-1 m, where r_i is a point's place from
// their middle and S the sum of r_i r_i^T, in the plane.
void tum_keep_center_of_pressure(const tum_contact *old, const tum_manifold *manifold,
                                 float forces[TUM_MANIFOLD_POINTS]) {
    if (old->point_count < 3 || manifold->count < 3) return;
    v3 moment = v3_splat(0);
    v3 middle = v3_splat(0);
    for (uint32_t i = 0; i < (uint32_t)old->point_count; i++)
        moment = v3_add_scaled(moment, old->points[i].arm, old->force[i]);
    for (uint32_t i = 0; i < manifold->count; i++) {
        moment = v3_add_scaled(moment, manifold->points[i].arm, -forces[i]);
        middle = v3_add_scaled(middle, manifold->points[i].arm, 1 / (float)manifold->count);
    }

    v3 u = v3_perpendicular(manifold->normal);
    v3 v = v3_cross(manifold->normal, u);
    float along_u[TUM_MANIFOLD_POINTS], along_v[TUM_MANIFOLD_POINTS];
    double uu = 0;
    double uv = 0;
    double vv = 0;
    for (uint32_t i = 0; i < manifold->count; i++) {
        along_u[i] = v3_dot(v3_sub(manifold->points[i].arm, middle), u);
        along_v[i] = v3_dot(v3_sub(manifold->points[i].arm, middle), v);
        uu += along_u[i] * along_u[i];
        uv += along_u[i] * along_v[i];
        vv += along_v[i] * along_v[i];
    }
    double determinant = uu * vv - uv * uv;
    if (!(determinant > 0.01 * (uu + vv) * (uu + vv))) return; // they are about in a line
    float per_u = (float)((vv * v3_dot(moment, u) - uv * v3_dot(moment, v)) / determinant);
    float per_v = (float)((uu * v3_dot(moment, v) - uv * v3_dot(moment, u)) / determinant);

    // As far as no force becomes a pull.
    float share = 1;
    for (uint32_t i = 0; i < manifold->count; i++) {
        float change = along_u[i] * per_u + along_v[i] * per_v;
        if (forces[i] + change < 0) share = f_min(share, forces[i] / -change);
    }
    for (uint32_t i = 0; i < manifold->count; i++)
        forces[i] = f_max(forces[i] + share * (along_u[i] * per_u + along_v[i] * per_v), 0);
}

void tum_reset_contact(tum_contact *contact) {
    contact->offset = v3_splat(0);
    contact->friction_force = v3_splat(0);
    contact->twist_torque = 0;
    contact->slip = v3_splat(0);
    contact->cache_error = (float)TUM_MAX_SIZE;
    memset(contact->force, 0, sizeof contact->force);
    for (uint32_t i = 0; i < (uint32_t)contact->point_count; i++) contact->points[i].separation = 0;
    if (contact->is_compact) return;
    contact->rolling_torque = v3_splat(0);
    contact->twist_slip = 0;
}
