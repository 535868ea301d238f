// shape.define, shape.get, shape.cooked and shape.remove.
#include "server/commands/avatar.h"
#include "server/commands/methods.h"
#include "server/commands/prefab_definition.h"
#include "server/commands/preparation.h"
#include "server/commands/scene.h"
#include "server/commands/shape_definition.h"

enum { NAME, SHAPE };
#define NAME_FIELD FIELD("name", TEXT, "The shape's name in this world.", NAME_SIZE, REQUIRED)

static const tum_field repair_fields[] = {
    FIELD("welded_vertices", INTEGER, "Vertices merged with another at the same place."),
    FIELD("degenerate_triangles", INTEGER, "Triangles with no area, dropped."),
    FIELD("duplicate_triangles", INTEGER, "Repeated triangles, dropped."),
    FIELD("flipped_triangles", INTEGER, "Triangles whose winding was reversed."),
    FIELD("capped_holes", INTEGER, "Holes closed."),
    FIELD("overlapping_shells", INTEGER, "Shells whose overlap was counted once."),
};
static const tum_schema repairs_schema = {.name = "Repairs", TUM_FIELDS(repair_fields)};

static const tum_field mass_fields[] = {
    FIELD("volume", NUMBER, "0 for a shape that can't be dynamic.", REQUIRED),
    FIELD("mass", NUMBER, "At a density of 1000.", REQUIRED),
    FIELD("center_of_mass", VECTOR, "In the shape's frame.", REQUIRED),
    FIELD("inertia", LIST, "The tensor about the centre of mass, row by row.", OF(NUMBER), REQUIRED),
    FIELD("principal_moments", VECTOR, "About the principal axes.", REQUIRED),
    FIELD("principal_axes", ROTATION, "From the principal frame to the shape's.", REQUIRED),
    FIELD("repairs", MAP, "What had to be repaired to make a mesh a closed solid. Empty for a clean one.",
          .schema = &repairs_schema, REQUIRED),
};
const tum_schema tum_mass_schema = {TUM_FIELDS(mass_fields)};

void tum_put_mass(tum_open_map map, const tum_shape *shape, double density) {
    const tum_mass *mass = &shape->mass;
    double inertia[9];
    for (uint32_t i = 0; i < 9; i++) inertia[i] = mass->inertia[i] * density;
    tum_put_double(tum_key(map, "volume"), mass->volume);
    tum_put_double(tum_key(map, "mass"), mass->volume * density);
    tum_put_dv3(tum_key(map, "center_of_mass"), mass->center);
    tum_put_doubles(tum_key(map, "inertia"), inertia, 9);
    tum_put_dv3(tum_key(map, "principal_moments"), dv3_scale(mass->moments, density));
    tum_put_quat(tum_key(map, "principal_axes"), mass->axes);

    const tum_repairs *repaired = &shape->repairs;
    uint32_t counts[] = {repaired->welded_vertices,   repaired->degenerate_triangles, repaired->duplicate_triangles,
                         repaired->flipped_triangles, repaired->capped_holes,         repaired->overlapping_shells};
    tum_open_map repairs = tum_begin_map(tum_key(map, "repairs"));
    for (uint32_t i = 0; i < TUM_COUNT_OF(counts); i++)
        if (counts[i]) tum_put_uint(tum_key(repairs, repair_fields[i].name), counts[i]);
}

const tum_shape *tum_define_shape(tum_call *call, const char *name, const tum_path *name_path,
                                  const msgpack_object *definition, const tum_path *path) {
    if (name[0] == '#') {
        tum_refuse_at(call->fault, TUM_CODE_BAD_REQUEST, name_path, "got %s; only the server's names start with #",
                      tum_quote(tum_text_of(name)).text);
        return NULL;
    }

    tum_shape *shape = tum_read_shape(call, definition, path);
    if (!shape) return NULL;
    tum_error error;
    bool defined = tum_world_define_shape(call->instance->world, name, shape, &error) ||
                   tum_refuse_error(call->fault, name_path->parent, &error);
    tum_shape_release(shape);
    return defined ? tum_world_find_shape(call->instance->world, name) : NULL;
}

static void prepare_define(tum_call *call) {
    tum_prepare_shape(call, tum_map_find(call->params, "shape"), false, tum_map_find(call->params, "name"));
}

static bool define(tum_call *call) {
    const tum_shape *shape = tum_define_shape(call, TUM_NAME(call->values[NAME].text), TUM_AT_KEY(NULL, "name"),
                                              call->values[SHAPE].object, TUM_AT_KEY(NULL, "shape"));
    if (shape) tum_put_mass(call->result, shape, tum_default_body().density);
    return shape;
}

const tum_method tum_shape_define_method = {
    .name = "shape.define",
    .about = "Names a shape and gives its mass properties. A name never changes meaning in a world; defining it again "
             "as the same "
             "shape is no error.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = SCHEMA([NAME] = NAME_FIELD, [SHAPE] = FIELD("shape", MAP, "Its definition.", .schema = &tum_shape_schema,
                                                          REQUIRED)),
    .result = &tum_mass_schema,
    .prepare = prepare_define,
    .run = define,
};

enum {
    MAX_QUICK_NUMBERS = 100000
}; // in a description written on the world's thread: about a megabyte, and a millisecond

// About how many numbers its description holds.
static uint64_t numbers_in(const tum_shape *shape) {
    tum_shape_def def = tum_shape_describe(shape);
    uint64_t count = 3 * ((uint64_t)def.point_count + def.triangle_count) + (uint64_t)def.count_x * def.count_z;
    for (uint32_t i = 0; i < def.part_count; i++) count += 16 + numbers_in(def.parts[i].shape);
    return count;
}

// A batch's descriptions are written as it goes, where the limit on its reply can stop them.
static void prepare_get(tum_call *call) {
    const msgpack_object *name = tum_map_find(call->params, "name");
    if (!call->instance || call->is_batched || !name || name->type != MSGPACK_OBJECT_STR ||
        name->via.str.size > TUM_MAX_NAME_BYTES)
        return;
    tum_shape *shape = tum_world_find_shape(call->instance->world, TUM_NAME(tum_text_in(name)));
    if (shape && numbers_in(shape) > MAX_QUICK_NUMBERS) tum_prepare_description(call, shape);
}

static bool describe(tum_call *call, const char *key) {
    tum_shape *shape = tum_read_shape(call, call->values[NAME].object, TUM_AT_KEY(NULL, "name"));
    if (!shape) return false;
    if (call->is_batched && call->sender->role < TUM_ROLE_ADMIN && numbers_in(shape) > MAX_QUICK_NUMBERS) {
        tum_shape_release(shape);
        return tum_refuse(call->fault, TUM_CODE_LIMIT,
                          "name: this shape is too large to read in a batch; ask for it alone");
    }

    const tum_preparation_job *job =
        call->is_batched ? NULL : tum_preparation_result(call->preparation, TUM_JOB_DESCRIPTION, call->params);
    if (job && job->shape == shape && job->description.size)
        tum_put_raw(tum_key(call->result, key), job->description.data, job->description.size);
    else
        tum_put_description(tum_key(call->result, key), call->method, shape);
    tum_shape_release(shape);
    return true;
}

static bool get(tum_call *call) { return describe(call, "shape"); }

const tum_method tum_shape_get_method = {
    .name = "shape.get",
    .about = "Gives a shape's definition, with its scale applied and its geometry in place of any file.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .params = SCHEMA([NAME] = NAME_FIELD),
    .result = SCHEMA(FIELD("shape", MAP, "Its definition.", .schema = &tum_shape_schema, REQUIRED)),
    .prepare = prepare_get,
    .run = get,
};

static bool get_cooked(tum_call *call) { return describe(call, "cooked"); }

const tum_method tum_shape_cooked_method = {
    .name = "shape.cooked",
    .about = "Gives a shape as a saved state holds it, with its hulls and convex pieces, for a client that predicts.",
    .role = TUM_ROLE_PLAYER,
    .costly = true,
    .params = SCHEMA([NAME] = NAME_FIELD),
    .result = SCHEMA(FIELD("cooked", BYTES, "Only the predictor reads it.", REQUIRED)),
    .prepare = prepare_get,
    .run = get_cooked,
};

static bool remove_shape(tum_call *call) {
    const char *name = TUM_NAME(call->values[NAME].text);
    if (tum_avatar_template_uses(call->instance->settings.avatar, name))
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "name: the world's avatar uses the shape %s",
                          tum_quote(tum_text_of(name)).text);
    const tum_prefab *prefab = tum_prefab_using_shape(&call->instance->prefabs, name);
    if (prefab)
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "name: the prefab %s uses the shape %s",
                          tum_quote(tum_text_of(prefab->name.text)).text, tum_quote(tum_text_of(name)).text);
    tum_error error;
    return tum_world_remove_shape(call->instance->world, name, &error) || tum_refuse_error(call->fault, NULL, &error);
}

const tum_method tum_shape_remove_method = {
    .name = "shape.remove",
    .about = "Frees a named shape that no body or prefab uses.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = SCHEMA([NAME] = NAME_FIELD),
    .run = remove_shape,
};
