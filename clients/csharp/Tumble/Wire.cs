using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;

namespace Tumble
{
    /// <summary>Converts between C# types and the values of a Record, without reflection.</summary>
    internal static class Wire
    {
        public static object Plain(object value)
        {
            if (value == null || value is bool || value is long || value is double || value is string) return value;
            if (value is byte[] || value is Record) return value;
            if (value is int || value is uint || value is short || value is ushort || value is byte || value is sbyte)
                return Convert.ToInt64(value, CultureInfo.InvariantCulture);
            if (value is float) return (double)(float)value;
            if (value is Vec3 v) return new object[] { v.X, v.Y, v.Z };
            if (value is Quat q) return new object[] { q.X, q.Y, q.Z, q.W };
            if (value is Id id) return id.Name ?? (object)id.Number;
            if (value is IDictionary map)
            {
                var record = new Record();
                foreach (DictionaryEntry entry in map) record.Fields[(string)entry.Key] = Plain(entry.Value);
                return record;
            }
            if (value is IEnumerable list) return list.Cast<object>().Select(Plain).ToArray();
            throw new ArgumentException($"a {value.GetType().Name} can't be sent to the server");
        }

        /// <summary>A mesh's numbers go as one bin, since a message may hold only so many values.</summary>
        public static byte[] Bin<T>(T[] numbers, Action<BinaryWriter, T> write)
        {
            if (numbers == null) return null;
            var bytes = new byte[4 * numbers.Length];
            using (var writer = new BinaryWriter(new MemoryStream(bytes)))
                foreach (T number in numbers) write(writer, number);
            return bytes;
        }

        public static object Any(object value) => value;
        public static bool Bool(object value) => Expect<bool>(value);
        public static long Integer(object value) => Expect<long>(value);
        public static double Number(object value) => value is long ? (long)value : Expect<double>(value);
        public static string Text(object value) => Expect<string>(value);
        public static byte[] Bytes(object value) => Expect<byte[]>(value);
        public static object[] Items(object value) => value == null ? Array.Empty<object>() : Expect<object[]>(value);
        public static Id Identity(object value) => value is string ? (Id)(string)value : (Id)Integer(value);
        public static Vec3 Vector(object value) => VectorAt(Column(value, 3), 0);
        public static Quat Rotation(object value) => RotationAt(Column(value, 4), 0);
        public static T Map<T>(object value) where T : Record, new() =>
            value == null ? null : Expect<Record>(value).As<T>();
        public static T[] List<T>(object value, Func<object, T> read) => Items(value).Select(read).ToArray();

        public static Dictionary<string, T> Named<T>(object value, Func<object, T> read) =>
            Expect<Record>(value).Fields.ToDictionary(entry => entry.Key, entry => read(entry.Value));

        public static float[] Floats(object value) =>
            value is byte[] bin ? Unbin(bin, reader => reader.ReadSingle()) : List(value, item => (float)Number(item));

        public static int[] Indices(object value) =>
            value is byte[] bin ? Unbin(bin, reader => reader.ReadInt32()) : List(value, item => (int)Integer(item));

        public static object[] Column(object value, int length) =>
            Items(value).Length == length ? Items(value) : throw TumbleException.Damaged("a list has the wrong length");

        public static Vec3 VectorAt(object[] column, int row) =>
            new Vec3(Number(column[3 * row]), Number(column[3 * row + 1]), Number(column[3 * row + 2]));

        public static Quat RotationAt(object[] column, int row) => new Quat(
            Number(column[4 * row]), Number(column[4 * row + 1]),
                Number(column[4 * row + 2]), Number(column[4 * row + 3]));

        public static T Expect<T>(object value) => value is T
            ? (T)value
            : throw TumbleException.Damaged($"got {value?.GetType().Name ?? "nothing"}; want {typeof(T).Name}");

        static T[] Unbin<T>(byte[] bin, Func<BinaryReader, T> read)
        {
            var numbers = new T[bin.Length / 4];
            using (var reader = new BinaryReader(new MemoryStream(bin)))
                for (int i = 0; i < numbers.Length; i++) numbers[i] = read(reader);
            return numbers;
        }
    }
}
