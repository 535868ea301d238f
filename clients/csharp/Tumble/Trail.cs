using System.Collections.Generic;

namespace Tumble
{
    /// <summary>An interpolation buffer: the last few poses.</summary>
    internal sealed class Trail
    {
        const int TrailLength = 32;

        struct Point
        {
            public long Tick;
            public BodyPose Pose;
            public Vec3? Turn; // in a tick, if it spins too fast for slerp
            public bool Jumped;
        }

        readonly List<Point> trail = new List<Point>(1);

        public bool IsPlaced => trail.Count > 0;
        public BodyPose Newest => trail[trail.Count - 1].Pose;

        /// <summary>Interpolates, and never extrapolates. A teleport is a jump.</summary>
        public BodyPose PoseAt(double tick)
        {
            int index = trail.Count - 1;
            while (index > 0 && trail[index].Tick > tick) index--;
            Point from = trail[index];
            if (index == trail.Count - 1 || tick <= from.Tick || trail[index + 1].Jumped) return from.Pose;
            Point to = trail[index + 1];
            double share = (tick - from.Tick) / (to.Tick - from.Tick);
            Quat start = from.Pose.Rotation, end = to.Pose.Rotation;
            if (to.Turn != null)
            {
                // Each end is carried to this moment first. They are then near, so the short way is right.
                Vec3 mean = ((from.Turn ?? to.Turn.Value) + to.Turn.Value) * 0.5;
                start = Quat.FromTurn(mean * (tick - from.Tick)) * start;
                end = Quat.FromTurn(mean * (tick - to.Tick)) * end;
            }
            return new BodyPose(from.Pose.Position + (to.Pose.Position - from.Pose.Position) * share,
                Quat.Slerp(start, end, share));
        }

        /// <summary>The body kept its last pose until the tick `stillUntil`.</summary>
        public void Place(BodyPose pose, long tick, long stillUntil, bool jumped, Vec3? turn = null)
        {
            if (IsPlaced)
            {
                Point last = trail[trail.Count - 1];
                if (last.Tick == tick)
                {
                    jumped |= last.Jumped;
                    trail.RemoveAt(trail.Count - 1);
                }
                else if (last.Tick < stillUntil && stillUntil < tick)
                {
                    Append(new Point { Tick = stillUntil, Pose = last.Pose });
                }
            }
            Append(new Point { Tick = tick, Pose = pose, Jumped = jumped, Turn = turn });
        }

        void Append(Point point)
        {
            if (trail.Count == TrailLength) trail.RemoveAt(0);
            trail.Add(point);
        }
    }
}
