"""The rules of car football. All that it must remember is in the match state, so it may restart at any time."""
import os
from typing import Any

import tumble

WHEELS = [{"position": [x, -0.15, z], "radius": 0.35, "steer": 0.5 * (z < 0), "drive": True}
          for x in (-0.8, 0.8) for z in (-1.3, 1.3)]
CAR = {"shape": {"type": "box", "size": [1.6, 0.6, 4]}, "mass": 1200, "position": [0, 0.5, 0],
       "vehicle": {"wheels": WHEELS}}
BALL = {"name": "ball", "shape": {"type": "sphere", "radius": 0.6}, "mass": 20, "position": [0, 0.6, 0]}
STARTS = {"red": {"position": [0, 0, 8], "rotation": [0, 0, 0, 1]},
          "blue": {"position": [0, 0, -8], "rotation": [0, 1, 0, 0]}}
GOALS_TO_WIN = 2

backend = tumble.Client(os.environ.get("SERVER", "127.0.0.1:7420"), token=os.environ["TOKEN"])
info = backend.world_info()
match: Any = info["settings"].get("data")
if not match:
    match = {"tick": info["tick"], "cars": {}, "score": {"red": 0, "blue": 0}, "winner": None}
    backend.batch([("prefab.define", {"name": "car", "bodies": [CAR]}), ("body.create", {"bodies": [BALL]}),
                   ("world.set", {"data": match})])
scorers = dict(zip(backend.state(["blue_goal", "red_goal"]).ids, ["red", "blue"]))
try:
    backend.subscribe(bodies=False, events_since=match["tick"])
except tumble.Refused:  # it was away for too long, or the server has restarted
    backend.subscribe(bodies=False)
print("The backend is ready.", flush=True)

while True:
    backend.poll(1)
    if not (events := backend.take_events()):
        continue
    match["tick"] = backend.mirror.tick
    ball = backend.state(["ball"]).ids[0]
    calls: list[tuple[str, dict[str, Any]]] = []
    for event in events:
        if event["type"] == "message" and event["data"] == "play":
            player, cars = event["player"], match["cars"]
            if player not in cars and len(cars) < len(STARTS):
                team = cars[player] = list(STARTS)[len(cars)]
                calls.append(("prefab.spawn", {"prefab": "car", "name": team, "owner": player, **STARTS[team]}))
            calls.append(("message.send", {"to": player, "data": {"car": cars.get(player)}}))
        elif event["type"] == "sensor_enter" and event["b"] == ball and not match["winner"]:
            team, ball = scorers[event["a"]], None  # the next ball has another id, so this one scores only once
            match["score"][team] += 1
            match["winner"] = team if match["score"][team] == GOALS_TO_WIN else None
            calls += [("message.send", {"data": {"goal": team}}),
                      ("body.remove", {"bodies": ["ball"]}), ("body.create", {"bodies": [BALL]})]
            calls += [("group.set", {"name": car, "velocity": [0, 0, 0], "angular_velocity": [0, 0, 0], **STARTS[car]})
                      for car in match["cars"].values()]
    backend.batch([*calls, ("world.set", {"data": match})])
