# A short, gentle run that teaches a saved model a wording from a few captions. `train` chooses it by itself for those.
max_steps: 80
learning_rate: 4e-4
warmup_ratio: 0.1
weight_decay: 0.0
label_smoothing_factor: 0.0
wanted_word_share: 0.7
freeze_image_layers: true
num_evaluations: 1
