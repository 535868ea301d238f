// Slow work done ahead of a command, off the world's thread: cooking shapes, building a whole world, writing out a
// large shape.
//
// 1. On the world's thread, a method's `prepare` looks through the unchecked params and queues jobs. It retains the
//    named shapes that they need.
// 2. The host fetches each world that a job is to copy. If any job is slow, tum_preparation_run then does them all, on
//    any thread.
// 3. The handler finds each result by the address of the value that it came from. It makes whatever is missing
//    itself, so preparation affects only who waits, never the outcome.
#pragma once
#include "server/commands/call.h"
#include "server/commands/name_map.h"

typedef enum {
    TUM_JOB_SHAPE,       // cooks a definition, or only holds a shape of the world's
    TUM_JOB_INSTANCE,    // builds, loads or copies a world
    TUM_JOB_DESCRIPTION, // encodes a shape for shape.get or shape.cooked
} tum_preparation_job_type;

// The world that `from` names. The host fills in one of its two forms, or neither if there is no such world.
typedef struct {
    tum_text name; // empty if the job copies none
    bool is_fetched;
    tum_instance_image *image; // of one that runs here
    void *state;               // or its saved state
    size_t state_size;
} tum_copy_source;

// A journal must be playable without any other world. So for a reset `from` one, it gets `{state}` of the copy.
typedef struct {
    void *state;
    msgpack_object_kv entry;
    msgpack_object params;
} tum_recorded_copy;

typedef struct {
    tum_preparation_job_type type;
    const msgpack_object *source; // NULL for a shape of the world's
    const tum_method *method;     // whose params `source` is, for an instance or a description
    bool solid;                   // the shape will be dynamic, and so needs its convex decomposition
    tum_copy_source from;
    bool is_recorded; // the copy will go into a journal

    // The results.
    tum_shape *shape;
    tum_instance *instance;
    tum_recorded_copy *recorded;
    tum_writer description;
    tum_fault *fault; // why there is none
} tum_preparation_job;

// Zero has no jobs.
typedef struct tum_preparation {
    TUM_ARRAY(tum_preparation_job) jobs;
    tum_name_map names; // from a shape's name to the index of its job
    uint32_t next;      // where the next result is likely to be
    bool is_slow;
    bool is_done;

    // The host sets these, if it keeps time.
    uint64_t took_ns;
    uint64_t (*thread_time_ns)(void); // if not NULL, a player's or spectator's shapes are begun only before `until_ns`
    uint64_t until_ns;
} tum_preparation;

// These queue jobs in the call's preparation.
// `shape` is a name or a definition. `name` is what a batch is about to define it as, or NULL.
void tum_prepare_shape(tum_call *call, const msgpack_object *shape, bool solid, const msgpack_object *name);
// `body` holds body keys; `motion` and `shape` are what it has if those don't say.
void tum_prepare_body(tum_call *call, const msgpack_object *body, tum_motion motion, const tum_shape *shape);
// For each of the `bodies` among the params.
void tum_prepare_bodies(tum_call *call);
void tum_prepare_instance(tum_call *call);
void tum_prepare_description(tum_call *call, tum_shape *shape);

// What that job writes.
void tum_put_description(tum_writer *writer, const tum_method *method, tum_shape *shape);

void tum_preparation_run(tum_preparation *preparation, const tum_sender *sender, const tum_instance_config *config);
// The finished job for a value, or NULL. `preparation` may be NULL.
tum_preparation_job *tum_preparation_result(tum_preparation *preparation, tum_preparation_job_type type,
                                            const msgpack_object *source);
// What a journal must record of the call, in place of its params.
const msgpack_object *tum_params_to_record(const tum_call *call);
// During tum_preparation_run: a retained shape, one made by an earlier job, or NULL.
tum_shape *tum_preparation_find_shape(const tum_preparation *preparation, tum_text name);
// Frees all that it holds.
void tum_preparation_clear(tum_preparation *preparation);
// Whether the world's named shapes are still those from which a compound was cooked.
bool tum_parts_are_as_prepared(const tum_call *call, const msgpack_object *shape);
