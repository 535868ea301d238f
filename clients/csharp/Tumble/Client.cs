using System;
using System.Collections.Generic;
using System.Linq;
using System.Security.Cryptography.X509Certificates;
using System.Threading.Tasks;

namespace Tumble
{
    /// <summary>
    /// A connection, which on a cluster follows its world from node to node. Use it from one thread at a time; its
    /// events are raised only inside Poll.
    /// </summary>
    public sealed class Client : IDisposable
    {
        const double PingEveryS = 1, DefaultSnapshotRate = 20;

        readonly Follower follower;
        readonly Inbox inbox = new Inbox();
        readonly TickClock clock = new TickClock();
        readonly Queue<Action> handlersDue = new Queue<Action>();
        double pingedS = double.NegativeInfinity, snapshotRate = DefaultSnapshotRate;
        bool awaitsPing, hasSent;
        long lastSeq, acknowledged;
        TumbleException ending;

        /// <summary>Connects, and waits until the server has accepted the token.</summary>
        /// <param name="address">HOST:PORT, or tls://HOST:PORT, which verifies the certificate and its name.</param>
        /// <param name="pinned">For a private server: the only certificate to accept.</param>
        public Client(string address = "127.0.0.1:7420", string token = null, X509Certificate pinned = null,
            double timeoutS = 30)
        {
            follower = new Follower(address, token?.Trim(), pinned, timeoutS, inbox, Mirror);
            Session = follower.Open().As<HelloResult>();
        }

        /// <summary>The same as the constructor, without holding up a frame.</summary>
        public static Task<Client> ConnectAsync(string address = "127.0.0.1:7420", string token = null,
            X509Certificate pinned = null, double timeoutS = 30) =>
                Task.Run(() => new Client(address, token, pinned, timeoutS));

        /// <summary>A body came into view, and has its pose.</summary>
        public event Action<MirroredBody> Entered;

        /// <summary>A body's Entry changed.</summary>
        public event Action<MirroredBody> Changed;

        /// <summary>A body left the view or was removed, or the world was reset or destroyed.</summary>
        public event Action<MirroredBody> Left;

        /// <summary>Messages come this way too.</summary>
        public event Action<WorldEvent> Happened;

        /// <summary>Mirror.Data has changed, or has come again after a reset.</summary>
        public event Action<object> DataChanged;

        /// <summary>The client's world, named here, is gone. It stays connected, and may join another.</summary>
        public event Action<string> WorldDestroyed;

        /// <summary>The server refused a Send. With no handler, Poll throws.</summary>
        public event Action<TumbleException> Refused;

        /// <summary>
        /// The connection ended, other than by Dispose; after a kick, with the code `forbidden`. With no handler, Poll
        /// throws, once.
        /// </summary>
        public event Action<TumbleException> Closed;

        /// <summary>On a cluster: the client has followed its world to the node at this address.</summary>
        public event Action<string> Moved;

        /// <summary>From the last WorldJoin. On a cluster it changes if the avatar expired in a move.</summary>
        public long? Avatar => follower.Avatar;

        public HelloResult Session { get; }
        public Mirror Mirror { get; } = new Mirror();
        public bool IsConnected => ending == null;

        /// <summary>How long Call waits, and how long the server may go without even a heartbeat.</summary>
        public double TimeoutS
        {
            get => follower.TimeoutS;
            set => follower.TimeoutS = value;
        }

        /// <summary>How far behind to draw. The default is two snapshot intervals.</summary>
        public double? InterpolationDelayS { get; set; }

        /// <summary>The tick to draw in this frame, as of the last Poll. Give it to MirroredBody.PoseAt.</summary>
        public double RenderTick { get; private set; }

        /// <summary>An estimate of the server's tick now.</summary>
        public double ServerTick => clock.ServerTick(TickClock.NowS);

        public double RoundTripS => clock.RoundTripS;

        /// <summary>Sends a command without waiting, and returns the `seq` that it gave it.</summary>
        public long Send(Command command)
        {
            command = Prepare(command);
            command.Params["seq"] = ++lastSeq;
            follower.Notify(command);
            hasSent = true;
            return lastSeq;
        }

        /// <summary>The task fails with a TumbleException if the command is refused, or the connection ends.</summary>
        public async Task<T> CallAsync<T>(Command<T> command) where T : Record, new() =>
            (await follower.Request(Prepare(command)).ConfigureAwait(false)).As<T>();

        /// <summary>Waits for the result, which suits setting up better than a frame.</summary>
        public T Call<T>(Command<T> command) where T : Record, new()
        {
            Task<Record> answer = follower.Request(Prepare(command));
            if (Task.WaitAny(new Task[] { answer }, TimeSpan.FromSeconds(TimeoutS)) < 0)
                throw new TumbleException("timeout", "no response came, but it may yet be applied", command.Method);
            return answer.GetAwaiter().GetResult().As<T>();
        }

        /// <summary>
        /// Makes the calls in one round trip, and waits. Throws the first refusal; the others have still run.
        /// </summary>
        public Record[] Batch(params Command[] commands)
        {
            var calls = commands.Select(Prepare).Select(command => new object[] { command.Method, command.Params });
            Record result = Call(new Command<Record>("batch", new Record { ["calls"] = calls }));
            object[] replies = Wire.Column(result["results"], commands.Length);
            return replies.Select(reply => Wire.Column(reply, 2)).Select((reply, i) => reply[0] == null
                ? Wire.Expect<Record>(reply[1])
                : throw TumbleException.From(Wire.Expect<Record>(reply[0]), commands[i].Method)).ToArray();
        }

        /// <summary>
        /// Call once a frame. Applies what has arrived, raises events and sets RenderTick. Never waits.
        /// </summary>
        public void Poll()
        {
            RunHandlers();
            for (int left = inbox.Count; left > 0 && IsConnected; left--)
            {
                Arrival arrival = inbox.Take();
                if (arrival == null) break;
                try { Handle(arrival); }
                catch (TumbleException damage) { follower.Abandon(damage); }
                RunHandlers();
            }
            double intervalS = 1 / (clock.Rate > 0 ? Math.Min(snapshotRate, clock.Rate) : snapshotRate);
            RenderTick = clock.RenderTick(TickClock.NowS, InterpolationDelayS ?? 2 * intervalS, Mirror.Tick);
            if (!IsConnected) return;
            KeepInTouch();
            ending = follower.Ending;
            if (ending != null) Report(Closed, ending);
        }

        /// <summary>Waits up to a second for the server to take what was sent, since a close can discard it.</summary>
        public void Dispose()
        {
            if (IsConnected && hasSent) Task.WaitAny(new[] { follower.Flush() }, 1000);
            handlersDue.Clear();
            follower.Abandon(ending = ending ?? new TumbleException("disconnected", "the client is closed"));
        }

        /// <summary>
        /// A copy to send. A subscription gets a window, so that a game that stops polling gets no backlog.
        /// </summary>
        Command Prepare(Command command)
        {
            if (ending != null)
                throw new TumbleException("disconnected", "the connection has ended", command.Method, cause: ending);
            var parameters = new Record { Fields = new Dictionary<string, object>(command.Params.Fields) };
            if (command.Method == "subscribe")
            {
                double rate = parameters.Optional("rate", Wire.Number) ?? DefaultSnapshotRate;
                if (rate > 0) snapshotRate = rate;
                parameters["window"] = parameters["window"] ?? 4 + (long)Math.Min(snapshotRate, 60);
                Mirror.HasBudget = parameters["budget"] != null;
            }
            return new Command(command.Method, parameters);
        }

        void KeepInTouch()
        {
            if (acknowledged != Mirror.Number) follower.Acknowledge(acknowledged = Mirror.Number);
            if (awaitsPing || TickClock.NowS - pingedS < PingEveryS) return;
            pingedS = TickClock.NowS;
            awaitsPing = follower.Ask(Commands.Ping());
        }

        void Handle(Arrival arrival)
        {
            Record content = arrival.Content;
            switch (arrival.Method)
            {
                case "snapshot":
                    TakeSnapshot(content, arrival.TimeS);
                    break;
                case "ping":
                    awaitsPing = false;
                    clock.AddTrip(arrival.TimeS - arrival.AskedS);
                    if (content != null) clock.Hear(arrival.TimeS, Wire.Integer(content["tick"]));
                    break;
                case "world.info":
                    Settings settings = content?.As<WorldInfoResult>().Settings;
                    if (settings?.TickRate != null) clock.Expect(settings.TickRate.Value, settings.Paused == true);
                    break;
                case "left":
                    ClearMirror();
                    string world = Wire.Text(content["world"]);
                    handlersDue.Enqueue(() => WorldDestroyed?.Invoke(world));
                    break;
                case "away":
                    awaitsPing = false;
                    break;
                case "moved":
                    handlersDue.Enqueue(() => Moved?.Invoke(Wire.Text(content["address"])));
                    break;
                case "unsubscribed":
                    ClearMirror();
                    break;
                case "error":
                    TumbleException refusal = TumbleException.From(content, Wire.Text(content["method"]));
                    if (refusal.Method != "ack") handlersDue.Enqueue(() => Report(Refused, refusal));
                    break;
            }
        }

        void ClearMirror()
        {
            var gone = new List<MirroredBody>();
            Mirror.Clear(gone);
            Announce(gone, body => Left?.Invoke(body));
        }

        void TakeSnapshot(Record snapshot, double timeS)
        {
            var gone = new List<MirroredBody>();
            var entered = new List<MirroredBody>();
            var changed = new List<MirroredBody>();
            object formerData = Mirror.Data;
            Mirror.Apply(snapshot, gone, entered, changed);
            if (snapshot.Get("reset", Wire.Bool))
            {
                clock.Restart();
                follower.Ask(Commands.WorldInfo());
            }
            clock.Hear(timeS, Mirror.Tick);
            Announce(gone, body => Left?.Invoke(body));
            Announce(entered, body => Entered?.Invoke(body));
            Announce(changed, body => Changed?.Invoke(body));
            if (Mirror.Data != formerData) Announce(new[] { Mirror.Data }, data => DataChanged?.Invoke(data));
            Announce(Wire.List(snapshot["events"], Wire.Expect<Record>),
                each => Happened?.Invoke(each.As<WorldEvent>()));
        }

        void Announce<T>(IEnumerable<T> items, Action<T> handler)
        {
            foreach (T item in items) handlersDue.Enqueue(() => handler(item));
        }

        /// <summary>If one throws, the next Poll runs the rest.</summary>
        void RunHandlers()
        {
            while (handlersDue.Count > 0) handlersDue.Dequeue()();
        }

        static void Report(Action<TumbleException> handler, TumbleException error)
        {
            if (handler == null) throw error;
            handler(error);
        }
    }
}
