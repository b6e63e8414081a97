// A line chart over rounds. Its text is HTML, so that it keeps its size at any width.

import { h } from "./dom.js";
import { number } from "./format.js";

const MOST_DOTS = 60;

/** `points` are [round, value], with values from 0 up. */
export function curve({ title, points, rounds, show, tone }) {
  const most = Math.max(...points.map(([, value]) => value)) || 1;
  const step = roundStep(most / 5);
  const top = step * Math.ceil(most / step - 1e-9);
  const x = (round) => (rounds > 1 ? (100 * (round - 1)) / (rounds - 1) : 50);
  const y = (value) => 100 - (100 * Math.max(0, value)) / top;
  const line = points.map(([round, value]) => `${x(round)},${y(value)}`).join(" L");
  const levels = multiples(step, top).map((value) =>
    h("div.level", { style: `top: ${y(value)}%` }, h("span", show(value))),
  );
  const every = Math.max(1, roundStep(rounds / 6));
  const ticks = [1, ...multiples(every, rounds).filter((round) => round > 1)].map((round) =>
    h("span.tick", { style: `left: ${x(round)}%` }, number(round)),
  );
  const dots = (points.length > MOST_DOTS ? points.slice(-1) : points).map(([round, value]) =>
    h("span.dot", {
      style: `left: ${x(round)}%; top: ${y(value)}%`,
      title: `Round ${number(round)}: ${show(value)}`,
    }),
  );
  const [first, last] = [points[0], points.at(-1)];
  const description = `${title} went from ${show(first[1])} to ${show(last[1])} by round ${last[0]}.`;
  return h(
    `div.curve.${tone}`,
    { role: "img", "aria-label": description },
    levels,
    h(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      h("path.area", { d: `M${x(first[0])},100 L${line} V100 Z` }),
      h("path.line", { d: `M${line}` }),
    ),
    ticks,
    dots,
  );
}

/** The least of 1, 2 and 5 times a power of ten that is no smaller. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * (1 - 1e-9));
}

function multiples(step, most) {
  return Array.from({ length: Math.floor(most / step + 1e-9) + 1 }, (_, at) => at * step);
}
