// The stages of collide.c in closed form, for two spheres.
#pragma once
#include "core/collision/narrow.h"

static inline bool tum_is_centred_sphere(const tum_collider *c) {
    return c->shape->type == TUM_SPHERE && v3_length2(v3_sub(c->center, c->pose.position)) < 1e-10f;
}

// As tum_collide, once that has emptied `out`.
void tum_collide_spheres(const tum_collider *a, const tum_collider *b, float margin, tum_contacts *out);
