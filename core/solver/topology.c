#include "core/solver/topology.h"

#include <assert.h>
#include <string.h>

// These bound the cost of a direct solve to about that of the substeps that iterating would need. A net is past them.
enum {
    WIDEST_COLUMN = 128,     // rows
    MOST_WORK_A_ROW = 256,   // multiplications, on average
    FREE_WORK = 100000,      // which any mechanism may have besides
    LINKAGE_WORK = 1500000,  // in place of that, for one whose loops may act as long levers: see is_linkage
    MOST_TANGLED_LOOPS = 128 // with more, and one to every three joints, the ordering is not worth trying
};

// The graph of the joints, which gains edges as they are eliminated.
typedef struct {
    tum_topology *topology;
    tum_indices *at_body;                 // by body: 2 joint + side
    tum_indices *neighbours;              // by joint; once it is eliminated, those that come later
    uint32_t *widths;                     // by joint: its rows and its neighbours', or TUM_NONE once eliminated
    tum_indices queue[WIDEST_COLUMN + 1]; // by width; an entry whose width has changed is passed over
    tum_indices order;
} elimination;

static void connect(elimination *e, uint32_t joint, uint32_t other) {
    tum_indices *list = &e->neighbours[joint];
    for (uint32_t i = 0; i < list->count; i++)
        if (list->items[i] == other) return;
    if (other == joint) return;
    array_push(list, other);
    e->widths[joint] += e->topology->joints.items[other].rows;
}

static void disconnect(elimination *e, uint32_t joint, uint32_t other) {
    tum_indices *list = &e->neighbours[joint];
    uint32_t at = 0;
    while (list->items[at] != other) at++;
    list->items[at] = list->items[--list->count];
    e->widths[joint] -= e->topology->joints.items[other].rows;
}

static void enqueue(elimination *e, uint32_t joint) {
    if (e->widths[joint] <= WIDEST_COLUMN) array_push(&e->queue[e->widths[joint]], joint);
}

// The joint of least width, or TUM_NONE if all are too wide.
static uint32_t dequeue(elimination *e) {
    for (uint32_t width = 0; width <= WIDEST_COLUMN; width++) {
        while (e->queue[width].count) {
            uint32_t joint = e->queue[width].items[--e->queue[width].count];
            if (e->widths[joint] == width) return joint;
        }
    }
    return TUM_NONE;
}

// Returns false if one body has too many rows on it.
static bool build_graph(elimination *e) {
    const tum_topology *t = e->topology;
    for (uint32_t joint = 0; joint < t->joints.count; joint++) {
        e->widths[joint] = t->joints.items[joint].rows;
        for (uint32_t side = 0; side < 2; side++) {
            uint32_t body = t->joints.items[joint].body[side];
            if (body != TUM_NONE) array_push(&e->at_body[body], 2 * joint + side);
        }
    }
    for (const tum_indices *at = e->at_body; at < e->at_body + t->body_count; at++) {
        if (at->count > WIDEST_COLUMN) return false;
        for (uint32_t i = 0; i < at->count; i++)
            for (uint32_t k = 0; k < at->count; k++) connect(e, at->items[i] / 2, at->items[k] / 2);
    }
    return true;
}

// Loops of balls alone or of welds alone are well conditioned, and iterate well. Loops of hinges, sliders and rods can
// be all but locked, and then a gap too small to see lets their bodies move far.
static bool is_linkage(const tum_topology *t) {
    for (uint32_t i = 0; i < t->joints.count; i++) {
        const tum_topology_joint *joint = &t->joints.items[i];
        if (joint->locked != 3 && joint->locked != 6) return true;
    }
    return false;
}

// Eliminating a joint couples all its neighbours to each other. Returns false if that comes to too much work.
static bool order_joints(elimination *e) {
    const tum_topology *t = e->topology;
    for (uint32_t joint = 0; joint < t->joints.count; joint++) enqueue(e, joint);
    int64_t allowance = is_linkage(t) ? LINKAGE_WORK : FREE_WORK;
    while (e->order.count < t->joints.count) {
        uint32_t joint = dequeue(e);
        if (joint == TUM_NONE) return false;
        int64_t width = e->widths[joint];
        allowance += t->joints.items[joint].rows * (MOST_WORK_A_ROW - width * width / 2);
        if (allowance < 0) return false;

        array_push(&e->order, joint);
        e->widths[joint] = TUM_NONE;
        const tum_indices *later = &e->neighbours[joint];
        for (uint32_t i = 0; i < later->count; i++) {
            disconnect(e, later->items[i], joint);
            for (uint32_t k = 0; k < later->count; k++) connect(e, later->items[i], later->items[k]);
            enqueue(e, later->items[i]);
        }
    }
    return true;
}

// ---- From joints to rows

static void sort_by_first_row(const tum_topology *t, tum_indices *joints) {
    for (uint32_t i = 1; i < joints->count; i++) {
        uint32_t joint = joints->items[i];
        uint32_t at = i;
        for (; at > 0 && t->first_rows.items[joints->items[at - 1]] > t->first_rows.items[joint]; at--)
            joints->items[at] = joints->items[at - 1];
        joints->items[at] = joint;
    }
}

// Adds the entries of one column that lie in the rows of `other`, from its row `from` on.
static void add_entries(tum_topology *t, uint32_t joint, uint32_t column, uint32_t other, uint32_t from) {
    const tum_topology_joint *own = &t->joints.items[joint];
    const tum_topology_joint *theirs = &t->joints.items[other];
    for (uint32_t row = from; row < t->first_rows.items[other] + theirs->rows; row++) {
        for (uint32_t sides = 0; sides < 4; sides++) {
            uint32_t body = own->body[sides / 2];
            if (body == TUM_NONE || body != theirs->body[sides % 2]) continue;
            array_push(&t->products, (tum_product){.entry = t->entry_rows.count,
                                                   .factors = {2 * column + sides / 2, 2 * row + sides % 2}});
        }
        array_push(&t->entry_rows, row);
    }
}

static void lay_out_columns(elimination *e) {
    tum_topology *t = e->topology;
    array_resize(&t->first_rows, t->joints.count);
    for (uint32_t i = 0; i < e->order.count; i++) {
        t->first_rows.items[e->order.items[i]] = t->row_count;
        t->row_count += t->joints.items[e->order.items[i]].rows;
    }
    for (uint32_t i = 0; i < e->order.count; i++) {
        uint32_t joint = e->order.items[i];
        tum_indices *later = &e->neighbours[joint];
        sort_by_first_row(t, later);
        for (uint32_t row = 0; row < t->joints.items[joint].rows; row++) {
            uint32_t column = t->first_rows.items[joint] + row;
            array_push(&t->column_starts, t->entry_rows.count);
            add_entries(t, joint, column, joint, column);
            for (uint32_t k = 0; k < later->count; k++)
                add_entries(t, joint, column, later->items[k], t->first_rows.items[later->items[k]]);
        }
    }
    array_push(&t->column_starts, t->entry_rows.count);
}

static void list_updates(tum_topology *t) {
    const uint32_t *starts = t->column_starts.items;
    const uint32_t *rows = t->entry_rows.items;
    for (uint32_t column = 0; column < t->row_count; column++) {
        for (uint32_t k = starts[column] + 1; k < starts[column + 1]; k++) {
            uint32_t target = starts[rows[k]];
            for (uint32_t i = k; i < starts[column + 1]; i++) {
                while (rows[target] != rows[i]) target++;
                assert(target < starts[rows[k] + 1]);
                array_push(&t->updates, target);
            }
        }
    }
}

static void analyse(tum_topology *t) {
    elimination e = {.topology = t,
                     .at_body = tum_alloc(t->body_count, sizeof *e.at_body),
                     .neighbours = tum_alloc(t->joints.count, sizeof *e.neighbours),
                     .widths = tum_alloc(t->joints.count, sizeof *e.widths)};
    t->is_direct = build_graph(&e) && order_joints(&e);
    if (t->is_direct) {
        lay_out_columns(&e);
        list_updates(t);
    }
    for (uint32_t i = 0; i < t->body_count; i++) array_free(&e.at_body[i]);
    for (uint32_t i = 0; i < t->joints.count; i++) array_free(&e.neighbours[i]);
    for (uint32_t i = 0; i <= WIDEST_COLUMN; i++) array_free(&e.queue[i]);
    array_free(&e.order);
    free(e.at_body);
    free(e.neighbours);
    free(e.widths);
}

tum_topology *tum_topology_create(const tum_topology_joint *joints, uint32_t joint_count, uint32_t body_count,
                                  uint64_t hash) {
    assert(joint_count > 0 && joint_count + 1 >= body_count);
    tum_topology *t = tum_alloc(1, sizeof *t);
    t->hash = hash;
    t->body_count = body_count;
    t->rank = TUM_NONE;
    array_resize(&t->joints, joint_count);
    memcpy(t->joints.items, joints, joint_count * sizeof *joints);

    uint32_t anchors = 0;
    for (uint32_t i = 0; i < joint_count; i++)
        anchors += joints[i].body[0] == TUM_NONE || joints[i].body[1] == TUM_NONE;
    uint32_t own_loops = joint_count - anchors - (body_count - 1);
    t->has_loops = own_loops > 0 || anchors > 1;
    if (own_loops <= MOST_TANGLED_LOOPS || 3 * own_loops < joint_count) analyse(t);
    return t;
}

void tum_topology_destroy(tum_topology *topology) {
    array_free(&topology->joints);
    array_free(&topology->first_rows);
    array_free(&topology->column_starts);
    array_free(&topology->entry_rows);
    array_free(&topology->products);
    array_free(&topology->updates);
    free(topology);
}
