"""Python's Ensemble and pipelined calls, the manual's sample, and the sampling controller."""
import os
import re
import subprocess
import sys

import numpy as np

from sdk_support import ROOT, address, samples
from harness import BRICK, SPACE, Case, main
from nodes import ClusterCase

import tumble

RAILS = {"settings": SPACE, "bodies": [BRICK, {**BRICK, "position": [0, 9, 0]}],
         "joints": [{"name": "rail", "type": "slider", "a": 1, "axis": [1, 0, 0]}]}


class Ensembles(Case):
    def python(self, *arguments):
        done = subprocess.run([sys.executable, "-B", *arguments], capture_output=True, text=True, timeout=240,
                              env={**os.environ, "PYTHONPATH": str(ROOT / "clients/python")})
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def test_arrays_have_a_row_for_each_copy(self):
        client = self.enterContext(tumble.Client(address(self.serve(RAILS))))
        with tumble.Ensemble(client, "main", 3, joints=["rail"], bodies=[2]) as copies:
            state = copies.step([12, 24, 36], force=[[0, 0, 12]], ticks=60)
            np.testing.assert_allclose(state.speed, [[1], [2], [3]], 1e-4)
            np.testing.assert_allclose(state.velocity, [[[0, 0, 1]]] * 3, 1e-4)
            np.testing.assert_allclose(copies.copy([2, 0], [0, 2]).speed, [[3], [2], [1]], 1e-4)
            state = copies.reset([False, True, False], value=[[5]], speed=[-1])
            np.testing.assert_allclose([state.value[1, 0], *state.speed[:, 0]], [5, 3, -1, 1], 1e-4)
            self.assertEqual(copies.step(reset=[0]).tick.tolist(), [1, 1, 61])
            self.assertEqual(copies.reset([]).tick.tolist(), [1, 1, 61])
            copies.reset()
            self.assertEqual(set(copies.hashes()), {client.world_info(hash=True)["hash"]})

            for bad in (lambda: copies.step([[1, 2, 3]]), lambda: copies.reset([True]), lambda: copies.reset([-1]),
                        lambda: copies.copy(0.5)):
                self.assertRaises(ValueError, bad)
            self.assertRaises(tumble.Refused, copies.step, [0, np.nan, 0])
        self.assertRaises(ValueError, copies.step)

    def test_pipelined_calls_keep_their_order_and_their_own_errors(self):
        client = self.enterContext(tumble.Client(address(self.serve(RAILS))))
        client.body_create([{**BRICK, "position": [0, 20, 0], "repeat": {"count": [20, 1, 20], "step": [5, 0, 5]}}])
        pending = [(client.submit("world.step"), client.submit("body.get")) for _ in range(200)]
        refused = client.submit("body.info", body=999)
        self.assertEqual([read.result()["tick"] for _, read in reversed(pending)], list(range(200, 0, -1)))
        self.assertRaises(tumble.Refused, refused.result)

    def test_the_manual_and_the_example(self):
        server = self.serve()
        code = "".join(samples("ensembles.md", "python", server))
        self.assertEqual(self.python("-c", code).splitlines(), re.findall(r"print\(.*\)  # (.*)", code))
        said = self.python(ROOT / "clients/python/examples/swing_up.py", "--connect", address(server),
                           "--samples", "32", "--seconds", "4")
        position, degrees = map(float, re.findall(r"-?\d+\.\d+", said))
        self.assertTrue(abs(position) < 1.5 and abs(degrees) < 10, said)


class InACluster(ClusterCase):
    def test_it_finds_its_worlds_node_and_says_when_it_has_gone(self):
        cluster = self.cluster(2)
        first, second = cluster.nodes
        cluster.put("lab", second, **RAILS)
        client = self.enterContext(tumble.Client(first.address))
        copies = tumble.Ensemble(client, "lab", 2)
        np.testing.assert_allclose(copies.step([12, 24], ticks=60).speed, [[1], [2]], 1e-4)
        first.call("world.move", name="lab", node=first.address)
        other = tumble.Ensemble(client, "lab", 2)
        self.assertRaises(tumble.Disconnected, copies.step)
        self.assertEqual(other.step().tick.tolist(), [1, 1])


if __name__ == "__main__":
    main()
