using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Threading;

namespace Tumble
{
    // The first connection is made on the caller's thread, and later ones on a thread of their own. Each holds the lock
    // but for when it waits.
    internal sealed partial class Follower
    {
        /// <summary>Connects, and returns the result of `hello`.</summary>
        public Record Open()
        {
            lock (gate)
            {
                try { return Reach(null, TickClock.NowS + timeoutS); }
                catch (TumbleException error)
                {
                    End(error);
                    throw;
                }
            }
        }

        void StartReturning(TumbleException cause) => new Thread(() =>
        {
            lock (gate)
            {
                try { Reach(cause, double.PositiveInfinity); }
                catch (TumbleException error) { End(error); }
            }
        }) { IsBackground = true, Name = "Tumble follower" }.Start();

        void TakeEnd(TumbleException reason)
        {
            bool wasSettled = isSettled;
            TumbleException cause = leavingFor ?? reason;
            link = null;
            leavingFor = null;
            isSettled = isConfirming = false;
            bool wasKicked = reason.Code == "forbidden";
            bool isFinal = wasKicked || reason.Code == "protocol" || reason.Code == "too_slow";
            bool goesOn = ending == null && route.IsCluster && !isFinal;
            // Neither kind goes again. But a notification has probably acted, and if it is held it still should.
            string doubt = "no response came, so it may or may not have been applied: " + reason.Message;
            foreach (Entry entry in sent.Where(each => each.Answer != null))
                entry.Answer.SetException(
                    goesOn ? new TumbleException("disconnected", doubt, entry.Command.Method) : reason);
            Settle(order);
            numberOffset = snapshotNumber;
            resetsDue = 0;
            if (!goesOn) End(reason);
            if (!goesOn || !wasSettled) return;

            mirror?.Outdate(snapshotNumber);
            if (mirror != null) inbox.Add(new Arrival { Method = "away" });
            StartReturning(cause);
        }

        Record Reach(TumbleException cause, double deadlineS)
        {
            while (true)
            {
                if (cause != null)
                {
                    double dueS = TickClock.NowS + ChooseAttempt(cause);
                    if (dueS > deadlineS) throw Route.Impatience(timeoutS, cause);
                    WaitUntil(() => ending != null, dueS);
                }
                if (ending != null) throw ending;
                try { return Attempt(); }
                catch (TumbleException error)
                {
                    route.IsCluster |= error.Address != null;
                    bool mayPass = error.IsElsewhere || error.Code == "disconnected" || error.Code == "timeout";
                    if (!route.IsCluster || !mayPass) throw;
                    link?.End(error);
                    cause = error;
                }
            }
        }

        double ChooseAttempt(TumbleException cause)
        {
            try { return route.Advance(cause, membership.Token != null); }
            catch (TumbleException error) when (AskedJoin != null)
            {
                // It is a world that the program asked to join, so the client goes back to its own.
                Refuse(refused.Dequeue(), error);
                route.Settle();
                return route.Advance(error, false);
            }
        }

        /// <summary>The program's `world.join`, if the client is on its way to that world.</summary>
        Entry AskedJoin => refused.Count > 0 && refused.Peek().Command.Method == "world.join" ? refused.Peek() : null;

        Record Attempt()
        {
            double helloTimeoutS = route.IsCluster ? route.HelloTimeoutS : timeoutS;
            string address = route.Address;
            Stream stream;
            Monitor.Exit(gate);
            try { stream = Dialer.Open(address, pinned, TimeSpan.FromSeconds(helloTimeoutS)); }
            finally { Monitor.Enter(gate); }
            if (ending != null)
            {
                stream.Dispose();
                throw ending;
            }

            link = new Link(stream, gate, TakeNotice, TakeEnd) { SilenceTimeoutS = timeoutS };
            Link opened = link;
            Command hello = Commands.Hello(1, membership.Token);
            hello.Params["ticket"] = route.Ticket;
            Record welcome = Await(opened, hello, helloTimeoutS);
            membership.Note(hello, welcome);
            route.Learn(welcome, membership.Token != null);
            if (welcome.Get("heartbeat", Wire.Bool)) opened.AskForHeartbeat();
            if (!JoinAsAsked(opened)) Join(opened);
            Restore(opened);
            return welcome;
        }

        bool JoinAsAsked(Link opened)
        {
            Entry join = AskedJoin;
            if (join == null) return false;
            try
            {
                Record result = Await(opened, join.Command, timeoutS);
                if (AskedJoin == join) Succeed(refused.Dequeue(), result, false);
                return true;
            }
            catch (TumbleException error) when (IsRefusal(opened, error))
            {
                Refuse(refused.Dequeue(), error);
                return false;
            }
        }

        void Join(Link opened)
        {
            // On a cluster even the default world must be joined, since that is how a client finds its node.
            if (membership.IsInNoWorld || !route.IsCluster) return;
            try
            {
                Record result = Await(opened, Commands.WorldJoin(membership.World, membership.WantsAvatar), timeoutS);
                membership.HasJoined = true;
                IEnumerable<Command> unsent = refused.Concat(waiting).Select(each => each.Command);
                membership.ReplaceAvatar(result["avatar"] as long?, unsent);
            }
            catch (TumbleException error) when (error.Code == "not_found" && (hasSettled || membership.World == null))
            {
                // The world was destroyed while the client was away, or there is no default world.
                if (membership.HasJoined) TakeNotice("left", new Record { ["world"] = membership.WorldName }, 0);
            }
        }

        void Restore(Link opened)
        {
            // A refusal means only that its body is gone.
            if (!membership.IsInNoWorld)
                membership.Held.ForEach(held => opened.Ask(held, true, (result, error) => { }));
            if (membership.Subscription != null) Resubscribe(opened);
            if (opened.Ending != null && route.IsCluster) throw opened.Ending;
            if (opened.Ending != null) return; // Poll reports it, after what came before

            if (hasSettled && mirror != null)
                inbox.Add(new Arrival { Method = "moved", Content = new Record { ["address"] = route.Address } });
            waiting = new Queue<Entry>(refused.Concat(waiting).Where(each =>
                !hasSettled || each.Answer != null || !Membership.IsPassingForce(each.Command)));
            refused.Clear();
            isSettled = hasSettled = true;
            route.Settle();
            // Snapshots' `seq` starts again with each connection, and must come to cover what was sent on the last.
            if (lastSeq > 0)
                waiting.Enqueue(new Entry { Command = new Command("ping", new Record { ["seq"] = lastSeq }) });
            Advance();
        }

        void Resubscribe(Link opened)
        {
            var subscribe = new Command("subscribe", membership.Subscription);
            resetsDue++;
            try { Await(opened, subscribe, timeoutS); }
            catch (TumbleException error) when (IsRefusal(opened, error))
            {
                resetsDue--;
                membership.Subscription = null;
                inbox.Add(new Arrival { Method = "unsubscribed" });
                ReportRefusal(subscribe, error);
            }
        }

        /// <summary>Whether the node itself has refused a command, for good.</summary>
        static bool IsRefusal(Link opened, TumbleException error) =>
            opened.Ending == null && !error.IsElsewhere && error.Code != "timeout";

        Record Await(Link opened, Command command, double limitS)
        {
            Record result = null;
            TumbleException refusal = null;
            opened.Ask(command, false, (given, error) =>
            {
                result = given;
                refusal = error;
                Monitor.PulseAll(gate);
            });
            WaitUntil(() => result != null || refusal != null || opened.Ending != null, TickClock.NowS + limitS);
            if (result != null) return result;
            throw refusal ?? opened.Ending
                ?? new TumbleException("timeout", $"no response came from {route.Address}", command.Method);
        }

        void WaitUntil(Func<bool> condition, double deadlineS)
        {
            while (!condition() && TickClock.NowS < deadlineS)
                Monitor.Wait(gate, TimeSpan.FromSeconds(Math.Max(Math.Min(deadlineS - TickClock.NowS, 1), 0.001)));
        }
    }
}
