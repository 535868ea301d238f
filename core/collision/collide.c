// Contacts for the solver: find each pair of elements' gap, follow it through the tick if it closes, mend it if it
// is at a seam, and turn it into points.
#include "core/base/limits.h"
#include "core/collision/merge.h"
#include "core/collision/seams.h"
#include "core/collision/search.h"
#include "core/collision/skim.h"
#include "core/collision/sweep.h"

// The solver stops a body at any plane that it reaches, however late, so a miss must clear it by this share of the
// slop.
#define CLEAR 0.1f
// As a share of the margin: more than a pair can close before its contacts are found again.
#define HOVER 0.2f

// At most half a millimetre, until bodies are so large that floats can't tell that.
static float slop_for(float margin) { return f_clamp(0.025f * margin, 1e-7f, f_max(5e-4f, 0.0025f * margin)); }

typedef struct {
    tum_pair_search search;
    const tum_collider *a, *b;
    tum_tolerances tolerances;
    tum_merger *merger; // NULL for a pair of single elements
    tum_skimmer *skimmer;
    uint32_t skimmed; // the count of firsts when `skimmer` was filled
    vec parting;      // the normal of the last gap found, or zero
    float spare;      // how much farther than the margin to look, so as to report a clearance that lasts
    tum_gap deepest;  // of the overlaps between elements, before any seam is mended
    tum_pair_hint *hint;
    tum_contacts *out;
} collision;

// Two elements where their contact is to be described.
typedef struct {
    tum_side a, b;
    float time;
    tum_gap gap;
    bool touches; // at the start or later; if not, no point may close
    bool hovers;  // they stay well clear all through the tick
} meeting;

// Turns points into arms, takes their separations back to the tick's start, and drops those that stay away.
static void linearise(const meeting *m, tum_tolerances tolerances, tum_patch *patch) {
    const tum_element *a = m->a.now, *b = m->b.now;
    vec n = patch->normal, tilt_b = vec_cross(n, b->turn), tilt = vec_cross(n, a->turn) - tilt_b;
    float drift = vec_dot(n, a->travel - b->travel) - vec_dot(tilt_b, a->pivot - b->pivot);
    uint32_t kept = 0;
    for (uint32_t k = 0; k < patch->count; k++) {
        vec arm = patch->points[k].position - a->pivot;
        float now = patch->points[k].separation, rate = drift + vec_dot(tilt, arm);
        float start = now - m->time * rate, end = start + rate;
        if (!m->touches && f_min(start, end) < CLEAR * tolerances.slop) continue;
        // A point that is turning away was never under the plane.
        start = f_max(start, now);
        patch->points[kept] = (tum_patch_point){arm, start, f_min(now, end)};
        kept += f_min(now, end) <= tolerances.margin;
    }
    patch->count = kept;
}

static tum_seam mend_seams(meeting *m, tum_tolerances tolerances) {
    tum_seam of_b = tum_mend_seam(m->b, m->a, tolerances, m->hovers, &m->gap);
    if (of_b != TUM_SEAM_NONE || tum_is_one_element(m->a.collider)) return of_b;
    tum_flip_gap(&m->gap);
    tum_seam of_a = tum_mend_seam(m->a, m->b, tolerances, m->hovers, &m->gap);
    tum_flip_gap(&m->gap);
    return of_a;
}

static void describe(collision *c, meeting *m) {
    const tum_element *a = m->a.now, *b = m->b.now;
    tum_tolerances tolerances = c->tolerances;

    bool apart = m->gap.distance > 0;
    vec nearest = m->gap.normal;
    tum_seam seam = c->merger ? mend_seams(m, tolerances) : TUM_SEAM_NONE;
    if (seam == TUM_SEAM_HIDDEN) return;
    tum_patch patch;
    patch.normal = m->gap.normal, patch.count = 0;
    if (seam == TUM_SEAM_TURNED || (a->type != TUM_SPHERE && b->type != TUM_SPHERE)) {
        float reach = tolerances.margin + f_max(tum_approach_along(a, b, m->gap.normal), 0);
        tum_clip_faces(a, b, &m->gap, reach, tolerances.slop, &patch);
    }
    // Under a face's plane without having touched it, a shape has reached round its edge.
    for (uint32_t k = 0; seam == TUM_SEAM_TURNED && apart && k < patch.count; k++)
        if (patch.points[k].separation < -0.5f * tolerances.margin) return;
    // What has just reached a face, as a sharp edge does at the foot of a slope, is not yet over it but soon will be.
    bool round = a->radius + b->radius > 0 || a->type == TUM_CYLINDER,
         nearly_over = vec_dot(nearest, m->gap.normal) > 0.9995f;
    if (seam == TUM_SEAM_NONE || (round ? nearly_over : patch.count == 0 && (m->touches || nearly_over)))
        tum_add_nearest(&m->gap, tolerances.slop, &patch);
    linearise(m, tolerances, &patch);
    if (patch.count > TUM_MANIFOLD_POINTS)
        patch.count = tum_choose_points(patch.points, patch.count, patch.normal, tolerances);
    if (patch.count == 0) return;
    c->out->swept |= m->time > 0;
    if (c->merger)
        tum_merge_patch(c->merger, &patch, a->pivot - b->pivot);
    else
        tum_add_manifold(patch.normal, a->pivot - b->pivot, patch.points, patch.count, c->out);
}

// The gap's plane would be crossed. Either they hit, or the plane is no obstacle.
static void follow(collision *c, meeting *m, tum_pair_hint hint) {
    tum_tolerances tolerances = c->tolerances;
    tum_moment moment;
    moment.gap = m->gap;
    m->touches = tum_advance(m->a.start, m->b.start, 0.25f * tolerances.slop, 0.5f * tolerances.slop, 1, hint, &moment);

    float approach = f_max(tum_approach_along(m->a.start, m->b.start, moment.gap.normal), 0);
    if (moment.gap.distance - (1 - moment.time) * approach > tolerances.margin) return;
    bool as_at_start = m->gap.distance <= tolerances.margin && vec_dot(moment.gap.normal, m->gap.normal) > 0.9999f &&
                       m->a.start->swing + m->b.start->swing <= 2 * tolerances.margin;
    if (moment.time > 0 && !as_at_start) {
        m->a.now = &moment.a, m->b.now = &moment.b;
        m->time = moment.time;
        m->gap = moment.gap;
    }
    describe(c, m);
}

// A piece is small beside its distance from its body's pivot, so most of its swing is a drift in one direction.
// Adds that to `drift`, and returns a bound on the rest.
static float split_swing(const tum_element *e, float sign, vec *drift) {
    vec arm = e->center - e->pivot;
    float turn = vec_length(e->turn);
    *drift += (e->travel + vec_cross(e->turn, arm)) * sign;
    return turn * (e->outer + 0.5f * turn * vec_length(arm));
}

// Returns a bound on how far two pieces can approach, or -1 if a plane between them shows that they stay apart.
// Neighbouring pairs part in much the same direction, so the vertices nearest to that plane become the hint.
static float approach_of_pieces(const collision *c, const tum_element *a, const tum_element *b, tum_pair_hint *hint) {
    vec drift = {0, 0, 0}, apart = a->center - b->center;
    float rest = split_swing(a, 1, &drift);
    rest += split_swing(b, -1, &drift);
    vec normal = vec_dot(apart, c->parting) > 0 ? c->parting : vec_normalize_or(apart, (vec){0, 1, 0});
    float needed = c->tolerances.margin + c->spare + f_max(rest - vec_dot(drift, normal), 0);
    uint32_t vertex_a = 0, vertex_b = 0;
    if (vec_dot(tum_support(a, -normal, &vertex_a) - tum_support(b, normal, &vertex_b), normal) > needed) return -1;
    *hint = tum_hint_from_vertices(vertex_a, vertex_b);
    return vec_length(drift) + rest;
}

static void collide_elements(collision *c, const tum_element *a, const tum_element *b, tum_pair_hint *hint) {
    float margin = c->tolerances.margin, slop = c->tolerances.slop;
    tum_element cropped_a, cropped_b;
    b = tum_near_part(b, a, margin, &cropped_b);
    a = tum_near_part(a, b, margin, &cropped_a);
    meeting m;
    m.a = (tum_side){c->a, a, a}, m.b = (tum_side){c->b, b, b}, m.time = 0, m.hovers = false;
    float approach = tum_greatest_approach(a, b);
    if (c->merger && a->type == TUM_HULL && b->type == TUM_HULL)
        approach = f_min(approach, approach_of_pieces(c, a, b, hint));
    if (approach < 0) return;
    float cutoff = margin + c->spare + approach;
    tum_find_gap(a, b, cutoff, hint, &m.gap);
    float distance = m.gap.distance;
    c->parting = m.gap.normal;
    if (c->merger && distance < c->deepest.distance) c->deepest = m.gap;
    c->out->clearance = f_min(c->out->clearance, f_max(distance, 0));
    if (distance > cutoff) return;
    m.touches = distance <= slop;
    if (!m.touches) {
        float end = distance - tum_approach_along(a, b, m.gap.normal);
        if (end < CLEAR * slop || (distance > margin && end <= margin)) end = distance - tum_closing(a, b, &m.gap);
        if (f_min(distance, end) > margin) return;
        if (end < CLEAR * slop) {
            follow(c, &m, *hint);
            return;
        }
        m.hovers = f_min(distance, end) > HOVER * margin;
    }
    describe(c, &m);
}

static bool skim(collision *c, const tum_element *a, const tum_element *triangle) {
    if (c->skimmed != c->search.firsts) tum_start_skimming(a, triangle, c->tolerances.margin, c->skimmer);
    c->skimmed = c->search.firsts;
    tum_patch patch;
    if (!tum_skim(c->skimmer, a, triangle, c->tolerances, &patch)) return false;
    c->out->clearance = 0;
    if (patch.count > TUM_MANIFOLD_POINTS)
        patch.count = tum_choose_points(patch.points, patch.count, patch.normal, c->tolerances);
    for (uint32_t k = 0; k < patch.count; k++)
        c->out->swept |= patch.points[k].separation > c->tolerances.margin && patch.points[k].lowest < 0;
    if (patch.count) tum_merge_patch(c->merger, &patch, a->pivot - triangle->pivot);
    return true;
}

static void visit_pair(tum_pair_search *search, const tum_element *a, const tum_element *b) {
    collision *c = (collision *)search;
    if (b->type == TUM_TRIANGLE && b->facet->shape == c->b->shape && b->facet->shape->surface)
        *c->hint = (tum_pair_hint){{b->facet->index, b->facet->node | TUM_HINT_ON_SURFACE}};
    if (b->type != TUM_TRIANGLE || !skim(c, a, b)) collide_elements(c, a, b, &(tum_pair_hint){0});
}

// Two shapes overlap at least as deeply as any two of their elements. Where seams meet, or an edge crosses one,
// each contact may have been left to a neighbour; then the deepest stands as it was found.
static void keep_deepest(const collision *c) {
    const tum_gap *gap = &c->deepest;
    if (gap->distance > -2 * c->tolerances.slop) return;
    for (uint32_t g = 0; g < c->merger->count; g++)
        if (c->merger->groups[g].rank < 0.5f * gap->distance) return;
    vec pivot = vec_from(c->a->center);
    tum_patch patch;
    patch.normal = gap->normal, patch.count = 1;
    patch.points[0] =
        (tum_patch_point){gap->point + gap->normal * (0.5f * gap->distance) - pivot, gap->distance, gap->distance};
    tum_merge_patch(c->merger, &patch, pivot - vec_from(c->b->center));
}

// Slow solids that had no contacts are likely to stay so for many ticks.
static float spare_for(const collision *c) {
    const tum_collider *a = c->a, *b = c->b;
    if (c->hint->words[0] || !a->solid || !(b->solid || tum_is_one_element(b))) return 0;
    float swing = v3_length(a->turn) * a->shape->outer_radius + v3_length(b->turn) * b->shape->outer_radius;
    return v3_length(a->travel) + v3_length(b->travel) + swing < 0.5f * c->tolerances.margin ? c->tolerances.margin : 0;
}

static void collide_many(collision *c) {
    const tum_collider *a = c->a, *b = c->b;
    tum_merger merger;
    merger.tolerances = c->tolerances;
    merger.approach = v3_length(v3_sub(a->travel, b->travel));
    merger.b_fixed = v3_is_zero(b->turn) && (b->shape->type == TUM_PLANE || (!b->solid && !tum_is_one_element(b)));
    merger.count = 0;
    c->merger = &merger;
    c->search = (tum_pair_search){visit_pair, 1, 0};
    tum_skimmer skimmer;
    c->skimmer = &skimmer;
    c->spare = spare_for(c), c->deepest.distance = 0;
    c->out->clearance = c->tolerances.margin + c->spare;
    *c->hint = (tum_pair_hint){0};
    tum_search_pairs(a, b, c->tolerances.margin + c->spare, &c->search);
    keep_deepest(c);
    if (!c->hint->words[1]) c->hint->words[0] = merger.count;
    // Something convex may really be wedged, so it gets more leeway.
    float leeway = c->tolerances.margin * (tum_is_one_element(a) || tum_is_one_element(b) ? 1 : 0.5f);
    if (a->solid && b->solid) tum_untangle(&merger, vec_from(v3_sub(a->center, b->center)), leeway);
    tum_finish_merge(&merger, c->out);
}

static bool is_centred_sphere(const tum_collider *c) {
    return c->shape->type == TUM_SPHERE && v3_length2(v3_sub(c->center, c->pose.position)) < 1e-10f;
}

// The same rules in closed form, for the commonest pair of all.
static void collide_spheres(const tum_collider *a, const tum_collider *b, float margin, tum_contacts *out) {
    vec apart = vec_from(a->center) - vec_from(b->center), travel = vec_from(a->travel) - vec_from(b->travel);
    float radii = a->shape->radius + b->shape->radius, length = vec_length(apart), distance = length - radii;
    vec normal = length > 1e-6f * radii ? apart * (1 / length) : (vec){0, 1, 0};
    float rate = vec_dot(normal, travel), start = distance, slop = slop_for(margin);
    out->clearance = f_max(distance, 0);
    if (f_min(distance, distance + rate) > margin) return;
    float travel2 = vec_length2(travel);
    // The plane at the start is wrong by the square of the sideways travel over twice the radii.
    if (distance > slop && distance + rate < CLEAR * slop &&
        (distance > margin || travel2 - rate * rate > 0.5f * slop * radii)) {
        float nearest = -rate * length / travel2;
        float miss2 = vec_length2(apart + travel * nearest);
        float time = f_clamp(nearest - sqrtf(f_max(radii * radii - miss2, 0) / travel2), 0, 1);
        apart = apart + travel * time;
        normal = vec_normalize_or(apart, normal);
        distance = vec_dot(apart, normal) - radii;
        if (distance > margin) return;
        start = distance - time * vec_dot(normal, travel);
        out->swept = true;
    }
    tum_patch_point point = {normal * (-a->shape->radius - 0.5f * distance), start, start};
    tum_add_manifold(normal, apart, &point, 1, out);
}

// Whether their bounding spheres stay more than `margin` apart.
static bool stay_apart(const tum_collider *a, const tum_collider *b, float margin, float *clearance) {
    if (!a->solid || !b->solid) return false;
    v3 middle_a = pose_apply(a->pose, v3_from(a->shape->mass.center));
    v3 middle_b = pose_apply(b->pose, v3_from(b->shape->mass.center));
    *clearance = v3_length(v3_sub(middle_a, middle_b)) - a->shape->outer_radius - b->shape->outer_radius;
    float wobble = 2 * (v3_length(v3_sub(middle_a, a->center)) + v3_length(v3_sub(middle_b, b->center)));
    return *clearance > margin + v3_length(v3_sub(a->travel, b->travel)) + wobble;
}

static void flip_manifolds(tum_contacts *out) {
    for (tum_manifold *m = out->manifolds; m < out->manifolds + out->count; m++) {
        for (uint32_t k = 0; k < m->count; k++) m->points[k].arm = v3_add(m->points[k].arm, m->offset);
        m->normal = v3_neg(m->normal);
        m->offset = v3_neg(m->offset);
    }
}

void tum_collide(const tum_collider *a, const tum_collider *b, float margin, tum_pair_hint *hint, tum_contacts *out) {
    out->count = 0, out->swept = false;
    if (is_centred_sphere(a) && is_centred_sphere(b)) {
        collide_spheres(a, b, margin, out);
        return;
    }
    collision c; // set field by field, as clearing the whole is slow
    c.a = a, c.b = b, c.tolerances = (tum_tolerances){margin, slop_for(margin)}, c.hint = hint, c.out = out;
    c.merger = NULL, c.skimmed = 0, c.parting = f4_splat(0), c.spare = 0;
    bool swap = tum_should_swap(a, b);
    if (swap) c.a = b, c.b = a;
    if (tum_is_one_element(a) && tum_is_one_element(b)) {
        tum_element of_a, of_b;
        tum_make_element(c.a, c.a->shape, &c.a->pose, &of_a);
        tum_make_element(c.b, c.b->shape, &c.b->pose, &of_b);
        out->clearance = TUM_MAX_SIZE;
        collide_elements(&c, &of_a, &of_b, hint);
    } else if (!stay_apart(a, b, margin, &out->clearance)) {
        collide_many(&c);
    }
    if (swap) flip_manifolds(out);
}
