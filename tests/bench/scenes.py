"""The scenes that step times are measured on, each with a figure of its quality.

A time counts only with that figure: a scene that collapses or leaks is cheap to step.
"""
import math
from dataclasses import dataclass
from typing import Callable

import numpy as np

AWAKE = {"sleep": False}
SPACE = {"sleep": False, "gravity": [0, 0, 0]}
FIXTURES = 6  # the floor, walls and paddle of a bin


def box(*size):
    return {"type": "box", "size": list(size)}


def ball(radius):
    return {"type": "sphere", "radius": radius}


def capsule(radius, height):
    return {"type": "capsule", "radius": radius, "height": height}


def fixed(shape, position):
    return {"shape": shape, "motion": "static", "position": position}


def floor(side=200):
    return fixed(box(side, 2, side), [0, -1, 0])


def walls(width, height):
    along_z, along_x = box(2, height, width + 4), box(width + 4, height, 2)
    return [wall for edge in (-width / 2 - 1, width / 2 + 1)
            for wall in (fixed(along_z, [edge, height / 2, 0]), fixed(along_x, [0, height / 2, edge]))]


def about(axis, radians):
    return [math.sin(radians / 2) * (name == axis) for name in "xyz"] + [math.cos(radians / 2)]


def grid(count, step):
    return {"count": count, "step": step}


def jitter(rng, scale, around=(0, 0, 0)):
    return np.add(around, rng.uniform(-scale, scale, 3).round(3)).round(3).tolist()


def rock(rng, points, radius):
    directions = rng.normal(size=(points, 3))
    directions /= np.linalg.norm(directions, axis=1)[:, None]
    directions -= directions.mean(axis=0)  # so that its origin, by which it is judged, is inside it
    return {"type": "hull", "points": (radius * directions).round(4).ravel().tolist()}


def assorted(rng):
    return {"crate": box(0.8, 0.6, 1.0), "ball": ball(0.45), "pill": capsule(0.25, 1.2),
            "pebble": rock(rng, 12, 0.65), "boulder": rock(rng, 32, 0.6)}


def pyramid(base, x, z):
    return [{"shape": "cube", "position": [x + row / 2, row + 0.5, z], "repeat": grid([base - row, 1, 1], [1, 0, 0])}
            for row in range(base)]


def stirred_bin(rng, shapes, side, layers, pitch):
    width, middle = side * pitch + 2, (side - 1) / 2
    paddle = {"shape": box(width * 0.8, 2, 0.6), "motion": "kinematic", "position": [0, 1, 0],
              "angular_velocity": [0, 0.4, 0]}
    pile = [{"shape": str(rng.choice(list(shapes))),
             "position": jitter(rng, 0.04, ((x - middle) * pitch, 3 + y * pitch, (z - middle) * pitch))}
            for y in range(layers) for z in range(side) for x in range(side)]
    return {"settings": AWAKE, "shapes": shapes, "bodies": [floor(), *walls(width, 80), paddle, *pile]}


def hill(x, z):
    return 3 * np.sin(x / 6) * np.cos(z / 6)


def swarm(rng):
    return {"settings": SPACE, "bodies": [
        {"shape": box(*rng.uniform(0.2, 1, 3).round(2)), "mask": 0, "position": jitter(rng, 400),
         "velocity": jitter(rng, 3), "angular_velocity": jitter(rng, 4), "repeat": grid([10, 10, 10], [3, 3, 3])}
        for _ in range(250)]}


def asteroids(rng):
    shapes = assorted(rng)
    return {"settings": SPACE, "shapes": shapes, "bodies": [
        {"shape": str(rng.choice(list(shapes))), "position": jitter(rng, 2, (x * 6 - 150, y * 6 - 120, z * 6 - 150)),
         "velocity": jitter(rng, 3), "angular_velocity": jitter(rng, 3), "restitution": 0.5}
        for x in range(50) for y in range(40) for z in range(50)]}


def wall(_rng, base=100):
    return {"settings": AWAKE, "shapes": {"cube": box(1, 1, 1)}, "bodies": [floor(), *pyramid(base, -base / 2, 0)]}


def stacks(_rng, side=14):
    piles = [row for i in range(side) for j in range(side) for row in pyramid(10, 12 * i - 84, 12 * j - 84)]
    return {"settings": AWAKE, "shapes": {"cube": box(1, 1, 1)}, "bodies": [floor(), *piles]}


def surface(height, cells, pitch):
    line = (np.arange(cells + 1) - cells / 2) * pitch
    corners = [z * (cells + 1) + x for z in range(cells) for x in range(cells)]
    return {"type": "mesh", "vertices": [round(float(v), 6) for z in line for x in line for v in (x, height(x, z), z)],
            "triangles": [c + offset for c in corners for offset in (0, cells + 1, 1, 1, cells + 1, cells + 2)]}


def terrain(rng, side=30):
    shapes, hills = assorted(rng), surface(hill, 100, 2)
    falling = [{"shape": name, "position": jitter(rng, 0.2, (-72, 5 + 2 * i, -72)), "restitution": 0.3,
                "repeat": grid([side, 1, side], [5, 0, 5])} for i, name in enumerate(shapes)]
    return {"settings": AWAKE, "shapes": shapes, "bodies": [fixed(hills, [0, 0, 0]), *falling]}


def net(_rng, side=100):
    rows = [{"shape": ball(0.4), "mask": 0, "motion": "dynamic" if y else "static", "position": [0, -y, 0],
             "repeat": grid([side, 1, 1], [1, 0, 0])} for y in range(side)]
    down = [(y * side + x - side, y * side + x, [x, 0.5 - y, 0]) for y in range(1, side) for x in range(side)]
    across = [(y * side + x - 1, y * side + x, [x - 0.5, -y, 0]) for y in range(1, side) for x in range(1, side)]
    return {"settings": AWAKE, "bodies": rows,
            "joints": [{"type": "ball", "a": a + 1, "b": b + 1, "anchor": at} for a, b, at in down + across]}


def match(rng):
    shapes = assorted(rng)
    paddle = {"shape": box(14, 1, 0.4), "motion": "kinematic", "position": [0, 0.5, 0], "angular_velocity": [0, 0.8, 0]}
    props = [{"shape": str(rng.choice(list(shapes))), "density": float(rng.choice([50, 400, 2500])), "restitution": 0.2,
              "position": [1.6 * (i % 9) - 6.4, 2, 1.6 * (i // 9) - 6.4]} for i in range(80)]
    return {"shapes": shapes, "bodies": [floor(), *walls(16, 30), paddle, *props]}


def junk(rng, count=2000):
    shapes = {str(i): box(*rng.uniform(0.2, 1.4, 3).round(2)) for i in range(40)}
    pile = [{"shape": str(rng.integers(40)), "density": float(rng.choice([500, 7800])),
             "angular_velocity": jitter(rng, 1),
             "position": [2 * (i % 10) - 9, 1.5 + 2 * (i // 100), 2 * (i // 10 % 10) - 9]} for i in range(count)]
    return {"settings": AWAKE, "shapes": shapes, "bodies": [floor(), *walls(21, 60), *pile]}


# A ragdoll's parts, as (shape, x, y), and its ball joints, as (part, part, x, y). The parts have gaps between them,
# since some engines let jointed bodies collide.
DOLL_SHAPES = {"trunk": box(0.4, 0.42, 0.2), "hips": box(0.34, 0.16, 0.2), "head": ball(0.11),
               "limb": capsule(0.06, 0.3)}
DOLL_PARTS = [("trunk", 0, 1.25), ("hips", 0, 0.88), ("head", 0, 1.66),
              *(("limb", side * x, y) for side in (-1, 1)
                for x, y in ((0.29, 1.27), (0.29, 0.87), (0.11, 0.57), (0.11, 0.17)))]
DOLL_JOINTS = [(0, 1, 0, 1.0), (0, 2, 0, 1.52),
               *(joint for side, arm in ((-1, 3), (1, 7)) for joint in (
                   (0, arm, 0.29 * side, 1.47), (arm, arm + 1, 0.29 * side, 1.07),
                   (1, arm + 2, 0.11 * side, 0.77), (arm + 2, arm + 3, 0.11 * side, 0.37)))]


def dolls(rng, side, layers, pitch):
    places = [jitter(rng, 0.1, ((x - side / 2) * pitch, 0.5 + 2.1 * y, (z - side / 2) * pitch))
              for y in range(layers) for z in range(side) for x in range(side)]
    parts = [{"shape": name, "position": np.add(at, (x, y, 0)).tolist(), "velocity": jitter(rng, 0.5)}
             for at in places for name, x, y in DOLL_PARTS]
    joints = [{"type": "ball", "a": 2 + i * len(DOLL_PARTS) + a, "b": 2 + i * len(DOLL_PARTS) + b,
               "anchor": np.add(at, (x, y, 0)).tolist()} for i, at in enumerate(places) for a, b, x, y in DOLL_JOINTS]
    return {"settings": AWAKE, "shapes": DOLL_SHAPES, "bodies": [floor(), *parts], "joints": joints}


CHAIN_BODIES, LINK_PITCH = 21, 0.5  # the first body of each is fixed


def chains(_rng, count=150):
    links = [{"shape": "link", "motion": "dynamic" if i else "static", "position": [LINK_PITCH * i, 12, z],
              "rotation": about("z", math.pi / 2)} for z in range(count) for i in range(CHAIN_BODIES)]
    joints = [{"type": "ball", "a": z * CHAIN_BODIES + i, "b": z * CHAIN_BODIES + i + 1,
               "anchor": [LINK_PITCH * (i - 0.5), 12, z]} for z in range(count) for i in range(1, CHAIN_BODIES)]
    return {"settings": AWAKE, "shapes": {"link": capsule(0.05, 0.36)}, "bodies": links, "joints": joints}


def level_jitter(rng, scale, around=(0, 0, 0)):
    return np.add(around, np.multiply(jitter(rng, scale), (1, 0, 1))).tolist()


def town(rng, side=60):
    """Each block is a slab with a house on it, and two crates that soon sleep. Balls roll about the streets."""
    blocks = [(8.0 * x - 4 * side, 8.0 * z - 4 * side) for x in range(side) for z in range(side)]
    shapes = {"slab": box(8, 1, 8), "house": box(4, 6, 4), "crate": box(0.8, 0.8, 0.8), "ball": ball(0.4)}
    slabs = [fixed("slab", [x, -0.5, z]) for x, z in blocks]
    houses = [fixed("house", [x, 3, z]) for x, z in blocks]
    crates = [{"shape": "crate", "position": [x + 2.6, 0.4, z], "repeat": grid([1, 2, 1], [0, 0.8, 0])}
              for x, z in blocks]
    inner = [block for block in blocks if max(map(abs, block)) < 2 * side]
    movers = [{"shape": "ball", "position": [x + 4, 0.5, z + 4], "velocity": level_jitter(rng, side / 8),
               "restitution": 0.5} for x, z in rng.choice(inner, len(inner) // 5, replace=False)]
    return {"shapes": shapes, "bodies": [*slabs, *houses, *crates, *movers]}


def demolition(rng, side=20, courses=30):
    """A square tower of bonded bricks, and heavy balls that strike it one after another."""
    reach = side / 2
    bricks = []
    for course in range(courses):
        along = -reach + (0.25 if course % 2 else 0.75)
        for cosine, sine in ((1, 0), (0, 1), (-1, 0), (0, -1)):
            first = [cosine * along - sine * reach, 0.25 + 0.5 * course, sine * along + cosine * reach]
            row = grid([side, 1, 1], [cosine, 0, 0]) if cosine else grid([1, 1, side], [0, 0, sine])
            bricks.append({"shape": "along" if cosine else "across", "position": first, "repeat": row})
    balls = [{"shape": ball(1.2), "density": 7800, "velocity": [25, 2, 0],
              "position": jitter(rng, 0.5, (-reach - 10 * (i + 1), 3 + 2 * i, reach * (0.4 * i - 0.6)))}
             for i in range(4)]
    shapes = {"along": box(1, 0.5, 0.5), "across": box(0.5, 0.5, 1)}
    return {"shapes": shapes, "bodies": [floor(2000), *bricks, *balls]}


def columns(rng, side=16, height=15):
    cubes = [{"shape": "cube", "position": level_jitter(rng, 0.02, (3 * x, y + 0.5, 3 * z))}
             for x in range(side) for z in range(side) for y in range(height)]
    return {"settings": AWAKE, "shapes": {"cube": box(1, 1, 1)}, "bodies": [floor(), *cubes]}


def dominoes(rng, rows=100, length=40):
    line = grid([length - 1, 1, 1], [0.6, 0, 0])
    standing = [{"shape": "domino", "position": [0.6, 0.5, z - rows / 2], "repeat": line} for z in range(rows)]
    pushed = [{"shape": "domino", "position": [0, 0.5, z - rows / 2], "velocity": [1, 0, 0],
               "angular_velocity": [0, 0, -round(rng.uniform(2, 3), 2)]} for z in range(rows)]
    return {"settings": AWAKE, "shapes": {"domino": box(0.15, 1, 0.5)}, "bodies": [floor(), *standing, *pushed]}


def dish(x, z):
    return (x * x + z * z) / 120 + 0.15 * np.sin(x) * np.cos(z)


def hail(rng, count=2000, cells=300):
    shapes = {"pellet": ball(0.06), "chip": box(0.12, 0.08, 0.16), "rod": capsule(0.04, 0.24),
              "grit": rock(rng, 10, 0.1)}
    stones = [{"shape": str(rng.choice(list(shapes))), "position": jitter(rng, 12, (0, 18, 0)),
               "velocity": jitter(rng, 6, (0, -25, 0)), "restitution": 0.4} for _ in range(count)]
    ground = fixed(surface(dish, cells, 75 / cells), [0, 0, 0])
    return {"settings": AWAKE, "shapes": shapes, "bodies": [ground, *stones]}


@dataclass
class Outcome:
    """Arrays are indexed [first or last tick, body]."""

    position: np.ndarray
    velocity: np.ndarray
    seconds: float


def read_outcome(trace, ticks):
    """From a trace of the first tick and the last."""
    rows = np.loadtxt(trace, delimiter=",", skiprows=1)
    rows = rows.reshape(2, -1, rows.shape[1])
    return Outcome(rows[..., 2:5], rows[..., 9:12], ticks / 60)


def moved(run):
    return np.linalg.norm(run.position[1] - run.position[0], axis=1).max()


def escaped(run):
    inner, pile = abs(run.position[0, 1, 0]) - 1, run.position[1, FIXTURES:]
    return ((pile[:, 1] < 0) | (abs(pile[:, ::2]) > inner).any(axis=1)).sum()


def squashed(run):
    centres = run.position[1, FIXTURES:]
    nearest = [np.partition(np.linalg.norm(centres - centre, axis=1), 1)[1] for centre in centres]
    return math.inf if escaped(run) else 100 * np.percentile(1 - np.array(nearest), 99)


def under_hills(run):
    x, y, z = run.position[1, 1:].T
    return ((y < hill(x, z) - 0.3) & (abs(x) < 99) & (abs(z) < 99)).sum()


def under_dish(run):
    x, y, z = run.position[1, 1:].T
    return ((y < dish(x, z) - 0.1) & (abs(x) < 37) & (abs(z) < 37)).sum()


def lost(run):
    return (run.position[1, :, 1] < np.minimum(run.position[0, :, 1], -0.6)).sum()


def stretched(run):
    links = run.position[1].reshape(-1, CHAIN_BODIES, 3)
    return 100 * (np.linalg.norm(np.diff(links, axis=1), axis=2).max() / LINK_PITCH - 1)


def left_standing(run):
    return 100 * (run.position[1, 1:, 1] > 0.48).mean()


def never_hit(run):
    return 100 * (np.linalg.norm(run.velocity[1] - run.velocity[0], axis=1) < 1e-3).mean()


def off_course(run):
    return np.linalg.norm(run.position[1] - run.position[0] - run.velocity[0] * run.seconds, axis=1).max()


@dataclass
class Scene:
    make: Callable
    ticks: int
    quality: Callable
    limit: float
    unit: str
    has_bullets: bool = False


SCENES = {
    "swarm": Scene(swarm, 60, off_course, 0.01, "m off course"),
    "asteroids": Scene(asteroids, 120, never_hit, 94, "% never hit"),
    "wall": Scene(wall, 600, moved, 1.0, "m moved"),
    "stacks": Scene(stacks, 600, moved, 0.05, "m moved"),
    "ball_pit": Scene(lambda rng: stirred_bin(rng, {"ball": ball(0.5)}, 25, 16, 1.1), 300, squashed, 6, "cm overlap"),
    "rubble": Scene(lambda rng: stirred_bin(rng, assorted(rng), 20, 12, 1.5), 300, escaped, 0, "escaped"),
    "terrain": Scene(terrain, 300, under_hills, 0, "fell through"),
    "net": Scene(net, 600, moved, 1.0, "m moved"),
    "match": Scene(match, 1800, lost, 0, "lost"),
    "ragdolls": Scene(lambda rng: dolls(rng, 16, 1, 4), 240, lost, 0, "lost"),
    "chains": Scene(chains, 600, stretched, 1, "% stretch"),
    "junk": Scene(junk, 360, lost, 0, "lost"),
    "town": Scene(town, 600, lost, 0, "lost"),
    "doll_heap": Scene(lambda rng: dolls(rng, 4, 10, 1), 300, lost, 0, "lost"),
    "demolition": Scene(demolition, 360, lost, 0, "lost"),
    "columns": Scene(columns, 600, moved, 0.1, "m moved"),
    "dominoes": Scene(dominoes, 600, left_standing, 0, "% left standing"),
    "hail": Scene(hail, 240, under_dish, 0, "fell through", has_bullets=True),
}
