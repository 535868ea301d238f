#include "core/world/attachments.h"

#include "core/world/internal.h"

const tum_vehicle_def *tum_body_vehicle(const tum_world *world, tum_id id) {
    const tum_vehicle *vehicle = tum_find_vehicle(&world->vehicles, id);
    return vehicle ? tum_body_at(&world->bodies, vehicle->body)->props->def.vehicle : NULL;
}

tum_id tum_world_vehicle_at(const tum_world *world, uint32_t place) {
    return place < world->vehicles.all.count ? world->vehicles.all.items[place]->id : 0;
}

uint32_t tum_body_outline_joints(const tum_world *world, tum_id id, tum_joint_outlines *outlines) {
    uint32_t index = world->joints.count ? tum_body_index(&world->bodies, id) : TUM_NONE;
    if (index == TUM_NONE) return 0;
    uint32_t count = 0;
    FOR_EACH_JOINT(key, &world->joints, tum_body_at(&world->bodies, index)) {
        if (tum_edge_side(key) != 0) continue;
        count++;
        if (!outlines) continue;
        const tum_joint *joint = EDGE_ITEM(world->joints.all.items, key);
        array_push(outlines, (tum_joint_outline){.id = joint->id,
                                                 .b = tum_body_id(world, joint->body[1]),
                                                 .type = joint->type,
                                                 .anchor = {joint->anchor[0], joint->anchor[1]},
                                                 .axis = quat_rotate(joint->frame[0], (v3){1, 0, 0})});
    }
    return count;
}
