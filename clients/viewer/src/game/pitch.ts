// The level, the ball and the cars. The goals are at the ends of the Z axis, and red defends +Z.
import type { Body, Group, Quat, Shape, Vec3, WorldCreateParams } from "tumble-client";
import { carOf, type Match, type Seat, type Team, TICK_RATE, WORLD } from "./match.js";

export const COLORS: Record<Team, string> = { red: "#e5484d", blue: "#2f7fe0" };
/** In metres. */
export const PITCH = { width: 44, length: 68, height: 12 };
export const GOAL = { width: 14, height: 5, depth: 6 };
const BALL_RADIUS = 1.2;
/** How much is cut off each corner, so that the ball can't lodge there. */
export const CORNER = 6;
/** The X of each of a team's kick-off spots. None is in line with the goals, so driving straight doesn't score. */
export const SPOTS = [-8, 8, 16];

/** The goals' sensors see only the layer `IN_PLAY`, which the ball has from a kick-off until it scores. */
export const SOLID = 1;
const IN_PLAY = 2;
/** Who scores, by the id of the sensor. Ids count from 1 in the order of a scene's bodies. */
export const SCORERS: Record<number, Team> = { 1: "blue", 2: "red" };

const box = (...size: Vec3): Shape => ({ type: "box", size });
const yaw = (angle: number): Quat => [0, Math.sin(angle / 2), 0, Math.cos(angle / 2)];

function wall(shape: Shape, position: Vec3, rotation = yaw(0), color = "#bcd3e6"): Body {
  return { shape, position, rotation, motion: "static", friction: 0.02, data: { color } };
}

/** It begins a ball's width behind the line, since the whole ball must cross. */
function sensor(end: number): Body {
  const depth = GOAL.depth - 2 * BALL_RADIUS;
  const position: Vec3 = [0, GOAL.height / 2, end * (PITCH.length / 2 + GOAL.depth - depth / 2)];
  return { shape: box(GOAL.width, GOAL.height, depth), position, motion: "static", sensor: true, mask: IN_PLAY };
}

/** The walls of one end, each a metre thick: two corners, the goal's mouth, and the goal. */
function endWalls(end: number, color: string): Body[] {
  const { width, length, height } = PITCH;
  const [line, net] = [end * (length / 2 + 0.5), end * (length / 2 + (GOAL.depth + 1) / 2)];
  const wing = (width - GOAL.width) / 2 - CORNER;
  const inset = CORNER / 2 - Math.SQRT1_2 / 2;
  const goal = (shape: Shape, position: Vec3): Body => wall(shape, position, yaw(0), color);
  return [
    ...[-1, 1].flatMap((side) => [
      wall(
        box(CORNER * Math.SQRT2, height, 1),
        [side * (width / 2 - inset), height / 2, end * (length / 2 - inset)],
        yaw((side * end * Math.PI) / 4),
      ),
      wall(box(wing, height, 1), [(side * (GOAL.width + wing)) / 2, height / 2, line]),
      goal(box(1, GOAL.height, GOAL.depth - 1), [side * (GOAL.width / 2 + 0.5), GOAL.height / 2, net]),
    ]),
    wall(box(GOAL.width, height - GOAL.height, 1), [0, (height + GOAL.height) / 2, line]),
    goal(box(GOAL.width + 2, 1, GOAL.depth - 1), [0, GOAL.height + 0.5, net]),
    goal(box(GOAL.width + 2, GOAL.height + 1, 1), [0, (GOAL.height + 1) / 2, line + end * GOAL.depth]),
  ];
}

/** An arcade car: its tyres grip at 3 g, and its weight is so low that it still doesn't roll in a bend. */
function car(team: Team): Body {
  const wheel = (x: number, z: number) => ({
    position: [x, -0.2, z] as Vec3,
    radius: 0.42,
    width: 0.4,
    hertz: 3,
    friction: 9,
    rolling_resistance: 0.4,
    drive: true,
    steer: z < 0 ? 0.5 : 0,
    handbrake: z > 0,
  });
  return {
    shape: {
      type: "compound",
      parts: [{ shape: box(2, 0.6, 3.8) }, { shape: box(1.6, 0.5, 1.7), position: [0, 0.55, 0.4] }],
    },
    position: [0, 0.62, 0],
    mass: 1000,
    center_of_mass: [0, -0.45, 0],
    friction: 0.05,
    data: { color: COLORS[team] },
    vehicle: { power: 220_000, max_speed: 21, wheels: [-1, 1].flatMap((x) => [wheel(x, -1.2), wheel(x, 1.2)]) },
  };
}

export const AT_REST = { velocity: [0, 0, 0] as Vec3, angular_velocity: [0, 0, 0] as Vec3 };
export const BALL_AT_KICK_OFF = { position: [0, BALL_RADIUS, 0] as Vec3, layer: SOLID | IN_PLAY, ...AT_REST };

export function startOf({ team, spot }: Seat, height = 0): { position: Vec3; rotation: Quat } {
  const end = team === "red" ? 1 : -1;
  const [x, z] = [end * SPOTS[spot], end * 20];
  return { position: [x, height, z], rotation: yaw(Math.atan2(x, z)) }; // facing the ball
}

export const groupOf = (seat: Seat): Group => ({ prefab: seat.team, name: carOf(seat), ...startOf(seat) });

export function worldFor(match: Match): WorldCreateParams {
  const { width, length, height } = PITCH;
  const ball = { type: "sphere", radius: BALL_RADIUS } as const;
  const bounce = { mass: 40, restitution: 0.55, linear_damping: 0.35, angular_damping: 0.35 };
  return {
    name: WORLD,
    settings: { tick_rate: TICK_RATE, data: match },
    prefabs: { red: { bodies: [car("red")] }, blue: { bodies: [car("blue")] } },
    bodies: [
      sensor(1),
      sensor(-1),
      { name: "ball", shape: ball, data: { color: "#ffb914" }, ...bounce, ...BALL_AT_KICK_OFF },
      { name: "grass", shape: { type: "plane" }, motion: "static", friction: 1, data: { color: "#6fb567" } },
      wall(box(width + 2, 1, length + 2), [0, height + 0.5, 0]),
      ...[-1, 1].map((side) => wall(box(1, height, length - 2 * CORNER), [side * (width / 2 + 0.5), height / 2, 0])),
      ...endWalls(1, COLORS.red),
      ...endWalls(-1, COLORS.blue),
    ],
    groups: match.seats.map(groupOf),
  };
}
