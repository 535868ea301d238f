// A world of rigid bodies: the whole of the core's interface.
//
// One thread uses a world at a time; functions that take it as const may run on many at once. The same calls give
// the same bits on any thread count and instruction set, and reads never affect later steps. A refused call changes
// nothing. Pointers that it hands out last until the next change.
#pragma once
#include "core/base/pool.h"
#include "core/base/simd.h"
#include "core/bodies/definitions.h"
#include "core/controllers/commands.h"
#include "core/controllers/joint_command.h"
#include "core/cooking/scaling.h"

typedef struct tum_world tum_world;

// How a world runs. None of it is saved, and none of it changes results.
typedef struct {
    tum_pool *pool; // or NULL
    tum_simd simd;
    uint64_t (*now_ns)(void); // or NULL; times the phases
    uint32_t max_bodies, max_joints, max_shapes;
    uint32_t max_pushes, max_pushes_per_sender; // pending and lasting forces, impulses and moves
} tum_world_config;

tum_world_config tum_default_world_config(void);
tum_world *tum_world_create(const tum_world_config *config);
void tum_world_destroy(tum_world *world);

const tum_settings *tum_world_settings(const tum_world *world);
bool tum_world_configure(tum_world *world, const tum_settings *settings, tum_error *error);

// The *annex*: bytes that the host has saved and hashed with the world, for its settings that are not about physics.
void tum_world_set_annex(tum_world *world, const void *data, size_t size);
const void *tum_world_annex(const tum_world *world, size_t *size);

// ---- Stepping

enum { TUM_PHASES = 9 };
extern const char *const tum_phase_names[TUM_PHASES];

typedef struct {
    uint64_t tick;
    uint32_t bodies, awake, joints, contacts, pushes;
    uint64_t dropped_pairs;        // in crowds past the cap on pairs per body, since it was made or loaded
    uint64_t phase_ns[TUM_PHASES]; // of the last step
} tum_world_stats;

void tum_world_step(tum_world *world);
uint64_t tum_world_tick(const tum_world *world);
tum_world_stats tum_world_statistics(const tum_world *world);
// The last step's events, in a deterministic order.
const tum_event *tum_world_events(const tum_world *world, uint32_t *count);

// Checks that the world's lists, slots, trees and colours agree with each other. Returns what is wrong, or NULL. For
// tests: it takes time in proportion to the world's size.
const char *tum_world_find_fault(const tum_world *world);

// ---- Saving

// Release the result with free().
void *tum_world_save(const tum_world *world, size_t *size);
// `data` is untrusted. Senders' pushes are still there: see tum_world_drop_all_senders.
tum_world *tum_world_load(const tum_world_config *config, const void *data, size_t size, tum_error *error);
// Of all that a save holds.
uint64_t tum_world_hash(const tum_world *world);

// ---- Shapes. A body's unnamed shape gets a name that starts with '#', and goes with its last body.

// Takes a reference. Defining a name again as the same shape is no error; as another, even after removal, it is.
bool tum_world_define_shape(tum_world *world, const char *name, tum_shape *shape, tum_error *error);
// Refused while a body uses it.
bool tum_world_remove_shape(tum_world *world, const char *name, tum_error *error);
tum_shape *tum_world_find_shape(const tum_world *world, const char *name);

// ---- Bodies

// Whether `count` more bodies fit.
bool tum_world_has_room(const tum_world *world, uint64_t count, tum_error *error);
// Whether tum_body_create would take this, room aside: check every definition of a command, then create.
bool tum_body_check(const tum_world *world, const tum_body_def *def, tum_error *error);
tum_id tum_body_create(tum_world *world, const tum_body_def *def, tum_error *error);
bool tum_body_remove(tum_world *world, tum_id id, tum_error *error);
// Give it what tum_body_describe gave, edited. What is unchanged keeps its exact state.
bool tum_body_update(tum_world *world, tum_id id, const tum_body_def *def, tum_error *error);

tum_id tum_body_named(const tum_world *world, const char *name);
// These return false for an unknown id.
bool tum_body_read(const tum_world *world, tum_id id, tum_body_state *state);
bool tum_body_describe(const tum_world *world, tum_id id, tum_body_def *def);
// N: the net force of its contacts in the last tick that solved them.
bool tum_body_contact_force(const tum_world *world, tum_id id, v3 *force);

// What a definition comes to. Static and kinematic bodies report what they would weigh, or zero.
typedef struct {
    double mass, inertia[9], world_inertia[9];
    v3 center_of_mass;
    float max_force, max_impulse;
    bool grounded;
} tum_body_facts;
bool tum_body_examine(const tum_world *world, tum_id id, tum_body_facts *facts);

// Writes what each wheel did in the last step, and returns how many there are: 0 unless the body is a vehicle.
uint32_t tum_vehicle_read_wheels(const tum_world *world, tum_id id, tum_wheel_state wheels[TUM_MAX_WHEELS]);

// What a client is told of a body, and what decides who sees it.
typedef struct {
    const char *shape_name, *name, *owner;
    const void *data;
    uint32_t data_size;
    tum_motion motion;
    const tum_shape *shape; // with its scale
    v3 scale, surface_velocity;
    bool is_fluid;
} tum_body_entry;
bool tum_body_identify(const tum_world *world, tum_id id, tum_body_entry *entry);

// Writes every id, ascending. `ids` has room for tum_world_statistics().bodies.
void tum_world_list_bodies(const tum_world *world, tum_id *ids);
// The bodies that may have moved in the last step, in no order: `first + count` is at most the statistics' `awake`.
// Their ids are left 0, since fetching those would double the time: know them by their indices.
void tum_world_read_awake(const tum_world *world, uint32_t first, uint32_t count, tum_body_state *states);
// The same bodies' indices and positions alone.
void tum_world_locate_awake(const tum_world *world, uint32_t first, uint32_t count, uint32_t *indices, dv3 *positions);

// All that has happened since the last call and that tum_world_read_awake doesn't show, each body once, in the order
// of their first changes. The first call starts the record and gives nothing; from then on, call it every tick.
const tum_change *tum_world_take_changes(tum_world *world, uint32_t *count);

// ---- Pushes: forces, impulses and moves

// An impulse with no at_tick changes the velocity at once.
bool tum_world_push(tum_world *world, const tum_push *push, tum_error *error);
// Ends the lasting forces, moves, walks, drives and motor speeds that a sender was the last to set, started or not.
// Its one-tick pushes still act.
void tum_world_drop_sender(tum_world *world, uint64_t sender);
void tum_world_drop_all_senders(tum_world *world);
void tum_world_explode(tum_world *world, dv3 position, double radius, double impulse);

// ---- Joints

bool tum_world_has_joint_room(const tum_world *world, uint64_t count, tum_error *error);
bool tum_joint_check(const tum_world *world, const tum_joint_def *def, tum_error *error);
// The same, for one that is to be made after `count` others of the types in `earlier`, which a gear may refer to.
bool tum_joint_check_after(const tum_world *world, const tum_joint_def *def, const tum_joint_type *earlier,
                           uint32_t count, tum_error *error);
tum_id tum_world_next_joint_id(const tum_world *world);
tum_id tum_joint_create(tum_world *world, const tum_joint_def *def, tum_error *error);
// Its gears go with it.
bool tum_joint_remove(tum_world *world, tum_id id, tum_error *error);
// Reads only `name`, `owner` and `options`. A speed or target that is unchanged stays a player's, if it was.
bool tum_joint_update(tum_world *world, tum_id id, const tum_joint_def *def, tum_error *error);
tum_id tum_joint_named(const tum_world *world, const char *name);

bool tum_joint_drive(tum_world *world, const tum_joint_order *order, tum_error *error);
bool tum_world_drive_joints(tum_world *world, const tum_joint_command *command, tum_error *error);
// Moves bodies so that the joints have these coordinates and speeds. Either list may be NULL, which keeps those.
bool tum_world_place_joints(tum_world *world, const tum_id *ids, uint32_t count, const double *values,
                            const double *speeds, tum_error *error);

// Writes every id, ascending. `ids` has room for tum_world_statistics().joints.
void tum_world_list_joints(const tum_world *world, tum_id *ids);
// These return false for an unknown id.
bool tum_joint_read(const tum_world *world, tum_id id, tum_joint_state *state);

typedef struct {
    tum_joint_def def; // with every anchor, and the axis, as they are now
    float value;
    float made_length; // of a distance joint
    v3 force, torque;  // on `a`; the torque is about its anchor
} tum_joint_facts;
bool tum_joint_examine(const tum_world *world, tum_id id, tum_joint_facts *facts);

// ---- Queries. They refresh search structures, so they take the world as changeable.

typedef struct {
    uint32_t mask;
    const tum_id *ignore; // ascending
    uint32_t ignore_count;
    bool sensors, has_past_tick;
    double past_tick;
    // Or NULL. It sets `*work` to what its answer cost, in the units of core/collision/work.h.
    bool (*visible)(void *context, tum_id id, uint64_t *work);
    void *context;
    // Or NULL. All of the query's work counts it down, by one for as much as reading a body takes. At 0 the query stops
    // wherever it is, with TUM_LIMIT.
    uint64_t *work_left;
} tum_query_filter;

typedef struct {
    dv3 origin;
    v3 direction; // of any length but 0
    double distance;
} tum_ray;

typedef struct {
    tum_id body; // 0 for a miss
    double distance;
    dv3 point;
    v3 normal;
    const char *material; // its name, or NULL
} tum_hit;

bool tum_world_cast_rays(tum_world *world, const tum_query_filter *filter, const tum_ray *rays, uint32_t count,
                         tum_hit *hits, tum_error *error);
// The shape's frame starts at the ray's origin.
bool tum_world_sweep(tum_world *world, const tum_query_filter *filter, const tum_shape *shape, quat rotation,
                     const tum_ray *path, tum_hit *hit, tum_error *error);
// `ids` ascend, and last until the next query or change.
bool tum_world_overlap(tum_world *world, const tum_query_filter *filter, const tum_shape *shape, dv3 position,
                       quat rotation, const tum_id **ids, uint32_t *count, tum_error *error);
