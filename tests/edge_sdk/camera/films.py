"""Videos made small, as files and as streams on loopback."""

import base64
import io
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
from PIL import Image

from tests.commands import teach
from tests.encoders import picture

RATE = 20
CAT, DOG, OWL = 1, 2, 3


def teach_pets(device):
    teach(device, "cat", CAT, range(5))
    teach(device, "dog", DOG, range(5))
    return device


def noisy(pixels, chance, deviation=4):
    noise = deviation * chance.standard_normal(pixels.shape, np.float32)
    return (pixels + noise).clip(0, 255).astype(np.uint8)


def scenes(*stays):
    """Noisy RGB frames, from pairs of a kind and a number of frames."""
    chance = np.random.default_rng(0)
    return [noisy(picture(kind, 9), chance) for kind, frames in stays for _ in range(frames)]


def write_video(path, frames, rate=RATE):
    codec = cv2.VideoWriter.fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v"))
    plain = path.with_name("writing" + path.suffix)
    writer = cv2.VideoWriter(str(plain), codec, rate, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    return plain.rename(path)


class Stream:
    """An MJPEG camera that shows `pixels`. While they are None, it hangs up on everybody.

    At /snapshot it gives one picture a request, for the login in `login`, if there is one.
    """

    def __init__(self, pixels, tls=None):
        self.pixels, self.sent, self.stalled = pixels, 0, False
        self.login, self.snapshots, self.refusals = None, [], []
        self._closed = threading.Event()
        stream = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                if self.path == "/snapshot":
                    stream._snap(self)
                elif stream.pixels is not None:
                    self.send_response(200)
                    self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
                    self.end_headers()
                    stream._send(self.wfile)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.name = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"
        self.url = self.name.replace("//", "//admin:hunter2@") + "/video?token=hunter2"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def _snap(self, handler):
        right = f"Basic {base64.b64encode((self.login or '').encode()).decode()}"
        if self.refusals:
            handler.send_error(self.refusals.pop())
        elif self.login and handler.headers["Authorization"] != right:
            handler.send_response(401)
            handler.send_header("WWW-Authenticate", 'Basic realm="camera"')
            handler.end_headers()
        elif (pixels := self.pixels) is not None:
            self.snapshots.append(time.monotonic())
            handler.send_response(200)
            handler.end_headers()
            Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=90)
            handler.wfile.write(jpeg.getvalue())

    def _send(self, out):
        while not self._closed.wait(0.02) and (pixels := self.pixels) is not None:
            if self.stalled:
                continue
            Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=90)
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            try:
                out.write(head.encode() + jpeg.getvalue() + b"\r\n")
            except OSError:
                return
            self.sent += 1

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
