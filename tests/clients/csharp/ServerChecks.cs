using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Security.Cryptography.X509Certificates;
using Tumble;

static partial class Checks
{
    static readonly ShapeDef Brick = new ShapeDef { Type = "box", Size = new Vec3(1, 2, 3) };

    static Client Space(string address, params BodyDef[] bodies)
    {
        var client = new Client(address);
        client.Call(Commands.WorldReset(settings: new Settings { Paused = true, Gravity = new Vec3() },
            bodies: bodies));
        return client;
    }

    static void Step(Client client, long ticks)
    {
        long tick = client.Call(Commands.WorldStep(ticks)).Tick;
        Until(client.Poll, () => client.Mirror.Tick == tick);
    }

    static BodyPose TruePose(Client client, Id body)
    {
        BodyInfoResult info = client.Call(Commands.BodyInfo(body));
        return new BodyPose(info.Position.Value, info.Rotation.Value);
    }

    static void Calls(string address)
    {
        using (Client client = Space(address, new BodyDef { Shape = Brick, Name = "brïck", Mass = 12 }))
        {
            client.Send(Commands.BodyImpulse("brïck", impulse: new Vec3(24, 0, 0)));
            Near(client.CallAsync(Commands.BodyGet()).Result.Velocity[0], 2, 1e-6);
            Equal(Throws("not_found", () => client.Call(Commands.BodyInfo(7))).Method, "body.info");
            Throws("not_found", () => client.Batch(Commands.BodyInfo(7), Commands.WorldStep(30)));
            Near(client.Batch(Commands.WorldStep(30), Commands.BodyGet())[1].As<BodyGetResult>().Position[0], 2, 1e-4);
            long seq = client.Send(Commands.BodyForce(1, force: new Vec3(double.NaN, 0, 0)));
            Equal(Throws("bad_request", () => Until(client.Poll, () => false)).Seq, seq);

            var corner = new ShapeDef
            {
                Type = "mesh",
                Vertices = new float[] { 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3 },
                Triangles = new[] { 0, 2, 1, 0, 1, 3, 0, 3, 2, 1, 2, 3 },
            };
            Near(client.Call(Commands.ShapeDefine("corner", corner)).Volume, 1, 1e-5);
            ShapeDef stored = client.Call(Commands.ShapeGet("corner")).Shape;
            Equal(stored.Vertices.Max() + stored.Triangles.Length, 15f);
            RayDef[] rays = new[] { 1, -1 }
                .Select(x => new RayDef { Origin = new Vec3(), Direction = new Vec3(x, 0, 0) }).ToArray();
            Hit[] hits = client.Call(Commands.QueryRay(rays)).Hits;
            Near(hits[0].Distance, 1.5, 1e-3);
            Equal(hits[1], null);
            for (int x = 0; x < 3000; x++) client.Send(Commands.BodySet(1, position: new Vec3(x, 0, 0)));
        }
        // Dispose waits for only a second, so a slow server may still be working through them.
        using (var client = new Client(address)) Until(client.Poll, () => TruePose(client, 1).Position.X == 2999);
    }

    static void Mirrors(string address, string format)
    {
        var ground = new BodyDef { Shape = new ShapeDef { Type = "plane" }, Motion = "static" };
        var heap = new BodyDef
        {
            Shape = Brick, Position = new Vec3(0, 2, 0), AngularVelocity = new Vec3(1, 2, 3), ReportContacts = true,
            Repeat = new Repeat { Count = new long[] { 3, 2, 3 }, Step = new Vec3(4, 4, 4) },
        };
        using (Client client = Space(address, ground, heap))
        {
            var log = new List<string>();
            client.Entered += body => log.Add("entered " + client.Call(Commands.ShapeGet(body.Entry.Shape)).Shape.Type);
            client.Changed += body => log.Add("changed " + ((Record)body.Entry.Data)["hp"]);
            client.Left += body => log.Add("left");
            client.Happened += each => log.Add(each.Type);
            client.Call(Commands.WorldSet(gravity: new Vec3(0, -10, 0)));
            client.Call(Commands.Subscribe(format: format, window: 2, precise: new Id[] { 2 }));
            Until(client.Poll, () => client.Mirror.Count == 19);
            client.Send(Commands.BodyRemove(new Id[] { 5 }));
            long seq = client.Send(Commands.BodySet(3, name: "a", data: new Record { ["hp"] = 7 }));
            for (int turn = 0; turn < 20; turn++)
            {
                Step(client, 3);
                foreach (MirroredBody body in client.Mirror)
                {
                    BodyPose want = TruePose(client, body.Id);
                    Near(body.Pose.Position, want.Position, format == "plain" ? 0 : 1.0 / 1024);
                    Near(body.Pose.Rotation, want.Rotation, format == "plain" ? 1e-6 : 6e-3);
                    Equal(body.Velocity.HasValue, format == "plain" || body.Id == 2);
                }
            }
            Equal(client.Mirror.Seq, seq);
            Equal(client.Mirror["a"].Id, 3L);
            Equal(client.Mirror[5], null);
            Equal(log.Count(line => line == "entered box"), 18);
            Equal(log.Contains("changed 7") && log.Contains("contact_begin"), true);
            client.Call(Commands.WorldReset());
            Until(client.Poll, () => client.Mirror.Count == 0);
            Equal(log.Count(line => line == "left"), 19);
        }
    }

    static void Interpolates(string address)
    {
        using (Client client = Space(address, new BodyDef { Shape = Brick }))
        {
            client.Call(Commands.Subscribe());
            Step(client, 30);
            client.Call(Commands.BodySet(1, velocity: new Vec3(6, 0, 0), angularVelocity: new Vec3(0, 0, 6)));
            Step(client, 3);
            MirroredBody body = client.Mirror[1];
            Near(body.PoseAt(29).Position.X, 0, 0);
            Near(body.PoseAt(31).Position.X, 0.1, 1e-5);
            Near(body.PoseAt(31).Rotation, new Quat(0, 0, Math.Sin(0.05), Math.Cos(0.05)), 1e-4);
            Near(body.PoseAt(99).Position.X, 0.3, 1e-5);
            client.Batch(Commands.BodySet(1, position: new Vec3(100, 0, 0)), Commands.WorldStep(3));
            Until(client.Poll, () => client.Mirror.Tick == 36);
            double x = body.PoseAt(34.5).Position.X;
            Equal(x < 0.31 || x >= 100, true);

            client.Call(Commands.WorldSet(paused: false));
            Until(client.Poll, () => client.RenderTick > 50 && client.RoundTripS > 0);
            Near(body.PoseAt(client.RenderTick).Position.X, 100 + (client.RenderTick - 33) / 10, 1e-2);
        }
    }

    static void HandlerThrows(string address)
    {
        var pair = new Repeat { Count = new long[] { 2, 1, 1 }, Step = new Vec3(9, 0, 0) };
        using (Client client = Space(address, new BodyDef { Shape = Brick, Repeat = pair }))
        {
            int entered = 0;
            client.Entered += body => client.Call(Commands.BodyInfo(++entered == 1 ? 7 : 1));
            client.Call(Commands.Subscribe());
            Throws("not_found", () => Until(client.Poll, () => false));
            client.Poll();
            Equal(entered, 2);
        }
    }

    /// <summary>
    /// The formulas of mechanics are the same in either hand. So numbers that are simulated as they are must match
    /// numbers that are converted, simulated and converted back.
    /// </summary>
    static void Handedness(string address)
    {
        var at = new UnityEngine.Vector3(1, 2, 3);
        var turn = new UnityEngine.Quaternion(0.1f, 0.5f, -0.7f, 0.5f);
        var spin = new UnityEngine.Vector3(0.5f, -1, 2);
        var force = new UnityEngine.Vector3(7, 8, -9);
        var torque = new UnityEngine.Vector3(4, 5, 6);
        Func<UnityEngine.Vector3, Vec3> same = v => new Vec3(v.x, v.y, v.z);
        Near(at.ToTumble(), new Vec3(1, 2, -3), 0);
        var plain = new BodyDef { Position = same(at), Rotation = new Quat(turn.x, turn.y, turn.z, turn.w),
            AngularVelocity = same(spin) };
        var converted = new BodyDef { Position = at.ToTumble(), Rotation = turn.ToTumble(),
            AngularVelocity = spin.ToTumbleAxial() };
        plain.Shape = converted.Shape = Brick;
        plain.Mass = converted.Mass = 12;
        plain.Mask = converted.Mask = 0;
        using (Client client = Space(address, plain, converted))
        {
            client.Batch(
                Commands.BodyForce(1, force: same(force), torque: same(torque), localPoint: same(at), ticks: 60),
                Commands.BodyForce(2, force: force.ToTumble(), torque: torque.ToTumbleAxial(),
                    localPoint: at.ToTumble(), ticks: 60),
                Commands.WorldStep(60));
            BodyInfoResult want = client.Call(Commands.BodyInfo(1)), got = client.Call(Commands.BodyInfo(2));
            UnityEngine.Quaternion q = got.Rotation.Value.ToUnity();
            Near(same(got.Position.Value.ToUnity()), want.Position.Value, 1e-3);
            Near(new Quat(q.x, q.y, q.z, q.w), want.Rotation.Value, 1e-3);
            Near(same(got.AngularVelocity.Value.ToUnityAxial()), want.AngularVelocity.Value, 1e-3);
        }
    }

    static void Tls(string address, string token, string certificate, string stranger)
    {
        using (Client client = Client.ConnectAsync(address, token + "\r\n", new X509Certificate(certificate)).Result)
        {
            Equal(client.Session.Player, "ada");
            client.Call(Commands.Subscribe());
            Until(client.Poll, () => client.Mirror.Number > 2);
            Throws("forbidden", () => client.Call(Commands.WorldSave()));
            Throws("limit", () => client.Call(Commands.WorldReset(state: new byte[70000])));
        }
        Throws("forbidden", () => new Client(address, token + "x", new X509Certificate(certificate)));
        Throws("disconnected", () => new Client(address, token, new X509Certificate(stranger)));
        Throws("disconnected", () => new Client(address, token));
    }

    static void Trusted(string address, string misnamed)
    {
        using (var client = new Client(address)) Equal(client.Session.Role, "admin");
        Throws("disconnected", () => new Client(misnamed));
    }

    static void UnitySample()
    {
        var world = new TumbleWorld();
        Action<string> run = name =>
            typeof(TumbleWorld).GetMethod(name, BindingFlags.Instance | BindingFlags.NonPublic).Invoke(world, null);
        run("Start");
        Until(() => run("Update"), () => UnityEngine.GameObject.All.Count > 1);
        Near(UnityEngine.GameObject.All.Min(each => each.transform.position.z), -3, 0);
        run("OnDestroy");
    }
}
