import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import binomtest
from sklearn import metrics

from speciesid import Taxon, evaluate, finetune
from speciesid.data.sample import Sample
from speciesid.evaluation.metrics import evaluate_samples
from speciesid.evaluation.plots import confusion_figure
from speciesid.models.config import Thresholds
from speciesid.pipeline.decide import Rules
from speciesid.records import Observation
from speciesid.taxonomy.rollup import RollUp


def scored(truth, scores):
    taxa = [Taxon(f"class ${i:03}") for i in range(scores.shape[1])]
    rules = Rules(rollup=RollUp(taxa), thresholds=Thresholds())
    model = SimpleNamespace(model=SimpleNamespace(name="", config=SimpleNamespace(taxa=taxa)))
    model.weigh = lambda scored, _: scored
    model.rules, model.score = (
        lambda _: rules,
        lambda *_: [Observation("x", scores=s) for s in scores],
    )
    return evaluate_samples(model, [Sample("x", taxa[i].label, None) for i in truth])


@given(st.integers(0, 999))
def test_metrics_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, scores = rng.integers(0, 7, 40), rng.dirichlet(np.ones(8), 40)
    result, answers, present = scored(truth, scores), scores.argmax(axis=1), np.unique(truth)
    macro = metrics.precision_recall_fscore_support(
        truth, answers, labels=present, average="macro", zero_division=0
    )
    assert (result.macro.precision, result.macro.recall, result.macro.f1) == pytest.approx(
        macro[:3]
    )
    assert result.loss == pytest.approx(metrics.log_loss(truth, scores, labels=range(8)))
    assert result.top5_accuracy == metrics.top_k_accuracy_score(truth, scores, k=5, labels=range(8))
    right = int((truth == answers).sum())
    interval = binomtest(right, 40).proportion_ci(method="wilson")
    assert result.accuracy_interval == pytest.approx(interval, abs=1e-6)
    assert sum(confusion.images for confusion in result.confusions) == 40 - right


def test_a_large_confusion_matrix_names_the_confused_classes():
    answers = np.arange(525)
    answers[500] = 77
    figure = confusion_figure(scored(range(525), np.eye(525)[answers]))
    names = [label.get_text() for label in figure.axes[1].get_yticklabels()]
    assert names[:2] == ["class $500", "class $077"] and len(names) == 40


def test_rows_with_no_split_count_as_training(model, photos, tmp_path):
    rows = f"path,label,split\n{photos}/red/0.png,red,\n{photos}/red/1.png,red,train\n"
    (tmp_path / "list.csv").write_text(rows)
    assert evaluate(model, tmp_path / "list.csv").images == 2


def test_the_report_and_pictures(cli, photos, tmp_path):
    finetune(photos, tmp_path / "m", recipe="tiny-tune")
    code, out, _ = cli("evaluate", photos, "--model", tmp_path / "m", "--plots", tmp_path / "p")
    assert code == 0 and "95% interval" in out and "Macro average" in out and "(in use)" in out
    for name in ("confusion.png", "coverage.png", "training.png"):
        assert min(Image.open(tmp_path / "p" / name).size) > 400


def test_compare_uses_one_split_and_resumes(cli, photos, tmp_path):
    command = [
        "compare",
        photos,
        "--recipe",
        "tiny-tune",
        "--out",
        tmp_path,
        "-v",
        "attention=none",
    ]
    command += ["-v", "attention=mix epochs=6", "--cross", "", "--cross", "augmentations={}"]
    code, out, err = cli(*command, "--json")
    results = json.loads(out)
    assert code == 0 and err.count("Training tiny") == len(results) == 4
    assert {result["test"]["images"] for result in results} == {6}
    convolution, norm, head = 16 * 27 + 16, 2 * 16, 64 * 3 + 3
    assert results[0]["cost"]["parameters"] == convolution + norm + head
    assert results[0]["cost"]["multiply_accumulates"] == 15 * 15 * 16 * 27 + 64 * 3
    code, out, err = cli(*command)
    assert "Training" not in err and "attention=mix epochs=6 augmentations={}" in out
