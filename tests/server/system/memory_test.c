// The memory budget, against made-up files of /proc and of cgroups.
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "server/commands/memory_budget.h"
#include "server/storage/disk.h"
#include "tests/testing.h"

#define MIB (UINT64_C(1) << 20)

static char root[PATH_MAX];

static void write_file(const char *name, const char *text) {
    tum_file_path path = tum_path_of("%s/%s", root, name);
    char *slash = strrchr(path.text, '/');
    *slash = '\0';
    assert_true(tum_make_folder(&tum_real_disk, path.text));
    *slash = '/';
    FILE *file = fopen(path.text, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void set_resident(unsigned mib) {
    write_file("proc/self/status", tum_path_of("Name:\ttumble\nVmRSS:\t%u kB\n", mib * 1024).text);
}

// A process of 100 MiB on a machine with 8 GiB to spare.
static int set_up(void **state) {
    (void)state;
    snprintf(root, sizeof root, "/tmp/tumble-memory-XXXXXX");
    assert_non_null(mkdtemp(root));
    set_resident(100);
    write_file("proc/meminfo", "MemTotal: 16777216 kB\nMemFree: 1024 kB\nMemAvailable: 8388608 kB\n");
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static int tear_down(void **state) {
    (void)state;
    return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void assert_limit(uint64_t most_mib, const char *name, uint64_t limit_mib, uint64_t used_mib) {
    tum_memory_sources sources = tum_find_memory_sources(root);
    tum_memory_limit limit = tum_read_memory_limit(&sources, most_mib * MIB);
    assert_non_null(strstr(limit.name, name));
    assert_int_equal(limit.limit_bytes, limit_mib * MIB);
    assert_int_equal(limit.used_bytes, used_mib * MIB);
}

static void the_machine_binds_unless_the_flag_is_tighter(void **state) {
    (void)state;
    assert_limit(0, "machine", 8292, 100);
    assert_limit(9000, "machine", 8292, 100);
    assert_limit(500, "--max-memory-mib", 500, 100);
}

static void a_cgroup_of_version_2_binds_by_its_fullest_ancestor_less_the_page_cache(void **state) {
    (void)state;
    write_file("proc/self/cgroup", "0::/pod/server\n");
    write_file("proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
    write_file("sys/fs/cgroup/pod/server/memory.max", "max\n");
    write_file("sys/fs/cgroup/pod/server/memory.current", "524288000\n");
    assert_limit(0, "machine", 8292, 100);
    write_file("sys/fs/cgroup/pod/server/memory.max", "536870912\n");
    write_file("sys/fs/cgroup/pod/server/memory.stat",
               "anon 1\nfile 9\ninactive_file 314572800\nactive_file 104857600\n");
    assert_limit(0, "cgroup", 512, 100);
    write_file("sys/fs/cgroup/pod/memory.max", "1073741824\n");
    write_file("sys/fs/cgroup/pod/memory.current", "1048576000\n");
    assert_limit(0, "cgroup", 1024, 1000);
}

static void a_cgroup_of_version_1_binds_unless_its_limit_is_vast(void **state) {
    (void)state;
    write_file("proc/self/cgroup", "4:memory:/server\n0::/\n");
    write_file("proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n");
    write_file("sys/fs/cgroup/memory/server/memory.limit_in_bytes", "9223372036854771712\n");
    write_file("sys/fs/cgroup/memory/server/memory.usage_in_bytes", "209715200\n");
    write_file("sys/fs/cgroup/memory/server/memory.stat",
               "inactive_file 1\ntotal_inactive_file 41943040\ntotal_active_file 10485760\n");
    assert_limit(0, "machine", 8292, 100);
    write_file("sys/fs/cgroup/memory/server/memory.limit_in_bytes", "268435456\n");
    assert_limit(0, "cgroup", 256, 150);
}

// Of 1,024 MiB, 100 are in use and 56 are the margin.
static void claims_and_reservations_add_up_and_the_system_is_read_again(void **state) {
    (void)state;
    tum_memory_budget *budget = tum_memory_budget_create(root, 1024);
    tum_fault fault;
    uint64_t reserved = 0;
    assert_true(tum_claim_memory(budget, 500 * MIB, TUM_MEMORY_GROWTH, &fault));
    assert_true(tum_reserve_memory(budget, &reserved, 300 * MIB, 300 * MIB, &fault));
    assert_false(tum_claim_memory(budget, 69 * MIB, TUM_MEMORY_GROWTH, &fault));
    assert_int_equal(fault.code, TUM_CODE_LIMIT);
    assert_non_null(strstr(fault.message, "needs about 69 MiB, and the server can spare 68 of 1024 MiB"));
    assert_false(tum_claim_memory(budget, UINT64_MAX, TUM_MEMORY_GROWTH, &fault));
    tum_release_memory(budget, 500 * MIB);
    tum_set_reservation(budget, &reserved, 0);
    set_resident(900);
    assert_false(tum_claim_memory(budget, 69 * MIB, TUM_MEMORY_GROWTH, &fault));
    assert_true(tum_claim_memory(budget, 68 * MIB, TUM_MEMORY_GROWTH, &fault));
    tum_memory_budget_destroy(budget);
}

static void small_claims_notice_a_full_system_and_forces_outlast_growth(void **state) {
    (void)state;
    tum_memory_budget *budget = tum_memory_budget_create(root, 1024);
    tum_fault fault;
    set_resident(1000);
    uint32_t granted = 0;
    while (granted < 10000 && tum_claim_memory(budget, 1024, TUM_MEMORY_GROWTH, &fault)) granted++;
    assert_in_range(granted, 0, 2048);
    assert_true(tum_claim_memory(budget, 1024, TUM_MEMORY_INPUT, &fault));
    tum_memory_budget_destroy(budget);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_machine_binds_unless_the_flag_is_tighter),
        TEST(a_cgroup_of_version_2_binds_by_its_fullest_ancestor_less_the_page_cache),
        TEST(a_cgroup_of_version_1_binds_unless_its_limit_is_vast),
        TEST(claims_and_reservations_add_up_and_the_system_is_read_again),
        TEST(small_claims_notice_a_full_system_and_forces_outlast_growth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
