// Affine maps as a body's position, rotation and scale.
#pragma once
#include "server/import/model.h"

// Takes a model whose up is Z to one whose up is Y. X stays.
#define TUM_Z_UP_TO_Y_UP ((tum_affine){.x = {1, 0, 0}, .y = {0, 0, -1}, .z = {0, 1, 0}})

static inline tum_affine tum_scaling(dv3 factors) {
    return (tum_affine){.x = {factors.x, 0, 0}, .y = {0, factors.y, 0}, .z = {0, 0, factors.z}};
}

// A map as `rigid` after `rest`.
typedef struct {
    tum_affine rigid; // a rotation and a translation
    tum_affine rest;  // has no translation
    dv3 scale;        // the diagonal of `rest`. At most one factor is negative.
    bool is_sheared;  // whether `rest` is more than its diagonal
} tum_factored_map;
tum_factored_map tum_factor_map(const tum_affine *map);

// These take a rotation and a translation.
tum_affine tum_rigid_inverse(const tum_affine *rigid);
// Sets `position` and `rotation`, unless they would be the defaults.
void tum_set_pose(json_t *object, const tum_affine *rigid);
