# What the scripts import, at the versions of requirements.lock. Used under `--sdm conda`.
channels:
  - conda-forge # no `nodefaults`: conda 26.7 requests it as a channel, and fails with HTTP 404
dependencies:
  - python =3.14 # as in .python-version: h5py, which pydeseq2 needs, has no 3.15 build
  - pip
  - pip:
      - chardet==7.9.0
      - clevercsv==0.8.5
      - fastexcel==0.22.0
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - matplotlib-fontja==1.1.0
      - narwhals==2.31.0
      - numpy==2.6.0
      - openpyxl==3.1.5
      - pandas==3.1.2
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - pydeseq2==0.7.0
      - pyreadstat==1.3.9
      - pyyaml==6.0.5
      - requests==2.34.2
      - rocrate==0.17.0
      - scikit-learn==1.10.0
      - scipy==1.18.1
      - threadpoolctl==3.8.0
      - tqdm==4.70.2
      - urllib3==2.8.1
      - xlsxwriter==3.3.8
