#include "server/replication/census.h"

#include <stddef.h>
#include <string.h>

enum { READ_BATCH = 128, BODIES_PER_ITEM = 8192 };
#define MOST_SLACK_M 0.125f // more would leave many bodies near the edge of an area needing a closer look

uint32_t census_hold_owner(census *all, const char *name) {
    uint64_t hash = tum_hash_text(name);
    FOR_EACH_MATCH(owner, &all->owner_names, hash) {
        if (strcmp(all->owners.items[owner].name, name) != 0) continue;
        all->owners.items[owner].holders++;
        return owner;
    }
    uint32_t owner = all->owners.count;
    if (all->spare_owners.count)
        owner = all->spare_owners.items[--all->spare_owners.count];
    else
        (void)array_add(&all->owners);
    all->owners.items[owner] = (census_owner){.name = tum_copy(name, strlen(name) + 1), .holders = 1};
    tum_table_add(&all->owner_names, hash, owner);
    return owner;
}

void census_release_owner(census *all, uint32_t owner) {
    census_owner *record = &all->owners.items[owner];
    if (--record->holders) return;
    tum_table_remove(&all->owner_names, tum_hash_text(record->name), owner);
    free(record->name);
    array_free(&record->bodies);
    array_push(&all->spare_owners, owner);
}

static void set_owner(census *all, uint32_t index, const char *name) {
    census_facts *facts = &all->facts.items[index];
    if (facts->owner != TUM_NONE) {
        tum_indices *bodies = &all->owners.items[facts->owner].bodies;
        uint32_t last = bodies->items[--bodies->count];
        bodies->items[facts->place] = last;
        all->facts.items[last].place = facts->place;
        census_release_owner(all, facts->owner);
    }
    facts->owner = name ? census_hold_owner(all, name) : TUM_NONE;
    if (!name) return;
    facts->place = all->owners.items[facts->owner].bodies.count;
    array_push(&all->owners.items[facts->owner].bodies, index);
}

void census_clear(census *all) {
    for (uint32_t i = 0; i < all->bodies.count; i++)
        if (all->bodies.items[i].state.id) set_owner(all, i, NULL);
    array_free(&all->bodies);
    array_free(&all->facts);
    array_free(&all->filings);
    array_free(&all->tethers);
    array_free(&all->blocks);
    array_free(&all->removals);
    array_free(&all->unread);
    octree_free(&all->tree);
    all->planted = 0;
    all->started = all->has_tree = false;
    all->population = 0;
    all->entry_bytes = 0;
}

void census_free(census *all) {
    census_clear(all);
    for (uint32_t i = 0; i < all->strays.count; i++) array_free(&all->strays.items[i]);
    array_free(&all->strays);
    array_free(&all->owners);
    array_free(&all->spare_owners);
    tum_table_free(&all->owner_names);
}

census_bounds census_bounds_of(const tum_shape *shape) {
    bool round = shape->type == TUM_SPHERE;
    v3 corner = v3_max(v3_abs(shape->bounds.low), v3_abs(shape->bounds.high));
    float reach = round ? shape->radius : (float)dv3_length(dv3_from(corner));
    float depth = v3_smallest(v3_min(v3_neg(shape->bounds.low), shape->bounds.high)); // of the origin, in the box
    return (census_bounds){shape->bounds, reach,
                           octree_radii_of(reach, round       ? reach
                                                  : depth < 0 ? -reach
                                                              : depth),
                           round};
}

float census_distance(const census_bounds *bounds, const tum_body_state *state, dv3 point) {
    v3 offset = dv3_relative(point, state->position);
    if (bounds->round) return f_max(v3_length(offset) - bounds->reach, 0);
    v3 local = quat_unrotate(state->rotation, offset);
    return v3_length(v3_sub(local, v3_min(v3_max(local, bounds->box.low), bounds->box.high)));
}

static void make_room(census *all, uint32_t index) {
    while (index >= all->bodies.count) {
        uint32_t first = all->bodies.count;
        array_resize(&all->bodies, first + BLOCK_BODIES);
        array_resize(&all->facts, first + BLOCK_BODIES);
        array_resize(&all->filings, first + BLOCK_BODIES);
        array_resize(&all->tethers, first + BLOCK_BODIES);
        memset(&all->bodies.items[first], 0, BLOCK_BODIES * sizeof *all->bodies.items);
        memset(&all->filings.items[first], 0, BLOCK_BODIES * sizeof *all->filings.items);
        memset(array_add(&all->blocks), 0, sizeof *all->blocks.items);
    }
}

static inline void stamp(census *all, uint32_t index, uint64_t clock) {
    all->bodies.items[index].changed = clock;
    // Reading first keeps the line shared between workers.
    if (census_block_changed(all, index / BLOCK_BODIES) != clock)
        atomic_store_explicit(&all->blocks.items[index / BLOCK_BODIES].changed, clock, memory_order_relaxed);
}

static void notice(census *all, uint32_t index, uint64_t clock) {
    stamp(all, index, clock);
    all->noticed = all->blocks.items[index / BLOCK_BODIES].noticed = clock;
}

// Says whether it differs, in anything that a snapshot carries.
static inline bool take_state(census *all, const tum_body_state *state, uint64_t clock) {
    enum { FIRST = offsetof(tum_body_state, position), SIZE = sizeof(dv3) + sizeof(quat) + 2 * sizeof(v3) };
    _Static_assert(FIRST + SIZE == offsetof(tum_body_state, asleep), "the motion is one run of bytes");
    char *known = (char *)&all->bodies.items[state->index].state + FIRST;
    if (memcmp(known, (const char *)state + FIRST, SIZE) == 0) return false;
    memcpy(known, (const char *)state + FIRST, SIZE);
    stamp(all, state->index, clock);
    return true;
}

static void unfile(census *all, uint32_t index, census_standing next) {
    if (all->filings.items[index].standing == CENSUS_FILED) octree_remove(&all->tree, index);
    all->filings.items[index].standing = next;
}

// Far from the origin, where floats are coarser than the slack, it is always taut.
static inline bool is_taut(const census_tether *tether, dv3 position) {
    dv3 offset = dv3_sub(position, (dv3){tether->x, tether->y, tether->z});
    return dv3_dot(offset, offset) > (double)tether->slack * tether->slack;
}

// Returns the centre to file it at.
static inline dv3 tie(census_tether *tether, dv3 position) {
    *tether = (census_tether){(float)position.x, (float)position.y, (float)position.z, tether->slack};
    bool is_near = !is_taut(tether, position);
    if (!is_near) tether->x = INFINITY;
    return is_near ? (dv3){tether->x, tether->y, tether->z} : position;
}

// Puts it in the tree, or in the right place there.
static void file(census *all, uint32_t index) {
    dv3 position = all->bodies.items[index].state.position;
    census_tether *tether = &all->tethers.items[index];
    if (all->filings.items[index].standing != CENSUS_FILED) {
        octree_radii radii = all->facts.items[index].bounds.radii;
        float outer = octree_radius(radii.outer), slack = tether->slack = f_min(outer, MOST_SLACK_M);
        octree_insert(&all->tree, index, tie(tether, position),
                      octree_radii_of(outer + slack, octree_radius(radii.inner) - slack));
    } else if (!octree_move(&all->tree, index, tie(tether, position))) {
        octree_refile(&all->tree, index);
    }
    all->filings.items[index].standing = CENSUS_FILED;
}

static uint32_t text_bytes(const char *text) { return text ? 8 + (uint32_t)strlen(text) : 0; } // with its key

static void measure_entry(census *all, census_facts *facts, const tum_body_entry *entry, bool created) {
    enum { ID_AND_MOTION_BYTES = 22 };
    all->entry_bytes -= facts->entry_bytes;
    facts->entry_bytes = ID_AND_MOTION_BYTES + text_bytes(entry->shape_name) + text_bytes(entry->name) +
                         text_bytes(entry->owner) + entry->data_size;
    all->entry_bytes += facts->entry_bytes;
    all->tally.created += created;
    *(created ? &all->tally.created_bytes : &all->tally.rewritten_bytes) += facts->entry_bytes;
}

static void take_body(census *all, const tum_world *world, tum_id id, uint32_t what, uint64_t clock) {
    tum_body_state state;
    if (!tum_body_read(world, id, &state)) return;
    uint32_t index = state.index;
    make_room(all, index);
    census_facts *facts = &all->facts.items[index];
    bool created = all->bodies.items[index].state.id != id;
    if (created) {
        all->bodies.items[index].state = state;
        *facts = (census_facts){.owner = TUM_NONE, .created = clock};
        all->filings.items[index].standing = CENSUS_UNFILED;
        all->population++;
    }
    take_state(all, &state, clock);
    tum_body_entry entry;
    if ((created || what & TUM_CHANGE_ENTRY) && tum_body_identify(world, id, &entry)) {
        facts->entered = clock;
        measure_entry(all, facts, &entry, created);
        bool is_plain = entry.shape_name && !entry.name && !entry.owner && !entry.data_size;
        facts->kind = is_plain ? tum_hash_text(entry.shape_name) + entry.motion : 0;
        facts->bounds = census_bounds_of(entry.shape);
        set_owner(all, index, entry.owner);
        notice(all, index, clock);
        all->filings.items[index].reach = facts->bounds.radii.outer;
        unfile(all, index, CENSUS_UNFILED);
    }
    if (all->has_tree || all->filings.items[index].standing == CENSUS_FILED) file(all, index);
    if (what & TUM_CHANGE_TELEPORTED && !created) {
        facts->teleported = clock;
        notice(all, index, clock);
    }
}

static void drop_body(census *all, tum_change change, uint64_t clock) {
    if (change.index >= all->bodies.count || all->bodies.items[change.index].state.id != change.id) return;
    array_push(&all->removals, (census_removal){change.id, change.index, all->facts.items[change.index].created});
    all->entry_bytes -= all->facts.items[change.index].entry_bytes;
    set_owner(all, change.index, NULL);
    unfile(all, change.index, CENSUS_UNFILED);
    all->bodies.items[change.index].state.id = 0;
    all->population--;
    notice(all, change.index, clock);
}

static void start(census *all, const tum_world *world) {
    uint32_t count = tum_world_statistics(world).bodies;
    array_reserve(&all->unread, count + 1);
    tum_world_list_bodies(world, all->unread.items);
    all->unread.count = count;
    all->next_unread = 0;
    array_reserve(&all->bodies, count + BLOCK_BODIES);
    array_reserve(&all->facts, count + BLOCK_BODIES);
    all->started = true;
}

void census_load_body(census *all, const tum_world *world, tum_id id, uint64_t clock) {
    take_body(all, world, id, TUM_CHANGE_CREATED, clock);
}

void census_load(census *all, const tum_world *world, uint64_t clock, uint32_t most) {
    for (uint32_t i = 0; i < most && all->next_unread < all->unread.count; i++)
        census_load_body(all, world, all->unread.items[all->next_unread++], clock);
    if (all->next_unread >= all->unread.count) array_free(&all->unread);
}

void census_plant(census *all, const tum_world *world, const vicinity *watched, uint32_t most) {
    for (uint32_t i = 0; i < most && all->planted < all->bodies.count; i++) {
        uint32_t index = all->planted++;
        tum_body_state state;
        if (!tum_body_read(world, all->bodies.items[index].state.id, &state)) continue;
        // One that moves where nobody is looking would only be taken out again.
        bool moves = !v3_is_zero(state.velocity) || !v3_is_zero(state.angular_velocity);
        if (!moves || vicinity_includes(watched, state.position)) file(all, index);
    }
}

bool census_update(census *all, tum_world *world, uint64_t clock) {
    uint32_t count;
    const tum_change *changes = tum_world_take_changes(world, &count);
    all->removals.count = 0;
    if (!all->started) {
        start(all, world);
        return true;
    }
    all->tally.changes += count;
    // Removals first: they free the indices that new bodies may have.
    for (uint32_t i = 0; i < count; i++)
        if (changes[i].what & TUM_CHANGE_REMOVED) drop_body(all, changes[i], clock);
    for (uint32_t i = 0; i < count; i++)
        if (!(changes[i].what & TUM_CHANGE_REMOVED)) take_body(all, world, changes[i].id, changes[i].what, clock);
    return count > 0;
}

typedef struct {
    census *all;
    const tum_world *world;
    const vicinity *watched;
    uint32_t awake;
    uint64_t clock;
} reading;

#define GOES_AFAR 0x80000000u // on a stray's index

// Reads those of a batch that are near enough to be seen, and returns how many.
static uint32_t read_watched(const reading *job, uint32_t first, uint32_t count, tum_body_state *states,
                             tum_indices *strays) {
    uint32_t indices[READ_BATCH], near = 0;
    dv3 positions[READ_BATCH];
    tum_world_locate_awake(job->world, first, count, indices, positions);
    const vicinity watched = *job->watched;
    const census_filing *filings = job->all->filings.items;
    for (uint32_t i = 0; i < count; i++) {
        census_filing filing = filings[indices[i]];
        if (vicinity_includes(&watched, positions[i]) || octree_radius(filing.reach) > watched.margin)
            tum_world_read_awake(job->world, first + i, 1, &states[near++]);
        else if (filing.standing != CENSUS_AFAR)
            array_push(strays, indices[i] | GOES_AFAR);
    }
    return near;
}

static void take_states(const reading *job, const tum_body_state *states, uint32_t count, tum_indices *strays) {
    census *all = job->all;
    const tum_body_state *movers[READ_BATCH];
    uint32_t moved = 0;
    for (uint32_t i = 0; i < count; i++) __builtin_prefetch(&all->bodies.items[states[i].index].changed, 1);
    for (const tum_body_state *state = states; state < states + count; state++) {
        bool differs = take_state(all, state, job->clock);
        if (!all->has_tree && !all->planted) continue;
        if (all->filings.items[state->index].standing != CENSUS_FILED) {
            if (all->has_tree) array_push(strays, state->index);
        } else if (differs && is_taut(&all->tethers.items[state->index], state->position)) {
            octree_prefetch_node(&all->tree, state->index);
            movers[moved++] = state;
        }
    }
    for (uint32_t i = 0; i < moved; i++) octree_prefetch_entry(&all->tree, movers[i]->index);
    for (uint32_t i = 0; i < moved; i++) {
        uint32_t index = movers[i]->index;
        if (!octree_move(&all->tree, index, tie(&all->tethers.items[index], movers[i]->position)))
            array_push(strays, index);
    }
}

static void read_some(void *context, uint32_t item, uint32_t worker) {
    const reading *job = context;
    tum_indices *strays = &job->all->strays.items[worker];
    tum_body_state states[READ_BATCH];
    uint32_t end = u32_min(job->awake, (item + 1) * BODIES_PER_ITEM);
    for (uint32_t first = item * BODIES_PER_ITEM; first < end; first += READ_BATCH) {
        uint32_t count = u32_min(READ_BATCH, end - first);
        if (job->watched)
            count = read_watched(job, first, count, states, strays);
        else
            tum_world_read_awake(job->world, first, count, states);
        take_states(job, states, count, strays);
    }
}

void census_read_awake(census *all, const tum_world *world, tum_pool *pool, uint64_t clock, bool needs_tree,
                       const vicinity *watched) {
    while (all->strays.count < tum_pool_width(pool)) array_push(&all->strays, (tum_indices){0});
    bool plants_tree = needs_tree && !all->has_tree;
    all->has_tree |= needs_tree;
    reading job = {all, world, watched, tum_world_statistics(world).awake, clock};
    tum_parallel_for(pool, (job.awake + BODIES_PER_ITEM - 1) / BODIES_PER_ITEM, read_some, &job);
    for (tum_indices *strays = all->strays.items; strays < all->strays.items + all->strays.count; strays++) {
        for (const uint32_t *index = strays->items; index < strays->items + strays->count; index++)
            if (*index & GOES_AFAR)
                unfile(all, *index & ~GOES_AFAR, CENSUS_AFAR);
            else
                file(all, *index);
        strays->count = 0;
    }
    for (uint32_t i = 0; plants_tree && i < all->bodies.count; i++)
        if (all->filings.items[i].standing == CENSUS_UNFILED && all->bodies.items[i].state.id) file(all, i);
}

void census_drop_tree(census *all) {
    if (!all->has_tree && !all->planted) return;
    all->planted = 0;
    all->has_tree = false;
    octree_free(&all->tree);
    for (uint32_t i = 0; i < all->filings.count; i++) all->filings.items[i].standing = CENSUS_UNFILED;
}
