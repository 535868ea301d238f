#include "core/contacts/surfaces.h"

#include "core/bodies/motion.h"
#include "core/bodies/surface.h"

// `arm` is from its centre of mass.
static tum_surface_point surface_of(const tum_body *body, v3 arm, v3 outwards) {
    tum_collider collider = tum_collider_at(body->props, body->center, body->rotation, body->center);
    return tum_surface_at(body->props, collider.pose, arm, outwards);
}

// As tum_mix_materials does for whole bodies.
static tum_mixture mixture_at(const tum_body *a, const tum_body *b, const tum_manifold *manifold, uint32_t point) {
    v3 arm = manifold->points[point].arm;
    tum_surface_point of_a = surface_of(a, arm, v3_neg(manifold->normal));
    tum_surface_point of_b = surface_of(b, v3_add(arm, manifold->offset), manifold->normal);
    return (tum_mixture){.friction = tum_mix_friction(of_a.friction, of_b.friction),
                         .restitution = f_max(of_a.restitution, of_b.restitution)};
}

static bool are_alike(tum_mixture a, tum_mixture b) {
    return a.friction == b.friction && a.restitution == b.restitution;
}

void tum_split_by_material(const tum_body *a, const tum_body *b, tum_contacts *found,
                           tum_mixture mixtures[TUM_MAX_MANIFOLDS]) {
    for (uint32_t i = 0, count = found->count; i < count; i++) {
        const tum_manifold whole = found->manifolds[i];
        uint32_t first_new = found->count;
        mixtures[i] = mixture_at(a, b, &whole, 0);
        found->manifolds[i].count = 1;
        for (uint32_t point = 1; point < whole.count; point++) {
            tum_mixture mixture = mixture_at(a, b, &whole, point);
            uint32_t to = first_new;
            while (to < found->count && !are_alike(mixtures[to], mixture)) to++;
            if (are_alike(mixtures[i], mixture) || to == TUM_MAX_MANIFOLDS) to = i;
            if (to == found->count) {
                found->manifolds[found->count++] = (tum_manifold){.normal = whole.normal, .offset = whole.offset};
                mixtures[to] = mixture;
            }
            found->manifolds[to].points[found->manifolds[to].count++] = whole.points[point];
        }
    }
}

const tum_material *tum_contact_material(const tum_body *a, const tum_body *b, v3 normal, v3 arm_a, v3 arm_b) {
    const tum_material *material = surface_of(b, arm_b, normal).material;
    return material ? material : surface_of(a, arm_a, v3_neg(normal)).material;
}

v3 tum_contact_surface_velocity(const tum_body *a, const tum_body *b, const tum_contact *contact) {
    return v3_sub(tum_surface_velocity(a->props, tum_frame_rotation(a->props, a->rotation), contact->normal),
                  tum_surface_velocity(b->props, tum_frame_rotation(b->props, b->rotation), contact->normal));
}
