from . import battle_pairs_v0 as battle_pairs_v0
from . import evaluation as evaluation
from .actions import FOULS as FOULS
from .actions import describe_action as describe_action
from .agents import Agent as Agent
from .agents import Player as Player
from .agents import RecurrentAgent as RecurrentAgent
from .agents import load_agent as load_agent
from .batch import BatchEnv as BatchEnv
from .batch import Step as Step
from .core.state import ENDINGS as ENDINGS
from .envs.aliases import gym_env as gym_env
from .envs.registry import sb3_vec_env as sb3_vec_env
from .game import Game as Game
from .observations.decoding import describe_observation as describe_observation
from .observations.decoding import read_observation as read_observation
from .play import play_widget as play_widget
from .replay import RecordBatch as RecordBatch
from .replay import RecordReplays as RecordReplays
from .replay import Replay as Replay
from .replay import record_game as record_game
from .rules import RULES_VERSION as RULES_VERSION
from .rules import Rules as Rules

__version__: str
