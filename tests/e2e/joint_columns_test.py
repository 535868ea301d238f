"""joint.get, joint.drive and joint.place; servos and gears as scenes spell them; and contact forces."""
import math

from harness import GROUND, SPACE, STILL, Case, box, main


def wheel(x):
    return {"shape": box(1, 1, 1), "mass": 6, "position": [x, 0, 0]}  # its moments are 1


def axle(body, **more):
    return {"type": "hinge", "a": body, "axis": [0, 0, 1], **more}


def gear(first, second, ratio, **more):
    return {"type": "gear", "joint_a": first, "joint_b": second, "ratio": ratio, **more}


WHEELS = [wheel(0), wheel(3), wheel(6)]


class JointColumns(Case):
    def test_a_gear_may_name_joints_in_its_own_list(self):
        c = self.admin(SPACE, *WHEELS)
        joints = [axle(1, name="in"), axle(2), gear(2, "in", -2, name="mesh")]
        before = c.hash()
        for bad in (gear(2, "later", 1), gear(2, 9, 1), gear(4, 1, 1)):
            c.refused("not_found", "joint.create", joints=[*joints, bad, axle(3, name="later")])
        for bad in (gear(1, 1, 1), gear("mesh", 1, 1), gear(2, 1, 1, a=1), gear(2, 1, 1, motor={}), axle(3, ratio=2),
                    {"type": "gear", "joint_a": 1}, {"type": "ball"}):
            c.refused("bad_request", "joint.create", joints=[*joints, bad])
        self.assertEqual(c.hash(), before)

        c.call("joint.create", joints=joints)
        c.call("joint.drive", joints=["in"], effort=[10], ticks=60)
        c.step(60)
        state = c.call("joint.get")
        self.assertEqual((state["tick"], state["ids"]), (60, [1, 2, 3]))
        self.near(state["speed"] + state["effort"], [2, -4, 0, 10, 0, -4], 1e-3)

        info = c.call("joint.info", joint="mesh")
        self.near(info["torque"], [0, 0, -4], 1e-3)
        c.call("joint.remove", joints=["mesh"])
        c.call("joint.create", joints=[{k: v for k, v in info.items() if k not in ("id", "value", "force", "torque")}])
        c.call("joint.remove", joints=["in", "mesh"])
        self.assertEqual(c.call("joint.get")["ids"], [2])

    def test_each_copy_of_a_prefab_has_gears_of_its_own(self):
        joints = [axle(1, name="in"), axle(2, name="out"), gear("out", "in", 3)]
        c = self.admin(SPACE, prefabs={"box": {"bodies": WHEELS[:2], "joints": joints}})
        for name, height in (("low", 0), ("high", 5)):
            c.call("prefab.spawn", prefab="box", name=name, position=[0, height, 0])
        c.call("joint.place", joints=["high.in"], value=[5], speed=[1])
        c.call("group.set", name="high", position=[0, 9, 0], owner="ann")
        c.step(60)
        state = c.call("joint.get", joints=["low.in", "low.out", "high.in", "high.out"])
        self.near(state["value"], [0, 0, 6, 18], 1e-3)

    def test_a_spring_keeps_one_kind_of_gains_and_its_cap(self):
        c = self.admin(SPACE, wheel(0), joints=[axle(1, spring={"damping": 2, "max_torque": 7})])

        def after(**spring):
            c.call("joint.set", joint=1, spring=spring)
            return c.call("joint.info", joint=1)["spring"]

        self.assertEqual(after(stiffness=5), {"stiffness": 5, "damping": 2, "max_torque": 7, "target": 0})
        self.assertEqual(after(hertz=3, target=1), {"hertz": 3, "damping_ratio": 0, "max_torque": 7, "target": 1})
        self.assertEqual(after(stiffness=9, max_torque=1e18), {"stiffness": 9, "damping": 0, "target": 1})
        for bad in ({"stiffness": 1, "hertz": 1}, {"damping": 1, "damping_ratio": 1}, {"max_force": 1},
                    {"damping": -1}):
            c.refused("bad_request", "joint.set", joint=1, spring=bad)

    def test_a_refused_command_changes_nothing(self):
        c = self.admin(SPACE, *WHEELS, joints=[axle(1, motor={}, spring={}), axle(2), {"type": "fixed", "a": 3}])
        before = c.hash()
        for params in ({"joints": [1]}, {"joints": [1, 2], "effort": [1]}, {"joints": [1, 3], "effort": [1, 1]},
                       {"joints": [1, 2], "speed": [1, 1]}, {"joints": [1, 2], "target": [1, 1]},
                       {"joints": [1], "speed": [5000]}, {"joints": [1], "effort": [math.nan]},
                       {"joints": [1], "effort": [1], "at_tick": 1000}):
            c.refused("bad_request", "joint.drive", **params)
        for params in ({"joints": [1]}, {"joints": [1, 2], "value": [1]}, {"joints": [1, 3], "value": [1, 1]},
                       {"joints": [1, 2], "speed": [1, 5000]}):
            c.refused("bad_request", "joint.place", **params)
        c.refused("not_found", "joint.drive", joints=[1, "elbow"], effort=[1, 1])
        c.refused("not_found", "joint.place", joints=[1, 4], value=[1, 1])
        c.refused("not_found", "joint.get", joints=[0])
        self.assertEqual(c.hash(), before)

    def test_speeds_and_targets_may_be_scheduled(self):
        c = self.admin(SPACE, *WHEELS[:2], joints=[axle(1, motor={}), axle(2, spring={"stiffness": 1e9})])
        c.call("joint.drive", joints=[1], speed=[3], at_tick=5)
        c.call("joint.drive", joints=[2], target=[0.5], at_tick=5)
        c.step(4)
        self.near(c.call("joint.get")["value"], [0, 0])
        c.step(20)
        self.near(c.call("joint.get")["value"], [1, 0.5], 1e-3)

    def test_a_player_drives_only_its_own_capped_joints_while_it_is_there(self):
        joints = [axle(1, owner="ann", spring={"damping": 0, "max_torque": 6}), axle(2, owner="ann", motor={}),
                  axle(3, motor={"max_torque": 6})]
        server = self.serve_with_tokens({"settings": SPACE, "bodies": WHEELS, "joints": joints},
                                        "--max-player-forces", 3)
        c, ann = server.connect(role="admin"), server.connect(role="player", sub="ann")
        for params in ({"joints": [1, 2], "effort": [1, 1]}, {"joints": [2], "speed": [1]},
                       {"joints": [3], "effort": [1]}):
            ann.refused("forbidden", "joint.drive", **params)
        ann.refused("forbidden", "joint.place", joints=[1], value=[1])
        for key in ("stiffness", "damping", "max_torque"):
            ann.refused("forbidden", "joint.set", joint=1, spring={key: 1000})
        ann.call("joint.drive", joints=[1], effort=[1000], ticks=0)
        for _ in range(2):
            ann.call("joint.drive", joints=[1], effort=[1000], ticks=0, at_tick=100)
        ann.refused("limit", "joint.drive", joints=[1], effort=[1000], ticks=0, at_tick=100)
        c.step(60)
        c.call("world.create", name="lobby")
        ann.call("world.join", name="lobby")
        c.step(60)
        self.near(c.call("joint.get")["speed"], [6, 0, 0], 1e-3)

    def test_a_joint_out_of_sight_is_unknown(self):
        bodies = [{**wheel(0), "owner": "ann"}, wheel(100)]
        scene = {"settings": {**SPACE, "view_radius": 10}, "bodies": bodies,
                 "joints": [axle(1), axle(2), gear(1, 2, 1)]}
        ann = self.serve_with_tokens(scene).connect(role="player", sub="ann")
        self.assertEqual(ann.call("joint.get")["ids"], [1])
        ann.refused("not_found", "joint.get", joints=[2])
        ann.refused("not_found", "joint.drive", joints=[2], effort=[1])

    def test_contact_force_is_a_column_that_is_asked_for(self):
        c = self.admin(STILL, GROUND, {**wheel(0), "position": [0, 0.5, 0]}, {**wheel(0), "position": [0, 500, 0]})
        c.step(120)
        self.assertNotIn("contact_force", c.call("body.get"))
        self.near(c.call("body.get", contact_force=True)["contact_force"], [0, -58.86, 0, 0, 58.86, 0, 0, 0, 0], 0.1)


if __name__ == "__main__":
    main()
