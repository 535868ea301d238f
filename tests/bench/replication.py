#!/usr/bin/python3
"""Measures what clients cost the server, with tumble-load on the same machine, over loopback.

    tests/bench/replication.py BUILD_FOLDER [clients] [crowd] [areas] [worlds] [matches] [stalled]

Each case takes about a minute. The exit status is 1 if a figure misses its target.
"""
import contextlib
import json
import math
import os
import pathlib
import random
import re
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
from scenes import SCENES

ARENA = json.loads((pathlib.Path(__file__).parents[2] / "docs/examples/arena.json").read_text(encoding="utf-8"))
SETTLE_S, MEASURE_S = 2, 5
SPACING_M = 4
missed = []


def report(what, figure, unit="", most=None, least=None):
    target = f" (at most {most:g})" if most is not None else f" (at least {least:g})" if least is not None else ""
    good = (most is None or figure <= most) and (least is None or figure >= least)
    verdict = "    " if not target else "ok  " if good else "MISS"
    print(f"{verdict} {what}: {figure:.4g} {unit}".rstrip() + target, flush=True)
    if not good:
        missed.append(what)


def cpu_seconds(process):
    tasks = pathlib.Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


class Server:
    def __init__(self, build, process):
        self.build, self.process = build, process
        self.address = re.search(r"tcp://(\S+)", process.stdout.readline())[1]

    def resident_kib(self):
        return int(re.search(r"VmRSS:\s+(\d+)", pathlib.Path(f"/proc/{self.process.pid}/status").read_text())[1])

    def cores(self, seconds=MEASURE_S, beside=None):
        """Also warns if programs other than this and `beside` took a part of the machine."""
        def usage():
            ours = cpu_seconds(self.process), cpu_seconds(beside) if beside else 0
            idle = int(pathlib.Path("/proc/stat").read_text().split()[4]) / os.sysconf("SC_CLK_TCK")
            return time.monotonic(), *ours, idle

        before = usage()
        time.sleep(seconds)
        elapsed, server, tester, idle = (now - then for now, then in zip(usage(), before))
        others = os.cpu_count() - (server + tester + idle) / elapsed
        if others > 0.25:
            print(f"other programs used {others:.2f} cores, so these figures are too high", file=sys.stderr)
        return server / elapsed

    def call(self, method, **params):
        command = [self.build / "bin/tumble-cli", "--connect", self.address, method, json.dumps(params)]
        return json.loads(subprocess.run(command, capture_output=True, check=True, timeout=60).stdout)

    def load(self, seconds=MEASURE_S, settle_s=SETTLE_S, may_fail=False, **flags):
        """The tester's result, with the server's `cores` and `resident_kib` while all its clients were there."""
        command = [self.build / "bin/tumble-load", "--connect", self.address, "--json"]
        for name, value in {"seconds": settle_s + seconds, "format": "packed", **flags}.items():
            command += [f"--{name}", str(value)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as tester:
            try:
                # If the server has been given cores of its own, the tester takes the others.
                everywhere = os.sched_getaffinity(0)
                os.sched_setaffinity(tester.pid, everywhere - os.sched_getaffinity(self.process.pid) or everywhere)
                time.sleep(settle_s)
                ours = {"cores": self.cores(seconds, tester), "resident_kib": self.resident_kib()}
                result = json.loads(tester.communicate(timeout=60)[0])
            finally:
                tester.kill()
        if (result["dropped"] or result["errors"]) and not may_fail:
            sys.exit(f"the run failed: {result}")
        return {**result, **ours, "snapshot_bytes": result["bytes_per_second"] / result["snapshots_per_second"]}


@contextlib.contextmanager
def running(build, *command):
    settings = {**os.environ, "TUMBLE_HTTP": "off", "TUMBLE_GUEST": "admin"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
                          env=settings) as process:
        try:
            yield Server(build, process)
        finally:
            process.kill()


@contextlib.contextmanager
def tumble(build, scene, *prefix):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(scene, file)
        file.flush()
        with running(build, *prefix, build / "bin/tumble", "serve", file.name, "--listen", "127.0.0.1:0") as server:
            yield server


def bare_load(build, like, **flags):
    """The same load, with snapshots of the same size, on a program that only reads and writes."""
    with running(build, build / "tests/bare_server", str(round(like["snapshot_bytes"]))) as server:
        return server.load(clients=like["clients"], verify=0, **flags)


def drifting(count, watched=None):
    """Small balls that drift and tumble over a square, in an order that has nothing to do with where they are.

    With `watched`, only that many are dynamic, in a square of their own, so the tester's clients all follow those.
    """
    chance = random.Random(count)

    def square(size, left, motion):
        across = math.ceil(math.sqrt(size))
        return [{"shape": "ball", "motion": motion,
                 "position": [left + SPACING_M * (i % across), chance.uniform(-2, 2), SPACING_M * (i // across)],
                 "velocity": [chance.uniform(-0.5, 0.5), 0, chance.uniform(-0.5, 0.5)],
                 "angular_velocity": [chance.uniform(-1, 1) for _ in range(3)]} for i in range(size)]

    watched = watched or count
    bodies = square(watched, 0, "dynamic") + square(count - watched, SPACING_M * math.sqrt(watched) + 50, "kinematic")
    chance.shuffle(bodies)
    return {"settings": {"gravity": [0, 0, 0]}, "shapes": {"ball": {"type": "sphere", "radius": 0.2}}, "bodies": bodies}


def radius_for(seen, count):
    """Areas near the square's edge are partly empty, so a smaller world needs a larger radius for the same mean."""
    radius = SPACING_M * math.sqrt(seen / math.pi)
    return radius / math.sqrt(1 - 8 * radius / (3 * math.pi * SPACING_M * math.sqrt(count))) / 1.02


def clients(build):
    few_count, many_count = 100, 1000
    with tumble(build, ARENA) as server:
        time.sleep(3)
        few, many = server.load(clients=few_count), server.load(clients=many_count)
    added_us = 1e6 * (many["cores"] - few["cores"]) / (many_count - few_count)
    bare_us = 1e6 * (bare_load(build, many)["cores"] - bare_load(build, few)["cores"]) / (many_count - few_count)
    report("1,000 clients on arena", many["tick_rate"], "ticks a second", least=59)
    report("  snapshots for each", many["snapshots_per_second"], "a second", least=19)
    report("  input to snapshot, p99", many["ack_ms"]["p99"], "ms", most=100)
    report("  size", many["bits_per_body"], "bits for each body update")
    report("  server", many["cores"], "cores")
    report("CPU for each added client", added_us, "us a second")
    report("  of the bare program", bare_us, "us a second")
    report("  ratio", added_us / bare_us, most=2)


def holds(result):
    return (result["tick_rate"] or 0) >= 59 and result["snapshots_per_second"] >= 19 and \
        (result["ack_ms"]["p99"] or math.inf) <= 100 and not result["dropped"] and not result["errors"]


def crowd(build):
    """With few commands too, since sending those is most of the tester's work."""
    for commands in (20, 1):
        with tumble(build, ARENA) as server:
            time.sleep(3)
            result = server.load(settle_s=4, may_fail=True, clients=5000, commands=commands)
        report(f"5,000 clients on arena, sending commands at {commands} Hz", result["tick_rate"] or 0,
               "ticks a second", least=59)
        report("  snapshots for each", result["snapshots_per_second"], "a second", least=19)
        report("  input to snapshot, p99", result["ack_ms"]["p99"] or math.inf, "ms", most=100)
        report("  drops and errors", result["dropped"] + result["errors"], most=0)
        report("  server", result["cores"], "cores")
        report("  tester", result["tester"]["cpu"], "cores")
        report("  its commands, p99", result["tester"]["late_p99_ms"] or 0, "ms late", most=20)


def matches(build):
    """The whole server is held to one core. Its clients' random pushes make each copy of the world go its own way."""
    players, first, most = 8, 16, 250
    one_core = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
    with tumble(build, SCENES["match"].make(np.random.default_rng(1)), *one_core) as server:
        def trial(count):
            result = server.load(may_fail=True, worlds=count, clients=players * count, verify=0)
            print(f"     {count} worlds: {result['cores']:.2f} cores, {result['tick_rate']} ticks a second, "
                  f"p99 {result['ack_ms']['p99']} ms", flush=True)
            return result

        time.sleep(3)
        # It doubles the count until one fails, and then bisects to within 5%.
        passed, failed, best = 0, most + 1, None
        while failed - passed > max(1, passed // 20):
            count = (passed + failed) // 2 if failed <= most else min(max(2 * passed, first), most)
            result = trial(count)
            if holds(result):
                passed, best = count, result
            else:
                failed = count
    report(f"worlds of match on one core, with {players} clients each", passed, least=120)
    if best:
        report("  CPU for a world's tick, with its clients",
               1e6 * best["cores"] / (best["worlds"] * best["tick_rate"]), "us")


def areas(build):
    def snapshot_us(result, idle_cores=0):
        return 1e6 * (result["cores"] - idle_cores) / (result["clients"] * result["snapshots_per_second"])

    # Spread over the larger world, areas also overlap less, so more bodies are encoded. Both layouts are measured.
    costs = []
    for count, watched in ((5000, 5000), (50000, 5000), (50000, 50000)):
        with tumble(build, drifting(count, watched)) as server:
            time.sleep(1)
            before = server.cores(3)
            result = server.load(clients=500, commands=0, radius=radius_for(200, watched))
            time.sleep(0.5)
            costs.append(snapshot_us(result, (before + server.cores(3)) / 2))
        report(f"500 areas over {watched:,} of {count:,} bodies", result["tick_rate"], "ticks a second", least=59)
        report("  bodies in a snapshot", 8 * result["snapshot_bytes"] / result["bits_per_body"])
        report("  CPU for a snapshot", costs[-1], "us")
        if count > 5000:
            report("  over that in the small world", costs[-1] / costs[0], most=1.5)
    bare_us = snapshot_us(bare_load(build, result, commands=0))
    report("CPU for the bare write", bare_us, "us")
    report("  the dearest snapshot over that", max(costs) / bare_us, most=5)


def worlds(build):
    pile = [{"shape": {"type": "plane"}, "motion": "static"},
            {"shape": {"type": "box", "size": [1, 1, 1]}, "position": [0, 0.5, 0],
             "repeat": {"count": [60, 10, 60], "step": [1.1, 1, 1.1]}}]
    with tumble(build, drifting(100)) as server:
        calm = server.load(worlds=200, clients=800)
        report("the slowest of 200 worlds", calm["tick_rate"], "ticks a second", least=59)
        report("  server", calm["cores"], "cores")
        server.call("world.create", name="overloaded", settings={"sleep": False}, bodies=pile)
        start = time.monotonic()
        busy = server.load(worlds=200, clients=800)
        ticks = server.call("world.info", world="overloaded")["tick"]
        report("an overloaded world", ticks / (time.monotonic() - start), "ticks a second", most=45)
        report("  the slowest of the 200 beside it", busy["tick_rate"], "ticks a second", least=57)
        report("  their input to snapshot, p99", busy["ack_ms"]["p99"], "ms")


def stalled(build):
    for format_name, count in (("packed", 300), ("plain", 30)):
        results = []
        for stalled_count in (0, 100):
            with tumble(build, ARENA) as server:
                results.append(server.load(seconds=9, clients=count, format=format_name, stalled=stalled_count))
        alone, beside = results
        report(f"{count} {format_name} clients, p99", alone["ack_ms"]["p99"], "ms")
        report("  rise with 100 stalled", 100 * (beside["ack_ms"]["p99"] / alone["ack_ms"]["p99"] - 1), "%", most=20)
        report("  memory for each stalled", (beside["resident_kib"] - alone["resident_kib"]) / 100, "KiB", most=256)


def main():
    cases = {case.__name__: case for case in (clients, crowd, areas, worlds, matches, stalled)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(cases):
        sys.exit(__doc__)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for name in sys.argv[2:] or cases:
        cases[name](pathlib.Path(sys.argv[1]))
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
