"""A real server with a real broker, either of which a test may kill."""

import queue

import psutil
from paho.mqtt import client as paho

from benchmarks.local_fleet import ServerProcess
from benchmarks.services import free_port, is_listening, start_mosquitto
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.topics import Topics
from tests.commands import eventually, operator, records
from tests.services import need

TOPICS = Topics()


class Site:
    """`listening` takes the options that `run` and `mosquitto` share."""

    def __init__(self, folder, broker, *, listening=(), running=(), postgres=None):
        self.home = folder / "server"
        self.broker = broker
        self.port = free_port()
        self.server = self.mosquitto = None
        self.configuration = folder / "mosquitto" / "mosquitto.conf"
        listening = ["--listen", f"127.0.0.1:{self.port}", *map(str, listening)]
        if broker == "mosquitto":
            self.run("mosquitto", "--output", self.configuration.parent, *listening)
            scheme = "mqtts" if "--cert-file" in listening else "mqtt"
            listening = ["--broker", f"{scheme}://127.0.0.1:{self.port}"]
        self.options = [*listening, *map(str, running)]
        self._postgres = postgres
        if postgres:
            self.options += ["--database", postgres.new_database()]

    def start(self):
        if self.broker == "mosquitto":
            self.start_mosquitto()
        self.start_server()
        return self

    def start_server(self):
        self.server = ServerProcess(self.home, *self.options)

    def start_mosquitto(self):
        need("mosquitto")
        self.mosquitto = start_mosquitto(self.configuration, self.port)

    def broker_process(self):
        if self.mosquitto:
            return psutil.Process(self.mosquitto.pid)
        (child,) = psutil.Process(self.server.process.pid).children()
        return child

    def kill_server(self):
        self.server.kill()
        if self.broker == "embedded":
            eventually(lambda: not is_listening(self.port))

    def restart_broker(self):
        """kill -9. The server brings its embedded broker back by itself."""
        self.broker_process().kill()
        if self.mosquitto:
            self.mosquitto.wait()
            self.start_mosquitto()

    def lose_database(self):
        if self._postgres:
            name = self.options[-1].rpartition("/")[2]
            self._postgres.run(f"DROP DATABASE {name} WITH (FORCE)")
            self._postgres.run(f"CREATE DATABASE {name}")
        for file in self.home.glob("merge.db*"):
            file.unlink()

    def close(self):
        if self.server:
            self.server.kill()
        if self.mosquitto:
            self.mosquitto.kill()
            self.mosquitto.wait()

    def run(self, *words, **options):
        return operator(*words, "--home", self.home, **options)

    def enroll(self, name):
        url = self.run("enroll", name, "--yes").stdout.strip()
        if self.mosquitto and self.mosquitto.poll() is None and url.startswith("mqtt:"):
            eventually(lambda: RawClient.is_admitted(url))  # It reloads in its own time.
        return url

    def counts(self):
        return {row["label"]: row["count"] for row in records(self.run("classes", "--json"))}


class RawClient:
    """A bare MQTT client, for doing what the SDK never would."""

    def __init__(self, url, client_id=None, *, prepare=None, clean_session=True):
        url = FleetUrl.parse(url)
        self.messages, self._codes = queue.Queue(), queue.Queue()
        self.connected = False
        self.paho = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            client_id or url.username or "stranger",
            clean_session=clean_session,
            reconnect_on_failure=False,
        )
        if url.username:
            self.paho.username_pw_set(url.username, url.password)
        self.paho.on_connect = lambda _c, _u, _f, code, _p: self._codes.put(code)
        self.paho.on_subscribe = lambda _c, _u, _m, codes, _p: self._codes.put(codes[0])
        self.paho.on_message = lambda _c, _u, message: self.messages.put(message)
        self.paho.on_disconnect = lambda *_: setattr(self, "connected", False)
        if prepare:
            prepare(self.paho)
        self.paho.connect(url.host, url.port)
        self.paho.loop_start()
        self.connected = not self._codes.get(timeout=30).is_failure

    @classmethod
    def is_admitted(cls, url, client_id=None):
        with cls(url, client_id) as client:
            return client.connected

    def subscribe(self, topic):
        self.paho.subscribe(topic, 1)
        return not self._codes.get(timeout=30).is_failure

    def publish(self, topic, payload, **options):
        self.paho.publish(topic, payload, qos=1, **options).wait_for_publish(30)

    def next_payload(self):
        return self.messages.get(timeout=30).payload

    def topics_heard(self):
        return {self.messages.get().topic for _ in range(self.messages.qsize())}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.paho.disconnect()
        self.paho.loop_stop()
