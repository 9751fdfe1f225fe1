# The full model of "Show, Observe and Tell" at a size for a CPU.
base: default
family: attribute
attention: dot
hidden_size: 384
pooled_in_every_region: true
dropout: 0.3
max_train_minutes: 25
