// Moving a group as one rigid body, and handing it over.
#include "core/world/groups.h"

#include "core/shapes/doubles.h"
#include "core/world/internal.h"

// ---- Rigid motions

dv3 tum_transform_point(const tum_transform *transform, dv3 point) {
    return dv3_add(transform->to, dv3_rotate(transform->turn, dv3_sub(point, transform->from)));
}

static bool turns(const tum_transform *transform) { return !v3_is_zero(quat_vector(transform->turn)); }

// A little inside the limit, so that rounding can't take it past.
static v3 within(dv3 rate, double limit) {
    return v3_from(dv3_length(rate) <= limit ? rate : dv3_clamp_length(rate, limit * (1 - 1e-6)));
}

static v3 turned_rate(const tum_transform *transform, v3 rate, double limit) {
    return within(dv3_rotate(transform->turn, dv3_from(rate)), limit * (1 - 1e-6));
}

void tum_transform_body(const tum_transform *transform, tum_body_def *def) {
    def->position = tum_transform_point(transform, def->position);
    if (!turns(transform)) return;
    def->rotation = quat_normalize(quat_mul(transform->turn, def->rotation));
    def->velocity = turned_rate(transform, def->velocity, TUM_MAX_SPEED);
    def->angular_velocity = turned_rate(transform, def->angular_velocity, TUM_MAX_SPIN);
}

void tum_add_twist(const tum_twist *twist, v3 center, tum_body_def *def) {
    if (def->motion == TUM_STATIC) return;
    dv3 spin = dv3_from(twist->angular_velocity);
    dv3 arm = dv3_add(dv3_sub(def->position, twist->origin), dv3_rotate(def->rotation, dv3_from(center)));
    dv3 velocity = dv3_offset(dv3_cross(spin, arm), twist->velocity);
    def->velocity = within(dv3_offset(velocity, def->velocity), TUM_MAX_SPEED);
    if (def->motion != TUM_CHARACTER)
        def->angular_velocity = within(dv3_offset(spin, def->angular_velocity), TUM_MAX_SPIN);
}

// ---- Members

#define FOR_EACH_BODY_ID(id, group)                                                                                    \
    for (tum_id id = (group)->first_body; (id) - (group)->first_body < (group)->body_count; (id)++)
#define FOR_EACH_JOINT_ID(id, group)                                                                                   \
    for (tum_id id = (group)->first_joint; (id) - (group)->first_joint < (group)->joint_count; (id)++)

tum_frame_pose tum_group_frame(const tum_world *world, const tum_group *group) {
    tum_body_state leader;
    tum_body_read(world, tum_group_leader(world, group), &leader);
    tum_frame_pose in_prefab = group->prefab_poses[leader.id - group->first_body];
    quat rotation = quat_normalize(quat_mul(leader.rotation, quat_conjugate(in_prefab.rotation)));
    return (tum_frame_pose){.position = dv3_sub(leader.position, dv3_rotate(rotation, in_prefab.position)),
                            .rotation = rotation};
}

// NULL if it has gone.
static tum_joint *find_joint(const tum_world *world, tum_id id) {
    uint32_t index = tum_joint_index(&world->joints, id);
    return index == TUM_NONE ? NULL : tum_joint_at(&world->joints, index);
}

// Whether a joint ties one of its bodies to something that won't move with it.
static bool is_tied_to_others(const tum_world *world, const tum_group *group) {
    FOR_EACH_BODY_ID(id, group) {
        uint32_t index = tum_body_index(&world->bodies, id);
        if (index == TUM_NONE) continue;
        FOR_EACH_JOINT(key, &world->joints, tum_body_at(&world->bodies, index)) {
            bool is_own = EDGE_ITEM(world->joints.all.items, key)->id - group->first_joint < group->joint_count;
            tum_id other = tum_body_id(world, EDGE_OTHER_BODY(world->joints.all.items, key));
            if (!is_own && other - group->first_body >= group->body_count) return true;
        }
    }
    return false;
}

// ---- Changing

typedef struct {
    const tum_group_change *change;
    bool moves;
    bool is_tied_to_others;
    tum_transform transform;
} group_update;

static bool check_destination(const tum_transform *transform, dv3 point, tum_error *error) {
    dv3 moved = tum_transform_point(transform, point);
    return dv3_is_within(moved, TUM_MAX_COORDINATE) ||
           tum_fail(error, TUM_BAD_REQUEST, "position: a part would be at [%g, %g, %g]; want coordinates within %g",
                    moved.x, moved.y, moved.z, TUM_MAX_COORDINATE);
}

static bool check_move(const tum_world *world, const tum_group *group, const tum_transform *transform,
                       tum_error *error) {
    FOR_EACH_BODY_ID(id, group) {
        tum_body_state state;
        if (tum_body_read(world, id, &state) && !check_destination(transform, state.position, error)) return false;
    }
    FOR_EACH_JOINT_ID(id, group) {
        const tum_joint *joint = find_joint(world, id);
        if (joint && joint->body[1] == TUM_NONE && !check_destination(transform, joint->anchor[1], error)) return false;
    }
    return true;
}

// A rigid move leaves the group's joints as they were, so the next step has nothing to mend for it. What earlier
// commands left to mend moves along.
static void restore_placement(tum_world *world, const group_update *update, tum_id id, const tum_placement *earlier) {
    tum_forget_placement(&world->placements, id);
    if (!earlier->body) return;
    tum_placement moved = *earlier;
    moved.position = tum_transform_point(&update->transform, earlier->position);
    moved.rotation = quat_normalize(quat_mul(update->transform.turn, earlier->rotation));
    moved.velocity = quat_rotate(update->transform.turn, earlier->velocity);
    tum_add_placement(&world->placements, moved);
}

static bool update_body(tum_world *world, const group_update *update, tum_id id, tum_error *error) {
    const tum_group_change *change = update->change;
    tum_body_def def;
    if (!tum_body_describe(world, id, &def)) return true;
    if (change->has_owner) def.owner = change->owner;
    if (update->moves) tum_transform_body(&update->transform, &def);
    if (change->has_velocities) {
        tum_twist twist = {
            .origin = update->transform.to, .velocity = change->velocity, .angular_velocity = change->angular_velocity};
        def.velocity = v3_splat(0);
        def.angular_velocity = v3_splat(0);
        tum_add_twist(&twist, tum_body_at(&world->bodies, tum_body_index(&world->bodies, id))->props->center, &def);
    }

    const tum_placement *pending = tum_find_placement(&world->placements, id);
    tum_placement earlier = pending ? *pending : (tum_placement){0};
    if (!tum_body_update(world, id, &def, error)) return false;
    if (update->moves && !update->is_tied_to_others) restore_placement(world, update, id, &earlier);
    return true;
}

static bool update_joint(tum_world *world, const group_update *update, tum_id id, tum_error *error) {
    tum_joint *joint = find_joint(world, id);
    if (!joint) return true;
    const tum_transform *transform = &update->transform;
    if (update->moves && joint->body[1] == TUM_NONE) {
        joint->anchor[1] = tum_transform_point(transform, joint->anchor[1]);
        joint->frame[1] = quat_normalize(quat_mul(transform->turn, joint->frame[1]));
    }
    // The solver starts from the last load, which would now push the wrong way.
    if (turns(transform) || update->change->has_velocities) tum_clear_joint_load(joint);
    if (!update->change->has_owner || tum_same_text(joint->owner, update->change->owner)) return true;

    tum_joint_facts facts;
    tum_joint_examine(world, id, &facts);
    facts.def.owner = update->change->owner;
    return tum_joint_update(world, id, &facts.def, error);
}

bool tum_group_update(tum_world *world, const tum_group *group, const tum_group_change *change, tum_error *error) {
    tum_frame_pose now = tum_group_frame(world, group);
    group_update update = {
        .change = change,
        .moves = change->has_position || change->has_rotation,
        .is_tied_to_others = is_tied_to_others(world, group),
        .transform = {.from = now.position,
                      .to = change->has_position ? change->frame.position : now.position,
                      .turn = change->has_rotation
                                  ? quat_normalize(quat_mul(change->frame.rotation, quat_conjugate(now.rotation)))
                                  : QUAT_IDENTITY},
    };
    if (!tum_check_name("owner", change->owner, error) ||
        (update.moves && !check_move(world, group, &update.transform, error)))
        return false;

    FOR_EACH_BODY_ID(id, group) {
        if (!update_body(world, &update, id, error)) return false;
    }
    FOR_EACH_JOINT_ID(id, group) {
        if (!update_joint(world, &update, id, error)) return false;
    }
    return true;
}
