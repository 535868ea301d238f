// The structure of a mechanism's equations, worked out once for all that are joined alike.
//
// With J the joints' rows and M the bodies' masses, the impulses solve A l = b, where A = J M^-1 J^T. Two rows are
// coupled if they share a body, so A is sparse. Its joints are put in the order of minimum degree (Tinney and Walker,
// 1967), in which the factors A = L D L^T of a tree have no entries that A lacks (Baraff, 1996), and those of a few
// loops have few. The factorisation is then a fixed list of multiplications, which mechanism_lanes.c runs.
#pragma once
#include "core/base/memory.h"
#include "core/base/table.h"

// It has no padding, since it is hashed.
typedef struct {
    uint32_t body[2]; // among the mechanism's, or TUM_NONE for one that it can't move
    uint8_t kind;     // a tum_constraint_kind
    uint8_t locked;   // rows that are held at zero
    uint8_t layout;   // TUM_JOINT_BOUNDS_ bits, each of which adds a row
    uint8_t rows;     // in all
} tum_topology_joint;

// One body's part of an entry of A. Each factor is a row's part on one of its bodies, numbered 2 row + side.
typedef struct {
    uint32_t entry, factors[2];
} tum_product;

typedef struct {
    uint64_t hash; // of `joints`
    TUM_ARRAY(tum_topology_joint) joints;
    uint32_t body_count;
    uint32_t rank;  // the list's: its place among those in use, or TUM_NONE
    bool is_direct; // its factors are small enough to be worth it. If not, what follows is empty.
    bool has_loops; // through its own bodies, or through the world

    uint32_t row_count;
    tum_indices first_rows;    // by joint
    tum_indices column_starts; // by row, and one more: its entries, the diagonal first
    tum_indices entry_rows;    // by entry
    TUM_ARRAY(tum_product) products;
    tum_indices updates; // for each column, and each pair i >= k of its entries below the diagonal: the entry (i, k)
} tum_topology;

tum_topology *tum_topology_create(const tum_topology_joint *joints, uint32_t joint_count, uint32_t body_count,
                                  uint64_t hash);
void tum_topology_destroy(tum_topology *topology);
