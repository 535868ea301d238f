using System;
using System.Collections.Concurrent;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using System.Security.Cryptography.X509Certificates;
using System.Threading;
using Tumble;

/// <summary>Lets drivers.py work the C# client.</summary>
static class Driver
{
    static string refusals = "", kick = "-", phase = "-", messages = "";

    [DllImport("libc", EntryPoint = "_exit")]
    static extern void ExitAtOnce(int status);

    /// <summary>It skips Mono's shutdown, which can hang while it stops the runtime's own threads.</summary>
    static void Main(string[] arguments)
    {
        Run(arguments);
        ExitAtOnce(0);
    }

    static void Run(string[] arguments)
    {
        string[] given = arguments.Select(word => word == "" ? null : word).ToArray();
        Client client;
        try
        {
            client = new Client(given[0], given[1], given[3] == null ? null : new X509Certificate(given[3]));
            if (given[2] != null) client.Call(Commands.WorldJoin(given[2]));
        }
        catch (TumbleException error)
        {
            Console.WriteLine(error.Message);
            return;
        }
        Console.WriteLine("ok");
        client.Refused += error => refusals += $" {error.Method}:{error.Code}";
        client.Closed += error => kick = error.Code == "forbidden" ? error.Reason : "-";
        client.DataChanged += data => phase = (string)(data as Record)?["phase"] ?? "-";
        client.Happened += each => messages += each.Type == "message" ? " " + each["data"] : "";

        var lines = new BlockingCollection<string>();
        new Thread(() =>
        {
            for (string line; (line = Console.ReadLine()) != null;) lines.Add(line);
            lines.CompleteAdding();
        }).Start();
        for (string[] words = { "" }; !lines.IsCompleted;)
        {
            if (words[0] != "sleep") client.Poll();
            if (!lines.TryTake(out string line, 5)) continue;
            words = line.Split(' ');
            try { Console.WriteLine(Obey(client, words)); }
            catch (TumbleException error) { Console.WriteLine(error.Code.Replace("disconnected", "connection")); }
        }
        client.Dispose();
    }

    static string Pose(Client client, double[] which)
    {
        MirroredBody body = client.Mirror[(long)which[0]];
        BodyPose pose = which[1] < 0 ? body.PoseAt(which[2]) : body.WheelPoseAt((int)which[1], which[2]);
        return Numbers($"{pose.Position} {pose.Rotation}");
    }

    static string Level(Entry entry) =>
        Numbers($"{entry.Scale ?? new Vec3(1, 1, 1)} {entry.SurfaceVelocity ?? new Vec3()} {(entry.Fluid == true ? 1 : 0)}");

    static string Numbers(string text) => string.Concat(text.Where(letter => !"(),".Contains(letter)));

    static string Obey(Client client, string[] words)
    {
        var reader = new MessageReader(new MemoryStream(Convert.FromBase64String(words[2])));
        var command = new Command<Record>(words[1], (Record)reader.Read()[0]);
        if (words[0] == "call") client.Call(command);
        if (words[0] == "start") _ = client.CallAsync(command);
        if (words[0] == "send") client.Send(command);
        if (words[0] == "rules") return $"{kick} {phase}{messages}";
        if (words[0] == "level") return Level(client.Mirror[words[1]].Entry);
        if (words[0] == "pose")
            return Pose(client, Array.ConvertAll(words[1].Split(','), n => double.Parse(n, CultureInfo.InvariantCulture)));
        if (words[0] != "view") return "ok";
        Mirror mirror = client.Mirror;
        long[] ids = mirror.Where(body => mirror.IsComplete).Select(body => body.Id).ToArray();
        return $"{(client.IsConnected ? 1 : 0)} {ids.Length} {ids.FirstOrDefault()} {client.Avatar ?? 0} "
            + $"{mirror.Tick} {mirror.Seq}{refusals}";
    }
}
