"""What a backend runs a game's rules with: messages, match state and missed events."""
import random

from harness import BRICK, SPACE, Case, box, main, sphere

GATE = {"shape": box(1, 4, 4), "motion": "static", "sensor": True, "position": [2, 0, 0]}
BALL = {"shape": sphere(0.25), "velocity": [6, 0, 0]}  # in the gate from tick 13 to tick 28
PITCH = {"settings": SPACE, "bodies": [GATE, BALL]}


def events_until(client, is_last):
    events = []
    while not (events and is_last(events[-1])):
        events += client.snapshot().get("events", [])
    return events


def messages_until(client, last):
    events = events_until(client, lambda event: event.get("data") == last)
    return [event["data"] for event in events if event["type"] == "message"]


class Rules(Case):
    def start(self, scene=PITCH, *flags):
        self.server = self.serve_with_tokens(scene, *flags)
        return self.server.connect(role="admin", sub="backend")

    def player(self, name, **subscription):
        client = self.server.connect(role="player", sub=name)
        client.call("subscribe", **subscription)
        return client


class Messages(Rules):
    def test_each_goes_only_to_those_it_is_for(self):
        backend = self.start()
        ann, ann_again, bob = self.player("ann"), self.player("ann", bodies=False), self.player("bob", format="packed")
        spectator, operator = self.server.connect(role="spectator"), self.server.connect(role="admin")
        for client in backend, spectator, operator:
            client.call("subscribe")

        self.assertEqual(ann.call("message.send", data={"fire": b"\0"}), {"recipients": 2})
        self.assertEqual(events_until(backend, bool), [{"type": "message", "tick": 1, "player": "ann",
                                                        "data": {"fire": b"\0"}}])
        for to, recipients in ("ann", 2), ("nobody", 0), (None, 5):
            self.assertEqual(backend.call("message.send", to=to, data=to or "all"), {"recipients": recipients})
        for client, heard in (ann, ["ann"]), (ann_again, ["ann"]), (bob, []), (operator, [{"fire": b"\0"}]):
            self.assertEqual(messages_until(client, "all"), [*heard, "all"])
        self.assertEqual(events_until(spectator, bool), [{"type": "message", "tick": 1, "player": "backend",
                                                          "role": "admin", "data": "all"}])
        bob.call("message.send", data=False)
        self.assertEqual(messages_until(backend, False), [False])  # and not its own

    def test_refusals(self):
        backend, ann = self.start(), self.player("ann")
        self.assertIn("to:", ann.refused("forbidden", "message.send", to="bob", data=1))
        self.server.connect(role="spectator").refused("forbidden", "message.send", data=1)
        self.assertIn("data", ann.refused("bad_request", "message.send"))
        self.assertIn("data", ann.refused("bad_request", "message.send", data=float("nan")))
        for client, most in (ann, 1024), (backend, 65536):
            client.call("message.send", data="x" * (most - 3))
            self.assertIn(f"got {most + 1} bytes", client.refused("limit", "message.send", data="x" * (most - 2)))
        self.server.connect(role="admin", world="other").refused("forbidden", "message.send", world="main", data=1)

    def test_a_players_connections_share_one_rate(self):
        self.start()
        calls = [["message.send", {"data": 1}]] * 50
        clients = [self.server.connect(role="player", sub="ann") for _ in range(4)]
        start = clients[0].call("ping")["time"]
        errors = [error for client in clients for error, _ in client.call("batch", calls=calls)["results"]]
        self.assertLessEqual(errors.count(None), 60 + 60 * (clients[0].call("ping")["time"] - start))
        self.assertEqual(errors[:60], [None] * 60)
        self.assertLessEqual({error["code"] for error in errors if error}, {"limit"})

    def test_one_outlives_a_reset_and_a_change_of_subscription_and_changes_no_hash(self):
        backend = self.start()
        ann = self.player("ann", window=1)
        ann.snapshot()
        before = backend.hash()
        backend.call("message.send", data="game over")
        self.assertEqual(backend.hash(), before)
        backend.call("world.reset", **PITCH)
        ann.call("subscribe", rate=60)
        self.assertEqual(messages_until(ann, "game over"), ["game over"])


class MatchState(Rules):
    def test_snapshots_carry_it_first_and_when_it_changes(self):
        backend = self.start({**PITCH, "settings": {**SPACE, "data": {"score": [0, 0]}}})
        area = {"center": [0, 0, 0], "radius": 9}
        players = [self.player("ann", **how) for how in ({}, {"bodies": False}, {"format": "packed", "area": area})]

        def carried(tick):
            """What each player's snapshots have had as `data`, up to that tick."""
            every = []
            for player in players:
                snapshots = [player.snapshot()]
                while snapshots[-1]["tick"] < tick:
                    snapshots.append(player.snapshot())
                every.append([snapshot["data"] for snapshot in snapshots if "data" in snapshot])
            self.assertEqual(every, [every[0]] * len(players))
            return every[0]

        self.assertEqual(carried(0), [{"score": [0, 0]}])
        for tick, (change, expected) in enumerate([({"data": {"score": [1, 0]}}, [{"score": [1, 0]}]),
                                                   ({"data": {"score": [1, 0]}}, []), ({"sleep": False}, []),
                                                   ({"clear": ["data"]}, [None]), ({"data": 0}, [0])], 1):
            backend.call("world.set", **change)
            backend.step()
            self.assertEqual(carried(tick), expected)

    def test_it_holds_64_kib_of_any_form(self):
        backend = self.start()
        for data in [7] * 65533, {f"{number:04x}": 1 for number in range(10000)}:
            backend.call("world.set", data=data)
            self.assertEqual(backend.call("world.info")["settings"]["data"], data)
        before = backend.hash()
        self.assertIn("data: got 65537 bytes", backend.refused("limit", "world.set", data=[7] * 65534, sleep=False))
        backend.socket.sendall(backend.request("world.set", data={"a": 1, "b": 2, "c": 3}).replace(b"\xa1c", b"\xa1a"))
        self.assertIn("repeated", backend.response()[2]["message"])
        self.player("ann").refused("forbidden", "world.set", data=1)
        self.assertEqual(backend.hash(), before)

    def test_it_is_hashed_saved_and_journalled(self):
        data = self.scratch()
        backend = self.start(PITCH, "--data", data)
        without = backend.hash()
        backend.call("world.set", data={"round": 2})
        hashed = backend.hash()
        self.assertNotEqual(hashed, without)
        backend.call("world.create", name="copy", state=backend.call("world.save")["state"])
        backend.call("world.create", name="twin", **{"from": "main"})
        self.server.kill()

        backend = self.start(PITCH, "--data", data)
        for world in "main", "copy", "twin":
            self.assertEqual(backend.call("world.info", world=world)["settings"]["data"], {"round": 2})
            self.assertEqual(backend.hash(world=world), hashed)
        backend.call("world.set", clear=["data"])
        self.assertEqual(backend.hash(), without)

    def test_a_snapshot_may_have_every_key_at_once(self):
        rocks = {**BRICK, "motion": "static", "position": [0, 50, 0], "repeat": {"count": [9, 1, 1], "step": [4, 0, 0]}}
        backend = self.start({"settings": SPACE, "bodies": [GATE, {**BALL, "owner": "ann"}, rocks]})
        ann = self.player("ann", format="packed", area={"center": [0, 0, 0], "radius": 99}, window=1)
        ann.snapshot()
        backend.call("batch", calls=[["body.remove", {"bodies": [3]}], ["world.set", {"data": 1}],
                                     ["body.set", {"body": 4, "position": [999, 0, 0]}],
                                     ["body.set", {"body": 5, "position": [0, 60, 0]}],
                                     ["body.create", {"bodies": [{**BRICK, "position": [0, 20, 0]}]}],
                                     ["world.step", {"ticks": 20}]])
        ann.call("ack", number=1)
        snapshot = ann.snapshot()
        self.assertLessEqual({"enter", "leave", "removed", "teleported", "packed", "data", "events"}, {*snapshot})
        self.assertGreaterEqual(len(snapshot), 15)


class MissedEvents(Rules):
    def test_a_restarted_backend_gets_what_it_missed_and_the_ends_of_what_it_saw_begin(self):
        backend = self.start()
        backend.call("subscribe", bodies=False)
        backend.step(20)
        self.assertEqual([event["type"] for event in events_until(backend, bool)], ["sensor_enter"])
        backend.call("unsubscribe")

        self.player("ann").call("message.send", data="early")
        backend.step(2)
        backend.call("subscribe", bodies=False, events_since=20)
        first = backend.snapshot(lambda snapshot: snapshot.get("reset"))
        self.assertEqual(first.keys(), {"number", "tick", "seq", "reset", "events"})
        self.assertEqual([(e["type"], e["tick"]) for e in first["events"]], [("client_join", 21), ("message", 21)])
        backend.step(20)
        self.assertEqual([event["type"] for event in events_until(backend, bool)], ["sensor_exit"])

        backend.call("subscribe", events_since=0)
        first = backend.snapshot(lambda snapshot: snapshot.get("reset"))
        self.assertEqual([event["type"] for event in first["events"]],
                         ["client_join", "sensor_enter", "client_join", "message", "sensor_exit"])
        self.assertEqual(len(first["enter"]), 2)

    def test_refusals_leave_the_subscription_as_it_was(self):
        backend = self.start()
        backend.step(700)
        backend.call("subscribe", bodies=False, events_since=28)
        self.assertIn("events_since", backend.refused("limit", "subscribe", events_since=27))
        self.assertIn("events_since", backend.refused("bad_request", "subscribe", events_since=9999))
        backend.refused("bad_request", "subscribe", events_since=700, area={"center": [0, 0, 0], "radius": 1})
        ann = self.player("ann")
        ann.refused("forbidden", "subscribe", events_since=700)
        ann.call("message.send", data="still there")
        self.assertEqual(messages_until(backend, "still there"), ["still there"])

        backend.call("world.create", name="copy", state=backend.call("world.save")["state"])
        backend.call("world.join", name="copy")
        backend.refused("limit", "subscribe", events_since=699)

    def test_events_alone_show_a_player_no_more_than_it_may_see(self):
        far = [{**GATE, "position": [2, 0, 50]}, {**BALL, "position": [0, 0, 50]}]
        bodies = [GATE, {**BALL, "owner": "ann"}, *far]
        backend = self.start({"settings": {**SPACE, "view_radius": 10}, "bodies": bodies})
        ann = self.player("ann", bodies=False)
        ann.snapshot()
        backend.step(40)
        backend.call("message.send", data="end")
        self.assertEqual([(event["type"], event.get("a")) for event in events_until(ann, lambda e: "data" in e)],
                         [("sensor_enter", 1), ("sensor_exit", 1), ("message", None)])


class RandomCommands(Rules):
    """The methods that the host carries out, which random_commands_test.c can't reach, against a model."""

    def test_every_client_gets_its_messages_once_in_order_and_ends_with_the_match_state(self):
        choose = random.Random(16)
        backend = self.start()
        operator = self.server.connect(role="admin", sub="operator")
        clients = {"backend": backend, **{name: self.server.connect(role="player", sub=name) for name in "abcdef"}}
        forms = [{}, {"bodies": False}, {"format": "packed", "rate": 1}, {"area": {"center": [0, 0, 0], "radius": 3}}]
        for client in clients.values():
            client.call("subscribe")
        due, state = {name: [] for name in clients}, None

        for number in range(400):
            name = choose.choice("abcdef")
            match choose.randrange(8):
                case 0 | 1:
                    clients[name].call("message.send", data=number)
                    due["backend"].append(number)
                case 2 | 3:
                    to = choose.choice([name, None])
                    operator.call("message.send", to=to, data=number)
                    for recipient in [to] if to else clients:
                        due[recipient].append(number)
                case 4:
                    state = choose.choice([None, {"round": number}])
                    operator.call("world.set", **{"data": state} if state else {"clear": ["data"]})
                case 5:
                    choose.choice([*clients.values()]).call("subscribe", **choose.choice(forms))
                case 6:
                    operator.step(choose.randrange(15))
                case _ if number % 4 == 0:
                    operator.call("world.reset", **PITCH)
                    state = None

        operator.call("message.send", data="end")
        for name, client in clients.items():
            heard, known = [], None
            while heard[-1:] != ["end"]:
                snapshot = client.snapshot()
                known = snapshot.get("data", None if snapshot.get("reset") else known)
                heard += [event["data"] for event in snapshot.get("events", []) if event["type"] == "message"]
            self.assertEqual((heard, known), ([*due[name], "end"], state))


if __name__ == "__main__":
    main()
