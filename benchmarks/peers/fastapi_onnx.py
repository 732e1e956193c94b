"""Serve a forest as a team would by hand: an async FastAPI route with a pydantic body, over ONNX Runtime.

python fastapi_onnx.py FOLDER PORT

FOLDER holds model.onnx, and features.json with each feature's categories, or null for a number.
"""

import json
import sys
from operator import attrgetter
from pathlib import Path

import numpy as np
import onnxruntime
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel, Field, create_model

folder, port = Path(sys.argv[1]), int(sys.argv[2])
features = json.loads((folder / "features.json").read_text())
codes = [words and {word: code for code, word in enumerate(words)} for words in features.values()]
fields = {
    f"feature_{position}": (str if words else float, Field(alias=name))
    for position, (name, words) in enumerate(features.items())
}
Applicant, values_of = create_model("Applicant", **fields), attrgetter(*fields)

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1  # idle threads would spin, and take the client's core
session = onnxruntime.InferenceSession(folder / "model.onnx", options)
app = FastAPI()


class Request(BaseModel):
    rows: list[Applicant]


class Scores(BaseModel):
    probabilities: list[float]


@app.post("/predict")
async def predict(body: Request) -> Scores:
    rows = [
        [known[value] if known else value for known, value in zip(codes, values_of(row), strict=True)]
        for row in body.rows
    ]
    (probabilities,) = session.run(["probabilities"], {"X": np.array(rows, np.float32)})
    return Scores(probabilities=probabilities[:, 1].tolist())


uvicorn.run(app, port=port, log_level="warning", access_log=False, proxy_headers=False, server_header=False)
