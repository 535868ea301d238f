"""Lets drivers.py work the Python client."""
import json
import pathlib
import select
import sys

sys.path.append(str(pathlib.Path(__file__).resolve().parents[3] / "clients/python"))


def main(address, token, world, ca_file):
    import tumble
    try:
        client = tumble.Client(address, token=token, world=world, ca_file=ca_file, timeout=30)
    except tumble.TumbleError as error:
        print(error, flush=True)
        return
    print("ok", flush=True)
    is_alive, refusals, verb = True, [], ""
    kick, messages = "-", []
    while True:
        while is_alive and verb != "sleep" and not select.select([sys.stdin], [], [], 0)[0]:
            try:
                client.poll(0.005)
            except tumble.Refused as refused:
                refusals.append(f"{refused.method}:{refused.code}")
            except tumble.Disconnected as error:
                is_alive = False
                kick = str(error) if isinstance(error, tumble.Kicked) else "-"
        if not (line := sys.stdin.readline()):
            return client.close()
        verb, method, _, params = line.split(" ", 3)
        mirror, answer = client.mirror, ["ok"]
        try:
            if verb == "view":
                ids = list(mirror.entries) if mirror.complete else []
                answer = [int(is_alive), len(ids), [*ids, 0][0], client.avatar or 0, mirror.tick, mirror.seq, *refusals]
            elif verb == "rules":
                messages += [event["data"] for event in client.take_events() if event["type"] == "message"]
                answer = [kick, (mirror.data or {}).get("phase", "-"), *messages]
            elif verb == "pose":
                body, wheel = map(int, method.split(",")[:2])
                answer = [number for rows in mirror.wheel_poses(body) for number in rows[wheel]]
            elif verb == "level":
                entry = next(each for each in mirror.entries.values() if each.get("name") == method)
                answer = [*entry.get("scale", [1] * 3), *entry.get("surface_velocity", [0] * 3), int("fluid" in entry)]
            elif verb != "sleep":
                (client.call if verb == "call" else client.notify)(method, **json.loads(params))
        except tumble.TumbleError as error:
            answer = [getattr(error, "code", "connection")]
        print(*answer, flush=True)


main(*(word or None for word in sys.argv[1:]))
