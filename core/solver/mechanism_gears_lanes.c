#include "core/solver/mechanism_gears.h"

#include "core/bodies/joint_geometry.h"
#include "core/shapes/doubles.h"
#include "core/solver/joint_rows.h"

// With the whole turns that bring it nearest to `near`.
static wf coordinate_of(const tum_mechanism_group *group, uint32_t number, wf near) {
    const tum_topology_joint *described = &group->topology->joints.items[number];
    const mechanism_joint *joint = &group->joints[number];
    if (is_linear_row(described, described->locked)) return coordinate_row(group, number)->position;
    wquat frame_a = wquat_mul(group->bodies[joint->body[0]].rotation, joint->joint.frame[0]);
    wquat frame_b = wquat_mul(group->bodies[joint->body[1]].rotation, joint->joint.frame[1]);
    return twist_near(wquat_mul(wquat_conjugate(frame_b), frame_a), near);
}

// Returns how many times more force it puts on one joint than on the other.
static float load_lane(const tum_joint_store *store, mechanism_gear *gear, uint32_t lane, float length) {
    const tum_gear *stored = &gear->items[lane]->gear;
    const double factors[2] = {1, -stored->ratio};
    double per_m[2]; // what a metre of each joint's travel, or of its arc, adds to the error
    double error = -stored->offset;
    for (int half = 0; half < 2; half++) {
        const tum_joint *joint = tum_joint_at(store, stored->joints[half]);
        tum_joint_motion now = tum_joint_motion_of(store->bodies, joint);
        per_m[half] = fabs(factors[half]) / (tum_joint_turns(joint->type) ? length : 1);
        error += factors[half] * now.value;
        gear->exact_start[half][lane] = now.value;
        gear->idle_rate[half][lane] = now.speed;
        if (!half) w3_set_lane(&gear->axis, lane, now.axis);
    }
    double scale = 1 / d_max(per_m[0], per_m[1]);
    for (int half = 0; half < 2; half++) gear->factors[half][lane] = (float)(factors[half] * scale);
    gear->start_error[lane] = (float)(error * scale);
    double weaker = d_min(per_m[0], per_m[1]) * scale;
    float advantage = weaker > 0 ? (float)d_min(1 / weaker, TUNING.most_advantage) : 1;
    gear->slop[lane] = TUNING.least_gap * length / advantage;
    return advantage;
}

void TUM_LANES(tum_load_gears)(tum_mechanism_group *group) {
    const tum_topology *t = group->topology;
    group->advantage = wf_splat(1);
    for (uint32_t number = 0; number < t->gears.count; number++) {
        mechanism_gear *gear = &group->gears[number];
        for (uint32_t lane = 0; lane < group->lane_count; lane++) {
            float advantage = load_lane(group->stores[lane], gear, lane, group->length[lane]);
            group->advantage[lane] = f_min(group->advantage[lane] * advantage, TUNING.most_advantage);
        }
        for (int half = 0; half < 2; half++) {
            uint32_t joint = t->gears.items[number].joints[half];
            gear->start[half] = joint == TUM_NONE ? WF_ZERO : coordinate_of(group, joint, WF_ZERO);
            gear->value[half] = gear->start[half];
            if (joint != TUM_NONE) gear->idle_rate[half] = WF_ZERO;
        }
        gear->compliance = group->least_compliance;
        gear->total_impulse = WF_ZERO;
    }
}

void TUM_LANES(tum_follow_gears)(tum_mechanism_group *group) {
    for (uint32_t number = 0; number < group->topology->gears.count; number++) {
        wf *values = group->gears[number].value;
        for (int half = 0; half < 2; half++) {
            uint32_t joint = group->topology->gears.items[number].joints[half];
            if (joint != TUM_NONE) values[half] = coordinate_of(group, joint, values[half]);
        }
    }
}

void TUM_LANES(tum_scale_gears)(tum_mechanism_group *group) {
    for (uint32_t number = 0; number < group->topology->gears.count; number++) {
        for (int half = 0; half < 2; half++) {
            uint32_t joint = group->topology->gears.items[number].joints[half];
            if (joint == TUM_NONE) continue;
            const mechanism_row *whole = coordinate_row(group, joint);
            mechanism_row *row = gear_half(group, number, half);
            for (int side = 0; side < 2; side++)
                for (int i = 0; i < BODY_FREEDOMS; i++)
                    row->scaled[side][i] = whole->scaled[side][i] * group->gears[number].factors[half];
        }
    }
}

void TUM_LANES(tum_target_gear_rates)(tum_mechanism_group *group, bool with_curvatures) {
    for (uint32_t number = 0; number < group->topology->gears.count; number++) {
        const mechanism_gear *gear = &group->gears[number];
        wf target = WF_ZERO;
        for (int half = 0; half < 2; half++) {
            uint32_t joint = group->topology->gears.items[number].joints[half];
            bool is_curved = with_curvatures && joint != TUM_NONE;
            target -=
                gear->factors[half] * (is_curved ? coordinate_row(group, joint)->curvature : gear->idle_rate[half]);
        }
        gear_half(group, number, 0)->target = target;
    }
}

// Of one of its joints, through the whole tick.
LANE_INLINE wf travel_of(const mechanism_gear *gear, int half, float dt) {
    return gear->value[half] - gear->start[half] + gear->idle_rate[half] * dt;
}

wmask TUM_LANES(tum_target_gear_errors)(tum_mechanism_group *group, wf most, float dt) {
    wmask is_wide = {0};
    for (uint32_t number = 0; number < group->topology->gears.count; number++) {
        const mechanism_gear *gear = &group->gears[number];
        wf error =
            gear->start_error + (gear->factors[0] * travel_of(gear, 0, dt) + gear->factors[1] * travel_of(gear, 1, dt));
        gear_half(group, number, 0)->target = wf_clamp(-error, -most, most);
        is_wide |= wf_less(gear->slop, wf_abs(error));
    }
    return is_wide;
}

// Its load is that on its first joint. A solve that has diverged leaves none, and tells nothing of the turns.
void TUM_LANES(tum_store_gears)(const tum_mechanism_group *group, float dt) {
    for (uint32_t number = 0; number < group->topology->gears.count; number++) {
        const mechanism_gear *gear = &group->gears[number];
        wf first_travel = travel_of(gear, 0, dt);
        wf second_travel = travel_of(gear, 1, dt);
        for (uint32_t lane = 0; lane < group->lane_count; lane++) {
            tum_joint *stored = gear->items[lane];
            float effort = gear->total_impulse[lane] * gear->factors[0][lane] / dt;
            const float travels[2] = {first_travel[lane], second_travel[lane]};
            tum_clear_joint_load(stored);
            if (!(fabsf(effort) + fabsf(travels[0]) + fabsf(travels[1]) < TUM_MAX_LOAD)) continue;
            stored->effort = effort;
            bool turns = tum_joint_turns(tum_joint_at(group->stores[lane], stored->gear.joints[0])->type);
            *(turns ? &stored->torque : &stored->force) = v3_scale(w3_lane(&gear->axis, lane), effort);
            for (int half = 0; half < 2; half++)
                stored->gear.coordinates[half] = gear->exact_start[half][lane] + travels[half];
            stored->gear.is_solved = true;
        }
    }
}
