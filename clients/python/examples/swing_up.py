"""Swings a pole up from hanging, and balances it, with a controller that knows no equations of motion.

At each decision it branches the present state into many copies, tries a different plan of forces in each, and blends
the plans by their costs. That is model predictive path integral control (Williams and others, 2017).
"""
import argparse
import math
import uuid

import numpy as np
from numpy.typing import NDArray

import tumble

Floats = NDArray[np.float64]

TICK_RATE = 30
TICKS_PER_ACTION = 2
HORIZON = 15  # actions, so one second
KNOTS = 5  # of a plan's noise, which is straight between them
MAX_FORCE = 15.0  # N
TEMPERATURE = 0.05  # as a part of the spread of the costs


def build(client: tumble.Client, world: str) -> None:
    client.world_create(
        world, settings={"paused": True, "tick_rate": TICK_RATE, "sleep": False},
        bodies=[{"name": "cart", "shape": {"type": "box", "size": [0.4, 0.2, 0.2]}, "mass": 1},
                {"name": "pole", "shape": {"type": "box", "size": [0.04, 1, 0.04]}, "mass": 0.1,
                 "position": [0, -0.5, 0]}],
        joints=[{"type": "slider", "a": "cart", "anchor": [0, 0, 0], "axis": [1, 0, 0]},
                {"type": "hinge", "a": "pole", "b": "cart", "anchor": [0, 0, 0], "axis": [0, 0, 1]}])


def act(copies: tumble.Ensemble, forces: Floats) -> tumble.EnsembleState:
    """Only the cart is driven."""
    return copies.step(np.column_stack([forces, np.zeros(len(copies))]), ticks=TICKS_PER_ACTION)


def cost(state: tumble.EnsembleState) -> Floats:
    """For each copy. The hinge's coordinate is 0 when the pole hangs."""
    (position, angle), (speed, spin) = state.value.T, state.speed.T
    total: Floats = 10 * (1 + np.cos(angle)) + position ** 2 + 0.1 * speed ** 2 + 0.1 * spin ** 2
    return total


def improve(copies: tumble.Ensemble, plan: Floats, rng: np.random.Generator) -> Floats:
    """Rolls out noisy versions of the plan. Every copy starts in the present state."""
    knots = rng.normal(size=(len(copies), KNOTS)) * rng.uniform(0, MAX_FORCE / 2, (len(copies), 1))
    knots[0] = 0
    times = np.linspace(0, KNOTS - 1, HORIZON)
    plans = np.clip(plan + [np.interp(times, range(KNOTS), row) for row in knots], -MAX_FORCE, MAX_FORCE)

    costs = sum(cost(act(copies, forces)) for forces in plans.T) + 3 * cost(copies.state)
    weights = np.exp((costs.min() - costs) / (TEMPERATURE * (np.median(costs) - costs.min())))
    better: Floats = weights @ plans / weights.sum()
    return better


def swing_up(client: tumble.Client, world: str, samples: int, seconds: float) -> tuple[float, float]:
    """The cart's position and the pole's angle from upright, at the end."""
    rng, plan = np.random.default_rng(0), np.zeros(HORIZON)
    for _ in range(round(seconds * TICK_RATE / TICKS_PER_ACTION)):
        with tumble.Ensemble(client, world, samples) as copies:
            plan = improve(copies, plan, rng)
        client.joint_drive([1], effort=[plan[0]], ticks=TICKS_PER_ACTION, world=world)
        client.world_step(ticks=TICKS_PER_ACTION, world=world)
        plan = np.append(plan[1:], 0)
    position, angle = client.joint_get(world=world)["value"]
    return position, math.remainder(angle - math.pi, math.tau)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connect", default="127.0.0.1:7420", metavar="HOST:PORT")
    parser.add_argument("--samples", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=5)
    options = parser.parse_args()
    with tumble.Client(options.connect) as client:
        world = f"swing-up-{uuid.uuid4().hex[:8]}"
        build(client, world)
        try:
            position, lean = swing_up(client, world, options.samples, options.seconds)
        finally:
            client.world_destroy(world)
    print(f"the cart ends at {position:.3f} m, and the pole {math.degrees(lean):.2f} degrees from upright")


if __name__ == "__main__":
    main()
