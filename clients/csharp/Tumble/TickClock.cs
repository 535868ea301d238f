using System;
using System.Collections.Generic;
using System.Diagnostics;

namespace Tumble
{
    /// <summary>
    /// Follows the server's ticks from the times at which they arrive, through jitter, slowdowns and pauses.
    /// </summary>
    internal sealed class TickClock
    {
        const int MaxSamples = 64, MaxTrips = 8;
        const double SpacingS = 0.04; // between samples, so that a burst can't fill the window
        const double RecentS = 0.5; // how far back to look for the least delayed sample
        const double CoastS = 1.5; // how long to extrapolate past the last sample; pings give one every second
        const double CatchUpS = 0.5, MaxStretch = 0.1; // time to close a gap in; most change of speed to do so

        struct Sample
        {
            public double TimeS, Tick;
        }

        readonly List<Sample> samples = new List<Sample>();
        readonly List<double> slopes = new List<double>();
        readonly Queue<double> tripsS = new Queue<double>();
        double nominalRate = 60, lastAddedS;
        Sample? drawn;

        public static double NowS => (double)Stopwatch.GetTimestamp() / Stopwatch.Frequency;

        /// <summary>Ticks a second as measured; 0 while paused.</summary>
        public double Rate { get; private set; } = 60;

        /// <summary>The shortest of the last few.</summary>
        public double RoundTripS { get; private set; }

        Sample Last => samples[samples.Count - 1];

        public void Restart()
        {
            samples.Clear();
            drawn = null;
            Rate = nominalRate;
        }

        /// <summary>The world's tick rate is assumed until there are enough samples to measure it.</summary>
        public void Expect(double tickRate, bool isPaused)
        {
            nominalRate = tickRate;
            Rate = isPaused ? 0 : tickRate;
        }

        public void AddTrip(double tripS)
        {
            if (tripsS.Count == MaxTrips) tripsS.Dequeue();
            tripsS.Enqueue(RoundTripS = tripS);
            foreach (double each in tripsS) RoundTripS = Math.Min(RoundTripS, each);
        }

        public void Hear(double timeS, long tick)
        {
            var sample = new Sample { TimeS = timeS, Tick = tick };
            if (samples.Count > 0)
            {
                double silenceS = timeS - Last.TimeS, ticks = tick - Last.Tick;
                if (ticks < 0) return;
                bool paused = silenceS > RecentS && (ticks == 0 || ticks < 0.5 * Rate * silenceS);
                if (paused || (Rate == 0 && ticks > 0))
                {
                    samples.Clear(); // those before a pause don't reflect the rate after it
                    Rate = ticks > 0 ? nominalRate : 0;
                }
                else if (ticks == 0 || timeS - lastAddedS < SpacingS)
                {
                    if (ticks > Rate * silenceS) samples[samples.Count - 1] = sample;
                    return;
                }
            }
            if (samples.Count == MaxSamples) samples.RemoveAt(0);
            samples.Add(sample);
            lastAddedS = timeS;
            MeasureRate();
        }

        public double ServerTick(double timeS) => samples.Count == 0 ? 0 : ArrivingTick(timeS) + Rate * RoundTripS / 2;

        /// <summary>Runs `delayS` behind the arriving ticks, never backwards, and never past `newestTick`.</summary>
        public double RenderTick(double timeS, double delayS, long newestTick)
        {
            if (samples.Count == 0) return newestTick;
            double tick = ArrivingTick(timeS) - Rate * delayS;
            if (drawn.HasValue)
            {
                double step = Rate * (timeS - drawn.Value.TimeS), reach = Rate * CatchUpS;
                double gap = tick - (drawn.Value.Tick + step);
                if (reach > 0 && gap < reach)
                    tick = drawn.Value.Tick + step * (1 + Math.Max(-MaxStretch, Math.Min(gap / reach, MaxStretch)));
            }
            tick = Math.Min(Math.Max(tick, drawn?.Tick ?? 0), newestTick);
            drawn = new Sample { TimeS = timeS, Tick = tick };
            return tick;
        }

        /// <summary>
        /// The median slope between samples half a window apart (Theil, 1950), which late arrivals can't move.
        /// </summary>
        void MeasureRate()
        {
            if (Last.TimeS - samples[0].TimeS < RecentS) return;
            slopes.Clear();
            for (int early = 0, late = (samples.Count + 1) / 2; late < samples.Count; early++, late++)
            {
                double spanS = Math.Max(samples[late].TimeS - samples[early].TimeS, SpacingS);
                slopes.Add((samples[late].Tick - samples[early].Tick) / spanS);
            }
            slopes.Sort();
            Rate = slopes[slopes.Count / 2];
        }

        /// <summary>
        /// Extrapolates each recent sample to now. Delay only lowers an estimate, so the highest is the best.
        /// </summary>
        double ArrivingTick(double timeS)
        {
            double lastS = Last.TimeS, untilS = Math.Min(timeS, lastS + CoastS), tick = 0;
            foreach (Sample sample in samples)
                if (sample.TimeS >= lastS - RecentS)
                    tick = Math.Max(tick, sample.Tick + Rate * (untilS - sample.TimeS));
            return tick;
        }
    }
}
