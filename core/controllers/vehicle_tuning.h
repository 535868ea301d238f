// The constants of the suspension and tyre models. wheel_forces.c has the equations.
#pragma once

static const struct {
    // m/s^2. Tyres are sized for the world's gravity, but for no less than this, so that they work where it is weak.
    float least_gravity;
    // In a tick. A stiffer spring would be through its stroke between two sweeps, and make the vehicle hop.
    float most_bounces;
    // Sideways force over load, for each radian of slip: a sports tyre's. Grip of 1 is then used up at 3 degrees.
    float cornering_stiffness;
    // How much stiffer the wheels behind the centre of mass corner. Above 1 a vehicle understeers, and so runs straight
    // at any speed.
    float trailing_stiffness;
    // However little load there is behind them, the wheels ahead of the centre of mass corner with this much grip.
    float least_balanced_grip;
    // How far ahead stability control looks, in units of sqrt(radius / gravity), which is 0.19 s for a car.
    float slide_warning;
    // rad: the slip angle behind at which it steps in, on a grip of 1. The loaded outer wheel is then at its limit.
    float slide_onset;
    // rad: the slip angle, past that, at which it has taken all of the throttle and the steering away.
    float slide_range;
    // Of a stationary vehicle rocking on its treads.
    float tread_damping_ratio;
    // In radii. A collision can seem to have dragged a tread any distance.
    float most_deflection;
    // How deep an edge dents a tyre before it bears all of the load. The first is in units of gravity times the tick
    // squared, since a shallower dent is a spring too stiff for the tick. The others bound that, in radii.
    float dent_falls, least_dent, most_dent;
    // In units of sqrt(gravity * radius), which is 1.9 m/s for a car. Slower than this, no wheel leads or trails.
    float walking_pace;
    // Of walking pace. A wheel that goes slower is only rocking on its tread.
    float rocking;
    // Of walking pace: the fastest stroke that a damper resists, beyond what the chassis's own motion gives it.
    float blow_off;
    // A wheel that is past its stop gets back by this share in each tick, and at no more than walking pace.
    float recovery;
    // s: from straight ahead to full lock. It takes the jerk out of a key press.
    float steering_time;
    // Per second, for a wheel in the air: how fast the engine spins it up, and how fast it runs down.
    float spin_up, run_down;
    // The most that a wheel at rest presses on a body, in that body's own weights. Lighter debris would be shot away.
    float borne_weights;
    // The same for one that is smaller than the wheel, and so is pinched more than it is stood on.
    float debris_weights;
    // Of a free body's inverse mass: what is left of it along a contact that holds it.
    float support_compliance;
    // Of its limit. A contact with less friction than this is taken to go on sticking.
    float sticking;
    // Passes end once no force changes by more than this share of the vehicle's weight.
    float tolerance;
    int most_passes;
} VEHICLE_TUNING = {
    .least_gravity = 9.81f,
    .most_bounces = 0.2f,
    .cornering_stiffness = 20,
    .trailing_stiffness = 1.5f,
    .least_balanced_grip = 0.5f,
    .slide_warning = 1.5f,
    .slide_onset = 0.065f,
    .slide_range = 0.1f,
    .tread_damping_ratio = 0.7f,
    .most_deflection = 0.15f,
    .dent_falls = 6,
    .least_dent = 0.04f,
    .most_dent = 0.2f,
    .walking_pace = 0.5f,
    .rocking = 0.2f,
    .blow_off = 2,
    .recovery = 0.2f,
    .steering_time = 0.15f,
    .spin_up = 2,
    .run_down = 0.5f,
    .borne_weights = 20,
    .debris_weights = 3,
    .support_compliance = 0.01f,
    .sticking = 0.95f,
    .tolerance = 1e-4f,
    .most_passes = 24,
};
