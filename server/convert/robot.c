#include "server/convert/robot.h"

#include "server/convert/robot_plan.h"

static bool has_mass(const tum_urdf_link *link) { return link->mass >= TUM_MIN_MASS; }

static void place_links(tum_robot_plan *plan) {
    const tum_urdf *urdf = &plan->urdf;
    for (uint32_t i = 0; i < urdf->order.count; i++) {
        uint32_t index = urdf->order.items[i];
        tum_link_plan *link = &plan->links[index];
        *link = (tum_link_plan){.pose = TUM_Z_UP_TO_Y_UP, .assembly = index, .host = TUM_NONE, .heaviest = TUM_NONE};
        if (!i) continue;

        uint32_t above = urdf->links.items[index].joint;
        const tum_urdf_joint *joint = &urdf->joints.items[above];
        const tum_link_plan *parent = &plan->links[joint->parent];
        tum_affine motion = TUM_AFFINE_IDENTITY;
        if (joint->type == TUM_URDF_PRISMATIC)
            motion.origin = dv3_scale(joint->axis, plan->values[above]);
        else
            motion = tum_affine_rotation(joint->axis, plan->values[above]);
        tum_affine local = tum_affine_compose(&joint->origin, &motion);
        link->pose = tum_affine_compose(&parent->pose, &local);
        if (joint->type == TUM_URDF_FIXED) link->assembly = parent->assembly;
    }
}

// An assembly's first link that has mass, or else shapes, or else just its first, hosts the top of the assembly. Below
// that, a link with no mass goes with its parent.
static void choose_hosts(tum_robot_plan *plan) {
    const tum_urdf *urdf = &plan->urdf;
    enum { BY_MASS, BY_SHAPE, BY_ORDER, ROUNDS };
    uint32_t *firsts = tum_alloc(urdf->links.count, sizeof *firsts); // by assembly, from 1
    for (int round = 0; round < ROUNDS; round++) {
        for (uint32_t i = 0; i < urdf->order.count; i++) {
            uint32_t index = urdf->order.items[i];
            const tum_urdf_link *link = &urdf->links.items[index];
            uint32_t *first = &firsts[plan->links[index].assembly];
            bool will_do = round == BY_MASS ? has_mass(link) : round == BY_ORDER || link->collisions.count;
            if (!*first && will_do) *first = index + 1;
        }
    }
    for (uint32_t i = 0; i < urdf->order.count; i++) {
        uint32_t index = urdf->order.items[i];
        tum_link_plan *link = &plan->links[index];
        if (has_mass(&urdf->links.items[index]))
            link->host = index;
        else
            link->host = link->assembly == index ? firsts[index] - 1 : plan->links[tum_parent_link(plan, index)].host;
    }
    free(firsts);
}

// Besides the option, the conventions of Gazebo and Bullet, and a root that is only what floating joints hang from.
static bool has_static_root(tum_robot_plan *plan) {
    if (plan->options->has_fixed_base) return true;
    const tum_urdf *urdf = &plan->urdf;
    uint32_t root = urdf->order.items[0];
    const tum_urdf_link *host = &urdf->links.items[plan->links[root].host];
    if (!strcmp(urdf->links.items[root].name, "world")) {
        tum_draft_note(plan->draft, "static, as the root of that name, with all that is fixed to it", "world");
        return true;
    }
    if (has_mass(host)) return false;
    if (host->has_inertial && host->mass == 0) {
        tum_draft_note(plan->draft, "static, as a root whose mass is given as 0", host->name);
        return true;
    }
    for (uint32_t i = 0; i < urdf->joints.count; i++) {
        const tum_urdf_joint *joint = &urdf->joints.items[i];
        if (plan->links[joint->parent].assembly == root && joint->type != TUM_URDF_FIXED &&
            joint->type != TUM_URDF_FLOATING)
            return false;
    }
    return !host->collisions.count;
}

static void note_unread(tum_draft *draft, const tum_xml *element) {
    char subject[128];
    for (uint32_t i = 0; element->parent && i < element->attributes.count; i++) {
        snprintf(subject, sizeof subject, "%s/@%s", element->name, element->attributes.items[i].name);
        if (!element->attributes.items[i].is_read)
            tum_draft_note(draft, TUM_NOTE_IGNORED, tum_shortened_name(subject).text);
    }
    for (const tum_xml *child = element->first_child; child; child = child->next) {
        snprintf(subject, sizeof subject, "%s/%s", element->name, child->name);
        if (child->is_read)
            note_unread(draft, child);
        else
            tum_draft_note(draft, TUM_NOTE_IGNORED, tum_shortened_name(subject).text);
    }
}

static bool convert(tum_robot_plan *plan) {
    note_unread(plan->draft, plan->urdf.document);
    if (!tum_find_start_values(plan)) return false;
    place_links(plan);
    choose_hosts(plan);
    bool is_held = has_static_root(plan);
    for (uint32_t i = 0; i < plan->urdf.links.count; i++)
        plan->links[i].is_static = is_held && plan->links[i].assembly == plan->urdf.order.items[0];

    if (!tum_add_link_shapes(plan) || !tum_add_link_bodies(plan) || !tum_add_robot_joints(plan)) return false;
    tum_keep_neighbours_apart(plan);
    return true;
}

bool tum_draft_robot(tum_draft *draft, const char *path, const tum_robot_options *options) {
    tum_robot_plan plan = {.draft = draft,
                           .path = path,
                           .options = options,
                           .body_names = json_object(),
                           .joint_names = json_object(),
                           .shape_names = json_object(),
                           .meshes = json_object()};
    tum_error error;
    bool ok = tum_urdf_read(path, &plan.urdf, &error) || tum_refuse_error(&draft->fault, NULL, &error);
    plan.links = tum_alloc(plan.urdf.links.count, sizeof *plan.links);
    plan.values = tum_alloc(plan.urdf.joints.count, sizeof *plan.values);
    ok = ok && convert(&plan);

    for (uint32_t i = 0; i < plan.urdf.links.count; i++) {
        json_decref(plan.links[i].parts);
        json_decref(plan.links[i].shape);
    }
    free(plan.links);
    free(plan.values);
    json_decref(plan.body_names);
    json_decref(plan.joint_names);
    json_decref(plan.shape_names);
    json_decref(plan.meshes);
    tum_urdf_free(&plan.urdf);
    return ok;
}
