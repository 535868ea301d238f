// A controller acts on bodies before the solver does: it applies forces, or sets velocities. The world keeps a list of
// them, and calls each hook on all of them in order. A controller's own state starts with this struct.
#pragma once

typedef struct tum_controller tum_controller;

// Only `free` is required.
typedef struct {
    // First thing in a step. It may wake bodies, and use what core/bodies/motion.h keeps for controllers.
    void (*before_solve)(tum_controller *controller);
    // Once the bodies have moved and the step's events are in the pair store, but before any body sleeps.
    void (*after_solve)(tum_controller *controller);
    // Last thing in a step, with the tick already counted.
    void (*after_step)(tum_controller *controller);
    // Frees what its state holds.
    void (*free)(tum_controller *controller);
} tum_controller_hooks;

struct tum_controller {
    const tum_controller_hooks *hooks;
};
