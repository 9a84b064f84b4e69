analyses:
  survey: {source: survey.csv, components: 2, synthetic: true}
