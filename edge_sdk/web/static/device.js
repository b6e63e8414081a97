// Talking to the device, and what it last said of itself.

const EVERY_MS = 1000;
const STATE_TIMEOUT_MS = 8000;

/** A refusal by the device, with its `kind`; or no answer at all, of the kind "offline". */
export class Failure extends Error {
  constructor(message, kind) {
    super(message);
    this.kind = kind;
  }
}

/** Fires "change" whenever `state` or `offline` has been looked up. */
export const device = Object.assign(new EventTarget(), { state: null, offline: false });

/** The response, if it is a success. Lists among the parameters are repeated. */
export async function send(method, path, parameters = {}, options = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) =>
    [value ?? []].flat().map((one) => [name, one]),
  );
  const offline = new Failure("The device does not answer.", "offline");
  const address = `${path}?${new URLSearchParams(pairs)}`;
  const response = await fetch(address, { method, ...options }).catch(() =>
    Promise.reject(offline),
  );
  if (response.ok) return response;
  if (response.status === 401) location.reload(); // Which asks for the token.
  const { error, kind } = await response.json().catch(() => Promise.reject(offline));
  throw new Failure(error, kind);
}

export async function call(method, path, parameters, body, signal) {
  return (await send(method, path, parameters, { body, signal })).json();
}

/** Some rows of a list, and how many it has in all. */
export async function list(path, parameters) {
  const response = await send("GET", path, parameters);
  return { rows: await response.json(), total: Number(response.headers.get("X-Total-Count")) };
}

let asked = 0;
let timer;

/** When this is done, the state is no older than the call. */
export async function refresh() {
  clearTimeout(timer);
  const turn = ++asked;
  const signal = AbortSignal.timeout(STATE_TIMEOUT_MS);
  const state = await send("GET", "page/state", {}, { signal })
    .then((response) => response.json())
    .catch((failure) => failure);
  if (turn < device.turn) return; // A later answer has overtaken this one.
  const failed = state instanceof Error;
  Object.assign(device, { turn, offline: failed && state.message }, !failed && { state });
  device.dispatchEvent(new Event("change"));
  if (turn === asked && !document.hidden) timer = setTimeout(refresh, EVERY_MS);
}

/** Call `act` now and at each of the target's changes, for as long as `element` is in the page. */
export function following(target, element, act) {
  const listener = () => {
    if (!element.isConnected) target.removeEventListener("change", listener);
    else act();
  };
  target.addEventListener("change", listener);
  queueMicrotask(listener);
}

/** As `following`, whenever the device's classes may have changed. */
export function followingClasses(element, act) {
  let shown;
  following(device, element, () => {
    if (device.offline) shown = undefined;
    else if (shown !== (shown = device.state.generation)) act();
  });
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

document.addEventListener("visibilitychange", () => document.hidden || refresh());
