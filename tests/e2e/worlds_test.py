"""Many worlds, batches, saves, avatars and `seq`."""
import itertools
import math

from harness import BRICK, GROUND, SPACE, STILL, Case, crowd, eventually, main, sphere

ROCK = {"type": "hull", "points": [0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3]}
SCENE = {"settings": SPACE, "bodies": [BRICK]}


class Worlds(Case):
    def test_create_join_list_and_destroy(self):
        server = self.serve(SCENE, "--max-worlds", 2)
        c, other = server.connect(), server.connect()
        c.call("world.create", name="b", settings=STILL, bodies=[BRICK, GROUND])
        c.refused("exists", "world.create", name="b")
        c.refused("limit", "world.create", name="c")
        c.refused("not_found", "world.join", name="c")
        c.refused("not_found", "body.get", world="c")
        c.call("world.step", world="b", ticks=3)
        joined = other.call("world.join", name="b")
        self.assertEqual((joined["tick"], joined["settings"]["gravity"]), (3, [0, -9.81, 0]))
        self.assertEqual(c.call("world.list")["worlds"], [{"name": "main", "tick": 0, "bodies": 1, "clients": 1},
                                                          {"name": "b", "tick": 3, "bodies": 2, "clients": 1}])
        c.call("world.destroy", name="b")
        self.assertEqual(other.notice("left"), {"world": "b"})
        c.call("world.create", name="b")
        other.refused("not_found", "body.get", seq=1)
        other.call("ping")
        other.call("world.join", name="main")
        self.assertEqual(other.call("body.get")["ids"], [1])

    def test_commands_for_different_worlds_keep_their_order(self):
        c = self.serve(SCENE).connect()
        names = ["main", "a", "b"]
        stream = [c.request("world.create", name=name, **SCENE) for name in names[1:]]
        stream += [c.request("world.step", world=names[i % 3], seq=i) for i in range(300)]
        c.socket.sendall(b"".join(stream))
        responses = [c.response() for _ in stream]
        self.assertEqual([r[1] for r in responses], list(range(1, 303)))
        self.assertEqual([r[3]["tick"] for r in responses[2:]], [i // 3 + 1 for i in range(300)])

    def test_settings_change_all_at_once_or_not_at_all(self):
        c = self.admin()
        wanted = {"tick_rate": 30, "view_radius": 9, "spawn_points": [[1, 2, 3]], "avatar": {"shape": sphere(1)}}
        c.call("world.set", **wanted)
        c.refused("not_found", "world.set", tick_rate=10, spawn_points=[], avatar={"shape": "ghost"})
        settings = c.call("world.info")["settings"]
        self.assertEqual({key: settings[key] for key in wanted}, wanted)
        c.call("world.set", clear=list(wanted))
        settings = c.call("world.info")["settings"]
        self.assertEqual([settings.get(key) for key in [*wanted, "paused"]], [60, None, None, None, True])

    def test_only_a_paused_world_takes_steps(self):
        c = self.admin()
        c.call("world.set", paused=False)
        c.refused("bad_request", "world.step")
        eventually(lambda: c.call("ping")["tick"] > 2)

    def test_reset_starts_over_and_keeps_clients(self):
        c = self.admin(SPACE, BRICK, GROUND)
        c.step(5)
        c.call("subscribe")
        first = c.snapshot()
        c.refused("bad_request", "world.reset", bodies=[{}])
        c.call("world.reset", settings=SPACE, bodies=[{"shape": sphere(1), "name": "new"}])
        snapshot = c.snapshot(lambda s: s.get("reset"))
        self.assertEqual((snapshot["tick"], [(e["id"], e["name"]) for e in snapshot["enter"]]), (0, [(1, "new")]))
        self.assertGreater(snapshot["number"], first["number"])

    def test_a_save_goes_on_bit_for_bit_with_its_settings_and_forces(self):
        pile = {**BRICK, "position": [0, 2, 0], "data": [1], "repeat": {"count": [2, 3, 1], "step": [0.7, 2.2, 0]}}
        c = self.admin({**STILL, "avatar": {"shape": ROCK}, "spawn_points": [[9, 1, 9]]}, GROUND, pile)
        c.call("world.join", name="main", avatar=True)
        c.call("body.force", body=2, force=[5, 0, 0], ticks=0)
        c.step(40)
        state = c.call("world.save")["state"]
        c.call("world.create", name="copy", state=state)
        c.refused("bad_request", "world.create", name="torn", state=state[:-9])
        c.refused("bad_request", "world.create", name="both", state=state, bodies=[])
        for world in ("main", "copy"):
            c.call("world.set", world=world, rotation_bits=9)
            c.call("world.step", world=world, ticks=40)
        self.assertEqual(c.call("world.info", hash=True), c.call("world.info", hash=True, world="copy"))
        after = c.hash()
        c.call("world.reset", state=state)
        c.call("world.set", rotation_bits=9)
        c.step(40)
        self.assertEqual(c.hash(), after)


class Batches(Case):
    def test_each_call_succeeds_or_fails_alone(self):
        c = self.admin()
        calls = [["shape.define", {"name": "rock", "shape": ROCK}],
                 ["body.create", {"bodies": [{"shape": "rock", "name": "a", "velocity": [6, 0, 0]}]}],
                 ["body.remove", {"bodies": [9]}], ["body.fly", {}], ["batch", {"calls": []}],
                 ["world.join", {"name": "main"}], ["ping", {"world": "other"}], ["ping", 5],
                 ["world.step", {"ticks": 10}], ["body.get", {"bodies": ["a"]}]]
        results = c.call("batch", calls=calls)["results"]
        self.assertEqual([error and error["code"] for error, _ in results],
                         [None, None, "not_found", "unknown_method", *["bad_request"] * 4, None, None])
        self.near(results[-1][1]["position"], [1, 0, 0])
        self.assertIn("calls[1]", c.refused("bad_request", "batch", calls=[["world.step", {}], "ping"]))
        self.assertEqual(c.call("ping")["tick"], 10)

    def test_calls_that_all_name_one_world_act_on_it(self):
        c = self.admin(SPACE)
        c.call("world.create", name="other", settings=SPACE)
        calls = [["body.create", {"world": "other", "bodies": [BRICK]}], ["world.step", {"world": "other"}]]
        self.assertEqual([error for error, _ in c.call("batch", calls=calls)["results"]], [None, None])
        self.assertEqual([(w["bodies"], w["tick"]) for w in c.call("world.list")["worlds"]], [(0, 0), (1, 1)])
        self.assertIn('"absent"', c.refused("not_found", "batch", calls=[["world.info", {"world": "absent"}]]))

    def test_a_notified_batch_reports_its_refusals(self):
        c = self.admin()
        c.notify("batch", calls=[["ping", {}], ["body.force", {"body": 9}]], seq=5)
        error = c.notice("error")
        self.assertEqual((error["code"], error["method"], error["seq"]), ("not_found", "body.force", 5))

    def test_no_tick_comes_between_the_calls(self):
        c = self.serve(crowd(50, tick_rate=1000)).connect()
        results = c.call("batch", calls=[["ping", {}]] * 30000)["results"]
        self.assertEqual(len({result["tick"] for _, result in results}), 1)

    def test_no_other_client_comes_between_the_calls(self):
        server = self.serve(SCENE)
        c, other = server.connect(), server.connect()
        c.send("batch", calls=[["body.set", {"body": 1, "friction": 1}], ["world.step", {"ticks": 5000}],
                               ["body.set", {"body": 1, "friction": 2}]])
        seen = set()
        eventually(lambda: seen.add(other.call("body.info", body=1)["friction"]) or 2 in seen)
        self.assertNotIn(1, seen)

    def test_a_world_can_be_destroyed_under_a_long_batch(self):
        server = self.serve(SCENE)
        c, other = server.connect(), server.connect()
        c.send("batch", calls=[["world.step", {"ticks": 10**12}], ["body.get", {}]])
        eventually(lambda: other.call("world.list")["worlds"][0]["tick"])
        other.call("world.destroy", name="main")
        self.assertEqual([error["code"] for error, _ in c.response()[3]["results"]], ["not_found"] * 2)


class Avatars(Case):
    WORLD = {"settings": {**STILL, "avatar": {"shape": sphere(0.5)}, "spawn_points": [[0, 0, 0]]}, "bodies": [GROUND]}

    def test_each_player_gets_one_at_a_free_spot(self):
        server = self.serve(self.WORLD)
        clients = [server.connect() for _ in range(40)]
        avatars = [c.call("world.join", name="main", avatar=True)["avatar"] for c in clients]
        c = clients[0]
        self.assertEqual(c.call("world.join", avatar=True)["avatar"], avatars[0])
        self.assertEqual(c.call("body.info", body=avatars[0])["owner"], c.call("hello")["player"])
        places = [c.state(avatar)["position"] for avatar in avatars]
        self.assertGreater(min(math.dist(a, b) for a, b in itertools.combinations(places, 2)), 1)
        self.assertTrue(all(0.5 <= y < 0.8 and math.hypot(x, z) < 7 for x, y, z in places), places)

    def test_it_goes_some_time_after_its_player(self):
        server = self.serve(self.WORLD, "--avatar-seconds", 0)
        c, player = server.connect(), server.connect()
        player.call("world.join", name="main", avatar=True)
        self.assertEqual(c.call("world.info")["bodies"], 2)
        player.close()
        eventually(lambda: c.call("world.info")["bodies"] == 1)

    def test_a_saved_copy_spawns_the_same_one(self):
        """The world stores its avatar's shape as a definition, in which rotations are normalised a second time."""
        parts = [{"shape": sphere(0.5), "position": [i, 0, 0], "rotation": [i, 0.3, -0.7, 1]} for i in range(20)]
        server = self.serve({"settings": {**STILL, "avatar": {"shape": {"type": "compound", "parts": parts}}}})
        c = server.connect()
        c.call("world.create", name="copy", state=c.call("world.save")["state"])
        for world in ("main", "copy"):
            c.call("world.join", name=world, avatar=True)
        self.assertEqual(c.hash(world="main"), c.hash(world="copy"))

    def test_a_world_may_have_none(self):
        self.assertIsNone(self.admin().call("world.join", name="main", avatar=True)["avatar"])


class Subscriptions(Case):
    def test_seq_waits_for_the_step_in_which_a_command_acts(self):
        c = self.admin(SPACE, BRICK)
        c.call("subscribe", rate=1000)
        c.notify("body.impulse", body=1, impulse=[12, 0, 0], seq=1)
        c.notify("body.impulse", body=1, impulse=[12, 0, 0], seq=2, at_tick=3)
        c.notify("body.impulse", body=1, impulse=[12, 0, 0], seq=3)
        for tick, seq, speed in ((1, 1, 2), (3, 3, 3)):
            c.step(tick - c.call("ping")["tick"])
            snapshot = c.snapshot(lambda s: s["tick"] == tick)
            self.assertEqual(snapshot["seq"], seq)
            self.near(snapshot["velocity"], [speed, 0, 0])

    def test_each_entry_has_its_own_keys_among_many_alike(self):
        bodies = [{"shape": f"s{i * 7 % 50}", "motion": ("dynamic", "static", "kinematic")[i % 3], "mask": 0,
                   **({"name": f"b{i}"} if i % 11 == 0 else {}), **({"data": i} if i % 13 == 0 else {})}
                  for i in range(600)]
        c = self.admin(SPACE, *bodies, shapes={f"s{i}": sphere(1) for i in range(50)})
        c.call("subscribe")
        self.assertEqual([{**entry, "mask": 0} for entry in c.snapshot()["enter"]],
                         [{**body, "id": i + 1} for i, body in enumerate(bodies)])

    def test_a_running_world_takes_up_notifications(self):
        c = self.admin({"gravity": [0, 0, 0]}, BRICK)
        c.call("subscribe", rate=60)
        for seq in range(1, 4):
            c.notify("body.impulse", body=1, impulse=[12, 0, 0], seq=seq)
            self.near(c.snapshot(lambda s: s["seq"] == seq)["velocity"], [seq, 0, 0])

    def test_joining_ends_the_subscription_and_numbers_go_on(self):
        c = self.serve(crowd(50)).connect()
        c.call("world.create", name="b", **SCENE)
        c.refused("bad_request", "subscribe", world="b")
        c.call("subscribe", rate=60)
        last = c.snapshot()["number"]
        c.call("world.join", name="b")
        last += len(c.notices)
        c.notices.clear()
        c.step()
        c.call("subscribe")
        snapshot = c.snapshot()
        self.assertEqual((snapshot["number"], snapshot["reset"], snapshot["ids"]), (last + 1, True, [1]))


if __name__ == "__main__":
    main()
