#include "server/commands/shape_definition.h"

#include <assert.h>
#include <stdio.h>

#include "server/commands/memory_needs.h"
#include "server/commands/preparation.h"

#define SIZE RANGE(TUM_MIN_SIZE, TUM_MAX_SIZE)
#define ANY_COORDINATE WITHIN(1e12) // the core holds them to its range once they are scaled
#define MAX_SCALE 1e9

static const char *const type_names[] = {
    [TUM_SPHERE] = "sphere",     [TUM_CAPSULE] = "capsule", [TUM_BOX] = "box",   [TUM_CYLINDER] = "cylinder",
    [TUM_HULL] = "hull",         [TUM_PLANE] = "plane",     [TUM_MESH] = "mesh", [TUM_HEIGHTFIELD] = "heightfield",
    [TUM_COMPOUND] = "compound", [TUM_SHAPE_TYPES] = NULL,
};

const tum_field tum_name_or_shape[2] = {{.type = TUM_FIELD_TEXT, NAME_SIZE},
                                        {.type = TUM_FIELD_MAP, .schema = &tum_shape_schema}};

enum { PART_SHAPE, PART_POSITION, PART_ROTATION, PART_KEYS };
static const tum_field part_fields[] = {
    [PART_SHAPE] = SHAPE_FIELD("A shape's name, or a definition."),
    [PART_POSITION] =
        FIELD("position", VECTOR, "In the compound's frame.", WITHIN(TUM_MAX_SIZE), .fallback = "[0, 0, 0]"),
    [PART_ROTATION] = FIELD("rotation", ROTATION, "In the compound's frame.", .fallback = "[0, 0, 0, 1]"),
};
static const tum_schema part_schema = {.name = "Part", TUM_FIELDS(part_fields)};

enum { MATERIAL_NAME, MATERIAL_FRICTION, MATERIAL_RESTITUTION, MATERIAL_KEYS };
static const tum_field material_fields[] = {
    [MATERIAL_NAME] = FIELD("name", TEXT, "What hits and `contact_begin` call it.", NAME_SIZE, REQUIRED),
    [MATERIAL_FRICTION] = FIELD("friction", NUMBER, "In place of the body's.", RANGE(0, 100)),
    [MATERIAL_RESTITUTION] = FIELD("restitution", NUMBER, "In place of the body's.", RANGE(0, 1)),
};
static const tum_schema material_schema = {.name = "Material", TUM_FIELDS(material_fields)};

static const tum_field scale_forms[] = {{.type = TUM_FIELD_NUMBER, WITHIN(MAX_SCALE)},
                                        {.type = TUM_FIELD_VECTOR, WITHIN(MAX_SCALE)}};
static const tum_field spacing_forms[] = {{.type = TUM_FIELD_NUMBER, SIZE}, {.type = TUM_FIELD_LIST, OF(NUMBER, SIZE)}};

enum {
    TYPE,
    RADIUS,
    HEIGHT,
    FULL_SIZE,
    POINTS,
    VERTICES,
    TRIANGLES,
    FILE_NAME,
    SCALE,
    HEIGHTS,
    COUNT,
    SPACING,
    PARTS,
    MATERIALS,
    MATERIAL_OF,
    KEYS
};
static const tum_field fields[] = {
    [TYPE] = FIELD("type", CHOICE, "Which of the other keys it takes.", .choices = type_names, REQUIRED),
    [RADIUS] = FIELD("radius", NUMBER, "Of a sphere, capsule or cylinder.", SIZE),
    [HEIGHT] = FIELD("height", NUMBER, "Of a capsule or cylinder: the total, along Y.", SIZE),
    [FULL_SIZE] = FIELD("size", VECTOR, "Of a box: its full lengths.", SIZE),
    [POINTS] = FIELD("points", FLOATS, "Of a hull: x, y and z of each.", ANY_COORDINATE),
    [VERTICES] = FIELD("vertices", FLOATS, "Of a mesh: x, y and z of each.", ANY_COORDINATE),
    [TRIANGLES] = FIELD("triangles", INDICES, "Of a mesh: three vertices each, counted from 0."),
    [FILE_NAME] =
        FIELD("file", TEXT, "In a scene file only: a hull's or mesh's model, relative to the scene.", RANGE(1, 4000)),
    [SCALE] = FIELD("scale", EITHER, "Of a hull or mesh. Negative mirrors.", .item = scale_forms, .fallback = "1"),
    [HEIGHTS] = FIELD("heights", FLOATS, "Of a height field; x runs fastest.", WITHIN(TUM_MAX_COORDINATE)),
    [COUNT] = FIELD("count", LIST, "Of a height field: `[nx, nz]` samples.", OF(INTEGER, RANGE(2, TUM_MAX_INTEGER))),
    [SPACING] = FIELD("spacing", EITHER, "Of a height field's samples: one number, or `[x, z]`.", .item = spacing_forms,
                      .fallback = "1"),
    [PARTS] = FIELD("parts", LIST, "Of a compound.", OF(MAP, .schema = &part_schema), .high = TUM_MAX_PIECES),
    [MATERIALS] = FIELD("materials", LIST, "Of a mesh, height field or compound.", OF(MAP, .schema = &material_schema),
                        .high = TUM_MAX_MATERIALS),
    [MATERIAL_OF] = FIELD("material_of", INDICES,
                          "An index into `materials` for each triangle, cell or part. One material needs none."),
};
const tum_schema tum_shape_schema = {.name = "Shape", TUM_FIELDS(fields)};

#define BIT(key) (1u << (key))
#define MATERIAL_BITS (BIT(MATERIALS) | BIT(MATERIAL_OF))
// The keys that each type takes, besides `type`. A file stands in for the needed ones.
static const struct {
    uint32_t needed, optional;
} keys_of[TUM_SHAPE_TYPES] = {
    [TUM_SPHERE] = {.needed = BIT(RADIUS)},
    [TUM_CAPSULE] = {.needed = BIT(RADIUS) | BIT(HEIGHT)},
    [TUM_BOX] = {.needed = BIT(FULL_SIZE)},
    [TUM_CYLINDER] = {.needed = BIT(RADIUS) | BIT(HEIGHT)},
    [TUM_HULL] = {.needed = BIT(POINTS), .optional = BIT(FILE_NAME) | BIT(SCALE)},
    [TUM_MESH] = {.needed = BIT(VERTICES) | BIT(TRIANGLES), .optional = BIT(FILE_NAME) | BIT(SCALE) | MATERIAL_BITS},
    [TUM_HEIGHTFIELD] = {.needed = BIT(HEIGHTS) | BIT(COUNT), .optional = BIT(SPACING) | MATERIAL_BITS},
    [TUM_COMPOUND] = {.needed = BIT(PARTS), .optional = MATERIAL_BITS},
};

bool tum_shape_needs_cooking(const msgpack_object *shape) {
    const msgpack_object *type = tum_map_find(shape, "type");
    for (int64_t i = 0; type && type->type == MSGPACK_OBJECT_STR && type_names[i]; i++)
        if (tum_text_is(tum_text_in(type), type_names[i])) return tum_is_cooked_type((tum_shape_type)i);
    return false;
}

static bool refuse_foreign_key(int64_t type, uint32_t key, const tum_path *path, tum_fault *fault) {
    char own[128] = "type";
    for (uint32_t i = 0; i < KEYS; i++)
        if ((keys_of[type].needed | keys_of[type].optional) & BIT(i))
            snprintf(own + strlen(own), sizeof own - strlen(own), ", %s", fields[i].name);
    return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, fields[key].name),
                         "a %s has no such key; it has %s", type_names[type], own);
}

static bool check_keys(const tum_value *values, const tum_path *path, tum_fault *fault) {
    int64_t type = values[TYPE].integer;
    for (uint32_t key = TYPE + 1; key < KEYS; key++)
        if (values[key].object && !((keys_of[type].needed | keys_of[type].optional) & BIT(key)))
            return refuse_foreign_key(type, key, path, fault);
    for (uint32_t key = TYPE + 1; key < KEYS; key++) {
        if (!(keys_of[type].needed & BIT(key))) continue;
        const tum_path *key_path = TUM_AT_KEY(path, fields[key].name);
        bool has_key = values[key].object;
        bool has_file = values[FILE_NAME].object;
        if (has_key && has_file)
            return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, key_path, "give this or file, not both");
        if (!has_key && !has_file)
            return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, key_path, "missing; want %s",
                                 tum_field_allows(&fields[key]).text);
    }
    return true;
}

// A definition being read. It owns its lists.
typedef struct {
    tum_call *call;
    const tum_path *path;
    tum_value values[KEYS];
    tum_shape_def def;
    dv3 *points;
    uint32_t *triangles;
    float *heights;
    tum_shape_part *parts;
    tum_material *materials;
    uint8_t *material_of;
} shape_builder;

static bool count_triples(shape_builder *builder, uint32_t key, uint32_t limit, uint32_t *count) {
    const tum_path *path = TUM_AT_KEY(builder->path, fields[key].name);
    uint32_t numbers = builder->values[key].count;
    *count = numbers / 3;
    if (numbers % 3)
        return tum_refuse_at(builder->call->fault, TUM_CODE_BAD_REQUEST, path,
                             "got %u items; want a flat list of numbers, three for each", numbers);
    return *count <= limit ||
           tum_refuse_at(builder->call->fault, TUM_CODE_LIMIT, path, "got %u; the limit is %u", *count, limit);
}

static bool read_points(shape_builder *builder, uint32_t key) {
    if (!count_triples(builder, key, TUM_MAX_MESH_VERTICES, &builder->def.point_count)) return false;
    builder->points = tum_alloc(builder->def.point_count, sizeof(dv3));
    builder->def.points = builder->points;
    return tum_read_floats(&fields[key], &builder->values[key], TUM_AT_KEY(builder->path, fields[key].name),
                           (double *)builder->points, builder->call->fault);
}

static bool read_triangles(shape_builder *builder) {
    if (!count_triples(builder, TRIANGLES, TUM_MAX_TRIANGLES, &builder->def.triangle_count)) return false;
    builder->triangles = tum_alloc(builder->values[TRIANGLES].count, sizeof(uint32_t));
    builder->def.triangles = builder->triangles;
    return tum_read_indices(&builder->values[TRIANGLES], TUM_AT_KEY(builder->path, "triangles"), builder->triangles,
                            builder->call->fault);
}

static bool read_scale(shape_builder *builder) {
    const tum_value *scale = &builder->values[SCALE];
    double uniform = tum_number_or(scale, 1);
    dv3 factors = scale->second ? tum_dv3_in(scale) : (dv3){uniform, uniform, uniform};
    builder->def.scale = factors;
    return (factors.x != 0 && factors.y != 0 && factors.z != 0) ||
           tum_refuse_value(builder->call->fault, TUM_AT_KEY(builder->path, "scale"), scale->object, "no zero");
}

static bool read_heights(shape_builder *builder) {
    const tum_value *values = builder->values;
    const tum_value *heights = &values[HEIGHTS];
    const tum_path *path = TUM_AT_KEY(builder->path, "heights");
    tum_fault *fault = builder->call->fault;
    double count[2];
    double spacing[2] = {tum_number_or(&values[SPACING], 1), tum_number_or(&values[SPACING], 1)};
    if (!tum_read_tuple(&fields[COUNT], &values[COUNT], 2, TUM_AT_KEY(builder->path, "count"), count, fault))
        return false;
    if (values[SPACING].second &&
        !tum_read_tuple(&spacing_forms[1], &values[SPACING], 2, TUM_AT_KEY(builder->path, "spacing"), spacing, fault))
        return false;

    if (count[0] * count[1] > TUM_MAX_HEIGHTS)
        return tum_refuse_at(fault, TUM_CODE_LIMIT, TUM_AT_KEY(builder->path, "count"),
                             "asks for %.0f heights; the limit is %d", count[0] * count[1], TUM_MAX_HEIGHTS);
    if (count[0] * count[1] != heights->count)
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "got %u numbers; want %.0f, as count says",
                             heights->count, count[0] * count[1]);

    double *wide = tum_alloc(heights->count, sizeof *wide);
    bool ok = tum_read_floats(&fields[HEIGHTS], heights, path, wide, fault);
    builder->heights = tum_alloc(heights->count, sizeof(float));
    builder->def.heights = builder->heights;
    for (uint32_t i = 0; ok && i < heights->count; i++) builder->heights[i] = (float)wide[i];
    free(wide);

    builder->def.count_x = (uint32_t)count[0];
    builder->def.count_z = (uint32_t)count[1];
    builder->def.spacing_x = spacing[0];
    builder->def.spacing_z = spacing[1];
    return ok;
}

static bool read_parts(shape_builder *builder) {
    const tum_value *parts = &builder->values[PARTS];
    builder->parts = tum_alloc(parts->count, sizeof *builder->parts);
    builder->def.parts = builder->parts;
    for (uint32_t i = 0; i < parts->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(builder->path, "parts"), i);
        tum_value part[PART_KEYS];
        if (!tum_read_map(&part_schema, tum_item(parts, i), path, part, builder->call->fault)) return false;

        const tum_value *source = &part[PART_SHAPE];
        const tum_path *shape_path = TUM_AT_KEY(path, "shape");
        bool is_inline = source->second;
        tum_shape *shape = is_inline ? tum_make_shape(builder->call, source->object, shape_path)
                                     : tum_read_shape(builder->call, source->object, shape_path);
        if (!shape) return false;
        pose placement = {.position = tum_v3_in(&part[PART_POSITION]), .rotation = tum_quat_in(&part[PART_ROTATION])};
        builder->parts[builder->def.part_count++] = (tum_shape_part){.shape = shape, .pose = placement};
    }
    return true;
}

static bool read_material_indices(shape_builder *builder) {
    const tum_value *list = &builder->values[MATERIAL_OF];
    const tum_path *path = TUM_AT_KEY(builder->path, "material_of");
    tum_fault *fault = builder->call->fault;
    if (!builder->def.material_count)
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "there are no materials for it to choose from");
    uint32_t *wide = tum_alloc(list->count, sizeof *wide);
    bool ok = tum_read_indices(list, path, wide, fault);
    builder->material_of = tum_alloc(list->count, 1);
    builder->def.material_of = builder->material_of;
    builder->def.material_of_count = list->count;
    for (uint32_t i = 0; ok && i < list->count; i++) {
        builder->material_of[i] = (uint8_t)wide[i];
        ok = wide[i] < builder->def.material_count ||
             tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_INDEX(path, i), "got %u; the materials are 0 to %u",
                           wide[i], builder->def.material_count - 1);
    }
    free(wide);
    return ok;
}

static bool read_materials(shape_builder *builder) {
    const tum_value *list = &builder->values[MATERIALS];
    if (list->count) builder->materials = tum_alloc(list->count, sizeof *builder->materials);
    builder->def.materials = builder->materials;
    builder->def.material_count = list->count;
    for (uint32_t i = 0; i < list->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(builder->path, "materials"), i);
        tum_value values[MATERIAL_KEYS];
        if (!tum_read_map(&material_schema, tum_item(list, i), path, values, builder->call->fault)) return false;
        tum_material *material = &builder->materials[i];
        memcpy(material->name, values[MATERIAL_NAME].text.data, values[MATERIAL_NAME].text.size);
        material->friction = (float)tum_number_or(&values[MATERIAL_FRICTION], TUM_OF_THE_BODY);
        material->restitution = (float)tum_number_or(&values[MATERIAL_RESTITUTION], TUM_OF_THE_BODY);
    }
    return !builder->values[MATERIAL_OF].object || read_material_indices(builder);
}

static bool read_geometry(shape_builder *builder) {
    bool from_file = builder->values[FILE_NAME].object;
    if (from_file && !builder->call->files)
        return tum_refuse_at(builder->call->fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(builder->path, "file"),
                             "only a scene file may name a file; send the geometry");
    switch (builder->def.type) {
    case TUM_HULL: return read_scale(builder) && (from_file || read_points(builder, POINTS));
    case TUM_MESH:
        return read_scale(builder) && (from_file || (read_triangles(builder) && read_points(builder, VERTICES)));
    case TUM_HEIGHTFIELD: return read_heights(builder);
    case TUM_COMPOUND: return read_parts(builder);
    default: return true;
    }
}

static tum_shape *create_from_file(shape_builder *builder, const char *file) {
    tum_error error;
    tum_shape *shape = builder->call->files->cook(file, builder->def, &error);
    if (!shape)
        tum_refuse_at(builder->call->fault, error.status == TUM_LIMIT ? TUM_CODE_LIMIT : TUM_CODE_BAD_REQUEST,
                      TUM_AT_KEY(builder->path, "file"), "%s: %s", file, error.message);
    return shape;
}

static tum_shape *create(shape_builder *builder) {
    tum_error error;
    tum_shape *shape = tum_shape_create(&builder->def, &error);
    if (!shape) tum_refuse_error(builder->call->fault, builder->path, &error);
    return shape;
}

static bool has_time_to_cook(const shape_builder *builder) {
    const tum_preparation *preparation = builder->call->preparation;
    if (!preparation || preparation->is_done || !preparation->thread_time_ns || !tum_is_cooked_type(builder->def.type))
        return true;
    return preparation->thread_time_ns() < preparation->until_ns ||
           tum_refuse_at(builder->call->fault, TUM_CODE_LIMIT, builder->path,
                         "this message's shapes have taken %u ms to make (--max-cooking-ms); use named shapes",
                         builder->call->config->limits.max_cooking_ms);
}

// The key is no cryptographic hash, so only an admin's shapes are shared.
static tum_shape *find_or_create(shape_builder *builder) {
    const tum_call *call = builder->call;
    if (call->sender->role < TUM_ROLE_ADMIN) return has_time_to_cook(builder) ? create(builder) : NULL;

    tum_text name = builder->values[FILE_NAME].text;
    char *file = NULL;
    if (name.size) {
        assert(call->files);
        const char *folder = name.data[0] == '/' ? "" : call->files->folder;
        if (asprintf(&file, "%s%.*s", folder, (int)name.size, name.data) < 0) abort();
    }

    tum_shape_key key = tum_shape_key_of(&builder->def, file);
    tum_shape *shape = tum_shape_cache_find(call->config->shapes, key);
    if (!shape) {
        shape = file ? create_from_file(builder, file) : create(builder);
        if (shape) tum_shape_cache_add(call->config->shapes, key, shape);
    }
    free(file);
    return shape;
}

tum_shape *tum_make_shape(tum_call *call, const msgpack_object *definition, const tum_path *path) {
    shape_builder builder = {.call = call, .path = path};
    const tum_value *values = builder.values;
    if (!tum_read_map(&tum_shape_schema, definition, path, builder.values, call->fault) ||
        !check_keys(values, path, call->fault))
        return NULL;

    builder.def = (tum_shape_def){.type = (tum_shape_type)values[TYPE].integer,
                                  .radius = values[RADIUS].number,
                                  .height = values[HEIGHT].number,
                                  .size = tum_dv3_in(&values[FULL_SIZE])};

    uint64_t bytes = call->has_all_memory
                         ? 0
                         : tum_bytes_to_cook(values[TRIANGLES].count / 3, values[VERTICES].count / 3,
                                             values[POINTS].count / 3, values[HEIGHTS].count, values[PARTS].count);
    // A player's shape is for a query, and goes with it.
    tum_memory_use use = call->sender->role >= TUM_ROLE_ADMIN ? TUM_MEMORY_GROWTH : TUM_MEMORY_BRIEF;
    if (!tum_claim_memory(call->config->memory, bytes, use, call->fault)) return NULL;

    tum_shape *shape = read_geometry(&builder) && read_materials(&builder) ? find_or_create(&builder) : NULL;
    for (uint32_t i = 0; i < builder.def.part_count; i++) tum_shape_release(builder.parts[i].shape);
    free(builder.points);
    free(builder.triangles);
    free(builder.heights);
    free(builder.parts);
    free(builder.materials);
    free(builder.material_of);
    tum_release_memory(call->config->memory, bytes);
    return shape;
}

tum_shape *tum_read_shape(tum_call *call, const msgpack_object *shape, const tum_path *path) {
    if (shape->type == MSGPACK_OBJECT_STR) {
        tum_text name = tum_text_in(shape);
        tum_shape *found = call->instance ? tum_world_find_shape(call->instance->world, TUM_NAME(name))
                                          : tum_preparation_find_shape(call->preparation, name);
        if (found) return tum_shape_retain(found);
        tum_refuse_at(call->fault, TUM_CODE_NOT_FOUND, path, "there is no shape %s", tum_quote(name).text);
        return NULL;
    }

    // Named parts must be the world's own: a batch may have removed them, or failed to define them.
    const tum_preparation_job *job = call->preparation && tum_shape_needs_cooking(shape)
                                         ? tum_preparation_result(call->preparation, TUM_JOB_SHAPE, shape)
                                         : NULL;
    if (!job) return tum_make_shape(call, shape, path);

    // Cooking it again would be on the world's time, which only an admin may spend.
    if (!tum_parts_are_as_prepared(call, shape)) {
        if (call->sender->role >= TUM_ROLE_ADMIN) return tum_make_shape(call, shape, path);
        if (job->shape) {
            tum_refuse_at(call->fault, TUM_CODE_NOT_FOUND, path, "the shape of one of its parts has been removed");
            return NULL;
        }
    }
    if (job->shape) return tum_shape_retain(job->shape);
    assert(job->fault);
    tum_refuse_within(call->fault, job->fault->code, path, job->fault->message);
    return NULL;
}

static void put_lists(tum_open_map map, const tum_shape_def *def) {
    if (def->type == TUM_HULL || def->type == TUM_MESH)
        tum_put_doubles(tum_key(map, def->type == TUM_HULL ? "points" : "vertices"), (const double *)def->points,
                        3 * (size_t)def->point_count);
    if (def->type == TUM_MESH)
        tum_put_uints(tum_key(map, "triangles"), def->triangles, 3 * (size_t)def->triangle_count);
    if (def->type == TUM_HEIGHTFIELD) {
        tum_put_floats(tum_key(map, "heights"), def->heights, (size_t)def->count_x * def->count_z);
        tum_put_uints(tum_key(map, "count"), (uint32_t[]){def->count_x, def->count_z}, 2);
        if (def->spacing_x == def->spacing_z)
            tum_put_double(tum_key(map, "spacing"), def->spacing_x);
        else
            tum_put_doubles(tum_key(map, "spacing"), (double[]){def->spacing_x, def->spacing_z}, 2);
    }
    if (def->type != TUM_COMPOUND) return;
    tum_put_array(tum_key(map, "parts"), def->part_count);
    for (uint32_t i = 0; i < def->part_count; i++) {
        tum_open_map part = tum_begin_map(map.writer);
        tum_put_shape(tum_key(part, "shape"), def->parts[i].shape);
        tum_put_v3(tum_key(part, "position"), def->parts[i].pose.position);
        tum_put_quat(tum_key(part, "rotation"), def->parts[i].pose.rotation);
    }
}

static void put_materials(tum_open_map map, const tum_shape_def *def) {
    tum_put_array(tum_key(map, "materials"), def->material_count);
    for (const tum_material *material = def->materials; material < def->materials + def->material_count; material++) {
        tum_open_map item = tum_begin_map(map.writer);
        tum_put_string(tum_key(item, "name"), material->name);
        if (material->friction >= 0) tum_put_setting(tum_key(item, "friction"), material->friction);
        if (material->restitution >= 0) tum_put_setting(tum_key(item, "restitution"), material->restitution);
    }
    tum_put_array(tum_key(map, "material_of"), def->material_of_count);
    for (uint32_t i = 0; i < def->material_of_count; i++) tum_put_uint(map.writer, def->material_of[i]);
}

void tum_put_shape(tum_writer *writer, const tum_shape *shape) {
    tum_shape_def def = tum_shape_describe(shape);
    tum_open_map map = tum_begin_map(writer);
    tum_put_string(tum_key(map, "type"), type_names[def.type]);
    uint32_t keys = keys_of[def.type].needed;
    if (keys & BIT(RADIUS)) tum_put_double(tum_key(map, "radius"), def.radius);
    if (keys & BIT(HEIGHT)) tum_put_double(tum_key(map, "height"), def.height);
    if (keys & BIT(FULL_SIZE)) tum_put_dv3(tum_key(map, "size"), def.size);
    put_lists(map, &def);
    if (def.material_count) put_materials(map, &def);
}
