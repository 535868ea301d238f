#include "core/dynamics/walking.h"

#include "core/dynamics/bodies.h"
#include "core/dynamics/boxes.h"
#include "core/dynamics/pairs.h"
#include "core/dynamics/sleep.h"

static const v3 UP = {0, 1, 0}, DOWN = {0, -1, 0};
static const float PUSH_M_PER_S2 = 10;                     // the force that it pushes with, for each kg of its own
static const float LITTER_SHARE = 0.125f;                  // of its own mass
enum { MOST_SLIDES = 4, MOST_NEARBY = 4096, THRONG = 32 }; // more characters than that don't fit round one
enum { ALL_BUT_CHARACTERS = TUM_SOLID_KINDS & ~TUM_CHARACTER_KIND };

// Positions here are of the character's centre, relative to where that was as the tick began.
typedef struct {
    tum_sim *sim;
    uint32_t index;
    const tum_traits *traits;
    dv3 origin;
    tum_collider self;
    tum_ranking *nearby;
    uint32_t ignored;     // a body, or TUM_NONE
    bool scenery_only;    // it passes through all that is dynamic
    bool is_carried;      // this move is its ground's, which other kinematic bodies may share
    float skin, least_up; // `least_up` is the cosine of the steepest slope
    uint32_t crowd;       // other characters that are about, by their boxes
    uint32_t stacked;     // those of them whose centres are within it
    uint32_t refused;     // bodies that a search of one tree offered in vain
    uint32_t sought;      // the kinds that the search is for
} walk;

typedef struct {
    uint32_t body;  // TUM_NONE for a miss
    float distance; // that leaves the skin clear; negative if it is not clear now
    v3 point, normal;
} touch;

static v3 level(v3 a) { return (v3){a.x, 0, a.z}; }

// As when many are made at one spot. Sorting those out pair by pair would be slow, and string them out in a long line.
static bool is_in_throng(const walk *w) { return w->crowd > THRONG && w->stacked > 0; }

static bool is_stacked(const walk *w, const tum_body *other) {
    float radius = w->traits->shape->radius;
    return v3_length2(dv3_relative(tum_kinetics_of(w->sim, other).center, w->origin)) < radius * radius;
}

static bool note_nearby(void *context, uint32_t index) {
    walk *w = context;
    const tum_body *other = &w->sim->bodies.items[index];
    w->sim->bodies_tried++;
    if (index == w->index || !(w->sim->proxies.items[index].filter.kinds & w->sought) ||
        !tum_may_pair(w->sim, w->index, index)) {
        w->refused++;
        return true;
    }
    array_push(w->nearby, (tum_ranked){other->id, index});
    if (!other->traits->character) return true;
    w->crowd++;
    w->stacked += is_stacked(w, other);
    return true;
}

static void overlook_characters(const walk *w) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < w->nearby->count; i++)
        if (!w->sim->bodies.items[w->nearby->items[i].item].traits->character)
            w->nearby->items[kept++] = w->nearby->items[i];
    w->nearby->count = kept;
}

static void trim_nearby(const walk *w) {
    if (is_in_throng(w)) overlook_characters(w);
    w->nearby->count = u32_min(w->nearby->count, MOST_NEARBY);
}

// Lists the bodies of `kinds` that it may meet, in order of id.
static void gather(walk *w, float reach, uint32_t kinds) {
    v3 half = v3_add(w->traits->extent, (v3){reach, reach + w->traits->def.step_height, reach});
    aabb around = tum_box_in_world(w->origin, aabb_grow(aabb_around(v3_splat(0), half), TUM_BOX_SLACK + 4 * w->skin));
    w->nearby->count = w->crowd = w->stacked = 0;
    w->sought = kinds;
    tum_filter filter = tum_partner_filter(w->traits, kinds);
    for (int tree = 0; tree < TUM_TREES; tree++) {
        w->refused = 0;
        tum_tree_search_for(&w->sim->trees[tree], around, &filter, note_nearby, w);
        tum_tree_note_refusals(&w->sim->trees[tree], w->refused);
    }
    tum_sort_ranking(w->nearby);
}

// Another is in the same throng if it meets the same bodies, or if it meets both this one and its own like.
static bool shares_throng(const walk *w, uint32_t index) {
    tum_filter own = tum_filter_of(w->traits), other = w->sim->proxies.items[index].filter;
    return tum_same_filter(own, other) || (tum_filters_match(own, other) && tum_filters_match(other, other));
}

static bool assign_place(void *context, uint32_t index) {
    const walk *w = context;
    const tum_body *other = &w->sim->bodies.items[index];
    tum_id own_id = w->sim->bodies.items[w->index].id;
    uint32_t *place = &w->sim->spiral_places.items[index];
    w->sim->bodies_tried++;
    if (*place || other->id <= own_id || !shares_throng(w, index) || !is_stacked(w, other)) return true;
    *place = w->stacked - (tum_count_ranked_up_to(w->nearby, other->id) - tum_count_ranked_up_to(w->nearby, own_id));
    return true;
}

// Were each character in a tall stack to count the others, that would cost the square of their number. So the first
// works out what the later ones would find: its own count, less those that leave in between. They are all awake, and
// so take their places within this step. This uses up `nearby`.
static void assign_places(walk *w) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < w->nearby->count; i++) {
        const tum_body *other = &w->sim->bodies.items[w->nearby->items[i].item];
        if (other->traits->character && is_stacked(w, other)) w->nearby->items[kept++] = w->nearby->items[i];
    }
    w->nearby->count = kept;
    tum_indices *places = &w->sim->spiral_places;
    while (places->count < w->sim->bodies.count) array_push(places, 0);
    aabb around = tum_box_in_world(w->origin, aabb_around(v3_splat(0), v3_splat(w->traits->shape->radius)));
    tum_filter characters = {.layer = UINT32_MAX, .mask = UINT32_MAX, .kinds = TUM_CHARACTER_KIND};
    tum_tree_search_for(&w->sim->trees[TUM_MOVING_TREE], around, &characters, assign_place, w);
}

// Gives 0 if it has none.
static uint32_t take_assigned_place(const walk *w) {
    tum_indices *places = &w->sim->spiral_places;
    if (w->index >= places->count) return 0;
    uint32_t place = places->items[w->index];
    places->items[w->index] = 0;
    return place;
}

static void look_around(walk *w, float reach) {
    uint32_t place = take_assigned_place(w);
    if (!place) {
        gather(w, reach, TUM_SOLID_KINDS);
        if (w->stacked > THRONG) {
            assign_places(w);
            place = w->stacked;
        }
    }
    if (place) {
        gather(w, reach, ALL_BUT_CHARACTERS);
        w->crowd = THRONG + 1;
        w->stacked = place;
    }
    trim_nearby(w);
}

// A character that has planned already is taken where it will be, so that two never claim one spot.
static tum_collider obstacle(const walk *w, uint32_t index) {
    const tum_body *other = &w->sim->bodies.items[index];
    tum_kinetics now = tum_kinetics_of(w->sim, other);
    if (other->traits->character && other->id < w->sim->bodies.items[w->index].id)
        now.center = dv3_offset(now.center, v3_scale(now.velocity, w->sim->tick_s));
    return tum_collider_at(other->traits, now.center, now.rotation, w->origin);
}

static tum_collider self_at(const walk *w, v3 at) {
    tum_collider moved = w->self;
    moved.center = at;
    moved.pose.position = v3_add(moved.pose.position, at);
    return moved;
}

static float foot_of(const walk *w, v3 at) { return at.y + w->self.pose.position.y + w->self.shape->bounds.low.y; }

// Of the part of a body that is at `point`.
static v3 velocity_at(const walk *w, uint32_t index, v3 point) {
    const tum_body *other = &w->sim->bodies.items[index];
    tum_kinetics now = tum_kinetics_of(w->sim, other);
    v3 arm = v3_sub(point, dv3_relative(now.center, w->origin));
    return v3_add(now.velocity, v3_cross(tum_spin_of(other->traits, &now), arm));
}

// How far the face that it `hit` moves off during the tick: a body that it pushes, or the wall of a cabin that it
// rides.
static float way_made(const walk *w, uint32_t index, const tum_cast_hit *hit, v3 direction) {
    const tum_body *other = &w->sim->bodies.items[index];
    v3 velocity = v3_splat(0);
    if (other->traits->def.motion == TUM_DYNAMIC && fabsf(hit->normal.y) < 0.25f && direction.y == 0)
        velocity = level(tum_kinetics_of(w->sim, other).velocity);
    if (other->traits->def.motion == TUM_KINEMATIC && w->is_carried)
        velocity = level(velocity_at(w, index, hit->point));
    return f_max(-v3_dot(velocity, hit->normal) * w->sim->tick_s, 0);
}

static touch cast(const walk *w, v3 from, v3 direction, float distance) {
    touch first = {.body = TUM_NONE, .distance = distance};
    tum_collider moving = self_at(w, from);
    for (uint32_t i = 0; i < w->nearby->count; i++) {
        uint32_t index = w->nearby->items[i].item;
        const tum_body *other = &w->sim->bodies.items[index];
        if (w->scenery_only && other->traits->dynamic) continue;
        tum_collider target = obstacle(w, index);
        tum_cast_hit hit;
        if (index == w->ignored || !tum_cast_shape(&target, &moving, direction, distance + 2 * w->skin, &hit)) continue;
        if (hit.distance <= 0 && other->traits->dynamic) {
            // A body that leans on us is the solver's business. A character that a crowd has pressed close is not.
            hit.normal = v3_normalize_or(level(v3_sub(from, target.center)), v3_splat(0));
            if (!other->traits->character || v3_dot(direction, hit.normal) > -1e-3f) continue;
        }
        float way = way_made(w, index, &hit, direction), approach = -v3_dot(direction, hit.normal);
        if (way > 0 && way >= 0.999f * approach * distance) continue;
        float clear = hit.distance + (way - w->skin) / f_max(approach, 0.25f);
        if (clear < first.distance) first = (touch){index, clear, hit.point, hit.normal};
    }
    return first;
}

// Whether it can stand on this. On an edge the normal leans, so it is the face beyond the edge that counts.
static bool is_footing(const walk *w, const touch *t, float foot) {
    if (t->body == TUM_NONE || t->normal.y < 0.02f) return false;
    if (t->normal.y >= w->least_up) return true;
    if (t->point.y - foot > w->traits->def.step_height + w->skin) return false;
    v3 above = v3_add_scaled(v3_add_scaled(t->point, v3_normalize_or(level(t->normal), UP), -w->skin), UP, 4 * w->skin);
    tum_collider target = obstacle(w, t->body);
    tum_cast_hit face;
    return tum_cast_ray(&target, above, DOWN, 8 * w->skin, &face) && face.distance > 0 && face.normal.y >= w->least_up;
}

// Making room for another character must not take it through a wall.
static v3 short_of_walls(walk w, v3 at, float reach) {
    // The rest of the walk uses this wider list too.
    gather(&w, reach + v3_length(at), is_in_throng(&w) ? ALL_BUT_CHARACTERS : TUM_SOLID_KINDS);
    trim_nearby(&w);
    w.scenery_only = true;
    v3 from = {0, at.y, 0}, direction = v3_normalize_or(level(at), UP);
    return v3_add_scaled(from, direction, f_max(cast(&w, from, direction, v3_length(level(at))).distance, 0));
}

// Each that leaves a stack sees one fewer in it, and so gets a place of its own on a sunflower's spiral (Vogel, 1979),
// where neighbours are at least 1.6 scales apart.
static v3 place_in_spiral(const walk *w) {
    const double golden_angle = 2.399963229728653;
    double sine, cosine;
    tum_sincos(golden_angle * w->stacked, &sine, &cosine);
    float scale = 1.3f * (w->traits->shape->radius + w->skin);
    return v3_scale((v3){(float)cosine, 0, (float)sine}, scale * sqrtf((float)w->stacked + 2));
}

static v3 escape_overlaps(const walk *w, float reach) {
    v3 at = v3_splat(0);
    bool jostled = false;
    for (int round = 0, moved = 1; moved && round < MOST_SLIDES; round++) {
        moved = 0;
        for (uint32_t i = 0; i < w->nearby->count; i++) {
            const tum_traits *other = w->sim->bodies.items[w->nearby->items[i].item].traits;
            tum_collider self = self_at(w, at), target = obstacle(w, w->nearby->items[i].item);
            tum_contacts found;
            tum_collide(&self, &target, w->skin, &(tum_pair_hint){0}, &found);
            v3 before = at;
            for (const tum_manifold *m = found.manifolds; m < found.manifolds + found.count; m++) {
                float gap = INFINITY;
                for (uint32_t k = 0; k < m->count; k++)
                    gap = f_min(gap, m->points[k].separation + v3_dot(v3_sub(at, before), m->normal));
                if (gap >= w->skin / 4 || (other->dynamic && !other->character && m->normal.y < w->least_up)) continue;
                bool side_by_side = other->character && m->normal.y < w->least_up;
                at = v3_add_scaled(at, side_by_side ? v3_normalize_or(level(m->normal), (v3){1, 0, 0}) : m->normal,
                                   w->skin - gap);
                moved = 1, jostled |= side_by_side;
            }
        }
    }
    if (is_in_throng(w)) at = v3_add(at, place_in_spiral(w)), jostled = true;
    return jostled ? short_of_walls(*w, at, reach) : at;
}

typedef struct {
    v3 at;
    touch wall; // the first that it met, if any
} progress;

// Goes up gentle slopes at the same level speed. Anything steeper is a wall, to slide along but never up.
static progress slide_level(const walk *w, v3 from, v3 wanted) {
    progress out = {from, {.body = TUM_NONE}};
    v3 left = wanted;
    for (int slide = 0; slide < MOST_SLIDES && v3_dot(left, wanted) > 1e-4f * v3_length2(wanted); slide++) {
        float length = v3_length(left);
        v3 direction = v3_scale(left, 1 / length);
        touch t = cast(w, out.at, direction, length);
        out.at = v3_add_scaled(out.at, direction, f_max(t.distance, 0));
        if (t.body == TUM_NONE) break;
        left = level(v3_scale(direction, length - f_max(t.distance, 0)));
        if (t.normal.y >= w->least_up) {
            left.y = f_max(-v3_dot(left, t.normal) / t.normal.y, 0);
            continue;
        }
        if (out.wall.body == TUM_NONE) out.wall = t;
        v3 away = v3_normalize_or(level(t.normal), v3_neg(direction));
        left = v3_add_scaled(left, away, f_max(-v3_dot(left, away), 0));
    }
    return out;
}

static bool is_loose(const walk *w, uint32_t index) {
    const tum_traits *other = w->sim->bodies.items[index].traits;
    return other->character || (other->dynamic && other->mass < w->traits->mass);
}

// Heights that a step may end between.
typedef struct {
    float low, high;
} span;

// Up by `lift`, along and down again. It counts if that gets further and ends on footing within `ends`.
static bool step_up(const walk *w, v3 from, v3 wanted, float lift, span ends, progress *best) {
    float height = w->traits->def.step_height, rise = f_max(cast(w, from, UP, lift).distance, 0);
    progress over = slide_level(w, v3_add_scaled(from, UP, rise), wanted);
    if (v3_dot(v3_sub(over.at, best->at), wanted) < 0.01f * v3_length2(wanted)) return false;
    touch landing = cast(w, over.at, DOWN, over.at.y - from.y + height);
    if (!is_footing(w, &landing, ends.high - height - w->skin) || is_loose(w, landing.body)) return false;
    if (landing.point.y > ends.high || landing.point.y < ends.low) return false;
    *best = over;
    best->at.y -= f_max(landing.distance, 0);
    return true;
}

// The height of what lies just past a wall, or `highest` if there is no lower top.
static float top_of(const walk *w, const touch *wall, v3 into, float highest) {
    v3 above = v3_add_scaled((v3){wall->point.x, highest, wall->point.z}, into, w->skin);
    tum_collider target = obstacle(w, wall->body);
    tum_cast_hit top;
    return tum_cast_ray(&target, above, DOWN, f_max(highest - wall->point.y, 0) + w->skin, &top) ? top.point.y
                                                                                                 : highest;
}

// A slow walk may not reach the edge within a tick, across the skin of a sheer face or the lean of a steep one. It then
// reaches further, so that what it can climb depends on neither its speed nor the tick rate.
static void climb(const walk *w, v3 from, const touch *ground, v3 wanted, progress *best) {
    touch wall = best->wall;
    // On the edge of a stair its round foot hangs below the tread, which is what the next step is measured from.
    float foot = foot_of(w, from), highest = f_max(foot, ground->point.y) + w->traits->def.step_height + w->skin;
    v3 into = v3_normalize_or(level(v3_neg(wall.normal)), v3_splat(0));
    float across = f_max(3 * w->skin - v3_dot(v3_sub(v3_add(from, wanted), best->at), into), 0);
    v3 stride = v3_add_scaled(wanted, into, wall.normal.y < 0.25f ? across : 0);
    span any = {-INFINITY, highest};
    bool stepped = step_up(w, from, stride, highest - foot, any, best);
    if (stepped && best->wall.body == TUM_NONE) return;
    // Under a lintel there may be room for this step but not for the highest.
    float top = top_of(w, &wall, into, highest) + w->skin;
    if ((top < highest && step_up(w, from, stride, top - foot, any, best)) || stepped) return;
    float lean = (highest - w->skin - wall.point.y) * wall.normal.y / f_max(v3_length(level(wall.normal)), 0.2f);
    if (lean <= w->skin) return;
    // So long a reach is for getting on top, not for leaping past, and is halved for as long as that will do.
    progress blocked = *best;
    for (int halvings = 0; halvings < 4; halvings++, lean /= 2) {
        progress tried = blocked;
        span above = {wall.point.y - w->skin, highest};
        if (!step_up(w, from, v3_add_scaled(wanted, into, across + lean), highest - foot, above, &tried)) return;
        *best = tried;
    }
}

// What is left of a move that meets `normal`. If that leads back into the face before, it follows their crease.
static v3 deflected(v3 left, v3 normal, v3 before) {
    v3 along = v3_add_scaled(left, normal, f_max(-v3_dot(left, normal), 0)), crease = v3_cross(normal, before);
    if (v3_dot(along, before) >= 0 || v3_length2(crease) < 1e-4f) return along;
    return v3_scale(crease, v3_dot(left, crease) / v3_length2(crease));
}

// Rises or falls, sliding off whatever is too steep to stand on. Gives what it lands on.
static touch move_vertically(const walk *w, v3 *at, float rise, float *speed) {
    v3 left = {0, rise, 0}, from = *at, before = v3_splat(0);
    for (int slide = 0; slide < MOST_SLIDES && v3_length2(left) > 1e-12f && left.y * rise > 0; slide++) {
        float length = v3_length(left);
        v3 direction = v3_scale(left, 1 / length);
        touch t = cast(w, *at, direction, length);
        *at = v3_add_scaled(*at, direction, f_max(t.distance, 0));
        if (t.body == TUM_NONE) break;
        if (rise < 0 && is_footing(w, &t, foot_of(w, *at))) return t;
        left = deflected(v3_scale(direction, length - f_max(t.distance, 0)), t.normal, before);
        before = t.normal;
    }
    if (fabsf(at->y - from.y) < 0.3f * fabsf(rise)) *speed = 0; // under a ceiling, or wedged
    return (touch){.body = TUM_NONE};
}

// It pushes level with the body's centre, so a door turns but a crate doesn't tip.
static void shove(const walk *w, const touch *wall, v3 velocity) {
    tum_body *other = &w->sim->bodies.items[wall->body];
    if (!tum_responds(other) || other->traits->character) return;
    v3 into = v3_normalize_or(level(v3_neg(wall->normal)), v3_splat(0));
    tum_kinetics now = tum_kinetics_of(w->sim, other);
    v3 center = dv3_relative(now.center, w->origin), arm = level(v3_sub(wall->point, center));
    float lag = v3_dot(v3_sub(velocity, velocity_at(w, wall->body, v3_add(center, arm))), into);
    if (lag <= 0) return;
    v3 lever = v3_cross(arm, into);
    float ease = (float)(1 / other->traits->mass) +
                 v3_dot(lever, m3_apply(tum_world_inverse_inertia(other->traits, now.rotation), lever));
    tum_wake(w->sim, wall->body);
    // A force, not an impulse: that would kick even what friction holds, and let it creep.
    float force = f_min(lag / ease / w->sim->tick_s, PUSH_M_PER_S2 * (float)w->traits->mass);
    tum_apply_force(w->sim, other, v3_scale(into, force), v3_scale(lever, force));
}

static bool is_roller(const tum_traits *other, const tum_traits *self) {
    return (other->shape->type == TUM_CYLINDER || other->shape->type == TUM_CAPSULE) &&
           other->shape->radius < self->shape->radius;
}

// Gives how far the ground carries the point `at` in this tick, and puts the character's weight on it.
static v3 ride(const walk *w, const touch *ground, v3 at, float gravity) {
    tum_body *other = &w->sim->bodies.items[ground->body];
    if (tum_responds(other) && !other->traits->character) tum_wake(w->sim, ground->body);
    if (!tum_is_awake(other)) return v3_splat(0);
    tum_kinetics now = tum_kinetics_of(w->sim, other);
    v3 center = dv3_relative(now.center, w->origin), arm = v3_sub((v3){at.x, foot_of(w, at), at.z}, center);
    // What is light or small would skid, flip or spin underfoot, and fling it.
    bool is_litter = other->traits->def.motion == TUM_DYNAMIC &&
                     (other->traits->mass < LITTER_SHARE * w->traits->mass ||
                      other->traits->radius < w->traits->shape->radius || is_roller(other->traits, w->traits));
    if (!other->traits->character) {
        // No more than it could bear without being shot from underfoot.
        v3 weight = {0, gravity * (float)fmin(w->traits->mass, 20 * other->traits->mass), 0};
        tum_apply_force(w->sim, other, weight,
                        is_litter ? v3_splat(0) : v3_cross(v3_sub(ground->point, center), weight));
    }
    if (is_litter) return v3_splat(0);
    quat turn = tum_quat_from_turn(v3_scale(tum_spin_of(other->traits, &now), w->sim->tick_s));
    return v3_add_scaled(v3_sub(quat_rotate(turn, arm), arm), now.velocity, w->sim->tick_s);
}

// What holds it up where it meets a `steep` face: a floor just below, or the face itself if it is wedged against
// another. Without footing there it could never jump out.
static touch find_support(const walk *w, v3 *at, const touch *steep) {
    v3 met = v3_add_scaled(*at, DOWN, f_max(steep->distance, 0)), slid = met;
    float probe = 8 * w->skin;
    touch ground = move_vertically(w, &slid, -probe, &(float){0});
    if (ground.body == TUM_NONE && met.y - slid.y < 0.05f * probe) ground = *steep, slid = met;
    if (ground.body != TUM_NONE && at->y - slid.y > w->skin / 4) *at = slid;
    return ground;
}

static touch find_ground(const walk *w, v3 *at, float within) {
    touch ground = cast(w, *at, DOWN, within);
    if (ground.body == TUM_NONE) return ground;
    if (!is_footing(w, &ground, foot_of(w, *at) - f_max(ground.distance, 0))) return find_support(w, at, &ground);
    if (fabsf(ground.distance) > w->skin / 4) at->y -= ground.distance; // else it would never be quite still
    return ground;
}

// What it stands on as the tick begins. In the air its momentum is the world's; on the ground it is the ground's.
static touch take_footing(const walk *w, tum_walker *walker, v3 *at, float gravity) {
    touch none = {.body = TUM_NONE};
    v3 standing = *at, *momentum = &walker->momentum;
    if (gravity >= 0 || (walker->grounded && momentum->y >= -gravity * w->sim->tick_s)) return none;
    touch ground = find_ground(w, &standing, walker->grounded ? 4 * w->skin : w->skin);
    if (ground.body == TUM_NONE) return none;
    if (!walker->grounded) {
        v3 underfoot = velocity_at(w, ground.body, ground.point);
        if (momentum->y > f_max(underfoot.y, 0)) return none;
        if (!v3_is_zero(underfoot)) *momentum = v3_splat(0);
    }
    *at = standing;
    return ground;
}

// Bodies are swept against as they were when the tick began, so a jump in a train would lose its speed to the front
// wall. If `move` meets a kinematic wall or ceiling, this gives that body's travel, for the tick to be relative to.
static v3 follow_cabin(const walk *w, v3 at, v3 move, uint32_t *cabin) {
    bool any = false;
    for (uint32_t i = 0; i < w->nearby->count; i++)
        any |= w->sim->bodies.items[w->nearby->items[i].item].traits->def.motion == TUM_KINEMATIC;
    v3 travel = v3_splat(0), parts[2] = {{0, f_max(move.y, 0), 0}, level(move)};
    for (int part = 0; any && part < 2; part++) {
        float length = v3_length(parts[part]);
        if (length < 1e-6f) continue;
        touch t = cast(w, at, v3_scale(parts[part], 1 / length), length);
        if (t.body == TUM_NONE || t.normal.y >= w->least_up) continue;
        if (w->sim->bodies.items[t.body].traits->def.motion != TUM_KINEMATIC) continue;
        v3 its = v3_scale(velocity_at(w, t.body, t.point), w->sim->tick_s);
        travel = (v3){its.x, part == 0 ? its.y : travel.y, its.z};
        *cabin = t.body;
    }
    return travel;
}

// One tick in the air. What it lands on was swept against as it was, so that body's own rise or fall is left in `lift`.
// What it has `risen` already, up a slope, is part of a jump's rise and not extra.
static bool fall(const walk *w, v3 *at, float *speed, float gravity, float risen, float *lift) {
    float dt = w->sim->tick_s;
    float rise = f_clamp(*speed + gravity * dt / 2, -TUM_MAX_SPEED, TUM_MAX_SPEED) * dt;
    if (rise > 0) rise = f_max(rise - risen, 0);
    float unhindered = at->y + rise;
    *speed = f_clamp(*speed + gravity * dt, -TUM_MAX_SPEED, TUM_MAX_SPEED);
    touch ground = move_vertically(w, at, rise, speed);
    if (ground.body == TUM_NONE) return false;
    *lift = velocity_at(w, ground.body, ground.point).y * dt;
    bool outrun = *lift < 0 && at->y + *lift < unhindered;
    if (outrun) *lift = unhindered - at->y;
    return !outrun;
}

static walk begin_walk(tum_sim *sim, uint32_t index, float reach, tum_ranking *nearby) {
    const tum_body *body = &sim->bodies.items[index];
    tum_kinetics now = tum_kinetics_of(sim, body);
    double sine, cosine;
    tum_sincos(body->traits->def.max_slope, &sine, &cosine);
    walk w = {.sim = sim,
              .index = index,
              .traits = body->traits,
              .origin = now.center,
              .self = tum_collider_at(body->traits, now.center, now.rotation, now.center),
              .nearby = nearby,
              .ignored = TUM_NONE,
              .skin = tum_skin(body->traits),
              .least_up = f_max((float)cosine - 1e-4f, 0.05f)};
    look_around(&w, reach);
    return w;
}

static v3 slowed(v3 velocity, float by) {
    return v3_scale(velocity, f_max(1 - by / f_max(v3_length(velocity), 1e-9f), 0));
}

void tum_walk(tum_sim *sim, uint32_t index, tum_walker *walker, v3 velocity, float jump, tum_ranking *nearby) {
    tum_body *body = &sim->bodies.items[index];
    const tum_body_def *def = &body->traits->def;
    float dt = sim->tick_s, gravity = sim->settings.gravity.y * def->gravity_scale;
    v3 present = tum_kinetics_of(sim, body).velocity, *momentum = &walker->momentum;
    *momentum = slowed(v3_add(*momentum, v3_sub(present, walker->planned)), 1e-4f);
    float speed = v3_length(velocity) + v3_length(*momentum) + v3_length(level(present)) + jump + fabsf(gravity) * dt;
    walk w = begin_walk(sim, index, 2 * speed * dt, nearby);

    v3 start = escape_overlaps(&w, 2 * speed * dt), at = start, carried;
    touch ground = take_footing(&w, walker, &at, gravity);
    bool grounded = ground.body != TUM_NONE;
    uint32_t carrier = ground.body;
    if (grounded) {
        start = at;
        carried = ride(&w, &ground, at, gravity);
        *momentum = slowed(level(*momentum), -gravity * def->friction * dt);
        if (jump > 0) momentum->y = jump, grounded = false;
    } else {
        carried = follow_cabin(&w, at, v3_scale(v3_add(velocity, *momentum), dt), &carrier);
        *momentum = v3_add_scaled(*momentum, carried, -1 / dt);
    }

    v3 wanted = v3_scale(level(v3_add(velocity, *momentum)), dt);
    walker->intent = v3_add_scaled(v3_add(velocity, *momentum), carried, 1 / dt);
    progress walked = slide_level(&w, at, wanted);
    if (walked.wall.body != TUM_NONE && grounded && def->step_height > 0 && !is_loose(&w, walked.wall.body))
        climb(&w, at, &ground, wanted, &walked);
    // Reaching for an edge is no speed either.
    if (v3_length2(level(v3_sub(walked.at, at))) > 1.1f * v3_length2(wanted)) start = v3_sub(walked.at, wanted);
    float risen = walked.at.y - at.y;
    at = walked.at;
    if (walked.wall.body != TUM_NONE) {
        shove(&w, &walked.wall, v3_add_scaled(velocity, carried, walked.wall.body == ground.body ? 0 : 1 / dt));
        v3 away = v3_normalize_or(level(walked.wall.normal), v3_splat(0));
        *momentum = v3_add_scaled(*momentum, away, f_max(-v3_dot(*momentum, away), 0));
    }
    if (grounded && !v3_is_zero(wanted)) {
        float steepest = sqrtf(1 - w.least_up * w.least_up) / w.least_up;
        grounded =
            find_ground(&w, &at, def->step_height + v3_length(wanted) * f_min(steepest, 2) + w.skin).body != TUM_NONE;
    }
    bool landed = false;
    float lift = 0;
    if (!grounded) {
        walker->intent.y += gravity * dt / 2;
        landed = fall(&w, &at, &momentum->y, gravity, risen, &lift);
        *momentum = landed ? v3_splat(0) : v3_add_scaled(*momentum, carried, 1 / dt);
    }
    if (!v3_is_zero(carried)) {
        w.ignored = carrier, w.is_carried = true;
        at = slide_level(&w, at, level(carried)).at;
    }
    at.y += landed ? lift : lift + carried.y;
    walker->grounded = grounded || landed;
    // The rim of a large, fast platform can hand it more than any body may have.
    *momentum = v3_from(dv3_clamp_length(dv3_from(*momentum), TUM_MAX_SPEED));
    walker->intent = v3_from(dv3_clamp_length(dv3_from(walker->intent), 2 * TUM_MAX_SPEED));

    // Getting out of an overlap is no speed. In the air it is the speed at the tick's end that users expect to read.
    v3 planned = v3_scale(v3_sub(at, start), 1 / dt);
    if (!walker->grounded) planned.y = momentum->y, start.y = at.y - planned.y * dt;
    float rest_s = body->rest_s;
    tum_nudge_body(sim, index, start);
    tum_set_motion(sim, body, planned, v3_splat(0));
    walker->planned = tum_kinetics_of(sim, body).velocity;
    if (v3_is_zero(planned) && v3_is_zero(start)) body->rest_s = rest_s;
}
