#include "core/solver/shared_batches.h"

#include "core/solver/mechanism_groups.h"
#include "core/solver/passes.h"
#include "core/solver/prefetching.h"

bool tum_offer_batch(const tum_pair_store *pairs, const tum_plan *plan, tum_shared_batch *offer) {
    if (plan->batches.count != 1 || plan->whole_count != 1) return false;
    tum_batch *batch = plan->batches.items;
    if (batch->constraint_count || batch->mechanism_count != 1) return false;
    const tum_mechanism *mechanism = tum_mechanism_at(plan, batch, 0);
    if (mechanism->topology->body_count != batch->node_count || mechanism->topology->is_train) return false;
    if (tum_has_kinematic_anchors(plan, mechanism)) return false;

    *offer =
        (tum_shared_batch){.pairs = pairs, .plan = plan, .batch = batch, .mechanism = mechanism, .is_isotropic = true};
    for (uint32_t i = 0; i < batch->node_count && offer->is_isotropic; i++)
        offer->is_isotropic = tum_body_in_slot(pairs->bodies, plan->nodes.items[i].slot)->props->isotropic;
    return true;
}

// Zero and minus zero differ.
static bool have_same_bits(v3 a, v3 b) {
    uint32_t bits[2][3];
    memcpy(bits[0], &a, sizeof bits[0]);
    memcpy(bits[1], &b, sizeof bits[1]);
    return !memcmp(bits[0], bits[1], sizeof bits[0]);
}

static bool are_alike(const tum_shared_batch *a, const tum_shared_batch *b) {
    const tum_tick *tick = a->pairs->bodies->tick;
    const tum_tick *other = b->pairs->bodies->tick;
    if (a->batch->substeps != b->batch->substeps || a->is_isotropic != b->is_isotropic || tick->dt != other->dt ||
        !have_same_bits(tick->settings.gravity, other->settings.gravity) ||
        !tum_are_same_topology(a->mechanism->topology, b->mechanism->topology))
        return false;
    for (uint32_t i = 0; i < a->mechanism->topology->joints.count; i++) {
        const tum_joint *first = tum_joint_of_mechanism(a->plan, a->mechanism, i);
        const tum_joint *second = tum_joint_of_mechanism(b->plan, b->mechanism, i);
        if (tum_needs_servo(first) != tum_needs_servo(second) || tum_is_powered(first) != tum_is_powered(second))
            return false;
    }
    return true;
}

// Small batches share bundles of bodies too. Each is kept whole, so that its bundle is anisotropic as its own would be.
// An isotropic bundle turns all its lanes in as many steps as the fastest needs, so those have their own.
static void pack(const tum_shared_batch *members, uint32_t count, tum_arena *arena, tum_workspace *space) {
    uint32_t size = members[0].batch->node_count;
    uint32_t in_a_bundle = members[0].is_isotropic ? 1 : u32_max(LANES / size, 1);
    uint32_t bundle_count = (count + in_a_bundle - 1) / in_a_bundle * tum_bundles_for(size);
    tum_solver_body *bodies = arena_take_array(arena, tum_solver_body, (size_t)bundle_count * LANES);
    tum_body_home *homes = arena_take_array(arena, tum_body_home, (size_t)bundle_count * LANES);
    *space = (tum_workspace){.batch = members[0].batch,
                             .dynamic = arena_take_array(arena, tum_body_bundle, bundle_count),
                             .dynamic_count = bundle_count,
                             .groups = arena_take_array(arena, tum_mechanism_group, 1),
                             .group_count = 1};
    tum_start_group(space->groups, members[0].mechanism->topology, arena, &space->blank);
    space->groups->is_shared = true;

    for (uint32_t number = 0; number < count; number++) {
        const tum_shared_batch *member = &members[number];
        uint32_t first = number / in_a_bundle * tum_bundles_for(size) * LANES + number % in_a_bundle * size;
        for (uint32_t at = first; at < first + size; at++) {
            tum_body_bundle *bundle = &space->dynamic[at / LANES];
            homes[at] = (tum_body_home){.pairs = member->pairs, .node = &member->plan->nodes.items[at - first]};
            bundle->bodies = &bodies[at - at % LANES];
            bundle->homes = &homes[at - at % LANES];
            bundle->slots[at % LANES] = homes[at].node->slot;
            bundle->count = at % LANES + 1;
        }
        tum_add_to_group(space->groups, member->plan, member->batch, member->mechanism, space->dynamic, first, NULL);
    }
}

// Returns false if it has given some of them more substeps instead.
static bool try_passes(const tum_shared_batch *members, uint32_t count, tum_workspace *space) {
    tum_load_batch(members[0].pairs, space);
    for (uint32_t i = 0; i < tum_pass_count(space->batch, 0); i++) {
        tum_pass pass = tum_pass_at(space->batch, 0, i);
        tum_finish_pass(members[0].pairs, space, pass);
        if (pass.kind != TUM_SUBSTEP || !tum_substeps_to_retry_with(space, ALL_LANES)) continue;
        for (uint32_t lane = 0; lane < count; lane++)
            members[lane].batch->substeps =
                u32_max(tum_substeps_to_retry_with(space, 1u << lane), space->step.substeps);
        return false;
    }
    return true;
}

// Each world has its own, and only the first's is used.
PREFETCHER prefetch_topology(const tum_topology *t) {
    PREFETCH_ARRAY(t->first_rows);
    PREFETCH_ARRAY(t->products);
    PREFETCH_ARRAY(t->anchor_products);
    PREFETCH_ARRAY(t->widths);
    PREFETCH_ARRAY(t->column_starts);
    PREFETCH_ARRAY(t->updates);
    PREFETCH_ARRAY(t->entry_rows);
}

uint32_t tum_solve_alike_batches(tum_shared_batch *waiting, uint32_t count, tum_arena *arena) {
    tum_shared_batch members[LANES];
    members[0] = waiting[0];
    uint32_t member_count = 1;
    uint32_t left = 0;
    for (uint32_t i = 1; i < count; i++) {
        if (member_count < LANES && are_alike(&members[0], &waiting[i]))
            members[member_count++] = waiting[i];
        else
            waiting[left++] = waiting[i];
    }
    prefetch_topology(members[0].mechanism->topology);
    tum_workspace space;
    pack(members, member_count, arena, &space);
    if (try_passes(members, member_count, &space)) return left;
    memcpy(waiting + left, members, member_count * sizeof *members);
    return count;
}
