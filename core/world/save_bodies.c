// Saving shapes and bodies.
#include "core/contacts/activation.h"
#include "core/world/save.h"

// ---- Shapes, by name

// Since format 2 a shape's size comes first, so that one that is loaded already can be passed over.
static void write_shape(tum_archive *archive, tum_catalog_entry *entry) {
    uint64_t size = 0;
    tum_archive_u64(archive, &size);
    size_t start = archive->size;
    tum_shape_archive(archive, &entry->shape, entry->solid_bodies > 0);
    size = archive->size - start;
    memcpy(archive->data + start - sizeof size, &size, sizeof size);
}

static void read_shape(tum_archive *archive, tum_shape **shape, const tum_loaded_shapes *loaded) {
    if (archive->format < 2) {
        tum_shape_archive(archive, shape, false);
        return;
    }

    uint64_t size;
    tum_archive_u64(archive, &size);
    size_t start = archive->cursor;
    if (!tum_archive_require(archive, size <= archive->size - start, "a shape is cut short")) return;
    *shape = loaded ? loaded->find(loaded->context, archive->data + start, size) : NULL;
    if (*shape) {
        archive->cursor += size;
        return;
    }

    tum_shape_archive(archive, shape, false);
    if (tum_archive_require(archive, archive->cursor - start == size, "a shape is the wrong size") && loaded)
        loaded->add(loaded->context, archive->data + start, size, *shape);
}

static void archive_entry(tum_archive *archive, tum_catalog_entry *entry, tum_shape_handling shapes) {
    bool present = entry->shape;
    tum_archive_text(archive, &entry->name, TUM_MAX_NAME_BYTES);
    tum_archive_bool(archive, &present);
    // All that is cooked follows from the definition, whose hash is known already.
    if (shapes.hashing || !present)
        tum_archive_u64(archive, &entry->hash);
    else if (archive->reading)
        read_shape(archive, &entry->shape, shapes.loaded);
    else
        write_shape(archive, entry);
}

static void read_entry(tum_archive *archive, tum_world *world, tum_shape_handling shapes) {
    tum_catalog *catalog = &world->catalog;
    tum_catalog_entry entry = {0};
    archive_entry(archive, &entry, shapes);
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

void tum_archive_catalog(tum_archive *archive, tum_world *world, tum_shape_handling shapes) {
    tum_catalog *catalog = &world->catalog;
    TUM_ARRAY(tum_catalog_entry) sorted = {0};
    for (uint32_t i = 0; i < catalog->entries.count; i++)
        if (catalog->entries.items[i].name) array_push(&sorted, catalog->entries.items[i]);
    if (sorted.count) qsort(sorted.items, sorted.count, sizeof *sorted.items, by_name);
    uint32_t count = sorted.count;
    tum_archive_u64(archive, &catalog->last_unnamed);
    tum_archive_count(archive, &count, 8);
    for (uint32_t i = 0; archive->reading && i < count && tum_archive_ok(archive); i++)
        read_entry(archive, world, shapes);
    for (uint32_t i = 0; i < sorted.count; i++) archive_entry(archive, &sorted.items[i], shapes);
    array_free(&sorted);
}

// ---- Bodies: the awake ones in the order of their slots, then the rest by id

static void archive_def(tum_archive *archive, tum_body_def *def) {
    ARCHIVE_ENUM(archive, def->motion, TUM_CHARACTER);
    ARCHIVE_BOOLS(archive, &def->has_center_of_mass, &def->has_inertia, &def->sensor, &def->report_contacts);
    ARCHIVE_EACH(archive, double, tum_archive_f64, &def->density, &def->mass);
    if (def->has_center_of_mass) tum_archive_v3(archive, &def->center_of_mass);
    for (int i = 0; def->has_inertia && i < 9; i++) tum_archive_f64(archive, &def->inertia[i]);
    // One that is newer than the state's format keeps its default.
    for (int i = 0; i < TUM_BODY_SCALAR_COUNT; i++)
        if (archive->format >= tum_body_scalars[i].first_format) tum_archive_f32(archive, &def->scalars[i]);
    ARCHIVE_EACH(archive, uint32_t, tum_archive_u32, &def->lock, &def->layer, &def->mask);
    tum_archive_level_keys(archive, def);
    tum_archive_vehicle_def(archive, def);
}

// A body's definition is written out the first time that it appears, and after that is just its number.
typedef struct {
    tum_table numbers;               // when writing: by the properties' index
    const tum_body_properties *last; // that was written, which the next body often shares
    uint32_t last_number;
    TUM_ARRAY(tum_body_def) defs;     // when reading
    TUM_ARRAY(const void *) vehicles; // that those point to
} definitions;

static void write_def(tum_archive *archive, definitions *known, const tum_body_properties *props) {
    if (props != known->last) known->last_number = tum_table_find(&known->numbers, props->index);
    known->last = props;
    bool first = known->last_number == TUM_NONE;
    if (first) known->last_number = known->numbers.count;
    ARCHIVE_RECORD(archive, &known->last_number);
    if (!first) return;
    tum_table_add(&known->numbers, props->index, known->last_number);
    tum_body_def def = props->def;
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
    if (def.vehicle) array_push(&known->vehicles, def.vehicle);
    const tum_catalog_entry *entry = name ? tum_catalog_find(&world->catalog, name) : NULL;
    free(name);
    bool sound = number == known->defs.count && entry && entry->shape;
    if (!tum_archive_require(archive, sound, "a body's definition or shape is missing") || !entry) return NULL;
    def.shape = entry->shape;
    def.shape_name = entry->name;
    tum_error error;
    if (!tum_archive_accept(archive, tum_check_properties(&def, &error), &error)) return NULL;
    array_push(&known->defs, def);
    return &known->defs.items[number];
}

typedef struct {
    struct AS_SAVED {
        tum_id id;
        uint8_t awake, boxed, labelled, frozen, needs_search, motion_changed;
        dv3 center;
        quat rotation;
    } head;
    struct AS_SAVED {
        v3 velocity, momentum;
        float prediction_error, sleep_time;
    } motion; // if it is awake
    struct AS_SAVED {
        uint8_t rounded;
        aabb box;
    } bounds; // if it is boxed
    tum_effort effort;
} saved_body;

static inline void archive_body(tum_archive *archive, saved_body *saved) {
    ARCHIVE_RECORD(archive, &saved->head);
    if (saved->head.awake) ARCHIVE_RECORD(archive, &saved->motion);
    if (saved->head.boxed) ARCHIVE_RECORD(archive, &saved->bounds);
    ARCHIVE_RECORD(archive, &saved->effort);
    // Format 1 has a float and a count in these five bytes, which mean nothing to this solver.
    _Static_assert(sizeof saved->effort == 5, "as in format 1");
    if (archive->format == 1) saved->effort = (tum_effort){0};
}

static void archive_label(tum_archive *archive, tum_label *label) {
    tum_archive_text(archive, &label->name, TUM_MAX_NAME_BYTES);
    tum_archive_text(archive, &label->owner, TUM_MAX_NAME_BYTES);
    tum_archive_count(archive, &label->data_size, 1);
    if (archive->reading && label->data_size) label->data = tum_alloc(label->data_size, 1);
    tum_archive_bytes(archive, label->data, label->data_size);
}

// What a partial state leaves out of a body.
static void restrict_to_subset(const tum_subset *subset, uint32_t index, saved_body *saved, tum_label *label) {
    *label = (tum_label){.name = label->name, .owner = tum_is_own(subset, label->owner) ? label->owner : NULL};
    saved->head.labelled = label->name || label->owner;
    if (tum_role_in(subset, index) != TUM_HELD_STILL) return;
    saved->head.awake = false;
    saved->head.frozen = true;
    saved->effort = (tum_effort){0};
}

static void write_body(tum_archive *archive, const tum_world *world, const tum_subset *subset, uint32_t index,
                       definitions *known) {
    const tum_body *body = tum_body_at(&world->bodies, index);
    tum_rigid_state state = tum_rigid_state_of(&world->bodies, body);
    saved_body saved = {.head = {.id = body->id,
                                 .awake = tum_is_awake(body),
                                 .boxed = body->props->collides,
                                 .labelled = body->label != NULL,
                                 .frozen = body->frozen,
                                 .needs_search = body->needs_search,
                                 .motion_changed = body->motion_changed,
                                 .center = state.center,
                                 .rotation = state.rotation},
                        .motion = {.velocity = state.velocity,
                                   .momentum = state.momentum,
                                   .prediction_error = body->prediction_error,
                                   .sleep_time = body->sleep_time},
                        .bounds = {.rounded = body->corner_radius > 0,
                                   .box = body->props->collides ? tum_fat_aabb(&world->broad, index) : AABB_EMPTY},
                        .effort = body->effort};
    tum_label label = body->label ? *body->label : (tum_label){0};
    if (subset) restrict_to_subset(subset, index, &saved, &label);
    write_def(archive, known, body->props);
    archive_body(archive, &saved);
    if (saved.head.labelled) archive_label(archive, &label);
}

static bool fits_the_world(const tum_world *world, const saved_body *saved, const tum_label *label,
                           const tum_body_def *def) {
    tum_id id = saved->head.id;
    bool has_free_name = !label->name || (label->name[0] && !tum_body_named(world, label->name));
    bool may_be_awake = !saved->head.frozen && def->motion != TUM_STATIC;
    return id && id <= world->last_body && tum_body_index(&world->bodies, id) == TUM_NONE && has_free_name &&
           (may_be_awake || !saved->head.awake) && saved->head.boxed == (def->layer && def->mask) &&
           label->data_size <= TUM_MAX_DATA_BYTES;
}

// Each test is false for NaN.
static bool is_in_range(const saved_body *saved, const tum_body_properties *props) {
    aabb box = saved->bounds.box;
    bool is_box_sound = v3_norm1(box.low) + v3_norm1(box.high) < 1e13f && v3_smallest(v3_sub(box.high, box.low)) >= 0;
    // Tumbling can take a body past the spin that it was given, by up to the square root of its moments' ratio.
    bool is_motion_sound = v3_length(saved->motion.velocity) <= 1.01f * TUM_MAX_SPEED &&
                           v3_length(v3_mul(props->spin_per_momentum, saved->motion.momentum)) <= 2000 * TUM_MAX_SPIN &&
                           isfinite(saved->motion.prediction_error) && isfinite(saved->motion.sleep_time);
    return dv3_is_within(saved->head.center, TUM_MAX_CENTER) && quat_is_unit(saved->head.rotation) && is_box_sound &&
           is_motion_sound;
}

static double nearest_coordinate(double x) {
    if (fabs(x) <= TUM_MAX_CENTER) return x;
    return isnan(x) ? 0 : copysign(TUM_MAX_COORDINATE, x);
}

// Leaves it at rest, with as much of its pose as is sound.
static void bring_into_range(saved_body *saved) {
    dv3 center = saved->head.center;
    saved->head.center =
        (dv3){nearest_coordinate(center.x), nearest_coordinate(center.y), nearest_coordinate(center.z)};
    if (!quat_is_unit(saved->head.rotation)) saved->head.rotation = QUAT_IDENTITY;
    saved->head.awake = false;
    saved->head.boxed = false;
    saved->head.motion_changed = false;
    saved->head.needs_search = true;
    saved->bounds.rounded = false;
    saved->motion.prediction_error = 0;
    saved->motion.sleep_time = 0;
    saved->effort = (tum_effort){0};
}

static void read_body(tum_archive *archive, tum_world *world, definitions *known) {
    const tum_body_def *shared = read_def(archive, world, known);
    saved_body saved = {0};
    tum_label label = {0};
    archive_body(archive, &saved);
    if (saved.head.labelled) archive_label(archive, &label);
    if (!shared || !tum_archive_require(archive, fits_the_world(world, &saved, &label, shared),
                                        "a body's id, name or state is out of range")) {
        tum_free_label(tum_copy(&label, sizeof label));
        return;
    }
    tum_body_def def = *shared;
    tum_catalog_use(&world->catalog, &def);
    const tum_body_properties *props = tum_acquire_properties(&world->bodies.properties, &def);
    bool in_range = is_in_range(&saved, props);
    if (!in_range) bring_into_range(&saved);
    tum_rigid_state state = {.center = saved.head.center,
                             .rotation = saved.head.rotation,
                             .velocity = saved.motion.velocity,
                             .momentum = saved.motion.momentum};
    aabb box = saved.bounds.box;
    uint32_t index = tum_insert_body(&world->bodies, saved.head.id, props, &state, saved.head.awake);
    tum_body *body = tum_body_at(&world->bodies, index);
    body->corner_radius = tum_corner_radius(props, saved.bounds.rounded);
    tum_set_proxy(&world->broad, index, saved.head.boxed ? &box : NULL);
    body->frozen = saved.head.frozen;
    body->motion_changed = saved.head.motion_changed;
    body->prediction_error = saved.motion.prediction_error;
    body->sleep_time = saved.motion.sleep_time;
    body->effort = saved.effort;
    if (saved.head.needs_search) tum_buffer_move(&world->broad, index);
    tum_register_body(world, index, label);
    if (!in_range) tum_freeze_body(&world->pairs, index);
}

tum_body_listing tum_list_bodies_to_save(const tum_world *world) {
    tum_body_listing listing = {0};
    tum_ranking resting = {0};
    array_reserve(&listing.order, world->bodies.all.count);
    array_resize(&listing.ids, world->bodies.all.count);
    array_resize(&listing.first_pairs, world->bodies.all.count);
    if (world->bodies.all.count > world->bodies.awake_count)
        array_reserve(&resting, world->bodies.all.count - world->bodies.awake_count);
    for (uint32_t slot = 0; slot < world->bodies.awake_count; slot++)
        array_push(&listing.order, tum_index_in_slot(&world->bodies, slot));
    if (world->bodies.awake_count == world->bodies.all.count && !world->pairs.all.count)
        return listing; // nothing more will be asked
    for (uint32_t i = 0; i < world->bodies.all.count; i++) {
        const tum_body *body = tum_body_at(&world->bodies, i);
        listing.ids.items[i] = body->id;
        listing.first_pairs.items[i] = body->first_pair;
        if (body->props && !tum_is_awake(body)) array_push(&resting, (tum_ranked){.rank = body->id, .item = i});
    }
    tum_sort_ranking(&resting);
    for (uint32_t i = 0; i < resting.count; i++) array_push(&listing.order, resting.items[i].item);
    array_free(&resting);
    return listing;
}

void tum_body_listing_free(tum_body_listing *listing) {
    array_free(&listing->order);
    array_free(&listing->ids);
    array_free(&listing->first_pairs);
}

static void write_bodies(tum_archive *archive, const tum_world *world, const tum_body_listing *listing,
                         definitions *known) {
    enum { LOOK_AHEAD = 12 };
    const tum_indices *order = &listing->order;
    for (uint32_t i = 0; i < order->count; i++) {
        if (i + LOOK_AHEAD < order->count) {
            uint32_t soon = order->items[i + LOOK_AHEAD];
            __builtin_prefetch(&world->bodies.all.items[soon].props);
            if (i + LOOK_AHEAD >= world->bodies.awake_count) __builtin_prefetch(&world->bodies.all.items[soon].center);
            if (soon < world->broad.proxies.count) __builtin_prefetch(&world->broad.proxies.items[soon]);
        }
        if (i < world->bodies.awake_count && i % LANES == 0)
            prefetch_motion_after(&world->bodies, i / TUM_SHARD_SLOTS, tum_bundle_of(i));
        write_body(archive, world, listing->subset, order->items[i], known);
    }
}

void tum_archive_bodies(tum_archive *archive, tum_world *world, const tum_body_listing *listing) {
    definitions known = {0};
    uint32_t count = archive->reading ? 0 : listing->order.count;
    tum_archive_count(archive, &count, 56);
    if (archive->reading) {
        tum_error error;
        if (count > world->config.max_bodies)
            tum_archive_accept(archive, tum_world_has_room(world, count, &error), &error);
        for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) read_body(archive, world, &known);
    } else {
        write_bodies(archive, world, listing, &known);
    }
    tum_table_free(&known.numbers);
    array_free(&known.defs);
    for (uint32_t i = 0; i < known.vehicles.count; i++) free((void *)known.vehicles.items[i]);
    array_free(&known.vehicles);
}
