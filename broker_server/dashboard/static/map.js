// The map of prototypes, on a canvas, since there may be ten thousand.

import { h, patch } from "./dom.js";
import { counted, isolated } from "./format.js";
import { text } from "./parts.js";
import { drawerOn, set } from "./state.js";

const MARGIN = 36;
const MOST_ZOOM = 200;
const MOST_LABELS = 90;
const LABEL_TRIES = 1500;
const LABEL_LETTERS = 26;
const LINE = 13;
const BY_RANK = 0.6;
const REACH = 14;
const PAIRS_DRAWN = 10;
const PAN = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };

const folded = (words) =>
  words
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();

export class PrototypeMap {
  #canvas = h("canvas", {
    tabindex: 0,
    role: "img",
    "aria-label": "Map of the prototypes. Arrow keys move it; plus and minus zoom.",
  });
  #tip = h("div.tip", { hidden: "" });
  #points = [];
  #pairs = [];
  #words = [];
  #lit = [];
  #hovered;
  #view = { zoom: 1, x: 0, y: 0 };
  #frame;

  constructor() {
    const control = (name, sign, act) => {
      const button = h("button", { type: "button", "aria-label": name, title: name }, sign);
      button.addEventListener("click", act);
      return button;
    };
    const controls = h(
      "div.controls",
      control("Zoom in", "+", () => this.#zoom(2)),
      control("Zoom out", "−", () => this.#zoom(1 / 2)),
      control("Show all", "⌂", () => this.#zoom(0)),
    );
    this.element = h("div.map", this.#canvas, controls, this.#tip);
    new ResizeObserver(() => this.#redraw()).observe(this.element);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#redraw());
    this.#listen();
  }

  show({ rows, labels, variants, counts, x, y, pairs }) {
    const [across, down] = [x, y].map(toShares);
    const most = counts.reduce((a, b) => Math.max(a, b), 1);
    const points = labels.map((label, at) => ({
      row: rows[at],
      label,
      parts: [label, variants[at]].filter(Boolean),
      name: `${label} ${variants[at]}`,
      count: counts[at],
      size: Math.sqrt(counts[at] / most),
      u: across[at],
      v: down[at],
    }));
    const byRow = new Map(points.map((point) => [point.row, point]));
    this.#pairs = pairs
      .filter((pair) => pair.risky)
      .slice(0, PAIRS_DRAWN)
      .map((pair) => pair.rows.map((row) => byRow.get(row)));
    for (const point of this.#pairs.flat()) point.confused = true;
    this.#hovered = points.find((point) => point.name === this.#hovered?.name);
    this.#points = points.sort((a, b) => b.count - a.count);
    this.#redraw();
  }

  /** Fade the prototypes that a search leaves out. */
  search(words) {
    this.#words = folded(words).split(/\s+/).filter(Boolean);
    this.#redraw();
  }

  /** Ring the prototypes of these rows. */
  light(rows) {
    this.#lit = rows;
    this.#redraw();
  }

  #listen() {
    const canvas = this.#canvas;
    let drag;
    canvas.addEventListener("pointerdown", (event) => {
      drag = { x: event.clientX, y: event.clientY, way: 0 };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!(drag && event.buttons)) return this.#hover(this.#pointAt(event));
      const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
      drag = { x: event.clientX, y: event.clientY, way: drag.way + Math.hypot(dx, dy) };
      this.#pan(dx, dy);
    });
    canvas.addEventListener("pointerleave", () => this.#hover());
    canvas.addEventListener("click", (event) => {
      const point = !(drag?.way > 4) && this.#pointAt(event);
      if (point) set(drawerOn({ class: point.label }), { step: true });
    });
    canvas.addEventListener("dblclick", (event) => this.#zoom(2, event));
    const wheel = (event) => {
      if (!(event.ctrlKey || event.metaKey)) return; // A plain wheel scrolls the page.
      event.preventDefault();
      this.#zoom(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100), event);
    };
    canvas.addEventListener("wheel", wheel, { passive: false });
    canvas.addEventListener("keydown", (event) => {
      const factor = { "+": 2, "=": 2, "-": 1 / 2 }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (factor) this.#zoom(factor);
      else if (PAN[event.key]) this.#pan(...PAN[event.key]);
      else return;
      event.preventDefault();
    });
  }

  #zoom(factor, at) {
    const { clientWidth, clientHeight } = this.#canvas;
    const [x, y] = at ? [at.offsetX, at.offsetY] : [clientWidth / 2, clientHeight / 2];
    const view = this.#view;
    const zoom = Math.max(1, Math.min(MOST_ZOOM, view.zoom * factor));
    const growth = zoom / view.zoom - 1;
    view.zoom = zoom;
    this.element.classList.toggle("zoomed", zoom > 1);
    this.#pan((view.x - x) * growth, (view.y - y) * growth);
  }

  #pan(dx, dy) {
    const view = this.#view;
    view.x = Math.min(0, Math.max(this.#canvas.clientWidth * (1 - view.zoom), view.x + dx));
    view.y = Math.min(0, Math.max(this.#canvas.clientHeight * (1 - view.zoom), view.y + dy));
    this.#hover();
    this.#redraw();
  }

  #pointAt({ offsetX, offsetY }) {
    let [nearest, least] = [undefined, REACH];
    for (const point of this.#points) {
      const gap = Math.hypot(point.x - offsetX, point.y - offsetY);
      if (gap < least) [nearest, least] = [point, gap];
    }
    return nearest;
  }

  #hover(point) {
    if (point === this.#hovered) return;
    this.#hovered = point;
    this.#redraw();
  }

  #redraw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    const canvas = this.#canvas;
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width) return;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const [accent, warm, ink, paper] = ["accent", "warm", "ink", "card"].map((name) =>
      style.getPropertyValue(`--${name}`),
    );
    const seen = this.#place(width, height);
    const found = seen.filter((point) => this.#matches(point));
    const lit = seen.filter((point) => point === this.#hovered || this.#lit.includes(point.row));
    const confused = found.filter((point) => point.confused);
    const dots = (points, colour, alpha, more = 0) => {
      Object.assign(pen, { fillStyle: colour, globalAlpha: alpha });
      for (const { x, y, radius } of points) {
        pen.beginPath();
        pen.arc(x, y, radius + more, 0, 2 * Math.PI);
        pen.fill();
      }
    };

    if (this.#words.length) dots(seen, ink, 0.07);
    dots(
      found.filter((point) => !point.confused),
      accent,
      found.length > 1000 ? 0.5 : 0.75,
    );
    Object.assign(pen, {
      strokeStyle: warm,
      lineWidth: 2,
      globalAlpha: this.#words.length ? 0.2 : 0.7,
    });
    pen.beginPath();
    for (const [one, other] of this.#pairs) {
      pen.moveTo(one.x, one.y);
      pen.lineTo(other.x, other.y);
    }
    pen.stroke();
    dots(confused, warm, 0.95, found.length > 1000 ? 1 : 0);
    dots(lit, ink, 0.25, 5);
    dots(lit, ink, 1);

    Object.assign(pen, { font: `11px ${style.fontFamily}`, fillStyle: ink, strokeStyle: paper });
    Object.assign(pen, {
      lineWidth: 3,
      lineJoin: "round",
      textBaseline: "middle",
      globalAlpha: 0.9,
    });
    const candidates = [...new Set([...lit, ...confused, ...found.slice(0, LABEL_TRIES)])];
    drawLabels(pen, candidates, found.length <= LABEL_TRIES / 4 ? found : confused, width, height);
    this.#showTip(width);
  }

  /** Give each point its pixels, and return those in view. */
  #place(width, height) {
    const { zoom, x, y } = this.#view;
    const largest = Math.max(2, Math.min(8, (zoom * width) / 10 / Math.sqrt(this.#points.length)));
    return this.#points.filter((point) => {
      point.x = x + zoom * (MARGIN + point.u * (width - 2 * MARGIN));
      point.y = y + zoom * (MARGIN + point.v * (height - 2 * MARGIN));
      point.radius = largest * (0.4 + 0.6 * point.size);
      return point.x > 0 && point.x < width && point.y > 0 && point.y < height;
    });
  }

  #matches(point) {
    return this.#words.every((word) => (point.folded ??= folded(point.name)).includes(word));
  }

  #showTip(width) {
    const point = this.#hovered;
    this.#tip.hidden = !point;
    this.element.classList.toggle("pointing", Boolean(point));
    if (!point) return;
    patch(
      this.#tip,
      h(
        "strong",
        point.parts.map((part, at) => [at > 0 && " · ", text(part)]),
      ),
      h("span.hint", counted(point.count, "example")),
    );
    const { offsetWidth, offsetHeight } = this.#tip;
    const left = Math.max(4, Math.min(width - offsetWidth - 4, point.x - offsetWidth / 2));
    const top = point.y - offsetHeight - 12 < 0 ? point.y + 14 : point.y - offsetHeight - 12;
    this.#tip.style.cssText = `left: ${left}px; top: ${top}px`;
  }
}

/** From 0 to 1, partly by rank, which gives crowds the room of the empty stretches between them. */
function toShares(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const ranks = new Map(sorted.map((value, rank) => [value, rank / (sorted.length - 1)]));
  const span = sorted.at(-1) - sorted[0];
  const share = (value) =>
    (1 - BY_RANK) * ((value - sorted[0]) / span) + BY_RANK * ranks.get(value);
  const inset = 0.5 / sorted.length;
  return values.map((value) => (span ? inset + (1 - 2 * inset) * share(value) : 0.5));
}

function shortened(words) {
  const letters = [...words];
  return letters.length > LABEL_LETTERS
    ? `${letters.slice(0, LABEL_LETTERS - 1).join("")}…`
    : words;
}

/** Label points in turn, on whichever side is clear of other labels and of `obstacles`. */
function drawLabels(pen, points, obstacles, width, height) {
  const taken = obstacles.map(({ x, y, radius: r }) => [x - r, y - r, 2 * r, 2 * r]);
  const clear = ([x, y, w, h]) =>
    x > 0 &&
    y > 0 &&
    x + w < width &&
    y + h < height &&
    taken.every(([X, Y, W, H]) => x > X + W || X > x + w || y > Y + H || Y > y + h);
  let left = points.length > LABEL_TRIES / 4 ? MOST_LABELS / 3 : MOST_LABELS;
  for (const { parts, x, y, radius } of points) {
    const shown = parts.map((part) => isolated(shortened(part))).join(" · ");
    const [length, gap] = [pen.measureText(shown).width, radius + 3];
    const box = [
      [x + gap, y - LINE / 2],
      [x - gap - length, y - LINE / 2],
      [x - length / 2, y - radius - 1 - LINE],
      [x - length / 2, y + radius + 1],
      [x, y - radius - 1 - LINE],
      [x - length, y - radius - 1 - LINE],
      [x, y + radius + 1],
      [x - length, y + radius + 1],
    ]
      .map((corner) => [...corner, length, LINE])
      .find(clear);
    if (!box) continue;
    taken.push([box[0] - 3, box[1], length + 6, LINE]);
    pen.strokeText(shown, box[0], box[1] + LINE / 2);
    pen.fillText(shown, box[0], box[1] + LINE / 2);
    if (!--left) return;
  }
}
