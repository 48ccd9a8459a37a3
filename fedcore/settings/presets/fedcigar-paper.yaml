# FedCIGAR as published. Sizes are those that its authors tuned for each data set; any other data
# set gets those of MIX.
task: anomaly
strategy: cluster
rounds: 40

network:
  activation: sigmoid
  batch-norm: true
  dropout: 0.25
  degree-bins: 32
  walk-steps: 32
  density-prior: false
  gate: paper
  gate-layers: 3
  exact-nodes: 8192
  masking: false
  noise: 0
  max-steps: null
  tolerance: null
  batch-graphs: 64
  batch-nodes: null
  hidden: 128
  encoder-layers: 6
  decoder-layers: 1
  alpha: 0.2
  beta: 1
  tau: 1
  learning-rate: 0.0001
  epochs: 1

detector:
  evidence: raw
  watched-graphs: null

clusters:
  count: 2
  embedding: trained

by-dataset:
  MUTAG:
    network:
      {hidden: 128, encoder-layers: 5, decoder-layers: 2, alpha: 0.1, beta: 0.1, tau: 1,
       learning-rate: 0.0007, epochs: 2}
    clusters: {count: 1}
  AIDS:
    network:
      {hidden: 64, encoder-layers: 10, decoder-layers: 5, alpha: 0.1, beta: 8, tau: 100000,
       learning-rate: 0.001, epochs: 1}
    clusters: {count: 1}
  IMDB-BINARY:
    network:
      {hidden: 128, encoder-layers: 2, decoder-layers: 2, alpha: 0, beta: 0.8, tau: 100,
       learning-rate: 0.00001, epochs: 2}
    clusters: {count: 1}
  DD:
    network:
      {hidden: 32, encoder-layers: 5, decoder-layers: 2, alpha: 0.6, beta: 4, tau: 100,
       learning-rate: 0.001, epochs: 1}
    clusters: {count: 1}
  MOLECULES:
    network:
      {hidden: 200, encoder-layers: 7, decoder-layers: 4, alpha: 0, beta: 0.2, tau: 1,
       learning-rate: 0.0001, epochs: 1}
    clusters: {count: 1}
  BIOCHEM:
    network:
      {hidden: 256, encoder-layers: 8, decoder-layers: 5, alpha: 0.001, beta: 0.8, tau: 1,
       learning-rate: 0.0001, epochs: 1}
    clusters: {count: 2}
  SMALL:
    network:
      {hidden: 128, encoder-layers: 6, decoder-layers: 2, alpha: 0.1, beta: 1.3, tau: 1,
       learning-rate: 0.0001, epochs: 1, batch-graphs: 128}
    clusters: {count: 2}
