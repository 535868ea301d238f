import { ConeGeometry, CylinderGeometry, Mesh, MeshBasicMaterial, SphereGeometry, Vector3 } from "three";

const ROD = new CylinderGeometry(1, 1, 1, 8).translate(0, 0.5, 0);
const TIP = new ConeGeometry(1, 1, 12).translate(0, 0.5, 0);
const DOT = new SphereGeometry(1, 24, 16);
const UP = new Vector3(0, 1, 0);

/** A rod, an arrow's tip or a dot, drawn over everything else. */
export class Marker extends Mesh {
  constructor(kind: "rod" | "tip" | "dot", color: string) {
    super(
      { rod: ROD, tip: TIP, dot: DOT }[kind],
      new MeshBasicMaterial({ color, depthTest: false, transparent: true, fog: false }),
    );
    this.renderOrder = kind === "dot" ? 2 : 1;
  }

  span(from: Vector3, to: Vector3, radius: number): void {
    const along = to.clone().sub(from);
    this.position.copy(from);
    this.scale.set(radius, along.length(), radius);
    this.visible = along.length() > radius;
    if (this.visible) this.quaternion.setFromUnitVectors(UP, along.normalize());
  }

  mark(point: Vector3, radius: number): void {
    this.position.copy(point);
    this.scale.setScalar(radius);
  }
}
