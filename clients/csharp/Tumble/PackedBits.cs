using System;

namespace Tumble
{
    /// <summary>Reads the codes of the packed format, which docs/snapshots.md specifies.</summary>
    internal sealed class PackedBits
    {
        readonly byte[] data;
        long at;

        public PackedBits(byte[] data) { this.data = data; }

        public long Left => 8L * data.Length - at;

        public static void Require(bool condition, string fault)
        {
            if (!condition) throw TumbleException.Damaged("in a packed snapshot, " + fault);
        }

        public static long Unfold(long folded) => folded >> 1 ^ -(folded & 1);

        public long Take(int count)
        {
            Require(count <= Left, "the bin ends early");
            long value = 0;
            for (int done = 0; done < count;)
            {
                int offset = (int)(at & 7), part = Math.Min(8 - offset, count - done);
                value |= (long)(data[at >> 3] >> offset & (1 << part) - 1) << done;
                done += part;
                at += part;
            }
            return value;
        }

        public void Align() => Take((int)(-at & 7));

        public long Varint()
        {
            long value = 0;
            for (int shift = 0; ; shift += 7)
            {
                Require(shift < 56, "a number is too long");
                long part = Take(8);
                value |= (part & 127) << shift;
                if (part < 128) return value;
            }
        }

        public long Natural()
        {
            int width = Zeros();
            return (1L << width) - 1 + Take(width);
        }

        public long[] Vector(int count)
        {
            int width = (int)Take(6);
            Require(width <= 47, "a vector is too wide");
            var parts = new long[count];
            for (int i = 0; i < count; i++) parts[i] = Unfold(Take(width));
            return parts;
        }

        /// <summary>Reads three errors of a prediction, and sets the level for the next three.</summary>
        public void Errors(long[] errors, ref long level)
        {
            int width = 0;
            while (level / 12 >> width != 0) width++;
            level /= 2;
            for (int i = 0; i < 3; i++)
            {
                int high = Zeros(), extra = Math.Max(high - 4, 0);
                long folded = ((extra > 0 ? 3 + (1L << extra) : high) << width) + Take(width + extra);
                Require(folded < 1 << 24, "an error is too large");
                errors[i] = Unfold(folded);
                level += folded;
            }
        }

        int Zeros()
        {
            int count = 0;
            while (Take(1) == 0) Require(++count <= 33, "a code has no end");
            return count;
        }
    }
}
