// What the user is looking at. It lives in the address, as #view?name=value, so links keep it.

function read() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view: view || "classes", values: new URLSearchParams(query) };
}

export const currentView = () => read().view;

export const get = (name) => read().values.get(name) ?? "";

/** An empty value drops the name. A `step` can be undone with the browser's Back. */
export function set(changes, { step = false } = {}) {
  const { view, values } = read();
  for (const [name, value] of Object.entries(changes)) {
    if (value) values.set(name, value);
    else values.delete(name);
  }
  const hash = `#${[view, values.toString()].filter(Boolean).join("?")}`;
  history[step ? "pushState" : "replaceState"](null, "", hash);
  dispatchEvent(new Event("hashchange"));
}

/** The attributes of a button that makes these changes. The focus follows its `key`. */
export function sets(changes, key = JSON.stringify(changes)) {
  return { type: "button", "data-sets": JSON.stringify(changes), "data-key": key };
}

/** The changes that open the drawer on one class or device or, given nothing, close it. */
export function drawerOn(subject = {}) {
  const table = { "drawer-search": "", "drawer-sort": "", "drawer-page": "" };
  return { class: "", device: "", ...table, ...subject };
}

addEventListener("click", ({ target }) => {
  const button = target.closest("[data-sets]");
  if (button && button.ariaDisabled !== "true") {
    const changes = JSON.parse(button.dataset.sets);
    set(changes, { step: "class" in changes });
  }
});
