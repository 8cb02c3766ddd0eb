import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speciesid import DataError, SpeciesIdError, Taxon, evaluate, finetune, load
from speciesid.evaluation.coverage import CoverageTally
from speciesid.models.config import Thresholds
from speciesid.pipeline.decide import Rules
from speciesid.taxonomy.rollup import RollUp
from speciesid.training.thresholds import Trial, fit_thresholds
from support import COLOURS, patch, records, write_class, write_classes


def species(name, family):
    return Taxon(name.upper(), name, rank="species", family=family)


TAXA = [
    species("Merops orientalis", "Meropidae"),
    species("Merops apiaster", "Meropidae"),
    species("Nyctyornis amictus", "Meropidae"),
    species("Upupa epops", "Upupidae"),
    Taxon("CROW", "Corvus", rank="genus", family="Corvidae"),
    species("Corvus corax", "Corvidae"),
]
STRICT = Thresholds(familiarity=0.4, confidence=0.8, genus=0.9, family=0.8)


def rules(taxa):
    return Rules(rollup=RollUp(taxa), thresholds=STRICT)


@pytest.mark.parametrize(
    ("scores", "name", "rank", "reason"),
    [
        ([0.85, 0.15, 0, 0, 0, 0], "Merops orientalis", "species", None),
        ([0.5, 0.45, 0, 0.05, 0, 0], "Merops", "genus", "Sure only of the genus"),
        ([0.5, 0.35, 0.1, 0.05, 0, 0], "Meropidae", "family", "Merops orientalis has 50.0%"),
        ([0.5, 0, 0, 0.5, 0, 0], None, None, "Not sure"),
        ([0, 0, 0, 0, 0.6, 0.4], "Corvus", "genus", "learnt CROW as a whole genus"),
        ([0.15, 0, 0, 0, 0.85, 0], "Corvidae", "family", "Corvus has 85.0%, and needs 90%"),
    ],
)
def test_the_answer_is_the_lowest_rank_that_is_sure(scores, name, rank, reason):
    answer = rules(TAXA).answer(np.array(scores), 0.5)
    assert (answer.name, answer.rank) == (name, rank)
    assert reason in answer.reason if reason else answer.reason is None


@given(st.integers(0, 999))
def test_unfamiliar_is_unknown_and_a_shared_rank_is_never_the_answer(seed):
    rng = np.random.default_rng(seed)
    assert rules(TAXA).answer(rng.dirichlet([0.1] * 6), 0.39).status == "unknown"
    bee_eaters = rules([*TAXA[:2], Taxon("empty", rank="none")])
    assert bee_eaters.answer(rng.dirichlet([1, 1, 0.1]), 1).rank not in ("genus", "family")


def test_classes_of_one_species_add_up():
    taxa = [Taxon("WILD", "Columba livia"), Taxon("JACOBIN", "Columba livia"), Taxon("EMU")]
    answer = rules(taxa).answer(np.array([0.5, 0.3, 0.2]), 1)
    assert (answer.name, answer.confidence) == ("Columba livia", 0.8)


def test_coverage_and_calibration_error():
    tally = CoverageTally(rules(TAXA), STRICT)
    sure, torn = np.array([0.9, 0, 0, 0.1, 0, 0]), np.array([0.5, 0.5, 0, 0, 0, 0])
    for scores, truth in (sure, 0), (sure, 3), (torn, 0), (torn, 1):
        tally.add(scores, 1, [TAXA[truth]])
    tally.add(sure, 0, [])
    tally.add(torn, 1, [])
    assert list(vars(tally.in_use()).values()) == [0.8, 1, 0.75, 0.5, 0.5, 0.5, 0]
    assert tally.calibration_error() == pytest.approx(0.2)


@pytest.mark.parametrize("recipe", ["tiny", "tiny-tune"])
def test_a_new_model_knows_what_it_does_not_know(cli, tmp_path, recipe):
    data = write_classes(tmp_path / "data", range(40))
    model = finetune(data, tmp_path / "m", recipe=recipe, settings={"seed": 1}).folder
    fresh = evaluate(model, write_classes(tmp_path / "fresh", range(100, 120)))
    assert fresh.answers.named > 0.8 and fresh.answers.precision == 1
    write_class(others := tmp_path / "others", (230, 230, 30), range(10))
    command = ("predict", others, "--model", model, "--format", "jsonl")
    code, out, _ = cli(*command)
    assert code == 0
    for record in records(out):
        assert (record["status"], record["name"], record["confidence"]) == ("unknown", None, None)
        assert record["reason"] and len(record["candidates"]) == 3
    assert all(record["name"] in COLOURS for record in records(cli(*command, "--threshold", 0)[1]))


def test_the_threshold_is_settable(model):
    red = patch(COLOURS["red"], 99)
    assert load(model).predict(red).name == "red"
    assert "needs 100%" in load(model).predict(red, threshold=1).reason
    for wrong in (80, -1, float("nan")):
        with pytest.raises(SpeciesIdError, match="from 0 to 1"):
            load(model).predict(red, threshold=wrong)


def test_thresholds_from_field_photos(cli, photos, tmp_path):
    listed = write_classes(tmp_path / "listed", range(50, 58))
    with pytest.raises(DataError, match="of other species"):
        finetune(photos, tmp_path / "m", recipe="tiny", thresholds_from=listed)
    write_class(tmp_path / "other/Rubra falsa", (210, 130, 40), range(24))
    field = [listed, tmp_path / "other"]
    finetune(photos, tmp_path / "m", recipe="tiny", thresholds_from=field)
    assert "48 field photos" in (tmp_path / "m/README.md").read_text("utf-8")
    answers = json.loads(cli("evaluate", *field, "--model", tmp_path / "m", "--json")[1])["answers"]
    assert answers["named"] > 0.9 and answers["unlisted_named"] < 0.1


def test_the_best_quality_adds_backbones(photos, tmp_path):
    settings = {"extra_backbones": ["efficientnet_b0"], "glance_size": 16}
    finetune(photos, tmp_path, recipe="tiny", settings=settings, device="torch-cpu")
    torn = patch((120, 120, 40), 1)
    standard, best = (load(tmp_path, device="torch-cpu", quality=q) for q in ("standard", "best"))
    assert standard.predict(torn).candidates != best.predict(torn).candidates
    assert evaluate(best, photos).accuracy == 1


def test_far_off_strangers_do_not_lower_the_familiarity_needed(model):
    head = load(model).model.head
    truth = np.arange(60) % 6
    known = Trial(np.eye(6)[truth], np.linspace(0.6, 0.9, 60), truth)
    strangers = Trial(np.eye(6)[truth - 1], np.full(60, 0.1), truth)
    assert 0.5 < fit_thresholds(TAXA, known, strangers, head).familiarity < 0.6
