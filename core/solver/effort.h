// How stiff each body is made, from the error that was measured in the last tick. Nothing here counts bodies.
//
// A contact is a spring of stiffness m / (2 h^2), where m is about its lighter body's mass (step_context.h). So there
// are two ways to stiffen one that sinks too far. More substeps are exact, but the whole island pays for them. Or the
// lighter body can be solved as if it were heavier, with its true weight: selective mass scaling, as in explicit finite
// elements (Olovsson and others, 2005). That is free and leaves every force at rest exact, and while the added mass is
// a small part of what the body bears it changes no acceleration by more than that part. So each body takes what mass
// scaling it may, and asks for the substeps that do the rest. Its island gets the most that any of its bodies asks for.
#pragma once
#include "core/solver/plan.h"
#include "core/solver/solver_body.h"

// Whether a contact bore on it in the last tick.
static inline bool tum_was_supported(tum_effort effort) { return effort.stiffness > 0; }

// A body's *stiffness* is its mass scale times the square of its substeps, so it stays the same when those change. Its
// levels from 1 up are the floats from 1 up that have two bits of fraction: 1, 1.25, 1.5, 1.75, 2, 2.5...
enum { TUM_STIFFNESS_SHIFT = 21, TUM_BITS_OF_ONE = 0x3f800000 };

static inline float tum_stiffness_of(tum_effort effort) {
    uint32_t bits = TUM_BITS_OF_ONE + ((u32_max(effort.stiffness, 1) - 1) << TUM_STIFFNESS_SHIFT);
    float stiffness;
    memcpy(&stiffness, &bits, sizeof stiffness);
    return stiffness;
}

static inline float tum_mass_scale(tum_effort effort, uint32_t substeps) {
    return f_max(tum_stiffness_of(effort) / (float)(substeps * substeps), 1);
}

// A heap's greatest loads are brief impacts, here and there. With only a few heavy bodies, or in a net, they are the
// troughs of an oscillation instead, which stiffness must not follow.
static inline bool tum_is_heap(const tum_island *island) {
    bool only_rests = (island->flags & (TUM_SUPPORTED | TUM_ITERATED)) == TUM_SUPPORTED;
    return only_rests && island->mass > TUNING.heap_bodies * island->heaviest;
}

// Whether stiffness may come down in this tick, which is one in several.
bool tum_is_lowering_tick(const tum_tick *tick);
// To the next count that is used, or the most.
uint32_t tum_round_up_substeps(float needed);
uint32_t tum_choose_substeps(const tum_tick *tick, const tum_island *island);
// After a tick: works out what the body is to have in the next. `speed` is its fastest point's.
void tum_update_effort(const tum_tick *tick, tum_body *body, const tum_node *node, tum_strain strain, float speed,
                       const tum_step_context *step);
