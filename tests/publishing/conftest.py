import pytest
from fake_hub import WRITE, FakeHub
from huggingface_hub import constants
from huggingface_hub.utils import _cache_assets

from ruler_tasks import generate, publish


@pytest.fixture(autouse=True)
def own_caches(monkeypatch, tmp_path, no_other_hosts, datasets_cache):
    """Nothing of the developer's is read or written, and nothing leaves this machine."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.setattr(_cache_assets, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with FakeHub(tmp_path / "hub") as server:
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", WRITE)
        yield server


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Two tasks at two lengths. `cwe` has no depths, and its first column of lists is empty."""
    return generate(tmp_path_factory.mktemp("data"), tasks="cwe,niah_single_2", lengths="2k,8k", samples=3)


@pytest.fixture(scope="session")
def smaller(tmp_path_factory):
    """One of the files of `data`, and one that it lacks."""
    return generate(tmp_path_factory.mktemp("smaller"), tasks="niah_single_2", lengths="1k,2k", samples=3)


@pytest.fixture(scope="session")
def exported(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    publish(data, export=folder)
    return folder
