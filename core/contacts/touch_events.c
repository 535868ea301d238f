#include "core/contacts/touch_events.h"

#include "core/bodies/motion.h"

// It takes a wider gap to end a contact than to begin one, so a resting body doesn't chatter.
static const float ENDING_GAPS = 5; // times tum_touching_gap
static const float SKINS = 1.5f;    // a planned path that comes within this many of its skins is touching

static void report_sensor(const tum_pair_store *pairs, tum_pair *pair, tum_events *events) {
    const tum_body *sensor = tum_pair_body(pairs, pair, 0);
    const tum_body *other = tum_pair_body(pairs, pair, 1);
    dv3 origin = (sensor->props->radius < other->props->radius ? sensor : other)->center;
    tum_rigid_state sensor_now = tum_rigid_state_of(pairs->bodies, sensor);
    tum_rigid_state other_now = tum_rigid_state_of(pairs->bodies, other);
    tum_collider a = tum_collider_at(sensor->props, sensor_now.center, sensor_now.rotation, origin);
    tum_collider b = tum_collider_at(other->props, other_now.center, other_now.rotation, origin);
    bool inside = tum_shapes_overlap(&a, &b);

    // One that has gone right through within the tick gets an enter here, and its exit below.
    if (!inside && !pair->touching) {
        a = tum_moving_collider(sensor, origin);
        b = tum_moving_collider(other, origin);
        if (tum_shapes_overlap(&a, &b) || tum_time_of_impact(&b, &a, 0) < 1) tum_toggle_touching(pairs, pair, events);
    }
    if (inside != pair->touching) tum_toggle_touching(pairs, pair, events);
}

static bool is_solved(const tum_body *a, const tum_body *b, const tum_contact *contact) {
    return !tum_path_avoids(a, b) && !tum_path_stands_on(a->props, b->props, contact->normal);
}

// The solver brings a contact's offset and separations on to the end of the tick. This is the motion that it added.
static v3 advance_of(const tum_body *a, const tum_body *b, const tum_contact *contact) {
    return is_solved(a, b, contact) ? v3_sub(a->travel, b->travel) : v3_splat(0);
}

// Where a's centre was as the gap closed. An impact moves b the less, so this follows b's path before the impact, and
// adds the offset between them at that moment. The velocities before are those after, less the impulse.
static dv3 center_at_impact(const tum_body_store *bodies, const tum_body *a, const tum_body *b,
                            const tum_contact *contact) {
    v3 advance = advance_of(a, b, contact);
    float gap = tum_least_separation(contact) - v3_dot(advance, contact->normal); // as the tick began
    if (gap < a->props->margin) return a->center;

    v3 impulse = v3_scale(contact->normal, contact->impulse);
    v3 before_a = v3_sub(tum_rigid_state_of(bodies, a).velocity, v3_mul(impulse, a->props->inverse_mass));
    v3 before_b = v3_add(tum_rigid_state_of(bodies, b).velocity, v3_mul(impulse, b->props->inverse_mass));
    v3 relative = v3_sub(before_a, before_b);
    float closing = f_max(-v3_dot(relative, contact->normal), gap / bodies->tick->dt); // m/s

    // The manifold may describe any moment up to the impact, and `left` is the gap at that moment.
    v3 offset = v3_sub(contact->offset, advance);
    float left = gap + v3_dot(v3_sub(offset, dv3_relative(a->center, b->center)), contact->normal);
    offset = v3_add_scaled(offset, relative, f_clamp(left, 0, gap) / closing);
    return dv3_offset(b->center, v3_add_scaled(offset, before_b, gap / closing));
}

// The mean arm of the points that are about as deep as the deepest.
static v3 deepest_arm(const tum_body *a, const tum_body *b, const tum_contact *contact) {
    float least = tum_least_separation(contact);
    float tolerance = a->props->margin + 0.1f * fabsf(v3_dot(advance_of(a, b, contact), contact->normal));
    v3 sum = v3_splat(0);
    float count = 0;
    for (uint32_t i = 0; i < (uint32_t)contact->point_count; i++) {
        if (contact->points[i].separation > least + tolerance) continue;
        sum = v3_add(sum, contact->points[i].arm);
        count++;
    }
    return v3_scale(sum, 1 / f_max(count, 1));
}

// At its deepest point. The middle of several may be over another material, or over nothing. `center` is a's,
// as they met.
static const char *material_of(const tum_body *a, const tum_body *b, const tum_contact *contact, dv3 center) {
    uint32_t deepest = 0;
    for (uint32_t i = 1; i < (uint32_t)contact->point_count; i++)
        if (contact->points[i].separation < contact->points[deepest].separation) deepest = i;
    v3 arm = contact->points[deepest].arm;
    v3 offset = tum_is_awake(b) ? contact->offset : dv3_relative(center, b->center);
    const tum_material *material = tum_contact_material(a, b, contact->normal, arm, v3_add(arm, offset));
    return material ? material->name : NULL;
}

// By the contact that took the most impulse.
static void describe_contact(const tum_pair_store *pairs, const tum_pair *pair, tum_event *event) {
    const tum_contact *strongest = pair->contacts;
    if (!strongest) return;
    for (const tum_contact *contact = pair->contacts; contact; contact = contact->next) {
        event->impulse += contact->impulse;
        if (contact->impulse > strongest->impulse) strongest = contact;
    }
    const tum_body *a = tum_pair_body(pairs, pair, 0);
    const tum_body *b = tum_pair_body(pairs, pair, 1);
    v3 arm = deepest_arm(a, b, strongest);
    event->normal = strongest->normal;
    dv3 center = center_at_impact(pairs->bodies, a, b, strongest);
    event->point = dv3_offset(center, arm);
    if (pair->has_detail) event->material = material_of(a, b, strongest, center);
    // An impulse from a solve that diverged tells nothing of the bodies' paths.
    if (!dv3_is_within(event->point, TUM_MAX_CENTER)) event->point = dv3_offset(a->center, arm);
}

// The separation below which a contact counts as touching.
static float touching_distance(const tum_pair *pair, const tum_body *a, const tum_body *b, const tum_contact *contact) {
    float skin = SKINS * (a->props->plans_path ? a->props : b->props)->skin;
    float near = skin + (pair->touching ? ENDING_GAPS : 0.0f) * tum_touching_gap(a->props);
    float closed = f_max(-v3_dot(v3_sub(a->travel, b->travel), contact->normal), 0);
    // An unsolved contact's separations are still those of the tick's start.
    if (!is_solved(a, b, contact)) return near + closed;
    // A body that only just arrives has its impact still to come, so its begin waits for a tick that starts close.
    return pair->touching ? near : near - closed;
}

static void report_contact(const tum_pair_store *pairs, tum_pair *pair, tum_events *events) {
    const tum_body *a = tum_pair_body(pairs, pair, 0);
    const tum_body *b = tum_pair_body(pairs, pair, 1);
    bool touching = false;
    for (const tum_contact *contact = pair->contacts; contact; contact = contact->next)
        touching |= contact->impulse > 0 || tum_least_separation(contact) < touching_distance(pair, a, b, contact);
    if (touching == pair->touching) return;
    tum_event *event = tum_toggle_touching(pairs, pair, events);
    if (touching) describe_contact(pairs, pair, event);
}

static void report_chunk(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    tum_narrow_phase *narrow = context;
    tum_narrow_chunk *chunk = &narrow->chunks[number];
    for (uint32_t i = 0; i < chunk->reporting.count; i++) {
        tum_pair *pair = tum_pair_at(narrow->pairs, chunk->reporting.items[i]);
        assert(pair->alive && pair->reports_events);
        if (pair->sensor)
            report_sensor(narrow->pairs, pair, &chunk->events);
        else
            report_contact(narrow->pairs, pair, &chunk->events);
    }
}

void tum_report_touches(tum_narrow_phase *narrow) {
    tum_pair_store *pairs = narrow->pairs;
    uint32_t reporting = 0;
    for (uint32_t i = 0; i < narrow->chunk_count; i++) reporting += narrow->chunks[i].reporting.count;
    if (!reporting) return;
    tum_parallel_for(pairs->bodies->tick->pool, narrow->chunk_count, report_chunk, narrow);
    for (uint32_t i = 0; i < narrow->chunk_count; i++) {
        const tum_events *events = &narrow->chunks[i].events;
        for (uint32_t k = 0; k < events->count; k++) array_push(&pairs->events, events->items[k]);
    }
}
