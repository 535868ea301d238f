using System;
using System.IO;
using System.Linq;
using Tumble;

static partial class Checks
{
    static object[] ReadFile(string path) => new MessageReader(new MemoryStream(File.ReadAllBytes(path))).Read();

    /// <summary>
    /// The file has the sound streams, as lists of [bin, poses], and the damaged ones, as lists of bins.
    /// </summary>
    static void Vectors(string path)
    {
        object[] lists = ReadFile(path);
        foreach (object[] stream in Wire.Items(lists[0]))
        {
            var decoder = new PackedDecoder();
            foreach (object[] each in stream) Decodes(decoder, (byte[])each[0], Wire.Items(each[1]));
        }
        foreach (object[] bins in Wire.Items(lists[1]))
        {
            var decoder = new PackedDecoder();
            foreach (byte[] bin in bins.Take(bins.Length - 1)) decoder.Decode(bin, (id, pose) => { });
            Throws("protocol", () => decoder.Decode((byte[])bins.Last(), (id, pose) => { }));
        }
    }

    static void Decodes(PackedDecoder decoder, byte[] bin, object[] poses)
    {
        int count = 0;
        decoder.Decode(bin, (id, pose) =>
        {
            Vec3 p = pose.Position;
            Quat q = pose.Rotation;
            double[] got = { id, p.X, p.Y, p.Z, q.X, q.Y, q.Z, q.W }, want = Wire.List(poses[count++], Wire.Number);
            for (int i = 0; i < 8; i++) Near(got[i], want[i], i < 4 ? 0 : 1e-6);
        });
        Equal(count, poses.Length);
    }

    static void Recode(string path) => File.WriteAllBytes(path, MessageWriter.Encode(ReadFile(path)));

    /// <summary>
    /// A server at 50 Hz, not the nominal 60, whose snapshots take 30 to 70 ms, and which stops at 10 s.
    /// </summary>
    static void Clock()
    {
        var random = new Random(1);
        var clock = new TickClock();
        long newest = 0;
        double arrivalS = 0.1, drawn = 0;
        clock.AddTrip(0.2);
        clock.AddTrip(0.06);
        for (int frame = 1; frame <= 1300; frame++)
        {
            double nowS = frame / 100.0;
            while (arrivalS <= nowS && newest < 500)
            {
                clock.Hear(arrivalS, newest += 2);
                arrivalS = Math.Max(arrivalS, (newest + 2) / 50.0 + 0.03 + 0.04 * random.NextDouble());
            }
            if (frame > 1000 && frame % 100 == 0) clock.Hear(nowS, 500);
            double tick = clock.RenderTick(nowS, 0.1, newest);
            Equal(tick >= drawn && tick <= newest, true);
            if (nowS > 4 && nowS < 10)
            {
                Near(clock.ServerTick(nowS), 50 * nowS, 1);
                Near(tick, 50 * (nowS - 0.13), 1);
                Near(tick - drawn, 0.5, 0.06);
            }
            drawn = tick;
        }
        Equal(drawn, 500.0);
        Equal(clock.ServerTick(13), 500.0);
    }

    static void Damaged(string addresses)
    {
        foreach (string address in addresses.Split(','))
        {
            var client = new Client(address);
            Throws("protocol", () => Until(client.Poll, () => false));
            Equal(client.IsConnected, false);
            client.Poll();
            Equal(client.Mirror.All(body => body.PoseAt(1).Rotation.W == 1), true);
            Throws("disconnected", () => client.Send(Commands.Ping()));
        }
    }

    /// <summary>The server has stopped reading, and far more is sent than a socket holds.</summary>
    static void Stalled(string address)
    {
        using (var client = new Client(address))
        {
            TumbleException ending = null;
            client.Closed += error => ending = error;
            for (int frame = 0; frame < 20; frame++)
            {
                client.Poll();
                client.Send(Commands.WorldReset(state: new byte[1 << 20]));
            }
            client.TimeoutS = 0.05;
            Throws("timeout", () => client.Call(Commands.Ping()));
            Until(client.Poll, () => !client.IsConnected);
            Equal(ending.Code, "timeout");
        }
    }

    static void CutShort(string address)
    {
        using (var client = new Client(address))
        {
            Throws("disconnected", () => Until(client.Poll, () => false));
            Equal(client.Mirror[1].Entry.Shape, "#1");
        }
    }

    static void NodeAddresses(string rows)
    {
        foreach (string row in rows.Split(','))
        {
            string[] words = row.Split(' ');
            try { Console.WriteLine(Route.NodeAddress(words[0], bool.Parse(words[1]), words[2])); }
            catch (TumbleException error) { Console.WriteLine(error.Code); }
        }
    }
}
