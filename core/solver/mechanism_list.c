#include "core/solver/mechanism_list.h"

#include <xxhash.h>

#include "core/contacts/constraint_graph.h"

static const uint32_t UNNUMBERED = TUM_NONE - 1; // reached, but not yet given its place

void tum_mechanism_list_free(tum_mechanism_list *list) {
    for (uint32_t i = 0; i < list->topologies.count; i++) tum_topology_destroy(list->topologies.items[i]);
    array_free(&list->topologies);
    tum_table_free(&list->topologies_by_hash);
    array_free(&list->all);
    array_free(&list->joints);
    array_free(&list->slots);
    array_free(&list->is_direct);
    array_free(&list->numbers);
    array_free(&list->ranking);
    array_free(&list->description);
    array_free(&list->unsorted);
}

// TUM_NONE unless the body on that side is awake and dynamic.
static uint32_t moved_slot(const tum_joint_store *store, const tum_joint *joint, int side) {
    if (joint->body[side] == TUM_NONE) return TUM_NONE;
    const tum_body *body = tum_body_at(store->bodies, joint->body[side]);
    return tum_is_awake_dynamic(body) ? body->slot : TUM_NONE;
}

// Adds the slots that joints connect to this one, and ranks those joints by id. Copies of one assembly then list theirs
// in the same order, wherever their slots are.
static void search(tum_mechanism_list *list, const tum_joint_store *store, uint32_t first) {
    list->ranking.count = 0;
    list->numbers.items[first] = UNNUMBERED;
    array_push(&list->slots, first);
    for (uint32_t at = list->slots.count - 1; at < list->slots.count; at++) {
        FOR_EACH_JOINT(key, store, tum_body_in_slot(store->bodies, list->slots.items[at])) {
            const tum_joint *joint = EDGE_ITEM(store->all.items, key);
            uint32_t other = moved_slot(store, joint, tum_edge_side(key) ? 0 : 1);
            if (tum_edge_side(key) == 0 || other == TUM_NONE)
                array_push(&list->ranking, (tum_ranked){.rank = joint->id, .item = tum_edge_index(key)});
            if (other == TUM_NONE || list->numbers.items[other] != TUM_NONE) continue;
            list->numbers.items[other] = UNNUMBERED;
            array_push(&list->slots, other);
        }
    }
    tum_sort_ranking(&list->ranking);
}

// Numbers the bodies as the joints come to them, and puts their slots in that order.
static void describe(tum_mechanism_list *list, const tum_joint_store *store, uint32_t *slots) {
    uint32_t numbered = 0;
    list->description.count = 0;
    for (uint32_t i = 0; i < list->ranking.count; i++) {
        const tum_joint *joint = tum_joint_at(store, list->ranking.items[i].item);
        tum_topology_joint described = {.kind = (uint8_t)tum_joint_kind_of(joint),
                                        .locked = tum_joint_kinds[joint->type].locked_freedoms,
                                        .layout =
                                            joint->layout & (TUM_JOINT_BOUNDS_COORDINATE | TUM_JOINT_BOUNDS_SWING)};
        described.rows = (uint8_t)(described.locked + __builtin_popcount(described.layout));
        for (int side = 0; side < 2; side++) {
            uint32_t slot = moved_slot(store, joint, side);
            if (slot != TUM_NONE && list->numbers.items[slot] == UNNUMBERED) {
                slots[numbered] = slot;
                list->numbers.items[slot] = numbered++;
            }
            described.body[side] = slot == TUM_NONE ? TUM_NONE : list->numbers.items[slot];
        }
        array_push(&list->description, described);
    }
}

static tum_topology *find_topology(tum_mechanism_list *list, uint32_t body_count) {
    const tum_topology_joint *joints = list->description.items;
    size_t bytes = list->description.count * sizeof *joints;
    uint64_t hash = XXH3_64bits(joints, bytes);
    FOR_EACH_MATCH(index, &list->topologies_by_hash, hash) {
        tum_topology *known = list->topologies.items[index];
        if (known->joints.count == list->description.count && !memcmp(known->joints.items, joints, bytes)) return known;
    }
    tum_table_add(&list->topologies_by_hash, hash, list->topologies.count);
    array_push(&list->topologies, tum_topology_create(joints, list->description.count, body_count, hash));
    return list->topologies.items[list->topologies.count - 1];
}

static void add_mechanism(tum_mechanism_list *list, const tum_joint_store *store, uint32_t slot, uint32_t *ranked) {
    tum_mechanism mechanism = {.first_joint = list->joints.count, .first_slot = list->slots.count};
    search(list, store, slot);
    describe(list, store, list->slots.items + mechanism.first_slot);
    tum_topology *topology = find_topology(list, list->slots.count - mechanism.first_slot);
    if (topology->rank == TUM_NONE) topology->rank = (*ranked)++;
    for (uint32_t i = mechanism.first_slot; i < list->slots.count; i++)
        list->is_direct.items[list->slots.items[i]] = topology->is_direct;
    if (!topology->is_direct) {
        list->slots.count = mechanism.first_slot;
        return;
    }
    for (uint32_t i = 0; i < list->ranking.count; i++) array_push(&list->joints, list->ranking.items[i].item);
    mechanism.topology = topology;
    array_push(&list->unsorted, mechanism);
}

static void drop_unused_topologies(tum_mechanism_list *list) {
    uint32_t kept = 0;
    tum_table_clear(&list->topologies_by_hash);
    for (uint32_t i = 0; i < list->topologies.count; i++) {
        tum_topology *topology = list->topologies.items[i];
        if (topology->rank == TUM_NONE) {
            tum_topology_destroy(topology);
            continue;
        }
        tum_table_add(&list->topologies_by_hash, topology->hash, kept);
        list->topologies.items[kept++] = topology;
    }
    list->topologies.count = kept;
}

static void sort_by_topology(tum_mechanism_list *list) {
    list->ranking.count = 0;
    for (uint32_t i = 0; i < list->unsorted.count; i++)
        array_push(&list->ranking, (tum_ranked){.rank = list->unsorted.items[i].topology->rank, .item = i});
    tum_sort_ranking(&list->ranking);
    for (uint32_t i = 0; i < list->ranking.count; i++)
        array_push(&list->all, list->unsorted.items[list->ranking.items[i].item]);
}

void tum_list_mechanisms(tum_mechanism_list *list, const tum_joint_store *store, const tum_indices *awake) {
    list->store = store;
    list->all.count = 0;
    list->unsorted.count = 0;
    list->joints.count = 0;
    list->slots.count = 0;
    for (uint32_t i = 0; i < list->topologies.count; i++) list->topologies.items[i]->rank = TUM_NONE;
    if (awake->count) {
        array_resize(&list->is_direct, store->bodies->awake_count);
        array_resize(&list->numbers, store->bodies->awake_count);
        memset(list->numbers.items, 0xff, list->numbers.count * sizeof(uint32_t)); // TUM_NONE
    }

    uint32_t ranked = 0;
    for (uint32_t i = 0; i < awake->count; i++) {
        const tum_joint *joint = tum_joint_at(store, awake->items[i]);
        uint32_t slot = u32_min(moved_slot(store, joint, 0), moved_slot(store, joint, 1));
        if (list->numbers.items[slot] == TUM_NONE) add_mechanism(list, store, slot, &ranked);
    }
    drop_unused_topologies(list);
    sort_by_topology(list);
}
