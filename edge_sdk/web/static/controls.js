// Buttons and fields.

import { followingClasses, list } from "./device.js";
import { h, patch } from "./dom.js";
import { number } from "./format.js";
import { text } from "./pieces.js";

const CHIPS = 6;
const SUGGESTIONS = 20;

/** While its action is under way, it takes no further press. */
export function button(selector, content, action) {
  const element = h(selector, { type: "button" }, content);
  element.addEventListener("click", async () => {
    if (element.ariaDisabled === "true") return;
    element.ariaDisabled = "true";
    try {
      await action();
    } finally {
      element.ariaDisabled = null;
    }
  });
  return element;
}

/** Opens the file picker, which on a phone offers the camera even to a page without TLS. */
export function fileButton(content, take, { multiple = false } = {}) {
  const input = h("input", { type: "file", accept: "image/*", multiple, hidden: true });
  input.addEventListener("change", () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) take(files);
  });
  return h(
    "span.files",
    button("button", content, () => input.click()),
    input,
  );
}

/** Hands `take` the files that are dropped on `element`, those in dropped folders too. */
export function takeDrops(element, take) {
  element.addEventListener("dragover", () => element.classList.add("dropping"));
  element.addEventListener("dragleave", () => element.classList.remove("dropping"));
  element.addEventListener("drop", async ({ dataTransfer }) => {
    element.classList.remove("dropping");
    const entries = [...dataTransfer.items].map((item) => item.webkitGetAsEntry());
    const files = entries.every(Boolean) ? await filesIn(entries) : [...dataTransfer.files];
    if (files.length) take(files);
  });
}

async function filesIn(entries) {
  const files = [];
  for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
    if (entry.isFile) files.push(await new Promise((...ends) => entry.file(...ends)));
    for (let reader = entry.isDirectory && entry.createReader(); reader;) {
      const some = await new Promise((...ends) => reader.readEntries(...ends));
      files.push(...(await filesIn(some)));
      if (!some.length) reader = null;
    }
  }
  return files;
}

// Or the browser would leave the page for a file that misses its place.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());

/** A field for a label, which suggests the device's classes. */
export function labelField(title, value = "") {
  const input = field(title, { list: "labels" });
  input.value = value;
  const suggest = searching(input, SUGGESTIONS, ({ rows }) => {
    patch(
      document.getElementById("labels"),
      rows.map((one) => h("option", { value: one.label })),
    );
  });
  input.addEventListener("focus", suggest);
  return input;
}

/** A field for a label, with the classes that match it as buttons. It remembers its text. */
export function classPicker(title, memory) {
  const input = field(title);
  const chips = h("div.chips");
  input.value = sessionStorage.getItem(memory) ?? "";
  input.addEventListener("input", () => sessionStorage.setItem(memory, input.value));
  const picker = { input, element: h("div.picker", input, chips), known: null };
  const show = async ({ rows }) => {
    const label = input.value.trim().normalize();
    picker.known = rows.find((one) => one.label.toLowerCase() === label.toLowerCase()) ?? null;
    // Once one is chosen, the others are what is wanted next.
    const others = picker.known && (await list("v1/classes", { limit: CHIPS })).rows;
    const shown = others
      ? [picker.known, ...others.filter((one) => one.label !== picker.known.label)]
      : rows;
    const chip = (one) =>
      h(
        "button",
        {
          type: "button",
          value: one.label,
          "aria-pressed": String(one.label === picker.known?.label),
        },
        text(one.label),
        h("small", number(one.count)),
      );
    const inOrder = shown.slice(0, CHIPS).sort((a, b) => a.label.localeCompare(b.label));
    patch(chips, inOrder.map(chip));
  };
  followingClasses(chips, searching(input, CHIPS, show));
  chips.addEventListener("click", ({ target }) => {
    if (!target.closest("button")) return;
    input.value = target.closest("button").value;
    input.dispatchEvent(new Event("input"));
  });
  return picker;
}

/** A known class's spelling, if the label differs from that only in case. */
export async function asKnown(label) {
  const [first] = (await list("v1/classes", { search: label, limit: 1 })).rows;
  return first?.label.toLowerCase() === label.normalize().toLowerCase() ? first.label : label;
}

/** The field's text; or else null, after it has asked for one. */
export function required(input, request) {
  input.setCustomValidity(input.value.trim() ? "" : request);
  return input.reportValidity() ? input.value.trim() : null;
}

export function field(title, more = {}) {
  const naming = { "aria-label": title, placeholder: title, maxlength: 200, dir: "auto" };
  const input = h("input", { ...naming, autocomplete: "off", autocapitalize: "off", ...more });
  input.addEventListener("input", () => input.setCustomValidity(""));
  return input;
}

/** A field with a button, which Enter presses too. */
export function form(input, verb, action) {
  const submit = button("button", verb, async () => {
    const label = required(input, "Type a name first.");
    if (label) await action(label);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing) submit.click();
  });
  return h("div.row", input, submit);
}

function searching(input, limit, show) {
  let latest;
  const search = async () => {
    const mine = (latest = list("v1/classes", { search: input.value, limit }));
    const found = await mine.catch(() => null);
    if (found && mine === latest) await show(found);
  };
  input.addEventListener("input", search);
  return search;
}
