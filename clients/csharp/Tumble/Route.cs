using System;
using System.Collections.Generic;
using System.Linq;
using System.Net;
using System.Text.RegularExpressions;

namespace Tumble
{
    /// <summary>Chooses where a client connects next on a cluster, and when.</summary>
    internal sealed class Route
    {
        public const int MaxRedirects = 10; // in a row
        public const double PatienceS = 60; // for the world to be back
        const int PromptRedirects = 2; // so many in a row are followed without a pause
        const int MaxNodes = 16;
        const double FirstPauseS = 0.025, LongestPauseS = 1;
        const double FirstHelloTimeoutS = 2; // a frozen node still accepts connections
        const double CalmS = 2; // after this long on one node, the pauses start afresh
        static readonly Regex HostAndPort = new Regex(@"^(\[[0-9a-fA-F:.]+\]|[A-Za-z0-9_.-]+):[0-9]{1,5}\z");

        // Seeded apart, so that the clients of a node that dies don't all turn to the same one at the same moment.
        readonly Random jitter = new Random(Guid.NewGuid().GetHashCode());
        readonly string first;
        List<string> others = new List<string>();
        string ticket;
        int turn, redirects, attempts;
        double? settledS;
        double awaySinceS = TickClock.NowS;

        public Route(string first)
        {
            Address = this.first = first;
            turn = jitter.Next(MaxNodes);
        }

        /// <summary>Starts where another route is, with what that has learnt.</summary>
        public Route(Route known) : this(known.first)
        {
            Address = known.Address;
            others = known.others;
            IsCluster = true;
        }

        /// <summary>Of the present connection, or the next attempt.</summary>
        public string Address { get; private set; }
        public bool IsCluster { get; set; }

        /// <summary>By this a guest keeps its name and avatar. It goes only where a token may.</summary>
        public string Ticket =>
            Dialer.Parse(first)?.Scheme == "tcp" && IsLoopback(first) && !IsLoopback(Address) ? null : ticket;

        public double HelloTimeoutS { get; private set; } = FirstHelloTimeoutS;

        /// <summary>
        /// Makes an address to dial from one that a node gave. It keeps the scheme of the first, so TLS never becomes
        /// plain. And a token that was only to be sent in the clear over loopback is not sent so anywhere else.
        /// </summary>
        public static string NodeAddress(string first, bool hasToken, string advertised)
        {
            if (advertised == null || !HostAndPort.IsMatch(advertised) || Dialer.Parse(advertised) == null)
                throw new TumbleException("moved", $"the world is at \"{advertised}\", which is not HOST:PORT");
            if (Dialer.Parse(first).Scheme == "tls") return "tls://" + advertised;
            if (hasToken && IsLoopback(first) && !IsLoopback(advertised))
                throw new TumbleException("moved", $"the world is at {advertised}, and the token would leave this "
                    + "machine unencrypted; use tls://, or connect to that address yourself");
            return advertised;
        }

        public void Learn(Record welcome, bool hasToken)
        {
            ticket = welcome["ticket"] as string ?? ticket;
            if (welcome["nodes"] == null) return;
            IsCluster = true;
            var usable = new List<string>();
            foreach (Record node in Wire.Items(welcome["nodes"]).Take(MaxNodes).OfType<Record>())
            {
                try { usable.Add(NodeAddress(first, hasToken, node["address"] as string)); }
                catch (TumbleException) { }
            }
            if (usable.Count > 0) others = usable.Where(address => address != first).ToList();
        }

        public void Settle()
        {
            redirects = 0;
            HelloTimeoutS = FirstHelloTimeoutS;
            settledS = TickClock.NowS;
        }

        /// <summary>
        /// Chooses the next address, after a connection that ended for this cause, and returns the pause before
        /// dialling it. Throws if the world is not to be reached.
        /// </summary>
        public double Advance(TumbleException cause, bool hasToken)
        {
            double nowS = TickClock.NowS;
            if (settledS != null) awaySinceS = nowS;
            if (nowS - settledS >= CalmS) attempts = 0;
            settledS = null;
            // A certificate won't be any better the next time, and the world is behind no other.
            if (redirects > 0 && Dialer.IsRefusedCertificate(cause)) throw cause;
            if (cause.Code == "timeout" || cause.GetBaseException() is TimeoutException)
                HelloTimeoutS += FirstHelloTimeoutS; // the node may only be slow
            redirects = cause.Address == null ? 0 : redirects + 1;
            if (redirects > MaxRedirects)
                throw new TumbleException("moved",
                    $"gave up after {MaxRedirects} redirects in a row, the last to {cause.Address}");
            if (nowS - awaySinceS > PatienceS) throw Impatience(PatienceS, cause);

            if (cause.Address != null)
            {
                Address = NodeAddress(first, hasToken, cause.Address);
                if (redirects <= PromptRedirects) return 0;
            }
            else
            {
                // The first stays among them, since it may be a load balancer that outlives all the rest.
                turn = (turn + 1) % (others.Count + 1);
                Address = turn < others.Count ? others[turn] : first;
            }
            return Math.Min(FirstPauseS * Math.Pow(2, attempts++), LongestPauseS) * (0.5 + jitter.NextDouble() / 2);
        }

        public static TumbleException Impatience(double seconds, TumbleException cause) => new TumbleException(
            "unavailable", $"no node has served the world for {seconds} s: {cause.Message}", cause: cause);

        static bool IsLoopback(string address)
        {
            string host = Dialer.Parse(address).DnsSafeHost;
            if (IPAddress.TryParse(host, out IPAddress literal)) return IPAddress.IsLoopback(literal);
            return host == "localhost";
        }
    }
}
