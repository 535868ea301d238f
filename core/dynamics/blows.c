#include "core/dynamics/blows.h"

static const float FAST_SHARE = 0.5f, LEEWAY_SHARE = 0.1f; // of its thickness
static const double STOPPING_MASS_RATIO = 10;

void tum_note_blow(const tum_sim *sim, const tum_pair *pair, const tum_contact *contact, tum_chunk *chunk) {
    const tum_body *a = &sim->bodies.items[pair->body[0]], *b = &sim->bodies.items[pair->body[1]];
    v3 travel = v3_sub(a->travel, b->travel);
    float closing = -v3_dot(travel, contact->normal), gap = INFINITY;
    for (uint32_t i = 0; i < (uint32_t)contact->count; i++) gap = f_min(gap, contact->points[i].separation);
    for (int side = 0; side < 2; side++) {
        const tum_traits *own = (side ? b : a)->traits, *other = (side ? a : b)->traits;
        if (!own->dynamic || v3_length((side ? b : a)->travel) < FAST_SHARE * own->thickness ||
            closing < FAST_SHARE * own->thickness)
            continue;
        bool heavy = !other->dynamic || other->mass > STOPPING_MASS_RATIO * own->mass;
        array_push(&chunk->blows, (tum_blow){chunk->links.count - 1, pair->body[side], f_max(gap, 0) / closing,
                                             LEEWAY_SHARE * own->thickness / closing,
                                             heavy && closing - gap > FAST_SHARE * own->thickness});
    }
}

// Times are not negative, so their bits are in the same order as they are.
static uint32_t bits_of(float time) {
    uint32_t bits;
    memcpy(&bits, &time, sizeof bits);
    return bits;
}

void tum_drop_hidden_blows(tum_graph *graph) {
    tum_table *first_stops = &graph->first_stops;
    tum_table_clear(first_stops);
    for (const tum_chunk *chunk = graph->chunks; chunk < graph->chunks + graph->chunk_count; chunk++) {
        for (uint32_t i = 0; i < chunk->blows.count; i++) {
            const tum_blow *blow = &chunk->blows.items[i];
            uint32_t first = tum_table_find(first_stops, blow->body);
            if (!blow->stops || first <= bits_of(blow->time)) continue;
            tum_table_remove(first_stops, blow->body, first);
            tum_table_add(first_stops, blow->body, bits_of(blow->time));
        }
    }
    for (tum_chunk *chunk = graph->chunks; first_stops->count && chunk < graph->chunks + graph->chunk_count; chunk++) {
        for (uint32_t i = 0; i < chunk->blows.count; i++) {
            const tum_blow *blow = &chunk->blows.items[i];
            if (tum_table_find(first_stops, blow->body) >= bits_of(f_max(blow->time - blow->leeway, 0))) continue;
            chunk->links.items[blow->link].slot[0] = chunk->links.items[blow->link].slot[1] = TUM_NONE;
        }
    }
}
