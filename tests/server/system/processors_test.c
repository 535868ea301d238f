// The default number of threads, under mock trees of /proc and /sys/fs/cgroup.
#include "server/system/processors.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "server/system/cgroup.h"
#include "tests/testing.h"

#define OTHER_MOUNT "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
#define UNIFIED_MOUNT "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 master:2 - cgroup2 cgroup2 rw,nsdelegate\n"

static int make_root(void **state) {
    *state = strdup("/tmp/tumble-cgroup-XXXXXX");
    return *state && mkdtemp(*state) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static int remove_root(void **state) {
    int status = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return status;
}

static void put(const char *root, const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void the_least_quota_of_any_ancestor_holds(void **state) {
    const char *root = *state;
    put(root, "proc/self/cgroup", "0::/pods.slice/pod:1/app\n");
    put(root, "proc/self/mountinfo", OTHER_MOUNT UNIFIED_MOUNT);
    put(root, "sys/fs/cgroup/pods.slice/pod:1/app/cpu.max", "max 100000\n");
    put(root, "sys/fs/cgroup/pods.slice/pod:2/cpu.max", "100000 100000\n");
    put(root, "sys/fs/cpu.max", "100000 100000\n");
    assert_int_equal(tum_cpu_quota(root), UINT32_MAX);
    put(root, "sys/fs/cgroup/pods.slice/cpu.max", "600000 50000\n");
    assert_int_equal(tum_cpu_quota(root), 12);
    put(root, "sys/fs/cgroup/pods.slice/pod:1/app/cpu.max", "1600000 100000\n");
    assert_int_equal(tum_cpu_quota(root), 12);
    put(root, "sys/fs/cgroup/pods.slice/pod:1/cpu.max", "350000 100000\n");
    assert_int_equal(tum_cpu_quota(root), 3);
    put(root, "sys/fs/cgroup/pods.slice/pod:1/app/cpu.max", "10000 100000\n");
    assert_int_equal(tum_cpu_quota(root), 1);
    assert_int_equal(tum_usable_processors(root), 1);
}

static void a_namespace_shows_its_group_as_the_root(void **state) {
    const char *root = *state;
    put(root, "proc/self/cgroup", "0::/\n");
    put(root, "proc/self/mountinfo", UNIFIED_MOUNT);
    put(root, "sys/fs/cgroup/cpu.max", "400000 100000\n");
    assert_int_equal(tum_cpu_quota(root), 4);
    put(root, "proc/self/cgroup", "0::/../elsewhere\n");
    assert_int_equal(tum_cpu_quota(root), UINT32_MAX);
}

static void version_1_wins_where_it_has_the_controller(void **state) {
    const char *root = *state;
    put(root, "proc/self/cgroup", "5:cpuset:/wrong\n4:cpuacct,cpu:/a/b\n1:name=systemd:/wrong\n0::/a/b\n");
    put(root, "proc/self/mountinfo",
        "31 22 0:27 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "32 22 0:28 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n" UNIFIED_MOUNT);
    put(root, "sys/fs/cgroup/a/b/cpu.max", "100000 100000\n");
    put(root, "cg/cpu,cpuacct/a/b/cpu.cfs_quota_us", "-1\n");
    put(root, "cg/cpu,cpuacct/a/b/cpu.cfs_period_us", "100000\n");
    assert_int_equal(tum_cpu_quota(root), UINT32_MAX);
    put(root, "cg/cpu,cpuacct/a/cpu.cfs_quota_us", "100000\n");
    put(root, "cg/cpu,cpuacct/a/cpu.cfs_period_us", "20000\n");
    assert_int_equal(tum_cpu_quota(root), 5);
}

static void a_container_may_have_only_its_own_group_mounted(void **state) {
    const char *root = *state;
    put(root, "proc/self/cgroup", "3:cpu:/docker/abc/inner\n");
    put(root, "proc/self/mountinfo",
        "31 22 0:27 /docker/abc /my\\040groups ro - cgroup cgroup rw,cpu\n"
        "32 22 0:27 /docker/ab /sibling ro - cgroup cgroup rw,cpu\n");
    put(root, "my groups/cpu.cfs_quota_us", "700000\n");
    put(root, "my groups/cpu.cfs_period_us", "100000\n");
    assert_int_equal(tum_cpu_quota(root), 7);
    put(root, "my groups/inner/cpu.cfs_quota_us", "600000\n");
    put(root, "my groups/inner/cpu.cfs_period_us", "100000\n");
    assert_int_equal(tum_cpu_quota(root), 6);
}

static void what_is_absent_or_garbled_sets_no_quota(void **state) {
    const char *root = *state;
    assert_int_equal(tum_cpu_quota(root), UINT32_MAX);
    put(root, "proc/self/cgroup", "\nnonsense\n0::/");
    assert_int_equal(tum_cpu_quota(root), UINT32_MAX);
    put(root, "proc/self/mountinfo", "\n1 2\n1 2 3 / / rw - \n" UNIFIED_MOUNT);
    const char *const texts[] = {"", "100000\n", "100000 0\n", "0 100000\n", "x y\n", "99999999999999999999999 1\n"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        put(root, "sys/fs/cgroup/cpu.max", texts[i]);
        assert_int_equal(tum_cpu_quota(root), UINT32_MAX);
    }
}

static void affinity_holds_under_a_larger_quota(void **state) {
    const char *root = *state;
    put(root, "proc/self/cgroup", "0::/\n");
    put(root, "proc/self/mountinfo", UNIFIED_MOUNT);
    put(root, "sys/fs/cgroup/cpu.max", "900000000 100000\n");
    cpu_set_t all;
    cpu_set_t one = {0};
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_int_equal(tum_usable_processors(root), CPU_COUNT(&all));
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(tum_usable_processors(root), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_least_quota_of_any_ancestor_holds),      TEST(a_namespace_shows_its_group_as_the_root),
        TEST(version_1_wins_where_it_has_the_controller), TEST(a_container_may_have_only_its_own_group_mounted),
        TEST(what_is_absent_or_garbled_sets_no_quota),    TEST(affinity_holds_under_a_larger_quota),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
