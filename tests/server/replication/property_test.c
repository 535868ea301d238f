// Random creates, removes, teleports, area moves, budgets, windows and stalls; also with tiny pieces, and
// memory that runs short. Every snapshot that holds nothing back must leave its client's mirror equal to the world, or
// with `more` to a part of it, and in the end every mirror is equal. An argument runs more seeds.
#include "tests/server/replication/rig.h"

enum { CLIENTS = 24, TICKS = 400, HALF_SIDE = 15 };
static const char *const players[] = {"ann", "bob", "cat"};
static uint32_t seeds = SEEKING_RACES ? 12 : 18;

typedef struct {
    rig *test;
    uint64_t seed;
    uint32_t crowd; // about how many bodies
    bool sparse;    // every client sees a small part of the world, so the rest goes unread
    bool in_pieces;
    tum_indices ids;
    subscribe_options asked[CLIENTS];
    bool subscribed[CLIENTS];
    uint64_t checked[CLIENTS];
} game;

static bool one_in(game *play, uint32_t count) { return !random_below(&play->seed, count); }

static v3 any_vector(game *play, float size) {
    float x = random_between(&play->seed, -size, size);
    float y = random_between(&play->seed, -size, size) / 8;
    return (v3){x, y, random_between(&play->seed, -size, size)};
}

static tum_id any_body(game *play) { return play->ids.items[random_below(&play->seed, u32_max(play->ids.count, 1))]; }

static void create(game *play) {
    dv3 position = dv3_from(any_vector(play, play->sparse ? 10 * HALF_SIDE : HALF_SIDE));
    tum_body_def def = ghost(play->test, position, one_in(play, 3) ? (v3){0} : any_vector(play, 4));
    if (play->sparse) def.velocity = v3_scale(def.velocity, 20);
    def.has_center_of_mass = one_in(play, 10);
    def.center_of_mass = (v3){0.3f, 0, 0.1f};
    def.angular_velocity = any_vector(play, one_in(play, 8) ? 60 : 3);
    def.owner = one_in(play, 30) ? players[random_below(&play->seed, 3)] : NULL;
    def.mask = random_below(&play->seed, play->crowd) < 150 ? UINT32_MAX : 0;
    def.report_contacts = true;
    if (one_in(play, 6)) {
        def.motion = TUM_STATIC;
        def.velocity = def.angular_velocity = (v3){0};
        def.sensor = one_in(play, 2);
        if (def.sensor && one_in(play, 20)) def.shape = play->test->slab;
    }
    array_push(&play->ids, add_body(play->test, def));
}

static void destroy(game *play) {
    if (play->ids.count < 2) return;
    uint32_t at = random_below(&play->seed, play->ids.count);
    remove_body(play->test, play->ids.items[at]);
    play->ids.items[at] = play->ids.items[--play->ids.count];
}

static void change_bodies(game *play) {
    rig *test = play->test;
    if (one_in(play, 300)) {
        rig_reset(test);
        play->ids.count = 0;
    }
    if (one_in(play, 150))
        while (play->ids.count > 10) destroy(play);
    if (!play->ids.count || one_in(play, 40))
        while (play->ids.count < play->crowd) create(play);
    while (one_in(play, 3)) create(play);
    while (one_in(play, 3)) destroy(play);
    while (one_in(play, 3)) {
        tum_id id = any_body(play);
        teleport(test, id, dv3_from(any_vector(play, one_in(play, 20) ? 9e6f : HALF_SIDE)));
    }
    tum_id id = any_body(play);
    tum_body_def def = describe(test, id);
    if (one_in(play, 6)) def.owner = one_in(play, 2) ? NULL : players[random_below(&play->seed, 3)];
    if (def.motion != TUM_STATIC && one_in(play, 3)) def.velocity = def.angular_velocity = (v3){0};
    update_body(test, id, def);
}

static void change_settings(game *play) {
    tum_replication_settings *settings = &play->test->settings;
    switch (random_below(&play->seed, 200)) {
    case 0: settings->view_radius = settings->view_radius ? 0 : 8; break;
    case 1: settings->position_step = one_in(play, 2) ? 1e-5 : 0.01; break;
    case 2: settings->rotation_bits = 8 + random_below(&play->seed, 9); break;
    case 3:
    case 4: settings->paused = !settings->paused; break;
    default: return;
    }
    rig_configure(play->test);
}

// In turn there is room for any snapshot, for middling ones, or only for small ones.
static void change_memory(game *play) {
    tum_replication_memory *memory = &play->test->memory;
    if (!play->in_pieces || !one_in(play, 70)) return;
    const double shares[] = {0, 0, 0.4, 0.9};
    memory->unsent_bytes = (uint64_t)(shares[random_below(&play->seed, 4)] * (double)memory->max_unsent_bytes);
}

static void resubscribe(game *play, uint32_t number) {
    const double rates[] = {20, 20, 20, 60, 25, 3, 3};
    subscribe_options asked = {.rate = rates[random_below(&play->seed, TUM_COUNT_OF(rates))]};
    asked.packed = !one_in(play, 4);
    if (one_in(play, 2)) asked.radius = random_between(&play->seed, 2, 20);
    if (play->sparse && !one_in(play, 60)) asked.radius = random_between(&play->seed, 2, 10);
    asked.center = dv3_from(any_vector(play, HALF_SIDE));
    if (one_in(play, 2)) asked.follow = any_body(play);
    if (one_in(play, 4)) asked.budget = random_between(&play->seed, 500, 50000);
    if (one_in(play, 4)) asked.window = 1 + random_below(&play->seed, 3);
    if (one_in(play, 4)) asked.precise[0] = any_body(play);
    client *user = play->test->clients.items[number];
    if (try_subscribe(play->test, user, asked) != TUM_CODE_OK) return; // a player named a body out of its sight
    play->asked[number] = asked;
    play->subscribed[number] = true;
}

static void change_clients(game *play) {
    for (uint32_t i = 0; i < CLIENTS; i++) {
        client *user = play->test->clients.items[i];
        if (one_in(play, play->subscribed[i] ? 300 : 20)) resubscribe(play, i);
        if (i % 4 && one_in(play, i % 4 == 1 ? 3 : 30)) user->blocked = !user->blocked;
        if (one_in(play, 4)) acknowledge(user, user->number);
        if (!one_in(play, 1000)) continue;
        tum_unsubscribe(play->test->replicator, &user->subscriber);
        play->subscribed[i] = false;
    }
}

// The distance from a point to a body, from the shapes that the test made: slabs never turn.
static double gap_to(const game *play, tum_id id, dv3 point) {
    tum_body_def def = describe(play->test, id);
    dv3 offset = dv3_sub(point, def.position);
    tum_body_entry entry;
    tum_body_identify(play->test->world, id, &entry);
    if (entry.shape->type == TUM_SPHERE) return dv3_length(offset) - 0.5;
    return dv3_length((dv3){fmax(fabs(offset.x) - 100, 0), fmax(fabs(offset.y) - 1, 0), fmax(fabs(offset.z) - 100, 0)});
}

typedef TUM_ARRAY(dv3) points;

static double nearest_gap(const game *play, tum_id id, const points *from) {
    double gap = INFINITY;
    for (uint32_t i = 0; i < from->count; i++) gap = fmin(gap, gap_to(play, id, from->items[i]));
    return gap;
}

static void check_client(const game *play, uint32_t number) {
    const rig *test = play->test;
    client *user = test->clients.items[number];
    subscribe_options asked = play->asked[number];
    double view_radius = user->subscriber.player ? test->settings.view_radius : 0;
    points owned = {0};
    for (uint32_t i = 0; user->subscriber.player && i < play->ids.count; i++) {
        tum_body_def def = describe(test, play->ids.items[i]);
        if (def.owner && !strcmp(def.owner, user->subscriber.player)) array_push(&owned, def.position);
    }
    // An area whose body has gone, or is hidden, is somewhere that the body was.
    tum_body_state followed = {.position = asked.center};
    bool adrift = asked.radius && asked.follow &&
                  (!tum_body_read(test->world, asked.follow, &followed) ||
                   (view_radius && nearest_gap(play, asked.follow, &owned) > view_radius * 0.999));
    uint32_t known = 0;
    for (uint32_t i = 0; i < play->ids.count; i++) {
        tum_id id = play->ids.items[i];
        double in_area = asked.radius && !adrift ? gap_to(play, id, followed.position) / asked.radius : 0;
        double in_sight = view_radius ? nearest_gap(play, id, &owned) / view_radius : 0;
        bool is_known = mirror_of(user, id)->known;
        if (is_known || (!user->more && !adrift && in_area < 0.999 && in_sight < 0.899)) check_body(test, user, id);
        if (is_known && (in_area > 1.101 || in_sight > 1.001)) fail_msg("client %u still has body %u", number, id);
        known += is_known;
    }
    assert_int_equal(count_known(user), known);
    array_free(&owned);
}

// Lets every client catch up with a paused world.
static void settle(game *play) {
    rig *test = play->test;
    test->settings.paused = true;
    rig_configure(test);
    for (bool busy = true; busy;) {
        uint64_t before = tum_replicator_totals(test->replicator).snapshots;
        for (uint32_t i = 0; i < CLIENTS; i++) {
            test->clients.items[i]->blocked = false;
            acknowledge(test->clients.items[i], test->clients.items[i]->number);
        }
        test->now_ns += 1000000000;
        rig_publish(test);
        busy = test->wake_ns || tum_replicator_totals(test->replicator).snapshots > before;
    }
    for (uint32_t i = 0; i < CLIENTS; i++)
        if (play->subscribed[i]) {
            assert_false(test->clients.items[i]->more);
            check_client(play, i);
        }
}

static void play_one(uint64_t seed, bool in_pieces) {
    bool large = seed % 6 == 5; // enough for the pool to share the work, and for views to be closed up
    if (SEEKING_RACES && !large) return;
    game play = {
        .test = rig_create(large ? 2 : 0), .seed = seed, .crowd = large ? 2000 : 100, .sparse = seed % 12 == 5};
    play.in_pieces = in_pieces;
    if (in_pieces) play.test->memory.piece_bytes = play.crowd * (8 + random_below(&play.seed, 64));
    for (uint32_t i = 0; i < CLIENTS; i++) add_client(play.test, i % 3 ? NULL : players[i / 3 % 3]);
    uint32_t ticks = large ? TICKS / 2 : TICKS;
    if (SEEKING_RACES) ticks = TICKS / 8;
    for (uint32_t tick = 0; tick < ticks; tick++) {
        change_bodies(&play);
        change_settings(&play);
        change_clients(&play);
        change_memory(&play);
        if (play.test->settings.paused && one_in(&play, 2))
            rig_publish(play.test);
        else
            rig_run(play.test, 1);
        for (uint32_t i = 0; i < CLIENTS; i++) {
            uint64_t number = play.test->clients.items[i]->number;
            if (number != play.checked[i] && !play.asked[i].budget && !play.test->memory.unsent_bytes)
                check_client(&play, i);
            play.checked[i] = number;
        }
    }
    settle(&play);

    // With every body gone, every pair has ended.
    while (play.ids.count) remove_body(play.test, play.ids.items[--play.ids.count]);
    rig_run(play.test, 1);
    settle(&play);
    for (uint32_t i = 0; i < CLIENTS; i++)
        if (play.subscribed[i]) assert_int_equal(play.test->clients.items[i]->open.count, 0);
    array_free(&play.ids);
    rig_destroy(play.test);
}

static void every_mirror_equals_the_world(void **state) {
    (void)state;
    for (uint32_t seed = 0; seed < seeds; seed++) play_one(seed, false);
}

static void every_mirror_equals_a_world_sent_in_pieces(void **state) {
    (void)state;
    for (uint32_t seed = 0; seed < seeds; seed++) play_one(seed, true);
}

int main(int argc, char **argv) {
    if (argc > 1) seeds = (uint32_t)strtoul(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_mirror_equals_the_world),
                                       cmocka_unit_test(every_mirror_equals_a_world_sent_in_pieces)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
