// What is this? The live answer, teaching, and zones.

import { answerCard, headline, hint } from "./answer.js";
import { editBoxes } from "./boxes.js";
import { button, field } from "./controls.js";
import { call, device, following, send } from "./device.js";
import { h, patch } from "./dom.js";
import { bar, text } from "./pieces.js";
import { source } from "./source.js";
import { inPixels, keepAsking, makeStage, mark, toneOf } from "./stage.js";
import { teachingCard } from "./teaching.js";
import { act } from "./toast.js";

const RUNNERS_UP = 3;
const WITHOUT_LABEL = {
  unknown: ["Unknown", "plain", "This is like nothing that was taught."],
  unsure: ["Unsure", "warm", "It may be one of these. More pictures of them would help."],
};

const zones = () => device.state.zones;

export function recogniseView() {
  const zoning = button("button", "Zones", () => editZones(stage, side));
  const stage = makeStage(zoning);
  const answer = answerCard((said) => (Array.isArray(said) ? said.map(inZone) : whole(said)));
  const where = h("select", { "aria-label": "Teach what is in" });
  const teaching = teachingCard({
    title: "Teach",
    prompt: "What is it?",
    hint: "Turn the thing slowly while you hold the button, or drop photos here.",
    extra: where,
    parameters: () => ({
      region: zones()
        .filter(([name]) => name === where.value)
        .map(regionOf),
    }),
  });
  const side = h("div.side", answer.element, teaching.element);
  const update = () => {
    zoning.hidden = !device.state.teaches || !source.hasPicture;
    where.hidden = !zones().length;
    patch(
      where,
      zones().map(([name]) => h("option", { value: name }, `In the zone ${name}`)),
    );
  };
  for (const target of [device, source]) following(target, side, update);

  const zoned = () => zones().map((zone) => `${zone[0]}=${regionOf(zone)}`);
  const show = (said) => {
    patch(stage.marks, !source.frozen && marks(said));
    if (device.state.classes || !device.state.teaches) answer.show(said);
    else answer.say(welcome());
  };
  keepAsking(
    stage,
    (picture, signal) => call("POST", "v1/predict", { zone: zoned() }, picture, signal),
    show,
    zoned,
  );
  return h("div.live", stage.element, side);
}

const regionOf = ([, ...box]) => inPixels(box);

function welcome() {
  const step = (isDone, words) => h(isDone ? "li.done" : "li", words);
  return [
    headline("Teach your first thing", "ink"),
    h(
      "ol.steps",
      step(source.hasPicture, "Start the camera, or have some photos ready."),
      step(false, "Type the thing’s name, and hold “Hold to teach” for a few seconds."),
      step(false, "Show it again, and its name appears here."),
    ),
  ];
}

function whole(said) {
  const [words, tone, why] = said.label ? [text(said.label), "ink"] : WITHOUT_LABEL[said.reason];
  const row = ({ label, probability }) =>
    h("li", text(label), bar(probability, toneOf(label)), `${Math.round(100 * probability)}%`);
  const isFirst = device.state.classes === 1 && device.state.teaches;
  return [
    headline(words, tone, said),
    why && hint(why),
    isFirst && hint("Now teach a second thing, or the empty scene."),
    !isFirst &&
      said.reason !== "unknown" &&
      h("ol.odds", said.candidates.slice(0, RUNNERS_UP).map(row)),
    !isFirst && said.label && device.state.teaches && hint("Wrong? Teach it under its right name."),
  ];
}

function inZone(said) {
  const words = said.label ? text(said.label) : WITHOUT_LABEL[said.reason][0];
  return h("div.zoned", hint(text(said.zone)), headline(words, said.label ? "ink" : "plain", said));
}

function marks(said) {
  if (zones().length) {
    return zones().map(([name, ...box]) => {
      const one = Array.isArray(said) && said.find(({ zone }) => zone === name);
      return mark(
        `mark.${toneOf(one?.label)}`,
        box,
        one ? `${name}: ${one.label ?? one.reason}` : name,
      );
    });
  }
  const { width, height } = source.canvas;
  const { share, aspect } = device.state.crop ?? {};
  if (!share) return null;
  const isCropped = Math.max(width, height) <= aspect * Math.min(width, height);
  const sides = [width, height].map((side) =>
    isCropped ? (share * Math.min(width, height)) / side : 1,
  );
  return mark("seen", [...sides.map((side) => (1 - side) / 2), ...sides], "This part counts");
}

function editZones(stage, side) {
  editBoxes(stage, side, {
    title: "Zones",
    about: "Drag a box around each place that should get an answer of its own.",
    verb: "Save zones",
    extra: zones().length > 0 && asFlags(),
    boxes: zones().map(([name, ...box]) => [name, box]),
    makeField: (value) => Object.assign(field("The zone’s name"), { value }),
    repeatsNames: false,
    save: (boxes) => act(() => saveZones(boxes)),
  });
}

async function saveZones(boxes) {
  const body = JSON.stringify(boxes.map(([name, box]) => [name, ...box]));
  await send("PUT", "page/zones", {}, { body, headers: { "Content-Type": "application/json" } });
  return {
    said: boxes.length ? "Saved the zones." : "The whole view counts again.",
    isLocal: true,
  };
}

function asFlags() {
  const flag = ([name, ...box]) =>
    `--zone '${name.replaceAll("'", "'\\''")}=${inPixels(box, source.fullSize)}'`;
  const flags = h("code", text(zones().map(flag).join(" ")));
  return h("details.hint", h("summary", "The saved zones, for edge-sdk watch"), flags);
}
