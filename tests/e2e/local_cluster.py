"""Runs PostgreSQL and three nodes on loopback until Ctrl-C. This is `./dev cluster`.

    local_cluster.py PROGRAM SCENE [FLAG...]
"""
import os
import select
import signal
import subprocess
import sys

from postgres import Database

FIRST_PORT = int(os.environ.get("FIRST_PORT", 7420))  # 0 picks free ones
NODES = 3


def start_node(command, url, index):
    """It has its own session, so that Ctrl-C reaches it only by way of this program, and only once."""
    ports = [FIRST_PORT and FIRST_PORT + 2 * index + offset for offset in (0, 1)]
    environment = {"TUMBLE_GUEST": "admin", **os.environ, "TUMBLE_CLUSTER": url,
                   "TUMBLE_LISTEN": f"127.0.0.1:{ports[0]}", "TUMBLE_HTTP": f"127.0.0.1:{ports[1]}"}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, bufsize=0, start_new_session=True)


def show_addresses(node, index):
    """Returns whether it has started."""
    lines = [node.stdout.readline()]
    while lines[-1] and select.select([node.stdout], [], [], 0.1)[0]:
        lines.append(node.stdout.readline())
    if lines[0]:
        print(f"node {index + 1} (process {node.pid}):", ", ".join(line.decode().strip() for line in lines), flush=True)
    return bool(lines[0])


def main(program, *arguments):
    # They wait until all that has started is known, and so can be stopped.
    endings = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    wakeups, wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup_writer)
    for number in endings:
        signal.signal(number, lambda *_: None)

    database = Database(fsync="on", shared_buffers="128MB")
    nodes = []
    try:
        print(f"database: {database.url()}", flush=True)
        for index in range(NODES):
            nodes.append(start_node([program, "serve", *arguments], database.url(), index))
            if not show_addresses(nodes[-1], index):
                return nodes[-1].wait()
        print("Ctrl-C stops them all, and deletes the database.", flush=True)
        select.select([wakeups], [], [])
        return 0
    finally:
        for node in nodes:
            node.terminate()
        for node in nodes:
            try:
                node.wait(10)
            except subprocess.TimeoutExpired:
                node.kill()
        database.close()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
