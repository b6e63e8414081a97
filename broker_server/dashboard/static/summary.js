// What every view shows: the totals, and whether the page is live.

import { announce } from "./banner.js";
import { h, patch } from "./dom.js";
import { counted, number, percent } from "./format.js";
import { connection, follow, isBehind, outage } from "./live.js";
import { figure, text } from "./parts.js";

const [name, pulse, tiles] = ["fleet", "pulse", "tiles"].map((id) => document.getElementById(id));
const listeners = new Map();
let latest;
let heardAt;

/** Call `show` with the totals when they or the address change, while `element` is in the page. */
export function whenSummarised(element, show) {
  listeners.set(element, show);
  if (latest) show(latest);
}

function tellListeners() {
  for (const [element, show] of listeners) {
    if (!element.isConnected) listeners.delete(element);
    else if (latest) show(latest);
  }
}

function showTotals(totals) {
  const { classes, prototypes, examples, frames, devices, warnings, active, staged, run } = totals;
  const tile = (view, title, value, ...remarks) =>
    h("a.card", { href: view, "data-key": title }, figure(title, value, h("span.hint", remarks)));
  const known = totals.seen;
  const variants =
    prototypes > classes && h("span.optional", ` · ${counted(prototypes, "prototype")}`);
  const finder = frames > 0 && ` · ${counted(frames, "frame")}`;
  patch(
    tiles,
    tile("#classes", "Classes", number(classes), counted(examples, "example"), finder, variants),
    tile(
      "#devices",
      "Active devices",
      number(devices.active),
      `of ${number(known)} seen`,
      warnings > 0 && [" · ", h("span.remark", counted(warnings, "warning"))],
    ),
    tile(
      "#rollout",
      "Encoder",
      active ? h("code", text(active.id)) : "None",
      staged
        ? `${percent(staged.ready, known)} ready for the next`
        : active
          ? counted(active.dimensions, "dimension")
          : "a device brings it",
    ),
    tile(
      "#training",
      "Training rounds",
      run ? `${number(run.done)} of ${number(run.rounds)}` : "None",
      run ? run.state : "no run yet",
    ),
  );
}

function showPulse() {
  const away = outage();
  const idle = latest?.trouble && `This worker serves no devices. ${latest.trouble}`;
  const since = heardAt ? ` This is the fleet as of ${heardAt.toLocaleTimeString()}.` : "";
  announce(away ? `${away}${since} Trying again.` : idle);
  const [, words, tone] = [
    [away, "Offline", "bad"],
    [idle, "Not serving", "warm"],
    [!latest, "Connecting", "plain"],
    [isBehind(), "Catching up", "plain"],
    [true, "Live", "good"],
  ].find(([applies]) => applies);
  patch(pulse, words);
  pulse.className = tone;
  document.body.classList.toggle("stale", Boolean(away));
}

follow(
  tiles,
  "summary",
  () => ({}),
  (data) => {
    [latest, heardAt] = [data, new Date()];
    patch(name, "edge-fewshot", data.fleet !== "default" && h("span.hint", data.fleet));
    document.title = data.fleet === "default" ? "edge-fewshot" : `${data.fleet} · edge-fewshot`;
    showTotals(data);
    tellListeners();
  },
);
connection.addEventListener("change", showPulse);
addEventListener("hashchange", tellListeners);
