using System.Collections.Generic;

namespace Tumble
{
    /// <summary>
    /// A body as snapshots have shown it. The object lasts until the body leaves, and is updated in place.
    /// </summary>
    public sealed class MirroredBody
    {
        const int TrailLength = 32;

        struct Point
        {
            public long Tick;
            public BodyPose Pose;
            public bool Jumped;
        }

        readonly List<Point> trail = new List<Point>(1);

        internal MirroredBody(long id) { Id = id; }

        public long Id { get; }

        /// <summary>Its shape, motion, name, owner and data.</summary>
        public Entry Entry { get; internal set; }

        /// <summary>The newest.</summary>
        public BodyPose Pose => trail[trail.Count - 1].Pose;

        /// <summary>Null for a body that comes packed, as is AngularVelocity.</summary>
        public Vec3? Velocity { get; internal set; }
        public Vec3? AngularVelocity { get; internal set; }

        /// <summary>For your own use, such as the object that draws it.</summary>
        public object Tag { get; set; }

        internal bool IsPlaced => trail.Count > 0;

        /// <summary>Interpolates, and never extrapolates. A teleport is a jump.</summary>
        public BodyPose PoseAt(double tick)
        {
            int index = trail.Count - 1;
            while (index > 0 && trail[index].Tick > tick) index--;
            Point from = trail[index];
            if (index == trail.Count - 1 || tick <= from.Tick || trail[index + 1].Jumped) return from.Pose;
            Point to = trail[index + 1];
            double share = (tick - from.Tick) / (to.Tick - from.Tick);
            return new BodyPose(from.Pose.Position + (to.Pose.Position - from.Pose.Position) * share,
                Quat.Slerp(from.Pose.Rotation, to.Pose.Rotation, share));
        }

        /// <summary>The body kept its last pose until the tick `stillUntil`.</summary>
        internal void Place(BodyPose pose, long tick, long stillUntil, bool jumped)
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
            Append(new Point { Tick = tick, Pose = pose, Jumped = jumped });
        }

        void Append(Point point)
        {
            if (trail.Count == TrailLength) trail.RemoveAt(0);
            trail.Add(point);
        }
    }
}
