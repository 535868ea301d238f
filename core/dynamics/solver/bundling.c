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

static void colour_links(tum_link *links, const tum_part *part, tum_workspace *space) {
    uint32_t palettes = part->articulated ? 2 : 1;
    space->colours.count = space->order.count = space->guest_slots.count = 0;
    if (!part->link_count) return;
    array_resize(&space->colours, palettes * part->span);
    memset(space->colours.items, 0, space->colours.count * sizeof(uint64_t));
    array_resize(&space->order, part->link_count);
    for (uint32_t i = 0; i < part->link_count; i++) {
        tum_link *link = &links[i];
        uint64_t none[2] = {0, 0}, *used[2],
                 *palette = space->colours.items + (is_contact(link->kind) ? 0 : part->span);
        for (int side = 0; side < 2; side++) {
            used[side] = is_member(link, side) ? &palette[link->slot[side] - part->first_node] : &none[side];
            if (link->guest[side]) link->slot[side] = admit_guest(&space->guest_slots, link->slot[side]);
        }
        uint64_t taken = *used[0] | *used[1], lowest_free = ~taken & (taken + 1);
        *used[0] |= lowest_free, *used[1] |= lowest_free;
        uint32_t colour = lowest_free ? (uint32_t)__builtin_ctzll(lowest_free) : COLOURS;
        space->order.items[i] =
            (tum_ranked){(is_contact(link->kind) ? CONTACT_RANK : 0) | colour << KIND_BITS | link->kind, i};
    }
    tum_sort_ranking(&space->order);
}

// Links that found no colour are solved one at a time.
static bool may_share(uint32_t first_rank, uint32_t rank) {
    if (first_rank % CONTACT_RANK >> KIND_BITS == COLOURS) return false;
    return first_rank & CONTACT_RANK ? first_rank >> KIND_BITS == rank >> KIND_BITS : first_rank == rank;
}

static tum_ends *open_bundle(tum_workspace *space, uint8_t kind) {
    __typeof__(space->contacts) *stream = is_contact(kind) ? &space->contacts : &space->joints;
    uint32_t start = stream->count;
    uint32_t end = start + (uint32_t)(is_contact(kind) ? contact_bundle_lines(kind) : joint_bundle_lines(kind));
    array_resize(stream, end);
    tum_ends *ends = (tum_ends *)&stream->items[start];
    ends->kind = kind;
    ends->count = 0;
    return ends;
}

static void fill_lane(tum_ends *ends, uint32_t lane, const tum_link *link, tum_record *records, tum_workspace *space) {
    ends->items[lane] = link->item;
    for (int side = 0; side < 2; side++) {
        uint32_t at = link->slot[side];
        ends->read[side][lane] = at == TUM_NONE      ? (void *)&TUM_IMMOVABLE
                                 : link->guest[side] ? &space->guest_records.items[at]
                                                     : &records[at];
        ends->write[side][lane] = is_member(link, side) ? &records[at] : &space->scrap;
    }
}

void tum_bundle_links(const tum_plan *plan, const tum_part *part, tum_record *records, tum_workspace *space) {
    tum_link *links = plan->links.items + part->first_link;
    colour_links(links, part, space);
    array_resize(&space->guest_records, (space->guest_slots.count + LANES - 1) / LANES * LANES);
    space->blank = (tum_contact){.normal = {0, 1, 0}, .size = 1};
    space->contacts.count = space->joints.count = 0;
    const tum_link spare = {.item = &space->blank, .slot = {TUM_NONE, TUM_NONE}};
    const tum_ranked *order = space->order.items;
    for (uint32_t i = 0; i < space->order.count;) {
        uint32_t first_rank = order[i].rank;
        tum_ends *ends = open_bundle(space, links[order[i].item].kind);
        do fill_lane(ends, ends->count++, &links[order[i++].item], records, space);
        while (ends->count < LANES && i < space->order.count && may_share(first_rank, order[i].rank));
        for (uint32_t lane = ends->count; lane < LANES; lane++) fill_lane(ends, lane, &spare, records, space);
    }
}
