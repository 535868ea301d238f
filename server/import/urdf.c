#include "server/import/urdf.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define RUN_XACRO "this is xacro, which must be expanded first: xacro FILE > robot.urdf"

static const char *const joint_types[TUM_URDF_JOINT_TYPES] = {"fixed",  "revolute", "continuous", "prismatic",
                                                              "planar", "floating", "spherical"};

typedef struct {
    tum_urdf *robot;
    json_t *link_indices, *joint_indices; // by name
    tum_error *error;
} urdf_reader;

typedef enum { OPTIONAL, NEEDED } need;

// `text` is NULL if an optional one is absent.
static bool read_text(const urdf_reader *reader, const tum_xml *element, const char *attribute, need wanted,
                      const char **text) {
    *text = tum_xml_get(element, attribute);
    if (!*text) return wanted == OPTIONAL || tum_xml_refuse(element, reader->error, "%s is missing", attribute);
    if (strstr(*text, "${") || strstr(*text, "$("))
        return tum_xml_refuse(element, reader->error, "%s: " RUN_XACRO, attribute);
    return wanted == OPTIONAL || (*text)[0] || tum_xml_refuse(element, reader->error, "%s is empty", attribute);
}

// An optional one that is absent leaves `numbers` as they are.
static bool read_numbers(const urdf_reader *reader, const tum_xml *element, const char *attribute, need wanted,
                         uint32_t count, double *numbers) {
    const char *text;
    if (!read_text(reader, element, attribute, wanted, &text)) return false;
    if (!text) return true;
    const char *at = text;
    bool good = true;
    for (uint32_t i = 0; good && i < count; i++) {
        char *end;
        numbers[i] = strtod(at, &end);
        good = end != at && !isnan(numbers[i]) && (!*end || strchr(" \t\r\n", *end));
        // Exporters write a limit that isn't there as inf.
        good = good && (fabs(numbers[i]) <= 1e30 || tum_xml_is(element, "limit"));
        at = end;
    }
    return (good && !at[strspn(at, " \t\r\n")]) ||
           tum_xml_refuse(element, reader->error, "%s: got \"%.60s\"; want %s%s", attribute, text,
                          count == 1 ? "a number" : "3 numbers with spaces between",
                          strchr(text, ',') ? ", and no commas" : "");
}

static bool read_number(const urdf_reader *reader, const tum_xml *element, const char *attribute, need wanted,
                        double *number) {
    return read_numbers(reader, element, attribute, wanted, 1, number);
}

static bool read_amount(const urdf_reader *reader, const tum_xml *element, const char *attribute, need wanted,
                        double *amount) {
    return read_number(reader, element, attribute, wanted, amount) &&
           (*amount >= 0 || !tum_xml_get(element, attribute) ||
            tum_xml_refuse(element, reader->error, "%s: got %g; want 0 or more", attribute, *amount));
}

static bool read_vector(const urdf_reader *reader, const tum_xml *element, const char *attribute, need wanted,
                        dv3 *vector) {
    double xyz[3] = {vector->x, vector->y, vector->z};
    bool good = read_numbers(reader, element, attribute, wanted, 3, xyz);
    *vector = (dv3){xyz[0], xyz[1], xyz[2]};
    return good;
}

static bool find_needed(const urdf_reader *reader, const tum_xml *parent, const char *name, const tum_xml **child) {
    *child = tum_xml_child(parent, name);
    return *child || tum_xml_refuse(parent, reader->error, "it has no <%s>", name);
}

// Roll, pitch and yaw are about the fixed X, Y and Z, in that order.
static bool read_origin(const urdf_reader *reader, const tum_xml *parent, tum_affine *map) {
    const tum_xml *origin = tum_xml_child(parent, "origin");
    dv3 angles = {0};
    dv3 position = {0};
    if (!read_vector(reader, origin, "xyz", OPTIONAL, &position) ||
        !read_vector(reader, origin, "rpy", OPTIONAL, &angles))
        return false;
    tum_affine roll = tum_affine_rotation((dv3){1, 0, 0}, angles.x);
    tum_affine pitch = tum_affine_rotation((dv3){0, 1, 0}, angles.y);
    tum_affine yaw = tum_affine_rotation((dv3){0, 0, 1}, angles.z);
    *map = tum_affine_compose(&pitch, &roll);
    *map = tum_affine_compose(&yaw, map);
    map->origin = position;
    return true;
}

static bool read_inertial(const urdf_reader *reader, const tum_xml *inertial, tum_urdf_link *link) {
    static const char *const names[9] = {"ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz"};
    const tum_xml *mass;
    const tum_xml *inertia = tum_xml_child(inertial, "inertia");
    tum_affine frame;
    double tensor[9] = {0};
    if (!read_origin(reader, inertial, &frame) || !find_needed(reader, inertial, "mass", &mass) ||
        !read_amount(reader, mass, "value", NEEDED, &link->mass))
        return false;
    for (int i = 0; inertia && i < 9; i++)
        if (!read_number(reader, inertia, names[i], i % 4 ? OPTIONAL : NEEDED, &tensor[i])) return false;

    // R I R^T, where the columns of R are the frame's axes.
    const double r[3][3] = {
        {frame.x.x, frame.y.x, frame.z.x}, {frame.x.y, frame.y.y, frame.z.y}, {frame.x.z, frame.y.z, frame.z.z}};
    for (int i = 0; i < 9; i++)
        for (int k = 0; k < 9; k++) link->inertia[i] += r[i / 3][k / 3] * tensor[k] * r[i % 3][k % 3];
    link->center = frame.origin;
    link->has_inertial = true;
    return true;
}

static bool read_collision(const urdf_reader *reader, const tum_xml *element, tum_urdf_collision *collision) {
    const tum_xml *geometry;
    *collision = (tum_urdf_collision){.size = {1, 1, 1}};
    tum_xml_get(element, "name"); // a label, with nothing to report
    if (!read_origin(reader, element, &collision->origin) || !find_needed(reader, element, "geometry", &geometry))
        return false;
    tum_xml *shape = geometry->first_child;
    if (!shape) return tum_xml_refuse(geometry, reader->error, "it is empty");
    shape->is_read = true;
    collision->line = shape->line;

    if (tum_xml_is(shape, "mesh")) {
        collision->geometry = TUM_URDF_MESH;
        return read_text(reader, shape, "filename", NEEDED, &collision->filename) &&
               read_vector(reader, shape, "scale", OPTIONAL, &collision->size);
    }
    if (tum_xml_is(shape, "box")) {
        const dv3 *size = &collision->size;
        return read_vector(reader, shape, "size", NEEDED, &collision->size) &&
               (fmin(size->x, fmin(size->y, size->z)) >= 0 ||
                tum_xml_refuse(shape, reader->error, "size: a length is negative"));
    }
    if (tum_xml_is(shape, "sphere")) {
        collision->geometry = TUM_URDF_SPHERE;
        return read_amount(reader, shape, "radius", NEEDED, &collision->radius);
    }
    bool is_capsule = tum_xml_is(shape, "capsule") || tum_xml_is(shape, "drake:capsule");
    if (!is_capsule && !tum_xml_is(shape, "cylinder"))
        return tum_xml_refuse(shape, reader->error, "want a <box>, <sphere>, <cylinder>, <capsule> or <mesh>");
    collision->geometry = is_capsule ? TUM_URDF_CAPSULE : TUM_URDF_CYLINDER;
    return read_amount(reader, shape, "radius", NEEDED, &collision->radius) &&
           read_amount(reader, shape, "length", NEEDED, &collision->length);
}

static bool read_name(const urdf_reader *reader, const tum_xml *element, json_t *indices, const char **name) {
    if (!read_text(reader, element, "name", NEEDED, name)) return false;
    if (json_object_get(indices, *name))
        return tum_xml_refuse(element, reader->error, "an earlier one has the name \"%.80s\"", *name);
    if (json_object_size(indices) == TUM_MAX_URDF_LINKS)
        return tum_fail(reader->error, TUM_LIMIT, "it has more than the limit of %d links or joints",
                        TUM_MAX_URDF_LINKS);
    json_object_set_new(indices, *name, json_integer((json_int_t)json_object_size(indices)));
    return true;
}

static bool read_link(const urdf_reader *reader, const tum_xml *element) {
    tum_urdf_link *link = array_add(&reader->robot->links);
    *link = (tum_urdf_link){.line = element->line, .joint = TUM_NONE, .friction = -1, .restitution = -1};
    const tum_xml *inertial = tum_xml_child(element, "inertial");
    const tum_xml *contact = tum_xml_child(element, "contact"); // Bullet's extension
    if (!read_name(reader, element, reader->link_indices, &link->name) ||
        (inertial && !read_inertial(reader, inertial, link)) ||
        !read_amount(reader, tum_xml_child(contact, "lateral_friction"), "value", OPTIONAL, &link->friction) ||
        !read_amount(reader, tum_xml_child(contact, "restitution"), "value", OPTIONAL, &link->restitution))
        return false;
    for (const tum_xml *child = element->first_child; child; child = child->next)
        link->has_visual |= tum_xml_is(child, "visual");
    FOR_EACH_CHILD(collision, element, "collision") {
        if (!read_collision(reader, collision, array_add(&link->collisions))) return false;
    }
    return true;
}

// The link or joint that an attribute of that name refers to.
static bool read_reference(const urdf_reader *reader, const tum_xml *element, const char *kind, const json_t *indices,
                           uint32_t *index) {
    const char *name;
    if (!read_text(reader, element, kind, NEEDED, &name)) return false;
    const json_t *found = json_object_get(indices, name);
    *index = (uint32_t)json_integer_value(found);
    return found || tum_xml_refuse(element, reader->error, "there is no %s \"%.80s\"", kind, name);
}

static bool read_motion(const urdf_reader *reader, const tum_xml *element, tum_urdf_joint *joint) {
    const tum_xml *axis = tum_xml_child(element, "axis");
    if (joint->type == TUM_URDF_FIXED || joint->type == TUM_URDF_FLOATING || joint->type == TUM_URDF_SPHERICAL) {
        // These mean nothing to a fixed joint, and exporters write them all the same.
        tum_xml_mark_read(axis);
        if (joint->type == TUM_URDF_FIXED) {
            tum_xml_mark_read(tum_xml_child(element, "limit"));
            tum_xml_mark_read(tum_xml_child(element, "dynamics"));
        }
        return true;
    }
    if (!read_vector(reader, axis, "xyz", OPTIONAL, &joint->axis)) return false;
    if (dv3_length(joint->axis) < 1e-12) return tum_xml_refuse(axis, reader->error, "xyz has no direction");
    joint->axis = dv3_scale(joint->axis, 1 / dv3_length(joint->axis));
    if (joint->type == TUM_URDF_PLANAR) return true;

    const tum_xml *limit = tum_xml_child(element, "limit");
    const tum_xml *dynamics = tum_xml_child(element, "dynamics");
    joint->has_limits = limit && joint->type != TUM_URDF_CONTINUOUS;
    return (!joint->has_limits || (read_number(reader, limit, "lower", OPTIONAL, &joint->lower) &&
                                   read_number(reader, limit, "upper", OPTIONAL, &joint->upper))) &&
           read_number(reader, limit, "effort", OPTIONAL, &joint->effort) &&
           read_number(reader, limit, "velocity", OPTIONAL, &joint->velocity) &&
           read_amount(reader, dynamics, "damping", OPTIONAL, &joint->damping) &&
           read_amount(reader, dynamics, "friction", OPTIONAL, &joint->friction);
}

static bool read_joint(const urdf_reader *reader, const tum_xml *element) {
    tum_urdf *robot = reader->robot;
    tum_urdf_joint *joint = array_add(&robot->joints);
    *joint = (tum_urdf_joint){.line = element->line, .axis = {1, 0, 0}, .leader = TUM_NONE, .multiplier = 1};
    const char *type;
    if (!read_name(reader, element, reader->joint_indices, &joint->name) ||
        !read_text(reader, element, "type", NEEDED, &type))
        return false;
    while (joint->type < TUM_URDF_JOINT_TYPES && strcmp(type, joint_types[joint->type]) != 0) joint->type++;
    if (joint->type == TUM_URDF_JOINT_TYPES)
        return tum_xml_refuse(
            element, reader->error,
            "type: got \"%.40s\"; want revolute, continuous, prismatic, fixed, planar, floating or spherical", type);

    const tum_xml *parent, *child;
    if (!find_needed(reader, element, "parent", &parent) || !find_needed(reader, element, "child", &child) ||
        !read_reference(reader, parent, "link", reader->link_indices, &joint->parent) ||
        !read_reference(reader, child, "link", reader->link_indices, &joint->child))
        return false;
    tum_urdf_link *link = &robot->links.items[joint->child];
    if (link->joint != TUM_NONE)
        return tum_xml_refuse(child, reader->error,
                              "\"%.60s\" is already the child of the joint \"%.60s\", and URDF is a tree", link->name,
                              robot->joints.items[link->joint].name);
    link->joint = robot->joints.count - 1;
    return read_origin(reader, element, &joint->origin) && read_motion(reader, element, joint);
}

// One that mimics a joint with no coordinate is left unread, and so reported.
static bool read_mimic(const urdf_reader *reader, const tum_xml *element, tum_urdf_joint *joint) {
    tum_xml *mimic = tum_urdf_has_coordinate(joint) ? tum_xml_child(element, "mimic") : NULL;
    if (!mimic) return true;
    uint32_t leader;
    if (!read_reference(reader, mimic, "joint", reader->joint_indices, &leader)) return false;
    mimic->is_read = tum_urdf_has_coordinate(&reader->robot->joints.items[leader]);
    if (mimic->is_read) joint->leader = leader;
    return read_number(reader, mimic, "multiplier", OPTIONAL, &joint->multiplier) &&
           read_number(reader, mimic, "offset", OPTIONAL, &joint->offset);
}

// Climbs from each link to one that is in the order already, and adds those that it passed, from the top down.
static bool order_links(tum_urdf *robot, tum_error *error) {
    enum { UNSEEN, CLIMBED, ORDERED };
    uint8_t *states = tum_alloc(robot->links.count, sizeof *states);
    tum_indices climb = {0};
    bool good = true;
    for (uint32_t i = 0; good && i < robot->links.count; i++) {
        uint32_t at = i;
        while (at != TUM_NONE && states[at] == UNSEEN) {
            states[at] = CLIMBED;
            array_push(&climb, at);
            uint32_t joint = robot->links.items[at].joint;
            at = joint == TUM_NONE ? TUM_NONE : robot->joints.items[joint].parent;
        }
        if (!climb.count) continue;
        const tum_urdf_link *top = &robot->links.items[climb.items[climb.count - 1]];
        if (at != TUM_NONE && states[at] == CLIMBED)
            good =
                tum_fail(error, TUM_BAD_REQUEST, "line %u: the link \"%.80s\" is its own ancestor, and URDF is a tree",
                         top->line, top->name);
        else if (at == TUM_NONE && robot->order.count)
            good = tum_fail(error, TUM_BAD_REQUEST,
                            "line %u: no joint has the link \"%.60s\" as its child, and the root is \"%.60s\"",
                            top->line, top->name, robot->links.items[robot->order.items[0]].name);
        for (; climb.count; climb.count--) {
            states[climb.items[climb.count - 1]] = ORDERED;
            array_push(&robot->order, climb.items[climb.count - 1]);
        }
    }
    array_free(&climb);
    free(states);
    return good;
}

static const tum_xml *find_xacro(const tum_xml *element) {
    for (; element; element = element->next) {
        const tum_xml *found = strncmp(element->name, "xacro:", 6) ? find_xacro(element->first_child) : element;
        if (found) return found;
    }
    return NULL;
}

static bool read_robot(const urdf_reader *reader, tum_xml *root) {
    const tum_xml *xacro = find_xacro(root);
    if (xacro) return tum_xml_refuse(xacro, reader->error, RUN_XACRO);
    if (!tum_xml_is(root, "robot")) {
        const char *format = tum_xml_is(root, "sdf") ? "SDF" : tum_xml_is(root, "mujoco") ? "MJCF" : "XML";
        return tum_xml_refuse(root, reader->error, "this is %s, but not URDF, whose root is <robot>", format);
    }
    FOR_EACH_CHILD(link, root, "link") {
        if (!read_link(reader, link)) return false;
    }
    if (!reader->robot->links.count) return tum_xml_refuse(root, reader->error, "it has no <link>");
    FOR_EACH_CHILD(joint, root, "joint") {
        if (!read_joint(reader, joint)) return false;
    }
    uint32_t index = 0;
    FOR_EACH_CHILD(joint, root, "joint") {
        if (!read_mimic(reader, joint, &reader->robot->joints.items[index++])) return false;
    }
    return order_links(reader->robot, reader->error);
}

bool tum_is_urdf(const char *path) {
    const char *dot = strrchr(path, '.');
    if (dot && (!strcasecmp(dot, ".urdf") || !strcasecmp(dot, ".xacro"))) return true;
    if (dot && (!strcasecmp(dot, ".dae") || !strcasecmp(dot, ".stl"))) return false;
    size_t size;
    char *data = tum_read_whole_file(path, &size, &(tum_error){0});
    bool is_robot = data && tum_looks_like_xml((tum_bytes){.data = data, .size = size}) && !strstr(data, "<COLLADA");
    free(data);
    return is_robot;
}

bool tum_urdf_read(const char *path, tum_urdf *robot, tum_error *error) {
    *robot = (tum_urdf){0};
    size_t size;
    char *data = tum_read_whole_file(path, &size, error);
    if (data) robot->document = tum_xml_parse((tum_bytes){.data = data, .size = size}, error);
    free(data);
    urdf_reader reader = {
        .robot = robot, .link_indices = json_object(), .joint_indices = json_object(), .error = error};
    bool good = robot->document && read_robot(&reader, robot->document);
    json_decref(reader.link_indices);
    json_decref(reader.joint_indices);
    return good;
}

void tum_urdf_free(tum_urdf *robot) {
    for (uint32_t i = 0; i < robot->links.count; i++) array_free(&robot->links.items[i].collisions);
    array_free(&robot->links);
    array_free(&robot->joints);
    array_free(&robot->order);
    tum_xml_free(robot->document);
}
