"""A cluster in which one thing fails at a time. cluster_faults_test.py mixes them, under load."""
import contextlib
import os
import pathlib
import signal
import time

from harness import GROUND, PATIENCE, SPACE, STILL, box, eventually, main, sphere
from nodes import ClusterCase

# For the tests in which a lease must lapse. A live node keeps its own through a stall of 2 s.
LEASE = 4
HEAP = [GROUND, {"shape": box(1, 1, 1), "position": [0, 1, 0], "repeat": {"count": [2, 4, 2], "step": [0.7, 1.2, 1.1]}}]


def ball(name):
    return [{"shape": sphere(0.5), "name": name}]


def refusal(client, method, **params):
    """Its code, or None."""
    client.send(method, **params)
    error = client.response()[2]
    return error and error["code"]


def names(client):
    return {client.call("body.info", body=body)["name"] for body in client.call("body.get")["ids"]}


def end_lease(cluster, node):
    """As if its time had passed."""
    cluster.sql(f"UPDATE tumble_nodes SET lease_until = now() WHERE address = '{node.address}'")


class Nodes(ClusterCase):
    def test_a_world_outlives_two_nodes_in_a_row(self):
        cluster = self.cluster(3, lease=LEASE)
        c = cluster.put("match", cluster.nodes[0], settings=STILL, bodies=HEAP)
        for _ in range(2):  # the second time it is under suspicion, and is recovered in another process
            c = cluster.reach("match")
            c.step(20)
            c.call("body.impulse", body=3, impulse=[0, 900, 0])
            before = c.hash()
            c.node.kill()
            cluster.nodes.remove(c.node)
            end_lease(cluster, c.node)
            self.assertEqual(cluster.reach("match").hash(), before)
        self.assertEqual(cluster.sql("SELECT failovers FROM tumble_worlds WHERE name = 'match'"), "2")
        self.assertEqual(cluster.replay("match")["hash"], before)

    def test_a_frozen_node_neither_reads_nor_writes_when_it_wakes(self):
        cluster = self.cluster(2, lease=LEASE, has_link=True)
        frozen = cluster.nodes.pop()
        reader, writer = cluster.put("match", frozen, settings=SPACE), frozen.connect()
        writer.call("world.join", name="match")
        frozen.freeze()
        cluster.nodes[0].call("world.move", name="match", node=cluster.nodes[0].address)  # it outlasts the failover
        fresh = cluster.reach("match")
        fresh.call("body.create", bodies=ball("new"))

        reader.send("world.info")
        writer.send("body.create", bodies=ball("stale"))
        frozen.link.cut()  # so that it answers by its own clock, and before it sends its clients away
        frozen.thaw()
        for stale in reader, writer:
            self.assertEqual(stale.response()[2]["code"], "unavailable")
        frozen.link.mend()
        for stale in reader, writer:
            self.assertEqual(stale.notice("moved")["address"], fresh.node.address)
        self.assertEqual(names(fresh), {"new"})
        eventually(lambda: len(fresh.call("node.list")["nodes"]) == 2)

    def test_the_epoch_alone_fences_a_node_that_trusts_its_lease(self):
        cluster = self.cluster(2, lease=600, has_link=True)
        stale = cluster.nodes.pop()
        c = cluster.put("match", stale, settings=SPACE)
        sprung = stale.link.cut_in_commit("none", b"stale")
        c.send("body.create", bodies=ball("stale"))
        self.assertTrue(sprung.wait(PATIENCE))
        cluster.sql(f"DELETE FROM tumble_nodes WHERE address = '{stale.address}'")  # as if its clock had stood still
        fresh = cluster.reach("match")

        stale.link.mend()
        self.assertIn("can't tell", c.notice("closing")["message"])
        self.assertIsNone(c.read())
        self.assertEqual(cluster.replay("match")["commands"], 0)
        self.assertEqual(names(fresh), set())

    def test_a_commit_that_is_cut_off_is_never_answered_wrongly(self):
        cluster = self.cluster(1, lease=LEASE)
        survivor = cluster.nodes[0]
        cases = {where: cluster.start(has_link=True) for where in ("none", "most", "all")}
        clients = {where: cluster.put(where, node, settings=SPACE) for where, node in cases.items()}
        for where, node in cases.items():
            node.link.cut_in_commit(where, b"doubtful")
            clients[where].send("body.create", bodies=ball("doubtful"))

        cluster.nodes = [survivor]
        for client in clients.values():
            self.assertEqual(client.notice("closing")["code"], "unavailable")
        # Even though "most" left a session that had its row locked. All go first, since a mended node could take one.
        reached = {where: cluster.reach(where) for where in cases}
        for where, node in cases.items():
            fresh = reached[where]
            node.link.mend()
            eventually(lambda: node.get("/readyz")[0] == 200)
            self.assertEqual(names(fresh), {"doubtful"} if where == "all" else set())
            self.assertEqual(fresh.hash(), cluster.replay(where)["hash"])

    def test_a_lease_that_lapses_while_another_node_is_removed_leaves_no_world_locked(self):
        cluster = self.cluster(lease=600)
        stuck = cluster.start(has_link=True)
        c = cluster.put("match", stuck, settings=SPACE)
        sprung = stuck.link.cut_in_commit("most", b"doubtful")
        c.send("body.create", bodies=ball("doubtful"))
        self.assertTrue(sprung.wait(PATIENCE))

        dead, survivor = cluster.start(), cluster.start(has_link=True, lease=2)
        cluster.nodes = [survivor]
        dead.kill()
        # Once it has ended the sessions of the nodes that have lapsed so far.
        sprung = survivor.link.cut_in_statement("none", [b"DELETE FROM tumble_nodes"])
        eventually(lambda: end_lease(cluster, dead) or sprung.wait(0.5))  # a last renewal may still be under way
        end_lease(cluster, stuck)
        survivor.link.mend()
        cluster.reach("match")
        self.assertEqual(cluster.replay("match")["commands"], 0)

    def test_a_damaged_world_is_set_aside_until_it_is_repaired(self):
        cluster = self.cluster(2, lease=600)
        lost = cluster.nodes.pop()
        c = cluster.put("match", lost, settings=SPACE)
        for name in "abc":
            c.call("body.create", bodies=ball(name))
        lost.kill()
        cluster.sql("CREATE TABLE kept AS SELECT * FROM tumble_batches WHERE sequence = 2;"
                    "DELETE FROM tumble_batches WHERE sequence = 2;"
                    f"DELETE FROM tumble_nodes WHERE address = '{lost.address}'")

        c = cluster.nodes[0].connect()
        eventually(lambda: refusal(c, "world.join", name="match") == "not_found")
        self.assertIn("lacks 1 batches", c.refused("not_found", "world.join", name="match"))
        c.refused("exists", "world.create", name="match")
        cluster.sql("INSERT INTO tumble_batches TABLE kept ON CONFLICT DO NOTHING")
        c.call("world.move", name="match", node=cluster.nodes[0].address)
        self.assertEqual(names(cluster.reach("match")), set("abc"))

    def test_a_world_that_crashes_its_recovery_is_set_aside_and_the_node_lives(self):
        cluster = self.cluster(2, lease=600)
        survivor, lost = cluster.nodes
        cluster.put("poison", lost, settings=SPACE)
        c = cluster.put("older", lost, settings=STILL, bodies=HEAP)
        c.step(10)
        before = c.hash()
        lost.kill()
        cluster.sql("UPDATE tumble_checkpoints SET version = '0.1.99';"
                    "INSERT INTO tumble_batches "  # a journal so long that it is still being played when it is crashed
                    "SELECT id, 1, '\\x9191cf0000ffffffffffff' FROM tumble_worlds WHERE name = 'poison';"
                    "UPDATE tumble_worlds SET retry_at = 'infinity' WHERE name = 'poison';"
                    f"DELETE FROM tumble_nodes WHERE address = '{lost.address}'")
        cluster.nodes.remove(lost)
        self.assertEqual(cluster.reach("older").hash(), before)
        self.assertIn('was stored by version "0.1.99"', survivor.log())

        def crash_its_children():
            for children in pathlib.Path(f"/proc/{survivor.process.pid}/task").glob("*/children"):
                with contextlib.suppress(OSError):
                    for child in children.read_text().split():
                        os.kill(int(child), signal.SIGTRAP)
            return "is set aside" in survivor.log()

        cluster.sql("UPDATE tumble_worlds SET retry_at = now()")
        eventually(crash_its_children)
        c = survivor.connect()
        eventually(lambda: refusal(c, "world.join", name="poison") == "not_found")  # it is logged before it is stored
        self.assertIn("crashed or hung in recovery twice", c.refused("not_found", "world.join", name="poison"))
        c.call("world.destroy", name="poison")
        c.call("world.create", name="poison")


class Outages(ClusterCase):
    def test_worlds_and_clients_stay_where_they_are_through_an_outage(self):
        cluster = self.cluster(2, "--avatar-seconds", 1, lease=LEASE)
        first, second = cluster.nodes
        still = cluster.put("still", first, settings=SPACE)
        watcher = cluster.put("watched", first, settings={**SPACE, "avatar": {"shape": sphere(1)}})
        watcher.call("world.join", avatar=True)
        watcher.call("subscribe")
        watcher.snapshot()
        moving = cluster.put("moving", second)
        still.call("body.create", bodies=ball("before"))
        owners = "SELECT name, owner, epoch FROM tumble_worlds ORDER BY id"
        before = cluster.sql(owners)

        self.database.stop()
        try:
            eventually(lambda: all(node.get("/readyz")[0] == 503 for node in cluster.nodes))
            still.refused("unavailable", "body.create", bodies=ball("during"))
            for method, params in {"world.list": {}, "node.list": {}, "world.create": {"name": "new"},
                                   "world.destroy": {"name": "still"}, "world.join": {"name": "moving"}}.items():
                still.refused("unavailable", method, **params)

            eventually(lambda: refusal(moving, "world.info") == "unavailable")
            tick = moving.call("ping")["tick"]
            eventually(lambda: all(node.metric("cluster_lease_lapses_total") for node in cluster.nodes))
            self.assertEqual([node.get("/healthz")[0] for node in cluster.nodes], [200, 200])
            self.assertEqual(watcher.notice("suspended"), {"world": "watched"})
            watcher.close()
            time.sleep(1)  # for as long as its avatar would wait
            self.assertEqual(moving.call("ping")["tick"], tick)
        finally:
            suspended_at = time.monotonic()
            self.database.start()

        def has_lost_its_avatar():
            nonlocal suspended_at
            asked_at = time.monotonic()
            still.send("world.info", world="watched")
            _, _, error, info = still.response()
            if error and "is suspended" in error["message"]:
                suspended_at = asked_at
            return info and info["bodies"] == 0
        eventually(has_lost_its_avatar)
        self.assertGreaterEqual(time.monotonic() - suspended_at, 1)  # its time began again when the world resumed
        eventually(lambda: not refusal(still, "body.create", bodies=ball("after")))
        eventually(lambda: moving.call("ping")["tick"] > tick)
        self.assertEqual(names(still), {"before", "after"})
        self.assertEqual(cluster.sql(owners), before)
        self.assertEqual(still.hash(), cluster.replay("still")["hash"])
        self.assertNotIn(self.database.password, first.log())

    def test_a_commit_whose_connection_breaks_is_made_again_and_stored_once(self):
        cluster = self.cluster(1, lease=600, has_link=True)
        link = cluster.nodes[0].link
        c = cluster.put("match", cluster.nodes[0], settings=SPACE)
        for count, where in enumerate(["none", "most", "all"], 1):
            sprung = link.cut_in_commit(where, where.encode() * 2)
            c.send("body.create", bodies=[{"shape": sphere(1), "data": where * 2}])
            self.assertTrue(sprung.wait(PATIENCE))
            link.break_connections()
            self.assertIsNone(c.response()[2])
            # The node's other connection may have broken too. Only once that is made again can it list clients.
            eventually(lambda: not refusal(c, "client.list"))
            eventually(lambda: not refusal(c, "world.info", hash=True))
            self.assertEqual(cluster.replay("match")["commands"], count)

    def test_a_node_stops_without_its_database(self):
        cluster = self.cluster(1, lease=1, has_link=True)
        node = cluster.nodes[0]
        node.link.cut()
        node.process.terminate()
        self.assertEqual(node.process.wait(PATIENCE), 0)


if __name__ == "__main__":
    main()
