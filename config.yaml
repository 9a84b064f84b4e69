# The bundled analyses. docs/configuration.md explains each setting.

# What `make` builds. `make nata2014` builds the other three, which download the workbook once.
build: [boston, rotation2d, nata_synthetic]

analyses:
  boston:
    title: Boston housing
    description: >-
      Harrison and Rubinfeld (1978), as shipped with scikit-learn 1.1.3. scikit-learn withdrew the table because
      its B column encodes a racist assumption. It serves here only as a numerical reference.
    source: resources/boston_house_prices.csv
    supplementary: [MEDV]
    scaling: center
    components: 2

  rotation2d:
    title: A tilted cloud
    description: 1,000 Gaussian points in two dimensions, mixed linearly.
    source: example:rotation2d
    scaling: center
    components: 2

  nata2014: &nata
    title: NATA 2014 respiratory hazard, by census tract
    description: >-
      Hazard quotients of 43 air pollutants from the US Environmental Protection Agency's 2014 National Air
      Toxics Assessment. The US, state and county totals are left out, so that no place counts twice.
    source:
      - https://www.epa.gov/sites/production/files/2018-08/nata2014v2_national_resphi_by_tract_poll.xlsx
      - https://www.epa.gov/sites/default/files/2018-08/nata2014v2_national_resphi_by_tract_poll.xlsx
      - https://19january2021snapshot.epa.gov/sites/static/files/2018-08/nata2014v2_national_resphi_by_tract_poll.xlsx
    sheet: 1
    labels: [State, EPA Region, County, FIPS, Tract]
    supplementary: [State, Population, Total Respiratory (hazard quotient)]
    # Every detector's setting is explicit, so that none can stop these analyses or change their rows.
    samples: rows
    pivot: false
    variables: [{matches: "."}]
    summary_rows: keep
    gap_codes: keep
    flags: strip
    nondetects: half
    max_dropped: 1
    # Both filters also match if the codes are parsed as numbers, in which case the US total is 0.
    drop_rows:
      - {column: Tract, matches: "^0$|000000$", reason: "US, state or county total"}
    sensitivity: auto

  nata2014_published:
    <<: *nata
    title: NATA 2014 respiratory hazard, filtered as published
    description: >-
      The same workbook under the filter of Girish Palya's article. It keeps the county totals, so each place
      counts twice.
    drop_rows:
      - {column: FIPS, matches: "^0$|000$", reason: US or state total}
    sensitivity: null
    published:
      by: Girish Palya, "Principal Component Analysis (PCA) from first principles" (shares read from its plot)
      rows: 76673
      columns: 43
      shares: resources/nata2014_published_variance.csv

  nata2014_ranks:
    <<: *nata
    title: NATA 2014 respiratory hazard, by rank
    description: >-
      The tracts of nata2014 with each pollutant replaced by its rank, so that a few extreme tracts cannot make an
      axis. This is a PCA of Spearman's correlations.
    transform: rank
    sensitivity: null

  nata_synthetic:
    <<: *nata
    title: Synthetic stand-in for NATA 2014
    description: Invented places and values under EPA's header, cleaned by the settings of the real analysis.
    source: example:nata
    # `auto` would also plan the variants for missing and censored values, which this table does not have.
    sensitivity: [{transform: log1p}, {transform: rank}, {scaling: center}]
