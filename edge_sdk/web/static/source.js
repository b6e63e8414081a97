// Where the picture comes from: this browser's camera, the device's, or a photo.

import { device, pause, send } from "./device.js";
import { h } from "./dom.js";

const LONGEST_SIDE = { browser: 1280, device: 1280, photo: 2048 };
const FRAME_MS = { browser: 33, device: 100 };
const RETRY_MS = 1500;
const STALL_MS = 5000;
const REFUSED = "This browser may not use the camera. Allow it beside the address, and try again.";

/** Fires "change" when its `kind`, its `trouble` or its size does. `frame` counts the pictures. */
export const source = Object.assign(new EventTarget(), {
  canvas: h("canvas", { role: "img", "aria-label": "The view" }),
  kind: null,
  trouble: null,
  hasPicture: false,
  frozen: false,
  frame: 0,
  fullSize: null,
});

export const browserHasCamera = Boolean(navigator.mediaDevices?.getUserMedia);

let run = null;
let facing = "environment";

/** Go on with the last camera, or start the device's. */
export function resume() {
  const wanted = source.kind ?? localStorage.getItem("camera") ?? "device";
  if (run || wanted === "photo") return;
  if (wanted === "browser" && browserHasCamera) film("browser");
  else if (device.state.camera) film("device");
}

/** Let go of the camera, so that its light goes out. */
export function stop() {
  run?.abort();
  run = null;
  if (source.kind !== "photo") tell({ hasPicture: false });
}

export async function film(kind) {
  stop();
  const { signal } = (run = new AbortController());
  localStorage.setItem("camera", kind);
  tell({ kind, trouble: null, hasPicture: false, frozen: false });
  while (!signal.aborted) {
    try {
      await (kind === "browser" ? filmHere(signal) : filmThere(signal));
    } catch (failure) {
      if (signal.aborted) return;
      const isRefused = failure.name === "NotAllowedError";
      const why = kind === "device" ? failure.message : "The camera is lost, or is in use.";
      tell({ trouble: isRefused ? REFUSED : why, hasPicture: source.frozen });
      if (isRefused) return localStorage.removeItem("camera");
      await pause(RETRY_MS);
    }
  }
}

export function flip() {
  facing = facing === "user" ? "environment" : "user";
  film("browser");
}

export async function showPhoto(file) {
  stop();
  tell({ kind: "photo", trouble: null, hasPicture: false, frozen: false });
  try {
    const bitmap = await createImageBitmap(file);
    draw(bitmap, bitmap.width, bitmap.height);
    bitmap.close();
  } catch {
    tell({ trouble: "This browser cannot show that file. Try a JPEG or a PNG." });
  }
}

export function freeze(frozen) {
  tell({ frozen });
}

/** The picture as it is shown. */
export function grab() {
  return new Promise((resolve) => source.canvas.toBlob(resolve, "image/jpeg", 0.92));
}

async function filmHere(signal) {
  const wanted = { facingMode: facing, width: { ideal: 960 }, height: { ideal: 720 } };
  const stream = await navigator.mediaDevices.getUserMedia({ video: wanted });
  const [track] = stream.getVideoTracks();
  const video = Object.assign(h("video"), { srcObject: stream, muted: true, playsInline: true });
  try {
    await video.play();
    for (let seenAt = performance.now(); !signal.aborted; await pause(FRAME_MS.browser)) {
      if (!track.muted || document.hidden) seenAt = performance.now();
      if (track.readyState === "ended" || performance.now() - seenAt > STALL_MS) throw new Error();
      if (video.videoWidth) draw(video, video.videoWidth, video.videoHeight);
    }
  } finally {
    track.stop();
  }
}

async function filmThere(stopping) {
  while (!stopping.aborted) {
    const rested = pause(FRAME_MS.device);
    if (!document.hidden && !source.frozen) {
      const response = await send(
        "GET",
        "page/frame",
        {},
        { signal: AbortSignal.timeout(STALL_MS) },
      );
      const bitmap = await createImageBitmap(await response.blob());
      const fullSize = response.headers.get("X-Frame-Size").split(",").map(Number);
      if (!stopping.aborted) draw(bitmap, ...fullSize);
      bitmap.close();
    }
    await rested;
  }
}

function draw(picture, ...fullSize) {
  if (source.frozen) return;
  const { canvas } = source;
  const scale = Math.min(1, LONGEST_SIDE[source.kind] / Math.max(...fullSize));
  const [width, height] = fullSize.map((side) => Math.max(1, Math.round(side * scale)));
  const isResized = canvas.width !== width || canvas.height !== height;
  if (isResized) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d", { alpha: false });
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, width, height);
  context.drawImage(picture, 0, 0, width, height);
  source.frame += 1;
  if (isResized || !source.hasPicture) tell({ hasPicture: true, trouble: null, fullSize });
}

function tell(news) {
  Object.assign(source, news).dispatchEvent(new Event("change"));
}
