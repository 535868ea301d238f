// Finds a step's jams from the forces that its contacts ended the last one with. jams.h has the method.
#include "core/solver/plan.h"
#include "core/solver/step_context.h"

#define FOR_EACH_KINEMATIC_CONTACT(each, graph)                                                                        \
    for (const tum_graph_chunk *chunk_ = (graph)->chunks; chunk_ < (graph)->chunks + (graph)->chunk_count; chunk_++)   \
        for (uint32_t i_ = 0; i_ < chunk_->kinematic.count; i_++)                                                      \
            for (const tum_kinematic_contact *each = &chunk_->kinematic.items[i_]; (each); (each) = NULL)

// TUM_NONE if it is going to sleep.
static uint32_t island_of_slot(const tum_plan *plan, uint32_t slot) {
    uint32_t node = plan->by_slot.items[slot];
    return node == TUM_NONE ? TUM_NONE : plan->nodes.items[node].island;
}

static bool is_near_yield(float force, const tum_island_load *load) {
    return force > TUNING.yielding_share * load->yield_force;
}

// Weight counts in the kinematic body's frame, where a centrifuge makes it far more. Returns whether the push so far is
// near the yield force, and then marks the island's batches.
static bool add_push(tum_plan *plan, uint32_t number, const tum_kinematic_contact *kinematic) {
    tum_jams *jams = &plan->jams;
    if (!jams->islands.count) {
        array_resize(&jams->islands, plan->islands.count);
        memset(jams->islands.items, 0, plan->islands.count * sizeof *jams->islands.items);
    }
    const tum_island *island = &plan->islands.items[number];
    tum_island_load *load = &jams->islands.items[number];
    float gravity = f_max(tum_reference_gravity(plan->bodies->tick->settings.gravity), kinematic->acceleration);
    float kg = f_max(TUNING.yield_weights * island->mass, TUNING.most_weights * island->lightest);
    load->yield_force = f_max(load->yield_force, kg * gravity);
    if (!(island->flags & TUM_ARTICULATED))
        load->explained = f_max(load->explained, TUNING.pushed_weights * island->mass * gravity);
    float force = tum_contact_load(kinematic->contact);
    load->push = v3_add_scaled(load->push, kinematic->contact->normal, force);
    load->greatest = f_max(load->greatest, force);
    if (!is_near_yield(f_max(force, v3_length(load->push)), load)) return false;

    tum_batch *first = &plan->batches.items[island->batch];
    for (uint32_t i = 0; i <= first->partition_count; i++) first[i].is_pressed = true;
    return true;
}

// Each contact of the marked batches, with its island's load.
static void visit_contacts(tum_plan *plan, void (*visit)(const tum_constraint *, tum_island_load *)) {
    for (const tum_batch *batch = plan->batches.items; batch < plan->batches.items + plan->batches.count; batch++) {
        for (uint32_t i = 0; batch->is_pressed && i < batch->constraint_count; i++) {
            const tum_constraint *constraint = &plan->constraints.items[batch->first_constraint + i];
            if (!tum_is_contact_kind(constraint->kind)) continue;
            const tum_node *node = &plan->nodes.items[constraint->body[tum_moves_body(constraint, 0) ? 0 : 1]];
            visit(constraint, &plan->jams.islands.items[node->island]);
        }
    }
}

static void add_support(const tum_constraint *constraint, tum_island_load *load) {
    const tum_contact *contact = constraint->item;
    if (tum_moves_body(constraint, 0) == tum_moves_body(constraint, 1)) return;
    v3 on_a = v3_add_scaled(contact->friction_force, contact->normal, tum_contact_load(contact));
    load->support = v3_add_scaled(load->support, on_a, tum_moves_body(constraint, 0) ? 1 : -1);
}

// With less force to start from, a spring's depth counts as overlap, which is removed without giving speed.
static void unload(const tum_constraint *constraint, tum_island_load *load) {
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

// Where many contacts push together, they share the yield force.
static void judge_island(tum_island_load *load, float least_force) {
    float push = f_max(load->greatest, v3_length(load->push));
    if (!is_near_yield(push, load)) return;
    float supported = TUNING.unopposed_load * v3_length(load->support);
    load->is_jammed = push > supported;
    if (load->is_jammed)
        load->yield_force = f_max(load->yield_force * (load->greatest / push), least_force);
    else if (load->explained > 0)
        load->explained = f_max(load->explained, supported);
}

void tum_find_jams(tum_plan *plan) {
    tum_jams *jams = &plan->jams;
    bool is_any_pressed = false;
    FOR_EACH_KINEMATIC_CONTACT(each, plan->graph) {
        uint32_t island = island_of_slot(plan, each->slot);
        if (island != TUM_NONE) is_any_pressed |= add_push(plan, island, each);
    }
    if (!is_any_pressed) return;

    visit_contacts(plan, add_support);
    float gravity = tum_reference_gravity(plan->bodies->tick->settings.gravity);
    for (uint32_t i = 0; i < plan->islands.count; i++)
        judge_island(&jams->islands.items[i], TUNING.most_weights * plan->islands.items[i].lightest * gravity);
    FOR_EACH_KINEMATIC_CONTACT(each, plan->graph) {
        uint32_t island = island_of_slot(plan, each->slot);
        if (island == TUM_NONE || !jams->islands.items[island].is_jammed) continue;
        if (is_near_yield(tum_contact_load(each->contact), &jams->islands.items[island]))
            tum_table_add(&jams->yielding, (uintptr_t)each->contact, island);
    }
    if (jams->yielding.count) visit_contacts(plan, unload);
}
