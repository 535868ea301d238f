#include "server/commands/prefab_definition.h"

#include "server/commands/memory_needs.h"
#include "server/commands/scene.h"
#include "server/commands/shape_definition.h"

// What a body or a joint takes in the scratch world and in the prefab, beside its builder.
enum { PART_BYTES = 1024 };

enum { BODIES, JOINTS, KEYS };
static const tum_field fields[] = {
    [BODIES] = FIELD("bodies", LIST, "At least one, in the prefab's frame. Their ids count from 1, copies included.",
                     OF(MAP, .schema = &tum_body_schema), .high = TUM_MAX_GROUP_BODIES, REQUIRED),
    [JOINTS] = FIELD("joints", LIST, "Between those bodies, or to the world. Their ids count from 1.",
                     OF(MAP, .schema = &tum_joint_schema), .high = TUM_MAX_GROUP_JOINTS),
};
const tum_schema tum_prefab_schema = {.name = "Prefab", TUM_FIELDS(fields)};

tum_prefab *tum_prefab_retain(tum_prefab *prefab) {
    atomic_fetch_add_explicit(&prefab->references, 1, memory_order_relaxed);
    return prefab;
}

void tum_prefab_release(tum_prefab *prefab) {
    if (!prefab || atomic_fetch_sub(&prefab->references, 1) > 1) return;
    for (uint32_t i = 0; i < prefab->builder_count; i++) tum_body_builder_free(&prefab->builders[i]);
    tum_writer_free(&prefab->definition);
    tum_name_map_free(&prefab->shape_names);
    free(prefab->builders);
    free(prefab->poses);
    free(prefab->centers_of_mass);
    free(prefab->joints);
    free(prefab);
}

// ---- Reading

// A body's shape, and every part of it, that is given by name. `shape` has been read already.
static bool note_shape_names(tum_prefab *prefab, const msgpack_object *shape, const tum_path *path, tum_fault *fault) {
    if (shape->type == MSGPACK_OBJECT_STR) {
        if (shape->via.str.ptr[0] == '#')
            return tum_refuse_value(fault, path, shape, "a shape that won't go with its last body");
        tum_name_map_set(&prefab->shape_names, tum_text_in(shape), true);
    }

    const msgpack_object *parts = tum_map_find(shape, "parts");
    for (uint32_t i = 0; parts && i < parts->via.array.size; i++) {
        const tum_path *part_path = TUM_AT_KEY(TUM_AT_INDEX(TUM_AT_KEY(path, "parts"), i), "shape");
        if (!note_shape_names(prefab, tum_map_find(&parts->via.array.ptr[i], "shape"), part_path, fault)) return false;
    }
    return true;
}

static bool read_builders(tum_call *call, tum_prefab *prefab, const tum_value *bodies, const tum_path *path) {
    if (!bodies->count) return tum_refuse_value(call->fault, path, bodies->object, "at least one body");
    if (!tum_claim_for_call(call, bodies->count * sizeof(tum_body_builder), TUM_MEMORY_GROWTH)) return false;

    prefab->builders = tum_alloc(bodies->count, sizeof *prefab->builders);
    for (uint32_t i = 0; i < bodies->count; i++) {
        const msgpack_object *body = tum_item(bodies, i);
        const tum_path *body_path = TUM_AT_INDEX(path, i);
        tum_body_builder *builder = &prefab->builders[prefab->builder_count++];
        if (!tum_read_body(call, body, body_path, builder) ||
            !note_shape_names(prefab, tum_map_find(body, "shape"), TUM_AT_KEY(body_path, "shape"), call->fault))
            return false;

        if (tum_body_builder_count(builder) > TUM_MAX_GROUP_BODIES - prefab->body_count)
            return tum_refuse_at(call->fault, TUM_CODE_LIMIT, body_path, "a prefab holds at most %d bodies",
                                 TUM_MAX_GROUP_BODIES);
        prefab->body_count += (uint32_t)tum_body_builder_count(builder);
    }
    return true;
}

static bool check_room(tum_call *call, const tum_prefab *prefab, const tum_path *path) {
    const tum_prefab_library *library = &call->instance->prefabs;
    uint32_t parts = prefab->body_count + prefab->joint_count;
    // One whose name is taken is only read to be compared.
    bool is_new = !tum_find_prefab(library, tum_text_of(prefab->name.text));
    if (is_new && (library->all.count >= TUM_MAX_PREFABS || library->parts + parts > TUM_MAX_PREFAB_PARTS))
        return tum_refuse_at(call->fault, TUM_CODE_LIMIT, path,
                             "a world holds at most %d prefabs, with %d bodies and joints among them", TUM_MAX_PREFABS,
                             TUM_MAX_PREFAB_PARTS);
    uint64_t bytes = (uint64_t)parts * PART_BYTES + prefab->joint_count * sizeof(tum_joint_builder);
    return tum_claim_for_call(call, bytes, TUM_MEMORY_GROWTH);
}

static bool try_bodies(tum_call *scratch, const tum_prefab *prefab, const tum_path *path) {
    for (uint32_t i = 0; i < prefab->builder_count; i++) {
        const tum_body_builder *builder = &prefab->builders[i];
        const char *shape_name = builder->def.shape_name;
        if (shape_name) tum_world_define_shape(scratch->instance->world, shape_name, builder->shape, &(tum_error){0});
        if (!tum_check_body_builder(scratch, builder, 0, TUM_AT_INDEX(path, i)) ||
            !tum_create_bodies(scratch, builder, TUM_AT_INDEX(path, i)))
            return false;
    }
    return true;
}

static void measure_bodies(const tum_world *scratch, tum_prefab *prefab) {
    prefab->poses = tum_alloc(prefab->body_count, sizeof *prefab->poses);
    prefab->centers_of_mass = tum_alloc(prefab->body_count, sizeof *prefab->centers_of_mass);
    aabb all = AABB_EMPTY;
    aabb solid = AABB_EMPTY;
    for (uint32_t i = 0; i < prefab->body_count; i++) {
        tum_body_def def;
        tum_body_entry entry;
        tum_body_facts facts;
        tum_body_describe(scratch, i + 1, &def);
        tum_body_identify(scratch, i + 1, &entry);
        tum_body_examine(scratch, i + 1, &facts);
        prefab->poses[i] = (tum_frame_pose){.position = def.position, .rotation = def.rotation};
        prefab->centers_of_mass[i] = facts.center_of_mass;

        aabb bounds = aabb_transform(entry.shape->bounds, (pose){v3_from(def.position), def.rotation});
        all = aabb_union(all, bounds);
        if (def.sensor) continue;
        solid = aabb_union(solid, bounds);
        prefab->mask |= def.mask;
    }
    prefab->bounds = solid.low.x <= solid.high.x ? solid : all;
}

// Whatever the definition left to be worked out is fixed here, so that every copy has it alike, however it is turned.
static bool try_joint(tum_call *scratch, const msgpack_object *definition, const tum_path *path,
                      tum_joint_builder *builder) {
    tum_id id = tum_add_defined_joint(scratch, definition, path);
    if (!id) return false;
    tum_joint_facts facts;
    tum_joint_examine(scratch->instance->world, id, &facts);
    facts.def.has_anchor = false;
    facts.def.has_anchor_b = false;
    facts.def.anchor = facts.def.anchor_b = (dv3){0};
    // A slider's start is in its anchors already.
    if (tum_joint_turns(facts.def.type) && tum_map_find(definition, "start_value")) facts.def.start_value = facts.value;
    tum_joint_builder_begin(builder, facts.def);

    // What was worked out may be out of range, and a spawn must not find that with half of its parts made.
    tum_error error;
    facts.def.name = NULL;
    return tum_joint_check(scratch->instance->world, &facts.def, &error) ||
           tum_refuse_error(scratch->fault, path, &error);
}

static bool try_parts(const tum_call *call, tum_prefab *prefab, const tum_value *joints, const tum_path *path) {
    // The server's own limits apply when it is spawned.
    tum_instance_config config = {.limits = tum_default_limits(), .shapes = call->config->shapes};
    tum_call scratch = {
        .sender = call->sender, .config = &config, .fault = call->fault, .instance = tum_instance_create(&config)};
    bool ok = try_bodies(&scratch, prefab, TUM_AT_KEY(path, "bodies"));
    if (ok) measure_bodies(scratch.instance->world, prefab);

    prefab->joints = tum_alloc(prefab->joint_count, sizeof *prefab->joints);
    for (uint32_t i = 0; ok && i < prefab->joint_count; i++)
        ok = try_joint(&scratch, tum_item(joints, i), TUM_AT_INDEX(TUM_AT_KEY(path, "joints"), i), &prefab->joints[i]);
    tum_instance_destroy(scratch.instance);
    return ok;
}

static bool read_keys(tum_call *call, tum_prefab *prefab, const msgpack_object *keys, const tum_path *path) {
    tum_value values[KEYS];
    if (!tum_read_map(&tum_prefab_schema, keys, path, values, call->fault)) return false;
    prefab->joint_count = values[JOINTS].count;
    return read_builders(call, prefab, &values[BODIES], TUM_AT_KEY(path, "bodies")) && check_room(call, prefab, path) &&
           try_parts(call, prefab, &values[JOINTS], path);
}

static tum_prefab *create_prefab(const char *name) {
    tum_prefab *prefab = tum_alloc(1, sizeof *prefab);
    atomic_init(&prefab->references, 1);
    tum_name_copy(&prefab->name, tum_text_of(name));
    return prefab;
}

static bool read_stored_definition(tum_call *call, tum_prefab *prefab, const tum_path *path) {
    msgpack_zone *zone = tum_zone_create();
    msgpack_object keys;
    bool ok = tum_unpack_value(prefab->definition.data, prefab->definition.size, zone, &keys)
                  ? read_keys(call, prefab, &keys, path)
                  : tum_refuse_at(call->fault, TUM_CODE_BAD_REQUEST, path, "it is damaged, or too deeply nested");
    msgpack_zone_free(zone);
    return ok;
}

tum_prefab *tum_load_prefab(tum_call *call, const char *name, tum_text definition, const tum_path *path) {
    tum_prefab *prefab = create_prefab(name);
    tum_put_raw(&prefab->definition, definition.data, definition.size);
    if (read_stored_definition(call, prefab, path)) return prefab;
    tum_prefab_release(prefab);
    return NULL;
}

// ---- Storing a definition, which may be malformed in any way

static bool store_shape(tum_call *call, tum_writer *stored, const msgpack_object *shape, const tum_path *path);

// For bodies, and for a compound's parts: a list of maps that each have a `shape`.
static bool store_shaped_items(tum_call *call, tum_writer *stored, const msgpack_object *list, const tum_path *path) {
    if (list->type != MSGPACK_OBJECT_ARRAY) return msgpack_pack_object(TUM_PACKER(stored), *list) == 0;
    tum_put_array(stored, list->via.array.size);
    for (uint32_t i = 0; i < list->via.array.size; i++) {
        const msgpack_object *item = &list->via.array.ptr[i];
        const msgpack_object *shape = tum_map_find(item, "shape");
        if (shape)
            tum_put_map(stored, item->via.map.size);
        else
            msgpack_pack_object(TUM_PACKER(stored), *item);

        for (uint32_t key = 0; shape && key < item->via.map.size; key++) {
            const msgpack_object_kv *entry = &item->via.map.ptr[key];
            msgpack_pack_object(TUM_PACKER(stored), entry->key);
            if (&entry->val != shape)
                msgpack_pack_object(TUM_PACKER(stored), entry->val);
            else if (!store_shape(call, stored, shape, TUM_AT_KEY(TUM_AT_INDEX(path, i), "shape")))
                return false;
        }
    }
    return true;
}

static bool store_shape(tum_call *call, tum_writer *stored, const msgpack_object *shape, const tum_path *path) {
    if (tum_map_find(shape, "file")) {
        tum_shape *cooked = tum_make_shape(call, shape, path);
        if (!cooked) return false;
        tum_put_shape(stored, cooked);
        tum_shape_release(cooked);
        return true;
    }

    const msgpack_object *parts = tum_map_find(shape, "parts");
    if (!parts) return msgpack_pack_object(TUM_PACKER(stored), *shape) == 0;
    tum_put_map(stored, shape->via.map.size);
    for (uint32_t key = 0; key < shape->via.map.size; key++) {
        const msgpack_object_kv *entry = &shape->via.map.ptr[key];
        msgpack_pack_object(TUM_PACKER(stored), entry->key);
        if (&entry->val != parts)
            msgpack_pack_object(TUM_PACKER(stored), entry->val);
        else if (!store_shaped_items(call, stored, parts, TUM_AT_KEY(path, "parts")))
            return false;
    }
    return true;
}

static bool store_definition(tum_call *call, tum_writer *stored, const msgpack_object *keys, const tum_path *path) {
    enum { BYTES_PER_BYTE = 3 }; // a buffer that doubles, and the annex
    const msgpack_object *bodies = tum_map_find(keys, "bodies");
    const msgpack_object *joints = tum_map_find(keys, "joints");
    if (!tum_claim_for_call(call, BYTES_PER_BYTE * tum_packed_size(keys), TUM_MEMORY_GROWTH)) return false;

    tum_open_map map = tum_begin_map(stored);
    if (bodies && !store_shaped_items(call, tum_key(map, "bodies"), bodies, TUM_AT_KEY(path, "bodies"))) return false;
    if (joints && joints->via.array.size) msgpack_pack_object(TUM_PACKER(tum_key(map, "joints")), *joints);
    return true;
}

tum_prefab *tum_read_prefab(tum_call *call, const char *name, const msgpack_object *keys, const tum_path *path) {
    // The world uses what a saved copy of it would, since a file's geometry may come back with other bits. Shapes that
    // were prepared are found again in the shape cache.
    tum_prefab *prefab = create_prefab(name);
    if (store_definition(call, &prefab->definition, keys, path) && read_stored_definition(call, prefab, path))
        return prefab;
    tum_prefab_release(prefab);
    return NULL;
}
