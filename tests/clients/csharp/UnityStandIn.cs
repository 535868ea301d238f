// The little of Unity's API that the client and the manual's sample use.
using System.Collections.Generic;

namespace UnityEngine
{
    public struct Vector3
    {
        public float x, y, z;
        public Vector3(float x, float y, float z) { this.x = x; this.y = y; this.z = z; }
    }

    public struct Quaternion
    {
        public float x, y, z, w;
        public Quaternion(float x, float y, float z, float w) { this.x = x; this.y = y; this.z = z; this.w = w; }
    }

    public enum PrimitiveType { Cube }

    public class Transform
    {
        public Vector3 position;
        public Quaternion rotation;
        public void SetPositionAndRotation(Vector3 to, Quaternion turn) { position = to; rotation = turn; }
    }

    public class GameObject
    {
        public static readonly List<GameObject> All = new List<GameObject>();
        public readonly Transform transform = new Transform();

        public static GameObject CreatePrimitive(PrimitiveType type)
        {
            All.Add(new GameObject());
            return All[All.Count - 1];
        }
    }

    public class MonoBehaviour
    {
        public static void Destroy(GameObject gone) => GameObject.All.Remove(gone);
    }
}
