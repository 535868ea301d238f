// Divides a step's islands into *batches*, the units of the solver's work. The plan follows from the state alone, never
// from the number of threads.
//
// Small islands are batched whole, and one worker takes such a batch through every substep while it stays in its cache.
// A large island is split along a long side into *partitions*, each a batch. A partition's constraints reach only into
// the next one, so all the even partitions can be solved at once, and then all the odd. The few constraints that reach
// further form the island's *overflow* batch, which has no bodies of its own.
#pragma once
#include "core/base/arena.h"
#include "core/contacts/constraint_graph.h"
#include "core/solver/jams.h"
#include "core/solver/mechanism_list.h"

typedef enum { TUM_OVERFLOW, TUM_EVEN_PARTITION, TUM_ODD_PARTITION, TUM_WHOLE_ISLANDS } tum_batch_role;

// The most substeps that an island is given, whatever its error.
enum { TUM_MOST_SUBSTEPS_TAKEN = 240 };

typedef struct {
    uint32_t first_node, node_count; // its own bodies
    uint32_t node_span;              // how many nodes from the first its constraints may touch
    uint32_t first_constraint, constraint_count;
    uint32_t place;                // in a split island: 0 for the overflow, which the partitions follow
    uint32_t partition_count;      // of a split island
    uint32_t first_cell, end_cell; // of a partition
    uint32_t first_mechanism, mechanism_count;
    uint32_t island_count;
    uint32_t substeps;
    tum_batch_role role;
    bool articulated; // it has joints
    bool may_jam;     // its contacts are looked through for jams
} tum_batch;

// A dynamic body's place in the solver.
typedef struct {
    uint32_t slot; // TUM_NONE for padding
    uint32_t batch, island;
    float island_mass, heaviest;                         // kg: of all its island's bodies, and of the heaviest
    uint8_t substeps;                                    // as planned
    bool grounded, driven, swinging, supported, in_heap; // its island is
    bool may_fall_freely; // as far as its island's joints and contacts go: see `acceleration` in tum_solver_body
    bool forced;          // see jams.h
    // Set while solving.
    bool out_of_bounds;
    bool left_aabb; // it has ended outside its fat AABB
    bool deflected; // it has ended far from its predicted path
} tum_node;

// What planning needs to know of an island's bodies.
typedef struct {
    uint32_t count;
    uint8_t flags;
    // Whether all are nearly still, and any has wheels. Both are false unless it may sleep, and may be made less stiff.
    bool is_calm, has_vehicle;
    float least_sleep_time;
    float most_wanted;              // substeps
    float most_spin2;               // (rad/s)^2: that its joints must follow
    float total_stiffness;          // see effort.h
    float total_substeps;           // that they had in the last step
    float total_radius;             // m
    float thinnest_new;             // m: of those that the solver has not met, or infinity
    float mass, lightest, heaviest; // kg
    aabb centers;                   // from its first body's
    v3 slot_distance;               // how far it is along each axis from each slot's body to the next's, in all
    uint32_t batch;                 // the first; TUM_NONE if it goes to sleep
    uint32_t split;                 // TUM_NONE unless it is split into partitions
} tum_island;

// Neighbouring slots that are in one island.
typedef struct {
    uint32_t root, first_slot, island;
    uint32_t first_node; // unless its island is split
    tum_island summary;
} tum_run;

enum { TUM_RUN_CHUNKS = 32 };

// The runs that one job found. They are in the arena.
typedef struct {
    _Alignas(64) tum_run *runs, *end;
} tum_run_chunk;

// How a large island is split: into equal cells along an axis, which are then merged into partitions.
typedef struct {
    int axis;
    float cells_per_m;
    uint32_t first_cell, cell_count, island;
} tum_split;

// Zero but for the three pointers is an empty one.
typedef struct tum_plan {
    tum_body_store *bodies;
    tum_constraint_graph *graph;
    const tum_mechanism_list *mechanisms;

    TUM_ARRAY(tum_batch) batches; // those of whole islands first
    uint32_t whole_count;
    TUM_ARRAY(tum_node) nodes;             // each batch's start at a multiple of eight
    TUM_ARRAY(tum_constraint) constraints; // by batch
    tum_ranking batch_mechanisms;          // places in `mechanisms`, ranked by batch
    tum_indices by_slot;                   // each body's node; while planning, a root's island and then a body's cell
    tum_jams jams;
    TUM_ARRAY(tum_island) islands;

    // The rest is only used while planning.
    TUM_ARRAY(tum_split) splits;
    tum_run_chunk run_chunks[TUM_RUN_CHUNKS];
    uint32_t run_chunk_count;
    TUM_ARRAY(v3) places;   // by slot: its centre, from that of its island's first body
    tum_indices cells;      // in turn, how many bodies each has, and its batch
    tum_indices histograms; // by job: in turn, of bodies by cell, and of constraints by batch
} tum_plan;

#define FOR_EACH_RUN(run, plan)                                                                                        \
    for (tum_run_chunk *chunk_ = (plan)->run_chunks; chunk_ < (plan)->run_chunks + (plan)->run_chunk_count; chunk_++)  \
        for (tum_run *run = chunk_->runs; (run) < chunk_->end; (run)++)

static inline uint32_t tum_bundles_for(uint32_t bodies) { return (bodies + LANES - 1) / LANES; }

// Padded, so that two jobs never share a cache line.
static inline uint32_t tum_histogram_length(uint32_t bins) { return (bins + 15) / 16 * 16; }

static inline uint32_t *tum_cell_histogram(const tum_plan *plan, uint32_t chunk) {
    return plan->histograms.items + (size_t)chunk * tum_histogram_length(plan->cells.count);
}

// Islands that have been still for long enough are marked sleepy, and left out. `arena` is for scratch.
void tum_make_plan(tum_plan *plan, tum_arena *arena);
void tum_plan_free(tum_plan *plan);

// ---- Its parts, each in a file of its own

// Fills in `islands`, `run_chunks` and `places` from the graph's forest, and clears that.
void tum_find_islands(tum_plan *plan, tum_arena *arena);
// Fills in `nodes` and `by_slot`, once each island or cell has its batch.
void tum_number_nodes(tum_plan *plan);
// Copies the graph's constraints into `constraints`, by batch.
void tum_sort_constraints(tum_plan *plan);
// Fills in `jams` from those, and takes from the contacts of a jammed island any load past what it may bear.
void tum_find_jams(tum_plan *plan);
