#include "core/solver/mechanism_groups.h"

#include "core/bodies/motion.h"

// The slot of the moving kinematic body on one side of a joint, or TUM_NONE.
static uint32_t kinematic_slot(const tum_plan *plan, const tum_joint *joint, int side) {
    if (joint->body[side] == TUM_NONE) return TUM_NONE;
    const tum_body *body = tum_body_at(plan->bodies, joint->body[side]);
    return !tum_is_awake_dynamic(body) && tum_is_moving(plan->bodies, body) ? body->slot : TUM_NONE;
}

// Likewise. A mechanism's joints' ends are numbered 2 joint + side.
static uint32_t kinematic_anchor(const tum_plan *plan, const tum_mechanism *mechanism, uint32_t end) {
    if (mechanism->topology->joints.items[end / 2].body[end % 2] != TUM_NONE) return TUM_NONE;
    return kinematic_slot(plan, tum_joint_of_mechanism(plan, mechanism, end / 2), (int)(end % 2));
}

bool tum_has_kinematic_anchors(const tum_plan *plan, const tum_mechanism *mechanism) {
    for (uint32_t end = 0; end < 2 * mechanism->topology->joints.count; end++)
        if (kinematic_anchor(plan, mechanism, end) != TUM_NONE) return true;
    return false;
}

void tum_copy_kinematic_anchors(const tum_plan *plan, const tum_batch *batch, tum_indices *slots) {
    for (uint32_t i = 0; i < batch->mechanism_count; i++) {
        const tum_mechanism *mechanism = tum_mechanism_at(plan, batch, i);
        for (uint32_t end = 0; end < 2 * mechanism->topology->joints.count; end++) {
            uint32_t slot = kinematic_anchor(plan, mechanism, end);
            if (slot != TUM_NONE) array_push(slots, slot);
        }
    }
}

static void *take_zeroed(tum_arena *arena, size_t size) { return memset(tum_arena_take(arena, size), 0, size); }

void tum_start_group(tum_mechanism_group *group, const tum_topology *t, tum_arena *arena, tum_contact *blank) {
    *group = (tum_mechanism_group){.topology = t, .body_count = t->body_count};
    group->joints = take_zeroed(arena, t->joints.count * sizeof *group->joints);
    for (uint32_t i = 0; i < t->joints.count; i++) {
        mechanism_joint *joint = &group->joints[i];
        joint->joint.header.kind = t->joints.items[i].kind;
        joint->joint.header.lanes = LANES;
        leave_lanes_spare(&joint->joint.header, 0, blank);
        for (int side = 0; side < 2; side++) {
            uint32_t body = t->joints.items[i].body[side];
            joint->body[side] = body == TUM_NONE ? group->body_count++ : body;
        }
    }
    group->bodies = arena_take_array(arena, mechanism_body, group->body_count);
    for (uint32_t i = 0; i < group->body_count * LANES; i++) {
        group->bodies[i / LANES].bodies[i % LANES] = i / LANES < t->body_count ? &group->spare : (void *)&TUM_IMMOVABLE;
        group->bodies[i / LANES].previous[i % LANES] = &group->spare;
    }
    if (t->gears.count) group->gears = take_zeroed(arena, t->gears.count * sizeof *group->gears);
    group->rows = take_zeroed(arena, (t->row_count + t->gears.count) * sizeof *group->rows);
    group->entries = arena_take_array(arena, wd, t->entry_rows.count);
    group->solution = arena_take_array(arena, wd, t->row_count);
}

void tum_add_to_group(tum_mechanism_group *group, const tum_plan *plan, const tum_batch *batch,
                      const tum_mechanism *mechanism, tum_body_bundle *bundles, uint32_t first_lane,
                      tum_solver_body **kinematic) {
    const tum_topology *t = group->topology;
    uint32_t lane = group->lane_count++;
    group->stores[lane] = plan->mechanisms->store;
    for (uint32_t i = 0; i < t->gears.count; i++)
        group->gears[i].items[lane] = tum_joint_of_mechanism(plan, mechanism, t->joints.count + i);
    for (uint32_t i = 0; i < t->body_count; i++) {
        uint32_t node =
            plan->by_slot.items[plan->mechanisms->slots.items[mechanism->first_slot + i]] - batch->first_node;
        assert(node < batch->node_count);
        node += first_lane;
        group->bodies[i].bodies[lane] = &bundles[node / LANES].bodies[node % LANES];
        group->bodies[i].previous[lane] = &bundles[node / LANES].previous[node % LANES];
    }
    for (uint32_t i = 0; i < t->joints.count; i++) {
        tum_bundle_header *header = &group->joints[i].joint.header;
        header->items[lane] = tum_joint_of_mechanism(plan, mechanism, i);
        header->count++;
        for (int side = 0; side < 2; side++) {
            mechanism_body *body = &group->bodies[group->joints[i].body[side]];
            if (t->joints.items[i].body[side] != TUM_NONE)
                header->read_only[side] &= (uint16_t) ~(1u << lane);
            else if (kinematic_slot(plan, header->items[lane], side) != TUM_NONE)
                body->bodies[lane] = (*kinematic)++;
            else
                continue;
            header->bodies[side][lane] = body->bodies[lane];
        }
    }
}

// How many of the batch's mechanisms, from `first`, share a group.
static uint32_t group_size(const tum_plan *plan, const tum_batch *batch, uint32_t first) {
    uint32_t size = 1;
    while (size < LANES && first + size < batch->mechanism_count &&
           tum_mechanism_at(plan, batch, first + size)->topology == tum_mechanism_at(plan, batch, first)->topology)
        size++;
    return size;
}

void tum_pack_groups(const tum_plan *plan, tum_workspace *space, tum_solver_body *kinematic, tum_arena *arena) {
    const tum_batch *batch = space->batch;
    space->group_count = 0;
    for (uint32_t first = 0; first < batch->mechanism_count; first += group_size(plan, batch, first))
        space->group_count++;
    space->groups = arena_take_array(arena, tum_mechanism_group, space->group_count);
    uint32_t next = 0;
    for (tum_mechanism_group *group = space->groups; group < space->groups + space->group_count; group++) {
        tum_start_group(group, tum_mechanism_at(plan, batch, next)->topology, arena, &space->blank);
        for (uint32_t end = next + group_size(plan, batch, next); next < end; next++)
            tum_add_to_group(group, plan, batch, tum_mechanism_at(plan, batch, next), space->dynamic, 0, &kinematic);
    }
}
