// What both platforms export.
export type { BatchCall, BatchResults, ClientEvents, ClientOptions } from "./api.js";
export { Client } from "./client.js";
export { type ErrorCode, TumbleError } from "./errors.js";
export type * from "./generated.js";
export { type Changes, Mirror, type MirroredBody } from "./mirror.js";
export { PackedDecoder, type PoseSink } from "./packed.js";
export type { Prediction, PredictOptions } from "./prediction.js";
export type { Dial, Transport, TransportEvents } from "./transport.js";
export { type Id, identityPose, type Numbers, type Pose, type Quat, type Vec3 } from "./values.js";
