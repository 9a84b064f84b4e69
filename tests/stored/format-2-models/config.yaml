report: false
analyses:
  plain: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], components: 2, synthetic: true}
  center: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], scaling: center, components: 2, synthetic: true}
  unscaled: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], scaling: none, components: 2, synthetic: true}
  weights: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], weights: people, components: 2, synthetic: true}
  varimax: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], varimax: true, components: 2, synthetic: true}
  oblimin: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], oblimin: true, components: 2, synthetic: true}
  log: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], transform: log, components: 2, synthetic: true}
  log_by_column: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], transform: {v1: log10, v2: log1p}, components: 2, synthetic: true}
  rank: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], transform: rank, components: 2, synthetic: true}
  clr: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], transform: clr, components: 2, synthetic: true}
  snv: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], transform: snv, components: 2, synthetic: true}
  savgol: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], savgol: {window: 5, degree: 2, derivative: 1}, components: 2, synthetic: true}
  top: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], top: 4, components: 2, synthetic: true}
  robust: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], robust: true, components: 2, synthetic: true}
  famd: {source: complete.csv, variables: [v1, v2, v3, v4, v5, v6, v7], categories: [soil, grade, irrigated], components: 2, synthetic: true}
  mca: {source: complete.csv, exclude: [v1, v2, v3, v4, v5, v6, v7, people], categories: [soil, grade, irrigated], components: 2, synthetic: true}
  missing_mean: {source: missing.csv, missing: mean, components: 2, synthetic: true}
  missing_model: {source: missing.csv, missing: model, components: 2, synthetic: true}
  nondetects_half: {source: censored.csv, nondetects: half, components: 2, synthetic: true}
  nondetects_model: {source: censored.csv, nondetects: model, transform: log, components: 2, synthetic: true}
  vst: {source: counts.csv, samples: rows, transform: vst, top: 30, scaling: center, components: 2, synthetic: true}
