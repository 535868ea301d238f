"""Client and body churn against a server with --data: do its memory, descriptors and disk use stay flat?

It prints a line for each period, then a verdict, and exits with status 1 on growth.
"""
import argparse
import collections
import os
import pathlib
import random
import statistics
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import BRICK, GROUND, SECRET, Server, box, sphere  # noqa: E402

SAMPLES = 20
PLAYERS, BODIES = 20, 300
ROUND_SECONDS = 0.02
JOURNAL_KIB, HISTORY_MIB = 512, 2
SCENE = {"settings": {"avatar": {"shape": sphere(0.5)}, "spawn_points": [[30, 1, 0]], "history": 0.2},
         "bodies": [GROUND]}


class Churn:
    """In each round a player comes and one goes, and so do some bodies; now and then a whole world does."""

    def __init__(self, server):
        self.server, self.admin = server, server.connect(sub="admin", role="admin")
        self.players, self.bodies = collections.deque(), collections.deque()
        self.dice, self.rounds = random.Random(1), 0

    def change_players(self):
        player = self.server.connect(sub=f"player {self.rounds}", role="player")
        self.server.clients.remove(player)
        avatar = player.call("world.join", name="main", avatar=True)["avatar"]
        player.call("subscribe", format=self.dice.choice(["plain", "packed"]), area={"follow": avatar, "radius": 40})
        player.notify("body.force", body=avatar, force=[0, 0, 500], ticks=0, key="walk")
        self.players.append(player)
        if len(self.players) > PLAYERS:
            self.players.popleft().close()

    def change_bodies(self):
        spot = self.dice.uniform
        made = [{"shape": box(spot(0.5, 1), 1, 1), "position": [spot(-15, 15), spot(1, 5), spot(-15, 15)],
                 "name": f"body {self.rounds}.{i}", "data": self.rounds, "report_contacts": True} for i in range(5)]
        ids = self.admin.call("body.create", bodies=made)["ids"]
        self.admin.call("joint.create", joints=[{"type": "distance", "a": ids[0], "b": ids[1],
                                                 "anchor": made[0]["position"], "anchor_b": made[1]["position"]}])
        self.bodies.extend(ids)
        if len(self.bodies) > BODIES:
            self.admin.call("body.remove", bodies=[self.bodies.popleft() for _ in ids])

    def play_round(self):
        self.rounds += 1
        self.change_players()
        self.change_bodies()
        if self.rounds % 10 == 0:
            self.admin.call("world.create", name=f"world {self.rounds}", bodies=[GROUND, BRICK])
            self.admin.call("world.destroy", name=f"world {self.rounds}")


def disk_megabytes(folder):
    total = 0
    for path in folder.glob("*-main.world/*"):
        try:
            total += path.stat().st_blocks * 512
        except FileNotFoundError:  # pruned meanwhile
            pass
    return total / 2**20


def soak(server, data, seconds):
    churn, samples, start = Churn(server), [], time.monotonic()
    print("seconds   rounds  bodies  memory MB  descriptors  disk MB  entries")
    for sample in range(1, SAMPLES + 1):
        while (now := time.monotonic()) < start + seconds * sample / SAMPLES:
            churn.play_round()
            time.sleep(max(0.0, now + ROUND_SECONDS - time.monotonic()))
        samples.append((server.megabytes(), len(os.listdir(f"/proc/{server.process.pid}/fd")), disk_megabytes(data),
                        len(os.listdir(data))))
        print("{:7.0f} {:8} {:7} {:10.1f} {:12} {:8.1f} {:8}".format(
            now - start, churn.rounds, churn.admin.call("world.info")["bodies"], *samples[-1]), flush=True)
    return samples


def judge(samples):
    """Holds the last quarter of the run against the second; the first is for warming up."""
    quarter = SAMPLES // 4
    (memory, files, _, entries), (late_memory, late_files, _, late_entries) = (
        map(statistics.median, zip(*part)) for part in (samples[quarter:2 * quarter], samples[-quarter:]))
    disk, disk_bound = max(sample[2] for sample in samples), HISTORY_MIB + JOURNAL_KIB / 1024 + 2
    is_flat = (late_memory <= 1.05 * memory + 1 and late_files <= files + 2 and late_entries <= entries + 1
               and disk <= disk_bound)
    print(f"{'flat' if is_flat else 'GROWING'}: memory {memory:.1f} to {late_memory:.1f} MB, descriptors {files} to "
          f"{late_files}, disk at most {disk:.1f} MB (bound {disk_bound:.1f})")
    return is_flat


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as scratch:
        secret, data = pathlib.Path(scratch, "secret"), pathlib.Path(scratch, "data")
        secret.write_text(SECRET, encoding="utf-8")
        server = Server(SCENE, "--data", data, "--secret-file", secret, "--avatar-seconds", 1,
                        "--journal-kib", JOURNAL_KIB, "--history-mib", HISTORY_MIB)
        try:
            samples = soak(server, data, seconds)
        finally:
            server.stop()
    return 0 if judge(samples) else 1


if __name__ == "__main__":
    sys.exit(main())
