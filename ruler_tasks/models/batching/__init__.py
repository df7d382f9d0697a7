"""Choose the batch API for a model's provider."""

from ...util.errors import InputError
from ..hosted import HostedModel
from ..model import Model
from .anthropic import AnthropicBatches
from .api import BatchApi
from .openai import GeminiBatches, OpenAiBatches, SdkBatches

_APIS: dict[str, type[BatchApi]] = {
    "openai": SdkBatches,
    "azure": OpenAiBatches,
    "litellm_proxy": SdkBatches,
    "gemini": GeminiBatches,
    "anthropic": AnthropicBatches,
}


def batch_api(model: Model) -> BatchApi:
    if not isinstance(model, HostedModel) or model.provider not in _APIS:
        raise InputError(f"--batch works with {', '.join(_APIS)}, not with {model.name}: drop it")
    return _APIS[model.provider](model)
