"""Load the model that a user names: hosted, local, a reference reader or a Python function."""

from collections.abc import Awaitable, Callable

from ..options.table import RunOptions
from ..util.errors import InputError
from .functions import FunctionModel, function_name
from .local import LocalModel
from .model import Model, ModelInfo, Reply, Request
from .prices import parse_price
from .readers import PREFIX, get_reader

ModelLike = str | Callable[[str], str] | Callable[[str], Awaitable[str]]
"""A litellm name, `local/NAME`, or a function from prompt to reply."""


class ReferenceModel(Model):
    """`baseline/NAME` is a reader that is no model. It shows what a task's scores mean."""

    reference = True

    def __init__(self, name: str, options: RunOptions) -> None:
        super().__init__(name, options, ModelInfo(price=parse_price((0, 0), batch=False)))
        self._read = get_reader(name)

    def ask(self, request: Request) -> Reply:
        return Reply(self._read(request.row))


def name_of(model: ModelLike) -> str:
    return model if isinstance(model, str) else function_name(model)


def load_model(model: ModelLike, options: RunOptions) -> Model:
    """Return the model, without sending anything. A local model's weights wait for `prepare`."""
    if options.logprobs and (callable(model) or str(model).startswith(PREFIX)):
        raise InputError(f"{name_of(model)} gives no log-probabilities: drop --logprobs")
    if callable(model):
        return FunctionModel(model, options)
    if not isinstance(model, str) or not model.strip():
        raise InputError("the model must be a litellm name such as openai/gpt-6-luna, or local/NAME")
    if model.startswith(PREFIX):
        return ReferenceModel(model, options)
    if model.startswith("local/"):
        return LocalModel(model, options)
    from .hosted import HostedModel

    return HostedModel(model, options)
