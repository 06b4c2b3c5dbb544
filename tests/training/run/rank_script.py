"""Run by torchrun, with a JSON list of runs. Each rank logs its state after each iteration.

A run has the options of `train`, and may have `hosts`, each rank's working directory, and
`interrupt_at`, the iteration in which the last rank receives SIGINT.
"""

import hashlib
import json
import os
import signal
import sys
import weakref
from contextlib import chdir, suppress
from pathlib import Path

import torch
import torch.distributed as dist

from battle_pairs_training import Learner, train
from battle_pairs_training.run import loop

RANK, iterate, group_references = int(os.environ["RANK"]), Learner.iterate, []


def iterate_and_log(learner, progress):
    group_references.append(weakref.ref(dist.group.WORLD))
    if learner.group.size == 1:  # the warm-up
        return iterate(learner, progress)
    if RANK == 1:
        for parameter in filter(lambda p: p.requires_grad, learner.model.parameters()):
            parameter.data += 1e-3  # simulates another CPU model's rounding
        if learner.iteration + 1 == interrupt_at:
            signal.raise_signal(signal.SIGINT)
    metrics = iterate(learner, progress)
    tensors = [*learner.model.state_dict().values()]
    tensors += learner.reference_policy.state_dict().values() if learner.config.kl else ()
    tensors += [value for state in learner.optimizer.state.values() for value in state.values()]
    digest = hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()
    entry = [learner.iteration, digest, learner.league.win_rates, metrics["game_length"]]
    with Path(f"{options['out']}_{RANK}.log").open("a") as log:
        print(json.dumps(entry), file=log)
    return metrics


Path(f"{RANK}.pid").write_text(str(os.getpid()))
torch.cuda.is_available = lambda: True  # a GPU that the run does not use needs no NCCL
Learner.iterate, loop._GAMES_AFTER = iterate_and_log, 200
if len(runs := json.loads(sys.argv[1])) > 1:
    dist.init_process_group("gloo")  # torchrun's store serves only one group
for options in runs:
    interrupt_at = options.pop("interrupt_at", None)
    with chdir(options.pop("hosts", [".", "."])[RANK]), suppress(KeyboardInterrupt):
        train(resume=True, quiet=True, evaluations=0, **options)
if len(runs) > 1:
    dist.destroy_process_group()
else:
    assert group_references[0]() is None, "the group's threads may abort the process as it exits"
