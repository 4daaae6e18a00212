# Options by method and data set. docs/accuracy.md lists how they depart from the authors' settings.
# The citation presets were chosen on validation nodes. Those for reddit and ppi have not been run.

fastgcn:
  cora: &fastgcn
    {split: full, inductive: true, scale: row, layers: 2, hidden: 16, bias: false, precompute: true,
     batch_size: 256, layer_size: 400, lr: 0.01, weight_decay: 5.0e-5, dropout: 0, input_dropout: 0,
     epochs: 200, patience: 30}
  citeseer: {<<: *fastgcn, weight_decay: 5.0e-4, dropout: 0.5}
  pubmed: {<<: *fastgcn, weight_decay: 5.0e-4, batch_size: 1024, layer_size: 1024}
  reddit: {<<: *fastgcn, split: null, hidden: 128, weight_decay: 1.0e-4}

asgcn:
  citeseer: &asgcn
    {split: full, inductive: true, scale: unit, layers: 2, hidden: 16, bias: false, precompute: false,
     attention: true, self_weight: 0.3, batch_size: 256, layer_size: 128, lr: 0.001, weight_decay: 5.0e-4,
     dropout: 0, input_dropout: 0, epochs: 300, patience: 0}
  cora: &asgcn-wider
    {<<: *asgcn, self_weight: 0, precompute: true, layer_size: 1024, lr: 0.003, hidden: 64, dropout: 0.5,
     input_dropout: 0.5, patience: 30}
  pubmed: {<<: *asgcn-wider, self_weight: 1, weight_decay: 5.0e-5, input_dropout: 0, epochs: 60, patience: 15}
  reddit:
    {<<: *asgcn, split: null, scale: row, self_weight: 0, hidden: 128, layer_size: 512, precompute: true,
     lr: 0.01, weight_decay: 1.0e-4, epochs: 50}

sage:
  reddit: &sage
    {inductive: true, scale: standard, layers: 2, hidden: 256, bias: false, l2_norm: true, fanouts: [25, 10],
     batch_size: 512, lr: 0.01, weight_decay: 0, dropout: 0, input_dropout: 0, epochs: 10, patience: 10}
  ppi: {<<: *sage, threshold: 0.5}
  cora: &sage-citation {<<: *sage, split: full, scale: unit, epochs: 30}
  citeseer: {<<: *sage-citation, dropout: 0.5}
  pubmed: {<<: *sage-citation, scale: standard, dropout: 0.5}

vrgcn:
  cora: &vrgcn
    {split: public, scale: row, layers: 2, hidden: 64, bias: false, precompute: true, estimator: cvd,
     stop_gradient: true, fanouts: [1], batch_size: 1000, lr: 0.01, weight_decay: 5.0e-4, dropout: 0.8,
     input_dropout: 0.8, epochs: 400, patience: 100}
  citeseer: {<<: *vrgcn, dropout: 0.5, input_dropout: 0.5}
  pubmed: {<<: *vrgcn, dropout: 0.5, input_dropout: 0.5, hidden: 32, weight_decay: 1.0e-3}
  reddit: &vrgcn-large
    {<<: *vrgcn, split: null, inductive: true, scale: standard, norm: mean, hidden: 128, layer_norm: true,
     batch_size: 512, weight_decay: 0, dropout: 0.2, input_dropout: 0.2, epochs: 50, patience: 0}
  ppi: {<<: *vrgcn-large, hidden: 512, epochs: 100, threshold: 0.5}

full:
  cora: &cora
    {split: public, scale: row, layers: 2, hidden: 64, bias: false, lr: 0.01, weight_decay: 5.0e-4,
     dropout: 0.8, input_dropout: 0.8, epochs: 400, patience: 100}
  citeseer: &citeseer {<<: *cora, dropout: 0.5, input_dropout: 0.5, weight_decay: 1.0e-3}
  pubmed: *citeseer
  cora-full: &full-split {<<: *citeseer, split: full, weight_decay: 5.0e-5, input_dropout: 0, epochs: 200, patience: 30}
  citeseer-full: *full-split
  pubmed-full: *full-split

cluster:
  cora: *cora
  citeseer: *citeseer
  pubmed: *citeseer
  cora-full: *full-split
  citeseer-full: *full-split
  pubmed-full: {<<: *full-split, diagonal: 1}
  reddit: &cluster
    {inductive: true, scale: standard, layers: 4, hidden: 512, bias: false, root: true, precompute: true,
     layer_norm: true, parts: 1500, parts_per_batch: 20, diagonal: 1.0e-4, lr: 0.005, weight_decay: 0,
     dropout: 0.2, input_dropout: 0.2, epochs: 130, patience: 0}
  ppi:
    {<<: *cluster, layers: 5, hidden: 2048, parts: 50, parts_per_batch: 1, diagonal: 1, lr: 0.01, epochs: 400,
     threshold: 0.5}
