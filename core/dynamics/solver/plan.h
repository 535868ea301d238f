// Divides a step's islands into parts, the units of the solver's work. It follows from the state alone, never from
// the number of threads.
//
// Small islands are batched into whole parts, which one worker takes through every substep while they stay in its
// cache. A large island is cut into slabs along a long side. A slab's links reach only into the next slab, so all
// the even slabs can be solved at once, and then all the odd. The few links that reach further form a stray part.
#pragma once
#include "core/base/arena.h"
#include "core/dynamics/graph.h"

typedef enum { TUM_STRAY_PART, TUM_EVEN_SLAB, TUM_ODD_SLAB, TUM_WHOLE_PART } tum_part_role;

// A part's needs: what calls for more passes than usual.
enum { TUM_BOUNCES = 1, TUM_OVERLAPS = 2 };

enum { TUM_CUSHIONS = 5 };

typedef struct {
    uint32_t substeps;
    uint32_t cushion; // damps a heavy body's blow on a light one: 0 for none, and each step up doubles the leak
} tum_effort;

typedef struct {
    uint32_t first_node, node_count; // its own bodies
    uint32_t span;                   // how many nodes from the first its links may touch
    uint32_t first_link, link_count;
    uint32_t place;      // in its island: 0 for the stray part, which the slabs follow
    uint32_t slab_count; // likewise
    tum_effort effort;
    tum_part_role role;
    bool articulated; // it has joints

} tum_part;

// A dynamic body's place in the solver.
typedef struct {
    uint32_t slot, part;
    float heft; // at least its island's mass
    bool grounded, carried;
    bool lost, wayward, struck; // set while solving: out of bounds; out of its box; far from its foreseen path
} tum_node;

typedef struct {
    uint32_t count;
    uint8_t marks;
    float least_rest_s;
    float total_strain, most_strain, total_substeps, total_radius;
    float lightest, heaviest, thinnest; // kg, kg, m
    aabb centers;                       // from its root's
    v3 wander;                          // how far, along each axis, it is from slot to slot in all
    aabb travels;                       // holds each body's foreseen travel
    uint32_t part;                      // TUM_NONE if it goes to sleep
    uint32_t cut;                       // TUM_NONE unless it is cut into slabs
} tum_island;

static inline uint32_t eights_for(uint32_t bodies) { return (bodies + LANES - 1) / LANES; }

// What an island needs to be stiff enough.
tum_effort tum_choose_effort(const tum_sim *sim, const tum_island *island);

// Neighbouring slots that are in one island.
typedef struct {
    uint32_t root, first_slot, island;
    tum_island summary;
} tum_run;

enum { TUM_CENSUS_CHUNKS = 32 };

typedef struct {
    _Alignas(64) tum_run *runs, *end; // in the arena
} tum_census;

typedef struct {
    int axis;
    float cells_per_m;
    uint32_t first_cell, cell_count, island;
} tum_cut;

typedef struct {
    TUM_ARRAY(tum_part) parts; // the whole ones first
    uint32_t whole_count;
    TUM_ARRAY(tum_node) nodes; // each part's start at a multiple of eight
    TUM_ARRAY(tum_link) links;

    TUM_ARRAY(tum_island) islands;
    TUM_ARRAY(tum_cut) cuts;
    tum_census census[TUM_CENSUS_CHUNKS];
    uint32_t census_count;
    TUM_ARRAY(v3) places; // by slot: its centre, from its root's
    tum_indices cells, by_slot, tallies;
} tum_plan;

#define FOR_EACH_RUN(run, plan)                                                                                        \
    for (tum_census *census_ = (plan)->census; census_ < (plan)->census + (plan)->census_count; census_++)             \
        for (tum_run *run = census_->runs; (run) < census_->end; (run)++)

// Fills in `islands`, `census` and `places` from the graph's forest, and clears that.
void tum_find_islands(tum_sim *sim, tum_plan *plan, tum_arena *arena);
// Islands that have rested long enough are marked drowsy, and left out. `arena` is for scratch.
void tum_make_plan(tum_sim *sim, tum_plan *plan, tum_arena *arena);
// The second half of that: sorts the graph's links into the parts.
void tum_deal_links(tum_sim *sim, tum_plan *plan);
void tum_plan_free(tum_plan *plan);
