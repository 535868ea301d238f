"""Steps of 256 cart-poles for each second of CPU time: in an Ensemble, and in MuJoCo's Python loop.

/usr/bin/python3 tests/bench/ensemble.py [--mujoco PYTHON] [--tick-rate HZ] [--substeps N]

PYTHON is an interpreter that can import mujoco, as conda-forge's `mujoco-python` gives. Both loops set every cart's
force from its state at each step, and read every joint back. The Ensemble's time is the client's and the server's.
"""
import argparse
import pathlib
import statistics
import subprocess
import sys
import time

import numpy as np

ROOT = pathlib.Path(__file__).resolve().parents[2]
COUNT, STEPS, ROUNDS = 256, 400, 5
GAINS = np.array([2.0, -40, 3, -8])  # on the cart's position, the pole's angle, and their rates; they balance it
LEANS = np.linspace(-0.1, 0.1, COUNT)

BODIES = [{"name": "cart", "shape": {"type": "box", "size": [0.4, 0.2, 0.2]}, "mass": 1},
          {"name": "pole", "shape": {"type": "box", "size": [0.04, 1, 0.04]}, "mass": 0.1, "position": [0, 0.5, 0]}]
JOINTS = [{"type": "slider", "a": "cart", "anchor": [0, 0, 0], "axis": [1, 0, 0]},
          {"type": "hinge", "a": "pole", "b": "cart", "anchor": [0, 0, 0], "axis": [0, 0, 1]}]
MODEL = """<mujoco><option timestep="{dt}" gravity="0 -9.81 0"/><worldbody><body>
<joint name="slide" type="slide" axis="1 0 0"/><geom type="box" size="0.2 0.1 0.1" mass="1"/>
<body><joint type="hinge" axis="0 0 1"/><geom type="box" size="0.02 0.5 0.02" pos="0 0.5 0" mass="0.1"/></body>
</body></worldbody><actuator><motor joint="slide"/></actuator></mujoco>"""


def forces(value, speed):
    return value @ GAINS[:2] + speed @ GAINS[2:]


def run_mujoco(tick_rate):
    import mujoco
    model = mujoco.MjModel.from_xml_string(MODEL.format(dt=1 / tick_rate))
    copies = [mujoco.MjData(model) for _ in range(COUNT)]
    value, speed = np.column_stack([np.zeros(COUNT), LEANS]), np.zeros((COUNT, 2))
    for data, start in zip(copies, value):
        data.qpos[:] = start
    views = [(data, data.ctrl, data.qpos, data.qvel) for data in copies]

    start_s = time.process_time()
    for _ in range(STEPS):
        for row, ((data, control, qpos, qvel), force) in enumerate(zip(views, forces(value, speed).tolist())):
            control[0] = force
            mujoco.mj_step(model, data)
            value[row], speed[row] = qpos, qvel
    print(time.process_time() - start_s, np.abs(value[:, 1]).max(), mujoco.__version__)


def run_ensemble(ensemble, server):
    """Seconds of the client and of the server, and the greatest lean at the end."""
    state = ensemble.reset(value=np.column_stack([np.zeros(COUNT), LEANS]).reshape(len(ensemble), -1))
    effort = np.zeros((COUNT, 2))
    client_s, server_s = time.process_time(), cpu_seconds(server)
    for _ in range(STEPS):
        effort[:, 0] = forces(state.value.reshape(COUNT, 2), state.speed.reshape(COUNT, 2))
        state = ensemble.step(effort.reshape(len(ensemble), -1))
    return time.process_time() - client_s, cpu_seconds(server) - server_s, np.abs(state.value.ravel()[1::2]).max()


def report(what, rounds):
    client_s, server_s, lean = (statistics.median(column) for column in zip(*rounds))
    steps = COUNT * STEPS
    print(f"{what}: {steps / (client_s + server_s):,.0f} steps a CPU second; {client_s / steps * 1e6:.2f} µs in the "
          f"client and {server_s / steps * 1e6:.2f} in the server; greatest lean at the end {lean:.1e} rad")


def cpu_seconds(server):
    return time.clock_gettime(~server.process.pid << 3 | 2)  # as clock_getcpuclockid makes it


def compare(options):
    sys.path[:0] = [str(ROOT / "tests/e2e"), str(ROOT / "clients/python")]
    import tumble
    from harness import Server
    settings = {"paused": True, "tick_rate": options.tick_rate, "substeps": options.substeps}
    server = Server({"settings": settings, "bodies": BODIES, "joints": JOINTS})
    apart, together, theirs = [], [], []
    try:
        with tumble.Client(f"127.0.0.1:{server.port}") as client:
            groups = [{"prefab": "cart-pole", "position": [0, 3 * (i // 16), 3 * (i % 16)]} for i in range(COUNT)]
            client.call("world.create", name="hall", settings=settings, groups=groups,
                        prefabs={"cart-pole": {"bodies": BODIES, "joints": JOINTS}})
            copies, hall = tumble.Ensemble(client, "main", COUNT), tumble.Ensemble(client, "hall", 1)
            for _ in range(ROUNDS):  # in turn, so that both meet the same machine
                apart.append(run_ensemble(copies, server))
                together.append(run_ensemble(hall, server))
                if options.mujoco:
                    command = [options.mujoco, __file__, "--as-mujoco", "--tick-rate", str(options.tick_rate)]
                    theirs.append(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    finally:
        server.stop()

    report("A copy for each", apart)
    report("All in one world", together)
    if theirs:
        seconds = statistics.median(float(row[0]) for row in theirs)
        print(f"MuJoCo {theirs[0][2]}: {COUNT * STEPS / seconds:,.0f} steps a CPU second; greatest lean at the end "
              f"{float(theirs[0][1]):.1e} rad")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mujoco", metavar="PYTHON")
    parser.add_argument("--tick-rate", type=float, default=60)
    parser.add_argument("--substeps", type=int)
    parser.add_argument("--as-mujoco", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_mujoco:
        run_mujoco(options.tick_rate)
    else:
        compare(options)


if __name__ == "__main__":
    main()
