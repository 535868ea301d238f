#include "server/commands/body_definition.h"

#include "server/commands/access.h"
#include "server/commands/level_definition.h"
#include "server/commands/memory_needs.h"
#include "server/commands/shape_definition.h"
#include "server/commands/vehicle_definition.h"

static const char *const motion_names[] = {"dynamic", "static", "kinematic", "character", NULL};
static const char *const axis_names[] = {"x", "y", "z", "rx", "ry", "rz", NULL};

enum {
    SHAPE,
    MOTION,
    NAME,
    OWNER,
    DATA,
    POSITION,
    ROTATION,
    VELOCITY,
    ANGULAR_VELOCITY,
    DENSITY,
    MASS,
    CENTER_OF_MASS,
    INERTIA,
    LOCK,
    LAYER,
    MASK,
    SENSOR,
    REPORT_CONTACTS,
    VEHICLE,
    SCALE,
    SURFACE_VELOCITY,
    PATH, // after the pose, which it reads
    FLUID,
    FIRST_SCALAR, // the rest are the rows of core/bodies/body_scalars.h
    KEYS = FIRST_SCALAR + TUM_BODY_SCALAR_COUNT
};
_Static_assert(KEYS <= 64, "`cleared` has a bit for each");

#define SCALAR_FIELD(key, initial, least, most, scope, format, meaning)                                                \
    [FIRST_SCALAR + TUM_SCALAR_##key] =                                                                                \
        FIELD(#key, NUMBER, meaning, RANGE(least, most), .fallback = (initial) == TUM_DERIVED ? NULL : #initial),

static const tum_field fields[] = {
    [SHAPE] = SHAPE_FIELD("A shape's name, or a definition."),
    [MOTION] = FIELD("motion", CHOICE, "Its motion type.", .choices = motion_names, .fallback = "\"dynamic\""),
    [NAME] = FIELD("name", TEXT, "Unique among the world's bodies. It can be used in place of an id.", NAME_SIZE),
    [OWNER] = FIELD("owner", TEXT, "The player who may drive it.", NAME_SIZE),
    [DATA] = FIELD("data", DATA, "Up to 1 KiB as MessagePack, passed on to clients. Keys are text."),
    [POSITION] =
        FIELD("position", VECTOR, "Of the origin of its frame.", WITHIN(TUM_MAX_COORDINATE), .fallback = "[0, 0, 0]"),
    [ROTATION] = FIELD("rotation", ROTATION, "Normalised on input.", .fallback = "[0, 0, 0, 1]"),
    [VELOCITY] = FIELD("velocity", VECTOR, "Of its centre of mass, in world axes.", WITHIN(TUM_MAX_SPEED),
                       .fallback = "[0, 0, 0]"),
    [ANGULAR_VELOCITY] =
        FIELD("angular_velocity", VECTOR, "In world axes.", WITHIN(TUM_MAX_SPIN), .fallback = "[0, 0, 0]"),
    [DENSITY] = FIELD("density", NUMBER, "Give this or `mass`; both only if they agree, as in `body.info`.",
                      RANGE(1e-9, 1e24), .fallback = "1000"),
    [MASS] = FIELD("mass", NUMBER, "A character has 80 kg unless this is given.", RANGE(TUM_MIN_MASS, TUM_MAX_MASS)),
    [CENTER_OF_MASS] = FIELD("center_of_mass", VECTOR, "In its frame, in place of the shape's.", WITHIN(TUM_MAX_SIZE)),
    [INERTIA] = FIELD("inertia", LIST, "3 principal moments, or a tensor of 9, in place of the shape's.",
                      OF(NUMBER, WITHIN(1e26))),
    [LOCK] =
        FIELD("lock", LIST, "World axes along or about which it is held still.", OF(CHOICE, .choices = axis_names)),
    [LAYER] =
        FIELD("layer", INTEGER, "Bits. Two bodies collide if each one's mask shares a bit with the other's layer.",
              RANGE(0, UINT32_MAX), .fallback = "1"),
    [MASK] = FIELD("mask", INTEGER, "Bits: the layers that it collides with.", RANGE(0, UINT32_MAX),
                   .fallback = "4294967295"),
    [SENSOR] = FIELD("sensor", BOOL, "Reports what overlaps it, static bodies aside, and blocks nothing.",
                     .fallback = "false"),
    [REPORT_CONTACTS] =
        FIELD("report_contacts", BOOL, "Gives events when its contacts begin and end.", .fallback = "false"),
    [VEHICLE] = FIELD("vehicle", MAP, "Puts a dynamic body on wheels.", .schema = &tum_vehicle_schema),
    [SCALE] =
        FIELD("scale", EITHER, "Of its shape, along its own axes. Negative mirrors. Round shapes must stay round.",
              .item = tum_scale_forms, .fallback = "1"),
    [SURFACE_VELOCITY] = FIELD("surface_velocity", VECTOR, "In its frame: makes it a conveyor.", WITHIN(TUM_MAX_SPEED),
                               .fallback = "[0, 0, 0]"),
    [PATH] = FIELD("path", MAP, "For a kinematic body to follow, from now.", .schema = &tum_path_schema),
    [FLUID] = FIELD("fluid", MAP, "Fills a sensor with something to float in.", .schema = &tum_fluid_schema),
    TUM_BODY_SCALARS(SCALAR_FIELD)};
const tum_schema tum_body_keys = {.name = "BodyKeys", TUM_FIELDS(fields)};

enum { REPEAT_COUNT, REPEAT_STEP, REPEAT_KEYS };
static const tum_field repeat_fields[] = {
    [REPEAT_COUNT] = FIELD("count", LIST, "Copies along x, y and z. Ids run x fastest, then y, then z.",
                           OF(INTEGER, RANGE(1, TUM_MAX_INTEGER)), REQUIRED),
    [REPEAT_STEP] =
        FIELD("step", VECTOR, "From one copy to the next along each axis.", WITHIN(TUM_MAX_COORDINATE), REQUIRED),
};
static const tum_schema repeat_schema = {.name = "Repeat", TUM_FIELDS(repeat_fields)};
static const tum_field repeat_field[] = {FIELD("repeat", MAP, "Makes a grid of copies.", .schema = &repeat_schema)};
const tum_schema tum_body_schema = {.name = "Body", TUM_FIELDS(repeat_field), .more = &tum_body_keys};

// The definition's strings may be the world's own, which an update would free under it.
void tum_body_builder_begin(tum_body_builder *builder, tum_body_def def) {
    builder->shape = NULL;
    builder->path = NULL;
    builder->data = (tum_writer){0};
    for (int axis = 0; axis < 3; axis++) builder->copies[axis] = 1;
    builder->step = (dv3){0};
    if (def.shape_name) def.shape_name = tum_name_copy(&builder->shape_name, tum_text_of(def.shape_name));
    if (def.name) def.name = tum_name_copy(&builder->name, tum_text_of(def.name));
    if (def.owner) def.owner = tum_name_copy(&builder->owner, tum_text_of(def.owner));
    tum_put_raw(&builder->data, def.data, def.data_size);
    def.data = builder->data.data;
    if (def.vehicle) def.vehicle = memcpy(&builder->vehicle, def.vehicle, sizeof builder->vehicle);
    builder->def = def;
}

void tum_body_builder_free(tum_body_builder *builder) {
    if (builder->shape) tum_shape_release(builder->shape);
    tum_writer_free(&builder->data);
    free(builder->path);
}

static bool edit_shape(tum_call *call, const tum_value *value, const tum_path *path, tum_body_builder *builder) {
    builder->shape = tum_read_shape(call, value->object, path);
    builder->def.shape = builder->shape;
    builder->def.shape_name = value->second ? NULL : tum_name_copy(&builder->shape_name, value->text);
    return builder->shape;
}

static bool edit_data(const tum_value *value, const tum_path *path, tum_body_builder *builder, tum_fault *fault) {
    builder->data.size = 0;
    if (value->object) msgpack_pack_object(TUM_PACKER(&builder->data), *value->object);
    builder->def.data = value->object ? builder->data.data : NULL;
    builder->def.data_size = builder->data.size;
    return builder->data.size <= TUM_MAX_DATA_BYTES ||
           tum_refuse_at(fault, TUM_CODE_LIMIT, path, "got %zu bytes; the limit is %d", builder->data.size,
                         TUM_MAX_DATA_BYTES);
}

static bool edit_inertia(const tum_value *value, const tum_path *path, tum_body_def *def, tum_fault *fault) {
    memset(def->inertia, 0, sizeof def->inertia);
    def->has_inertia = value->object;
    if (!value->object) return true;
    if (value->count == 9) return tum_read_tuple(&fields[INERTIA], value, 9, path, def->inertia, fault);
    if (value->count != 3) return tum_refuse_value(fault, path, value->object, "3 principal moments or a tensor of 9");
    double moments[3];
    if (!tum_read_tuple(&fields[INERTIA], value, 3, path, moments, fault)) return false;
    for (uint32_t i = 0; i < 3; i++) def->inertia[4 * i] = moments[i];
    return true;
}

static bool edit_lock(const tum_value *value, const tum_path *path, tum_body_def *def, tum_fault *fault) {
    def->lock = 0;
    for (uint32_t i = 0; i < value->count; i++) {
        tum_value axis;
        if (!tum_read_value(fields[LOCK].item, tum_item(value, i), TUM_AT_INDEX(path, i), &axis, fault)) return false;
        def->lock |= 1u << axis.integer;
    }
    return true;
}

// Each part may be in range, and the whole not. The slack lets a clamped speed be sent back.
static bool edit_rate(const tum_value *value, double most, const tum_path *path, v3 *rate, tum_fault *fault) {
    *rate = tum_v3_in(value);
    double length = dv3_length(tum_dv3_in(value));
    return length <= most * (1 + 1e-6) ||
           tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "got a length of %g; want at most %g", length, most);
}

// An absent value restores the default.
static bool edit_key(tum_call *call, uint32_t key, const tum_value *value, const tum_body_def *plain,
                     const tum_path *path, tum_body_builder *builder) {
    tum_body_def *def = &builder->def;
    switch (key) {
    case SHAPE: return edit_shape(call, value, path, builder);
    case MOTION: def->motion = (tum_motion)value->integer; break;
    case NAME: def->name = value->object ? tum_name_copy(&builder->name, value->text) : NULL; break;
    case OWNER: def->owner = value->object ? tum_name_copy(&builder->owner, value->text) : NULL; break;
    case DATA: return edit_data(value, path, builder, call->fault);
    case POSITION: def->position = tum_dv3_in(value); break;
    case ROTATION: def->rotation = tum_quat_in(value); break;
    case VELOCITY: return edit_rate(value, TUM_MAX_SPEED, path, &def->velocity, call->fault);
    case ANGULAR_VELOCITY: return edit_rate(value, TUM_MAX_SPIN, path, &def->angular_velocity, call->fault);
    case DENSITY:
        def->density = tum_number_or(value, plain->density);
        if (value->object) def->mass = 0;
        break;
    case MASS: def->mass = value->number; break;
    case CENTER_OF_MASS:
        def->has_center_of_mass = value->object;
        def->center_of_mass = tum_v3_in(value);
        break;
    case INERTIA: return edit_inertia(value, path, def, call->fault);
    case LOCK: return edit_lock(value, path, def, call->fault);
    case LAYER: def->layer = (uint32_t)tum_number_or(value, plain->layer); break;
    case MASK: def->mask = (uint32_t)tum_number_or(value, plain->mask); break;
    case SENSOR: def->sensor = value->flag; break;
    case REPORT_CONTACTS: def->report_contacts = value->flag; break;
    case SCALE: return tum_read_scale(value, path, def, call->fault);
    case SURFACE_VELOCITY: return edit_rate(value, TUM_MAX_SPEED, path, &def->surface_velocity, call->fault);
    case PATH:
        free(builder->path);
        builder->path = value->object ? tum_read_keyframes(value->object, path, def, call->fault) : NULL;
        def->path = builder->path;
        return def->path || !value->object;
    case FLUID: return tum_read_fluid(value, path, def, call->fault);
    case VEHICLE:
        def->vehicle = value->object ? &builder->vehicle : NULL;
        return !value->object || tum_read_vehicle(value->object, path, &builder->vehicle, call->fault);
    default: def->scalars[key - FIRST_SCALAR] = (float)tum_number_or(value, plain->scalars[key - FIRST_SCALAR]);
    }
    return true;
}

// body.info gives both for a dynamic body, and what it gives may be sent back. The density then rules, as it did.
static bool reconcile_mass(tum_body_def *def, const tum_path *path, tum_fault *fault) {
    if (def->motion != TUM_DYNAMIC || !def->shape || tum_shape_is_static_only(def->shape))
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, "density"), "give this or mass, not both");
    tum_error error;
    if (!tum_shape_make_solid(def->shape, &error)) return tum_refuse_error(fault, path, &error);
    double mass = def->density * tum_scaled_volume(def->shape, def->scale);
    if (fabs(mass - def->mass) > 1e-6 * mass)
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, "density"),
                             "%g kg/m^3 makes this shape %.9g kg, and mass is %.9g; give one of them, not both",
                             def->density, mass, def->mass);
    def->mass = 0;
    return true;
}

bool tum_edit_body(tum_call *call, const tum_value *values, uint64_t cleared, const tum_path *path,
                   tum_body_builder *builder) {
    tum_body_def plain = tum_default_body();
    for (uint32_t key = 0; key < KEYS; key++)
        if ((values[key].object || cleared >> key & 1) &&
            !edit_key(call, key, &values[key], &plain, TUM_AT_KEY(path, fields[key].name), builder))
            return false;
    // It is usually made solid ahead, off the world's thread, but not if there was no memory for that.
    if ((builder->def.motion == TUM_DYNAMIC || builder->def.has_fluid) && builder->def.shape &&
        !tum_make_solid_within_budget(call, builder->def.shape))
        return false;
    return !values[DENSITY].object || !values[MASS].object || reconcile_mass(&builder->def, path, call->fault);
}

static dv3 place_of_copy(const tum_body_builder *builder, double x, double y, double z) {
    return dv3_add(builder->def.position, (dv3){x * builder->step.x, y * builder->step.y, z * builder->step.z});
}

static bool read_repeat(const msgpack_object *repeat, const tum_path *path, tum_body_builder *builder,
                        tum_fault *fault) {
    tum_value values[REPEAT_KEYS];
    if (!tum_read_map(&repeat_schema, repeat, path, values, fault) ||
        !tum_read_tuple(&repeat_fields[REPEAT_COUNT], &values[REPEAT_COUNT], 3, TUM_AT_KEY(path, "count"),
                        builder->copies, fault))
        return false;
    builder->step = tum_dv3_in(&values[REPEAT_STEP]);
    return true;
}

bool tum_read_body(tum_call *call, const msgpack_object *definition, const tum_path *path, tum_body_builder *builder) {
    tum_body_builder_begin(builder, tum_default_body());
    tum_value values[1 + KEYS];
    return tum_read_map(&tum_body_schema, definition, path, values, call->fault) &&
           (!values[0].object || read_repeat(values[0].object, TUM_AT_KEY(path, "repeat"), builder, call->fault)) &&
           tum_edit_body(call, values + 1, 0, path, builder);
}

uint64_t tum_body_builder_count(const tum_body_builder *builder) {
    return (uint64_t)fmin(builder->copies[0] * builder->copies[1] * builder->copies[2], 1e18);
}

bool tum_check_body_builder(tum_call *call, const tum_body_builder *builder, uint64_t pending, const tum_path *path) {
    const tum_world *world = call->instance->world;
    uint64_t count = tum_body_builder_count(builder);
    tum_error error;
    if (!tum_world_has_room(world, pending + count, &error))
        return tum_refuse_at(call->fault, TUM_CODE_LIMIT, count > 1 ? TUM_AT_KEY(path, "repeat") : path, "%s",
                             error.message);
    if (count > 1 && builder->def.name)
        return tum_refuse_at(call->fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, "name"),
                             "a name is unique, so a named body can't repeat");
    dv3 last = place_of_copy(builder, builder->copies[0] - 1, builder->copies[1] - 1, builder->copies[2] - 1);
    if (!tum_is_in_range(last))
        return tum_refuse_at(call->fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, "repeat"),
                             "the last copy is at [%g, %g, %g]; want coordinates within %g", last.x, last.y, last.z,
                             TUM_MAX_COORDINATE);
    return tum_body_check(world, &builder->def, &error) || tum_refuse_error(call->fault, path, &error);
}

tum_id tum_create_bodies(tum_call *call, const tum_body_builder *builder, const tum_path *path) {
    tum_body_def def = builder->def;
    uint64_t count = tum_body_builder_count(builder);
    uint64_t row = (uint64_t)builder->copies[0];
    uint64_t rows = (uint64_t)builder->copies[1];
    tum_id first = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t x = i % row;
        uint64_t y = i / row % rows;
        uint64_t z = i / row / rows;
        if (i) def.position = place_of_copy(builder, (double)x, (double)y, (double)z);
        tum_error error;
        tum_id id = tum_body_create(call->instance->world, &def, &error);
        if (!id) return tum_refuse_error(call->fault, path, &error);
        tum_note_owner(call->instance, id, def.owner);
        if (!i) first = id;
    }
    return first;
}

// No mass is derived for a body that forces don't move: a plane's 0 would be refused if it were sent back.
static void put_mass_keys(tum_open_map map, const tum_body_def *def, const tum_body_facts *facts) {
    bool responds = tum_has_mass(def->motion);
    if (def->mass == 0 && def->motion != TUM_CHARACTER) tum_put_double(tum_key(map, "density"), def->density);
    if (responds || def->mass > 0) tum_put_double(tum_key(map, "mass"), facts->mass);
    tum_put_v3(tum_key(map, "center_of_mass"), facts->center_of_mass);
    if (responds || def->has_inertia) tum_put_doubles(tum_key(map, "inertia"), facts->inertia, 9);
    tum_put_doubles(tum_key(map, "world_inertia"), facts->world_inertia, 9);
}

void tum_put_body(tum_open_map map, const tum_world *world, tum_id id) {
    tum_body_def def;
    tum_body_entry entry;
    tum_body_facts facts;
    tum_body_describe(world, id, &def);
    tum_body_identify(world, id, &entry);
    tum_body_examine(world, id, &facts);
    tum_put_string(tum_key(map, "shape"), entry.shape_name);
    tum_put_string(tum_key(map, "motion"), motion_names[def.motion]);
    if (def.name) tum_put_string(tum_key(map, "name"), def.name);
    if (def.owner) tum_put_string(tum_key(map, "owner"), def.owner);
    if (def.data_size) tum_put_raw(tum_key(map, "data"), def.data, def.data_size);
    tum_put_dv3(tum_key(map, "position"), def.position);
    tum_put_quat(tum_key(map, "rotation"), def.rotation);
    tum_put_v3(tum_key(map, "velocity"), def.velocity);
    tum_put_v3(tum_key(map, "angular_velocity"), def.angular_velocity);
    put_mass_keys(map, &def, &facts);
    tum_put_array(tum_key(map, "lock"), (size_t)__builtin_popcount(def.lock));
    for (uint32_t axis = 0; axis_names[axis]; axis++)
        if (def.lock >> axis & 1) tum_put_string(map.writer, axis_names[axis]);
    tum_put_uint(tum_key(map, "layer"), def.layer);
    tum_put_uint(tum_key(map, "mask"), def.mask);
    tum_put_bool(tum_key(map, "sensor"), def.sensor);
    tum_put_bool(tum_key(map, "report_contacts"), def.report_contacts);
    tum_put_level_keys(map, &def);
    def.max_force = f_min(facts.max_force, TUM_MAX_FORCE); // a vast static body's come to more
    def.max_impulse = f_min(facts.max_impulse, TUM_MAX_FORCE);
    for (int i = 0; i < TUM_BODY_SCALAR_COUNT; i++) {
        const tum_body_scalar *scalar = &tum_body_scalars[i];
        if (scalar->scope == TUM_OF_ANY_BODY || def.motion == TUM_CHARACTER)
            tum_put_setting(tum_key(map, scalar->name), def.scalars[i]);
    }
    if (def.motion == TUM_CHARACTER) tum_put_bool(tum_key(map, "grounded"), facts.grounded);
    if (def.vehicle) tum_put_vehicle(map, world, id, def.vehicle, facts.mass);
}
