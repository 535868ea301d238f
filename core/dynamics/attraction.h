// Mutual gravity, by a tree with quadrupole moments (Barnes and Hut, 1986), walked once for each group of neighbours
// (Barnes, 1990).
//
// The force is taken where the bodies will be half way through the tick. Held through free flight, that is the
// drift-kick-drift leapfrog, which is symplectic, so orbits don't spiral.
#pragma once
#include "core/dynamics/sim.h"

typedef struct {
    dv3 at;
    float pull; // G times its mass
    float core; // inside this radius its pull fades to zero, as within a uniform ball
    uint32_t body;
    v3 acceleration;
} tum_attractor;

typedef struct {
    dv3 at; // its centre of mass
    double pull;
    float reach;     // from there to the furthest of it
    float moment[6]; // second moments for each unit of pull: xx, yy, zz, xy, xz, yz
} tum_cluster;

enum { TUM_GROUP_BUNDLES = 2, TUM_GROUP = TUM_GROUP_BUNDLES * LANES };

// Zero is empty.
typedef struct {
    TUM_ARRAY(tum_attractor) attractors;
    TUM_ARRAY(tum_proxy) points;
    TUM_ARRAY(tum_cluster) clusters; // by node
    tum_tree tree;
} tum_attraction;

// Adds each dynamic body's attraction to this step's forces.
void tum_attract(tum_sim *sim, tum_attraction *field);
void tum_attraction_free(tum_attraction *field);

// `context` is the field.
TUM_KERNEL(void, tum_attract_group, void *context, uint32_t group, uint32_t worker);
