#include "core/dynamics/boxes.h"
#include "core/dynamics/sleep.h"
#include "core/world/save.h"

// Where the id is, or would go.
static uint32_t place_of(const tum_characters *characters, tum_id id) {
    uint32_t low = 0, high = characters->walkers.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (characters->walkers.items[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const tum_walker *tum_find_walker(const tum_world *world, tum_id id) {
    const tum_characters *characters = &world->characters;
    uint32_t at = place_of(characters, id);
    return at < characters->walkers.count && characters->walkers.items[at].id == id ? &characters->walkers.items[at]
                                                                                    : NULL;
}

void tum_enlist_character(tum_world *world, tum_id id, bool is_character) {
    __typeof__(world->characters.walkers) *walkers = &world->characters.walkers;
    uint32_t at = place_of(&world->characters, id);
    if (tum_find_walker(world, id))
        memmove(walkers->items + at, walkers->items + at + 1, (--walkers->count - at) * sizeof(tum_walker));
    if (!is_character) return;
    (void)array_add(walkers);
    memmove(walkers->items + at + 1, walkers->items + at, (walkers->count - 1 - at) * sizeof(tum_walker));
    walkers->items[at] = (tum_walker){.id = id};
}

void tum_lift_character(tum_world *world, tum_id id) {
    if (tum_find_walker(world, id)) world->characters.walkers.items[place_of(&world->characters, id)].grounded = false;
}

static void move_character(tum_world *world, tum_walker *walker) {
    tum_sim *sim = &world->sim;
    uint32_t index = tum_body_index(world, walker->id);
    tum_body *body = &sim->bodies.items[index];
    const tum_push *order = tum_walk_order(world, walker->id);
    v3 velocity = order ? (v3){order->linear.x, 0, order->linear.z} : v3_splat(0);
    float jump = order ? order->jump : 0, speed = v3_length(velocity);
    if (order && order->capped) {
        if (speed > body->traits->def.max_speed) velocity = v3_scale(velocity, body->traits->def.max_speed / speed);
        jump = f_min(jump, body->traits->def.max_jump);
    }
    if (order && (speed > 0 || jump > 0 || order->has_yaw)) tum_wake(sim, index);
    walker->intent = v3_splat(0);
    if (!tum_is_awake(body)) return;
    if (order && order->has_yaw)
        wquat_set_lane(&tum_motion_of(sim, body->slot)->rotation, body->slot % LANES,
                       quat_mul(tum_quat_from_turn((v3){0, order->yaw, 0}), body->traits->principal));
    tum_settle_trees(sim);
    tum_walk(sim, index, walker, velocity, jump, &world->characters.nearby);
}

void tum_move_characters(tum_world *world) {
    for (uint32_t i = 0; i < world->characters.walkers.count; i++)
        move_character(world, &world->characters.walkers.items[i]);
}

void tum_weigh_bumps(tum_world *world) {
    const tum_sim *sim = &world->sim;
    for (uint32_t i = 0; world->characters.walkers.count && i < sim->events.count; i++) {
        tum_event *event = &sim->events.items[i];
        if (event->type != TUM_CONTACT_BEGIN || !(tum_find_walker(world, event->a) || tum_find_walker(world, event->b)))
            continue;
        float closing = 0, ease = 0;
        for (int side = 0; side < 2; side++) {
            const tum_body *body = &sim->bodies.items[tum_body_index(world, side ? event->b : event->a)];
            v3 velocity = body->traits->character ? tum_find_walker(world, body->id)->intent
                                                  : tum_kinetics_of(sim, body).velocity;
            closing += v3_dot(velocity, event->normal) * (side ? 1.0f : -1.0f);
            if (body->traits->dynamic) ease += (float)(1 / body->traits->mass);
        }
        if (event->impulse == 0) event->impulse = f_max(closing, 0) / ease;
    }
}

// The bodies say which characters there are, so only their state is saved.
void tum_archive_characters(tum_archive *archive, tum_world *world) {
    for (uint32_t i = 0; i < world->characters.walkers.count; i++) {
        tum_walker *walker = &world->characters.walkers.items[i];
        ARCHIVE_RECORD(archive, &walker->planned);
        ARCHIVE_RECORD(archive, &walker->momentum);
        tum_archive_bool(archive, &walker->grounded);
        if (!archive->reading || v3_length(walker->planned) + v3_length(walker->momentum) < 100 * TUM_MAX_SPEED)
            continue;
        *walker = (tum_walker){.id = walker->id};
        uint32_t index = tum_body_index(world, walker->id);
        tum_freeze_body(&world->sim, index);
    }
}
