// One tick.
#include "core/dynamics/boxes.h"
#include "core/dynamics/contacts.h"
#include "core/dynamics/flight.h"
#include "core/dynamics/joints.h"
#include "core/dynamics/pairs.h"
#include "core/dynamics/sleep.h"
#include "core/dynamics/solver/solver.h"
#include "core/world/internal.h"

typedef enum { FORCES, SURVEY, BROAD, NARROW, ISLANDS, SOLVE, FLIGHT, EVENTS, SLEEP } phase;

const char *const tum_phase_names[TUM_PHASES] = {"forces", "survey", "broad",  "narrow", "islands",
                                                 "solve",  "flight", "events", "sleep"};

// Waking other threads costs tens of microseconds, which a small step is better without.
static bool is_worth_sharing(const tum_sim *sim) {
    return (sim->settings.mutual_gravity > 0 ? 4 * sim->awake : sim->awake / 8) + sim->fresh.count +
               sim->listed_pairs.count + 32 * sim->costly_pairs + (sim->awake ? sim->joint_count : 0) >
           1000;
}

static uint64_t clock_ns(const tum_world *world) { return world->config.now_ns ? world->config.now_ns() : 0; }

static void end_phase(tum_world *world, phase done, uint64_t *since_ns) {
    uint64_t now_ns = clock_ns(world);
    world->phase_ns[done] = now_ns - *since_ns;
    *since_ns = now_ns;
}

static void put_to_sleep(tum_world *world) {
    tum_settle_bodies(&world->sim);
    for (uint32_t i = 0; i < world->sim.slept.count; i++) {
        tum_note_change(world, world->sim.slept.items[i], TUM_CHANGE_STATE);
        tum_note_rest(world, world->sim.slept.items[i]);
    }
}

static void break_joints(tum_world *world) {
    tum_sim *sim = &world->sim;
    tum_find_broken_joints(sim);
    for (uint32_t i = 0; i < sim->broken.count; i++) {
        const tum_joint *joint = &sim->joints.items[sim->broken.items[i]];
        array_push(&sim->events,
                   (tum_event){.type = TUM_JOINT_BREAK,
                               .joint = joint->id,
                               .a = sim->bodies.items[joint->body[0]].id,
                               .b = joint->body[1] == TUM_NONE ? 0 : sim->bodies.items[joint->body[1]].id});
        tum_discard_joint(world, sim->broken.items[i]);
    }
}

// By the ids of their bodies, and for the same bodies in the order that they happened.
static void publish_events(tum_world *world) {
    const tum_events *found = &world->sim.events;
    tum_ranking *order = &world->scratch;
    order->count = world->events.count = 0;
    for (uint32_t i = 0; i < found->count; i++)
        array_push(order, (tum_ranked){u32_max(found->items[i].a, found->items[i].b), i});
    tum_sort_ranking(order);
    for (uint32_t i = 0; i < order->count; i++) {
        const tum_event *event = &found->items[order->items[i].item];
        order->items[i].rank = event->b ? u32_min(event->a, event->b) : event->a;
    }
    tum_sort_ranking(order);
    for (uint32_t i = 0; i < order->count; i++) {
        array_push(&world->events, found->items[order->items[i].item]);
        world->events.items[i].tick = world->sim.tick;
    }
    world->sim.events.count = 0;
}

void tum_world_step(tum_world *world) {
    tum_sim *sim = &world->sim;
    uint64_t since_ns = clock_ns(world);
    sim->pool = is_worth_sharing(sim) ? world->config.pool : NULL;

    tum_begin_frame(world);
    tum_apply_pushes(world);
    tum_attract(sim, &world->attraction);
    tum_move_characters(world);
    end_phase(world, FORCES, &since_ns);
    tum_survey(sim);
    end_phase(world, SURVEY, &since_ns);
    tum_find_pairs(sim);
    end_phase(world, BROAD, &since_ns);
    tum_update_contacts(sim);
    tum_link_joints(sim);
    end_phase(world, NARROW, &since_ns);
    tum_plan_solving(sim);
    end_phase(world, ISLANDS, &since_ns);
    tum_solve(sim);
    end_phase(world, SOLVE, &since_ns);
    tum_fly(sim);
    end_phase(world, FLIGHT, &since_ns);
    tum_report_touches(sim);
    tum_weigh_bumps(world);
    end_phase(world, EVENTS, &since_ns);

    tum_end_frame(world);
    sim->tick++;
    put_to_sleep(world);
    break_joints(world);
    tum_expire_pushes(world);
    publish_events(world);
    end_phase(world, SLEEP, &since_ns);
}
