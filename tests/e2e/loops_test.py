"""Connections that are spread over several network loops."""
import concurrent.futures
import contextlib
import signal

from harness import PATIENCE, SPACE, Case, crowd, eventually, main, tumble
from transports import OverSecureWebSocket, OverTcp, OverTls, OverWebSocket, is_closed


def sockets_by_loop(server):
    """The scrape's own socket is among them."""
    return [count for name, count in server.metrics().items() if name.startswith("tumble_loop_sockets")]


def try_ping(client):
    """None if it is answered, and otherwise the message of the error that came instead."""
    client.send("ping")
    message = client.read()
    return None if message[0] == 1 else message[2][0]["message"]


def at_once(function, items):
    with concurrent.futures.ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(function, items))


class Spread:
    def test_each_loop_has_its_share_and_serves_it_until_shutdown(self):
        server = self.serve(crowd(50, paused=True), "--network-threads", 4)
        clients = [server.connect() for _ in range(11)]
        for c in clients:
            c.call("subscribe")
        self.assertEqual(sockets_by_loop(server), [3, 3, 3, 3])

        clients[0].step(5)
        last = [c.snapshot(lambda snapshot: snapshot["tick"] == 5) for c in clients]
        truth = clients[0].call("body.get", bodies=list(range(1, 51)))
        for snapshot in last:
            self.assertEqual((snapshot["ids"], snapshot["position"]), (truth["ids"], truth["position"]))

        server.process.terminate()
        for c in clients:
            while (message := c.read())[1] == "snapshot":
                pass
            self.assertEqual((message[1], c.read()), ("closing", None))
        self.assertEqual(server.process.wait(PATIENCE), 0)

    def test_clients_that_race_for_the_last_places_get_exactly_those(self):
        for flag in ("--max-connections", "--max-address-connections"):
            server = self.serve({"settings": SPACE}, "--network-threads", 4, flag, 5, "--exempt-addresses", "none")
            for _ in range(2):
                clients = at_once(lambda _, server=server: server.connect(), range(12))
                refusals = [message for message in map(try_ping, clients) if message]
                self.assertEqual([flag in message for message in refusals], [True] * 7)
                self.assertEqual(server.metrics()["tumble_clients"], 5)
                for c in clients:
                    c.close()
                eventually(lambda server=server: sum(sockets_by_loop(server)) == 1)


class Tcp(OverTcp, Spread, Case):
    def test_the_default_is_half_of_the_threads(self):
        for threads, loops in ((1, 1), (2, 1), (5, 3), (40, 16)):
            server = self.serve({"settings": SPACE}, "--threads", threads, TUMBLE_NETWORK_THREADS="")
            self.assertEqual(len(sockets_by_loop(server)), loops)
        refused = tumble("serve", "--guest", "admin", "--network-threads", 65)
        self.assertEqual(refused.returncode, 2)
        self.assertIn("--network-threads", refused.stderr)

    def test_byte_counts_cover_every_loop(self):
        server = self.serve({"settings": SPACE}, "--network-threads", 4)
        sent = received = 0
        for c in [server.connect() for _ in range(8)]:
            request = c.request("ping")
            c.socket.sendall(request)
            c.response()
            sent, received = sent + len(request), received + c.unpacker.tell()
        metrics = server.metrics()
        self.assertEqual((metrics["tumble_received_bytes_total"], metrics["tumble_sent_bytes_total"]), (sent, received))

    def test_sockets_with_no_handshake_are_closed_on_every_loop(self):
        server = self.serve(None, "--network-threads", 4, "--first-message-seconds", 1)
        self.assertTrue(all(map(is_closed, [server.raw() for _ in range(8)])))

        def has_only_the_scrape():
            with contextlib.suppress(ConnectionError):  # which has the same second to be sent in
                return sum(sockets_by_loop(server)) == 1
        eventually(has_only_the_scrape)


class Tls(OverTls, Spread, Case):
    def test_the_certificate_may_be_read_again_while_every_loop_shakes_hands(self):
        server = self.serve({"settings": SPACE}, "--network-threads", 4)

        def come_and_go(_):
            for _ in range(5):
                c = server.connect()
                server.process.send_signal(signal.SIGHUP)
                c.call("ping")
                c.close()
        at_once(come_and_go, range(6))
        eventually(lambda: "read the certificate again" in server.log())


class WebSocket(OverWebSocket, Spread, Case):
    pass


class SecureWebSocket(OverSecureWebSocket, Spread, Case):
    pass


if __name__ == "__main__":
    main()
