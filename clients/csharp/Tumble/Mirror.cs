using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using System.Threading;

namespace Tumble
{
    /// <summary>The bodies in view, kept up from snapshots of either format. It changes only in Client.Poll.</summary>
    public sealed class Mirror : IEnumerable<MirroredBody>
    {
        readonly Dictionary<long, MirroredBody> bodies = new Dictionary<long, MirroredBody>();
        readonly Dictionary<string, MirroredBody> named = new Dictionary<string, MirroredBody>();
        readonly Dictionary<long, Vec3> turns = new Dictionary<long, Vec3>(); // of the snapshot being applied
        PackedDecoder decoder = new PackedDecoder();
        bool hasAllBodies;
        long outdatedThrough;

        /// <summary>The newest snapshot's, as are Tick and Seq.</summary>
        public long Number { get; private set; }
        public long Tick { get; private set; }

        /// <summary>Every command up to this one has acted in the poses here.</summary>
        public long Seq { get; private set; }

        /// <summary>The match state, as a value of a Record; or null.</summary>
        public object Data { get; private set; }

        public int Count => bodies.Count;

        /// <summary>Whether it holds all of its view. A large view comes in several snapshots.</summary>
        public bool IsComplete => hasAllBodies && Number > Interlocked.Read(ref outdatedThrough);

        /// <summary>Under a budget, a body that a snapshot leaves out may have moved.</summary>
        internal bool HasBudget { get; set; }

        /// <summary>Null for a body that isn't in view.</summary>
        public MirroredBody this[Id id]
        {
            get
            {
                MirroredBody body;
                if (id.Name == null) bodies.TryGetValue(id.Number, out body);
                else named.TryGetValue(id.Name, out body);
                return body;
            }
        }

        public Dictionary<long, MirroredBody>.ValueCollection.Enumerator GetEnumerator() =>
            bodies.Values.GetEnumerator();
        IEnumerator<MirroredBody> IEnumerable<MirroredBody>.GetEnumerator() => GetEnumerator();
        IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

        /// <summary>From any thread: the snapshots up to this one are of a subscription that has ended.</summary>
        internal void Outdate(long number) => Interlocked.Exchange(ref outdatedThrough, number);

        internal void Clear(List<MirroredBody> gone)
        {
            hasAllBodies = false;
            Data = null;
            gone.AddRange(bodies.Values);
            bodies.Clear();
            named.Clear();
            decoder = new PackedDecoder();
        }

        internal void Apply(Record snapshot, List<MirroredBody> gone, List<MirroredBody> entered,
            List<MirroredBody> changed)
        {
            long tick = Wire.Integer(snapshot["tick"]);
            if (snapshot.Get("reset", Wire.Bool)) Clear(gone);
            Drop(snapshot["leave"], gone);
            Drop(snapshot["removed"], gone);
            try
            {
                foreach (object entry in Wire.Items(snapshot["enter"]))
                    Enter(Wire.Expect<Record>(entry), entered, changed);
                TakePoses(snapshot, tick);
                if (!entered.TrueForAll(body => body.IsPlaced))
                    throw TumbleException.Damaged("a body entered with no pose");
            }
            catch (TumbleException)
            {
                // The frame loop may go on drawing, so leave it no body without a pose.
                entered.ForEach(Forget);
                throw;
            }
            Number = Wire.Integer(snapshot["number"]);
            Seq = Math.Max(Seq, Wire.Integer(snapshot["seq"])); // it starts again with each connection to a cluster
            Tick = tick;
            if (snapshot.Fields.ContainsKey("data")) Data = snapshot["data"];
            hasAllBodies = !snapshot.Get("more", Wire.Bool);
        }

        void Drop(object ids, List<MirroredBody> gone)
        {
            foreach (object id in Wire.Items(ids))
            {
                if (!bodies.TryGetValue(Wire.Integer(id), out MirroredBody body)) continue;
                Forget(body);
                gone.Add(body);
            }
        }

        void Forget(MirroredBody body)
        {
            bodies.Remove(body.Id);
            // Another body in the same snapshot may have taken the name already.
            string name = body.Entry.Name;
            if (name != null && this[name] == body) named.Remove(name);
        }

        void Enter(Record entry, List<MirroredBody> entered, List<MirroredBody> changed)
        {
            long id = Wire.Integer(entry["id"]);
            string name = entry.Get("name", Wire.Text);
            MirroredBody body = this[id];
            if (body == null) entered.Add(body = new MirroredBody(id));
            else
            {
                Forget(body);
                changed.Add(body);
            }
            body.Entry = entry.As<Entry>();
            bodies[id] = body;
            if (name != null) named[name] = body;
        }

        void TakePoses(Record snapshot, long tick)
        {
            var teleported = new HashSet<long>(Wire.List(snapshot["teleported"], Wire.Integer));
            TakeTurns(snapshot);
            foreach (object row in Wire.Items(snapshot["wheels"]))
            {
                long id = Wire.Integer(Wire.Items(row).FirstOrDefault());
                this[id]?.PlaceWheels(row, tick, HasBudget ? 0 : Tick, teleported.Contains(id));
            }
            if (snapshot["packed"] != null)
                decoder.Decode(Wire.Bytes(snapshot["packed"]), (id, pose) => Place(id, pose, tick, teleported));

            object[] ids = Wire.Items(snapshot["ids"]);
            object[] position = Wire.Column(snapshot["position"], 3 * ids.Length);
            object[] rotation = Wire.Column(snapshot["rotation"], 4 * ids.Length);
            object[] velocity = Wire.Column(snapshot["velocity"], 3 * ids.Length);
            object[] spin = Wire.Column(snapshot["angular_velocity"], 3 * ids.Length);
            for (int row = 0; row < ids.Length; row++)
            {
                var pose = new BodyPose(Wire.VectorAt(position, row), Wire.RotationAt(rotation, row));
                MirroredBody body = Place(Wire.Integer(ids[row]), pose, tick, teleported);
                body.Velocity = Wire.VectorAt(velocity, row);
                body.AngularVelocity = Wire.VectorAt(spin, row);
            }
        }

        void TakeTurns(Record snapshot)
        {
            turns.Clear();
            foreach (object item in Wire.Items(snapshot["spinning"]))
            {
                object[] row = Wire.Column(item, 4);
                turns[Wire.Integer(row[0])] = new Vec3(Wire.Number(row[1]), Wire.Number(row[2]), Wire.Number(row[3]));
            }
        }

        MirroredBody Place(long id, BodyPose pose, long tick, HashSet<long> teleported)
        {
            MirroredBody body = this[id] ?? throw TumbleException.Damaged($"body {id} has a pose, but has not entered");
            Vec3? turn = turns.TryGetValue(id, out Vec3 fast) ? fast : (Vec3?)null;
            body.Place(pose, tick, HasBudget ? 0 : Tick, teleported.Contains(id), turn);
            body.Velocity = body.AngularVelocity = null;
            return body;
        }
    }
}
