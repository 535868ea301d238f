"""A cluster on loopback, and a network to its database that a test can break."""
import atexit
import contextlib
import functools
import json
import os
import re
import select
import signal
import socket
import threading
import time
import urllib.error
import urllib.request

from harness import PATIENCE, Case, Client, Refused, Server, eventually, tumble
from postgres import Database, reserve_port

# The words by which a link knows a statement that appends to the journal, and where its message ends.
APPEND = b"INSERT INTO tumble_batches"
SYNC_MESSAGE = b"S\0\0\0\4"
# What a node logs when it gives up on its database, for which it waits no longer than a lease.
TIMEOUTS = "did not answer in time|timeout expired|lock timeout"


class Link:
    """Carries one node's connections to the database. While it is cut, bytes wait in it, as in a network."""

    def __init__(self, port):
        self.target = port
        self.is_open = threading.Event()
        self.is_open.set()
        self.trap = None
        self.trap_lock = threading.Lock()  # held while it springs
        self.breaks = 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        self.mend()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def cut(self):
        self.is_open.clear()

    def disarm(self):
        """By its return, a trap has either sprung whole or never will."""
        with self.trap_lock:
            self.trap = None

    def mend(self):
        self.disarm()
        self.is_open.set()

    def break_connections(self):
        """Mends it, but loses the bytes that wait in it, and closes their connections."""
        self.breaks += 1
        self.mend()

    def cut_in_commit(self, where, holding=b"", then=lambda: None):
        """Cuts it in the next append that holds those bytes, and calls `then`. Returns an event that says so.

        The database then has "none" of the statement, "all" of it, or "most": all but the bytes that commit it."""
        return self.cut_in_statement(where, [APPEND, holding], then)

    def cut_in_statement(self, where, phrases, then=lambda: None):
        """The same for the next statement of any kind that holds all those phrases."""
        sprung = threading.Event()
        self.trap = (where, phrases, then, sprung)
        return sprung

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.carry, args=[self.listener.accept()[0]], daemon=True).start()

    def spring_trap(self, data, database):
        """Returns how many of the bytes it has let through before the cut."""
        with self.trap_lock:
            if not self.trap or not all(phrase in data for phrase in self.trap[1]) or not data.endswith(SYNC_MESSAGE):
                return 0
            where, _, then, sprung = self.trap
            self.trap = None
            self.cut()
            then()
            passed = {"none": 0, "most": len(data) - len(SYNC_MESSAGE), "all": len(data)}[where]
            try:
                database.sendall(data[:passed])
            finally:
                sprung.set()
            return passed

    def carry(self, node):
        with contextlib.suppress(OSError), node, socket.create_connection(("127.0.0.1", self.target)) as database:
            for end in node, database:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([node, database], [], [])[0][0]
                data = source.recv(1 << 18)
                breaks = self.breaks
                sink = database if source is node else node
                passed = self.spring_trap(data, database) if source is node and self.is_open.is_set() else 0
                self.is_open.wait()
                if not data or breaks != self.breaks:
                    return
                sink.sendall(data[passed:])


class Node(Server):
    def __init__(self, url, *flags, scene=None, link=None, **environment):
        # With a limit of its own, its room doesn't depend on what else the machine is doing.
        environment = {"TUMBLE_THREADS": "1", "TUMBLE_MAX_MEMORY_MIB": "4096", **environment}
        environment.setdefault("TUMBLE_LISTEN", f"127.0.0.1:{reserve_port()}")  # for a successor at its address
        super().__init__(scene, "--cluster", url, *flags, **environment)
        self.http_port = self.announced_port("http")
        self.address = f"127.0.0.1:{self.port}"
        self.link = link

    def freeze(self):
        """Its threads run on until one of them takes the signal, so this waits until all have stopped."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def call(self, method, **params):
        """On a connection of its own."""
        with contextlib.closing(Client(self.port)) as client:
            return client.call(method, **params)

    def get(self, path, **headers):
        """The status and the text of a page."""
        request = urllib.request.Request(f"http://127.0.0.1:{self.http_port}{path}", headers=headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE) as page:
                return page.status, page.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name):
        return float(re.search(f"^tumble_{re.escape(name)} (.*)$", self.get("/metrics")[1], re.MULTILINE)[1])


class Cluster:
    """`nodes` has those that the test expects to answer."""

    def __init__(self, database, lease=1):
        self.database, self.lease = database, lease
        self.schema = database.create_schema()
        self.url = database.url(self.schema)
        self.nodes = []
        self.cleanups = contextlib.ExitStack()

    def close(self):
        self.cleanups.close()

    def start(self, *flags, has_link=False, lease=None, **options):
        def launch():
            try:
                return Node(url, "--lease-seconds", lease, *flags, link=link, **options)
            except AssertionError as failure:
                if not re.search(f"--cluster: .*({TIMEOUTS})", str(failure)):
                    raise
                return None  # it is started again, as a supervisor would

        link = Link(self.database.port) if has_link else None
        lease = lease or self.lease
        url = self.database.url(self.schema, link and link.port, connect_seconds=min(lease, PATIENCE))
        node = eventually(launch)
        if link:
            self.cleanups.callback(link.close)
        self.cleanups.callback(node.stop)
        self.cleanups.callback(node.thaw)
        if link:
            self.cleanups.callback(link.mend)
        self.nodes.append(node)
        return node

    def sql(self, statement):
        return self.database.sql(statement, self.schema)

    def places(self, asked=None):
        return {world["name"]: world["node"] for world in (asked or self.nodes[0]).call("world.list")["worlds"]}

    def put(self, name, node, **scene):
        """Makes a world on that node, and returns a client in it. A node that had it first has let go of it."""
        node.call("world.create", name=name, **scene)
        origin = self.places(node)[name]
        node.call("world.move", name=name, node=node.address)
        for other in self.nodes:
            if other is not node and other.address == origin:
                eventually(lambda other=other: f'world="{name}"' not in other.get("/metrics")[1])
        client = node.connect()
        client.call("world.join", name=name)
        return client

    def reach(self, name):
        """A client in that world, once one of `nodes` runs it."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            for node in list(self.nodes):
                client = Client(node.port)
                try:
                    client.call("world.join", name=name)
                    client.node = node
                    node.clients.append(client)
                    return client
                except Refused as refusal:
                    client.close()
                    assert refusal.code in ("moved", "unavailable"), refusal
            time.sleep(0.02)
        raise AssertionError(f"no node runs {name}:\n" + "\n".join(node.log()[-2000:] for node in self.nodes))

    def replay(self, name):
        done = tumble("replay", self.url, "--world", name, "--json", "--threads", 1)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


@functools.cache
def shared_database():
    database = Database(synchronous_commit="off")  # which a node must overrule
    atexit.register(database.close)
    return database


class ClusterCase(Case):
    """All the tests of a program share one PostgreSQL server."""

    @classmethod
    def setUpClass(cls):
        cls.database = shared_database()

    def cluster(self, nodes=0, *flags, lease=5, **options):
        cluster = Cluster(self.database, lease)
        self.addCleanup(cluster.close)
        for _ in range(nodes):
            cluster.start(*flags, **options)
        return cluster
