#include "server/replication/state_cache.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>

#include "core/world/attachments.h"
#include "server/replication/details.h"
#include "server/replication/interest_grid.h"
#include "server/replication/octree.h"

enum { READ_BATCH = 128, BODIES_PER_ITEM = 8192 };
#define MAX_MARGIN_M 0.125f // more would leave many bodies near the edge of an area needing a closer look

uint32_t state_cache_retain_owner(state_cache *cache, const char *name) {
    uint64_t hash = tum_hash_text(name);
    FOR_EACH_MATCH(owner, &cache->owner_names, hash) {
        if (strcmp(cache->owners.items[owner].name, name) != 0) continue;
        cache->owners.items[owner].references++;
        return owner;
    }

    uint32_t owner = array_take_index(&cache->owners, &cache->free_owners);
    cache->owners.items[owner] = (cached_owner){.name = tum_copy(name, strlen(name) + 1), .references = 1};
    tum_table_add(&cache->owner_names, hash, owner);
    return owner;
}

void state_cache_release_owner(state_cache *cache, uint32_t owner) {
    cached_owner *record = &cache->owners.items[owner];
    assert(record->references > 0);
    record->references--;
    if (record->references) return;

    assert(record->bodies.count == 0);
    tum_table_remove(&cache->owner_names, tum_hash_text(record->name), owner);
    free(record->name);
    array_free(&record->bodies);
    array_push(&cache->free_owners, owner);
}

static void set_owner(state_cache *cache, uint32_t index, const char *name) {
    body_metadata *metadata = &cache->metadata.items[index];
    if (metadata->owner != TUM_NONE) {
        tum_indices *bodies = &cache->owners.items[metadata->owner].bodies;
        assert(bodies->items[metadata->index_in_owner] == index);
        uint32_t last = bodies->items[--bodies->count];
        bodies->items[metadata->index_in_owner] = last;
        cache->metadata.items[last].index_in_owner = metadata->index_in_owner;
        state_cache_release_owner(cache, metadata->owner);
    }

    metadata->owner = name ? state_cache_retain_owner(cache, name) : TUM_NONE;
    if (!name) return;
    metadata->index_in_owner = cache->owners.items[metadata->owner].bodies.count;
    array_push(&cache->owners.items[metadata->owner].bodies, index);
}

void state_cache_clear(state_cache *cache) {
    for (uint32_t i = 0; i < cache->bodies.count; i++)
        if (cache->bodies.items[i].state.id) set_owner(cache, i, NULL);
    array_free(&cache->bodies);
    array_free(&cache->metadata);
    array_free(&cache->cull_states);
    array_free(&cache->fat_spheres);
    array_free(&cache->blocks);
    array_free(&cache->removals);
    array_free(&cache->unread);
    octree_free(&cache->tree);
    cache->tree_progress = 0;
    cache->started = false;
    cache->has_tree = false;
    cache->body_count = 0;
    cache->entry_bytes = 0;
}

void state_cache_free(state_cache *cache) {
    state_cache_clear(cache);
    for (uint32_t i = 0; i < cache->tree_updates.count; i++) array_free(&cache->tree_updates.items[i]);
    array_free(&cache->tree_updates);
    array_free(&cache->owners);
    array_free(&cache->free_owners);
    tum_table_free(&cache->owner_names);
}

body_bounds body_bounds_of(const tum_shape *shape) {
    aabb box = shape->bounds;
    if (shape->type == TUM_SPHERE)
        return (body_bounds){.box = box,
                             .radius = shape->radius,
                             .radii = octree_radii_of(shape->radius, shape->radius),
                             .is_sphere = true};

    v3 corner = v3_max(v3_abs(box.low), v3_abs(box.high));
    float outer = (float)dv3_length(dv3_from(corner));
    float origin_depth = v3_smallest(v3_min(v3_neg(box.low), box.high)); // negative outside the box
    float inner = origin_depth < 0 ? -outer : origin_depth;
    return (body_bounds){.box = box, .radius = outer, .radii = octree_radii_of(outer, inner)};
}

float body_bounds_distance(const body_bounds *bounds, const tum_body_state *state, dv3 point) {
    v3 offset = dv3_relative(point, state->position);
    if (bounds->is_sphere) return f_max(v3_length(offset) - bounds->radius, 0);
    v3 local = quat_unrotate(state->rotation, offset);
    return v3_length(v3_sub(local, v3_min(v3_max(local, bounds->box.low), bounds->box.high)));
}

static void grow_to_hold(state_cache *cache, uint32_t index) {
    while (index >= cache->bodies.count) {
        uint32_t first = cache->bodies.count;
        array_resize(&cache->bodies, first + BLOCK_BODIES);
        array_resize(&cache->metadata, first + BLOCK_BODIES);
        array_resize(&cache->cull_states, first + BLOCK_BODIES);
        array_resize(&cache->fat_spheres, first + BLOCK_BODIES);
        memset(&cache->bodies.items[first], 0, BLOCK_BODIES * sizeof *cache->bodies.items);
        memset(&cache->cull_states.items[first], 0, BLOCK_BODIES * sizeof *cache->cull_states.items);
        memset(array_add(&cache->blocks), 0, sizeof *cache->blocks.items);
    }
}

static inline void stamp_change(state_cache *cache, uint32_t index, uint64_t clock) {
    cache->bodies.items[index].changed = clock;
    // Reading first keeps the line shared between workers.
    if (state_cache_block_changed(cache, index / BLOCK_BODIES) != clock)
        atomic_store_explicit(&cache->blocks.items[index / BLOCK_BODIES].changed, clock, memory_order_relaxed);
}

static void stamp_details(state_cache *cache, uint32_t index, uint64_t clock) {
    if (state_cache_block_has_details(cache, index / BLOCK_BODIES, clock - 1)) return;
    atomic_store_explicit(&cache->blocks.items[index / BLOCK_BODIES].detailed, clock, memory_order_relaxed);
    atomic_store_explicit(&cache->detailed, clock, memory_order_relaxed);
}

// Its wheels may have moved even if its chassis has not.
static void stamp_vehicle(state_cache *cache, uint32_t index, uint64_t clock) {
    stamp_change(cache, index, clock);
    stamp_details(cache, index, clock);
}

static void stamp_edit(state_cache *cache, uint32_t index, uint64_t clock) {
    stamp_change(cache, index, clock);
    cache->blocks.items[index / BLOCK_BODIES].edited = clock;
    cache->edited = clock;
}

// Copies the pose and the velocities. Returns whether they had changed.
static inline bool update_state(state_cache *cache, const tum_body_state *state, uint64_t clock) {
    enum { FIRST = offsetof(tum_body_state, position), SIZE = sizeof(dv3) + sizeof(quat) + 2 * sizeof(v3) };
    _Static_assert(FIRST + SIZE == offsetof(tum_body_state, asleep), "the motion is one run of bytes");
    char *known = (char *)&cache->bodies.items[state->index].state + FIRST;
    if (memcmp(known, (const char *)state + FIRST, SIZE) == 0) return false;
    memcpy(known, (const char *)state + FIRST, SIZE);
    stamp_change(cache, state->index, clock);
    if (is_spinning(state)) stamp_details(cache, state->index, clock);
    return true;
}

static void remove_from_tree(state_cache *cache, uint32_t index, tree_status next) {
    if (cache->cull_states.items[index].status == IN_TREE) octree_remove(&cache->tree, index);
    cache->cull_states.items[index].status = next;
}

// Far from the origin, where floats are coarser than the margin, this always holds.
static inline bool is_past_margin(const fat_sphere *sphere, dv3 position) {
    dv3 offset = dv3_sub(position, (dv3){sphere->x, sphere->y, sphere->z});
    return dv3_dot(offset, offset) > (double)sphere->margin * sphere->margin;
}

// Returns the centre that the tree should have.
static inline dv3 recenter(fat_sphere *sphere, dv3 position) {
    sphere->x = (float)position.x;
    sphere->y = (float)position.y;
    sphere->z = (float)position.z;
    if (!is_past_margin(sphere, position)) return (dv3){sphere->x, sphere->y, sphere->z};

    // Floats are too coarse here, so the tree gets the exact position, after every move.
    sphere->x = INFINITY;
    return position;
}

// Inserts a body, or moves it to where it now is.
static void update_in_tree(state_cache *cache, uint32_t index) {
    assert(cache->bodies.items[index].state.id);
    dv3 position = cache->bodies.items[index].state.position;
    fat_sphere *sphere = &cache->fat_spheres.items[index];
    if (cache->cull_states.items[index].status != IN_TREE) {
        octree_radii radii = cache->metadata.items[index].bounds.radii;
        float outer = octree_radius(radii.outer);
        float margin = f_min(outer, MAX_MARGIN_M);
        sphere->margin = margin;
        octree_insert(&cache->tree, index, recenter(sphere, position),
                      octree_radii_of(outer + margin, octree_radius(radii.inner) - margin));
    } else if (!octree_move(&cache->tree, index, recenter(sphere, position))) {
        octree_reinsert(&cache->tree, index);
    }
    cache->cull_states.items[index].status = IN_TREE;
}

static uint32_t text_bytes(const char *text) { return text ? 8 + (uint32_t)strlen(text) : 0; } // with its key

// Of the keys that few bodies have.
static uint32_t level_key_bytes(const tum_body_entry *entry) {
    enum { SCALE_BYTES = 22, SURFACE_VELOCITY_BYTES = 33, FLUID_BYTES = 7 };
    return (tum_is_scaled(entry->scale) ? SCALE_BYTES : 0) + (entry->is_fluid ? FLUID_BYTES : 0) +
           (v3_is_zero(entry->surface_velocity) ? 0 : SURFACE_VELOCITY_BYTES);
}

static void measure_entry(state_cache *cache, body_metadata *metadata, const tum_body_entry *entry,
                          uint32_t detail_bytes, bool created) {
    enum { ID_AND_MOTION_BYTES = 22 };
    cache->entry_bytes -= metadata->entry_bytes;
    metadata->entry_bytes = ID_AND_MOTION_BYTES + text_bytes(entry->shape_name) + text_bytes(entry->name) +
                            text_bytes(entry->owner) + entry->data_size + level_key_bytes(entry) + detail_bytes;
    cache->entry_bytes += metadata->entry_bytes;

    if (created) {
        cache->counters.created++;
        cache->counters.created_bytes += metadata->entry_bytes;
    } else {
        cache->counters.rewritten_bytes += metadata->entry_bytes;
    }
}

static void update_body(state_cache *cache, const tum_world *world, tum_id id, uint32_t what, uint64_t clock) {
    tum_body_state state;
    if (!tum_body_read(world, id, &state)) return;
    uint32_t index = state.index;
    grow_to_hold(cache, index);

    body_metadata *metadata = &cache->metadata.items[index];
    bool created = cache->bodies.items[index].state.id != id;
    if (created) {
        cache->bodies.items[index].state = state;
        *metadata = (body_metadata){.owner = TUM_NONE, .created = clock};
        cache->cull_states.items[index].status = NOT_IN_TREE;
        cache->body_count++;
    }
    update_state(cache, &state, clock);

    tum_body_entry entry;
    if ((created || what & TUM_CHANGE_ENTRY) && tum_body_identify(world, id, &entry)) {
        metadata->entered = clock;
        entry_details details = details_of_entry(world, id);
        metadata->is_vehicle = details.wheels;
        metadata->is_character = entry.motion == TUM_CHARACTER;
        measure_entry(cache, metadata, &entry, details.bytes, created);
        bool is_plain = entry.shape_name && !entry.name && !entry.owner && !entry.data_size &&
                        !level_key_bytes(&entry) && !details.keys;
        metadata->entry_hash = is_plain ? tum_hash_text(entry.shape_name) + entry.motion : 0;
        metadata->bounds = body_bounds_of(entry.shape);
        set_owner(cache, index, entry.owner);
        stamp_edit(cache, index, clock);
        cache->cull_states.items[index].radius = metadata->bounds.radii.outer;
        remove_from_tree(cache, index, NOT_IN_TREE);
    }

    if (metadata->is_vehicle) stamp_vehicle(cache, index, clock);
    if (cache->has_tree || cache->cull_states.items[index].status == IN_TREE) update_in_tree(cache, index);
    if (what & TUM_CHANGE_TELEPORTED && !created) {
        metadata->teleported = clock;
        stamp_edit(cache, index, clock);
    }
}

static void remove_body(state_cache *cache, tum_change change, uint64_t clock) {
    if (change.index >= cache->bodies.count || cache->bodies.items[change.index].state.id != change.id) return;

    array_push(
        &cache->removals,
        (body_removal){.id = change.id, .index = change.index, .created = cache->metadata.items[change.index].created});
    cache->entry_bytes -= cache->metadata.items[change.index].entry_bytes;
    set_owner(cache, change.index, NULL);
    remove_from_tree(cache, change.index, NOT_IN_TREE);
    cache->bodies.items[change.index].state.id = 0;
    assert(cache->body_count > 0);
    cache->body_count--;
    stamp_edit(cache, change.index, clock);
}

static void start(state_cache *cache, const tum_world *world) {
    uint32_t count = tum_world_statistics(world).bodies;
    array_reserve(&cache->unread, count + 1);
    tum_world_list_bodies(world, cache->unread.items);
    cache->unread.count = count;
    cache->next_unread = 0;
    array_reserve(&cache->bodies, count + BLOCK_BODIES);
    array_reserve(&cache->metadata, count + BLOCK_BODIES);
    cache->started = true;
}

void state_cache_load_body(state_cache *cache, const tum_world *world, tum_id id, uint64_t clock) {
    update_body(cache, world, id, TUM_CHANGE_CREATED, clock);
}

void state_cache_load(state_cache *cache, const tum_world *world, uint64_t clock, uint32_t limit) {
    for (uint32_t i = 0; i < limit && cache->next_unread < cache->unread.count; i++)
        state_cache_load_body(cache, world, cache->unread.items[cache->next_unread++], clock);
    if (cache->next_unread >= cache->unread.count) array_free(&cache->unread);
}

void state_cache_build_tree(state_cache *cache, const tum_world *world, const interest_grid *interest, uint32_t limit) {
    for (uint32_t i = 0; i < limit && cache->tree_progress < cache->bodies.count; i++) {
        uint32_t index = cache->tree_progress++;
        tum_body_state state;
        if (!tum_body_read(world, cache->bodies.items[index].state.id, &state)) continue;
        // One that moves where nobody is looking would only be taken out again.
        bool moves = !v3_is_zero(state.velocity) || !v3_is_zero(state.angular_velocity);
        if (!moves || interest_grid_contains(interest, state.position)) update_in_tree(cache, index);
    }
}

bool state_cache_update(state_cache *cache, tum_world *world, uint64_t clock) {
    uint32_t count;
    const tum_change *changes = tum_world_take_changes(world, &count);
    cache->removals.count = 0;
    cache->tick_s = (float)(1 / tum_world_settings(world)->tick_rate);
    if (!cache->started) {
        start(cache, world);
        return true;
    }

    cache->counters.changes += count;
    // Removals first: they free the indices that new bodies may have.
    for (uint32_t i = 0; i < count; i++)
        if (changes[i].what & TUM_CHANGE_REMOVED) remove_body(cache, changes[i], clock);
    for (uint32_t i = 0; i < count; i++)
        if (!(changes[i].what & TUM_CHANGE_REMOVED)) update_body(cache, world, changes[i].id, changes[i].what, clock);
    return count > 0;
}

typedef struct {
    state_cache *cache;
    const tum_world *world;
    const interest_grid *interest;
    uint32_t awake;
    uint64_t clock;
} read_job;

#define CULL_FLAG 0x80000000u // on an index in `tree_updates`: take the body out

// Reads those of a batch that are near enough to be seen, and returns how many.
static uint32_t read_unculled(const read_job *job, uint32_t first, uint32_t count, tum_body_state *states,
                              tum_indices *tree_updates) {
    uint32_t indices[READ_BATCH];
    uint32_t kept = 0;
    dv3 positions[READ_BATCH];
    tum_world_locate_awake(job->world, first, count, indices, positions);

    const interest_grid interest = *job->interest;
    const cull_state *cull_states = job->cache->cull_states.items;
    for (uint32_t i = 0; i < count; i++) {
        cull_state cull = cull_states[indices[i]];
        if (interest_grid_contains(&interest, positions[i]) || octree_radius(cull.radius) > interest.margin)
            tum_world_read_awake(job->world, first + i, 1, &states[kept++]);
        else if (cull.status != CULLED)
            array_push(tree_updates, indices[i] | CULL_FLAG);
    }
    return kept;
}

// Runs on many workers at once, so it only moves bodies within their nodes, and lists the rest in `tree_updates`.
static void update_states(const read_job *job, const tum_body_state *states, uint32_t count,
                          tum_indices *tree_updates) {
    assert(count <= READ_BATCH);
    state_cache *cache = job->cache;
    const tum_body_state *movers[READ_BATCH];
    uint32_t moved = 0;
    for (uint32_t i = 0; i < count; i++) __builtin_prefetch(&cache->bodies.items[states[i].index].changed, 1);
    for (const tum_body_state *state = states; state < states + count; state++) {
        bool differs = update_state(cache, state, job->clock);
        if (!cache->has_tree && !cache->tree_progress) continue;
        if (cache->cull_states.items[state->index].status != IN_TREE) {
            if (cache->has_tree) array_push(tree_updates, state->index);
        } else if (differs && is_past_margin(&cache->fat_spheres.items[state->index], state->position)) {
            octree_prefetch_node(&cache->tree, state->index);
            movers[moved++] = state;
        }
    }

    for (uint32_t i = 0; i < moved; i++) octree_prefetch_entry(&cache->tree, movers[i]->index);
    for (uint32_t i = 0; i < moved; i++) {
        uint32_t index = movers[i]->index;
        if (!octree_move(&cache->tree, index, recenter(&cache->fat_spheres.items[index], movers[i]->position)))
            array_push(tree_updates, index);
    }
}

static void read_some(void *context, uint32_t item, uint32_t worker) {
    const read_job *job = context;
    tum_indices *tree_updates = &job->cache->tree_updates.items[worker];
    tum_body_state states[READ_BATCH];
    uint32_t end = u32_min(job->awake, (item + 1) * BODIES_PER_ITEM);
    for (uint32_t first = item * BODIES_PER_ITEM; first < end; first += READ_BATCH) {
        uint32_t count = u32_min(READ_BATCH, end - first);
        if (job->interest)
            count = read_unculled(job, first, count, states, tree_updates);
        else
            tum_world_read_awake(job->world, first, count, states);
        update_states(job, states, count, tree_updates);
    }
}

static void stamp_awake_vehicles(state_cache *cache, const tum_world *world, uint64_t clock) {
    tum_body_state state;
    for (uint32_t place = 0; tum_body_read(world, tum_world_vehicle_at(world, place), &state); place++)
        if (!state.asleep) stamp_vehicle(cache, state.index, clock);
}

void state_cache_read_awake(state_cache *cache, const tum_world *world, tum_pool *pool, uint64_t clock, bool needs_tree,
                            const interest_grid *interest) {
    assert(state_cache_is_loaded(cache));
    assert(!interest || needs_tree);

    while (cache->tree_updates.count < tum_pool_width(pool)) array_push(&cache->tree_updates, (tum_indices){0});
    bool finishes_tree = needs_tree && !cache->has_tree;
    cache->has_tree |= needs_tree;

    read_job job = {.cache = cache,
                    .world = world,
                    .interest = interest,
                    .awake = tum_world_statistics(world).awake,
                    .clock = clock};
    tum_parallel_for(pool, (job.awake + BODIES_PER_ITEM - 1) / BODIES_PER_ITEM, read_some, &job);
    stamp_awake_vehicles(cache, world, clock);

    for (uint32_t worker = 0; worker < cache->tree_updates.count; worker++) {
        tum_indices *tree_updates = &cache->tree_updates.items[worker];
        for (const uint32_t *index = tree_updates->items; index < tree_updates->items + tree_updates->count; index++)
            if (*index & CULL_FLAG)
                remove_from_tree(cache, *index & ~CULL_FLAG, CULLED);
            else
                update_in_tree(cache, *index);
        tree_updates->count = 0;
    }

    for (uint32_t i = 0; finishes_tree && i < cache->bodies.count; i++)
        if (cache->cull_states.items[i].status == NOT_IN_TREE && cache->bodies.items[i].state.id)
            update_in_tree(cache, i);
}

void state_cache_drop_tree(state_cache *cache) {
    if (!cache->has_tree && !cache->tree_progress) return;
    cache->tree_progress = 0;
    cache->has_tree = false;
    octree_free(&cache->tree);
    for (uint32_t i = 0; i < cache->cull_states.count; i++) cache->cull_states.items[i].status = NOT_IN_TREE;
}
