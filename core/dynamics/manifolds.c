// From the shapes' manifolds to the solver's contacts.
#include "core/dynamics/bodies.h"
#include "core/dynamics/contacts.h"

static const float WEAR_ALLOWED = 0.1f; // as a share of the margin
static const float SAME_NORMAL = 0.8f;  // the least cosine at which forces carry over

// What the solver had found, moved onto a new manifold.
typedef struct {
    v3 grip, drift, rolling;
    float twist, force[TUM_MANIFOLD_POINTS];
} inheritance;

static uint32_t nearest_point(const tum_manifold *manifold, v3 arm, float *distance2) {
    uint32_t nearest = 0;
    *distance2 = INFINITY;
    for (uint32_t i = 0; i < manifold->count; i++) {
        float here = v3_length2(v3_sub(manifold->points[i].arm, arm));
        if (here < *distance2) *distance2 = here, nearest = i;
    }
    return nearest;
}

static uint32_t heir_of(const tum_contact *old, const tum_contacts *found) {
    uint32_t heir = TUM_NONE;
    float best = INFINITY;
    for (uint32_t i = 0; i < found->count; i++) {
        float cosine = v3_dot(old->normal, found->manifolds[i].normal), distance2 = 0;
        if (cosine < SAME_NORMAL) continue;
        if (found->count > 1) nearest_point(&found->manifolds[i], old->points[0].arm, &distance2);
        float unlike = distance2 + 8 * (1 - cosine) * old->radius * old->radius;
        if (unlike < best) best = unlike, heir = i;
    }
    return heir;
}

// Every force goes to the nearest new point, so a load is never dropped because the points were picked differently.
static void bequeath(const tum_contact *old, const tum_contacts *found, inheritance *heirs) {
    uint32_t index = heir_of(old, found);
    if (index == TUM_NONE) return;
    inheritance *heir = &heirs[index];
    const tum_manifold *manifold = &found->manifolds[index];
    for (uint32_t i = 0; i < (uint32_t)old->count; i++) {
        float distance2;
        if (old->force[i] > 0)
            heir->force[manifold->count > 1 ? nearest_point(manifold, old->points[i].arm, &distance2) : 0] +=
                old->force[i];
    }
    heir->grip = v3_add(heir->grip, old->grip);
    heir->drift = old->drift;
    heir->twist += old->twist;
    if (!old->brief) heir->rolling = v3_add(heir->rolling, old->rolling);
}

void tum_dress_contact(tum_contact *contact, const tum_traits *a, const tum_traits *b) {
    float thinnest = b->dynamic ? f_min(a->thickness, b->thickness) : a->thickness;
    contact->friction = a->friction == b->friction ? a->friction : sqrtf(a->friction * b->friction);
    contact->restitution = f_max(a->restitution, b->restitution);
    contact->size = f_max(thinnest, f_min(0.1f, 4 * thinnest)); // small things may sag a little more for their size
    contact->radius = a->radius;
    contact->rolling_arm = f_max(a->rolling_resistance, b->rolling_resistance) * a->thickness / 2;
}

void tum_reset_contact(tum_contact *contact) {
    contact->offset = contact->grip = contact->drift = v3_splat(0);
    contact->twist = 0;
    contact->wear = (float)TUM_MAX_SIZE;
    memset(contact->force, 0, sizeof contact->force);
    for (uint32_t i = 0; i < (uint32_t)contact->count; i++) contact->points[i].separation = 0;
    if (!contact->brief) contact->rolling = v3_splat(0);
}

static void adopt(tum_contact *contact, const tum_manifold *manifold, const inheritance *carried) {
    contact->normal = manifold->normal;
    contact->offset = manifold->offset;
    contact->count = (float)manifold->count;
    contact->grip = carried->grip, contact->drift = carried->drift;
    if (!contact->brief) contact->rolling = carried->rolling;
    contact->twist = carried->twist;
    contact->wear = contact->impulse = 0;
    memcpy(contact->force, carried->force, sizeof contact->force);
    for (uint32_t i = 0; i < manifold->count; i++) {
        contact->points[i].arm = manifold->points[i].arm;
        contact->points[i].separation = manifold->points[i].separation;
    }
}

// A gap that was measured in this step gets no refund for the last.
static float charge_for(const tum_body *body) {
    return f_max(body->reach, tum_reach_of(body->traits, body->travel, body->turn));
}

// NULL if the pair's body has gone.
static const tum_shape *hinted_mesh(const tum_sim *sim, const tum_pair *pair) {
    if (!tum_hint_is_on_surface(pair->hint) || !pair->alive) return NULL;
    return sim->bodies.items[pair->body[1]].traits->shape;
}

void tum_prefetch_meshes(const tum_sim *sim, uint32_t later, uint32_t soon) {
    const tum_pair *far = &sim->pairs.items[later], *near = &sim->pairs.items[soon];
    const tum_shape *shape = hinted_mesh(sim, far);
    if (shape) tum_prefetch_tree(shape, far->hint);
    shape = hinted_mesh(sim, near);
    if (shape) tum_prefetch_vertices(shape, near->hint);
}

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

void tum_renew_contacts(const tum_sim *sim, tum_pair *pair, uint32_t worker) {
    const tum_body *a = &sim->bodies.items[pair->body[0]], *b = &sim->bodies.items[pair->body[1]];
    float margin = 2 * a->traits->margin;
    for (size_t line = 0; pair->contact_count > 1 && line < sizeof(tum_contact); line += 64)
        __builtin_prefetch((const char *)pair->contacts->next + line, 1);
    tum_contacts found;
    found.count = 0;
    found.clearance =
        v3_length(dv3_relative(a->center, b->center)) * 0.999999f - (a->traits->radius + b->traits->radius);
    if (b->traits->shape->type == TUM_PLANE || found.clearance <= margin + v3_length(v3_sub(a->travel, b->travel))) {
        tum_collider collider_a = tum_moving_collider(a, a->center), collider_b = tum_moving_collider(b, a->center);
        tum_collide(&collider_a, &collider_b, margin, &pair->hint, &found);
        drop_unsound_manifolds(&found);
    }
    if (!found.count) {
        pair->slack = f_clamp(found.clearance - margin - (charge_for(a) + charge_for(b)), -1, TUM_MAX_CENTER);
        tum_drop_contacts(sim, pair, worker);
        return;
    }
    inheritance heirs[TUM_MAX_MANIFOLDS];
    for (uint32_t i = 0; i < found.count; i++) heirs[i] = (inheritance){0};
    for (const tum_contact *old = pair->contacts; old; old = old->next) bequeath(old, &found, heirs);
    tum_drop_contacts(sim, pair, worker);
    for (tum_contact **end = &pair->contacts; pair->contact_count < found.count; end = &(*end)->next) {
        uint32_t i = pair->contact_count++;
        *end = tum_new_contact(sim, tum_may_be_brief(found.manifolds[i].count, a->traits, b->traits), worker);
        adopt(*end, &found.manifolds[i], &heirs[i]);
        tum_dress_contact(*end, a->traits, b->traits);
    }
    pair->slack = found.swept ? -1 : WEAR_ALLOWED * margin;
}

float tum_least_separation(const tum_pair *pair) {
    float least = INFINITY;
    for (const tum_contact *contact = pair->contacts; contact; contact = contact->next)
        for (uint32_t i = 0; i < (uint32_t)contact->count; i++) least = f_min(least, contact->points[i].separation);
    return least;
}
