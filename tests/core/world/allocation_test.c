// A steady tick allocates nothing. The linker sends the core's calls of the allocator through here.
#include <stdatomic.h>

#include "tests/core/world/stage.h"

static atomic_int allocations;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);

void *__wrap_malloc(size_t size) {
    allocations++;
    return __real_malloc(size);
}
void *__wrap_calloc(size_t count, size_t size) {
    allocations++;
    return __real_calloc(count, size);
}
void *__wrap_realloc(void *memory, size_t size) {
    allocations++;
    return __real_realloc(memory, size);
}
void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    allocations++;
    return __real_aligned_alloc(alignment, size);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void a_steady_tick_allocates_nothing(void **state) {
    (void)state;
    tum_world *world = restless_earth();
    add_ground(world, 0.6f);
    for (int i = 0; i < 40; i++) add(world, at(box(1, 1, 1), 3 * (i >> 2), 0.5 + (i & 3), 0));
    for (int i = 0; i < 33 * 33; i++) add(world, at(ball(0.5), i % 33, 0.5, 20 + floor(i / 33.0))); // one great island
    tum_id bob = add(world, at(ball(0.2), -20, 5, 0));
    add_ball_joint(world, bob, 0, (dv3){-22, 5, 0});
    tum_body_def bouncer = at(ball(0.5), 0, 3, 10);
    bouncer.restitution = 1;
    bouncer.report_contacts = true;
    add(world, bouncer);
    push(world, (tum_push){.body = 2, .linear = {10, 0, 0}, .key = "wind"});
    run(world, 300);
    assert_true(allocations > 0);
    allocations = 0;
    run(world, 300);
    assert_int_equal(allocations, 0);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_tick_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
