// A robot's joints, and the coordinates that they start at.
#include "server/convert/robot_plan.h"

enum { MAX_MIMIC_CHAIN = 64 };

static bool blame_joint(tum_robot_plan *plan, const tum_urdf_joint *joint) {
    return tum_draft_blame(plan->draft, "line %u: joint %s", joint->line, tum_quote(tum_text_of(joint->name)).text);
}

static void settle_limits(tum_robot_plan *plan, tum_urdf_joint *joint) {
    if (joint->type != TUM_URDF_REVOLUTE && joint->type != TUM_URDF_PRISMATIC) return;
    // Bullet's files reverse the limits to say that there are none.
    if (!joint->has_limits || joint->lower > joint->upper) {
        tum_draft_note(plan->draft, "has no limits, since the file's are missing or reversed", joint->name);
        joint->has_limits = false;
    }
    if (joint->has_limits && joint->lower == joint->upper)
        tum_draft_note(plan->draft, "can't move, since its limits are equal", joint->name);
    if (joint->lower <= -TUM_MAX_COORDINATE && joint->upper >= TUM_MAX_COORDINATE) joint->has_limits = false;
    joint->lower = fmax(joint->lower, -TUM_MAX_COORDINATE);
    joint->upper = fmin(joint->upper, TUM_MAX_COORDINATE);
}

// A joint follows the first of its chain of leaders as `multiplier` times that one's coordinate, plus `offset`.
typedef struct {
    uint32_t first;
    double multiplier, offset;
} lineage;

static bool trace_leaders(tum_robot_plan *plan, uint32_t index, lineage *line) {
    const tum_urdf_joint *joints = plan->urdf.joints.items;
    *line = (lineage){.first = index, .multiplier = 1};
    for (int step = 0; joints[line->first].leader != TUM_NONE; step++) {
        if (step == MAX_MIMIC_CHAIN) {
            tum_refuse(&plan->draft->fault, TUM_CODE_BAD_REQUEST,
                       "it mimics itself, or follows a chain of over %d joints", MAX_MIMIC_CHAIN);
            return blame_joint(plan, &joints[index]);
        }
        line->offset += line->multiplier * joints[line->first].offset;
        line->multiplier *= joints[line->first].multiplier;
        line->first = joints[line->first].leader;
    }
    return true;
}

// Programs that only draw a robot ignore a mimic joint's limits, so files have them wrong: often by their sign.
static bool limits_would_jam(const tum_urdf_joint *joint, double start, const tum_urdf_joint *first,
                             const lineage *line) {
    if (start < joint->lower - 1e-9 || start > joint->upper + 1e-9) return true;
    double a = line->offset + line->multiplier * (first->has_limits ? first->lower : -TUM_MAX_COORDINATE);
    double b = line->offset + line->multiplier * (first->has_limits ? first->upper : TUM_MAX_COORDINATE);
    return a != b && fmin(fmax(a, b), joint->upper) <= fmax(fmin(a, b), joint->lower);
}

bool tum_find_start_values(tum_robot_plan *plan) {
    tum_urdf_joint *joints = plan->urdf.joints.items;
    for (uint32_t i = 0; i < plan->urdf.joints.count; i++) {
        settle_limits(plan, &joints[i]);
        if (joints[i].has_limits && joints[i].leader == TUM_NONE)
            plan->values[i] = fmin(fmax(0, joints[i].lower), joints[i].upper);
        if (plan->values[i] != 0)
            tum_draft_note(plan->draft, "starts at its nearer limit, since 0 is outside them", joints[i].name);
    }
    for (uint32_t i = 0; i < plan->urdf.joints.count; i++) {
        lineage line;
        if (joints[i].leader == TUM_NONE) continue;
        if (!trace_leaders(plan, i, &line)) return false;
        plan->values[i] = line.offset + line.multiplier * plan->values[line.first];
        if (!joints[i].has_limits || !limits_would_jam(&joints[i], plan->values[i], &joints[line.first], &line))
            continue;
        tum_draft_note(plan->draft, "has no limits, since the file's would stop the joint that it mimics",
                       joints[i].name);
        joints[i].has_limits = false;
    }
    return true;
}

// `a` and `b` are bodies' definitions. `axis` is in the joint's `frame`, or zero for none.
static json_t *joint_definition(const char *name, const char *type, const json_t *a, const json_t *b,
                                const tum_affine *frame, dv3 axis) {
    json_t *joint = json_pack("{ss* ss sO sO so}", "name", name, "type", type, "a", json_object_get(a, "name"), "b",
                              json_object_get(b, "name"), "anchor", tum_json_point(frame->origin));
    if (dv3_length(axis) > 0) json_object_set_new(joint, "axis", tum_json_point(tum_affine_vector(frame, axis)));
    return joint;
}

// Damping is a spring with no stiffness, and friction is a motor that holds still. Giving that spring a stiffness makes
// it a servo, so it takes the joint's `effort` as its cap, unless that would cut the damping short.
static void add_dynamics(tum_robot_plan *plan, const tum_urdf_joint *joint, json_t *definition) {
    const char *cap = joint->type == TUM_URDF_PRISMATIC ? "max_force" : "max_torque";
    bool has_effort = joint->effort > 0 && joint->effort < TUM_MAX_FORCE;
    bool is_capped = has_effort && (joint->damping == 0 ||
                                    (joint->velocity > 0 && joint->damping * joint->velocity <= joint->effort));
    if (has_effort && !is_capped)
        tum_draft_note(plan->draft, "has no cap on its effort, since its damping needs more", joint->name);
    if (joint->velocity != 0) tum_draft_note(plan->draft, TUM_NOTE_IGNORED, "limit/@velocity");

    if (is_capped || joint->damping > 0)
        json_object_set_new(definition, "spring",
                            json_pack("{si so so*}", "stiffness", 0, "damping", tum_json_number(joint->damping), cap,
                                      is_capped ? tum_json_number(joint->effort) : NULL));
    if (joint->friction > 0)
        json_object_set_new(definition, "motor",
                            json_pack("{si so}", "speed", 0, cap, tum_json_number(joint->friction)));
}

// Two sliders in the plane, through bodies that only carry them. Returns the second of those, or NULL.
static const json_t *add_planar_sliders(tum_robot_plan *plan, const tum_urdf_joint *joint, const json_t *parent) {
    // The joint frame's next axis after the normal's largest, made square to the normal; and the one across both.
    dv3 normal = joint->axis;
    bool is_along_x = fabs(normal.x) >= fmax(fabs(normal.y), fabs(normal.z));
    dv3 first = is_along_x ? (dv3){0, 1, 0} : fabs(normal.y) > fabs(normal.z) ? (dv3){0, 0, 1} : (dv3){1, 0, 0};
    first = dv3_sub(first, dv3_scale(normal, dv3_dot(first, normal)));
    first = dv3_scale(first, 1 / dv3_length(first));
    const dv3 axes[2] = {first, dv3_cross(normal, first)};

    for (int i = 0; i < 2; i++) {
        char wanted[sizeof(tum_name) + 2];
        snprintf(wanted, sizeof wanted, "%s_%c", tum_shortened_name(joint->name).text, "xy"[i]);
        const json_t *carrier = tum_add_placeholder(plan, joint->child, wanted);
        if (!carrier) return NULL;
        json_t *slider = joint_definition(tum_unique_name(plan->joint_names, wanted).text, "slider", carrier, parent,
                                          &plan->links[joint->child].pose, axes[i]);
        if (!tum_draft_add_joint(plan->draft, slider)) return NULL;
        parent = carrier;
    }
    tum_draft_note(plan->draft, "planar, and so a hinge on two sliders whose names end with _x and _y", joint->name);
    return parent;
}

static bool add_joint(tum_robot_plan *plan, uint32_t index, const char *name) {
    static const char *const types[TUM_URDF_JOINT_TYPES] = {
        [TUM_URDF_FIXED] = "fixed",      [TUM_URDF_REVOLUTE] = "hinge", [TUM_URDF_CONTINUOUS] = "hinge",
        [TUM_URDF_PRISMATIC] = "slider", [TUM_URDF_PLANAR] = "hinge",   [TUM_URDF_SPHERICAL] = "ball",
    };
    const tum_urdf_joint *joint = &plan->urdf.joints.items[index];
    const tum_link_plan *child = &plan->links[joint->child];
    const json_t *a = plan->links[child->host].body;
    const json_t *b = plan->links[plan->links[joint->parent].host].body;
    if (joint->type == TUM_URDF_FLOATING || child->is_static || a == b) return true;
    if (joint->type == TUM_URDF_PLANAR) b = add_planar_sliders(plan, joint, b);
    if (!b) return false;

    bool has_axis = tum_urdf_has_coordinate(joint) || joint->type == TUM_URDF_PLANAR;
    json_t *definition =
        joint_definition(name, types[joint->type], a, b, &child->pose, has_axis ? joint->axis : (dv3){0});
    if (plan->values[index] != 0) json_object_set_new(definition, "start_value", tum_json_number(plan->values[index]));
    if (joint->has_limits)
        json_object_set_new(definition, "limits", tum_json_numbers((double[]){joint->lower, joint->upper}, 2));
    add_dynamics(plan, joint, definition);
    return tum_draft_add_joint(plan->draft, definition);
}

// The body of a link with no mass hangs from its host, and carries nothing.
static bool add_frame_joint(tum_robot_plan *plan, uint32_t index) {
    const tum_link_plan *link = &plan->links[index];
    if (link->host == index || !link->body || link->is_static) return true;
    return tum_draft_add_joint(
        plan->draft, joint_definition(NULL, "fixed", link->body, plan->links[link->host].body, &link->pose, (dv3){0}));
}

static bool add_gear(tum_robot_plan *plan, uint32_t index, const tum_name *names) {
    const tum_urdf_joint *joint = &plan->urdf.joints.items[index];
    if (joint->leader == TUM_NONE) return true;
    char wanted[sizeof(tum_name) + 8];
    snprintf(wanted, sizeof wanted, "%s_mimic", names[index].text);
    return tum_draft_add_joint(
        plan->draft, json_pack("{ss ss ss ss so so}", "name", tum_unique_name(plan->joint_names, wanted).text, "type",
                               "gear", "joint_a", names[index].text, "joint_b", names[joint->leader].text, "ratio",
                               tum_json_number(joint->multiplier), "offset", tum_json_number(joint->offset)));
}

bool tum_add_robot_joints(tum_robot_plan *plan) {
    const tum_urdf_joint *joints = plan->urdf.joints.items;
    uint32_t count = plan->urdf.joints.count;
    tum_name *names = tum_alloc(count, sizeof *names);
    for (uint32_t i = 0; i < count; i++) {
        names[i] = tum_unique_name(plan->joint_names, joints[i].name);
        if (strcmp(names[i].text, joints[i].name) != 0) tum_draft_note(plan->draft, TUM_NOTE_RENAMED, names[i].text);
    }
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) ok = add_joint(plan, i, names[i].text) || blame_joint(plan, &joints[i]);
    for (uint32_t i = 0; ok && i < count; i++) ok = add_gear(plan, i, names) || blame_joint(plan, &joints[i]);
    for (uint32_t i = 0; ok && i < plan->urdf.links.count; i++) ok = add_frame_joint(plan, i);
    free(names);
    return ok;
}
