"""The Python client against the real server, mocks that send damage, and the shared vectors."""
import json
import math
import os
import pickle
import signal
import socket

import numpy as np

from sdk_support import DAMAGED_STREAMS, FIRST_PIECE, LAST_PIECE, ROOT, SOUND_STREAM, address, play
from harness import BRICK, GROUND, PATIENCE, SPACE, STILL, Case, main, sphere, token
from transports import certificate
import generate_python
import tumble
from tumble.packed import Decoder


class ClientCase(Case):
    def connect(self, where, **options):
        return self.enterContext(tumble.Client(where, timeout=PATIENCE, **options))

    def world(self, settings, *bodies):
        self.server = self.serve({"settings": settings, "bodies": list(bodies)})
        return self.connect(address(self.server))


class Bytes(ClientCase):
    def test_which_addresses_of_nodes_may_be_dialled(self):
        for row in json.loads((ROOT / "tests/vectors/node_addresses.json").read_text()):
            arguments = row["first"], row["token"], row["given"]
            if "dials" in row:
                self.assertEqual(tumble.route.node_address(*arguments), row["dials"])
            else:
                self.assertRaises(tumble.Disconnected, tumble.route.node_address, *arguments)

    def test_the_generated_methods_are_current(self):
        for path, source in generate_python.sources().items():
            self.assertTrue(path.read_text() == source, "run clients/python/generate_python.py")

    def test_the_shared_vectors(self):
        vectors = json.loads((ROOT / "tests/vectors/packed.json").read_text())
        for stream in vectors["streams"]:
            decoder = Decoder()
            for each in stream["bins"]:
                got = [[body, *pose] for body, pose in decoder.decode(bytes.fromhex(each["hex"]))]
                self.assertEqual([pose[:4] for pose in got], [pose[:4] for pose in each["poses"]], stream["name"])
                np.testing.assert_allclose(got, each["poses"], rtol=0, atol=1e-6)
        for stream in vectors["damaged"]:
            decoder = Decoder()
            *good, bad = map(bytes.fromhex, stream["bins"])
            for each in good:
                decoder.decode(each)
            with self.assertRaises(tumble.ProtocolError, msg=stream["name"]):
                decoder.decode(bad)

    def test_a_damaged_stream_is_an_error_and_stays_one(self):
        for name, stream in DAMAGED_STREAMS.items():
            with self.subTest(name):
                client = self.connect(play(self, stream))
                self.assertRaises(tumble.ProtocolError, client.wait_until, lambda _: False)
                self.assertRaises(tumble.ProtocolError, client.ping)

    def test_unknown_keys_are_ignored_and_a_cut_message_is_a_disconnection(self):
        client = self.connect(play(self, SOUND_STREAM + SOUND_STREAM[:-5]))
        client.wait_until(lambda mirror: 1 in mirror)
        self.assertRaisesRegex(tumble.Disconnected, "closed", client.poll, PATIENCE)


class Calls(ClientCase):
    def test_arrays_go_in_and_come_out(self):
        client = self.world(SPACE)
        self.assertEqual(client.state().position.shape, (0, 3))
        bodies = [{**BRICK, "position": np.array([x, 0, 1e6 + 0.001])} for x in (0, 9)]
        ids = np.array(client.body_create(bodies)["ids"])
        client.body_impulse(ids[1], impulse=np.float32([24, 0, 0]), angular_impulse=(0, 0, 10))
        state = client.state(ids[::-1])
        self.assertEqual(state.position.tolist(), [[9, 0, 1e6 + 0.001], [0, 0, 1e6 + 0.001]])
        np.testing.assert_allclose(state.velocity, [[2, 0, 0], [0, 0, 0]], atol=1e-6)
        np.testing.assert_allclose(state.angular_velocity[0], [0, 0, 2], atol=1e-6)

    def test_refusals_are_exceptions(self):
        client = self.world(SPACE, BRICK)
        with self.assertRaises(tumble.Refused) as caught:
            client.body_force(1, force=[math.nan, 0, 0])
        self.assertEqual(pickle.loads(pickle.dumps(caught.exception)).code, "bad_request")
        with self.assertRaises(tumble.BatchRefused) as caught:
            client.batch([("body.remove", {"bodies": [7]}), ("world.step", {})])
        self.assertEqual((caught.exception.code, caught.exception.results[1]["tick"]), ("not_found", 1))
        client.notify("body.fly", seq=4)
        with self.assertRaises(tumble.Refused) as caught:
            client.poll(PATIENCE)
        self.assertEqual((caught.exception.code, caught.exception.method), ("unknown_method", "body.fly"))
        self.assertRaises(TypeError, client.body_set, 1, data=object())
        self.assertEqual(client.ping()["tick"], 1)

    def test_a_late_response_is_not_taken_for_the_next(self):
        client = self.world(SPACE, BRICK)
        self.server.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.server.process.pid, os.WUNTRACED)
        client.timeout = 0.01
        self.assertRaises(tumble.Timeout, client.world_step)
        self.server.process.send_signal(signal.SIGCONT)
        client.timeout = PATIENCE
        self.assertEqual(client.world_info()["bodies"], 1)

    def test_a_message_larger_than_the_socket_holds(self):
        client = self.world(SPACE)
        with self.assertRaises(tumble.Refused):
            client.world_reset(state=bytes(12 << 20))
        self.assertEqual(client.ping()["tick"], 0)

    def test_notifications_outlive_a_close(self):
        observer = self.world(SPACE, BRICK)
        with tumble.Client(address(self.server)) as client:
            client.subscribe()
            for x in range(3000):
                client.notify("body.set", body=1, position=[x, 0, 0])
        self.assertEqual(observer.state().position[0, 0], 2999)

    def test_the_reason_for_a_close_is_given(self):
        server = self.serve(None, "--guest", "player")
        client = self.connect(address(server))
        self.assertRaisesRegex(tumble.Disconnected, "limit", client.call, "ping", padding=bytes(70000))

    def test_tokens_and_tls(self):
        cert, key = certificate()
        server = self.serve_with_tokens(None, "--tls-cert", cert, "--tls-key", key)
        where, ada = f"tls://{address(server)}", token(sub="ada", role="player")
        self.assertEqual(self.connect(where, token=ada + "\r\n", ca_file=cert).session["player"], "ada")
        self.assertRaises(tumble.Refused, self.connect, where, token=token("another", role="admin"), ca_file=cert)
        for ca_file in None, certificate("stranger")[0]:
            self.assertRaisesRegex(tumble.Disconnected, "verify failed", self.connect, where, ca_file=ca_file)
        # 127.1 is the same address, by a name that the certificate lacks.
        with self.assertRaisesRegex(tumble.Disconnected, "mismatch"):
            self.connect(f"tls://127.1:{server.port}", ca_file=cert)
        self.assertRaises(ValueError, self.connect, address(server), ca_file=cert)
        self.assertRaises(ValueError, self.connect, f"ws://{address(server)}")


class Snapshots(ClientCase):
    def test_the_mirror_follows_the_world_in_both_formats(self):
        heap = {"shape": sphere(0.4), "position": [0, 1, 0], "angular_velocity": [1, 2, 3],
                "repeat": {"count": [3, 3, 3], "step": [0.9, 1, 0.9]}}
        for form, tolerance in ("plain", 1e-7), ("packed", 3e-3):
            client = self.world(STILL, GROUND, {**BRICK, "name": "a", "position": [-9, 2, 0]}, heap)
            client.subscribe(format=form, window=2, precise=["a"])
            for turn in range(20):
                if turn == 8:
                    client.batch([("body.remove", {"bodies": [5]}), ("body.set", {"body": 2, "name": "b"}),
                                  ("body.set", {"body": 3, "name": "a"})])
                tick = client.world_step(ticks=3)["tick"]
                client.wait_until(lambda mirror: mirror.tick == tick)
                seen, true = client.mirror.state(), client.state()
                self.assertEqual(seen.ids.tolist(), true.ids.tolist())
                np.testing.assert_allclose(seen.position, true.position, rtol=0, atol=tolerance)
                np.testing.assert_allclose(abs((seen.rotation * true.rotation).sum(axis=1)), 1, atol=1e-5)
                np.testing.assert_allclose(seen.velocity[1], true.velocity[1], atol=1e-6)
                self.assertEqual(np.isnan(seen.velocity[2]).all(), form == "packed")
            self.assertEqual(client.mirror.state(["a", "b"]).ids.tolist(), [3, 2])
            self.assertRaises(KeyError, client.mirror.state, [5])
            client.world_reset(settings=STILL, bodies=[BRICK])
            client.wait_until(lambda mirror: len(mirror) == 1 and "a" not in mirror)

    def test_the_mirror_is_complete_only_after_the_last_piece(self):
        client = self.connect(play(self, FIRST_PIECE + LAST_PIECE))
        self.assertFalse(client.mirror.complete)
        client.wait_until(lambda mirror: mirror.number == 1)
        self.assertEqual((client.mirror.complete, len(client.mirror)), (False, 1))
        client.wait_until(lambda mirror: mirror.complete)
        self.assertEqual(len(client.mirror), 2)

    def test_complete_is_of_the_newest_subscription(self):
        client = self.world(SPACE, BRICK, {**BRICK, "position": [99, 0, 0]})
        client.batch([("subscribe", {"area": {"follow": 1, "radius": 5}}), ("world.step", {"ticks": 20000})])
        client.wait_until(lambda mirror: mirror.complete)
        self.assertEqual(len(client.mirror), 1)
        client.subscribe()
        client.wait_until(lambda mirror: mirror.complete)
        self.assertEqual(len(client.mirror), 2)

    def test_a_subscriber_is_told_when_another_destroys_its_world(self):
        admin = self.world(SPACE)
        admin.world_create("lab", settings=SPACE)
        client = self.connect(address(self.server), world="lab")
        admin.world_join(name="lab")
        for each in admin, client:
            each.subscribe()
        admin.world_destroy("lab")
        self.assertRaisesRegex(tumble.WorldDestroyed, "lab", client.wait_until, lambda _: False)
        admin.ping()
        admin.poll()
        self.assertEqual((client.mirror.complete, client.world_join(name="main")["tick"]), (False, 0))


class Silence(ClientCase):
    def test_a_silent_server_is_noticed_with_nothing_pending(self):
        client = self.connect(play(self), silence_timeout=2)
        self.assertTrue(client._follower.connection.link._socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        self.assertRaisesRegex(tumble.Disconnected, "silent", client.poll, PATIENCE)

    def test_an_idle_server_is_not_taken_for_dead(self):
        client = self.connect(address(self.serve()), silence_timeout=4)
        self.assertFalse(client.poll(4.5))
        self.assertEqual(client.world_info()["bodies"], 0)


class Lockstep(ClientCase):
    def test_a_step_is_one_request_and_obeys_newton(self):
        client = self.world(SPACE, {**BRICK, "name": "brick"}, {**BRICK, "position": [0, 9, 0]})
        lockstep, before = tumble.Lockstep(client, [2, "brick"]), client._follower.connection.last_id
        state = lockstep.step({"brick": [24, 0, 0]}, np.array([[0, 0, 5], [0, 0, 0]]), ticks=60)
        self.assertEqual((client._follower.connection.last_id - before, state.tick), (1, 60))
        np.testing.assert_allclose(state.position, [[0, 9, 0], [1, 0, 0]], atol=1e-4)
        np.testing.assert_allclose(state.angular_velocity[0], [0, 0, 1], atol=1e-4)
        np.testing.assert_allclose(lockstep.step().velocity[1], [2, 0, 0], atol=1e-4)
        self.assertEqual(lockstep.reset().tick, 0)
        again = lockstep.step([[0, 0, 0], [24, 0, 0]], {2: [0, 0, 5]}, ticks=60)
        self.assertEqual(again.position.tolist(), state.position.tolist())

    def test_a_bad_action_does_not_step(self):
        client = self.world(STILL, GROUND, {**BRICK, "position": [0, 1.5, 0], "report_contacts": True})
        lockstep = tumble.Lockstep(client, [2])
        for forces in [1, 0, 0], {2: 5}, {2: [math.nan, 0, 0]}, {9: [1, 0, 0]}:
            self.assertRaises((ValueError, KeyError), lockstep.step, forces)
        self.assertRaises(ValueError, lockstep.step, ticks=0)
        self.assertEqual(lockstep.step(ticks=30).tick, 30)
        self.assertEqual(lockstep.events[0]["type"], "contact_begin")


if __name__ == "__main__":
    main()
