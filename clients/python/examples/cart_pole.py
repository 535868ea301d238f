"""Balances a pole on a cart, in a world of its own, and plots the run. Needs Matplotlib."""
import argparse
import math
import uuid

import numpy as np
from matplotlib.figure import Figure

import tumble
from tumble.values import Floats

CART_KG, POLE_KG, POLE_M, GRAVITY = 1.0, 0.1, 1.0, 9.81
TICK_RATE, SECONDS, FIRST_LEAN = 60, 6, 0.2


def build(client: tumble.Client, world: str) -> None:
    """The cart slides along x. The pole stands on a hinge at the cart, and leans towards +x."""
    centre = POLE_M / 2 * np.array([math.sin(FIRST_LEAN), math.cos(FIRST_LEAN), 0])
    client.world_create(
        world, settings={"paused": True, "sleep": False, "tick_rate": TICK_RATE, "gravity": [0, -GRAVITY, 0]},
        bodies=[{"name": "cart", "shape": {"type": "box", "size": [0.5, 0.2, 0.3]}, "mass": CART_KG},
                {"name": "pole", "shape": {"type": "box", "size": [0.04, POLE_M, 0.04]}, "mass": POLE_KG,
                 "position": centre, "rotation": [0, 0, -math.sin(FIRST_LEAN / 2), math.cos(FIRST_LEAN / 2)]}],
        joints=[{"type": "slider", "a": "cart", "anchor": [0, 0, 0], "axis": [1, 0, 0]},
                {"type": "hinge", "a": "pole", "b": "cart", "anchor": [0, 0, 0], "axis": [0, 0, 1]}])


def observe(state: tumble.State) -> Floats:
    """The cart's position, the pole's lean, and the rate of each."""
    lean = -2 * math.atan2(state.rotation[1, 2], state.rotation[1, 3])
    return np.array([state.position[0, 0], lean, state.velocity[0, 0], -state.angular_velocity[1, 2]])


def design_gains() -> Floats:
    """A linear-quadratic regulator for small leans, by iterating the Riccati equation."""
    moment = POLE_KG * POLE_M / 2
    inverse_mass = np.linalg.inv([[CART_KG + POLE_KG, moment], [moment, POLE_KG * POLE_M ** 2 / 3]])
    a, b = np.eye(4) + np.eye(4, k=2) / TICK_RATE, np.zeros(4)
    a[2:, 1] += inverse_mass[:, 1] * moment * GRAVITY / TICK_RATE
    b[2:] = inverse_mass[:, 0] / TICK_RATE
    cost = weights = np.diag([10.0, 10, 1, 1])
    for _ in range(1000):
        gains: Floats = b @ cost @ a / (1 + b @ cost @ b)
        cost = weights + a.T @ cost @ (a - np.outer(b, gains))
    return gains


def balance(client: tumble.Client, world: str) -> Floats:
    """A row for each tick: seconds, metres, degrees and newtons."""
    lockstep, gains, rows = tumble.Lockstep(client, ["cart", "pole"], world=world), design_gains(), []
    for tick in range(SECONDS * TICK_RATE):
        seen = observe(lockstep.state)
        force = -float(gains @ seen)
        rows.append([tick / TICK_RATE, seen[0], math.degrees(seen[1]), force])
        lockstep.step({"cart": [force, 0, 0]})
    return np.array(rows)


def plot(run: Floats, path: str) -> None:
    figure = Figure(figsize=(7, 6), layout="constrained")
    figure.suptitle("Balancing a pole on a cart")
    labels = ["Cart position (m)", "Pole lean (°)", "Force on cart (N)"]
    for axes, column, label in zip(figure.subplots(3, sharex=True), run.T[1:], labels):
        axes.plot(run[:, 0], column)
        axes.set_ylabel(label)
        axes.grid(alpha=0.3)
    axes.set_xlabel("Time (s)")
    figure.align_ylabels()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connect", default="127.0.0.1:7420", metavar="HOST:PORT")
    parser.add_argument("--plot", default="cart_pole.png", metavar="FILE")
    options = parser.parse_args()
    with tumble.Client(options.connect) as client:
        world = f"cart-pole-{uuid.uuid4().hex[:8]}"
        build(client, world)
        try:
            run = balance(client, world)
        finally:
            client.world_destroy(world)
    plot(run, options.plot)
    print(f"the cart ends at {run[-1, 1]:.4f} m, and the pole at {run[-1, 2]:.4f} degrees; see {options.plot}")


if __name__ == "__main__":
    main()
