"""An asyncio web service. The SDK's calls block, so they run on threads, off the event loop.

pip install aiohttp
python examples/asyncio_service.py 8000
curl --data-binary @cat.jpg localhost:8000/classes/cat
curl --data-binary @photo.jpg localhost:8000/predict
"""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from aiohttp import web
from aiohttp.typedefs import Handler

from edge_sdk import Device, InputError


class Service:
    def __init__(self, device: Device) -> None:
        self._device = device
        # A thread for each, so that a prediction never queues behind lessons.
        self._predictor = ThreadPoolExecutor(1)
        self._teacher = ThreadPoolExecutor(1)

    async def predict(self, request: web.Request) -> web.Response:
        result = await asyncio.get_running_loop().run_in_executor(
            self._predictor, self._device.predict, await request.read()
        )
        return web.json_response({"label": result.label, "score": result.score})

    async def learn(self, request: web.Request) -> web.Response:
        learned = await asyncio.get_running_loop().run_in_executor(
            self._teacher, self._device.learn, request.match_info["label"], await request.read()
        )
        return web.json_response(asdict(learned))


@web.middleware
async def explain_bad_input(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except InputError as error:
        return web.json_response({"error": str(error)}, status=400)


def main(port: int) -> None:
    with Device.open() as device:
        device.warm_up()
        service = Service(device)
        app = web.Application(middlewares=[explain_bad_input], client_max_size=32 * 2**20)
        app.router.add_post("/predict", service.predict)
        app.router.add_post("/classes/{label}", service.learn)
        web.run_app(app, host="127.0.0.1", port=port)  # Whoever can reach it can teach it.


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(int(sys.argv[1]))
