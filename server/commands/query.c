// query.ray, query.sweep and query.overlap.
#include "server/commands/access.h"
#include "server/commands/methods.h"
#include "server/commands/preparation.h"
#include "server/commands/shape_definition.h"

#define MAX_DISTANCE 1e8 // m: past the far corner of the coordinate range
#define DIRECTION_FIELD FIELD("direction", VECTOR, "Of any length but 0.", WITHIN(TUM_MAX_FORCE), REQUIRED)
#define DISTANCE_FIELD FIELD("distance", NUMBER, "How far to look.", RANGE(0, MAX_DISTANCE), .fallback = "1e8")

enum { MASK, IGNORE, SENSORS, PAST_TICK };
static const tum_field filter_fields[] = {
    [MASK] = FIELD("mask", INTEGER, "Bits: the layers to look at.", RANGE(0, UINT32_MAX), .fallback = "4294967295"),
    [IGNORE] = FIELD("ignore", LIST, "Bodies to pass through.", OF(ID)),
    [SENSORS] = FIELD("sensors", BOOL, "Whether sensors count.", .fallback = "false"),
    [PAST_TICK] =
        FIELD("past_tick", NUMBER, "Looks at the world as it was then. May be fractional; must be within `history`.",
              RANGE(0, TUM_MAX_INTEGER)),
};
static const tum_schema filter_schema = {.name = "QueryFilter", TUM_FIELDS(filter_fields)};

static const tum_field hit_fields[] = {
    FIELD("body", INTEGER, "Its id.", REQUIRED),
    FIELD("distance", NUMBER, "0 if the start is inside a solid.", REQUIRED),
    FIELD("point", VECTOR, "In world space.", REQUIRED),
    FIELD("normal", VECTOR, "Of the surface that was hit.", REQUIRED),
    FIELD("material", TEXT, "The name of that surface's material, if it has one."),
};
static const tum_schema hit_schema = {.name = "Hit", TUM_FIELDS(hit_fields)};

static void put_hit(tum_writer *writer, const tum_hit *hit) {
    if (!hit->body) {
        tum_put_nil(writer);
        return;
    }
    tum_open_map map = tum_begin_map(writer);
    tum_put_uint(tum_key(map, "body"), hit->body);
    tum_put_double(tum_key(map, "distance"), hit->distance);
    tum_put_dv3(tum_key(map, "point"), hit->point);
    tum_put_v3(tum_key(map, "normal"), hit->normal);
    if (hit->material) tum_put_string(tum_key(map, "material"), hit->material);
}

// Reads the keys that all queries share, which follow the method's own, and runs `query` with them.
static bool with_filter(tum_call *call, bool (*query)(tum_call *call, const tum_query_filter *filter)) {
    const tum_value *values = call->values + call->method->params->count;
    tum_visibility visibility = tum_visibility_of(call);
    tum_id *ignored = tum_read_body_ids(call, &visibility, &values[IGNORE], "ignore");
    tum_query_filter filter = {
        .mask = (uint32_t)tum_number_or(&values[MASK], UINT32_MAX),
        .ignore = ignored,
        .ignore_count = ignored ? tum_sort_ids(ignored, values[IGNORE].count) : 0,
        .sensors = values[SENSORS].flag,
        .has_past_tick = values[PAST_TICK].object,
        .past_tick = values[PAST_TICK].number,
        .visible = visibility.radius > 0 ? tum_is_visible_to_query : NULL,
        .context = &visibility,
        .work_left = call->query_work_left,
    };

    bool ok = ignored && tum_visibility_rewind(call, &visibility, &filter) && query(call, &filter);
    free(ignored);
    tum_visibility_free(&visibility);
    return ok;
}

enum { RAY_ORIGIN, RAY_DIRECTION, RAY_DISTANCE, RAY_KEYS };
static const tum_field ray_fields[] = {
    [RAY_ORIGIN] = FIELD("origin", VECTOR, "Where it starts.", WITHIN(TUM_MAX_COORDINATE), REQUIRED),
    [RAY_DIRECTION] = DIRECTION_FIELD,
    [RAY_DISTANCE] = DISTANCE_FIELD,
};
static const tum_schema ray_schema = {.name = "Ray", TUM_FIELDS(ray_fields)};

static bool read_ray(const msgpack_object *definition, const tum_path *path, tum_ray *ray, tum_fault *fault) {
    tum_value values[RAY_KEYS];
    if (!tum_read_map(&ray_schema, definition, path, values, fault)) return false;
    *ray = (tum_ray){.origin = tum_dv3_in(&values[RAY_ORIGIN]),
                     .distance = tum_number_or(&values[RAY_DISTANCE], MAX_DISTANCE)};
    return tum_read_direction(&values[RAY_DIRECTION], TUM_AT_KEY(path, "direction"), &ray->direction, fault);
}

static bool cast_rays(tum_call *call, const tum_query_filter *filter) {
    const tum_value *list = &call->values[0];
    tum_ray *rays = tum_alloc(list->count, sizeof *rays);
    tum_hit *hits = tum_alloc(list->count, sizeof *hits);
    bool ok = true;
    for (uint32_t i = 0; ok && i < list->count; i++)
        ok = read_ray(tum_item(list, i), TUM_AT_INDEX(TUM_AT_KEY(NULL, "rays"), i), &rays[i], call->fault);
    tum_error error;
    if (ok && !tum_world_cast_rays(call->instance->world, filter, rays, list->count, hits, &error))
        ok = tum_refuse_error(call->fault, NULL, &error);

    tum_put_array(tum_key(call->result, "hits"), list->count);
    for (uint32_t i = 0; ok && i < list->count; i++) put_hit(call->reply, &hits[i]);
    free(rays);
    free(hits);
    return ok;
}

static bool ray(tum_call *call) { return with_filter(call, cast_rays); }

static const tum_field rays_field[] = {
    FIELD("rays", LIST, "Any number of them.", OF(MAP, .schema = &ray_schema), REQUIRED)};

const tum_method tum_query_ray_method = {
    .name = "query.ray",
    .about = "Finds the first body along each ray. Queries see every command sent before them.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .params = &(const tum_schema){TUM_FIELDS(rays_field), .more = &filter_schema},
    .result = SCHEMA(FIELD("hits", LIST, "One for each ray; nil for a miss.",
                           OF(MAP, .schema = &hit_schema, .fallback = "null"), REQUIRED)),
    .run = ray,
};

enum { SHAPE, POSITION, ROTATION, DIRECTION, DISTANCE };
#define PLACED_SHAPE_FIELDS                                                                                            \
    [SHAPE] = SHAPE_FIELD("A shape's name, or a definition."),                                                         \
    [POSITION] =                                                                                                       \
        FIELD("position", VECTOR, "Of the shape's frame.", WITHIN(TUM_MAX_COORDINATE), .fallback = "[0, 0, 0]"),       \
    [ROTATION] = FIELD("rotation", ROTATION, "Of the shape's frame.", .fallback = "[0, 0, 0, 1]")

static void prepare_shape(tum_call *call) { tum_prepare_shape(call, tum_map_find(call->params, "shape"), false, NULL); }

static bool sweep_shape(tum_call *call, const tum_query_filter *filter) {
    const tum_value *values = call->values;
    tum_ray path = {.origin = tum_dv3_in(&values[POSITION]),
                    .distance = tum_number_or(&values[DISTANCE], MAX_DISTANCE)};
    if (!tum_read_direction(&values[DIRECTION], TUM_AT_KEY(NULL, "direction"), &path.direction, call->fault))
        return false;
    tum_shape *shape = tum_read_shape(call, values[SHAPE].object, TUM_AT_KEY(NULL, "shape"));
    if (!shape) return false;

    tum_hit hit;
    tum_error error;
    bool ok =
        tum_world_sweep(call->instance->world, filter, shape, tum_quat_in(&values[ROTATION]), &path, &hit, &error);
    if (ok) put_hit(tum_key(call->result, "hit"), &hit);
    tum_shape_release(shape);
    return ok || tum_refuse_error(call->fault, NULL, &error);
}

static bool sweep(tum_call *call) { return with_filter(call, sweep_shape); }

static const tum_field sweep_fields[] = {
    PLACED_SHAPE_FIELDS, [DIRECTION] = DIRECTION_FIELD, [DISTANCE] = DISTANCE_FIELD};

const tum_method tum_query_sweep_method = {
    .name = "query.sweep",
    .about = "Finds the first body that a moving shape would touch.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .params = &(const tum_schema){TUM_FIELDS(sweep_fields), .more = &filter_schema},
    .result = SCHEMA(FIELD("hit", MAP, "Nil for a miss.", .schema = &hit_schema)),
    .prepare = prepare_shape,
    .run = sweep,
};

static bool overlap_shape(tum_call *call, const tum_query_filter *filter) {
    const tum_value *values = call->values;
    tum_shape *shape = tum_read_shape(call, values[SHAPE].object, TUM_AT_KEY(NULL, "shape"));
    if (!shape) return false;

    const tum_id *ids;
    uint32_t count;
    tum_error error;
    bool ok = tum_world_overlap(call->instance->world, filter, shape, tum_dv3_in(&values[POSITION]),
                                tum_quat_in(&values[ROTATION]), &ids, &count, &error);
    if (ok) tum_put_uints(tum_key(call->result, "ids"), ids, count);
    tum_shape_release(shape);
    return ok || tum_refuse_error(call->fault, NULL, &error);
}

static bool overlap(tum_call *call) { return with_filter(call, overlap_shape); }

static const tum_field overlap_fields[] = {PLACED_SHAPE_FIELDS};

const tum_method tum_query_overlap_method = {
    .name = "query.overlap",
    .about = "Finds the bodies that a shape overlaps.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .params = &(const tum_schema){TUM_FIELDS(overlap_fields), .more = &filter_schema},
    .result = SCHEMA(FIELD("ids", LIST, "Ascending.", OF(INTEGER), REQUIRED)),
    .prepare = prepare_shape,
    .run = overlap,
};
