// Shows the view that the address names.

import { classesView } from "./classes.js";
import { devicesView } from "./devices.js";
import { showDrawer } from "./drawer.js";
import { historyView } from "./history.js";
import { catchUp } from "./live.js";
import { rolloutView } from "./rollout.js";
import { currentView } from "./state.js";
import "./summary.js";
import { trainingView } from "./training.js";

const VIEWS = {
  classes: classesView,
  devices: devicesView,
  history: historyView,
  rollout: rolloutView,
  training: trainingView,
};
const tabs = [...document.querySelectorAll("nav a")].map((link) => [link.hash.slice(1), link]);
let shown;

function route() {
  const view = Object.hasOwn(VIEWS, currentView()) ? currentView() : "classes";
  if (view !== shown) {
    document.getElementById("view").replaceChildren(...[VIEWS[view]()].flat());
    shown = view;
  }
  for (const [name, link] of tabs) {
    link.ariaCurrent = name === view ? "page" : null;
    // Coming back to a view brings back its search and page.
    if (name === view)
      link.href = currentView() === view && location.hash ? location.hash : `#${view}`;
  }
  showDrawer();
  catchUp();
}

document.getElementById("skip").addEventListener("click", () => {
  const search = document.querySelector("#view input[type=search]:not([hidden])");
  (search ?? document.querySelector("nav [aria-current]")).focus();
});
addEventListener("hashchange", route);
route();
