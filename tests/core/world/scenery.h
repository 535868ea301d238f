// More for building worlds: other shapes, terrain, characters, joints and saves.
#pragma once
#include "tests/core/world/stage.h"

tum_body_def shaped(tum_shape_def shape);
tum_body_def weighing(tum_body_def def, double mass);
tum_body_def kinematic(tum_body_def def);
tum_body_def turned(tum_body_def def, v3 turn);
// 0.3 m in radius and 1.8 m tall, with its feet at the point.
tum_body_def person(double x, double y, double z);

typedef enum { OF_BOXES, OF_A_MESH, OF_HEIGHTS } terrain;

// Ground that is level at y = 0 up to x = 0, rises by `rise` over `length`, and is level again, from x = -20 to 20.
// A height field makes a sheer step 5 cm long.
void add_terrain(tum_world *world, terrain kind, double length, double rise);

#define CONFIGURE(world, field, value)                                                                                 \
    do {                                                                                                               \
        tum_settings changed = *tum_world_settings(world);                                                             \
        changed.field = (value);                                                                                       \
        assert_true(tum_world_configure(world, &changed, &(tum_error){0}));                                            \
    } while (0)

#define SET_BODY(world, id, field, ...)                                                                                \
    do {                                                                                                               \
        tum_body_def changed = describe(world, id);                                                                    \
        changed.field = __VA_ARGS__;                                                                                   \
        update(world, id, &changed);                                                                                   \
    } while (0)

void run_for(tum_world *world, double seconds);
void discard(tum_world *world, tum_id body);
tum_id add_joint(tum_world *world, tum_joint_def def);
// Destroys the world, and gives what its save loads as. `config` may be NULL.
tum_world *reloaded(tum_world *world, const tum_world_config *config);
