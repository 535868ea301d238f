// Finds a step's jams from the forces that its contacts ended the last one with. jams.h has the method.
#include "core/solver/plan.h"
#include "core/solver/step_context.h"

// TUM_NONE if it is going to sleep.
static uint32_t island_of_slot(const tum_plan *plan, uint32_t slot) {
    uint32_t node = plan->by_slot.items[slot];
    return node == TUM_NONE ? TUM_NONE : plan->nodes.items[node].island;
}

static float yield_mass_of(const tum_island *island) {
    return f_max(TUNING.yield_weights * island->mass, TUNING.most_weights * island->lightest);
}

float tum_most_overlap_load(const tum_plan *plan, uint32_t slot) {
    uint32_t island = island_of_slot(plan, slot);
    float gravity = tum_reference_gravity(plan->bodies->tick->settings.gravity);
    float explained = plan->jams.islands.count ? plan->jams.islands.items[island].explained : 0;
    return f_max(yield_mass_of(&plan->islands.items[island]) * gravity, explained);
}

bool tum_is_forced(const tum_plan *plan, uint32_t slot) {
    return plan->jams.islands.count && plan->jams.islands.items[island_of_slot(plan, slot)].is_forced;
}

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

// Whether a dynamic body is among those that may be jammed, and is not part of what jams them.
static bool is_pushed(const tum_plan *plan, uint32_t slot, uint32_t island) {
    return !plan->jams.islands.items[island].is_forced || tum_body_in_slot(plan->bodies, slot)->first_joint == TUM_NONE;
}

// 1 if only a is, -1 if only b is, and otherwise 0. That turns the contact's force on a into its force on them all.
static float pushed_side(const tum_plan *plan, const tum_constraint *constraint, uint32_t island) {
    float sign = 0;
    for (int side = 0; side < 2; side++) {
        if (tum_moves_body(constraint, side) && is_pushed(plan, plan->nodes.items[constraint->body[side]].slot, island))
            sign += side ? -1 : 1;
    }
    return sign;
}

// Weight counts in the frame of what pushes, whose `acceleration` may be far more than gravity, as in a centrifuge.
static void add_push(tum_plan *plan, uint32_t number, const tum_contact *contact, float sign, float acceleration) {
    const tum_island *island = &plan->islands.items[number];
    tum_island_load *load = &plan->jams.islands.items[number];
    array_push(&plan->jams.pushing, (tum_pushing_contact){.contact = contact, .island = number});
    float gravity = f_max(tum_reference_gravity(plan->bodies->tick->settings.gravity), acceleration);
    load->yield_force = f_max(load->yield_force, yield_mass_of(island) * gravity);
    if (load->is_forced || !(island->flags & TUM_ARTICULATED))
        load->explained = f_max(load->explained, TUNING.pushed_weights * island->mass * gravity);
    float force = tum_contact_load(contact);
    load->push = v3_add_scaled(load->push, contact->normal, sign * force);
    load->greatest = f_max(load->greatest, force);
}

static void add_push_if_forced(tum_plan *plan, const tum_constraint *constraint, uint32_t island) {
    bool moves_both = tum_moves_body(constraint, 0) && tum_moves_body(constraint, 1);
    if (!moves_both || !plan->jams.islands.items[island].is_forced) return;
    float sign = pushed_side(plan, constraint, island);
    if (sign == 0) return;
    const tum_body *a = tum_body_in_slot(plan->bodies, plan->nodes.items[constraint->body[0]].slot);
    const tum_body *b = tum_body_in_slot(plan->bodies, plan->nodes.items[constraint->body[1]].slot);
    const tum_contact *contact = constraint->item;
    if ((sign > 0 ? a : b)->props->plans_path) return;
    add_push(plan, island, contact, sign, tum_centripetal_acceleration(sign > 0 ? b : a, contact, plan->bodies->tick));
}

static void list_pushes(tum_plan *plan) {
    const tum_graph_chunk *end = plan->graph->chunks + plan->graph->chunk_count;
    for (const tum_graph_chunk *chunk = plan->graph->chunks; chunk < end; chunk++) {
        for (uint32_t i = 0; i < chunk->forced.count; i++) {
            uint32_t island = island_of_slot(plan, chunk->forced.items[i]);
            if (island == TUM_NONE || !(plan->islands.items[island].flags & TUM_IN_CONTACT)) continue;
            load_of(plan, island)->is_forced = true;
            mark_batches(plan, island);
        }
    }
    if (plan->jams.islands.count) visit_contacts(plan, add_push_if_forced);

    for (const tum_graph_chunk *chunk = plan->graph->chunks; chunk < end; chunk++) {
        for (uint32_t i = 0; i < chunk->kinematic.count; i++) {
            const tum_kinematic_contact *each = &chunk->kinematic.items[i];
            uint32_t island = island_of_slot(plan, each->slot);
            if (island == TUM_NONE) continue;
            load_of(plan, island);
            if (is_pushed(plan, each->slot, island)) add_push(plan, island, each->contact, 1, each->acceleration);
        }
    }
}

// ---- Whether that is a jam

// N.
static float push_on(const tum_island_load *load) { return f_max(load->greatest, v3_length(load->push)); }

static void add_support(tum_plan *plan, const tum_constraint *constraint, uint32_t island) {
    float sign = pushed_side(plan, constraint, island);
    if (sign == 0) return;
    const tum_contact *contact = constraint->item;
    tum_island_load *load = &plan->jams.islands.items[island];
    v3 on_a = v3_add_scaled(contact->friction_force, contact->normal, tum_contact_load(contact));
    load->support = v3_add_scaled(load->support, on_a, sign);
}

// Where many contacts push together, they share the yield force, down to `least_force`.
static void judge_island(tum_island_load *load, float least_force) {
    float push = push_on(load);
    if (!is_near_yield(push, load)) return;
    float supported = TUNING.unopposed_load * v3_length(load->support);
    load->is_jammed = push > supported;
    if (load->is_jammed)
        load->yield_force = f_max(load->yield_force * (load->greatest / push), least_force);
    else if (load->explained > 0)
        load->explained = f_max(load->explained, supported);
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

    visit_contacts(plan, add_support);
    float gravity = tum_reference_gravity(plan->bodies->tick->settings.gravity);
    for (uint32_t i = 0; i < jams->islands.count; i++)
        judge_island(&jams->islands.items[i], TUNING.most_weights * plan->islands.items[i].lightest * gravity);
    for (uint32_t i = 0; i < jams->pushing.count; i++) {
        tum_pushing_contact each = jams->pushing.items[i];
        const tum_island_load *load = &jams->islands.items[each.island];
        if (load->is_jammed && is_near_yield(tum_contact_load(each.contact), load))
            tum_table_add(&jams->yielding, (uintptr_t)each.contact, each.island);
    }
    if (jams->yielding.count) visit_contacts(plan, unload);
}
