export type Vec3 = readonly [x: number, y: number, z: number];
export type Quat = readonly [x: number, y: number, z: number, w: number];
/** A body's or joint's id, or its name. */
export type Id = number | string;
/** A flat list: an array, or any typed array. */
export type Numbers = ArrayLike<number> & Iterable<number>;

export interface Pose {
  position: [x: number, y: number, z: number];
  rotation: [x: number, y: number, z: number, w: number];
}

export function identityPose(): Pose {
  return { position: [0, 0, 0], rotation: [0, 0, 0, 1] };
}
