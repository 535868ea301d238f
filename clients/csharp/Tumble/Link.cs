using System;
using System.Collections.Generic;
using System.IO;
using System.Threading;
using System.Threading.Tasks;

namespace Tumble
{
    /// <summary>A notification, or the response to one of the client's own requests.</summary>
    internal sealed class Arrival
    {
        public string Method;
        public Record Content;
        public double AskedS, TimeS;
        public long Bytes;
    }

    /// <summary>
    /// MessagePack-RPC, with one thread that reads and one that writes, so that no caller waits on the socket.
    /// </summary>
    internal sealed class Link
    {
        const int MaxWaiting = 1 << 16;
        const long MaxWaitingBytes = 1 << 28;
        const int CheckEveryMs = 250;
        const double LeastSilenceS = 2; // heartbeats may be a second apart
        const double LongestGapS = 1; // between checks; a longer gap means that this process was suspended

        sealed class Question
        {
            public long Id, Resets;
            public string Method;
            public double AskedS;
            public TaskCompletionSource<Record> Answer; // null if the response goes to the inbox
        }

        readonly Stream stream;
        readonly MessageReader reader;
        readonly Mirror mirror;
        readonly Timer watchdog;
        readonly object gate = new object();
        readonly Queue<Question> questions = new Queue<Question>();
        readonly Queue<Arrival> inbox = new Queue<Arrival>();
        MemoryStream outbox = new MemoryStream();
        TumbleException ending, farewell;
        long lastId, inboxBytes, checkedBytes, snapshotNumber, resets;
        double heardS, checkedS, silentS, silenceTimeoutS = double.PositiveInfinity;
        bool hasHeartbeat;

        /// <param name="mirror">Is told when a response shows that its view has been replaced.</param>
        public Link(Stream stream, Mirror mirror)
        {
            this.stream = stream;
            this.mirror = mirror;
            reader = new MessageReader(stream);
            watchdog = new Timer(_ => CheckSilence(), null, CheckEveryMs, CheckEveryMs);
            new Thread(ReadAll) { IsBackground = true, Name = "Tumble reader" }.Start();
            new Thread(WriteAll) { IsBackground = true, Name = "Tumble writer" }.Start();
        }

        /// <summary>Why the link ended, once all that came before has been taken.</summary>
        public TumbleException Ending
        {
            get { lock (gate) return inbox.Count == 0 ? ending : null; }
        }

        public int Waiting
        {
            get { lock (gate) return inbox.Count; }
        }

        /// <summary>How long the server may be silent while it owes a response.</summary>
        public double SilenceTimeoutS
        {
            get { lock (gate) return silenceTimeoutS; }
            set { lock (gate) silenceTimeoutS = value; }
        }

        /// <summary>Asks for heartbeats, so that a long command can't be mistaken for silence.</summary>
        public void AskForHeartbeat()
        {
            Notify(new Command("ping", new Record { ["heartbeat"] = true }));
            lock (gate) hasHeartbeat = true;
        }

        public Arrival Take()
        {
            lock (gate)
            {
                if (inbox.Count == 0) return null;
                inboxBytes -= inbox.Peek().Bytes;
                return inbox.Dequeue();
            }
        }

        public void Notify(Command command) =>
            Post(MessageWriter.Encode(2L, command.Method, new object[] { command.Params }), null);

        public Task<Record> Request(Command command)
        {
            var answer = new TaskCompletionSource<Record>(TaskCreationOptions.RunContinuationsAsynchronously);
            Ask(command, answer);
            return answer.Task;
        }

        public void Ask(Command command, TaskCompletionSource<Record> answer = null)
        {
            lastId = lastId % int.MaxValue + 1;
            Post(MessageWriter.Encode(0L, lastId, command.Method, new object[] { command.Params }),
                new Question { Id = lastId, Method = command.Method, AskedS = TickClock.NowS, Answer = answer });
        }

        public void End(TumbleException reason)
        {
            lock (gate)
            {
                if (ending != null) return;
                ending = reason;
                while (questions.Count > 0) questions.Dequeue().Answer?.SetException(reason);
                Monitor.PulseAll(gate);
            }
            watchdog.Dispose();
            stream.Dispose();
        }

        /// <summary>Ends it, and drops what has not been taken.</summary>
        public void Abandon(TumbleException reason)
        {
            End(reason);
            lock (gate)
            {
                ending = reason;
                inbox.Clear();
            }
        }

        void Post(byte[] message, Question question)
        {
            lock (gate)
            {
                if (questions.Count >= MaxWaiting || outbox.Length > MaxWaitingBytes)
                    End(new TumbleException("too_slow", "too many commands are waiting for the server"));
                if (ending != null)
                {
                    question?.Answer?.SetException(ending);
                    return;
                }
                if (question != null)
                {
                    question.Resets = resets;
                    questions.Enqueue(question);
                }
                outbox.Write(message, 0, message.Length);
                Monitor.PulseAll(gate);
            }
        }

        /// <summary>On a timer, so that a program that awaits a call and doesn't poll is told too.</summary>
        void CheckSilence()
        {
            lock (gate)
            {
                double nowS = TickClock.NowS;
                long bytes = reader.ReceivedBytes;
                // Without heartbeats a long command is silent too, so count only if the oldest request is our own.
                bool isOwed = questions.Count > 0 && (hasHeartbeat || questions.Peek().Answer == null);
                silentS = isOwed && bytes == checkedBytes ? silentS + Math.Min(nowS - checkedS, LongestGapS) : 0;
                checkedS = nowS;
                checkedBytes = bytes;
                if (silentS < Math.Max(silenceTimeoutS, LeastSilenceS)) return;
            }
            End(new TumbleException("timeout", "the server has gone silent"));
        }

        void WriteAll()
        {
            while (true)
            {
                MemoryStream full;
                lock (gate)
                {
                    while (outbox.Length == 0 && ending == null) Monitor.Wait(gate);
                    if (ending != null) return;
                    full = outbox;
                    outbox = new MemoryStream();
                }
                // After a failure the reader ends the link, once it has read the server's reason.
                try { full.WriteTo(stream); }
                catch (Exception) { return; }
            }
        }

        void ReadAll()
        {
            try
            {
                while (true)
                {
                    object[] message = reader.Read();
                    lock (gate)
                    {
                        if (ending != null) return;
                        heardS = TickClock.NowS;
                        Route(message, reader.MessageBytes);
                    }
                }
            }
            catch (Exception error)
            {
                End(error as TumbleException ?? farewell
                    ?? new TumbleException("disconnected", error.Message, cause: error));
            }
        }

        void Route(object[] message, long bytes)
        {
            if (message.Length == 4 && 1L.Equals(message[0])) TakeResponse(message, bytes);
            else if (message.Length == 3 && 2L.Equals(message[0])) TakeNotice(Wire.Text(message[1]), message[2], bytes);
            else throw TumbleException.Damaged("a message is neither a response nor a notification");
        }

        void TakeResponse(object[] message, long bytes)
        {
            if (questions.Count == 0 || !questions.Peek().Id.Equals(message[1]))
                throw TumbleException.Damaged("a response is out of turn");
            Question question = questions.Peek();
            TumbleException error = message[2] == null ? null
                : TumbleException.From(Wire.Expect<Record>(message[2]), question.Method);
            Record result = error == null ? Wire.Expect<Record>(message[3]) : null;
            questions.Dequeue();
            bool endsView = question.Method == "subscribe" || question.Method == "unsubscribe"
                || question.Method == "world.join";
            // Snapshots can arrive before the response to `subscribe`, if that waits for the disk.
            if (endsView && error == null && question.Resets == resets) mirror.Outdate(snapshotNumber);
            if (question.Answer == null)
                Deliver(new Arrival { Method = question.Method, Content = result, AskedS = question.AskedS }, bytes);
            else if (error != null) question.Answer.SetException(error);
            else question.Answer.SetResult(result);
        }

        void TakeNotice(string method, object parameters, long bytes)
        {
            if (method != "snapshot" && method != "error" && method != "left" && method != "closing") return;
            Record content = Wire.Expect<Record>(Wire.Column(parameters, 1)[0]);
            if (method == "snapshot") snapshotNumber = Wire.Integer(content["number"]);
            if (method == "snapshot" && content.Get("reset", Wire.Bool)) resets++;
            if (method == "closing" || (method == "error" && string.IsNullOrEmpty(content["method"] as string)))
                farewell = TumbleException.From(content, null);
            else Deliver(new Arrival { Method = method, Content = content }, bytes);
        }

        void Deliver(Arrival arrival, long bytes)
        {
            if (inbox.Count >= MaxWaiting || inboxBytes > MaxWaitingBytes)
                throw new TumbleException("too_slow", "too many messages are waiting for Poll");
            arrival.TimeS = heardS;
            inboxBytes += arrival.Bytes = bytes;
            inbox.Enqueue(arrival);
        }
    }
}
