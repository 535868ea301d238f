using System.Collections.Generic;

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

    /// <summary>What waits for Poll. Any thread may use it.</summary>
    internal sealed class Inbox
    {
        const int MaxWaiting = 1 << 16;
        const long MaxWaitingBytes = 1 << 28;

        readonly Queue<Arrival> arrivals = new Queue<Arrival>();
        long bytes;

        public int Count
        {
            get { lock (arrivals) return arrivals.Count; }
        }

        public bool IsFull
        {
            get { lock (arrivals) return arrivals.Count >= MaxWaiting || bytes > MaxWaitingBytes; }
        }

        public void Add(Arrival arrival)
        {
            arrival.TimeS = TickClock.NowS;
            lock (arrivals)
            {
                bytes += arrival.Bytes;
                arrivals.Enqueue(arrival);
            }
        }

        public Arrival Take()
        {
            lock (arrivals)
            {
                if (arrivals.Count == 0) return null;
                bytes -= arrivals.Peek().Bytes;
                return arrivals.Dequeue();
            }
        }

        public void Clear()
        {
            while (Take() != null) { }
        }
    }
}
