"""The steps of an analysis, each as one function without file I/O. The scripts and the estimator both call them.

| Step                       | Module                                                                 |
|----------------------------|------------------------------------------------------------------------|
| scan, infer schema, clean  | `cleaning`                                                             |
| preprocess                 | `preprocessing`; `tables` streams the rows of each stage               |
| scale, gram, eigen, verify | `decomposition`                                                        |
| model                      | `retention`, `model_selection`                                         |
| project                    | `projection`                                                           |
| statistics                 | `sampling`, `row_summary`, `row_statistics`, `component_statistics`, … |

The workflow's rules order the steps for stored shards, and `in_memory.fitting` orders them for rows in memory.
This module imports none of them, as a job's fingerprint covers all that its script imports.
"""
