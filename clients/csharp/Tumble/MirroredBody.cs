using System;

namespace Tumble
{
    /// <summary>
    /// A body as snapshots have shown it. The object lasts until the body leaves, and is updated in place.
    /// </summary>
    public sealed class MirroredBody
    {
        readonly Trail trail = new Trail();
        WheelTrail[] wheels = Array.Empty<WheelTrail>();

        internal MirroredBody(long id) { Id = id; }

        public long Id { get; }

        /// <summary>All but its pose: its shape, scale, name, owner and so on.</summary>
        public Entry Entry { get; internal set; }

        /// <summary>The newest.</summary>
        public BodyPose Pose => trail.Newest;

        /// <summary>Null for a body that comes packed, as is AngularVelocity.</summary>
        public Vec3? Velocity { get; internal set; }
        public Vec3? AngularVelocity { get; internal set; }

        /// <summary>For your own use, such as the object that draws it.</summary>
        public object Tag { get; set; }

        internal bool IsPlaced => trail.IsPlaced;

        /// <summary>Interpolates, and never extrapolates. A teleport is a jump.</summary>
        public BodyPose PoseAt(double tick) => trail.PoseAt(tick);

        /// <summary>0 unless it is a vehicle.</summary>
        public int WheelCount => Math.Min(wheels.Length, Wire.Items(Entry["wheels"]).Length);

        /// <summary>As PoseAt, for one of its wheels, in the world. The axle is the X axis.</summary>
        public BodyPose WheelPoseAt(int wheel, double tick) =>
            wheels[wheel].PoseAt(Wire.Expect<Record>(Wire.Items(Entry["wheels"])[wheel]), PoseAt(tick), tick);

        /// <summary>The body kept its last pose until the tick `stillUntil`.</summary>
        internal void Place(BodyPose pose, long tick, long stillUntil, bool jumped, Vec3? turn) =>
            trail.Place(pose, tick, stillUntil, jumped, turn);

        /// <summary>`row` is an item of a snapshot's `wheels`.</summary>
        internal void PlaceWheels(object row, long tick, long stillUntil, bool jumped)
        {
            int count = Wire.Items(Entry["wheels"]).Length;
            object[] numbers = Wire.Column(row, 1 + 3 * count);
            if (wheels.Length != count) wheels = Array.ConvertAll(new object[count], _ => new WheelTrail());
            for (int i = 0; i < count; i++) wheels[i].Place(numbers, 1 + 3 * i, tick, stillUntil, jumped);
        }
    }
}
