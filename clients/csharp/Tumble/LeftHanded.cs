namespace Tumble
{
    /// <summary>
    /// Converts to and from left-handed axes with Y up, such as Unity's, by mirroring Z. Each is its own inverse.
    /// </summary>
    public static class LeftHanded
    {
        /// <summary>A position, direction, normal, velocity, force or impulse.</summary>
        public static Vec3 Vector(Vec3 v) => new Vec3(v.X, v.Y, -v.Z);

        /// <summary>
        /// An angular velocity, torque, angular impulse or hinge axis. A mirror also reverses its sense.
        /// </summary>
        public static Vec3 Axial(Vec3 v) => new Vec3(-v.X, -v.Y, v.Z);

        public static Quat Rotation(Quat q) => new Quat(-q.X, -q.Y, q.Z, q.W);
    }

#if UNITY_5_3_OR_NEWER
    public static class UnityConversions
    {
        public static UnityEngine.Vector3 ToUnity(this Vec3 v) => Narrow(LeftHanded.Vector(v));
        public static UnityEngine.Vector3 ToUnityAxial(this Vec3 v) => Narrow(LeftHanded.Axial(v));
        public static Vec3 ToTumble(this UnityEngine.Vector3 v) => LeftHanded.Vector(new Vec3(v.x, v.y, v.z));
        public static Vec3 ToTumbleAxial(this UnityEngine.Vector3 v) => LeftHanded.Axial(new Vec3(v.x, v.y, v.z));
        public static Quat ToTumble(this UnityEngine.Quaternion q) => LeftHanded.Rotation(new Quat(q.x, q.y, q.z, q.w));

        public static UnityEngine.Quaternion ToUnity(this Quat q)
        {
            q = LeftHanded.Rotation(q);
            return new UnityEngine.Quaternion((float)q.X, (float)q.Y, (float)q.Z, (float)q.W);
        }

        static UnityEngine.Vector3 Narrow(Vec3 v) => new UnityEngine.Vector3((float)v.X, (float)v.Y, (float)v.Z);
    }
#endif
}
