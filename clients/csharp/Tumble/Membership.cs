using System.Collections.Generic;
using System.Linq;

namespace Tumble
{
    /// <summary>What a node keeps for a connection, and so what a client must say again on the next one.</summary>
    internal sealed class Membership
    {
        const int MaxHeldInputs = 4096;
        static readonly string[] ClusterMethods =
        {
            "hello", "world.list", "world.create", "world.destroy", "world.move", "node.list", "node.drain",
            "client.list", "client.kick",
        };
        static readonly string[] ViewMethods = { "subscribe", "unsubscribe", "world.join" };
        static readonly string[] BodyInputs = { "body.force", "body.impulse", "character.move", "vehicle.drive" };
        static readonly string[] NamingKeys = { "body", "joint", "key" };
        static readonly string[] HoldingKeys =
            { "body", "joint", "key", "force", "torque", "local_point", "spring", "frame", "velocity", "yaw", "motor",
              "ticks", "throttle", "brake", "steer", "handbrake" };
        static readonly string[] SubscriptionKeys =
            { "rate", "format", "area", "budget", "window", "precise", "bodies" };

        /// <summary>Oldest first.</summary>
        public readonly List<Command> Held = new List<Command>();
        public string Token;

        /// <summary>Null for the one that the server gives by default.</summary>
        public string World;
        public bool IsAdmin, WantsAvatar, HasJoined, IsInNoWorld;
        public long? Avatar;
        public Record Subscription;

        public string WorldName => IsInNoWorld ? null : World ?? "main";

        /// <summary>Whether any node answers it, whichever world the client is in.</summary>
        public static bool IsClusterMethod(string method) => ClusterMethods.Contains(method);

        public static bool IsViewMethod(string method) => ViewMethods.Contains(method);

        /// <summary>The `world` that a command is to act on. A batch may instead name it in every call.</summary>
        public static string NamedWorld(Command command)
        {
            if (IsClusterMethod(command.Method) || IsViewMethod(command.Method)) return null;
            return (command.Params["world"] ?? CallsIn(command).FirstOrDefault()?.Params["world"]) as string;
        }

        /// <summary>A batch's calls, with null for any of the wrong form; or else the command itself.</summary>
        public static IEnumerable<Command> CallsIn(Command command)
        {
            if (command.Method != "batch") return new[] { command };
            object[] calls = command.Params["calls"] as object[] ?? new object[0];
            return calls.Select(call => call as object[]).Select(call =>
                call?.Length == 2 && call[0] is string && call[1] is Record
                    ? new Command((string)call[0], (Record)call[1])
                    : null);
        }

        /// <summary>Whether it would add up with others like it, if they all waited and came at once.</summary>
        public static bool IsPassingForce(Command command) =>
            command.Method == "body.force" && command.Params["key"] == null && !IsZero(command.Params["ticks"]);

        /// <summary>A copy of those keys, that the program's later changes to its own records don't reach.</summary>
        public static Record Copy(Record record, IEnumerable<string> keys)
        {
            var copy = new Record();
            foreach (string key in keys.Where(record.Fields.ContainsKey)) copy.Fields[key] = CopyValue(record[key]);
            return copy;
        }

        public void LeaveWorld()
        {
            IsInNoWorld = true;
            HasJoined = false;
            Avatar = null;
            Subscription = null;
            Held.Clear();
        }

        /// <summary>Takes note of a command that was applied. The result is null for a notification.</summary>
        public void Note(Command command, Record result)
        {
            Record given = command.Params;
            switch (command.Method)
            {
                case "body.force":
                    // A `point` was where the body was then, so it would now be another spot on the body.
                    NoteInput(command, IsZero(given["ticks"]) && given["point"] == null);
                    break;
                case "character.move":
                case "vehicle.drive":
                    NoteInput(command, IsZero(given["ticks"] ?? 0L));
                    break;
                case "joint.set":
                    // An admin's speed is part of the world.
                    if (!IsAdmin && (given["motor"] as Record)?["speed"] != null) NoteInput(command, true);
                    break;
                case "joint.drive":
                    if (given["effort"] != null) NoteColumn(given, "effort", IsZero(given["ticks"]));
                    if (given["speed"] != null && !IsAdmin) NoteColumn(given, "speed", true);
                    break;
                case "world.reset":
                    Held.Clear();
                    break;
                case "subscribe":
                    Subscription = Copy(given, SubscriptionKeys);
                    break;
                case "unsubscribe":
                    Subscription = null;
                    break;
                case "world.join":
                    NoteJoin(given, result);
                    break;
                case "hello":
                    Token = given["token"] as string ?? Token;
                    if (result != null) IsAdmin = "admin".Equals(result["role"]);
                    break;
                case "batch":
                    NoteBatch(command, result?["results"] as object[]);
                    break;
            }
        }

        /// <summary>Makes the subscription, the held inputs and these others name the avatar by its new id.</summary>
        public void ReplaceAvatar(long? id, IEnumerable<Command> waiting)
        {
            object old = Avatar;
            Avatar = id;
            if (old == null || id == null) return;
            foreach (Command input in Held.Concat(waiting).Where(each => BodyInputs.Contains(each.Method)))
                if (old.Equals(input.Params["body"])) input.Params["body"] = id.Value;
            if (Subscription?["area"] is Record area && old.Equals(area["follow"])) area["follow"] = id.Value;
            if (Subscription?["precise"] is object[] precise)
                Subscription["precise"] = precise.Select(body => old.Equals(body) ? id.Value : body);
        }

        static bool IsZero(object number) => 0L.Equals(number) || 0.0.Equals(number);

        static object Target(Command input) => input.Params["body"] ?? input.Params["joint"];

        static object CopyValue(object value)
        {
            if (value is Record record) return Copy(record, record.Keys);
            if (value is object[] list) return list.Select(CopyValue).ToArray();
            return value is byte[] bin ? bin.Clone() : value;
        }

        void NoteJoin(Record given, Record result)
        {
            string name = given["name"] as string;
            if (IsInNoWorld || (name != null && name != WorldName)) Held.Clear();
            World = name ?? World;
            WantsAvatar = true.Equals(given["avatar"]);
            Avatar = result?["avatar"] as long?;
            IsInNoWorld = false;
            HasJoined = true;
            Subscription = null;
        }

        void NoteBatch(Command batch, object[] results)
        {
            int index = 0;
            foreach (Command call in CallsIn(batch))
            {
                object error = (results?.ElementAtOrDefault(index++) as object[])?.FirstOrDefault();
                if (call != null && error == null) Note(call, null);
            }
        }

        void NoteInput(Command input, bool isHeld)
        {
            object key = input.Params["key"], target = Target(input);
            bool addsUp = input.Method == "body.force" && key == null;
            List<Command> alike =
                Held.FindAll(held => !addsUp && held.Method == input.Method && Equals(held.Params["key"], key));
            Held.Remove(alike.Find(held => Equals(Target(held), target)));
            // An input that isn't held still ends the one before it. If that gave a name where this gives an id, or
            // the reverse, it can't be found here. So a zero input is kept, to end it again after both have been sent.
            bool mayHaveAlias = alike.Exists(held => (Target(held) is string) != (target is string));
            if (!isHeld && !mayHaveAlias) return;
            Keep(new Command(input.Method, Copy(input.Params, isHeld ? HoldingKeys : NamingKeys)));
        }

        /// <summary>
        /// Holds one column of a `joint.drive`. Lists of joints that overlap come out right by being sent in order.
        /// </summary>
        void NoteColumn(Record given, string column, bool isHeld)
        {
            if (!(given["joints"] is object[] joints)) return;
            List<Command> alike = Held.FindAll(held => held.Method == "joint.drive" && held.Params[column] != null);
            Command same = alike.Find(held => joints.SequenceEqual((object[])held.Params["joints"]));
            Held.Remove(same);
            // An effort that isn't held still ends its joints' part of other lists, so zeros are kept to end it again.
            if (!isHeld && alike.TrueForAll(held => held == same)) return;
            object numbers = isHeld ? given[column] : new long[joints.Length];
            Keep(new Command("joint.drive",
                new Record { ["joints"] = joints, [column] = numbers, ["ticks"] = isHeld ? 0 : 1 }));
        }

        void Keep(Command input)
        {
            Held.Add(input);
            if (Held.Count > MaxHeldInputs) Held.RemoveAt(0);
        }
    }
}
