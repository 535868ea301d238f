"""Vehicles on the wire: their keys, who may drive them, and what snapshots say of wheels and joints."""
from harness import BRICK, SPACE, Case, eventually, main

WHEELS = [{"position": [x, -0.15, z], "radius": 0.35, "steer": 0.5 * (z < 0), "drive": True, "handbrake": z > 0}
          for z in (-1.3, 1.3) for x in (-0.8, 0.8)]
CAR = {"shape": {"type": "box", "size": [1.6, 0.4, 4]}, "mass": 1200, "position": [0, 0.5, 0],
       "vehicle": {"wheels": WHEELS}}
GROUND = {"shape": {"type": "plane"}, "motion": "static", "friction": 1}
ROAD = {"settings": {"paused": True}, "bodies": [CAR, GROUND]}


def with_wheel(**keys):
    return {**CAR, "vehicle": {"wheels": [WHEELS[0], {**WHEELS[1], **keys}]}}


class Vehicles(Case):
    def entry_of(self, c, body):
        while True:
            for entry in c.snapshot().get("enter", []):
                if entry["id"] == body:
                    return entry

    def test_a_bad_definition_names_its_key(self):
        c = self.serve(ROAD).connect()
        for body, key in ((with_wheel(radius=None), "wheels[1].radius"), (with_wheel(hertz=0), "wheels[1].hertz"),
                          (with_wheel(steer=2), "wheels[1].steer"), (with_wheel(colour=1), "colour"),
                          ({**CAR, "vehicle": {"wheels": []}}, "vehicle.wheels"),
                          ({**CAR, "vehicle": {"wheels": WHEELS, "power": -1}}, "vehicle.power"),
                          ({**CAR, "motion": "static"}, "bodies[0].vehicle")):
            self.assertIn(key, c.refused("bad_request", "body.create", bodies=[body]))
        self.assertIn("not a vehicle", c.refused("bad_request", "vehicle.drive", body=2))
        for control in ("throttle", "brake", "steer", "handbrake"):
            self.assertIn(control, c.refused("bad_request", "vehicle.drive", body=1, **{control: 1.5}))

    def test_its_info_can_be_sent_back_and_its_wheels_taken_off(self):
        c = self.serve(ROAD).connect()
        c.step(1)
        info = c.call("body.info", body=1)
        self.assertEqual((info["max_force"], info["max_impulse"], info["vehicle"]["power"]), (0, 0, 120_000))
        self.near([wheel["load"] for wheel in info["wheels"]], [300 * 9.81] * 4, 3)
        keys = {key: value for key, value in info.items() if key not in ("id", "world_inertia", "wheels")}
        copy = c.call("body.create", bodies=[{**keys, "position": [9, 0.5, 0]}])["ids"][0]
        self.assertEqual(c.call("body.info", body=copy)["vehicle"], info["vehicle"])
        c.call("body.set", body=1, clear=["vehicle"])
        c.step(120)
        self.near(c.state(1)["position"], [0, 0.2, 0], 0.01)
        self.assertEqual(c.call("body.info", body=1)["max_force"], 50 * 1200)

    def test_an_owner_drives_until_its_connection_goes(self):
        server = self.serve({"bodies": [{**CAR, "owner": "#guest-1"}, GROUND]}, "--guest", "player")
        owner, other = server.connect(), server.connect()
        other.refused("forbidden", "vehicle.drive", body=1, throttle=1)
        owner.call("vehicle.drive", body=1, steer=1, handbrake=True)
        eventually(lambda: other.call("body.info", body=1)["wheels"][0]["angle"] > 0.5)
        owner.close()
        eventually(lambda: other.call("body.info", body=1)["wheels"][0]["angle"] == 0)

    def test_snapshots_follow_wheels_that_move_under_a_still_chassis(self):
        c = self.serve({"settings": SPACE, "bodies": [CAR]}).connect()
        c.call("subscribe", rate=60)
        self.assertEqual([round(wheel["radius"], 6) for wheel in self.entry_of(c, 1)["wheels"]], [0.35] * 4)
        c.call("vehicle.drive", body=1, steer=-1)
        c.call("world.step", ticks=30)
        latest = {}  # a slow step has snapshots on its way, and the last leaves out wheels that have stopped by then
        while latest.get("tick") != 30:
            latest.update(c.snapshot())
        # cot(angle) = cot(0.5) +- 0.8 / 2.6
        self.assertEqual(latest["wheels"], [[1, 0, -437, 0, 0, -581, 0, 0, 0, 0, 0, 0, 0]])
        c.call("body.set", body=1, vehicle={"wheels": WHEELS[:3]})
        self.assertEqual(len(self.entry_of(c, 1)["wheels"]), 3)

    def test_an_entry_lists_its_joints_as_they_come_and_go(self):
        c = self.serve({"settings": SPACE, "bodies": [BRICK, {**BRICK, "position": [4, 0, 0]}]}).connect()
        c.call("subscribe")
        self.assertNotIn("joints", self.entry_of(c, 1))
        c.call("joint.create", joints=[{"type": "hinge", "a": 1, "b": 2, "anchor": [1, 0, 0], "axis": [0, 0, 1]}])
        joint, = self.entry_of(c, 1)["joints"]
        self.near(joint.pop("local_axis"), [0, 0, 1], 1e-6)
        self.assertEqual(joint, {"id": 1, "type": "hinge", "b": 2, "local_anchor_a": [1, 0, 0],
                                 "local_anchor_b": [-3, 0, 0]})
        c.call("body.remove", bodies=[2])
        self.assertNotIn("joints", self.entry_of(c, 1))


if __name__ == "__main__":
    main()
