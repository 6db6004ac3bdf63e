"""Endpoints, against a mock and a real server, both on loopback."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from test_demos import ANSWERS, QUESTIONS, number_in, select

from kpt import DemoSelector, Endpoint, InputError
from kpt.models import LanguageModel, load
from kpt.models.endpoint import EndpointError
from kpt.models.requests import Request


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                mock.keys.append(self.headers["Authorization"])
                mock.open += 1
                mock.most_open, status = max(mock.most_open, mock.open), next(mock.statuses, 200)
            time.sleep(0.01)
            text = f"{ANSWERS[number_in(body['messages'][-1]['content'])][0]}\nmore"
            reply = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
            data = json.dumps(
                reply if status == 200 else {"error": self.headers["Authorization"]}
            ).encode()
            with lock:
                mock.open -= 1
            self.send_response(status)
            for header in [
                ("Content-Type", "application/json"),
                ("Content-Length", len(data)),
                ("retry-after-ms", 1),
            ]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        lock, mock.keys, mock.statuses, mock.open, mock.most_open = (
            threading.Lock(),
            [],
            iter([]),
            0,
            0,
        )
        mock.url = f"http://127.0.0.1:{mock.server_port}/v1"
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.shutdown()


def test_endpoint_retries_within_its_concurrency_and_keeps_the_key(server, tmp_path):
    server.statuses = iter([429, 500])
    endpoint = Endpoint("m", server.url, "secret-key", concurrency=3)
    assert select(endpoint, cache=tmp_path, candidates=20).counts_["half-known"] == 20
    assert (len(server.keys), set(server.keys)) == (22, {"Bearer secret-key"})
    assert server.most_open <= 3
    assert "secret" not in repr(endpoint)
    assert b"secret" not in (tmp_path / "outputs.sqlite").read_bytes()


def test_a_failed_request_is_an_error_that_hides_the_key(server):
    server.statuses = iter([401] * 200)
    with pytest.raises(EndpointError, match=r"Bearer \[key\]"):
        select(Endpoint("m", server.url, "secret-key"))


def test_openais_key_goes_to_no_other_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-key")
    assert Endpoint("m", server.url).generate([Request("7")], 8) == ["c7"]
    assert "secret" not in server.keys[0]


def test_caps_and_likelihoods_are_refused_before_any_request(server):
    endpoint = Endpoint("m", server.url)
    assert DemoSelector(endpoint).count_requests(QUESTIONS, ANSWERS, queries=10) == 120 + 160
    with pytest.raises(InputError, match="120 requests"):
        select(endpoint, max_requests=100)
    with pytest.raises(InputError, match="likelihoods"):
        select(endpoint, order="best-first")
    assert server.keys == []


@pytest.mark.real
def test_a_real_server_answers_as_the_local_model_does():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    shots = (("Question: What is the capital of Spain?\nAnswers:", "Madrid"),)
    countries = ("France", "Italy", "Japan")
    requests = [
        Request(f"Question: What is the capital of {each}?\nAnswers:", shots) for each in countries
    ]
    expected = load(LanguageModel, name, "fp32", "cpu").generate(requests, 8)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", name, "--dtype", "float32"]
    command += ["--device", "cpu", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, env={**os.environ, "HF_HUB_OFFLINE": "1"}) as process:
        try:
            # The retries outlast the server's start.
            endpoint = Endpoint(name, f"http://127.0.0.1:{port}/v1", retries=20)
            assert endpoint.generate(requests, 8) == expected
        finally:
            process.kill()
