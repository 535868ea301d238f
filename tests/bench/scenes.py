"""The eight scenes that step times are measured on, each with a figure of its quality.

A time counts only with that figure: a scene that collapses or leaks is cheap to step.
"""
import math
from dataclasses import dataclass
from typing import Callable

import numpy as np
from scipy.spatial import cKDTree

AWAKE = {"sleep": False}
SPACE = {"sleep": False, "gravity": [0, 0, 0]}
FIXTURES = 6  # the floor, walls and paddle of a bin


def box(*size):
    return {"type": "box", "size": list(size)}


def ball(radius):
    return {"type": "sphere", "radius": radius}


def fixed(shape, position):
    return {"shape": shape, "motion": "static", "position": position}


def floor(side=200):
    return fixed(box(side, 2, side), [0, -1, 0])


def grid(count, step):
    return {"count": count, "step": step}


def jitter(rng, scale, around=(0, 0, 0)):
    return np.add(around, rng.uniform(-scale, scale, 3).round(3)).round(3).tolist()


def rock(rng, points, radius):
    directions = rng.normal(size=(points, 3))
    directions /= np.linalg.norm(directions, axis=1)[:, None]
    return {"type": "hull", "points": (radius * directions).round(4).ravel().tolist()}


def assorted(rng):
    return {"crate": box(0.8, 0.6, 1.0), "ball": ball(0.45), "pill": {"type": "capsule", "radius": 0.25, "height": 1.2},
            "pebble": rock(rng, 12, 0.65), "boulder": rock(rng, 32, 0.6)}


def pyramid(base, x, z):
    return [{"shape": "cube", "position": [x + row / 2, row + 0.5, z], "repeat": grid([base - row, 1, 1], [1, 0, 0])}
            for row in range(base)]


def stirred_bin(rng, shapes, side, layers, pitch):
    width, middle = side * pitch + 2, (side - 1) / 2
    walls = [fixed(box(*size), at) for edge in (-width / 2 - 1, width / 2 + 1)
             for size, at in (((2, 80, width + 4), [edge, 40, 0]), ((width + 4, 80, 2), [0, 40, edge]))]
    paddle = {"shape": box(width * 0.8, 2, 0.6), "motion": "kinematic", "position": [0, 1, 0],
              "angular_velocity": [0, 0.4, 0]}
    pile = [{"shape": str(rng.choice(list(shapes))),
             "position": jitter(rng, 0.04, ((x - middle) * pitch, 3 + y * pitch, (z - middle) * pitch))}
            for y in range(layers) for z in range(side) for x in range(side)]
    return {"settings": AWAKE, "shapes": shapes, "bodies": [floor(), *walls, paddle, *pile]}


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


def wall(_rng):
    return {"settings": AWAKE, "shapes": {"cube": box(1, 1, 1)}, "bodies": [floor(), *pyramid(100, -50, 0)]}


def stacks(_rng):
    piles = [row for i in range(14) for j in range(14) for row in pyramid(10, 12 * i - 84, 12 * j - 84)]
    return {"settings": AWAKE, "shapes": {"cube": box(1, 1, 1)}, "bodies": [floor(), *piles]}


def terrain(rng):
    shapes, line = assorted(rng), np.arange(-100, 101, 2)
    corners = [z * 101 + x for z in range(100) for x in range(100)]
    hills = {"type": "mesh", "vertices": [round(float(v), 6) for z in line for x in line for v in (x, hill(x, z), z)],
             "triangles": [c + offset for c in corners for offset in (0, 101, 1, 1, 101, 102)]}
    falling = [{"shape": name, "position": jitter(rng, 0.2, (-72, 5 + 2 * i, -72)), "restitution": 0.3,
                "repeat": grid([30, 1, 30], [5, 0, 5])} for i, name in enumerate(shapes)]
    return {"settings": AWAKE, "shapes": shapes, "bodies": [fixed(hills, [0, 0, 0]), *falling]}


def net(_rng, side=100):
    rows = [{"shape": ball(0.4), "mask": 0, "motion": "dynamic" if y else "static", "position": [0, -y, 0],
             "repeat": grid([side, 1, 1], [1, 0, 0])} for y in range(side)]
    down = [(y * side + x - side, y * side + x, [x, 0.5 - y, 0]) for y in range(1, side) for x in range(side)]
    across = [(y * side + x - 1, y * side + x, [x - 0.5, -y, 0]) for y in range(1, side) for x in range(1, side)]
    return {"settings": AWAKE, "bodies": rows,
            "joints": [{"type": "ball", "a": a + 1, "b": b + 1, "anchor": at} for a, b, at in down + across]}


@dataclass
class Outcome:
    """Arrays are indexed [first or last tick, body]."""

    position: np.ndarray
    velocity: np.ndarray
    seconds: float


def moved(run):
    return np.linalg.norm(run.position[1] - run.position[0], axis=1).max()


def escaped(run):
    inner, pile = abs(run.position[0, 1, 0]) - 1, run.position[1, FIXTURES:]
    return ((pile[:, 1] < 0) | (abs(pile[:, ::2]) > inner).any(axis=1)).sum()


def squashed(run):
    centres = run.position[1, FIXTURES:]
    return math.inf if escaped(run) else 100 * np.percentile(1 - cKDTree(centres).query(centres, 2)[0][:, 1], 99)


def under_hills(run):
    x, y, z = run.position[1, 1:].T
    return ((y < hill(x, z) - 0.3) & (abs(x) < 99) & (abs(z) < 99)).sum()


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


SCENES = {
    "swarm": Scene(swarm, 60, off_course, 0.01, "m off course"),
    "asteroids": Scene(asteroids, 120, never_hit, 94, "% never hit"),
    "wall": Scene(wall, 200, moved, 1.0, "m moved"),
    "stacks": Scene(stacks, 120, moved, 0.05, "m moved"),
    "ball_pit": Scene(lambda rng: stirred_bin(rng, {"ball": ball(0.5)}, 25, 16, 1.1), 300, squashed, 6, "cm overlap"),
    "rubble": Scene(lambda rng: stirred_bin(rng, assorted(rng), 20, 12, 1.5), 300, escaped, 0, "escaped"),
    "terrain": Scene(terrain, 300, under_hills, 0, "fell through"),
    "net": Scene(net, 120, moved, 1.0, "m moved"),
}
