/* The bytes that the heap held over the run. Filters do not narrow it. */

/** @typedef {{start: number, step: number, peak: number, held: number[]}} HeapCurve */

class HeapChart {
  /** @param {Data} data */
  constructor({ heap, span }) {
    this.curve = heap;
    this.span = span;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("heap"));
    byId("heap-panel").hidden = !heap.held.length || !span;
    byId("heap-title").textContent = `The whole heap, with its peak of ${formatSize(heap.peak)}`;
    this.canvas.addEventListener("pointermove", (pointer) => this.move(pointer));
    this.canvas.addEventListener("pointerleave", hideTooltip);
  }

  /** @param {number} x in pixels */
  timeAt(x) {
    return (x / this.canvas.clientWidth) * this.span;
  }

  /** The most, from one time to another. @param {number} from @param {number} to */
  heldBetween(from, to) {
    const { start, step, held } = this.curve;
    const [first, last] = [from, to].map((time) =>
      Math.min(Math.floor((time - start) / step), held.length - 1),
    );
    return Math.max(0, ...held.slice(Math.max(first, 0), Math.max(last + 1, 0)));
  }

  /** @param {PointerEvent} pointer */
  move(pointer) {
    const time = this.timeAt(pointer.offsetX);
    showTooltip(pointer, [
      element("p", "", formatOffset(time)),
      element("p", "", "Heap ", element("b", "", formatSize(this.heldBetween(time, time)))),
    ]);
  }

  draw() {
    if (byId("heap-panel").hidden) return;
    const pen = startDrawing(this.canvas);
    const { clientWidth, clientHeight } = this.canvas;
    pen.fillStyle = themeValue("bars");
    for (let x = 0; x < clientWidth; x++) {
      const share = this.heldBetween(this.timeAt(x), this.timeAt(x + 1)) / (this.curve.peak || 1);
      pen.fillRect(x, clientHeight * (1 - share), 1, clientHeight * share);
    }
  }
}
