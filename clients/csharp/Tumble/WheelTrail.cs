using System;

namespace Tumble
{
    /// <summary>A wheel's last few states. Its three numbers go through a trail as a position.</summary>
    internal sealed class WheelTrail
    {
        // The units of a snapshot's `wheels`: see docs/snapshots.md.
        const double CompressionSteps = 126, RadPerAngleStep = 0.001, RadPerRollStep = 2 * Math.PI / 256;
        const double RollPeriod = 65536;

        readonly Trail trail = new Trail();
        double roll; // with no wrapping

        public void Place(object[] row, int first, long tick, long stillUntil, bool jumped)
        {
            roll += Math.IEEERemainder(Wire.Number(row[first + 2]) - roll, RollPeriod);
            var state = new Vec3(Wire.Number(row[first]), Wire.Number(row[first + 1]), roll);
            trail.Place(new BodyPose(state, new Quat(0, 0, 0, 1)), tick, stillUntil, jumped);
        }

        public BodyPose PoseAt(Record outline, BodyPose chassis, double tick)
        {
            Vec3 state = trail.PoseAt(tick).Position;
            Vec3 centre = Wire.Vector(outline["position"]);
            centre.Y += Wire.Number(outline["travel"]) * (state.X / CompressionSteps - 0.5);
            Quat steered = chassis.Rotation * Quat.FromTurn(new Vec3(0, state.Y * RadPerAngleStep, 0));
            return new BodyPose(chassis.Position + chassis.Rotation * centre,
                steered * Quat.FromTurn(new Vec3(-state.Z * RadPerRollStep, 0, 0)));
        }
    }
}
