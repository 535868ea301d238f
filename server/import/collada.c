// Collada 1.4 and 1.5: a document's units, and its scene's tree of nodes.
#include "server/import/collada.h"

#include <stdio.h>
#include <string.h>

#include "server/import/formats.h"
#include "server/import/lexer.h"

// A node may be used in many places, and within itself.
enum { MAX_NODE_DEPTH = 256, MAX_NODES = 2000000 };

// Exporters repeat an id among elements of different kinds.
static json_t *key_of(const char *name, const char *id) { return json_sprintf("%s#%s", name, id); }

static void find_targets(tum_collada *file, tum_xml *element) {
    for (; element; element = element->next) {
        const char *id = tum_xml_get(element, "id");
        json_t *key = id ? key_of(element->name, id) : NULL;
        if (key && !json_object_get(file->by_id, json_string_value(key))) {
            json_object_set_new(file->by_id, json_string_value(key), json_integer(file->targets.count));
            array_push(&file->targets, (tum_collada_target){.element = element});
        }
        json_decref(key);
        find_targets(file, element->first_child);
    }
}

tum_collada_target *tum_collada_follow(tum_collada *file, const tum_xml *from, const char *attribute,
                                       const char *name) {
    const char *url = tum_xml_get(from, attribute);
    if (!url) url = "";
    json_t *key = key_of(name, url + (url[0] == '#'));
    const json_t *index = json_object_get(file->by_id, json_string_value(key));
    json_decref(key);
    if (index) return &file->targets.items[json_integer_value(index)];
    tum_xml_refuse(from, file->error, "%s: this file has no <%s> \"%.80s\"", attribute, name, url);
    return NULL;
}

bool tum_collada_read_numbers(tum_collada *file, const tum_xml *element, tum_collada_numbers *numbers) {
    numbers->count = 0;
    if (!element || !element->text.items) return true;
    tum_lexer lexer = tum_lexer_of((tum_bytes){.data = element->text.items, .size = element->text.count}, file->error);
    lexer.line = element->line;
    for (tum_bytes word; (word = tum_next_word_across_lines(&lexer)).size;)
        if (!tum_word_to_number(word, array_add(numbers))) return tum_refuse_word(&lexer, word, "a number");
    return true;
}

static bool read_tuple(tum_collada *file, const tum_xml *element, uint32_t count, double *tuple) {
    tum_collada_numbers numbers = {0};
    bool good = tum_collada_read_numbers(file, element, &numbers) &&
                (numbers.count == count ||
                 tum_xml_refuse(element, file->error, "got %u numbers; want %u", numbers.count, count));
    for (uint32_t i = 0; good && i < count; i++) tuple[i] = numbers.items[i];
    array_free(&numbers);
    return good;
}

// Applies an element to `map` if it is a transform.
static bool apply_transform(tum_collada *file, const tum_xml *element, tum_affine *map) {
    double n[16] = {0};
    tum_affine local = TUM_AFFINE_IDENTITY;
    if (tum_xml_is(element, "matrix") || tum_xml_is(element, "bind_shape_matrix")) {
        if (!read_tuple(file, element, 16, n)) return false;
        local = (tum_affine){{n[0], n[4], n[8]}, {n[1], n[5], n[9]}, {n[2], n[6], n[10]}, {n[3], n[7], n[11]}};
    } else if (tum_xml_is(element, "translate")) {
        if (!read_tuple(file, element, 3, n)) return false;
        local.origin = (dv3){n[0], n[1], n[2]};
    } else if (tum_xml_is(element, "scale")) {
        if (!read_tuple(file, element, 3, n)) return false;
        local = (tum_affine){.x = {n[0], 0, 0}, .y = {0, n[1], 0}, .z = {0, 0, n[2]}};
    } else if (tum_xml_is(element, "rotate")) {
        if (!read_tuple(file, element, 4, n)) return false;
        dv3 axis = {n[0], n[1], n[2]};
        if (dv3_length(axis) > 0)
            local = tum_affine_rotation(dv3_scale(axis, 1 / dv3_length(axis)), n[3] * (M_PI / 180));
    } else if (tum_xml_is(element, "skew") ||
               (tum_xml_is(element, "lookat") && !tum_xml_child(element->parent, "instance_camera") &&
                !tum_xml_child(element->parent, "instance_light"))) {
        return tum_xml_refuse(element, file->error, "it can't be read; export transforms as matrices");
    }
    *map = tum_affine_compose(map, &local);
    return true;
}

static tum_model_label label_of(const tum_xml *element) {
    const char *name = tum_xml_get(element, "name");
    return (tum_model_label){.name = json_string(name && name[0] ? name : tum_xml_get(element, "id"))};
}

static bool place_geometry(tum_collada *file, tum_collada_target *geometry, uint32_t node, const tum_affine *map) {
    if (!geometry) return false;
    tum_model *model = file->model;
    if (!geometry->mesh) {
        geometry->mesh = 1 + tum_model_add_mesh(model);
        tum_model_mesh *mesh = &model->meshes.items[geometry->mesh - 1];
        mesh->label = label_of(geometry->element);
        if (!tum_collada_read_mesh(file, geometry->element, mesh)) return false;
    }
    tum_model_instance instance = {.mesh = geometry->mesh - 1, .node = node, .transform = *map};
    return !model->meshes.items[instance.mesh].vertices.count || tum_model_add_instance(model, instance, file->error);
}

// A skinned or morphed mesh is taken as it is stored, with no pose.
static bool place_controller(tum_collada *file, const tum_xml *instance, uint32_t node, tum_affine map) {
    const tum_collada_target *controller = tum_collada_follow(file, instance, "url", "controller");
    if (!controller) return false;
    const tum_xml *skin = tum_xml_child(controller->element, "skin");
    const tum_xml *bind_shape = tum_xml_child(skin, "bind_shape_matrix");
    if (bind_shape && !apply_transform(file, bind_shape, &map)) return false;
    // A skin's source is a geometry, or the controller of a morph.
    const tum_collada_target *inner = skin ? tum_collada_follow(file, skin, "source", "controller") : controller;
    const tum_xml *source = inner ? tum_xml_child(inner->element, "morph") : skin;
    if (!source) return tum_xml_refuse(controller->element, file->error, "it has no geometry");
    return place_geometry(file, tum_collada_follow(file, source, "source", "geometry"), node, &map);
}

static bool add_node(tum_collada *file, const tum_xml *element, uint32_t parent, tum_affine map, uint32_t depth) {
    uint32_t node = file->model->nodes.count;
    if (depth == MAX_NODE_DEPTH)
        return tum_xml_refuse(element, file->error, "it holds itself, or is over %d deep", MAX_NODE_DEPTH);
    if (node == MAX_NODES) return tum_fail(file->error, TUM_LIMIT, "it has more than the limit of %d nodes", MAX_NODES);
    for (const tum_xml *child = element->first_child; child; child = child->next)
        if (!apply_transform(file, child, &map)) return false;
    array_push(&file->model->nodes,
               (tum_model_node){.label = label_of(element), .parent = parent, .number = node, .transform = map});

    FOR_EACH_CHILD(instance, element, "instance_geometry") {
        if (!place_geometry(file, tum_collada_follow(file, instance, "url", "geometry"), node, &map)) return false;
    }
    FOR_EACH_CHILD(instance, element, "instance_controller") {
        if (!place_controller(file, instance, node, map)) return false;
    }
    FOR_EACH_CHILD(instance, element, "instance_node") {
        const tum_collada_target *used = tum_collada_follow(file, instance, "url", "node");
        if (!used || !add_node(file, used->element, node, map, depth + 1)) return false;
    }
    FOR_EACH_CHILD(child, element, "node") {
        if (!add_node(file, child, node, map, depth + 1)) return false;
    }
    return true;
}

// The map from the file's coordinates to metres, with Y up.
static bool read_asset(tum_collada *file, const tum_xml *asset, tum_affine *map) {
    const tum_xml *unit = tum_xml_child(asset, "unit");
    const char *text = tum_xml_get(unit, "meter");
    double metres = 1;
    if (text && !(tum_word_to_number((tum_bytes){.data = text, .size = strlen(text)}, &metres) && metres > 0))
        return tum_xml_refuse(unit, file->error, "meter: got \"%.40s\"; want a number above 0", text);

    const tum_xml *up = tum_xml_child(asset, "up_axis");
    const char *axis = up && up->text.items && !file->model->keeps_axes ? up->text.items : "";
    *map = (tum_affine){.x = {metres, 0, 0}, .y = {0, metres, 0}, .z = {0, 0, metres}};
    if (strstr(axis, "Z_UP")) *map = (tum_affine){.x = {metres, 0, 0}, .y = {0, 0, -metres}, .z = {0, metres, 0}};
    if (strstr(axis, "X_UP")) *map = (tum_affine){.x = {0, metres, 0}, .y = {-metres, 0, 0}, .z = {0, 0, metres}};
    return true;
}

static bool read_document(tum_collada *file, tum_xml *root) {
    if (!tum_xml_is(root, "COLLADA"))
        return tum_fail(file->error, TUM_BAD_REQUEST, "it is XML, but not Collada: its root is <%.40s>", root->name);
    find_targets(file, root);
    tum_affine map;
    if (!read_asset(file, tum_xml_child(root, "asset"), &map)) return false;

    const tum_xml *scene = tum_xml_child(tum_xml_child(root, "library_visual_scenes"), "visual_scene");
    const tum_xml *chosen = tum_xml_child(tum_xml_child(root, "scene"), "instance_visual_scene");
    if (chosen) {
        const tum_collada_target *target = tum_collada_follow(file, chosen, "url", "visual_scene");
        if (!target) return false;
        scene = target->element;
    }
    if (!scene) return tum_fail(file->error, TUM_BAD_REQUEST, "it has no surface: there is no <visual_scene>");
    FOR_EACH_CHILD(node, scene, "node") {
        if (!add_node(file, node, TUM_NONE, map, 0)) return false;
    }
    return true;
}

bool tum_read_collada(tum_bytes bytes, tum_model *model, tum_error *error) {
    tum_xml *root = tum_xml_parse(bytes, error);
    tum_collada file = {.by_id = json_object(), .model = model, .error = error};
    bool good = root && read_document(&file, root);
    json_decref(file.by_id);
    array_free(&file.targets);
    tum_xml_free(root);
    return good;
}
