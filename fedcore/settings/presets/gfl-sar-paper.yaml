# GFL-SAR as published, on 2-hop feature sums. These disclose features, so a site with its own
# folder must allow them. A data set that the paper did not use gets the settings of Cora_ML.
task: nodes
strategy: fedavg
neighbors: features-2hop
rounds: 50

classifier:
  network: gfl-sar
  blend: false
  own-row: false
  edge-columns: false
  batch-nodes: null
  patience: null
  hidden: 32
  heads: 4
  cycles: 3
  dropout: 0.5
  optimizer: adam
  learning-rate: 0.0001
  weight-decay: 0.0005
  local-steps: 3

by-dataset:
  Cora:
    rounds: 100
    classifier: {optimizer: sgd, learning-rate: 0.5}
  CiteSeer:
    rounds: 20
    classifier: {optimizer: sgd, learning-rate: 0.5}
