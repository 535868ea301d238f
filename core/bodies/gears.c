#include "core/bodies/gears.h"

#include "core/bodies/joint_geometry.h"

static const double MOST_RATIO = 1e6;
static const double MOST_OFFSET = 1e18;

bool tum_check_gear(const tum_joint_store *joints, const tum_joint_def *def, tum_id first_later,
                    const tum_joint_type *later, uint32_t later_count, tum_error *error) {
    for (int side = 0; side < 2; side++) {
        const char *key = side ? "joint_b" : "joint_a";
        tum_id id = side ? def->joint_b : def->joint_a;
        uint32_t index = tum_joint_index(joints, id);
        if (index == TUM_NONE && !(id >= first_later && id - first_later < later_count))
            return tum_fail(error, TUM_NOT_FOUND, "%s: there is no joint %u", key, id);
        tum_joint_type type = index == TUM_NONE ? later[id - first_later] : tum_joint_at(joints, index)->type;
        if (tum_joint_kinds[type].coordinate == TUM_NO_COORDINATE)
            return tum_fail(error, TUM_BAD_REQUEST, "%s: joint %u has no coordinate for a gear to act on", key, id);
    }
    if (def->joint_a == def->joint_b)
        return tum_fail(error, TUM_BAD_REQUEST, "joint_b: a gear needs two different joints");
    return tum_check_range("ratio", def->ratio, -MOST_RATIO, MOST_RATIO, error) &&
           tum_check_range("offset", def->offset, -MOST_OFFSET, MOST_OFFSET, error) &&
           tum_check_joint_options(TUM_GEAR, &def->options, error);
}

bool tum_gear_from_def(const tum_joint_store *joints, const tum_joint_def *def, tum_joint *gear, tum_error *error) {
    if (!tum_check_gear(joints, def, 0, NULL, 0, error)) return false;
    uint32_t a = tum_joint_index(joints, def->joint_a);
    uint32_t b = tum_joint_index(joints, def->joint_b);
    const tum_joint *first = tum_joint_at(joints, a);
    const tum_joint *second = tum_joint_at(joints, b);
    *gear = (tum_joint){.type = TUM_GEAR,
                        .body = {first->body[0], second->body[0]},
                        .options = def->options,
                        .frame = {QUAT_IDENTITY, QUAT_IDENTITY},
                        .gear = {.ratio = def->ratio, .offset = def->offset, .joints = {a, b}}};
    if (def->has_offset) return true;
    gear->gear.offset = tum_joint_motion_of(joints->bodies, first).value -
                        def->ratio * tum_joint_motion_of(joints->bodies, second).value;
    return true;
}
