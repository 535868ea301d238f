#include "core/contacts/pair_search.h"

enum {
    LEAST_CHUNK = 16,       // bodies
    COINCIDENT_WEIGHT = 32, // a partner that is sunk deep into a body counts this many times towards its cap
    KEPT_IN_A_CROWD = 16,   // pairs with other moving bodies, once a search has been cut short
    LOOK_AHEAD = 16,
    CANDIDATE_BATCH = 32, // bodies that a tree gives before they are considered, so that their cache misses overlap
    LISTED_SHARDS = 16,   // whose refitted bodies one job lists
    SHORT_SEARCH = 64,    // bodies tried, past which the checks against crowds begin
    SHORT_WALK = 1024,    // steps along lists of pairs, past which sorting is cheaper
};

static const float BULLET_RADII = 8; // a bullet goes more than this many of its radii in a tick

typedef struct tum_new_pair {
    uint32_t a, b;
} new_pair;

// One body's search.
typedef struct {
    const tum_pair_store *pairs;
    tum_broad_phase *broad;
    const tum_body *bodies; // by index
    uint32_t index;
    const tum_body *body;
    tum_searched_aabb before;
    tum_filter filter;
    bool is_bullet;

    uint32_t load; // towards its cap
    uint32_t tried;
    uint32_t refused;      // by the filter, in the present tree
    uint32_t burdened;     // partners towards whose caps it counts, while they don't count towards its own
    uint32_t walked;       // steps along lists of pairs
    tum_ranking *partners; // the new ones, ranked by id
    tum_ranking *paired;   // the bodies that it has pairs with, ranked by index; empty until needed
    uint32_t candidate_count;
    uint32_t *candidates; // with room for a batch
} query;

void tum_pair_search_free(tum_pair_search *search) {
    for (int i = 0; i < TUM_SEARCH_CHUNKS; i++) {
        array_free(&search->chunks[i].found);
        array_free(&search->chunks[i].unfinished);
        array_free(&search->chunks[i].partners);
        array_free(&search->chunks[i].paired);
    }
    array_free(&search->buffered);
    array_free(&search->searchers);
    array_free(&search->list_starts);
    array_free(&search->alone);
}

// ---- One body's search

static bool is_among_paired(const query *q, uint32_t other) {
    tum_ranking *paired = q->paired;
    if (!paired->count) {
        FOR_EACH_PAIR(key, q->pairs, q->body) {
            array_push(paired, (tum_ranked){.rank = EDGE_OTHER_BODY(q->pairs->all.items, key)});
        }
        tum_sort_ranking(paired);
    }
    uint32_t count = tum_count_ranked_up_to(paired, other);
    return count && paired->items[count - 1].rank == other;
}

// Walks both bodies' lists in step, to stop at the end of the shorter. Where both keep being long, it sorts its own.
static bool has_pair_with(query *q, uint32_t other) {
    if (q->walked > SHORT_WALK) return is_among_paired(q, other);
    const tum_pair *all = q->pairs->all.items;
    const uint32_t others[2] = {other, q->index};
    uint32_t keys[2] = {q->body->first_pair, q->bodies[other].first_pair};
    for (int list = 0; keys[0] != TUM_NONE && keys[1] != TUM_NONE; list = 1 - list) {
        q->walked++;
        if (EDGE_OTHER_BODY(all, keys[list]) == others[list]) return true;
        keys[list] = EDGE_AT(all, keys[list])->next;
    }
    return false;
}

// Of two that are both searching, one adds their pair: the one that is not static, or else the smaller.
static bool adds_the_pair(const tum_body *own, const tum_body *other) {
    if ((own->tree == TUM_STATIC_TREE) != (other->tree == TUM_STATIC_TREE)) return other->tree == TUM_STATIC_TREE;
    return own->props->radius != other->props->radius ? own->props->radius < other->props->radius : own->id < other->id;
}

// A bullet's fat AABB is mostly empty, and may hold any number of bodies that are nowhere near its path.
static bool is_bullet(const tum_body *body) {
    float radius = body->props->radius;
    return body->aabb_changed && v3_length2(body->travel) > BULLET_RADII * BULLET_RADII * radius * radius;
}

// The slab test of its path against the box, grown by more than its radius.
static bool is_off_path(const tum_body *bullet, aabb box) {
    float reach = 1.5f * bullet->props->radius + 2 * bullet->props->margin;
    v3 low = dv3_relative(dv3_from(box.low), bullet->center);
    v3 high = dv3_relative(dv3_from(box.high), bullet->center);
    float enter = 0;
    float leave = 1;
    for (int axis = 0; axis < 3; axis++) {
        float along = v3_at(bullet->travel, axis);
        float inverse = fabsf(along) > 1e-9f ? 1 / along : 1e9f;
        float from = (v3_at(low, axis) - reach) * inverse;
        float to = (v3_at(high, axis) + reach) * inverse;
        enter = f_max(enter, f_min(from, to));
        leave = f_min(leave, f_max(from, to));
    }
    return enter > leave;
}

typedef struct {
    const tum_proxy *proxies;
    tum_filter filter;
    aabb middle;
    uint32_t count;
} twin_count;

static bool count_twin(void *context, uint32_t index) {
    twin_count *twins = context;
    aabb box = twins->proxies[index].box;
    bool covers = v3_largest(v3_max(v3_sub(box.low, twins->middle.low), v3_sub(twins->middle.high, box.high))) <= 0;
    twins->count += covers && tum_same_filter(twins->proxies[index].filter, twins->filter);
    return twins->count <= TUM_MAX_PAIRS_PER_BODY;
}

// A floor or a sensor may have any number of partners. But if so many like it share its place that they alone would
// take those partners past their caps, it is in a crowd as much as they are.
static bool has_too_many_twins(const query *q) {
    const tum_proxy *own = &q->broad->proxies.items[q->index];
    v3 center = aabb_center(own->box);
    twin_count twins = {.proxies = q->broad->proxies.items,
                        .filter = own->filter,
                        .middle = aabb_around(center, v3_scale(v3_sub(own->box.high, own->box.low), 0.25f))};
    tum_filter alike = {.layer = own->filter.mask, .mask = own->filter.layer, .kinds = own->filter.kinds};
    aabb point = {.low = center, .high = center};
    return !tum_tree_query_filtered(&q->broad->trees[q->body->tree], point, &alike, count_twin, &twins);
}

// Counts a partner towards the cap. Returns whether the search may go on.
static bool has_room_for(query *q, const tum_body *other) {
    const tum_body_properties *own = q->body->props;
    if (q->body->tree != TUM_STATIC_TREE && !own->sensor && tum_counts_against(own, other->props)) {
        float near = 0.375f * (own->thickness + other->props->thickness);
        bool coincident =
            other->tree != TUM_STATIC_TREE && v3_length2(dv3_relative(other->center, q->body->center)) < near * near;
        q->load += coincident ? COINCIDENT_WEIGHT : 1;
        return q->load <= TUM_MAX_PAIRS_PER_BODY;
    }
    if (other->tree == TUM_STATIC_TREE || !tum_counts_against(other->props, own)) return true;
    q->burdened++;
    return q->burdened != SHORT_SEARCH || !has_too_many_twins(q);
}

// Returns whether the search may go on.
static inline bool consider(query *q, uint32_t other_index) {
    const tum_broad_phase *broad = q->broad;
    q->tried++;
    // The tests below reject all that this does, and cost a short search less.
    if (q->tried > SHORT_SEARCH && !tum_filters_match(broad->proxies.items[other_index].filter, q->filter)) {
        q->refused++;
        return true;
    }
    if (other_index == q->index) return true;

    const tum_searched_aabb *before = &broad->searched.items[other_index];
    bool is_past_known = !(before->is_void | q->before.is_void);
    if (is_past_known &&
        tum_fat_aabbs_touch(before->box, q->before.box, before->corner_radius + q->before.corner_radius))
        return true;

    const tum_body *other = &q->bodies[other_index];
    if (!tum_bodies_are_near(broad, q->index, other_index)) return true;
    if (!tum_may_pair(q->pairs->joints, q->index, other_index)) return true;
    if (q->is_bullet && is_off_path(q->body, tum_fat_aabb(broad, other_index))) return true;
    if (is_bullet(other) && is_off_path(other, tum_fat_aabb(broad, q->index))) return true;
    if (!has_room_for(q, other)) return false;
    if (other->aabb_changed && !adds_the_pair(q->body, other)) return true;
    if (is_past_known || !has_pair_with(q, other_index))
        array_push(q->partners, (tum_ranked){.rank = other->id, .item = other_index});
    return true;
}

static bool consider_candidates(query *q) {
    uint32_t count = q->candidate_count;
    q->candidate_count = 0;
    for (uint32_t i = 0; i < count; i++)
        if (!consider(q, q->candidates[i])) return false;
    return true;
}

// The trees' visitor.
static bool add_candidate(void *context, uint32_t index) {
    query *q = context;
    __builtin_prefetch(&q->broad->searched.items[index]);
    __builtin_prefetch(&q->broad->proxies.items[index]);
    __builtin_prefetch(&q->bodies[index].props);
    q->candidates[q->candidate_count++] = index;
    return q->candidate_count < CANDIDATE_BATCH || consider_candidates(q);
}

// Returns false if it was cut short.
static inline bool search_tree(query *q, tum_tree_kind kind, tum_search_chunk *chunk) {
    tum_tree *tree = &q->broad->trees[kind];
    if (!tree->count) return true;
    q->refused = 0;
    bool complete = tum_tree_query_filtered(tree, tum_fat_aabb(q->broad, q->index), &q->filter, add_candidate, q) &&
                    consider_candidates(q);
    if (q->refused) chunk->abandoned |= tum_tree_count_filter_misses(tree, q->refused);
    return complete;
}

static void search_for_partners(const tum_pair_search *search, uint32_t index, tum_search_chunk *chunk) {
    const tum_pair_store *pairs = search->pairs;
    const tum_body *body = tum_body_at(pairs->bodies, index);
    assert(body->aabb_changed && body->tree != TUM_NO_TREE);
    uint32_t candidates[CANDIDATE_BATCH];
    query q = {.pairs = pairs,
               .candidates = candidates,
               .broad = pairs->broad,
               .bodies = pairs->bodies->all.items,
               .index = index,
               .body = body,
               .before = pairs->broad->searched.items[index],
               .filter = tum_partner_filter(body->props, TUM_SOLID_KINDS | TUM_SENSOR_KIND),
               .is_bullet = is_bullet(body),
               .partners = &chunk->partners,
               .paired = &chunk->paired};
    chunk->partners.count = 0;
    chunk->paired.count = 0;

    // Static bodies have a cap of their own, so that a crowd can't push one of its bodies through the floor.
    bool complete = body->tree == TUM_STATIC_TREE || search_tree(&q, TUM_STATIC_TREE, chunk);
    uint32_t static_partners = chunk->partners.count;
    q.load = 0;
    bool alone = search->alone.count && body->tree == TUM_AWAKE_TREE && search->alone.items[index];
    if (!search_tree(&q, TUM_SLEEPING_TREE, chunk) || (!alone && !search_tree(&q, TUM_AWAKE_TREE, chunk))) {
        uint32_t room = KEPT_IN_A_CROWD - u32_min(body->pair_count, KEPT_IN_A_CROWD);
        chunk->partners.count = u32_min(chunk->partners.count, static_partners + room);
        complete = false;
    }

    chunk->cut_short += !complete;
    chunk->bodies_tried += q.tried;
    if (!complete || q.is_bullet) array_push(&chunk->unfinished, index);
    tum_sort_ranking(&chunk->partners); // the trees' order is an accident
    for (uint32_t i = 0; i < chunk->partners.count; i++)
        array_push(&chunk->found, (new_pair){.a = index, .b = chunk->partners.items[i].item});
}

// ---- All of them

static const uint32_t *chunk_start(const tum_pair_search *search, uint32_t number) {
    return search->searchers.items + (uint64_t)search->searchers.count * number / search->chunk_count;
}

PREFETCHER prefetch_body(const tum_broad_phase *broad, uint32_t index) {
    __builtin_prefetch(&broad->bodies->all.items[index].center);
    __builtin_prefetch(&broad->bodies->all.items[index].props);
    __builtin_prefetch(&broad->proxies.items[index]);
    __builtin_prefetch(&broad->searched.items[index]);
}

static bool has_wasteful_tree(const tum_broad_phase *broad) {
    bool any = false;
    for (int tree = 0; tree < TUM_TREES; tree++) any |= tum_tree_needs_rebuild(&broad->trees[tree]);
    return any;
}

static void search_chunk(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    tum_pair_search *search = context;
    const tum_broad_phase *broad = search->pairs->broad;
    tum_search_chunk *chunk = &search->chunks[number];
    chunk->found.count = 0;
    chunk->unfinished.count = 0;
    chunk->cut_short = 0;
    chunk->bodies_tried = 0;
    chunk->abandoned = has_wasteful_tree(broad);
    const uint32_t *end = chunk_start(search, number + 1);
    for (const uint32_t *index = chunk_start(search, number); index < end && !chunk->abandoned; index++) {
        if (index + LOOK_AHEAD < end) prefetch_body(broad, index[LOOK_AHEAD]);
        search_for_partners(search, *index, chunk);
    }
}

static void record_searched_chunk(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    const tum_pair_search *search = context;
    const tum_broad_phase *broad = search->pairs->broad;
    const uint32_t *end = chunk_start(search, number + 1);
    for (const uint32_t *index = chunk_start(search, number); index < end; index++) {
        if (index + LOOK_AHEAD < end) prefetch_body(broad, index[LOOK_AHEAD]);
        broad->searched.items[*index] = (tum_searched_aabb){
            .box = tum_fat_aabb(broad, *index), .corner_radius = tum_body_at(broad->bodies, *index)->corner_radius};
    }
}

// Returns whether any search was cut short.
static bool search_all(tum_pair_search *search) {
    tum_broad_phase *broad = search->pairs->broad;
    search->chunk_count = u32_min((search->searchers.count + LEAST_CHUNK - 1) / LEAST_CHUNK, TUM_SEARCH_CHUNKS);
    // A tree that has just been rebuilt is never wasteful, so this repeats at most once for each.
    for (;;) {
        tum_parallel_for(broad->bodies->tick->pool, search->chunk_count, search_chunk, search);
        for (uint32_t i = 0; i < search->chunk_count; i++) search->bodies_tried += search->chunks[i].bodies_tried;
        if (!has_wasteful_tree(broad)) break;
        tum_update_trees(broad);
    }
    bool cut_short = false;
    for (uint32_t i = 0; i < search->chunk_count; i++) cut_short |= search->chunks[i].cut_short > 0;
    return cut_short;
}

static void list_refitted_shards(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    const tum_pair_search *search = context;
    const tum_body_store *bodies = search->pairs->bodies;
    uint32_t listed = search->list_starts.items[number];
    for (uint32_t i = number * LISTED_SHARDS; i < u32_min((number + 1) * LISTED_SHARDS, tum_shards_in_use(bodies));
         i++) {
        const tum_shard *shard = bodies->shards.items[i];
        for (uint32_t bundle = 0; shard->refitted_count && bundle < TUM_SHARD_BUNDLES; bundle++) {
            FOR_EACH_LANE(lane, shard->refitted[bundle]) {
                search->searchers.items[listed++] = shard->body[bundle * LANES + lane];
            }
        }
    }
}

static void list_refitted(tum_pair_search *search, const tum_body_store *bodies) {
    uint32_t count = 0;
    search->list_starts.count = 0;
    for (uint32_t i = 0; i < tum_shards_in_use(bodies); i++) {
        if (i % LISTED_SHARDS == 0) array_push(&search->list_starts, count);
        count += bodies->shards.items[i]->refitted_count;
    }
    array_resize(&search->searchers, count);
    if (count) tum_parallel_for(bodies->tick->pool, search->list_starts.count, list_refitted_shards, search);
}

// By id, since the buffer's order is not saved.
static void list_buffered(tum_pair_search *search, tum_broad_phase *broad) {
    const tum_indices *buffer = &broad->move_buffer;
    for (uint32_t i = 0; i < buffer->count; i++) {
        if (i + LOOK_AHEAD < buffer->count) prefetch_body(broad, buffer->items[i + LOOK_AHEAD]);
        uint32_t index = buffer->items[i];
        tum_body *body = tum_body_at(broad->bodies, index);
        if (!body->needs_search) continue;
        assert(body->props->collides);
        body->needs_search = false;
        broad->searched.items[index].is_void = true;
        if (body->aabb_changed) continue; // it was refitted too
        body->aabb_changed = true;
        array_push(&search->buffered, (tum_ranked){.rank = body->id, .item = index});
    }
    broad->move_buffer.count = 0;
    tum_sort_ranking(&search->buffered);
    for (uint32_t i = 0; i < search->buffered.count; i++)
        array_push(&search->searchers, search->buffered.items[i].item);
}

static void list_searchers(tum_pair_search *search, tum_broad_phase *broad) {
    search->searchers.count = 0;
    search->buffered.count = 0;
    array_reserve(&search->buffered, 2 * broad->move_buffer.count);
    array_reserve(&search->searchers, broad->move_buffer.count);
    if (broad->trees[TUM_AWAKE_TREE].count) list_refitted(search, broad->bodies);
    list_buffered(search, broad);
}

static void rebuild_canonical(tum_broad_phase *broad) {
    for (int tree = 0; tree < TUM_TREES; tree++) tum_tree_rebuild_canonical(&broad->trees[tree], broad->proxies.items);
}

// When most bodies are new, as after loading a scene, most are likely to be apart as well.
static void find_lone_bodies(tum_pair_search *search, const tum_broad_phase *broad) {
    const tum_tree *tree = &broad->trees[TUM_AWAKE_TREE];
    search->alone.count = 0;
    if (search->buffered.count <= tree->count / 2) return;
    array_resize(&search->alone, broad->proxies.count);
    tum_tree_find_isolated(tree, search->alone.items, broad->bodies->tick->pool);
}

PREFETCHER prefetch_newest_pair(const tum_pair_store *pairs, uint32_t body) {
    uint32_t first = tum_body_at(pairs->bodies, body)->first_pair;
    if (first != TUM_NONE) __builtin_prefetch(EDGE_AT(pairs->all.items, first), 1);
}

static void add_found(tum_pair_store *pairs, const tum_search_chunk *chunk) {
    enum { PAIRS_AHEAD = 4 };
    const new_pair *found = chunk->found.items;
    for (uint32_t i = 0; i < chunk->found.count; i++) {
        if (i + PAIRS_AHEAD < chunk->found.count) {
            prefetch_newest_pair(pairs, found[i + PAIRS_AHEAD].a);
            prefetch_newest_pair(pairs, found[i + PAIRS_AHEAD].b);
        }
        if (i + 2 * PAIRS_AHEAD < chunk->found.count) {
            __builtin_prefetch(&tum_body_at(pairs->bodies, found[i + 2 * PAIRS_AHEAD].a)->first_pair, 1);
            __builtin_prefetch(&tum_body_at(pairs->bodies, found[i + 2 * PAIRS_AHEAD].b)->first_pair, 1);
        }
        if (pairs->vacant.count > PAIRS_AHEAD) {
            __builtin_prefetch(tum_pair_at(pairs, pairs->vacant.items[pairs->vacant.count - 1 - PAIRS_AHEAD]), 1);
        }
        tum_add_pair(pairs, found[i].a, found[i].b);
    }
    for (uint32_t i = 0; i < chunk->unfinished.count; i++) tum_buffer_move(pairs->broad, chunk->unfinished.items[i]);
    pairs->dropped += chunk->cut_short;
}

void tum_find_pairs(tum_pair_search *search) {
    tum_broad_phase *broad = search->pairs->broad;
    list_searchers(search, broad);

    // What a search finds before it is cut short depends on the trees' shapes, which are not saved. So in a crowd they
    // are rebuilt in a way that follows from the state alone.
    bool canonical = search->crowded;
    if (canonical)
        rebuild_canonical(broad);
    else
        tum_update_trees(broad);
    find_lone_bodies(search, broad);
    search->crowded = search_all(search);
    if (search->crowded && !canonical) {
        rebuild_canonical(broad);
        search_all(search);
    }

    tum_parallel_for(broad->bodies->tick->pool, search->chunk_count, record_searched_chunk, search);
    uint64_t dropped = search->pairs->dropped;
    for (uint32_t i = 0; i < search->chunk_count; i++) add_found(search->pairs, &search->chunks[i]);
    search->pairs->has_dropped_some = search->pairs->dropped > dropped;
}

void tum_end_pair_search(tum_pair_search *search) {
    for (uint32_t i = 0; i < search->buffered.count; i++)
        tum_body_at(search->pairs->bodies, search->buffered.items[i].item)->aabb_changed = false;
}
