import type { Pose, Quat, Vec3 } from "./values.js";

/** One that may be written to. */
export type Rotation = Pose["rotation"];

/** Rotates by `b`, then by `a`. `out` may be either. */
export function multiply([ax, ay, az, aw]: Quat, [bx, by, bz, bw]: Quat, out: Rotation): Rotation {
  out[0] = aw * bx + ax * bw + ay * bz - az * by;
  out[1] = aw * by + ay * bw + az * bx - ax * bz;
  out[2] = aw * bz + az * bw + ax * by - ay * bx;
  out[3] = aw * bw - ax * bx - ay * by - az * bz;
  return out;
}

export function rotate([x, y, z, w]: Quat, vector: Vec3): Vec3 {
  const turned = multiply([x, y, z, w], [...vector, 0], [0, 0, 0, 0]);
  multiply(turned, [-x, -y, -z, w], turned);
  return [turned[0], turned[1], turned[2]];
}

/** The rotation about `turn` by `times` its length. */
export function quatFromTurn([x, y, z]: Vec3, times: number): Quat {
  const length = Math.hypot(x, y, z);
  const scale = length && Math.sin((length * times) / 2) / length;
  return [x * scale, y * scale, z * scale, Math.cos((length * times) / 2)];
}

/** Spherical linear interpolation, the short way round (Shoemake, 1985). `out` may be either end. */
export function slerp(from: Quat, to: Quat, share: number, out: Rotation): void {
  const cosine = from[0] * to[0] + from[1] * to[1] + from[2] * to[2] + from[3] * to[3];
  const angle = share && Math.acos(Math.min(Math.abs(cosine), 1));
  const before = angle > 1e-4 ? Math.sin((1 - share) * angle) / Math.sin(angle) : 1 - share;
  const after = (angle > 1e-4 ? Math.sin(share * angle) / Math.sin(angle) : share) * (cosine < 0 ? -1 : 1);
  for (let i = 0; i < 4; i++) out[i] = before * from[i] + after * to[i];
}
