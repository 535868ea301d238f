#include "server/convert/level_shapes.h"

#include "server/commands/shape_definition.h"
#include "server/convert/extras.h"

// A mesh that is scaled by more than this factor on every axis is in other units than the level, as in a model of
// millimetres or of quantized coordinates. It is converted, so that it is cooked at its true size.
#define MOST_SCALE_IN_METRES 500.0
// A body's scale is kept within this factor of 1. A node that is flattened further gets a shape of its own.
#define MOST_BODY_SCALE 1e5
// Floats leave an exporter's equal factors this far apart.
#define SCALE_NOISE 1e-6

tum_level_shapes tum_level_shapes_of(tum_draft *draft, const tum_model *model) {
    return (tum_level_shapes){.draft = draft,
                              .model = model,
                              .names = json_object(),
                              .shared = tum_alloc(model->meshes.count, sizeof(tum_shared_shape[2]))};
}

void tum_level_shapes_free(tum_level_shapes *shapes) {
    for (uint32_t i = 0; i < shapes->model->meshes.count; i++) {
        json_decref(shapes->shared[i][0].name);
        json_decref(shapes->shared[i][1].name);
    }
    free(shapes->shared);
    json_decref(shapes->names);
}

static double largest(dv3 a) { return fmax(fabs(a.x), fmax(fabs(a.y), fabs(a.z))); }
static double smallest(dv3 a) { return fmin(fabs(a.x), fmin(fabs(a.y), fabs(a.z))); }

dv3 tum_placed_size(const tum_placed_mesh *placed) {
    dv3 size = dv3_sub(placed->mesh->high, placed->mesh->low);
    const tum_affine *rest = &placed->map.rest;
    return (dv3){size.x * dv3_length(rest->x), size.y * dv3_length(rest->y), size.z * dv3_length(rest->z)};
}

bool tum_placed_has_area(const tum_placed_mesh *placed) {
    const dv3 *vertices = placed->mesh->vertices.items;
    const uint32_t *corners = placed->mesh->corners.items;
    for (uint32_t i = 0; i < placed->mesh->corners.count; i += 3) {
        dv3 a = tum_affine_vector(&placed->map.rest, dv3_sub(vertices[corners[i + 1]], vertices[corners[i]]));
        dv3 b = tum_affine_vector(&placed->map.rest, dv3_sub(vertices[corners[i + 2]], vertices[corners[i]]));
        // NaN counts, so that it is refused and not passed over.
        if (!(dv3_length(dv3_cross(a, b)) <= 1e-12 * dv3_length(a) * dv3_length(b))) return true;
    }
    return false;
}

void tum_set_scale(json_t *object, dv3 scale) {
    double noise = SCALE_NOISE * fabs(scale.x);
    if (fabs(scale.y - scale.x) > noise || fabs(scale.z - scale.x) > noise)
        json_object_set_new(object, "scale", tum_json_vector(scale));
    else if (fabs(scale.x - 1) > noise)
        json_object_set_new(object, "scale", tum_json_number(scale.x));
}

// Returns a new reference, or NULL. `is_marked` is set if the designer gave it keys.
static json_t *material_definition(tum_level_shapes *shapes, uint32_t index, bool *is_marked) {
    if (index == TUM_NONE) return json_pack("{ss}", "name", "default");
    tum_model_label label = shapes->model->materials.items[index];
    const char *name = label.name ? json_string_value(label.name) : "";
    json_t *material = json_pack(
        "{so}", "name", name[0] ? json_string(tum_shortened_name(name).text) : json_sprintf("material%u", index));

    const tum_schema *schema = tum_find_field(&tum_shape_schema, "materials")->item->schema;
    json_t *keys = json_object();
    bool ok = tum_gather_extras(label.extras, keys, &shapes->draft->fault);
    tum_coerce_extras(keys, schema);
    *is_marked |= json_object_size(keys) > 0;
    json_object_update_new(material, keys);
    if (ok && tum_draft_check(shapes->draft, material, schema, &tum_extras_path)) return material;
    tum_draft_blame(shapes->draft, "material %s", tum_quote(tum_text_of(name)).text);
    json_decref(material);
    return NULL;
}

// One material with no keys tells nothing that the body doesn't.
static bool add_materials(tum_level_shapes *shapes, const tum_model_mesh *mesh, json_t *definition) {
    json_t *materials = json_array();
    json_t *material_of = json_array();
    tum_table places = {0}; // by the model's index
    bool is_marked = false;
    bool ok = true;
    for (uint32_t i = 0; ok && i < mesh->materials.count; i++) {
        uint32_t index = mesh->materials.items[i];
        if (tum_table_find(&places, index) == TUM_NONE) {
            tum_table_add(&places, index, places.count);
            ok = !json_array_append_new(materials, material_definition(shapes, index, &is_marked));
        }
        json_array_append_new(material_of, json_integer(tum_table_find(&places, index)));
    }
    if (is_marked || (places.count > 1 && places.count <= TUM_MAX_MATERIALS)) {
        json_object_set(definition, "materials", materials);
        json_object_set(definition, "material_of", material_of);
    }
    tum_table_free(&places);
    json_decref(materials);
    json_decref(material_of);
    return ok;
}

// Defines the mesh as `map` leaves it. Returns a new reference to the shape's name, or NULL.
static json_t *define(tum_level_shapes *shapes, const tum_placed_mesh *placed, const tum_affine *map, bool is_hull) {
    tum_model_mesh mesh = {0};
    tum_error error;
    json_t *definition = NULL;
    bool ok = tum_model_mesh_append(&mesh, placed->mesh, map, &error) ||
              tum_refuse_error(&shapes->draft->fault, NULL, &error);
    if (ok) {
        tum_model_mesh_share_vertices(&mesh);
        definition = tum_mesh_definition(&mesh, is_hull);
        ok = is_hull || add_materials(shapes, &mesh, definition);
    }
    tum_model_mesh_free(&mesh);

    const char *wanted = json_string_value(placed->mesh->label.name);
    tum_name name = tum_unique_shape_name(shapes->names, wanted && wanted[0] ? wanted : placed->name);
    ok = ok && tum_draft_add_shape(shapes->draft, name.text, json_incref(definition));
    json_decref(definition);
    if (!ok) json_object_del(shapes->names, name.text);
    return ok ? json_string(name.text) : NULL;
}

static bool is_moderate(dv3 scale) {
    return largest(scale) <= MOST_BODY_SCALE && smallest(scale) >= 1 / MOST_BODY_SCALE;
}

static bool use_cooked(tum_level_shapes *shapes, const tum_placed_mesh *placed, bool is_hull, json_t *body) {
    dv3 scale = placed->map.scale;
    if (placed->index != TUM_NONE && !placed->map.is_sheared) {
        tum_shared_shape *shared = &shapes->shared[placed->index][is_hull];
        double extent = largest(dv3_sub(placed->mesh->high, placed->mesh->low));
        bool is_in_metres = extent >= 10 * TUM_MIN_SIZE && largest(scale) > 1 / MOST_SCALE_IN_METRES &&
                            smallest(scale) < MOST_SCALE_IN_METRES;
        if (!shared->name) shared->factor = is_in_metres ? 1 : largest(scale);
        scale = dv3_scale(scale, 1 / shared->factor);
        if (is_moderate(scale)) {
            tum_affine to_metres = tum_scaling((dv3){shared->factor, shared->factor, shared->factor});
            if (!shared->name) shared->name = define(shapes, placed, &to_metres, is_hull);
            if (!shared->name) return false;
            json_object_set(body, "shape", shared->name);
            tum_set_scale(body, scale);
            return true;
        }
    }
    return !json_object_set_new(body, "shape", define(shapes, placed, &placed->map.rest, is_hull));
}

// The box that bounds it in the body's frame, or the sphere about that box's centre.
static bool use_primitive(tum_level_shapes *shapes, const tum_placed_mesh *placed, bool is_box, json_t *body) {
    tum_model_mesh mesh = {0};
    tum_error error;
    bool ok = tum_model_mesh_append(&mesh, placed->mesh, &placed->map.rest, &error) ||
              tum_refuse_error(&shapes->draft->fault, NULL, &error);
    tum_model_mesh_find_bounds(&mesh);
    dv3 center = dv3_scale(dv3_add(mesh.low, mesh.high), 0.5);
    dv3 size = dv3_sub(mesh.high, mesh.low);
    size = (dv3){fmax(size.x, TUM_MIN_SIZE), fmax(size.y, TUM_MIN_SIZE), fmax(size.z, TUM_MIN_SIZE)};
    double radius = TUM_MIN_SIZE;
    for (uint32_t i = 0; i < mesh.vertices.count; i++)
        radius = fmax(radius, dv3_length(dv3_sub(mesh.vertices.items[i], center)));
    tum_model_mesh_free(&mesh);

    json_t *shape = is_box ? json_pack("{ss so}", "type", "box", "size", tum_json_vector(size))
                           : json_pack("{ss so}", "type", "sphere", "radius", tum_json_number(radius));
    if (largest(center) > SCALE_NOISE * largest(size))
        shape = json_pack("{ss s[{so so}]}", "type", "compound", "parts", "shape", shape, "position",
                          tum_json_vector(center));
    json_object_set_new(body, "shape", shape);
    return ok;
}

bool tum_fit_shape(tum_level_shapes *shapes, const tum_placed_mesh *placed, tum_fit fit, json_t *body) {
    return fit == TUM_FIT_BOX || fit == TUM_FIT_SPHERE ? use_primitive(shapes, placed, fit == TUM_FIT_BOX, body)
                                                       : use_cooked(shapes, placed, fit == TUM_FIT_HULL, body);
}
