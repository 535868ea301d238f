// Slow work done ahead of a command, off the world's thread: cooking shapes, building a whole world, writing out a
// large shape.
//
// A method's `plan` looks through unchecked params on the world's thread and places orders, borrowing the named shapes
// that they need. tum_cook fills them on any thread. The handler then finds the results by the address of the value
// that each came from. It makes whatever is missing itself, so a plan affects only who waits, never the outcome.
#pragma once
#include <jansson.h>

#include "server/commands/call.h"

typedef enum { TUM_ORDER_SHAPE, TUM_ORDER_STAGE, TUM_ORDER_DESCRIPTION } tum_order_type;

typedef struct {
    tum_order_type type;
    const msgpack_object *source; // NULL for a borrowed shape
    const tum_method *method;     // whose params a stage's source is
    bool solid;                   // the shape will be dynamic

    tum_shape *shape;
    tum_stage *stage;
    tum_writer description;
    tum_fault *fault; // why there is no result
} tum_order;

// Zero is an empty one.
typedef struct tum_cooking {
    TUM_ARRAY(tum_order) orders;
    json_t *names; // from a shape's name to its order
    bool is_slow, is_cooked;
    uint64_t took_ns;                 // if the host timed it
    uint64_t (*thread_time_ns)(void); // if not NULL, a player's or spectator's shapes are begun only before `until_ns`
    uint64_t until_ns;
    uint32_t next; // where the next result is likely to be
} tum_cooking;

// `shape` is a name or a definition. `name` is what a batch is about to define it as, or NULL.
void tum_plan_shape(tum_call *call, const msgpack_object *shape, bool solid, const msgpack_object *name);
// `body` holds body keys; `motion` and `shape` are what it has if those don't say.
void tum_plan_body(tum_call *call, const msgpack_object *body, tum_motion motion, const tum_shape *shape);
void tum_plan_stage(tum_call *call);
void tum_plan_description(tum_call *call, tum_shape *shape);

void tum_cook(tum_cooking *cooking, const tum_sender *sender, const tum_stage_config *config);
// NULL unless it was ordered and cooked. `cooking` may be NULL.
tum_order *tum_cooked(tum_cooking *cooking, tum_order_type type, const msgpack_object *source);
// During tum_cook: a borrowed shape or one made earlier, or NULL.
tum_shape *tum_cooking_find_shape(const tum_cooking *cooking, tum_text name);
// Frees all that it holds.
void tum_cooking_clear(tum_cooking *cooking);
// Whether the world's shapes are still those that a cooked compound took for its named parts.
bool tum_parts_are_as_cooked(const tum_call *call, const msgpack_object *shape);
