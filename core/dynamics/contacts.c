#include "core/dynamics/contacts.h"

#include "core/dynamics/blows.h"
#include "core/dynamics/boxes.h"
#include "core/dynamics/pairs.h"
#include "core/dynamics/sleep.h"

enum { LEAST_CHUNK = 16, LOOK_AHEAD = 24 };

static tum_link_kind kind_of(const tum_contact *contact) {
    uint32_t count = (uint32_t)contact->count;
    if (count > 1) return TUM_LINK_FOUR_POINTS + TUM_MANIFOLD_POINTS - count;
    return contact->rolling_arm > 0 ? TUM_LINK_ROLLING_POINT : TUM_LINK_ONE_POINT;
}

static void link_pair(const tum_sim *sim, const tum_pair *pair, tum_chunk *chunk) {
    const tum_body *a = &sim->bodies.items[pair->body[0]], *b = &sim->bodies.items[pair->body[1]];
    if (tum_is_walked_past(a->traits, b->traits)) return;
    bool grounded = !b->traits->dynamic && tum_least_separation(pair) < tum_touching_gap(a->traits);
    tum_link *link = array_add(&chunk->links);
    tum_graph_join(sim, a, b, grounded || a->frozen || b->frozen ? TUM_GROUNDED : 0, link);
    chunk->has_joined = true;
    tum_contact *contact = pair->contacts;
    for (uint32_t left = pair->contact_count;; contact = contact->next) {
        link->item = contact;
        link->kind = (uint8_t)kind_of(contact);
        tum_link alike = *link;
        if (tum_is_trodden(a->traits, b->traits, contact->normal))
            chunk->links.count--;
        else if (pair->slack < 0) // as it is for a swept contact
            tum_note_blow(sim, pair, contact, chunk);
        if (!--left) return;
        *(link = array_add(&chunk->links)) = alike;
    }
}

static bool is_sleeper(const tum_body *body) { return !tum_is_awake(body) && tum_responds(body); }
static bool is_member(const tum_body *body) { return tum_is_awake(body) && body->traits->dynamic; }

static bool is_out_of_date(tum_pair *pair, const tum_body *a, const tum_body *b) {
    float reach = a->reach + b->reach;
    if (pair->contacts) return reach == INFINITY || pair->contacts->wear >= pair->slack;
    pair->slack = f_max(pair->slack - reach, -1);
    return pair->slack < 0;
}

static bool is_costly(const tum_traits *traits) { return traits->shape->type >= TUM_MESH; }

// Returns whether the pair stays listed.
static bool update_pair(const tum_sim *sim, uint32_t index, tum_chunk *chunk, uint32_t worker) {
    tum_pair *pair = &sim->pairs.items[index];
    const tum_body *a = &sim->bodies.items[pair->body[0]], *b = &sim->bodies.items[pair->body[1]];
    bool moved = a->moved || b->moved;
    if (!pair->alive || (moved && !tum_bodies_are_near(sim, pair->body[0], pair->body[1]))) {
        array_push(&chunk->retired, index);
        return pair->listed = false;
    }
    if (!tum_is_awake(a) && !tum_is_awake(b) && !moved) return pair->listed = false;
    if (pair->watched) array_push(&chunk->watched, index);
    if (pair->sensor) return true;
    bool had_contacts = pair->contacts;
    if (is_out_of_date(pair, a, b)) {
        tum_renew_contacts(sim, pair, worker);
        chunk->costly += is_costly(a->traits) || is_costly(b->traits);
        chunk->touching_change += (pair->contacts != NULL) - had_contacts;
    }
    if (!pair->contacts) return true;
    if (is_sleeper(a) || is_sleeper(b))
        array_push(&chunk->waking, index);
    else if (is_member(a) || is_member(b))
        link_pair(sim, pair, chunk);
    return true;
}

static uint32_t chunk_start(const tum_sim *sim, uint32_t number) {
    return (uint32_t)((uint64_t)sim->listed_pairs.count * number / sim->graph->pair_chunk_count);
}

static void update_chunk(void *context, uint32_t number, uint32_t worker) {
    const tum_sim *sim = context;
    tum_chunk *chunk = &sim->graph->chunks[number];
    uint32_t *listed = sim->listed_pairs.items + chunk_start(sim, number);
    uint32_t count = chunk_start(sim, number + 1) - chunk_start(sim, number);
    for (uint32_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count) {
            __builtin_prefetch(&sim->pairs.items[listed[i + LOOK_AHEAD]], 1);
            __builtin_prefetch(&sim->pairs.items[listed[i + LOOK_AHEAD]].hint, 1);
            const tum_pair *soon = &sim->pairs.items[listed[i + LOOK_AHEAD / 2]];
            __builtin_prefetch(&sim->bodies.items[soon->body[0]].traits);
            __builtin_prefetch(&sim->bodies.items[soon->body[1]].traits);
            for (int k = 0; k < 2; k++) {
                __builtin_prefetch(&sim->bodies.items[soon->body[k]]);
                __builtin_prefetch(&sim->proxies.items[soon->body[k]]);
            }
            for (int line = 0; soon->contacts && line < 2; line++)
                __builtin_prefetch((const char *)soon->contacts + 64 * line, 1);
        }
        if (sim->costly_pairs && i + 4 < count) tum_prefetch_meshes(sim, listed[i + 4], listed[i + 2]);
        if (update_pair(sim, listed[i], chunk, worker)) listed[chunk->kept++] = listed[i];
    }
}

PREFETCHER prefetch_neighbours(const tum_sim *sim, const tum_pair *pair) {
    for (int side = 0; side < 2; side++) {
        __builtin_prefetch(&sim->bodies.items[pair->body[side]].first_pair, 1);
        if (pair->edges[side].next != TUM_NONE)
            __builtin_prefetch(EDGE_AT(sim->pairs.items, pair->edges[side].next), 1);
        if (pair->edges[side].previous != TUM_NONE)
            __builtin_prefetch(EDGE_AT(sim->pairs.items, pair->edges[side].previous), 1);
    }
}

static void close_ranks(tum_sim *sim) {
    uint32_t kept = 0;
    sim->costly_pairs = 0;
    for (uint32_t number = 0; number < sim->graph->pair_chunk_count; number++) {
        const tum_chunk *chunk = &sim->graph->chunks[number];
        uint32_t start = chunk_start(sim, number);
        if (start != kept)
            memmove(sim->listed_pairs.items + kept, sim->listed_pairs.items + start, chunk->kept * sizeof(uint32_t));
        kept += chunk->kept;
        sim->touching_pairs += (uint32_t)chunk->touching_change;
        sim->costly_pairs += chunk->costly;
        for (uint32_t i = 0; i < chunk->retired.count; i++)
            prefetch_neighbours(sim, &sim->pairs.items[chunk->retired.items[i]]);
        for (uint32_t i = 0; i < chunk->retired.count; i++) {
            if (sim->pairs.items[chunk->retired.items[i]].alive)
                tum_remove_pair(sim, chunk->retired.items[i]);
            else
                array_push(&sim->vacant_pairs, chunk->retired.items[i]);
        }
    }
    sim->listed_pairs.count = kept;
}

// A sleeper wakes for anything that moves, and for a body that was placed on or in it.
static void wake_if_touched(tum_sim *sim, const tum_pair *pair) {
    for (int side = 0; side < 2; side++) {
        const tum_body *other = &sim->bodies.items[pair->body[!side]];
        if (is_sleeper(&sim->bodies.items[pair->body[side]]) && (other->moved || tum_is_stirring(sim, other)))
            tum_wake(sim, pair->body[side]);
    }
}

static void link_woken(tum_sim *sim, uint32_t index, tum_chunk *late) {
    const tum_pair *pair = &sim->pairs.items[index];
    const tum_body *a = &sim->bodies.items[pair->body[0]], *b = &sim->bodies.items[pair->body[1]];
    if (pair->contacts && (is_member(a) || is_member(b))) link_pair(sim, pair, late);
}

static void wake_touched(tum_sim *sim) {
    tum_graph *graph = sim->graph;
    uint32_t already_listed = sim->listed_pairs.count;
    tum_chunk *late = &graph->chunks[tum_graph_take_chunks(graph, 1)];
    for (const tum_chunk *chunk = graph->chunks; chunk < late; chunk++)
        for (uint32_t i = 0; i < chunk->waking.count; i++)
            wake_if_touched(sim, &sim->pairs.items[chunk->waking.items[i]]);
    tum_graph_fit(sim);
    for (const tum_chunk *chunk = graph->chunks; chunk < late; chunk++)
        for (uint32_t i = 0; i < chunk->waking.count; i++) link_woken(sim, chunk->waking.items[i], late);
    for (uint32_t i = already_listed; i < sim->listed_pairs.count; i++) {
        link_woken(sim, sim->listed_pairs.items[i], late);
        if (sim->pairs.items[sim->listed_pairs.items[i]].watched)
            array_push(&late->watched, sim->listed_pairs.items[i]);
    }
}

void tum_update_contacts(tum_sim *sim) {
    tum_graph *graph = sim->graph;
    graph->chunk_count = 0;
    graph->pair_chunk_count = u32_min((sim->listed_pairs.count + LEAST_CHUNK - 1) / LEAST_CHUNK, TUM_PAIR_CHUNKS);
    tum_graph_take_chunks(graph, graph->pair_chunk_count);
    if (graph->pair_chunk_count || sim->joint_count) tum_graph_fit(sim);
    tum_parallel_for(sim->pool, graph->pair_chunk_count, update_chunk, sim);
    close_ranks(sim);
    if (graph->pair_chunk_count) wake_touched(sim);
    tum_drop_hidden_blows(graph);
    tum_forget_moves(sim);
}
