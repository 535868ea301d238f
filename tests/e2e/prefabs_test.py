"""Prefabs, the groups that are spawned from them, and avatars that an admin removes."""
import math

from harness import BRICK, GROUND, ROOT, SPACE, STILL, Case, box, eventually, main, sphere, tumble

QUARTER = [0, math.sqrt(0.5), 0, math.sqrt(0.5)]  # about y: x goes to -z
CART = {"bodies": [{"name": "deck", "shape": box(2, 0.5, 1), "position": [0, 1, 0]},
                   {"name": "wheel", "shape": sphere(0.5), "position": [1, 1, 0]},
                   {"shape": sphere(0.5), "position": [-1, 1, 0]}],
        "joints": [{"name": "axle", "type": "hinge", "a": "wheel", "b": 1, "anchor": [1, 1, 0], "axis": [0, 0, 1],
                    "motor": {"max_torque": 9}},
                   {"type": "fixed", "a": 3, "b": "deck"}]}
# It hangs from the world, by every kind of anchor and default.
MOBILE = {"bodies": [{**BRICK, "position": [3, 0, 0], "rotation": [0.1, 0.2, 0.3, 1], "center_of_mass": [0.2, 0, 0]},
                     {"name": "bob", "shape": sphere(0.3), "position": [6, 0, 0], "velocity": [0, 0, 1]},
                     {"name": "bead", "shape": sphere(0.3), "position": [0, -9, 0]}],
          "joints": [{"type": "hinge", "a": 1, "anchor": [0, 0, 0], "axis": [0, 0, 1], "limits": [-1, 1]},
                     {"type": "distance", "a": 2, "b": 1, "spring": {"hertz": 2}},
                     {"type": "slider", "a": 3, "local_anchor_b": [0, -9, 0], "axis": [1, 1, 0]}]}


def turned(vector):
    return [vector[2], vector[1], -vector[0]]


def triples(column):
    return [column[i:i + 3] for i in range(0, len(column), 3)]


class Groups(Case):
    def carts(self, settings=SPACE, *bodies, flags=()):
        scene = {"settings": settings, "prefabs": {"cart": CART, "mobile": MOBILE}, "bodies": list(bodies)}
        return self.serve(scene, *flags).connect()

    def test_a_group_has_its_own_ids_and_names(self):
        c = self.carts(SPACE, {**BRICK, "name": "wheel", "position": [0, 50, 0]})
        self.assertEqual(c.call("prefab.spawn", prefab="cart", name="red"), {"ids": [2, 3, 4], "joint_ids": [1, 2]})
        self.assertEqual(c.call("prefab.spawn", prefab="cart", position=[0, 9, 0], owner="ann"),
                         {"ids": [5, 6, 7], "joint_ids": [3, 4]})
        self.assertEqual([c.call("body.info", body=body).get("name") for body in range(2, 8)],
                         ["red", "red.wheel", None, None, None, None])
        axle = c.call("joint.info", joint="red.axle")
        self.assertEqual((axle["a"], axle["b"], axle["motor"]["max_torque"]), (3, 2, 9))
        self.assertEqual([c.call("joint.info", joint=4)[key] for key in ("a", "b", "owner")], [7, 5, "ann"])

        c.call("body.remove", bodies=["red"])
        info = c.call("group.info", name="red")
        self.assertEqual((info["ids"], info["joint_ids"]), ([3, 4], []))
        c.call("group.set", name="red", position=[10, 0, 0])
        self.near(c.state("red.wheel")["position"], [11, 1, 0])
        c.refused("exists", "prefab.spawn", prefab="cart", name="red")
        c.call("body.remove", bodies=[3, 4])
        c.refused("not_found", "group.set", name="red")
        c.call("group.remove", name=6)
        self.assertEqual([c.call("world.info")[key] for key in ("bodies", "joints")], [1, 0])
        c.call("prefab.spawn", prefab="cart", name="red")

    def test_wherever_it_is_put_it_moves_as_the_same_scene_does(self):
        c = self.carts(STILL)
        c.call("world.create", name="plain", settings=STILL, **MOBILE)
        c.call("prefab.spawn", prefab="mobile", name="far", position=[1e5, 0, 0], rotation=QUARTER)
        c.call("prefab.spawn", prefab="mobile", name="moved", position=[0, 0, 500])
        c.step(20)
        x, y, z, w = c.call("group.info", name="moved")["rotation"]
        q = QUARTER[1]
        # The frame follows the first body, which has swung. This turns all of it about where it hangs.
        c.call("group.set", name="moved", rotation=[q * (x + z), q * (y + w), q * (z - x), q * (w - y)])
        c.step(20)
        c.call("world.step", world="plain", ticks=40)

        want = triples(c.call("body.get", world="plain")["position"])
        got = triples(c.call("body.get")["position"])
        for origin, positions in (([1e5, 0, 0], got[:3]), ([0, 0, 500], got[3:])):
            for position, plain in zip(positions, want):
                self.near([a - b for a, b in zip(position, origin)], turned(plain), 2e-3)

    def test_velocities_are_those_of_one_rigid_body(self):
        c = self.carts()
        c.call("prefab.spawn", prefab="cart", name="red", position=[5, 0, 0], velocity=[0, 0, 3],
               angular_velocity=[0, 2, 0])
        self.near(c.call("body.get")["velocity"], [0, 0, 3, 0, 0, 1, 0, 0, 5])
        c.call("group.set", name="red", rotation=QUARTER)
        self.near(c.call("body.get")["velocity"], [3, 0, 0, 1, 0, 0, 5, 0, 0])
        self.near(c.call("body.get")["position"], [5, 1, 0, 5, 1, -1, 5, 1, 1])
        c.call("group.set", name="red", velocity=[0, 7, 0])
        c.step(60)
        state = c.call("body.get")
        self.near(state["position"] + state["angular_velocity"], [5, 8, 0, 5, 8, -1, 5, 8, 1] + [0] * 9, 1e-3)

    def test_what_is_jointed_to_it_comes_along_and_placing_a_part_still_works(self):
        c = self.carts(SPACE, {"shape": sphere(0.2), "position": [0, 1, 3]})
        c.call("prefab.spawn", prefab="cart", name="red")
        c.call("joint.create", joints=[{"type": "fixed", "a": 1, "b": "red"}])
        c.call("group.set", name="red", position=[100, 0, 0])
        c.step()
        self.near(c.state(1)["position"] + c.state(1)["velocity"], [100, 1, 3, 0, 0, 0])

        c.call("body.remove", bodies=[1])
        c.call("body.set", body="red", position=[50, 1, 0])
        c.call("group.set", name="red", position=[7, 0, 0])
        c.step()
        self.near(c.call("body.get")["position"], [7, 1, 0, 8, 1, 0, 6, 1, 0])
        c.call("group.set", name="red", position=[-30, 0, 0])
        c.call("body.set", body="red", position=[2, 1, 0])
        c.step()
        self.near(c.call("body.get")["position"], [2, 1, 0, 3, 1, 0, 1, 1, 0])

    def test_its_bodies_pass_through_each_other_unless_asked_and_never_through_another_group(self):
        pair = {"bodies": [{"shape": sphere(0.5), "velocity": [2, 0, 0]},
                           {"shape": sphere(0.5), "position": [2, 0, 0]}]}
        c = self.admin(prefabs={"pair": pair}, groups=[
            {"prefab": "pair"}, {"prefab": "pair", "position": [0, 9, 0], "self_collide": True},
            {"prefab": "pair", "position": [0, 20, 0]},
            {"prefab": "pair", "position": [-1.1, 20, 0], "velocity": [9, 0, 0]}])
        c.call("world.reset", state=c.call("world.save")["state"])
        c.step(90)
        speeds = c.call("body.get")["velocity"][::3]
        self.near(speeds[:4], [2, 0, 1, 1], 1e-2)
        self.assertGreater(speeds[4], 3)

    def test_handing_it_over_ends_the_old_owners_inputs(self):
        server = self.serve_with_tokens({"settings": {**SPACE, "view_radius": 5}, "prefabs": {"cart": CART}})
        c = server.connect(role="admin", sub="backend")
        ann, bob = (server.connect(role="player", sub=sub) for sub in ("ann", "bob"))
        c.call("prefab.spawn", prefab="cart", name="red", owner="ann")
        ann.call("joint.set", joint="red.axle", motor={"speed": 3})
        ann.call("body.force", body="red", force=[100, 0, 0], ticks=0)
        bob.refused("not_found", "group.info", name="red")
        c.call("group.set", name="red", owner="bob")
        c.step(5)
        self.near(bob.call("body.get")["velocity"] + bob.state("red.wheel")["angular_velocity"], [0] * 12)
        self.assertEqual(bob.call("group.info", name=2)["joint_ids"], [1, 2])
        self.assertEqual(ann.call("body.get")["ids"], [])
        c.call("group.set", name="red", clear=["owner"])
        self.assertNotIn("owner", c.call("joint.info", joint=2))

    def test_a_refusal_names_its_key_and_changes_nothing(self):
        c = self.carts(SPACE, {**BRICK, "name": "red.wheel"}, flags=("--max-bodies", 8))
        c.call("shape.define", name="ball", shape=sphere(1))
        lumpy = {"bodies": [{"shape": {"type": "compound", "parts": [{"shape": "ball"}]}}]}
        c.call("prefab.define", name="lumpy", **lumpy)
        c.call("prefab.define", name="lumpy", **lumpy)
        c.call("prefab.define", name="many", bodies=[{**BRICK, "repeat": {"count": [3, 3, 1], "step": [4, 4, 4]}}])
        c.call("prefab.spawn", prefab="mobile", name="hung")
        before = c.hash()
        for code, start, method, params in (
                ("exists", "name:", "prefab.spawn", {"prefab": "cart", "name": "red"}),
                ("bad_request", "name:", "prefab.spawn", {"prefab": "cart", "name": "x" * 125}),
                ("not_found", "prefab:", "prefab.spawn", {"prefab": "none"}),
                ("limit", "9 more bodies", "prefab.spawn", {"prefab": "many"}),
                ("bad_request", "position:", "prefab.spawn", {"prefab": "cart", "position": [1e7, 0, 0]}),
                ("bad_request", "position:", "group.set", {"name": "hung", "position": [1e7 - 4, 0, 0], "owner": "a"}),
                ("bad_request", "velocity:", "group.set", {"name": "hung", "velocity": [9e3, 9e3, 0]}),
                ("not_found", "name:", "group.remove", {"name": 1}),
                ("exists", "name:", "prefab.define", {"name": "cart", **MOBILE}),
                ("bad_request", "bodies:", "prefab.define", {"name": "x", "bodies": []}),
                ("bad_request", "joints[0].local_anchor_b:", "prefab.define",
                 {"name": "x", "bodies": [{**BRICK, "position": [x, 0, 0]} for x in (-9e6, 9e6)],
                  "joints": [{"type": "fixed", "a": 1, "b": 2}]}),
                ("bad_request", "bodies[0].shape:", "prefab.define", {"name": "x", "bodies": [{"shape": "#1"}]}),
                ("bad_request", "bodies[0].shape.file:", "prefab.define",
                 {"name": "x", "bodies": [{"shape": {"type": "mesh", "file": "a.obj"}}]}),
                ("limit", "bodies[0]:", "prefab.define",
                 {"name": "x", "bodies": [{**BRICK, "repeat": {"count": [99, 99, 99], "step": [1, 1, 1]}}]}),
                ("not_found", "joints[0].a:", "prefab.define",
                 {"name": "x", "bodies": [BRICK], "joints": [{"type": "ball", "a": "red.wheel"}]}),
                ("bad_request", "name: the prefab", "shape.remove", {"name": "ball"}),
                ("not_found", "avatar.prefab:", "world.set", {"avatar": {"prefab": "none"}}),
                ("bad_request", 'avatar.prefabs: unknown key; the nearest is "prefab"', "world.set",
                 {"avatar": {"prefabs": "cart"}}),
                ("bad_request", "avatar.self_collide:", "world.set", {"avatar": {**BRICK, "self_collide": True}}),
                ("bad_request", "avatar.mass:", "world.set", {"avatar": {"prefab": "cart", "mass": 1}}),
                ("bad_request", "prefabs.a.bodies[0].mass:", "world.reset",
                 {"prefabs": {"a": {"bodies": [{**BRICK, "mass": -1}]}}})):
            message = c.refused(code, method, **params)
            self.assertTrue(message.startswith(start), message)
        self.assertEqual(c.hash(), before)
        c.call("world.set", avatar={**BRICK, "prefab": None})
        c.call("prefab.remove", name="lumpy")
        c.call("shape.remove", name="ball")

    def test_a_prefab_outlives_its_model_files(self):
        handle = {"type": "hull", "file": str(ROOT / "docs/examples/models/t_handle.obj"), "scale": 2}
        body = {"shape": {"type": "compound", "parts": [{"shape": handle}]}}
        c = self.admin(STILL, GROUND, prefabs={"a": {"bodies": [body]}})
        c.call("world.create", name="loaded", state=c.call("world.save")["state"])
        for world in ("main", "loaded"):
            c.call("prefab.spawn", world=world, prefab="a", position=[0, 2, 0], angular_velocity=[1, 2, 3])
            c.call("world.step", world=world, ticks=60)
        self.assertEqual(c.hash(), c.hash(world="loaded"))

    def test_a_gear_joins_the_joints_of_its_own_copy(self):
        wheels = [{"shape": sphere(0.5), "position": [x, 0, 0]} for x in (0, 2)]
        axles = [{"type": "hinge", "a": body, "anchor": [x, 0, 0], "axis": [0, 0, 1]} for body, x in ((1, 0), (2, 2))]
        gear = {"type": "gear", "joint_a": 2, "joint_b": 1, "ratio": -3}
        c = self.admin(prefabs={"a": {"bodies": wheels, "joints": [*axles, gear]}},
                       groups=[{"prefab": "a"}, {"prefab": "a", "name": "second", "position": [0, 5, 0]}])
        c.call("group.set", name="second", position=[0, 9, 0], rotation=QUARTER, owner="ann")
        c.call("joint.set", joint=4, motor={"speed": 1})
        c.step(30)
        self.near(c.call("joint.get", joints=[1, 2, 4, 5])["speed"], [0, 0, 1, -3], 1e-3)

    def test_a_path_and_a_scale_go_with_the_group(self):
        keys = [{"time": 0, "position": [1, 0, 0]}, {"time": 2, "position": [5, 0, 0]}]
        lift = {"bodies": [{"shape": box(1, 1, 1), "scale": 2, "motion": "kinematic", "position": [1, 0, 0],
                            "path": {"keys": keys}}]}
        c = self.admin(prefabs={"lift": lift},
                       groups=[{"prefab": "lift", "name": "a", "position": [0, 9, 0], "rotation": QUARTER}])
        c.step(60)
        self.near(c.state("a")["position"] + c.call("body.info", body="a")["scale"], [0, 9, -3, 2, 2, 2])
        c.call("group.set", name="a", position=[0, 0, 0], rotation=[0, 0, 0, 1])
        c.step(60)
        self.near(c.state("a")["position"], [3, 0, 0])

    def test_a_vehicle_is_a_body_like_any_other(self):
        wheels = [{"position": [x, -0.4, z], "radius": 0.3, "drive": True} for x in (-1, 1) for z in (-1.5, 1.5)]
        car = {"bodies": [{"shape": box(2, 0.5, 4), "mass": 1000, "position": [0, 0.7, 0],
                           "vehicle": {"wheels": wheels}}]}
        c = self.admin(STILL, GROUND, prefabs={"car": car},
                       groups=[{"prefab": "car", "name": "red", "rotation": QUARTER}])
        c.call("vehicle.drive", body="red", throttle=1, ticks=60)
        c.step(60)
        x, y, z = c.state("red")["position"]
        self.assertTrue(x < -1 and abs(y - 0.7) < 0.05 and abs(z) < 0.05, (x, y, z))


class Avatars(Case):
    def start(self, avatar, *flags, bodies=()):
        settings = {**SPACE, "avatar": avatar, "view_radius": 10, "spawn_points": [[0, 0, 0], [100, 0, 0]]}
        scene = {"settings": settings, "prefabs": {"cart": CART}, "bodies": list(bodies)}
        self.server = self.serve_with_tokens(scene, *flags)
        return self.server.connect(role="admin", sub="backend")

    def join(self, player):
        client = self.server.connect(role="player", sub=player)
        return client, client.call("world.join", avatar=True)["avatar"]

    def test_a_prefab_avatar_is_a_group_named_after_its_player(self):
        namesake = {**BRICK, "name": "bob", "position": [0, 50, 0]}
        c = self.start({"prefab": "cart"}, "--avatar-seconds", 0, bodies=[namesake])
        (ann, first), (bob, second), (_, third) = map(self.join, ("ann", "bob", "cy"))
        self.assertEqual(c.call("group.info", name="ann")["ids"], [first, first + 1, first + 2])
        ann.call("joint.set", joint="ann.axle", motor={"speed": 0})
        self.assertNotIn("name", bob.call("group.info", name=second))
        c.step(5)
        self.assertEqual((c.call("world.info")["contacts"], c.state(third)["velocity"]), (0, [0, 0, 0]))
        c.refused("bad_request", "prefab.remove", name="cart")

        c.call("body.remove", bodies=["ann"])
        again = c.call("avatar.spawn", player="ann", position=[0, -20, 0])["avatar"]
        self.near(c.state("ann.wheel")["position"], [1, -19, 0])
        self.assertEqual((c.state("ann")["ids"], c.call("world.info")["bodies"]), ([again], 10))
        ann.close()
        eventually(lambda: c.call("world.info")["bodies"] == 7)

    def test_a_removed_avatar_stays_gone_and_its_player_sees_from_where_it_was(self):
        posts = [{"shape": sphere(1), "position": [x, 0, 5], "motion": "static"} for x in (0, 50, 100)]
        data = self.scratch()
        flags = ("--avatar-seconds", 0, "--data", data)
        c = self.start(BRICK, *flags, bodies=posts)
        ann, avatar = self.join("ann")
        c.call("body.set", body=avatar, position=[50, 0, 0])
        ann.call("subscribe", area={"follow": avatar, "radius": 20})
        self.assertEqual(sorted(ann.snapshot()["ids"]), [2, avatar])
        c.call("body.remove", bodies=[avatar])
        self.assertEqual(ann.snapshot(lambda snapshot: snapshot.get("removed"))["removed"], [avatar])
        self.assertEqual(ann.call("body.get")["ids"], [2])
        ann.refused("forbidden", "avatar.spawn", player="ann")

        second = c.call("avatar.spawn", player="ann", position=[100, 0, 0])["avatar"]
        self.assertEqual(c.call("avatar.spawn", player="ann")["avatar"], second)
        snapshot = ann.snapshot(lambda snapshot: snapshot.get("events"))
        self.assertEqual(snapshot["events"], [{"tick": 1, "type": "avatar_spawn", "player": "ann", "avatar": second}])
        self.assertEqual((sorted(snapshot["ids"]), snapshot["leave"]), ([3, second], [2]))

        # Neither leaving for a while nor a restart brings it back.
        c.call("body.remove", bodies=[second])
        present = c.hash()
        ann.close()
        eventually(lambda: c.hash() != present)
        self.server.kill()
        self.assertEqual(tumble("replay", data).returncode, 0)
        c = self.start(BRICK, *flags)
        ann, avatar = self.join("ann")
        ann.call("subscribe")
        self.assertEqual((avatar, ann.call("body.get")["ids"], ann.snapshot()["ids"]), (None, [3], [3]))

        c.call("avatar.spawn", player="absent")
        eventually(lambda: c.call("world.info")["bodies"] == 3)
        c.call("world.set", clear=["avatar"])
        c.refused("bad_request", "avatar.spawn", player="ann")


if __name__ == "__main__":
    main()
