"""Three nodes under load are killed, frozen in the middle of a commit and cut off, and their database restarts.

Each change adds two bodies whose positions say who sent it and when, so a world is a record of what was applied.
A round has one fault of each of five kinds. ROUNDS=30 runs more than one round, and SEED=N other ones.
"""
import collections
import contextlib
import os
import random
import threading
import time

from harness import GROUND, PATIENCE, Client, Refused, box, eventually, main, sphere
from nodes import ClusterCase

LEASE = 1
WORLDS = [f"w{index}" for index in range(4)]
SCENE = {"settings": {"sleep": False},
         "bodies": [GROUND, {"shape": box(1, 1, 1), "position": [0, 1, 0],
                             "repeat": {"count": [2, 2, 2], "step": [0.7, 1.2, 1.1]}}]}
SCENE_BODIES = 9
MARK_HEIGHT = 100
READER = 2  # the number of each world's writer that only reads, and so is never held up by a commit


def once_available(action):
    """Its true result. A lease this short may lapse on a busy machine, and calls are then refused or cut off."""
    def attempt():
        try:
            return action()
        except Refused as refusal:
            assert refusal.code in ("moved", "unavailable") or "threads are busy" in refusal.message, refusal
        except AssertionError as error:
            assert "closed the connection" in str(error), error
        except ConnectionError:
            pass
        return None
    return eventually(attempt)


class Ledger:
    """What all of one world's writers have been told."""

    def __init__(self, world):
        self.world = world
        self.acknowledged = {}  # from each change to the ids of its bodies
        self.refused, self.unanswered = set(), set()
        self.last_ack = time.monotonic()
        self.longest_gap = 0


class Writer(threading.Thread):
    """One that is patient stays with a node that has frozen or is cut off, while another goes on without it."""

    def __init__(self, cluster, ledger, number, patience):
        super().__init__(daemon=True)
        self.cluster, self.ledger, self.number, self.patience = cluster, ledger, number, patience
        self.is_stopping = False
        self.count = 0
        self.stale_reads = []
        self.error = None

    def change(self, client):
        self.count += 1
        change = (self.number, self.count)
        calls = [["body.create", {"bodies": [{"shape": sphere(0.1), "motion": "static",
                                              "position": [self.number, MARK_HEIGHT + half, self.count]}]}]
                 for half in (0, 1)]
        self.ledger.unanswered.add(change)
        try:
            results = client.call("batch", calls=calls)["results"]
        except Refused as refusal:
            results = [[{"code": refusal.code}, None]]
        self.ledger.unanswered.remove(change)

        assert all(error["code"] in ("moved", "unavailable") for error, _ in results if error), results
        ids = [result["ids"][0] for _, result in results if result]
        if not ids:
            self.ledger.refused.add(change)
            raise ConnectionAbortedError
        self.ledger.acknowledged[change] = ids
        now = time.monotonic()
        self.ledger.longest_gap = max(self.ledger.longest_gap, now - self.ledger.last_ack)
        self.ledger.last_ack = now

    def read(self, client):
        """A node that has lost the world must not answer from its own copy. The hash is stored, for the replay."""
        least = SCENE_BODIES + sum(map(len, list(self.ledger.acknowledged.values())))
        bodies = client.call("world.info", hash=self.count % 4 == 1)["bodies"]
        if bodies < least:
            self.stale_reads.append((bodies, least))

    def visit(self, port):
        """Returns the port to try next, if it was told."""
        with contextlib.closing(Client(port)) as client:
            client.socket.settimeout(self.patience)
            client.send("world.join", name=self.ledger.world)
            if error := client.response()[2]:
                assert error["code"] in ("moved", "unavailable"), error
                return "address" in error and int(error["address"].rpartition(":")[2])
            while not self.is_stopping:
                if self.number != READER:
                    self.change(client)
                time.sleep(0.01)
                self.read(client)

    def run(self):
        port = None
        while not self.is_stopping:
            ports = [node.port for node in list(self.cluster.nodes)]
            try:
                port = self.visit(port if port in ports else random.choice(ports))
            except (OSError, Refused):
                port = None
            except AssertionError as error:
                if "closed the connection" not in str(error):
                    self.error = error
                    return
            time.sleep(0.02)


class Faults(ClusterCase):
    def start_node(self, *flags):
        return self.nodes.start("--journal-kib", 32, *flags, has_link=True)

    def owner(self):
        """A node that has writers."""
        world = self.random.choice(WORLDS)
        query = ("SELECT address FROM tumble_worlds w JOIN tumble_nodes n ON n.id = owner "
                 f"WHERE name = '{world}' AND state = 'running'")
        return eventually(lambda: {node.address: node for node in self.nodes.nodes}.get(self.nodes.sql(query)))

    def interrupt_commit(self, then=None):
        """Returns the node whose link is now cut."""
        while True:
            node = self.owner()
            where = self.random.choice(["none", "most", "all"])
            sprung = node.link.cut_in_commit(where, b"body.create", lambda: then and then(node))
            sprung.wait(2)  # in vain if its worlds have just left
            node.link.disarm()
            if sprung.is_set():
                return node

    def pause(self):
        """Too briefly for the others to act, or just long enough, or amply."""
        time.sleep(self.random.choice([0.3, 1.1, 1.8, 1.8]) * LEASE)

    def replace(self, node, *flags):
        self.nodes.nodes.remove(node)
        self.start_node(*flags)

    def kill(self):
        node = self.interrupt_commit(lambda node: node.kill())
        node.link.mend()
        self.replace(node, *self.random.choice([[], ["--listen", node.address]]))

    def freeze(self):
        node = self.interrupt_commit(lambda node: node.freeze())
        self.pause()
        node.link.mend()
        node.thaw()

    def cut_off(self):
        link = self.interrupt_commit().link
        self.pause()
        self.random.choice([link.mend, link.break_connections])()

    def restart_database(self):
        self.database.stop(self.random.choice(["immediate", "immediate", "fast"]))
        self.pause()
        self.database.start()

    def terminate(self):
        node = self.owner()
        node.process.terminate()
        self.assertEqual(node.process.wait(PATIENCE), 0)
        self.replace(node)

    def change_directory(self, method, world, code_if_done, **params):
        """An attempt that was cut off may have worked, and the next then gets that code."""
        def call():
            try:
                self.nodes.nodes[0].call(method, name=world, **params)
            except Refused as refusal:
                if refusal.code != code_if_done:
                    raise
            return True
        once_available(call)

    def check(self, ledger, totals):
        def pause_and_read():
            with contextlib.closing(self.nodes.reach(ledger.world)) as client:
                client.call("world.set", paused=True)
                return client.call("body.get"), client.hash()

        state, final_hash = once_available(pause_and_read)
        found = collections.defaultdict(list)
        for index, body in enumerate(state["ids"]):
            x, y, z = state["position"][3 * index:3 * index + 3]
            if y >= MARK_HEIGHT:
                found[round(x), round(z)].append(body)

        self.assertEqual({change: found.get(change) for change in ledger.acknowledged}, ledger.acknowledged)
        self.assertEqual(ledger.refused & set(found), set())
        for change in set(found) - set(ledger.acknowledged):
            self.assertIn(change, ledger.unanswered)
            self.assertLessEqual(len(found[change]), 2)

        replayed = self.nodes.replay(ledger.world)
        self.assertEqual(replayed["hash"], final_hash)
        self.change_directory("world.destroy", ledger.world, "not_found")
        totals.update({"changes acknowledged": len(ledger.acknowledged), "refused": len(ledger.refused),
                       "unanswered": len(ledger.unanswered), "of those applied": len(set(found) & ledger.unanswered),
                       "histories replayed": 1, "of those from tick 0": int(replayed["first_tick"] == 0),
                       "hashes": replayed["hashes"]})

    def play_round(self, faults, gaps, totals):
        """On new worlds, so that pruning leaves their whole histories to be replayed."""
        for world in WORLDS:
            self.change_directory("world.create", world, "exists", **SCENE)
        ledgers = [Ledger(world) for world in WORLDS]
        writers = [Writer(self.nodes, ledger, number, patience) for ledger in ledgers
                   for number, patience in enumerate([PATIENCE, 0.5, PATIENCE])]
        for writer in writers:
            writer.start()
            self.addCleanup(setattr, writer, "is_stopping", True)

        for fault in faults:
            fault()
            ended = time.monotonic()
            eventually(lambda: all(ledger.last_ack > ended for ledger in ledgers))
            gaps[fault.__name__].append(max(ledger.longest_gap for ledger in ledgers))
            for ledger in ledgers:
                ledger.longest_gap = 0

        eventually(lambda: all(node.get("/readyz")[0] == 200 for node in self.nodes.nodes))
        for writer in writers:
            writer.is_stopping = True
        for writer in writers:
            writer.join()
            self.assertEqual((writer.error, writer.stale_reads), (None, []))
        # A change whose writer gave up on it may still be applied, until its node has closed that connection.
        eventually(lambda: not any(node.metric("clients") for node in self.nodes.nodes))
        for ledger in ledgers:
            self.check(ledger, totals)

    def test_no_acknowledged_change_is_lost_or_applied_twice(self):
        seed = int(os.environ.get("SEED", 1))
        self.random = random.Random(seed)
        self.nodes = self.cluster(lease=LEASE)
        for _ in range(3):
            self.start_node()

        kinds = [self.kill, self.freeze, self.cut_off, self.restart_database, self.terminate]
        gaps, totals = collections.defaultdict(list), collections.Counter()
        for _ in range(int(os.environ.get("ROUNDS", 1))):
            self.play_round(self.random.sample(kinds, len(kinds)), gaps, totals)

        print(f"seed {seed}:", ", ".join(f"{count} {what}" for what, count in totals.items()))
        for kind, seconds in gaps.items():
            print(f"{kind}: {len(seconds)} times; a world went at most {max(seconds):.2f} s without an acknowledgement")


if __name__ == "__main__":
    main()
