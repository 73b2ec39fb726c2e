"""What earlier releases stored still opens, and still means the same."""

import json
import tarfile
from pathlib import Path

import pytest
import torch

from morphfed import api
from morphfed.client.features.files import open_features
from morphfed.client.nuclei.network import load_network
from morphfed.client.operations.state import SiteState
from morphfed.client.policy.ledger import Ledger
from morphfed.common.models.tissue import TissueClassifier
from morphfed.server.operations.home import Home
from morphfed.server.report import write_report

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path_factory):
    with tarfile.open(request.param) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("stored"), filter="tar")
    return folder, json.loads((folder / "expected.json").read_text())


def test_results_open_and_are_drawn_again(stored):
    folder, expected = stored
    run = api.load_run(folder / "finished")
    assert run.results.cross_validation.auc.value == expected["auc"]
    write_report(run.results, folder / "drawn")
    assert f"{expected['auc']:.2f}" in (folder / "drawn/report.html").read_text()


def test_every_kind_of_model_predicts_what_it_did(stored):
    folder, expected = stored
    site = folder / "data/site0"
    for arm, before in expected["predicted"].items():
        model = api.load_model(folder / "finished/model", arm)
        now = model.predict(site / "features", patients=site / "patients.csv").head(4)
        assert list(now.score) == pytest.approx(before["score"], abs=0.05)  # bfloat16 or not
        assert list(now.distance) == pytest.approx(before["distance"], nan_ok=True)


def test_a_stopped_run_resumes_on_its_keys_ledgers_and_checkpoints(stored):
    folder, expected = stored
    ledger = folder / "stopped/sites/site0/ledger.log"
    before = Ledger(ledger).hashes
    sites = folder.glob("data/*/site.yaml")
    run = api.simulate(folder / "data/study.yaml", sites, folder / "stopped")
    assert run.results.cross_validation.auc.value == pytest.approx(expected["auc"], abs=0.03)
    after = Ledger(ledger)
    assert after.hashes[: len(before)] == before
    assert len({entry.run for entry in after.entries if entry.run}) == 1


@torch.no_grad()
def test_features_and_networks_give_what_they_did(stored, monkeypatch):
    monkeypatch.setattr("morphfed.common.hardware.has_bf16", lambda device: False)
    folder, expected = stored
    features = open_features(folder / "features/slide.h5")
    assert features.coords.tolist() == expected["coords"]
    classifier = TissueClassifier.read(folder / "tissue.safetensors")
    assert classifier.space == features.space
    logits = classifier.network(torch.from_numpy(features.read()).float())
    assert logits.sum().item() == pytest.approx(expected["tissue"], rel=1e-3)
    unet = load_network(folder / "nuclei.safetensors").cpu()
    maps = unet(torch.linspace(0, 1, 192).view(1, 3, 8, 8))
    assert maps.sum().item() == pytest.approx(expected["nuclei"], rel=1e-3)


def test_a_site_and_its_coordinator_still_know_each_other(stored):
    folder, expected = stored
    home, site = Home.open(folder / "coordinator"), SiteState.open(folder / "site/site.yaml")
    assert home.settings.address == site.invitation.address
    assert home.sites() == {"sample": site.join_request}
    assert site.join_request.fingerprint(home.invitation) == expected["fingerprint"]
