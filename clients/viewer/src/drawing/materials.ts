import { DoubleSide, FrontSide, type Material, MeshPhongMaterial, Vector3, Vector4 } from "three";
import { Belt } from "./belt.js";

/** What marks a surface, so that the eye can tell neighbours apart and see a round thing turn. */
export type Marking = "edges" | "quarters" | "facets" | "terrain" | "plain";
/** Scenery is ruled with a grid; a ghost is a sensor, or a wall that would hide the view. Each belt is its own look. */
export type Look = "solid" | "scenery" | "ghost" | "fluid" | Belt;

export const isSeeThrough = (look: Look): boolean => look === "ghost" || look === "fluid";

export const grid = { spacing: { value: 1 }, offset: { value: new Vector3() } };

const VARYINGS = "varying vec3 vLocal, vHalf, vPlace, vFacing;\n";

const VERTEX = /* glsl */ `
  vHalf = 0.5 * vec3(length(instanceMatrix[0].xyz), length(instanceMatrix[1].xyz), length(instanceMatrix[2].xyz));
  vLocal = 2.0 * vHalf * position;
  vPlace = (instanceMatrix * vec4(position, 1.0)).xyz;
  vFacing = mat3(instanceMatrix) * (normal / (vHalf * vHalf));
`;

const FRAGMENT_HEAD = /* glsl */ `
  uniform float gridSpacing;
  uniform vec3 gridOffset;
  uniform vec4 stripes;
  uniform bool hasEdges, hasQuarters, hasGrid, hasStripes;

  // Lines about a pixel wide, which fade out before they crowd. A surface gets none from the axis that it faces.
  float rule(vec3 cells, vec3 facing) {
    vec3 pixel = max(fwidth(cells), 1e-6);
    vec3 line = 1.0 - min(abs(fract(cells - 0.5) - 0.5) / pixel, 1.0);
    line *= (1.0 - smoothstep(0.08, 0.3, pixel)) * step(facing, vec3(0.7));
    return max(line.x, line.z);
  }
`;

// Chosen by uniforms, so that most materials share a program: compiling one stalls the page.
const FRAGMENT = /* glsl */ `
  if (hasEdges) {
    vec3 pixels = (vHalf - abs(vLocal)) / max(fwidth(vLocal), 1e-3 * min(vHalf.x, min(vHalf.y, vHalf.z)));
    float toEdge = max(min(pixels.x, pixels.y), min(max(pixels.x, pixels.y), pixels.z));
    float edge = 1.0 - smoothstep(0.3, 1.4, toEdge);
    diffuseColor.rgb *= 1.0 - 0.35 * edge;
    diffuseColor.a = min(diffuseColor.a + 0.4 * edge, 1.0);
  }
  if (hasQuarters) {
    vec3 side = clamp(vLocal / max(fwidth(vLocal), 1e-9), -1.0, 1.0);
    diffuseColor.rgb = mix(diffuseColor.rgb, sqrt(diffuseColor.rgb), 0.25 + 0.25 * side.x * side.z);
  }
  if (hasGrid) {
    vec3 cells = (vPlace + gridOffset) / gridSpacing, facing = abs(normalize(vFacing));
    diffuseColor.rgb *= 1.0 - step(0.5, facing.y) * (0.13 * rule(cells, facing) + 0.15 * rule(cells / 10.0, facing));
  }
  if (hasStripes) {
    float along = dot(stripes.xyz, vPlace) + stripes.w, pixel = fwidth(along);
    float stripe = smoothstep(-pixel, pixel, 0.15 - abs(fract(along) - 0.5)) * (1.0 - smoothstep(0.2, 0.5, pixel));
    bool facesItsWay = abs(dot(normalize(stripes.xyz), normalize(vFacing))) > 0.99;
    if (!facesItsWay) diffuseColor.rgb = mix(diffuseColor.rgb, vec3(0.9, 0.65, 0.1), 0.7 * stripe);
  }
`;

const OPACITIES = new Map<Look, number>([
  ["ghost", 0.16],
  ["fluid", 0.5],
]);

const materials = new Map<string, Material>();

/** For instanced meshes only. A belt's is not shared, and is the caller's to dispose of. */
export function materialFor(marking: Marking, look: Look): Material {
  const key = look instanceof Belt ? undefined : `${marking} ${look}`;
  const known = key && materials.get(key);
  if (known) return known;
  const material = new MeshPhongMaterial({
    specular: look === "solid" || look === "fluid" ? "#2c2c2c" : "#000000",
    shininess: 40,
    flatShading: marking === "facets",
    side:
      marking === "facets" || marking === "terrain" || (look === "fluid" && marking === "plain")
        ? DoubleSide
        : FrontSide,
    transparent: isSeeThrough(look),
    opacity: OPACITIES.get(look) ?? 1,
    depthWrite: !isSeeThrough(look),
  });
  material.onBeforeCompile = (shader) => {
    Object.assign(shader.uniforms, {
      gridSpacing: grid.spacing,
      gridOffset: grid.offset,
      hasEdges: { value: marking === "edges" },
      hasQuarters: { value: marking === "quarters" && look !== "scenery" && look !== "fluid" },
      hasGrid: { value: look === "scenery" },
      hasStripes: { value: look instanceof Belt },
      stripes: look instanceof Belt ? look.stripes : { value: new Vector4() },
    });
    shader.vertexShader = VARYINGS + shader.vertexShader.replace("#include <begin_vertex>", `$&${VERTEX}`);
    shader.fragmentShader =
      VARYINGS + FRAGMENT_HEAD + shader.fragmentShader.replace("#include <color_fragment>", `$&${FRAGMENT}`);
  };
  if (key) materials.set(key, material);
  return material;
}
