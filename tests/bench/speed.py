"""Steps each scene on Tumble, and on any peers, and prints times by phase, peak memory and quality.

A peer is a program that takes the command line of `tumble run`. Programs take turns, so that noise falls on all alike.
"""
import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile

import numpy as np
from scenes import SCENES, Outcome


def step(program, path, ticks, threads, *flags):
    """The run's summary and peak memory. GNU time measures that, since a child of ours starts as large as we are."""
    command = ["/usr/bin/time", "-f", "%M", program, "run", path, "--ticks", str(ticks), "--threads", str(threads)]
    done = subprocess.run([*command, "--json", *flags], capture_output=True, text=True, check=True)
    return {**json.loads(done.stdout), "peak_mb": int(done.stderr.split()[-1]) / 1024}


def traced(program, path, scene, threads):
    summary = step(program, path, scene.ticks, threads, "--trace", path + ".csv", "--every", str(scene.ticks))
    rows = np.loadtxt(path + ".csv", delimiter=",", skiprows=1).reshape(2, summary["bodies"], -1)
    return {**summary, "quality": scene.quality(Outcome(rows[..., 2:5], rows[..., 9:12], scene.ticks / 60))}


def mean_ms(runs):
    return statistics.median(run["step_ms"]["mean"] for run in runs)


def measure(name, folder, args):
    """Prints one scene's lines. Returns whether Tumble's quality holds."""
    scene, path, programs = SCENES[name], os.path.join(folder, name + ".json"), [args.tumble, *args.peers]
    with open(path, "w", encoding="utf-8") as out:
        json.dump(scene.make(np.random.default_rng(args.seed)), out)
    runs = [[traced(program, path, scene, args.threads)] for program in programs]
    others = {threads: [] for threads in args.also_threads}
    for done in range(args.rounds):
        for program, own in zip(programs, runs) if done else []:
            own.append(step(program, path, scene.ticks, args.threads))
        for threads, own in others.items():
            own.append(step(args.tumble, path, scene.ticks, threads))
    ratio = f": x{min(map(mean_ms, runs[1:])) / mean_ms(runs[0]):.2f} the faster peer" if args.peers else ""
    print(name + ratio)
    for program, own in zip(programs, runs):
        print(f"  {os.path.basename(program):12} {mean_ms(own):7.2f} ms {min(run['peak_mb'] for run in own):6.0f} MB"
              f"  {own[0]['quality']:.3g} {scene.unit}")
    phases = {phase: statistics.median(run["phase_ms"][phase] for run in runs[0]) for phase in runs[0][0]["phase_ms"]}
    print("  by phase:    " + ", ".join(f"{phase} {ms:.2f}" for phase, ms in phases.items() if ms >= 0.005))
    for threads, own in others.items():
        print(f"  {threads:2} threads   {mean_ms(own):7.2f} ms, x{mean_ms(own) / mean_ms(runs[0]):.2f} the time")
    holds = runs[0][0]["quality"] <= scene.limit
    print("" if holds else f"  QUALITY is over its limit of {scene.limit:g}\n", end="", flush=True)
    return holds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tumble")
    parser.add_argument("peers", nargs="*")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--also-threads", type=lambda text: [int(n) for n in text.split(",")], default=[],
                        metavar="N,N", help="also run Tumble with these thread counts")
    parser.add_argument("--scenes", default=",".join(SCENES))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if all([measure(name, folder, args) for name in args.scenes.split(",")]) else 1


if __name__ == "__main__":
    sys.exit(main())
