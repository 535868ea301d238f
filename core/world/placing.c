#include "core/world/placing.h"

#include "core/bodies/motion.h"
#include "core/world/internal.h"

// ---- What commands have done

void tum_placements_free(tum_placements *placements) {
    array_free(&placements->list);
    tum_table_free(&placements->by_body);
    *placements = (tum_placements){0};
}

tum_placement *tum_find_placement(const tum_placements *placements, tum_id body) {
    uint32_t at = tum_table_find(&placements->by_body, body);
    return at == TUM_NONE ? NULL : &placements->list.items[at];
}

void tum_add_placement(tum_placements *placements, tum_placement placement) {
    tum_table_add(&placements->by_body, placement.body, placements->list.count);
    array_push(&placements->list, placement);
}

void tum_forget_placement(tum_placements *placements, tum_id body) {
    uint32_t at = tum_table_find(&placements->by_body, body);
    if (at == TUM_NONE) return;
    tum_table_remove(&placements->by_body, body, at);
    uint32_t last = --placements->list.count;
    if (at == last) return;
    placements->list.items[at] = placements->list.items[last];
    tum_table_remove(&placements->by_body, placements->list.items[at].body, last);
    tum_table_add(&placements->by_body, placements->list.items[at].body, at);
}

static tum_placement *placement_of(tum_world *world, uint32_t index) {
    tum_body_state now = tum_state_of(&world->bodies, index);
    if (!tum_find_placement(&world->placements, now.id)) {
        tum_placement placement = {
            .body = now.id, .position = now.position, .rotation = now.rotation, .velocity = now.velocity};
        tum_add_placement(&world->placements, placement);
    }
    return tum_find_placement(&world->placements, now.id);
}

void tum_note_placement(tum_world *world, uint32_t index, bool moves, bool sets_velocity) {
    if (tum_body_at(&world->bodies, index)->first_joint == TUM_NONE || !(moves || sets_velocity)) return;
    tum_placement *placement = placement_of(world, index);
    if (moves && !placement->moved) placement->last_joint = world->last_joint;
    placement->moved |= moves;
    placement->has_velocity |= sets_velocity;
}

void tum_note_new_joint(tum_world *world, uint32_t index) { (void)world; (void)index; }

void tum_place_assemblies(tum_world *world) {
    if (!world->placements.list.count) return;
    tum_placements_free(&world->placements);
}
