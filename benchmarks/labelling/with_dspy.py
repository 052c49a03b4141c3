"""DSPy's contestants. `peer.py` runs this module in DSPy's environment, for one lap at a time.

No contestant uses DSPy's default adapter, XML, which suits this model badly. Under `ChatAdapter`,
`KNNFewShot` makes a third fewer errors, and `BootstrapFewShot` about as many. Without examples the
model keeps to neither format, and DSPy asks again in JSON, so `Predict` starts with `JSONAdapter`.
"""

import json
import os
import pickle
import sys
from contextlib import redirect_stdout
from functools import cache

import dspy
from dspy.utils.exceptions import AdapterParseError
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

from benchmarks.evaluators import stay_on_loopback
from benchmarks.labelling.tasks import Contestant, Task, run_lap

NEIGHBOURS = 5
# A label needs about 20 tokens. The limit only ends a reply that repeats itself.
MAX_TOKENS = 100


def predict(task: Task) -> list[str | None]:
    with dspy.context(adapter=dspy.JSONAdapter()):
        return _label(_program(task), task)


def bootstrap_few_shot(task: Task) -> list[str | None]:
    """With DSPy's default of 16 examples, the same for every row."""
    optimizer = dspy.BootstrapFewShot(metric=_is_right, max_errors=sys.maxsize)
    return _label(optimizer.compile(_program(task), trainset=_examples(task)), task)


def knn_few_shot(task: Task) -> list[str | None]:
    """The neighbours are shown with their true labels.

    By default DSPy would first ask the model to label four of them again, for every row. That
    takes five requests in place of one, and can add nothing to an example that is only a label.
    """
    optimizer = dspy.KNNFewShot(NEIGHBOURS, _examples(task), _embedder(), max_bootstrapped_demos=0)
    return _label(optimizer.compile(_program(task)), task)


def _program(task: Task) -> dspy.Module:
    fields = {
        "text": (str, dspy.InputField(desc=task.input)),
        "label": (task.schema, dspy.OutputField()),
    }
    return dspy.Predict(dspy.Signature(fields, task.question))


def _examples(task: Task) -> list[dspy.Example]:
    return [dspy.Example(text=row.text, label=row.label).with_inputs("text") for row in task.train]


def _is_right(example: dspy.Example, prediction: dspy.Prediction, trace: object = None) -> bool:
    return bool(example.label == prediction.label)


def _label(program: dspy.Module, task: Task) -> list[str | None]:
    def label(text: str) -> str | None:
        try:
            return str(program(text=text).label)
        except AdapterParseError:
            return None

    return [label(text) for text in task.texts]


@cache
def _embedder() -> dspy.Embedder:
    """The embedder of DSPy's own example, on ONNX Runtime so that it needs no PyTorch."""
    # fastembed's own entry for this model looks for model.onnx at the top of the folder.
    name = "all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(
        name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=name), dim=384
    )
    model = TextEmbedding(
        name,
        specific_model_path=os.environ["EMBEDDER_FOLDER"],
        threads=1,  # more would spin, and take cores from the language model
    )
    return dspy.Embedder(lambda texts: list(model.embed(texts)), caching=False)


CONTESTANTS: dict[str, Contestant] = {
    "Predict": predict,
    "BootstrapFewShot": bootstrap_few_shot,
    "KNNFewShot": knn_few_shot,
}


def main(way: str) -> None:
    sys.addaudithook(stay_on_loopback)
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    model = dspy.LM(
        "openai/local",
        model_type="chat",
        api_base=os.environ["OPENAI_BASE_URL"],
        api_key=os.environ["OPENAI_API_KEY"],
        temperature=0,
        max_tokens=MAX_TOKENS,
        cache=False,
    )
    dspy.configure(lm=model, adapter=dspy.ChatAdapter())
    with redirect_stdout(sys.stderr):
        lap = run_lap(CONTESTANTS[way], pickle.load(sys.stdin.buffer))
    print(json.dumps(lap))


if __name__ == "__main__":
    main(sys.argv[1])
