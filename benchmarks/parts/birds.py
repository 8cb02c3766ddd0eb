"""The birds task and --detect, beside a detector with the same classifier, and beside one look."""

from measure import header, row, run, run_api
from parts.folders import OURS, top1
from parts.inputs import GERMANY, photos_in

API = "for p in speciesid.load('birds').predict_many(given[0], **eval(given[1])): print(p.name)"


def measure(inputs):
    header("`birds`", "Photos", "CLI", "API", "Top-1", "Tuned peer", "Time", "Top-1", "Ratio")
    close_ups = inputs.links("close-ups", photos_in(inputs.crops)[::5])
    uncropped = inputs.germany
    placed, one_look = f"--location={GERMANY[0]},{GERMANY[1]}", inputs.tuned("birds", GERMANY)
    detect = (*inputs.tuned_detr, one_look[-1])
    races = {
        "Uncropped": (
            uncropped,
            [placed],
            {"location": GERMANY},
            {"DETR, then one bird": (*detect, "first"), "One look": one_look},
        ),
        "`--detect`": (
            uncropped,
            [placed, "--detect"],
            {"location": GERMANY, "detect": True},
            {"DETR, then every bird": (*detect, "every")},
        ),
        "Close-ups": (close_ups, [], {}, {"One look": inputs.tuned("birds")}),
    }
    for title, (folder, options, arguments, peers) in races.items():
        ours, few = (*OURS, "--task=birds", *options), inputs.links(title, photos_in(folder)[:2])
        for command in (ours, *peers.values()):
            run(*command, few)  # All compile once, and that is not timed.
        cli, api = run(*ours, folder), run_api(API, folder, repr(arguments))
        cells = title, len(photos_in(folder)), cli, api, top1("birds", cli)
        for name, command in peers.items():
            peer = run(*command, folder)
            row(*cells, name, peer, top1("birds", peer), f"{peer.seconds / cli.seconds:.2f}x")
