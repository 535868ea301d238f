#include "core/dynamics/solver/plan.h"

#include "core/dynamics/flight.h"

enum {
    BATCH_BODIES = 128,
    CUT_BODIES = 1024, // an island this large is cut into slabs
    SLAB_BODIES = 320,
    MOST_SLABS = 64,
    MOST_CELLS = 1024,
};

static const float CELL_RADII = 2.2f; // a cell is wider than two touching bodies, so few links skip a slab

typedef struct tum_recruit recruit;

void tum_plan_free(tum_plan *plan) {
    for (int role = 0; role < TUM_PART_ROLES; role++) array_free(&plan->by_role[role]);
    void *arrays[] = {plan->parts.items,   plan->nodes.items,   plan->links.items,
                      plan->islands.items, plan->cuts.items,    plan->recruits.items,
                      plan->cells.items,   plan->by_slot.items, plan->tallies.items};
    for (size_t i = 0; i < TUM_COUNT_OF(arrays); i++) free(arrays[i]);
}

static void enrol(tum_island *island, const tum_body *body, uint8_t marks) {
    const tum_traits *traits = body->traits;
    island->count++;
    if (traits->collides) island->travels = aabb_include(island->travels, body->travel);
    island->marks |= marks;
    island->least_rest_s = f_min(island->least_rest_s, body->rest_s);
    island->total_strain += body->strain;
    island->most_strain = f_max(island->most_strain, body->strain);
    island->total_substeps += (float)body->substeps;
    island->total_radius += traits->radius;
    island->lightest = f_min(island->lightest, (float)traits->mass);
    island->heaviest = f_max(island->heaviest, (float)traits->mass);
    island->thinnest = f_min(island->thinnest, traits->thickness);
}

// A parent is always an earlier slot, so one pass in order finds every body's island.
static void find_islands(tum_sim *sim, tum_plan *plan) {
    tum_graph *graph = sim->graph;
    array_resize(&plan->by_slot, sim->awake);
    for (uint32_t slot = 0; slot < sim->awake; slot++) {
        uint32_t parent = atomic_load_explicit(&graph->parents.items[slot], memory_order_relaxed);
        if (parent == TUM_NONE) continue;
        if (parent == slot)
            array_push(&plan->islands, (tum_island){.least_rest_s = INFINITY,
                                                    .lightest = INFINITY,
                                                    .thinnest = INFINITY,
                                                    .travels = AABB_EMPTY,
                                                    .cut = TUM_NONE});
        uint32_t island = plan->by_slot.items[slot] =
            parent == slot ? plan->islands.count - 1 : plan->by_slot.items[parent];
        array_push(&plan->recruits, (recruit){.slot = slot, .island = island});
        enrol(&plan->islands.items[island], &sim->bodies.items[tum_body_in(sim, slot)],
              atomic_load_explicit(&graph->marks.items[slot], memory_order_relaxed));
        atomic_store_explicit(&graph->parents.items[slot], TUM_NONE, memory_order_relaxed);
        atomic_store_explicit(&graph->marks.items[slot], 0, memory_order_relaxed);
        tum_sets_of(sim, slot)->solved |= tum_lane_bit(slot);
    }
}

static uint32_t add_part(tum_plan *plan, tum_part part) {
    if (part.role != TUM_WHOLE_PART) part.workspace = plan->workspace_count++;
    array_push(&plan->by_role[part.role], plan->parts.count);
    array_push(&plan->parts, part);
    return plan->parts.count - 1;
}

static void batch_islands(tum_sim *sim, tum_plan *plan) {
    uint32_t open[2][TUM_CUSHIONS][TUM_MAX_SUBSTEPS + 1];
    memset(open, 0xff, sizeof open);
    for (uint32_t i = 0; i < plan->islands.count; i++) {
        tum_island *island = &plan->islands.items[i];
        island->part = TUM_NONE;
        if (sim->settings.sleep && island->least_rest_s >= TUM_SLEEP_AFTER_S && !(island->marks & TUM_CARRIED))
            continue;
        if (island->count >= CUT_BODIES) {
            island->cut = plan->cuts.count;
            array_push(&plan->cuts, (tum_cut){.bounds = AABB_EMPTY, .island = i});
            continue;
        }
        tum_part part = {.role = TUM_WHOLE_PART,
                         .effort = tum_choose_effort(sim, island),
                         .articulated = island->marks & TUM_ARTICULATED};
        uint32_t *batch = &open[part.articulated][part.effort.cushion][part.effort.substeps];
        if (*batch == TUM_NONE || plan->parts.items[*batch].node_count >= BATCH_BODIES) *batch = add_part(plan, part);
        plan->parts.items[*batch].node_count += island->count;
        island->part = *batch;
    }
}

// ---- Cutting

static tum_cut *cut_of(const tum_plan *plan, const recruit *member) {
    uint32_t cut = plan->islands.items[member->island].cut;
    return cut == TUM_NONE ? NULL : &plan->cuts.items[cut];
}

static void measure_cuts(const tum_sim *sim, tum_plan *plan) {
    for (recruit *member = plan->recruits.items; member < plan->recruits.items + plan->recruits.count; member++) {
        tum_cut *cut = cut_of(plan, member);
        if (!cut) continue;
        const tum_motion_lanes *motion = tum_motion_of(sim, member->slot);
        uint32_t lane = member->slot % LANES;
        dv3 center = {motion->x[lane], motion->y[lane], motion->z[lane]};
        if (cut->bounds.low.x == INFINITY) cut->origin = center;
        member->at = dv3_relative(center, cut->origin);
        cut->bounds = aabb_include(cut->bounds, member->at);
    }
    plan->cells.count = 0;
    for (tum_cut *cut = plan->cuts.items; cut < plan->cuts.items + plan->cuts.count; cut++) {
        const tum_island *island = &plan->islands.items[cut->island];
        v3 size = v3_sub(cut->bounds.high, cut->bounds.low);
        float length = f_max(v3_largest(size), 1e-6f);
        cut->axis = size.x >= 0.9f * length ? 0 : size.z >= 0.9f * length ? 2 : 1;
        length = f_max(v3_at(size, cut->axis), 1e-6f);
        cut->cell_count =
            (uint32_t)f_clamp(length * (float)island->count / (CELL_RADII * island->total_radius), 1, MOST_CELLS);
        cut->cells_per_m = (float)cut->cell_count / length;
        cut->first_cell = plan->cells.count;
        array_resize(&plan->cells, cut->first_cell + cut->cell_count);
        memset(plan->cells.items + cut->first_cell, 0, cut->cell_count * sizeof(uint32_t));
    }
}

// Merges cells into slabs of about equal size. Each cell's count of bodies becomes its part.
static void make_slabs(const tum_sim *sim, tum_plan *plan, const tum_cut *cut) {
    tum_island *island = &plan->islands.items[cut->island];
    tum_part part = {.role = TUM_STRAY_PART,
                     .leader = plan->parts.count,
                     .effort = tum_choose_effort(sim, island),
                     .articulated = island->marks & TUM_ARTICULATED};
    island->part = add_part(plan, part);
    uint64_t wanted = u32_max(u32_min(island->count / SLAB_BODIES, MOST_SLABS) / 4, 1) * 4ul, passed = 0,
             share = UINT64_MAX;
    uint32_t slabs = 0;
    for (uint32_t *cell = plan->cells.items + cut->first_cell;
         cell < plan->cells.items + cut->first_cell + cut->cell_count; cell++) {
        uint64_t here = (passed + *cell / 2) * wanted / island->count;
        if (*cell && here != share) {
            part.role = slabs++ % 2 ? TUM_ODD_SLAB : TUM_EVEN_SLAB;
            add_part(plan, part);
            share = here;
        }
        passed += *cell;
        plan->parts.items[plan->parts.count - 1].node_count += *cell;
        *cell = plan->parts.count - 1;
    }
    for (uint32_t i = island->part; i < plan->parts.count; i++) plan->parts.items[i].slab_count = slabs;
}

static void cut_islands(const tum_sim *sim, tum_plan *plan) {
    measure_cuts(sim, plan);
    for (recruit *member = plan->recruits.items; member < plan->recruits.items + plan->recruits.count; member++) {
        const tum_cut *cut = cut_of(plan, member);
        if (!cut) continue;
        float along = v3_at(v3_sub(member->at, cut->bounds.low), cut->axis) * cut->cells_per_m;
        member->part = cut->first_cell + (uint32_t)f_clamp(along, 0, (float)cut->cell_count - 1);
        plan->cells.items[member->part]++;
    }
    for (uint32_t i = 0; i < plan->cuts.count; i++) make_slabs(sim, plan, &plan->cuts.items[i]);
}

// ---- Numbering

static uint32_t padded(uint32_t count) { return (count + LANES - 1) / LANES * LANES; }

static void lay_out_parts(tum_plan *plan) {
    tum_part *parts = plan->parts.items;
    uint32_t nodes = 0;
    for (uint32_t i = 0; i < plan->parts.count; i++) {
        parts[i].first_node = nodes;
        nodes += parts[i].span = padded(parts[i].node_count);
    }
    for (uint32_t i = 0; i < plan->parts.count; i++) {
        if (parts[i].role == TUM_WHOLE_PART) continue;
        uint32_t last = parts[i].leader + parts[i].slab_count;
        const tum_part *furthest = &parts[parts[i].role == TUM_STRAY_PART ? last : u32_min(i + 1, last)];
        parts[i].span = furthest->first_node + padded(furthest->node_count) - parts[i].first_node;
    }
    array_resize(&plan->nodes, nodes);
    for (uint32_t i = 0; i < plan->parts.count; i++) {
        for (uint32_t k = parts[i].node_count; k < padded(parts[i].node_count); k++)
            plan->nodes.items[parts[i].first_node + k] = (tum_node){.slot = TUM_NONE};
        parts[i].node_count = 0;
    }
}

static void number_nodes(tum_sim *sim, tum_plan *plan) {
    lay_out_parts(plan);
    for (const recruit *member = plan->recruits.items; member < plan->recruits.items + plan->recruits.count; member++) {
        const tum_island *island = &plan->islands.items[member->island];
        if (island->part == TUM_NONE) {
            plan->by_slot.items[member->slot] = TUM_NONE;
            tum_sets_of(sim, member->slot)->drowsy |= tum_lane_bit(member->slot);
            atomic_store_explicit(&sim->unsettled, true, memory_order_relaxed);
            continue;
        }
        uint32_t index = island->cut == TUM_NONE ? island->part : plan->cells.items[member->part];
        tum_part *part = &plan->parts.items[index];
        uint32_t node = plan->by_slot.items[member->slot] = part->first_node + part->node_count++;
        plan->nodes.items[node] = (tum_node){.slot = member->slot,
                                             .part = index,
                                             .grounded = island->marks & TUM_GROUNDED,
                                             .carried = island->marks & TUM_CARRIED};
    }
}

void tum_make_plan(tum_sim *sim, tum_plan *plan) {
    plan->parts.count = plan->nodes.count = plan->islands.count = plan->cuts.count = plan->recruits.count = 0;
    plan->workspace_count = 0;
    for (int role = 0; role < TUM_PART_ROLES; role++) plan->by_role[role].count = 0;
    uint32_t links = 0;
    for (uint32_t i = 0; i < sim->graph->chunk_count; i++) links += sim->graph->chunks[i].links.count;
    if (!links) return;
    find_islands(sim, plan);
    batch_islands(sim, plan);
    if (plan->cuts.count) cut_islands(sim, plan);
    number_nodes(sim, plan);
    if (plan->parts.count) tum_deal_links(sim, plan);
}
