// Saving what is still to happen: what the controllers hold, and the events that commands have caused.
#include "core/bodies/joint_geometry.h"
#include "core/contacts/activation.h"
#include "core/world/save.h"

void tum_archive_push(tum_archive *archive, tum_held_push *held) {
    tum_push *push = &held->push;
    ARCHIVE_ENUM(archive, push->type, TUM_PUSH_DRIVE);
    ARCHIVE_ENUM(archive, push->place, TUM_AT_LOCAL_POINT);
    ARCHIVE_BOOLS(archive, &held->started, &push->capped, &push->local_frame, &push->has_position, &push->has_rotation,
                  &push->has_yaw);
    ARCHIVE_EACH(archive, uint32_t, tum_archive_u32, &push->body, &push->ticks);
    ARCHIVE_EACH(archive, uint64_t, tum_archive_u64, &push->sender, &push->at_tick);
    ARCHIVE_VECTORS(archive, &push->linear, &push->angular);
    tum_archive_dv3(archive, &push->point);
    tum_archive_quat(archive, &push->rotation);
    ARCHIVE_FLOATS(archive, &push->yaw, &push->jump);
    tum_archive_text(archive, (char **)&push->key, TUM_MAX_NAME_BYTES);
    if (push->type == TUM_PUSH_DRIVE) tum_archive_controls(archive, &push->controls);
    if (push->type != TUM_PUSH_FORCE || archive->format < 2) return;
    tum_archive_dv3(archive, &push->spring.target);
    ARCHIVE_FLOATS(archive, &push->spring.hertz, &push->spring.max_stretch);
}

static void read_push(tum_archive *archive, tum_world *world) {
    tum_held_push held = {0};
    tum_error error;
    tum_archive_push(archive, &held);
    bool sound =
        dv3_length(held.push.point) < 100 * TUM_MAX_COORDINATE && !(held.started && held.push.type == TUM_PUSH_IMPULSE);
    tum_archive_require(archive, sound, "a force is out of range");
    if (tum_archive_accept(archive, tum_check_push(&held.push, &error), &error))
        tum_hold_push(&world->pushes, held);
    else
        free((char *)held.push.key);
}

void tum_archive_allowance(tum_archive *archive, tum_allowance *allowance) {
    tum_archive_u32(archive, &allowance->body);
    tum_archive_u64(archive, &allowance->period);
    for (int period = 0; period <= TUM_ALLOWANCE_PERIODS; period++)
        ARCHIVE_FLOATS(archive, &allowance->linear[period], &allowance->angular[period]);
}

static void archive_allowances(tum_archive *archive, tum_push_effects *effects) {
    uint32_t count = effects->allowances.count;
    tum_archive_count(archive, &count, 100);
    for (uint32_t i = 0; i < count; i++) {
        if (archive->reading) array_push(&effects->allowances, (tum_allowance){0});
        tum_allowance *allowance = &effects->allowances.items[i];
        tum_archive_allowance(archive, allowance);
        if (!archive->reading) continue;
        if (!tum_archive_require(archive, tum_table_find(&effects->allowances_by_body, allowance->body) == TUM_NONE,
                                 "an allowance is there twice"))
            return;
        tum_table_add(&effects->allowances_by_body, allowance->body, i);
    }
}

static bool suits_its_joint(const tum_world *world, const tum_joint_input *input) {
    uint32_t index = tum_joint_index(&world->joints, input->joint);
    bool has_target = input->spring_top_speed > 0;
    if (index == TUM_NONE || !(input->sender || has_target)) return false;
    if (input->spring_top_speed < 0 || input->spring_top_speed > TUM_MAX_SPEED) return false;
    const tum_joint *joint = &world->joints.all.items[index];
    tum_joint_options given = joint->options;
    given.motor_speed = input->given_speed;
    return (given.has_motor || !input->sender) && (given.has_spring || !has_target) &&
           tum_check_joint_options(joint->type, &given, &(tum_error){0});
}

void tum_archive_joint_input(tum_archive *archive, tum_joint_input *input) {
    tum_archive_u32(archive, &input->joint);
    tum_archive_u64(archive, &input->sender);
    ARCHIVE_FLOATS(archive, &input->given_speed, &input->spring_top_speed);
}

static void archive_joint_inputs(tum_archive *archive, tum_world *world) {
    tum_joint_inputs *inputs = &world->joint_inputs;
    uint32_t count = inputs->list.count;
    tum_archive_count(archive, &count, 20);
    for (uint32_t i = 0; i < count; i++) {
        tum_joint_input input = archive->reading ? (tum_joint_input){0} : inputs->list.items[i];
        tum_archive_joint_input(archive, &input);
        if (!archive->reading) continue;
        bool sound = suits_its_joint(world, &input) && tum_table_find(&inputs->by_joint, input.joint) == TUM_NONE;
        if (!tum_archive_require(archive, sound, "a player's input doesn't suit its joint, or is there twice")) return;
        tum_store_joint_input(inputs, input);
    }
}

// Format 1 doesn't say who set a spring's target, so on a joint that has an owner it is taken to be the owner's.
static void assume_joint_inputs(tum_world *world) {
    for (uint32_t i = 0; i < world->joints.all.count; i++) {
        const tum_joint *joint = &world->joints.all.items[i];
        if (!joint->owner || !joint->options.has_spring) continue;
        tum_joint_input input = {.joint = joint->id, .spring_top_speed = tum_player_spring_speed(&world->joints, i)};
        tum_store_joint_input(&world->joint_inputs, input);
    }
}

void tum_archive_pushes(tum_archive *archive, tum_world *world) {
    tum_pushes *pushes = &world->pushes;
    uint32_t count = pushes->count;
    tum_archive_count(archive, &count, 100);
    for (uint32_t i = 0; archive->reading && i < count && tum_archive_ok(archive); i++) read_push(archive, world);
    for (uint32_t i = 0; !archive->reading && i < pushes->held.count; i++) {
        tum_held_push copy = pushes->held.items[i];
        if (!copy.ended) tum_archive_push(archive, &copy);
    }
    archive_allowances(archive, &pushes->effects);
    if (archive->format >= 2)
        archive_joint_inputs(archive, world);
    else
        assume_joint_inputs(world);
}

// One byte: whether it is grounded, plus twice the count of the faces that crush it, which follow.
static void archive_footing(tum_archive *archive, tum_character *character) {
    uint8_t footing = (uint8_t)(character->grounded + 2 * character->crushers.count);
    tum_archive_u8(archive, &footing);
    if (!tum_archive_require(archive, footing / 2 <= TUM_MOST_CRUSHING_FACES, "a character has too many crushers"))
        return;
    if (archive->reading) {
        character->grounded = footing % 2;
        character->crushers.count = footing / 2;
    }
    for (uint32_t i = 0; i < character->crushers.count; i++) {
        tum_crushing_face *face = &character->crushers.faces[i];
        tum_archive_u32(archive, &face->body);
        tum_archive_v3(archive, &face->normal);
        tum_archive_f32(archive, &face->offset);
        tum_archive_require(archive, v3_length2(face->normal) < 2 && fabsf(face->offset) < 100 * TUM_MAX_COORDINATE,
                            "a face that crushes a character is out of range");
    }
}

void tum_archive_character(tum_archive *archive, tum_character *character) {
    ARCHIVE_RECORD(archive, &character->planned_velocity);
    ARCHIVE_RECORD(archive, &character->free_velocity);
    archive_footing(archive, character);
}

// The bodies say which characters there are, so only their state is saved.
void tum_archive_characters(tum_archive *archive, tum_world *world) {
    for (uint32_t i = 0; i < world->characters.all.count; i++) {
        tum_character *character = &world->characters.all.items[i];
        tum_archive_character(archive, character);
        float speed = v3_length(character->planned_velocity) + v3_length(character->free_velocity);
        if (!archive->reading || speed < 100 * TUM_MAX_SPEED) continue;
        *character = (tum_character){.id = character->id};
        tum_freeze_body(&world->pairs, tum_body_index(&world->bodies, character->id));
    }
}

// A command only ever ends a touch, and loading only freezes a body, so these carry no more than their bodies.
void tum_archive_events(tum_archive *archive, tum_world *world) {
    tum_events *events = &world->pairs.events;
    uint32_t count = events->count;
    tum_archive_count(archive, &count, 9);
    for (uint32_t i = 0; i < count; i++) {
        tum_event event = archive->reading ? (tum_event){0} : events->items[i];
        ARCHIVE_ENUM(archive, event.type, TUM_OUT_OF_BOUNDS);
        ARCHIVE_EACH(archive, uint32_t, tum_archive_u32, &event.a, &event.b);
        if (archive->reading) array_push(events, event);
    }
}

// This part is last, and is left out when it is empty, as it is after any step.
void tum_archive_placements(tum_archive *archive, tum_world *world) {
    tum_placements *placements = &world->placements;
    uint32_t count = placements->list.count;
    if (archive->reading ? archive->format < 2 || archive->cursor == archive->size : !count) return;
    tum_archive_count(archive, &count, 63);
    for (uint32_t i = 0; i < count; i++) {
        tum_placement placement = archive->reading ? (tum_placement){0} : placements->list.items[i];
        ARCHIVE_EACH(archive, uint32_t, tum_archive_u32, &placement.body, &placement.last_joint);
        tum_archive_dv3(archive, &placement.position);
        tum_archive_quat(archive, &placement.rotation);
        tum_archive_v3(archive, &placement.velocity);
        ARCHIVE_BOOLS(archive, &placement.moved, &placement.has_velocity, &placement.has_open_joint);
        if (!archive->reading) continue;
        bool sound = tum_body_index(&world->bodies, placement.body) != TUM_NONE &&
                     !tum_find_placement(placements, placement.body) &&
                     dv3_is_within(placement.position, 100 * TUM_MAX_COORDINATE) &&
                     v3_length(placement.velocity) < 100 * TUM_MAX_SPEED;
        if (!tum_archive_require(archive, sound, "a placed body is missing, out of range or there twice")) return;
        tum_add_placement(placements, placement);
    }
}
