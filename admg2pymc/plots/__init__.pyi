from .charts import comparison as comparison
from .charts import edge_probabilities as edge_probabilities
from .charts import fitted as fitted
from .checks import constraints as constraints
from .diagram import graph as graph
from .effects import effect as effect
from .fits import causes as causes
from .resampling import stability as stability
