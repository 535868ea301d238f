// The structure of a mechanism's equations, worked out once for all that are joined alike.
//
// With J the joints' rows and M the bodies' masses, the impulses solve A l = b, where A = J M^-1 J^T. Two rows are
// coupled if they share a body, so A is sparse. Its joints are put in the order of minimum degree (Tinney and Walker,
// 1967), in which the factors A = L D L^T of a tree have no entries that A lacks (Baraff, 1996), and those of a few
// loops have few. The factorisation is then a fixed list of multiplications, which mechanism_lanes.c runs.
#pragma once
#include "core/base/memory.h"
#include "core/base/table.h"
#include "core/contacts/constraint_kind.h"

// It has no padding, since it is hashed.
typedef struct {
    uint32_t body[2]; // among the mechanism's, or TUM_NONE for one that it can't move
    uint8_t kind;     // a tum_constraint_kind
    uint8_t locked;   // rows that are held at zero
    uint8_t layout;   // TUM_JOINT_BOUNDS_ bits, each of which adds a row
    uint8_t rows;     // in all
} tum_topology_joint;

// How many of its first rows hold its two anchors together along the world's axes: 3 or 0. These *anchor rows* are most
// of any mechanism's, and have so many zeros that they are worked on as a block.
static inline uint32_t tum_anchor_rows(const tum_topology_joint *joint) {
    return joint->kind == TUM_GENERAL_JOINTS + TUM_SLIDER || joint->kind == TUM_GENERAL_JOINTS + TUM_DISTANCE ? 0 : 3;
}

typedef struct {
    uint32_t joints[2]; // among the mechanism's, or TUM_NONE for one that has no body that it moves
} tum_topology_gear;

// All that a topology follows from.
typedef struct {
    TUM_ARRAY(tum_topology_joint) joints;
    TUM_ARRAY(tum_topology_gear) gears;
    uint32_t body_count;
    bool is_train; // it is the geared joints of an assembly whose other joints are iterated
} tum_topology_description;

// One body's part of an entry of A. Each factor is a row's part on one of its bodies, numbered 2 row + side. A gear
// has two halves, as if it were two rows, and the second is numbered after all the true rows.
typedef struct {
    uint32_t entry, factors[2];
    uint32_t count; // it stands for this many: the next entry's has the same first factor, and the next row's second
} tum_product;

// The same for two joints' anchor rows, or for the lower triangle of one joint's own. The factors are their first
// rows'.
typedef struct {
    uint32_t entries[3]; // by column: the first of this block
    uint32_t factors[2];
} tum_anchor_product;

typedef struct {
    uint64_t hash; // of its description, which follows
    TUM_ARRAY(tum_topology_joint) joints;
    TUM_ARRAY(tum_topology_gear) gears;
    uint32_t body_count;
    bool is_train;
    uint32_t rank;  // the list's: its place among those in use, or TUM_NONE
    bool is_direct; // its factors are small enough to be worth it. If not, what follows is empty.
    bool has_loops; // through its own bodies, or through the world

    uint32_t row_count;
    tum_indices first_rows;    // by joint, and then by gear
    tum_indices column_starts; // by row, and one more: its entries, the diagonal first
    tum_indices entry_rows;    // by entry
    TUM_ARRAY(tum_product) products;
    TUM_ARRAY(tum_anchor_product) anchor_products;
    // The columns are taken in turn as *supernodes*, of 3 or 1, which have entries in the same rows below themselves.
    tum_indices widths;
    tum_indices updates; // for each supernode, and each pair i >= k of those rows: the entry (i, k)
} tum_topology;

// A gear's four *ends* are its first joint's bodies and then its second's. TUM_NONE for one that it can't move.
static inline uint32_t tum_body_at_gear_end(const tum_topology *t, uint32_t gear, int end) {
    uint32_t joint = t->gears.items[gear].joints[end / 2];
    return joint == TUM_NONE ? TUM_NONE : t->joints.items[joint].body[end % 2];
}

uint64_t tum_hash_topology(const tum_topology_description *description);
bool tum_topology_matches(const tum_topology *topology, const tum_topology_description *description);
bool tum_are_same_topology(const tum_topology *a, const tum_topology *b);
tum_topology *tum_topology_create(const tum_topology_description *description, uint64_t hash);
void tum_topology_destroy(tum_topology *topology);
