"""Where a run goes when no folder is given."""

import re
from pathlib import Path

from ..formats.run_folder import read_stored, same_server
from ..models.secrets import public_url


def usual_folder(name: str, api_base: str | None) -> Path:
    """`runs/NAME`, unless that holds another server's finished run, whose scores are not this one's."""
    base = api_base and public_url(api_base)
    usual = Path("runs", folder_name(name))
    own = usual.with_name(f"{usual.name}-at-{folder_name((base or 'provider').rpartition('://')[2])}")
    stored = read_stored(usual)
    header = stored.header
    if own.exists() or header is None or same_server(header, base):
        return own if own.exists() else usual
    replies = sum(prediction.status != "error" for prediction in stored.predictions.values())
    return usual if header.stopped or replies < sum(cell.rows for cell in header.cells) else own


def folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-.")
