// The viewer's geometry and mechanics, held against the server and closed forms. No browser.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { connect } from "../../clients/js/dist/node.js";
import { bundle } from "./bundle.js";
import { assertClose, box, GROUND, SPACE, scratch, seeded, serve, sphere } from "./harness.js";

const SOURCE = `
  export { Matrix3, Matrix4, Quaternion, Ray, Vector3 } from "three";
  export * from "./drawing/figure.js";
  export * from "./drawing/models.js";
  export * from "./viewer/inertia.js";
  export * from "./viewer/picking.js";`;

test("the viewer's maths", async (t) => {
  const file = `${scratch(t)}/viewer.mjs`;
  writeFileSync(file, bundle(SOURCE));
  const { Figure, Matrix3, Matrix4, modelOf, pick, principalAxes, Quaternion, Ray, tensorOf, Vector3 } = await import(
    file
  );
  const client = await connect({ address: (await serve(t)).address });
  t.after(() => client.close());
  const random = seeded(4);
  const spread = (count, size) => Array.from({ length: count }, () => size * (2 * random() - 1));
  const anyRotation = () => new Quaternion(...spread(4, 1)).normalize();

  await t.test("every type of shape is drawn where the server's rays find it", async () => {
    const capsule = { type: "capsule", radius: 0.6, height: 3 };
    const pair = {
      type: "compound",
      parts: [
        { shape: capsule, rotation: [1, 0, 0, 1] },
        { shape: sphere(0.7), position: [1, 0, 0] },
      ],
    };
    const tetrahedron = {
      vertices: [-1, -1, -1, 3, 0, 0, 0, 3, 0, 0, 0, 3],
      triangles: [0, 2, 1, 0, 1, 3, 0, 3, 2, 1, 2, 3],
    };
    const shapes = [
      [GROUND.shape, 1e-4],
      [box(1, 2, 3), 1e-4],
      [sphere(1.5), 0.03],
      [capsule, 0.03],
      [{ type: "cylinder", radius: 1, height: 2.5 }, 0.01],
      [{ type: "hull", points: spread(60, 1), scale: [2, -1, 1.5] }, 1e-3],
      [{ type: "mesh", ...tetrahedron, scale: -1 }, 1e-4],
      [{ type: "heightfield", count: [5, 4], spacing: [1, 1.5], heights: spread(20, 0.6) }, 1e-4],
      [
        {
          type: "compound",
          parts: [
            { shape: pair, position: [0, 0.5, 0], rotation: [0, 1, 1, 3] },
            { shape: box(1), position: [-1, 0, 0] },
          ],
        },
        0.03,
      ],
    ];
    for (const [shape, tolerance] of shapes) {
      const rotation = anyRotation();
      const body = { shape, motion: "static", position: [100, -5, 7], rotation: rotation.toArray() };
      await client.world.reset({ settings: SPACE, bodies: [body] });
      const figure = new Figure(body);
      figure.model = modelOf((await client.shape.get({ name: (await client.body.info({ body: 1 })).shape })).shape);
      const rays = Array.from({ length: 60 }, () => {
        const origin = figure.toWorld(new Vector3(...spread(3, 3)).setY(6));
        return new Ray(origin).lookAt(figure.toWorld(new Vector3(...spread(3, 1))));
      });
      const asked = rays.map(({ origin, direction }) => ({ origin: origin.toArray(), direction: direction.toArray() }));
      const { hits } = await client.query.ray({ rays: asked });
      const squarely = rays
        .map((ray, i) => [ray, hits[i]])
        .filter(([ray, hit]) => hit && ray.direction.dot(new Vector3(...hit.normal)) < -0.5);
      assert.ok(squarely.length >= 10, shape.type);
      for (const [ray, hit] of squarely) assertClose(pick([figure], ray)?.distance, hit.distance, tolerance);
    }
  });

  await t.test("the principal axes of a turned tensor are the turned axes", () => {
    for (let round = 0; round < 50; round++) {
      const rotation = anyRotation();
      const turn = new Matrix3().setFromMatrix4(new Matrix4().makeRotationFromQuaternion(rotation));
      const found = principalAxes(
        turn
          .clone()
          .multiply(tensorOf([5e-6, 10e-6, 13e-6]))
          .multiply(turn.clone().transpose()),
      );
      assertClose(
        found.map(({ moment }) => moment),
        [5e-6, 10e-6, 13e-6],
        1e-12,
      );
      for (const [i, { axis }] of found.entries())
        assertClose(Math.abs(axis.dot(new Vector3().setComponent(i, 1).applyQuaternion(rotation))), 1, 1e-9);
    }
  });
});
