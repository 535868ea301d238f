// The narrow phase: keeps each active pair's contacts current, wakes what is touched, and adds the contacts to the
// constraint graph.
#pragma once
#include "core/contacts/constraint_graph.h"
#include "core/contacts/pairs.h"

// A contact that a fast body is predicted to strike within the tick.
typedef struct {
    uint32_t constraint; // in the graph chunk of the same number
    uint32_t body;       // the fast one's index
    float time;          // as a share of the tick
    float leeway;        // likewise: impacts this close together count as one
    bool stops;          // the other body is far too heavy to yield
} tum_impact;

// One job's findings, beside the constraints in the graph chunk of the same number.
typedef struct {
    _Alignas(64) tum_indices retired; // pairs that are dead, or whose fat AABBs have parted
    tum_indices with_sleepers;        // pairs whose contacts wait on whether a body wakes
    tum_indices reporting;            // pairs that give events
    TUM_ARRAY(tum_impact) impacts;
    TUM_ARRAY(tum_conveyed_contact) conveyed;
    tum_events events;
    uint32_t still_active;      // they are now at the start of its share of the active list
    uint32_t composite_updates; // see below
    int32_t with_contacts_change;
} tum_narrow_chunk;

// Zero but for the two pointers is an empty one.
typedef struct {
    tum_pair_store *pairs;
    tum_constraint_graph *graph;
    uint32_t composite_updates; // in the last step: manifolds found for meshes and compounds, which cost the most
    uint32_t chunk_count;
    tum_narrow_chunk chunks[TUM_PAIR_CHUNKS];
    tum_table first_stops; // by body: the time of the first impact that stops it, as a float's bits
} tum_narrow_phase;

void tum_narrow_phase_free(tum_narrow_phase *narrow);
// Starts the step's constraint graph.
void tum_update_contacts(tum_narrow_phase *narrow);
