"""From a trainer to a calibrated model."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from speciesid.data.audit import TrainingSet
from speciesid.models.config import Calibration, ModelConfig, TrainingFacts
from speciesid.models.folder import Model
from speciesid.models.head import Covariance, Head
from speciesid.models.vectors import Labels, softmax
from speciesid.nn.network import save_network
from speciesid.pipeline.subject import typical_subject_size
from speciesid.progress import log
from speciesid.training.calibration import FittedHead, Trial, calibrate, leave_species_out
from speciesid.training.thresholds import ENOUGH_PHOTOS, fit_thresholds
from speciesid.training.trainer import Trainer
from speciesid.training.workspace import Trained, Workspace


def train_network(trainer: Trainer, data: TrainingSet, space: Workspace) -> Trained:
    if len(trainer.valid) < ENOUGH_PHOTOS:
        log.warning("There are too few validation photos to calibrate the model's confidence.")
    trainer.fit()
    sample = trainer.sample()
    features, maps = trainer.embed(np.concatenate([sample, trainer.valid]))
    features, valid = np.vsplit(features, [len(sample)])
    labels, truth = data.labels[sample], data.labels[trainer.valid]
    weight, bias = (p.detach().cpu().numpy() for p in trainer.module.classifier.parameters())
    covariance = Covariance.fit(features, labels)
    head = Head(weight, bias, covariance).rounded()
    logits, calibration = head.logits(valid), Calibration()
    if len(truth) >= ENOUGH_PHOTOS:
        calibration = calibrate(logits, truth, np.ones(len(weight), int))
    known = held_out = Trial(
        softmax(logits / calibration.temperature), head.ood_score(valid), truth
    )

    def without(rows: NDArray[np.bool_], _: Labels) -> Head:
        """Training the network again would take too long, so only the head forgets."""
        kept = np.unique(labels[rows])
        return Head(
            weight[kept], 0 * bias[kept], replace(covariance, centres=covariance.centres[kept])
        )

    open_set = leave_species_out(features, labels, FittedHead(head, calibration, known), without)
    if not len(truth):  # A few training photos at least show how near the model's own lie.
        few = slice(None, None, 1 + len(labels) // (ENOUGH_PHOTOS - 1))
        known = Trial(
            softmax(head.logits(features[few])), head.ood_score(features[few]), labels[few]
        )
    blueprint = save_network(trainer.module.network, trainer.architecture, space.scratch)
    config = ModelConfig(
        weights_sha256=blueprint.own_sha256 or "",
        architecture=trainer.architecture,
        calibration=calibration,
        thresholds=fit_thresholds(data.taxa, known, open_set, head),
        locator=data.locator,
        subject_size=typical_subject_size(maps),
        training=TrainingFacts(
            engine=trainer.hardware.name,
            images=len(trainer.train),
            steps=tuple(trainer.state.steps),
            history=tuple(trainer.state.history),
        ),
        taxa=data.taxa,
    )
    model = Model(config, (head,), blueprint.own_weights)
    return Trained(model, "Validation", trainer.valid, held_out.scores, has_checkpoint=True)
