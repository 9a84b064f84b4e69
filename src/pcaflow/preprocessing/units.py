"""The units of the columns after preprocessing."""

from collections.abc import Mapping

from pcaflow.preprocessing.counts import VarianceStabilizer
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.ranks import RankTransformer
from pcaflow.preprocessing.spectra import SavitzkyGolayFilter, StandardNormalVariate
from pcaflow.preprocessing.transforms import CenteredLogRatio, LogTransformer


def derive_output_units(preprocessor: Preprocessor, source_units: Mapping[str, str]) -> dict[str, str]:
    """Return the unit of each input column after `preprocessor`, such as "log10(mg/L)". Unknown units are absent."""
    units, names = dict(source_units), preprocessor.input_names

    def apply_function(function_name: str, name: str) -> str:
        return f"{function_name}({units[name]})" if name in units else function_name

    for step in preprocessor.steps:
        match step:
            case LogTransformer():
                units |= {name: apply_function(function, name) for name, function in step.function_names.items()}
            case RankTransformer():
                units |= dict.fromkeys(step.distributions, step.name)
            case CenteredLogRatio() | StandardNormalVariate() | VarianceStabilizer():
                units |= dict.fromkeys(names, step.name)
            case SavitzkyGolayFilter() if step.derivative:
                units |= {name: apply_function(f"derivative{step.derivative}", name) for name in names}
    return {name: units[name] for name in names if name in units}
