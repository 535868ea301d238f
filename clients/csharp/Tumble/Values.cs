using System;

namespace Tumble
{
    /// <summary>In the server's axes: right-handed, with Y up.</summary>
    public struct Vec3
    {
        public double X, Y, Z;

        public Vec3(double x, double y, double z) { X = x; Y = y; Z = z; }

        public static Vec3 operator +(Vec3 a, Vec3 b) => new Vec3(a.X + b.X, a.Y + b.Y, a.Z + b.Z);
        public static Vec3 operator -(Vec3 a, Vec3 b) => new Vec3(a.X - b.X, a.Y - b.Y, a.Z - b.Z);
        public static Vec3 operator *(Vec3 a, double scale) => new Vec3(a.X * scale, a.Y * scale, a.Z * scale);

        public override string ToString() => FormattableString.Invariant($"({X}, {Y}, {Z})");
    }

    public struct Quat
    {
        public double X, Y, Z, W;

        public Quat(double x, double y, double z, double w) { X = x; Y = y; Z = z; W = w; }

        /// <summary>Rotates by `b`, then by `a`.</summary>
        public static Quat operator *(Quat a, Quat b) => new Quat(
            a.W * b.X + a.X * b.W + a.Y * b.Z - a.Z * b.Y, a.W * b.Y + a.Y * b.W + a.Z * b.X - a.X * b.Z,
            a.W * b.Z + a.Z * b.W + a.X * b.Y - a.Y * b.X, a.W * b.W - a.X * b.X - a.Y * b.Y - a.Z * b.Z);

        public static Vec3 operator *(Quat q, Vec3 v)
        {
            Quat turned = q * new Quat(v.X, v.Y, v.Z, 0) * new Quat(-q.X, -q.Y, -q.Z, q.W);
            return new Vec3(turned.X, turned.Y, turned.Z);
        }

        /// <summary>The rotation about `turn`, by its length in radians.</summary>
        public static Quat FromTurn(Vec3 turn)
        {
            double angle = Math.Sqrt(turn.X * turn.X + turn.Y * turn.Y + turn.Z * turn.Z);
            double scale = angle > 0 ? Math.Sin(angle / 2) / angle : 0;
            return new Quat(turn.X * scale, turn.Y * scale, turn.Z * scale, Math.Cos(angle / 2));
        }

        /// <summary>Spherical linear interpolation, the short way round (Shoemake, 1985).</summary>
        public static Quat Slerp(Quat from, Quat to, double share)
        {
            double cosine = from.X * to.X + from.Y * to.Y + from.Z * to.Z + from.W * to.W;
            double angle = Math.Acos(Math.Min(Math.Abs(cosine), 1)), sine = Math.Sin(angle);
            double a = sine > 1e-4 ? Math.Sin((1 - share) * angle) / sine : 1 - share;
            double b = (sine > 1e-4 ? Math.Sin(share * angle) / sine : share) * (cosine < 0 ? -1 : 1);
            return new Quat(a * from.X + b * to.X, a * from.Y + b * to.Y, a * from.Z + b * to.Z, a * from.W + b * to.W);
        }

        public override string ToString() => FormattableString.Invariant($"({X}, {Y}, {Z}, {W})");
    }

    public struct BodyPose
    {
        public Vec3 Position;
        public Quat Rotation;

        public BodyPose(Vec3 position, Quat rotation) { Position = position; Rotation = rotation; }
    }

    /// <summary>A body's or joint's id, or its name. Both convert to this.</summary>
    public struct Id
    {
        public long Number { get; private set; }
        public string Name { get; private set; }

        public static implicit operator Id(long number) => new Id { Number = number };
        public static implicit operator Id(string name) => new Id { Name = name };

        public override string ToString() => Name ?? Number.ToString();
    }

    public sealed class TumbleException : Exception
    {
        /// <summary>One of the protocol's, or the client's own: disconnected, protocol or timeout.</summary>
        public string Code { get; }

        /// <summary>The command that was refused, if one was.</summary>
        public string Method { get; }

        /// <summary>What Send returned for the command that was refused; otherwise 0.</summary>
        public long Seq { get; }

        public TumbleException(string code, string message, string method = null, long seq = 0, Exception cause = null)
            : base((method == null ? "" : method + ": ") + code + ": " + message, cause)
        {
            Code = code;
            Reason = message;
            Method = method;
            Seq = seq;
        }

        /// <summary>The message, without the method and the code.</summary>
        internal string Reason { get; }

        /// <summary>With the code `moved`: where the world is.</summary>
        internal string Address { get; set; }

        /// <summary>Whether it says that the world is on another node, or for now on none.</summary>
        internal bool IsElsewhere => Code == "moved" || Code == "unavailable";

        internal static TumbleException Damaged(string fault) =>
            new TumbleException("protocol", "the server's stream is damaged: " + fault);

        internal static TumbleException From(Record error, string method) => new TumbleException(
            Wire.Text(error["code"]), Wire.Text(error["message"]), method, Wire.Integer(error["seq"] ?? 0L))
        {
            Address = "moved".Equals(error["code"]) ? error["address"] as string : null,
        };
    }
}
