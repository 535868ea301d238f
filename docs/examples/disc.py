"""Prints a scene: a disc of 10,000 bodies in orbit round a star, all attracting each other.

    python3 docs/examples/disc.py > disc.json && tumble serve disc.json --guest admin
"""
import json
import math

COUNT, INNER_M, OUTER_M = 10_000, 20, 80
G, STAR_KG, GRAIN_KG = 0.01, 1e6, 1
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def grain(i: int) -> dict[str, object]:
    """Grains cover the disc evenly, like a sunflower's seeds. Each circles the star and the grains further in."""
    radius = math.sqrt(INNER_M**2 + (OUTER_M**2 - INNER_M**2) * i / COUNT)
    speed = math.sqrt(G * (STAR_KG + i * GRAIN_KG) / radius)
    x, z = math.cos(i * GOLDEN_ANGLE), math.sin(i * GOLDEN_ANGLE)
    return {"shape": "grain", "mass": GRAIN_KG, "mask": 0, "position": [radius * x, 0.5 * math.sin(i), radius * z],
            "velocity": [speed * z, 0, -speed * x]}


star = {"name": "star", "shape": {"type": "sphere", "radius": 5}, "mass": STAR_KG}
print(json.dumps({"format": 1,
                  "settings": {"gravity": [0, 0, 0], "mutual_gravity": G},
                  "shapes": {"grain": {"type": "sphere", "radius": 0.2}},
                  "bodies": [star, *map(grain, range(COUNT))]}))
