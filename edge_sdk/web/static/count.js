// Where are they, and how many? Live boxes and counts, and teaching a frame.

import { answerCard, headline, hint } from "./answer.js";
import { editBoxes } from "./boxes.js";
import { asKnown, button, labelField } from "./controls.js";
import { call, device, following } from "./device.js";
import { h, patch } from "./dom.js";
import { counted, number } from "./format.js";
import { card, text } from "./pieces.js";
import { freeze, grab, source } from "./source.js";
import { inPixels, inShares, keepAsking, makeStage, mark, toneOf } from "./stage.js";
import { act } from "./toast.js";

const ABOUT =
  "Freeze the view, and box every object in it. Five to ten frames, each arranged anew, are a good start.";

export function countView() {
  const stage = makeStage();
  const answer = answerCard(counts);
  const begin = button("button.primary.wide", "Draw boxes", () => edit(stage, side));
  const teaching = card("Teach", null, h("div.stack", begin, hint(ABOUT)));
  const side = h("div.side", answer.element, teaching);
  teaching.hidden = !device.state.teaches;
  for (const target of [device, source]) {
    following(target, side, () => (begin.disabled = !source.hasPicture || !device.state.ready));
  }
  const show = (found) => {
    const box = (one) =>
      mark(`mark.${toneOf(one.label)}`, inShares(one.box), one.label ?? one.reason);
    patch(stage.marks, found?.objects?.map(box));
    if (found?.kind !== "no-finder") answer.show(found);
    else
      answer.say(
        headline("Nothing to count yet", "ink"),
        hint("Draw boxes to show what to look for."),
      );
  };
  keepAsking(stage, find, show);
  return h("div.live", stage.element, side);
}

const find = (picture, signal) => call("POST", "v1/find", {}, picture, signal);

function counts({ objects, counts }) {
  const named = Object.entries(counts);
  const total = named.reduce((sum, [, count]) => sum + count, 0);
  const row = (label, count, tone) => h(`li.${tone}`, h("b", number(count)), label);
  return [
    headline(counted(total, "object"), "ink"),
    h(
      "ol.counts",
      named.map(([label, count]) => row(text(label), count, toneOf(label))),
      objects.length > total && row("unknown or unsure", objects.length - total, "plain"),
    ),
  ];
}

async function edit(stage, side) {
  freeze(true);
  const picture = await grab();
  const { objects } = await find(picture).catch(() => ({ objects: [] }));
  if (!side.isConnected) return;
  editBoxes(stage, side, {
    title: "Boxes",
    about: objects.length
      ? "These are the device’s guesses. Mend them, and drag a box around any that it missed."
      : "Drag a box around each object, and name it. What has no box is taught as background.",
    verb: "Teach this frame",
    boxes: objects.map(({ label, box }) => [label, inShares(box)]),
    makeField: (value) => labelField("What is it?", value),
    repeatsNames: true,
    save: (boxes) =>
      (boxes.length || confirm("Teach that there is no object in this frame?")) &&
      act(() => learn(picture, boxes), "Learning…"),
  });
}

async function learn(picture, boxes) {
  const box = await Promise.all(
    boxes.map(async ([label, shares]) => `${await asKnown(label)}=${inPixels(shares)}`),
  );
  const learned = await call("POST", "v1/frames", { box, empty: !box.length }, picture);
  const [id] = learned.frame_ids;
  const parts = [learned, ...learned.classes];
  const skipped = parts.flatMap((one) => one.skipped).filter((one) => !one.duplicate);
  const undo = async () => {
    await call("DELETE", `v1/frames/${id}`);
    return { said: "Took back the frame." };
  };
  return {
    said: id
      ? `Learned a frame with ${counted(box.length, "object")}.`
      : "It has this frame already.",
    remarks: [...parts.flatMap((one) => one.warnings), ...skipped.map((one) => one.reason)],
    undo: id && undo,
  };
}
