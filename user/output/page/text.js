/* Figures as people read them, and elements. Text enters the page only as text, never as markup. */

/** @param {number} count */
function formatCount(count) {
  return count.toLocaleString("en-US");
}

/** Three significant digits, or all whole ones. @param {number} value */
function formatDigits(value) {
  return value.toFixed(Number(value < 99.95) + Number(value < 9.995));
}

/** @param {number} ns */
function formatDuration(ns) {
  if (!ns) return "0";
  if (ns < 999.5e3) return `${formatDigits(ns / 1e3)} µs`;
  if (ns < 999.5e6) return `${formatDigits(ns / 1e6)} ms`;
  return `${formatDigits(ns / 1e9)} s`;
}

/** For a text of profbpf's own, whose durations are written for terminals. @param {string} text */
function withMicroSigns(text) {
  return text.replace(/(\d) us\b/g, "$1 µs");
}

/** @param {number} bytes */
function formatSize(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  if (bytes < 999.5e3) return `${formatDigits(bytes / 1e3)} kB`;
  if (bytes < 999.5e6) return `${formatDigits(bytes / 1e6)} MB`;
  return `${formatDigits(bytes / 1e9)} GB`;
}

/** A moment of the run, exactly. @param {number} ns */
function formatOffset(ns) {
  const seconds = Math.round(ns / 1e6) / 1e3;
  if (seconds < 120) return `${seconds} s`;
  const hours = Math.floor(seconds / 3600);
  const minutes = Math.floor(seconds / 60) % 60;
  const rest = Number((seconds % 60).toFixed(3));
  return [hours && `${hours} h`, minutes && `${minutes} min`, rest && `${rest} s`]
    .filter(Boolean)
    .join(" ");
}

/** Only none is 0.0%, and only all is 100.0%. @param {number} part @param {number} whole */
function formatShare(part, whole) {
  if (!part || !whole) return "0.0%";
  const percent = (100 * part) / whole;
  if (percent < 0.05) return "<0.1%";
  return `${(part < whole ? Math.min(percent, 99.9) : percent).toFixed(1)}%`;
}

/** @param {number} count @param {string} one @param {string} many */
function formatCounted(count, one, many = `${one}s`) {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

/** @param {ProfileType} type @param {number} weight */
function formatWeight(type, weight) {
  if (type.unit === "bytes") return formatSize(weight);
  return type.unit === "ns" ? formatDuration(weight) : formatCount(weight);
}

/** @param {string} text @param {number} length */
function shorten(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} tag @param {string} className @param {(string | Node)[]} children */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} title @param {() => void} onClick */
function button(title, onClick) {
  const made = element("button", "", title);
  made.addEventListener("click", onClick);
  return made;
}

/** @param {Element} target @param {boolean} isPressed */
function setPressed(target, isPressed) {
  target.setAttribute("aria-pressed", String(isPressed));
}

/** A variable of the style sheet. @param {string} name */
function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Clears a canvas, and sizes it so that one unit is a CSS pixel. @param {HTMLCanvasElement} canvas */
function startDrawing(canvas) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}

/** @param {MouseEvent} pointer @param {HTMLElement[]} lines */
function showTooltip(pointer, lines) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...lines);
  tooltip.hidden = false;
  const x = Math.min(pointer.clientX + 14, document.body.clientWidth - tooltip.offsetWidth - 8);
  const below = pointer.clientY + 18;
  const fits = below + tooltip.offsetHeight < innerHeight;
  const y = fits ? below : pointer.clientY - tooltip.offsetHeight - 10;
  tooltip.style.transform = `translate(${Math.max(x, 0)}px, ${Math.max(y, 0)}px)`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}
