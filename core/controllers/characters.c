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
    if (is_character) characters->all.items[at] = (tum_character){.id = id};
}

// A player's is held to the character's caps.
static tum_character_input input_from(const tum_push *walk, const tum_body_def *def) {
    if (!walk) return (tum_character_input){0};
    tum_character_input input = {.velocity = {walk->linear.x, 0, walk->linear.z}, .jump = walk->jump};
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
    if (walk && (is_told_to_walk || input.jump > 0 || walk->has_yaw)) tum_wake(pairs, index);
    character->desired_velocity = v3_splat(0);
    if (!tum_is_awake(body)) return;

    if (walk && walk->has_yaw) set_heading(pairs->bodies, body, walk->yaw);
    tum_update_trees(pairs->broad); // the characters before it may have woken bodies
    tum_plan_character(&characters->scene, index, character, input);
}

static void move_characters(tum_controller *controller) {
    tum_characters *characters = (tum_characters *)controller;
    for (uint32_t i = 0; i < characters->all.count; i++) move_character(characters, &characters->all.items[i]);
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
    array_free(&characters->scene.nearby);
    array_free(&characters->scene.spiral_places);
}

void tum_characters_init(tum_characters *characters, tum_pair_store *pairs, const tum_pushes *pushes) {
    static const tum_controller_hooks hooks = {
        .before_solve = move_characters, .after_solve = add_impulses_to_events, .free = free_characters};
    *characters = (tum_characters){.controller.hooks = &hooks, .pushes = pushes, .scene.pairs = pairs};
}
