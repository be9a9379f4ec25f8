"""Serves Presidio's analyzer on a free loopback port, and prints that port.

Presidio's package has its engine and the class that reads a request, but not its web server.

Usage: python serve_analyzer.py SPACY_MODEL_FOLDER
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import tldextract
from presidio_analyzer import AnalyzerEngine, AnalyzerRequest
from presidio_analyzer.nlp_engine import NlpEngineProvider


def make_engine(model_folder: str) -> AnalyzerEngine:
    # The check of an e-mail address would otherwise download the list of public suffixes.
    tldextract.tldextract.TLD_EXTRACTOR.suffix_list_urls = ()
    models = [{"lang_code": "en", "model_name": model_folder}]
    provider = NlpEngineProvider(
        nlp_configuration={"nlp_engine_name": "spacy", "models": models}
    )
    return AnalyzerEngine(nlp_engine=provider.create_engine())


ENGINE = make_engine(sys.argv[1])


def analyze(body: bytes) -> list[dict[str, Any]]:
    request = AnalyzerRequest(json.loads(body))
    if request.text is None or request.language is None:
        raise ValueError("the request lacks its text or its language")
    results = ENGINE.analyze(
        text=request.text,
        language=request.language,
        entities=request.entities,
        score_threshold=request.score_threshold,
    )
    return [result.to_dict() for result in results]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/supportedentities?language=en":
            self.answer(200, ENGINE.get_supported_entities("en"))
        else:
            self.answer(404, {"error": "no such route"})

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path != "/analyze":
            self.answer(404, {"error": "no such route"})
            return
        try:
            self.answer(200, analyze(body))
        except ValueError as error:
            self.answer(500, {"error": str(error)})

    def answer(self, status: int, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
