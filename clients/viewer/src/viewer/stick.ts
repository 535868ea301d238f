import { Vector2 } from "three";

/** A thumb stick for touch screens. */
export class Stick {
  /** Rightwards and downwards, of length at most 1. */
  readonly tilt = new Vector2();

  constructor(readonly base: HTMLElement) {
    base.onpointerdown = (event) => {
      base.setPointerCapture(event.pointerId);
      this.#follow(event);
    };
    base.onpointermove = (event) => base.hasPointerCapture(event.pointerId) && this.#follow(event);
    base.onlostpointercapture = () => this.#show(this.tilt.set(0, 0));
  }

  #follow({ clientX, clientY }: PointerEvent): void {
    const { left, top, width } = this.base.getBoundingClientRect();
    const radius = width / 2;
    this.tilt.set(clientX - left - radius, clientY - top - radius);
    this.#show(this.tilt.divideScalar(radius).clampLength(0, 1));
  }

  #show({ x, y }: Vector2): void {
    (this.base.firstElementChild as HTMLElement).style.translate = `${60 * x}% ${60 * y}%`;
  }
}
