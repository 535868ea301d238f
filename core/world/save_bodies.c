// Saving shapes and bodies.
#include "core/dynamics/boxes.h"
#include "core/world/save.h"

// ---- Shapes, by name

static void archive_entry(tum_archive *archive, tum_catalog_entry *entry, bool hashing) {
    bool present = entry->shape;
    tum_archive_text(archive, &entry->name, TUM_MAX_NAME_BYTES);
    tum_archive_bool(archive, &present);
    // All that is cooked follows from the definition, whose hash is known already.
    if (hashing || !present)
        tum_archive_u64(archive, &entry->hash);
    else
        tum_shape_archive(archive, &entry->shape, entry->solid_bodies > 0);
}

static void read_entry(tum_archive *archive, tum_world *world) {
    tum_catalog *catalog = &world->catalog;
    tum_catalog_entry entry = {0};
    archive_entry(archive, &entry, false);
    if (entry.shape) entry.hash = entry.shape->hash;
    bool sound =
        entry.name && entry.name[0] && !tum_catalog_find(catalog, entry.name) &&
        (entry.name[0] != '#' || (entry.shape && tum_table_find(&catalog->unnamed_by_hash, entry.hash) == TUM_NONE));
    if (tum_archive_require(archive, sound, "a shape has no name, or is there twice") && entry.name) {
        tum_catalog_add(catalog, entry.name, entry.shape, entry.hash);
        return;
    }
    if (entry.shape) tum_shape_release(entry.shape);
    free(entry.name);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const tum_catalog_entry *)a)->name, ((const tum_catalog_entry *)b)->name);
}

void tum_archive_catalog(tum_archive *archive, tum_world *world, bool hashing) {
    tum_catalog *catalog = &world->catalog;
    TUM_ARRAY(tum_catalog_entry) sorted = {0};
    for (uint32_t i = 0; i < catalog->entries.count; i++)
        if (catalog->entries.items[i].name) array_push(&sorted, catalog->entries.items[i]);
    if (sorted.count) qsort(sorted.items, sorted.count, sizeof *sorted.items, by_name);
    uint32_t count = sorted.count;
    tum_archive_u64(archive, &catalog->last_unnamed);
    tum_archive_count(archive, &count, 8);
    for (uint32_t i = 0; archive->reading && i < count && tum_archive_ok(archive); i++) read_entry(archive, world);
    for (uint32_t i = 0; i < sorted.count; i++) archive_entry(archive, &sorted.items[i], hashing);
    array_free(&sorted);
}

// ---- Bodies: the awake ones in the order of their slots, then the rest by id

static void archive_def(tum_archive *archive, tum_body_def *def) {
    ARCHIVE_ENUM(archive, def->motion, TUM_CHARACTER);
    ARCHIVE_BOOLS(archive, &def->has_center_of_mass, &def->has_inertia, &def->sensor, &def->report_contacts);
    ARCHIVE_EACH(archive, double, tum_archive_f64, &def->density, &def->mass);
    if (def->has_center_of_mass) tum_archive_v3(archive, &def->center_of_mass);
    for (int i = 0; def->has_inertia && i < 9; i++) tum_archive_f64(archive, &def->inertia[i]);
    ARCHIVE_FLOATS(archive, &def->friction, &def->restitution, &def->linear_damping, &def->angular_damping,
                   &def->rolling_resistance, &def->gravity_scale, &def->max_force, &def->max_impulse, &def->step_height,
                   &def->max_slope, &def->max_speed, &def->max_jump);
    ARCHIVE_EACH(archive, uint32_t, tum_archive_u32, &def->lock, &def->layer, &def->mask);
}

// A body's definition is written out the first time that it appears, and after that is just its number.
typedef struct {
    tum_indices numbers;          // when writing: by the traits' index
    TUM_ARRAY(tum_body_def) defs; // when reading
    uint32_t count;
} definitions;

static void write_def(tum_archive *archive, definitions *known, const tum_traits *traits) {
    uint32_t *number = &known->numbers.items[traits->index];
    bool first = *number == TUM_NONE;
    if (first) *number = known->count++;
    tum_archive_u32(archive, number);
    if (!first) return;
    tum_body_def def = traits->def;
    tum_archive_text(archive, (char **)&def.shape_name, TUM_MAX_NAME_BYTES);
    archive_def(archive, &def);
}

static const tum_body_def *read_def(tum_archive *archive, const tum_world *world, definitions *known) {
    uint32_t number;
    tum_archive_u32(archive, &number);
    if (number < known->defs.count) return &known->defs.items[number];
    char *name;
    tum_body_def def = tum_default_body();
    tum_archive_text(archive, &name, TUM_MAX_NAME_BYTES);
    archive_def(archive, &def);
    const tum_catalog_entry *entry = name ? tum_catalog_find(&world->catalog, name) : NULL;
    free(name);
    bool sound = number == known->defs.count && entry && entry->shape;
    if (!tum_archive_require(archive, sound, "a body's definition or shape is missing") || !entry) return NULL;
    def.shape = entry->shape, def.shape_name = entry->name;
    tum_error error;
    if (!tum_archive_accept(archive, tum_check_traits(&def, &error), &error)) return NULL;
    array_push(&known->defs, def);
    return &known->defs.items[number];
}

typedef struct {
    tum_body body;
    tum_kinetics kinetics;
    tum_label label;
    aabb box;
    bool awake, boxed, rounded, labelled;
} saved_body;

static void archive_body(tum_archive *archive, saved_body *saved) {
    tum_body *body = &saved->body;
    tum_archive_u32(archive, &body->id);
    ARCHIVE_BOOLS(archive, &saved->awake, &saved->boxed, &saved->labelled, &body->frozen, &body->fresh,
                  &body->disturbed);
    tum_archive_dv3(archive, &saved->kinetics.center);
    tum_archive_quat(archive, &saved->kinetics.rotation);
    if (saved->awake) ARCHIVE_VECTORS(archive, &saved->kinetics.velocity, &saved->kinetics.momentum);
    if (saved->awake) ARCHIVE_FLOATS(archive, &body->overrun, &body->rest_s);
    if (saved->boxed) tum_archive_bool(archive, &saved->rounded);
    if (saved->boxed) ARCHIVE_VECTORS(archive, &saved->box.low, &saved->box.high);
    tum_archive_f32(archive, &body->strain);
    tum_archive_u8(archive, &body->substeps);
    if (!saved->labelled) return;
    tum_label *label = &saved->label;
    tum_archive_text(archive, &label->name, TUM_MAX_NAME_BYTES);
    tum_archive_text(archive, &label->owner, TUM_MAX_NAME_BYTES);
    tum_archive_count(archive, &label->data_size, 1);
    if (archive->reading && label->data_size) label->data = tum_alloc(label->data_size, 1);
    tum_archive_bytes(archive, label->data, label->data_size);
}

static void write_body(tum_archive *archive, const tum_sim *sim, uint32_t index, definitions *known) {
    const tum_body *body = &sim->bodies.items[index];
    saved_body saved = {.body = *body,
                        .kinetics = tum_kinetics_of(sim, body),
                        .awake = tum_is_awake(body),
                        .boxed = body->traits->collides,
                        .rounded = body->fillet > 0,
                        .labelled = body->label};
    if (saved.boxed) saved.box = sim->proxies.items[index].box;
    if (body->label) saved.label = *body->label;
    write_def(archive, known, body->traits);
    archive_body(archive, &saved);
}

static bool is_sound(const tum_world *world, const saved_body *saved, const tum_body_def *def) {
    const tum_body *body = &saved->body;
    const tum_label *label = &saved->label;
    v3 where = v3_abs(v3_from(saved->kinetics.center)), size = v3_sub(saved->box.high, saved->box.low);
    return body->id && body->id <= world->last_body && tum_body_index(world, body->id) == TUM_NONE &&
           !(saved->awake && (body->frozen || def->motion == TUM_STATIC)) &&
           saved->boxed == (def->layer && def->mask) && v3_largest(where) <= 8 * TUM_MAX_COORDINATE &&
           v3_smallest(size) >= 0 && v3_largest(v3_max(v3_abs(saved->box.low), v3_abs(saved->box.high))) < 1e12f &&
           v3_length(saved->kinetics.velocity) <= 1.01f * TUM_MAX_SPEED && isfinite(body->overrun) &&
           body->strain >= 0 && body->strain <= 1e9f && body->substeps <= TUM_MAX_SUBSTEPS &&
           label->data_size <= TUM_MAX_DATA_BYTES &&
           !(label->name && (!label->name[0] || tum_body_named(world, label->name)));
}

static void read_body(tum_archive *archive, tum_world *world, definitions *known) {
    tum_sim *sim = &world->sim;
    const tum_body_def *shared = read_def(archive, world, known);
    saved_body saved = {0};
    archive_body(archive, &saved);
    if (!shared || !tum_archive_require(archive, is_sound(world, &saved, shared), "a body's state is out of range")) {
        tum_free_label(tum_copy(&saved.label, sizeof saved.label));
        return;
    }
    tum_body_def def = *shared;
    tum_catalog_use(&world->catalog, &def);
    const tum_traits *traits = tum_traits_acquire(&sim->traits, &def);
    // Tumbling can take a body past the spin that it was given, by up to the square root of its moments' ratio.
    tum_archive_require(archive, v3_length(v3_mul(traits->turning, saved.kinetics.momentum)) <= 2000 * TUM_MAX_SPIN,
                        "a body's spin is out of range");
    uint32_t index = tum_restore_body(sim, saved.body.id, traits, &saved.kinetics, saved.awake,
                                      saved.boxed ? &saved.box : NULL, saved.rounded);
    tum_body *body = &sim->bodies.items[index];
    body->frozen = saved.body.frozen, body->disturbed = saved.body.disturbed;
    body->overrun = saved.body.overrun, body->rest_s = saved.body.rest_s;
    body->strain = saved.body.strain, body->substeps = saved.body.substeps;
    if (saved.body.fresh) tum_mark_fresh(sim, index);
    tum_register_body(world, index, saved.label);
}

void tum_archive_bodies(tum_archive *archive, tum_world *world) {
    const tum_sim *sim = &world->sim;
    definitions known = {0};
    uint32_t count = world->body_count;
    tum_archive_count(archive, &count, 56);
    if (archive->reading) {
        tum_error error;
        if (count > world->config.max_bodies)
            tum_archive_accept(archive, tum_world_has_room(world, count, &error), &error);
        for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) read_body(archive, world, &known);
    } else {
        while (known.numbers.count < sim->traits.all.count) array_push(&known.numbers, TUM_NONE);
        for (uint32_t slot = 0; slot < sim->awake; slot++) write_body(archive, sim, tum_body_in(sim, slot), &known);
        tum_ranking order = tum_bodies_in_order(world);
        for (uint32_t i = 0; i < order.count; i++)
            if (!tum_is_awake(&sim->bodies.items[order.items[i].item]))
                write_body(archive, sim, order.items[i].item, &known);
        array_free(&order);
    }
    array_free(&known.numbers);
    array_free(&known.defs);
}
