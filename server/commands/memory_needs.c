// The figures are measured, as those of core/world/footprint.c are.
#include "server/commands/memory_needs.h"

#include <xxhash.h>

#include "server/commands/methods.h"

enum {
    COMMAND_BYTES = 2048, // a name, some data, a record in the journal
    WORLD_BYTES = 256 << 10,
    DEFINITION_BYTES = 700, // of a body that is like no other
    SHAPE_BYTES = 2300,
    LABEL_BYTES = 128,        // beside its text and data
    WHEEL_BYTES = 400,        // its state, and that saved and sent
    ID_BYTES = 16,            // in a reply, whose buffer grows by doubling
    REPLICATED_BYTES = 560,   // for each body of a world that has subscribers
    SUBSCRIPTION_BYTES = 128, // for each body and further subscriber
    SENT_LABEL_FACTOR = 5,    // names and data are encoded, then copied through buffers that double
    READ_BODY_BYTES = 160,
    CONTACT_FORCE_BYTES = 30,
    READ_JOINT_BYTES = 100,
    PLACED_BODY_BYTES = 600, // its place in the tree, in arrays that double, and the note of its change
    RAY_BYTES = 320,
    HASHED_SHARE = 2,      // a hash sorts in memory of one part in this many of the state's size
    DESCRIBED_BYTES = 160, // for each element of a shape
    SAVE_FACTOR = 2,       // a state's buffer grows by half if the estimate was short, and sorting takes some
    LOAD_FACTOR = 8,       // of a state that is all bodies, which grow the most
    TRIANGLE_BYTES = 420,
    VERTEX_BYTES = 64,
    HULL_POINT_BYTES = 900,
    HEIGHT_BYTES = 48,
    PART_BYTES = 1024,
    SOLID_BYTES = 2 << 20,
    SOLID_ELEMENT_BYTES = 240,
};

// ---- Instances

// The core counts the annex, but that may have yet to be written.
static uint64_t content_bytes(const tum_instance *instance) {
    return tum_world_content_bytes(instance->world) +
           (instance->settings_are_dirty ? instance->prefabs.definition_bytes : 0);
}

static uint64_t checkpoint_bytes(const tum_instance *instance) {
    if (!instance->config->is_stored) return 0;
    return SAVE_FACTOR * (tum_world_state_bytes(instance->world) + instance->memory.content_bytes);
}

static uint64_t step_bytes(const tum_instance *instance) {
    const tum_instance_memory *memory = &instance->memory;
    uint32_t bodies = memory->is_watched ? tum_world_statistics(instance->world).bodies : 0;
    return tum_world_step_bytes(instance->world, &memory->peaks) +
           tum_world_history_bytes(instance->world, tum_world_settings(instance->world)->history, 0) +
           (uint64_t)(bodies - u32_min(bodies, memory->replicated_bodies)) * REPLICATED_BYTES;
}

void tum_renew_reservation(tum_instance *instance) {
    // A world that waits for memory reserves none, so that others can go on.
    if (!instance->config->memory || instance->memory.is_held) return;
    tum_set_reservation(instance->config->memory, &instance->memory.reserved,
                        step_bytes(instance) + checkpoint_bytes(instance));
}

static bool reserve(tum_instance *instance, uint64_t due, tum_fault *fault) {
    return tum_reserve_memory(instance->config->memory, &instance->memory.reserved, due + checkpoint_bytes(instance),
                              due, fault);
}

bool tum_reserve_step(tum_instance *instance, uint64_t more_bytes, tum_fault *fault) {
    tum_instance_memory *memory = &instance->memory;
    if (!instance->config->memory) return true;
    uint64_t due = step_bytes(instance) + more_bytes;
    bool fits = reserve(instance, due, fault);
    // Estimating the new pairs builds the broad phase's trees, so that waits until the rest is known to fit.
    uint64_t for_pairs = fits ? tum_world_new_pair_bytes(instance->world) : 0;
    memory->is_held = !fits || (for_pairs && !reserve(instance, due + for_pairs, fault));
    if (memory->is_held) tum_set_reservation(instance->config->memory, &memory->reserved, 0);
    return !memory->is_held;
}

bool tum_admit_instance(tum_instance *instance, tum_fault *fault) {
    tum_memory_budget *budget = instance->config->memory;
    if (!budget) return true;
    instance->memory.content_bytes = content_bytes(instance);
    return tum_reserve_step(instance, 0, fault) && tum_has_memory(budget, WORLD_BYTES, TUM_MEMORY_GROWTH, fault);
}

void tum_note_step(tum_instance *instance) {
    tum_instance_memory *memory = &instance->memory;
    // Snapshots are made after the step, so only the bodies of the step before are sure to have been in one.
    if (memory->is_watched) memory->replicated_bodies = memory->peaks.bodies;
    tum_note_step_peaks(instance->world, &memory->peaks);
    tum_renew_reservation(instance);
}

void *tum_save_within_budget(tum_instance *instance, size_t *size, tum_fault *fault) {
    tum_memory_budget *budget = instance->config->memory;
    if (!budget) return tum_instance_save(instance, size);
    instance->memory.content_bytes = content_bytes(instance);
    uint64_t bytes = SAVE_FACTOR * (tum_world_state_bytes(instance->world) + instance->memory.content_bytes);
    // A stored world has reserved this already, so it needs only that the system has it to give.
    bool is_reserved = instance->config->is_stored && instance->memory.reserved >= bytes;
    if (!tum_claim_memory(budget, bytes, is_reserved ? TUM_MEMORY_URGENT : TUM_MEMORY_BRIEF, fault)) return NULL;
    void *state = tum_instance_save(instance, size);
    tum_release_memory(budget, bytes);
    return state;
}

// ---- Commands

bool tum_claim_for_call(tum_call *call, uint64_t bytes, tum_memory_use use) {
    if (call->has_all_memory) return true;
    if (!tum_claim_memory(call->config->memory, bytes, use, call->fault)) return false;
    if (bytes >= TUM_SMALL_CLAIM_BYTES) call->claimed_bytes += bytes;
    return true;
}

void tum_release_call(tum_call *call) {
    tum_release_memory(call->config->memory, call->claimed_bytes);
    call->claimed_bytes = 0;
    call->has_all_memory = false;
}

// Bodies that scale a shape alike share the result, and usually come together.
static uint64_t new_scale_bytes(tum_body_tally *tally, const tum_body_def *def) {
    uint64_t key = XXH3_64bits_withSeed(&def->scale, sizeof def->scale, def->shape->hash);
    uint64_t *recent = &tally->recent_shapes[key % TUM_COUNT_OF(tally->recent_shapes)];
    bool is_new = *recent != key;
    *recent = key;
    return is_new ? tum_scaled_shape_bytes(def->shape) : 0;
}

void tum_tally_bodies(tum_body_tally *tally, const tum_body_def *def, uint64_t count) {
    uint64_t label_bytes = (def->name ? strlen(def->name) : 0) + (def->owner ? strlen(def->owner) : 0) + def->data_size;
    uint64_t *recent = &tally->recent_shapes[def->shape->hash % TUM_COUNT_OF(tally->recent_shapes)];
    bool is_new_shape = !def->shape_name && *recent != def->shape->hash;
    *recent = def->shape->hash;

    tally->count += count;
    tally->content_bytes += count * label_bytes;
    tally->other_bytes += DEFINITION_BYTES + (is_new_shape ? SHAPE_BYTES : 0) + (label_bytes ? count * LABEL_BYTES : 0);
    if (def->path) tally->content_bytes += count * tum_keyframes_bytes(def->path->count);
    if (tum_is_scaled(def->scale)) tally->other_bytes += new_scale_bytes(tally, def);
    if (def->vehicle)
        tally->other_bytes += sizeof *def->vehicle + count * (1 + def->vehicle->wheel_count) * WHEEL_BYTES;
}

bool tum_claim_for_bodies(tum_call *call, const tum_body_tally *tally) {
    enum { SAVED_BYTES = 120 };
    tum_instance *instance = call->instance;
    double seconds = tum_world_settings(instance->world)->history;
    uint64_t bytes = tum_world_addition_bytes(instance->world, (tum_additions){.bodies = tally->count}) +
                     tum_world_history_bytes(instance->world, seconds, tally->count) -
                     tum_world_history_bytes(instance->world, seconds, 0) + tally->content_bytes + tally->other_bytes +
                     tally->count * ID_BYTES;
    if (instance->memory.is_watched)
        bytes += tally->count * REPLICATED_BYTES + SENT_LABEL_FACTOR * tally->content_bytes;
    if (call->config->is_stored) bytes += SAVE_FACTOR * (tally->count * SAVED_BYTES + tally->content_bytes);

    if (!tum_claim_for_call(call, bytes, TUM_MEMORY_GROWTH)) return false;
    instance->memory.content_bytes += tally->content_bytes;
    call->has_all_memory = true;
    return true;
}

bool tum_claim_for_edit(tum_call *call, const tum_body_def *before, const tum_body_def *after) {
    bool rescales = after->shape != before->shape || !v3_is_zero(v3_sub(after->scale, before->scale));
    uint64_t bytes = rescales && after->shape && tum_is_scaled(after->scale) ? tum_scaled_shape_bytes(after->shape) : 0;
    if (after->path && after->path != before->path) bytes += tum_keyframes_bytes(after->path->count);
    return !bytes || tum_claim_for_call(call, bytes, TUM_MEMORY_GROWTH);
}

bool tum_claim_for_joints(tum_call *call, uint64_t count) {
    enum { NAME_AND_SAVED_BYTES = 700 };
    uint64_t bytes = tum_world_addition_bytes(call->instance->world, (tum_additions){.joints = count});
    return tum_claim_for_call(call, bytes + count * (call->config->is_stored ? NAME_AND_SAVED_BYTES : LABEL_BYTES),
                              TUM_MEMORY_GROWTH);
}

bool tum_claim_for_shape(tum_call *call) { return tum_claim_for_call(call, SHAPE_BYTES, TUM_MEMORY_GROWTH); }

static bool claim_for_history(tum_call *call, double seconds) {
    const tum_world *world = call->instance->world;
    if (seconds <= tum_world_settings(world)->history) return true;
    uint64_t bytes = tum_world_history_bytes(world, seconds, 0);
    return tum_claim_for_call(call, call->config->is_stored ? SAVE_FACTOR * bytes : bytes, TUM_MEMORY_GROWTH);
}

uint64_t tum_bytes_to_cook(uint64_t triangles, uint64_t vertices, uint64_t hull_points, uint64_t heights,
                           uint64_t parts) {
    return triangles * TRIANGLE_BYTES + vertices * VERTEX_BYTES + hull_points * HULL_POINT_BYTES +
           heights * HEIGHT_BYTES + parts * PART_BYTES;
}

bool tum_make_solid_within_budget(tum_call *call, tum_shape *shape) {
    if (call->has_all_memory || tum_shape_is_decomposed(shape)) return true;
    uint64_t bytes = SOLID_BYTES + tum_shape_elements(shape) * SOLID_ELEMENT_BYTES;
    if (!tum_claim_memory(call->config->memory, bytes, TUM_MEMORY_GROWTH, call->fault)) return false;
    tum_shape_make_solid(shape, &(tum_error){0});
    tum_release_memory(call->config->memory, bytes);
    return true;
}

uint64_t tum_bytes_to_describe(const tum_shape *shape) { return tum_shape_elements(shape) * DESCRIBED_BYTES; }

uint64_t tum_bytes_to_load(uint64_t state_size) { return WORLD_BYTES + LOAD_FACTOR * state_size; }

// The length of a list among the params, or `otherwise`.
static uint64_t length_of(const tum_call *call, const char *key, uint64_t otherwise) {
    const msgpack_object *list = tum_map_find(call->params, key);
    return list && list->type == MSGPACK_OBJECT_ARRAY ? list->via.array.size : otherwise;
}

static uint64_t bytes_to_read(const tum_call *call) {
    const tum_method *method = call->method;
    const tum_world *world = call->instance->world;
    uint64_t bodies = tum_world_statistics(world).bodies;
    if (method == &tum_body_get_method)
        return length_of(call, "bodies", bodies) * (READ_BODY_BYTES + (call->values[1].flag ? CONTACT_FORCE_BYTES : 0));
    if (method == &tum_joint_get_method)
        return length_of(call, "joints", tum_world_statistics(world).joints) * READ_JOINT_BYTES;
    if (method == &tum_world_info_method) return call->values[0].flag ? tum_world_state_bytes(world) / HASHED_SHARE : 0;
    if (method == &tum_shape_get_method || method == &tum_shape_cooked_method) {
        const tum_shape *shape = tum_world_find_shape(world, TUM_NAME(call->values[0].text));
        return shape ? tum_bytes_to_describe(shape) : 0;
    }

    if (method != &tum_query_ray_method && method != &tum_query_sweep_method && method != &tum_query_overlap_method)
        return 0;
    // An overlap may find every body; but a player's stops at its limit on work, and the margin covers that.
    bool may_find_all = method == &tum_query_overlap_method && !call->query_work_left;
    return tum_world_query_bytes(world, tum_map_find(call->params, "past_tick")) +
           length_of(call, "rays", 0) * RAY_BYTES + (may_find_all ? bodies * ID_BYTES : 0);
}

static bool claim_for_subscription(tum_call *call) {
    tum_instance *instance = call->instance;
    uint64_t bodies = tum_world_statistics(instance->world).bodies;
    uint64_t bytes = bodies * (instance->memory.is_watched ? SUBSCRIPTION_BYTES : REPLICATED_BYTES) +
                     SENT_LABEL_FACTOR * tum_world_label_bytes(instance->world);
    if (!tum_claim_for_call(call, bytes, TUM_MEMORY_BRIEF)) return false;
    instance->memory.is_watched = true;
    tum_renew_reservation(instance);
    return true;
}

// What frees memory, or must not fail, is never refused. A reset claims for its new world as that is built.
static bool is_exempt(const tum_method *method) {
    return method == &tum_body_remove_method || method == &tum_joint_remove_method ||
           method == &tum_shape_remove_method || method == &tum_avatar_remove_method ||
           method == &tum_prefab_remove_method || method == &tum_group_remove_method ||
           method == &tum_sender_drop_method || method == &tum_world_reset_method || method == &tum_world_step_method;
}

bool tum_claim_for_method(tum_call *call) {
    const tum_method *method = call->method;
    if (!call->config->memory || !call->instance || is_exempt(method)) return true;
    if (method->hosted == TUM_HOSTED_SUBSCRIBE) return claim_for_subscription(call);
    if (!method->changes) {
        // A batch's results share a buffer, which doubles.
        uint64_t bytes = method->costly && !method->hosted ? bytes_to_read(call) : 0;
        const tum_writer *reply = call->reply;
        return tum_claim_for_call(call, bytes + (reply->size + bytes > reply->capacity ? reply->capacity : 0),
                                  TUM_MEMORY_BRIEF);
    }

    if (method == &tum_joint_create_method) return tum_claim_for_joints(call, length_of(call, "joints", 0));
    const tum_world *world = call->instance->world;
    if (method == &tum_world_set_method) {
        const msgpack_object *history = tum_map_find(call->params, "history");
        tum_value seconds;
        const tum_field any_seconds = {.type = TUM_FIELD_NUMBER, RANGE(0, TUM_MAX_INTEGER)};
        if (!history || !tum_read_value(&any_seconds, history, NULL, &seconds, call->fault)) return true;
        return claim_for_history(call, seconds.number);
    }
    if (method == &tum_avatar_spawn_method)
        return tum_claim_for_call(call, COMMAND_BYTES + tum_world_addition_bytes(world, (tum_additions){.bodies = 1}),
                                  TUM_MEMORY_INPUT);
    if (method == &tum_shape_define_method) return tum_claim_for_shape(call);
    if (method == &tum_joint_drive_method) {
        tum_additions drives = {.pushes = length_of(call, "joints", 0)};
        return tum_claim_for_call(call, COMMAND_BYTES / 4 + tum_world_addition_bytes(world, drives), TUM_MEMORY_INPUT);
    }
    // An assembly has at most one more body than it has joints.
    if (method == &tum_joint_place_method)
        return tum_claim_for_call(call, (tum_world_statistics(world).joints + 1ull) * PLACED_BODY_BYTES,
                                  TUM_MEMORY_BRIEF);
    // Any other change costs about as much as a force.
    return tum_claim_for_call(call, COMMAND_BYTES / 4 + tum_world_addition_bytes(world, (tum_additions){.pushes = 1}),
                              TUM_MEMORY_INPUT);
}
