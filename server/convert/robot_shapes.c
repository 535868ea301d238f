// The shapes of a robot's links.
#include "server/convert/robot_plan.h"
#include "server/import/mesh_file.h"

// A cylinder or a capsule lies along Z in URDF, and along Y here.
static const tum_affine Y_TO_Z = {.x = {1, 0, 0}, .y = {0, 0, 1}, .z = {0, -1, 0}};

static double at_least_min(tum_robot_plan *plan, const tum_urdf_link *link, double size) {
    if (size < TUM_MIN_SIZE) tum_draft_note(plan->draft, "a size under 1 mm is raised to that, in", link->name);
    return fmax(size, TUM_MIN_SIZE);
}

static json_t *primitive_definition(tum_robot_plan *plan, const tum_urdf_link *link,
                                    const tum_urdf_collision *collision) {
    if (collision->geometry == TUM_URDF_BOX) {
        dv3 size = {at_least_min(plan, link, collision->size.x), at_least_min(plan, link, collision->size.y),
                    at_least_min(plan, link, collision->size.z)};
        return json_pack("{ss so}", "type", "box", "size", tum_json_vector(size));
    }
    double radius = at_least_min(plan, link, collision->radius);
    bool is_capsule = collision->geometry == TUM_URDF_CAPSULE;
    if (collision->geometry == TUM_URDF_SPHERE || (is_capsule && collision->length < 1e-6))
        return json_pack("{ss so}", "type", "sphere", "radius", tum_json_number(radius));
    double height = is_capsule ? collision->length + 2 * radius : at_least_min(plan, link, collision->length);
    return json_pack("{ss so so}", "type", is_capsule ? "capsule" : "cylinder", "radius", tum_json_number(radius),
                     "height", tum_json_number(height));
}

static json_t *bounding_box_definition(tum_model_mesh *mesh) {
    tum_model_mesh_find_bounds(mesh);
    dv3 size = dv3_sub(mesh->high, mesh->low);
    size = (dv3){fmax(size.x, TUM_MIN_SIZE), fmax(size.y, TUM_MIN_SIZE), fmax(size.z, TUM_MIN_SIZE)};
    return json_pack("{ss s[{s{ss so} so}]}", "type", "compound", "parts", "shape", "type", "box", "size",
                     tum_json_vector(size), "position",
                     tum_json_vector(dv3_scale(dv3_add(mesh->low, mesh->high), 0.5)));
}

// As itself if it can be. Robots' meshes are made for drawing, and some are sheets or too intricate to decompose.
static bool define_mesh(tum_robot_plan *plan, tum_model_mesh *mesh, const char *name, bool is_static) {
    tum_draft *draft = plan->draft;
    bool wants_mesh = !plan->options->uses_hulls && mesh->corners.count;
    if (wants_mesh) {
        json_t *exact = tum_mesh_definition(mesh, false);
        if (is_static ? tum_draft_add_shape(draft, name, exact) : tum_draft_add_solid_shape(draft, name, exact))
            return true;
    }
    if (tum_draft_add_shape(draft, name, tum_mesh_definition(mesh, true))) {
        if (wants_mesh) tum_draft_note(draft, "collides as its convex hull, since it can't be made solid", name);
        return true;
    }
    tum_draft_note(draft, "collides as a box, since it is flat or under 1 mm thick", name);
    return tum_draft_add_shape(draft, name, bounding_box_definition(mesh));
}

static bool read_mesh(tum_robot_plan *plan, const char *path, dv3 scale, tum_model_mesh *mesh) {
    tum_error error;
    tum_affine scaling = tum_scaling(scale);
    if (!tum_read_whole_model(path, TUM_AS_LINK, &scaling, mesh, &error))
        return tum_refuse_error(&plan->draft->fault, NULL, &error);
    tum_model_mesh_share_vertices(mesh);
    return true;
}

// Returns a new reference to the shape's name, or NULL.
static json_t *mesh_shape(tum_robot_plan *plan, const tum_urdf_collision *collision, bool is_static) {
    dv3 scale = collision->size;
    json_t *key = json_sprintf("%a %a %a %d %s", scale.x, scale.y, scale.z, is_static, collision->filename);
    json_t *known = json_incref(json_object_get(plan->meshes, json_string_value(key)));
    char *path =
        known ? NULL
              : tum_find_robot_file(plan->path, &plan->options->packages, collision->filename, &plan->draft->fault);
    tum_model_mesh mesh = {0};
    if (path && read_mesh(plan, path, scale, &mesh)) {
        const char *slash = strrchr(collision->filename, '/');
        tum_name name = tum_unique_shape_name(plan->shape_names, slash ? slash + 1 : collision->filename);
        if (define_mesh(plan, &mesh, name.text, is_static)) {
            known = json_string(name.text);
            json_object_set(plan->meshes, json_string_value(key), known);
        }
    }
    if (!known) tum_draft_blame(plan->draft, "line %u: <mesh>: %.200s", collision->line, collision->filename);
    tum_model_mesh_free(&mesh);
    free(path);
    json_decref(key);
    return known;
}

static bool add_parts(tum_robot_plan *plan, uint32_t index) {
    const tum_urdf_link *link = &plan->urdf.links.items[index];
    tum_link_plan *host = &plan->links[plan->links[index].host];
    tum_affine from_world = tum_rigid_inverse(&host->pose);
    tum_affine to_host = tum_affine_compose(&from_world, &plan->links[index].pose);
    if (link->has_visual && !link->collisions.count)
        tum_draft_note(plan->draft, "touches nothing, as it has a <visual> but no <collision>", link->name);

    for (uint32_t i = 0; i < link->collisions.count; i++) {
        const tum_urdf_collision *collision = &link->collisions.items[i];
        json_t *shape = collision->geometry == TUM_URDF_MESH ? mesh_shape(plan, collision, host->is_static)
                                                             : primitive_definition(plan, link, collision);
        if (!shape) return false;
        tum_affine placed = tum_affine_compose(&to_host, &collision->origin);
        if (collision->geometry == TUM_URDF_CYLINDER || collision->geometry == TUM_URDF_CAPSULE)
            placed = tum_affine_compose(&placed, &Y_TO_Z);
        json_t *part = json_pack("{so}", "shape", shape);
        tum_set_pose(part, &placed);
        if (!host->parts) host->parts = json_array();
        json_array_append_new(host->parts, part);
    }
    return true;
}

static bool name_shape(tum_robot_plan *plan, uint32_t index) {
    const tum_urdf_link *link = &plan->urdf.links.items[index];
    tum_link_plan *host = &plan->links[index];
    const json_t *first = json_array_get(host->parts, 0);
    bool is_plain = json_array_size(host->parts) == 1 && json_object_size(first) == 1;
    json_t *shape = is_plain ? json_incref(json_object_get(first, "shape"))
                             : json_pack("{ss sO}", "type", "compound", "parts", host->parts);
    if (json_is_string(shape)) {
        host->shape = shape;
        return true;
    }
    tum_name name = tum_unique_shape_name(plan->shape_names, link->name);
    host->shape = json_string(name.text);
    return tum_draft_add_shape(plan->draft, name.text, shape) ||
           tum_draft_blame(plan->draft, "line %u: the shape of %s", link->line,
                           tum_quote(tum_text_of(link->name)).text);
}

bool tum_add_link_shapes(tum_robot_plan *plan) {
    for (uint32_t i = 0; i < plan->urdf.links.count; i++)
        if (!add_parts(plan, i)) return false;
    for (uint32_t i = 0; i < plan->urdf.links.count; i++)
        if (plan->links[i].parts && !name_shape(plan, i)) return false;
    return true;
}
