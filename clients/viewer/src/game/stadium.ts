// Draws the match with the viewer's parts, and moves the camera.
import {
  type BufferGeometry,
  CircleGeometry,
  Mesh,
  MeshBasicMaterial,
  PlaneGeometry,
  RingGeometry,
  Shape,
  ShapeGeometry,
  Vector2,
  Vector3,
} from "three";
import type { Client, MirroredBody, Pose } from "tumble-client";
import type { Figure } from "../drawing/figure.js";
import { Figures } from "../drawing/figures.js";
import type { View } from "../drawing/view.js";
import { Wheels } from "../drawing/wheels.js";
import { COLORS, CORNER, GOAL, PITCH } from "./pitch.js";

/** Where to draw things in this frame. */
export interface Poses {
  poseOf(body: MirroredBody): Pose;
  wheelPoseOf(body: MirroredBody, wheel: number): Pose;
}

const UP = new Vector3(0, 1, 0);
/** How fast the camera swings round behind the car, per second. */
const SWING = 5;

/** The ground outside the walls, which shows where those are. */
function surround(): BufferGeometry {
  const [x, y] = [PITCH.width / 2, PITCH.length / 2];
  const quarter = [new Vector2(x, y - CORNER), new Vector2(x - CORNER, y)];
  const half = [...quarter, ...quarter.map(({ x, y }) => new Vector2(-x, y)).reverse()];
  const ground = new Shape().absarc(0, 0, 2 * PITCH.length, 0, 2 * Math.PI);
  ground.holes.push(new Shape([...half, ...half.map((corner) => corner.clone().negate())]));
  return new ShapeGeometry(ground);
}

export class Stadium {
  readonly figures: Figures;
  readonly #wheels: Wheels;
  /** Circles the car, and points to the ball, which may be behind the camera. */
  readonly #arrow: Mesh;
  #heading = 0;

  constructor(
    readonly client: Client,
    readonly view: View,
  ) {
    this.figures = new Figures(client, view);
    this.#wheels = new Wheels(client, view);
    view.extent = PITCH.length;
    this.#arrow = this.#paint(new CircleGeometry(0.5, 3).translate(4.5, 0, 0), "#ffb914", 0.08);
    this.#paint(new RingGeometry(7.85, 8.15, 64));
    this.#paint(new PlaneGeometry(PITCH.width, 0.3));
    this.#paint(surround(), "#48586a");
    const goal = (end: number): BufferGeometry =>
      new PlaneGeometry(GOAL.width, GOAL.depth).translate(0, (-end * (PITCH.length + GOAL.depth)) / 2, 0);
    this.#paint(goal(1), COLORS.red, 0.05);
    this.#paint(goal(-1), COLORS.blue, 0.05);
    client.on("enter", ({ id, motion, name }) => {
      const figure = this.figures.get(id);
      if (!figure || motion !== "static" || name) return;
      figure.isInTheWay = true; // walls are glass, since the camera is often behind them
      this.figures.restyle(figure);
    });
  }

  draw(poses: Poses, car: MirroredBody | undefined, elapsedS: number): void {
    const { figures, view } = this;
    for (const figure of figures) {
      if (figure.body.motion === "static") continue;
      const { position, rotation } = poses.poseOf(figure.body);
      figure.position.fromArray(position);
      figure.rotation.fromArray(rotation);
      figures.place(figure);
    }
    this.#wheels.drawPosed((body, wheel) => poses.wheelPoseOf(body, wheel));

    const ball = figures.get(this.client.bodies.get("ball")?.id)?.position ?? new Vector3();
    const mine = figures.get(car?.id);
    this.#arrow.visible = mine !== undefined;
    if (mine) this.#chase(mine, ball, elapsedS);
    else this.#broadcast(ball);
    if (view.aim()) figures.followCamera();
    if (!figures.isHeld) view.draw();
  }

  #chase({ position, rotation }: Figure, ball: Vector3, elapsedS: number): void {
    const { camera, target } = this.view;
    const back = new Vector3(0, 0, 1).applyQuaternion(rotation);
    const turn = Math.atan2(back.x, back.z) - this.#heading;
    this.#heading += Math.atan2(Math.sin(turn), Math.cos(turn)) * (1 - Math.exp(-SWING * elapsedS)); // the short way
    const ground = position.clone().setY(0);
    camera.fov = camera.aspect < 1 ? 85 : 60;
    camera.position.set(0, 6.5, 12).applyAxisAngle(UP, this.#heading).add(ground);
    target.set(0, 1, -5).applyAxisAngle(UP, this.#heading).add(ground);
    this.#arrow.position.setX(position.x).setZ(position.z);
    this.#arrow.rotation.y = Math.atan2(position.z - ball.z, ball.x - position.x);
  }

  #broadcast(ball: Vector3): void {
    const { camera, target } = this.view;
    camera.fov = camera.aspect < 1 ? 85 : 50;
    target.copy(ball).multiplyScalar(0.7).setY(0);
    camera.position.set(40, 26, target.z);
  }

  /** Lays a flat shape on the grass. */
  #paint(geometry: BufferGeometry, color = "#ffffff", height = 0.03): Mesh {
    const mesh = new Mesh(geometry.rotateX(-Math.PI / 2), new MeshBasicMaterial({ color }));
    mesh.position.y = height;
    this.view.world.add(mesh);
    return mesh;
  }
}
