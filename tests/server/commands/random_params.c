#include "tests/server/commands/random_params.h"

#include "tests/testing.h"

enum { MOST_PART_DEPTH = 2 };

static bool chance(param_source *source, float probability) {
    return random_between(&source->seed, 0, 1) < probability;
}

static uint32_t pick(param_source *source, size_t count) { return random_below(&source->seed, (uint32_t)count); }

// Whether `name` is among `names`, each of which has a space on either side.
static bool is_one_of(const char *name, const char *names) {
    char spaced[64];
    snprintf(spaced, sizeof spaced, " %s ", name);
    return strstr(names, spaced);
}

// ---- Numbers

// An end of the range, or any magnitude within it.
static double wild_number(param_source *source, double low, double high) {
    if (chance(source, 0.4f)) return chance(source, 0.5f) ? low : high;
    double least = low > 0 ? low : 1e-9;
    double magnitude = least * pow(high / least, random_between(&source->seed, 0, 1));
    return fmax(low < 0 && chance(source, 0.5f) ? -magnitude : magnitude, low);
}

static double everyday_number(param_source *source, const char *name, double low) {
    double share = random_between(&source->seed, low < 0 ? -1 : 0, 1);
    if (is_one_of(name, " restitution friction max_slope mutual_gravity ")) return share;
    if (is_one_of(name, " radius height size spacing ")) return (0.2 + 2 * share) * source->scale;
    if (is_one_of(name, " position anchor anchor_b origin point velocity step ")) return 2 * share * source->scale;
    if (is_one_of(name, " force torque impulse angular_impulse density max_force max_torque stiffness effort "))
        return 3000 * share;
    if (is_one_of(name, " tick_rate mass ")) return 120 * share;
    return 5 * share;
}

static double random_number(param_source *source, const char *name, double low, double high, double origin) {
    double number =
        chance(source, source->wildness) ? wild_number(source, low, high) : origin + everyday_number(source, name, low);
    return fmin(fmax(number, low), high);
}

static void put_vector(param_source *source, const tum_field *field, const char *name) {
    dv3 home = is_one_of(name, " position anchor anchor_b origin point spawn_points ") ? source->home : (dv3){0};
    const double origin[3] = {home.x, home.y, home.z};
    tum_put_array(source->out, 3);
    for (int axis = 0; axis < 3; axis++)
        tum_put_double(source->out, random_number(source, name, field->low, field->high, origin[axis]));
}

static void put_rotation(param_source *source) {
    bool is_square = chance(source, 0.3f); // faces that are exactly parallel are a case of their own
    tum_put_array(source->out, 4);
    for (int i = 0; i < 3; i++)
        tum_put_double(source->out, is_square ? (double)pick(source, 2) : random_between(&source->seed, -1, 1));
    tum_put_double(source->out, 1);
}

static void put_integer(param_source *source, const tum_field *field, const char *name) {
    if (is_one_of(name, " at_tick "))
        tum_put_uint(source->out, tum_world_tick(source->world) + pick(source, 4));
    else if (is_one_of(name, " count "))
        tum_put_uint(source->out, 1 + pick(source, 2));
    else
        tum_put_uint(source->out, (uint64_t)random_number(source, name, field->low, field->high, 0));
}

static tum_id random_body(param_source *source) {
    if (source->prefab_bodies) return 1 + pick(source, source->prefab_bodies);
    uint32_t count = tum_world_statistics(source->world).bodies;
    if (!count) return 1;
    tum_id *ids = tum_alloc(count, sizeof *ids);
    tum_world_list_bodies(source->world, ids);
    tum_id id = ids[pick(source, count)];
    free(ids);
    return id;
}

// ---- Shapes, whose keys depend on their type

static double random_size(param_source *source) { return random_number(source, "size", TUM_MIN_SIZE, TUM_MAX_SIZE, 0); }

static void put_corners(param_source *source, const float (*corners)[3], size_t count) {
    const double scale[3] = {random_size(source), random_size(source), random_size(source)};
    double offset = chance(source, source->wildness) ? wild_number(source, -TUM_MAX_SIZE, TUM_MAX_SIZE) : 0;
    tum_put_array(source->out, 3 * count);
    for (size_t i = 0; i < 3 * count; i++) tum_put_double(source->out, offset + scale[i % 3] * corners[i / 3][i % 3]);
}

static void put_shape(param_source *source, int depth);

// For a shape of `places` triangles, cells or parts.
static void put_materials(param_source *source, tum_open_map map, uint32_t places) {
    if (!chance(source, 0.4f)) return;
    tum_put_array(tum_key(map, "materials"), 2);
    for (int i = 0; i < 2; i++) {
        tum_open_map material = tum_begin_map(source->out);
        tum_put_string(tum_key(material, "name"), i ? "ice" : "mud");
        tum_put_double(tum_key(material, "friction"), random_number(source, "friction", 0, 100, 0));
        if (i) tum_put_double(tum_key(material, "restitution"), random_number(source, "restitution", 0, 1, 0));
    }
    tum_put_array(tum_key(map, "material_of"), places);
    for (uint32_t i = 0; i < places; i++) tum_put_uint(source->out, pick(source, 2));
}

// Returns how many.
static uint32_t put_parts(param_source *source, int depth) {
    static const tum_field offset = {.low = -TUM_MAX_SIZE, .high = TUM_MAX_SIZE};
    uint32_t count = 1 + pick(source, 3);
    tum_put_array(source->out, count);
    for (uint32_t i = 0; i < count; i++) {
        tum_open_map part = tum_begin_map(source->out);
        tum_key(part, "shape");
        put_shape(source, depth + 1);
        tum_key(part, "position");
        put_vector(source, &offset, "step");
        tum_key(part, "rotation");
        put_rotation(source);
    }
    return count;
}

static void put_shape(param_source *source, int depth) {
    static const char *const types[] = {"sphere", "sphere",      "capsule",  "capsule", "capsule",
                                        "box",    "box",         "box",      "hull",    "plane",
                                        "mesh",   "heightfield", "cylinder", "compound"};
    // A tetrahedron with a dent in one face.
    static const float corners[][3] = {{0, 0, 0}, {1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {0.2f, 0.2f, 0.2f}};
    static const uint32_t triangles[] = {0, 2, 1, 0, 1, 3, 0, 3, 2, 1, 2, 4, 2, 3, 4, 3, 1, 4};
    const char *type = types[pick(source, TUM_COUNT_OF(types) - (depth >= MOST_PART_DEPTH))];
    tum_open_map map = tum_begin_map(source->out);
    tum_put_string(tum_key(map, "type"), type);
    double radius = random_size(source);
    if (is_one_of(type, " sphere capsule cylinder ")) tum_put_double(tum_key(map, "radius"), radius);
    if (is_one_of(type, " cylinder ")) tum_put_double(tum_key(map, "height"), random_size(source));
    if (is_one_of(type, " capsule ")) tum_put_double(tum_key(map, "height"), fmax(random_size(source), 2 * radius));
    if (is_one_of(type, " box ")) {
        tum_put_array(tum_key(map, "size"), 3);
        for (int axis = 0; axis < 3; axis++) tum_put_double(source->out, random_size(source));
    }
    if (is_one_of(type, " hull mesh ")) {
        tum_key(map, is_one_of(type, " hull ") ? "points" : "vertices");
        put_corners(source, corners, TUM_COUNT_OF(corners));
    }
    if (is_one_of(type, " mesh ")) tum_put_uints(tum_key(map, "triangles"), triangles, TUM_COUNT_OF(triangles));
    if (is_one_of(type, " heightfield ")) {
        tum_put_uints(tum_key(map, "count"), (const uint32_t[]){4, 3}, 2);
        tum_put_double(tum_key(map, "spacing"), random_size(source));
        tum_put_array(tum_key(map, "heights"), 12);
        for (int i = 0; i < 12; i++)
            tum_put_double(source->out, random_number(source, "step", -TUM_MAX_COORDINATE, TUM_MAX_COORDINATE, 0));
    }
    if (is_one_of(type, " compound ")) {
        tum_key(map, "parts");
        put_materials(source, map, put_parts(source, depth));
    }
    if (is_one_of(type, " mesh heightfield ")) put_materials(source, map, 6);
}

// ---- Data

// Of a form that the number decides: a scalar, a text, or a list or map of others.
static void put_data(tum_writer *out, uint32_t number) {
    switch (number % 6) {
    case 0: tum_put_uint(out, number); break;
    case 1: tum_put_double(out, number / 7.0); break;
    case 2: tum_put_string(out, number % 4 ? "goal" : ""); break;
    case 3: tum_put_bool(out, number % 4 == 1); break;
    case 4:
        tum_put_array(out, number % 5);
        for (uint32_t i = 0; i < number % 5; i++) put_data(out, number / (6 + i));
        break;
    default:
        tum_put_map(out, 1);
        tum_put_string(out, "score");
        put_data(out, number / 6);
    }
}

// ---- Maps

static void put_value(param_source *source, const tum_field *field, const char *name, const tum_schema *within);

static uint32_t field_count(const tum_schema *schema) { return schema ? schema->count + field_count(schema->more) : 0; }

static const tum_field *field_at(const tum_schema *schema, uint32_t index) {
    return index < schema->count ? &schema->fields[index] : field_at(schema->more, index - schema->count);
}

static bool is_wanted(param_source *source, const tum_schema *schema, uint32_t index) {
    const tum_field *field = field_at(schema, index);
    bool is_optional_here = schema->partial && index >= schema->count;
    if (field->required && !is_optional_here) return true;
    if (is_one_of(field->name, " joint_a joint_b ratio ")) return false; // see put_gear
    if (source->favours_mechanisms) {
        if (is_one_of(field->name, " anchor_b local_anchor_a local_anchor_b offset swing_limit ")) return false;
        if (is_one_of(field->name, " spring stiffness damping owner effort value ")) return chance(source, 0.7f);
    }
    if (!schema->partial && is_one_of(field->name, " type a b axis position motion force impulse "))
        return chance(source, 0.8f);
    return chance(source, 2.5f / (3 + (float)field_count(schema)));
}

// Its joints name its own bodies.
static void put_prefab(param_source *source, const tum_schema *schema) {
    uint32_t bodies = 1 + pick(source, 3);
    uint32_t joints = pick(source, bodies + 1);
    tum_open_map map = tum_begin_map(source->out);
    tum_key(map, "name");
    put_value(source, field_at(schema, 0), "name", schema);
    tum_put_array(tum_key(map, "bodies"), bodies);
    for (uint32_t i = 0; i < bodies; i++) put_value(source, field_at(schema, 1)->item, "bodies", schema);

    source->prefab_bodies = bodies;
    tum_put_array(tum_key(map, "joints"), joints);
    for (uint32_t i = 0; i < joints; i++) put_value(source, field_at(schema, 2)->item, "joints", schema);
    source->prefab_bodies = 0;
}

static void put_gear(param_source *source, const tum_schema *schema) {
    tum_open_map map = tum_begin_map(source->out);
    tum_put_string(tum_key(map, "type"), "gear");
    for (uint32_t i = 0; i < field_count(schema); i++) {
        const tum_field *field = field_at(schema, i);
        bool is_optional = is_one_of(field->name, " offset name break_force break_torque ");
        if (!is_one_of(field->name, " joint_a joint_b ratio ") && !(is_optional && chance(source, 0.15f))) continue;
        tum_key(map, field->name);
        put_value(source, field, field->name, schema);
    }
}

// A fluid needs a sensor, and a path a kinematic body, which chance would seldom bring together.
typedef struct {
    const char *written, *wanted; // keys, as is_one_of takes them
} chosen_keys;

static chosen_keys choose_level_keys(param_source *source, tum_open_map map) {
    if (chance(source, 0.1f)) {
        tum_put_string(tum_key(map, "motion"), chance(source, 0.7f) ? "static" : "kinematic");
        tum_put_bool(tum_key(map, "sensor"), true);
        tum_put_double(tum_key(map, "scale"), 1 + pick(source, 5));
        return (chosen_keys){.written = " motion sensor scale ", .wanted = " fluid "};
    }
    if (!chance(source, 0.06f)) return (chosen_keys){.written = "", .wanted = ""};
    tum_put_string(tum_key(map, "motion"), "kinematic");
    return (chosen_keys){.written = " motion ", .wanted = " path "};
}

static void put_map(param_source *source, const tum_schema *schema) {
    if (source->favours_mechanisms && schema && schema->name && strcmp(schema->name, "Joint") == 0 &&
        chance(source, 0.15f)) {
        put_gear(source, schema);
        return;
    }
    if (schema && schema->name && strcmp(schema->name, "AvatarKeys") == 0) {
        if (chance(source, 0.5f))
            put_map(source, schema->more);
        else
            tum_put_string(tum_key(tum_begin_map(source->out), "prefab"), "ann");
        return;
    }
    if (schema && schema->name && strcmp(schema->name, "Shape") == 0) {
        put_shape(source, 0);
        return;
    }
    tum_open_map map = tum_begin_map(source->out);
    bool is_body = schema && schema->name && strcmp(schema->name, "Body") == 0;
    chosen_keys chosen = is_body ? choose_level_keys(source, map) : (chosen_keys){.written = "", .wanted = ""};
    for (uint32_t i = 0; i < field_count(schema); i++) {
        const tum_field *field = field_at(schema, i);
        if (is_one_of(field->name, chosen.written)) continue;
        if (!is_one_of(field->name, chosen.wanted) && !is_wanted(source, schema, i)) continue;
        tum_key(map, field->name);
        put_value(source, field, field->name, schema);
    }
}

static void put_list(param_source *source, const tum_field *field, const char *name, const tum_schema *within) {
    uint32_t count = chance(source, 0.8f) ? 1 : 2;
    if (is_one_of(name, " count inertia lock ")) count = 3;
    if (is_one_of(name, " limits ")) count = 2;
    tum_put_array(source->out, count);
    for (uint32_t i = 0; i < count; i++) {
        if (is_one_of(name, " clear "))
            tum_put_string(source->out, field_at(within, pick(source, field_count(within)))->name);
        else if (is_one_of(name, " inertia "))
            tum_put_double(source->out, random_number(source, name, 1e-20, field->item->high, 0));
        else
            put_value(source, field->item, name, within);
    }
}

static void put_choice(param_source *source, const tum_field *field, const char *name) {
    uint32_t count = 1;
    while (field->choices[count]) count++;
    bool is_dynamic = is_one_of(name, " motion ") && chance(source, 0.4f);
    tum_put_string(source->out, field->choices[is_dynamic ? TUM_DYNAMIC : pick(source, count)]);
}

// `name` is that of the key, which the items of a list share.
static void put_value(param_source *source, const tum_field *field, const char *name, const tum_schema *within) {
    tum_writer *out = source->out;
    switch (field->type) {
    case TUM_FIELD_BOOL: tum_put_bool(out, chance(source, is_one_of(name, " sensor ") ? 0.4f : 0.7f)); break;
    case TUM_FIELD_INTEGER: put_integer(source, field, name); break;
    case TUM_FIELD_NUMBER: tum_put_double(out, random_number(source, name, field->low, field->high, 0)); break;
    case TUM_FIELD_VECTOR: put_vector(source, field, name); break;
    case TUM_FIELD_ROTATION: put_rotation(source); break;
    case TUM_FIELD_TEXT: tum_put_string(out, chance(source, 0.7f) ? "ann" : "bob"); break;
    case TUM_FIELD_CHOICE: put_choice(source, field, name); break;
    case TUM_FIELD_MAP: put_map(source, field->schema); break;
    case TUM_FIELD_LIST: put_list(source, field, name, within); break;
    case TUM_FIELD_EITHER: put_value(source, &field->item[chance(source, 0.9f)], name, within); break;
    case TUM_FIELD_DATA: put_data(out, pick(source, 1000)); break;
    case TUM_FIELD_ID:
        tum_put_uint(out, is_one_of(name, " joint joints joint_a joint_b ") ? 1 + pick(source, source->last_joint + 1)
                                                                            : random_body(source));
        break;
    default: fail_msg("nothing makes up a value for \"%s\"", name);
    }
}

void put_random_params(param_source *source, const tum_method *method) {
    if (strcmp(method->name, "prefab.define") == 0)
        put_prefab(source, method->params);
    else
        put_map(source, method->params);
}
