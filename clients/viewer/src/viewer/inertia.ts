import { Matrix3, Vector3 } from "three";

export interface PrincipalAxis {
  moment: number;
  axis: Vector3;
}

/** From 3 principal moments or a tensor of 9. */
export function tensorOf(inertia: readonly number[]): Matrix3 {
  const [x, y, z] = inertia;
  return inertia.length === 9 ? new Matrix3().fromArray(inertia) : new Matrix3(x, 0, 0, 0, y, 0, 0, 0, z);
}

/** Smallest moment first, by Jacobi's rotations: each clears one off-diagonal term. */
export function principalAxes(tensor: Matrix3): PrincipalAxis[] {
  const diagonal = tensor.clone();
  const axes = new Matrix3();
  const terms = diagonal.elements;
  const negligible = 1e-7 * (terms[0] + terms[4] + terms[8]); // rounding, which would tilt a cube's axes
  for (let turn = 0; turn < 30; turn++) {
    const [p, q] = [turn % 3, (turn + 1) % 3];
    if (Math.abs(terms[3 * p + q]) <= negligible) continue;
    const angle = Math.atan2(2 * terms[3 * p + q], terms[4 * p] - terms[4 * q]) / 2;
    const rotation = new Matrix3();
    rotation.elements[4 * p] = rotation.elements[4 * q] = Math.cos(angle);
    rotation.elements[3 * p + q] = Math.sin(angle);
    rotation.elements[3 * q + p] = -Math.sin(angle);
    axes.multiply(rotation);
    diagonal.multiply(rotation).premultiply(rotation.transpose());
  }
  return [0, 1, 2]
    .map((i) => ({ moment: terms[4 * i], axis: new Vector3().setFromMatrix3Column(axes, i) }))
    .sort((a, b) => a.moment - b.moment);
}
