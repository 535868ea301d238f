#include "server/convert/level.h"

#include <ctype.h>
#include <strings.h>

#include "server/commands/body_definition.h"
#include "server/commands/settings.h"
#include "server/convert/extras.h"
#include "server/convert/level_shapes.h"
#include "server/import/model_file.h"

// A node's keys that are for the importer, and then a body's.
enum { IGNORE, SPAWN_POINT };
static const tum_field own_fields[] = {
    [IGNORE] = FIELD("ignore", BOOL, "Leaves out the node and all below it."),
    [SPAWN_POINT] = FIELD("spawn_point", BOOL, "Makes it a spawn point, and no body."),
};
static const tum_schema node_schema = {TUM_FIELDS(own_fields), .more = &tum_body_schema, .partial = true};

static const char *const fit_names[TUM_FITS] = {"mesh", "hull", "box", "sphere"};

// What is to become of a node.
typedef struct {
    json_t *keys; // a body's, from its extras and its mesh's
    json_t *name; // of its body, once that is settled
    uint32_t first_instance, instance_count;
    uint32_t gatherer;       // the empty node whose body takes its meshes, which may be itself; or TUM_NONE
    tum_model_mesh gathered; // those meshes, in the model's frame
    bool is_ignored, is_spawn_point;
    bool moves; // whether it or a node above it has a body that is not static
} node_plan;

typedef struct {
    tum_draft *draft;
    tum_model model;
    const tum_affine *placement;
    node_plan *plans;
    tum_level_shapes shapes;
    json_t *names, *spawn_points;
} level;

static const char *text_or_empty(const json_t *text) { return json_is_string(text) ? json_string_value(text) : ""; }

static bool blame_node(level *l, uint32_t index) {
    const tum_model_node *node = &l->model.nodes.items[index];
    const char *name = text_or_empty(node->label.name);
    return name[0] ? tum_draft_blame(l->draft, "node %s", tum_quote(tum_text_of(name)).text)
                   : tum_draft_blame(l->draft, "nodes[%u]", node->number);
}

static const tum_model_mesh *mesh_of(const level *l, const node_plan *plan) {
    return plan->instance_count ? &l->model.meshes.items[l->model.instances.items[plan->first_instance].mesh] : NULL;
}

// "Spawn", "spawn.001" and "SpawnPoint_2", but not "spawner".
static bool is_named_as_spawn_point(const char *name) {
    if (strncasecmp(name, "spawn", 5) != 0) return false;
    name += 5;
    if (!strncasecmp(name, "point", 5)) name += 5;
    return !isalpha((unsigned char)name[0]);
}

static void imply(json_t *keys, const char *cause, const char *key, json_t *value) {
    if (json_object_get(keys, cause) && !json_object_get(keys, key)) json_object_set(keys, key, value);
    json_decref(value);
}

static bool read_keys(level *l, uint32_t index) {
    node_plan *plan = &l->plans[index];
    const tum_model_node *node = &l->model.nodes.items[index];
    const tum_model_mesh *mesh = mesh_of(l, plan);
    json_t *keys = plan->keys = json_object();
    if ((mesh && !tum_gather_extras(mesh->label.extras, keys, &l->draft->fault)) ||
        !tum_gather_extras(node->label.extras, keys, &l->draft->fault))
        return false;
    tum_coerce_extras(keys, &node_schema);
    if (!tum_draft_check(l->draft, keys, &node_schema, &tum_extras_path)) return false;

    plan->is_ignored = json_is_true(json_object_get(keys, own_fields[IGNORE].name));
    plan->is_spawn_point =
        json_is_true(json_object_get(keys, own_fields[SPAWN_POINT].name)) ||
        (!mesh && !json_object_size(keys) && is_named_as_spawn_point(text_or_empty(node->label.name)));
    for (size_t i = 0; i < TUM_COUNT_OF(own_fields); i++) json_object_del(keys, own_fields[i].name);
    imply(keys, "path", "motion", json_string("kinematic"));
    imply(keys, "vehicle", "motion", json_string("dynamic"));
    imply(keys, "fluid", "sensor", json_true());
    return true;
}

static bool gather_meshes(level *l, const node_plan *plan) {
    tum_model_mesh *whole = &l->plans[plan->gatherer].gathered;
    for (uint32_t i = 0; i < plan->instance_count; i++) {
        const tum_model_instance *instance = &l->model.instances.items[plan->first_instance + i];
        const tum_model_mesh *mesh = &l->model.meshes.items[instance->mesh];
        tum_error error;
        if (!tum_model_check_size(whole->vertices.count + mesh->vertices.count,
                                  (whole->corners.count + mesh->corners.count) / 3, &error) ||
            !tum_model_mesh_append(whole, mesh, &instance->transform, &error))
            return tum_refuse_error(&l->draft->fault, NULL, &error);
    }
    return true;
}

static bool plan_node(level *l, uint32_t index) {
    node_plan *plan = &l->plans[index];
    uint32_t above = l->model.nodes.items[index].parent;
    const node_plan *parent = above == TUM_NONE ? &(node_plan){.gatherer = TUM_NONE} : &l->plans[above];
    plan->is_ignored = parent->is_ignored;
    if (!plan->is_ignored && !read_keys(l, index)) return false;
    if (plan->is_ignored) return true;

    const json_t *motion = json_object_get(plan->keys, "motion");
    plan->moves = parent->moves || (json_is_string(motion) && strcmp(json_string_value(motion), "static") != 0);
    plan->gatherer = parent->gatherer;
    if (json_object_size(plan->keys) || plan->is_spawn_point) {
        bool has_shape = plan->instance_count || json_is_object(json_object_get(plan->keys, "shape"));
        plan->gatherer = has_shape || plan->is_spawn_point ? TUM_NONE : index;
    }
    return plan->gatherer == TUM_NONE || gather_meshes(l, plan);
}

static bool has_body(const level *l, uint32_t index) {
    const node_plan *plan = &l->plans[index];
    if (plan->is_ignored || plan->is_spawn_point) return false;
    return json_object_size(plan->keys) || (plan->instance_count && plan->gatherer == TUM_NONE);
}

// Names that the designer chose are settled first, so that none is lost to a name made up for another node.
static void name_bodies(level *l) {
    enum { BY_KEY, BY_NODE, MADE_UP, ROUNDS };
    for (int round = 0; round < ROUNDS; round++) {
        for (uint32_t i = 0; i < l->model.nodes.count; i++) {
            node_plan *plan = &l->plans[i];
            if (plan->name || !has_body(l, i)) continue;
            const tum_model_node *node = &l->model.nodes.items[i];
            const char *own = text_or_empty(json_object_get(plan->keys, "name"));
            if (!own[0] && round >= BY_NODE) own = text_or_empty(node->label.name);
            if (round < MADE_UP && (!own[0] || json_object_get(l->names, tum_shortened_name(own).text))) continue;

            char numbered[24];
            snprintf(numbered, sizeof numbered, "node%u", node->number);
            const char *of_mesh = plan->instance_count ? text_or_empty(mesh_of(l, plan)->label.name) : "";
            tum_name name = tum_unique_name(l->names, own[0] ? own : of_mesh[0] ? of_mesh : numbered);
            if (own[0] && strcmp(own, name.text) != 0) tum_draft_note(l->draft, TUM_NOTE_RENAMED, name.text);
            plan->name = json_string(name.text);
        }
    }
}

static bool give_shape(level *l, const node_plan *plan, const tum_placed_mesh *placed, json_t *body) {
    json_t *wanted = json_object_get(plan->keys, "shape");
    if (json_is_object(wanted)) {
        json_object_set(body, "shape", wanted);
        tum_set_scale(body, placed->map.scale);
        return true;
    }
    if (json_is_string(wanted)) {
        for (tum_fit fit = 0; fit < TUM_FITS; fit++)
            if (!strcasecmp(json_string_value(wanted), fit_names[fit]))
                return tum_fit_shape(&l->shapes, placed, fit, body);
        return tum_refuse_at(&l->draft->fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(&tum_extras_path, "shape"),
                             "got %s; want \"mesh\", \"hull\", \"box\", \"sphere\" or a shape's definition",
                             tum_quote(tum_text_of(json_string_value(wanted))).text);
    }
    // A mesh that isn't dynamic has no inside to sense. A flat one has no hull, and senses what crosses it.
    bool is_sensor = json_is_true(json_object_get(plan->keys, "sensor"));
    dv3 size = tum_placed_size(placed);
    bool is_flat = fmin(size.x, fmin(size.y, size.z)) < 2 * TUM_MIN_SIZE;
    return (is_sensor && !is_flat && tum_fit_shape(&l->shapes, placed, TUM_FIT_HULL, body)) ||
           tum_fit_shape(&l->shapes, placed, TUM_FIT_MESH, body);
}

// The designer's vector is along the node's axes, and a body's axes are never mirrored.
static void mirror_surface_velocity(json_t *body, dv3 scale) {
    const json_t *given = json_object_get(body, "surface_velocity");
    if (!json_is_array(given)) return;
    double velocity[3] = {scale.x, scale.y, scale.z};
    for (size_t i = 0; i < 3; i++) velocity[i] = copysign(1, velocity[i]) * json_number_value(json_array_get(given, i));
    json_object_set_new(body, "surface_velocity", tum_json_numbers(velocity, 3));
}

static bool add_body(level *l, const node_plan *plan, const tum_placed_mesh *placed) {
    bool is_marked = json_object_size(plan->keys);
    dv3 size = tum_placed_size(placed);
    const char *flaw = NULL;
    if (!is_marked && !tum_placed_has_area(placed)) flaw = "left out, as only points or lines";
    if (!json_is_object(json_object_get(plan->keys, "shape")) && fmax(size.x, fmax(size.y, size.z)) < TUM_MIN_SIZE)
        flaw = "left out, as under 1 mm across";
    if (flaw) {
        tum_draft_note(l->draft, flaw, placed->name);
        return true;
    }
    if (plan->moves && !json_object_get(plan->keys, "motion"))
        tum_draft_note(
            l->draft,
            "static, though below a node that moves; set tumble.ignore, or put the keys on an empty node above both",
            placed->name);

    json_t *body = json_pack("{ss ss}", "name", placed->name, "motion", "static");
    if (!give_shape(l, plan, placed, body)) {
        json_decref(body);
        return false;
    }
    tum_set_pose(body, &placed->map.rigid);
    const char *key;
    json_t *value;
    json_object_foreach(plan->keys, key, value) {
        if (strcmp(key, "name") != 0 && strcmp(key, "shape") != 0 && !json_is_null(value))
            json_object_set(body, key, value);
    }
    if (json_object_get(body, "repeat")) json_object_del(body, "name");
    mirror_surface_velocity(body, placed->map.scale);
    return tum_draft_add_body(l->draft, body, is_marked ? &tum_extras_path : NULL);
}

static bool is_finite(const tum_affine *map) {
    return isfinite(dv3_length(map->x) + dv3_length(map->y) + dv3_length(map->z) + dv3_length(map->origin));
}

// The body of a node that has no mesh: its shape is defined in its keys, or is that of the meshes below it.
static bool add_empty_node(level *l, const node_plan *plan, const tum_affine *to_world) {
    tum_model_mesh mesh = {0};
    tum_placed_mesh placed = {
        .mesh = &mesh, .index = TUM_NONE, .map = tum_factor_map(to_world), .name = json_string_value(plan->name)};
    if (plan->gatherer == TUM_NONE) return add_body(l, plan, &placed);
    if (!plan->gathered.vertices.count)
        return tum_refuse_at(&l->draft->fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(&tum_extras_path, "shape"),
                             "missing; a node with no mesh in it or below it wants a shape's definition");

    tum_affine from_world = tum_rigid_inverse(&placed.map.rigid);
    tum_affine to_body = tum_affine_compose(&from_world, l->placement);
    placed.map.rest = TUM_AFFINE_IDENTITY;
    tum_error error;
    bool ok = tum_model_mesh_append(&mesh, &plan->gathered, &to_body, &error) ||
              tum_refuse_error(&l->draft->fault, NULL, &error);
    tum_model_mesh_find_bounds(&mesh);
    ok = ok && add_body(l, plan, &placed);
    tum_model_mesh_free(&mesh);
    return ok;
}

static bool add_node(level *l, uint32_t index) {
    const node_plan *plan = &l->plans[index];
    if (plan->is_ignored) return true;
    tum_affine to_world = tum_affine_compose(l->placement, &l->model.nodes.items[index].transform);
    if (plan->is_spawn_point) json_array_append_new(l->spawn_points, tum_json_point(to_world.origin));
    if (!has_body(l, index)) return true;
    if (!plan->instance_count) return add_empty_node(l, plan, &to_world);

    for (uint32_t i = 0; i < plan->instance_count; i++) {
        const tum_model_instance *instance = &l->model.instances.items[plan->first_instance + i];
        to_world = tum_affine_compose(l->placement, &instance->transform);
        if (!is_finite(&to_world))
            return tum_refuse(&l->draft->fault, TUM_CODE_BAD_REQUEST, "its transform is NaN or infinite");
        const char *first = json_string_value(plan->name);
        tum_name name = i ? tum_unique_name(l->names, first) : tum_shortened_name(first);
        tum_placed_mesh placed = {.mesh = &l->model.meshes.items[instance->mesh],
                                  .index = instance->mesh,
                                  .map = tum_factor_map(&to_world),
                                  .name = name.text};
        if (!add_body(l, plan, &placed)) return false;
    }
    return true;
}

static bool add_settings(level *l) {
    json_t *settings = json_object();
    if (json_array_size(l->spawn_points)) json_object_set(settings, "spawn_points", l->spawn_points);
    bool ok = tum_draft_set_settings(l->draft, settings, NULL);

    settings = json_object();
    bool is_read = ok && tum_gather_extras(l->model.extras, settings, &l->draft->fault);
    tum_coerce_extras(settings, &tum_settings_schema);
    is_read = is_read && tum_draft_set_settings(l->draft, json_incref(settings), &tum_extras_path);
    json_decref(settings);
    return ok && (is_read || tum_draft_blame(l->draft, "the scene"));
}

static bool convert(level *l) {
    for (uint32_t i = 0; i < l->model.meshes.count; i++) tum_model_mesh_find_bounds(&l->model.meshes.items[i]);
    // A node's instances are listed together.
    for (uint32_t i = 0; i < l->model.instances.count; i++) {
        node_plan *plan = &l->plans[l->model.instances.items[i].node];
        if (!plan->instance_count++) plan->first_instance = i;
    }
    for (uint32_t i = 0; i < l->model.nodes.count; i++)
        if (!plan_node(l, i)) return blame_node(l, i);
    name_bodies(l);
    for (uint32_t i = 0; i < l->model.nodes.count; i++)
        if (!add_node(l, i)) return blame_node(l, i);
    if (!json_array_size(l->draft->bodies) && !json_array_size(l->spawn_points))
        return tum_refuse(&l->draft->fault, TUM_CODE_BAD_REQUEST, "it has no surface: no node makes a body");
    return add_settings(l);
}

// An STL or a PLY is one node, with no name but the file's.
static void name_after_file(tum_model *model, const char *path) {
    if (model->nodes.count != 1 || model->nodes.items[0].label.name) return;
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *dot = strrchr(name, '.');
    model->nodes.items[0].label.name = tum_model_name(name, dot ? (size_t)(dot - name) : strlen(name));
}

bool tum_draft_level(tum_draft *draft, const char *path, const tum_affine *placement) {
    level l = {.draft = draft, .placement = placement};
    tum_error error;
    if (!tum_model_read(path, TUM_AS_LEVEL, &l.model, &error)) return tum_refuse_error(&draft->fault, NULL, &error);
    name_after_file(&l.model, path);
    l.plans = tum_alloc(l.model.nodes.count, sizeof *l.plans);
    l.shapes = tum_level_shapes_of(draft, &l.model);
    l.names = json_object();
    l.spawn_points = json_array();
    bool ok = convert(&l);

    for (uint32_t i = 0; i < l.model.nodes.count; i++) {
        json_decref(l.plans[i].keys);
        json_decref(l.plans[i].name);
        tum_model_mesh_free(&l.plans[i].gathered);
    }
    free(l.plans);
    tum_level_shapes_free(&l.shapes);
    json_decref(l.names);
    json_decref(l.spawn_points);
    tum_model_free(&l.model);
    return ok;
}
