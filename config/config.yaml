# A starting point for your own analyses. README.md beside this file explains it.
analyses:
  example:
    source: example:rotation2d # synthetic; replace it with a path, a glob or a URL
    labels: []
    scaling: standardize
