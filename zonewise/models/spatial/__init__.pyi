from .forests import SpatialForest as SpatialForest
from .kriging import Kriging as Kriging
from .matching import matched_folds as matched_folds
from .variants import spatial_variants as spatial_variants
