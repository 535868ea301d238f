// The broad phase: each body whose box has changed searches the trees for new partners, in parallel.
#include "core/dynamics/boxes.h"
#include "core/dynamics/pairs.h"

enum {
    MAX_CHUNKS = 128,
    LEAST_CHUNK = 32,
    COINCIDENT_WEIGHT = 32, // a partner that is sunk deep into it counts this many times towards the cap
    KEPT_IN_A_CROWD = 16,
    LOOK_AHEAD = 16,
    SHORT_SEARCH = 64, // bodies
    SHORT_WALK = 1024, // along lists of pairs
};

static const float BULLET_RADII = 8; // in a tick

typedef struct {
    uint32_t a, b;
} candidate;

typedef struct {
    _Alignas(64) TUM_ARRAY(candidate) found;
    tum_indices unfinished; // bodies that must search afresh in the next step
    uint32_t crowded;       // searches that were cut short
    uint64_t tried;
    bool abandoned; // a tree needs rebuilding first
    tum_ranking partners, paired;
} chunk;

typedef struct tum_search {
    tum_ranking fresh;
    tum_indices seekers;
    TUM_ARRAY(bool) alone; // by body, among the moving; empty unless most of those are seekers
    uint32_t chunk_count;
    chunk chunks[MAX_CHUNKS];
} tum_search;

typedef struct {
    tum_sim *sim;
    uint32_t index;
    const tum_body *body;
    tum_searched_box before;
    uint32_t load; // towards the cap
    uint32_t tried;
    uint32_t refused;  // by the filter, in the present tree
    uint32_t burdened; // partners towards whose caps it counts, while they don't count towards its own
    uint32_t walked;   // entries in lists of pairs
    tum_ranking *partners;
    tum_ranking *paired; // ranked by index, the bodies that it has pairs with; empty until needed
    tum_filter filter;
    bool bullet;
} seeker;

tum_search *tum_search_create(void) { return tum_alloc_aligned(sizeof(tum_search)); }

void tum_search_destroy(tum_search *search) {
    for (int i = 0; i < MAX_CHUNKS; i++) {
        array_free(&search->chunks[i].found);
        array_free(&search->chunks[i].unfinished);
        array_free(&search->chunks[i].partners);
        array_free(&search->chunks[i].paired);
    }
    array_free(&search->fresh);
    array_free(&search->seekers);
    array_free(&search->alone);
    free(search);
}

static bool is_among_paired(const seeker *s, uint32_t other) {
    tum_ranking *paired = s->paired;
    if (!paired->count) {
        FOR_EACH_PAIR(entry, s->sim, s->body)
        array_push(paired, (tum_ranked){.rank = s->sim->pairs.items[entry / 2].body[~entry % 2]});
        tum_sort_ranking(paired);
    }
    uint32_t count = tum_count_ranked_up_to(paired, other);
    return count && paired->items[count - 1].rank == other;
}

// Walks both lists in step, to stop at the end of the shorter. Where both keep being long, it sorts its own instead.
static bool has_pair_with(seeker *s, uint32_t other) {
    if (s->walked > SHORT_WALK) return is_among_paired(s, other);
    uint32_t entries[2] = {s->body->first_pair, s->sim->bodies.items[other].first_pair};
    for (int turn = 0; entries[0] != TUM_NONE && entries[1] != TUM_NONE; turn ^= 1) {
        const tum_pair *pair = &s->sim->pairs.items[entries[turn] / 2];
        s->walked++;
        if (pair->body[~entries[turn] % 2] == (turn ? s->index : other)) return true;
        entries[turn] = pair->edges[entries[turn] % 2].next;
    }
    return false;
}

// Of two that are both searching, a static body gives way, and otherwise the larger.
static bool reports_for_both(const tum_body *own, const tum_body *other) {
    if ((own->tree == TUM_STATIC_TREE) != (other->tree == TUM_STATIC_TREE)) return other->tree == TUM_STATIC_TREE;
    return own->traits->radius != other->traits->radius ? own->traits->radius < other->traits->radius
                                                        : own->id < other->id;
}

// A bullet's box is mostly empty, and may hold any number of bodies that are nowhere near its path.
static bool is_bullet(const tum_body *body) {
    return body->moved &&
           v3_length2(body->travel) > BULLET_RADII * BULLET_RADII * body->traits->radius * body->traits->radius;
}

static bool is_off_path(const tum_body *bullet, aabb box) {
    float reach = 1.5f * bullet->traits->radius + 2 * bullet->traits->margin, enter = 0, leave = 1;
    v3 low = dv3_relative(dv3_from(box.low), bullet->center), high = dv3_relative(dv3_from(box.high), bullet->center);
    for (int axis = 0; axis < 3; axis++) {
        float along = v3_at(bullet->travel, axis), inverse = fabsf(along) > 1e-9f ? 1 / along : 1e9f;
        float from = (v3_at(low, axis) - reach) * inverse, to = (v3_at(high, axis) + reach) * inverse;
        enter = f_max(enter, f_min(from, to)), leave = f_min(leave, f_max(from, to));
    }
    return enter > leave;
}

typedef struct {
    const tum_proxy *proxies;
    tum_filter filter;
    aabb middle;
    uint32_t count;
} stack;

static bool count_if_stacked(void *context, uint32_t index) {
    stack *s = context;
    aabb box = s->proxies[index].box;
    bool covers = v3_largest(v3_max(v3_sub(box.low, s->middle.low), v3_sub(s->middle.high, box.high))) <= 0;
    s->count += covers && tum_same_filter(s->proxies[index].filter, s->filter);
    return s->count <= TUM_MAX_PAIRS_PER_BODY;
}

// A floor or a sensor may have any number of partners. But if so many like it share its place that they alone would
// take those partners past their caps, it is in a crowd as much as they are.
static bool is_in_tall_stack(const seeker *s) {
    const tum_proxy *own = &s->sim->proxies.items[s->index];
    v3 center = aabb_center(own->box);
    stack found = {.proxies = s->sim->proxies.items,
                   .filter = own->filter,
                   .middle = aabb_around(center, v3_scale(v3_sub(own->box.high, own->box.low), 0.25f))};
    tum_filter alike = {.layer = own->filter.mask, .mask = own->filter.layer, .kinds = own->filter.kinds};
    return !tum_tree_search_for(&s->sim->trees[s->body->tree], (aabb){center, center}, &alike, count_if_stacked,
                                &found);
}

static bool consider(void *context, uint32_t other_index) {
    seeker *s = context;
    const tum_searched_box *before = &s->sim->searched.items[other_index];
    // The tests below reject all that this does, and cost a short search less.
    if (++s->tried > SHORT_SEARCH && !tum_filters_match(s->sim->proxies.items[other_index].filter, s->filter)) {
        s->refused++;
        return true;
    }
    bool fresh = before->fresh | s->before.fresh;
    if (other_index == s->index ||
        (!fresh && tum_boxes_touch(before->box, s->before.box, before->fillet + s->before.fillet)))
        return true;
    const tum_body *other = &s->sim->bodies.items[other_index];
    if (!tum_bodies_are_near(s->sim, s->index, other_index) || !tum_may_pair(s->sim, s->index, other_index) ||
        (s->bullet && is_off_path(s->body, s->sim->proxies.items[other_index].box)) ||
        (is_bullet(other) && is_off_path(other, s->sim->proxies.items[s->index].box)))
        return true;
    if (s->body->tree != TUM_STATIC_TREE && !s->body->traits->sensor &&
        tum_counts_against(s->body->traits, other->traits)) {
        float near = 0.375f * (s->body->traits->thickness + other->traits->thickness);
        bool coincident =
            other->tree != TUM_STATIC_TREE && v3_length2(dv3_relative(other->center, s->body->center)) < near * near;
        s->load += coincident ? COINCIDENT_WEIGHT : 1;
        if (s->load > TUM_MAX_PAIRS_PER_BODY) return false;
    } else if (other->tree != TUM_STATIC_TREE && tum_counts_against(other->traits, s->body->traits)) {
        if (++s->burdened == SHORT_SEARCH && is_in_tall_stack(s)) return false;
    }
    if (other->moved && !reports_for_both(s->body, other)) return true;
    if (!fresh || !has_pair_with(s, other_index)) array_push(s->partners, (tum_ranked){other->id, other_index});
    return true;
}

// Returns false if it was cut short.
static inline bool search_tree(seeker *s, tum_tree_kind kind, chunk *out) {
    tum_tree *tree = &s->sim->trees[kind];
    if (!tree->count) return true;
    s->refused = 0;
    bool whole = tum_tree_search_for(tree, s->sim->proxies.items[s->index].box, &s->filter, consider, s);
    if (s->refused) out->abandoned |= tum_tree_note_refusals(tree, s->refused);
    return whole;
}

static void search_for(tum_sim *sim, uint32_t index, chunk *out) {
    const tum_body *body = &sim->bodies.items[index];
    seeker s = {.sim = sim,
                .index = index,
                .body = body,
                .before = sim->searched.items[index],
                .partners = &out->partners,
                .paired = &out->paired,
                .filter = tum_partner_filter(body->traits, TUM_SOLID_KINDS | TUM_SENSOR_KIND),
                .bullet = is_bullet(body)};
    out->partners.count = out->paired.count = 0;
    bool whole = true;
    if (s.body->tree != TUM_STATIC_TREE) whole = search_tree(&s, TUM_STATIC_TREE, out);
    uint32_t fixed = out->partners.count;
    s.load = 0;
    bool alone = sim->search->alone.count && s.body->tree == TUM_MOVING_TREE && sim->search->alone.items[index];
    if (!search_tree(&s, TUM_RESTING_TREE, out) || (!alone && !search_tree(&s, TUM_MOVING_TREE, out))) {
        out->partners.count =
            u32_min(out->partners.count, fixed + KEPT_IN_A_CROWD - u32_min(s.body->pair_count, KEPT_IN_A_CROWD));
        whole = false;
    }
    out->crowded += !whole;
    out->tried += s.tried;
    if (!whole || s.bullet) array_push(&out->unfinished, index);
    tum_sort_ranking(&out->partners); // by id, since the trees' order is an accident
    for (uint32_t i = 0; i < out->partners.count; i++)
        array_push(&out->found, (candidate){index, out->partners.items[i].item});
}

static const uint32_t *chunk_start(const tum_search *search, uint32_t number) {
    return search->seekers.items + (uint64_t)search->seekers.count * number / search->chunk_count;
}

PREFETCHER prefetch_seeker(const tum_sim *sim, uint32_t index) {
    __builtin_prefetch(&sim->bodies.items[index].travel), __builtin_prefetch(&sim->bodies.items[index].traits);
    __builtin_prefetch(&sim->proxies.items[index]), __builtin_prefetch(&sim->searched.items[index]);
}

static bool has_wasteful_tree(const tum_sim *sim) {
    bool any = false;
    for (int tree = 0; tree < TUM_TREES; tree++) any |= tum_tree_is_wasteful(&sim->trees[tree]);
    return any;
}

static void search_chunk(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    tum_sim *sim = context;
    tum_search *search = sim->search;
    chunk *out = &search->chunks[number];
    out->found.count = out->unfinished.count = out->crowded = 0;
    out->tried = 0;
    out->abandoned = has_wasteful_tree(sim);
    for (const uint32_t *index = chunk_start(search, number), *end = chunk_start(search, number + 1);
         index < end && !out->abandoned; index++) {
        if (index + LOOK_AHEAD < end) prefetch_seeker(sim, index[LOOK_AHEAD]);
        search_for(sim, *index, out);
    }
}

static void remember_chunk(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    const tum_sim *sim = context;
    for (const uint32_t *index = chunk_start(sim->search, number), *end = chunk_start(sim->search, number + 1);
         index < end; index++) {
        if (index + LOOK_AHEAD < end) prefetch_seeker(sim, index[LOOK_AHEAD]);
        sim->searched.items[*index] =
            (tum_searched_box){.box = sim->proxies.items[*index].box, .fillet = sim->bodies.items[*index].fillet};
    }
}

// Returns whether any search was cut short.
static bool search_all(tum_sim *sim) {
    tum_search *search = sim->search;
    search->chunk_count = u32_min((search->seekers.count + LEAST_CHUNK - 1) / LEAST_CHUNK, MAX_CHUNKS);
    // A tree that has just been rebuilt is never wasteful, so this repeats at most once for each.
    for (;;) {
        tum_parallel_for(sim->pool, search->chunk_count, search_chunk, sim);
        for (uint32_t i = 0; i < search->chunk_count; i++) sim->bodies_tried += search->chunks[i].tried;
        if (!has_wasteful_tree(sim)) break;
        tum_settle_trees(sim);
    }
    bool crowded = false;
    for (uint32_t i = 0; i < search->chunk_count; i++) crowded |= search->chunks[i].crowded > 0;
    return crowded;
}

static void gather_seekers(tum_sim *sim) {
    tum_search *search = sim->search;
    search->seekers.count = search->fresh.count = 0;
    array_reserve(&search->fresh, 2 * sim->fresh.count);
    array_reserve(&search->seekers, sim->fresh.count);
    for (uint32_t i = 0; sim->trees[TUM_MOVING_TREE].count && i < tum_shards_in_use(sim); i++) {
        const tum_shard *shard = sim->shards.items[i];
        for (uint32_t bundle = 0; shard->escaped_count && bundle < TUM_SHARD_BUNDLES; bundle++)
            FOR_EACH_LANE(lane, shard->escaped[bundle])
        array_push(&search->seekers, shard->body[bundle * LANES + lane]);
    }
    for (uint32_t i = 0; i < sim->fresh.count; i++) {
        if (i + LOOK_AHEAD < sim->fresh.count) prefetch_seeker(sim, sim->fresh.items[i + LOOK_AHEAD]);
        tum_body *body = &sim->bodies.items[sim->fresh.items[i]];
        if (body->fresh && body->traits->collides) sim->searched.items[sim->fresh.items[i]].fresh = true;
        if (body->fresh && !body->moved && body->traits->collides) {
            body->moved = true;
            array_push(&search->fresh, (tum_ranked){body->id, sim->fresh.items[i]});
        }
        body->fresh = false;
    }
    sim->fresh.count = 0;
    tum_sort_ranking(&search->fresh);
    for (uint32_t i = 0; i < search->fresh.count; i++) array_push(&search->seekers, search->fresh.items[i].item);
}

static void rebuild_canonical(tum_sim *sim) {
    for (int tree = 0; tree < TUM_TREES; tree++) tum_tree_rebuild_canonical(&sim->trees[tree], sim->proxies.items);
}

// When most bodies are new, as after loading a scene, most are likely to be apart as well.
static void find_loners(tum_sim *sim) {
    tum_search *search = sim->search;
    search->alone.count = 0;
    if (search->fresh.count <= sim->trees[TUM_MOVING_TREE].count / 2) return;
    array_resize(&search->alone, sim->proxies.count);
    tum_tree_find_loners(&sim->trees[TUM_MOVING_TREE], search->alone.items, sim->pool);
}

PREFETCHER prefetch_newest_pairs(const tum_sim *sim, uint32_t a, uint32_t b) {
    for (int side = 0; side < 2; side++) {
        uint32_t first = sim->bodies.items[side ? b : a].first_pair;
        if (first != TUM_NONE) __builtin_prefetch(EDGE_AT(sim->pairs.items, first), 1);
    }
}

void tum_find_pairs(tum_sim *sim) {
    tum_search *search = sim->search;
    gather_seekers(sim);
    // A search that is cut short depends on the trees' shapes, so those must then follow from the state alone.
    bool canonical = sim->crowded;
    if (canonical)
        rebuild_canonical(sim);
    else
        tum_settle_trees(sim);
    find_loners(sim);
    sim->crowded = search_all(sim);
    if (sim->crowded && !canonical) {
        rebuild_canonical(sim);
        search_all(sim);
    }
    tum_parallel_for(sim->pool, search->chunk_count, remember_chunk, sim);
    for (uint32_t i = 0; i < search->chunk_count; i++) {
        const chunk *out = &search->chunks[i];
        for (uint32_t k = 0; k < out->found.count; k++) {
            if (k + 4 < out->found.count)
                prefetch_newest_pairs(sim, out->found.items[k + 4].a, out->found.items[k + 4].b);
            tum_add_pair(sim, out->found.items[k].a, out->found.items[k].b);
        }
        for (uint32_t k = 0; k < out->unfinished.count; k++) tum_mark_fresh(sim, out->unfinished.items[k]);
        sim->dropped_pairs += out->crowded;
    }
}

void tum_forget_moves(tum_sim *sim) {
    const tum_ranking *fresh = &sim->search->fresh;
    for (uint32_t i = 0; i < fresh->count; i++) sim->bodies.items[fresh->items[i].item].moved = false;
}
