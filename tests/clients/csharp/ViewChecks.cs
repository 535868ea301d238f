using System.Collections.Generic;
using Tumble;

static partial class Checks
{
    static void Pieces(string address)
    {
        using (var client = new Client(address))
        {
            var seen = new List<bool> { client.Mirror.IsComplete };
            client.Entered += body => seen.Add(client.Mirror.IsComplete);
            client.Closed += error => { };
            Until(client.Poll, () => client.Mirror.Count == 2);
            Equal(string.Join(" ", seen), "False False True");
        }
    }

    static void Resubscribes(string address)
    {
        using (var client = new Client(address))
        {
            var ball = new BodyDef { Shape = new ShapeDef { Type = "sphere", Radius = 0.5 } };
            client.Call(Commands.WorldCreate("lab", settings: new Settings { Paused = true }, bodies: new[] { ball }));
            client.Call(Commands.WorldJoin("lab"));
            for (int round = 1; round <= 2; round++)
            {
                client.Call(Commands.Subscribe());
                Equal(client.Mirror.IsComplete, false);
                Until(client.Poll, () => client.Mirror.IsComplete);
                Equal(client.Mirror.Count, 1);
            }
            string destroyed = null;
            client.WorldDestroyed += name => destroyed = name;
            client.Call(Commands.WorldDestroy("lab"));
            Until(client.Poll, () => destroyed == "lab");
            Equal(client.Mirror.IsComplete, false);
        }
    }
}
