"""Compile every kernel for other CPUs: `python compile_matrix.py PLAYERS[+fouls] ...`.

Numba's front end takes most of a compile and is the same for every CPU, so it runs once, with
LLVM's optimiser off. Each kernel's IR then goes through the optimiser and the code generator for
each CPU. A crash in LLVM ends this process; the last line printed names the kernel.
"""

import gc
import inspect
import os
import sys
import tempfile
from importlib.util import find_spec

os.environ |= {"NUMBA_OPT": "0", "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}

import llvmlite.binding as llvm
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher

CPUS = {
    "AVX-512": ("x86_64-unknown-linux-gnu", "skylake-avx512"),
    "AVX2": ("x86_64-unknown-linux-gnu", "haswell"),
    "generic x86": ("x86_64-unknown-linux-gnu", "x86-64"),
    "Apple silicon": ("arm64-apple-darwin", "apple-m1"),
}


def call_every_kernel(num_players, fouls):
    import numpy as np

    from battle_pairs_env import BatchEnv, Rules, battle_pairs_v0, load_agent
    from battle_pairs_env.agents import SearchAgent
    from battle_pairs_env.agents.seating import act_in_seats, find_forced_actions
    from battle_pairs_env.evaluation import compute_best_response, evaluate, solve_equilibrium
    from battle_pairs_env.policies.encoders import Encoder
    from battle_pairs_env.policies.kernels.action_classes import classify_actions_row
    from battle_pairs_env.policies.kernels.critic_features import (
        NUM_CRITIC_INPUTS,
        encode_critic_row,
    )
    from battle_pairs_env.policies.weights import Weights
    from battle_pairs_env.runtime.batch_kernels import deal_row
    from battle_pairs_env.runtime.cpu import CPU

    rules = Rules(num_players, fouls=fouls)
    env = battle_pairs_v0.parallel_env(rules=rules)
    env.reset(seed=0)
    game = env.game.resample(0, 0)
    env.step(dict.fromkeys(env.agents, 0))
    search_agent = SearchAgent(rules, 0, worlds=2)
    while not game.done:
        search_agent.act(game.observation(0))
        game.step([game.legal_actions(seat)[0] for seat in range(num_players)])
    game.results()

    batch = BatchEnv(2, rules=rules, seed=0, illegal_action="raise")
    batch.reset()
    step = batch.step(batch.sample_actions())
    find_forced_actions(step)
    act_in_seats([load_agent("random", rules)], [None], np.zeros((2, num_players), int), step)
    batch.features(step.observation)
    critic_inputs = np.zeros((1, NUM_CRITIC_INPUTS), np.float32)
    CPU.run(encode_critic_row, 1, batch.state(), np.zeros(1, np.int64), num_players, critic_inputs)

    words = (array.view(np.int64) for array in (np.zeros((2, 1)), *step[:2]))
    CPU.run(deal_row, 1, game.record, game.record.copy(), *words)
    classes = np.zeros((1, rules.num_actions), np.int64)
    offsets = classes.astype(np.float32)
    CPU.run(classify_actions_row, 1, step.observation[0], num_players, classes, offsets)

    encoder = Encoder("ranks", rules)
    layer = np.zeros((encoder.output_size, encoder.input_size)), np.zeros(encoder.output_size)
    for agent in (Weights(rules, "ranks", [layer]), "random", lambda observation: 0):
        load_agent(agent, rules).act(step)
        load_agent(agent, rules).probabilities(step)
    evaluate("patient", "random", rules, games=1)
    if (num_players, fouls) == (2, False):
        rules = Rules(ranks="KA", hand_size=2)
        evaluate(
            compute_best_response(solve_equilibrium(rules).agent, rules).agent, "random", games=1
        )
        call_adapter_kernels()


def call_adapter_kernels():
    if find_spec("jax"):
        import jax

        from battle_pairs_env.envs.jax import jax_env

        env, key = jax_env(), jax.random.key(0)
        state = env.step(env.resample(env.init(key), 0, key), [0, 0])
        env.get_global_state(state).block_until_ready()
    if find_spec("pyspiel"):
        from battle_pairs_env.envs.openspiel import openspiel_game

        state = openspiel_game(ranks="KA", hand_size=2).new_initial_state()
        while state.is_chance_node():
            state.apply_action(state.legal_actions()[0])
        state.resample_from_infostate(0, lambda: 0.5)


def find_kernels():
    """Return the package's entry-point dispatchers, which are those with a disk cache."""
    dispatchers = (obj for obj in gc.get_objects() if issubclass(type(obj), Dispatcher))
    return [
        dispatcher for dispatcher in dispatchers if isinstance(dispatcher._cache, FunctionCache)
    ]


def cross_compile(triple, cpu, llvm_ir):
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, opt=3)
    module = llvm.parse_assembly(llvm_ir)
    module.triple, module.data_layout = triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = True
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)


def main(configurations):
    gc.set_threshold(100_000, 50, 100)  # Numba spends much of a compile in collections otherwise
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for configuration in configurations:
        call_every_kernel(int(configuration[0]), configuration.endswith("+fouls"))
    for kernel in find_kernels():
        source = inspect.getclosurevars(kernel.py_func).nonlocals.get("row_function", kernel)
        name = f"{source.__module__.rpartition('.')[2]}.{source.__name__}"
        for llvm_ir in kernel.inspect_llvm().values():
            for family, (triple, cpu) in CPUS.items():
                print(name, "for", family, flush=True)
                assert cross_compile(triple, cpu, llvm_ir)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:
        import numba

        numba.config.CACHE_DIR = cache_directory  # kernels loaded from a cache have no IR
        main(sys.argv[1:])
