"""Holds a client library to docs/following.md, against mock nodes: following.py c|js|python|csharp [Class.test]"""
import concurrent.futures
import sys
import time
import types
import unittest

from drivers import Driver, command_for
from mock_cluster import Cluster
from harness import Case, eventually, main
from transports import certificate

LANGUAGE = sys.argv.pop(1)
ENGINE = {"body": "ship", "force": [0, 0, 9], "ticks": 0, "key": "engine"}
KICK = {"body": "ship", "impulse": [1, 0, 0]}
SUBSCRIPTION = {"rate": 5, "area": {"follow": 7, "radius": 30}, "precise": [7, 9]}


class Following(Case):
    def setUp(self):
        self.use(Cluster(self))

    def use(self, cluster):
        self.cluster = cluster
        self.a, self.b, self.c = cluster.nodes

    def start(self, address=None, **options):
        return Driver(self, LANGUAGE, address or self.a.address, **options)

    def connect(self, address=None, **options):
        client = self.start(address, **options)
        self.assertEqual(client.answer(), "ok")
        return client

    def arrive(self, client, node):
        """Waits for the client to mirror that node's snapshots."""
        eventually(lambda: client.view().first_body == node.number)

    def let_it_notice(self, has_dialled):
        """Waits until a command can no longer go to the node that has closed."""
        if LANGUAGE in ("js", "csharp"):  # which read in the background
            eventually(has_dialled)
        else:
            time.sleep(0.2)  # C looks for input before it sends only if its last poll is not recent

    def test_it_takes_any_node_and_shows_the_token_to_each(self):
        self.cluster.worlds["match"] = self.c
        for world, node in ("", self.a), ("match", self.c):
            self.connect(self.b.address, token="secret", world=world).call("body.impulse", **KICK)
            self.assertEqual(self.cluster.on(node), [("body.impulse", KICK)])
            self.assertEqual(set(node.hellos), {"secret"})

    def test_a_move_takes_the_subscription_and_the_held_inputs_to_the_new_avatar(self):
        client = self.connect()
        client.call("world.join", name="main", avatar=True)
        client.call("subscribe", **SUBSCRIPTION)
        lift = {"body": 3, "force": [0, 1, 0], "local_point": [1, 0, 0], "ticks": 0}
        client.send("body.force", **{**ENGINE, "force": [5, 5, 5]})
        client.call("body.force", **ENGINE, at_tick=5)
        client.send("body.force", **lift)
        client.send("character.move", body=7, velocity=[1, 0, 0], jump=4)
        controls = {"throttle": 0.5, "brake": 0.25, "steer": -1, "handbrake": True}
        client.send("vehicle.drive", body=7, throttle=1)
        client.send("vehicle.drive", body=7, **controls)
        client.send("joint.set", joint=2, motor={"speed": 3})
        # None of these is held.
        client.send("body.impulse", **KICK)
        client.send("body.force", body=3, force=[1, 0, 0], ticks=0, key="brake")
        client.send("body.force", body=3, key="brake")
        client.send("body.force", body=3, force=[1, 0, 0], ticks=30)
        client.send("body.force", body=3, force=[1, 0, 0], ticks=0, point=[4, 5, 6])
        client.send("body.force", **{**ENGINE, "body": "ghost"})
        self.assertEqual(client.ask("call", "body.force", **{**lift, "body": "ghost"}), "forbidden")

        self.cluster.avatar = 8
        self.cluster.move("main", self.b)
        self.arrive(client, self.b)
        client.call("ping")
        self.assertCountEqual(self.cluster.on(self.b), [
            ("body.force", ENGINE), ("body.force", lift), ("character.move", {"body": 8, "velocity": [1, 0, 0]}),
            ("vehicle.drive", {"body": 8, **controls}), ("joint.set", {"joint": 2, "motor": {"speed": 3}}),
            ("subscribe", {"rate": 5, "area": {"follow": 8, "radius": 30}, "precise": [8, 9]})])
        view = client.view()
        self.assertEqual((view.bodies, view.avatar, view.refusals), (1, 8, ["body.force:forbidden"]))
        if LANGUAGE != "python":  # which leaves `seq` to the program
            eventually(lambda: client.view().seq == 12)

    def test_an_input_ended_under_another_name_or_by_a_reset_or_a_join_stays_ended(self):
        self.cluster.worlds["match"] = self.a
        client = self.connect()
        client.call("body.force", **{**ENGINE, "key": "before the join"})
        client.call("world.join", name="match")
        client.call("subscribe")
        self.arrive(client, self.a)
        self.cluster.move("match", self.b)
        self.arrive(client, self.b)
        client.call("body.force", **{**ENGINE, "key": "before the reset"})
        with self.cluster.lock:
            self.b.send_snapshot(self.b.peers[-1], reset=True)
        client.call("ping")
        client.call("batch", calls=[["body.force", ENGINE], ["body.force", {"body": 1, "key": "engine"}]])
        self.cluster.move("match", self.c)
        self.arrive(client, self.c)
        client.call("ping")
        self.assertEqual([params["key"] for _, params in self.cluster.on(self.b) if "key" in params],
                         ["before the reset"])
        self.assertEqual([params for method, params in self.cluster.on(self.c) if method == "body.force"],
                         [ENGINE, {"body": 1, "key": "engine"}])

    def test_refused_commands_go_again_once_and_in_order(self):
        client = self.connect()
        with self.cluster.lock:
            self.cluster.worlds["main"] = self.b
            for body in range(6):
                client.ask("start" if body % 2 else "send", "body.impulse", body=body)
            client.send("body.force", body=9, force=[1, 0, 0])  # for one tick, and so stale
        client.call("body.impulse", body=6)
        self.assertEqual(self.cluster.applied, [(2, "main", "body.impulse", {"body": body}) for body in range(7)])
        self.assertEqual(client.view().refusals, [])

    def test_a_client_that_was_not_polling_loses_no_call(self):
        client = self.connect()
        client.ask("sleep")
        self.cluster.move("main", self.b, closes=True)
        eventually(lambda: not self.a.peers)
        self.let_it_notice(lambda: self.b.hellos)
        client.call("body.impulse", **KICK)
        self.assertEqual(self.cluster.on(self.b), [("body.impulse", KICK)])

    def test_an_unanswered_request_is_never_sent_again_and_a_dead_node_is_waited_out(self):
        client = self.connect()
        client.call("subscribe")
        client.send("body.force", **ENGINE)
        self.cluster.fatal_method = "body.impulse"
        self.assertEqual(client.ask("call", "body.impulse", **KICK), "connection")
        client.tell("call", "body.remove", bodies=[1])
        eventually(lambda: self.b.hellos and self.c.hellos)  # each has sent it to the dead one
        self.cluster.worlds["main"] = None
        eventually(lambda: self.cluster.unavailable_count)
        self.cluster.worlds["main"] = self.c
        self.assertEqual(client.answer(), "ok")
        self.assertCountEqual([method for method, _ in self.cluster.on(self.c)],
                              ["body.force", "subscribe", "body.remove"])
        self.arrive(client, self.c)

    def test_a_frozen_node_is_passed_over(self):
        client = self.connect()
        client.call("subscribe")
        self.b.is_frozen = True
        self.cluster.move("main", self.b)
        self.cluster.worlds["main"] = self.c
        self.arrive(client, self.c)

    def test_an_unavailable_command_is_tried_again_with_pauses(self):
        client = self.connect()
        self.cluster.unavailable_method = "body.impulse"
        start = time.monotonic()
        client.tell("call", "body.impulse", **KICK)
        eventually(lambda: self.cluster.unavailable_count >= 5)
        self.assertGreater(time.monotonic() - start, 0.025 * (1 + 2 + 4 + 8) / 2)
        self.cluster.unavailable_method = None
        self.assertEqual(client.answer(), "ok")
        self.assertEqual(self.cluster.on(self.a), [("body.impulse", KICK)])

    def test_commands_behind_a_join_act_on_the_new_world_and_a_refused_join_changes_nothing(self):
        self.cluster.worlds.update(match=self.b, closed=self.c)
        client = self.connect()
        with self.cluster.lock:
            client.ask("start", "world.join", name="match")
            client.send("body.impulse", **KICK)
        client.call("subscribe")
        self.assertEqual(client.ask("call", "world.join", name="closed", avatar=True), "forbidden")
        client.call("body.impulse", **KICK)
        methods = "body.impulse", "subscribe", "subscribe", "body.impulse"
        self.assertEqual([each[:3] for each in self.cluster.applied], [(2, "match", method) for method in methods])

    def test_an_admin_reaches_other_worlds_without_leaving_its_own(self):
        self.cluster.role = "admin"
        self.cluster.worlds["match"] = self.b
        client = self.connect()
        client.call("subscribe")
        client.send("body.force", **ENGINE, world="match")
        client.call("batch", calls=[["body.impulse", {**KICK, "world": "match"}]], world="match")
        self.cluster.move("match", self.c)
        client.call("body.impulse", **KICK, world="match")
        self.assertEqual(client.ask("call", "body.impulse", world="nowhere"), "not_found")
        self.assertEqual([(each.node, each.method) for each in self.cluster.applied],
                         [(1, "subscribe"), (2, "body.force"), (2, "batch"), (3, "body.force"), (3, "body.impulse")])

    def test_a_client_whose_world_is_gone_does_not_act_on_the_default_one(self):
        self.cluster.worlds["match"] = self.b
        client = self.connect(world="match")
        client.ask("sleep")
        del self.cluster.worlds["match"]
        self.a.hellos.clear()
        self.b.kill()
        self.let_it_notice(lambda: self.a.hellos or self.c.hellos)
        self.assertEqual(client.ask("call", "body.impulse", **KICK), "not_found")
        client.call("world.join", name="main")
        self.assertEqual(self.cluster.applied, [])

    def test_a_renewed_token_is_the_one_that_the_next_node_sees(self):
        client = self.connect(token="first")
        client.call("hello", protocol=1, token="second")
        self.cluster.move("main", self.b)
        client.call("body.impulse", **KICK)
        self.assertEqual(self.b.hellos, ["second"])

    def test_a_guest_leaves_a_node_that_has_suspended_its_world_and_shows_its_ticket(self):
        client = self.connect()
        client.call("subscribe")
        with self.cluster.lock:
            self.cluster.worlds["main"] = self.b
            self.c.kill()
            self.a.peers[0].send(2, "suspended", [{"world": "main"}])
        self.arrive(client, self.b)
        self.assertEqual(self.b.hellos, ["from 1"])

    def test_it_follows_a_node_that_lists_no_others(self):
        self.cluster.lists_nodes = False
        client = self.connect(self.b.address)
        client.call("subscribe")
        self.cluster.move("main", self.c)
        self.arrive(client, self.c)

    def test_redirects_are_bounded(self):
        self.a.believes["main"] = self.b
        self.assertIn("10 redirects in a row", self.start().answer())
        self.assertEqual(len(self.a.hellos + self.b.hellos), 11)

    def test_a_token_goes_from_tls_only_to_verified_tls(self):
        self.use(Cluster(self, (certificate(), certificate(), None)))
        options = {"address": "tls://" + self.a.address, "token": "secret", "certificate": certificate()[0]}
        client = self.connect(**options)
        client.call("subscribe")
        self.cluster.move("main", self.b)
        self.arrive(client, self.b)

        # Told to drop TLS, it refuses; and sent to a plain node, it only ever offers a handshake.
        self.cluster.worlds["match"] = types.SimpleNamespace(address="tcp://" + self.c.address)
        self.assertEqual(client.ask("call", "world.join", name="match"), "moved")
        client.call("body.impulse", **KICK)
        self.c.first_bytes.clear()
        self.cluster.move("main", self.c)
        eventually(lambda: self.c.first_bytes)
        self.assertNotIn(b"secret", b"".join(self.c.first_bytes))

        self.use(Cluster(self, (certificate(), certificate("stranger"), None)))
        self.cluster.worlds["main"] = self.b
        self.assertRegex(self.start(**{**options, "address": "tls://" + self.a.address}).answer(), "(?i)cert|authent")
        self.assertEqual(self.b.hellos, [])


class ConcurrentSuite(unittest.TestSuite):
    """The tests mostly wait, for pauses and timeouts."""

    def run(self, result, debug=False):
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda test: test(result), self))


def load_tests(_loader, suites, _pattern):
    command_for(LANGUAGE)
    certificate()
    return ConcurrentSuite(test for suite in suites for test in suite)


if __name__ == "__main__":
    main()
