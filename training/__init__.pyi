from .config import Config as Config
from .config_file import read_config as read_config
from .experiments.curves import load_curves as load_curves
from .experiments.curves import plot_curves as plot_curves
from .experiments.seeds import train_seeds as train_seeds
from .exploiter import learned_exploitability as learned_exploitability
from .ppo import Learner as Learner
from .run.launch import train as train
