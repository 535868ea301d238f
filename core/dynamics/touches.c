// Events for the pairs that ask for them: contacts that are reported, and sensors.
#include "core/dynamics/bodies.h"
#include "core/dynamics/contacts.h"
#include "core/dynamics/graph.h"
#include "core/dynamics/pairs.h"
#include "core/dynamics/walking.h"

static void report_sensor(const tum_sim *sim, tum_pair *pair, tum_events *events) {
    const tum_body *sensor = &sim->bodies.items[pair->body[0]], *other = &sim->bodies.items[pair->body[1]];
    dv3 origin = (sensor->traits->radius < other->traits->radius ? sensor : other)->center;
    tum_kinetics sensor_now = tum_kinetics_of(sim, sensor), other_now = tum_kinetics_of(sim, other);
    tum_collider a = tum_collider_at(sensor->traits, sensor_now.center, sensor_now.rotation, origin);
    tum_collider b = tum_collider_at(other->traits, other_now.center, other_now.rotation, origin);
    bool inside = tum_shapes_overlap(&a, &b);
    if (!inside && !pair->touching) { // it may have gone right through
        a = tum_moving_collider(sensor, origin), b = tum_moving_collider(other, origin);
        if (tum_shapes_overlap(&a, &b) || tum_time_of_impact(&b, &a, 0) < 1) tum_flip_touching(sim, pair, events);
    }
    if (inside != pair->touching) tum_flip_touching(sim, pair, events);
}

static v3 relative_travel(const tum_sim *sim, const tum_pair *pair) {
    return v3_sub(sim->bodies.items[pair->body[0]].travel, sim->bodies.items[pair->body[1]].travel);
}

static bool is_solved(const tum_sim *sim, const tum_pair *pair, const tum_contact *contact) {
    const tum_traits *a = sim->bodies.items[pair->body[0]].traits, *b = sim->bodies.items[pair->body[1]].traits;
    return !tum_is_walked_past(a, b) && !tum_is_trodden(a, b, contact->normal);
}

// How far the solver has carried a contact on from the start of the tick.
static v3 advance_of(const tum_sim *sim, const tum_pair *pair, const tum_contact *contact) {
    return is_solved(sim, pair, contact) ? relative_travel(sim, pair) : v3_splat(0);
}

// Where a's centre was as the gap closed. A blow moves b the less, so it is found from b's path before the blow.
static dv3 center_at_blow(const tum_sim *sim, const tum_pair *pair, const tum_contact *contact, float separation) {
    const tum_body *a = &sim->bodies.items[pair->body[0]], *b = &sim->bodies.items[pair->body[1]];
    v3 advance = advance_of(sim, pair, contact), offset = v3_sub(contact->offset, advance);
    float gap = separation - v3_dot(advance, contact->normal);
    if (gap < a->traits->margin) return a->center;
    v3 blow = v3_scale(contact->normal, contact->impulse);
    v3 before_a = v3_sub(tum_kinetics_of(sim, a).velocity, v3_mul(blow, a->traits->inverse_mass));
    v3 before_b = v3_add(tum_kinetics_of(sim, b).velocity, v3_mul(blow, b->traits->inverse_mass));
    v3 relative = v3_sub(before_a, before_b);
    float closing = f_max(-v3_dot(relative, contact->normal), gap / sim->tick_s);
    // The contact may describe any moment up to the blow.
    float left = gap + v3_dot(v3_sub(offset, dv3_relative(a->center, b->center)), contact->normal);
    offset = v3_add_scaled(offset, relative, f_clamp(left, 0, gap) / closing);
    return dv3_offset(b->center, v3_add_scaled(offset, before_b, gap / closing));
}

// Where the impulse fell, or with none, where the bodies are closest.
static void describe_contact(const tum_sim *sim, const tum_pair *pair, tum_event *event) {
    const tum_contact *main = pair->contacts;
    if (!main) return;
    for (const tum_contact *contact = pair->contacts; contact; contact = contact->next) {
        event->impulse += contact->impulse;
        if (contact->impulse > main->impulse) main = contact;
    }
    const tum_body *a = &sim->bodies.items[pair->body[0]];
    float least = INFINITY, count = 0;
    for (uint32_t i = 0; i < (uint32_t)main->count; i++) least = f_min(least, main->points[i].separation);
    float level = a->traits->margin + 0.1f * fabsf(v3_dot(advance_of(sim, pair, main), main->normal));
    v3 arm = v3_splat(0);
    for (uint32_t i = 0; i < (uint32_t)main->count; i++) {
        if (main->points[i].separation > least + level) continue;
        arm = v3_add(arm, main->points[i].arm);
        count++;
    }
    arm = v3_scale(arm, 1 / f_max(count, 1));
    event->normal = main->normal;
    event->point = dv3_offset(center_at_blow(sim, pair, main, least), arm);
    // An impulse from a solve that diverged tells nothing of the bodies' paths.
    if (!dv3_is_within(event->point, TUM_MAX_CENTER)) event->point = dv3_offset(a->center, arm);
}

static void report_contact(const tum_sim *sim, tum_pair *pair, tum_events *events) {
    const tum_traits *a = sim->bodies.items[pair->body[0]].traits;
    const tum_traits *b = sim->bodies.items[pair->body[1]].traits;
    float skin = a->character ? 1.5f * tum_skin(a) : b->character ? 1.5f * tum_skin(b) : 0;
    // It takes a wider gap to end than to begin, so a resting body doesn't chatter.
    float near = skin + (pair->touching ? 5.0f : 0.0f) * tum_touching_gap(a);
    bool touching = false;
    for (const tum_contact *contact = pair->contacts; contact; contact = contact->next) {
        // A character stops short with no impulse, so the gap at the tick's end tells. A body that only just arrives
        // has its blow still to come, so that waits for a tick that starts close.
        float closed = f_max(-v3_dot(relative_travel(sim, pair), contact->normal), 0);
        float within = !is_solved(sim, pair, contact) ? near + closed : pair->touching ? near : near - closed;
        touching |= contact->impulse > 0;
        for (uint32_t i = 0; i < (uint32_t)contact->count; i++) touching |= contact->points[i].separation < within;
    }
    if (touching == pair->touching) return;
    tum_event *event = tum_flip_touching(sim, pair, events);
    if (touching) describe_contact(sim, pair, event);
}

static void report_chunk(void *context, uint32_t number, uint32_t worker) {
    (void)worker;
    const tum_sim *sim = context;
    tum_chunk *chunk = &sim->graph->chunks[number];
    for (uint32_t i = 0; i < chunk->watched.count; i++) {
        tum_pair *pair = &sim->pairs.items[chunk->watched.items[i]];
        (pair->sensor ? report_sensor : report_contact)(sim, pair, &chunk->events);
    }
}

void tum_report_touches(tum_sim *sim) {
    const tum_graph *graph = sim->graph;
    uint32_t watched = 0;
    for (uint32_t i = 0; i < graph->chunk_count; i++) watched += graph->chunks[i].watched.count;
    if (!watched) return;
    tum_parallel_for(sim->pool, graph->chunk_count, report_chunk, sim);
    for (uint32_t i = 0; i < graph->chunk_count; i++)
        for (uint32_t k = 0; k < graph->chunks[i].events.count; k++)
            array_push(&sim->events, graph->chunks[i].events.items[k]);
}
