using System;
using System.IO;
using System.Text;
using System.Threading;

namespace Tumble
{
    internal static class MessageWriter
    {
        public static byte[] Encode(params object[] message)
        {
            var output = new MemoryStream();
            Write(output, message, 0);
            return output.ToArray();
        }

        static void Write(Stream output, object value, int depth)
        {
            if (depth > MessageReader.MaxDepth) throw new ArgumentException("a command is nested too deeply");
            if (value == null) output.WriteByte(0xc0);
            else if (value is bool flag) output.WriteByte(flag ? (byte)0xc3 : (byte)0xc2);
            else if (value is long integer) WriteInteger(output, integer);
            else if (value is double number) WriteTagged(output, 0xcb, BitConverter.DoubleToInt64Bits(number), 8);
            else if (value is string text)
            {
                byte[] utf8 = Encoding.UTF8.GetBytes(text);
                WriteLength(output, utf8.Length, 0xa0, 32, 0xdb);
                output.Write(utf8, 0, utf8.Length);
            }
            else if (value is byte[] bin)
            {
                WriteTagged(output, 0xc6, bin.Length, 4);
                output.Write(bin, 0, bin.Length);
            }
            else if (value is Record record)
            {
                WriteLength(output, record.Fields.Count, 0x80, 16, 0xdf);
                foreach (var field in record.Fields)
                {
                    Write(output, field.Key, depth + 1);
                    Write(output, field.Value, depth + 1);
                }
            }
            else
            {
                var items = (object[])value;
                WriteLength(output, items.Length, 0x90, 16, 0xdd);
                foreach (object item in items) Write(output, item, depth + 1);
            }
        }

        static void WriteInteger(Stream output, long value)
        {
            if (value >= -32 && value < 128) output.WriteByte(unchecked((byte)value));
            else if (value >= short.MinValue && value <= short.MaxValue) WriteTagged(output, 0xd1, value, 2);
            else if (value >= int.MinValue && value <= int.MaxValue) WriteTagged(output, 0xd2, value, 4);
            else WriteTagged(output, 0xd3, value, 8);
        }

        static void WriteLength(Stream output, int length, int shortTag, int shortLimit, byte longTag)
        {
            if (length < shortLimit) output.WriteByte((byte)(shortTag | length));
            else WriteTagged(output, longTag, length, 4);
        }

        static void WriteTagged(Stream output, byte tag, long value, int bytes)
        {
            output.WriteByte(tag);
            while (bytes-- > 0) output.WriteByte((byte)(value >> 8 * bytes & 255));
        }
    }

    /// <summary>Takes memory only as bytes arrive, whatever a header claims.</summary>
    internal sealed class MessageReader
    {
        public const int MaxDepth = 64;
        const long MaxMessageBytes = 1 << 30;
        static readonly Encoding StrictUtf8 = new UTF8Encoding(false, true);

        readonly Stream input;
        readonly byte[] buffer = new byte[1 << 16];
        readonly float[] single = new float[1];
        readonly int[] singleBits = new int[1];
        int at, end;
        long filled, messageStart;

        public MessageReader(Stream input) { this.input = input; }

        /// <summary>The size of the message that was last read.</summary>
        public long MessageBytes => filled - (end - at) - messageStart;

        /// <summary>All that has come so far. Any thread may read it.</summary>
        public long ReceivedBytes => Interlocked.Read(ref filled);

        /// <summary>Waits for a whole message.</summary>
        public object[] Read()
        {
            messageStart += MessageBytes;
            return ReadValue(0) as object[]
                ?? throw TumbleException.Damaged("it isn't MessagePack-RPC; is this the HTTP port?");
        }

        object ReadValue(int depth)
        {
            if (depth > MaxDepth) throw TumbleException.Damaged("a message is nested too deeply");
            int tag = (int)ReadUnsigned(1);
            if (tag < 0x80) return (long)tag;
            if (tag < 0x90) return ReadMap(tag & 15, depth);
            if (tag < 0xa0) return ReadList(tag & 15, depth);
            if (tag < 0xc0) return ReadText(tag & 31);
            if (tag >= 0xe0) return tag - 256L;
            switch (tag)
            {
                case 0xc0: return null;
                case 0xc2: return false;
                case 0xc3: return true;
                case 0xc4: case 0xc5: case 0xc6: return ReadBytes(ReadLength(1 << tag - 0xc4));
                case 0xca:
                    singleBits[0] = (int)ReadSigned(4);
                    Buffer.BlockCopy(singleBits, 0, single, 0, 4);
                    return (double)single[0];
                case 0xcb: return BitConverter.Int64BitsToDouble(ReadSigned(8));
                case 0xcc: case 0xcd: case 0xce: case 0xcf:
                    ulong natural = ReadUnsigned(1 << tag - 0xcc);
                    return natural <= long.MaxValue ? (object)(long)natural : (double)natural;
                case 0xd0: case 0xd1: case 0xd2: case 0xd3: return ReadSigned(1 << tag - 0xd0);
                case 0xd9: case 0xda: case 0xdb: return ReadText(ReadLength(1 << tag - 0xd9));
                case 0xdc: case 0xdd: return ReadList(ReadLength(2 << tag - 0xdc), depth);
                case 0xde: case 0xdf: return ReadMap(ReadLength(2 << tag - 0xde), depth);
                default: throw TumbleException.Damaged($"no value starts with 0x{tag:x2}");
            }
        }

        object[] ReadList(int count, int depth)
        {
            var items = new object[Math.Min(count, 1024)];
            for (int i = 0; i < count; i++)
            {
                if (i == items.Length) Array.Resize(ref items, Math.Min(count, 2 * i));
                items[i] = ReadValue(depth + 1);
            }
            return items;
        }

        Record ReadMap(int count, int depth)
        {
            var record = new Record();
            while (count-- > 0) record.Fields[Wire.Text(ReadValue(depth + 1))] = ReadValue(depth + 1);
            return record;
        }

        string ReadText(int count)
        {
            try { return StrictUtf8.GetString(ReadBytes(count)); }
            catch (DecoderFallbackException) { throw TumbleException.Damaged("some text isn't UTF-8"); }
        }

        byte[] ReadBytes(int count)
        {
            var bytes = new byte[Math.Min(count, buffer.Length)];
            for (int done = 0; done < count;)
            {
                if (at == end) Fill();
                if (done == bytes.Length) Array.Resize(ref bytes, Math.Min(count, 2 * done));
                int part = Math.Min(bytes.Length - done, end - at);
                Buffer.BlockCopy(buffer, at, bytes, done, part);
                at += part;
                done += part;
            }
            return bytes;
        }

        int ReadLength(int bytes)
        {
            ulong length = ReadUnsigned(bytes);
            return length < MaxMessageBytes ? (int)length : throw TumbleException.Damaged("a value is too long");
        }

        long ReadSigned(int bytes) => unchecked((long)ReadUnsigned(bytes)) << 64 - 8 * bytes >> 64 - 8 * bytes;

        ulong ReadUnsigned(int bytes)
        {
            ulong value = 0;
            while (bytes-- > 0)
            {
                if (at == end) Fill();
                value = value << 8 | buffer[at++];
            }
            return value;
        }

        void Fill()
        {
            if (MessageBytes > MaxMessageBytes) throw TumbleException.Damaged("a message is longer than 1 GiB");
            end = input.Read(buffer, at = 0, buffer.Length);
            Interlocked.Add(ref filled, end);
            if (end == 0) throw new EndOfStreamException("the server closed the connection");
        }
    }
}
