// Scenes for the tests and the benchmark of prediction.
import { box, sphere } from "./harness.js";

export const FLOOR = { shape: box(600, 2, 600), motion: "static", position: [0, -1, 0], friction: 1 };

export function car(owner, x, z) {
  const wheel = (side, end) => ({ position: [0.8 * side, -0.25, 1.3 * end], radius: 0.35 });
  const wheels = [-1, 1].flatMap((side) => [
    { ...wheel(side, -1), steer: 0.5 },
    { ...wheel(side, 1), drive: true },
  ]);
  const vehicle = { max_speed: 14, wheels };
  return { name: owner, owner, shape: box(1.6, 0.6, 4), mass: 1200, position: [x, 0.6, z], vehicle };
}

export const ball = (x, z) => ({ name: "ball", shape: sphere(1), mass: 30, restitution: 0.6, position: [x, 1, z] });
