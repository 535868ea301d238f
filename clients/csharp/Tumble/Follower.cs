using System;
using System.Collections.Generic;
using System.Linq;
using System.Security.Cryptography.X509Certificates;
using System.Threading;
using System.Threading.Tasks;

namespace Tumble
{
    /// <summary>
    /// Carries a client's commands to its world: over one connection to a lone server, or from node to node of a
    /// cluster. A command refused with `moved` or `unavailable` has changed nothing, and goes again on the next
    /// connection, in order. One that got no answer never does. This part has the commands; Follower.Connecting.cs has
    /// the connections. One lock guards it, its links, and its followers of other worlds.
    /// </summary>
    internal sealed partial class Follower
    {
        const int MaxWaiting = 1 << 16;
        const int MaxUnconfirmed = 256; // notifications that are kept, before a ping is sent to be rid of them
        const int MaxOtherWorlds = 256;

        sealed class Entry
        {
            public Command Command;
            public TaskCompletionSource<Record> Answer; // null for a notification
            public long Order;
            public bool IsRefused, GoesAgain;
            public int Redirects;
            public double? FirstRefusedS;
        }

        readonly object gate;
        readonly Route route;
        readonly Membership membership = new Membership();
        readonly X509Certificate pinned;
        readonly Inbox inbox;
        readonly Mirror mirror; // null in the follower of another world
        readonly List<Follower> others = new List<Follower>(); // the one that was used last comes last
        readonly Queue<Entry> sent = new Queue<Entry>(), refused = new Queue<Entry>();
        Queue<Entry> waiting = new Queue<Entry>();
        Link link;
        TumbleException ending, leavingFor;
        bool isSettled, hasSettled, awaitsJoin, isConfirming;
        long order, lastSeq, resets, resetsDue;
        long snapshotNumber, numberOffset; // snapshots are numbered on from one connection to the next
        double timeoutS;

        public Follower(string address, string token, X509Certificate pinned, double timeoutS, Inbox inbox,
            Mirror mirror)
        {
            gate = new object();
            route = new Route(address);
            membership.Token = token;
            this.pinned = pinned;
            this.timeoutS = timeoutS;
            this.inbox = inbox;
            this.mirror = mirror;
        }

        Follower(Follower owner, string world)
        {
            gate = owner.gate;
            route = new Route(owner.route);
            membership.Token = owner.membership.Token;
            membership.World = world;
            pinned = owner.pinned;
            timeoutS = owner.timeoutS;
            inbox = owner.inbox;
        }

        /// <summary>Why the client ended, once all that came before has been taken.</summary>
        public TumbleException Ending
        {
            get { lock (gate) return inbox.Count == 0 ? ending : null; }
        }

        public long? Avatar
        {
            get { lock (gate) return membership.Avatar; }
        }

        /// <summary>How long the server may be silent while it owes a response.</summary>
        public double TimeoutS
        {
            get { lock (gate) return timeoutS; }
            set
            {
                lock (gate)
                {
                    timeoutS = value;
                    if (link != null) link.SilenceTimeoutS = value;
                    others.ForEach(other => other.TimeoutS = value);
                }
            }
        }

        public void Notify(Command command) => Submit(new Entry { Command = command });

        public Task<Record> Request(Command command)
        {
            var answer = new TaskCompletionSource<Record>(TaskCreationOptions.RunContinuationsAsynchronously);
            Submit(new Entry { Command = command, Answer = answer });
            return answer.Task;
        }

        /// <summary>A ping after all that has been sent, to this world and to each other.</summary>
        public Task Flush()
        {
            lock (gate)
                return Task.WhenAll(others.Concat(new[] { this }).Select(each => each.Request(Commands.Ping())));
        }

        /// <summary>Sends a request of the client's own, whose response goes to the inbox. Not between nodes.</summary>
        public bool Ask(Command command)
        {
            lock (gate)
            {
                if (!isSettled || leavingFor != null) return false;
                double askedS = TickClock.NowS;
                AskInOrder(command, true, (result, error) =>
                    Deliver(new Arrival { Method = command.Method, Content = result, AskedS = askedS }));
                return true;
            }
        }

        public void Acknowledge(long number)
        {
            lock (gate)
                if (number > numberOffset) link?.Notify(Commands.Ack(number - numberOffset));
        }

        /// <summary>Ends it, and drops what has not been taken.</summary>
        public void Abandon(TumbleException reason)
        {
            lock (gate)
            {
                End(reason);
                ending = reason;
                inbox.Clear();
            }
        }

        void End(TumbleException reason)
        {
            if (ending != null) return;
            ending = reason;
            link?.End(reason);
            // Only the follower of another world can tell the program that its notifications were not sent.
            foreach (Entry entry in refused.Concat(waiting))
                if (entry.Answer != null || mirror == null) Refuse(entry, reason);
            refused.Clear();
            waiting.Clear();
            others.ForEach(other => other.End(reason));
            Monitor.PulseAll(gate);
        }

        void Submit(Entry entry)
        {
            lock (gate)
            {
                if (waiting.Count >= MaxWaiting)
                    End(new TumbleException("too_slow", "too many commands are waiting for the server"));
                if (ending != null)
                {
                    entry.Answer?.SetException(ending);
                    return;
                }
                Command command = entry.Command;
                if (route.IsCluster)
                    entry.Command = new Command(command.Method, Membership.Copy(command.Params, command.Params.Keys));
                if (entry.Answer == null) lastSeq = Wire.Integer(command.Params["seq"]);
                Follower carrier = OtherFollower(command) ?? this;
                carrier.waiting.Enqueue(entry);
                carrier.Advance();
            }
        }

        /// <summary>On a cluster, a world that an admin names may be on any node, so each gets a follower.</summary>
        Follower OtherFollower(Command command)
        {
            string world = route.IsCluster && membership.IsAdmin ? Membership.NamedWorld(command) : null;
            if (world == null || world == membership.WorldName) return null;
            Follower other = others.Find(each => each.ending == null && each.membership.WorldName == world);
            if (!others.Remove(other))
            {
                int excess = others.Count + 1 - MaxOtherWorlds;
                foreach (Follower idle in others.Where(each => each.sent.Count + each.waiting.Count == 0))
                    if (idle.membership.IsInNoWorld || excess-- > 0)
                        idle.End(new TumbleException("disconnected", "the connection is no longer needed"));
                others.RemoveAll(each => each.ending != null);
                other = new Follower(this, world);
                other.StartReturning(null);
            }
            others.Add(other);
            return other;
        }

        /// <summary>Sends what may be sent; or, once the node has answered all that it was sent, leaves it.</summary>
        void Advance()
        {
            // Commands wait behind a join, since on another node's refusal they would act on the old world.
            while (isSettled && leavingFor == null && !awaitsJoin && waiting.Count > 0) Send(waiting.Dequeue());
            if (!isSettled) return;
            bool isHeldUp = leavingFor != null || awaitsJoin || sent.Count >= MaxUnconfirmed;
            if (leavingFor != null && sent.Count == 0) link.End(leavingFor);
            else if (!isConfirming && route.IsCluster && isHeldUp)
            {
                // The response comes after the refusal of any notification before it.
                isConfirming = true;
                AskInOrder(Commands.Ping(), true, (result, error) => isConfirming = false);
            }
        }

        void Send(Entry entry)
        {
            Command command = entry.Command;
            bool joins = command.Method == "world.join";
            bool needsOwnWorld = !joins && command.Method != "ping" && !Membership.IsClusterMethod(command.Method)
                && Membership.NamedWorld(command) == null;
            // A new connection starts in the default world, where this command must not act.
            if (route.IsCluster && membership.IsInNoWorld && needsOwnWorld)
            {
                Refuse(entry,
                    new TumbleException("not_found", "this client is in no world: use world.join", command.Method));
                return;
            }

            entry.Order = ++order;
            entry.IsRefused = entry.GoesAgain = false;
            awaitsJoin = joins && route.IsCluster;
            if (Membership.CallsIn(command).Any(call => call?.Method == "subscribe")) resetsDue++;
            if (entry.Answer != null || route.IsCluster) sent.Enqueue(entry);
            else membership.Note(command, null);
            long resetsBefore = resets;
            if (entry.Answer == null) link.Notify(command);
            else link.Ask(command, false, (result, error) => TakeResponse(entry, result, error, resetsBefore));
        }

        void AskInOrder(Command command, bool isQuick, Action<Record, TumbleException> answered)
        {
            long askedAt = ++order;
            link.Ask(command, isQuick, (result, error) =>
            {
                Settle(askedAt);
                answered(result, error);
                Advance();
            });
        }

        void TakeResponse(Entry entry, Record result, TumbleException error, long resetsBefore)
        {
            if (error != null) Judge(entry, error);
            Settle(entry.Order);
            if (error == null) Succeed(entry, result, resets != resetsBefore);
            else if (!entry.GoesAgain) entry.Answer.SetException(error);
            if (error != null && entry.Command.Method == "subscribe") resetsDue = Math.Max(resetsDue - 1, 0);
            Advance();
        }

        void Succeed(Entry entry, Record result, bool sawReset)
        {
            membership.Note(entry.Command, result);
            // Snapshots can arrive before the response to `subscribe`, if that waits for the disk.
            if (Membership.IsViewMethod(entry.Command.Method) && !sawReset) mirror?.Outdate(snapshotNumber);
            entry.Answer?.SetResult(result);
        }

        void Refuse(Entry entry, TumbleException error)
        {
            entry.Answer?.SetException(error);
            if (entry.Answer == null) ReportRefusal(entry.Command, error);
        }

        void ReportRefusal(Command command, TumbleException error) => inbox.Add(new Arrival
        {
            Method = "error",
            Content = new Record
            {
                ["code"] = error.Code, ["message"] = error.Reason,
                ["method"] = command.Method, ["seq"] = command.Params["seq"],
            },
        });

        void Judge(Entry entry, TumbleException error)
        {
            entry.IsRefused = true;
            route.IsCluster |= error.Address != null;
            if (!route.IsCluster || !error.IsElsewhere || Membership.IsClusterMethod(entry.Command.Method)) return;
            if (error.Address != null || leavingFor == null) leavingFor = error;
            if (error.Code == "moved") entry.Redirects++;
            entry.FirstRefusedS = entry.FirstRefusedS ?? TickClock.NowS;
            entry.GoesAgain =
                entry.Redirects <= Route.MaxRedirects && TickClock.NowS - entry.FirstRefusedS < Route.PatienceS;
        }

        /// <summary>The fate of every command up to this one is now known.</summary>
        void Settle(long through)
        {
            while (sent.Count > 0 && sent.Peek().Order <= through)
            {
                Entry entry = sent.Dequeue();
                if (entry.Command.Method == "world.join") awaitsJoin = false;
                if (entry.GoesAgain) refused.Enqueue(entry);
                else if (entry.Answer == null && !entry.IsRefused) membership.Note(entry.Command, null);
            }
        }

        void TakeNotice(string method, Record content, long bytes)
        {
            if (method == "moved" || method == "suspended")
            {
                route.IsCluster = true;
                leavingFor = new TumbleException("moved", "the node no longer runs the world");
                leavingFor.Address = content["address"] as string;
                if (isSettled) Advance();
                else link.End(leavingFor);
                return;
            }
            if (method == "error" && TakeRefusal(content)) return;
            if (method == "left") membership.LeaveWorld();
            if (method == "snapshot") NoteSnapshot(content);
            if (mirror != null || method == "error")
                Deliver(new Arrival { Method = method, Content = content, Bytes = bytes });
        }

        /// <summary>Returns true if the notification will go again, so that its refusal is not reported.</summary>
        bool TakeRefusal(Record content)
        {
            TumbleException error = TumbleException.From(content, Wire.Text(content["method"]));
            Entry entry =
                sent.FirstOrDefault(each => each.Answer == null && error.Seq.Equals(each.Command.Params["seq"]));
            if (entry == null) return route.IsCluster && error.IsElsewhere;
            Judge(entry, error);
            bool goesAgain = entry.GoesAgain;
            Advance();
            return goesAgain;
        }

        void NoteSnapshot(Record snapshot)
        {
            snapshot["number"] = snapshotNumber = numberOffset + Wire.Integer(snapshot["number"]);
            foreach (Record each in Wire.List(snapshot["events"], Wire.Expect<Record>))
                if ("avatar_spawn".Equals(each["type"]))
                    membership.ReplaceAvatar(each["avatar"] as long?, new Command[0]);
            if (!snapshot.Get("reset", Wire.Bool)) return;
            resets++;
            // If no subscription explains it, the world has been reset.
            if (resetsDue > 0) resetsDue--;
            else membership.Held.Clear();
        }

        void Deliver(Arrival arrival)
        {
            if (inbox.IsFull) End(new TumbleException("too_slow", "too many messages are waiting for Poll"));
            else inbox.Add(arrival);
        }
    }
}
