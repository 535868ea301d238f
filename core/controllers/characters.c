#include "core/controllers/characters.h"

#include "core/bodies/motion.h"
#include "core/contacts/activation.h"

// Where the id is, or would go.
static uint32_t place_of(const tum_characters *characters, tum_id id) {
    uint32_t low = 0;
    uint32_t high = characters->all.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (characters->all.items[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

tum_character *tum_find_character(const tum_characters *characters, tum_id id) {
    uint32_t at = place_of(characters, id);
    return at < characters->all.count && characters->all.items[at].id == id ? &characters->all.items[at] : NULL;
}

void tum_reset_character(tum_characters *characters, tum_id id, bool is_character) {
    uint32_t at = place_of(characters, id);
    uint32_t from_there = characters->all.count - at;
    bool is_listed = tum_find_character(characters, id);
    if (is_listed && !is_character) {
        memmove(characters->all.items + at, characters->all.items + at + 1, (from_there - 1) * sizeof(tum_character));
        characters->all.count--;
    } else if (!is_listed && is_character) {
        array_resize(&characters->all, characters->all.count + 1);
        memmove(characters->all.items + at + 1, characters->all.items + at, from_there * sizeof(tum_character));
    }
    if (!is_character) return;
    tum_crushers crushers = is_listed ? characters->all.items[at].crushers : (tum_crushers){0};
    characters->all.items[at] = (tum_character){.id = id, .crushers = crushers};
}

void tum_note_character_placed(tum_characters *characters, tum_id id) {
    tum_character *character = tum_find_character(characters, id);
    if (!character) return;
    character->grounded = false;
    character->crushers.count = 0;
}

// ---- Pushers on their way. The broad phase will know their paths only after the characters have planned.

typedef struct {
    tum_characters *characters;
    uint32_t index;
    const tum_body_properties *props;
    tum_rigid_state state;
    v3 travel, turn;
    float reach;
} pusher_path;

static bool warn_character(void *context, uint32_t index) {
    const pusher_path *path = context;
    const tum_pair_store *pairs = path->characters->scene.pairs;
    const tum_body *body = tum_body_at(pairs->bodies, index);
    if (!tum_is_character(body) || body->props->sensor || !tum_may_pair(pairs->joints, path->index, index)) return true;
    tum_character *character = tum_find_character(path->characters, body->id);
    character->pusher_reach = f_max(character->pusher_reach, path->reach);
    if (tum_is_awake(body)) return true;
    tum_collider sleeper = tum_collider_at(body->props, body->center, body->rotation, body->center);
    tum_collider pusher = tum_collider_with(path->props, path->state.center, path->state.rotation, body->center,
                                            path->travel, path->turn);
    tum_contacts found;
    tum_collide(&sleeper, &pusher, 2 * body->props->skin, &(tum_pair_hint){0}, &found);
    character->is_in_the_way |= found.count > 0;
    return true;
}

// It looks twice as far as it goes, as a character does, so that if they can meet, one of them finds the other.
static void warn_characters_of(tum_characters *characters, uint32_t index) {
    const tum_pair_store *pairs = characters->scene.pairs;
    const tum_body *body = tum_body_at(pairs->bodies, index);
    if (body->props->sensor || !tum_is_moving(pairs->bodies, body)) return;
    pusher_path path = {.characters = characters,
                        .index = index,
                        .props = body->props,
                        .state = tum_rigid_state_of(pairs->bodies, body)};
    path.travel = v3_scale(path.state.velocity, pairs->bodies->tick->dt);
    path.turn = v3_scale(tum_spin_of(body->props, &path.state), pairs->bodies->tick->dt);
    path.reach = 2 * tum_motion_bound(body->props, path.travel, path.turn);
    aabb around = aabb_grow(tum_fat_aabb(pairs->broad, index), path.reach + 2 * TUM_AABB_TOLERANCE);
    tum_filter filter = tum_partner_filter(body->props, TUM_CHARACTER_KIND);
    for (int tree = TUM_SLEEPING_TREE; tree <= TUM_AWAKE_TREE; tree++)
        tum_tree_query_filtered(&pairs->broad->trees[tree], around, &filter, warn_character, &path);
}

// Those of a bundle that rise by more in a tick than any search allows for.
static uint8_t rising_lanes(const tum_body_store *bodies, uint32_t slot) {
    const tum_motion_lanes *motion = tum_motion_of(bodies, slot);
    float least_m_per_s = TUM_AABB_TOLERANCE / bodies->tick->dt;
    uint8_t lanes = 0;
    for (uint32_t lane = 0; lane < LANES; lane++)
        if (motion->velocity.y[lane] > least_m_per_s) lanes |= tum_lane_bit(lane);
    return lanes;
}

static void warn_characters(tum_characters *characters) {
    const tum_body_store *bodies = characters->scene.pairs->bodies;
    double lightest = INFINITY;
    for (uint32_t i = 0; i < characters->all.count; i++)
        lightest =
            fmin(lightest, tum_body_at(bodies, tum_body_index(bodies, characters->all.items[i].id))->props->mass);
    tum_update_trees(characters->scene.pairs->broad);
    for (uint32_t slot = 0; slot < bodies->awake_count; slot += LANES) {
        const tum_lane_sets *sets = tum_sets_of(bodies, slot);
        uint8_t rising = sets->colliding ? rising_lanes(bodies, slot) : 0;
        FOR_EACH_LANE(lane, (sets->non_ballistic | rising) & sets->colliding) {
            const tum_body_properties *props = tum_body_in_slot(bodies, slot + lane)->props;
            bool may_lift = rising & tum_lane_bit(lane) && props->def.motion == TUM_DYNAMIC && props->mass >= lightest;
            if (may_lift || !props->dynamic) warn_characters_of(characters, tum_index_in_slot(bodies, slot + lane));
        }
    }
}

// ---- Each character's tick

// A player's is held to the character's caps.
static tum_character_input input_from(const tum_push *walk, const tum_body_def *def) {
    if (!walk) return (tum_character_input){0};
    tum_character_input input = {.velocity = {walk->linear.x, 0, walk->linear.z},
                                 .jump = walk->jump,
                                 .stroke = walk->linear.y,
                                 .max_speed = walk->capped ? def->max_speed : INFINITY};
    if (!walk->capped) return input;
    float speed = v3_length(input.velocity);
    if (speed > def->max_speed) input.velocity = v3_scale(input.velocity, def->max_speed / speed);
    input.jump = f_min(input.jump, def->max_jump);
    return input;
}

static void set_heading(const tum_body_store *bodies, const tum_body *body, float yaw) {
    tum_rigid_state state = tum_rigid_state_of(bodies, body);
    state.rotation = quat_mul(tum_quat_from_rotation_vector((v3){0, yaw, 0}), body->props->principal);
    tum_write_rigid_state(bodies, body, &state);
}

static void move_character(tum_characters *characters, tum_character *character) {
    tum_pair_store *pairs = characters->scene.pairs;
    uint32_t index = tum_body_index(pairs->bodies, character->id);
    const tum_body *body = tum_body_at(pairs->bodies, index);
    assert(body->props->def.motion == TUM_CHARACTER);
    const tum_push *walk = tum_walk_of(characters->pushes, character->id);
    tum_character_input input = input_from(walk, &body->props->def);
    bool is_told_to_walk = walk && v3_length((v3){walk->linear.x, 0, walk->linear.z}) > 0;
    is_told_to_walk |= input.stroke != 0 && pairs->bodies->properties.fluid_count;
    if (walk && (is_told_to_walk || input.jump > 0 || walk->has_yaw)) tum_wake(pairs, index);
    if (character->is_in_the_way && !tum_is_awake(body)) tum_wake(pairs, index);
    character->desired_velocity = v3_splat(0);
    if (!tum_is_awake(body)) return;

    if (walk && walk->has_yaw) set_heading(pairs->bodies, body, walk->yaw);
    tum_update_trees(pairs->broad); // the characters before it may have woken bodies
    tum_plan_character(&characters->scene, index, character, input);
}

// ---- Bracing. The solver would push a character into a wall that it doesn't see, and a heavy body would follow it in.

static bool may_be_pressed(const tum_pair_store *pairs, const tum_body *body) {
    FOR_EACH_PAIR(key, pairs, body) {
        const tum_pair *pair = EDGE_ITEM(pairs->all.items, key);
        const tum_body *other = tum_body_at(pairs->bodies, EDGE_OTHER_BODY(pairs->all.items, key));
        if (other->props->def.motion != TUM_DYNAMIC || pair->sensor || other->props->mass < body->props->mass) continue;
        const tum_body_properties *first = tum_pair_body(pairs, pair, 0)->props;
        const tum_body_properties *second = tum_pair_body(pairs, pair, 1)->props;
        if (!pair->contacts) return true;
        for (const tum_contact *contact = pair->contacts; contact; contact = contact->next)
            if (!tum_path_stands_on(first, second, contact->normal)) return true;
    }
    return false;
}

static void brace(tum_characters *characters, uint32_t index) {
    tum_body *body = tum_body_at(characters->scene.pairs->bodies, index);
    if (body->is_braced || !tum_is_character(body)) return;
    body->is_braced = true;
    array_push(&characters->braced, index);
}

// Those that a heavy body is near, and any that those are near in turn.
static void brace_characters(tum_characters *characters) {
    const tum_pair_store *pairs = characters->scene.pairs;
    for (uint32_t i = 0; i < characters->all.count; i++) {
        uint32_t index = tum_body_index(pairs->bodies, characters->all.items[i].id);
        if (may_be_pressed(pairs, tum_body_at(pairs->bodies, index))) brace(characters, index);
    }
    for (uint32_t i = 0; i < characters->braced.count; i++) {
        FOR_EACH_PAIR(key, pairs, tum_body_at(pairs->bodies, characters->braced.items[i])) {
            brace(characters, EDGE_OTHER_BODY(pairs->all.items, key));
        }
    }
}

static void unbrace_characters(tum_controller *controller) {
    tum_characters *characters = (tum_characters *)controller;
    for (uint32_t i = 0; i < characters->braced.count; i++)
        tum_body_at(characters->scene.pairs->bodies, characters->braced.items[i])->is_braced = false;
    characters->braced.count = 0;
}

// ---- The controller

static void move_characters(tum_controller *controller) {
    tum_characters *characters = (tum_characters *)controller;
    if (characters->all.count) warn_characters(characters);
    brace_characters(characters);
    for (uint32_t i = 0; i < characters->all.count; i++) {
        tum_character *character = &characters->all.items[i];
        move_character(characters, character);
        character->pusher_reach = 0;
        character->is_in_the_way = false;
    }
}

// That of an inelastic collision between the two: the closing speed over the sum of their inverse masses.
static float impulse_of_stopping(const tum_characters *characters, const tum_event *event) {
    const tum_body_store *bodies = characters->scene.pairs->bodies;
    float closing = 0;
    float inverse_mass = 0;
    for (int side = 0; side < 2; side++) {
        const tum_body *body = tum_body_at(bodies, tum_body_index(bodies, side ? event->b : event->a));
        const tum_character *character = tum_find_character(characters, body->id);
        v3 velocity = character ? character->desired_velocity : tum_rigid_state_of(bodies, body).velocity;
        closing += v3_dot(velocity, event->normal) * (side ? 1.0f : -1.0f);
        if (body->props->dynamic) inverse_mass += (float)(1 / body->props->mass);
    }
    return f_max(closing, 0) / inverse_mass;
}

// A character stops short of what it walks into, so the solver gives that contact no impulse. Its event gets the one
// that stopping would have taken.
static void add_impulses_to_events(tum_controller *controller) {
    const tum_characters *characters = (tum_characters *)controller;
    const tum_events *events = &characters->scene.pairs->events;
    for (uint32_t i = 0; characters->all.count && i < events->count; i++) {
        tum_event *event = &events->items[i];
        if (event->type != TUM_CONTACT_BEGIN || event->impulse != 0) continue;
        if (tum_find_character(characters, event->a) || tum_find_character(characters, event->b))
            event->impulse = impulse_of_stopping(characters, event);
    }
}

static void free_characters(tum_controller *controller) {
    tum_characters *characters = (tum_characters *)controller;
    array_free(&characters->all);
    array_free(&characters->braced);
    array_free(&characters->scene.nearby);
    tum_immersion_scratch_free(&characters->scene.immersion);
    array_free(&characters->scene.spiral_places);
}

void tum_characters_init(tum_characters *characters, tum_pair_store *pairs, const tum_pushes *pushes) {
    static const tum_controller_hooks hooks = {.before_solve = move_characters,
                                               .after_solve = add_impulses_to_events,
                                               .after_step = unbrace_characters,
                                               .free = free_characters};
    *characters = (tum_characters){.controller.hooks = &hooks, .pushes = pushes, .scene.pairs = pairs};
}
