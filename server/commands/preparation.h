// Slow work done ahead of a command, off the world's thread: cooking shapes, building a whole world, writing out a
// large shape.
//
// A method's `plan` looks through unchecked params on the world's thread and places jobs, borrowing the named shapes
// that they need. tum_preparation_run fills them on any thread. The handler then finds the results by the address of
// the value that each came from. It makes whatever is missing itself, so a plan affects only who waits, never the
// outcome.
#pragma once
#include "server/commands/call.h"
#include "server/commands/name_map.h"

typedef enum { TUM_JOB_SHAPE, TUM_JOB_INSTANCE, TUM_JOB_DESCRIPTION } tum_preparation_job_type;

typedef struct {
    tum_preparation_job_type type;
    const msgpack_object *source; // NULL for a borrowed shape
    const tum_method *method;     // whose params an instance's source is
    bool solid;                   // the shape will be dynamic

    tum_shape *shape;
    tum_instance *instance;
    tum_writer description;
    tum_fault *fault; // why there is no result
} tum_preparation_job;

// Zero is an empty one.
typedef struct tum_preparation {
    TUM_ARRAY(tum_preparation_job) jobs;
    tum_name_map names; // from a shape's name to its job
    bool is_slow, is_done;
    uint64_t took_ns;                 // if the host timed it
    uint64_t (*thread_time_ns)(void); // if not NULL, a player's or spectator's shapes are begun only before `until_ns`
    uint64_t until_ns;
    uint32_t next; // where the next result is likely to be
} tum_preparation;

// `shape` is a name or a definition. `name` is what a batch is about to define it as, or NULL.
void tum_prepare_shape(tum_call *call, const msgpack_object *shape, bool solid, const msgpack_object *name);
// `body` holds body keys; `motion` and `shape` are what it has if those don't say.
void tum_prepare_body(tum_call *call, const msgpack_object *body, tum_motion motion, const tum_shape *shape);
void tum_prepare_instance(tum_call *call);
void tum_prepare_description(tum_call *call, tum_shape *shape);

void tum_preparation_run(tum_preparation *preparation, const tum_sender *sender, const tum_instance_config *config);
// NULL unless it was ordered and cooked. `cooking` may be NULL.
tum_preparation_job *tum_preparation_result(tum_preparation *preparation, tum_preparation_job_type type,
                                            const msgpack_object *source);
// During tum_preparation_run: a borrowed shape or one made earlier, or NULL.
tum_shape *tum_preparation_find_shape(const tum_preparation *preparation, tum_text name);
// Frees all that it holds.
void tum_preparation_clear(tum_preparation *preparation);
// Whether the world's shapes are still those that a cooked compound took for its named parts.
bool tum_parts_are_as_prepared(const tum_call *call, const msgpack_object *shape);
