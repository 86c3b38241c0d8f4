/* The weight over time, from which a range of buckets is dragged out. */

const AXIS_HEIGHT = 18;
const TICK_SECONDS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800];

/** A round time that puts ticks at least `least` ns apart. @param {number} least */
function tickInterval(least) {
  const seconds = TICK_SECONDS.find((interval) => interval * 1e9 >= least);
  return 1e9 * (seconds ?? 3600 * Math.ceil(least / 3600e9));
}

/** @param {Data} data @param {number[]} range */
function formatRange({ bucketWidth, span }, [from, to]) {
  return `${formatOffset(from * bucketWidth)} – ${formatOffset(Math.min(to * bucketWidth, span))}`;
}

class Timeline {
  /** @param {Data} data @param {Selected} selected @param {(range: number[]) => void} onSelect */
  constructor(data, selected, onSelect) {
    this.data = data;
    this.selected = selected;
    /** @type {Matches | null} */
    this.matches = null;
    /** @type {number[]} */
    this.range = [];
    /** @type {{bucket: number, x: number} | null} */
    this.dragStart = null;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
    byId("timeline-panel").hidden = !data.span;

    this.canvas.addEventListener("pointerdown", (pointer) => {
      if (pointer.button) return;
      this.dragStart = { bucket: this.bucketAt(pointer), x: pointer.offsetX };
      this.canvas.setPointerCapture(pointer.pointerId);
    });
    this.canvas.addEventListener("pointermove", (pointer) => this.move(pointer));
    this.canvas.addEventListener("pointerleave", hideTooltip);
    this.canvas.addEventListener("lostpointercapture", () => (this.dragStart = null));
    this.canvas.addEventListener("pointerup", (pointer) => {
      if (this.dragStart) onSelect(this.draggedRange(pointer));
    });
  }

  /** @param {Selected} selected @param {number[]} range @param {Matches | null} matches */
  show(selected, range, matches) {
    this.selected = selected;
    this.range = range;
    this.matches = matches;
    if (this.data.span) this.draw(range);
  }

  /** @param {PointerEvent} pointer */
  bucketAt({ offsetX }) {
    const { span, bucketWidth, bucketCount } = this.data;
    const bucket = Math.floor(((offsetX / this.canvas.clientWidth) * span) / bucketWidth);
    return Math.max(0, Math.min(bucket, bucketCount - 1));
  }

  /** A click is no range. @param {PointerEvent} pointer */
  draggedRange(pointer) {
    if (!this.dragStart || Math.abs(pointer.offsetX - this.dragStart.x) < 3) return [];
    const ends = [this.dragStart.bucket, this.bucketAt(pointer)];
    return [Math.min(...ends), Math.max(...ends) + 1];
  }

  /** @param {PointerEvent} pointer */
  move(pointer) {
    const { type, byBucket } = this.selected;
    const bucket = this.bucketAt(pointer);
    const dragged = this.draggedRange(pointer);
    const range = dragged.length ? dragged : [bucket, bucket + 1];
    const weight = byBucket.slice(range[0], range[1]).reduce((sum, more) => sum + more, 0);
    if (this.dragStart) this.draw(dragged);
    showTooltip(pointer, [
      element("p", "", formatRange(this.data, range)),
      element("p", "", `${type.title} `, element("b", "", formatWeight(type, weight))),
      element(
        "p",
        "faint",
        this.range.length ? "Click for the whole run" : "Drag to select a range",
      ),
    ]);
  }

  /** @param {number[]} range */
  draw(range) {
    const pen = startDrawing(this.canvas);
    const { span, bucketWidth } = this.data;
    const { clientWidth } = this.canvas;
    const height = this.canvas.clientHeight - AXIS_HEIGHT;
    const step = (clientWidth * bucketWidth) / span;
    const peak = Math.max(...this.selected.byBucket, 1);
    const [from, to] = range.length ? range : [0, Infinity];
    /** @param {Float64Array} weights @param {string} colour */
    const drawBars = (weights, colour) => {
      pen.fillStyle = themeValue(colour);
      weights.forEach((weight, bucket) => {
        const bar = weight && Math.max(1, (height * weight) / peak);
        pen.globalAlpha = bucket >= from && bucket < to ? 1 : 0.3;
        pen.fillRect(bucket * step, height - bar, step - Math.min(1, step / 5), bar);
      });
      pen.globalAlpha = 1;
    };

    drawBars(this.selected.byBucket, this.matches ? "line" : "bars");
    if (this.matches) drawBars(this.matches.byBucket, "match");
    if (range.length) {
      pen.strokeStyle = themeValue("accent");
      pen.strokeRect(
        from * step + 0.5,
        0.5,
        Math.min(to * step, clientWidth) - from * step - 1,
        height,
      );
    }
    pen.fillStyle = themeValue("faint");
    const interval = tickInterval((span * 100) / Math.max(clientWidth, 1));
    for (let time = 0; time < span; time += interval) {
      const x = Math.round((time / span) * clientWidth);
      const text = formatOffset(time);
      if (x + 4 + pen.measureText(text).width > clientWidth) break;
      pen.fillRect(x, height + 1, 1, 5);
      pen.fillText(text, x + 4, height + 11);
    }
  }
}
