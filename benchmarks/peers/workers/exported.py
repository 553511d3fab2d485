"""The speed of an exported model, where only onnxruntime, tokenizers and numpy are installed."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from benchmarks.peers.workers.task import Record, Task, best_rate


def _speed(task: Task) -> Record:
    options, folder = onnxruntime.SessionOptions(), task.folder / "export"
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def answer(texts: list[str], size: int) -> list[list[float]]:
        order = np.argsort([*map(len, texts)])  # as SetFit does too
        tables = []
        for start in range(0, len(texts), size):
            batch = tokenizer.encode_batch_fast([texts[n] for n in order[start : start + size]])
            ids, mask = [text.ids for text in batch], [text.attention_mask for text in batch]
            inputs = {"input_ids": np.array(ids), "attention_mask": np.array(mask)}
            tables += session.run(None, inputs)
        return list(np.vstack(tables)[order.argsort()].tolist())

    return {"rate": best_rate(task.sample, answer), "probabilities": answer(task.sample, 8)}


if __name__ == "__main__":
    given = Task(Path(sys.argv[1]))
    given.kept(sys.argv[2], lambda: _speed(given))
