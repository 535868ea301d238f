#include "core/contacts/manifolds.h"

#include "core/bodies/motion.h"
#include "core/contacts/manifold_bundle.h"
#include "core/contacts/neighbours.h"

// ---- Warm-start matching

// What the solver had found, moved onto a new manifold.
typedef struct {
    v3 friction_force, slip, rolling_torque;
    float twist_torque, twist_slip, force[TUM_MANIFOLD_POINTS];
} warm_start;

static uint32_t nearest_point(const tum_manifold *manifold, v3 arm, float *distance2) {
    uint32_t nearest = 0;
    *distance2 = INFINITY;
    for (uint32_t i = 0; i < manifold->count; i++) {
        float here = v3_length2(v3_sub(manifold->points[i].arm, arm));
        if (!(here < *distance2)) continue;
        *distance2 = here;
        nearest = i;
    }
    return nearest;
}

// The new manifold that is most like a point of an old contact, by place and by normal, or TUM_NONE.
static uint32_t match_manifold(const tum_contact *old, v3 arm, const tum_contacts *found) {
    uint32_t match = TUM_NONE;
    float best = INFINITY;
    for (uint32_t i = 0; i < found->count; i++) {
        float cosine = v3_dot(old->normal, found->manifolds[i].normal);
        if (cosine < TUM_SAME_NORMAL) continue;
        float distance2 = 0;
        if (found->count > 1) nearest_point(&found->manifolds[i], arm, &distance2);
        // 8 (1 - cosine) is about (2 angle)^2, so the angle counts as the distance that it moves across the body.
        float difference = distance2 + 8 * (1 - cosine) * old->radius * old->radius;
        if (!(difference < best)) continue;
        best = difference;
        match = i;
    }
    return match;
}

static void carry_friction_over(const tum_contact *old, float share, warm_start *start) {
    start->friction_force = v3_add_scaled(start->friction_force, old->friction_force, share);
    start->slip = old->slip;
    start->twist_torque += old->twist_torque * share;
    if (old->is_compact) return;
    start->rolling_torque = v3_add_scaled(start->rolling_torque, old->rolling_torque, share);
    start->twist_slip = old->twist_slip;
}

// Points are matched by distance, not by feature. Every force goes to the nearest new point, so a load is never dropped
// because the points were picked differently.
static void carry_forces_over(const tum_contact *first, const tum_contact *old, const tum_contacts *found,
                              warm_start *starts) {
    float load = 0;
    for (uint32_t i = 0; i < (uint32_t)old->point_count; i++) load += f_max(old->force[i], 0);
    float shares[TUM_MAX_MANIFOLDS]; // of that load, and so of its friction
    for (uint32_t i = 0; i < found->count; i++) shares[i] = 0;
    for (uint32_t i = 0; i < (uint32_t)old->point_count; i++) {
        if (!(old->force[i] > 0)) continue;
        uint32_t match = match_manifold(old, old->points[i].arm, found);
        if (match == TUM_NONE) return;
        const tum_manifold *manifold = &found->manifolds[match];
        float distance2;
        uint32_t point = manifold->count > 1 ? nearest_point(manifold, old->points[i].arm, &distance2) : 0;
        starts[match].force[point] += old->force[i];
        shares[match] += old->force[i];
    }
    if (found->count == 1 && !old->next && old == first && shares[0] > 0)
        tum_keep_center_of_pressure(old, &found->manifolds[0], starts[0].force);
    for (uint32_t i = 0; i < found->count; i++)
        if (shares[i] > 0) carry_friction_over(old, shares[i] / load, &starts[i]);
}

static void fill_contact(tum_contact *contact, const tum_manifold *manifold, const warm_start *start) {
    assert(manifold->count >= 1 && manifold->count <= (contact->is_compact ? 1 : TUM_MANIFOLD_POINTS));
    contact->normal = manifold->normal;
    contact->offset = manifold->offset;
    contact->point_count = (float)manifold->count;
    for (uint32_t i = 0; i < manifold->count; i++) {
        contact->points[i].arm = manifold->points[i].arm;
        contact->points[i].separation = manifold->points[i].separation;
    }
    contact->friction_force = start->friction_force;
    contact->slip = start->slip;
    contact->twist_torque = start->twist_torque;
    if (!contact->is_compact) {
        contact->rolling_torque = start->rolling_torque;
        contact->twist_slip = start->twist_slip;
    }
    memcpy(contact->force, start->force, sizeof contact->force);
    contact->cache_error = 0;
    contact->impulse = 0;
}

// ---- Finding manifolds

static bool is_sound(const tum_manifold *manifold) {
    float magnitude = v3_norm1(manifold->offset);
    for (uint32_t i = 0; i < manifold->count; i++)
        magnitude += v3_norm1(manifold->points[i].arm) + fabsf(manifold->points[i].separation);
    return magnitude < TUM_MAX_LOAD && fabsf(v3_length2(manifold->normal) - 1) < 0.01f;
}

// Shapes whose sizes, or size and travel, differ by more than a float's precision can give geometry that means nothing.
static void drop_unsound_manifolds(tum_contacts *found) {
    for (uint32_t i = found->count; i-- > 0;) {
        if (is_sound(&found->manifolds[i])) continue;
        found->manifolds[i] = found->manifolds[--found->count];
        found->clearance = 0;
    }
}

// Bodies whose bounding spheres stay apart are not collided at all.
static inline void collide(const tum_body *a, const tum_body *b, const tum_neighbours *of_b, float margin,
                           tum_simd simd, tum_pair_hint *hint, tum_contacts *found) {
    found->count = 0;
    found->clearance =
        v3_length(dv3_relative(a->center, b->center)) * 0.999999f - (a->props->radius + b->props->radius);
    bool is_unbounded = b->props->shape->type == TUM_PLANE;
    if (!is_unbounded && !(found->clearance <= margin + v3_length(v3_sub(a->travel, b->travel)))) return;
    tum_collider collider_a = tum_moving_collider(a, a->center);
    tum_collider collider_b = tum_moving_collider(b, a->center);
    collider_b.neighbours = of_b;
    collider_a.simd = collider_b.simd = simd;
    tum_collide(&collider_a, &collider_b, margin, hint, found);
    if (found->count && tum_shape_is_composite(b->props->shape))
        tum_follow_deflected_path(&collider_a, &collider_b, margin, found);
    drop_unsound_manifolds(found);
}

// What this step takes from a gap that was measured in it. Its `motion_bound` may be less, by a refund for the last
// step, which such a gap was never charged for.
static inline float motion_in_this_step(const tum_body *body) {
    return f_max(body->motion_bound, tum_motion_bound(body->props, body->travel, body->turn));
}

// Contacts with no slack are found again in the next step. Those whose slack is negative are also taken for impacts, of
// which only the first counts: see impacts.h.
static float slack_for(const tum_contacts *found, bool depends_on_neighbours, float margin) {
    if (found->deflected) return 0;
    if (found->swept) return -1;
    return depends_on_neighbours ? 0 : TUM_CACHE_ERROR_ALLOWED * margin;
}

PREFETCHER prefetch_contact(const tum_contact *contact) {
    for (size_t line = 0; line < sizeof(tum_contact); line += TUM_CACHE_LINE)
        __builtin_prefetch((const char *)contact + line, 1);
}

static void update_one(const tum_pair_store *pairs, tum_pair *pair, uint32_t worker) {
    assert(pair->alive && !pair->sensor);
    const tum_body *a = tum_pair_body(pairs, pair, 0);
    const tum_body *b = tum_pair_body(pairs, pair, 1);
    if (pair->contact_count > 1) prefetch_contact(pair->contacts->next);
    float margin = 2 * a->props->margin;
    tum_contacts found;
    tum_pair_neighbours around = {0};
    if (tum_may_meet_seam(pairs, pair, margin)) around = tum_neighbours_of(pairs, pair);
    collide(a, b, around.pair ? &around.neighbours : NULL, margin, pairs->bodies->tick->simd, &pair->hint, &found);
    assert(found.count <= TUM_MAX_MANIFOLDS);
    if (!found.count) {
        float gap = found.clearance - margin - (motion_in_this_step(a) + motion_in_this_step(b));
        pair->slack = f_clamp(gap, -1, TUM_MAX_CENTER);
        tum_drop_contacts(pairs, pair, worker);
        return;
    }

    tum_mixture mixtures[TUM_MAX_MANIFOLDS];
    bool has_materials = pair->has_detail && (a->props->has_materials || b->props->has_materials);
    if (has_materials) tum_split_by_material(a, b, &found, mixtures);

    warm_start starts[TUM_MAX_MANIFOLDS];
    for (uint32_t i = 0; i < found.count; i++) starts[i] = (warm_start){0};
    for (const tum_contact *old = pair->contacts; old; old = old->next)
        carry_forces_over(pair->contacts, old, &found, starts);

    // The old contacts' memory is used again while it is of the right size.
    tum_contact **end = &pair->contacts;
    for (uint32_t i = 0; i < found.count; i++) {
        bool is_compact = tum_may_be_compact(found.manifolds[i].count, a->props, b->props);
        if (!*end || (*end)->is_compact != is_compact) {
            tum_contact *rest = *end;
            *end = tum_allocate_contact(pairs->contact_pool, is_compact, worker);
            (*end)->next = rest;
        }
        fill_contact(*end, &found.manifolds[i], &starts[i]);
        tum_mix_materials(*end, a->props, b->props);
        if (has_materials) {
            (*end)->friction = mixtures[i].friction;
            (*end)->restitution = mixtures[i].restitution;
        }
        end = &(*end)->next;
    }
    if (*end) tum_free_contacts(pairs->contact_pool, *end, worker);
    *end = NULL;
    pair->contact_count = (uint8_t)found.count;
    // The cache error knows nothing of neighbours, which may come to hide a contact or leave it exposed.
    bool depends_on_neighbours = found.at_seam || (found.near_seam && tum_has_moving_seam(pairs, pair));
    pair->slack = slack_for(&found, depends_on_neighbours, margin);
}

// ---- Many pairs

// Pairs that take the same path, with room to fill the last bundle.
typedef struct {
    uint32_t count;
    tum_pair *items[TUM_MOST_UPDATED_PAIRS + LANES];
} pair_queue;

// A bundle skips the stages that none of its lanes needs, so pairs are sorted by those that they are likely to.
typedef enum { APART, AT_A_POINT, ON_FACES, CROSSING, ONE_BY_ONE, QUEUES } queue_kind;

// By arithmetic, since branches here would go either way at random.
static inline queue_kind queue_for(const tum_pair *pair) {
    bool fits = pair->fits_in_lane & (pair->contact_count <= 1);
    return fits ? (queue_kind)(pair->contact_count * (AT_A_POINT + pair->has_faces)) : ONE_BY_ONE;
}

static void fill_last_bundle(pair_queue *queue) {
    for (uint32_t i = queue->count; i % LANES; i++) queue->items[i] = queue->items[i - 1];
}

// Leaves in the queue only the pairs whose bounding spheres meet.
static void cull_by_spheres(const tum_pair_store *pairs, pair_queue *queue) {
    fill_last_bundle(queue);
    uint32_t kept = 0;
    for (uint32_t first = 0; first < queue->count; first += LANES) {
        uint32_t near = TUM_PICK(pairs->bodies->tick->simd, tum_cull_pair_bundle)(pairs, queue->items + first);
        near &= (1u << u32_min(queue->count - first, LANES)) - 1;
        UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
            queue->items[kept] = queue->items[first + lane];
            kept += near >> lane & 1;
        }
    }
    queue->count = kept;
}

static void update_in_bundles(const tum_pair_store *pairs, pair_queue queues[QUEUES], queue_kind kind,
                              uint32_t worker) {
    pair_queue *queue = &queues[kind];
    fill_last_bundle(queue);
    for (uint32_t first = 0; first < queue->count; first += LANES) {
        tum_pair *const *bundle = queue->items + first;
        for (uint32_t i = first + LANES;
             (kind == AT_A_POINT || kind == ON_FACES) && i < u32_min(first + 2 * LANES, queue->count); i++)
            prefetch_contact(queue->items[i]->contacts);
        uint32_t lanes = (1u << u32_min(queue->count - first, LANES)) - 1;
        tum_lanes_left left = TUM_PICK(pairs->bodies->tick->simd, tum_update_manifold_bundle)(pairs, bundle, lanes,
                                                                                              kind == CROSSING, worker);
        FOR_EACH_LANE(lane, left.crossing) { queues[CROSSING].items[queues[CROSSING].count++] = bundle[lane]; }
        FOR_EACH_LANE(lane, left.unsupported) { queues[ONE_BY_ONE].items[queues[ONE_BY_ONE].count++] = bundle[lane]; }
    }
}

// NULL unless the pair was last on a mesh.
static const tum_shape *hinted_mesh(const tum_pair_store *pairs, const tum_pair *pair) {
    return tum_hint_is_on_surface(pair->hint) ? tum_pair_body(pairs, pair, 1)->props->shape : NULL;
}

static bool is_composite(const tum_pair_store *pairs, const tum_pair *pair, int side) {
    return tum_shape_is_composite(tum_pair_body(pairs, pair, side)->props->shape);
}

// Returns how many had a composite shape.
static uint32_t update_one_by_one(const tum_pair_store *pairs, const pair_queue *queue, uint32_t worker) {
    uint32_t composites = 0;
    for (uint32_t i = 0; i < queue->count; i++) {
        const tum_shape *mesh = i + 2 < queue->count ? hinted_mesh(pairs, queue->items[i + 2]) : NULL;
        if (mesh) tum_prefetch_tree(mesh, queue->items[i + 2]->hint);
        mesh = i + 1 < queue->count ? hinted_mesh(pairs, queue->items[i + 1]) : NULL;
        if (mesh) tum_prefetch_vertices(mesh, queue->items[i + 1]->hint);
        if (i + 1 < queue->count && queue->items[i + 1]->contacts) prefetch_contact(queue->items[i + 1]->contacts);
        update_one(pairs, queue->items[i], worker);
        composites += is_composite(pairs, queue->items[i], 0) || is_composite(pairs, queue->items[i], 1);
    }
    return composites;
}

uint32_t tum_update_manifolds(const tum_pair_store *pairs, tum_pair *const *stale, uint32_t count, uint32_t worker) {
    assert(count <= TUM_MOST_UPDATED_PAIRS);
    pair_queue queues[QUEUES];
    uint32_t counts[QUEUES] = {0};
    for (uint32_t i = 0; i < count; i++) {
        tum_pair *pair = stale[i];
        __builtin_prefetch(&tum_pair_body(pairs, pair, 0)->center);
        __builtin_prefetch(&tum_pair_body(pairs, pair, 1)->center);
        queue_kind kind = queue_for(pair);

        // It is written to each queue and counted in one, which needs no branch.
        UNROLLED for (queue_kind k = 0; k < QUEUES; k++) {
            if (k == CROSSING) continue;
            queues[k].items[counts[k]] = pair;
            counts[k] += kind == k;
        }
    }
    UNROLLED for (queue_kind k = 0; k < QUEUES; k++) queues[k].count = counts[k];

    cull_by_spheres(pairs, &queues[APART]);
    for (queue_kind kind = 0; kind < ONE_BY_ONE; kind++) update_in_bundles(pairs, queues, kind, worker);
    return update_one_by_one(pairs, &queues[ONE_BY_ONE], worker);
}
