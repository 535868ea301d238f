"""Each client library draws wheels where the server has them, a fast spin the right way round, and levels."""
import math

import numpy as np
from drivers import LANGUAGES, Driver
from harness import SPACE, Case, eventually, main, sphere

WHEELS = [{"position": [x, -0.15, z], "radius": 0.35, "travel": 0.25, "steer": 0.5 * (z < 0), "drive": True}
          for z in (-1.3, 1.3) for x in (-0.8, 0.8)]
CAR = {"shape": {"type": "box", "size": [1.6, 0.4, 4]}, "mass": 1200, "position": [0, 0.5, 0],
       "vehicle": {"wheels": WHEELS}}
GROUND = {"shape": {"type": "plane"}, "motion": "static", "friction": 1}
VIEWS = [{"format": "plain"}, {"format": "packed"}, {"area": {"center": [0, 0, 0], "radius": 500}}]


def matrix(axis, angle):
    """By Rodrigues's formula."""
    cross = np.cross(np.eye(3), np.divide(axis, np.linalg.norm(axis)))
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross


def matrix_of(rotation):
    sine = np.linalg.norm(rotation[:3])
    return matrix(rotation[:3], 2 * math.atan2(sine, rotation[3])) if sine else np.eye(3)


class Drawing(Case):
    def start(self, languages, scene):
        server = self.serve(scene)
        self.c = server.connect()
        self.clients = [Driver(self, each, f"127.0.0.1:{server.port}") for each in languages]
        self.assertEqual([client.answer() for client in self.clients], ["ok"] * len(languages))

    def step(self, ticks):
        tick = self.c.call("world.step", ticks=ticks)["tick"]
        for client in self.clients:
            eventually(lambda: client.view().tick == tick)
        return tick

    def subscribe(self, view):
        for client in self.clients:
            client.call("subscribe", rate=20, **view)

    def poses(self, body, tick, wheel=-1):
        for client in self.clients:
            numbers = [float(word) for word in client.ask("pose", f"{body},{wheel},{tick}").split()]
            yield numbers[:3], matrix_of(numbers[3:])

    def test_entries_have_scale_surface_velocity_and_fluid(self):
        cube = {"shape": {"type": "box", "size": [1, 1, 1]}, "motion": "static"}
        bodies = [{**cube, "name": "belt", "scale": [8, 0.5, 2], "surface_velocity": [0.75, 0, -1]},
                  {**cube, "name": "sea", "scale": 4, "sensor": True, "fluid": {"density": 1000}}]
        self.start(LANGUAGES, {"settings": SPACE, "bodies": bodies})
        self.subscribe({"format": "packed"})

        def check(name, wanted):
            self.step(3)
            for client in self.clients:
                self.assertEqual([float(word) for word in client.ask("level", name).split()], wanted)

        check("belt", [8, 0.5, 2, 0.75, 0, -1, 0])
        check("sea", [4, 4, 4, 0, 0, 0, 1])
        self.c.call("body.set", body="belt", clear=["scale", "surface_velocity"])
        check("belt", [1, 1, 1, 0, 0, 0, 0])

    def test_a_fast_spin_is_interpolated_the_right_way(self):
        spins = [[0, 0, -75], [30, 0, 0], [100, -200, 50]]
        bodies = [{"shape": sphere(0.3), "position": [i, 0, 0], "angular_velocity": w} for i, w in enumerate(spins)]
        self.start([each for each in LANGUAGES if each != "python"], {"settings": SPACE, "bodies": bodies})
        for view in VIEWS:
            self.subscribe(view)
            for _ in range(3):
                last = self.step(3)
            for body, spin in enumerate(spins, 1):
                for tick in (last - 2.4, last - 1):
                    for _, rotation in self.poses(body, tick):
                        wanted = matrix(spin, np.linalg.norm(spin) * tick / 60)
                        self.near(rotation.ravel().tolist(), wanted.ravel().tolist(), 0.02)

    def test_wheels_are_steered_sprung_and_rolled_as_on_the_server(self):
        self.start(LANGUAGES, {"settings": {"paused": True}, "bodies": [CAR, GROUND]})
        self.c.call("vehicle.drive", body=1, throttle=0.5, steer=0.6)
        rolled = 0
        for view in VIEWS:
            self.subscribe(view)
            for _ in range(39):
                self.c.call("world.step", ticks=1)
                rolled += self.c.call("body.info", body=1)["wheels"][0]["spin"] / 60
            tick = self.step(1)
            info = self.c.call("body.info", body=1)
            wheel, chassis = info["wheels"][0], matrix_of(info["rotation"])
            rolled += wheel["spin"] / 60
            centre = info["position"] + chassis @ [-0.8, -0.15 + wheel["compression"] - 0.125, -1.3]
            turned = chassis @ matrix([0, 1, 0], wheel["angle"]) @ matrix([-1, 0, 0], rolled)
            for position, rotation in self.poses(1, tick, wheel=0):
                self.near(position, centre.tolist(), 0.01)
                self.near(rotation.ravel().tolist(), turned.ravel().tolist(), 0.03)


if __name__ == "__main__":
    main()
