"""Load the stored fit and its statistics as typed objects, from any supported format version."""

from pcaflow.numerics.fitting import Fit
from pcaflow.numerics.gram import Gram, GramMetadata
from pcaflow.numerics.power_iteration import Eigenpairs
from pcaflow.numerics.scaling import Scaling
from pcaflow.numerics.spectrum import Convergence
from pcaflow.numerics.verification import ScoreChecks, Verification, VerificationCheck
from pcaflow.statistics.bootstrap import BootstrapMetadata
from pcaflow.statistics.comparison import Comparison
from pcaflow.statistics.component_description import Interpretation
from pcaflow.statistics.cross_validation import CrossValidation
from pcaflow.statistics.label_association import SupplementaryStatistics
from pcaflow.statistics.recommendations import Recommendation
from pcaflow.statistics.retention import ParallelAnalysis
from pcaflow.statistics.row_diagnostics import RowDiagnostics
from pcaflow.storage.files import InputFiles
from pcaflow.storage.model import load_spectrum
from pcaflow.storage.rows import load_moments


def load_gram_metadata(files: InputFiles) -> GramMetadata:
    return files.load_record(GramMetadata, "gram_facts")


def load_convergence(files: InputFiles) -> Convergence:
    return files.load_record(Convergence, "convergence")


def load_verification(files: InputFiles) -> Verification:
    return files.load_record(Verification, "verification")


def load_score_checks(files: InputFiles) -> list[VerificationCheck]:
    return files.load_record(ScoreChecks, "score_checks").checks


def load_parallel_analysis(files: InputFiles) -> ParallelAnalysis:
    return files.load_record(ParallelAnalysis, "parallel")


def load_cross_validation(files: InputFiles) -> CrossValidation | None:
    return files.load_record(CrossValidation, "cross_validation") if files.has_input("cross_validation") else None


def load_comparison(files: InputFiles) -> Comparison:
    return files.load_record(Comparison, "comparison_facts")


def load_interpretation(files: InputFiles) -> Interpretation:
    return files.load_record(Interpretation, "interpretation")


def load_supplementary_statistics(files: InputFiles) -> SupplementaryStatistics:
    return files.load_record(SupplementaryStatistics, "supplement")


def load_bootstrap_metadata(files: InputFiles) -> BootstrapMetadata:
    return files.load_record(BootstrapMetadata, "stability")


def load_row_diagnostics(files: InputFiles) -> RowDiagnostics:
    return files.load_record(RowDiagnostics, "diagnosis")


def load_recommendations(files: InputFiles) -> list[Recommendation]:
    """Return the recommendations from the table's statistics, then those from the row diagnostics."""
    return [*files.load_record(list[Recommendation], "advice"), *load_row_diagnostics(files).recommendations]


def load_eigenpairs(files: InputFiles) -> Eigenpairs:
    convergence = load_convergence(files)
    return Eigenpairs(
        files.load_input("eigenvalues"), files.load_input("vectors"), convergence.residual_history, convergence.method
    )


def load_fit(files: InputFiles) -> Fit:
    gram = Gram(
        files.load_input("gram"), load_gram_metadata(files), files.load_input("factor"), files.load_input("row_weights")
    )
    scaling, verification = files.load_record(Scaling, "scaling"), load_verification(files)
    return Fit(load_moments(files), scaling, gram, load_spectrum(files), verification.solver, verification)
