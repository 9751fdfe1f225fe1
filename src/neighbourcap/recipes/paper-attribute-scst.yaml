# The second stage of "Show, Observe and Tell". The paper cites Rennie et al., whose baseline is greedy, and gives
# no schedule: this is that of "Neighbours Matter".
base: paper-scst
scst_baseline: greedy
global_batch_size: 16
