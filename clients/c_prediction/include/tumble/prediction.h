// Prediction for Tumble's C client: the player's own bodies and those near them, as they will be when its input reaches
// the server. It is a library of its own, since it holds the physics. The manual is docs/networking.md.
#pragma once
#include <tumble/client.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

// Call it once, and then "subscribe" with `predict: {}`. From then on forces, impulses, moves and drives act here at
// once. It ends with the client. A fault goes to `on_refusal`, as method "predict".
void tum_prediction_start(tum_client *client);

// Brings the prediction up to now. Call it once a frame, after sending input and before asking for poses. Returns the
// fractional tick that predicted bodies are drawn at; 0 until the server has sent their state.
double tum_prediction_advance(tum_client *client);

// Whether the body is predicted at present. If so, and `velocity` is not NULL, it gets the predicted one.
bool tum_prediction_has(const tum_client *client, const tum_client_body *body, float velocity[3]);
// The pose to draw for any body: predicted if it can be, and otherwise interpolated.
tum_client_pose tum_prediction_pose(tum_client *client, const tum_client_body *body);
// The same for one of its `wheels`. The axle is the X axis. With no such wheel, it is the body's pose.
tum_client_pose tum_prediction_wheel_pose(tum_client *client, const tum_client_body *body, size_t wheel);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
