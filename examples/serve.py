"""A run behind Flask: `flask --app 'examples/serve.py:create_app("my-run")' run`.

POST /predict takes the arguments of `Predictor.predict` as JSON, such as {"ids": ["paper-7"]}, or
{"nodes": [{"id": "new", ...}], "edges": [{"src": "new", "dst": "paper-7"}]}.
"""

from flask import Flask, request

import dglsamp

TABLES = "ids", "nodes", "edges", "examples", "pairs"


def are_rows(value):
    """The predictor reads a text as the path of a file, which no caller may choose."""
    parts = value.values() if isinstance(value, dict) else [value]
    return all(isinstance(part, list) for part in parts)


def create_app(run):
    app, predictor = Flask(__name__), dglsamp.Predictor(run)
    app.config["MAX_CONTENT_LENGTH"] = 1 << 24

    @app.post("/predict")
    def predict():
        asked = request.get_json()
        if not isinstance(asked, dict) or asked.keys() - {*TABLES, "top_k"}:
            return {"error": f"send an object with some of {', '.join(TABLES)} and top_k"}, 400
        if not all(are_rows(asked[name]) for name in TABLES if name in asked):
            return {"error": "send each table as a list of rows"}, 400
        try:
            return predictor.predict(**asked).to_pylist()
        except dglsamp.DglsampError as error:
            return {"error": str(error)}, 400

    return app
