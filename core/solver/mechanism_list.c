#include "core/solver/mechanism_list.h"

#include "core/contacts/constraint_graph.h"

static const uint32_t UNNUMBERED = TUM_NONE - 1; // reached, but not yet given its place

void tum_mechanism_list_free(tum_mechanism_list *list) {
    for (uint32_t i = 0; i < list->topologies.count; i++) tum_topology_destroy(list->topologies.items[i]);
    array_free(&list->topologies);
    tum_table_free(&list->topologies_by_hash);
    array_free(&list->all);
    array_free(&list->joints);
    array_free(&list->slots);
    array_free(&list->direct);
    array_free(&list->gears);
    array_free(&list->tangled_gears);
    array_free(&list->numbers);
    array_free(&list->ranking);
    array_free(&list->gear_ranking);
    array_free(&list->tangled_slots);
    array_free(&list->description.joints);
    array_free(&list->description.gears);
    array_free(&list->unsorted);
}

// TUM_NONE unless the body on that side is awake and dynamic.
static uint32_t moved_slot(const tum_joint_store *store, const tum_joint *joint, int side) {
    if (joint->body[side] == TUM_NONE) return TUM_NONE;
    const tum_body *body = tum_body_at(store->bodies, joint->body[side]);
    return tum_is_awake_dynamic(body) ? body->slot : TUM_NONE;
}

static bool is_idle(const tum_joint_store *store, const tum_joint *joint) {
    return moved_slot(store, joint, 0) == TUM_NONE && moved_slot(store, joint, 1) == TUM_NONE;
}

static void reach(tum_mechanism_list *list, uint32_t slot) {
    if (slot == TUM_NONE || list->numbers.items[slot] != TUM_NONE) return;
    list->numbers.items[slot] = UNNUMBERED;
    array_push(&list->slots, slot);
}

// Each gear is ranked once: by its first joint unless that is idle.
static void search_gears(tum_mechanism_list *list, const tum_joint_store *store, const tum_joint *joint) {
    FOR_EACH_GEAR(key, store, joint) {
        const tum_joint *partner = tum_geared_partner(store, key);
        if (tum_edge_side(key) == 0 || is_idle(store, partner))
            array_push(&list->gear_ranking,
                       (tum_ranked){.rank = EDGE_ITEM(store->all.items, key)->id, .item = tum_edge_index(key)});
        for (int side = 0; side < 2; side++) reach(list, moved_slot(store, partner, side));
    }
}

// Adds the slots that joints connect to this one, and ranks those joints by id. Copies of one assembly then list theirs
// in the same order, wherever their slots are.
static void search(tum_mechanism_list *list, const tum_joint_store *store, uint32_t first, bool is_train) {
    list->ranking.count = 0;
    list->gear_ranking.count = 0;
    reach(list, first);
    for (uint32_t at = list->slots.count - 1; at < list->slots.count; at++) {
        FOR_EACH_JOINT(key, store, tum_body_in_slot(store->bodies, list->slots.items[at])) {
            const tum_joint *joint = EDGE_ITEM(store->all.items, key);
            bool is_geared = joint->layout & TUM_JOINT_GEARED;
            if (is_train && !is_geared) continue;
            uint32_t other = moved_slot(store, joint, tum_edge_side(key) ? 0 : 1);
            reach(list, other);
            if (tum_edge_side(key) == 1 && other != TUM_NONE) continue;
            array_push(&list->ranking, (tum_ranked){.rank = joint->id, .item = tum_edge_index(key)});
            if (is_geared) search_gears(list, store, joint);
        }
    }
    tum_sort_ranking(&list->ranking);
    if (list->gear_ranking.count) tum_sort_ranking(&list->gear_ranking);
}

// Where a joint is in the ranking, or TUM_NONE.
static uint32_t place_of(const tum_ranking *ranking, tum_id id) {
    uint32_t low = 0;
    for (uint32_t high = ranking->count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (ranking->items[middle].rank < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < ranking->count && ranking->items[low].rank == id ? low : TUM_NONE;
}

// Numbers the bodies as the joints come to them, and puts their slots in that order.
static void describe(tum_mechanism_list *list, const tum_joint_store *store, uint32_t *slots) {
    uint32_t numbered = 0;
    list->description.joints.count = 0;
    list->description.gears.count = 0;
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
        array_push(&list->description.joints, described);
    }
    list->description.body_count = numbered;
    for (uint32_t i = 0; i < list->gear_ranking.count; i++) {
        const uint32_t *joints = tum_joint_at(store, list->gear_ranking.items[i].item)->gear.joints;
        array_push(&list->description.gears,
                   (tum_topology_gear){.joints = {place_of(&list->ranking, tum_joint_at(store, joints[0])->id),
                                                  place_of(&list->ranking, tum_joint_at(store, joints[1])->id)}});
    }
}

static tum_topology *find_topology(tum_mechanism_list *list) {
    uint64_t hash = tum_hash_topology(&list->description);
    FOR_EACH_MATCH(index, &list->topologies_by_hash, hash) {
        tum_topology *known = list->topologies.items[index];
        if (tum_topology_matches(known, &list->description)) return known;
    }
    tum_table_add(&list->topologies_by_hash, hash, list->topologies.count);
    array_push(&list->topologies, tum_topology_create(&list->description, hash));
    return list->topologies.items[list->topologies.count - 1];
}

// If it is not a train, has gears and can't be solved directly, it is left in `tangled_slots`.
static void add_mechanism(tum_mechanism_list *list, const tum_joint_store *store, uint32_t slot, bool is_train,
                          uint32_t *ranked) {
    tum_mechanism mechanism = {.first_joint = list->joints.count, .first_slot = list->slots.count};
    search(list, store, slot, is_train);
    describe(list, store, list->slots.items + mechanism.first_slot);
    list->description.is_train = is_train;
    tum_topology *topology = find_topology(list);
    if (topology->rank == TUM_NONE) topology->rank = (*ranked)++;
    uint8_t direct = is_train ? TUM_GEARED_JOINTS_DIRECT : TUM_ALL_JOINTS_DIRECT;
    bool has_trains = !topology->is_direct && !is_train && topology->gears.count;
    for (uint32_t i = mechanism.first_slot; i < list->slots.count; i++) {
        list->direct.items[list->slots.items[i]] = topology->is_direct ? direct : TUM_NO_JOINTS_DIRECT;
        if (has_trains) array_push(&list->tangled_slots, list->slots.items[i]);
    }
    for (uint32_t i = 0; !has_trains && i < list->gear_ranking.count; i++) {
        tum_indices *gears = topology->is_direct ? &list->gears : &list->tangled_gears;
        array_push(gears, list->gear_ranking.items[i].item);
    }
    if (!topology->is_direct) {
        list->slots.count = mechanism.first_slot;
        return;
    }
    for (uint32_t i = 0; i < list->ranking.count; i++) array_push(&list->joints, list->ranking.items[i].item);
    for (uint32_t i = 0; i < list->gear_ranking.count; i++) array_push(&list->joints, list->gear_ranking.items[i].item);
    mechanism.topology = topology;
    array_push(&list->unsorted, mechanism);
}

static void add_trains(tum_mechanism_list *list, const tum_joint_store *store, uint32_t *ranked) {
    const tum_indices *slots = &list->tangled_slots;
    for (uint32_t i = 0; i < slots->count; i++) list->numbers.items[slots->items[i]] = TUM_NONE;
    for (uint32_t i = 0; i < slots->count; i++) {
        FOR_EACH_JOINT(key, store, tum_body_in_slot(store->bodies, slots->items[i])) {
            if (EDGE_ITEM(store->all.items, key)->layout & TUM_JOINT_GEARED &&
                list->numbers.items[slots->items[i]] == TUM_NONE)
                add_mechanism(list, store, slots->items[i], true, ranked);
        }
    }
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
    list->gears.count = 0;
    list->tangled_gears.count = 0;
    list->tangled_slots.count = 0;
    for (uint32_t i = 0; i < list->topologies.count; i++) list->topologies.items[i]->rank = TUM_NONE;
    if (awake->count) {
        array_resize(&list->direct, store->bodies->awake_count);
        array_resize(&list->numbers, store->bodies->awake_count);
        memset(list->numbers.items, 0xff, list->numbers.count * sizeof(uint32_t)); // TUM_NONE
    }

    uint32_t ranked = 0;
    for (uint32_t i = 0; i < awake->count; i++) {
        const tum_joint *joint = tum_joint_at(store, awake->items[i]);
        uint32_t slot = u32_min(moved_slot(store, joint, 0), moved_slot(store, joint, 1));
        if (list->numbers.items[slot] == TUM_NONE) add_mechanism(list, store, slot, false, &ranked);
    }
    add_trains(list, store, &ranked);
    drop_unused_topologies(list);
    sort_by_topology(list);
}
