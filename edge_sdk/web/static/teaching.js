// The card on which a class is taught: by holding a button, or from files.

import { asKnown, classPicker, fileButton, required, takeDrops } from "./controls.js";
import { call, device, following, pause } from "./device.js";
import { h, patch } from "./dom.js";
import { counted } from "./format.js";
import { card, text } from "./pieces.js";
import { grab, source } from "./source.js";
import { act, hideToast } from "./toast.js";

const SHOT_EVERY_MS = 300;
const MOST_SHOTS = 40;
const MOST_FILES = 200;

/** `parameters` gives those of a lesson, beside its class. */
export function teachingCard({ title, hint, prompt, parameters, extra }) {
  const picker = classPicker(prompt, title);
  const hold = h("button.primary.hold", { type: "button" });
  let [shots, isBusy] = [null, false];

  const update = () => {
    const idle = source.kind === "photo" ? "Teach this photo" : "Hold to teach";
    patch(hold, isBusy ? "Learning…" : shots ? `${counted(shots.length, "picture")}…` : idle);
    hold.ariaDisabled = String(isBusy || !source.hasPicture || !device.state.ready);
    hold.classList.toggle("held", Boolean(shots));
  };
  const label = () => required(picker.input, "Say what this is first.");
  const teach = async (name, pictures, more) => {
    isBusy = true;
    update();
    await act(async () => learn(await asKnown(name), pictures, more), "Learning…");
    isBusy = false;
    update();
  };
  const press = async () => {
    const name = hold.ariaDisabled === "false" && !shots && label();
    if (!name) return;
    hideToast();
    const taken = (shots = []);
    const wanted = parameters();
    do {
      taken.push(grab());
      update();
      await pause(SHOT_EVERY_MS);
    } while (
      shots === taken &&
      taken.length < MOST_SHOTS &&
      source.kind !== "photo" &&
      source.hasPicture
    );
    if (shots === taken) shots = null;
    await teach(name, await Promise.all(taken), wanted);
  };
  const release = () => {
    isBusy ||= Boolean(shots);
    shots = null;
    update();
  };
  const isKey = ({ key }) => key === " " || key === "Enter";
  hold.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    event.preventDefault(); // Or the focus would leave a field that is asking for its text.
    hold.setPointerCapture(event.pointerId);
    press();
  });
  hold.addEventListener("keydown", (event) => {
    if (!isKey(event)) return;
    event.preventDefault();
    if (!event.repeat) press();
  });
  hold.addEventListener("keyup", (event) => isKey(event) && (event.preventDefault(), release()));
  // A screen reader only clicks.
  hold.addEventListener("click", ({ detail }) => detail || (press(), release()));
  hold.addEventListener("contextmenu", (event) => event.preventDefault());
  for (const name of ["lostpointercapture", "blur"]) hold.addEventListener(name, release);
  picker.input.addEventListener("keyup", ({ key }) => key === "Enter" && hold.focus());

  const takeFiles = (files) => {
    const { region, ...wanted } = parameters(); // A zone is a part of the view, not of a file.
    const name = !isBusy && label();
    if (name) teach(name, files, wanted);
  };
  const files = fileButton("Add photos", takeFiles, { multiple: true });
  files.addEventListener("click", (event) => label() || event.stopPropagation(), { capture: true });
  const buttons = h("div.row", hold, files);
  const element = card(
    title,
    null,
    h("div.stack", picker.element, extra, buttons, h("p.hint", hint)),
  );
  element.hidden = !device.state.teaches;
  takeDrops(element, takeFiles);
  for (const target of [source, device]) following(target, element, update);
  return { element, picker };
}

/** What `act` takes, for a lesson that the device has answered. */
export function outcome(label, lessons) {
  const ids = lessons.flatMap((one) => one.example_ids);
  const left = lessons.flatMap((one) => one.skipped);
  const skipped = left.filter((one) => !one.duplicate);
  const repeats = left.length - skipped.length;
  const remarks = [
    ...new Set(lessons.flatMap((one) => one.warnings)),
    ...skipped.map(({ source, reason }) => `Skipped ${source}: ${reason}`),
  ];
  if (!ids.length) return { said: [text(label), " has these pictures already."], remarks };
  const undo = async () => {
    await call("DELETE", "v1/examples", { id: ids });
    return { said: `Took back ${counted(ids.length, "picture")}.` };
  };
  return {
    said: [
      "Learned ",
      text(label),
      ` from ${counted(ids.length, "picture")}${repeats ? `, without ${counted(repeats, "repeat")}` : ""}.`,
    ],
    remarks,
    undo,
  };
}

async function learn(label, pictures, parameters) {
  const [lessons, failures] = [[], []];
  for (const some of inLoads(pictures)) {
    const body = new FormData();
    some.forEach((picture, at) =>
      body.append("image", picture, picture.name ?? `picture ${at + 1}`),
    );
    await call("POST", "v1/examples", { class: label, ...parameters }, body).then(
      (lesson) => lessons.push(lesson),
      (failure) => failures.push(failure),
    );
  }
  if (!lessons.length) throw failures[0];
  const result = outcome(label, lessons);
  result.remarks.unshift(...failures.map(({ message }) => `Some were not learned. ${message}`));
  return result;
}

/** In as few requests as the device takes. */
function inLoads(pictures) {
  const [loads, room] = [[], 0.9 * device.state.most_bytes];
  let size = Infinity;
  for (const picture of pictures) {
    if ((size += picture.size) > room || loads.at(-1).length === MOST_FILES) {
      loads.push([]);
      size = picture.size;
    }
    loads.at(-1).push(picture);
  }
  return loads;
}
