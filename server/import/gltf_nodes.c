// A glTF's default scene: its tree of nodes, their transforms, their skins and their GPU instances.
#include "server/import/gltf.h"

enum { TRANSLATION, ROTATION, SCALE, TRS_PARTS };

static const struct {
    const char *key, *attribute; // of a node, and of its instances
    size_t width;
} trs_parts[TRS_PARTS] = {{"translation", "TRANSLATION", 3}, {"rotation", "ROTATION", 4}, {"scale", "SCALE", 3}};

typedef struct {
    double parts[TRS_PARTS][4];
} trs;

static const trs IDENTITY_TRS = {.parts = {[ROTATION] = {0, 0, 0, 1}, [SCALE] = {1, 1, 1}}};

typedef struct {
    tum_gltf_object node;
    uint32_t parent;      // its place among the visits, or TUM_NONE
    tum_affine transform; // to the model: from its parent until it is visited, and then from itself
} visit;

typedef struct {
    tum_gltf *gltf;
    tum_model *model;
    TUM_ARRAY(visit) visits; // the queue of a breadth-first traversal
    uint32_t *visit_numbers; // by node: its place in `visits` from 1, or 0 until it is found
    uint32_t *read_meshes;   // by the file's mesh: its place in the model from 1, or 0 until it is read
} scene_walk;

static tum_model_label label_of(const json_t *item) {
    json_t *name = json_object_get(item, "name");
    return (tum_model_label){.name = json_is_string(name) ? json_incref(name) : NULL,
                             .extras = json_incref(json_object_get(item, "extras"))};
}

// Dividing by the quaternion's squared length undoes its rounding, which is coarse where it is stored in bytes.
static tum_affine affine_of(const trs *transform) {
    const double *t = transform->parts[TRANSLATION];
    const double *q = transform->parts[ROTATION];
    const double *s = transform->parts[SCALE];
    double x = q[0];
    double y = q[1];
    double z = q[2];
    double w = q[3];
    double square = x * x + y * y + z * z + w * w;
    double k = square == 0 ? 0 : 2 / square;
    return (tum_affine){.x = dv3_scale((dv3){1 - k * (y * y + z * z), k * (x * y + z * w), k * (x * z - y * w)}, s[0]),
                        .y = dv3_scale((dv3){k * (x * y - z * w), 1 - k * (x * x + z * z), k * (y * z + x * w)}, s[1]),
                        .z = dv3_scale((dv3){k * (x * z + y * w), k * (y * z - x * w), 1 - k * (x * x + y * y)}, s[2]),
                        .origin = {t[0], t[1], t[2]}};
}

static tum_affine affine_of_columns(const double m[16]) {
    return (tum_affine){
        .x = {m[0], m[1], m[2]}, .y = {m[4], m[5], m[6]}, .z = {m[8], m[9], m[10]}, .origin = {m[12], m[13], m[14]}};
}

static bool read_transform(const tum_gltf *gltf, tum_gltf_object node, tum_affine *transform) {
    if (tum_gltf_has(node, "matrix")) {
        double m[16];
        if (!tum_gltf_numbers(gltf, node, "matrix", 16, m)) return false;
        if (fabs(m[3]) + fabs(m[7]) + fabs(m[11]) + fabs(m[15] - 1) > 1e-4)
            return tum_gltf_refuse(gltf, node,
                                   "its matrix's last row is not 0, 0, 0, 1; glTF lists a matrix by columns");
        *transform = affine_of_columns(m);
        return true;
    }
    trs read = IDENTITY_TRS;
    for (int part = 0; part < TRS_PARTS; part++)
        if (!tum_gltf_numbers(gltf, node, trs_parts[part].key, trs_parts[part].width, read.parts[part])) return false;
    *transform = affine_of(&read);
    return true;
}

// Each instance is placed within the node, and the mesh doesn't stand at the node itself.
static bool add_gpu_instances(scene_walk *walk, tum_gltf_object attributes, tum_model_instance node) {
    tum_gltf *gltf = walk->gltf;
    tum_gltf_accessor accessors[TRS_PARTS] = {0};
    size_t count = SIZE_MAX;
    for (int part = 0; part < TRS_PARTS; part++) {
        if (!tum_gltf_has(attributes, trs_parts[part].attribute)) continue;
        if (!tum_gltf_open_accessor(gltf, attributes, trs_parts[part].attribute, trs_parts[part].width,
                                    &accessors[part]))
            return false;
        if (count != SIZE_MAX && count != accessors[part].dense.count)
            return tum_gltf_refuse(gltf, attributes, "its EXT_mesh_gpu_instancing attributes differ in count");
        count = accessors[part].dense.count;
    }
    // With only attributes of its own, such as colours, all instances coincide.
    if (count == SIZE_MAX) count = 1;
    const tum_model_mesh *mesh = &walk->model->meshes.items[node.mesh];
    if (!walk->model->is_level &&
        !tum_model_check_size(count * mesh->vertices.count, count * (mesh->corners.count / 3), gltf->error))
        return false;
    for (size_t i = 0; i < count; i++) {
        trs read = IDENTITY_TRS;
        for (int part = 0; part < TRS_PARTS; part++)
            if (accessors[part].width) tum_gltf_get(&accessors[part], i, read.parts[part]);
        tum_affine within = affine_of(&read);
        tum_model_instance instance = {
            .mesh = node.mesh, .node = node.node, .transform = tum_affine_compose(&node.transform, &within)};
        if (!tum_model_add_instance(walk->model, instance, gltf->error)) return false;
    }
    return true;
}

static bool read_skin(scene_walk *walk, tum_gltf_object node, tum_gltf_skin *skin) {
    tum_gltf *gltf = walk->gltf;
    tum_gltf_object source, joints, joint;
    tum_gltf_accessor inverse_binds = {0};
    if (!tum_gltf_follow(gltf, node, "skin", "skins", &source) ||
        !tum_gltf_member(gltf, source, "joints", JSON_ARRAY, &joints))
        return false;
    if (tum_gltf_has(source, "inverseBindMatrices") &&
        !tum_gltf_open_accessor(gltf, source, "inverseBindMatrices", 16, &inverse_binds))
        return false;
    size_t count = json_array_size(joints.json);
    if (!count || (inverse_binds.width && inverse_binds.dense.count < count))
        return tum_gltf_refuse(gltf, source, "it has no joints, or too few inverseBindMatrices");
    for (size_t i = 0; i < count; i++) {
        if (!tum_gltf_item(gltf, source, json_array_get(joints.json, i), "nodes", &joint)) return false;
        uint32_t number = walk->visit_numbers[joint.index];
        if (!number) return tum_gltf_refuse(gltf, source, "its joint nodes[%zu] is not in the scene", joint.index);
        double columns[16] = {[0] = 1, [5] = 1, [10] = 1, [15] = 1};
        if (inverse_binds.width) tum_gltf_get(&inverse_binds, i, columns);
        tum_affine inverse_bind = affine_of_columns(columns);
        array_push(skin, tum_affine_compose(&walk->visits.items[number - 1].transform, &inverse_bind));
    }
    return true;
}

static bool add_mesh(scene_walk *walk, tum_gltf_object node, tum_gltf_object source, bool is_skinned) {
    tum_gltf_skin skin = {0};
    uint32_t mesh = tum_model_add_mesh(walk->model);
    walk->model->meshes.items[mesh].label = label_of(source.json);
    bool good = (!is_skinned || read_skin(walk, node, &skin)) &&
                tum_gltf_read_mesh(walk->gltf, node, source, &skin, &walk->model->meshes.items[mesh]);
    array_free(&skin);
    return good;
}

static bool place_mesh(scene_walk *walk, const visit *placed) {
    tum_gltf *gltf = walk->gltf;
    tum_gltf_object node = placed->node;
    tum_gltf_object source;
    tum_gltf_object instancing;
    tum_gltf_object attributes;
    if (!tum_gltf_has(node, "mesh")) return true;
    if (!tum_gltf_follow(gltf, node, "mesh", "meshes", &source) ||
        !tum_gltf_extension(gltf, node, "EXT_mesh_gpu_instancing", &instancing) ||
        !tum_gltf_member(gltf, instancing, "attributes", JSON_OBJECT, &attributes))
        return false;
    // A model's shape is its mesh as stored, not a pose. But a quantized mesh that has a skin keeps its scale and its
    // offset in that skin's matrices, which take the place of the node's transform.
    bool is_skinned = gltf->is_quantized && tum_gltf_has(node, "skin");
    bool is_shared = !is_skinned && !tum_gltf_has(node, "weights");
    uint32_t unshared = 0;
    uint32_t *number = is_shared ? &walk->read_meshes[source.index] : &unshared;
    if (!*number) {
        if (!add_mesh(walk, node, source, is_skinned)) return false;
        *number = walk->model->meshes.count;
    }
    tum_model_instance instance = {.mesh = *number - 1,
                                   .node = (uint32_t)(placed - walk->visits.items),
                                   .transform = is_skinned ? TUM_AFFINE_IDENTITY : placed->transform};
    if (!walk->model->meshes.items[instance.mesh].vertices.count) return true;
    if (attributes.json) return add_gpu_instances(walk, attributes, instance);
    return tum_model_add_instance(walk->model, instance, gltf->error);
}

static void plan_visit(scene_walk *walk, tum_gltf_object node, uint32_t parent) {
    tum_affine transform = parent == TUM_NONE ? TUM_AFFINE_IDENTITY : walk->visits.items[parent].transform;
    array_push(&walk->visits, (visit){.node = node, .parent = parent, .transform = transform});
    walk->visit_numbers[node.index] = walk->visits.count;
}

// Plans visits to the nodes that a scene or a node lists under `key`.
static bool find_nodes(scene_walk *walk, tum_gltf_object parent, const char *key, uint32_t parent_visit) {
    tum_gltf_object list, node;
    if (!tum_gltf_member(walk->gltf, parent, key, JSON_ARRAY, &list)) return false;
    for (size_t i = 0; i < json_array_size(list.json); i++) {
        if (!tum_gltf_item(walk->gltf, parent, json_array_get(list.json, i), "nodes", &node)) return false;
        if (walk->visit_numbers[node.index])
            return tum_gltf_refuse(walk->gltf, node, "it has two parents, or is its own ancestor");
        plan_visit(walk, node, parent_visit);
    }
    return true;
}

// A file with no scene is a library of nodes, and all of its trees are taken.
static bool find_parentless_nodes(scene_walk *walk) {
    const json_t *nodes = json_object_get(walk->gltf->root, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        tum_gltf_object node = {.json = json_array_get(nodes, i), .list = "nodes", .index = i};
        if (!find_nodes(walk, node, "children", TUM_NONE)) return false;
    }
    walk->visits.count = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        tum_gltf_object node = {.json = json_array_get(nodes, i), .list = "nodes", .index = i};
        bool has_parent = walk->visit_numbers[i];
        walk->visit_numbers[i] = 0;
        if (!has_parent) plan_visit(walk, node, TUM_NONE);
    }
    return true;
}

static bool find_roots(scene_walk *walk) {
    tum_gltf_object root = {.json = walk->gltf->root};
    tum_gltf_object scenes;
    if (!tum_gltf_member(walk->gltf, root, "scenes", JSON_ARRAY, &scenes)) return false;
    tum_gltf_object scene = {.json = json_array_get(scenes.json, 0), .list = "scenes"};
    if (tum_gltf_has(root, "scene") && !tum_gltf_follow(walk->gltf, root, "scene", "scenes", &scene)) return false;
    walk->model->extras = json_incref(json_object_get(scene.json, "extras"));
    return scene.json ? find_nodes(walk, scene, "nodes", TUM_NONE) : find_parentless_nodes(walk);
}

static bool visit_node(scene_walk *walk, uint32_t index) {
    visit *next = &walk->visits.items[index];
    tum_affine local;
    if (!read_transform(walk->gltf, next->node, &local)) return false;
    next->transform = tum_affine_compose(&next->transform, &local);
    array_push(&walk->model->nodes, (tum_model_node){.label = label_of(next->node.json),
                                                     .parent = next->parent,
                                                     .number = (uint32_t)next->node.index,
                                                     .transform = next->transform});
    return find_nodes(walk, next->node, "children", index);
}

bool tum_gltf_read_scene(tum_gltf *gltf, tum_model *model) {
    size_t node_count = json_array_size(json_object_get(gltf->root, "nodes"));
    size_t mesh_count = json_array_size(json_object_get(gltf->root, "meshes"));
    scene_walk walk = {.gltf = gltf,
                       .model = model,
                       .visit_numbers = tum_alloc(node_count, sizeof(uint32_t)),
                       .read_meshes = tum_alloc(mesh_count, sizeof(uint32_t))};
    const json_t *materials = json_object_get(gltf->root, "materials");
    for (size_t i = 0; i < json_array_size(materials); i++)
        array_push(&model->materials, label_of(json_array_get(materials, i)));
    bool good = find_roots(&walk);
    for (uint32_t i = 0; good && i < walk.visits.count; i++) good = visit_node(&walk, i);
    for (uint32_t i = 0; good && i < walk.visits.count; i++) good = place_mesh(&walk, &walk.visits.items[i]);
    if (good && mesh_count && !model->meshes.count)
        good = tum_fail(gltf->error, TUM_BAD_REQUEST, "it has no surface: no node of its default scene has a mesh");
    array_free(&walk.visits);
    free(walk.visit_numbers);
    free(walk.read_meshes);
    return good;
}
