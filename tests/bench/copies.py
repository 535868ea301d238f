"""What a copy of a large level costs, by `from`, by its saved state and by its scene.

/usr/bin/python3 tests/bench/copies.py [COPIES]
"""
import math
import pathlib
import struct
import sys
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import BRICK, STILL, Server  # noqa: E402

SIDE = 300  # vertices along each edge: 178,802 triangles


def level():
    vertices = [part for z in range(SIDE) for x in range(SIDE) for part in (x, math.sin(x / 3) * math.cos(z / 4), z)]
    corners = (z * SIDE + x for z in range(SIDE - 1) for x in range(SIDE - 1))
    triangles = [at + offset for at in corners for offset in (0, SIDE, 1, 1, SIDE, SIDE + 1)]
    mesh = {"type": "mesh", "vertices": struct.pack(f"<{len(vertices)}f", *vertices),
            "triangles": struct.pack(f"<{len(triangles)}I", *triangles)}
    bricks = {**BRICK, "position": [9, 4, 9], "repeat": {"count": [5, 1, 4], "step": [5, 0, 5]}}
    return {"settings": STILL, "bodies": [{"shape": mesh, "motion": "static"}, bricks]}


def cpu_seconds(server):
    """Of all its threads, those that have ended too."""
    return time.clock_gettime(~server.process.pid << 3 | 2)  # as clock_getcpuclockid makes it


def main():
    copies = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    server, scene = Server(), level()
    try:
        c = server.connect()
        c.call("world.create", name="level", **scene)
        state = c.call("world.save", world="level")["state"]
        ways = [("from", {"from": "level"}, copies), ("state, the first", {"state": state}, 1),
                ("state, the rest", {"state": state}, copies), ("scene", scene, copies)]
        for way, params, count in ways:
            megabytes, seconds = server.megabytes(), cpu_seconds(server)
            for copy in range(count):
                c.call("world.create", name=f"{way} {copy}", **params)
            c.call("ping")
            print(f"{way:18}{(server.megabytes() - megabytes) / count:8.2f} MB"
                  f"{(cpu_seconds(server) - seconds) / count * 1e3:9.2f} ms of CPU for each")
    finally:
        server.stop()


if __name__ == "__main__":
    main()
