"""Steps each scene on Tumble, and on any peers, and prints mean and p99 times, peak memory and quality.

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
from scenes import SCENES, read_outcome


def step(program, path, ticks, threads, *flags):
    """The run's summary and peak memory. GNU time measures that, since a child of ours starts as large as we are."""
    command = ["/usr/bin/time", "-f", "%M", program, "run", path, "--ticks", str(ticks), "--threads", str(threads)]
    done = subprocess.run([*command, "--json", *flags], capture_output=True, text=True, check=True)
    return {**json.loads(done.stdout), "peak_mb": int(done.stderr.split()[-1]) / 1024}


def traced(program, path, scene, threads):
    summary = step(program, path, scene.ticks, threads, "--trace", path + ".csv", "--every", str(scene.ticks))
    return {**summary, "quality": scene.quality(read_outcome(path + ".csv", scene.ticks))}


def step_ms(runs, figure="mean"):
    return statistics.median(run["step_ms"][figure] for run in runs)


def write_scene(path, scene):
    with open(path, "w", encoding="utf-8") as out:
        json.dump(scene, out)
    return path


def with_bullets(scene):
    """Tumble's collision is always continuous. A peer's must be asked for."""
    return {**scene, "bodies": [body if "motion" in body else {**body, "bullet": True} for body in scene["bodies"]]}


def by_phase(runs):
    phases = {phase: statistics.median(run["phase_ms"][phase] for run in runs) for phase in runs[0]["phase_ms"]}
    return ", ".join(f"{phase} {ms:.3f}" for phase, ms in phases.items() if ms >= 0.01 * step_ms(runs))


def speed_up(scene, runs):
    """Over the fastest peer whose quality holds, or the fastest of all if none's does."""
    peers = [own for own in runs[1:] if own[0]["quality"] <= scene.limit] or runs[1:]
    mean, p99 = (min(step_ms(own, figure) for own in peers) / step_ms(runs[0], figure) for figure in ("mean", "p99"))
    return f": x{mean:.2f} the fastest peer, x{p99:.2f} at p99"


def print_prediction(tumble, path, ticks, cores):
    run = step(tumble, path, ticks, 1, "--predict-cores", str(cores))
    work, critical = run["prediction"]["work_ms"], run["prediction"]["critical_path_ms"]
    print(f"  predicted on {cores:2} cores: x{work / step_ms([run]):.1f} one core; work {work:.2f} ms,"
          f" critical path {critical:.2f} ms; {by_phase([run])}")


def measure(name, folder, args):
    """Prints one scene's lines. Returns whether Tumble's quality holds."""
    scene, programs = SCENES[name], [args.tumble, *args.peers]
    made = scene.make(np.random.default_rng(args.seed))
    path = write_scene(os.path.join(folder, name + ".json"), made)
    peers_path = write_scene(path + ".peers", with_bullets(made)) if scene.has_bullets else path
    paths = [path] + [peers_path] * len(args.peers)

    runs = [[traced(program, file, scene, args.threads)] for program, file in zip(programs, paths)]
    others = {threads: [] for threads in args.also_threads}
    for done in range(args.rounds):
        for program, file, own in zip(programs, paths, runs) if done else []:
            own.append(step(program, file, scene.ticks, args.threads))
        for threads, own in others.items():
            own.append(step(args.tumble, path, scene.ticks, threads))

    print(name + (speed_up(scene, runs) if args.peers else ""))
    for program, own in zip(programs, runs):
        print(f"  {os.path.basename(program):12} mean {step_ms(own):8.3f} ms, p99 {step_ms(own, 'p99'):8.3f} ms"
              f" {min(run['peak_mb'] for run in own):6.0f} MB  {own[0]['quality']:.3g} {scene.unit}")
    print("  by phase:    " + by_phase(runs[0]))
    for threads, own in others.items():
        print(f"  {threads:2} threads   mean {step_ms(own):8.3f} ms, x{step_ms(own) / step_ms(runs[0]):.2f} the time")
    for cores in args.predict_cores:
        print_prediction(args.tumble, path, scene.ticks, cores)
    holds = runs[0][0]["quality"] <= scene.limit
    print("" if holds else f"  QUALITY is over its limit of {scene.limit:g}\n", end="", flush=True)
    return holds


def numbers(text):
    return [int(n) for n in text.split(",")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tumble")
    parser.add_argument("peers", nargs="*")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--also-threads", type=numbers, default=[], metavar="N,N",
                        help="also run Tumble with these thread counts")
    parser.add_argument("--predict-cores", type=numbers, default=[], metavar="N,N",
                        help="also predict Tumble's times on so many cores")
    parser.add_argument("--scenes", default=",".join(SCENES))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if all([measure(name, folder, args) for name in args.scenes.split(",")]) else 1


if __name__ == "__main__":
    sys.exit(main())
