"""What the tests of the Python and C# clients share."""
import pathlib
import re
import socket
import sys
import threading

import msgpack

ROOT = pathlib.Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / folder) for folder in ("tests/e2e", "clients/python", "clients/csharp")]

WELCOME = msgpack.packb([1, 1, None, {"protocol": 1, "role": "admin", "player": "someone"}])
ENTRY = {"id": 1, "shape": "#1", "motion": "dynamic"}
COLUMNS = {"ids": [1], "position": [0, 0, 0], "rotation": [0, 0, 0, 1], "velocity": [0, 0, 0],
           "angular_velocity": [0, 0, 0]}


def snapshot(**keys):
    return msgpack.packb([2, "snapshot", [{"number": 1, "tick": 1, "seq": 0, "reset": True, **keys}]])


SOUND_STREAM = msgpack.packb([2, "news", [{}]]) + snapshot(enter=[ENTRY], novelty=1, **COLUMNS)
# A view of two bodies, in two snapshots.
FIRST_PIECE = snapshot(enter=[ENTRY], more=True, **COLUMNS)
LAST_PIECE = snapshot(number=2, reset=False, enter=[{**ENTRY, "id": 2}], **{**COLUMNS, "ids": [2]})
DAMAGED_STREAMS = {
    "no MessagePack": b"\xc1",
    "HTTP": b"HTTP/1.1 400 Bad Request\r\n",
    "a huge list": b"\xdd\xff\xff\xff\xff",
    "deep nesting": b"\x91" * 5000,
    "bad UTF-8": b"\x93\x02\xa2\xff\xff\x90",
    "no such kind": msgpack.packb([7, 1, None, {}]),
    "a short response": msgpack.packb([1, 2]),
    "a snapshot that is no map": msgpack.packb([2, "snapshot", [3]]),
    "no tick": snapshot(tick=None),
    "a pose with no entry": snapshot(**COLUMNS),
    "an entry with no pose": snapshot(enter=[ENTRY]),
    "a short column": snapshot(enter=[ENTRY], **{**COLUMNS, "rotation": [0, 0, 1]}),
    "text in a column": snapshot(enter=[ENTRY], **{**COLUMNS, "position": [0, "x", 0]}),
    "a cut bin": snapshot(enter=[ENTRY], packed=bytes.fromhex("010003030a000000000000603f3300")),
}


def play(case, stream=None):
    """The address of a mock server that answers `hello`, sends the stream and then ends its side.

    With no stream, it neither reads nor writes again.
    """
    listener = case.enterContext(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(60)
    finished = threading.Event()
    case.addCleanup(finished.set)

    def serve():
        with listener.accept()[0] as peer:
            peer.recv(4096)
            peer.sendall(WELCOME + (stream or b""))
            if stream is None:
                finished.wait()
            try:
                peer.shutdown(socket.SHUT_WR)
                while peer.recv(4096):
                    pass
            except OSError:
                pass

    threading.Thread(target=serve, daemon=True).start()
    return f"127.0.0.1:{listener.getsockname()[1]}"


def address(server):
    return f"127.0.0.1:{server.port}"


def samples(page, language, server):
    """The page's code, pointed at this server."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").replace("127.0.0.1:7420", address(server))
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)
