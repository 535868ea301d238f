// The controller for mutual gravity: a tree with quadrupole moments (Barnes and Hut, 1986), walked once for each group
// of neighbours (Barnes, 1990).
//
// The force is taken where the bodies will be half way through the tick. Held through free flight, that is the
// drift-kick-drift leapfrog, which is symplectic, so orbits don't spiral.
#pragma once
#include "core/bodies/body_store.h"
#include "core/collision/tree.h"
#include "core/controllers/controller.h"

typedef struct {
    dv3 at;
    float gm;        // G times its mass
    float softening; // m: inside this radius its pull fades to zero, as within a uniform ball
    uint32_t body;
    v3 acceleration; // that all the others give it
} tum_point_mass;

// All the bodies below one node of the tree.
typedef struct {
    dv3 at; // their centre of mass
    double gm;
    float radius;    // from there to the furthest of them
    float spread;    // from there to the furthest of their centres
    float softening; // that they all have, or 0 if they differ
    float moment[6]; // second moments for each unit of mass: xx, yy, zz, xy, xz, yz
} tum_multipole;

enum { TUM_GROUP_BUNDLES = 2, TUM_GROUP_BODIES = TUM_GROUP_BUNDLES * LANES };

// All of it is made again in each step.
typedef struct {
    tum_controller controller;
    tum_body_store *bodies;
    TUM_ARRAY(tum_point_mass) masses;
    TUM_ARRAY(tum_proxy) proxies;        // one for each of those
    TUM_ARRAY(tum_multipole) multipoles; // by node
    tum_tree tree;
} tum_barnes_hut;

void tum_barnes_hut_init(tum_barnes_hut *field, tum_body_store *bodies);

// Finds the accelerations of one group. `context` is the field.
TUM_KERNEL(void, tum_accelerate_group, void *context, uint32_t group, uint32_t worker);
