// A character is pushed out of each thing that it overlaps in turn. When many are made at one spot that would be slow,
// and would string them out in a long line. So those in such a *dense crowd* ignore each other, and each goes straight
// to a place of its own on a spiral.
#include "core/controllers/character_overlaps.h"

#include "core/controllers/character_crushing.h"

enum {
    MOST_NEARBY = 4096,
    DENSE_CROWD = 32, // more characters than this don't fit round one
    ALL_BUT_CHARACTERS = TUM_SOLID_KINDS & ~TUM_CHARACTER_KIND,
};

static bool is_in_dense_crowd(const tum_mover *m) { return m->characters_near > DENSE_CROWD && m->stacked > 0; }

static void trim_nearby(const tum_mover *m) {
    tum_ranking *nearby = &m->scene->nearby;
    if (is_in_dense_crowd(m)) {
        uint32_t kept = 0;
        for (uint32_t i = 0; i < nearby->count; i++)
            if (!tum_is_character(tum_nearby_body(m, i))) nearby->items[kept++] = nearby->items[i];
        nearby->count = kept;
    }
    nearby->count = u32_min(nearby->count, MOST_NEARBY);
}

// ---- Places on the spiral. A character's is the number of others that are still stacked on it when its turn comes.

// Another is in the same crowd if it meets the same bodies, or if it meets both this one and its own like.
static bool shares_crowd(const tum_mover *m, uint32_t index) {
    tum_filter own = tum_filter_of(m->props);
    tum_filter other = m->scene->pairs->broad->proxies.items[index].filter;
    return tum_same_filter(own, other) || (tum_filters_match(own, other) && tum_filters_match(other, other));
}

static bool assign_place(void *context, uint32_t index) {
    const tum_mover *m = context;
    const tum_ranking *stack = &m->scene->nearby;
    const tum_body *other = tum_body_at(m->bodies, index);
    tum_id own_id = tum_body_at(m->bodies, m->index)->id;
    uint32_t *place = &m->scene->spiral_places.items[index];
    m->scene->bodies_tried++;
    if (*place || other->id <= own_id || !shares_crowd(m, index) || !tum_is_stacked(m, other)) return true;
    *place = m->stacked - (tum_count_ranked_up_to(stack, other->id) - tum_count_ranked_up_to(stack, own_id));
    return true;
}

// Were each character in a tall stack to count the others, that would cost the square of their number. So the first
// works out what the later ones would find: its own count, less those that leave in between. They are all awake, and
// so take their places within this step. This uses up `nearby`.
static void assign_places(tum_mover *m) {
    tum_ranking *nearby = &m->scene->nearby;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < nearby->count; i++) {
        const tum_body *other = tum_nearby_body(m, i);
        if (tum_is_character(other) && tum_is_stacked(m, other)) nearby->items[kept++] = nearby->items[i];
    }
    nearby->count = kept;

    tum_indices *places = &m->scene->spiral_places;
    while (places->count < m->bodies->all.count) array_push(places, 0);
    aabb around = tum_aabb_in_world(m->origin, aabb_around(v3_splat(0), v3_splat(m->props->shape->radius)));
    tum_filter characters = {.layer = UINT32_MAX, .mask = UINT32_MAX, .kinds = TUM_CHARACTER_KIND};
    tum_tree_query_filtered(&m->scene->pairs->broad->trees[TUM_AWAKE_TREE], around, &characters, assign_place, m);
}

// Gives 0 if it has none.
static uint32_t take_assigned_place(const tum_mover *m) {
    tum_indices *places = &m->scene->spiral_places;
    if (m->index >= places->count) return 0;
    uint32_t place = places->items[m->index];
    places->items[m->index] = 0;
    return place;
}

void tum_look_around(tum_mover *m, float reach) {
    uint32_t place = take_assigned_place(m);
    if (!place) {
        tum_find_nearby(m, reach, TUM_SOLID_KINDS);
        if (m->stacked > DENSE_CROWD) {
            assign_places(m);
            place = m->stacked;
        }
    }
    if (place) {
        tum_find_nearby(m, reach, ALL_BUT_CHARACTERS);
        m->characters_near = DENSE_CROWD + 1;
        m->stacked = place;
    }
    trim_nearby(m);
}

// A sunflower's spiral (Vogel, 1979), on which neighbours are at least 1.6 times the scale apart.
static v3 offset_on_spiral(const tum_mover *m) {
    const double golden_angle = 2.399963229728653;
    double sine;
    double cosine;
    tum_sincos(golden_angle * m->stacked, &sine, &cosine);
    float scale = 1.3f * (m->props->shape->radius + m->skin);
    return v3_scale((v3){(float)cosine, 0, (float)sine}, scale * sqrtf((float)m->stacked + 2));
}

// ---- Pushing out

static void look_further(tum_mover *m, float reach) {
    tum_mover wider = *m;
    tum_find_nearby(&wider, reach, is_in_dense_crowd(m) ? ALL_BUT_CHARACTERS : TUM_SOLID_KINDS);
    trim_nearby(&wider);
    m->reach = reach;
}

tum_mover_hit tum_sweep_scenery(tum_mover *m, v3 from, v3 direction, float distance, bool still_only) {
    float farthest = v3_length(from) + distance;
    if (farthest > m->reach + TUM_AABB_TOLERANCE) look_further(m, m->reach + farthest);
    tum_mover swept = *m;
    swept.scenery_only = true;
    swept.still_only = still_only;
    swept.ignored = TUM_NONE;
    swept.is_carried = false;
    return tum_sweep_mover(&swept, from, direction, distance);
}

// Making room for another character must not take it through a wall. The rest of its tick keeps the wider list of
// nearby bodies that this finds.
static v3 stop_short_of_walls(tum_mover *m, v3 at) {
    look_further(m, m->reach + v3_length(at));
    v3 from = {0, at.y, 0};
    v3 direction = v3_normalize_or(horizontal(at), UP);
    tum_mover_hit wall = tum_sweep_scenery(m, from, direction, v3_length(horizontal(at)), false);
    return v3_add_scaled(from, direction, f_max(wall.distance, 0));
}

typedef struct {
    v3 at;
    bool moved;          // in the present round
    bool by_a_character; // one has pushed it sideways
    float by_scenery;    // m: how far static bodies have pushed it
    bool is_trapped;     // that was so far, or into so much else, that it may have gone through something
} escape;

// A dynamic body pushes it out only from below: from the side, that is the solver's business. Another character
// pushes it level, so that neither climbs the other. Pushers come afterwards.
static void push_out_of(const tum_mover *m, uint32_t index, escape *e) {
    const tum_body *other = tum_body_at(m->bodies, index);
    if (other->props->def.motion == TUM_KINEMATIC || tum_is_crushed_by(m, other)) return;
    tum_collider self = tum_mover_at(m, e->at);
    tum_collider target = tum_obstacle(m, index);
    tum_contacts found;
    tum_collide(&self, &target, m->skin, &(tum_pair_hint){0}, &found);
    v3 before = e->at;
    for (const tum_manifold *manifold = found.manifolds; manifold < found.manifolds + found.count; manifold++) {
        float gap = INFINITY;
        for (uint32_t i = 0; i < manifold->count; i++)
            gap = f_min(gap, manifold->points[i].separation + v3_dot(v3_sub(e->at, before), manifold->normal));
        bool is_beside = manifold->normal.y < m->least_up;
        if (gap >= m->skin / 4 || (is_beside && other->props->def.motion == TUM_DYNAMIC)) continue;
        if (tum_is_pushed_by(m, other, manifold->normal)) continue;
        bool is_beside_character = is_beside && tum_is_character(other);
        v3 direction =
            is_beside_character ? v3_normalize_or(horizontal(manifold->normal), (v3){1, 0, 0}) : manifold->normal;
        e->at = v3_add_scaled(e->at, direction, m->skin - gap);
        e->moved = true;
        if (other->props->def.motion == TUM_STATIC && gap < 0) {
            e->is_trapped |= e->by_scenery > 0 || -gap > m->self.shape->radius;
            e->by_scenery -= gap;
        }
        e->by_a_character |= is_beside_character;
    }
}

v3 tum_escape_overlaps(tum_mover *m) {
    escape e = {.moved = true};
    for (int round = 0; e.moved && round < TUM_MOST_SLIDES; round++) {
        e.moved = false;
        for (uint32_t i = 0; i < m->scene->nearby.count; i++) push_out_of(m, m->scene->nearby.items[i].item, &e);
    }
    if (e.is_trapped) {
        m->is_trapped = true;
        e.at = tum_leave_pushers(m, v3_splat(0));
        m->is_trapped = false;
        e.by_a_character = false;
    }
    if (is_in_dense_crowd(m)) {
        e.at = v3_add(e.at, offset_on_spiral(m));
        e.by_a_character = true;
    }
    return tum_leave_pushers(m, e.by_a_character ? stop_short_of_walls(m, e.at) : e.at);
}
