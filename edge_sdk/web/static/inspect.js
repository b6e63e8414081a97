// Is this one damaged, and where? The live verdict with its heat map, and teaching good items.

import { answerCard, headline, hint } from "./answer.js";
import { call } from "./device.js";
import { h, patch } from "./dom.js";
import { bar, text } from "./pieces.js";
import { inShares, keepAsking, makeStage, mark } from "./stage.js";
import { teachingCard } from "./teaching.js";

const VERDICTS = {
  pass: ["Pass", "good"],
  fail: ["Fail", "bad"],
  unknown: ["No verdict", "plain"],
};
const REASONS = {
  unrecognised: "The item is not recognised. Name it below, and teach good ones.",
  "no-reference": "No good ones of this class have been taught yet.",
  blank: "The picture is black or blank.",
  blurred: "The picture is blurred.",
};
// Red, green, blue and opacity at these multiples of the threshold, as in drawn pictures.
const HEAT = [
  [0.8, [255, 230, 60, 0]],
  [1.0, [255, 190, 20, 110]],
  [1.3, [230, 20, 20, 170]],
];

export function inspectView() {
  const stage = makeStage();
  const answer = answerCard(verdict);
  const { element, picker } = teachingCard({
    title: "Teach good items",
    prompt: "Which product?",
    hint: "Show only undamaged ones, about 20 different items, lying as they will on the line.",
    parameters: () => ({ good: true }),
  });
  const [heat, flaws] = [h("canvas.heat"), h("div")];
  stage.marks.append(heat, flaws);
  const show = (said) => {
    answer.show(said);
    paint(heat, said);
    patch(
      flaws,
      said?.regions?.map(({ box }) => mark("mark.bad", inShares(box))),
    );
  };
  const label = () => picker.known?.label;
  const ask = (picture, signal) =>
    call("POST", "v1/inspect", { class: label(), heat: true }, picture, signal);
  keepAsking(stage, ask, show, label);
  return h("div.live", stage.element, h("div.side", answer.element, element));
}

function verdict(said) {
  const [words, tone] = VERDICTS[said.verdict];
  const gauge = !said.reason && [
    h(
      "div.limit",
      { title: `${said.score.toFixed(3)} of ${said.threshold.toFixed(3)}` },
      bar(said.score / said.threshold / 2, tone),
    ),
    hint("The bar shows how unlike the good ones it is. Past the mark, it fails."),
  ];
  return [
    headline([words, said.label && h("small", " ", text(said.label))], tone, said),
    said.reason
      ? hint(REASONS[said.reason])
      : [gauge, said.warning && h("p.hint.remark", said.warning)],
  ];
}

function paint(canvas, said) {
  canvas.hidden = !said?.heat || !said.threshold;
  if (canvas.hidden) return;
  const [width, height] = [said.heat[0].length, said.heat.length];
  const pixels = said.heat.flat().flatMap((score) => colourAt(score / said.threshold));
  Object.assign(canvas, { width, height });
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), width), 0, 0);
}

function colourAt(level) {
  const [[from, low], [to, high]] = level < HEAT[1][0] ? HEAT : HEAT.slice(1);
  const share = Math.min(Math.max((level - from) / (to - from), 0), 1);
  return low.map((value, at) => value + share * (high[at] - value));
}
