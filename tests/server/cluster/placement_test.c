#include "server/cluster/placement.h"

#include "server/cluster/schema.h"
#include "tests/testing.h"

enum { NODES = 3 };

static const tum_placement new_world = {.format = TUM_WORLD_FORMAT, .is_new = true};
static const tum_placement orphan = {.format = TUM_WORLD_FORMAT};

static tum_member node(uint64_t id, double load, double memory, uint32_t worlds) {
    return (tum_member){
        .id = id,
        .summary = {.load = load, .memory = memory, .worlds = worlds},
        .lease_seconds = 1,
        .format = TUM_WORLD_FORMAT,
        .threads = 1,
        .max_worlds = 1000,
        .measured_worlds = worlds,
        .memory_limit = 1000,
    };
}

#define MEMBERS(...) (&(tum_members){.items = (tum_member[NODES]){__VA_ARGS__}, .count = NODES})

// 0 for none.
static uint64_t choice(const tum_members *members, tum_placement world) {
    const tum_member *member = tum_choose_node(members, world);
    return member ? member->id : 0;
}

static void room_decides_and_then_the_count_of_worlds(void **state) {
    (void)state;
    assert_int_equal(choice(MEMBERS(node(1, 0.5, 0.1, 1), node(2, 0.1, 0.1, 9), node(3, 0.3, 0.1, 0)), new_world), 2);
    assert_int_equal(choice(MEMBERS(node(1, 0.1, 0.6, 1), node(2, 0.1, 0.4, 1), node(3, 0.1, 0.2, 9)), new_world), 3);
    assert_int_equal(choice(MEMBERS(node(1, 0.11, 0.1, 5), node(2, 0.1, 0.1, 9), node(3, 0.13, 0.1, 4)), new_world), 3);
    // Nodes that share a machine report the same memory, which must not hide their loads.
    assert_int_equal(choice(MEMBERS(node(1, 0.4, 0.5, 1), node(2, 0.1, 0.5, 9), node(3, 0.4, 0.5, 1)), new_world), 2);
}

static void a_full_cluster_refuses_new_worlds_but_not_orphans(void **state) {
    (void)state;
    tum_members *members = MEMBERS(node(1, 1.6, 0.1, 1), node(2, 0.85, 0.1, 9), node(3, 0.1, 0.97, 0));
    assert_int_equal(choice(members, new_world), 0);
    assert_int_equal(choice(members, orphan), 2);
}

static void only_nodes_that_can_take_a_world_are_chosen(void **state) {
    (void)state;
    tum_members *members = MEMBERS(node(1, 0, 0, 0), node(2, 0, 0, 0), node(3, 0.7, 0, 50));
    members->items[0].summary.is_draining = true;
    members->items[1].lease_seconds = -1;
    assert_int_equal(choice(members, orphan), 3);
    assert_int_equal(choice(members, (tum_placement){.format = TUM_WORLD_FORMAT + 1}), 0);
    assert_int_equal(choice(members, (tum_placement){.last_resort = 3}), 3);

    members->items[1].lease_seconds = 1;
    members->items[1].max_worlds = 1;
    assert_int_equal(choice(members, (tum_placement){.last_resort = 2}), 3);
    assert_int_equal(choice(members, orphan), 2);
    assert_int_equal(choice(members, orphan), 3);
}

static void a_burst_is_spread_before_it_can_be_measured(void **state) {
    (void)state;
    tum_members *members = MEMBERS(node(1, 0, 0.1, 0), node(2, 0.3, 0.1, 60), node(3, 0.3, 0.1, 60));
    for (uint32_t i = 0; i < 150; i++) assert_int_not_equal(choice(members, new_world), 0);
    for (uint32_t i = 0; i < NODES; i++) assert_in_range(members->items[i].summary.worlds, 88, 92);
}

// With steady loads, shedding must come to an end, and no world may move twice.
static void shedding_settles(void **state) {
    (void)state;
    enum { WORLDS = 12 };
    uint32_t moves = 0;
    for (unsigned seed = 1; seed <= 500; seed++) {
        unsigned random = seed;
        tum_members *members = MEMBERS(node(1, 0, 0, 0), node(2, 0, 0, 0), node(3, 0, 0, 0));
        double loads[WORLDS];
        tum_member *owners[WORLDS];
        bool has_moved[WORLDS] = {0};
        for (uint32_t i = 0; i < WORLDS; i++) {
            loads[i] = (rand_r(&random) % 100 + 1) * 0.003;
            owners[i] = &members->items[rand_r(&random) % 5 % NODES];
            owners[i]->summary.load += loads[i];
        }

        for (uint32_t turn = 0; turn < 2 * NODES * WORLDS; turn++) {
            tum_member *self = &members->items[turn % NODES];
            tum_world_cost costs[WORLDS];
            for (uint32_t i = 0; i < WORLDS; i++) costs[i] = (tum_world_cost){.load = owners[i] == self ? loads[i] : 0};
            uint32_t chosen = 0;
            tum_member *target =
                tum_is_overloaded(self) ? tum_choose_shedding(members, self, costs, WORLDS, &chosen) : NULL;
            if (!target) continue;

            assert_true(owners[chosen] == self && !has_moved[chosen]);
            has_moved[chosen] = true;
            owners[chosen] = target;
            self->summary.load -= loads[chosen];
            target->summary.load += loads[chosen];
            assert_false(tum_is_overloaded(target));
            moves++;
        }
    }
    assert_true(moves > 100);
}

static void a_node_sheds_what_relieves_it_and_fits_elsewhere(void **state) {
    (void)state;
    tum_world_cost worlds[] = {{.load = 0.1, .bytes = 300}, {.load = 0.9, .bytes = 10}, {.load = 0.3, .bytes = 10}};
    uint32_t chosen = 0;
    tum_members *members = MEMBERS(node(1, 1.3, 0.4, 3), node(2, 0.6, 0.1, 1), node(3, 0.2, 0.1, 1));
    assert_int_equal(tum_choose_shedding(members, members->items, worlds, 3, &chosen)->id, 3);
    assert_int_equal(chosen, 2);

    members->items[0] = node(1, 0.5, 0.99, 3);
    assert_int_equal(tum_choose_shedding(members, members->items, worlds, 3, &chosen)->id, 3);
    assert_int_equal(chosen, 0);

    assert_null(tum_choose_shedding(members, members->items, &worlds[1], 1, &chosen));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(room_decides_and_then_the_count_of_worlds),
        cmocka_unit_test(a_full_cluster_refuses_new_worlds_but_not_orphans),
        cmocka_unit_test(only_nodes_that_can_take_a_world_are_chosen),
        cmocka_unit_test(a_burst_is_spread_before_it_can_be_measured),
        cmocka_unit_test(shedding_settles),
        cmocka_unit_test(a_node_sheds_what_relieves_it_and_fits_elsewhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
