// The base library, against libm, qsort and plain arrays.
#include <stdatomic.h>

#include "core/base/pool.h"
#include "core/base/ranked.h"
#include "core/base/table.h"
#include "core/base/wide.h"
#include "tests/testing.h"

static void trigonometry_agrees_with_libm(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        float x = random_between(&seed, -50, 50);
        float y = i % 9 ? random_between(&seed, -50, 50) : 0;
        double sine, cosine;
        tum_sincos(x, &sine, &cosine);
        assert_near(sine, sin((double)x), 1e-13);
        assert_near(cosine, cos((double)x), 1e-13);
        assert_near(tum_atan2(y, x), atan2((double)y, (double)x), 1e-14);
        assert_near(wf_atan2(wf_splat(y), wf_splat(x))[i % LANES], atan2((double)y, (double)x), 1e-6);
    }
}

static void rotations_convert_and_come_back(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int i = 0; i < 5000; i++) {
        float x = random_between(&seed, -1.8f, 1.8f);
        float y = random_between(&seed, -1.8f, 1.8f);
        v3 turn = v3_scale((v3){x, y, random_between(&seed, -1.8f, 1.8f)}, i % 2 ? 1 : 0.1f);
        quat q = tum_quat_from_rotation_vector(turn);
        assert_near(q.w, cos(v3_length(turn) / 2.0), 1e-6);
        assert_near(v3_length(v3_sub(tum_quat_to_rotation_vector(q), turn)), 0, 2e-6);
        assert_near(fabsf(quat_dot(tum_quat_from_matrix(m3_from_quat(q)), q)), 1, 1e-6);
    }
}

static int by_rank_then_item(const void *a, const void *b) {
    const tum_ranked *x = a;
    const tum_ranked *y = b;
    if (x->rank != y->rank) return x->rank > y->rank ? 1 : -1;
    return (x->item > y->item) - (x->item < y->item);
}

static void ranks_sort_stably(void **state) {
    (void)state;
    uint64_t seed = 3;
    for (uint32_t count = 1; count < 3000; count = count * 2 + 1) {
        tum_ranking ranking = {0};
        for (uint32_t i = 0; i < count; i++)
            array_push(&ranking, (tum_ranked){.rank = (uint32_t)random_bits(&seed) & 0x83000107, .item = i});
        tum_ranked *want = tum_copy(ranking.items, count * sizeof *want);
        qsort(want, count, sizeof *want, by_rank_then_item);
        tum_sort_ranking(&ranking);
        assert_memory_equal(ranking.items, want, count * sizeof *want);
        free(want);
        array_free(&ranking);
    }
}

static void a_table_holds_what_was_added(void **state) {
    (void)state;
    enum { VALUES = 600, KEYS = 200 };
    uint64_t seed = 4;
    bool held[VALUES] = {false};
    tum_table table = {0};
    for (int i = 0; i < 30000; i++) {
        uint32_t value = random_below(&seed, VALUES);
        uint32_t key = random_below(&seed, KEYS);
        uint32_t found = 0;
        if (held[value])
            tum_table_remove(&table, value % KEYS, value);
        else
            tum_table_add(&table, value % KEYS, value);
        held[value] ^= true;
        FOR_EACH_MATCH(match, &table, key) found |= 1u << match / KEYS;
        assert_int_equal(found, held[key] | held[key + KEYS] << 1 | held[key + 2 * KEYS] << 2);
    }
    tum_table_free(&table);
}

enum { ITEMS = 97, ROUNDS = 200, JOBS = 6 };

typedef struct {
    tum_job job;
    tum_pool *pool;
    int visits[ITEMS];
    atomic_int busy[8], clashes;
} loop_job;

static void visit(void *context, uint32_t item, uint32_t worker) {
    loop_job *own = context;
    own->clashes += own->busy[worker]++;
    own->visits[item]++;
    own->busy[worker]--;
}

static void run_loops(tum_job *job) {
    for (int round = 0; round < ROUNDS; round++) tum_parallel_for(((loop_job *)job)->pool, ITEMS, visit, job);
}

static void loops_in_many_jobs_visit_each_item_once(void **state) {
    (void)state;
    static loop_job jobs[JOBS];
    tum_pool *pool = tum_pool_create(3);
    for (int i = 0; i < JOBS; i++) {
        jobs[i].job.run = run_loops;
        jobs[i].pool = pool;
        if (i) tum_pool_post(pool, &jobs[i].job, i % 2);
    }
    run_loops(&jobs[0].job);
    tum_pool_destroy(pool);
    for (int i = 0; i < JOBS; i++) {
        assert_int_equal(jobs[i].clashes, 0);
        for (int item = 0; item < ITEMS; item++) assert_int_equal(jobs[i].visits[item], ROUNDS);
    }
}

typedef struct {
    tum_job job;
    tum_pool *pool;
    atomic_int entries; // by helpers
} shared_task;

static void do_nothing(tum_job *job) { (void)job; }

// The caller waits for a helper, calls it away, and waits for it again.
static void run_shared_task(void *context, const tum_task_slot *seat) {
    shared_task *all = context;
    if (seat->helping) {
        if (++all->entries == 1)
            for (uint32_t spins = 0; !tum_should_yield(seat); spins++) tum_spin_pause(spins);
        return;
    }
    for (uint32_t spins = 0; all->entries < 1; spins++) tum_spin_pause(spins);
    if (all->entries == 1) tum_pool_post(all->pool, &all->job, false);
    for (uint32_t spins = 0; all->entries < 2; spins++) tum_spin_pause(spins);
}

static void a_helper_comes_back_to_a_shared_task(void **state) {
    (void)state;
    if (tum_usable_cores() < 2) skip();
    shared_task all = {.job.run = do_nothing, .pool = tum_pool_create(1)};
    tum_share_task(all.pool, run_shared_task, &all);
    assert_true(all.entries >= 2);
    tum_pool_destroy(all.pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trigonometry_agrees_with_libm),
        cmocka_unit_test(rotations_convert_and_come_back),
        cmocka_unit_test(ranks_sort_stably),
        cmocka_unit_test(a_table_holds_what_was_added),
        cmocka_unit_test(loops_in_many_jobs_visit_each_item_once),
        cmocka_unit_test(a_helper_comes_back_to_a_shared_task),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
