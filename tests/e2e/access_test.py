"""A backend, players and spectators, each with a token, on TCP and WebSocket and inside a batch."""
import math

from harness import BRICK, GROUND, SPACE, STILL, Case, Refused, box, crowd, eventually, main, sphere, token
from transports import OverTcp, OverWebSocket

AVATARS = {**SPACE, "avatar": {"shape": sphere(0.5), "mass": 1}}


def batched(client):
    """From now on, the client sends every call that it can as a batch of one."""
    alone = client.call

    def call(method, **params):
        if method in ("hello", "world.join", "world.create", "world.destroy"):
            return alone(method, **params)
        (error, result), = alone("batch", calls=[[method, params]])["results"]
        if error:
            raise Refused(error)
        return result
    client.call = call
    return client


class Access:
    in_batches = False

    def start(self, settings, *bodies, flags=(), **scene):
        self.server = self.serve_with_tokens({"settings": settings, "bodies": list(bodies), **scene}, *flags)
        return self.server.connect(role="admin")

    def client(self, role="player", sub="ann", **claims):
        client = self.server.connect(role=role, sub=sub, **claims)
        return batched(client) if self.in_batches else client

    def test_a_role_and_ownership_decide_who_changes_what(self):
        admin = self.start(SPACE, {**BRICK, "owner": "ann"})
        before = admin.hash()
        ann, bob, watcher = self.client(), self.client(sub="bob"), self.client("spectator")
        for c in (bob, watcher, self.client(sub="Ann"), self.client(sub="an")):
            c.refused("forbidden", "body.impulse", body=1, impulse=[1, 0, 0])
        for method, params in (("body.set", {"body": 1, "max_force": 1e9}), ("body.remove", {"bodies": [1]}),
                               ("body.move", {"body": 1}), ("world.step", {}), ("world.save", {}),
                               ("world.destroy", {"name": "main"}), ("body.get", {"world": "main"})):
            ann.refused("forbidden", method, **params)
        self.assertEqual(admin.hash(), before)
        ann.call("body.impulse", body=1, impulse=[12, 0, 0])
        admin.call("body.set", body=1, owner="bob")
        ann.refused("forbidden", "body.impulse", body=1, impulse=[12, 0, 0])
        bob.call("body.impulse", body=1, impulse=[0, 24, 0])
        self.near(watcher.state(1)["velocity"], [1, 2, 0])

    def test_a_body_that_changes_hands_loses_its_old_owners_forces(self):
        admin = self.start(SPACE, {**BRICK, "owner": "ann"})
        ann = self.client()
        ann.call("body.force", body=1, force=[120, 0, 0], ticks=0)
        ann.call("body.impulse", body=1, impulse=[120, 0, 0], at_tick=3)
        admin.call("body.force", body=1, force=[0, 120, 0], ticks=0)
        admin.call("body.set", body=1, owner="bob")
        admin.step(6)
        self.near(admin.state(1)["velocity"], [0, 1, 0])

    def test_caps_hold_over_all_of_a_players_connections(self):
        ball = {"shape": sphere(1), "mass": 5, "owner": "ann"}  # its moment is 2
        admin = self.start(SPACE, ball)
        for _ in range(3):
            c = self.client()
            c.call("body.impulse", body=1, impulse=[1e18, 0, 0], local_point=[0, 0, 1e7])
            c.call("body.impulse", body=1, impulse=[1e18, 0, 0], at_tick=2)
            c.call("body.force", body=1, force=[0, 1e18, 0], torque=[0, 1e18, 0], ticks=0)
        admin.step(6)
        self.near(admin.state(1)["velocity"], [10, 50 * 0.1, 0], 1e-3)
        self.near(admin.state(1)["angular_velocity"], [0, (50 + 250 * 0.1) / 2, 0], 1e-2)

    def test_more_connections_buy_a_player_few_more_forces(self):
        admin = self.start(SPACE, {**BRICK, "owner": "ann"}, {**BRICK, "owner": "bob", "position": [9, 0, 0]},
                           flags=("--max-player-forces", 2, "--max-forces", 12))
        for _ in range(4):
            c = self.client()
            for _ in range(2):
                c.call("body.force", body=1, force=[1, 0, 0])
            self.assertIn("--max-player-forces", c.refused("limit", "body.force", body=1, force=[1, 0, 0]))
            c.close()
        late = self.client()
        late.refused("limit", "body.force", body=1, force=[1, 0, 0])
        self.client(sub="bob").call("body.force", body=2, force=[1, 0, 0])
        admin.step()
        late.call("body.force", body=1, force=[1, 0, 0])

    def test_a_token_for_one_world_opens_no_other(self):
        admin = self.start(SPACE, BRICK)
        admin.call("world.create", name="room", settings=SPACE, bodies=[BRICK, GROUND])
        for role in ("spectator", "player", "admin"):
            c = self.client(role, world="room")
            self.assertEqual(c.call("body.get")["ids"], [1, 2])
            self.assertEqual([world["name"] for world in c.call("world.list")["worlds"]], ["room"])
            self.assertEqual(c.refused("forbidden", "world.join", name="main"),
                             c.refused("forbidden", "world.join", name="absent"))
            for method in ("world.info", "ping", "world.reset", "subscribe"):
                c.refused("forbidden", method, world="main")
            c.refused("forbidden", "world.destroy", name="main")
            c.refused("forbidden", "world.create", name="new")
        admin.call("world.destroy", name="room")
        self.assertEqual(c.notice("left"), {"world": "room"})
        for outsider in (c, self.client(world="room")):  # neither falls back to `main`
            outsider.refused("not_found", "body.get")

    def test_a_lesser_token_ends_what_a_greater_one_began(self):
        admin = self.start({**SPACE, "view_radius": 5}, BRICK)
        c = self.client("admin")
        c.call("subscribe", rate=240)
        c.call("body.force", body=1, force=[1, 0, 0], ticks=0)
        c.call("hello", token=token(role="player", sub="ann"))
        c.notices.clear()
        admin.call("body.impulse", body=1, impulse=[0, 12, 0])
        admin.step(30)
        self.assertEqual((c.call("body.get")["ids"], list(c.notices)), ([], []))
        self.near(admin.state(1)["velocity"], [0, 1, 0])

    def test_view_radius_holds_for_every_way_to_read(self):
        drop = {"shape": sphere(0.5), "report_contacts": True}
        admin = self.start({**STILL, "view_radius": 5}, GROUND,
                           {**drop, "position": [0, 0.6, 0], "owner": "ann"},
                           {**drop, "position": [50, 0.6, 0], "owner": "bob", "name": "hidden"})
        ann = self.client()
        for params in ({"area": {"follow": 3, "radius": 9}}, {"precise": ["hidden"], "format": "packed"}):
            ann.refused("not_found", "subscribe", **params)
        ann.call("subscribe", area={"center": [50, 0, 0], "radius": 1000})
        snapshots = [ann.snapshot()]  # before any step, since a first snapshot has no earlier events
        admin.step(30)
        while snapshots[-1]["tick"] < 30:
            snapshots.append(ann.snapshot())
        self.assertEqual({body for snapshot in snapshots for body in snapshot.get("ids", [])}, {1, 2})
        self.assertEqual([{event["a"], event["b"]} for s in snapshots for event in s.get("events", [])], [{1, 2}])
        path = {"direction": [1, 0, 0], "distance": 100}
        self.assertEqual(ann.call("query.ray", rays=[{"origin": [9, 0.5, 0], **path}])["hits"], [None])
        self.assertIsNone(ann.call("query.sweep", shape=sphere(0.1), position=[9, 0.5, 0], **path)["hit"])
        self.assertEqual(ann.call("query.overlap", shape=sphere(99))["ids"], [1, 2])
        ann.refused("not_found", "query.overlap", shape=sphere(1), ignore=["hidden"])
        self.assertEqual(ann.call("body.get")["ids"], [1, 2])
        self.assertEqual(self.client("spectator").call("body.get")["ids"], [1, 2, 3])

    def test_view_radius_holds_in_the_past(self):
        balls = [{"shape": sphere(0.5), "position": [x, 0, 0]} for x in (0, 3, -3, 50, 60)]
        admin = self.start({**SPACE, "view_radius": 5, "history": 1}, {**balls[0], "owner": "ann"}, *balls[1:])
        admin.step(10)
        admin.call("body.set", body=3, position=[-70, 0, 0])
        admin.call("body.set", body=4, position=[0, 3, 0])
        admin.step(10)
        ann = self.client()
        self.assertEqual(admin.call("query.overlap", shape=sphere(99), past_tick=5)["ids"], [1, 2, 3, 4, 5])
        self.assertEqual(ann.call("query.overlap", shape=sphere(99), past_tick=5)["ids"], [1, 2])
        self.assertEqual(ann.call("query.overlap", shape=sphere(99), past_tick=15.5)["ids"], [1, 2, 4])
        rays = [{"origin": [x, 0, 0], "direction": [1, 0, 0], "distance": 99} for x in (1, 9)]
        self.assertEqual([hit and hit["body"] for hit in ann.call("query.ray", rays=rays, past_tick=5)["hits"]],
                         [2, None])

    def test_a_player_who_comes_back_has_the_same_avatar(self):
        admin = self.start(AVATARS)
        first = self.client()
        avatar = first.call("world.join", name="main", avatar=True)["avatar"]
        first.call("body.force", body=avatar, force=[1, 0, 0], ticks=0)
        first.close()
        eventually(lambda: admin.call("world.list")["worlds"][0]["clients"] == 1)
        self.assertNotEqual(self.client(sub="bob").call("world.join", name="main", avatar=True)["avatar"], avatar)
        for _ in range(2):
            self.assertEqual(self.client().call("world.join", name="main", avatar=True)["avatar"], avatar)
        admin.step()
        self.assertEqual((admin.call("world.info")["bodies"], admin.state(avatar)["velocity"]), (2, [0, 0, 0]))

    def test_an_avatar_goes_only_after_its_players_last_connection(self):
        admin = self.start(AVATARS, flags=("--avatar-seconds", 0))
        first, second = self.client(), self.client()
        avatar = first.call("world.join", name="main", avatar=True)["avatar"]
        first.close()
        eventually(lambda: admin.call("world.list")["worlds"][0]["clients"] == 2)
        second.call("body.impulse", body=avatar, impulse=[1, 0, 0])
        second.close()
        eventually(lambda: admin.call("world.info")["bodies"] == 0)

    def test_each_limit_on_a_count_names_its_flag(self):
        flags = [word for name in ("worlds", "bodies", "joints", "shapes", "forces") for word in (f"--max-{name}", 1)]
        admin = self.start({**AVATARS, "spawn_points": [[9, 0, 0]]}, BRICK, flags=flags)
        joint = {"type": "ball", "a": 1, "anchor": [0, 0, 0]}
        admin.call("shape.define", name="a", shape=sphere(1))
        admin.call("body.force", body=1, force=[1, 0, 0])
        for name, c, method, params in (("worlds", admin, "world.create", {"name": "b"}),
                                        ("bodies", admin, "body.create", {"bodies": [BRICK]}),
                                        ("bodies", self.client(), "world.join", {"name": "main", "avatar": True}),
                                        ("joints", admin, "joint.create", {"joints": [joint] * 2}),
                                        ("shapes", admin, "shape.define", {"name": "b", "shape": sphere(2)}),
                                        ("forces", admin, "body.force", {"body": 1, "force": [1, 0, 0]})):
            with self.subTest(name):
                self.assertIn(f"--max-{name}", c.refused("limit", method, **params))


class Tcp(OverTcp, Access, Case):
    def test_one_player_cannot_take_every_connection(self):
        admin = self.start(SPACE, flags=("--max-player-connections", 2))
        first, second, third = self.client(), self.client("spectator"), self.client(sub="bob")
        refusal = third.refused("limit", "hello", token=token(role="player", sub="ann"))
        self.assertIn("--max-player-connections", refusal)
        self.assertEqual(third.call("hello")["player"], "bob")
        second.call("hello", token=token(role="player", sub="ann"))  # keeps its seat
        second.call("hello", token=token(role="admin", sub="ann"))  # needs none
        third.call("hello", token=token(role="player", sub="ann"))
        first.close()
        late = self.server.connect()
        eventually(lambda: late.send("hello", token=token(role="player", sub="ann")) or not late.response()[2])
        self.assertEqual(admin.call("world.list")["worlds"][0]["clients"], 4)

    def test_one_query_tries_a_limited_number_of_triangles_and_parts(self):
        field = {"type": "heightfield", "heights": [0] * 2500, "count": [50, 50], "spacing": 1}
        admin = self.start(SPACE, {"shape": field, "motion": "static"}, flags=("--max-query-work", 2000))
        watcher = self.client("spectator")
        tilt = [0, 0, math.sin(0.01), math.cos(0.01)]  # its bounds reach every triangle, and it touches none
        slab = {"shape": box(1000, 0.1, 1000), "position": [0, 1, 0], "rotation": tilt}
        for method, params in (("query.overlap", slab),
                               ("query.sweep", {**slab, "direction": [0, 0, 1], "distance": 1})):
            self.assertIn("--max-query-work", watcher.refused("limit", method, **params))
            self.assertFalse(any(admin.call(method, **params).values()))
        self.assertEqual(watcher.call("query.overlap", shape=sphere(1))["ids"], [1])
        parts = [{"shape": sphere(1)}, {"shape": "absent"}]
        self.assertIn('shape.parts[1].shape: there is no shape "absent"',
                      watcher.refused("not_found", "query.overlap", shape={"type": "compound", "parts": parts}))

    def test_subscribing_or_changing_worlds_over_and_over_is_paced(self):
        self.start(crowd(10000, paused=True)["settings"], *crowd(10000)["bodies"]).call("world.create", name="b")
        c = self.client("spectator")
        for calls in ([("subscribe", {"budget": 1000})] * 10,
                      [("world.join", {"name": name}) for name in ("b", "main") * 25]):
            start = c.call("ping")["time"]
            for method, params in calls:
                c.call(method, **params)
            self.assertGreater(c.call("ping")["time"] - start, 0.15)

    def test_a_client_with_no_good_token_can_do_nothing_and_is_soon_closed(self):
        self.start(SPACE, BRICK)
        c = self.server.connect()
        c.refused("forbidden", "batch", calls=[["body.get", {}]])
        c.refused("forbidden", "hello")

        # Its time may run out before either is answered.
        c = self.serve_with_tokens(None, "--hello-seconds", 1).connect()
        c.socket.sendall(c.request("batch", calls=[["body.get", {}]]) + c.request("hello"))
        while (message := c.read())[0] == 1:
            self.assertEqual(message[2]["code"], "forbidden")
        self.assertEqual(message[1], "error")
        self.assertIn("--hello-seconds", message[2][0]["message"])
        self.assertIsNone(c.read())


class WebSockets(OverWebSocket, Access, Case):
    pass


class InBatches(OverWebSocket, Access, Case):
    in_batches = True


if __name__ == "__main__":
    main()
