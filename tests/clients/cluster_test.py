"""The client libraries and the tools on real nodes, which hand over, restart and crash.

LOAD="WORLDS CLIENTS SECONDS" runs the rolling restart at another size, and prints its figures.
"""
import json
import os
import signal
import subprocess
import time

from drivers import LANGUAGES, Driver
from harness import BIN, BRICK, GROUND, PATIENCE, SECRET, SPACE, eventually, main, sphere, token
from nodes import ClusterCase
from relay import run_tool

BALL = {"shape": sphere(0.5), "mass": 1}
APART = [[100 * index, 0, 0] for index in range(4)]


def meet(cluster, clients):
    """An admin in the match, once the clients are on its node. A call that reaches a closed node is lost."""
    admin = cluster.reach("match")
    place = "match", admin.node.address
    eventually(lambda: sum((each["world"], each["node"]) == place
                           for each in admin.call("client.list")["clients"]) > len(clients))
    return admin


class Libraries(ClusterCase):
    def test_each_keeps_its_avatar_its_view_and_its_force_through_a_move_a_stop_and_a_crash(self):
        secret = self.scratch() / "secret"
        secret.write_text(SECRET)
        cluster = self.cluster(3, "--secret-file", secret)
        first, second, third = cluster.nodes
        cluster.put("match", first, settings={**SPACE, "avatar": BALL, "spawn_points": APART})
        tokens = [token(role="player", sub="ann"), "", token(role="player", sub="bob"), ""]  # two are guests
        clients = [Driver(self, language, third.address, each) for language, each in zip(LANGUAGES, tokens)]
        for client in clients:
            self.assertEqual(client.answer(), "ok")
            client.call("world.join", name="match", avatar=True)
            client.call("subscribe", format="packed", window=2, area={"follow": client.view().avatar, "radius": 50})
            client.send("body.force", body=client.view().avatar, force=[0, 30, 0], ticks=0)
        avatars = [client.view().avatar for client in clients]

        def check(ticks):
            """Each round adds 0.5 m/s by the force and 1 m/s by an impulse, unless one is lost or doubled."""
            admin = meet(cluster, clients)
            for client, avatar in zip(clients, avatars):
                client.call("body.impulse", body=avatar, impulse=[0, 0, 1])
            admin.step()
            for client, avatar in zip(clients, avatars):
                self.near(admin.state(avatar)["velocity"], [0, ticks / 2, ticks])
                view = eventually(lambda: (view := client.view()).tick == ticks and view.bodies and view)
                self.assertEqual((view.avatar, view.refusals), (avatar, []))
            return admin.node

        check(1)
        clients[0].call("hello", protocol=1, token=token(role="player", sub="ann", renewed=True))
        third.call("world.move", name="match", node=second.address)
        check(2)
        cluster.nodes.remove(second)
        second.process.terminate()
        self.assertEqual(second.process.wait(PATIENCE), 0)
        owner = check(3)
        cluster.nodes.remove(owner)
        owner.kill()
        check(4)

    def test_each_keeps_its_joints_efforts_and_speeds_through_a_move(self):
        secret = self.scratch() / "secret"
        secret.write_text(SECRET)
        cluster = self.cluster(2, "--secret-file", secret)
        first, second = cluster.nodes
        parts = [(owner, part) for owner in LANGUAGES for part in ("pushed", "released", "stopped", "motor")]
        bodies = [{**BALL, "position": [0, 2 * index, 0]} for index in range(len(parts))]
        # A player's effort needs a cap. This spring gives one, and no force.
        joints = [{"type": "slider", "a": body, "axis": [1, 0, 0], "name": f"{owner}_{part}", "owner": owner,
                   **({"motor": {"max_force": 1000}} if part == "motor" else
                      {"spring": {"stiffness": 0, "damping": 1e-6, "max_force": 1000}})}
                  for body, (owner, part) in enumerate(parts, 1)]
        cluster.put("match", first, settings=SPACE, bodies=bodies, joints=joints)
        clients = [Driver(self, each, first.address, token(role="player", sub=each), "match") for each in LANGUAGES]
        for owner, client in zip(LANGUAGES, clients):
            self.assertEqual(client.answer(), "ok")
            pushed, released, stopped, motor = (f"{owner}_{part}" for _, part in parts[:4])
            client.call("joint.drive", joints=[stopped], effort=[60], ticks=0)
            client.call("joint.drive", joints=[stopped], effort=[0])
            client.call("joint.drive", joints=[pushed, released], effort=[90, 90], ticks=0)
            client.send("joint.drive", joints=[pushed, released], effort=[30, 60], ticks=0)
            client.call("joint.drive", joints=[released], effort=[60])  # for one tick, which is before the move
            client.call("joint.set", joint=motor, motor={"speed": 1})
            client.call("joint.drive", joints=[motor], speed=[2])

        def check(speeds):
            admin = cluster.reach("match")
            admin.step()
            self.near(admin.call("joint.get")["speed"], speeds * len(clients), 0.02)

        check([0.5, 1, 0, 2])
        first.call("world.move", name="match", node=second.address)
        meet(cluster, clients)
        for client in clients:
            client.call("joint.get")  # it follows the held inputs
        check([1, 1, 0, 2])


class Tools(ClusterCase):
    def test_the_shell_tool_takes_any_node(self):
        cluster = self.cluster(2)
        first, second = cluster.nodes
        cluster.put("match", second, bodies=[{**BRICK, "velocity": [1, 0, 0]}])

        def cli(*arguments):
            done = run_tool("tumble-cli", "--connect", first.address, *arguments)
            self.assertEqual(done.returncode, 0, done.stderr)
            return json.loads(done.stdout)

        self.assertEqual(cli("--world", "match", "world.info")["bodies"], 1)
        self.assertEqual(cli("world.info", '{"world": "match"}')["bodies"], 1)
        watch = [BIN / "tumble-cli", "--connect", first.address, "--world", "match", "--seconds", "120", "watch"]
        with subprocess.Popen(watch, stdout=subprocess.PIPE) as watcher:
            snapshots = map(json.loads, watcher.stdout)
            before = next(snapshots)
            next(each for each in snapshots if each["tick"] > before["tick"])  # a move may take less than a tick
            cli("--world", "match", "node.drain", json.dumps({"node": second.address}))
            after = next(snapshot for snapshot in snapshots if snapshot.get("reset"))
            watcher.terminate()
            watcher.stdout.read()
        self.assertEqual((watcher.returncode, after["enter"]), (0, before["enter"]))
        self.assertGreater(after["tick"], before["tick"])

    def test_the_load_tester_loses_no_client_while_each_node_restarts(self):
        worlds, clients, seconds = map(int, os.environ.get("LOAD", "6 24 4").split())
        scene = {"settings": {"avatar": BALL, "spawn_points": [[0, 1, 0], [3, 1, 0]]}, "bodies": [GROUND]}
        cluster = self.cluster(3, scene=scene)
        # The restarts take as long as they take, so the run is ended by an interrupt.
        run = self.enterContext(subprocess.Popen(
            [BIN / "tumble-load", "--connect", cluster.nodes[0].address, "--json", f"--worlds={worlds}",
             f"--clients={clients}", f"--seconds={seconds + 240}", "--format=packed"],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        self.addCleanup(run.kill)
        observer = cluster.nodes[1].connect()
        eventually(lambda: sum(world["clients"] for world in observer.call("world.list")["worlds"]) > clients)
        until = time.monotonic() + seconds
        for node in list(cluster.nodes):
            cluster.nodes.remove(node)
            node.process.terminate()
            self.assertEqual(node.process.wait(PATIENCE), 0)
            cluster.start("--listen", node.address)
        time.sleep(max(until - time.monotonic(), 0))
        self.assertIsNone(run.poll(), "the run ended before the last restart")

        run.send_signal(signal.SIGINT)
        report, warnings = run.communicate(timeout=2 * PATIENCE)
        self.assertEqual(run.returncode, 1, warnings)  # as for any run that is cut short
        figures = json.loads(report)
        self.assertEqual([figures[key] for key in ("dropped", "errors", "mismatches")], [0, 0, 0], warnings)
        self.assertGreater(figures["tick_rate"], 0)
        self.assertEqual(list(cluster.places()), ["main"])
        if "LOAD" in os.environ:
            print(report)


if __name__ == "__main__":
    main()
