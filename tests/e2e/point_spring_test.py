"""`body.force` with a `spring`, which the viewer drags bodies by."""
import math

from harness import STILL, Case, box, main

TARGET = [3, 2, -1]


def in_world(state, point):
    def cross(a, b):
        return [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]
    *axis, w = state["rotation"]
    twice = [2 * c for c in cross(axis, point)]
    return [p + w * t + c + origin for p, t, c, origin in zip(point, twice, cross(axis, twice), state["position"])]


class PointSpring(Case):
    def test_it_brings_the_point_to_the_target_and_holds_it_still_whatever_the_body(self):
        client = self.admin()
        for body, point, hertz, tick_rate in [
            ({"shape": box(1, 1, 1), "mass": 1e-3}, [0.5, 0.5, 0.5], 2, 60),
            ({"shape": box(1, 1, 1), "mass": 1e6, "center_of_mass": [0.2, 0, 0]}, [0.5, 0.2, -0.1], 2, 60),
            ({"shape": box(4, 0.05, 0.05)}, [2, 0, 0], 2, 60),
            ({"shape": box(0.05, 0.05, 0.05)}, [0.025, 0.025, 0.025], 2.5, 60),
            ({"shape": box(1, 1, 1), "lock": ["rx", "ry", "rz"], "gravity_scale": 2}, [0.5, 0.5, 0.5], 2, 60),
            ({"shape": box(1, 2, 3)}, [0.5, 0.5, 0.5], 1000, 20),
        ]:
            with self.subTest(body=body):
                client.call("world.reset", settings={**STILL, "tick_rate": tick_rate}, bodies=[body])
                client.call("body.force", body=1, local_point=point, ticks=0,
                            spring={"target": TARGET, "hertz": hertz, "max_stretch": 1})
                client.step(6 * tick_rate)
                state = client.state(1)
                self.near(in_world(state, point), TARGET, 0.01)
                self.near(state["velocity"], [0, 0, 0], 0.05)

    def test_it_is_critically_damped_and_is_saved(self):
        client = self.admin({**STILL, "tick_rate": 1000}, {"shape": box(1, 1, 1)})
        client.call("body.force", body=1, spring={"target": [1, 0, 0], "hertz": 1}, ticks=0, key="drag")
        saved = client.call("world.save")["state"]
        client.step(250)
        self.near(client.state(1)["position"], [1 - (1 + math.pi / 2) * math.exp(-math.pi / 2), 0, 0], 0.003)

        client.call("world.create", name="copy", state=saved)
        client.call("world.step", world="copy", ticks=250)
        self.assertEqual(client.call("body.get", world="copy")["position"], client.state(1)["position"])

        client.call("body.force", body=1, key="drag")
        client.step(100)
        self.near(client.state(1)["velocity"][1], -0.981, 0.001)

    def test_a_player_is_held_to_max_force(self):
        crate = {"shape": box(1, 1, 1), "mass": 2, "max_force": 10, "owner": "ann", "gravity_scale": 0}
        server = self.serve_with_tokens({"settings": STILL, "bodies": [crate]})
        admin, player = server.connect(role="admin"), server.connect(role="player", sub="ann")
        player.call("body.force", body=1, spring={"target": [1e6, 0, 0]}, ticks=60)
        admin.step(90)
        self.near(admin.state(1)["velocity"], [5, 0, 0], 0.001)
        self.assertIn("spring.target", player.refused("bad_request", "body.force", body=1, spring={}))


if __name__ == "__main__":
    main()
