"""The literature that the methods paragraph cites."""

# By the form in which the text cites each work.
REFERENCES = {
    "Aitchison, 1983": "Aitchison, J. (1983). Principal component analysis of compositional data. Biometrika, 70(1),"
    " 57–65. doi:10.1093/biomet/70.1.57",
    "Anderson et al., 1999": "Anderson, E., et al. (1999). LAPACK Users' Guide (3rd ed.). SIAM.",
    "Barnes et al., 1989": "Barnes, R. J., Dhanoa, M. S., & Lister, S. J. (1989). Standard normal variate"
    " transformation and de-trending of near-infrared diffuse reflectance spectra. Applied Spectroscopy, 43(5),"
    " 772–777. doi:10.1366/0003702894202201",
    "Bro et al., 2008": "Bro, R., Kjeldahl, K., Smilde, A. K., & Kiers, H. A. L. (2008). Cross-validation of component"
    " models: A critical look at current methods. Analytical and Bioanalytical Chemistry, 390(5), 1241–1251."
    " doi:10.1007/s00216-007-1790-1",
    "Buja & Eyuboglu, 1992": "Buja, A., & Eyuboglu, N. (1992). Remarks on parallel analysis. Multivariate Behavioral"
    " Research, 27(4), 509–540. doi:10.1207/s15327906mbr2704_2",
    "Dempster et al., 1977": "Dempster, A. P., Laird, N. M., & Rubin, D. B. (1977). Maximum likelihood from incomplete"
    " data via the EM algorithm. Journal of the Royal Statistical Society, Series B, 39(1), 1–22."
    " doi:10.1111/j.2517-6161.1977.tb01600.x",
    "Efron, 1979": "Efron, B. (1979). Bootstrap methods: Another look at the jackknife. The Annals of Statistics,"
    " 7(1), 1–26. doi:10.1214/aos/1176344552",
    "Golub & Van Loan, 2013": "Golub, G. H., & Van Loan, C. F. (2013). Matrix Computations (4th ed.). Johns Hopkins"
    " University Press.",
    "Greenacre & Blasius, 2006": "Greenacre, M., & Blasius, J. (Eds.) (2006). Multiple Correspondence Analysis and"
    " Related Methods. Chapman & Hall/CRC.",
    "Harris et al., 2020": "Harris, C. R., et al. (2020). Array programming with NumPy. Nature, 585, 357–362."
    " doi:10.1038/s41586-020-2649-2",
    "Hennig, 2007": "Hennig, C. (2007). Cluster-wise assessment of cluster stability. Computational Statistics & Data"
    " Analysis, 52(1), 258–271. doi:10.1016/j.csda.2006.11.025",
    "Horn, 1965": "Horn, J. L. (1965). A rationale and test for the number of factors in factor analysis."
    " Psychometrika, 30(2), 179–185. doi:10.1007/BF02289447",
    "Hubert et al., 2005": "Hubert, M., Rousseeuw, P. J., & Vanden Branden, K. (2005). ROBPCA: A new approach to"
    " robust principal component analysis. Technometrics, 47(1), 64–79. doi:10.1198/004017004000000563",
    "Jackson, 1993": "Jackson, D. A. (1993). Stopping rules in principal components analysis: A comparison of"
    " heuristical and statistical approaches. Ecology, 74(8), 2204–2214. doi:10.2307/1939574",
    "Jackson & Mudholkar, 1979": "Jackson, J. E., & Mudholkar, G. S. (1979). Control procedures for residuals"
    " associated with principal component analysis. Technometrics, 21(3), 341–349."
    " doi:10.1080/00401706.1979.10489779",
    "Jennrich & Sampson, 1966": "Jennrich, R. I., & Sampson, P. F. (1966). Rotation for simple loadings."
    " Psychometrika, 31(3), 313–323. doi:10.1007/BF02289465",
    "Jolliffe & Cadima, 2016": "Jolliffe, I. T., & Cadima, J. (2016). Principal component analysis: A review and"
    " recent developments. Philosophical Transactions of the Royal Society A, 374(2065), 20150202."
    " doi:10.1098/rsta.2015.0202",
    "Josse & Husson, 2016": "Josse, J., & Husson, F. (2016). missMDA: A package for handling missing values in"
    " multivariate data analysis. Journal of Statistical Software, 70(1), 1–31. doi:10.18637/jss.v070.i01",
    "Kaiser, 1958": "Kaiser, H. F. (1958). The varimax criterion for analytic rotation in factor analysis."
    " Psychometrika, 23(3), 187–200. doi:10.1007/BF02289233",
    "Lorenzo-Seva & ten Berge, 2006": "Lorenzo-Seva, U., & ten Berge, J. M. F. (2006). Tucker's congruence coefficient"
    " as a meaningful index of factor similarity. Methodology, 2(2), 57–64. doi:10.1027/1614-2241.2.2.57",
    "Love et al., 2014": "Love, M. I., Huber, W., & Anders, S. (2014). Moderated estimation of fold change and"
    " dispersion for RNA-seq data with DESeq2. Genome Biology, 15, 550. doi:10.1186/s13059-014-0550-8",
    "Mölder et al., 2021": "Mölder, F., et al. (2021). Sustainable data analysis with Snakemake. F1000Research, 10,"
    " 33. doi:10.12688/f1000research.29032.2",
    "Muzellec et al., 2023": "Muzellec, B., Teleńczuk, M., Cabeli, V., & Andreux, M. (2023). PyDESeq2: A Python"
    " package for bulk RNA-seq differential expression analysis. Bioinformatics, 39(9), btad547."
    " doi:10.1093/bioinformatics/btad547",
    "Pagès, 2014": "Pagès, J. (2014). Multiple Factor Analysis by Example Using R. Chapman & Hall/CRC.",
    "Savitzky & Golay, 1964": "Savitzky, A., & Golay, M. J. E. (1964). Smoothing and differentiation of data by"
    " simplified least squares procedures. Analytical Chemistry, 36(8), 1627–1639. doi:10.1021/ac60214a047",
    "Virtanen et al., 2020": "Virtanen, P., et al. (2020). SciPy 1.0: Fundamental algorithms for scientific computing"
    " in Python. Nature Methods, 17, 261–272. doi:10.1038/s41592-019-0686-2",
    "Ward, 1963": "Ward, J. H. (1963). Hierarchical grouping to optimize an objective function. Journal of the American"
    " Statistical Association, 58(301), 236–244. doi:10.1080/01621459.1963.10500845",
    "Zhou et al., 2006": "Zhou, Y., Saad, Y., Tiago, M. L., & Chelikowsky, J. R. (2006). Self-consistent-field"
    " calculations using Chebyshev-filtered subspace iteration. Journal of Computational Physics, 219(1), 172–184."
    " doi:10.1016/j.jcp.2006.03.017",
}


def list_references(text: str) -> list[str]:
    """Return the works that `text` cites, in alphabetical order."""
    return [reference for citation, reference in REFERENCES.items() if f"{citation})" in text or f"{citation};" in text]
