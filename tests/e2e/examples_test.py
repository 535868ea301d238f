"""The example scenes for games do what they are there to show."""
import json
import math
import subprocess
import sys

from harness import ROOT, SANITIZED, Case, main

EXAMPLES = ROOT / "docs/examples"


def vectors(column):
    return [column[i:i + 3] for i in range(0, len(column), 3)]


class Examples(Case):
    def start(self, text):
        self.scene = json.loads(text)
        self.scene.setdefault("settings", {})["paused"] = True
        return self.serve(self.scene).connect()

    def example(self, name):
        return self.start((EXAMPLES / name).read_text(encoding="utf-8"))

    def assert_joints_hold(self, c, slack):
        for joint in self.scene["joints"]:
            low, high = joint.get("limits", (-math.inf, math.inf))
            self.assertTrue(low - slack < c.call("joint.info", joint=joint["name"])["value"] < high + slack, joint)

    def test_the_ragdoll_falls_down_the_stairs_in_one_piece_and_lies_still(self):
        c = self.example("ragdoll.json")
        limb = ["left_arm", "left_forearm", "right_thigh", "right_shin"]
        for _ in range(60):
            c.step(10)
            self.assert_joints_hold(c, 0.1)
            arm, forearm, thigh, shin = vectors(c.call("body.get", bodies=limb)["position"])
            self.assertTrue(math.dist(arm, forearm) < 0.33 and math.dist(thigh, shin) < 0.46)
        self.assertLess(c.state("head")["position"][1], 0.8)
        c.step(600)
        self.near(c.state("pelvis")["velocity"], [0, 0, 0], 0.05)

    def test_the_cart_rides_bumps_on_its_springs_and_brakes(self):
        c = self.example("cart.json")
        chassis, wheel = [], []
        c.step(60)
        for _ in range(240):
            c.step(2)
            heights = c.call("body.get", bodies=["chassis", "front_left_wheel"])["position"][1::3]
            chassis.append(heights[0])
            wheel.append(heights[1])
            self.assert_joints_hold(c, 0.01)
        self.assertGreater(max(wheel) - min(wheel), 0.09)
        self.assertLess(max(chassis) - min(chassis), 0.8 * (max(wheel) - min(wheel)))
        c.step(60)
        self.near(c.state("chassis")["velocity"], [7.5 * 0.4, 0, 0], 0.1)
        for axle in self.scene["joints"][1::2]:
            c.call("joint.set", joint=axle["name"], motor={"speed": 0, "max_torque": 100})
        c.step(240)
        self.near(c.state("chassis")["velocity"], [0, 0, 0], 0.01)
        loads = [c.call("joint.info", joint=strut["name"])["force"][1] for strut in self.scene["joints"][::2]]
        self.near(sum(loads), -200 * 9.81, 20)

    def test_the_car_laps_the_track_over_its_ramp_bumps_and_ice(self):
        c = self.example("track.json")
        events, highest = [], 0
        while not events and c.call("ping")["tick"] < 2400:
            state = c.state("car")
            (x, y, z), (speed_x, _, speed_z) = state["position"], state["velocity"]
            highest = max(highest, y)
            # It aims at the point of the oval that is nearest to where it will soon be.
            ahead_x, ahead_z = x + 0.6 * speed_x, z + 0.6 * speed_z - 0.1
            axis_z = max(-40, min(ahead_z, 40))
            scale = 30 / math.hypot(ahead_x, ahead_z - axis_z)
            to_x, to_z = ahead_x * scale - x, axis_z + (ahead_z - axis_z) * scale - z
            error = math.atan2(speed_z * to_x - speed_x * to_z, speed_x * to_x + speed_z * to_z)
            c.call("vehicle.drive", body="car", throttle=float(math.hypot(speed_x, speed_z) < 15),
                   steer=max(-1, min(2 * error, 1)))
            events = c.step(6)
        self.assertEqual([event["type"] for event in events], ["sensor_enter"])
        self.near(c.call("ping")["tick"] / 60, (160 + 2 * math.pi * 30) / 15 + 1.5, 1.5)
        self.assertGreater(highest, 1.6)

    def test_an_avatar_finishes_the_obstacle_course(self):
        c = self.example("obstacle_course.json")
        avatar = c.call("world.join", name="main", avatar=True)["avatar"]
        events, heights, has_jumped = [], {}, False
        while not events and c.call("ping")["tick"] < 1200:
            x, y, z = c.state(avatar)["position"]
            heights[round(x)] = y - 0.9
            jump = 4 if x > 7.7 and not has_jumped else 0
            has_jumped = x > 7.7
            c.call("character.move", body=avatar, velocity=[4, 0, -4 * z], jump=jump)
            events = c.step(2)
        finish = c.call("body.get", bodies=["finish"])["ids"][0]
        self.assertEqual([(event["type"], event["a"], event["b"]) for event in events],
                         [("sensor_enter", finish, avatar)])
        self.near([heights[x] for x in (1, 6, 11, 15, 18, 25)], [0, 1, 1, 1, 1, 0], 0.03)
        c.step(300)
        self.near(c.call("joint.info", joint="door_hinge")["value"], 0, 0.05)

    def test_the_disc_keeps_its_orbits(self):
        c = self.start(subprocess.check_output([sys.executable, EXAMPLES / "disc.py"]))
        ticks = 3 if SANITIZED else 90
        before = vectors(c.call("body.get")["position"])[1:]
        c.step(ticks)
        after = vectors(c.call("body.get")["position"])[1:]
        self.assertEqual(len(after), 10_000)
        self.assertLess(max(abs(math.hypot(*b) / math.hypot(*a) - 1) for a, b in zip(before, after)), 0.01)
        swept = math.sqrt(0.01 * 1e6 / 20**3) * ticks / 60
        self.near(after[0], [20 * math.cos(swept), 0, -20 * math.sin(swept)], 0.2)


if __name__ == "__main__":
    main()
