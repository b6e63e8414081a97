// Drawing and naming boxes on the picture, by pointer or by keys.

import { button, required } from "./controls.js";
import { h, patch } from "./dom.js";
import { card, text } from "./pieces.js";
import { freeze } from "./source.js";
import { placed, toneOf } from "./stage.js";

const SMALLEST = 0.015;
const STEP = 0.01;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const within = (value, low, high) => Math.min(Math.max(value, low), high);
const moved = ([x, y, width, height], dx, dy) => {
  return [within(x + dx, 0, 1 - width), within(y + dy, 0, 1 - height), width, height];
};
const sized = ([x, y, width, height], dx, dy) => {
  return [x, y, within(width + dx, SMALLEST, 1 - x), within(height + dy, SMALLEST, 1 - y)];
};

/**
 * Freeze the stage, and put an editor in place of the cards in `side`.
 * `save` gets each name with its box, and says whether that is the end of it.
 */
export function editBoxes(stage, side, { title, about, verb, boxes, save, extra, ...options }) {
  const editor = new BoxEditor(stage.drawing, options);
  const [others, opener] = [[...side.children], document.activeElement];
  const close = () => {
    editor.close();
    freeze(false);
    panel.remove();
    for (const one of others) one.classList.remove("away");
    opener.focus();
  };
  const finish = async () => {
    const named = editor.named();
    if (named && (await save(named))) close();
  };
  const buttons = h(
    "div.row",
    button("button.primary", verb, finish),
    button("button", "Cancel", close),
  );
  const panel = card(title, about, h("div.stack", buttons, editor.element, extra));
  freeze(true);
  for (const [name, box] of boxes) editor.add(name, box, { repeat: false });
  for (const one of others) one.classList.add("away");
  side.append(panel);
  editor.element.querySelector(":scope > button").focus({ preventScroll: true });
}

class BoxEditor {
  /** Boxes are in shares of the layer's sides. `makeField` gives the field for a box's name. */
  constructor(layer, { makeField, repeatsNames }) {
    Object.assign(this, { layer, makeField, repeatsNames, items: [] });
    this.rows = h("ol.boxes");
    const add = () => this.add("", [0.35, 0.35, 0.3, 0.3]).shape.focus();
    this.element = h(
      "div.stack",
      this.rows,
      button("button", "Add a box", add),
      h("p.hint.keys", "Arrow keys move a box, and with Shift they resize it. Delete removes it."),
    );
    layer.classList.add("editing");
    layer.onpointerdown = (event) => this.#press(event);
  }

  close() {
    this.layer.classList.remove("editing");
    this.layer.replaceChildren();
    this.layer.onpointerdown = null;
  }

  /** Each name with its box; or null, after it has asked for a name that is lacking. */
  named() {
    const isWhole = this.items.every(({ input }) =>
      required(input, "Name this box, or remove it."),
    );
    return isWhole ? this.items.map(({ input, box }) => [input.value.trim(), box]) : null;
  }

  add(name, box, { repeat = this.repeatsNames } = {}) {
    const input = this.makeField(name || (repeat && this.items.at(-1)?.input.value) || "");
    const [caption, place] = [h("span"), h("b")];
    const shape = h("div", { tabindex: 0, role: "group" }, caption, h("i.handle"));
    const remove = button("button", "×", () => this.#remove(item));
    remove.ariaLabel = "Remove this box";
    const item = { box, input, shape, caption, place, row: h("li.row", place, input, remove) };
    shape.addEventListener("keydown", (event) => this.#key(item, event));
    input.addEventListener("input", () => this.#show());
    for (const one of [shape, input]) one.addEventListener("focus", () => this.#choose(item));
    this.items.push(item);
    this.layer.append(shape);
    this.rows.append(item.row);
    this.#show();
    return item;
  }

  #remove(item) {
    this.items = this.items.filter((one) => one !== item);
    for (const one of [item.shape, item.row]) one.remove();
    this.#show();
    this.items.at(-1)?.shape.focus({ preventScroll: true });
  }

  #choose(item) {
    this.chosen = item;
    this.#show();
  }

  #show() {
    this.items.forEach((item, at) => {
      const [name, state] = [item.input.value.trim(), item === this.chosen ? " chosen" : ""];
      item.shape.className = `mark ${toneOf(name)}${state}`;
      item.shape.style.cssText = placed(item.box);
      item.shape.ariaLabel = `Box ${at + 1} ${name}`;
      item.row.className = `row ${toneOf(name)}${state}`;
      patch(item.place, at + 1);
      item.caption.className = item.box[1] < 0.08 ? "inside" : "";
      patch(item.caption, `${at + 1} `, state && text(name));
    });
  }

  #key(item, event) {
    if (Object.hasOwn(ARROWS, event.key)) {
      const steps = ARROWS[event.key].map((one) => one * STEP);
      item.box = (event.shiftKey ? sized : moved)(item.box, ...steps);
      this.#show();
    } else if (["Delete", "Backspace"].includes(event.key)) this.#remove(item);
    else if (event.key === "Enter") item.input.focus();
    else return;
    event.preventDefault();
  }

  /** A drag draws a box, unless it begins on the chosen one. A tap chooses. */
  #press(down) {
    if (down.button) return;
    down.preventDefault();
    const { left, top, width, height } = this.layer.getBoundingClientRect();
    const at = (event) => [
      within((event.clientX - left) / width, 0, 1),
      within((event.clientY - top) / height, 0, 1),
    ];
    const [x, y] = at(down);
    const under = this.items.find(({ shape }) => shape.contains(down.target));
    let item = under === this.chosen ? under : undefined;
    const [before, change] = [item?.box, down.target.matches(".handle") ? sized : moved];
    this.layer.setPointerCapture(down.pointerId);
    this.layer.onpointermove = (event) => {
      const [dx, dy] = at(event).map((share, axis) => share - [x, y][axis]);
      const drawn = [Math.min(x, x + dx), Math.min(y, y + dy), Math.abs(dx), Math.abs(dy)];
      if (before) item.box = change(before, dx, dy);
      else if (Math.min(drawn[2], drawn[3]) >= SMALLEST) (item ??= this.add("", drawn)).box = drawn;
      this.#show();
    };
    this.layer.onlostpointercapture = () => {
      this.layer.onpointermove = null;
      const { shape, input } = item ?? under ?? {};
      if (input && !input.value && !before) input.focus();
      else shape?.focus({ preventScroll: true });
      if (!shape) this.#choose(undefined);
    };
  }
}
