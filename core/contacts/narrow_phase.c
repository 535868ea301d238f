#include "core/contacts/narrow_phase.h"

#include "core/bodies/motion.h"
#include "core/contacts/activation.h"
#include "core/contacts/impacts.h"
#include "core/contacts/manifolds.h"

enum {
    LOOK_AHEAD = 32,            // pairs
    LEAST_CHUNK = 256,          // pairs: enough to fill the lanes of several bundles
    LEAST_COMPOSITE_CHUNK = 16, // where some have meshes, each of which costs as much as dozens of others
    CHUNKS_PER_THREAD = 16,
};

void tum_narrow_phase_free(tum_narrow_phase *narrow) {
    for (tum_narrow_chunk *chunk = narrow->chunks; chunk < narrow->chunks + TUM_PAIR_CHUNKS; chunk++) {
        array_free(&chunk->retired);
        array_free(&chunk->with_sleepers);
        array_free(&chunk->reporting);
        array_free(&chunk->impacts);
        array_free(&chunk->conveyed);
        array_free(&chunk->events);
    }
    tum_table_free(&narrow->first_stops);
}

// Takes the next chunks, here and in the graph.
static void take_chunks(tum_narrow_phase *narrow, uint32_t count) {
    assert(narrow->chunk_count == narrow->graph->chunk_count && narrow->chunk_count + count <= TUM_PAIR_CHUNKS);
    uint32_t first = tum_graph_take_chunks(narrow->graph, count);
    narrow->chunk_count += count;
    for (tum_narrow_chunk *chunk = narrow->chunks + first; chunk < narrow->chunks + narrow->chunk_count; chunk++) {
        chunk->retired.count = 0;
        chunk->with_sleepers.count = 0;
        chunk->reporting.count = 0;
        chunk->impacts.count = 0;
        chunk->conveyed.count = 0;
        chunk->events.count = 0;
        chunk->still_active = 0;
        chunk->composite_updates = 0;
        chunk->with_contacts_change = 0;
    }
}

// ---- One pair

// What one job works with.
typedef struct {
    const tum_pair_store *pairs;
    const tum_broad_phase *broad;
    const tum_body *bodies; // by index
    const tum_constraint_graph *graph;
    tum_narrow_chunk *found;
    tum_graph_chunk *added;
    uint32_t worker;
} narrow_job;

static narrow_job job_for(tum_narrow_phase *narrow, uint32_t number, uint32_t worker) {
    return (narrow_job){.pairs = narrow->pairs,
                        .broad = narrow->pairs->broad,
                        .bodies = narrow->pairs->bodies->all.items,
                        .graph = narrow->graph,
                        .found = &narrow->chunks[number],
                        .added = &narrow->graph->chunks[number],
                        .worker = worker};
}

static bool is_touching(const tum_pair *pair, const tum_body_properties *a) {
    float least = INFINITY;
    for (const tum_contact *contact = pair->contacts; contact; contact = contact->next)
        least = f_min(least, tum_least_separation(contact));
    return least < tum_touching_gap(a);
}

// Lists a pair's contacts that are on a conveyor, which keeps awake what it touches.
static void note_conveyed(const narrow_job *job, const tum_pair *pair) {
    const tum_body *a = &job->bodies[pair->body[0]];
    const tum_body *b = &job->bodies[pair->body[1]];
    if (!a->props->conveys && !b->props->conveys) return;
    for (const tum_contact *contact = pair->contacts; contact; contact = contact->next) {
        v3 velocity = tum_contact_surface_velocity(a, b, contact);
        if (v3_length2(velocity) < 1e-12f) continue;
        array_push(&job->found->conveyed, (tum_conveyed_contact){.contact = contact, .velocity = velocity});
        if (contact->friction > 0 && tum_least_separation(contact) < tum_touching_gap(a->props))
            tum_graph_flag(job->graph, (tum_is_awake_dynamic(a) ? a : b)->slot, TUM_DRIVEN);
    }
}

// Lists the contacts of a pair whose `b` is a moving kinematic body, among which the solver looks for jams.
static void note_kinematic(const narrow_job *job, const tum_pair *pair) {
    tum_kinematic_contact each = {.a = job->bodies[pair->body[0]].slot, .b = job->bodies[pair->body[1]].slot};
    for (each.contact = pair->contacts; each.contact; each.contact = each.contact->next)
        array_push(&job->added->kinematic, each);
}

// Joins the pair's islands, and adds a constraint for each of its contacts that is to be solved.
static void add_constraints(const narrow_job *job, const tum_pair *pair) {
    assert(pair->contacts);
    const tum_body *a = &job->bodies[pair->body[0]];
    const tum_body *b = &job->bodies[pair->body[1]];
    if (tum_path_avoids(a, b)) return;
    bool grounded = (!b->props->dynamic && is_touching(pair, a->props)) || a->frozen || b->frozen;
    tum_constraint *constraint = array_add(&job->added->constraints);
    tum_graph_join(job->graph, a, b, grounded ? TUM_GROUNDED : 0, constraint);
    job->added->has_islands = true;
    if ((a->first_joint & b->first_joint) != TUM_NONE)
        tum_graph_flag(job->graph, (tum_is_awake_dynamic(a) ? a : b)->slot, TUM_IN_CONTACT);
    if (pair->has_detail) note_conveyed(job, pair);
    if (constraint->kinematic[1]) note_kinematic(job, pair);

    // By the count, and not by `next`, which is in another cache line of the contact.
    tum_contact *contact = pair->contacts;
    for (uint32_t left = pair->contact_count;; contact = contact->next) {
        constraint->item = contact;
        constraint->kind = (uint8_t)tum_contact_kind_of(contact);
        tum_constraint same_bodies;
        if (left > 1) same_bodies = *constraint; // reading it back so soon stalls, so only when it is needed
        bool is_swept = pair->slack < 0;
        if (tum_path_stands_on(a->props, b->props, contact->normal))
            job->added->constraints.count--;
        else if (is_swept)
            tum_note_impacts(job->pairs, pair, contact, job->added->constraints.count - 1, job->found);
        if (!--left) return;
        constraint = array_add(&job->added->constraints);
        *constraint = same_bodies;
    }
}

// For a pair with no contacts, this also takes the step's motion from its slack. Pairs with and without them come in no
// order, so it has no branch on that.
static inline bool needs_new_manifolds(tum_pair *pair, const tum_body *a, const tum_body *b) {
    static const tum_contact NO_CONTACT;
    const tum_contact *const contacts[2] = {&NO_CONTACT, pair->contacts};
    bool has_contacts = pair->contacts;
    float motion = a->motion_bound + b->motion_bound;
    const float slacks[2] = {f_max(pair->slack - motion, -1), pair->slack};
    float slack = slacks[has_contacts];
    pair->slack = slack;
    return (slack < 0) | (has_contacts & ((motion == INFINITY) | (contacts[has_contacts]->cache_error >= slack)));
}

static inline bool stays_active(const narrow_job *job, const tum_pair *pair, uint32_t index) {
    const tum_body *a = &job->bodies[pair->body[0]];
    const tum_body *b = &job->bodies[pair->body[1]];
    bool aabb_changed = a->aabb_changed | b->aabb_changed;
    if (!pair->alive || (aabb_changed && !tum_bodies_are_near(job->broad, pair->body[0], pair->body[1]))) {
        array_push(&job->found->retired, index);
        return false;
    }
    return tum_is_awake(a) || tum_is_awake(b) || aabb_changed;
}

static void use_contacts(const narrow_job *job, const tum_pair *pair) {
    const tum_body *a = &job->bodies[pair->body[0]];
    const tum_body *b = &job->bodies[pair->body[1]];
    if (tum_is_sleeping_dynamic(a) || tum_is_sleeping_dynamic(b))
        array_push(&job->found->with_sleepers, (uint32_t)(pair - job->pairs->all.items));
    else if (tum_is_awake_dynamic(a) || tum_is_awake_dynamic(b))
        add_constraints(job, pair);
}

// ---- The active list, in parallel

static uint32_t chunk_start(const tum_narrow_phase *narrow, uint32_t number) {
    return (uint32_t)((uint64_t)narrow->pairs->active.count * number / narrow->chunk_count);
}

PREFETCHER prefetch_pair(const tum_pair *pair) {
    __builtin_prefetch(pair->body, 1);
    __builtin_prefetch(&pair->hint, 1);
}

// Takes out of the active list those of `count` pairs that are to leave it, but for closing the gaps. Few need a look,
// and those are listed first, so that no branch hangs on what is still being fetched.
static void retire_pairs(const narrow_job *job, const uint32_t *active, uint32_t count) {
    tum_pair *all = job->pairs->all.items;
    uint32_t changed[TUM_MOST_UPDATED_PAIRS];
    uint32_t changed_count = 0;
    for (uint32_t i = 0; i < u32_min(LOOK_AHEAD, count); i++) prefetch_pair(&all[active[i]]);
    for (uint32_t i = 0; i < count; i++) {
        prefetch_pair(&all[active[u32_min(i + LOOK_AHEAD, count - 1)]]);
        const tum_pair *soon = &all[active[u32_min(i + LOOK_AHEAD / 2, count - 1)]];
        __builtin_prefetch(&job->bodies[soon->body[0]].props);
        __builtin_prefetch(&job->bodies[soon->body[1]].props);

        const tum_pair *pair = &all[active[i]];
        const tum_body *a = &job->bodies[pair->body[0]];
        const tum_body *b = &job->bodies[pair->body[1]];
        assert(pair->active);
        const void *const first[2] = {pair, pair->contacts}; // the pair again is cheaper than a branch
        __builtin_prefetch(first[pair->contacts != NULL], 1);
        changed[changed_count] = active[i];
        changed_count += !pair->alive | a->aabb_changed | b->aabb_changed | (u32_min(a->slot, b->slot) == TUM_NONE);
    }
    // NOLINTBEGIN(clang-analyzer-core.uninitialized.ArraySubscript): each is written before it is counted
    for (uint32_t i = 0; i < changed_count; i++) {
        const tum_pair *next = &all[changed[u32_min(i + LOOK_AHEAD / 4, changed_count - 1)]];
        __builtin_prefetch(&job->broad->proxies.items[next->body[0]]);
        __builtin_prefetch(&job->broad->proxies.items[next->body[1]]);
        if (!stays_active(job, &all[changed[i]], changed[i])) all[changed[i]].active = false;
    }
    // NOLINTEND(clang-analyzer-core.uninitialized.ArraySubscript)
}

// Updates `count` pairs of the active list, few enough to stay in the cache from one pass to the next. Those that stay
// active are written from `kept` on, and it returns where they end.
static uint32_t *update_block(const narrow_job *job, const uint32_t *active, uint32_t count, uint32_t *kept) {
    retire_pairs(job, active, count);
    tum_pair *all = job->pairs->all.items;
    const tum_body *bodies = job->bodies;
    tum_pair *stale[TUM_MOST_UPDATED_PAIRS], *near[TUM_MOST_UPDATED_PAIRS];
    uint32_t stale_count = 0;
    uint32_t near_count = 0; // those that have contacts, or may get some
    uint32_t had_contacts = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = active[i];
        tum_pair *pair = &all[index];
        if (!pair->active) continue;
        *kept++ = index;
        if (pair->reports_events) array_push(&job->found->reporting, index);
        if (pair->sensor) continue;

        bool has_contacts = pair->contacts;
        bool is_stale = needs_new_manifolds(pair, &bodies[pair->body[0]], &bodies[pair->body[1]]);
        stale[stale_count] = pair;
        stale_count += is_stale;
        near[near_count] = pair;
        near_count += is_stale | has_contacts;
        had_contacts += has_contacts;
    }
    if (stale_count) job->found->composite_updates += tum_update_manifolds(job->pairs, stale, stale_count, job->worker);

    uint32_t with_contacts = 0;
    for (uint32_t i = 0; i < near_count; i++) {
        tum_pair *pair = near[i];
        near[with_contacts] = pair;
        with_contacts += pair->contacts != NULL;
    }
    for (uint32_t i = 0; i < with_contacts; i++) {
        __builtin_prefetch(&near[u32_min(i + LOOK_AHEAD / 2, with_contacts - 1)]->contacts->point_count);
        use_contacts(job, near[i]);
    }
    job->found->with_contacts_change += (int32_t)with_contacts - (int32_t)had_contacts;
    return kept;
}

static void update_chunk(void *context, uint32_t number, uint32_t worker) {
    tum_narrow_phase *narrow = context;
    const narrow_job job = job_for(narrow, number, worker);
    uint32_t *active = narrow->pairs->active.items + chunk_start(narrow, number);
    uint32_t count = chunk_start(narrow, number + 1) - chunk_start(narrow, number);
    uint32_t blocks = (count + TUM_MOST_UPDATED_PAIRS - 1) / TUM_MOST_UPDATED_PAIRS;
    uint32_t *kept = active;
    for (uint32_t done = 0; blocks > 0; blocks--) {
        uint32_t size = (count - done) / blocks;
        kept = update_block(&job, active + done, size, kept);
        done += size;
    }
    job.found->still_active = (uint32_t)(kept - active);
}

PREFETCHER prefetch_list_neighbours(const tum_pair_store *pairs, const tum_pair *pair) {
    for (int side = 0; side < 2; side++) {
        tum_edge edge = pair->edges[side];
        __builtin_prefetch(&tum_pair_body(pairs, pair, side)->first_pair, 1);
        if (edge.next != TUM_NONE) __builtin_prefetch(EDGE_AT(pairs->all.items, edge.next), 1);
        if (edge.previous != TUM_NONE) __builtin_prefetch(EDGE_AT(pairs->all.items, edge.previous), 1);
    }
}

static void remove_retired(tum_pair_store *pairs, const tum_indices *retired) {
    for (uint32_t i = 0; i < retired->count; i++)
        prefetch_list_neighbours(pairs, tum_pair_at(pairs, retired->items[i]));
    for (uint32_t i = 0; i < retired->count; i++) {
        if (tum_pair_at(pairs, retired->items[i])->alive)
            tum_remove_pair(pairs, retired->items[i]);
        else
            array_push(&pairs->vacant, retired->items[i]);
    }
}

// Closes the gaps that the chunks left in the active list, and adds up their counts.
static void merge_chunks(tum_narrow_phase *narrow) {
    tum_pair_store *pairs = narrow->pairs;
    uint32_t kept = 0;
    narrow->composite_updates = 0;
    for (uint32_t number = 0; number < narrow->chunk_count; number++) {
        const tum_narrow_chunk *chunk = &narrow->chunks[number];
        uint32_t start = chunk_start(narrow, number);
        if (start != kept)
            memmove(pairs->active.items + kept, pairs->active.items + start, chunk->still_active * sizeof(uint32_t));
        kept += chunk->still_active;
        pairs->with_contacts += (uint32_t)chunk->with_contacts_change;
        narrow->composite_updates += chunk->composite_updates;
        remove_retired(pairs, &chunk->retired);
    }
    pairs->active.count = kept;
}

// ---- Waking

// A sleeper wakes for anything that moves, and for a body that was placed on or in it.
static void wake_if_touched(tum_pair_store *pairs, const tum_pair *pair) {
    for (int side = 0; side < 2; side++) {
        if (!tum_is_sleeping_dynamic(tum_pair_body(pairs, pair, side))) continue;
        const tum_body *other = tum_pair_body(pairs, pair, 1 - side);
        if (other->aabb_changed || tum_is_moving(pairs->bodies, other)) tum_wake(pairs, pair->body[side]);
    }
}

static void add_constraints_if_awake(const narrow_job *job, const tum_pair *pair) {
    bool is_awake =
        tum_is_awake_dynamic(&job->bodies[pair->body[0]]) || tum_is_awake_dynamic(&job->bodies[pair->body[1]]);
    if (pair->contacts && is_awake) add_constraints(job, pair);
}

// An island that wakes is solved in this same step, with the contacts that it went to sleep with.
static void wake_touched_islands(tum_narrow_phase *narrow) {
    tum_pair_store *pairs = narrow->pairs;
    const tum_narrow_chunk *end = narrow->chunks + narrow->chunk_count;
    uint32_t already_active = pairs->active.count;
    for (const tum_narrow_chunk *chunk = narrow->chunks; chunk < end; chunk++)
        for (uint32_t i = 0; i < chunk->with_sleepers.count; i++)
            wake_if_touched(pairs, tum_pair_at(pairs, chunk->with_sleepers.items[i]));
    tum_graph_reserve(narrow->graph);

    take_chunks(narrow, 1);
    const narrow_job job = job_for(narrow, narrow->chunk_count - 1, 0);
    for (const tum_narrow_chunk *chunk = narrow->chunks; chunk < end; chunk++)
        for (uint32_t i = 0; i < chunk->with_sleepers.count; i++)
            add_constraints_if_awake(&job, tum_pair_at(pairs, chunk->with_sleepers.items[i]));
    for (uint32_t i = already_active; i < pairs->active.count; i++) {
        const tum_pair *pair = tum_pair_at(pairs, pairs->active.items[i]);
        add_constraints_if_awake(&job, pair);
        if (pair->reports_events) array_push(&job.found->reporting, pairs->active.items[i]);
    }
}

// No result depends on this, since chunks are read in order.
static uint32_t chunks_wanted(const tum_narrow_phase *narrow) {
    const tum_pool *pool = narrow->pairs->bodies->tick->pool;
    uint32_t least = narrow->composite_updates ? LEAST_COMPOSITE_CHUNK : LEAST_CHUNK;
    if (!pool) least = TUM_MOST_UPDATED_PAIRS;
    uint32_t most = u32_min(CHUNKS_PER_THREAD * tum_pool_width(pool), TUM_PAIR_CHUNKS - 1);
    return u32_min((narrow->pairs->active.count + least - 1) / least, most);
}

static void gather_conveyed(tum_narrow_phase *narrow) {
    tum_conveyed *all = &narrow->pairs->conveyed;
    if (all->velocities.count) tum_table_clear(&all->by_contact);
    all->velocities.count = 0;
    for (const tum_narrow_chunk *chunk = narrow->chunks; chunk < narrow->chunks + narrow->chunk_count; chunk++) {
        for (uint32_t i = 0; i < chunk->conveyed.count; i++) {
            tum_table_add(&all->by_contact, (uintptr_t)chunk->conveyed.items[i].contact, all->velocities.count);
            array_push(&all->velocities, chunk->conveyed.items[i].velocity);
        }
    }
}

void tum_update_contacts(tum_narrow_phase *narrow) {
    tum_pair_store *pairs = narrow->pairs;
    narrow->graph->chunk_count = 0;
    narrow->chunk_count = 0;
    take_chunks(narrow, chunks_wanted(narrow));
    if (narrow->chunk_count) tum_graph_reserve(narrow->graph);
    tum_parallel_for(pairs->bodies->tick->pool, narrow->chunk_count, update_chunk, narrow);
    merge_chunks(narrow);
    if (narrow->chunk_count) wake_touched_islands(narrow);
    gather_conveyed(narrow);
    tum_drop_occluded_impacts(narrow);
}
