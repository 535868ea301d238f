// Finds a step's jams from the forces that its contacts ended the last one with. jams.h has the method.
#include "core/solver/plan.h"
#include "core/solver/step_context.h"

// TUM_NONE if it is going to sleep.
static uint32_t island_of_slot(const tum_plan *plan, uint32_t slot) {
    uint32_t node = plan->by_slot.items[slot];
    return node == TUM_NONE ? TUM_NONE : plan->nodes.items[node].island;
}

static float weight_of(const tum_plan *plan, float kg) {
    return kg * tum_reference_gravity(plan->bodies->tick->settings.gravity);
}

// N: of one contact, however many share the push.
static float least_yield_force(const tum_plan *plan, uint32_t island) {
    return weight_of(plan, TUNING.most_weights * plan->islands.items[island].lightest);
}

static float yield_force_of(const tum_plan *plan, uint32_t island) {
    return f_max(weight_of(plan, TUNING.yield_weights * plan->islands.items[island].mass),
                 least_yield_force(plan, island));
}

// N: a push under this needs nothing to cancel it.
static float unopposed_push(const tum_island_load *load) { return TUNING.unopposed_load * v3_length(load->support); }

float tum_most_overlap_load(const tum_plan *plan, uint32_t slot) {
    uint32_t island = island_of_slot(plan, slot);
    return f_max(yield_force_of(plan, island),
                 plan->jams.islands.count ? unopposed_push(&plan->jams.islands.items[island]) : 0);
}

bool tum_is_forced(const tum_plan *plan, uint32_t slot) { return plan->nodes.items[plan->by_slot.items[slot]].forced; }

static tum_island_load *load_of(tum_plan *plan, uint32_t island) {
    tum_jams *jams = &plan->jams;
    if (!jams->islands.count) {
        array_resize(&jams->islands, plan->islands.count);
        memset(jams->islands.items, 0, plan->islands.count * sizeof *jams->islands.items);
    }
    return &jams->islands.items[island];
}

static bool is_near_yield(float force, const tum_island_load *load) {
    return force > TUNING.yielding_share * load->yield_force;
}

// ---- Visiting the contacts of some islands, along with any others in their batches

static void mark_batches(tum_plan *plan, uint32_t island) {
    tum_batch *first = &plan->batches.items[plan->islands.items[island].batch];
    if (first->may_jam) return;
    for (uint32_t i = 0; i <= first->partition_count; i++) first[i].may_jam = true;
}

typedef void contact_visitor(tum_plan *plan, const tum_constraint *constraint, uint32_t island);

static void visit_contacts(tum_plan *plan, contact_visitor *visit) {
    for (const tum_batch *batch = plan->batches.items; batch < plan->batches.items + plan->batches.count; batch++) {
        for (uint32_t i = 0; batch->may_jam && i < batch->constraint_count; i++) {
            const tum_constraint *constraint = &plan->constraints.items[batch->first_constraint + i];
            uint32_t node = constraint->body[tum_moves_body(constraint, 0) ? 0 : 1];
            if (tum_is_contact_kind(constraint->kind)) visit(plan, constraint, plan->nodes.items[node].island);
        }
    }
}

// ---- What pushes

static bool is_pushed(const tum_plan *plan, const tum_constraint *constraint, int side) {
    return tum_moves_body(constraint, side) && !plan->nodes.items[constraint->body[side]].forced;
}

// N: on a.
static v3 force_of(const tum_contact *contact) {
    return v3_add_scaled(contact->friction_force, contact->normal, tum_contact_load(contact));
}

// `slots` are the contact's bodies', and `side` is the pusher's. A character has its own way with what crushes it.
static void add_push(tum_plan *plan, uint32_t island, const tum_contact *contact, const uint32_t slots[2], int side) {
    float force = tum_contact_load(contact);
    if (!(force > 0) || tum_body_in_slot(plan->bodies, slots[!side])->props->plans_path) return;
    const tum_body *pusher = tum_body_in_slot(plan->bodies, slots[side]);
    v3 arm = side ? v3_add(contact->points[0].arm, contact->offset) : contact->points[0].arm;
    v3 velocity = v3_scale(v3_add(pusher->travel, v3_cross(pusher->turn, arm)), 1 / plan->bodies->tick->dt);
    float power = v3_dot(force_of(contact), velocity) * (side ? 1.0f : -1.0f);
    tum_island_load *load = load_of(plan, island);
    load->power += power;
    if (!(power > 0)) return;

    array_push(&plan->jams.pushing, (tum_pushing_contact){.contact = contact, .island = island});
    load->yield_force = yield_force_of(plan, island);
    load->speed = f_max(load->speed, v3_length(velocity));
    load->greatest = f_max(load->greatest, force);
}

static void add_push_if_forced(tum_plan *plan, const tum_constraint *constraint, uint32_t island) {
    if (!tum_moves_body(constraint, 0) || !tum_moves_body(constraint, 1)) return;
    const tum_node *a = &plan->nodes.items[constraint->body[0]];
    const tum_node *b = &plan->nodes.items[constraint->body[1]];
    if (a->forced != b->forced) add_push(plan, island, constraint->item, (uint32_t[]){a->slot, b->slot}, b->forced);
}

static void list_pushes(tum_plan *plan) {
    const tum_graph_chunk *end = plan->graph->chunks + plan->graph->chunk_count;
    bool is_any_forced = false;
    for (const tum_graph_chunk *chunk = plan->graph->chunks; chunk < end; chunk++) {
        for (uint32_t i = 0; i < chunk->forced.count; i++) {
            uint32_t island = island_of_slot(plan, chunk->forced.items[i]);
            if (island == TUM_NONE || !(plan->islands.items[island].flags & TUM_IN_CONTACT)) continue;
            plan->nodes.items[plan->by_slot.items[chunk->forced.items[i]]].forced = true;
            mark_batches(plan, island);
            is_any_forced = true;
        }
    }
    if (is_any_forced) visit_contacts(plan, add_push_if_forced);

    for (const tum_graph_chunk *chunk = plan->graph->chunks; chunk < end; chunk++) {
        for (uint32_t i = 0; i < chunk->kinematic.count; i++) {
            const tum_kinematic_contact *each = &chunk->kinematic.items[i];
            uint32_t island = island_of_slot(plan, each->a);
            if (island != TUM_NONE && !tum_is_forced(plan, each->a))
                add_push(plan, island, each->contact, (uint32_t[]){each->a, each->b}, 1);
        }
    }
}

// ---- Whether that is a jam

// N.
static float push_on(const tum_island_load *load) { return load->speed > 0 ? load->power / load->speed : 0; }

static void survey_contact(tum_plan *plan, const tum_constraint *constraint, uint32_t island) {
    tum_island_load *load = &plan->jams.islands.items[island];
    if (!is_near_yield(push_on(load), load)) return;
    const tum_contact *contact = constraint->item;
    float force = tum_contact_load(contact);
    float sign = (float)is_pushed(plan, constraint, 0) - (float)is_pushed(plan, constraint, 1);
    load->support = v3_add_scaled(load->support, force_of(contact), sign);
    load->has_sunk |= force > TUNING.jammed_share * load->greatest &&
                      tum_least_separation(contact) < -TUNING.jammed_depth * contact->size;
}

// Where many contacts push together, they share the yield force, down to `least_force`.
static void judge_island(tum_island_load *load, float least_force) {
    float push = push_on(load);
    load->is_jammed = load->has_sunk && push > unopposed_push(load);
    if (load->is_jammed) load->yield_force = f_max(load->yield_force * f_min(load->greatest / push, 1), least_force);
}

// With less force to start from, a spring's depth counts as overlap, which is removed without giving speed.
static void unload(tum_plan *plan, const tum_constraint *constraint, uint32_t island) {
    const tum_island_load *load = &plan->jams.islands.items[island];
    tum_contact *contact = constraint->item;
    if (!load->is_jammed || tum_contact_load(contact) <= load->yield_force) return;
    float share = load->yield_force / tum_contact_load(contact);
    for (int i = 0; i < TUM_MANIFOLD_POINTS; i++) contact->force[i] *= share;
    contact->friction_force = v3_scale(contact->friction_force, share);
    contact->twist_torque *= share;
    contact->slip = v3_scale(contact->slip, share);
    if (contact->is_compact) return;
    contact->rolling_torque = v3_scale(contact->rolling_torque, share);
    contact->twist_slip *= share;
}

void tum_find_jams(tum_plan *plan) {
    tum_jams *jams = &plan->jams;
    jams->pushing.count = 0;
    list_pushes(plan);
    bool is_any_near = false;
    for (uint32_t i = 0; i < jams->islands.count; i++) {
        if (!is_near_yield(push_on(&jams->islands.items[i]), &jams->islands.items[i])) continue;
        mark_batches(plan, i);
        is_any_near = true;
    }
    if (!is_any_near) return;

    visit_contacts(plan, survey_contact);
    bool is_any_jammed = false;
    for (uint32_t i = 0; i < jams->islands.count; i++) {
        judge_island(&jams->islands.items[i], least_yield_force(plan, i));
        is_any_jammed |= jams->islands.items[i].is_jammed;
    }
    if (!is_any_jammed) return;

    for (uint32_t i = 0; i < jams->pushing.count; i++) {
        tum_pushing_contact each = jams->pushing.items[i];
        const tum_island_load *load = &jams->islands.items[each.island];
        if (load->is_jammed && is_near_yield(tum_contact_load(each.contact), load))
            tum_table_add(&jams->yielding, (uintptr_t)each.contact, each.island);
    }
    visit_contacts(plan, unload);
}
