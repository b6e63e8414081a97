// The live view, with a layer for marks, and the loop that asks the device about it.

import { button, fileButton, takeDrops } from "./controls.js";
import { device, following, pause } from "./device.js";
import { h, patch } from "./dom.js";
import { text } from "./pieces.js";
import * as sources from "./source.js";

const { source } = sources;
const ASK_EVERY_MS = 250;
const AFTER_FAILURE_MS = 1500;
const TONES = 8;

/** `marks` is for what the device says, and `drawing` for what the user draws. */
export function makeStage(...tools) {
  const [marks, drawing, notice] = [h("div.marks"), h("div.drawing"), h("div.notice")];
  const picture = h("div.picture", source.canvas, marks, drawing);
  const start = button("button.primary", "Start the camera", () => sources.film("browser"));
  const switches = {
    here: button("button", "Use this camera", () => sources.film("browser")),
    there: button("button", "Use the device’s camera", () => sources.film("device")),
    flip: button("button", "Flip", sources.flip),
  };
  const show = ([file]) => sources.showPhoto(file);
  const bar = h("div.row.tools", Object.values(switches), fileButton("Try a photo", show), tools);
  const screen = h("div.screen", picture, h("div.instead", notice, start));
  const element = h("section.card.stage", screen, bar);
  takeDrops(screen, show);

  const update = () => {
    const { kind, hasPicture, trouble, canvas, frozen } = source;
    screen.classList.toggle("blank", !hasPicture);
    picture.style.setProperty("--aspect", canvas.width / canvas.height);
    start.hidden = !sources.browserHasCamera || (Boolean(kind) && !trouble) || kind === "device";
    patch(notice, trouble ?? (kind ? "Starting the camera…" : invitation()));
    switches.here.hidden = !sources.browserHasCamera || !kind || kind === "browser";
    switches.there.hidden = !device.state.camera || kind === "device";
    switches.flip.hidden = kind !== "browser" || !matchMedia("(pointer: coarse)").matches;
    bar.hidden = frozen;
  };
  sources.freeze(false);
  sources.resume();
  following(source, element, update);
  return { element, marks, drawing };
}

function invitation() {
  return sources.browserHasCamera
    ? "Show the camera a thing, or try a photo."
    : "Browsers give a live camera only to https pages. “Try a photo” takes one all the same.";
}

/**
 * Keep asking about the picture, for as long as the stage is in the page.
 * `ask` gets the picture, and a signal that gives the question up.
 * `show` gets each answer or failure, or null while there is nothing to ask about.
 * `topic` changes when the same picture must be asked about again.
 */
export async function keepAsking({ element }, ask, show, topic = () => "") {
  let asked, request;
  // A device that loses its power leaves the question open for minutes. Its last answer must go.
  following(device, element, () => {
    if (!device.offline) return;
    request?.abort();
    show((asked = null));
  });
  await pause(0);
  while (element.isConnected) {
    const rested = pause(ASK_EVERY_MS);
    const canAsk = () =>
      source.hasPicture && !source.frozen && device.state.ready && !device.offline;
    const question = [source.frame, device.state.generation, topic()].join();
    if (!canAsk()) show((asked = null));
    else if (question !== asked && !document.hidden) {
      const { signal } = (request = new AbortController());
      const answer = await ask(await sources.grab(), signal).catch((failure) => failure);
      const failed = answer instanceof Error;
      asked = failed ? null : question;
      show(canAsk() ? answer : null);
      if (failed) await pause(AFTER_FAILURE_MS);
    }
    await rested;
  }
}

/** A rectangle on the picture. `box` is x, y, width and height, in shares of its sides. */
export function mark(selector, box, caption) {
  const near = box[1] < 0.08 ? ".inside" : "";
  return h(`div.${selector}`, { style: placed(box) }, caption && h(`span${near}`, text(caption)));
}

export function placed(box) {
  const sides = ["left", "top", "width", "height"];
  return box.map((share, at) => `${sides[at]}: ${100 * share}%`).join("; ");
}

/** The same in every picture. */
export function toneOf(label) {
  if (!label) return "plain";
  return `tone-${[...label].reduce((sum, sign) => (31 * sum + sign.codePointAt(0)) % 9973, 0) % TONES}`;
}

export function inShares(box) {
  return box.map((pixels, at) => pixels / (at % 2 ? source.canvas.height : source.canvas.width));
}

export function inPixels(box, [width, height] = [source.canvas.width, source.canvas.height]) {
  const pixels = box.map((share, at) => Math.round(share * (at % 2 ? height : width)));
  return pixels.map((one, at) => Math.max(one, at < 2 ? 0 : 1)).join();
}
