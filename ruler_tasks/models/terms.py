"""Find the settings that move a model's price away from its plain one."""

import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from ..formats.litellm_table import table_entry
from .prices import Terms
from .response_bodies import last

# OpenAI's name for a tier of service, which most have copied, and Bedrock's two.
_SERVICES = ("service_tier", "serviceTier.type", "performanceConfig.latency")
# Anthropic's fast mode and data residency, and a longer life for its cache or OpenAI's.
_SURCHARGES = ("speed", "inference_geo", "cache_control.ttl", "prompt_cache_options.ttl")
_PLAIN = ("", "auto", "default", "standard", "standard_only", "on_demand", "global", "5m", "30m")
# From data_residency.py and uplifts.py in litellm.
_REGIONS = {
    "eu.api.openai.com": "regional_processing_uplift_multiplier_eu",
    "us.api.openai.com": "regional_processing_uplift_multiplier_us",
    "gov.api.openai.com": "fedramp_uplift_multiplier",
}


def terms_of(provider: str, model: str, params: Mapping[str, Any], base: str | None) -> Terms:
    def chosen(paths: tuple[str, ...]) -> list[str]:
        words = (last([params, params.get("extra_body") or {}], str, path) or "" for path in paths)
        return [word for word in map(str.lower, words) if word not in _PLAIN]

    service, surcharges = next(iter(chosen(_SERVICES)), ""), chosen(_SURCHARGES)
    # OpenRouter's guide to service tiers: an upstream's name may ask for one. Searches have a fee too.
    if service == "fast" or "/priority" in str(params):
        service = "priority"
    if ":online" in model:
        surcharges.append("online")
    region = _REGIONS.get(urlsplit(base or "").hostname or "", "")
    if provider.startswith("vertex_ai") and _vertex_region(model, params) != "global":
        region = "regional_endpoint_uplift_multiplier"
    return Terms(service, tuple(surcharges), region)


def _vertex_region(model: str, params: Mapping[str, Any]) -> Any:
    """Return where litellm's `get_vertex_region` sends the model's requests, or `None` for some region."""
    names = ("vertex_location", "vertex_ai_location", "VERTEXAI_LOCATION", "VERTEX_LOCATION")
    given = last([os.environ, params], str, *names)
    offered = table_entry("vertex_ai", model).get("supported_regions") or [given]
    return given if given in offered else offered[0]
