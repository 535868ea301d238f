// An ensemble: paused copies of a world, which one command resets, drives, steps and reads.
//
// Each copy is a whole world of the core's, and has the bits that it would have alone. The pool shares out *packs* of
// neighbouring copies, which one thread steps together so that their mechanisms fill the solver's lanes. A command's
// work is done in short slices, between which the workers are free for rooms.
#pragma once
#include "core/world/copying.h"
#include "server/commands/instance.h"

typedef struct {
    tum_world *world;
    tum_step_peaks peaks;
    uint64_t step_bytes; // that its next step may take
} tum_ensemble_copy;

// What its source's joint or body takes of an order.
typedef struct {
    bool turns, is_length, has_motor, has_spring;
} tum_joint_traits;

typedef struct {
    _Alignas(TUM_CACHE_LINE) tum_arena arena;
} tum_worker_scratch;

typedef struct tum_ensemble {
    tum_job destruction; // first, so that its `run` can cast it
    uint32_t id;
    const tum_instance_config *config;
    tum_world_config world_config;
    tum_world_image *start;
    uint64_t copy_bytes; // about what making one takes
    uint32_t start_load; // its awake bodies and its contacts
    uint64_t reserved;   // for the copies' next steps

    uint64_t pack_tick_ns;       // that one pack's tick last took, or 0
    uint32_t threads;            // that may work on it at once
    tum_worker_scratch *scratch; // by thread
    tum_ensemble_copy *copies;
    uint32_t count;
    tum_indices joints, bodies; // ids
    tum_joint_traits *joint_traits;
    bool *takes_forces; // by body
} tum_ensemble;

// One copy's new contents.
typedef struct {
    uint32_t target;
    uint32_t source;               // a copy, or TUM_NONE for the start
    const double *values, *speeds; // of its joints, at the start; or NULL
} tum_replacement;

typedef enum {
    TUM_COLUMN_TICK,
    TUM_COLUMN_VALUE,
    TUM_COLUMN_SPEED,
    TUM_COLUMN_EFFORT,
    TUM_COLUMN_POSITION,
    TUM_COLUMN_ROTATION,
    TUM_COLUMN_VELOCITY,
    TUM_COLUMN_ANGULAR_VELOCITY,
    TUM_COLUMN_CONTACT_FORCE,
    TUM_ENSEMBLE_COLUMNS
} tum_ensemble_column;

// The numbers that one copy has in a column.
size_t tum_column_width(const tum_ensemble *ensemble, tum_ensemble_column column);

// What one command asks. It has been checked, so only placing joints and want of memory can refuse it.
typedef struct {
    const tum_replacement *replacements; // no two have one target
    uint32_t replacement_count;
    const float *effort, *speed, *target; // by copy and joint; or NULL
    const float *force, *torque;          // by copy, body and axis; or NULL
    uint32_t ticks;

    uint8_t *columns[TUM_ENSEMBLE_COLUMNS]; // where to write them, at any alignment; or all NULL
    uint64_t *hashes;                       // or NULL
} tum_ensemble_order;

// Its copies have no worlds until an order resets them. It takes the image, and the caller fills in the joints and the
// bodies.
tum_ensemble *tum_ensemble_create(const tum_instance_config *config, tum_world_image *source, uint32_t count);
void tum_ensemble_destroy(tum_ensemble *ensemble);
// Once, before any order: makes `start` fit to be copied, and checks that there is memory for all the copies.
bool tum_ensemble_settle_start(tum_ensemble *ensemble, tum_fault *fault);

// An order under way. Until its first tick, a refusal has changed nothing.
typedef struct tum_ensemble_run tum_ensemble_run;

typedef enum { TUM_RUN_GOES_ON, TUM_RUN_DONE, TUM_RUN_REFUSED } tum_run_outcome;

// `order` outlives the run.
tum_ensemble_run *tum_ensemble_begin(tum_ensemble *ensemble, const tum_ensemble_order *order);
// Works a little, and until about `until_ns`. Call it from a job of the worker pool.
tum_run_outcome tum_ensemble_continue(tum_ensemble_run *run, uint64_t until_ns, tum_fault *fault);
void tum_ensemble_end(tum_ensemble_run *run);
