// Speculative contacts for the solver. Each pair of subshapes that the mid phase finds goes through these stages:
//
//  1. Find their closest points at the start of the tick.
//  2. If their motion would cross the plane between them, advance to the time of impact.
//  3. Fix the normal if it comes from an internal edge, or from a seam with a neighbour.
//  4. Clip their faces for a patch of points.
//  5. Linearise the patch: extrapolate its separations back to the start of the tick.
//  6. Reduce it to four points, and merge it with the pair's other patches.
#include "core/base/limits.h"
#include "core/collision/advancement.h"
#include "core/collision/clipping.h"
#include "core/collision/flush_faces.h"
#include "core/collision/gjk_bundle.h"
#include "core/collision/internal_edges.h"
#include "core/collision/meshing.h"
#include "core/collision/mid_phase.h"
#include "core/collision/reduction.h"
#include "core/collision/spheres.h"
#include "core/collision/surface_clearance.h"
#include "core/collision/vertex_face.h"

// As a share of the margin. It is more than a pair can close before its cached contacts are found again.
static const float WELL_CLEAR = 0.2f;

// The cosine of about 30 degrees.
static const float LEANING_LITTLE = 0.85f;
// As a share of the thinner one's thickness: how far the predicted paths of two teeth may overlap.
static const float MESHING_DEPTH = 0.8f;

enum { MOST_MATCHINGS = 3 }; // calls of tum_match_turns for one pair

// How far flies_clear looks.
static const float TICKS_AHEAD = 24;

// One call of tum_collide.
typedef struct {
    tum_pair_visitor visitor;
    const tum_collider *a, *b;
    tum_tolerances tolerances;
    float extra_margin; // how much farther than the margin to look, so as to report a clearance that lasts
    tum_pair_hint *hint;
    tum_contacts *out;
    bool at_end;         // contacts are made at the end of the tick: see meshing.h
    bool has_neighbours; // one of the two has

    // These serve only where either collider is composite. Otherwise `reducer` is NULL.
    tum_reducer *reducer;
    tum_hull_pairs *waiting; // for a bundle to fill
    tum_vertex_paths *paths;
    uint32_t paths_serial;      // the visitor's `a_serial` when `paths` was filled
    vec last_normal;            // of the last closest points found, or zero
    tum_closest_points deepest; // of the overlaps between subshapes, before any internal edge is fixed
} collision;

// Two subshapes at the time for which their contact is made.
typedef struct {
    tum_contact_side a, b;
    float time;
    tum_closest_points closest;
    bool touches;      // at the start or later in the tick; if not, no point may reach its plane
    bool stays_clear;  // by WELL_CLEAR, all through the tick
    float least_start; // no point's separation at the start of the tick is less
} subshape_pair;

// ---- From closest points to a manifold

// Turns positions into arms and takes separations back to the start of the tick, dropping the points that stay away.
// To first order, the separation at an arm r from a's centre of mass changes in a tick by
//     rate = n . (travel_a - travel_b) + (n x turn_a) . r - (n x turn_b) . (r + center_a - center_b),
// so a separation s at time t was s - t rate at the start.
static void linearise(const subshape_pair *pair, tum_tolerances tolerances, tum_patch *patch) {
    const tum_subshape *a = pair->a.now;
    const tum_subshape *b = pair->b.now;
    vec n = patch->normal;
    vec gradient_b = vec_cross(n, b->turn);
    vec gradient = vec_cross(n, a->turn) - gradient_b;
    float rate_at_center = vec_dot(n, a->travel - b->travel) - vec_dot(gradient_b, a->mass_center - b->mass_center);

    uint32_t kept = 0;
    for (uint32_t k = 0; k < patch->count; k++) {
        vec arm = patch->points[k].position - a->mass_center;
        float now = patch->points[k].separation;
        float rate = rate_at_center + vec_dot(gradient, arm);
        float start = now - pair->time * rate;
        float end = start + rate;
        if (!pair->touches && f_min(start, end) < TUM_MISS_CLEARANCE * tolerances.slop) continue;

        // A point that is rotating away was never under the plane.
        start = f_max(f_max(start, now), pair->least_start);
        float least = f_min(now, end);
        patch->points[kept] = (tum_patch_point){.position = arm, .separation = start, .least_separation = least};
        kept += least <= tolerances.margin;
    }
    patch->count = kept;
}

static tum_edge_fix fix_internal_edges(subshape_pair *pair, tum_tolerances tolerances) {
    tum_edge_fix of_b = tum_fix_internal_edge(pair->b, pair->a, tolerances, pair->stays_clear, &pair->closest);
    if (of_b != TUM_CONTACT_KEPT || !tum_is_composite(pair->a.collider)) return of_b;

    tum_flip_closest_points(&pair->closest);
    tum_edge_fix of_a = tum_fix_internal_edge(pair->a, pair->b, tolerances, pair->stays_clear, &pair->closest);
    tum_flip_closest_points(&pair->closest);
    return of_a;
}

// Whether the contact is on a face of a box, and the other's centre is right in front of that face. No seam makes such
// a contact, and most contacts with walls and floors are like that.
static bool is_squarely_on_box(const tum_subshape *box, const tum_subshape *other, vec normal) {
    if (box->type != TUM_BOX) return false;
    vec axis = vec_abs(mat_apply(box->inverse_axes, normal));
    vec outside = vec_abs(tum_to_local(box, other->center)) - box->half;
    return (7 & i4_bits((axis > 1e-5f) ^ (outside > 0))) == 0 && __builtin_popcount(7 & i4_bits(outside > 0)) == 1;
}

static bool may_be_at_seam(collision *c, const subshape_pair *pair) {
    if (!c->has_neighbours) return false;
    const tum_subshape *scenery = c->b->neighbours ? pair->b.now : pair->a.now;
    const tum_subshape *body = c->b->neighbours ? pair->a.now : pair->b.now;
    if (pair->time == 0 && is_squarely_on_box(scenery, body, pair->closest.normal)) return false;
    c->out->near_seam = true;
    return true;
}

static tum_edge_fix fix_seam(subshape_pair *pair, tum_tolerances tolerances) {
    if (pair->b.collider->neighbours) return tum_fix_seam(pair->b, pair->a, tolerances, &pair->closest);

    tum_flip_closest_points(&pair->closest);
    tum_edge_fix fix = tum_fix_seam(pair->a, pair->b, tolerances, &pair->closest);
    tum_flip_closest_points(&pair->closest);
    return fix;
}

static bool is_hidden_at_seam(const collision *c, const subshape_pair *pair) {
    if (!c->has_neighbours) return false;
    const tum_closest_points *closest = &pair->closest;
    if (c->b->neighbours)
        return tum_is_hidden_at_seam(pair->b, pair->a, c->tolerances, closest->point, closest->normal);
    return tum_is_hidden_at_seam(pair->a, pair->b, c->tolerances, tum_point_on_a(closest), -closest->normal);
}

// Stage 3.
static tum_edge_fix fix_ghost(collision *c, subshape_pair *pair) {
    tum_edge_fix fix = c->reducer ? fix_internal_edges(pair, c->tolerances) : TUM_CONTACT_KEPT;
    if (fix == TUM_CONTACT_DISCARDED || !may_be_at_seam(c, pair)) return fix;

    tum_edge_fix at_seam = fix_seam(pair, c->tolerances);
    if (at_seam == TUM_CONTACT_KEPT) return fix;
    c->out->at_seam = true;
    return at_seam;
}

// For a contact that was reoriented from `old_normal` to a face's. What has just reached a face, as a sharp edge does
// at the foot of a slope, is not yet over it but soon will be. Clipping misses it, so it needs its closest point.
static bool needs_closest_point(const subshape_pair *pair, vec old_normal, const tum_patch *patch) {
    const tum_subshape *a = pair->a.now;
    const tum_subshape *b = pair->b.now;
    bool curved = a->radius + b->radius > 0 || a->type == TUM_CYLINDER;
    bool nearly_over_face = vec_dot(old_normal, pair->closest.normal) > TUM_NEARLY_FACING;
    if (curved) return nearly_over_face;
    return patch->count == 0 && (pair->touches || nearly_over_face);
}

// Stages 4 to 6. `found` is what the closest points were before stage 3.
static void add_patch(collision *c, const subshape_pair *pair, const tum_closest_points *found, bool reoriented) {
    const tum_subshape *a = pair->a.now;
    const tum_subshape *b = pair->b.now;
    tum_tolerances tolerances = c->tolerances;
    bool separated = found->distance > 0;
    vec old_normal = found->normal;

    tum_patch patch;
    patch.normal = pair->closest.normal;
    patch.count = 0;
    if (reoriented || (a->type != TUM_SPHERE && b->type != TUM_SPHERE)) {
        float max_separation = tolerances.margin + f_max(tum_approach_bound_along(a, b, pair->closest.normal), 0);
        tum_clip_faces(a, b, &pair->closest, max_separation, tolerances.slop, &patch);
    }

    // What is under a face's plane without having touched the face has reached round its edge.
    if (reoriented && separated) {
        for (uint32_t k = 0; k < patch.count; k++)
            if (patch.points[k].separation < -0.5f * tolerances.margin) return;
    }
    if (!reoriented || needs_closest_point(pair, old_normal, &patch))
        tum_include_closest_point(&pair->closest, tolerances.slop, &patch);

    linearise(pair, tolerances, &patch);
    if (patch.count > TUM_MANIFOLD_POINTS)
        patch.count = tum_reduce_points(patch.points, patch.count, patch.normal, tolerances);
    if (patch.count == 0) return;

    c->out->swept |= pair->time > 0;
    if (c->reducer)
        tum_reducer_add(c->reducer, &patch, a->mass_center - b->mass_center);
    else
        tum_add_manifold(patch.normal, a->mass_center - b->mass_center, patch.points, patch.count, c->out);
}

// Stages 3 to 6.
static void add_contact(collision *c, subshape_pair *pair) {
    tum_closest_points found = pair->closest;
    tum_edge_fix fix = fix_ghost(c, pair);
    c->out->has_hidden_piece |= fix != TUM_CONTACT_KEPT && !pair->stays_clear && pair->b.now->type != TUM_TRIANGLE;
    if (fix != TUM_CONTACT_DISCARDED) add_patch(c, pair, &found, fix == TUM_CONTACT_REORIENTED);
}

// What rests on one face can meet another that is flush with it only along their normal, which saves stages 2 and 3.
// Returns whether that is so.
static bool try_flush_face(collision *c, subshape_pair *pair) {
    bool is_of_a = c->a->neighbours;
    tum_contact_side side = is_of_a ? pair->a : pair->b;
    const tum_subshape *body = is_of_a ? pair->b.start : pair->a.start;
    tum_closest_points found = pair->closest;
    vec normal =
        tum_find_flush_face(side.collider, side.start, body, is_of_a ? -found.normal : found.normal, c->tolerances);
    if (vec_is_zero(normal)) {
        vec point = is_of_a ? tum_point_on_a(&found) : found.point;
        bool is_buried = side.start->type == TUM_TRIANGLE &&
                         tum_is_under_flush_face(side.collider, side.start, body, point, c->tolerances);
        c->out->at_seam |= is_buried;
        return is_buried;
    }

    if (is_of_a) tum_flip_closest_points(&pair->closest);
    tum_reorient(side.start, body, normal, &pair->closest);
    if (is_of_a) tum_flip_closest_points(&pair->closest);
    c->out->at_seam = true;
    add_patch(c, pair, &found, true);
    return true;
}

// Stage 2. The motion would cross the plane at the start of the tick. Either the two collide, or they pass each other
// and that plane would be a ghost collision. Advancing finds the right plane in both cases.
static void add_swept_contact(collision *c, subshape_pair *pair, tum_pair_hint hint) {
    const tum_subshape *a = pair->a.start;
    const tum_subshape *b = pair->b.start;
    tum_tolerances tolerances = c->tolerances;
    tum_advancement state;
    state.closest = pair->closest;
    pair->touches = tum_advance(a, b, 0.25f * tolerances.slop, 0.5f * tolerances.slop, 1, hint, &state);

    float approach = f_max(tum_approach_bound_along(a, b, state.closest.normal), 0);
    if (state.closest.distance - (1 - state.time) * approach > tolerances.margin) return;

    // If little has changed, use the contact at the start, which can be cached.
    bool start_will_do = pair->closest.distance <= tolerances.margin &&
                         vec_dot(state.closest.normal, pair->closest.normal) > TUM_SAME_PLANE &&
                         a->angular_bound + b->angular_bound <= 2 * tolerances.margin;
    if (state.time > 0 && !start_will_do) {
        pair->a.now = &state.a;
        pair->b.now = &state.b;
        pair->time = state.time;
        pair->closest = state.closest;
    }
    add_contact(c, pair);
}

// In place of stage 2, for colliders that mesh. Ends the traversal if the two would sink far into each other.
static void add_contact_at_end(collision *c, subshape_pair *pair) {
    const tum_subshape *a = pair->a.start;
    const tum_subshape *b = pair->b.start;
    float thinner = f_min(a->inner_radius, b->inner_radius); // 0 with a triangle
    float depth = MESHING_DEPTH * (thinner > 0 ? 2 * thinner : a->inner_radius + b->inner_radius);
    tum_advancement state;
    state.closest = pair->closest;
    if (tum_advance(a, b, -depth, 0.25f * depth, 1, (tum_pair_hint){0}, &state)) {
        c->visitor.max_fraction = TUM_STOP;
        return;
    }

    tum_move_subshape(a, 1, a->travel, &state.a);
    tum_move_subshape(b, 1, a->travel, &state.b);
    tum_find_closest_points(&state.a, &state.b, c->tolerances.margin, &(tum_pair_hint){0}, &state.closest);
    if (state.closest.distance > c->tolerances.margin) return;
    pair->least_start = f_min(pair->closest.distance, 0);
    pair->a.now = &state.a;
    pair->b.now = &state.b;
    pair->time = 1;
    pair->closest = state.closest;
    pair->touches = true;
    pair->stays_clear = false;
    add_contact(c, pair);
}

// ---- Two subshapes

// For restore_deepest_contact. Where the body is deepest in a neighbour, this collider has only the fringe of the
// overlap, whose shortest way out leans to one side. So beside neighbours, a face that leans little gives the normal.
static void note_deepest(collision *c, const subshape_pair *pair) {
    if (is_hidden_at_seam(c, pair)) return;
    c->deepest = pair->closest;
    if (!c->b->neighbours || pair->b.start->type != TUM_TRIANGLE) return;
    vec up = tum_normal_towards(pair->b.start, pair->a.start->center);
    if (vec_dot(up, c->deepest.normal) > LEANING_LITTLE) c->deepest.normal = up;
}

// Stage 1, unless the closest points are `known`, and the choice of whether stage 2 is needed.
static void collide_subshapes(collision *c, const tum_subshape *a, const tum_subshape *b, tum_pair_hint *hint,
                              const tum_closest_points *known) {
    float margin = c->tolerances.margin;
    float slop = c->tolerances.slop;
    tum_subshape cropped_a, cropped_b;
    b = tum_crop_if_large(b, a, margin, &cropped_b);
    a = tum_crop_if_large(a, b, margin, &cropped_a);

    subshape_pair pair;
    pair.a = (tum_contact_side){.collider = c->a, .start = a, .now = a};
    pair.b = (tum_contact_side){.collider = c->b, .start = b, .now = b};
    pair.time = 0;
    pair.stays_clear = false;
    pair.least_start = -INFINITY;

    float cutoff = margin + c->extra_margin + tum_approach_bound(a, b);
    if (known)
        pair.closest = *known;
    else
        tum_find_closest_points(a, b, cutoff, hint, &pair.closest);
    float distance = pair.closest.distance;
    c->last_normal = pair.closest.normal;
    c->out->clearance = f_min(c->out->clearance, f_max(distance, 0));
    if (distance > cutoff) return;

    pair.touches = distance <= slop;
    bool crosses_plane = false;
    if (!pair.touches) {
        // A lower bound on the separation at the end of the tick. The slower one is only for when it matters.
        float end = distance - tum_approach_bound_along(a, b, pair.closest.normal);
        if (end < TUM_MISS_CLEARANCE * slop || (distance > margin && end <= margin))
            end = distance - tum_tight_approach_bound(a, b, &pair.closest);
        if (f_min(distance, end) > margin) return;
        crosses_plane = end < TUM_MISS_CLEARANCE * slop;
        pair.stays_clear = f_min(distance, end) > WELL_CLEAR * margin;
    }

    if (may_be_at_seam(c, &pair) && try_flush_face(c, &pair)) return;
    if (c->reducer && distance < c->deepest.distance) note_deepest(c, &pair);
    if (c->at_end)
        add_contact_at_end(c, &pair);
    else if (crosses_plane)
        add_swept_contact(c, &pair, *hint);
    else
        add_contact(c, &pair);
}

// ---- Composite colliders

// Returns false if the triangle needs the general method.
static bool try_vertex_face(collision *c, const tum_subshape *a, const tum_subshape *triangle) {
    assert(c->visitor.a_serial > 0);
    if (c->paths_serial != c->visitor.a_serial) tum_trace_vertex_paths(a, triangle, c->tolerances.margin, c->paths);
    c->paths_serial = c->visitor.a_serial;
    tum_patch patch;
    if (!tum_try_vertex_face(c->paths, a, triangle, c->tolerances, &patch)) return false;

    c->out->clearance = 0;
    if (patch.count > TUM_MANIFOLD_POINTS)
        patch.count = tum_reduce_points(patch.points, patch.count, patch.normal, c->tolerances);
    for (uint32_t k = 0; k < patch.count; k++)
        c->out->swept |= patch.points[k].separation > c->tolerances.margin && patch.points[k].least_separation < 0;
    if (patch.count) tum_reducer_add(c->reducer, &patch, a->mass_center - triangle->mass_center);
    return true;
}

static void collide_waiting_hulls(collision *c) {
    tum_hull_pairs *pairs = c->waiting;
    if (!pairs->count) return;
    TUM_PICK(c->a->simd, tum_gjk_bundle)(pairs, &c->last_normal, c->tolerances.margin + c->extra_margin);
    FOR_EACH_LANE(lane, pairs->near) {
        collide_subshapes(c, &pairs->a[lane], &pairs->b[lane], &pairs->hints[lane], tum_settled_points(pairs, lane));
    }
}

static void visit_pair(tum_pair_visitor *visitor, const tum_subshape *a, const tum_subshape *b) {
    collision *c = (collision *)visitor;
    if (tum_may_bundle(a, b)) {
        if (tum_add_hull_pair(c->waiting, a, b)) collide_waiting_hulls(c);
        return;
    }
    if (b->type == TUM_TRIANGLE) {
        const tum_local_triangle *triangle = b->triangle;
        if (triangle->shape == c->b->shape && triangle->shape->surface)
            *c->hint = (tum_pair_hint){{triangle->index, triangle->node | TUM_HINT_ON_SURFACE}};
        if (!c->has_neighbours && !c->at_end && try_vertex_face(c, a, b)) return;
    }
    collide_subshapes(c, a, b, &(tum_pair_hint){0}, NULL);
}

static void visit_all_pairs(collision *c, float margin) {
    tum_visit_subshape_pairs(c->a, c->b, margin, &c->visitor);
    collide_waiting_hulls(c);
}

// Two shapes overlap at least as deeply as any two of their subshapes. Where internal edges meet, or an edge crosses
// one, each contact may have been discarded in favour of a neighbour. Then the deepest is restored as it was found.
static void restore_deepest_contact(const collision *c) {
    const tum_closest_points *deepest = &c->deepest;
    if (deepest->distance > -2 * c->tolerances.slop) return;
    if (c->out->at_seam && c->reducer->count) return; // the deepest part may be another body's to hold
    for (uint32_t i = 0; i < c->reducer->count; i++)
        if (c->reducer->clusters[i].rank < 0.5f * deepest->distance) return;

    vec center_a = vec_from(c->a->center);
    tum_patch patch;
    patch.normal = deepest->normal;
    patch.count = 1;
    patch.points[0] = tum_make_patch_point(tum_midpoint(deepest) - center_a, deepest->distance);
    tum_reducer_add(c->reducer, &patch, center_a - vec_from(c->b->center));
}

// Slow solids that had no contacts are likely to have none for many ticks. A larger clearance lets the caller skip them
// for longer.
static float extra_margin_for(const collision *c) {
    const tum_collider *a = c->a;
    const tum_collider *b = c->b;
    bool had_contacts = c->hint->words[0];
    if (had_contacts || !a->solid || (!b->solid && tum_is_composite(b))) return 0;

    float rotation = v3_length(a->turn) * a->shape->outer_radius + v3_length(b->turn) * b->shape->outer_radius;
    float motion = v3_length(a->travel) + v3_length(b->travel) + rotation;
    return motion < 0.5f * c->tolerances.margin ? c->tolerances.margin : 0;
}

static void start_again(collision *c) {
    c->visitor.max_fraction = 1;
    c->reducer->count = 0;
    c->deepest.distance = 0;
    c->out->swept = false;
}

static void add_swept_contacts(collision *c) {
    start_again(c);
    visit_all_pairs(c, c->tolerances.margin + c->extra_margin);
    restore_deepest_contact(c);
}

// Returns whether the two mesh: they end the tick in contact, and don't collide hard on the way.
static bool try_contacts_at_end(collision *c) {
    start_again(c);
    c->at_end = true;
    visit_all_pairs(c, c->tolerances.margin);
    c->at_end = false;
    return c->visitor.max_fraction >= 0 && c->reducer->count;
}

// See meshing.h.
static void add_meshing_contacts(collision *c) {
    bool meshes = try_contacts_at_end(c);
    if (meshes && tum_meshes_smoothly(c->reducer)) return;

    if (!meshes) add_swept_contacts(c);
    tum_collider a = *c->a;
    tum_collider b = *c->b;
    collision matched = *c;
    matched.a = &a;
    matched.b = &b;
    int round = 0;
    while (round < MOST_MATCHINGS && tum_match_turns(c->reducer, &a, &b)) {
        round++;
        if (!try_contacts_at_end(&matched)) break;
        if (tum_meshes_smoothly(c->reducer)) return;
    }
    // The contacts go back to what they were.
    if (round > 0 && meshes) try_contacts_at_end(c);
    if (round > 0 && !meshes) add_swept_contacts(c);
}

static void collide_composite(collision *c) {
    const tum_collider *a = c->a;
    const tum_collider *b = c->b;
    tum_reducer reducer;
    reducer.tolerances = c->tolerances;
    reducer.relative_travel = v3_length(v3_sub(a->travel, b->travel));
    reducer.b_is_fixed = v3_is_zero(b->turn) && (b->shape->type == TUM_PLANE || (!b->solid && tum_is_composite(b)));
    reducer.count = 0;

    tum_vertex_paths paths;
    tum_hull_pairs waiting;
    waiting.count = 0;
    c->waiting = &waiting;
    c->visitor = (tum_pair_visitor){.visit = visit_pair, .max_fraction = 1};
    c->reducer = &reducer;
    c->paths = &paths;
    c->paths_serial = 0;
    c->extra_margin = extra_margin_for(c);
    c->out->clearance = c->tolerances.margin + c->extra_margin;
    bool may_mesh = tum_may_mesh(a, b, *c->hint, c->tolerances.margin);
    *c->hint = (tum_pair_hint){0};

    if (may_mesh)
        add_meshing_contacts(c);
    else
        add_swept_contacts(c);
    if (!tum_hint_is_on_surface(*c->hint)) c->hint->words[0] = reducer.count;

    if (a->solid && b->solid) {
        // Something convex may really be wedged, so it must be deeper to count as interlocked. So must thick bodies,
        // which a hard landing sinks that far, and whose own contacts then part them better.
        float least = c->tolerances.margin * (tum_is_composite(a) && tum_is_composite(b) ? 0.5f : 1);
        float depth = f_clamp(0.4f * f_min(a->shape->thickness, b->shape->thickness), least, 2 * c->tolerances.margin);
        c->out->interlocked = tum_reducer_resolve_interlock(&reducer, vec_from(v3_sub(a->center, b->center)), depth);
    }
    tum_reducer_finish(&reducer, c->out);
}

// Whether the bounding spheres of two solids stay more than `margin` apart.
static bool spheres_stay_apart(const tum_collider *a, const tum_collider *b, float margin, float *clearance) {
    if (!a->solid || !b->solid) return false;
    v3 center_a = pose_apply(a->pose, v3_from(a->shape->mass.center));
    v3 center_b = pose_apply(b->pose, v3_from(b->shape->mass.center));
    *clearance = v3_length(v3_sub(center_a, center_b)) - a->shape->outer_radius - b->shape->outer_radius;

    // A body's centre of mass may be set apart from its shape's, which then orbits it.
    float orbits = 2 * (v3_length(v3_sub(center_a, a->center)) + v3_length(v3_sub(center_b, b->center)));
    return *clearance > margin + v3_length(v3_sub(a->travel, b->travel)) + orbits;
}

// Whether a body that was near no triangle of a mesh or a height field stays clear of it through the tick. It looks as
// far as the body may go in the next several.
static bool flies_clear(const collision *c, float *clearance) {
    const tum_collider *a = c->a;
    const tum_collider *b = c->b;
    bool has_triangles = b->shape->heightfield || (b->shape->surface && !b->solid);
    if (!has_triangles || !a->solid || c->hint->words[0] || c->hint->words[1] || !v3_is_zero(b->turn)) return false;

    float radius =
        a->shape->outer_radius + v3_length(v3_sub(pose_apply(a->pose, v3_from(a->shape->mass.center)), a->center));
    float travel = v3_length(v3_sub(a->travel, b->travel));
    float least = radius + c->tolerances.margin + travel;
    *clearance = tum_surface_clearance(b, a->center, least, 2 * least + TICKS_AHEAD * travel) - radius;
    return *clearance > c->tolerances.margin + travel;
}

// ---- Any two colliders

// Exchanges the roles of a and b.
static void flip_manifolds(tum_contacts *out) {
    for (tum_manifold *m = out->manifolds; m < out->manifolds + out->count; m++) {
        for (uint32_t k = 0; k < m->count; k++) m->points[k].arm = v3_add(m->points[k].arm, m->offset);
        m->normal = v3_neg(m->normal);
        m->offset = v3_neg(m->offset);
    }
}

void tum_collide(const tum_collider *a, const tum_collider *b, float margin, tum_pair_hint *hint, tum_contacts *out) {
    assert(margin >= 0);
    out->count = 0;
    out->swept = false;
    out->near_seam = false;
    out->at_seam = false;
    out->deflected = false;
    out->interlocked = false;
    out->has_hidden_piece = false;
    if (tum_is_centred_sphere(a) && tum_is_centred_sphere(b) && !a->neighbours && !b->neighbours) {
        tum_collide_spheres(a, b, margin, out);
        return;
    }

    bool swap = tum_should_swap(a, b);
    collision c; // set field by field, as clearing the whole is slow
    c.a = swap ? b : a;
    c.b = swap ? a : b;
    c.tolerances = (tum_tolerances){.margin = margin, .slop = tum_slop_for(margin)};
    c.extra_margin = 0;
    c.at_end = false;
    c.hint = hint;
    c.out = out;
    c.has_neighbours = a->neighbours || b->neighbours;
    c.reducer = NULL;
    c.last_normal = f4_splat(0);

    if (!tum_is_composite(a) && !tum_is_composite(b)) {
        tum_subshape of_a, of_b;
        tum_make_subshape(c.a, c.a->shape, &c.a->pose, &of_a);
        tum_make_subshape(c.b, c.b->shape, &c.b->pose, &of_b);
        out->clearance = TUM_MAX_SIZE;
        collide_subshapes(&c, &of_a, &of_b, hint, NULL);
        assert(out->count <= 1);
    } else if (!spheres_stay_apart(a, b, margin, &out->clearance) && !flies_clear(&c, &out->clearance)) {
        collide_composite(&c);
    }
    if (swap) flip_manifolds(out);
}
