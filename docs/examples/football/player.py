"""A player who asks for a car, holds the throttle down, and stays until someone has won."""
import os

import tumble

with tumble.Client(os.environ.get("SERVER", "127.0.0.1:7420"), token=os.environ["TOKEN"]) as client:
    client.subscribe()
    client.message_send("play")
    while not (match := client.mirror.data or {}).get("winner"):
        client.poll(1)
        for message in (event["data"] for event in client.take_events() if event["type"] == "message"):
            if car := message.get("car"):
                print(f"I drive the {car} car.")
                client.vehicle_drive(car, throttle=1)
            elif team := message.get("goal"):
                print(f"A goal for {team}!")
    print("The winner is {winner}: red {score[red]}, blue {score[blue]}.".format_map(match))
