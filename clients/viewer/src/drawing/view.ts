import {
  Color,
  DirectionalLight,
  Fog,
  Group,
  HemisphereLight,
  PerspectiveCamera,
  Scene,
  Vector3,
  WebGLRenderer,
} from "three";
import { grid } from "./materials.js";

const DAY = new Color("#e3ecf7");
const NIGHT = new Color("#0d1220");
const TO_SUN = new Vector3(-0.36, 0.8, 0.52).normalize();
const MAX_SHADOW_TEXELS = 4096;
/** The origin moves to the target once that is this many view distances away. */
const ORIGIN_SLACK = 50;

/**
 * The camera, lights and canvas. Everything is in world coordinates but what reaches the GPU, which is relative to
 * `origin`: float32 would shake by a metre at the edge of the world.
 */
export class View {
  readonly camera = new PerspectiveCamera(42);
  /** What the camera looks at. */
  readonly target = new Vector3();
  readonly origin = new Vector3();
  /** For objects placed relative to `origin`. */
  readonly scene = new Scene();
  /** For objects placed in world coordinates. */
  readonly world = new Group();
  /** The radius of what there is to see, so that the haze doesn't hide it from close by. */
  extent = 10;
  readonly #renderer: WebGLRenderer;
  readonly #sun = new DirectionalLight("#fff3e0", 1.75);
  readonly #fog = new Fog(DAY);
  readonly #drawnFrom = new PerspectiveCamera();
  #isStale = true;

  constructor(readonly canvas: HTMLCanvasElement) {
    this.#renderer = new WebGLRenderer({ canvas, antialias: true });
    this.#renderer.shadowMap.enabled = true;
    this.#sun.castShadow = true;
    this.#sun.shadow.radius = 1.5;
    this.scene.fog = this.#fog;
    this.scene.background = this.#fog.color;
    this.scene.add(this.world, this.#sun, this.#sun.target, new HemisphereLight("#eef4ff", "#d8d0c6", 2.05));
    this.camera.position.set(8, 7, 12);
    new ResizeObserver(() => this.#resize()).observe(canvas);
    canvas.addEventListener("webglcontextrestored", () => this.invalidate());
    this.#resize();
  }

  get distance(): number {
    return this.camera.position.distanceTo(this.target);
  }

  /** How far away the haze hides everything. */
  get horizon(): number {
    return 9 * Math.max(this.distance, 2 * this.extent);
  }

  setNight(isNight: boolean): void {
    if (this.#fog.color.equals(isNight ? NIGHT : DAY)) return;
    this.#fog.color.copy(isNight ? NIGHT : DAY);
    document.body.classList.toggle("night", isNight);
    this.invalidate();
  }

  /** A frame is drawn only if this was called or the camera moved. */
  invalidate(): void {
    this.#isStale = true;
  }

  /** Call it before placing a frame's objects. Returns whether the camera has moved since the last frame. */
  aim(): boolean {
    const { camera, target, distance } = this;
    camera.lookAt(target);
    camera.updateMatrixWorld();
    const last = this.#drawnFrom;
    const moved =
      last.position.distanceTo(camera.position) > 1e-5 * distance || last.quaternion.angleTo(camera.quaternion) > 1e-5;
    if (!moved) return false;
    last.position.copy(camera.position);
    last.quaternion.copy(camera.quaternion);
    if (this.origin.distanceTo(target) > ORIGIN_SLACK * distance) this.origin.copy(target).round();
    this.invalidate();
    return true;
  }

  draw(): void {
    if (!this.#isStale) return;
    this.#isStale = false;
    const { camera, distance, horizon } = this;
    camera.near = Math.max(distance / 50, horizon / 1e5);
    camera.far = 1.2 * horizon;
    camera.updateProjectionMatrix();
    this.#fog.near = horizon / 6;
    this.#fog.far = horizon;
    this.#placeSun();
    grid.spacing.value = 10 ** Math.floor(Math.log10(distance / 8) + 0.3);
    const major = 10 * grid.spacing.value;
    grid.offset.value.set(this.origin.x % major, this.origin.y % major, this.origin.z % major);
    this.world.position.copy(this.origin).negate();

    const eye = camera.clone();
    eye.position.sub(this.origin);
    this.#renderer.render(this.scene, eye);
  }

  /** The shadow's box changes size in steps and moves by whole texels, so that its edges don't crawl. */
  #placeSun(): void {
    const { shadow, position, target } = this.#sun;
    const reach = 1.25 ** Math.ceil(Math.log(Math.max(this.distance, this.extent / 2)) / Math.log(1.25));
    const texel = (2 * reach) / shadow.mapSize.x;
    const across = new Vector3(0, 1, 0).cross(TO_SUN).normalize();
    const center = target.position.copy(this.target).sub(this.origin);
    for (const axis of [across, TO_SUN.clone().cross(across)])
      center.addScaledVector(axis, -(center.dot(axis) % texel));
    position.copy(center).addScaledVector(TO_SUN, 2 * reach);
    Object.assign(shadow.camera, { left: -reach, right: reach, top: reach, bottom: -reach, near: 0, far: 4 * reach });
    shadow.camera.updateProjectionMatrix();
    shadow.normalBias = 1.5 * texel;
    shadow.bias = (-1.5 * texel) / (4 * reach);
  }

  /** About a texel for each pixel, so that a small window is cheap and a large one sharp. */
  #sizeShadows(pixels: number): void {
    const { shadow } = this.#sun;
    const texels = Math.min(2 ** Math.ceil(Math.log2(1.05 * pixels)), MAX_SHADOW_TEXELS);
    if (shadow.mapSize.x === texels) return;
    shadow.mapSize.setScalar(texels);
    shadow.map?.dispose();
    shadow.map = null;
  }

  #resize(): void {
    const { clientWidth, clientHeight } = this.canvas;
    if (!clientWidth || !clientHeight) return;
    this.#renderer.setPixelRatio(Math.min(devicePixelRatio, 2));
    this.#renderer.setSize(clientWidth, clientHeight, false);
    this.#sizeShadows(Math.max(this.canvas.width, this.canvas.height));
    this.camera.aspect = clientWidth / clientHeight;
    this.camera.updateProjectionMatrix();
    this.invalidate();
    this.draw(); // resizing clears the canvas
  }
}
