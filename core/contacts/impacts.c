#include "core/contacts/impacts.h"

// Both are shares of the body's thickness.
static const float FAST_SHARE = 0.5f;   // a body that goes farther in a tick is fast
static const float LEEWAY_SHARE = 0.1f; // impacts this near along its path count as one
static const double STOPPING_MASS_RATIO = 10;

void tum_note_impacts(const tum_pair_store *pairs, const tum_pair *pair, const tum_contact *contact,
                      uint32_t constraint, tum_narrow_chunk *chunk) {
    const tum_body *bodies[2] = {tum_pair_body(pairs, pair, 0), tum_pair_body(pairs, pair, 1)};
    float closing = -v3_dot(v3_sub(bodies[0]->travel, bodies[1]->travel), contact->normal); // m in the tick
    float gap = tum_least_separation(contact);
    for (int side = 0; side < 2; side++) {
        const tum_body_properties *own = bodies[side]->props;
        const tum_body_properties *other = bodies[1 - side]->props;
        float far = FAST_SHARE * own->thickness;
        if (!own->dynamic || v3_length(bodies[side]->travel) < far || closing < far) continue;
        bool is_other_heavy = !other->dynamic || other->mass > STOPPING_MASS_RATIO * own->mass;
        array_push(&chunk->impacts, (tum_impact){.constraint = constraint,
                                                 .body = pair->body[side],
                                                 .time = f_max(gap, 0) / closing,
                                                 .leeway = LEEWAY_SHARE * own->thickness / closing,
                                                 .stops = is_other_heavy && closing - gap > far});
    }
}

// Times are not negative, so their bits are in the same order as they are, and all come before TUM_NONE.
static uint32_t bits_of(float time) {
    uint32_t bits;
    memcpy(&bits, &time, sizeof bits);
    return bits;
}

static void find_first_stops(tum_narrow_phase *narrow) {
    tum_table *first_stops = &narrow->first_stops;
    tum_table_clear(first_stops);
    for (uint32_t number = 0; number < narrow->chunk_count; number++) {
        const tum_narrow_chunk *chunk = &narrow->chunks[number];
        for (uint32_t i = 0; i < chunk->impacts.count; i++) {
            const tum_impact *impact = &chunk->impacts.items[i];
            uint32_t first = tum_table_find(first_stops, impact->body);
            if (!impact->stops || first <= bits_of(impact->time)) continue;
            tum_table_remove(first_stops, impact->body, first);
            tum_table_add(first_stops, impact->body, bits_of(impact->time));
        }
    }
}

void tum_drop_occluded_impacts(tum_narrow_phase *narrow) {
    find_first_stops(narrow);
    for (uint32_t number = 0; narrow->first_stops.count && number < narrow->chunk_count; number++) {
        const tum_narrow_chunk *chunk = &narrow->chunks[number];
        for (uint32_t i = 0; i < chunk->impacts.count; i++) {
            const tum_impact *impact = &chunk->impacts.items[i];
            uint32_t first_stop = tum_table_find(&narrow->first_stops, impact->body);
            if (first_stop >= bits_of(f_max(impact->time - impact->leeway, 0))) continue;
            tum_graph_chunk *added = &narrow->graph->chunks[number];
            assert(impact->constraint < added->constraints.count);
            added->constraints.items[impact->constraint].body[0] = TUM_NONE;
            added->constraints.items[impact->constraint].body[1] = TUM_NONE;
        }
    }
}
