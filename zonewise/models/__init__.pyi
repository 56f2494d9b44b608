from .learner import LearnerClassifier as LearnerClassifier
from .learner import LearnerRegressor as LearnerRegressor
from .model import Model as Model
from .procedures import Candidate as Candidate
from .settings import ModelSettings as ModelSettings
from .training import Training as Training
from .training import train as train
