#include "core/contacts/contact.h"

void tum_mix_materials(tum_contact *contact, const tum_body_properties *a, const tum_body_properties *b) {
    float thinnest = b->dynamic ? f_min(a->thickness, b->thickness) : a->thickness;
    contact->friction = a->friction == b->friction ? a->friction : sqrtf(a->friction * b->friction);
    contact->restitution = f_max(a->restitution, b->restitution);
    contact->size = tum_tolerance_size(thinnest);
    contact->radius = a->radius;
    contact->rolling_arm = f_max(a->rolling_resistance, b->rolling_resistance) * a->thickness / 2;
}

void tum_reset_contact(tum_contact *contact) {
    contact->offset = v3_splat(0);
    contact->friction_force = v3_splat(0);
    contact->twist_torque = 0;
    contact->slip = v3_splat(0);
    contact->cache_error = (float)TUM_MAX_SIZE;
    memset(contact->force, 0, sizeof contact->force);
    for (uint32_t i = 0; i < (uint32_t)contact->point_count; i++) contact->points[i].separation = 0;
    if (!contact->is_compact) contact->rolling_torque = v3_splat(0);
}
