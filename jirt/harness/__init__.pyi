from .inspect_task import adaptive_task as adaptive_task
from .lm_eval import run_lm_eval as run_lm_eval
from .outcomes import result as result
