// Saving what lies between bodies: joints, and pairs with their contacts. Both go in an order that brings
// each body's lists back as they were.
#include "core/dynamics/boxes.h"
#include "core/dynamics/contacts.h"
#include "core/dynamics/joints.h"
#include "core/dynamics/pairs.h"
#include "core/world/save.h"

static void archive_joint(tum_archive *archive, const tum_world *world, tum_joint *joint) {
    tum_joint_options *options = &joint->options;
    tum_archive_u32(archive, &joint->id);
    ARCHIVE_ENUM(archive, joint->type, TUM_JOINT_TYPES - 1);
    for (int side = 0; side < 2; side++) {
        tum_archive_body_ref(archive, world, &joint->body[side], side == 1);
        tum_archive_dv3(archive, &joint->anchor[side]);
        tum_archive_quat(archive, &joint->frame[side]);
    }
    ARCHIVE_BOOLS(archive, &options->has_limits, &options->has_swing_limit, &options->has_motor, &options->has_spring,
                  &options->has_spring_target, &options->collide);
    ARCHIVE_FLOATS(archive, &options->low, &options->high, &options->swing_limit, &options->motor_speed,
                   &options->motor_max_force, &options->spring_hertz, &options->spring_damping_ratio,
                   &options->spring_target, &options->break_force, &joint->value, &joint->length);
    for (int row = 0; row < TUM_JOINT_FORCES; row++) tum_archive_f32(archive, &joint->forces[row]);
    ARCHIVE_VECTORS(archive, &joint->force, &joint->torque);
    tum_archive_text(archive, &joint->name, TUM_MAX_NAME_BYTES);
    tum_archive_text(archive, &joint->owner, TUM_MAX_NAME_BYTES);
}

static void read_joint(tum_archive *archive, tum_world *world, tum_id *last) {
    tum_joint joint = {0};
    tum_error error;
    archive_joint(archive, world, &joint);
    bool sound = joint.id > *last && joint.id <= world->last_joint && joint.body[0] != joint.body[1] &&
                 dv3_length(joint.anchor[0]) + dv3_length(joint.anchor[1]) < 100 * TUM_MAX_COORDINATE &&
                 !(joint.name && tum_joint_named(world, joint.name));
    tum_archive_require(archive, sound, "a joint is out of order or out of range");
    if (tum_archive_accept(archive, tum_check_joint_options(joint.type, &joint.options, &error), &error)) {
        tum_register_joint(world, tum_link_joint(&world->sim, &joint));
        *last = joint.id;
        return;
    }
    free(joint.name);
    free(joint.owner);
}

void tum_archive_joints(tum_archive *archive, tum_world *world) {
    tum_ranking order = tum_joints_in_order(world);
    uint32_t count = order.count;
    tum_id last = 0;
    tum_error error;
    tum_archive_count(archive, &count, 128);
    if (count > world->config.max_joints && archive->reading)
        tum_archive_accept(archive, tum_world_has_joint_room(world, count, &error), &error);
    for (uint32_t i = 0; archive->reading && i < count && tum_archive_ok(archive); i++)
        read_joint(archive, world, &last);
    for (uint32_t i = 0; i < order.count; i++) {
        tum_joint copy = world->sim.joints.items[order.items[i].item];
        archive_joint(archive, world, &copy);
    }
    array_free(&order);
}

// ---- Pairs

static void archive_contact(tum_archive *archive, tum_contact *contact) {
    uint8_t count = (uint8_t)contact->count;
    tum_archive_u8(archive, &count);
    if (!tum_archive_require(archive, count >= 1 && count <= TUM_MANIFOLD_POINTS,
                             "a contact has no points, or too many"))
        return;
    ARCHIVE_VECTORS(archive, &contact->normal, &contact->offset, &contact->grip, &contact->drift,
                    contact->brief ? &(v3){0} : &contact->rolling);
    ARCHIVE_FLOATS(archive, &contact->twist, &contact->wear, &contact->impulse);
    for (uint32_t i = 0; i < count; i++) {
        tum_archive_v3(archive, &contact->points[i].arm);
        ARCHIVE_FLOATS(archive, &contact->points[i].separation, &contact->force[i]);
    }
    if (!archive->reading) return;
    contact->count = count;
    tum_archive_require(archive, fabsf(v3_length2(contact->normal) - 1) < 0.1f,
                        "a contact's normal is not of unit length");
}

static void archive_pair(tum_archive *archive, const tum_world *world, tum_pair *pair) {
    for (int side = 0; side < 2; side++) tum_archive_body_ref(archive, world, &pair->body[side], false);
    bool counted_a = pair->counted & 1, counted_b = pair->counted & 2;
    ARCHIVE_BOOLS(archive, &counted_a, &counted_b, &pair->touching);
    pair->counted = (uint8_t)(counted_a | counted_b << 1);
    for (size_t i = 0; i < TUM_COUNT_OF(pair->hint.words); i++) tum_archive_u32(archive, &pair->hint.words[i]);
    tum_archive_f32(archive, &pair->slack);
    tum_archive_u8(archive, &pair->contact_count);
}

// Not even a negative zero, which would be saved again as it was.
static bool is_blank(v3 a) { return v3_is_zero(a) && !signbit(a.x) && !signbit(a.y) && !signbit(a.z); }

static void read_pair(tum_archive *archive, tum_world *world, tum_table *seen) {
    tum_sim *sim = &world->sim;
    tum_pair saved = {0};
    archive_pair(archive, world, &saved);
    if (!tum_archive_ok(archive)) return;
    const tum_body *a = &sim->bodies.items[saved.body[0]], *b = &sim->bodies.items[saved.body[1]];
    uint64_t key = (uint64_t)u32_min(a->id, b->id) << 32 | u32_max(a->id, b->id);
    bool sound = a != b && tum_table_find(seen, key) == TUM_NONE && tum_may_pair(sim, saved.body[0], saved.body[1]) &&
                 (a->traits->sensor ? !saved.contact_count : a->traits->dynamic && !b->traits->sensor) &&
                 (a->fresh || b->fresh || tum_bodies_are_near(sim, saved.body[0], saved.body[1])) &&
                 saved.contact_count <= TUM_MAX_MANIFOLDS &&
                 u32_max(a->pair_count, b->pair_count) <= 2 * TUM_MAX_PAIRS_PER_BODY;
    if (!tum_archive_require(archive, sound, "it pairs bodies that can't collide, or pairs them twice")) return;
    tum_table_add(seen, key, 0);
    uint32_t index = tum_link_pair(sim, saved.body[0], saved.body[1], saved.counted & 1, saved.counted & 2);
    tum_pair *pair = &sim->pairs.items[index];
    pair->touching = saved.touching, pair->hint = saved.hint, pair->slack = saved.slack;
    sim->touching_pairs += saved.contact_count > 0;
    for (tum_contact **end = &pair->contacts; pair->contact_count < saved.contact_count; end = &(*end)->next) {
        tum_contact contact = {0};
        archive_contact(archive, &contact);
        tum_dress_contact(&contact, a->traits, b->traits);
        contact.brief = tum_may_be_brief((uint32_t)contact.count, a->traits, b->traits) && is_blank(contact.rolling);
        *end = memcpy(tum_new_contact(sim, contact.brief, 0), &contact, tum_contact_size(contact.brief));
        pair->contact_count++;
    }
}

static void read_pairs(tum_archive *archive, tum_world *world) {
    tum_table seen = {0};
    uint32_t count, index;
    tum_archive_count(archive, &count, 24);
    for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) read_pair(archive, world, &seen);
    tum_table_free(&seen);
    tum_archive_count(archive, &count, 4);
    for (uint32_t i = 0; i < count; i++) {
        tum_archive_u32(archive, &index);
        if (!tum_archive_require(archive, index < world->sim.pairs.count, "it lists a pair that it doesn't hold"))
            return;
        tum_list_pair(&world->sim, index);
    }
}

// An order that agrees with every body's list, newest first. A pair is next once it heads what is left of both its
// bodies' lists; until then, the newer pairs of the other body go first.
static tum_indices order_pairs(const tum_world *world) {
    const tum_sim *sim = &world->sim;
    tum_indices order = {0}, waiting = {0};
    array_reserve(&order, sim->pairs.count);
    tum_ranking bodies = tum_bodies_in_order(world);
    uint32_t *heads = tum_alloc(sim->bodies.count, sizeof *heads);
    for (uint32_t i = 0; i < sim->bodies.count; i++) heads[i] = sim->bodies.items[i].first_pair;
    for (uint32_t i = 0; i < bodies.count; i++) {
        while (waiting.count || heads[bodies.items[i].item] != TUM_NONE) {
            if (!waiting.count) array_push(&waiting, bodies.items[i].item);
            uint32_t entry = heads[waiting.items[waiting.count - 1]];
            const tum_pair *pair = &sim->pairs.items[entry / 2];
            if (heads[pair->body[~entry % 2]] != (entry ^ 1)) {
                array_push(&waiting, pair->body[~entry % 2]);
                continue;
            }
            for (int side = 0; side < 2; side++) heads[pair->body[side]] = pair->edges[side].next;
            array_push(&order, entry / 2);
            waiting.count--;
        }
    }
    free(heads);
    array_free(&bodies);
    array_free(&waiting);
    return order;
}

static void write_pairs(tum_archive *archive, const tum_world *world) {
    const tum_sim *sim = &world->sim;
    tum_indices order = order_pairs(world);
    uint32_t *numbers = tum_alloc(sim->pairs.count, sizeof *numbers), listed = 0;
    tum_archive_u32(archive, &order.count);
    for (uint32_t i = 0; i < order.count; i++) {
        uint32_t index = order.items[order.count - 1 - i];
        tum_pair pair = sim->pairs.items[index];
        numbers[index] = i;
        listed += pair.listed;
        archive_pair(archive, world, &pair);
        for (tum_contact *contact = pair.contacts; contact; contact = contact->next) archive_contact(archive, contact);
    }
    tum_archive_u32(archive, &listed);
    for (uint32_t i = 0; i < sim->listed_pairs.count; i++)
        if (sim->pairs.items[sim->listed_pairs.items[i]].alive)
            tum_archive_u32(archive, &numbers[sim->listed_pairs.items[i]]);
    free(numbers);
    array_free(&order);
}

void tum_archive_pairs(tum_archive *archive, tum_world *world) {
    if (archive->reading)
        read_pairs(archive, world);
    else
        write_pairs(archive, world);
}
