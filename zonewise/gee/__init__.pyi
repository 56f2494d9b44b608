from .settings import EarthEngineSettings as EarthEngineSettings
