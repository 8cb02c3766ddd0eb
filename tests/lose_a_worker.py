"""Surveys the folder `card` on a local Ray cluster of two machines, and kills a worker midway.
Then surveys the folder `fatal`, in which one photo kills every worker that opens it."""

import logging
import os
import signal
import sys

import speciesid
from speciesid.batch.journal import Journal


def main(model):
    import ray
    from ray._common.usage.usage_lib import usage_stats_enabled
    from ray.cluster_utils import Cluster

    logging.getLogger("speciesid").setLevel("INFO")
    logging.getLogger("speciesid").addHandler(logging.StreamHandler())
    small = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100_000_000}
    cluster = Cluster(initialize_head=True, head_node_args=small | {"include_dashboard": False})
    real, answered = Journal.add, []

    def add(*args):
        answered.append(row := real(*args))
        if len(answered) == 300:
            actors = ray._private.state.actors().values()
            workers = [a["Pid"] for a in actors if "_Worker" in a["ActorClassName"] and a["Pid"]]
            os.kill(workers[0], signal.SIGKILL)
            print(f"killed 1 of {len(workers)}")
        return row

    Journal.add = add
    try:
        cluster.add_node(**small)
        speciesid.survey(
            model, "card", "there.jsonl", ray=cluster.address, species_list=["red", "blue"]
        )
        fatal = speciesid.survey(model, "fatal", "fatal.jsonl", ray=cluster.address)
        print(f"fatal: {list(fatal.unreadable)} and {fatal.counts.total()} named")
        print(f"reporting: {usage_stats_enabled()}")
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
