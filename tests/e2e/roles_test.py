"""What each role may do, ownership, caps and `view_radius`. The first guest of a server is `#guest-1`."""
import json

from harness import BRICK, ROOT, SPACE, Case, eventually, main, sphere

ME = "#guest-1"
READS = {"hello", "ping", "batch", "world.join", "world.list", "world.info", "shape.get", "body.get", "body.info",
         "joint.get", "joint.info", "group.info", "query.ray", "query.sweep", "query.overlap", "subscribe",
         "unsubscribe", "ack"}
DRIVES = {"body.force", "body.impulse", "character.move", "vehicle.drive", "joint.set", "joint.drive", "message.send",
          "avatar.dismiss", "shape.cooked"}


class Roles(Case):
    def guest(self, role, settings, *bodies, flags=(), **scene):
        return self.serve({"settings": settings, "bodies": list(bodies), **scene}, "--guest", role, *flags).connect()

    def test_each_role_has_exactly_its_methods_alone_and_in_a_batch(self):
        methods = json.loads((ROOT / "docs/commands.json").read_text(encoding="utf-8"))["methods"]
        for role, allowed in (("spectator", READS), ("player", READS | DRIVES)):
            c = self.guest(role, SPACE)
            for method in methods:
                name = method["name"]
                code = "bad_request" if name in allowed else "forbidden"
                c.refused(code, name, nonsense=1)
                if method["batchable"]:
                    self.assertEqual(c.call("batch", calls=[[name, {"nonsense": 1}]])["results"][0][0]["code"], code)
            c.refused("forbidden", "body.get", world="main")
        self.guest("spectator", SPACE).refused("forbidden", "world.join", name="main", avatar=True)

    def test_a_player_drives_only_what_it_owns_and_within_the_caps(self):
        c = self.guest("player", {"gravity": [0, 0, 0]}, {**BRICK, "owner": ME},
                       {**BRICK, "owner": "other", "position": [0, 9, 0]}, {**BRICK, "position": [0, -9, 0]})
        for body in (2, 3):
            for method in ("body.force", "body.impulse", "character.move", "vehicle.drive"):
                c.refused("forbidden", method, body=body)
        c.call("batch", calls=[["body.impulse", {"body": 1, "impulse": [1000, 0, 0]}]] * 5
               + [["body.force", {"body": 1, "force": [0, 0, 1e6]}]] * 5)
        velocity = eventually(lambda: (v := c.state(1)["velocity"])[2] and v)
        self.near(velocity, [10, 0, 50 / 60], 1e-3)

    def test_a_player_has_a_limited_number_of_forces(self):
        c = self.guest("player", SPACE, {**BRICK, "owner": ME}, flags=("--max-player-forces", 3))
        for key in "abca":
            c.call("body.force", body=1, force=[1, 0, 0], ticks=0, key=key)
        c.refused("limit", "body.force", body=1, force=[1, 0, 0], ticks=0)

    def test_a_player_sets_only_a_motors_speed_and_a_springs_target(self):
        hinge = {"type": "hinge", "a": 1, "anchor": [0, 0, 0], "axis": [0, 1, 0], "motor": {"max_torque": 9}}
        c = self.guest("player", SPACE, BRICK, joints=[{**hinge, "owner": ME}, hinge])
        c.call("joint.set", joint=1, motor={"speed": 3})
        self.assertEqual(c.call("joint.info", joint=1)["motor"], {"speed": 3, "max_torque": 9})
        for keys in ({"motor": {"max_torque": 10}}, {"spring": {"target": 1}}, {"owner": "x"}, {"clear": ["motor"]}):
            c.refused("forbidden", "joint.set", joint=1, **keys)
        c.refused("forbidden", "joint.set", joint=2, motor={"speed": 3})

    def test_a_player_reads_only_near_what_it_owns(self):
        row = [{"shape": sphere(1), "position": [x, 0, 0], "name": f"at {x}", "owner": ME if x in (0, 100) else None}
               for x in (0, 10.5, 11.5, 50, 92, 100)]
        c = self.guest("player", {**SPACE, "view_radius": 10}, *row,
                       joints=[{"type": "ball", "a": 4, "anchor": [50, 0, 0]}])
        self.assertEqual(c.call("body.get")["ids"], [1, 2, 5, 6])
        self.assertEqual(c.call("query.overlap", shape=sphere(1000))["ids"], [1, 2, 5, 6])
        ray = {"origin": [20, 0, 0], "direction": [1, 0, 0], "distance": 1000}
        self.assertEqual(c.call("query.ray", rays=[ray])["hits"][0]["body"], 5)
        self.assertEqual(c.refused("not_found", "body.info", body="at 50").replace("50", "60"),
                         c.refused("not_found", "body.info", body="at 60"))
        c.refused("not_found", "body.get", bodies=[1, 3])
        for method, params in (("joint.info", {"joint": 1}), ("joint.set", {"joint": 1}), ("body.force", {"body": 3})):
            c.refused("not_found", method, **params)
        c.refused("forbidden", "body.force", body=2)
        c.call("subscribe")
        self.assertEqual(sorted(c.snapshot()["ids"]), [1, 2, 5, 6])


if __name__ == "__main__":
    main()
