# "Neighbours Matter", section 4.1: the second stage of each of its models.
objective: scst
scst_baseline: mean
scst_samples: 5
global_batch_size: 128
per_device_train_batch_size: 16
num_train_epochs: 20
num_evaluations: 20
learning_rate: 5.0e-5
lr_scheduler_type: constant
warmup_ratio: 0.0
weight_decay: 0.0
spare_neighbours: 0
neighbour_dropout: 0.0
