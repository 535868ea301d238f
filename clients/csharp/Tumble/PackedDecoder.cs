using System;
using System.Collections.Generic;
using static Tumble.PackedBits;

namespace Tumble
{
    /// <summary>Follows one stream of packed bins, from a snapshot that has `reset`.</summary>
    internal sealed class PackedDecoder
    {
        sealed class Track
        {
            public long Id, Clock, Span, PositionLevel, RotationLevel;
            public long[] Position = new long[3], Rotation = new long[4], Motion, Spin;
        }

        readonly Dictionary<long, Track> tracks = new Dictionary<long, Track>();
        readonly long[] moved = new long[3], kept = new long[3], guess = new long[4];
        readonly double[] unit = new double[4];
        long clock, horizon, unitSquared;
        int rotationBits;
        double positionStep;

        public void Decode(byte[] bin, Action<long, BodyPose> place)
        {
            var bits = new PackedBits(bin);
            long keys = bits.Varint(), deltas = bits.Varint(), before = clock;
            clock = bits.Varint();
            horizon = bits.Varint();
            Require(before < clock && clock < 1L << 53 && horizon >= 1 && horizon <= 1 << 20, "the clock is wrong");
            if (keys > 0) ReadPrecision(bits);
            var track = new Track();
            for (long i = 0, slot = -1; i < keys; i++)
            {
                slot += 1 + bits.Natural();
                Require(slot < 1L << 31, "a slot is out of range");
                Track previous = track;
                tracks[slot] = track = new Track();
                BodyPose pose = ReadKey(bits, track, previous);
                place(track.Id, pose);
            }
            bits.Align();
            for (long i = 0, slot = -1; i < deltas; i++)
            {
                slot += 1 + bits.Natural();
                Require(tracks.TryGetValue(slot, out track) && track.Clock < clock, "a delta has no key before it");
                place(track.Id, ReadDelta(bits, track));
            }
            Require(bits.Left < 8, "bytes follow the last record");
        }

        void ReadPrecision(PackedBits bits)
        {
            int width = (int)bits.Take(8);
            double step = BitConverter.Int64BitsToDouble(bits.Take(64));
            Require(width >= 4 && width <= 16 && step >= 1e-6 && step <= 1e3, "the precision is out of range");
            if (width != rotationBits || step != positionStep) tracks.Clear();
            rotationBits = width;
            positionStep = step;
            long largest = (1L << width - 1) - 1;
            unitSquared = 2 * largest * largest;
        }

        BodyPose ReadKey(PackedBits bits, Track track, Track previous)
        {
            track.Id = previous.Id + 1 + Unfold(bits.Natural());
            track.Position = bits.Vector(3);
            for (int i = 0; i < 3; i++) track.Position[i] += previous.Position[i];
            int dropped = (int)bits.Take(2);
            bool isNegative = bits.Take(1) == 1;
            bits.Vector(3).CopyTo(kept, 0);
            track.Motion = bits.Vector(3);
            track.Spin = bits.Vector(4);
            track.Span = horizon - bits.Natural();
            track.PositionLevel = bits.Natural();
            track.RotationLevel = bits.Natural();
            Require(track.Id >= 1 && track.Id < 1L << 32 && track.Span >= 1 && Within(track.Spin, 2L << rotationBits)
                && Math.Max(track.PositionLevel, track.RotationLevel) < 1 << 27, "a key is out of range");
            return Finish(track, dropped, isNegative);
        }

        BodyPose ReadDelta(PackedBits bits, Track track)
        {
            bits.Errors(moved, ref track.PositionLevel);
            bits.Errors(kept, ref track.RotationLevel);
            long bend = 65536 * LengthSquared(track.Spin) / unitSquared;
            int dropped = 0;
            for (int i = 0; i < 4; i++)
            {
                guess[i] = track.Rotation[i] + Stretch(track, track.Spin[i] - (bend * track.Rotation[i] + 32768 >> 16));
                if (Math.Abs(guess[i]) > Math.Abs(guess[dropped])) dropped = i;
                track.Spin[i] = -track.Rotation[i];
            }
            for (int i = 0; i < 3; i++)
            {
                kept[i] += guess[i < dropped ? i : i + 1];
                track.Motion[i] = Stretch(track, track.Motion[i]) + moved[i];
                track.Position[i] += track.Motion[i];
            }
            track.Span = Math.Min(clock - track.Clock, horizon);
            BodyPose pose = Finish(track, dropped, guess[dropped] < 0);
            for (int i = 0; i < 4; i++) track.Spin[i] += track.Rotation[i];
            return pose;
        }

        /// <summary>
        /// Scales a track's last change to the time that has passed. C# divides towards zero, not down.
        /// </summary>
        long Stretch(Track track, long change)
        {
            long gap = clock - track.Clock;
            if (gap > horizon) return 0;
            long quotient = Math.DivRem(2 * change * gap + track.Span, 2 * track.Span, out long remainder);
            return remainder < 0 ? quotient - 1 : quotient;
        }

        /// <summary>
        /// Restores the dropped component: rounded for the next prediction, and unrounded for the pose.
        /// </summary>
        BodyPose Finish(Track track, int dropped, bool isNegative)
        {
            Require(Within(kept, 1 << 16) && LengthSquared(kept) <= unitSquared && Within(track.Position, 1L << 44)
                && Within(track.Motion, 1 << 30), "a pose is out of range");
            double size = Math.Sqrt(unitSquared - LengthSquared(kept)), length = Math.Sqrt(unitSquared);
            for (int i = 0; i < 3; i++)
            {
                int to = i < dropped ? i : i + 1;
                track.Rotation[to] = kept[i];
                unit[to] = kept[i] / length;
            }
            int sign = isNegative ? -1 : 1;
            track.Rotation[dropped] = sign * (long)(size + 0.5);
            unit[dropped] = sign * size / length;
            track.Clock = clock;
            var steps = new Vec3(track.Position[0], track.Position[1], track.Position[2]);
            return new BodyPose(steps * positionStep, new Quat(unit[0], unit[1], unit[2], unit[3]));
        }

        static long LengthSquared(long[] parts)
        {
            long sum = 0;
            foreach (long part in parts) sum += part * part;
            return sum;
        }

        static bool Within(long[] parts, long limit)
        {
            foreach (long part in parts)
                if (Math.Abs(part) > limit) return false;
            return true;
        }
    }
}
