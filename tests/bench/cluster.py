"""Measures three nodes and a PostgreSQL server that syncs to the disk, all on loopback.

    /usr/bin/python3 tests/bench/cluster.py [restarts|kills|database|moves|failover|shedding...]
"""
import contextlib
import json
import os
import pathlib
import statistics
import subprocess
import sys
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import BIN, GROUND, PATIENCE, ROOT, box, eventually  # noqa: E402
from nodes import Cluster  # noqa: E402
from postgres import Database  # noqa: E402

LEASE = 5
WORLDS, CLIENTS = 200, 800
ARENA = json.loads((ROOT / "docs/examples/arena.json").read_text(encoding="utf-8"))
SMALL = {"settings": {"sleep": False},
         "bodies": [GROUND, {"shape": box(1, 1, 1), "position": [0, 0.5, 0],
                             "repeat": {"count": [4, 1, 4], "step": [3, 0, 3]}}]}


@contextlib.contextmanager
def three_nodes(server, scene=None):
    with contextlib.closing(Cluster(server, LEASE)) as cluster:
        for _ in range(3):
            cluster.start(scene=scene)
        yield cluster


@contextlib.contextmanager
def load(cluster, worlds, clients, seconds):
    """Yields once every client is in its world. The dictionary then gets the tester's report."""
    command = [BIN / "tumble-load", "--connect", cluster.nodes[0].address, "--worlds", worlds, "--clients", clients,
               "--seconds", seconds, "--format", "packed", "--json"]
    report = {}
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as tester:
        while count_clients(cluster) < clients:
            assert tester.poll() is None, "tumble-load ended early"
            time.sleep(0.5)
        yield report
        assert tester.poll() is None, "tumble-load ended early"
        report.update(json.load(tester.stdout))


def count_clients(cluster):
    return sum(world["clients"] for world in cluster.nodes[0].call("world.list")["worlds"])


def restart_each(server, end):
    with three_nodes(server, SMALL) as cluster:
        with load(cluster, WORLDS, CLIENTS, 45) as report:
            for node in list(cluster.nodes):
                time.sleep(3)
                worlds, start = node.metric("worlds"), time.monotonic()
                cluster.nodes.remove(node)
                end(node)
                print(f"  a node with {worlds:.0f} worlds ended in {time.monotonic() - start:.2f} s")
                cluster.start("--listen", node.address)
                time.sleep(2)
                eventually(lambda: time.sleep(0.2) or count_clients(cluster) >= CLIENTS)
        print(" ", {key: report[key] for key in ("clients", "worlds", "dropped", "errors", "mismatches", "ack_ms")})
        assert not report["dropped"] and not report["errors"]


def restarts(server):
    """Each node in turn gets SIGTERM and starts again, under tumble-load."""
    def terminate(node):
        node.process.terminate()
        assert node.process.wait(PATIENCE) == 0

    restart_each(server, terminate)


def kills(server):
    """The same with SIGKILL."""
    restart_each(server, lambda node: node.kill())


def cpu_seconds(server):
    """Of PostgreSQL's processes, whether they have ended or not."""
    def of(pid):
        with contextlib.suppress(OSError):
            return sum(map(int, pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
        return 0

    first = (server.folder / "data/postmaster.pid").read_text().split()[0]
    children = pathlib.Path(f"/proc/{first}/task/{first}/children").read_text().split()
    return sum(map(of, [first, *children])) / os.sysconf("SC_CLK_TCK")


def print_database_load(label, cluster, seconds=20):
    def sample():
        rows, wal = cluster.sql("SELECT sum(sequence), pg_current_wal_lsn() - '0/0' FROM "
                                "(SELECT max(sequence) AS sequence FROM tumble_batches GROUP BY world) s").split("|")
        names = "journal_syncs_total", "checkpoints_total", "cluster_commit_seconds_sum"
        return [float(rows or 0), float(wal), *(sum(node.metric(name) for node in cluster.nodes) for name in names)]

    time.sleep(2)
    before, start, cpu = sample(), time.monotonic(), cpu_seconds(cluster.database)
    time.sleep(seconds)
    cpu = cpu_seconds(cluster.database) - cpu
    rows, wal, commits, checkpoints, waited = ((b - a) / (time.monotonic() - start) for a, b in zip(before, sample()))
    busy = sum(node["load"] for node in cluster.nodes[0].call("node.list")["nodes"])
    print(f"  {label}, a second: {rows:.0f} rows, {commits:.0f} commits of {1000 * waited / (commits or 1):.1f} ms, "
          f"{checkpoints:.1f} checkpoints, {wal / 1000:.0f} kB of WAL, {1000 * cpu / seconds:.1f} ms of CPU; "
          f"ticks need {busy:.2f} threads")


def database(server):
    """What worlds cost the database."""
    with three_nodes(server, {"settings": {"paused": True}}) as cluster:
        print_database_load("3 idle nodes", cluster, 10)
        for index in range(WORLDS):
            cluster.nodes[0].call("world.create", name=str(index), **SMALL)
        print_database_load(f"{WORLDS} small worlds that move", cluster)
    with three_nodes(server, {"settings": {"paused": True}}) as cluster:
        cluster.sql("INSERT INTO tumble_nodes (address, http, application, version, format, threads, max_worlds, "
                    "lease_until, draining) VALUES ('others', '', '', '', 0, 1, 1, now() + interval '1 h', true);"
                    "INSERT INTO tumble_worlds (name, state, format, owner) SELECT n, 'running', 1, id "
                    "FROM generate_series(1, 10000) n, tumble_nodes WHERE address = 'others'; ANALYZE")
        print_database_load("3 idle nodes, beside the rows of 10,000 worlds of others", cluster, 10)
    for worlds in 20, 60:
        with three_nodes(server, SMALL) as cluster, load(cluster, worlds, 4 * worlds, 26):
            print_database_load(f"{worlds} small worlds with 4 clients each", cluster)
    with three_nodes(server, ARENA) as cluster, load(cluster, 3, 48, 26):
        print_database_load("3 arenas with 16 clients each", cluster)


def missed_ms(cluster, action):
    """Of the world's own time, across an action that takes it to another node."""
    client = cluster.reach("main")
    tick, start = client.call("ping")["tick"], time.monotonic()
    action(client.node)
    client = cluster.reach("main")
    time.sleep(0.3)
    return 1000 * (time.monotonic() - start - (client.call("ping")["tick"] - tick) / 60)


def moves(server):
    """The time that the arena misses in a move."""
    with three_nodes(server, ARENA) as cluster:
        def move(node):
            node.call("world.move", name="main", node=cluster.nodes[cluster.nodes.index(node) - 1].address)

        time.sleep(3)
        times = [missed_ms(cluster, move) for _ in range(30)]
        print(f"  median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms, of {len(times)}")


def failover(server):
    """From SIGKILL until all of a node's worlds run again."""
    for label, scene, count in ("small worlds", SMALL, WORLDS), ("arenas", ARENA, 3):
        with three_nodes(server, scene) as cluster, load(cluster, count, 4 * count, 20):
            time.sleep(LEASE)
            node = cluster.nodes.pop()
            worlds, start = node.metric("worlds"), time.monotonic()
            node.kill()
            while sum(other.metric("cluster_failovers_total") for other in cluster.nodes) < worlds:
                time.sleep(0.1)
            print(f"  {worlds:.0f} of {count} {label}: {time.monotonic() - start:.2f} s, with a lease of {LEASE} s")


def shedding(server):
    """Arenas are moved to one node until it is overloaded, and then left alone for 50 s."""
    with three_nodes(server) as cluster:
        node = cluster.nodes[0]
        for index in range(40):
            node.call("world.create", name=str(index), **ARENA)
            node.call("world.move", name=str(index), node=node.address)
            time.sleep(1)
            if node.metric("cluster_load") > 1:
                break
        for second in range(0, 51, 5):
            print(f"  {second} s:", ", ".join(
                f"{other.metric('worlds'):.0f} worlds at {other.metric('cluster_load'):.2f} "
                f"({other.metric('cluster_sheds_total'):.0f} shed)" for other in cluster.nodes))
            time.sleep(5)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (restarts, kills, database, moves, failover, shedding)}
    with contextlib.closing(Database(fsync="on", shared_buffers="128MB")) as postgres:
        for name in sys.argv[1:] or cases:
            print(f"{name}: {cases[name].__doc__}", flush=True)
            cases[name](postgres)
