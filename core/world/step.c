// One tick: each stage in turn.
#include "core/bodies/flight.h"
#include "core/contacts/activation.h"
#include "core/contacts/touch_events.h"
#include "core/world/copying.h"
#include "core/world/internal.h"

typedef enum { FORCES, BOUNDS, BROAD, NARROW, ISLANDS, SOLVE, FLIGHT, EVENTS, SLEEP } phase;

const char *const tum_phase_names[TUM_PHASES] = {"forces", "survey", "broad",  "narrow", "islands",
                                                 "solve",  "flight", "events", "sleep"};

// Waking other threads costs tens of microseconds, which a small step is better without. Steps that follow each other
// at once, as in a replay or a call for many ticks, keep them awake and so pay that only once. Work is counted here in
// units of about one pair's update.
static bool is_worth_sharing(const tum_world *world, uint64_t now_ns) {
    enum { WORTH_WAKING = 1000, WORTH_SHARING = 100, STILL_AWAKE_NS = 50000 };
    enum { FLIGHTS_IN_A_UNIT = 8, ATTRACTED_BODY_WORK = 4, COMPOSITE_WORK = 32 };
    enum { FLOATING_WORK = 4 };
    uint32_t awake = world->bodies.awake_count;
    uint32_t work = world->tick.settings.mutual_gravity > 0 ? ATTRACTED_BODY_WORK * awake : awake / FLIGHTS_IN_A_UNIT;
    work += world->broad.move_buffer.count + world->pairs.active.count;
    work += COMPOSITE_WORK * world->narrow.composite_updates;
    if (awake) work += world->joints.count;
    work += COMPOSITE_WORK * u32_min(awake, world->vehicles.all.count);
    if (world->bodies.properties.fluid_count) work += FLOATING_WORK * awake;
    bool follows_at_once = world->stepped_ns && now_ns - world->stepped_ns < STILL_AWAKE_NS;
    return work > (follows_at_once ? WORTH_SHARING : WORTH_WAKING);
}

static uint64_t clock_ns(const tum_world *world) { return world->config.now_ns ? world->config.now_ns() : 0; }

#define CALL_CONTROLLERS(world, hook)                                                                                  \
    for (uint32_t i = 0; i < (world)->controllers.count; i++) {                                                        \
        tum_controller *controller = (world)->controllers.items[i];                                                    \
        if (controller->hooks->hook) controller->hooks->hook(controller);                                              \
    }

static void deactivate_bodies(tum_world *world) {
    tum_deactivate_bodies(&world->pairs, &world->deactivated);
    for (uint32_t i = 0; i < world->deactivated.count; i++) {
        tum_note_change(&world->bodies, world->deactivated.items[i], TUM_CHANGE_STATE);
        tum_note_rest(world, world->deactivated.items[i]);
    }
}

static void break_joints(tum_world *world) {
    const tum_indices *broken = tum_solver_find_broken_joints(world->solver);
    for (uint32_t i = 0; i < broken->count; i++) {
        const tum_joint *joint = tum_joint_at(&world->joints, broken->items[i]);
        array_push(&world->pairs.events, (tum_event){.type = TUM_JOINT_BREAK,
                                                     .joint = joint->id,
                                                     .a = tum_body_id(world, joint->body[0]),
                                                     .b = tum_body_id(world, joint->body[1])});
        tum_discard_joint(world, broken->items[i]);
    }
}

// Sorts the events by their bodies' lesser id and then the greater. The sort is stable, so those of the same bodies
// stay in the order that they happened.
static void publish_events(tum_world *world) {
    tum_events *found = &world->pairs.events;
    tum_ranking *order = &world->scratch;
    order->count = 0;
    for (uint32_t i = 0; i < found->count; i++)
        array_push(order, (tum_ranked){.rank = u32_max(found->items[i].a, found->items[i].b), .item = i});
    tum_sort_ranking(order);
    for (uint32_t i = 0; i < order->count; i++) {
        const tum_event *event = &found->items[order->items[i].item];
        order->items[i].rank = event->b ? u32_min(event->a, event->b) : event->a;
    }
    tum_sort_ranking(order);

    world->events.count = 0;
    for (uint32_t i = 0; i < order->count; i++) {
        tum_event event = found->items[order->items[i].item];
        event.tick = world->tick.number;
        array_push(&world->events, event);
    }
    found->count = 0;
}

static void run_phase(tum_world *world, phase which, tum_arena *scratch) {
    switch (which) {
    case FORCES:
        tum_place_assemblies(world);
        tum_begin_frame(world);
        CALL_CONTROLLERS(world, before_solve);
        break;
    case BOUNDS: tum_update_bounds(&world->broad); break;
    case BROAD: tum_find_pairs(&world->search); break;
    case NARROW:
        tum_update_contacts(&world->narrow);
        tum_end_pair_search(&world->search);
        tum_solver_add_joints(world->solver);
        tum_add_wheels_to_graph(&world->vehicles, &world->graph);
        tum_apply_fluids(&world->fluids, &world->graph);
        break;
    case ISLANDS: tum_solver_plan(world->solver, scratch); break;
    case SOLVE: tum_solver_run(world->solver); break;
    case FLIGHT: tum_fly(&world->bodies); break;
    case EVENTS:
        tum_report_touches(&world->narrow);
        CALL_CONTROLLERS(world, after_solve);
        break;
    case SLEEP:
        tum_end_frame(world);
        world->tick.number++;
        deactivate_bodies(world);
        break_joints(world);
        CALL_CONTROLLERS(world, after_step);
        publish_events(world);
        break;
    }
}

enum { MOST_KEPT_SCRATCH = 4 << 20 }; // bytes

// A step that seemed small may have woken a great pile. That memory must not outlast its world.
static void release_if_large(tum_arena *scratch) {
    if (!scratch || scratch->size <= MOST_KEPT_SCRATCH) return;
    free(scratch->block);
    *scratch = (tum_arena){0};
}

void tum_world_step(tum_world *world) {
    uint64_t since_ns = clock_ns(world);
    world->tick.pool = is_worth_sharing(world, since_ns) ? world->config.pool : NULL;
    // Small worlds come in numbers, and their own scratch memory would leave the cache between their ticks.
    bool is_small = !world->tick.pool && tum_solver_batch_bytes(world->solver) <= MOST_KEPT_SCRATCH / 4;
    tum_arena *scratch = is_small ? tum_pool_scratch(world->config.pool) : NULL;
    for (phase each = FORCES; each <= SLEEP; each++) {
        run_phase(world, each, scratch);
        uint64_t now_ns = clock_ns(world);
        world->phase_ns[each] = now_ns - since_ns;
        since_ns = now_ns;
    }
    release_if_large(scratch);
    world->stepped_ns = since_ns;
}

_Static_assert((int)TUM_MOST_STEPPED_TOGETHER <= (int)TUM_MOST_SOLVED_TOGETHER, "the solver takes them all");

void tum_worlds_step_together(tum_world *const *worlds, uint32_t count, tum_arena *scratch) {
    assert(count >= 1 && count <= TUM_MOST_STEPPED_TOGETHER);
    tum_solver *solvers[TUM_MOST_STEPPED_TOGETHER];
    for (uint32_t i = 0; i < count; i++) {
        worlds[i]->tick.pool = NULL;
        solvers[i] = worlds[i]->solver;
    }
    for (phase each = FORCES; each <= SLEEP; each++) {
        if (each == SOLVE)
            tum_solver_run_together(solvers, count);
        else
            for (uint32_t i = 0; i < count; i++) run_phase(worlds[i], each, scratch);
    }
}
