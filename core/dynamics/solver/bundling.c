// Greedy graph colouring: no two links of one colour share a body, so any eight of them can be solved at once.
#include "core/dynamics/solver/contact_bundle.h"
#include "core/dynamics/solver/joint_bundle.h"

enum { COLOURS = 64, KIND_BITS = 4, RECENT_GUESTS = 4 };

#define CONTACT_RANK (1u << 12) // joints come first, so that contacts have the last word

const tum_record TUM_IMMOVABLE = {.rotation = {0, 0, 0, 1}, .size = INFINITY};

static bool is_member(const tum_link *link, int side) { return link->slot[side] != TUM_NONE && !link->guest[side]; }
static bool is_contact(uint32_t kind) { return kind <= TUM_LINK_ONE_POINT; }

// A part has its own copy of each kinematic body, which it moves along with its own.
static uint32_t admit_guest(tum_indices *slots, uint32_t slot) {
    for (uint32_t i = slots->count; i > 0 && i + RECENT_GUESTS > slots->count; i--)
        if (slots->items[i - 1] == slot) return i - 1;
    array_push(slots, slot);
    return slots->count - 1;
}

static void colour_links(tum_link *links, const tum_part *part, tum_solver_scratch *scratch) {
    uint32_t palettes = part->articulated ? 2 : 1;
    scratch->colours.count = scratch->order.count = scratch->guest_slots.count = 0;
    if (!part->link_count) return;
    array_resize(&scratch->colours, palettes * part->span);
    memset(scratch->colours.items, 0, scratch->colours.count * sizeof(uint64_t));
    array_resize(&scratch->order, part->link_count);
    for (uint32_t i = 0; i < part->link_count; i++) {
        tum_link *link = &links[i];
        uint64_t none[2] = {0, 0}, *used[2],
                 *palette = scratch->colours.items + (is_contact(link->kind) ? 0 : part->span);
        for (int side = 0; side < 2; side++) {
            used[side] = is_member(link, side) ? &palette[link->slot[side] - part->first_node] : &none[side];
            if (link->guest[side]) link->slot[side] = admit_guest(&scratch->guest_slots, link->slot[side]);
        }
        uint64_t taken = *used[0] | *used[1], lowest_free = ~taken & (taken + 1);
        *used[0] |= lowest_free, *used[1] |= lowest_free;
        uint32_t colour = lowest_free ? (uint32_t)__builtin_ctzll(lowest_free) : COLOURS;
        scratch->order.items[i] =
            (tum_ranked){(is_contact(link->kind) ? CONTACT_RANK : 0) | colour << KIND_BITS | link->kind, i};
    }
    tum_sort_ranking(&scratch->order);
}

// Links that found no colour are solved one at a time.
static bool may_share(uint32_t first_rank, uint32_t rank) {
    if (first_rank % CONTACT_RANK >> KIND_BITS == COLOURS) return false;
    return first_rank & CONTACT_RANK ? first_rank >> KIND_BITS == rank >> KIND_BITS : first_rank == rank;
}

// Where the bundle that starts at `first` in the order ends.
static uint32_t bundle_end(const tum_ranking *order, uint32_t first) {
    uint32_t end = u32_min(first + LANES, order->count);
    while (end > first + 1 && !may_share(order->items[first].rank, order->items[end - 1].rank)) end--;
    return end;
}

static uint8_t kind_in(tum_ranked entry) { return entry.rank % (1 << KIND_BITS); }

static size_t bundle_lines(uint8_t kind) {
    return is_contact(kind) ? contact_bundle_lines(kind) : joint_bundle_lines(kind);
}

typedef struct {
    const tum_link *links;
    tum_record *members, *guests;
    uint32_t first_node;
    tum_contact *blank;
} seating;

static void fill_ends(tum_ends *ends, const tum_ranked *entries, uint32_t count, const seating *seats) {
    uint32_t outsiders[2] = {ALL_LANES << count, ALL_LANES << count}, single = 0;
    for (uint32_t lane = 0; lane < count; lane++) {
        const tum_link *link = &seats->links[entries[lane].item];
        ends->items[lane] = link->item;
        single |= (uint32_t)(link->kind == TUM_LINK_ONE_POINT) << lane;
        UNROLLED for (int side = 0; side < 2; side++) {
            uint32_t at = link->slot[side];
            if (is_member(link, side)) {
                ends->records[side][lane] = &seats->members[at - seats->first_node];
                continue;
            }
            ends->records[side][lane] = at == TUM_NONE ? (void *)&TUM_IMMOVABLE : &seats->guests[at];
            outsiders[side] |= 1u << lane;
        }
    }
    for (uint32_t lane = count; lane < LANES; lane++) {
        ends->items[lane] = seats->blank;
        ends->records[0][lane] = ends->records[1][lane] = (void *)&TUM_IMMOVABLE;
    }
    ends->outsiders[0] = (uint8_t)outsiders[0], ends->outsiders[1] = (uint8_t)outsiders[1];
    ends->single = (uint8_t)single;
    ends->count = (uint8_t)count;
    ends->kind = kind_in(entries[0]);
}

static void pack_bundles(const tum_ranking *order, const seating *seats, tum_arena *arena, tum_workspace *space) {
    size_t lines = 0;
    for (uint32_t i = 0; i < order->count; i = bundle_end(order, i)) lines += bundle_lines(kind_in(order->items[i]));
    space->end = space->contacts = space->joints = arena_take_array(arena, tum_line, lines);
    for (uint32_t i = 0, end; i < order->count; i = end) {
        end = bundle_end(order, i);
        fill_ends((tum_ends *)space->end, order->items + i, end - i, seats);
        space->end += bundle_lines(kind_in(order->items[i]));
        if (!is_contact(kind_in(order->items[i]))) space->contacts = space->end;
    }
}

static tum_members *seat(uint32_t bodies, tum_record *records, tum_arena *arena) {
    tum_members *members = arena_take_array(arena, tum_members, eights_for(bodies));
    for (uint32_t first = 0; first < bodies; first += LANES) {
        members[first / LANES].records = records + first;
        members[first / LANES].count = u32_min(bodies - first, LANES);
    }
    return members;
}

void tum_bundle_part(const tum_plan *plan, const tum_part *part, tum_record *records, tum_solver_scratch *scratch,
                     tum_arena *arena, tum_workspace *space) {
    tum_link *links = plan->links.items + part->first_link;
    colour_links(links, part, scratch);
    const tum_indices *guest_slots = &scratch->guest_slots;
    space->blank = (tum_contact){.normal = {0, 1, 0}, .size = 1};
    space->member_count = eights_for(part->node_count), space->guest_count = eights_for(guest_slots->count);
    tum_record *guests = arena_take_array(arena, tum_record, (size_t)space->guest_count * LANES);
    pack_bundles(&scratch->order, &(seating){links, records, guests, part->first_node, &space->blank}, arena, space);
    space->members = seat(part->node_count, records, arena);
    for (uint32_t i = 0; i < part->node_count; i++)
        space->members[i / LANES].slots[i % LANES] = plan->nodes.items[part->first_node + i].slot;
    space->guests = seat(guest_slots->count, guests, arena);
    for (uint32_t i = 0; i < guest_slots->count; i++) space->guests[i / LANES].slots[i % LANES] = guest_slots->items[i];
}
