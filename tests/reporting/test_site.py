"""`report --site`: the files, and what is scored again."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from made_up_runs import ODD_NAME, K, write_site_sources

from ruler_tasks import InputError, generate, report, run, score, verify
from ruler_tasks.reporting import site

pytestmark = pytest.mark.usefixtures("own_assets")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return write_site_sources(tmp_path_factory.mktemp("sources"))


def records(folder):
    return {record["label"]: record for record in json.loads((folder / "results.json").read_text())}


def test_only_the_same_test_is_ranked_together_and_published_scores_are_marked(cli, sources, tmp_path):
    result = cli("report", *sources, "--site", tmp_path / "site")
    assert (result.code, result.out.strip()) == (0, str(tmp_path / "site/index.html"))
    found = records(tmp_path / "site")
    ranks = {"org/strong": 1, ODD_NAME: 2, "org/weak": 3, "org/other": 1, "Old": 1}
    assert {name: record["rank"] for name, record in found.items()} == ranks
    weak, old = found["org/weak"], found["Old"]
    assert (weak["date"], weak["provider"], weak["status"]) == ("2026-03-04", "[private]", "not verified")
    assert (old["status"], old["safe"], found["org/strong"]["safe"]) == ("published elsewhere", None, 32 * K)
    rows = list(csv.DictReader((tmp_path / "site/results.csv").read_text("utf-8").splitlines()))
    assert [row["label"] for row in rows] == [name.replace("=<", "'=<", 1) for name in found]
    assert len(list((tmp_path / "site").glob("models/*.html"))) == 4


def test_adding_a_model_scores_no_other_again_and_removing_one_removes_its_page(
    sources, tmp_path, monkeypatch
):
    folder, scored, usual = tmp_path / "site", [], site.compare
    monkeypatch.setattr(
        site, "compare", lambda source, **more: scored.append(source) or usual(source, **more)
    )
    report(sources[:2], folder, site=True)
    report(sources[:3], folder, site=True)
    assert scored == sources[:3]
    report(sources[1:3], folder, site=True, threshold=0.5)
    assert scored[3:] == sources[1:3] and len(list(folder.glob("models/*"))) == 2
    with pytest.raises(InputError, match="holds other work"):
        report(sources[0], tmp_path, site=True)


def test_verified_is_what_this_machine_found_of_those_very_files(tmp_path):
    data = generate(tmp_path / "data", tasks="vt", lengths="1k", samples=2)
    honest = run(data, lambda prompt: "no", tmp_path / "honest", label="honest").path
    assert verify(honest).ok
    forged = shutil.copytree(honest, tmp_path / "forged")
    for name, old, new in (
        ("run.json", "honest", "forged"),
        ("predictions.jsonl", '"outputs": ["', '"outputs": ["no", "'),
    ):
        (forged / name).write_text((forged / name).read_text().replace(old, new))
    for check, status, rank in ((False, "not verified", 1), (True, "failed verification", None)):
        report([honest, forged], tmp_path / "site", site=True, verify=check)
        found = records(tmp_path / "site")
        assert (found["honest"]["status"], found["forged"]["status"]) == ("verified", status)
        assert (found["forged"]["rank"] is None) == (rank is None)


def test_a_rebuild_removes_only_the_pages_that_a_build_wrote(sources, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/release-0.3/site", tmp_path / "site")
    (mine := folder / "models/notes-2026010112.html").write_text("mine")
    (broken := tmp_path / "broken.csv").write_text("no,scores")
    with pytest.raises(InputError):  # after the first page is written
        report([sources[0], broken], folder, site=True)
    report(score(sources[2]), folder, site=True)
    report(sources[1], folder, site=True)
    assert set(folder.glob("models/*")) == {mine, folder / records(folder)["org/strong"]["page"]}
