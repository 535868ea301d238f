"""The server's heartbeats, and how the Python client and the tools on the C client tell a dead server by them."""
import concurrent.futures
import select
import signal
import socket
import threading
import time

from sdk_support import address
from harness import BRICK, SPACE, Case, eventually, main
from relay import Relay, run_tool
import tumble

ENDLESS = 2 ** 50  # ticks
SILENCE_S = 4  # heartbeats may be a second apart, and the rest is for a machine that stalls


class Heartbeats(Case):
    def test_they_go_only_to_a_busy_client_that_asked(self):
        server = self.serve({"settings": SPACE})
        asker, idler, other = (server.connect() for _ in range(3))
        for client in asker, idler:
            client.call("ping", heartbeat=True)
        for client in asker, other:
            client.send("world.step", ticks=ENDLESS)
        for _ in range(3):
            self.assertEqual(asker.notice("heartbeat"), {"bytes": 0})
        self.assertEqual(select.select([idler.socket, other.socket], [], [], 0)[0], [])

    def test_they_go_to_a_client_that_is_slow_to_send_a_message(self):
        client = self.serve().connect()
        client.call("ping", heartbeat=True)
        request = client.request("world.reset", state=bytes(10000))
        client.socket.settimeout(0.1)
        for at in range(len(request) - 1):
            client.socket.sendall(request[at:at + 1])
            try:
                self.assertEqual(client.notice("heartbeat"), {"bytes": 0})
                return
            except socket.timeout:
                self.assertLess(at, 300)


class Clients(Case):
    def setUp(self):
        self.pool = self.enterContext(concurrent.futures.ThreadPoolExecutor(8))

    def freeze(self, server):
        server.process.send_signal(signal.SIGSTOP)
        self.addCleanup(server.process.send_signal, signal.SIGCONT)

    def step_in_python(self, where):
        with tumble.Client(where, timeout=None, silence_timeout=SILENCE_S) as client:
            with self.assertRaises(tumble.Disconnected) as caught:
                client.world_step(ticks=ENDLESS)
        return str(caught.exception)

    def run_cli(self, where, *arguments):
        return run_tool("tumble-cli", "--connect", where, "--silence", SILENCE_S, *arguments).stderr

    def start_steps(self, where):
        return [self.pool.submit(self.step_in_python, where),
                self.pool.submit(self.run_cli, where, "world.step", f'{{"ticks": {ENDLESS}}}')]

    def assert_timed_out(self, waits):
        for wait in waits:
            self.assertRegex(wait.result(), f"silent for {SILENCE_S} s|timeout: no answer")

    def test_a_long_step_outlasts_the_timeout_until_the_link_goes_half_open_or_the_server_freezes(self):
        server = self.serve({"settings": SPACE})
        flowing = threading.Event()
        flowing.set()
        self.addCleanup(flowing.set)
        relay = self.enterContext(Relay(server, meddle=lambda _: flowing.wait()))
        relayed, direct = self.start_steps(address(relay)), self.start_steps(address(server))
        direct.append(self.pool.submit(self.run_cli, address(server), "watch"))
        observer = server.connect()
        eventually(lambda: observer.call("world.list")["worlds"][0]["clients"] == 6)
        time.sleep(SILENCE_S + 1)
        self.assertFalse(any(wait.done() for wait in relayed + direct))
        flowing.clear()
        self.assert_timed_out(relayed)
        self.assertFalse(any(wait.done() for wait in direct))
        self.freeze(server)
        self.assert_timed_out(direct)

    def test_the_load_tester_does_not_outstay_a_frozen_server(self):
        server = self.serve({"settings": {"gravity": [0, 0, 0]}, "bodies": [BRICK]})
        run = self.pool.submit(run_tool, "tumble-load", "--connect", address(server), "--clients", 2, "--seconds", 50)
        observer = server.connect()
        eventually(lambda: observer.state(1)["velocity"][2])
        self.freeze(server)
        self.assertEqual(run.result().returncode, 1)
        self.assertIn("no answer from", run.result().stderr)


if __name__ == "__main__":
    main()
