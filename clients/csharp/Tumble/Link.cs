using System;
using System.Collections.Generic;
using System.IO;
using System.Threading;

namespace Tumble
{
    /// <summary>
    /// MessagePack-RPC, with one thread that reads and one that writes, so that no caller waits on the socket.
    /// Its owner holds `gate` to call it, and is called back with `gate` held.
    /// </summary>
    internal sealed class Link
    {
        const int MaxWaiting = 1 << 16;
        const long MaxWaitingBytes = 1 << 28;
        const int CheckEveryMs = 250;
        const double LeastSilenceS = 2; // heartbeats may be a second apart
        const double LongestGapS = 1; // between checks; a longer gap means that this process was suspended
        static readonly string[] KnownNotices = { "snapshot", "error", "left", "moved", "suspended", "closing" };

        sealed class Question
        {
            public long Id;
            public string Method;
            public bool IsQuick;
            public Action<Record, TumbleException> Answered;
        }

        readonly Stream stream;
        readonly MessageReader reader;
        readonly object gate;
        readonly Action<string, Record, long> takeNotice;
        readonly Action<TumbleException> takeEnd;
        readonly Queue<Question> questions = new Queue<Question>();
        readonly SemaphoreSlim hasOutput = new SemaphoreSlim(0);
        MemoryStream outbox = new MemoryStream();
        TumbleException farewell;
        long lastId, checkedBytes;
        double checkedS, silentS;
        bool hasHeartbeat;

        /// <param name="takeNotice">Is given a notification's method, params and size.</param>
        /// <param name="takeEnd">Is called once. A request that has had no response by then never gets one.</param>
        public Link(Stream stream, object gate, Action<string, Record, long> takeNotice,
            Action<TumbleException> takeEnd)
        {
            this.stream = stream;
            this.gate = gate;
            this.takeNotice = takeNotice;
            this.takeEnd = takeEnd;
            reader = new MessageReader(stream);
            new Thread(ReadAll) { IsBackground = true, Name = "Tumble reader" }.Start();
            new Thread(WriteAll) { IsBackground = true, Name = "Tumble writer" }.Start();
            new Thread(Watch) { IsBackground = true, Name = "Tumble watchdog" }.Start();
        }

        /// <summary>Why the link ended, if it has.</summary>
        public TumbleException Ending { get; private set; }

        /// <summary>How long the server may be silent while it owes a response.</summary>
        public double SilenceTimeoutS { get; set; } = double.PositiveInfinity;

        /// <summary>Asks for heartbeats, so that a long command can't be mistaken for silence.</summary>
        public void AskForHeartbeat()
        {
            Notify(new Command("ping", new Record { ["heartbeat"] = true }));
            hasHeartbeat = true;
        }

        public void Notify(Command command) =>
            Post(MessageWriter.Encode(2L, command.Method, new object[] { command.Params }), null);

        /// <param name="isQuick">Whether it is of a kind that can't keep the server busy for long.</param>
        public void Ask(Command command, bool isQuick, Action<Record, TumbleException> answered)
        {
            lastId = lastId % int.MaxValue + 1;
            Post(MessageWriter.Encode(0L, lastId, command.Method, new object[] { command.Params }),
                new Question { Id = lastId, Method = command.Method, IsQuick = isQuick, Answered = answered });
        }

        public void End(TumbleException reason)
        {
            if (Ending != null) return;
            Ending = reason;
            hasOutput.Release();
            stream.Dispose();
            takeEnd(reason);
            Monitor.PulseAll(gate);
        }

        void Post(byte[] message, Question question)
        {
            if (questions.Count >= MaxWaiting || outbox.Length > MaxWaitingBytes)
                End(new TumbleException("too_slow", "too many commands are waiting for the server"));
            if (Ending != null) return;
            if (question != null) questions.Enqueue(question);
            if (outbox.Length == 0) hasOutput.Release();
            outbox.Write(message, 0, message.Length);
        }

        /// <summary>
        /// On its own thread, so that a program that awaits a call and doesn't poll is told too. It is no Timer,
        /// because Mono's timer thread can throw while a program exits, which turns its status to 1.
        /// </summary>
        void Watch()
        {
            while (true)
            {
                Thread.Sleep(CheckEveryMs);
                lock (gate)
                {
                    if (Ending != null) return;
                    CheckSilence();
                }
            }
        }

        void CheckSilence()
        {
            double nowS = TickClock.NowS;
            long bytes = reader.ReceivedBytes;
            // Without heartbeats a long command is silent too, so count only if the oldest request is our own.
            bool isOwed = questions.Count > 0 && (hasHeartbeat || questions.Peek().IsQuick);
            silentS = isOwed && bytes == checkedBytes ? silentS + Math.Min(nowS - checkedS, LongestGapS) : 0;
            checkedS = nowS;
            checkedBytes = bytes;
            if (silentS < Math.Max(SilenceTimeoutS, LeastSilenceS)) return;
            End(new TumbleException("timeout", "the server has gone silent"));
        }

        void WriteAll()
        {
            while (true)
            {
                MemoryStream full;
                hasOutput.Wait();
                lock (gate)
                {
                    if (Ending != null) return;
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
                        if (Ending != null) return;
                        Dispatch(message, reader.MessageBytes);
                    }
                }
            }
            catch (Exception error)
            {
                lock (gate)
                    End(error as TumbleException ?? farewell
                        ?? new TumbleException("disconnected", error.Message, cause: error));
            }
        }

        void Dispatch(object[] message, long bytes)
        {
            if (message.Length == 4 && 1L.Equals(message[0])) TakeResponse(message);
            else if (message.Length == 3 && 2L.Equals(message[0])) TakeNotice(Wire.Text(message[1]), message[2], bytes);
            else throw TumbleException.Damaged("a message is neither a response nor a notification");
        }

        void TakeResponse(object[] message)
        {
            if (questions.Count == 0 || !questions.Peek().Id.Equals(message[1]))
                throw TumbleException.Damaged("a response is out of turn");
            Question question = questions.Peek();
            TumbleException error = message[2] == null ? null
                : TumbleException.From(Wire.Expect<Record>(message[2]), question.Method);
            Record result = error == null ? Wire.Expect<Record>(message[3]) : null;
            questions.Dequeue();
            question.Answered(result, error);
        }

        void TakeNotice(string method, object parameters, long bytes)
        {
            if (Array.IndexOf(KnownNotices, method) < 0) return;
            Record content = Wire.Expect<Record>(Wire.Column(parameters, 1)[0]);
            if (method == "closing" && "forbidden".Equals(content["code"])) End(TumbleException.From(content, null));
            else if (method == "closing" || (method == "error" && string.IsNullOrEmpty(content["method"] as string)))
                farewell = TumbleException.From(content, null);
            else takeNotice(method, content, bytes);
        }
    }
}
