#include "core/dynamics/solver/plan.h"

#include "core/dynamics/flight.h"

enum {
    BATCH_BODIES = 128,
    CUT_BODIES = 1024, // an island this large is cut into slabs
    SLAB_BODIES = 320,
    MOST_SLABS = 64,
    MOST_CELLS = 1024,
};

static const float LONG_SHARE = 0.8f;
static const float CELL_RADII = 2.2f; // a cell is wider than two touching bodies, so few links skip a slab

void tum_plan_free(tum_plan *plan) {

    void *arrays[] = {plan->parts.items,  plan->nodes.items, plan->links.items,   plan->islands.items, plan->cuts.items,
                      plan->places.items, plan->cells.items, plan->by_slot.items, plan->tallies.items};
    for (size_t i = 0; i < TUM_COUNT_OF(arrays); i++) free(arrays[i]);
}

static uint32_t add_part(tum_plan *plan, tum_part part) {
    plan->whole_count += part.role == TUM_WHOLE_PART;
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
            array_push(&plan->cuts, (tum_cut){.island = i});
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

// Of the long sides, the one that the slots follow best, so that a slab's bodies lie together in memory.
static int axis_to_cut(v3 size, v3 wander) {
    int best = size.x >= v3_largest(size) ? 0 : size.z >= size.y ? 2 : 1;
    for (int axis = 0; axis < 3; axis++)
        if (v3_at(size, axis) >= LONG_SHARE * v3_largest(size) && 2 * v3_at(wander, axis) < v3_at(wander, best))
            best = axis;
    return best;
}

static void measure_cuts(tum_plan *plan) {
    plan->cells.count = 0;
    for (tum_cut *cut = plan->cuts.items; cut < plan->cuts.items + plan->cuts.count; cut++) {
        const tum_island *island = &plan->islands.items[cut->island];
        v3 size = v3_sub(island->centers.high, island->centers.low);
        cut->axis = axis_to_cut(size, island->wander);
        float length = f_max(v3_at(size, cut->axis), 1e-6f);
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
            part.role = slabs % 2 ? TUM_ODD_SLAB : TUM_EVEN_SLAB;
            part.place = ++slabs;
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
    measure_cuts(plan);
    FOR_EACH_RUN(run, plan) {
        const tum_island *island = &plan->islands.items[run->island];
        if (island->cut == TUM_NONE) continue;
        const tum_cut cut = plan->cuts.items[island->cut];
        for (uint32_t slot = run->first_slot; slot < run->first_slot + run->summary.count; slot++) {
            float along =
                (v3_at(plan->places.items[slot], cut.axis) - v3_at(island->centers.low, cut.axis)) * cut.cells_per_m;
            uint32_t cell = plan->by_slot.items[slot] =
                cut.first_cell + (uint32_t)f_clamp(along, 0, (float)cut.cell_count - 1);
            plan->cells.items[cell]++;
        }
    }
    for (uint32_t i = 0; i < plan->cuts.count; i++) make_slabs(sim, plan, &plan->cuts.items[i]);
}

// ---- Numbering

static uint32_t padded(uint32_t count) { return eights_for(count) * LANES; }

static void lay_out_parts(tum_plan *plan) {
    tum_part *parts = plan->parts.items;
    uint32_t nodes = 0;
    for (uint32_t i = 0; i < plan->parts.count; i++) {
        parts[i].first_node = nodes;
        nodes += parts[i].span = padded(parts[i].node_count);
    }
    for (uint32_t i = 0; i < plan->parts.count; i++) {
        if (parts[i].role == TUM_WHOLE_PART) continue;
        uint32_t last = i - parts[i].place + parts[i].slab_count;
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

static void mark_drowsy(tum_sim *sim, tum_plan *plan, const tum_run *run) {
    for (uint32_t slot = run->first_slot; slot < run->first_slot + run->summary.count; slot++) {
        plan->by_slot.items[slot] = TUM_NONE;
        tum_sets_of(sim, slot)->drowsy |= tum_lane_bit(slot);
    }
    atomic_store_explicit(&sim->unsettled, true, memory_order_relaxed);
}

// `by_slot` goes from holding each body's cell, if its island is cut, to holding its node.
static void number_nodes(tum_sim *sim, tum_plan *plan) {
    lay_out_parts(plan);
    FOR_EACH_RUN(run, plan) {
        const tum_island *island = &plan->islands.items[run->island];
        if (island->part == TUM_NONE) {
            mark_drowsy(sim, plan, run);
            continue;
        }
        bool grounded = island->marks & TUM_GROUNDED, carried = island->marks & TUM_CARRIED;
        for (uint32_t slot = run->first_slot; slot < run->first_slot + run->summary.count; slot++) {
            uint32_t index = island->cut == TUM_NONE ? island->part : plan->cells.items[plan->by_slot.items[slot]];
            tum_part *part = &plan->parts.items[index];
            uint32_t node = plan->by_slot.items[slot] = part->first_node + part->node_count++;
            plan->nodes.items[node] = (tum_node){.slot = slot,
                                                 .part = index,
                                                 .heft = island->heaviest * (float)island->count,
                                                 .grounded = grounded,
                                                 .carried = carried};
        }
    }
}

void tum_make_plan(tum_sim *sim, tum_plan *plan, tum_arena *arena) {
    plan->parts.count = plan->nodes.count = plan->islands.count = plan->cuts.count = 0;
    plan->whole_count = 0;
    bool has_islands = false;
    for (uint32_t i = 0; i < sim->graph->chunk_count; i++)
        has_islands |= sim->graph->chunks[i].has_joined || sim->graph->chunks[i].links.count;
    if (!has_islands) return;
    tum_find_islands(sim, plan, arena);
    batch_islands(sim, plan);
    if (plan->cuts.count) cut_islands(sim, plan);
    number_nodes(sim, plan);
    if (plan->parts.count) tum_deal_links(sim, plan);
}
