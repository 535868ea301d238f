#include "core/solver/topology.h"

#include <assert.h>
#include <string.h>
#include <xxhash.h>

#include "core/base/maths.h"

// These bound the cost of a direct solve to about that of the substeps that iterating would need. A net is past them.
enum {
    WIDEST_COLUMN = 128,     // rows
    MOST_WORK_A_ROW = 256,   // multiplications, on average
    FREE_WORK = 100000,      // which any mechanism may have besides
    LINKAGE_WORK = 1500000,  // in place of that, for one whose loops may act as long levers: see is_linkage
    MOST_TANGLED_LOOPS = 128 // with more, and one to every three joints, the ordering is not worth trying
};
// Gears can't be iterated, so a train is allowed more.
enum { WIDEST_TRAIN_COLUMN = 400, TRAIN_WORK = 12000000 };

// A *node* is a joint, or is numbered after those and is a gear.
static uint32_t count_nodes(const tum_topology *t) { return t->joints.count + t->gears.count; }
static int ends_of(const tum_topology *t, uint32_t node) { return node < t->joints.count ? 2 : 4; }
static uint32_t rows_in(const tum_topology *t, uint32_t node) {
    return node < t->joints.count ? t->joints.items[node].rows : 1;
}
static uint32_t body_at(const tum_topology *t, uint32_t node, int end) {
    if (node < t->joints.count) return t->joints.items[node].body[end];
    return tum_body_at_gear_end(t, node - t->joints.count, end);
}

// The graph of the nodes, which gains edges as they are eliminated. Its "joints" include the gears.
typedef struct {
    tum_topology *topology;
    tum_indices *at_body;    // by body: its joints
    tum_indices *neighbours; // by joint; once it is eliminated, those that come later
    uint32_t *widths;        // by joint: its rows and its neighbours', or TUM_NONE once eliminated
    uint32_t widest;
    tum_indices *queue; // by width; an entry whose width has changed is passed over
    tum_indices order;
} elimination;

static void connect(elimination *e, uint32_t joint, uint32_t other) {
    tum_indices *list = &e->neighbours[joint];
    for (uint32_t i = 0; i < list->count; i++)
        if (list->items[i] == other) return;
    if (other == joint) return;
    array_push(list, other);
    e->widths[joint] += rows_in(e->topology, other);
}

static void disconnect(elimination *e, uint32_t joint, uint32_t other) {
    tum_indices *list = &e->neighbours[joint];
    uint32_t at = 0;
    while (list->items[at] != other) at++;
    list->items[at] = list->items[--list->count];
    e->widths[joint] -= rows_in(e->topology, other);
}

static void enqueue(elimination *e, uint32_t joint) {
    if (e->widths[joint] <= e->widest) array_push(&e->queue[e->widths[joint]], joint);
}

// The joint of least width, or TUM_NONE if all are too wide.
static uint32_t dequeue(elimination *e) {
    for (uint32_t width = 0; width <= e->widest; width++) {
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
    for (uint32_t joint = 0; joint < count_nodes(t); joint++) {
        e->widths[joint] = rows_in(t, joint);
        for (int end = 0; end < ends_of(t, joint); end++) {
            uint32_t body = body_at(t, joint, end);
            if (body != TUM_NONE) array_push(&e->at_body[body], joint);
        }
    }
    for (const tum_indices *at = e->at_body; at < e->at_body + t->body_count; at++) {
        if (at->count > e->widest) return false;
        for (uint32_t i = 0; i < at->count; i++)
            for (uint32_t k = 0; k < at->count; k++) connect(e, at->items[i], at->items[k]);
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
    for (uint32_t joint = 0; joint < count_nodes(t); joint++) enqueue(e, joint);
    int64_t allowance = is_linkage(t) ? LINKAGE_WORK : FREE_WORK;
    if (t->is_train) allowance = TRAIN_WORK;
    while (e->order.count < count_nodes(t)) {
        uint32_t joint = dequeue(e);
        if (joint == TUM_NONE) return false;
        int64_t width = e->widths[joint];
        allowance += rows_in(t, joint) * (MOST_WORK_A_ROW - width * width / 2);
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

// The number of a row's part on one of its node's ends: see tum_product.
static uint32_t factor_of(const tum_topology *t, uint32_t node, uint32_t row, int end) {
    return 2 * (end < 2 ? row : t->row_count + node - t->joints.count) + (uint32_t)end % 2;
}

static uint32_t anchor_rows_in(const tum_topology *t, uint32_t node) {
    return node < t->joints.count ? tum_anchor_rows(&t->joints.items[node]) : 0;
}

// Adds the entries of one column that lie in the rows of `other`, from its row `from` on.
static void add_entries(tum_topology *t, uint32_t node, uint32_t column, uint32_t other, uint32_t from) {
    uint32_t end = t->first_rows.items[other] + rows_in(t, other);
    bool is_anchor_row = column - t->first_rows.items[node] < anchor_rows_in(t, node);
    uint32_t past_block = is_anchor_row ? u32_max(from, t->first_rows.items[other] + anchor_rows_in(t, other)) : from;
    for (int own = 0; own < ends_of(t, node) && past_block < end; own++) {
        uint32_t body = body_at(t, node, own);
        for (int theirs = 0; body != TUM_NONE && theirs < ends_of(t, other); theirs++) {
            if (body != body_at(t, other, theirs)) continue;
            array_push(&t->products, (tum_product){.entry = t->entry_rows.count + past_block - from,
                                                   .factors = {factor_of(t, node, column, own),
                                                               factor_of(t, other, past_block, theirs)},
                                                   .count = end - past_block});
        }
    }
    for (uint32_t row = from; row < end; row++) array_push(&t->entry_rows, row);
}

// Once the node has its columns. `offset` is how many entries its first has above the other's rows.
static void add_anchor_products(tum_topology *t, uint32_t node, uint32_t other, uint32_t offset) {
    if (!anchor_rows_in(t, node) || !anchor_rows_in(t, other)) return;
    uint32_t first = t->first_rows.items[node];
    for (int own = 0; own < 2; own++) {
        for (int theirs = 0; theirs < 2; theirs++) {
            if (body_at(t, node, own) == TUM_NONE || body_at(t, node, own) != body_at(t, other, theirs)) continue;
            tum_anchor_product product = {
                .factors = {factor_of(t, node, first, own), factor_of(t, other, t->first_rows.items[other], theirs)}};
            for (uint32_t i = 0; i < 3; i++)
                product.entries[i] = t->column_starts.items[first + i] + (node == other ? 0 : offset - i);
            array_push(&t->anchor_products, product);
        }
    }
}

static void lay_out_columns(elimination *e) {
    tum_topology *t = e->topology;
    array_resize(&t->first_rows, count_nodes(t));
    for (uint32_t i = 0; i < e->order.count; i++) {
        t->first_rows.items[e->order.items[i]] = t->row_count;
        t->row_count += rows_in(t, e->order.items[i]);
    }
    for (uint32_t i = 0; i < e->order.count; i++) {
        uint32_t joint = e->order.items[i];
        tum_indices *later = &e->neighbours[joint];
        sort_by_first_row(t, later);
        for (uint32_t row = 0; row < rows_in(t, joint); row++) {
            uint32_t column = t->first_rows.items[joint] + row;
            array_push(&t->column_starts, t->entry_rows.count);
            add_entries(t, joint, column, joint, column);
            for (uint32_t k = 0; k < later->count; k++)
                add_entries(t, joint, column, later->items[k], t->first_rows.items[later->items[k]]);
        }
        add_anchor_products(t, joint, joint, 0);
        for (uint32_t k = 0, offset = rows_in(t, joint); k < later->count; offset += rows_in(t, later->items[k++]))
            add_anchor_products(t, joint, later->items[k], offset);
        for (uint32_t left = rows_in(t, joint); left; left -= left >= 3 ? 3 : 1)
            array_push(&t->widths, left >= 3 ? 3 : 1);
    }
    array_push(&t->column_starts, t->entry_rows.count);
}

static void list_updates(tum_topology *t) {
    const uint32_t *starts = t->column_starts.items;
    const uint32_t *rows = t->entry_rows.items;
    for (uint32_t supernode = 0, end = 0; supernode < t->widths.count; supernode++) {
        end += t->widths.items[supernode];
        uint32_t column = end - 1;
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
                     .neighbours = tum_alloc(count_nodes(t), sizeof *e.neighbours),
                     .widths = tum_alloc(count_nodes(t), sizeof *e.widths),
                     .widest = t->is_train ? WIDEST_TRAIN_COLUMN : WIDEST_COLUMN};
    e.queue = tum_alloc(e.widest + 1, sizeof *e.queue);
    t->is_direct = build_graph(&e) && order_joints(&e);
    if (t->is_direct) {
        lay_out_columns(&e);
        list_updates(t);
    }
    for (uint32_t i = 0; i < t->body_count; i++) array_free(&e.at_body[i]);
    for (uint32_t i = 0; i < count_nodes(t); i++) array_free(&e.neighbours[i]);
    for (uint32_t i = 0; i <= e.widest; i++) array_free(&e.queue[i]);
    array_free(&e.order);
    free(e.at_body);
    free(e.neighbours);
    free(e.widths);
    free(e.queue);
}

// ---- Loops

static uint32_t root_of(uint32_t *parents, uint32_t item) {
    while (parents[item] != item) item = parents[item] = parents[parents[item]];
    return item;
}

// Returns false if the two were connected already. TUM_NONE stands for the last of the `count` items.
static bool unite(uint32_t *parents, uint32_t count, const uint32_t ends[2]) {
    uint32_t a = root_of(parents, u32_min(ends[0], count - 1));
    uint32_t b = root_of(parents, u32_min(ends[1], count - 1));
    parents[a] = b;
    return a != b;
}

static uint32_t *make_forest(uint32_t count) {
    uint32_t *parents = tum_alloc(count, sizeof *parents);
    for (uint32_t i = 0; i < count; i++) parents[i] = i;
    return parents;
}

// Gears join assemblies that are otherwise apart, so counting won't tell. A ring of gears is a loop too.
static bool has_geared_loops(const tum_topology *t) {
    uint32_t *bodies = make_forest(t->body_count + 1);
    uint32_t *joints = make_forest(t->joints.count + 1);
    bool is_tree = true;
    for (uint32_t i = 0; i < t->joints.count; i++) is_tree &= unite(bodies, t->body_count + 1, t->joints.items[i].body);
    for (uint32_t i = 0; i < t->gears.count; i++)
        is_tree &= unite(joints, t->joints.count + 1, t->gears.items[i].joints);
    free(bodies);
    free(joints);
    return !is_tree;
}

// ---- Making and finding

uint64_t tum_hash_topology(const tum_topology_description *d) {
    uint64_t hash = XXH3_64bits(d->joints.items, d->joints.count * sizeof *d->joints.items);
    return d->gears.count ? XXH3_64bits_withSeed(d->gears.items, d->gears.count * sizeof *d->gears.items, hash) : hash;
}

bool tum_topology_matches(const tum_topology *t, const tum_topology_description *d) {
    return t->joints.count == d->joints.count && t->gears.count == d->gears.count && t->is_train == d->is_train &&
           !memcmp(t->joints.items, d->joints.items, d->joints.count * sizeof *d->joints.items) &&
           (!d->gears.count || !memcmp(t->gears.items, d->gears.items, d->gears.count * sizeof *d->gears.items));
}

bool tum_are_same_topology(const tum_topology *a, const tum_topology *b) {
    return tum_topology_matches(
        a, &(tum_topology_description){.joints = {.items = b->joints.items, .count = b->joints.count},
                                       .gears = {.items = b->gears.items, .count = b->gears.count},
                                       .is_train = b->is_train});
}

tum_topology *tum_topology_create(const tum_topology_description *d, uint64_t hash) {
    uint32_t joint_count = d->joints.count;
    assert(joint_count > 0 && joint_count + d->gears.count + 1 >= d->body_count);
    tum_topology *t = tum_alloc(1, sizeof *t);
    t->hash = hash;
    t->body_count = d->body_count;
    t->is_train = d->is_train;
    t->rank = TUM_NONE;
    array_resize(&t->joints, joint_count);
    memcpy(t->joints.items, d->joints.items, joint_count * sizeof *d->joints.items);
    for (uint32_t i = 0; i < d->gears.count; i++) array_push(&t->gears, d->gears.items[i]);

    uint32_t anchors = 0;
    for (uint32_t i = 0; i < joint_count; i++)
        anchors += t->joints.items[i].body[0] == TUM_NONE || t->joints.items[i].body[1] == TUM_NONE;
    uint32_t own_loops = joint_count + t->gears.count - anchors - (t->body_count - 1);
    t->has_loops = t->gears.count ? has_geared_loops(t) : own_loops > 0 || anchors > 1;
    if (t->is_train || own_loops <= MOST_TANGLED_LOOPS || 3 * own_loops < joint_count) analyse(t);
    return t;
}

void tum_topology_destroy(tum_topology *topology) {
    array_free(&topology->joints);
    array_free(&topology->gears);
    array_free(&topology->first_rows);
    array_free(&topology->column_starts);
    array_free(&topology->entry_rows);
    array_free(&topology->products);
    array_free(&topology->anchor_products);
    array_free(&topology->widths);
    array_free(&topology->updates);
    free(topology);
}
