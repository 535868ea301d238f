#include "core/solver/colouring.h"

#include "core/solver/contact_bundle.h"
#include "core/solver/mechanism_groups.h"

enum {
    COLOURS = 64,
    NO_COLOUR = COLOURS,   // its bodies had used them all
    RECENT_KINEMATICS = 4, // how far back a kinematic body's copy is looked for, before it gets another
};

// Constraints are solved in the order of a key: joints before contacts, so that contacts have the last word, then by
// colour, then by kind. Joints and contacts are coloured apart.
enum { KIND_BITS = 4, CONTACT_BIT = 1 << 12 };
_Static_assert(TUM_CONSTRAINT_KINDS <= 1 << KIND_BITS && NO_COLOUR << KIND_BITS < CONTACT_BIT, "the key's parts fit");

static uint32_t sort_key(const tum_constraint *constraint) {
    return (tum_is_contact_kind(constraint->kind) ? CONTACT_BIT : 0) | constraint->colour << KIND_BITS |
           constraint->kind;
}
static uint32_t colour_in(uint32_t key) { return key % CONTACT_BIT >> KIND_BITS; }
static uint8_t kind_in(uint32_t key) { return key % (1 << KIND_BITS); }

const tum_solver_body TUM_IMMOVABLE = {.rotation = {0, 0, 0, 1}, .size = INFINITY};

void tum_colouring_scratch_free(tum_colouring_scratch *scratch) {
    array_free(&scratch->used);
    array_free(&scratch->order);
    array_free(&scratch->kinematic_slots);
}

// ---- Colouring

// Gives its place among the batch's kinematic bodies.
static uint32_t copy_kinematic(tum_indices *slots, uint32_t slot) {
    for (uint32_t i = slots->count; i > 0 && i + RECENT_KINEMATICS > slots->count; i--)
        if (slots->items[i - 1] == slot) return i - 1;
    array_push(slots, slot);
    return slots->count - 1;
}

static void colour_constraints(tum_constraint *constraints, const tum_batch *batch, tum_colouring_scratch *scratch) {
    scratch->used.count = 0;
    scratch->order.count = 0;
    scratch->kinematic_slots.count = 0;
    if (!batch->constraint_count) return;
    array_resize(&scratch->used, (batch->articulated ? 2 : 1) * batch->node_span); // contacts', and then joints'
    memset(scratch->used.items, 0, scratch->used.count * sizeof(uint64_t));
    array_resize(&scratch->order, batch->constraint_count);

    for (uint32_t i = 0; i < batch->constraint_count; i++) {
        tum_constraint *constraint = &constraints[i];
        assert(batch->articulated || tum_is_contact_kind(constraint->kind));
        uint64_t *by_node = scratch->used.items + (tum_is_contact_kind(constraint->kind) ? 0 : batch->node_span);
        uint64_t none[2] = {0, 0}; // a body that is not moved uses up no colours
        uint64_t *used[2];
        for (int side = 0; side < 2; side++) {
            uint32_t body = constraint->body[side];
            assert(!tum_moves_body(constraint, side) || body - batch->first_node < batch->node_span);
            used[side] = tum_moves_body(constraint, side) ? &by_node[body - batch->first_node] : &none[side];
            if (constraint->kinematic[side]) constraint->body[side] = copy_kinematic(&scratch->kinematic_slots, body);
        }
        uint64_t taken = *used[0] | *used[1];
        uint64_t lowest_free = ~taken & (taken + 1);
        *used[0] |= lowest_free;
        *used[1] |= lowest_free;
        constraint->colour = (uint8_t)(lowest_free ? __builtin_ctzll(lowest_free) : NO_COLOUR);
        scratch->order.items[i] = (tum_ranked){.rank = sort_key(constraint), .item = i};
    }
    tum_sort_ranking(&scratch->order);
}

const char *tum_find_colouring_fault(const tum_plan *plan, const tum_batch *batch) {
    const char *fault = NULL;
    uint64_t *used = tum_alloc(2 * (size_t)batch->node_span, sizeof *used);
    for (uint32_t i = 0; i < batch->constraint_count && !fault; i++) {
        const tum_constraint *constraint = &plan->constraints.items[batch->first_constraint + i];
        for (int side = 0; side < 2 && !fault; side++) {
            if (!tum_moves_body(constraint, side)) continue;
            uint32_t node = constraint->body[side] - batch->first_node;
            if (node >= batch->node_span || plan->nodes.items[constraint->body[side]].slot == TUM_NONE) {
                fault = "a constraint reaches a body outside its batch";
            } else if (constraint->colour != NO_COLOUR) {
                uint64_t *colours = &used[2 * node + tum_is_contact_kind(constraint->kind)];
                if (*colours >> constraint->colour & 1) fault = "two constraints of one colour move the same body";
                *colours |= 1ull << constraint->colour;
            }
        }
    }
    free(used);
    return fault;
}

// ---- Packing

// Contacts of any kinds may share a bundle, but joints only with their own kind. What has no colour is solved alone.
static bool may_share_bundle(uint32_t first_key, uint32_t key) {
    if (colour_in(first_key) == NO_COLOUR) return false;
    return first_key & CONTACT_BIT ? first_key >> KIND_BITS == key >> KIND_BITS : first_key == key;
}

static uint32_t lanes_for(uint32_t key, uint32_t most_lanes) {
    return key & CONTACT_BIT || kind_in(key) == TUM_PLAIN_BALL_JOINT ? most_lanes : LANES;
}

// Where the bundle that starts at `first` in the order ends.
static uint32_t bundle_end(const tum_ranking *order, uint32_t first, uint32_t most_lanes) {
    uint32_t end = u32_min(first + lanes_for(order->items[first].rank, most_lanes), order->count);
    while (end > first + 1 && !may_share_bundle(order->items[first].rank, order->items[end - 1].rank)) end--;
    return end;
}

static size_t bundle_lines(uint32_t key, uint32_t most_lanes) {
    uint32_t lanes = lanes_for(key, most_lanes);
    return key & CONTACT_BIT ? contact_bundle_lines(kind_in(key), lanes) : joint_bundle_lines(kind_in(key), lanes);
}

// A bundle of sixteen takes about a third longer than one of eight, so the colours must be large enough to fill them.
static uint32_t choose_lanes(const tum_ranking *order, tum_simd simd) {
    enum { LEAST_IN_A_COLOUR = 10 }; // on average
    if (!order->count) return LANES;
    uint32_t colours = colour_in(order->items[order->count - 1].rank) + 1;
    return order->count >= LEAST_IN_A_COLOUR * colours ? tum_most_lanes(simd) : LANES;
}

// What a bundle's header points into.
typedef struct {
    const tum_constraint *constraints;
    tum_solver_body *dynamic, *kinematic;
    uint32_t first_node;
    tum_contact *blank;
} batch_arrays;

static void fill_header(tum_bundle_header *header, const tum_ranked *entries, uint32_t count, uint32_t lanes,
                        const batch_arrays *arrays) {
    header->lanes = (uint8_t)lanes;
    void **items = tum_items_of(header);
    void **bodies[2] = {tum_bodies_of(header, 0), tum_bodies_of(header, 1)};
    uint32_t read_only[2] = {0, 0};
    uint32_t one_point = 0;
    for (uint32_t lane = 0; lane < count; lane++) {
        const tum_constraint *constraint = &arrays->constraints[entries[lane].item];
        items[lane] = constraint->item;
        one_point |= (uint32_t)(constraint->kind == TUM_ONE_POINT_CONTACT) << lane;
        UNROLLED for (int side = 0; side < 2; side++) {
            uint32_t at = constraint->body[side];
            if (tum_moves_body(constraint, side)) {
                bodies[side][lane] = &arrays->dynamic[at - arrays->first_node];
                continue;
            }
            bodies[side][lane] = at == TUM_NONE ? (void *)&TUM_IMMOVABLE : &arrays->kinematic[at];
            read_only[side] |= 1u << lane;
        }
    }
    header->read_only[0] = (uint16_t)read_only[0];
    header->read_only[1] = (uint16_t)read_only[1];
    leave_lanes_spare(header, count, arrays->blank);
    header->one_point = (uint16_t)one_point;
    header->count = (uint8_t)count;
    header->kind = kind_in(entries[0].rank);
}

static void pack_constraints(const tum_ranking *order, const batch_arrays *arrays, tum_arena *arena,
                             tum_workspace *space) {
    uint32_t lanes = space->most_lanes;
    size_t lines = 0;
    for (uint32_t i = 0; i < order->count; i = bundle_end(order, i, lanes))
        lines += bundle_lines(order->items[i].rank, lanes);
    space->joints = arena_take_array(arena, tum_cache_line, lines);
    space->contacts = space->joints;
    space->end = space->joints;
    for (uint32_t first = 0; first < order->count;) {
        uint32_t end = bundle_end(order, first, lanes);
        uint32_t key = order->items[first].rank;
        fill_header((tum_bundle_header *)space->end, order->items + first, end - first, lanes_for(key, lanes), arrays);
        space->end += bundle_lines(key, lanes);
        if (!(key & CONTACT_BIT)) space->contacts = space->end;
        first = end;
    }
    assert(space->end == space->joints + lines);
}

static tum_body_bundle *pack_bodies(tum_solver_body *bodies, uint32_t count, tum_arena *arena) {
    tum_body_bundle *bundles = arena_take_array(arena, tum_body_bundle, tum_bundles_for(count));
    for (uint32_t first = 0; first < count; first += LANES) {
        bundles[first / LANES].bodies = bodies + first;
        bundles[first / LANES].homes = NULL;
        bundles[first / LANES].count = u32_min(count - first, LANES);
    }
    return bundles;
}

void tum_pack_batch(const tum_plan *plan, const tum_batch *batch, tum_solver_body *bodies,
                    tum_colouring_scratch *scratch, tum_arena *arena, tum_workspace *space) {
    tum_constraint *constraints = batch->constraint_count ? plan->constraints.items + batch->first_constraint : NULL;
    colour_constraints(constraints, batch, scratch);
    tum_indices *kinematic_slots = &scratch->kinematic_slots;
    uint32_t first_anchor = kinematic_slots->count;
    tum_copy_kinematic_anchors(plan, batch, kinematic_slots);
    space->blank = (tum_contact){.normal = {0, 1, 0}, .size = 1};
    space->batch = batch;
    space->plan = plan;
    space->nodes = plan->nodes.items + batch->first_node;
    space->dynamic_count = tum_bundles_for(batch->node_count);
    space->kinematic_count = tum_bundles_for(kinematic_slots->count);

    batch_arrays arrays = {.constraints = constraints,
                           .dynamic = bodies,
                           .kinematic =
                               arena_take_array(arena, tum_solver_body, (size_t)space->kinematic_count * LANES),
                           .first_node = batch->first_node,
                           .blank = &space->blank};
    space->most_lanes = choose_lanes(&scratch->order, plan->bodies->tick->simd);
    pack_constraints(&scratch->order, &arrays, arena, space);

    space->dynamic = pack_bodies(bodies, batch->node_count, arena);
    for (uint32_t i = 0; i < batch->node_count; i++) space->dynamic[i / LANES].slots[i % LANES] = space->nodes[i].slot;
    space->kinematic = pack_bodies(arrays.kinematic, kinematic_slots->count, arena);
    for (uint32_t i = 0; i < kinematic_slots->count; i++)
        space->kinematic[i / LANES].slots[i % LANES] = kinematic_slots->items[i];
    tum_pack_groups(plan, space, arrays.kinematic + first_anchor, arena);
}
