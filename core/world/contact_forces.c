// What a body's contacts did to it in the last tick.
#include "core/shapes/doubles.h"
#include "core/world/internal.h"

// The normal impulse is the whole tick's, impacts included. Friction is kept only as of the last substep, which is also
// its mean if it holds steadily. If it slides, it has gone with the load.
static dv3 force_on_first_body(const tum_contact *contact, float dt) {
    if (!(contact->impulse > 0)) return (dv3){0, 0, 0};
    double load = (double)contact->impulse / dt;
    double last_load = 0;
    for (uint32_t i = 0; i < (uint32_t)contact->point_count; i++) last_load += contact->force[i];
    dv3 friction = dv3_from(contact->friction_force);
    bool slides = last_load > 0 && dv3_length(friction) > 0.9 * contact->friction * last_load;
    return dv3_add_scaled(dv3_scale(dv3_from(contact->normal), load), friction, slides ? load / last_load : 1);
}

bool tum_body_contact_force(const tum_world *world, tum_id id, v3 *force) {
    uint32_t index = tum_body_index(&world->bodies, id);
    if (index == TUM_NONE) return false;
    dv3 sum = {0, 0, 0};
    FOR_EACH_PAIR(key, &world->pairs, tum_body_at(&world->bodies, index)) {
        for (const tum_contact *each = EDGE_ITEM(world->pairs.all.items, key)->contacts; each; each = each->next)
            sum = dv3_add_scaled(sum, force_on_first_body(each, world->tick.dt), tum_edge_side(key) ? -1 : 1);
    }
    *force = v3_from(dv3_clamp_length(sum, TUM_MAX_LOAD));
    return true;
}
