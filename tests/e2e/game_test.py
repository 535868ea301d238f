"""Joints, queries, characters, events and explosions, as commands."""
from harness import BRICK, GROUND, SPACE, STILL, Case, box, main, sphere

HINGE = {"type": "hinge", "a": 1, "anchor": [0, 0, 0], "axis": [0, 1, 0]}
DOWN = {"origin": [0, 5, 0], "direction": [0, -3, 0], "distance": 100}


class Joints(Case):
    def test_keys_read_back_and_those_left_out_stay(self):
        keys = {"name": "door", "limits": [-4.712, 4.712], "motor": {"speed": 2, "max_torque": 2000}, "collide": True}
        c = self.admin(STILL, BRICK, joints=[{**HINGE, **keys}])
        c.step(60)
        info = c.call("joint.info", joint="door")
        self.assertEqual({key: info[key] for key in [*keys, "type", "a"]}, {**keys, "type": "hinge", "a": 1})
        self.near(info["value"], 2, 0.05)
        self.near(info["force"], [0, 117.72, 0], 2)
        c.call("joint.set", joint=1, motor={"max_torque": 5}, clear=["limits"])
        info = c.call("joint.info", joint=1)
        self.assertEqual((info["motor"], info.get("limits")), ({"speed": 2, "max_torque": 5}, None))

    def test_what_info_gives_can_be_sent_back(self):
        turned = [{**BRICK, "position": [1e6, 0, z], "rotation": [1, 2, 3, z], "center_of_mass": [0.1, 0.2, 0]}
                  for z in (0, 5)]
        c = self.admin(SPACE, *turned)
        for keys in ({"type": "hinge", "b": 2, "axis": [0, 1, 0]}, {"type": "ball"},
                     {"type": "distance", "b": 2, "anchor_b": [1e6, 1, 5]},
                     {"type": "distance", "anchor_b": [1e6 + 0.3, 9, 0]}):
            joint, = c.call("joint.create", joints=[{"a": 1, "anchor": [1e6, 1, 2], **keys}])["ids"]
            info = {key: value for key, value in c.call("joint.info", joint=joint).items()
                    if key not in ("id", "value", "force", "torque")}
            copy = c.call("joint.info", joint=c.call("joint.create", joints=[info])["ids"][0])
            self.near(copy["anchor"] + copy.get("anchor_b", []), [1e6, 1, 2] + keys.get("anchor_b", []))
            moved = {**info, "anchor": [1e6, 1, 2.001]}
            self.assertIn("not both", c.refused("bad_request", "joint.create", joints=[moved]))

    def test_a_distance_spring_rests_at_its_length(self):
        rope = {"type": "distance", "a": 1, "anchor": [0, 0, 0], "anchor_b": [0, 3, 0], "spring": {"hertz": 2}}
        self.near(self.admin(SPACE, BRICK, joints=[rope]).call("joint.info", joint=1)["spring"]["target"], 3)

    def test_a_refusal_names_the_cause_and_changes_nothing(self):
        c = self.admin(SPACE, BRICK, joints=[HINGE])
        before = c.hash()
        for code, keys, words in [
            ("not_found", {"b": 7}, "joints[1].b: there is no body 7"), ("bad_request", {"b": 1}, "joints[1]"),
            ("bad_request", {"axis": [0, 0, 0]}, "joints[1].axis"), ("bad_request", {"limits": [1, 0]}, "reversed"),
            ("bad_request", {"motor": {"max_force": 1}}, "max_torque"), ("exists", {"name": "new"}, "joints[1].name"),
        ]:
            joints = [{**HINGE, "name": "new"}, {**HINGE, **keys}]
            self.assertIn(words, c.refused(code, "joint.create", joints=joints))
        c.refused("not_found", "joint.remove", joints=[1, "door"])
        self.assertEqual(c.hash(), before)
        self.assertEqual(c.call("joint.create", joints=[HINGE, HINGE])["ids"], [2, 3])
        c.call("joint.remove", joints=[1, 3])
        self.assertEqual(c.call("world.info")["joints"], 1)


class Queries(Case):
    def test_rays_see_earlier_commands_and_their_filters(self):
        c = self.admin(SPACE, GROUND)
        c.notify("body.create", bodies=[{"shape": box(2, 2, 2), "name": "crate", "layer": 2},
                                        {"shape": box(4, 4, 4), "motion": "static", "sensor": True}])
        hit, miss = c.call("query.ray", rays=[DOWN, {**DOWN, "distance": 1}])["hits"]
        self.assertIsNone(miss)
        self.near([hit["body"], hit["distance"], *hit["point"], *hit["normal"]], [2, 4, 0, 1, 0, 0, 1, 0])
        for filters, body in (({"ignore": ["crate", 2]}, 1), ({"mask": 1}, 1), ({"sensors": True}, 3)):
            self.assertEqual(c.call("query.ray", rays=[DOWN], **filters)["hits"][0]["body"], body)
        no_direction = [DOWN, {**DOWN, "direction": [0, 0, 0]}]
        self.assertIn("rays[1].direction", c.refused("bad_request", "query.ray", rays=no_direction))
        self.assertIn("past_tick", c.refused("bad_request", "query.ray", rays=[DOWN], past_tick=5))
        c.refused("not_found", "query.ray", rays=[DOWN], ignore=[9])

    def test_sweeps_and_overlaps_take_named_and_inline_shapes(self):
        c = self.admin(SPACE, BRICK, {**BRICK, "position": [5, 0, 0]}, shapes={"ball": sphere(0.5)})
        path = {"position": [-10, 0, 0], "direction": [1, 0, 0]}
        self.near(c.call("query.sweep", shape="ball", distance=100, **path)["hit"]["distance"], 9, 0.01)
        self.assertEqual(c.call("query.sweep", shape="ball", distance=5, **path), {"hit": None})
        pair = {"type": "compound", "parts": [{"shape": "ball"}, {"shape": "ball", "position": [5, 0, 0]}]}
        self.assertEqual(c.call("query.overlap", shape=pair)["ids"], [1, 2])


class Effects(Case):
    def test_a_character_walks_for_its_ticks(self):
        walker = {"shape": {"type": "capsule", "radius": 0.3, "height": 1.8}, "motion": "character"}
        c = self.admin(STILL, {**walker, "position": [0, 0.9, 0]}, GROUND)
        c.call("character.move", body=1, velocity=[2, 0, 0], ticks=30)
        c.refused("bad_request", "character.move", body=2, velocity=[2, 0, 0])
        c.step(60)
        info = c.call("body.info", body=1)
        self.near([*info["position"], info["mass"], info["grounded"]], [1, 0.9, 0, 80, True], 0.05)

    def test_a_step_gives_its_events(self):
        crate = {"shape": box(1, 1, 1), "position": [0, 1, 0], "report_contacts": True}
        c = self.admin(STILL, GROUND, crate)
        begin, = c.step(60)
        self.assertEqual((begin["type"], {begin["a"], begin["b"]}), ("contact_begin", {1, 2}))
        c.call("body.remove", bodies=[2])
        self.assertEqual([(event["type"], event["tick"]) for event in c.step()], [("contact_end", 61)])

    def test_an_explosion_falls_off_with_distance(self):
        c = self.admin(SPACE, *({"shape": sphere(0.01), "mass": 2, "position": [x, 0, 0]} for x in (-5, 20)))
        c.call("world.explode", position=[0, 0, 0], radius=10, impulse=8)
        c.step()
        self.near(c.call("body.get")["velocity"], [-2, 0, 0, 0, 0, 0], 0.01)


if __name__ == "__main__":
    main()
