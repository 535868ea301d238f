"""A cluster in which nothing fails: placement, redirection, moves, draining, history and options."""
import concurrent.futures
import pathlib
import signal
import struct
import subprocess
import sys

from harness import (BIN, GROUND, PATIENCE, SECRET, SPACE, STILL, box, crowd, eventually, main, sphere, token,
                     tumble)
from nodes import ClusterCase

BALL = {"shape": sphere(0.5)}
HEAP = [GROUND, {"shape": box(1, 1, 1), "position": [0, 1, 0], "repeat": {"count": [2, 4, 2], "step": [0.7, 1.2, 1.1]}}]


def error_of(client, method, **params):
    client.send(method, **params)
    return client.response()[2]


class Directory(ClusterCase):
    def test_any_node_answers_for_all_worlds(self):
        cluster = self.cluster(3, scene={"settings": STILL})  # a slow tick would count as load, and sway placement
        first, second, third = cluster.nodes
        names = ["main", "a'; DROP TABLE tumble_worlds; --", "{\"é\\,\n}", *map(str, range(6))]
        for index, name in enumerate(names[1:]):
            cluster.nodes[index % 3].call("world.create", name=name, settings=SPACE, bodies=[BALL] * (index + 1))
        places = cluster.places()
        self.assertEqual(list(places), names)
        self.assertEqual([(world["name"], world["bodies"]) for world in third.call("world.list")["worlds"]],
                         list(zip(names, range(9))))
        self.assertEqual(second.call("node.list")["nodes"][0]["draining"], False)
        self.assertEqual({node["address"]: node["worlds"] for node in second.call("node.list")["nodes"]},
                         {node.address: 3 for node in cluster.nodes})
        self.assertEqual({node["address"] for node in third.call("hello")["nodes"]}, set(places.values()))

        elsewhere = next(name for name in names if places[name] == third.address)
        where = {"world": elsewhere, "address": third.address, "http": f"http://127.0.0.1:{third.http_port}"}
        c = second.connect()
        for method, params in {"world.join": {"name": elsewhere}, "ping": {"world": elsewhere},
                               "batch": {"calls": [["world.info", {"world": elsewhere}]]}}.items():
            self.assertLessEqual({"code": "moved", **where}.items(), error_of(c, method, **params).items())
        c.notify("body.create", world=elsewhere, bodies=[BALL], seq=7)
        self.assertLessEqual({"code": "moved", "seq": 7, **where}.items(), c.notice("error").items())
        self.assertEqual(error_of(c, "world.info")["address"], first.address)
        self.assertEqual(len(first.call("batch", calls=[["ping"], ["world.list"]])["results"][1][1]["worlds"]), 9)

        c.refused("exists", "world.create", name=elsewhere)
        c.refused("not_found", "world.join", name="none")
        c.refused("not_found", "batch", calls=[["world.info", {"world": "none"}]])
        c.refused("bad_request", "world.join", name="a\0b")
        c.refused("not_found", "world.destroy", name="none")
        c.refused("not_found", "world.move", name="none", node=first.address)
        c.refused("not_found", "world.move", name="main", node="nowhere:1")
        c.refused("not_found", "node.drain", node="nowhere:1")

        inside = cluster.reach(elsewhere)
        c.call("world.destroy", name=elsewhere)
        inside.refused("not_found", "world.info")
        self.assertEqual(inside.notice("left"), {"world": elsewhere})
        c.call("world.create", name=elsewhere)
        self.assertEqual(cluster.reach(elsewhere).call("world.info")["bodies"], 0)
        eventually(lambda: cluster.sql("SELECT count(DISTINCT world) FROM tumble_checkpoints") == "9")

    def test_nodes_that_start_together_make_one_schema_and_one_main(self):
        cluster = self.cluster()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(lambda _: cluster.start(scene={"bodies": [BALL]}), range(3)))
            self.assertEqual([world["bodies"] for world in cluster.nodes[0].call("world.list")["worlds"]], [1])
            errors = list(pool.map(lambda node: error_of(node.connect(), "world.create", name="one"),
                                   cluster.nodes * 2))
        self.assertEqual(sorted(error["code"] if error else "made" for error in errors), ["exists"] * 5 + ["made"])
        self.assertEqual(len({node.call("hello")["player"] for node in cluster.nodes}), 3)

        cluster.sql("UPDATE tumble_schema SET version = 9, oldest_reader = 9")
        done = tumble("serve", "--cluster", cluster.url, "--guest", "admin", "--listen", "127.0.0.1:0", "--http", "off")
        self.assertEqual((done.returncode, "schema has version 9" in done.stderr), (1, True))

    def test_a_world_goes_only_where_it_fits(self):
        cluster = self.cluster(1, "--max-worlds", 2)
        small = cluster.start("--max-worlds", 1, "--max-bodies", 1)
        cluster.nodes[0].call("world.create", name="pair", bodies=[BALL, BALL])
        self.assertEqual(set(cluster.places().values()), {cluster.nodes[0].address})

        c = cluster.nodes[0].connect()
        self.assertIn("bodies", c.refused("limit", "world.create", name="another", bodies=[BALL, BALL]))
        self.assertIn("bodies", c.refused("limit", "world.move", name="pair", node=small.address))
        self.assertEqual(cluster.reach("pair").call("world.info")["bodies"], 2)
        c.call("world.create", name="another")
        self.assertIn("--max-worlds", c.refused("limit", "world.create", name="one too many"))
        self.assertEqual(list(cluster.places()), ["main", "pair", "another"])

    def test_tokens_and_pages_hold_across_nodes(self):
        secret = self.scratch() / "secret"
        secret.write_text(SECRET, encoding="utf-8")
        cluster = self.cluster(1, "--secret-file", secret)
        first = cluster.nodes[0]
        self.assertEqual(first.get("/readyz", Host="b.test")[0], 403)
        cluster.start("--advertise", "a.test:7", "--advertise-http", "https://b.test/")
        eventually(lambda: first.get("/readyz", Host="b.test")[0] == 200)
        self.assertEqual([first.get("/healthz", Host=host)[0] for host in ("a.test", "c.test")], [200, 403])
        self.assertEqual([first.get("/ws", Origin=origin)[0] for origin in ("https://b.test", "http://b.test")],
                         [426, 403])

        first.call("world.create", name="far")
        c = first.connect(role="admin", sub="a", world="far")
        self.assertEqual([(world["name"], world["node"]) for world in c.call("world.list")["worlds"]],
                         [("far", "a.test:7")])
        self.assertEqual(error_of(c, "subscribe")["http"], "https://b.test")
        c.refused("forbidden", "node.list")
        c.refused("forbidden", "node.drain", node=first.address)
        c.refused("forbidden", "world.move", name="main", node="a.test:7")
        c.refused("forbidden", "world.destroy", name="main")
        first.connect(role="player", sub="p").refused("forbidden", "world.move", name="main", node="a.test:7")

        c.call("world.move", name="far", node=first.address)
        c.call("subscribe")  # its token's world has come to it
        self.assertEqual(first.call("world.list")["worlds"][1]["clients"], 1)


class Moves(ClusterCase):
    def test_a_moved_world_goes_on_as_one_that_stayed(self):
        secret = self.scratch() / "secret"
        secret.write_text(SECRET, encoding="utf-8")
        scene = {"settings": {**STILL, "avatar": {**BALL, "position": [5, 1, 0]}}, "bodies": HEAP}
        cluster = self.cluster(2, "--secret-file", secret, "--avatar-seconds", 600)
        first, second = cluster.nodes
        alone = self.serve(scene, "--secret-file", secret, "--avatar-seconds", 600)
        admin, reference = cluster.put("match", first, **scene), alone.connect()
        player, twin = first.connect(role="player", sub="ann", world="match"), alone.connect(role="player", sub="ann")
        for one in player, twin:
            avatar = one.call("world.join", avatar=True)["avatar"]
        for one in admin, reference:
            one.step(30)

        admin.call("world.move", name="match", node=second.address)
        self.assertEqual(player.notice("moved"), {"world": "match", "address": second.address,
                                                  "http": f"http://127.0.0.1:{second.http_port}"})
        self.assertIsNone(player.read())
        player = second.connect()
        player.call("hello", token=token(role="player", sub="ann", world="match"))
        self.assertEqual(player.call("world.join", avatar=True)["avatar"], avatar)
        admin = cluster.reach("match")
        for one in admin, reference:
            one.step(30)
        self.assertEqual(admin.hash(), reference.hash())
        self.assertEqual(cluster.replay("match")["hash"], reference.hash())
        eventually(lambda: second.metric('cluster_moves_total{direction="in"}') >= 1)

    def test_a_guest_keeps_its_avatar_by_its_ticket(self):
        cluster = self.cluster(2, "--avatar-seconds", 600)
        first, second = cluster.nodes
        guest = cluster.put("match", first, settings={**SPACE, "avatar": BALL})
        welcome, avatar = guest.call("hello"), guest.call("world.join", avatar=True)["avatar"]
        guest.call("world.move", name="match", node=second.address)

        ticket = welcome["ticket"]
        for shown in ticket, "", ticket[:-1], "x" + ticket[1:], ticket + "0" * 200:
            c = second.connect()
            self.assertEqual(c.call("hello", ticket=shown)["player"] == welcome["player"], shown == ticket)
            self.assertEqual(c.call("world.join", name="match", avatar=True)["avatar"] == avatar, shown == ticket)
        self.assertNotEqual(self.cluster(1).nodes[0].call("hello", ticket=ticket)["ticket"], ticket)

    def test_each_command_that_meets_a_move_is_applied_once_or_sent_on(self):
        cluster = self.cluster(2)
        first, second = cluster.nodes
        c = cluster.put("match", first, settings={"gravity": [0, 0, 0]}, bodies=[BALL])
        c.call("body.force", body=1, force=[1, 0, 0], key="held", ticks=0)
        mover = second.connect()
        mover.send("world.move", name="match", node=second.address)
        made = 1
        while not (error := error_of(c, "body.create", bodies=[{**BALL, "position": [0, 3 * made, 0]}])):
            made += 1
        self.assertIn(error["code"], ("moved", "unavailable"))
        self.assertIsNone(mover.response()[2])

        c = cluster.reach("match")
        self.assertEqual(c.call("world.info")["bodies"], made)
        speed, tick = c.state(1)["velocity"], c.call("ping")["tick"]
        eventually(lambda: c.call("ping")["tick"] > tick + 1)
        self.assertEqual(c.state(1)["velocity"], speed)  # the held force has ended

    def test_a_move_cuts_a_long_step_short(self):
        cluster = self.cluster(2)
        c = cluster.put("match", cluster.nodes[0], settings=SPACE)
        c.send("world.step", ticks=1 << 50)
        eventually(lambda: cluster.nodes[0].call("ping", world="match")["tick"])
        cluster.nodes[1].call("world.move", name="match", node=cluster.nodes[1].address)
        error = c.response()[2]
        self.assertEqual(error["code"], "limit")
        self.assertIn(f"stopped at tick {cluster.reach('match').call('ping')['tick']},", error["message"])

    def test_draining_and_stopping_node_by_node_keeps_every_world(self):
        cluster = self.cluster(2)
        first, second = cluster.nodes
        hashes = {}
        for index in range(12):
            first.call("world.create", name=(name := f"w{index}"), settings=STILL, bodies=HEAP)
            (c := cluster.reach(name)).step(index)
            hashes[name] = c.hash()
            c.close()

        self.assertEqual(second.call("node.drain", node=first.address), {"worlds": 0})
        first.call("world.create", name="new")
        self.assertEqual(set(cluster.places().values()), {second.address})
        self.assertEqual((first.get("/readyz")[0], first.get("/healthz")[0], second.get("/readyz")[0]), (503, 200, 200))
        self.assertIn("draining", first.connect().refused("bad_request", "world.move", name="new", node=first.address))
        self.assertEqual(first.call("node.drain", node=second.address), {"worlds": 14})  # they have nowhere to go
        first.connect().refused("unavailable", "world.create", name="homeless")
        eventually(lambda: second.get("/readyz")[0] == 503)
        first.call("node.drain", node=second.address, undo=True)
        eventually(lambda: second.get("/readyz")[0] == 200)  # or it might still send worlds to the first
        first.call("node.drain", node=first.address, undo=True)

        for node, last_word in (second, "moved"), (first, "closing"):
            c = cluster.reach("w3")
            node.process.terminate()
            self.assertEqual(c.notice(last_word).get("address", first.address), first.address)
            c.close()
            self.assertEqual(node.process.wait(PATIENCE), 0)
            cluster.nodes.remove(node)
        self.assertEqual(cluster.sql("SELECT count(*) FROM tumble_nodes"), "0")

        node = cluster.start()
        self.assertEqual({name: cluster.reach(name).hash() for name in hashes}, hashes)
        for name in "main", "new":
            cluster.reach(name)
        self.assertEqual(node.log().count(" and 0 commands"), 14)
        self.assertEqual(node.metric("cluster_failovers_total"), 0)

    def test_no_node_takes_a_world_in_a_newer_format(self):
        cluster = self.cluster(2)
        first, second = cluster.nodes
        state = cluster.put("future", second, settings=STILL).call("world.save")["state"]
        saved_format = struct.unpack_from("<I", state, 8)[0]
        self.assertGreaterEqual(int(cluster.sql("SELECT min(format) FROM tumble_worlds")), saved_format)

        cluster.sql("UPDATE tumble_worlds SET format = format + 1 WHERE name = 'future'")
        c = first.connect()
        self.assertIn("newer format", c.refused("bad_request", "world.move", name="future", node=first.address))
        second.process.terminate()
        self.assertEqual(second.process.wait(PATIENCE), 0)
        eventually(lambda: first.metric("unloaded_worlds") == 1)
        c.refused("unavailable", "world.join", name="future")
        self.assertEqual(cluster.places(), {"main": first.address, "future": None})


class History(ClusterCase):
    def test_old_history_is_pruned_and_the_rest_replays(self):
        cluster = self.cluster(1, "--journal-kib", 1)
        c = cluster.put("match", cluster.nodes[0], settings=SPACE, bodies=[BALL])
        of_match = "world = (SELECT id FROM tumble_worlds WHERE name = 'match')"
        while int(cluster.sql(f"SELECT max(number) FROM tumble_checkpoints WHERE {of_match}")) < 40:
            for index in range(50):
                c.call("batch", calls=[["body.set", {"body": 1, "data": str(index) * 400}], ["world.step"]])
        eventually(lambda: cluster.sql(f"SELECT count(*) FROM tumble_checkpoints WHERE {of_match}") == "33")
        # In one statement, since a checkpoint that is still being written prunes again when it is done.
        gap = cluster.sql(f"SELECT (SELECT min(sequence) FROM tumble_batches WHERE {of_match}) - "
                          f"(SELECT min(sequence) FROM tumble_checkpoints WHERE {of_match})")
        self.assertEqual(gap, "1")
        expected = c.hash()
        replayed = cluster.replay("match")
        self.assertEqual((replayed["hash"], replayed["first_tick"] > 0), (expected, True))

        done = tumble("replay", "--cluster", cluster.url, "--world", "none")
        self.assertEqual((done.returncode, '"main", "match"' in done.stderr), (2, True))
        self.assertIn("holds no cluster", tumble("replay", self.database.url()).stderr)

        frugal = cluster.start("--history-mib", 0)
        frugal.call("world.move", name="match", node=frugal.address)
        eventually(lambda: cluster.sql(f"SELECT count(*) FROM tumble_checkpoints WHERE {of_match}") == "1")
        self.assertEqual(cluster.sql(f"SELECT count(*) FROM tumble_batches WHERE {of_match}"), "0")
        self.assertEqual(cluster.reach("match").hash(), expected)

    def test_a_state_of_several_parts_is_stored_whole(self):
        cluster = self.cluster(1)
        scene = crowd(9000, paused=True)
        scene["bodies"][0]["data"] = "x" * 1000
        cluster.nodes[0].call("world.create", name="large", **scene)
        self.assertEqual(cluster.sql("SELECT max(part) FROM tumble_checkpoints"), "1")
        self.assertEqual(cluster.reach("large").hash(), self.serve(scene).connect().hash())


class Options(ClusterCase):
    def test_mistakes_are_named_and_passwords_are_not(self):
        url, password = self.database.url(), "hunter2"
        for flags, status, words in [
            (["--cluster", url, "--data", self.scratch()], 2, "not both"),
            (["--cluster", ""], 2, "connection string"),
            (["--advertise", "a.test:1"], 2, "--cluster"),
            (["--cluster", url, "--advertise", "a.test"], 2, "HOST:PORT"),
            (["--cluster", url, "--advertise", "0.0.0.0:7"], 2, "HOST:PORT"),
            (["--cluster", url, "--advertise-http", "a.test"], 2, "a URL"),
            (["--cluster", url, "--listen", ":0"], 2, "--advertise HOST:PORT"),
            (["--cluster", url, "--http", "[::]:0"], 2, "--advertise-http URL"),
            (["--cluster", url.replace(self.database.password, password)], 1, "authentication failed"),
            (["--cluster", url.replace(self.database.password, "a@" + password)], 2, "percent-encoded"),
            (["--cluster", url.replace(self.database.password, "1/" + password)], 2, "percent-encoded"),
            (["--cluster", url.replace(self.database.password, "%" + password)], 2, "percent-encoded"),
            (["--cluster", f"host=127.0.0.1 password=a {password}"], 2, "connection string"),
            (["--cluster", "host=127.0.0.1", f"password={password}"], 2, "in quotes"),
            (["--cluster", "host=127.0.0.1", "user=a", f"password={password}"], 2, "no use for"),
            ([f"--clustr={url}"], 2, "--cluster"),
        ]:
            with self.subTest(flags):
                done = tumble("serve", "--guest", "admin", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", *flags)
                self.assertEqual(done.returncode, status, done.stderr)
                self.assertIn(words, done.stderr)
                self.assertNotRegex(done.stderr, f"{password}|{self.database.password}")

        node = self.cluster(1).nodes[0]
        self.assertNotIn(self.database.password, pathlib.Path(f"/proc/{node.process.pid}/cmdline").read_text())
        self.assertIn("--cluster", self.serve().connect().refused("bad_request", "node.list"))

    def test_a_new_start_replaces_the_node_that_had_its_address(self):
        cluster = self.cluster(lease=600)
        old = cluster.start()
        address = old.address
        c = cluster.put("match", old, settings=STILL, bodies=HEAP)
        c.step(5)
        before = c.hash()
        old.call("node.drain", node=address)
        old.kill()
        cluster.nodes.remove(old)
        cluster.start("--listen", address)
        self.assertEqual(cluster.reach("match").hash(), before)

    def test_the_local_cluster_starts_and_stops(self):
        scene = self.scratch() / "scene.json"
        scene.write_text("{}", encoding="ascii")
        command = [sys.executable, "-B", pathlib.Path(__file__).with_name("local_cluster.py"), BIN / "tumble", scene]
        with subprocess.Popen(command, env={"FIRST_PORT": "0"}, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              text=True) as launcher:
            lines = [launcher.stdout.readline() for _ in range(5)]
            launcher.send_signal(signal.SIGINT)
            log = launcher.stderr.read()  # which ends once every node has
        self.assertEqual(sum("listening on tcp://" in line for line in lines), 3, log)
        self.assertEqual((launcher.returncode, log.count("left the cluster")), (0, 3), log)


if __name__ == "__main__":
    main()
