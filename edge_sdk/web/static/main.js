// Shows the view that the address names, and how the device is doing.

import { announce } from "./banner.js";
import { classesView } from "./classes.js";
import { countView } from "./count.js";
import { device, refresh } from "./device.js";
import { h, patch } from "./dom.js";
import { number, percent } from "./format.js";
import { inboxView } from "./inbox.js";
import { inspectView } from "./inspect.js";
import { bar } from "./pieces.js";
import { recogniseView } from "./recognise.js";
import { stop } from "./source.js";
import { hideToast } from "./toast.js";

const LIVE = { recognise: recogniseView, count: countView, inspect: inspectView };
const KEEPING = { classes: classesView, inbox: inboxView };
const [view, name, pulse, waiting, drawer] = ["view", "name", "pulse", "waiting", "drawer"].map(
  (id) => document.getElementById(id),
);
let shown;

function route() {
  const views = { ...LIVE, ...(device.state.teaches && KEEPING) };
  const wanted = Object.hasOwn(views, location.hash.slice(1))
    ? location.hash.slice(1)
    : "recognise";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${wanted}` ? "page" : null;
    link.hidden = !Object.hasOwn(views, link.hash.slice(1));
  }
  if (wanted === shown) return;
  shown = wanted;
  drawer.close();
  hideToast();
  if (!Object.hasOwn(LIVE, wanted)) stop();
  view.replaceChildren(...[views[wanted]()].flat());
}

function health({ offline, state }) {
  if (offline) return ["No connection", "bad"];
  if (!state.ready) return ["Getting ready", "warm"];
  if (!state.fleet) return ["No fleet", "plain"];
  if (state.fleet.queued) return [`${number(state.fleet.queued)} queued`, "warm"];
  return state.fleet.trouble ? ["Fleet unreachable", "warm"] : ["In step with the fleet", "good"];
}

function news({ offline, state }) {
  if (offline) return `${offline} This page goes on by itself when it is back.`;
  const { activity, trouble, fleet } = state;
  if (trouble) return `${trouble} It is being tried again.`;
  // A lesson of a few pictures is over before anybody could read this.
  if (activity && (!state.ready || activity.total > 50)) {
    const { task, done, total } = activity;
    return [h("p", `${task}: ${percent(done, total)}`), bar(done / total)];
  }
  return fleet?.refusal ? `The fleet has refused a lesson. ${fleet.refusal}` : state.warning;
}

device.addEventListener("change", () => {
  const [[words, tone], told] = [health(device), news(device)];
  Object.assign(pulse, { className: tone, title: device.state?.fleet?.trouble ?? "" });
  patch(pulse, words);
  announce(told);
  document.body.classList.toggle("stale", Boolean(device.offline));
  if (!device.state) return;
  patch(name, device.state.fleet?.name ?? "edge-fewshot");
  patch(waiting, device.state.inbox);
  waiting.hidden = !device.state.inbox;
  route();
});
addEventListener("hashchange", () => device.state && route());
refresh();
