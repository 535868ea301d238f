using System;
using System.Linq;
using System.Reflection;
using System.Threading;
using Tumble;

/// <summary>
/// Runs the check that the first argument names, with the others. csharp_test.py sets up its servers.
/// </summary>
static partial class Checks
{
    static int Main(string[] arguments)
    {
        try
        {
            typeof(Checks).GetMethod(arguments[0], BindingFlags.Static | BindingFlags.NonPublic)
                .Invoke(null, arguments.Skip(1).ToArray<object>());
            return 0;
        }
        catch (TargetInvocationException failure)
        {
            Console.Error.WriteLine(failure.InnerException);
            return 1;
        }
    }

    static void Equal<T>(T got, T want)
    {
        if (!Equals(got, want)) throw new Exception($"got {got}; want {want}");
    }

    static void Near(double got, double want, double tolerance)
    {
        if (!(Math.Abs(got - want) <= tolerance)) throw new Exception($"got {got}; want {want} within {tolerance}");
    }

    static void Near(Vec3 got, Vec3 want, double tolerance)
    {
        Near(got.X, want.X, tolerance);
        Near(got.Y, want.Y, tolerance);
        Near(got.Z, want.Z, tolerance);
    }

    static void Near(Quat got, Quat want, double tolerance)
    {
        foreach (Vec3 axis in new[] { new Vec3(1, 0, 0), new Vec3(0, 1, 0) })
            Near(Turn(got, axis), Turn(want, axis), tolerance);
    }

    static Vec3 Cross(Vec3 a, Vec3 b) => new Vec3(a.Y * b.Z - a.Z * b.Y, a.Z * b.X - a.X * b.Z, a.X * b.Y - a.Y * b.X);

    static Vec3 Turn(Quat q, Vec3 v)
    {
        var axis = new Vec3(q.X, q.Y, q.Z);
        return v + Cross(axis, Cross(axis, v) + v * q.W) * 2;
    }

    static TumbleException Throws(string code, Action action)
    {
        try { action(); }
        catch (TumbleException error) when (error.Code == code) { return error; }
        throw new Exception($"nothing was thrown; want {code}");
    }

    static void Until(Action frame, Func<bool> condition)
    {
        double deadlineS = TickClock.NowS + 30;
        for (frame(); !condition(); frame())
        {
            if (TickClock.NowS > deadlineS) throw new Exception("the condition never held");
            Thread.Sleep(1);
        }
    }
}
