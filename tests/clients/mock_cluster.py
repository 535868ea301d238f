"""Nodes that speak just enough of the protocol to send a client anywhere at any moment, and record commands."""
import collections
import contextlib
import socket
import ssl
import threading

import msgpack

from sdk_support import COLUMNS, ENTRY

Applied = collections.namedtuple("Applied", "node world method params")
UNRECORDED = ("hello", "ping", "ack", "world.list", "world.info", "world.join")


class Peer:
    def __init__(self, stream):
        self.stream, self.world, self.has_joined, self.snapshots, self.seq = stream, "main", False, 0, 0

    def send(self, *message):
        with contextlib.suppress(OSError):
            self.stream.sendall(msgpack.packb(message))

    def close(self):
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self.stream, socket.SHUT_RDWR)


class Node:
    """`hellos` has each token or ticket that it was shown. Its snapshots hold one body, whose id is its `number`."""

    def __init__(self, cluster, number, certificate):
        self.cluster, self.number = cluster, number
        self.hellos, self.peers, self.first_bytes = [], [], []
        self.is_frozen = False
        self.believes = {}  # where it thinks that worlds are, if that is not where they are
        self.tls = certificate and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if certificate:
            self.tls.load_cert_chain(*certificate)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def kill(self):
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        for peer in list(self.peers):  # each one's thread removes it
            peer.close()

    def accept(self):
        with contextlib.suppress(OSError), self.listener:
            while True:
                threading.Thread(target=self.serve, args=[self.listener.accept()[0]], daemon=True).start()

    def serve(self, stream):
        with contextlib.suppress(OSError, ValueError, TypeError), contextlib.ExitStack() as stack:
            stack.enter_context(stream).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.tls:
                stream = stack.enter_context(self.tls.wrap_socket(stream, server_side=True))
            self.peers.append(peer := Peer(stream))
            stack.callback(self.peers.remove, peer)
            unpacker = msgpack.Unpacker()
            while data := stream.recv(1 << 16):
                self.first_bytes.append(data)
                unpacker.feed(data)
                for message in unpacker:
                    with self.cluster.lock:
                        self.take(peer, message)

    def take(self, peer, message):
        *head, method, (params,) = message
        params = {key: value for key, value in params.items() if value is not None}
        if self.is_frozen:
            return
        error = self.refusal(peer, method, params)
        result = None if error else self.apply(peer, method, params)
        if method == self.cluster.fatal_method:
            self.cluster.fatal_method = None
            self.kill()
        if head[0] == 0:
            peer.send(1, head[1], error, result)
        elif error:
            peer.send(2, "error", [{**error, "method": method, "seq": params.get("seq")}])
        if not error and (method == "subscribe" or (peer.snapshots and "seq" in params)):
            self.send_snapshot(peer, reset=method == "subscribe")

    def send_snapshot(self, peer, reset):
        peer.snapshots += 1
        view = {**COLUMNS, "ids": [self.number], "enter": [{**ENTRY, "id": self.number}]}
        peer.send(2, "snapshot", [{"number": peer.snapshots, "tick": 1, "seq": peer.seq, "reset": reset, **view}])

    def refusal(self, peer, method, params):
        if method in ("hello", "ping", "world.list"):
            return None
        world = params.get("name" if method == "world.join" else "world", peer.world)
        if world not in self.cluster.worlds:
            return {"code": "not_found", "message": "no such world"}
        owner = self.believes.get(world, self.cluster.worlds[world])
        if owner is None or method == self.cluster.unavailable_method:
            self.cluster.unavailable_count += 1
            return {"code": "unavailable", "message": "the world has no node"}
        if owner is not self:
            return {"code": "moved", "message": "it is elsewhere", "world": world, "address": owner.address}
        if params.get("body") == "ghost" or (params.get("avatar") and world == "closed"):
            return {"code": "forbidden", "message": "not that"}
        return None

    def apply(self, peer, method, params):
        cluster = self.cluster
        peer.seq = params.get("seq", peer.seq)
        if method not in UNRECORDED:
            given = {key: value for key, value in params.items() if key not in ("seq", "world", "window")}
            cluster.applied.append(Applied(self.number, params.get("world", peer.world), method, given))
        if method == "hello":
            self.hellos.append(params.get("token", params.get("ticket")))
            nodes = {"nodes": [{"address": node.address} for node in cluster.nodes]} if cluster.lists_nodes else {}
            return {"protocol": 1, "role": cluster.role, "player": "ann", "limits": {}, "heartbeat": True, **nodes,
                    "ticket": None if "token" in params else f"from {self.number}"}
        if method == "world.join":
            peer.world, peer.has_joined = params.get("name", peer.world), True
            return {"tick": 1, "settings": {}, "avatar": cluster.avatar if params.get("avatar") else None}
        if method == "batch":
            return {"results": [[None, {}] for _ in params["calls"]]}
        if method in ("body.get", "body.info"):  # the JavaScript client checks what a subscription names
            cluster.applied.pop()
            return {"ids": params.get("bodies")}
        return {"tick": 1, "settings": {}, "worlds": [{"name": name} for name in cluster.worlds]}


class Cluster:
    """Three nodes, with the world `main` on the first. `applied` has each command that took effect, in order."""

    def __init__(self, case, certificates=(None, None, None)):
        self.lock = threading.RLock()
        self.nodes = [Node(self, index + 1, certificate) for index, certificate in enumerate(certificates)]
        self.worlds, self.applied = {"main": self.nodes[0]}, []
        self.role, self.avatar, self.lists_nodes = "player", 7, True
        self.fatal_method = None  # its node applies it, and dies before answering
        self.unavailable_method, self.unavailable_count = None, 0
        for node in self.nodes:
            case.addCleanup(node.kill)

    def move(self, world, node, closes=False):
        with self.lock:
            old, self.worlds[world] = self.worlds[world], node
            for peer in [peer for peer in list(old.peers) if peer.world == world and peer.has_joined]:
                peer.send(2, "moved", [{"world": world, "address": node.address}])
                if closes:
                    peer.close()

    def on(self, node):
        return [(each.method, each.params) for each in self.applied if each.node == node.number]
