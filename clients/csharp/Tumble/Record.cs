using System;
using System.Collections.Generic;

namespace Tumble
{
    /// <summary>
    /// A map on the wire. Its values are bool, long, double, string, byte[], object[] or Record; null means absent.
    /// An array read from a typed property is a copy.
    /// </summary>
    public class Record
    {
        internal Dictionary<string, object> Fields = new Dictionary<string, object>();

        public IEnumerable<string> Keys => Fields.Keys;

        public object this[string key]
        {
            get => Fields.TryGetValue(key, out object value) ? value : null;
            set
            {
                if (value == null) Fields.Remove(key);
                else Fields[key] = Wire.Plain(value);
            }
        }

        /// <summary>The same map, with another type's properties.</summary>
        public T As<T>() where T : Record, new() => new T { Fields = Fields };

        internal T Get<T>(string key, Func<object, T> read) => this[key] == null ? default(T) : read(this[key]);

        internal T? Optional<T>(string key, Func<object, T> read) where T : struct =>
            this[key] == null ? (T?)null : read(this[key]);
    }

    /// <summary>A method and its parameters, ready for a Client to call or send.</summary>
    public class Command
    {
        public string Method { get; }
        public Record Params { get; }

        public Command(string method, Record parameters)
        {
            Method = method;
            Params = parameters;
        }
    }

    /// <summary>A command whose result is a T.</summary>
    public sealed class Command<T> : Command where T : Record, new()
    {
        public Command(string method, Record parameters) : base(method, parameters) { }
    }
}
